//! A Cholesky factor and its triangular solves, for [`LANES`] vectors at once.
//!
//! No sum depends on the other lanes, so a vector gets the same bits in any company.

use rayon::prelude::*;

use crate::base::simd;
use crate::{Control, Result};

/// Vectors that are solved together.
pub const LANES: usize = 16;
/// Entries of them that are found together. Their sums then fill the processor's pipelines.
const DEPTH: usize = 4;
/// Strips of a factor that are solved in parallel.
const GROUP: usize = 16;
/// A site that the earlier ones leave less than this share of its variance gets no weight.
const REDUNDANT: f64 = 1e-12;

/// One entry of each vector.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Lanes(pub [f64; LANES]);

/// [`LANES`] vectors, entry by entry.
pub type Strip = Vec<Lanes>;

/// `sum − factor · values` in each lane.
#[inline(always)]
fn less(mut sum: Lanes, factor: f64, values: &Lanes) -> Lanes {
    for lane in 0..LANES {
        sum.0[lane] = (-factor).mul_add(values.0[lane], sum.0[lane]);
    }
    sum
}

#[inline(always)]
fn times(mut values: Lanes, factor: f64) -> Lanes {
    for lane in 0..LANES {
        values.0[lane] *= factor;
    }
    values
}

/// `sums`, less the inner products of the vectors of `right` with [`DEPTH`] of those of `left`,
/// from lane `first` on.
#[inline(always)]
fn less_products(
    sums: [Lanes; DEPTH],
    (left, first): (&[Lanes], usize),
    right: &[Lanes],
) -> [Lanes; DEPTH] {
    assert!(first <= LANES - DEPTH);
    let [mut a, mut b, mut c, mut d] = sums;
    for (factors, values) in left.iter().zip(right) {
        a = less(a, factors.0[first], values);
        b = less(b, factors.0[first + 1], values);
        c = less(c, factors.0[first + 2], values);
        d = less(d, factors.0[first + 3], values);
    }
    [a, b, c, d]
}

/// Forward substitution in `strip` by the `rows` of a factor, from its strip `start` on.
fn substitute(rows: &[Strip], start: usize, strip: &mut [Lanes]) {
    simd::dispatch(
        #[inline(always)]
        || {
            for (number, own) in rows.iter().enumerate() {
                for first in (0..LANES).step_by(DEPTH) {
                    let row = (start + number) * LANES + first;
                    if row >= strip.len() {
                        return;
                    }
                    let (solved, rest) = strip.split_at_mut(row);
                    let sums = [rest[0], rest[1], rest[2], rest[3]];
                    let [a, b, c, d] = less_products(sums, (own, first), solved);
                    let entry = |i: usize, j: usize| own[row + j].0[first + i];
                    let a = times(a, entry(0, 0));
                    let b = times(less(b, entry(1, 0), &a), entry(1, 1));
                    let c = less(less(c, entry(2, 0), &a), entry(2, 1), &b);
                    let c = times(c, entry(2, 2));
                    let d = less(less(d, entry(3, 0), &a), entry(3, 1), &b);
                    let d = times(less(d, entry(3, 2), &c), entry(3, 3));
                    rest[..DEPTH].copy_from_slice(&[a, b, c, d]);
                }
            }
        },
    );
}

/// Factorises the square at the end of `strip`, whose earlier entries have been solved.
fn finish(strip: &mut [Lanes]) {
    simd::dispatch(
        #[inline(always)]
        || {
            let (solved, square) = strip.split_at_mut(strip.len() - LANES);
            let variances: [f64; LANES] = std::array::from_fn(|lane| square[lane].0[lane]);
            for (number, sums) in square.as_chunks_mut().0.iter_mut().enumerate() {
                *sums = less_products(*sums, (solved, number * DEPTH), solved);
            }
            for lane in 0..LANES {
                let mut sum = square[lane];
                for earlier in &square[..lane] {
                    sum = less(sum, earlier.0[lane], earlier);
                }
                let pivot = sum.0[lane];
                let is_redundant = pivot <= REDUNDANT * variances[lane];
                let inverse = if is_redundant {
                    0.0
                } else {
                    1.0 / pivot.sqrt()
                };
                square[lane] = times(sum, inverse);
                square[lane].0[..lane].fill(0.0);
                square[lane].0[lane] = inverse;
            }
        },
    );
}

/// The rows of L, where L·Lᵀ is a covariance, with the diagonal inverted.
pub struct Cholesky {
    strips: Vec<Strip>,
    size: usize,
}

impl Cholesky {
    /// Room for the rows of a lower triangle with `size` rows.
    pub fn triangle(size: usize) -> Vec<Strip> {
        let strip = |number| vec![Lanes::default(); number * LANES];
        (1..=size.div_ceil(LANES)).map(strip).collect()
    }

    /// Factorises the covariance in a [`Cholesky::triangle`].
    pub fn new(mut strips: Vec<Strip>, size: usize, control: &Control) -> Result<Self> {
        for start in (0..strips.len()).step_by(GROUP) {
            let (done, rest) = strips.split_at_mut(start);
            let count = GROUP.min(rest.len());
            if start > 0 {
                rest[..count].par_iter_mut().try_for_each(|strip| {
                    substitute(done, 0, strip);
                    control.check()
                })?;
            }
            for number in 0..count {
                let (earlier, own) = rest.split_at_mut(number);
                substitute(earlier, start, &mut own[0]);
                finish(&mut own[0]);
            }
        }
        Ok(Self { strips, size })
    }

    /// Vectors of zeros, of the length that the solves take.
    pub fn zeros(&self) -> Strip {
        vec![Lanes::default(); self.size.next_multiple_of(DEPTH)]
    }

    /// Replaces each vector by L⁻¹ times it.
    pub fn solve(&self, strip: &mut [Lanes]) {
        substitute(&self.strips, 0, strip);
    }

    /// Replaces each vector by L⁻ᵀ times it.
    pub fn solve_transposed(&self, strip: &mut [Lanes]) {
        simd::dispatch(
            #[inline(always)]
            || {
                for row in (0..self.size).rev() {
                    let own = &self.strips[row / LANES];
                    let lane = row % LANES;
                    let solved = times(strip[row], own[row].0[lane]);
                    strip[row] = solved;
                    for (sum, factors) in strip[..row].iter_mut().zip(own) {
                        *sum = less(*sum, factors.0[lane], &solved);
                    }
                }
            },
        );
    }
}

/// Appends the squared length of the vectors of `strip` to `out`, and then their inner products
/// with each of the first `count` vectors of `others`.
pub fn products(strip: &[Lanes], others: &[Strip], count: usize, out: &mut Vec<Lanes>) {
    simd::dispatch(
        #[inline(always)]
        || {
            let mut squares = Lanes::default();
            for values in strip {
                for lane in 0..LANES {
                    squares.0[lane] = values.0[lane].mul_add(values.0[lane], squares.0[lane]);
                }
            }
            out.push(squares);
            for first in (0..count).step_by(DEPTH) {
                let left = (&others[first / LANES][..], first % LANES);
                let sums = less_products([Lanes::default(); DEPTH], left, strip);
                for &sum in sums.iter().take(count - first) {
                    out.push(times(sum, -1.0));
                }
            }
        },
    );
}
