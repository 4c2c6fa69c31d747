//! The Hausdorff distance between finite sets, from nothing but a space's metric.

use std::ops::Range;
use std::sync::Arc;

use super::Set;
use crate::base::math::widened;
use crate::base::pairs::{Columns, Pairs};
use crate::space::Space;
use crate::{Control, Result};

/// Points in a leaf: enough to repay a call to the vectorised metric.
const LEAF: usize = 32;

/// A ball around a range of the points, centred on the middle one.
struct Node {
    points: Range<usize>,
    radius: f64,
    /// With the axis that divides them.
    children: Option<([usize; 2], usize)>,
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
        let width = space.width();
        let len = vertices.len() / space.dimension();
        let mut lifted = vec![0.0; len * width];
        for (vertex, point) in vertices
            .chunks_exact(space.dimension())
            .zip(lifted.chunks_exact_mut(width))
        {
            space.lift(vertex, point);
        }
        let mut points = Vec::from_iter(lifted.chunks_exact(width));
        let mut nodes = Vec::new();
        arrange(&mut points, 0, &mut nodes, control)?;
        let data =
            Vec::from_iter((0..width).flat_map(|k| points.iter().map(move |point| point[k])));
        let columns = Columns::new(&data, len);
        let mut distances = vec![0.0; len];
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
        let Some(([low, high], axis)) = node.children else {
            *found = found.min(self.least(x, node.points.clone()));
            return;
        };
        let is_low = x.get(0, axis) < self.point(node.center()).get(0, axis);
        for child in if is_low { [low, high] } else { [high, low] } {
            let child = &self.nodes[child];
            let clearance = || self.least(x, child.center()..child.center() + 1) - child.radius;
            if *found > enough && (found.is_infinite() || clearance() < *found) {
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
            let Some((children, _)) = node.children else {
                let farther = |best: f64, row| best.max(target.distance(self.point(row), best));
                best = node.points.clone().fold(best, farther);
                continue;
            };
            let [p, q] = children.map(|child| {
                let child = &self.nodes[child];
                // Only a ball smaller than the best can be dropped, so only it repays precision.
                let enough = if child.radius < best {
                    best - child.radius
                } else {
                    best
                };
                let distance = target.distance(self.point(child.center()), enough);
                best = best.max(distance);
                (child, distance + child.radius)
            });
            pending.extend(if p.1 <= q.1 { [p, q] } else { [q, p] });
        }
        Ok(best)
    }

    /// The range of each axis's [`Space::gauge`].
    fn marks(&self, out: &mut Vec<f64>) {
        for (axis, column) in self.data.chunks_exact(self.len).enumerate() {
            let places = column.iter().map(|&value| self.space.gauge(axis, value));
            let (low, high) = places.fold((f64::MAX, f64::MIN), widened);
            out.extend([low, high]);
        }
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
    let len = points.len();
    let half = points.len() / 2;
    let children = if len > LEAF {
        let k = super::widest(points, points[0].len(), |point, k| point[k]);
        points.select_nth_unstable_by(half, |p, q| p[k].total_cmp(&q[k]));
        let (first, second) = points.split_at_mut(half);
        let first = arrange(first, start, nodes, control)?;
        Some(([first, arrange(second, start + half, nodes, control)?], k))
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
