//! One term's correlations among the members of the local problems.

use super::{side_of, triangle};
use crate::base::math::add;
use crate::base::matrix::RUN;
use crate::base::pairs::{Columns, Pairs};
use crate::covariance::{Cache, Member, PairIndex};
use crate::vecchia::lanes::{Buffer, LANES, Lanes, multiply_add, times};
use crate::vecchia::{Derivative, Field, Term};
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
pub fn is_costly(sides: [&Term<'_>; 2]) -> bool {
    let cost = sides[0].correlation.cost();
    cost > LOOK_UP || sides.iter().any(|side| !side.places.is_plain())
}

impl LocalTerm {
    /// Room for term number `term` of the `sides`, among `size` members.
    pub fn new(
        sides: [&Field<'_>; 2],
        term: usize,
        size: usize,
        derivatives: &[Derivative<'_>],
    ) -> Self {
        let changes = derivatives
            .iter()
            .filter_map(|derivative| match *derivative {
                Derivative::Loading { term: own, change } if own == term => Some(change),
                _ => None,
            });
        let mut is_seen = Vec::new();
        for factors in changes.chain(sides.map(|side| side.terms[term].loadings)) {
            is_seen.resize(is_seen.len().max(factors.len()), false);
            for (is_seen, &factor) in is_seen.iter_mut().zip(factors) {
                *is_seen |= factor != 0.0;
            }
        }
        let own = &sides[0].terms[term];
        Self {
            is_present: false,
            loadings: Buffer::new(size),
            is_seen,
            balls: Buffer::new(size * own.places.columns()),
            triangles: Buffer::new(own.correlation.outputs() * triangle(size)),
            cache: Cache::default(),
        }
    }

    /// Computes all the problems at once, where each member is one ball. `sides` are the term
    /// on the neighbours and on the targets.
    pub fn evaluate(
        &mut self,
        sides: [&Term<'_>; 2],
        members: &[[i32; LANES]],
        control: &Control,
    ) -> Result<()> {
        let size = members.len();
        let correlation = sides[0].correlation;
        let space = sides[0].places.space();
        let balls = &mut *self.balls;
        for (i, &rows) in members.iter().enumerate() {
            let places = side_of(sides, i, size).places;
            // A missing member has no loading, so any ball will do.
            let chosen = rows.map(|row| places.first_ball(row.max(0) as usize));
            for column in 0..places.columns() {
                let values = places.from(0).column(column, places.ball_count());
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
                    correlation.evaluate(space, &pairs, n, (&mut out[done + start..], stride));
                }
            }
            done += length;
        }
        Ok(())
    }

    /// Takes each entry from the cache, by its number in the `index`.
    pub fn look_up(
        &mut self,
        (sides, term): ([&Field<'_>; 2], usize),
        index: &PairIndex,
        numbers: &[u32],
        control: &Control,
    ) -> Result<()> {
        let values = self.cache.update(
            index,
            sides[0].terms[term].correlation,
            sides.map(|side| side.terms[term].places),
            |Member { side, row }| self.is_seen[sides[side].sources[row] as usize],
            control,
        )?;
        let numbers = numbers.as_chunks().0;
        let triangles = self.triangles.chunks_exact_mut(numbers.len());
        let mut outputs = triangles.zip(values.iter().map(Vec::as_slice));
        // Two at a time share the reading of each number.
        while let Some(first) = outputs.next() {
            match outputs.next() {
                Some(second) => gather(numbers, [first, second]),
                None => gather(numbers, [first]),
            }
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
                sum = add(sum, times(entries[at], vector[j]));
                out[j] = multiply_add(entries[at], own, out[j]);
            }
            out[i] = sum;
        }
    }
}

/// For each of the `outputs`, sets its entries to its values with those `numbers`.
#[inline(never)]
fn gather<const N: usize>(numbers: &[[u32; LANES]], outputs: [(&mut [Lanes], &[f64]); N]) {
    // With lengths that are known to be equal, one check of the bounds serves all.
    let count = outputs[0].1.len();
    let mut outputs =
        outputs.map(|(entries, values)| (&mut entries[..numbers.len()], &values[..count]));
    for (at, numbers) in numbers.iter().enumerate() {
        for lane in 0..LANES {
            let number = numbers[lane] as usize;
            for (entries, values) in &mut outputs {
                entries[at][lane] = values[number];
            }
        }
    }
}
