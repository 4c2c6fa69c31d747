//! Exact neighbours under the Hausdorff distance.
//!
//! If a function changes no faster than distance does, its least and its greatest
//! value over a set move by at most the Hausdorff distance. So the widest gap between
//! two sets' [marks](super::Set::marks) is a lower bound, and a [`Tree`] over the marks lists
//! the candidates in its order. bh is no such bound: it can exceed the distance.

use std::sync::Arc;

use super::Figures;
use crate::base::error::require;
use crate::base::pairs::Pairs;
use crate::neighbors::{Found, Lists, Query, Tree};
use crate::sites::Sites;
use crate::space::{Enclosure, Space, outside};
use crate::{Control, Result};

/// Indexed sets, none of them missing, ready for neighbour queries.
pub struct ShapeTree {
    figures: Arc<Figures>,
    tree: Tree,
    /// The size of the largest mark.
    size: f64,
}

impl ShapeTree {
    /// Indexes `figures`, which must be filled.
    ///
    /// # Errors
    /// [`crate::Error::Invalid`] for a missing row.
    pub fn new(figures: Arc<Figures>, control: &Control) -> Result<Self> {
        let (marks, size) = marks(&figures, control)?;
        let tree = Tree::new(&marks, 0.0, None, control)?;
        Ok(Self {
            figures,
            tree,
            size,
        })
    }

    /// For each of `sets`, the `count` nearest within its reach. Ties go to the earlier row.
    pub fn nearest(
        &self,
        sets: &Figures,
        count: usize,
        reaches: &[f64],
        control: &Control,
    ) -> Result<Lists> {
        require(count > 0, "k is out of range")?;
        let (marks, widen) = self.prepare(sets, reaches, control)?;
        let lists = control.each_row(sets.len(), |row| {
            let mut ball = Vec::new();
            self.tree.load(&marks, row, &mut ball);
            let mut best = Vec::new();
            // Distances order by their bits, which would put −0 last.
            let mut reach = reaches[row].abs();
            // The nearest by their marks give a reach, and all others within it follow.
            let mut last = None;
            for wanted in [count, usize::MAX] {
                let query = Query {
                    reach: widen(reach),
                    ..Query::nearest(&ball, wanted)
                };
                let candidates = self.tree.search(&query);
                for &candidate in candidates.iter().filter(|&&next| Some(next) > last) {
                    if candidate.distance() > widen(reach) {
                        break;
                    }
                    let at = candidate.position();
                    let other = self.tree.rows()[at];
                    let distance =
                        sets.hausdorff(row, &self.figures, other as usize, false, control)?;
                    if distance <= reach {
                        let found = Found::new(distance, other, at);
                        best.insert(best.partition_point(|&next| next < found), found);
                        best.truncate(count);
                        reach = best.get(count - 1).map_or(reach, |worst| worst.distance());
                    }
                }
                if candidates.len() < wanted {
                    break;
                }
                last = candidates.last().copied();
            }
            Ok(best)
        })?;
        Ok(self.tree.join(&lists))
    }

    /// For each of `sets`, at least the number within its reach.
    pub fn count_within(
        &self,
        sets: &Figures,
        reaches: &[f64],
        control: &Control,
    ) -> Result<Vec<usize>> {
        let (marks, widen) = self.prepare(sets, reaches, control)?;
        let reaches = Vec::from_iter(reaches.iter().map(|&reach| widen(reach)));
        self.tree.count_within(&marks, &reaches, control)
    }

    /// The marks of `sets`, and the widest gap in marks that each distance allows.
    fn prepare(
        &self,
        sets: &Figures,
        reaches: &[f64],
        control: &Control,
    ) -> Result<(Sites, impl Fn(f64) -> f64 + Sync)> {
        require(reaches.len() == sets.len(), "each row needs one reach")?;
        let (marks, size) = marks(sets, control)?;
        self.tree.sites.require_like(&marks)?;
        // Above the error that `Figure` allows a distance, and the rounding of the marks.
        let floor = 1e-12 * size.max(self.size);
        Ok((marks, move |reach: f64| reach * (1.0 + 2e-9) + floor))
    }
}

/// The marks of `figures` as points, and the size of the largest.
fn marks(figures: &Figures, control: &Control) -> Result<(Sites, f64)> {
    let marks = figures.marks(control)?;
    let size = marks
        .iter()
        .fold(0.0_f64, |size, mark| size.max(mark.abs()));
    let space = Arc::new(Chebyshev(marks.len() / figures.len()));
    Ok((
        Sites::new(space, &marks, &vec![0.0; figures.len()], &[])?,
        size,
    ))
}

/// R^p under the widest gap along any axis.
struct Chebyshev(usize);

impl Space for Chebyshev {
    fn dimension(&self) -> usize {
        self.0
    }

    fn distances(&self, pairs: &Pairs<'_>, out: &mut [f64]) {
        out.fill(0.0);
        for axis in 0..self.0 {
            pairs.update(axis, out, |widest, [a], [b]| widest.max((a - b).abs()));
        }
    }

    fn box_distance(&self, point: &[f64], low: &[f64], high: &[f64]) -> f64 {
        (0..self.0)
            .map(|k| outside(point[k], low[k], high[k]))
            .fold(0.0, f64::max)
    }

    fn enclose(&self, _: &[f64], _: &mut Vec<f64>, _: &mut [f64]) -> Enclosure {
        Enclosure::Refused("is a list of marks, which are only compared".into())
    }
}
