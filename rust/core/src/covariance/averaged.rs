//! A Matérn field averaged over each set, in closed form.
//!
//! A set is taken as a Gaussian of covariance R²/4·I, that of a uniform disc,
//! and M_ν as a positive mixture of Gaussians. The result is the covariance of
//! true averages of a true field, so it is valid however rough the mixture is.

use std::array::from_fn;

use super::{Kernel, Slopes};
use crate::base::math::{BLOCK, distance2, dot, exp, exp_each, scale, sub};
use crate::base::matrix::RUN;
use crate::base::pairs::Pairs;
use crate::base::simd;
use crate::space::Space;

/// Gaussians in the mixture. It is within 3e-5 of M_ν for ν ≥ 0.5.
const TERMS: usize = 20;

/// Lengths beyond this many scales are cut to it, so that their powers stay finite.
const FAR: f64 = 1e40;

/// Each Gaussian's weight aⱼ and squared length lⱼ², in units of the scale.
type Mixture = [(f64, f64); TERMS];

/// The averaged Matérn kernel, in the plane or on a sphere.
pub struct AveragedMatern {
    scale: f64,
    /// At ν, and one step below and above it.
    mixtures: [Mixture; 3],
}

impl AveragedMatern {
    /// In the logarithm of ν. Central differences are then good to 1e-10.
    const STEP: f64 = 1e-5;

    /// `scale` is a length, and ν is between 0.01 and 100.
    pub fn new(scale: f64, nu: f64) -> Self {
        let mixtures = [0.0, -Self::STEP, Self::STEP].map(|step| mixture(nu * exp(step)));
        Self { scale, mixtures }
    }
}

/// M_ν(t) is the mean of exp(−t²/4s) over s ~ Gamma(ν). This is the trapezoid rule
/// in ln s, with nodes that thin out in the lower tail. The constants were tuned
/// for the least maximum error, and vary smoothly with ν for the optimiser's sake.
fn mixture(nu: f64) -> Mixture {
    let top = libm::log(1.0 + 11.4 / nu + (22.8 / nu).sqrt());
    let bottom = -1.0 / libm::hypot(1.0 / (8.75 / nu + (10.1 / nu).sqrt()), 1.0 / 42.0);
    let bend = 0.45 / (1.0 + nu / 1.45);
    let mut terms: Mixture = from_fn(|j| {
        let x = j as f64 / (TERMS - 1) as f64;
        let v = top - (top - bottom) * x * (1.0 - bend + bend * x * x);
        let spacing = (top - bottom) * (1.0 - bend + 3.0 * bend * x * x) / (TERMS - 1) as f64;
        let s = nu * exp(v);
        (
            spacing * exp(nu * libm::log(s) - s - libm::lgamma(nu)),
            2.0 * s,
        )
    });
    // The shortest Gaussian stands in for the tail beyond it.
    let total: f64 = terms.iter().map(|term| term.0).sum();
    terms[TERMS - 1].0 += (1.0 - total).max(0.0);
    terms.map(|(weight, length2)| (weight / total.max(1.0), length2))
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

/// From half the squared distance and the sum of the two spreads.
#[inline(always)]
fn in_plane<const SLOPES: bool>(mixture: &Mixture, [gaps, spreads, _]: &Block) -> Block {
    // The sums of each term times its precision to the powers 0, 1 and 2.
    let [mut values, mut first, mut second] = [[0.0; BLOCK]; 3];
    for &(weight, length2) in mixture {
        let (mut precisions, mut exponents) = ([0.0; BLOCK], [0.0; BLOCK]);
        for i in 0..BLOCK {
            precisions[i] = 1.0 / (length2 + spreads[i]);
            exponents[i] = -gaps[i] * precisions[i];
        }
        let bells = exp_each(exponents);
        for i in 0..BLOCK {
            let term = weight * length2 * precisions[i] * bells[i];
            values[i] += term;
            if SLOPES {
                first[i] += term * precisions[i];
                second[i] += term * precisions[i] * precisions[i];
            }
        }
    }
    for i in 0..BLOCK {
        second[i] = 2.0 * spreads[i] * (gaps[i] * second[i] - first[i]);
        first[i] *= -2.0 * gaps[i];
    }
    [values, first, second]
}

/// From the squared sine of half the angle between the centres, and the sum and the product
/// of the spreads. Each set is a flat Gaussian disc in R³, tangent to the sphere at its centre.
/// The two covariances and lⱼ²·I sum to a matrix with determinant `total·in_span`.
#[inline(always)]
fn on_sphere<const SLOPES: bool>(
    mixture: &Mixture,
    diameter2: f64,
    [tilts, sums, products]: &Block,
) -> Block {
    let [mut values, mut by_distance, mut by_size] = [[0.0; BLOCK]; 3];
    for &(weight, length2) in mixture {
        let [mut heights, mut exponents, mut rates] = [[0.0; BLOCK]; 3];
        for i in 0..BLOCK {
            let (tilt, sum) = (tilts[i], sums[i]);
            let (total, skew) = (length2 + sum, 4.0 * products[i] * tilt * (1.0 - tilt));
            let in_span = length2 * total + skew;
            let inverse = 1.0 / (in_span * total);
            let reach = -0.5 * diameter2 * tilt * (inverse * total);
            exponents[i] = reach * (length2 + sum * tilt);
            heights[i] = weight * length2 * (length2 * inverse).sqrt();
            if SLOPES {
                let widening = (2.0 * length2 * sum + 4.0 * skew) * (inverse * total);
                rates[i] = 2.0 * reach * sum * tilt
                    - widening * (0.5 + exponents[i])
                    - sum * (inverse * in_span);
            }
        }
        let bells = exp_each(exponents);
        for i in 0..BLOCK {
            let term = heights[i] * bells[i];
            values[i] += term;
            if SLOPES {
                by_distance[i] += 2.0 * exponents[i] * term;
                by_size[i] += rates[i] * term;
            }
        }
    }
    [values, by_distance, by_size]
}

impl AveragedMatern {
    /// Hands `keep` each block of the first `n` pairs, with the position of its first pair.
    fn blocks<const SLOPES: bool>(
        &self,
        mixture: &Mixture,
        (space, pairs, n): (&dyn Space, &Pairs<'_>, usize),
        mut keep: impl FnMut(usize, &Block),
    ) {
        let (rate, width) = (1.0 / self.scale, space.width());
        let mut inputs = [[0.0; RUN]; 3];
        let [apart, sums, products] = inputs.each_mut().map(|input| &mut input[..n]);
        pairs.update(width, sums, move |_, [a], [b]| {
            spread(a, rate) + spread(b, rate)
        });
        if width == 2 {
            pairs.update::<2>(0, apart, move |_, a, b| {
                let gap = scale(sub(a, b), rate);
                (0.5 * dot(gap, gap)).min(FAR.powi(3))
            });
        } else {
            pairs.update::<3>(0, apart, |_, a, b| (0.25 * distance2(a, b)).min(1.0));
            pairs.update(3, products, move |_, [a], [b]| {
                spread(a, rate) * spread(b, rate)
            });
        }
        let diameter2 = (2.0 * space.ambient_scale().unwrap_or(0.0) * rate)
            .min(FAR)
            .powi(2);
        simd::dispatch(
            #[inline(always)]
            || {
                for at in 0..n.div_ceil(BLOCK) {
                    let given = inputs.each_ref().map(|input| input.as_chunks().0[at]);
                    let found = if width == 2 {
                        in_plane::<SLOPES>(mixture, &given)
                    } else {
                        on_sphere::<SLOPES>(mixture, diameter2, &given)
                    };
                    keep(at * BLOCK, &found);
                }
            },
        );
    }
}

/// Sets the entries of `out` that a block from `start` on covers.
#[inline(always)]
fn put(out: &mut [f64], start: usize, value: impl Fn(f64, usize) -> f64) {
    for (i, slot) in out[start..].iter_mut().take(BLOCK).enumerate() {
        *slot = value(*slot, i);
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
        let Some(Slopes {
            scale,
            nu,
            mut size,
        }) = slopes
        else {
            return self.blocks::<false>(own, run, |at, found| put(out, at, |_, i| found[0][i]));
        };
        self.blocks::<true>(own, run, |at, [values, by_distance, by_size]| {
            put(out, at, |_, i| values[i]);
            put(scale, at, |_, i| -(by_distance[i] + by_size[i]));
            if let Some(size) = &mut size {
                put(size, at, |_, i| by_size[i]);
            }
        });
        if let Some(nu) = nu {
            self.blocks::<false>(below, run, |at, found| put(nu, at, |_, i| found[0][i]));
            self.blocks::<false>(above, run, |at, found| {
                put(nu, at, |low, i| (found[0][i] - low) / (2.0 * Self::STEP));
            });
        }
    }

    fn suits(&self, space: &dyn Space) -> bool {
        space.dimension() == 2 && space.ambient_scale().is_some()
    }

    fn is_correlation(&self) -> bool {
        false
    }

    fn cost(&self) -> usize {
        TERMS
    }
}
