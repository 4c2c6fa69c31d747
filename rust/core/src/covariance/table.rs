//! The mixture for ν = ½ in the plane, as polynomials on small patches. They take a third of its
//! time, and are within 1e-10 of it.
//!
//! With half the squared distance g and the sum of the spreads s, the patches divide the length
//! x = √(g + s) by its logarithm, and the share s / (g + s) evenly. Lengths are in units of the
//! scale, so one table serves every model. Its pages are made when they are first needed.

use std::array::from_fn;

use once_cell::race::OnceBox;

use super::matern::{interpolate, nodes};
use super::mixture::{Mixture, in_plane, mixture};
use crate::base::math::ROUNDER;
use crate::base::simd::{self, Aligned};

/// Coefficients along the length, and along the share.
const LONG: usize = 6;
const WIDE: usize = 4;
/// An octave of lengths has 2 to this power of patches, which make a page.
const BITS: u32 = 4;
const PAGE: usize = 1 << BITS;
/// The octaves start at 2⁻¹⁶, with this exponent. Beyond the last, every value is below 1e-28.
const FIRST: u64 = 1023 - 16;
const OCTAVES: usize = 64;
const SHARES: usize = 256;
/// Added to every spread and taken from every Gaussian, which keeps x within the first octave.
const SHIFT: f64 = 1e-9;

/// The coefficients of both offsets from a patch's middle, each of which is within ±½.
type Patch = [[f64; WIDE]; LONG];
type Page = Aligned<[Patch; PAGE]>;

/// No thread waits for another, which after a fork might not exist.
static PAGES: [OnceBox<Page>; OCTAVES * SHARES] = [const { OnceBox::new() }; OCTAVES * SHARES];

#[cold]
fn page(number: usize) -> Box<Page> {
    static MIXTURE: OnceBox<Mixture> = OnceBox::new();
    let mixture = MIXTURE.get_or_init(|| Box::new(mixture(0.5)));
    let start = f64::from_bits((FIRST + (number / SHARES) as u64) << 52);
    let along = nodes::<LONG>().map(|node| 0.5 * node);
    let across = nodes::<WIDE>().map(|node| 0.5 * node);
    let patch = |place: usize| {
        let length = |k| start * (1.0 + (place as f64 + 0.5 + along[k / WIDE]) / PAGE as f64);
        let share = |k| ((number % SHARES) as f64 + 0.5 + across[k % WIDE]) / SHARES as f64;
        let gaps: [f64; LONG * WIDE] = from_fn(|k| length(k) * length(k) * (1.0 - share(k)));
        let spreads = from_fn(|k| length(k) * length(k) * share(k) - SHIFT);
        let Aligned([values, ..]) = simd::dispatch(
            #[inline(always)]
            || in_plane::<_, false>(mixture, &gaps, &spreads),
        );
        let row = |i: usize| interpolate(&across, from_fn(|j| [values[i * WIDE + j]]));
        interpolate(&along, from_fn(|i| row(i).map(|[value]| value)))
    };
    Box::new(Aligned(from_fn(patch)))
}

/// As [`in_plane`], for ν = ½. Call it within [`simd::dispatch`].
#[inline(always)]
pub fn tabulated<const N: usize, const DERIVATIVES: bool>(
    gaps: &[f64; N],
    spreads: &[f64; N],
) -> Aligned<[[f64; N]; 3]> {
    const LONGEST: f64 = f64::from_bits(((FIRST + OCTAVES as u64) << 52) - 1);
    let Aligned([along, across, mantissas, inverses]) = &mut Aligned([[0.0; N]; 4]);
    let mut patches = [0; N];
    for i in 0..N {
        let square = gaps[i] + (spreads[i] + SHIFT);
        inverses[i] = 1.0 / square;
        let length = square.sqrt().min(LONGEST).to_bits();
        let with_one = |bits: u64| f64::from_bits(bits >> 12 | 1.0_f64.to_bits());
        mantissas[i] = with_one(length << 12);
        along[i] = with_one(length << (12 + BITS)) - 1.5;
        let share = (spreads[i] + SHIFT) * inverses[i] * SHARES as f64 - 0.5;
        let rounded = share.min(SHARES as f64 - 1.0) + ROUNDER;
        across[i] = share - (rounded - ROUNDER);
        let page = ((length >> 52) - FIRST) * SHARES as u64 + rounded.to_bits() % SHARES as u64;
        patches[i] = (page << BITS) + (length >> (52 - BITS)) % PAGE as u64;
    }
    // Each pair's polynomial in the share, and its derivative along the length.
    let Aligned([rows, slopes]) = &mut Aligned([[[0.0; WIDE]; N]; 2]);
    for i in 0..N {
        let number = (patches[i] as usize / PAGE) % PAGES.len();
        let patch = &PAGES[number].get_or_init(|| page(number)).0[patches[i] as usize % PAGE];
        let (mut row, mut slope) = (patch[LONG - 1], [0.0; WIDE]);
        for k in (0..LONG - 1).rev() {
            for j in 0..WIDE {
                slope[j] = f64::mul_add(slope[j], along[i], row[j]);
                row[j] = row[j].mul_add(along[i], patch[k][j]);
            }
        }
        rows[i] = row;
        if DERIVATIVES {
            slopes[i] = slope;
        }
    }
    let mut found = Aligned([[0.0; N]; 3]);
    let [values, by_distance, by_size] = &mut found.0;
    for i in 0..N {
        let v = across[i];
        let cubic = |[a, b, c, d]: [f64; WIDE]| d.mul_add(v, c).mul_add(v, b).mul_add(v, a);
        values[i] = cubic(rows[i]);
        if DERIVATIVES {
            let [_, b, c, d] = rows[i];
            let by_share = 2.0 * SHARES as f64 * cubic([b, 2.0 * c, 3.0 * d, 0.0]);
            let by_length = PAGE as f64 * mantissas[i] * cubic(slopes[i]);
            let (gap, spread) = (gaps[i] * inverses[i], spreads[i] * inverses[i]);
            by_distance[i] = gap * (by_length - (1.0 - gap) * by_share);
            by_size[i] = spread * (by_length + gap * by_share);
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_the_mixture_at_every_length_and_share() {
        let mixture = mixture(0.5);
        for step in -400_i32..700 {
            let square = (f64::from(step) * 0.0731).exp();
            let share = |i: usize| (i as f64 / 31.0).powi(1 + step.rem_euclid(4));
            let gaps: [f64; 32] = from_fn(|i| square * (1.0 - share(i)));
            let spreads = from_fn(|i| square * share(i));
            let found = tabulated::<_, true>(&gaps, &spreads).0;
            let exact = in_plane::<_, true>(&mixture, &gaps, &spreads).0;
            for ((found, exact), bound) in found.iter().zip(exact).zip([1e-10, 1e-7, 1e-7]) {
                for (found, exact) in found.iter().zip(exact) {
                    assert!((found - exact).abs() < bound, "{found} {exact} {square}");
                }
            }
        }
    }
}
