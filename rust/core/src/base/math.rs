//! Elementary functions without branches or calls, so that loops over them
//! vectorise. The polynomials are Chebyshev fits, good to a few ulps.
//! Most use fused multiply-adds, so a loop over them belongs inside [`simd::dispatch`].

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LOG2_E, PI};

use crate::base::simd;
use crate::base::vector::{Vector, distance2};

/// Adding this rounds a small float to an integer, kept in the low bits.
pub const ROUNDER: f64 = 6_755_399_441_055_744.0;

/// Σ cᵢ xⁱ, with fused multiply-adds.
#[inline(always)]
pub fn polynomial<const N: usize>(x: f64, c: &[f64; N]) -> f64 {
    horner(x, c, f64::mul_add)
}

/// Σ cᵢ xⁱ, as two interleaved Horner chains to halve the latency. `step` gives a·b + c.
#[inline(always)]
fn horner<const N: usize>(x: f64, c: &[f64; N], step: impl Fn(f64, f64, f64) -> f64) -> f64 {
    let square = x * x;
    let mut high = c[N - 1];
    let mut low = c[N - 2];
    let mut i = N - 2;
    while i >= 2 {
        high = step(high, square, c[i - 1]);
        low = step(low, square, c[i - 2]);
        i -= 2;
    }
    if i == 1 {
        step(low, x, step(high, square, c[0]))
    } else {
        step(high, x, low)
    }
}

/// ln 2, split so that multiples of the first part are exact.
const LN_2_PARTS: (f64, f64) = (0.6931471803691238, 1.9082149292705877e-10);

/// eˣ for x ≤ 709. Subnormal results are 0: they would slow every later step.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    exp_each([x])[0]
}

/// Values that a loop should take at once: four of the widest vectors.
pub const BLOCK: usize = 32;

/// [`exp`] of each value. Taking each step for all of them in turn keeps the
/// core busy, where one vector at a time waits on its own chain of products.
#[inline(always)]
pub fn exp_each<const N: usize>(mut x: [f64; N]) -> [f64; N] {
    const LOWEST: f64 = -708.396;
    // exp(r) for |r| ≤ ln(2)/2, from the highest power down.
    const TERMS: [f64; 12] = [
        2.5100375832561234e-08,
        2.7620075879983367e-07,
        2.7557268480310024e-06,
        2.4801521322368692e-05,
        0.00019841269863040545,
        0.0013888888917196719,
        0.008333333333330065,
        0.041666666666624164,
        0.16666666666666669,
        0.5000000000000001,
        1.0,
        1.0,
    ];
    let mut rounded = [0.0; N];
    let mut r = [0.0; N];
    let mut sum = [TERMS[0]; N];
    for i in 0..N {
        rounded[i] = x[i].mul_add(LOG2_E, ROUNDER);
        let k = rounded[i] - ROUNDER;
        r[i] = k.mul_add(-LN_2_PARTS.1, k.mul_add(-LN_2_PARTS.0, x[i]));
    }
    for term in &TERMS[1..] {
        for i in 0..N {
            sum[i] = sum[i].mul_add(r[i], *term);
        }
    }
    for i in 0..N {
        let bits = sum[i].to_bits().wrapping_add(rounded[i].to_bits() << 52);
        x[i] = if x[i] < LOWEST {
            0.0
        } else {
            f64::from_bits(bits)
        };
    }
    x
}

/// Replaces each value by [`exp`] of `factor` times it.
pub fn exp_scaled(values: &mut [f64], factor: f64) {
    #[inline(always)]
    fn in_blocks<const N: usize>(values: &mut [f64], factor: f64) -> &mut [f64] {
        let (blocks, rest) = values.as_chunks_mut::<N>();
        for block in blocks {
            *block = exp_each(block.scale(factor));
        }
        rest
    }
    simd::dispatch(
        #[inline(always)]
        || {
            let rest = in_blocks::<BLOCK>(values, factor);
            in_blocks::<1>(in_blocks::<8>(rest, factor), factor);
        },
    );
}

/// ln x for a positive normal x.
#[inline(always)]
pub fn ln(x: f64) -> f64 {
    // (atanh(s)/s - 1)/s² in s², for the s of a mantissa between 1/√2 and √2.
    const TAIL: [f64; 7] = [
        0.3333333333333335,
        0.19999999999949725,
        0.14285714313000714,
        0.11111105565280363,
        0.09091444716878758,
        0.07665855673336498,
        0.07308288210822193,
    ];
    const ONE: u64 = 1.0_f64.to_bits();
    let exponent = (x.to_bits() + (ONE - FRAC_1_SQRT_2.to_bits())) >> 52;
    let mantissa = f64::from_bits(x.to_bits() + ONE - (exponent << 52));
    let k = f64::from_bits(ROUNDER.to_bits() + exponent) - (ROUNDER + 1023.0);
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let z = s * s;
    k * LN_2_PARTS.0 + (2.0 * (s + s * z * polynomial(z, &TAIL)) + k * LN_2_PARTS.1)
}

/// Sine and cosine of an angle in degrees, exact at multiples of 90.
#[inline(always)]
pub fn sin_cos_degrees(degrees: f64) -> (f64, f64) {
    const SIN: [f64; 6] = [
        -0.16666666666666666,
        0.008333333333330948,
        -0.00019841269836758574,
        2.755731610255244e-06,
        -2.5051131845003624e-08,
        1.5918129294866608e-10,
    ];
    const COS: [f64; 7] = [
        -0.5,
        0.04166666666666664,
        -0.0013888888888880775,
        2.480158729369346e-05,
        -2.7557315566341895e-07,
        2.0875886738047052e-09,
        -1.1367998654022494e-11,
    ];
    let rounded = degrees * (1.0 / 90.0) + ROUNDER;
    let quadrant = rounded.to_bits();
    // Reducing in degrees is exact, so 350° and -10° give the same bits.
    let x = (degrees - (rounded - ROUNDER) * 90.0) * (PI / 180.0);
    let z = x * x;
    // Scalar code calls this for each vertex, and there a fused step would be a library call.
    let unfused = |a, b, c| a * b + c;
    let sin = x + x * z * horner(z, &SIN, unfused);
    let cos = 1.0 + z * horner(z, &COS, unfused);
    let (sin, cos) = if quadrant & 1 == 0 {
        (sin, cos)
    } else {
        (cos, -sin)
    };
    if quadrant & 2 == 0 {
        (sin, cos)
    } else {
        (-sin, -cos)
    }
}

/// The unit vector at a longitude and latitude in degrees.
#[inline(always)]
pub fn unit_vector(lon: f64, lat: f64) -> [f64; 3] {
    let (sin_lon, cos_lon) = sin_cos_degrees(lon);
    let (sin_lat, cos_lat) = sin_cos_degrees(lat);
    [cos_lat * cos_lon, cos_lat * sin_lon, sin_lat]
}

/// The longitude and latitude of a direction, in degrees.
pub fn lon_lat([x, y, z]: [f64; 3]) -> [f64; 2] {
    [
        libm::atan2(y, x).to_degrees(),
        libm::atan2(z, libm::hypot(x, y)).to_degrees(),
    ]
}

/// (asin(x)/x - 1)/x² in x² on [0, 1/4].
const ASIN: [f64; 12] = [
    0.1666666666666665,
    0.07500000000020764,
    0.044642857103423646,
    0.03038194736709848,
    0.02237204763174451,
    0.017355259955786323,
    0.013929652902326633,
    0.011875494382636922,
    0.0078029494773533175,
    0.01603551434914882,
    -0.010749050339697808,
    0.028169218060881414,
];

/// The angle in radians between unit vectors, to about 1e-15 at any separation.
#[inline(always)]
pub fn angle(a: [f64; 3], b: [f64; 3]) -> f64 {
    // Within 60° of b or its antipode, take the arcsine of half the chord to it.
    // Between them take that of the cosine. Either way the argument is below 1/2.
    let sum = a.add(b);
    let near = distance2(a, b);
    let far = sum.norm2();
    let chord2 = if near < far { near } else { far };
    let cosine = 0.25 * (far - near).abs();
    let is_close = chord2 < 1.0;
    let z = if is_close {
        0.25 * chord2
    } else {
        cosine * cosine
    };
    let x = if is_close { chord2.sqrt() } else { -cosine };
    let start = if is_close { x } else { FRAC_PI_2 + x };
    let arc = (x * z).mul_add(polynomial(z, &ASIN), start);
    if far < near { PI - arc } else { arc }
}

/// The range from `low` to `high`, widened to hold `value`.
#[inline(always)]
pub fn widened((low, high): (f64, f64), value: f64) -> (f64, f64) {
    // Unlike f64::min, which must handle NaN, each of these is one instruction.
    (
        if value < low { value } else { low },
        if value > high { value } else { high },
    )
}

/// The least and the greatest of some finite `values`.
#[inline(always)]
pub fn extremes(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.fold((f64::MAX, f64::MIN), widened)
}

/// The first of one or more `items` with the greatest `value`, and that value.
#[inline(always)]
pub fn greatest<T: Copy>(items: impl IntoIterator<Item = T>, value: impl Fn(T) -> f64) -> (T, f64) {
    let valued = items.into_iter().map(|item| (item, value(item)));
    let found = valued.reduce(|best, next| if next.1 > best.1 { next } else { best });
    found.expect("there is an item")
}

/// A power of two near `size` whose inverse is finite, so scaling by it is exact.
pub fn power_of_two(size: f64) -> f64 {
    f64::from_bits(size.to_bits() & (0x7ff << 52)).max(f64::MIN_POSITIVE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sine_and_cosine_match_the_standard_library() {
        for step in -1800..=1800 {
            let degrees = f64::from(step) * 0.1003;
            let (sin, cos) = sin_cos_degrees(degrees);
            assert!((sin - degrees.to_radians().sin()).abs() < 1e-15);
            assert!((cos - degrees.to_radians().cos()).abs() < 1e-15);
        }
    }

    #[test]
    fn exp_and_ln_match_the_standard_library() {
        for step in -70_000..=70_000 {
            let x = f64::from(step) * 0.0101;
            assert!((exp(x) / x.exp() - 1.0).abs() < 5e-16);
            assert!((ln(x.exp()) - x.exp().ln()).abs() <= 5e-16 * x.abs());
        }
        assert_eq!(
            [exp(0.0), exp(-709.0), exp(f64::NEG_INFINITY)],
            [1.0, 0.0, 0.0]
        );
    }

    #[test]
    fn angles_hold_from_zero_to_the_antipode() {
        for degrees in [
            0.0,
            1e-12,
            1e-5,
            1.0,
            59.9,
            60.1,
            90.0,
            119.9,
            120.1,
            179.999_999,
            180.0,
        ] {
            let found = angle(unit_vector(0.0, 0.0), unit_vector(degrees, 0.0));
            assert!((found - f64::to_radians(degrees)).abs() <= 1e-15 * found);
        }
    }
}
