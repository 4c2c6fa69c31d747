//! Correlation in time, exp(−|Δt|/scale) between instants, which multiplies that in space.
//!
//! Each function writes the correlations, and their derivatives by the logarithm of the scale,
//! from the middles of the periods in column `first` and their half lengths after it.

use crate::base::math::exp_scaled;
use crate::base::pairs::Pairs;
use crate::base::simd;

/// Takes a period as a ball under bh. `rate` is 1/scale.
pub fn of_balls(
    pairs: &Pairs<'_>,
    first: usize,
    rate: f64,
    out: &mut [f64],
    derivatives: &mut [f64],
) {
    pairs.update(first, derivatives, move |_, [s, a], [t, b]| {
        rate * ((s - t).abs() + (a - b).abs())
    });
    out.copy_from_slice(derivatives);
    exp_scaled(out, -1.0);
    simd::zip(derivatives, out, |lag, rho| lag * rho);
}

/// Takes a period as the mean of its instants. `rate` is 1/scale.
pub fn of_means(
    pairs: &Pairs<'_>,
    first: usize,
    rate: f64,
    out: &mut [f64],
    derivatives: &mut [f64],
) {
    // Neighbours share a few periods, so most pairs repeat an earlier one.
    let mut known = [([u64::MAX; 3], (0.0, 0.0)); 64];
    for i in 0..out.len() {
        let (s, t) = pairs.get(i, first);
        let (a, b) = pairs.get(i, first + 1);
        let given = [(s - t).abs(), a.max(b), a.min(b)];
        let key = given.map(f64::to_bits);
        let mixed = key[0] ^ (key[1] >> 13) ^ (key[2] >> 26);
        let slot = &mut known[(mixed.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 58) as usize];
        if slot.0 != key {
            *slot = (key, mean(given.map(|length| rate * length)));
        }
        (out[i], derivatives[i]) = slot.1;
    }
}

/// The mean of exp(−|s − t|) over two periods with middles `gap` apart and half lengths
/// `a ≥ b`, and its derivative by the logarithm of the scale.
pub fn mean([gap, a, b]: [f64; 3]) -> (f64, f64) {
    let fall = |x: f64| libm::exp(-x);
    let rise = |x: f64| -libm::expm1(-x);
    // The mean of exp(−s) from 0 to x, and that derivative of its logarithm.
    let average = |x: f64| {
        if x > 0.0 {
            (rise(x) / x, 1.0 - x * fall(x) / rise(x))
        } else {
            (1.0, 0.0)
        }
    };
    // From the long period's end to the short one's middle. Found once, its rounding cancels.
    let inner = average(2.0 * b);
    let beyond = gap - a;
    if beyond >= b {
        let outer = average(2.0 * a);
        let value = fall(beyond - b) * outer.0 * inner.0;
        return (value, value * (beyond - b + outer.1 + inner.1));
    }
    if beyond <= -b {
        let ends = [-beyond - b, a - b + gap];
        let lost = ends.map(|x| {
            (
                shortfall(2.0 * b) + inner.0 * rise(x),
                inner.0 * fall(x) * (x + inner.1),
            )
        });
        let value = (lost[0].0 + lost[1].0) / (2.0 * a);
        return (value, value - (lost[0].1 + lost[1].1) / (2.0 * a));
    }
    // The overlap with itself and with what lies on each side of it, and those with each other.
    let shared = b - beyond;
    let [own, left, right] = [shared, gap + (a - b), b + beyond].map(|length| {
        let (mean, slope) = average(length);
        (length * mean, slope)
    });
    let inside = 2.0 * (shared / (2.0 * a)) * (shortfall(shared) / (2.0 * b));
    let mut value = inside;
    let mut derivative = 2.0 * (inside - (shared / (2.0 * a)) * (own.0 / (2.0 * b)));
    for (one, other, apart) in [(left, own, 0.0), (own, right, 0.0), (left, right, shared)] {
        let term = fall(apart) * (one.0 / (2.0 * a)) * (other.0 / (2.0 * b));
        value += term;
        derivative += term * (apart + one.1 + other.1);
    }
    (value, derivative)
}

/// 1 − (1 − e⁻ˣ)/x, which that formula would lose to rounding for a short period.
fn shortfall(x: f64) -> f64 {
    if x > 0.5 {
        return 1.0 + libm::expm1(-x) / x;
    }
    (2..17)
        .rev()
        .fold(0.0, |rest, k| x / f64::from(k) * (1.0 - rest))
}
