//! Welzl's algorithm on a surface, as a loop with farthest-point pivoting.
//!
//! At most three points support a smallest ball. Each pass finds the point
//! farthest from the centre; by Welzl's lemma it lies on the boundary of the
//! ball around it and the old support. Real shapes take two to six passes.

use crate::math::{add, distance2, dot, scale, sub};
use crate::simd;
use crate::sites::row;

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
/// points, or `None` if it is out of the surface's reach.
pub fn smallest_ball<const D: usize, S: Surface<D>>(
    points: [&[f64]; D],
) -> Option<([f64; D], f64)> {
    let first = row(&points, 0);
    let mut ball = Ball {
        support: [first; 3],
        size: 1,
        center: first,
        radius: 0.0,
    };
    let mut slack = SLACK;
    for pass in 0.. {
        let (pivot, distance) = farthest(points, ball.center);
        if distance <= ball.radius + slack {
            ball.radius = distance;
            break;
        }
        ball = ball
            .grown::<S>(pivot)
            .filter(|ball| ball.radius < S::REACH)?;
        if pass >= PATIENCE {
            slack *= 2.0;
        }
    }
    Some((ball.center, ball.radius))
}

#[derive(Clone, Copy)]
struct Ball<const D: usize> {
    support: [[f64; D]; 3],
    size: usize,
    center: [f64; D],
    radius: f64,
}

impl<const D: usize> Ball<D> {
    /// The smallest ball around the support and `pivot`.
    ///
    /// Each candidate is smallest for its own support, so the right one is the
    /// one that the other points overshoot least. Comparing radii would not do:
    /// a centre can be off by 1e-8 with a radius right to the last bit.
    fn grown<S: Surface<D>>(&self, pivot: [f64; D]) -> Option<Self> {
        let old = &self.support[..self.size];
        let (mut best, mut least) = (None, f64::INFINITY);
        let mut consider = |support: [[f64; D]; 3], size, center| {
            let own = distance2(pivot, center);
            let reach = |&point| distance2(point, center);
            let near = support.iter().map(reach).fold(own, f64::min).sqrt();
            let radius = old.iter().map(reach).fold(own, f64::max).sqrt();
            if radius - near < least {
                least = radius - near;
                best = Some(Self {
                    support,
                    size,
                    center,
                    radius,
                });
            }
        };
        for (i, &a) in old.iter().enumerate() {
            consider([pivot, a, a], 2, S::between(pivot, a));
            for &b in &old[..i] {
                if let Some((apex, u, v)) = acute_triangle(pivot, a, b) {
                    consider([pivot, a, b], 3, S::through(apex, u, v));
                }
            }
        }
        best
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

/// The first point at the greatest distance from `center`, and that distance.
fn farthest<const D: usize>(points: [&[f64]; D], center: [f64; D]) -> ([f64; D], f64) {
    const BLOCK: usize = 32;
    // Non-negative floats order as their bits, whose maximum vectorises.
    let key = |point| distance2(point, center).to_bits() as i64;
    let n = points[0].len();
    let (mut greatest, mut from) = (-1, 0);
    simd::dispatch(
        #[inline(always)]
        || {
            for start in (0..n - n % BLOCK).step_by(BLOCK) {
                let mut block = points;
                for k in 0..D {
                    block[k] = &points[k][start..start + BLOCK];
                }
                let mut most = -1;
                for i in 0..BLOCK {
                    most = most.max(key(row(&block, i)));
                }
                if most > greatest {
                    (greatest, from) = (most, start);
                }
            }
        },
    );
    let mut found = (-1, 0);
    for i in (from..n.min(from + BLOCK)).chain((n - n % BLOCK).max(BLOCK)..n) {
        let here = key(row(&points, i));
        if here > found.0 {
            found = (here, i);
        }
    }
    (row(&points, found.1), f64::from_bits(found.0 as u64).sqrt())
}
