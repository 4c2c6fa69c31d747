//! The covariance cache. Rows that are close share most of their neighbours, so each pair of
//! neighbours is computed once and then looked up.
//!
//! A [`PairIndex`] numbers the pairs, for all the terms of a covariance. Each term keeps its
//! values under those numbers, in a [`Cache`].

use std::ops::Range;

use super::Correlation;
use super::means::quantised;
use crate::base::matrix::RUN;
use crate::base::pairs::{Columns, Pairs};
use crate::base::simd;
use crate::sites::Sites;
use crate::{Control, Result};

/// The size of the hash table that finds a row. One that is pushed out merely gets a new slot.
const BUCKETS: usize = 4096;
/// A row with this many balls fills vectors by itself.
const MANY: u32 = 32;
const NONE: u32 = u32::MAX;

/// Gives each row a slot, and each pair of slots a number, in order of first use.
#[derive(Default)]
pub(crate) struct PairIndex {
    buckets: Vec<u32>,
    /// The row in each slot.
    members: Vec<usize>,
    /// Each pair's number or [`NONE`], as a lower triangle over the slots.
    numbers: Vec<u32>,
    /// The slots of each numbered pair.
    pairs: Vec<[u32; 2]>,
    /// Room to list the pairs that have no number yet.
    unknown: Vec<usize>,
}

impl PairIndex {
    /// The number of slots in use.
    pub(crate) fn slots(&self) -> usize {
        self.members.len()
    }

    /// Forgets every row. Each [`Cache`] that follows it must be cleared too.
    pub(crate) fn clear(&mut self) {
        self.members.clear();
        self.numbers.clear();
        self.pairs.clear();
    }

    /// The slot of a row, which is given one if it has none.
    #[inline(always)]
    pub(crate) fn slot(&mut self, member: usize) -> u32 {
        self.buckets.resize(BUCKETS, 0);
        let hash = (member as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let bucket = &mut self.buckets[(hash >> (64 - BUCKETS.ilog2())) as usize];
        if self.members.get(*bucket as usize) != Some(&member) {
            *bucket = self.members.len() as u32;
            self.members.push(member);
        }
        *bucket
    }

    /// Writes the number of each pair of a slot in `left` with its partner in `right`.
    #[inline(always)]
    pub(crate) fn number(&mut self, left: &[u32], right: &[u32], out: &mut [u32]) {
        let slots = self.members.len();
        self.numbers.resize(slots * (slots + 1) / 2, NONE);
        self.unknown.resize(self.unknown.len().max(out.len()), 0);
        let place = |a: u32, b: u32| a.max(b) * (a.max(b) + 1) / 2 + a.min(b);
        for ((out, &a), &b) in out.iter_mut().zip(left).zip(right) {
            *out = place(a, b);
        }
        let mut count = 0;
        let numbers = &mut self.numbers[..];
        let unknown = &mut self.unknown[..];
        for (i, out) in out.iter_mut().enumerate() {
            // Without a branch, which would often be guessed wrong.
            *out = numbers[*out as usize];
            unknown[count] = i;
            count += usize::from(*out == NONE);
        }
        for &i in &unknown[..count] {
            let number = &mut numbers[place(left[i], right[i]) as usize];
            if *number == NONE {
                *number = self.pairs.len() as u32;
                self.pairs.push([left[i], right[i]]);
            }
            out[i] = *number;
        }
    }
}

/// Where a row's balls lie in a [`Cache`].
#[derive(Clone, Copy)]
struct Balls {
    first: u32,
    count: u32,
}

impl Balls {
    fn balls(self) -> Range<u32> {
        self.first..self.first + self.count
    }
}

/// One correlation and its derivatives, for the pairs of a [`PairIndex`].
#[derive(Default)]
pub(crate) struct Cache {
    /// For each slot, its balls in `columns`. A row that does not matter has none.
    rows: Vec<Balls>,
    columns: Vec<Vec<f64>>,
    weights: Vec<f64>,
    /// The correlation of each pair, and then each derivative.
    values: Vec<Vec<f64>>,
    /// Pairs of balls that wait to fill a run, each with the number of the pair that it adds to.
    waiting: Vec<[u32; 3]>,
    run: Vec<f64>,
    scratch: Vec<f64>,
}

impl Cache {
    /// Forgets every row.
    pub(crate) fn clear(&mut self) {
        self.rows.clear();
        self.weights.clear();
        self.columns.iter_mut().for_each(Vec::clear);
        self.values.iter_mut().for_each(Vec::clear);
    }

    /// Computes the pairs that the `index` has gained, and gives the correlation and then each
    /// derivative for all of its pairs. They are 0 unless both rows are ones that matter.
    ///
    /// The other arguments must be the same in every call.
    pub(crate) fn update(
        &mut self,
        index: &PairIndex,
        correlation: &Correlation,
        sites: &Sites,
        matters: impl Fn(usize) -> bool,
        control: &Control,
    ) -> Result<&[Vec<f64>]> {
        self.columns.resize(sites.columns(), Vec::new());
        self.values.resize(correlation.outputs(), Vec::new());
        for &member in &index.members[self.rows.len()..] {
            let first = self.weights.len() as u32;
            if matters(member) {
                self.copy_balls(sites, member);
            }
            let count = self.weights.len() as u32 - first;
            self.rows.push(Balls { first, count });
        }
        let fresh = self.values[0].len()..index.pairs.len();
        for values in &mut self.values {
            values.resize(fresh.end, 0.0);
        }
        let of_sets = self.list_single_balls(&index.pairs, fresh);
        self.flush(correlation, sites, false, control)?;
        for number in of_sets {
            let mut slots = index.pairs[number].map(|slot| slot as usize);
            if self.rows[slots[0]].count > self.rows[slots[1]].count {
                slots.reverse();
            }
            let [few, many] = slots.map(|slot| self.rows[slot]);
            if many.count >= MANY {
                let members = slots.map(|slot| index.members[slot]);
                self.compute_alone(correlation, sites, members, number, control)?;
                continue;
            }
            for a in few.balls() {
                let pairs = many.balls().map(|b| [a, b, number as u32]);
                self.waiting.extend(pairs);
            }
            if self.waiting.len() >= 8 * RUN {
                self.flush(correlation, sites, true, control)?;
            }
        }
        self.flush(correlation, sites, true, control)?;
        Ok(&self.values)
    }

    /// Makes those of the `fresh` pairs wait whose rows are one ball each. Gives the numbers of
    /// those with more.
    #[inline(never)]
    fn list_single_balls(&mut self, pairs: &[[u32; 2]], fresh: Range<usize>) -> Vec<usize> {
        self.waiting.resize(fresh.len(), [0; 3]);
        let rows = &self.rows[..];
        let waiting = &mut self.waiting[..];
        let mut of_sets = vec![0; fresh.len()];
        let mut singles = 0;
        let mut sets = 0;
        for (number, slots) in fresh.clone().zip(&pairs[fresh]) {
            let [left, right] = slots.map(|slot| rows[slot as usize]);
            let terms = u64::from(left.count) * u64::from(right.count);
            // Without a branch, which would often be guessed wrong.
            waiting[singles] = [left.first, right.first, number as u32];
            singles += usize::from(terms == 1);
            of_sets[sets] = number;
            sets += usize::from(terms > 1);
        }
        self.waiting.truncate(singles);
        of_sets.truncate(sets);
        of_sets
    }

    fn copy_balls(&mut self, sites: &Sites, row: usize) {
        for ball in sites.balls_of(row) {
            for (k, column) in self.columns.iter_mut().enumerate() {
                column.push(sites.get(ball, k));
            }
            self.weights.push(sites.weight(ball));
        }
    }

    /// Computes one pair of rows, the second of which has [`MANY`] balls.
    fn compute_alone(
        &mut self,
        correlation: &Correlation,
        sites: &Sites,
        [few, many]: [usize; 2],
        number: usize,
        control: &Control,
    ) -> Result<()> {
        self.run.resize(self.run.len().max(self.values.len()), 0.0);
        correlation.between(
            (sites, few),
            (sites, many..many + 1),
            (&mut self.run, 1),
            &mut self.scratch,
            control,
        )?;
        for (values, &value) in self.values.iter_mut().zip(&self.run) {
            values[number] = value;
        }
        Ok(())
    }

    /// Evaluates the waiting pairs of balls, which come from `sites`. Each is a term of
    /// its rows' mean if `is_weighted`, and otherwise all of it.
    fn flush(
        &mut self,
        correlation: &Correlation,
        sites: &Sites,
        is_weighted: bool,
        control: &Control,
    ) -> Result<()> {
        let side = sites.columns() * RUN;
        self.run.resize(2 * side + self.values.len() * RUN, 0.0);
        let (left, rest) = self.run.split_at_mut(side);
        let (right, found) = rest.split_at_mut(side);
        for waiting in self.waiting.chunks(RUN) {
            control.check()?;
            for (k, column) in self.columns.iter().enumerate() {
                gather(column, waiting, &mut left[k * RUN..], &mut right[k * RUN..]);
            }
            let pairs = Pairs::zip(Columns::new(left, RUN), Columns::new(right, RUN));
            correlation.evaluate(sites.space(), &pairs, waiting.len(), (found, RUN));
            let weights = &mut left[..waiting.len()];
            if is_weighted {
                for (weight, &[a, b, _]) in weights.iter_mut().zip(waiting) {
                    *weight = self.weights[a as usize] * self.weights[b as usize];
                }
            }
            for (values, found) in self.values.iter_mut().zip(found.chunks_exact_mut(RUN)) {
                let values = &mut values[..];
                if is_weighted {
                    simd::zip(found, weights, |value, weight| quantised(weight * value));
                    let mut terms = found.iter();
                    for own in waiting.chunk_by(|a, b| a[2] == b[2]) {
                        values[own[0][2] as usize] += terms.by_ref().take(own.len()).sum::<f64>();
                    }
                } else {
                    for (&value, &[_, _, number]) in found.iter().zip(waiting) {
                        values[number as usize] = value;
                    }
                }
            }
        }
        self.waiting.clear();
        Ok(())
    }
}

/// Writes the values in `column` of the two balls of each of the `pairs`.
#[inline(never)]
fn gather(column: &[f64], pairs: &[[u32; 3]], left: &mut [f64], right: &mut [f64]) {
    for ((left, right), &[a, b, _]) in left.iter_mut().zip(right).zip(pairs) {
        *left = column[a as usize];
        *right = column[b as usize];
    }
}
