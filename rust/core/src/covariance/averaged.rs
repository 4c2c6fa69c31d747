//! A Matérn field averaged over each set, in closed form.
//!
//! A set is taken as a Gaussian of covariance R²/4·I, that of a uniform disc,
//! and M_ν as a positive mixture of Gaussians. The result is the covariance of
//! true averages of a true field, so it is valid however rough the mixture is.

use std::sync::Arc;

use super::mixture::{Aligned, Mixture, TERMS, in_plane, mixture, on_sphere};
use super::patches::{Patches, SIDE};
use super::{Kernel, Slopes};
use crate::base::math::{BLOCK, distance2, dot, exp, scale, sub};
use crate::base::matrix::RUN;
use crate::base::pairs::Pairs;
use crate::base::simd;
use crate::space::Space;

/// Lengths beyond this many scales are cut to it, so that their powers stay finite.
const FAR: f64 = 1e40;

/// The averaged Matérn kernel, in the plane or on a sphere.
pub struct AveragedMatern {
    scale: f64,
    /// At ν, and one step below and above it.
    mixtures: [Mixture; 3],
    /// The first of them in the plane.
    patches: Option<Arc<Patches>>,
}

impl AveragedMatern {
    /// In the logarithm of ν. Central differences are then good to 1e-10.
    const STEP: f64 = 1e-5;

    /// `scale` is a length, and ν is between 0.01 and 100.
    pub fn new(scale: f64, nu: f64) -> Self {
        let mixtures = [0.0, -Self::STEP, Self::STEP].map(|step| mixture(nu * exp(step)));
        // A ν that was typed comes again. One that a search is trying would not repay a table.
        let is_typed = (100.0 * nu).round() / 100.0 == nu;
        Self {
            scale,
            mixtures,
            patches: is_typed.then(|| Patches::shared(&mixtures[0])),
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

impl AveragedMatern {
    /// Hands `keep` each block of the first `n` pairs, with the position of its first pair.
    fn blocks<const SLOPES: bool>(
        &self,
        (mixture, patches): (&Mixture, Option<&Patches>),
        (space, pairs, n): (&dyn Space, &Pairs<'_>, usize),
        mut keep: impl FnMut(usize, &Block),
    ) {
        let (rate, width) = (1.0 / self.scale, space.width());
        let Aligned([apart, sums]) = &mut Aligned([[0.0; RUN]; 2]);
        pairs.update(width, &mut sums[..n], move |_, [a], [b]| {
            spread(a, rate) + spread(b, rate)
        });
        if width == 2 {
            pairs.update::<2>(0, &mut apart[..n], move |_, a, b| {
                let gap = scale(sub(a, b), rate);
                (0.5 * dot(gap, gap)).min(FAR.powi(3))
            });
        } else {
            pairs.update::<3>(0, &mut apart[..n], |_, a, b| {
                (0.25 * distance2(a, b)).min(1.0)
            });
        }
        // Spare lanes at a distance of 0 would keep every Gaussian alive.
        let (last, end) = (apart[n.saturating_sub(1)], n.next_multiple_of(BLOCK));
        apart[n..end].fill(last);
        let (apart, sums) = (apart[..end].as_chunks().0, sums.as_chunks().0);
        if width == 3 {
            let Aligned(products) = &mut Aligned([0.0; RUN]);
            pairs.update(3, &mut products[..n], move |_, [a], [b]| {
                spread(a, rate) * spread(b, rate)
            });
            let diameter = (2.0 * space.ambient_scale().unwrap_or(0.0) * rate).min(FAR);
            simd::dispatch(
                #[inline(always)]
                || {
                    for at in 0..apart.len() {
                        let given = [&apart[at], &sums[at], &products.as_chunks().0[at]];
                        let found = on_sphere::<_, SLOPES>(mixture, diameter * diameter, given);
                        keep(at * BLOCK, &found.0);
                    }
                },
            );
        } else {
            let mut room = Aligned([[[0.0; BLOCK]; SIDE]; 2]);
            simd::dispatch(
                #[inline(always)]
                || {
                    for at in 0..apart.len() {
                        let (gaps, sums) = (&apart[at], &sums[at]);
                        let found = match patches {
                            Some(patches) => patches.look_up::<_, SLOPES>(gaps, sums, &mut room),
                            None => in_plane::<_, SLOPES>(mixture, gaps, sums),
                        };
                        keep(at * BLOCK, &found.0);
                    }
                },
            );
        }
    }
}

/// Sets the entries of `out` that a block from `start` on covers.
#[inline(always)]
fn put(out: &mut [f64], start: usize, value: impl Fn(f64, usize) -> f64) {
    let out = &mut out[start..];
    if let Some(whole) = out.first_chunk_mut::<BLOCK>() {
        for i in 0..BLOCK {
            whole[i] = value(whole[i], i);
        }
    } else {
        for i in 0..out.len() {
            out[i] = value(out[i], i);
        }
    }
}

impl Kernel for AveragedMatern {
    fn evaluate(
        &self,
        space: &dyn Space,
        pairs: &Pairs<'_>,
        out: &mut [f64],
        slopes: Option<Slopes<'_>>,
    ) {
        let ([own, below, above], run) = (&self.mixtures, (space, pairs, out.len()));
        let (own, below, above) = ((own, self.patches.as_deref()), (below, None), (above, None));
        let Some(Slopes {
            scale,
            nu,
            mut size,
        }) = slopes
        else {
            return self.blocks::<false>(
                own,
                run,
                #[inline(always)]
                |at, found| put(out, at, |_, i| found[0][i]),
            );
        };
        self.blocks::<true>(
            own,
            run,
            #[inline(always)]
            |at, [values, by_distance, by_size]| {
                put(out, at, |_, i| values[i]);
                put(scale, at, |_, i| -(by_distance[i] + by_size[i]));
                if let Some(size) = &mut size {
                    put(size, at, |_, i| by_size[i]);
                }
            },
        );
        if let Some(nu) = nu {
            self.blocks::<false>(
                below,
                run,
                #[inline(always)]
                |at, found| put(nu, at, |_, i| found[0][i]),
            );
            self.blocks::<false>(
                above,
                run,
                #[inline(always)]
                |at, found| {
                    put(nu, at, |low, i| (found[0][i] - low) / (2.0 * Self::STEP));
                },
            );
        }
    }

    fn suits(&self, space: &dyn Space) -> bool {
        space.dimension() == 2 && space.ambient_scale().is_some()
    }

    fn is_correlation(&self) -> bool {
        false
    }

    fn cost(&self, space: &dyn Space) -> usize {
        if self.patches.is_some() && space.width() == 2 {
            8
        } else {
            TERMS
        }
    }
}
