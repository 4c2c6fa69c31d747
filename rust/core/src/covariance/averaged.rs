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
    /// In the logarithm of a parameter. Central differences are then good to 1e-10.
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

fn in_plane(mixture: &Mixture, rate: f64, pairs: &Pairs<'_>, out: &mut [f64]) {
    let (mut gaps, mut spreads) = ([0.0; RUN], [0.0; RUN]);
    pairs.update::<2>(0, &mut gaps[..out.len()], move |_, a, b| {
        let gap = scale(sub(a, b), rate);
        -0.5 * dot(gap, gap)
    });
    pairs.update(2, &mut spreads[..out.len()], move |_, [a], [b]| {
        spread(a, rate) + spread(b, rate)
    });
    let blocks = gaps
        .as_chunks::<BLOCK>()
        .0
        .iter()
        .zip(spreads.as_chunks::<BLOCK>().0);
    simd::dispatch(
        #[inline(always)]
        || {
            for (out, (gaps, spreads)) in out.chunks_mut(BLOCK).zip(blocks) {
                let mut sums = [0.0; BLOCK];
                for &(weight, length2) in mixture {
                    let (mut precisions, mut exponents) = ([0.0; BLOCK], [0.0; BLOCK]);
                    for i in 0..BLOCK {
                        precisions[i] = 1.0 / (length2 + spreads[i]);
                        exponents[i] = gaps[i] * precisions[i];
                    }
                    let bells = exp_each(exponents);
                    for i in 0..BLOCK {
                        sums[i] += weight * length2 * precisions[i] * bells[i];
                    }
                }
                out.copy_from_slice(&sums[..out.len()]);
            }
        },
    );
}

/// Each set is a flat Gaussian disc in R³, tangent to the sphere at its centre.
/// The two covariances and lⱼ²·I sum to a matrix with determinant `total·in_span`.
fn on_sphere(mixture: &Mixture, radius: f64, rate: f64, pairs: &Pairs<'_>, out: &mut [f64]) {
    let diameter2 = (2.0 * radius * rate).min(FAR).powi(2);
    out.fill(0.0);
    for &(weight, length2) in mixture {
        pairs.update(
            0,
            out,
            #[inline(always)]
            move |sum, [x, y, z, r], [u, v, w, s]| {
                let (a, b) = (spread(r, rate), spread(s, rate));
                // The squared sine of half the angle between the centres.
                let tilt = (0.25 * distance2([x, y, z], [u, v, w])).min(1.0);
                let total = length2 + (a + b);
                let inverse_in_span = 1.0 / (length2 * total + 4.0 * (a * b) * tilt * (1.0 - tilt));
                let exponent =
                    -0.5 * diameter2 * tilt * (length2 + (a + b) * tilt) * inverse_in_span;
                sum + weight * length2 * (length2 * inverse_in_span / total).sqrt() * exp(exponent)
            },
        );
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
        let values = |mixture: usize, step: f64, out: &mut [f64]| {
            let (mixture, rate) = (&self.mixtures[mixture], exp(-step) / self.scale);
            match space.ambient_scale() {
                Some(radius) if space.width() == 3 => on_sphere(mixture, radius, rate, pairs, out),
                _ => in_plane(mixture, rate, pairs, out),
            }
        };
        // `out` is free to hold the lower end of each difference.
        let mut difference = |[below, above]: [usize; 2], step: f64, slopes: &mut [f64]| {
            values(below, -step, out);
            values(above, step, slopes);
            simd::zip(slopes, out, |high, low| (high - low) / (2.0 * Self::STEP));
        };
        if let Some(slopes) = slopes {
            difference([0, 0], Self::STEP, slopes.scale);
            if let Some(by_nu) = slopes.nu {
                difference([1, 2], 0.0, by_nu);
            }
            if let Some(by_weight) = slopes.weight {
                by_weight.fill(0.0);
            }
        }
        values(0, 0.0, out);
    }

    fn suits(&self, space: &dyn Space) -> bool {
        space.dimension() == 2 && space.ambient_scale().is_some()
    }

    fn cost(&self) -> usize {
        TERMS
    }
}
