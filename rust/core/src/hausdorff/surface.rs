//! What the search needs to know about the plane and the sphere.
//!
//! On the sphere a length d is held as 2·tan(d/2). That takes no trigonometry,
//! is close to d when d is small, and unlike a chord stays sharp near π.

use std::hint::select_unpredictable;

use crate::base::math;
use crate::base::vector::{Vector, cross, distance2};
use crate::globe;
use crate::shapes::Path;

/// The shortest path from `a` to `b`, which may be one point.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Segment<P> {
    pub a: P,
    pub b: P,
    /// The unit vector to its left, or zero for a point.
    pub normal: P,
}

impl<P: Point> Segment<P> {
    pub fn new(a: P, b: P) -> Self {
        let normal = a.normal(b);
        Self { a, b, normal }
    }

    pub fn point(a: P) -> Self {
        let normal = P::ZERO;
        Self { a, b: a, normal }
    }

    #[inline(always)]
    pub fn shifted(&self, by: P) -> Self {
        let a = self.a.add(by);
        let b = self.b.add(by);
        let normal = self.normal;
        Self { a, b, normal }
    }

    pub fn length(&self) -> f64 {
        self.a.gap(self.b)
    }

    /// The squared straight-line distances from `x` to the ends.
    #[inline(always)]
    pub fn chords2(&self, x: P) -> (f64, f64) {
        (x.sub(self.a).norm2(), x.sub(self.b).norm2())
    }

    /// How far `x` lies to the left of the whole line; on the sphere, the sine of that.
    #[inline(always)]
    pub fn side(&self, x: P) -> f64 {
        x.sub(self.a).dot(self.normal)
    }

    /// Whether the point nearest to `x` lies strictly between the ends.
    #[inline(always)]
    pub fn spans(&self, x: P) -> bool {
        let (past_a, past_b) = x.progress(self);
        (past_a > 0.0) & (past_b < 0.0)
    }

    /// Whether the edge from `a` to `b` crosses this. A vertex on the line counts as
    /// to its right, so the edges that share it agree.
    pub fn is_crossed(&self, a: P, b: P) -> bool {
        let from = self.side(a);
        let to = self.side(b);
        (from > 0.0) != (to > 0.0) && self.spans(a.towards(b, from / (from - to)))
    }

    /// The point nearest to `x`.
    pub fn foot(&self, x: P) -> P {
        let (past_a, past_b) = x.progress(self);
        if self.spans(x) {
            self.a.towards(self.b, past_a / (past_a - past_b))
        } else if x.gap(self.a) <= x.gap(self.b) {
            self.a
        } else {
            self.b
        }
    }
}

/// A point of the plane, `[f64; 2]`, or of the unit sphere, `[f64; 3]`.
pub trait Point: Vector {
    /// Gaussian curvature.
    const CURVATURE: f64;
    /// Longer than any length, and still safe in [`Point::plus`] and [`Point::minus`].
    const BEYOND: f64;

    /// The point that a weighted mean of points stands for.
    fn settle(self) -> Self;

    /// The unit vector to the left of the way to `other`, or zero if there is none.
    fn normal(self, other: Self) -> Self;

    /// The unit vector along `segment` at its start.
    fn ahead(segment: &Segment<Self>) -> Self;

    /// How far past each end of `segment` this lies, up to a common factor.
    fn progress(self, segment: &Segment<Self>) -> (f64, f64);

    /// The distance to a point.
    fn gap(self, other: Self) -> f64;

    /// The distance to the nearest point of `segment`.
    fn nearest(self, segment: &Segment<Self>) -> f64;

    /// The distance to the farthest point of `segment`.
    fn farthest(self, segment: &Segment<Self>) -> f64;

    /// For a corner at `reach` from a segment and `span` from a fixed pivot, a value
    /// whose maximum over a convex cell's corners bounds that distance in the cell.
    fn bound_to_segment(reach: f64, span: f64) -> f64;

    /// As [`Point::bound_to_segment`], for a corner at `reach` from a point.
    fn bound_to_point(reach: f64, span: f64) -> f64;

    /// Convex cells that cover a box in the plane, or else the whole sphere.
    fn cover(spans: [(f64, f64); 2]) -> Vec<Vec<Self>>;

    /// Candidates, in general position, for a point well clear of a set in this ball.
    fn landmarks(center: Self, radius: f64) -> impl Iterator<Item = Self>;

    /// Whether a landmark lies inside `ring`.
    fn is_inside(self, ring: &Path<'_>) -> bool;

    /// The point `share` of the way along the chord to `other`.
    #[inline(always)]
    fn towards(self, other: Self, share: f64) -> Self {
        self.lerp(other, share).settle()
    }

    /// The sum of two lengths.
    #[inline(always)]
    fn plus(a: f64, b: f64) -> f64 {
        if Self::CURVATURE == 0.0 {
            return a + b;
        }
        let room = 1.0 - 0.25 * a * b;
        if room > 0.0 {
            ((a + b) / room).min(Self::BEYOND)
        } else {
            Self::BEYOND
        }
    }

    /// Whether [`Point::plus`] of `a` and `b` is at most `limit`, without its division.
    #[inline(always)]
    fn fits(a: f64, b: f64, limit: f64) -> bool {
        if Self::CURVATURE == 0.0 {
            a + b <= limit
        } else {
            a + b <= limit * (1.0 - 0.25 * a * b)
        }
    }

    /// At most [`Point::minus`] where that is positive, without its division. Exact if `b` is 0.
    #[inline(always)]
    fn clearance(a: f64, b: f64) -> f64 {
        if Self::CURVATURE == 0.0 {
            a - b
        } else {
            (a - b) * (1.0 - lesser(0.25 * a * b, 1.0))
        }
    }

    /// The difference of two lengths.
    #[inline(always)]
    fn minus(a: f64, b: f64) -> f64 {
        if Self::CURVATURE == 0.0 {
            a - b
        } else {
            (a - b) / (1.0 + 0.25 * a * b)
        }
    }
}

impl Point for [f64; 2] {
    const CURVATURE: f64 = 0.0;
    const BEYOND: f64 = f64::INFINITY;

    #[inline(always)]
    fn settle(self) -> Self {
        self
    }

    fn normal(self, other: Self) -> Self {
        let [x, y] = other.sub(self);
        unit_or_zero([-y, x], f64::MIN_POSITIVE)
    }

    #[inline(always)]
    fn ahead(segment: &Segment<Self>) -> Self {
        [segment.normal[1], -segment.normal[0]]
    }

    #[inline(always)]
    fn progress(self, segment: &Segment<Self>) -> (f64, f64) {
        let ahead = Self::ahead(segment);
        let past = |end| self.sub(end).dot(ahead);
        (past(segment.a), past(segment.b))
    }

    #[inline(always)]
    fn gap(self, other: Self) -> f64 {
        distance2(self, other).sqrt()
    }

    #[inline(always)]
    fn nearest(self, segment: &Segment<Self>) -> f64 {
        let (a, b) = segment.chords2(self);
        let beside = segment.side(self).abs();
        let beyond = lesser(a, b).sqrt();
        select_unpredictable(segment.spans(self), beside, beyond)
    }

    #[inline(always)]
    fn farthest(self, segment: &Segment<Self>) -> f64 {
        let (a, b) = segment.chords2(self);
        if a > b { a } else { b }.sqrt()
    }

    /// The distance to a convex set is convex, so it peaks at a corner.
    #[inline(always)]
    fn bound_to_segment(reach: f64, _span: f64) -> f64 {
        reach
    }

    #[inline(always)]
    fn bound_to_point(reach: f64, _span: f64) -> f64 {
        reach
    }

    fn cover([(left, right), (low, high)]: [(f64, f64); 2]) -> Vec<Vec<Self>> {
        if left >= right || low >= high {
            return Vec::new();
        }
        vec![vec![[left, low], [right, low], [right, high], [left, high]]]
    }

    fn landmarks(center: Self, radius: f64) -> impl Iterator<Item = Self> {
        std::iter::once(center.add([1.9, 0.7].scale(radius)))
    }

    fn is_inside(self, _ring: &Path<'_>) -> bool {
        false
    }
}

/// A quarter circle, as lengths on the sphere are held.
pub const QUARTER: f64 = 2.0;

impl Point for [f64; 3] {
    const CURVATURE: f64 = 1.0;
    const BEYOND: f64 = 1e150;

    #[inline(always)]
    fn settle(self) -> Self {
        self.normalize()
    }

    fn normal(self, other: Self) -> Self {
        /// A shorter arc (12 nm on Earth) has a direction made of rounding.
        const SHORTEST: f64 = 2e-15;
        // Taking the short difference first keeps the product accurate.
        let step = other.sub(self.scale(self.dot(other).signum()));
        unit_or_zero(cross(self, step), SHORTEST * SHORTEST)
    }

    fn ahead(segment: &Segment<Self>) -> Self {
        cross(segment.normal, segment.a)
    }

    #[inline(always)]
    fn progress(self, segment: &Segment<Self>) -> (f64, f64) {
        let behind = cross(self, segment.normal);
        (segment.a.dot(behind), segment.b.dot(behind))
    }

    #[inline(always)]
    fn gap(self, other: Self) -> f64 {
        half_tangent(self.sub(other).norm2(), self.add(other).norm2())
    }

    #[inline(always)]
    fn nearest(self, segment: &Segment<Self>) -> f64 {
        if segment.spans(self) {
            let sine = segment.side(self);
            let cosine = self.sub(segment.normal.scale(sine)).norm2().sqrt();
            return 2.0 * sine.abs() / (1.0 + cosine);
        }
        let (a, b) = segment.chords2(self);
        // Within a quarter circle, the chord to the antipode follows without loss.
        if lesser(a, b) < 2.0 {
            return half_tangent(lesser(a, b), 4.0 - lesser(a, b));
        }
        let (far_a, far_b) = segment.chords2(self.scale(-1.0));
        let (near, far) = select_unpredictable(a * far_b <= b * far_a, (a, far_a), (b, far_b));
        half_tangent(near, far)
    }

    #[inline(always)]
    fn farthest(self, segment: &Segment<Self>) -> f64 {
        let (a, b) = segment.chords2(self);
        let chord2 = if a > b { a } else { b };
        // A cap smaller than a hemisphere is convex, so an end is farthest.
        if chord2 < 2.0 {
            return half_tangent(chord2, 4.0 - chord2);
        }
        lesser(4.0 / self.scale(-1.0).nearest(segment), Self::BEYOND)
    }

    /// The sine of the distance to an arc is the distance in space to the cone
    /// over it, which is convex. So it peaks at a corner of the flat cell, and
    /// pushing that out to the sphere costs each corner a factor of sec(span).
    #[inline(always)]
    fn bound_to_segment(reach: f64, span: f64) -> f64 {
        /// Closer to 1, a sine no longer fixes its angle to full precision.
        const STEEPEST: f64 = 0.99;
        let r2 = 0.25 * span * span;
        let sine = reach * (1.0 + r2) / ((1.0 + 0.25 * reach * reach) * (1.0 - r2));
        if reach < QUARTER && span < QUARTER && sine < STEEPEST {
            2.0 * sine / (1.0 + (1.0 - sine * sine).sqrt())
        } else {
            Self::BEYOND
        }
    }

    /// The cosine of the distance to a point is linear, and pushing the flat cell out to the
    /// sphere makes it worse only where it is negative.
    #[inline(always)]
    fn bound_to_point(reach: f64, span: f64) -> f64 {
        if reach <= QUARTER {
            return reach;
        }
        let t2 = 0.25 * reach * reach;
        let r2 = 0.25 * span * span;
        if t2 * r2 < 1.0 {
            half_tangent(t2 - r2, 1.0 - t2 * r2)
        } else {
            Self::BEYOND
        }
    }

    fn cover(_spans: [(f64, f64); 2]) -> Vec<Vec<Self>> {
        let octant = |bits: usize| {
            let [x, y, z] = [1, 2, 4].map(|bit| if bits & bit == 0 { 1.0 } else { -1.0 });
            let mut corners = vec![[x, 0.0, 0.0], [0.0, y, 0.0], [0.0, 0.0, z]];
            if x * y * z < 0.0 {
                corners.reverse();
            }
            corners
        };
        (0..8).map(octant).collect()
    }

    fn landmarks(_center: Self, _radius: f64) -> impl Iterator<Item = Self> {
        // A golden-angle spiral, which no graticule follows.
        (0..16).map(|i| {
            let i = f64::from(i);
            math::unit_vector(137.507_764 * (i + 1.0), 8.712_345 * i - 63.141_592)
        })
    }

    fn is_inside(self, ring: &Path<'_>) -> bool {
        globe::encloses(ring, self)
    }
}

/// 2·√(`near`/`far`): the length of an arc, from the squared chords to its end and to that end's
/// antipode.
#[inline(always)]
fn half_tangent(near: f64, far: f64) -> f64 {
    lesser(2.0 * (near / far).sqrt(), <[f64; 3]>::BEYOND)
}

/// `f64::min` without its cost of handling NaN.
#[inline(always)]
fn lesser(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

fn unit_or_zero<const D: usize>(vector: [f64; D], least_norm2: f64) -> [f64; D] {
    if vector.norm2() < least_norm2 {
        return [0.0; D];
    }
    // Division, so that a vector along an axis comes out exact.
    let norm = vector.norm2().sqrt();
    vector.map(|value| value / norm)
}
