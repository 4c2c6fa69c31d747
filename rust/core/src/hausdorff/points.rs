//! The Hausdorff distance between finite sets, from nothing but a space's metric.

use std::ops::Range;
use std::sync::Arc;

use super::Set;
use crate::sites::{Columns, Pairs};
use crate::space::Space;
use crate::{Control, Result};

/// Points in a leaf: enough to repay a call to the vectorised metric.
const LEAF: usize = 32;

/// A ball around a range of the points, centred on the middle one.
struct Node {
    points: Range<usize>,
    radius: f64,
    children: Option<[usize; 2]>,
}

impl Node {
    fn center(&self) -> usize {
        self.points.start.midpoint(self.points.end)
    }
}

/// A non-empty finite set, as a tree of balls whose root comes last.
pub struct PointSet {
    space: Arc<dyn Space>,
    /// The lifted points, by column.
    data: Vec<f64>,
    len: usize,
    nodes: Vec<Node>,
}

impl PointSet {
    /// Indexes `vertices`, which are given row by row.
    pub fn new(space: Arc<dyn Space>, vertices: &[f64], control: &Control) -> Result<Self> {
        let mut points: Vec<_> = vertices.chunks_exact(space.dimension()).collect();
        let (len, mut nodes) = (points.len(), Vec::new());
        arrange(&mut points, 0, &mut nodes, control)?;
        let mut lifted = vec![0.0; space.width()];
        let mut data = vec![0.0; len * lifted.len()];
        for (row, point) in points.iter().enumerate() {
            space.lift(point, &mut lifted);
            (data[row..].iter_mut().step_by(len).zip(&lifted)).for_each(|(slot, x)| *slot = *x);
        }
        let (columns, mut distances) = (Columns::new(&data, len), vec![0.0; len]);
        for node in &mut nodes {
            control.check()?;
            let pairs = Pairs::fan(columns.skip(node.center()), columns.skip(node.points.start));
            let distances = &mut distances[node.points.clone()];
            space.distances(&pairs, distances);
            node.radius = distances.iter().copied().fold(0.0, f64::max);
        }
        Ok(Self {
            space,
            data,
            len,
            nodes,
        })
    }

    fn point(&self, row: usize) -> Columns<'_> {
        Columns::new(&self.data, self.len).skip(row)
    }

    fn root(&self) -> &Node {
        &self.nodes[self.nodes.len() - 1]
    }

    /// The distance from `x` to the nearest of at most [`LEAF`] points.
    fn least(&self, x: Columns<'_>, points: Range<usize>) -> f64 {
        let distances = &mut [0.0; LEAF][..points.len()];
        (self.space).distances(&Pairs::fan(x, self.point(points.start)), distances);
        distances.iter().copied().fold(f64::INFINITY, f64::min)
    }

    /// Lowers `found` to the distance from `x` to `node`, but stops at `enough`.
    fn approach(&self, x: Columns<'_>, node: &Node, enough: f64, found: &mut f64) {
        let Some(children) = node.children else {
            *found = found.min(self.least(x, node.points.clone()));
            return;
        };
        let [p, q] = children.map(|child| {
            let child = &self.nodes[child];
            (child, self.least(x, child.center()..child.center() + 1))
        });
        *found = found.min(p.1).min(q.1);
        for (child, distance) in if p.1 <= q.1 { [p, q] } else { [q, p] } {
            if *found > enough && distance - child.radius < *found {
                self.approach(x, child, enough, found);
            }
        }
    }

    /// The distance from `x` to the set, or any value up to `enough` if it is that near.
    fn distance(&self, x: Columns<'_>, enough: f64) -> f64 {
        let mut found = f64::INFINITY;
        self.approach(x, self.root(), enough, &mut found);
        found
    }
}

impl Set for PointSet {
    fn directed(&self, target: &Self, known: f64, control: &Control) -> Result<f64> {
        let mut best = known;
        let mut pending = vec![(self.root(), f64::INFINITY)];
        while let Some((node, bound)) = pending.pop() {
            control.check()?;
            if bound <= best {
                continue;
            }
            let Some(children) = node.children else {
                let farther = |best: f64, row| best.max(target.distance(self.point(row), best));
                best = node.points.clone().fold(best, farther);
                continue;
            };
            let [p, q] = children.map(|child| {
                let child = &self.nodes[child];
                let distance = target.distance(self.point(child.center()), best - child.radius);
                best = best.max(distance);
                (child, distance + child.radius)
            });
            pending.extend(if p.1 <= q.1 { [p, q] } else { [q, p] });
        }
        Ok(best)
    }

    fn size(&self) -> impl PartialOrd {
        (self.root().radius, &self.data)
    }
}

/// Orders `points` as a k-d tree, adds its nodes and returns the root's number.
fn arrange(
    points: &mut [&[f64]],
    start: usize,
    nodes: &mut Vec<Node>,
    control: &Control,
) -> Result<usize> {
    control.check()?;
    let (len, half) = (points.len(), points.len() / 2);
    let children = if len > LEAF {
        let k = super::widest(points, points[0].len(), |point, k| point[k]);
        points.select_nth_unstable_by(half, |p, q| p[k].total_cmp(&q[k]));
        let (first, second) = points.split_at_mut(half);
        let first = arrange(first, start, nodes, control)?;
        Some([first, arrange(second, start + half, nodes, control)?])
    } else {
        None
    };
    nodes.push(Node {
        points: start..start + len,
        radius: 0.0,
        children,
    });
    Ok(nodes.len() - 1)
}
