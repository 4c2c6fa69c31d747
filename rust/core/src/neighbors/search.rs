//! Nearest-neighbour and radius queries.

use std::collections::BinaryHeap;

use rayon::prelude::*;

use super::{Lists, Node, Tree, source_bit};
use crate::base::error::require;
use crate::sites::Sites;
use crate::{Control, Result};

/// A site that was found. They order by distance, then by rank.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Found(u128);

impl Found {
    pub(super) fn new(distance: f64, rank: u32, position: usize) -> Self {
        // Non-negative floats order as their bits.
        Self(u128::from(distance.to_bits()) << 64 | u128::from(rank) << 32 | position as u128)
    }

    pub(super) fn distance(self) -> f64 {
        f64::from_bits((self.0 >> 64) as u64)
    }

    pub(super) fn position(self) -> usize {
        self.0 as u32 as usize
    }
}

/// Which sources a query accepts.
#[derive(Clone, Copy)]
pub(super) enum From {
    Any,
    Only(u32),
    Except(u32),
}

impl From {
    pub(super) fn accepts(self, source: u32) -> bool {
        match self {
            Self::Any => true,
            Self::Only(own) => source == own,
            Self::Except(own) => source != own,
        }
    }

    fn bits(self) -> u64 {
        match self {
            Self::Any => u64::MAX,
            Self::Only(own) => source_bit(own),
            Self::Except(own) => !source_bit(own) | source_bit(u32::MAX),
        }
    }
}

/// The `count` nearest sites within `reach` that rank below `before` and come `from` there.
#[derive(Clone, Copy)]
pub(super) struct Query<'a> {
    pub ball: &'a [f64],
    pub count: usize,
    pub reach: f64,
    pub before: u32,
    pub from: From,
}

impl<'a> Query<'a> {
    pub(super) fn nearest(ball: &'a [f64], count: usize) -> Self {
        Self {
            ball,
            count,
            reach: f64::INFINITY,
            before: u32::MAX,
            from: From::Any,
        }
    }
}

impl Tree {
    /// What `query` finds, nearest first.
    pub(super) fn search(&self, query: &Query<'_>) -> Vec<Found> {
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
                if least < *limit {
                    self.visit(query, child, best, limit);
                }
            }
            return;
        }
        let distances = self.measure(query.ball, node);
        // Sifting without branches first avoids mispredicting on each site.
        let (reach, mut hopefuls) = (limit.distance(), 0_u32);
        for (i, (&distance, &rank)) in distances
            .iter()
            .zip(&self.ranks[node.start..node.end])
            .enumerate()
        {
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

    /// Writes the distances and rows of the `k` nearest sites to each of `sites`.
    /// Ties go to the earlier row.
    pub fn nearest(
        &self,
        sites: &Sites,
        k: usize,
        distances: &mut [f64],
        rows: &mut [isize],
        control: &Control,
    ) -> Result<()> {
        require((1..=self.rows.len()).contains(&k), "k is out of range")?;
        let slots = distances
            .par_chunks_exact_mut(k)
            .zip(rows.par_chunks_exact_mut(k));
        self.for_each(sites, slots, control, |_, ball, (distances, rows)| {
            self.write(&self.search(&Query::nearest(ball, k)), distances, rows);
        })
    }

    /// How many sites lie within each of the `reaches` of `sites`.
    pub fn count_within(
        &self,
        sites: &Sites,
        reaches: &[f64],
        control: &Control,
    ) -> Result<Vec<usize>> {
        let mut counts = vec![0; reaches.len()];
        self.for_each(sites, counts.par_iter_mut(), control, |row, ball, count| {
            self.sweep(ball, reaches[row], self.root(), &mut |_, _| *count += 1);
        })?;
        Ok(counts)
    }

    /// The sites within each of the `reaches` of `sites`, given their [`Tree::count_within`].
    /// Ties go to the earlier row.
    pub fn within(
        &self,
        sites: &Sites,
        reaches: &[f64],
        counts: Vec<usize>,
        control: &Control,
    ) -> Result<Lists> {
        require(counts.len() == reaches.len(), "each row needs one reach")?;
        let total = counts.iter().sum();
        let (mut distances, mut rows) = (vec![0.0; total], vec![0; total]);
        let mut rest = (&mut distances[..], &mut rows[..]);
        let slots = counts
            .iter()
            .map(|&n| rest.0.split_off_mut(..n).zip(rest.1.split_off_mut(..n)));
        let slots = Vec::from_iter(slots.flatten());
        self.for_each(
            sites,
            slots.into_par_iter(),
            control,
            |row, ball, (distances, rows)| {
                let mut found = Vec::with_capacity(rows.len());
                self.sweep(ball, reaches[row], self.root(), &mut |distance, at| {
                    found.push(Found::new(distance, self.ranks[at], at));
                });
                found.sort_unstable();
                self.write(&found, distances, rows);
            },
        )?;
        Ok(Lists {
            counts,
            distances,
            rows,
        })
    }

    /// Gives `take` the distance and position of each site under `node` within `reach`.
    fn sweep(&self, ball: &[f64], reach: f64, node: Node, take: &mut impl FnMut(f64, usize)) {
        if let Some(children) = node.children() {
            for child in children {
                if self.bound(ball, child) <= reach {
                    self.sweep(ball, reach, child, take);
                }
            }
            return;
        }
        for (at, distance) in (node.start..node.end).zip(self.measure(ball, node)) {
            if distance <= reach {
                take(distance, at);
            }
        }
    }

    fn write(&self, found: &[Found], distances: &mut [f64], rows: &mut [isize]) {
        for ((found, distance), row) in found.iter().zip(distances).zip(rows) {
            (*distance, *row) = (found.distance(), self.rows[found.position()] as isize);
        }
    }

    /// What each query found, end to end.
    pub(super) fn join(&self, lists: &[Vec<Found>]) -> Lists {
        let found = lists.concat();
        let (mut distances, mut rows) = (vec![0.0; found.len()], vec![0; found.len()]);
        self.write(&found, &mut distances, &mut rows);
        Lists {
            counts: lists.iter().map(Vec::len).collect(),
            distances,
            rows,
        }
    }
}
