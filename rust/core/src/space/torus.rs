//! The flat torus.

use super::flat::{mend_extremes, norm_bound};
use super::{Enclosure, Euclidean, Manhattan, Space, outside};
use crate::base::math::extremes;
use crate::base::pairs::Pairs;
use crate::base::simd;

/// A box whose opposite faces are joined.
pub struct Torus {
    /// The length of each axis.
    pub periods: Vec<f64>,
    /// Whether the gaps along the axes add up, rather than their squares.
    pub is_l1: bool,
}

impl Torus {
    /// `value` in `[0, period)`.
    fn wrap(value: f64, period: f64) -> f64 {
        // A tiny negative value rounds up to the period itself.
        value.rem_euclid(period) % period
    }

    /// The shorter way between two wrapped values.
    #[inline(always)]
    fn gap(a: f64, b: f64, period: f64) -> f64 {
        let (low, high) = if a < b { (a, b) } else { (b, a) };
        (high - low).min(period - high + low)
    }
}

impl Space for Torus {
    fn is_cnd(&self) -> bool {
        self.is_l1 || self.periods.len() == 1
    }

    fn dimension(&self) -> usize {
        self.periods.len()
    }

    fn lift(&self, columns: &mut [f64]) {
        let n = columns.len() / self.dimension();
        for (column, &period) in columns.chunks_exact_mut(n.max(1)).zip(&self.periods) {
            simd::map(column, |value| Self::wrap(value, period));
        }
    }

    fn distances(&self, pairs: &Pairs<'_>, out: &mut [f64]) {
        out.fill(0.0);
        let is_l1 = self.is_l1;
        for (axis, &period) in self.periods.iter().enumerate() {
            pairs.update(axis, out, move |sum, [a], [b]| {
                let gap = Self::gap(a, b, period);
                sum + if is_l1 { gap } else { gap * gap }
            });
        }
        if !is_l1 {
            simd::map(out, f64::sqrt);
            mend_extremes(out, self.dimension(), |pair, axis| {
                let (a, b) = pairs.get(pair, axis);
                Self::gap(a, b, self.periods[axis])
            });
        }
    }

    fn gauge(&self, axis: usize, value: f64) -> f64 {
        // Offset by the period, so that the gauge shows the size of its rounding.
        self.periods[axis] + Self::gap(value, 0.0, self.periods[axis])
    }

    fn box_distance(&self, point: &[f64], low: &[f64], high: &[f64]) -> f64 {
        let gaps = self.periods.iter().enumerate().map(|(k, &period)| {
            let to = |end: f64| Self::gap(point[k], end, period);
            outside(point[k], low[k], high[k])
                .min(to(low[k]))
                .min(to(high[k]))
        });
        if self.is_l1 {
            gaps.sum()
        } else {
            norm_bound(gaps)
        }
    }

    /// Within half a period, a set's ball is that of the set laid out flat.
    fn enclose(&self, vertices: &[f64], scratch: &mut Vec<f64>, center: &mut [f64]) -> Enclosure {
        let dimension = self.dimension();
        let mut flat = vertices.to_vec();
        for (axis, &period) in self.periods.iter().enumerate() {
            for value in flat[axis..].iter_mut().step_by(dimension) {
                *value -= period * ((*value - vertices[axis]) / period).round();
            }
            let (low, high) = extremes(flat[axis..].iter().copied().step_by(dimension));
            if high - low >= period / 2.0 {
                return Enclosure::Refused(format!(
                    "spans half the period ({period}) or more along axis {axis}, so it has no \
                     single way round the torus; split it, or check the periods"
                ));
            }
        }
        let enclosure = if self.is_l1 {
            Manhattan { dimension }.enclose(&flat, scratch, center)
        } else {
            Euclidean { dimension }.enclose(&flat, scratch, center)
        };
        for (value, &period) in center.iter_mut().zip(&self.periods) {
            *value = Self::wrap(*value, period);
        }
        enclosure
    }
}
