//! A Matérn field averaged over each set, in closed form.
//!
//! A set is taken as a Gaussian of covariance R²/4·I, that of a uniform disc,
//! and M_ν as a positive mixture of Gaussians. The result is the covariance of
//! true averages of a true field, so it is valid however rough the mixture is.

use std::cell::RefCell;

use super::mixture::{Mixture, TERMS, in_plane, mixture, on_sphere};
use super::table::tabulated;
use super::{Derivatives, Kernel};
use crate::base::math::{BLOCK, exp};
use crate::base::matrix::RUN;
use crate::base::pairs::Pairs;
use crate::base::simd::{self, Aligned};
use crate::base::vector::{Vector, distance2};
use crate::space::Space;

/// Lengths beyond this many scales are cut to it, so that their powers stay finite.
const FAR: f64 = 1e40;

/// The averaged Matérn kernel, in the plane or on a sphere.
pub struct AveragedMatern {
    scale: f64,
    /// At ν, and one step below and above it.
    mixtures: [Mixture; 3],
    /// Whether to read it from the table in the plane, which is not valid to the last bit.
    is_tabulated: bool,
}

impl AveragedMatern {
    /// In the logarithm of ν. Central differences are then good to 1e-10.
    const STEP: f64 = 1e-5;

    /// `scale` is a length, and ν is between 0.01 and 100. If it `may_tabulate`, ν must be fixed.
    pub fn new(scale: f64, nu: f64, may_tabulate: bool) -> Self {
        let mixtures = [0.0, -Self::STEP, Self::STEP].map(|step| mixture(nu * exp(step)));
        Self {
            scale,
            mixtures,
            is_tabulated: may_tabulate && nu == 0.5,
        }
    }
}

/// The Gaussian variance of a set, in units of the scale.
#[inline(always)]
fn spread(radius: f64, rate: f64) -> f64 {
    let half = (0.5 * radius * rate).min(FAR);
    half * half
}

/// A block of pairs: their values, then the derivatives by the logarithms of the distance
/// and of the radii.
type Block = [[f64; BLOCK]; 3];

/// Three inputs for each pair of a run.
type Scratch = Aligned<[[f64; RUN]; 3]>;

thread_local! {
    /// Zeroing it for every run would add a tenth to the time.
    static SCRATCH: RefCell<Scratch> = const { RefCell::new(Aligned([[0.0; RUN]; 3])) };
}

impl AveragedMatern {
    /// Writes the values of the `mixture` for as many pairs as `out` holds.
    fn values(&self, mixture: &Mixture, space: &dyn Space, pairs: &Pairs<'_>, out: &mut [f64]) {
        self.blocks::<false>(
            mixture,
            (space, pairs, out.len()),
            #[inline(always)]
            |at, found| put(out, at, |i| found[0][i]),
        );
    }

    /// Hands `keep` each block of the first `n` pairs, with the position of its first pair.
    fn blocks<const DERIVATIVES: bool>(
        &self,
        mixture: &Mixture,
        (space, pairs, n): (&dyn Space, &Pairs<'_>, usize),
        mut keep: impl FnMut(usize, &Block),
    ) {
        let rate = 1.0 / self.scale;
        let width = space.width();
        SCRATCH.with_borrow_mut(|Aligned([apart, sums, products])| {
            pairs.update(width, &mut sums[..n], move |_, [a], [b]| {
                spread(a, rate) + spread(b, rate)
            });
            if width == 2 {
                pairs.update::<2>(0, &mut apart[..n], move |_, a, b| {
                    let gap = a.sub(b).scale(rate);
                    (0.5 * gap.norm2()).min(FAR.powi(3))
                });
            } else {
                pairs.update::<3>(0, &mut apart[..n], |_, a, b| {
                    (0.25 * distance2(a, b)).min(1.0)
                });
                pairs.update(3, &mut products[..n], move |_, [a], [b]| {
                    spread(a, rate) * spread(b, rate)
                });
            }
            // Spare lanes repeat the last pair, so that they ask for no other Gaussian.
            let end = n.next_multiple_of(BLOCK);
            for i in n..end {
                apart[i] = apart[n - 1];
                sums[i] = sums[n - 1];
                products[i] = 0.0;
            }
            let [apart, sums, products] =
                [apart, sums, products].map(|all| all[..end].as_chunks().0);
            let diameter = (2.0 * space.ambient_scale().unwrap_or(0.0) * rate).min(FAR);
            simd::dispatch(
                #[inline(always)]
                || {
                    for at in 0..apart.len() {
                        let found = if width == 2 && self.is_tabulated {
                            tabulated::<_, DERIVATIVES>(&apart[at], &sums[at])
                        } else if width == 2 {
                            in_plane::<_, DERIVATIVES>(mixture, &apart[at], &sums[at])
                        } else {
                            let given = [&apart[at], &sums[at], &products[at]];
                            on_sphere::<_, DERIVATIVES>(mixture, diameter * diameter, given)
                        };
                        keep(at * BLOCK, &found.0);
                    }
                },
            );
        });
    }
}

/// Sets the entries of `out` that a block from `start` on covers.
#[inline(always)]
fn put(out: &mut [f64], start: usize, value: impl Fn(usize) -> f64) {
    let out = &mut out[start..];
    if let Some(whole) = out.first_chunk_mut::<BLOCK>() {
        for i in 0..BLOCK {
            whole[i] = value(i);
        }
    } else {
        for i in 0..out.len() {
            out[i] = value(i);
        }
    }
}

impl Kernel for AveragedMatern {
    fn evaluate(
        &self,
        space: &dyn Space,
        pairs: &Pairs<'_>,
        out: &mut [f64],
        derivatives: Option<Derivatives<'_>>,
    ) {
        let [own, below, above] = &self.mixtures;
        let Some(Derivatives {
            scale,
            nu,
            mut size,
        }) = derivatives
        else {
            return self.values(own, space, pairs, out);
        };
        self.blocks::<true>(
            own,
            (space, pairs, out.len()),
            #[inline(always)]
            |at, [values, by_distance, by_size]| {
                put(out, at, |i| values[i]);
                put(scale, at, |i| -(by_distance[i] + by_size[i]));
                if let Some(size) = &mut size {
                    put(size, at, |i| by_size[i]);
                }
            },
        );
        if let Some(nu) = nu {
            let low = &mut [0.0; RUN][..nu.len()];
            self.values(below, space, pairs, low);
            self.values(above, space, pairs, nu);
            simd::zip(nu, low, |high, low| (high - low) / (2.0 * Self::STEP));
        }
    }

    fn suits(&self, space: &dyn Space) -> bool {
        space.dimension() == 2 && space.ambient_scale().is_some()
    }

    fn is_correlation(&self) -> bool {
        false
    }

    fn cost(&self) -> usize {
        TERMS / 2
    }
}
