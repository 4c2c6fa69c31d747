//! Convex pieces of a set, which the search bounds and cuts.

use super::surface::{Point, Segment};
use crate::base::math::greatest;

/// A convex polygon, counter-clockwise, or with two corners a piece of an edge.
pub struct Cell<P> {
    pub corners: Vec<P>,
    pub center: P,
    /// No corner is farther from the centre.
    pub radius: f64,
}

impl<P: Point> Cell<P> {
    pub fn new(corners: Vec<P>) -> Self {
        let sum = (corners.iter()).fold(P::ZERO, |sum, c| sum.add(c.sub(corners[0])));
        let center = corners[0]
            .add(sum.scale(1.0 / corners.len() as f64))
            .settle();
        let radius = corners.iter().map(|c| c.gap(center)).fold(0.0, f64::max);
        Self {
            corners,
            center,
            radius,
        }
    }

    pub fn has_area(&self) -> bool {
        self.corners.len() > 2
    }

    /// The corner where `f` is largest, and that value.
    pub fn peak(&self, f: impl Fn(P) -> f64) -> (P, f64) {
        greatest(self.corners.iter().copied(), f)
    }

    /// Whether `f` passes `slack` in both directions at the corners.
    pub fn straddles(&self, f: impl Fn(P) -> f64, slack: f64) -> bool {
        self.corners.iter().any(|&c| f(c) > slack) && self.corners.iter().any(|&c| f(c) < -slack)
    }

    /// Sides that have the whole cell on their left, to within `slack`.
    /// A side too short to have a true direction may not.
    pub fn walls(&self, slack: f64) -> Vec<Segment<P>> {
        let n = self.corners.len();
        let sides = (0..n).map(|i| Segment::new(self.corners[i], self.corners[(i + 1) % n]));
        sides
            .filter(|side| self.corners.iter().all(|&c| side.side(c) >= -slack))
            .collect()
    }

    /// The two halves, cut across the longest direction.
    pub fn halve(&self) -> [Self; 2] {
        let (p, _) = self.peak(|c| c.sub(self.center).norm2());
        let (q, _) = self.peak(|c| c.sub(p).norm2());
        let middle = p.towards(q, 0.5);
        let direction = q.sub(p);
        self.cut_straight(|x| x.sub(middle).dot(direction))
    }

    /// The parts on each side of the zero line of a linear function.
    pub fn cut_straight(&self, f: impl Fn(P) -> f64) -> [Self; 2] {
        self.cut(f, |(p, at_p), (q, at_q)| p.towards(q, at_p / (at_p - at_q)))
    }

    /// The parts on each side of the chord between two zeros of `f`, found to
    /// about `slack`. `None` unless its sign changes just twice round the cell.
    pub fn cut_curved(&self, f: impl Fn(P) -> f64, slack: f64) -> Option<[Self; 2]> {
        let signs = self.corners.iter().map(|&c| f(c) > 0.0);
        let changes = signs.clone().zip(signs.cycle().skip(1));
        (self.straddles(&f, slack) && changes.filter(|(a, b)| a != b).count() == 2)
            .then(|| self.cut(&f, |p, q| zero_between(&f, p, q, slack)))
    }

    fn cut(&self, f: impl Fn(P) -> f64, zero: impl Fn((P, f64), (P, f64)) -> P) -> [Self; 2] {
        let n = self.corners.len();
        let mut parts = [(); 2].map(|()| Vec::with_capacity(n + 1));
        let mut here = (self.corners[0], f(self.corners[0]));
        for i in 1..=n {
            let next = (self.corners[i % n], f(self.corners[i % n]));
            parts[usize::from(here.1 > 0.0)].push(here.0);
            if (here.1 > 0.0) != (next.1 > 0.0) && (i < n || self.has_area()) {
                let shared = zero(here, next);
                parts.iter_mut().for_each(|part| part.push(shared));
            }
            here = next;
        }
        parts.map(Self::new)
    }
}

/// Regula falsi with the Illinois rule, between points where `f` differs in sign.
fn zero_between<P: Point>(f: impl Fn(P) -> f64, p: (P, f64), q: (P, f64), slack: f64) -> P {
    /// A cut is valid anywhere, so a slow case may stop short.
    const STEPS: usize = 24;
    let mut old = (0.0, p.1);
    let mut new = (1.0, q.1);
    let mut found = q.0;
    for _ in 0..STEPS {
        let share = new.0 + (old.0 - new.0) * (new.1 / (new.1 - old.1));
        found = p.0.towards(q.0, share);
        let value = f(found);
        if value.abs() <= slack / 16.0 {
            break;
        }
        old = if (value > 0.0) == (new.1 > 0.0) {
            (old.0, 0.5 * old.1)
        } else {
            new
        };
        new = (share, value);
    }
    found
}
