//! Nearest-neighbour and radius queries.

use std::collections::BinaryHeap;

use rayon::prelude::*;

use super::{Node, Tree, source_bit};
use crate::base::error::require;
use crate::sites::Sites;
use crate::{Control, Result};

/// The neighbours of many queries, one list after another, each nearest first.
pub struct Lists {
    /// The length of each list.
    pub counts: Vec<usize>,
    /// The distance to each neighbour.
    pub distances: Vec<f64>,
    /// Its row in the index.
    pub rows: Vec<isize>,
}

/// A site that was found. They order by distance, then by rank.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Found(u128);

impl Found {
    pub(crate) fn new(distance: f64, rank: u32, position: usize) -> Self {
        // Non-negative floats order as their bits.
        Self(u128::from(distance.to_bits()) << 64 | u128::from(rank) << 32 | position as u128)
    }

    pub(crate) fn distance(self) -> f64 {
        f64::from_bits((self.0 >> 64) as u64)
    }

    pub(crate) fn position(self) -> usize {
        self.0 as u32 as usize
    }
}

/// Which sources a query accepts.
#[derive(Clone, Copy)]
pub(crate) enum Sources {
    Any,
    Only(u32),
    Except(u32),
}

impl Sources {
    pub(super) fn accepts(self, source: u32) -> bool {
        match self {
            Self::Any => true,
            Self::Only(own) => source == own,
            Self::Except(own) => source != own,
        }
    }

    /// The [`source_bit`] of every source that it may accept.
    fn bits(self) -> u64 {
        match self {
            Self::Any => u64::MAX,
            Self::Only(own) => source_bit(own),
            Self::Except(own) => !source_bit(own) | source_bit(u32::MAX),
        }
    }
}

/// The `count` nearest sites within `reach` that rank below `before` and come `from` those sources.
#[derive(Clone, Copy)]
pub(crate) struct Query<'a> {
    /// The lifted centre, and then the radius.
    pub ball: &'a [f64],
    pub count: usize,
    pub reach: f64,
    /// Any sites within this distance will do for the nearest.
    pub enough: f64,
    pub before: u32,
    pub from: Sources,
}

impl<'a> Query<'a> {
    pub(crate) fn nearest(ball: &'a [f64], count: usize) -> Self {
        Self {
            ball,
            count,
            reach: f64::INFINITY,
            enough: -1.0,
            before: u32::MAX,
            from: Sources::Any,
        }
    }
}

impl Tree {
    /// What `query` finds, nearest first.
    pub(crate) fn search(&self, query: &Query<'_>) -> Vec<Found> {
        let mut best = BinaryHeap::with_capacity(query.count.min(256));
        if query.count > 0 {
            let mut limit = Found::new(query.reach, u32::MAX, 0);
            self.visit(query, self.root(), &mut best, &mut limit);
        }
        let mut found = best.into_vec();
        found.sort_unstable();
        found
    }

    /// Only what orders below `limit` can still enter `best`.
    fn visit(
        &self,
        query: &Query<'_>,
        node: Node,
        best: &mut BinaryHeap<Found>,
        limit: &mut Found,
    ) {
        if let Some(children) = node.children() {
            let [a, b] = children.map(|child| {
                let (rank, sources) = self.labels[child.id];
                let is_open = rank < query.before && sources & query.from.bits() != 0;
                let least = if is_open {
                    Found::new(self.bound(query.ball, child), rank, 0)
                } else {
                    Found(u128::MAX)
                };
                (least, child)
            });
            for (least, child) in if a.0 <= b.0 { [a, b] } else { [b, a] } {
                if least < *limit && limit.distance() > query.enough {
                    self.visit(query, child, best, limit);
                }
            }
            return;
        }
        let distances = self.measure(query.ball, node);
        // Sifting without branches first avoids mispredicting on each site.
        let reach = limit.distance();
        let ranks = &self.ranks[node.positions()];
        let mut hopefuls = 0_u32;
        for (i, (&distance, &rank)) in distances.iter().zip(ranks).enumerate() {
            hopefuls |= u32::from((distance <= reach) & (rank < query.before)) << i;
        }
        while hopefuls != 0 {
            let i = hopefuls.trailing_zeros() as usize;
            hopefuls &= hopefuls - 1;
            let at = node.start + i;
            let found = Found::new(distances[i], self.ranks[at], at);
            if found >= *limit || !query.from.accepts(self.sources[at]) {
                continue;
            }
            if best.len() < query.count {
                best.push(found);
            } else if let Some(mut worst) = best.peek_mut() {
                *worst = found;
            }
            if let Some(&worst) = best.peek().filter(|_| best.len() == query.count) {
                *limit = worst;
            }
        }
    }

    /// How many sites lie within each of the `reaches` of `sites`.
    ///
    /// # Errors
    /// [`crate::Error::Invalid`] if the lengths differ.
    pub fn count_within(
        &self,
        sites: &Sites,
        reaches: &[f64],
        control: &Control,
    ) -> Result<Vec<usize>> {
        let mut counts = vec![0; reaches.len()];
        self.for_each(sites, counts.par_iter_mut(), control, |row, ball, count| {
            *count = self.count(ball, reaches[row], self.root());
        })?;
        Ok(counts)
    }

    /// How many sites under `node` lie within `reach`.
    fn count(&self, ball: &[f64], reach: f64, node: Node) -> usize {
        let Some(children) = node.children() else {
            let distances = &self.measure(ball, node)[..node.positions().len()];
            return distances
                .iter()
                .filter(|&&distance| distance <= reach)
                .count();
        };
        let near = children
            .into_iter()
            .filter(|&child| self.bound(ball, child) <= reach);
        near.map(|child| self.count(ball, reach, child)).sum()
    }

    /// For each of `sites`, its one of `counts` nearest sites, all of which must lie within its one
    /// of `reaches`. Ties go to the earlier row.
    ///
    /// # Errors
    /// [`crate::Error::Invalid`] if the lengths differ, or a count exceeds the tree's rows.
    pub fn nearest(
        &self,
        sites: &Sites,
        counts: Vec<usize>,
        reaches: &[f64],
        control: &Control,
    ) -> Result<Lists> {
        require(counts.len() == reaches.len(), "each row needs one reach")?;
        require(
            counts.iter().all(|&count| count <= self.rows.len()),
            "k is out of range",
        )?;
        let total = counts.iter().sum();
        let mut distances = vec![0.0; total];
        let mut rows = vec![0; total];
        let mut free_distances = &mut distances[..];
        let mut free_rows = &mut rows[..];
        let slot = |&n: &usize| {
            free_distances
                .split_off_mut(..n)
                .zip(free_rows.split_off_mut(..n))
        };
        let slots = Vec::from_iter(counts.iter().filter_map(slot)).into_par_iter();
        self.for_each(sites, slots, control, |row, ball, (distances, rows)| {
            let query = Query {
                reach: reaches[row],
                ..Query::nearest(ball, rows.len())
            };
            self.write(&self.search(&query), distances, rows);
        })?;
        Ok(Lists {
            counts,
            distances,
            rows,
        })
    }

    fn write(&self, found: &[Found], distances: &mut [f64], rows: &mut [isize]) {
        for ((found, distance), row) in found.iter().zip(distances).zip(rows) {
            *distance = found.distance();
            *row = self.rows[found.position()] as isize;
        }
    }

    /// What each query found, end to end.
    pub(crate) fn join(&self, lists: &[Vec<Found>]) -> Lists {
        let found = lists.concat();
        let mut distances = vec![0.0; found.len()];
        let mut rows = vec![0; found.len()];
        self.write(&found, &mut distances, &mut rows);
        Lists {
            counts: lists.iter().map(Vec::len).collect(),
            distances,
            rows,
        }
    }
}
