//! One term's correlations among the members of the local problems.

use super::triangle;
use crate::base::matrix::RUN;
use crate::base::pairs::{Columns, Pairs};
use crate::base::vector::Vector;
use crate::covariance::{Cache, Field, PairIndex, Term};
use crate::vecchia::Derivative;
use crate::vecchia::lanes::{Buffer, LANES, Lanes, multiply_add, times};
use crate::{Control, Result};

/// The work of looking a pair up in the cache, in exponentials.
const LOOK_UP: usize = 3;

/// One term's share of the local problems.
pub struct LocalTerm {
    /// Whether any member has a loading. If not, the rest is stale.
    pub is_present: bool,
    pub loadings: Buffer,
    /// Whether each source's correlations matter.
    is_seen: Vec<bool>,
    /// The columns of each member's ball.
    balls: Buffer,
    /// The correlations and then each derivative, stored one diagonal after another.
    /// Each diagonal pairs two slices of `balls`, which suits the kernels.
    triangles: Buffer,
    pub cache: Cache,
}

/// Whether a term's correlations cost more to compute than to look up.
pub fn is_costly(term: &Term<'_>) -> bool {
    term.correlation.cost() > LOOK_UP || !term.sites.has_single_balls()
}

impl LocalTerm {
    /// Room for term number `term` of `field`, among `size` members.
    pub fn new(
        field: &Field<'_>,
        term: usize,
        size: usize,
        derivatives: &[Derivative<'_>],
    ) -> Self {
        let own = &field.terms[term];
        let mut is_seen = Vec::from_iter(own.loadings.iter().map(|&loading| loading != 0.0));
        for derivative in derivatives {
            if let Derivative::Loading {
                term: changed,
                change,
            } = *derivative
                && changed == term
            {
                for (is_seen, &factor) in is_seen.iter_mut().zip(change) {
                    *is_seen |= factor != 0.0;
                }
            }
        }
        Self {
            is_present: false,
            loadings: Buffer::new(size),
            is_seen,
            balls: Buffer::new(size * own.sites.columns()),
            triangles: Buffer::new(own.correlation.outputs() * triangle(size)),
            cache: Cache::default(),
        }
    }

    /// Computes all the problems at once, where each member is one ball.
    pub fn evaluate(
        &mut self,
        term: &Term<'_>,
        members: &[[i32; LANES]],
        control: &Control,
    ) -> Result<()> {
        let size = members.len();
        let Term {
            correlation, sites, ..
        } = *term;
        let balls = &mut *self.balls;
        for (i, &rows) in members.iter().enumerate() {
            // A missing member has no loading, so any ball will do.
            let chosen = rows.map(|row| sites.first_ball(row.max(0) as usize));
            for column in 0..sites.columns() {
                let values = sites.column(column);
                balls[column * size + i] = chosen.map(|ball| values[ball]);
            }
        }
        let balls = Columns::new(balls.as_flattened(), size * LANES);
        let out = self.triangles.as_flattened_mut();
        let stride = triangle(size) * LANES;
        let mut done = 0;
        for gap in 0..size {
            let length = (size - gap) * LANES;
            if gap == 0 && correlation.is_one_at_zero() {
                for derivative in out.chunks_exact_mut(stride).skip(1) {
                    derivative[..length].fill(0.0);
                }
                out[..length].fill(1.0);
            } else {
                for start in (0..length).step_by(RUN) {
                    control.check()?;
                    let pairs = Pairs::zip(balls.skip(start), balls.skip(start + gap * LANES));
                    let n = RUN.min(length - start);
                    correlation.evaluate(
                        sites.space(),
                        &pairs,
                        n,
                        (&mut out[done + start..], stride),
                    );
                }
            }
            done += length;
        }
        Ok(())
    }

    /// Takes each entry from the cache, by its number in the `index`.
    pub fn look_up(
        &mut self,
        term: &Term<'_>,
        sources: &[i32],
        index: &PairIndex,
        numbers: &[u32],
        control: &Control,
    ) -> Result<()> {
        let matters = |row: usize| self.is_seen[sources[row] as usize];
        let values = self
            .cache
            .update(index, term.correlation, term.sites, matters, control)?;
        let numbers = numbers.as_chunks().0;
        let triangles = self.triangles.chunks_exact_mut(numbers.len());
        for (entries, values) in triangles.zip(values) {
            gather(values, numbers, entries);
        }
        Ok(())
    }

    /// Adds the term's covariance to a lower triangle that is stored row by row.
    #[inline(always)]
    pub fn add_to(&self, covariance: &mut [Lanes]) {
        let loadings = &*self.loadings;
        let entries = &*self.triangles;
        let size = loadings.len();
        for i in 0..size {
            let row = &mut covariance[triangle(i)..][..=i];
            let own = loadings[i];
            let mut at = i;
            for j in (0..i + 1).rev() {
                row[j] = multiply_add(times(own, loadings[j]), entries[at], row[j]);
                at += size - (i - j) - 1;
            }
        }
    }

    /// Writes one of the triangles times `vector` to `out`.
    #[inline(always)]
    pub fn multiply(&self, output: usize, vector: &[Lanes], out: &mut [Lanes]) {
        let size = vector.len();
        let entries = &self.triangles[output * triangle(size)..];
        let out = &mut out[..size];
        for i in 0..size {
            let own = vector[i];
            let mut at = i;
            let mut sum = times(entries[at], own);
            for j in (0..i).rev() {
                at += size - (i - j);
                // Each step waits on the one before, and a plain sum waits less than a fused one.
                sum = sum.add(times(entries[at], vector[j]));
                out[j] = multiply_add(entries[at], own, out[j]);
            }
            out[i] = sum;
        }
    }
}

/// Writes the `values` with those `numbers` to `out`.
#[inline(never)]
fn gather(values: &[f64], numbers: &[[u32; LANES]], out: &mut [Lanes]) {
    for (entry, numbers) in out.iter_mut().zip(numbers) {
        for lane in 0..LANES {
            entry[lane] = values[numbers[lane] as usize];
        }
    }
}
