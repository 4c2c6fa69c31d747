//! The interpolation table of the averaged mixture in the plane: a polynomial on each patch.
//!
//! It is a function f(g, s) of half the squared distance and the sum of the spreads, in units
//! of the scale, so one table serves every kernel with the same ν. A patch is built when it is
//! first needed, and matches the mixture to a few 1e-15.
//!
//! Nothing here waits on a lock: after a fork, the thread that held it would not exist.

use std::array::from_fn;
use std::f64::consts::LN_2;
use std::sync::{Arc, Mutex};

use once_cell::race::OnceBox;

use super::matern::{interpolate, nodes};
use super::mixture::{Aligned, HALVINGS, Mixture, TERMS, in_plane};
use crate::base::simd;

/// Coefficients along each side of a patch.
pub const SIDE: usize = 8;
/// Dropping this many bits of a float leaves a number for each sixteenth of an octave.
const SHIFT: u32 = 48;
const EXPONENT: u64 = 0x7ff << 52;
/// The octaves of g + s + l², for the shortest l, start at 2⁻⁸⁰ and pass 10¹²⁰.
const FIRST_OCTAVE: usize = 1023 - 80;
const OCTAVES: usize = 512;
/// In an octave that starts at X, s is cut by the sixteenths of s/X + `FLOOR`, which are fewer
/// than `ACROSS`. Far below X, s hardly matters.
const FLOOR: f64 = 0.125;
const ACROSS: u64 = 128;
const PATCHES: usize = 16 * ACROSS as usize;

/// The coefficient of yⁱxʲ, where x along g + s and y along s run from −1 to 1.
type Patch = Aligned<[[f64; SIDE]; SIDE]>;

const NOTHING: Patch = Aligned([[0.0; SIDE]; SIDE]);

type Octave = [OnceBox<Patch>; PATCHES];

/// The table for one ν.
pub struct Table {
    mixture: Mixture,
    nodes: [f64; SIDE],
    octaves: [OnceBox<Octave>; OCTAVES],
}

/// Where a float lies in its sixteenth of an octave, from −1 to 1.
#[inline(always)]
fn within(x: f64) -> f64 {
    f64::from_bits((x.to_bits() << (64 - SHIFT) >> 12) | 2.0_f64.to_bits()) - 3.0
}

/// One over the power of two at or below `x`.
#[inline(always)]
fn per_octave(x: f64) -> f64 {
    f64::from_bits((2046 << 52) - (x.to_bits() & EXPONENT))
}

/// `low` + `high`·`by`, for each coefficient.
#[inline(always)]
fn step(mut low: [f64; SIDE], high: [f64; SIDE], by: f64) -> [f64; SIDE] {
    for k in 0..SIDE {
        low[k] = high[k].mul_add(by, low[k]);
    }
    low
}

/// Puts the values at even positions in the first half, and the others in the second.
#[inline(always)]
fn deal<const N: usize>(from: &[[f64; N]; SIDE], to: &mut [[f64; N]; SIDE]) {
    let (even, odd) = to.as_flattened_mut().split_at_mut(N * SIDE / 2);
    let from = from.as_flattened().as_chunks().0;
    for i in 0..N * SIDE / 2 {
        [even[i], odd[i]] = from[i];
    }
}

impl Table {
    /// The table of a mixture, which is kept for later calls.
    pub fn shared(mixture: &Mixture) -> Arc<Self> {
        const KEPT: usize = 4;
        static RECENT: Mutex<Vec<Arc<Table>>> = Mutex::new(Vec::new());
        let empty = || {
            Arc::new(Self {
                mixture: *mixture,
                nodes: nodes(),
                octaves: [const { OnceBox::new() }; OCTAVES],
            })
        };
        let Ok(mut recent) = RECENT.try_lock() else {
            return empty();
        };
        let table = match recent.iter().position(|table| table.mixture == *mixture) {
            Some(at) => recent.remove(at),
            None => empty(),
        };
        recent.insert(0, table.clone());
        recent.truncate(KEPT);
        table
    }

    /// As [`in_plane`], with some room to work in.
    #[inline(always)]
    pub fn look_up<const N: usize, const DERIVATIVES: bool>(
        &self,
        gaps: &[f64; N],
        spreads: &[f64; N],
        Aligned([lines, spare]): &mut Aligned<[[[f64; N]; SIDE]; 2]>,
    ) -> Aligned<[[f64; N]; 3]> {
        let shortest = self.mixture[TERMS - 1].1;
        let Aligned((keys, [totals, ys])) = &mut Aligned(([0; N], [[0.0; N]; 2]));
        for i in 0..N {
            totals[i] = gaps[i] + spreads[i] + shortest;
            let y = spreads[i] * per_octave(totals[i]) + FLOOR;
            let across = (y.to_bits() - FLOOR.to_bits()) >> SHIFT;
            // Far pairs all have the first `across`, so those patches are listed together.
            let along = totals[i].to_bits() >> SHIFT;
            keys[i] = (along / 16 * ACROSS + across) * 16 + along % 16;
            ys[i] = within(y);
        }
        // In a loop of their own, these loads do not wait behind the arithmetic.
        let mut patches = [&NOTHING; N];
        for i in 0..N {
            patches[i] = self.patch(keys[i] as usize);
        }
        // Each pair's polynomial in x. Its coefficients fill a vector.
        for i in 0..N {
            let Aligned(rows) = patches[i];
            let y = ys[i];
            let square = y * y;
            let low = step(step(rows[0], rows[1], y), step(rows[2], rows[3], y), square);
            let high = step(step(rows[4], rows[5], y), step(rows[6], rows[7], y), square);
            spare.as_flattened_mut().as_chunks_mut().0[i] = step(low, high, square * square);
        }
        // Three deals transpose them, which is far quicker than gathering.
        deal(spare, lines);
        deal(lines, spare);
        deal(spare, lines);
        let mut found = Aligned([[0.0; N]; 3]);
        for i in 0..N {
            let x = within(totals[i]);
            let mut value = lines[SIDE - 1][i];
            let mut first = 0.0;
            let mut half_second = 0.0;
            for k in (0..SIDE - 1).rev() {
                half_second = if k < SIDE - 3 {
                    x.mul_add(half_second, first)
                } else {
                    first
                };
                first = if k < SIDE - 2 {
                    x.mul_add(first, value)
                } else {
                    value
                };
                value = x.mul_add(value, lines[k][i]);
            }
            found.0[0][i] = if value > 0.0 { value } else { 0.0 };
            if DERIVATIVES {
                let rate = 32.0 * per_octave(totals[i]);
                let (g, s) = (gaps[i] * rate, spreads[i] * rate);
                found.0[1][i] = 2.0 * g * first;
                // The heat equation: ∂f/∂s = g·∂²f/∂g² + ∂f/∂g.
                found.0[2][i] = 2.0 * s * (2.0 * g * half_second + first);
            }
        }
        found
    }

    #[inline(always)]
    fn patch(&self, key: usize) -> &Patch {
        let octave = &self.octaves[(key / PATCHES).wrapping_sub(FIRST_OCTAVE) % OCTAVES];
        match octave.get().and_then(|octave| octave[key % PATCHES].get()) {
            Some(patch) => patch,
            None => self.build(octave, key),
        }
    }

    #[cold]
    #[inline(never)]
    fn build<'a>(&self, octave: &'a OnceBox<Octave>, key: usize) -> &'a Patch {
        let octave = octave.get_or_init(|| Box::new([const { OnceBox::new() }; PATCHES]));
        octave[key % PATCHES].get_or_init(|| Box::new(self.fit(key as u64)))
    }

    /// The polynomial through the mixture's values on a grid of Chebyshev nodes.
    fn fit(&self, key: u64) -> Patch {
        let nodes = &self.nodes;
        let spaced = |number: u64| {
            let [low, high] = [number, number + 1].map(|number| f64::from_bits(number << SHIFT));
            nodes.map(|x| 0.5 * (low + high + x * (high - low)))
        };
        let (totals, ys) = (
            spaced(key / PATCHES as u64 * 16 + key % 16),
            spaced((FLOOR.to_bits() >> SHIFT) + key / 16 % ACROSS),
        );
        let spreads: [f64; SIDE * SIDE] =
            from_fn(|i| (ys[i / SIDE] - FLOOR) / per_octave(totals[0]));
        let gaps = from_fn(|i| totals[i % SIDE] - spreads[i] - self.mixture[TERMS - 1].1);
        // A polynomial cannot follow the last of the tail without dipping below 0.
        if gaps[SIDE * SIDE - SIDE]
            > LN_2 * HALVINGS * (self.mixture[0].1 + spreads[SIDE * SIDE - 1])
        {
            return NOTHING;
        }
        simd::dispatch(
            #[inline(always)]
            || {
                let Aligned([values, ..]) = in_plane::<_, false>(&self.mixture, &gaps, &spreads);
                let columns = interpolate(nodes, from_fn(|j| from_fn(|i| values[i * SIDE + j])));
                let rows = from_fn(|i| columns.map(|column: [f64; SIDE]| column[i]));
                Aligned(interpolate(nodes, rows))
            },
        )
    }
}
