//! Upper bounds on the distance to a set, from one or two of its edges.

use std::f64::consts::{FRAC_PI_4, SQRT_2};

use super::cell::Cell;
use super::index::Index;
use super::surface::{Point, Segment};
use crate::base::math;
use crate::base::vector::Vector;

/// An edge of the target, and its point nearest to some query.
#[derive(Clone, Copy)]
pub struct Witness<'a, P> {
    pub edge: &'a Segment<P>,
    pub number: usize,
    pub foot: P,
}

impl<'a, P: Point> Witness<'a, P> {
    /// The edge of `target` with this `number`, seen from `x`.
    #[inline(always)]
    pub fn new(target: &'a Index<P>, number: usize, x: P) -> Self {
        let edge = target.edge(number);
        let foot = edge.foot(x);
        Self { edge, number, foot }
    }

    /// The witness nearest to `x`, and its distance. A `guess` that is close saves time.
    pub fn nearest(target: &'a Index<P>, x: P, guess: usize) -> (Self, f64) {
        let (number, distance) = target.nearest(x, guess);
        (Self::new(target, number, x), distance)
    }

    /// A bound on the distance to the target over the cell with these corners.
    pub fn bound(&self, corners: &[P]) -> f64 {
        let by_edge = peak(corners, |x| x.nearest(self.edge), P::bound_to_segment);
        if P::CURVATURE == 0.0 {
            return by_edge;
        }
        by_edge.min(peak(corners, |x| x.gap(self.foot), P::bound_to_point))
    }

    /// A bound over `cell` from this edge and the foot of `other` together.
    ///
    /// On the sphere, the ridge between an arc and its pole is level but curved, so no
    /// straight cut can follow it. Beside the arc, with x·foot = cos d₁ and x·normal =
    /// sin d₂, the lesser distance d has cos d − sin d ≥ x·(foot − normal).
    pub fn joint_bound(&self, other: &Self, cell: &Cell<P>) -> f64 {
        /// The bound is weak for a foot farther from the pole than this.
        const NEAR_POLE: f64 = 0.1;
        let pole = self.pole(cell.center);
        let beside = |&x: &P| self.edge.spans(x) && x.dot(pole) > 0.0;
        if P::CURVATURE == 0.0
            || other.foot.sub(pole).norm2() > NEAR_POLE * NEAR_POLE
            || !cell.corners.iter().all(beside)
        {
            return P::BEYOND;
        }
        let (_, excess) = cell.peak(|x| x.dot(pole.sub(other.foot)));
        let (_, secant) = cell.peak(|x| 1.0 / x.dot(cell.center));
        let angle = libm::acos(-excess.max(excess * secant) / SQRT_2) - FRAC_PI_4;
        2.0 * libm::tan(0.5 * angle)
    }

    /// The edge's normal, turned towards `x`.
    fn pole(&self, x: P) -> P {
        self.edge.normal.scale(self.edge.side(x).signum())
    }
}

/// The greatest `distance` over a cell: at a corner, but for the `bulge` of a sphere.
/// That is measured from the highest corner, so a cell that falls away from it has none.
#[inline(always)]
fn peak<P: Point>(
    corners: &[P],
    distance: impl Fn(P) -> f64,
    bulge: impl Fn(f64, f64) -> f64,
) -> f64 {
    let (top, height) = math::greatest(corners, |&x| distance(x));
    if P::CURVATURE == 0.0 {
        return height;
    }
    let bounds = corners.iter().map(|&x| bulge(distance(x), x.gap(*top)));
    bounds.fold(height, f64::max)
}

/// Points near `x` where the distance from `target` may have a smooth peak on the sphere.
///
/// A peak between just two edges is smooth, so its height fixes its place to only
/// half the digits. It lies midway between those edges, which gives the rest.
pub fn smooth_peaks(target: &Index<[f64; 3]>, x: [f64; 3]) -> impl Iterator<Item = [f64; 3]> {
    /// How far along a rounded ridge a search may stop from its top.
    const STRAY: f64 = 1e-4;
    let (first, _) = Witness::nearest(target, x, 0);
    let opposite = x.scale(2.0 * x.dot(first.foot)).sub(first.foot);
    let (second, _) = Witness::nearest(target, opposite, first.number);
    let between = |pole: [f64; 3], point: [f64; 3]| {
        let foot = pole.scale(pole.dot(point)).sub(point).settle();
        let (sin, cos) = libm::sincos(0.5 * math::angle(foot, point));
        foot.scale(cos).add(pole.scale(sin))
    };
    let m = first.pole(x);
    let n = second.pole(x);
    let tops = [
        m.add(n).settle(),
        between(m, second.foot),
        between(n, first.foot),
    ];
    tops.into_iter().filter(move |top| top.gap(x) < STRAY)
}
