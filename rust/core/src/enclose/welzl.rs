//! Welzl's algorithm on a surface, as a loop with farthest-point pivoting.
//!
//! At most three points support a smallest ball. Each pass finds the point
//! farthest from the centre; by Welzl's lemma it lies on the boundary of the
//! ball around it and the old support. Real shapes take two to six passes.

use super::blocks::{farthest, get, lay_out};
use crate::base::simd;
use crate::base::vector::{Vector, distance2};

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
    f: impl Fn([f64; 2]) -> [f64; D],
) -> Option<([f64; D], f64)> {
    let points = lay_out(points, scratch, f);
    simd::dispatch(
        #[inline(always)]
        || {
            // Two sweeps find a pair that is nearly the widest, and often the answer.
            let a = get(points, farthest(points, get(points, 0)).0);
            let (at, width) = farthest(points, a);
            if width == 0.0 {
                return Some((a, 0.0));
            }
            let b = get(points, at);
            let mut ball = Ball::fitted([a, b, b], S::between(a, b), [a, b, b]).1;
            let mut slack = SLACK;
            let mut passes = 0;
            // Exact antipodes have no midpoint, and NaN must not pass.
            while ball.radius < S::REACH {
                let (at, distance) = farthest(points, ball.center);
                if distance <= ball.radius + slack {
                    return Some((ball.center, distance));
                }
                ball = ball.grown::<S>(get(points, at));
                passes += 1;
                if passes >= PATIENCE {
                    slack *= 2.0;
                }
            }
            None
        },
    )
}

#[derive(Clone, Copy)]
struct Ball<const D: usize> {
    /// Repeats its last point if two are enough.
    support: [[f64; D]; 3],
    center: [f64; D],
    radius: f64,
}

impl<const D: usize> Ball<D> {
    /// The ball at `center` that covers `others` too, after how far they overshoot its `support`.
    #[inline(always)]
    fn fitted(support: [[f64; D]; 3], center: [f64; D], others: [[f64; D]; 3]) -> (f64, Self) {
        let mut least = distance2(support[0], center);
        let mut most = distance2(support[0], center);
        for i in 0..3 {
            let own = distance2(support[i], center);
            let other = distance2(others[i], center);
            least = if own < least { own } else { least };
            most = if other > most { other } else { most };
        }
        let radius = most.sqrt();
        (
            radius - least.sqrt(),
            Self {
                support,
                center,
                radius,
            },
        )
    }

    /// The smallest ball around the support and `pivot`.
    ///
    /// Each candidate is smallest for its own support, so the right one is the
    /// one that the other points overshoot least. Comparing radii would not do:
    /// a centre can be off by 1e-8 with a radius right to the last bit.
    #[inline(always)]
    fn grown<S: Surface<D>>(&self, pivot: [f64; D]) -> Self {
        let [a, b, c] = self.support;
        // Only the farthest point can pair with the pivot to cover the others.
        let mut far = a;
        for point in [b, c] {
            if distance2(point, pivot) > distance2(far, pivot) {
                far = point;
            }
        }
        let mut best = Self::fitted([pivot, far, far], S::between(pivot, far), self.support);
        for (i, j) in [(0, 1), (0, 2), (1, 2)] {
            let p = self.support[i];
            let q = self.support[j];
            if best.0 <= SLACK / 2.0 {
                break;
            }
            if let Some((apex, u, v)) = acute_triangle(pivot, p, q) {
                let next = Self::fitted([pivot, p, q], S::through(apex, u, v), self.support);
                best = if next.0 < best.0 { next } else { best };
            }
        }
        best.1
    }
}

/// The widest corner and its two edges, if that corner is acute. Starting there
/// is the best conditioned, and makes the result independent of vertex order.
#[inline(always)]
fn acute_triangle<const D: usize>(
    a: [f64; D],
    b: [f64; D],
    c: [f64; D],
) -> Option<([f64; D], [f64; D], [f64; D])> {
    let corners = [a, b, c];
    let edges = [c.sub(a), a.sub(b), b.sub(c)];
    // Edge products find the widest corner of a needle, whose long sides tie.
    let products = [
        edges[1].dot(edges[0]),
        edges[2].dot(edges[1]),
        edges[0].dot(edges[2]),
    ];
    let mut at = usize::from(products[1] >= products[0]);
    at = if products[2] >= products[at] { 2 } else { at };
    let ahead = edges[[1, 2, 0][at]].scale(-1.0);
    (products[at] < 0.0).then_some((corners[at], ahead, edges[at]))
}

/// The circumcentre of the triangle 0, `u`, `v`, in its own plane.
#[inline(always)]
pub fn circumcenter<const D: usize>(u: [f64; D], v: [f64; D]) -> [f64; D] {
    let uu = u.norm2();
    let vv = v.norm2();
    let uv = u.dot(v);
    // The corner is between 60° and 90°, so nothing here cancels.
    let sum = u.scale(vv * (uu - uv)).add(v.scale(uu * (vv - uv)));
    sum.scale(0.5 / (uu * vv - uv * uv))
}
