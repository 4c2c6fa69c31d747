//! Points laid out a vector at a time, so that a set of five wastes few lanes
//! and leaves no scalar remainder.

use std::hint::black_box;

use crate::base::simd;
use crate::base::vector::distance2;

const LANES: usize = 8;

/// Each coordinate of a few points.
pub type Block<const D: usize> = [[f64; LANES]; D];

/// One or more `points`, mapped by `f` into `scratch`. The last point repeats to
/// fill its block.
///
/// Mark `f` `#[inline(always)]` and pass it by value: a call through a reference
/// need not be inlined, and is then not vectorised.
pub fn lay_out<'a, const D: usize>(
    points: &[[f64; 2]],
    scratch: &'a mut Vec<f64>,
    f: impl Fn([f64; 2]) -> [f64; D],
) -> &'a [Block<D>] {
    let size = points.len().div_ceil(LANES) * LANES * D;
    scratch.resize(scratch.len().max(size), 0.0);
    let blocks: &mut [Block<D>] = scratch[..size].as_chunks_mut().0.as_chunks_mut().0;
    simd::dispatch(
        #[inline(always)]
        || {
            let whole = points.as_chunks().0;
            let mut last = [[0.0; 2]; LANES];
            for i in 0..LANES {
                last[i] = points[(whole.len() * LANES + i).min(points.len() - 1)];
            }
            for (at, block) in blocks.iter_mut().enumerate() {
                // Left to itself, the compiler vectorises across blocks, with slow gathers.
                let some = black_box(whole.get(at).unwrap_or(&last));
                let mut mapped = [[0.0; LANES]; D];
                for i in 0..LANES {
                    let point = f(some[i]);
                    for k in 0..D {
                        mapped[k][i] = point[k];
                    }
                }
                *block = mapped;
            }
        },
    );
    blocks
}

/// The point at position `at`.
#[inline(always)]
pub fn get<const D: usize>(blocks: &[Block<D>], at: usize) -> [f64; D] {
    lane(&blocks[at / LANES], at % LANES)
}

#[inline(always)]
fn lane<const D: usize>(block: &Block<D>, i: usize) -> [f64; D] {
    let mut point = [0.0; D];
    for k in 0..D {
        point[k] = block[k][i];
    }
    point
}

/// The first position at the greatest distance from `center`, and that distance.
/// Call it within [`simd::dispatch`].
#[inline(always)]
pub fn farthest<const D: usize>(blocks: &[Block<D>], center: [f64; D]) -> (usize, f64) {
    // Non-negative floats order as their bits, whose maximum vectorises.
    let mut keys = [-1_i64; LANES];
    let mut places = [0; LANES];
    for (at, block) in blocks.iter().enumerate() {
        for i in 0..LANES {
            let key = distance2(lane(block, i), center).to_bits() as i64;
            places[i] = if key > keys[i] { at } else { places[i] };
            keys[i] = keys[i].max(key);
        }
    }
    let mut greatest = -1;
    let mut first = usize::MAX;
    for i in 0..LANES {
        greatest = greatest.max(keys[i]);
    }
    for i in 0..LANES {
        let place = places[i] * LANES + i;
        first = first.min(if keys[i] == greatest {
            place
        } else {
            usize::MAX
        });
    }
    (first, f64::from_bits(greatest as u64).sqrt())
}
