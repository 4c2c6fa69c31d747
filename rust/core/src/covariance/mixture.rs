//! M_ν as a positive mixture of Gaussians, and its mean over two Gaussian sets.
//!
//! Lengths are in units of the scale. A set's spread is its variance along one axis.

use std::array::from_fn;
use std::f64::consts::{LN_2, LOG2_E};

use crate::base::math::{ROUNDER, exp, polynomial};
use crate::base::simd::Aligned;

/// Gaussians in the mixture. It is within 3e-5 of M_ν for ν ≥ 0.5.
pub const TERMS: usize = 20;

/// A Gaussian that has halved this many times counts as 0.
const HALVINGS: f64 = 60.0;

/// Each Gaussian's weight aⱼ and squared length lⱼ², the longest first.
pub type Mixture = [(f64, f64); TERMS];

/// M_ν(t) is the mean of exp(−t²/4s) over s ~ Gamma(ν). This is the trapezoid rule
/// in ln s, with nodes that thin out in the lower tail. The constants were tuned
/// for the least maximum error, and vary smoothly with ν for the optimiser's sake.
pub fn mixture(nu: f64) -> Mixture {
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

/// 2⁻ˣ to 4e-16 of itself, or 0 beyond [`HALVINGS`].
#[inline(always)]
fn halved(x: f64) -> f64 {
    // A Chebyshev fit of 2ʳ for |r| ≤ 1/2.
    #[allow(clippy::approx_constant, reason = "the fit is only near ln 2")]
    const POWER: [f64; 11] = [
        1.0,
        0.69314718055995,
        0.24022650695910097,
        0.05550410866444772,
        0.009618129107606888,
        0.0013333558230164974,
        0.0001540353044173605,
        1.5252657260200837e-05,
        1.321544258792169e-06,
        1.0208690299958306e-07,
        7.072585949269223e-09,
    ];
    let rounded = ROUNDER - x;
    let power = polynomial((ROUNDER - rounded) - x, &POWER);
    let bits = power.to_bits().wrapping_add(rounded.to_bits() << 52);
    if x > HALVINGS {
        0.0
    } else {
        f64::from_bits(bits)
    }
}

/// The Gaussians that reach across some pair. The rest are exactly 0 for all of them.
#[inline(always)]
fn reaching<'a, const N: usize>(
    mixture: &'a Mixture,
    gaps: &[f64; N],
    spreads: &[f64; N],
) -> &'a [(f64, f64)] {
    // Floats above 0 sort as their bits do, and a least integer vectorises.
    let mut shortest = i64::MAX;
    for i in 0..N {
        let needed = gaps[i] * (LOG2_E / (HALVINGS + 1.0)) - spreads[i];
        shortest = shortest.min(needed.to_bits() as i64);
    }
    let mut count = TERMS;
    while count > 0 && (mixture[count - 1].1.to_bits() as i64) < shortest {
        count -= 1;
    }
    &mixture[..count]
}

/// The values, then the derivatives by the logarithms of the distance and of the radii, from
/// half the squared distance and the sum of the two spreads.
#[inline(always)]
pub fn in_plane<const N: usize, const DERIVATIVES: bool>(
    mixture: &Mixture,
    gaps: &[f64; N],
    spreads: &[f64; N],
) -> Aligned<[[f64; N]; 3]> {
    // The sums of each term times its precision to the powers 0, 1 and 2.
    let mut sums = Aligned([[0.0; N]; 3]);
    let [values, first, second] = &mut sums.0;
    let Aligned(precisions) = &mut Aligned([0.0; N]);
    for &(weight, length2) in reaching(mixture, gaps, spreads) {
        for i in 0..N {
            precisions[i] = LOG2_E / (length2 + spreads[i]);
        }
        for i in 0..N {
            let height = weight * length2 * LN_2 * precisions[i];
            let fall = halved(gaps[i] * precisions[i]);
            values[i] = height.mul_add(fall, values[i]);
            if DERIVATIVES {
                let steep = height * fall * precisions[i];
                first[i] += steep;
                second[i] = steep.mul_add(precisions[i], second[i]);
            }
        }
    }
    for i in 0..N {
        second[i] = 2.0 * LN_2 * spreads[i] * (LN_2 * gaps[i] * second[i] - first[i]);
        first[i] *= -2.0 * LN_2 * gaps[i];
    }
    sums
}

/// As [`in_plane`], from the squared sine of half the angle between the centres, and the sum
/// and the product of the spreads. Each set is a flat Gaussian disc in R³, tangent to the sphere
/// at its centre. The two covariances and lⱼ²·I sum to a matrix with determinant `total·in_span`.
#[inline(always)]
pub fn on_sphere<const N: usize, const DERIVATIVES: bool>(
    mixture: &Mixture,
    diameter2: f64,
    [tilts, sums, products]: [&[f64; N]; 3],
) -> Aligned<[[f64; N]; 3]> {
    let Aligned([gaps, skews, leans]) = &mut Aligned([[0.0; N]; 3]);
    for i in 0..N {
        gaps[i] = 0.5 * diameter2 * tilts[i];
        skews[i] = 4.0 * products[i] * tilts[i] * (1.0 - tilts[i]);
        leans[i] = sums[i] * tilts[i];
    }
    let mut found = Aligned([[0.0; N]; 3]);
    let [values, by_distance, by_size] = &mut found.0;
    let Aligned([inverses, heights, exponents, rates]) = &mut Aligned([[0.0; N]; 4]);
    for &(weight, length2) in reaching(mixture, gaps, sums) {
        let height = weight * length2 * length2.sqrt();
        for i in 0..N {
            let total = length2 + sums[i];
            inverses[i] = 1.0 / (length2.mul_add(total, skews[i]) * total);
        }
        for i in 0..N {
            let inverse = inverses[i];
            let total = length2 + sums[i];
            let narrowness = inverse * total;
            let reach = gaps[i] * narrowness;
            let exponent = reach * (length2 + leans[i]);
            exponents[i] = exponent;
            heights[i] = inverse.sqrt();
            if DERIVATIVES {
                let widening = (length2 * sums[i] + 2.0 * skews[i]) * narrowness;
                rates[i] = widening * (exponent - 0.5)
                    - reach * leans[i]
                    - 0.5 * sums[i] * inverse * (length2 * total + skews[i]);
            }
        }
        for i in 0..N {
            let term = height * heights[i] * halved(LOG2_E * exponents[i]);
            values[i] += term;
            if DERIVATIVES {
                by_distance[i] = exponents[i].mul_add(term, by_distance[i]);
                by_size[i] = rates[i].mul_add(term, by_size[i]);
            }
        }
    }
    for i in 0..N {
        by_distance[i] *= -2.0;
        by_size[i] *= 2.0;
    }
    found
}
