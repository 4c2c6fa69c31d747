//! The Hausdorff distance between finite sets, from nothing but a space's metric.

use std::sync::Arc;

use super::Set;
use crate::base::math::extremes;
use crate::base::pairs::Pairs;
use crate::neighbors::{Query, Tree};
use crate::sites::Sites;
use crate::space::Space;
use crate::{Control, Result};

/// A non-empty finite set.
pub struct PointSet {
    tree: Tree,
    /// For each node of the tree, the greatest distance from its middle point to the others.
    radii: Vec<f64>,
}

impl PointSet {
    /// Indexes `vertices`, which are given row by row.
    pub fn new(space: Arc<dyn Space>, vertices: &[f64], control: &Control) -> Result<Self> {
        let mut distances = vec![0.0; vertices.len() / space.dimension()];
        let tree = Tree::new(
            &Sites::new(space, vertices, &distances, &[])?,
            0.0,
            None,
            control,
        )?;
        let points = &tree.sites;
        let mut radii = Vec::new();
        let mut pending = vec![tree.root()];
        while let Some(node) = pending.pop() {
            control.check()?;
            let pairs = Pairs::fan(
                points.skip(node.middle()),
                points.skip(node.positions().start),
            );
            let distances = &mut distances[node.positions()];
            points.space().distances(&pairs, distances);
            radii.push(distances.iter().copied().fold(0.0, f64::max));
            // The first child comes next, as it does in the nodes' numbers.
            pending.extend(node.children().into_iter().flatten().rev());
        }
        Ok(Self { tree, radii })
    }
}

impl Set for PointSet {
    fn directed(&self, target: &Self, known: f64, control: &Control) -> Result<f64> {
        let mut point = Vec::new();
        // The distance from a point to the target, or any value up to `enough` if it is that near.
        let mut distance = |position, enough| {
            self.tree.load(&self.tree.sites, position, &mut point);
            let query = Query {
                enough,
                ..Query::nearest(&point, 1)
            };
            target.tree.search(&query)[0].distance()
        };
        let mut best = known;
        let mut pending = vec![(self.tree.root(), f64::INFINITY)];
        while let Some((node, bound)) = pending.pop() {
            control.check()?;
            if bound <= best {
                continue;
            }
            let Some(children) = node.children() else {
                for position in node.positions() {
                    best = best.max(distance(position, best));
                }
                continue;
            };
            let [p, q] = children.map(|child| {
                let radius = self.radii[child.id];
                // Only a ball smaller than the best can be dropped, so only it repays precision.
                let enough = if radius < best { best - radius } else { best };
                let found = distance(child.middle(), enough);
                best = best.max(found);
                (child, found + radius)
            });
            pending.extend(if p.1 <= q.1 { [p, q] } else { [q, p] });
        }
        Ok(best)
    }

    /// The range of each axis's [`Space::gauge`].
    fn marks(&self, out: &mut Vec<f64>) {
        let space = self.tree.sites.space();
        for axis in 0..space.width() {
            let values = self.tree.sites.column(axis).iter();
            let (low, high) = extremes(values.map(|&value| space.gauge(axis, value)));
            out.extend([low, high]);
        }
    }

    fn size(&self) -> impl PartialOrd {
        (self.radii[0], self.tree.sites.values())
    }
}
