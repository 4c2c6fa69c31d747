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
use crate::base::vector::Vector;
use crate::sites::Sites;
use crate::{Control, Result};

/// The size of the hash table that finds a row. One that is pushed out merely gets a new slot.
const BUCKETS: usize = 4096;
/// Balls of a row that are copied at once. Any beyond its last are written over.
const STRIDE: usize = 8;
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
    fn balls(self) -> Range<usize> {
        self.first as usize..(self.first + self.count) as usize
    }
}

/// One correlation and its derivatives, for the pairs of a [`PairIndex`].
#[derive(Default)]
pub(crate) struct Cache {
    /// For each slot, its balls in `columns`. A row that does not matter has none.
    rows: Vec<Balls>,
    /// The columns of the sites and then the weights, each with [`STRIDE`] spare values.
    columns: Vec<Vec<f64>>,
    /// The correlation of each pair, and then each derivative.
    values: Vec<Vec<f64>>,
    /// The balls of each new pair of rows that are one ball each, and the number of that pair.
    singles: Vec<[u32; 3]>,
    /// A run of pairs of balls: each of the `columns` for either side, and then the outputs.
    run: Vec<f64>,
    /// Where each stretch of that run ends, and the number of the pair of rows that it adds to.
    stretches: Vec<(usize, usize)>,
}

impl Cache {
    /// Forgets every row.
    pub(crate) fn clear(&mut self) {
        self.rows.clear();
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
        self.columns.resize(sites.columns() + 1, Vec::new());
        self.values.resize(correlation.outputs(), Vec::new());
        self.run
            .resize((2 * self.columns.len() + self.values.len()) * RUN, 0.0);
        for &member in &index.members[self.rows.len()..] {
            let own = sites.balls_of(member);
            self.add_row(sites, if matters(member) { own } else { 0..0 });
        }
        let fresh = self.values[0].len()..index.pairs.len();
        for values in &mut self.values {
            values.resize(fresh.end, 0.0);
        }
        let of_sets = self.list_single_balls(&index.pairs, fresh);
        self.compute_singles(correlation, sites, control)?;
        self.compute_sets(correlation, sites, (&index.pairs, &of_sets), control)?;
        Ok(&self.values)
    }

    fn add_row(&mut self, sites: &Sites, balls: Range<usize>) {
        let first = self.rows.last().map_or(0, |last| last.balls().end);
        for (k, column) in self.columns.iter_mut().enumerate() {
            let is_weight = k == sites.columns();
            let value = |ball| {
                if is_weight {
                    sites.weight(ball)
                } else {
                    sites.get(ball, k)
                }
            };
            column.truncate(first);
            column.extend(balls.clone().map(value));
            column.extend([0.0; STRIDE]);
        }
        let (first, count) = (first as u32, balls.len() as u32);
        self.rows.push(Balls { first, count });
    }

    /// Lists those of the `fresh` pairs whose rows are one ball each. Gives the numbers of those
    /// with more.
    #[inline(never)]
    fn list_single_balls(&mut self, pairs: &[[u32; 2]], fresh: Range<usize>) -> Vec<usize> {
        self.singles.resize(fresh.len(), [0; 3]);
        let rows = &self.rows[..];
        let listed = &mut self.singles[..];
        let mut of_sets = vec![0; fresh.len()];
        let mut singles = 0;
        let mut sets = 0;
        for (number, slots) in fresh.clone().zip(&pairs[fresh]) {
            let [left, right] = slots.map(|slot| rows[slot as usize]);
            let terms = u64::from(left.count) * u64::from(right.count);
            // Without a branch, which would often be guessed wrong.
            listed[singles] = [left.first, right.first, number as u32];
            singles += usize::from(terms == 1);
            of_sets[sets] = number;
            sets += usize::from(terms > 1);
        }
        self.singles.truncate(singles);
        of_sets.truncate(sets);
        of_sets
    }

    fn compute_singles(
        &mut self,
        correlation: &Correlation,
        sites: &Sites,
        control: &Control,
    ) -> Result<()> {
        let [left, right, found] = sides(&mut self.run, self.columns.len());
        for singles in self.singles.chunks(RUN) {
            control.check()?;
            for (k, column) in self.columns[..sites.columns()].iter().enumerate() {
                gather(column, singles, &mut left[k * RUN..], &mut right[k * RUN..]);
            }
            let pairs = Pairs::zip(Columns::new(left, RUN), Columns::new(right, RUN));
            correlation.evaluate(sites.space(), &pairs, singles.len(), (found, RUN));
            for (values, found) in self.values.iter_mut().zip(found.chunks_exact(RUN)) {
                let values = &mut values[..];
                for (&value, &[_, _, number]) in found.iter().zip(singles) {
                    values[number as usize] = value;
                }
            }
        }
        Ok(())
    }

    /// Computes the `pairs` of rows with those `numbers`, as means over their pairs of balls.
    fn compute_sets(
        &mut self,
        correlation: &Correlation,
        sites: &Sites,
        (pairs, numbers): (&[[u32; 2]], &[usize]),
        control: &Control,
    ) -> Result<()> {
        let mut used = 0;
        for &number in numbers {
            let [a, b] = pairs[number].map(|slot| self.rows[slot as usize]);
            let (few, many) = if a.count <= b.count { (a, b) } else { (b, a) };
            for ball in few.balls() {
                for start in many.balls().step_by(STRIDE) {
                    if used + STRIDE > RUN {
                        control.check()?;
                        self.stretches.push((std::mem::take(&mut used), number));
                        self.add_run(correlation, sites);
                    }
                    let [left, right, _] = sides(&mut self.run, self.columns.len());
                    for (k, column) in self.columns.iter().enumerate() {
                        left[k * RUN + used..][..STRIDE].fill(column[ball]);
                        right[k * RUN + used..][..STRIDE]
                            .copy_from_slice(&column[start..][..STRIDE]);
                    }
                    used += STRIDE.min(many.balls().end - start);
                }
            }
            self.stretches.push((used, number));
        }
        self.add_run(correlation, sites);
        Ok(())
    }

    /// Evaluates the run, and adds each of its stretches to its pair of rows.
    fn add_run(&mut self, correlation: &Correlation, sites: &Sites) {
        let Some(&(count, _)) = self.stretches.last() else {
            return;
        };
        let [left, right, found] = sides(&mut self.run, self.columns.len());
        let pairs = Pairs::zip(Columns::new(left, RUN), Columns::new(right, RUN));
        correlation.evaluate(sites.space(), &pairs, count, (found, RUN));
        let weights = &mut left[sites.columns() * RUN..][..count];
        simd::zip(weights, &right[sites.columns() * RUN..], |a, b| a * b);
        for (values, found) in self.values.iter_mut().zip(found.chunks_exact_mut(RUN)) {
            simd::zip(found, weights, |value, weight| quantised(weight * value));
            let mut start = 0;
            for &(end, number) in &self.stretches {
                // Such sums are exact, so four of them may run side by side.
                let (whole, rest) = found[start..end].as_chunks::<4>();
                let sums = whole.iter().fold([0.0; 4], |sums, &terms| sums.add(terms));
                values[number] += sums.iter().chain(rest).sum::<f64>();
                start = end;
            }
        }
        self.stretches.clear();
    }
}

/// Divides a `run` into so many `columns` for each side, and the outputs.
#[inline(always)]
fn sides(run: &mut [f64], columns: usize) -> [&mut [f64]; 3] {
    let (left, rest) = run.split_at_mut(columns * RUN);
    let (right, found) = rest.split_at_mut(columns * RUN);
    [left, right, found]
}

/// Writes the values in `column` of the two balls of each of the `pairs`.
#[inline(never)]
fn gather(column: &[f64], pairs: &[[u32; 3]], left: &mut [f64], right: &mut [f64]) {
    for ((left, right), &[a, b, _]) in left.iter_mut().zip(right).zip(pairs) {
        *left = column[a as usize];
        *right = column[b as usize];
    }
}
