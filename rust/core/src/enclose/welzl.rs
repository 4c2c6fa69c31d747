//! Welzl's algorithm on a surface, as a loop with farthest-point pivoting.
//!
//! At most three points support a smallest ball. Each pass finds the point
//! farthest from the centre; by Welzl's lemma it lies on the boundary of the
//! ball around it and the old support. Real shapes take two to six passes.

use std::array::from_fn;

use rayon::prelude::*;

use crate::base::math::{add, distance2, dot, scale, sub};
use crate::base::pairs::{row, to_columns};
use crate::base::simd;

/// A point this little outside the ball is rounding, for coordinates near 1.
const SLACK: f64 = 4.0 * f64::EPSILON;

/// Rounding could make near-ties cycle. Past this many passes the slack doubles
/// with each, which ends the loop; the radius is always a measured distance.
const PATIENCE: usize = 64;

/// A surface in R^D on which straight-line distance orders true distance.
pub trait Surface<const D: usize> {
    /// The method holds for balls with a straight-line radius below this.
    const REACH: f64;

    /// The centre of the smallest ball through two points.
    fn between(a: [f64; D], b: [f64; D]) -> [f64; D];

    /// The centre of the ball through `apex`, `apex + u` and `apex + v`.
    fn through(apex: [f64; D], u: [f64; D], v: [f64; D]) -> [f64; D];
}

/// The centre and straight-line radius of the smallest ball around one or more
/// `points` mapped by `f`, or `None` if it is out of the surface's reach. Mark `f`
/// `#[inline(always)]`.
pub fn smallest_ball<const D: usize, S: Surface<D>>(
    points: &[[f64; 2]],
    scratch: &mut Vec<f64>,
    f: impl Fn([f64; 2]) -> [f64; D] + Sync,
) -> Option<([f64; D], f64)> {
    /// Points mapped at once. Their columns stay in the L2 cache.
    const CHUNK: usize = 1 << 13;
    if points.len() <= 4 * CHUNK {
        return pivot::<D, S>(columns(points, scratch, &f));
    }
    // Rather than copy a huge set, enclose a sample and add what each chunk leaves out.
    let mut sample: Vec<_> = points.iter().step_by(CHUNK / 8).copied().collect();
    loop {
        let (center, radius) = pivot::<D, S>(columns(&sample, scratch, &f))?;
        let extremes: Vec<_> = (points.par_chunks(CHUNK))
            .map_init(Vec::new, |scratch, chunk| {
                let (at, distance) = farthest(columns(chunk, scratch, &f), center);
                (chunk[at], distance)
            })
            .collect();
        let reach = extremes
            .iter()
            .fold(radius, |reach, extreme| extreme.1.max(reach));
        if reach <= radius + SLACK {
            return Some((center, reach));
        }
        sample.extend(
            extremes
                .iter()
                .filter(|extreme| extreme.1 > radius)
                .map(|extreme| extreme.0),
        );
    }
}

fn pivot<const D: usize, S: Surface<D>>(points: [&[f64]; D]) -> Option<([f64; D], f64)> {
    let first = row(&points, 0);
    let mut ball = Ball {
        support: [first; 3],
        center: first,
        radius: 0.0,
    };
    let mut slack = SLACK;
    for pass in 0.. {
        let (at, distance) = farthest(points, ball.center);
        if distance <= ball.radius + slack {
            ball.radius = distance;
            break;
        }
        ball = ball.grown::<S>(row(&points, at));
        // Exact antipodes have no midpoint, and NaN must not pass.
        (ball.radius < S::REACH).then_some(())?;
        if pass >= PATIENCE {
            slack *= 2.0;
        }
    }
    Some((ball.center, ball.radius))
}

#[derive(Clone, Copy)]
struct Ball<const D: usize> {
    /// Repeats a point if fewer than three are needed.
    support: [[f64; D]; 3],
    center: [f64; D],
    radius: f64,
}

impl<const D: usize> Ball<D> {
    /// The smallest ball around the support and `pivot`.
    ///
    /// Each candidate is smallest for its own support, so the right one is the
    /// one that the other points overshoot least. Comparing radii would not do:
    /// a centre can be off by 1e-8 with a radius right to the last bit.
    fn grown<S: Surface<D>>(&self, pivot: [f64; D]) -> Self {
        let candidate = |support: [[f64; D]; 3], center| {
            let reach = |points: [[f64; D]; 3]| points.map(|point| distance2(point, center));
            let ([a, b, c], [d, e, f]) = (reach(support), reach(self.support));
            let radius = a.max(d).max(e.max(f)).sqrt();
            let ball = Self {
                support,
                center,
                radius,
            };
            (radius - a.min(b).min(c).sqrt(), ball)
        };
        let [a, b, c] = self.support;
        // Only the farthest point can pair with the pivot to cover the others.
        let further = |p, q| {
            if distance2(p, pivot) >= distance2(q, pivot) {
                p
            } else {
                q
            }
        };
        let far = further(further(a, b), c);
        let mut best = candidate([pivot, far, far], S::between(pivot, far));
        for (p, q) in [(a, b), (a, c), (b, c)] {
            if best.0 > SLACK / 2.0
                && let Some((apex, u, v)) = acute_triangle(pivot, p, q)
            {
                let next = candidate([pivot, p, q], S::through(apex, u, v));
                best = if next.0 < best.0 { next } else { best };
            }
        }
        best.1
    }
}

/// The widest corner and its two edges, if that corner is acute. Starting there
/// is the best conditioned, and makes the result independent of vertex order.
fn acute_triangle<const D: usize>(
    a: [f64; D],
    b: [f64; D],
    c: [f64; D],
) -> Option<([f64; D], [f64; D], [f64; D])> {
    let (ab, bc, ca) = (sub(b, a), sub(c, b), sub(a, c));
    // Edge products find the widest corner of a needle, whose long sides tie.
    let corners = [(a, ab, ca), (b, bc, ab), (c, ca, bc)];
    let (apex, u, back) =
        (corners.into_iter()).max_by(|p, q| dot(p.1, p.2).total_cmp(&dot(q.1, q.2)))?;
    (dot(u, back) < 0.0).then(|| (apex, u, scale(back, -1.0)))
}

/// The circumcentre of the triangle 0, `u`, `v`, in its own plane.
pub fn circumcenter<const D: usize>(u: [f64; D], v: [f64; D]) -> [f64; D] {
    let (uu, vv, uv) = (dot(u, u), dot(v, v), dot(u, v));
    // The corner is between 60° and 90°, so nothing here cancels.
    let sum = add(scale(u, vv * (uu - uv)), scale(v, uu * (vv - uv)));
    scale(sum, 0.5 / (uu * vv - uv * uv))
}

/// Points searched at once for the farthest.
const BLOCK: usize = 32;

/// `points` mapped by `f` into columns in `scratch`, which repeat the first
/// point to fill their last block.
#[inline(always)]
fn columns<'a, const D: usize>(
    points: &[[f64; 2]],
    scratch: &'a mut Vec<f64>,
    f: &impl Fn([f64; 2]) -> [f64; D],
) -> [&'a [f64]; D] {
    let (n, padded) = (points.len(), points.len().next_multiple_of(BLOCK));
    scratch.resize(scratch.len().max(D * padded), 0.0);
    to_columns(points, scratch, padded, f);
    let mut chunks = scratch.chunks_exact_mut(padded);
    from_fn(|_| {
        let column = chunks.next().unwrap_or_default();
        let first = column[0];
        column[n..].fill(first);
        &*column
    })
}

/// The first point at the greatest distance from `center`, and that distance.
fn farthest<const D: usize>(points: [&[f64]; D], center: [f64; D]) -> (usize, f64) {
    simd::dispatch(
        #[inline(always)]
        || {
            let (mut greatest, mut from, mut best) = (-1, 0, [0; BLOCK]);
            for start in (0..points[0].len()).step_by(BLOCK) {
                let mut block = points;
                for k in 0..D {
                    block[k] = &points[k][start..start + BLOCK];
                }
                // Non-negative floats order as their bits, whose maximum vectorises.
                let (mut keys, mut most) = ([0; BLOCK], -1);
                for i in 0..BLOCK {
                    keys[i] = distance2(row(&block, i), center).to_bits() as i64;
                    most = most.max(keys[i]);
                }
                if most > greatest {
                    (greatest, from, best) = (most, start, keys);
                }
            }
            let mut ties = 0_u32;
            for i in 0..BLOCK {
                ties |= u32::from(best[i] == greatest) << i;
            }
            let at = from + ties.trailing_zeros() as usize;
            (at, f64::from_bits(greatest as u64).sqrt())
        },
    )
}
