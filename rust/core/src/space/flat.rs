//! R^p under the Euclidean and L1 distances.

use super::{Enclosure, Space, Surface, add_radii, outside};
use crate::base::pairs::Pairs;
use crate::base::simd;
use crate::base::vector::distance2;
use crate::enclose;

/// The Euclidean norm of `gaps`, rounded as in [`Euclidean::distances`], or a
/// little less where that takes the slow way.
#[inline(always)]
pub(super) fn norm_bound(gaps: impl Iterator<Item = f64> + Clone) -> f64 {
    let norm = gaps.clone().map(|gap| gap * gap).sum::<f64>().sqrt();
    if norm == 0.0 || (norm > 2e-150 && norm < 5e149) {
        norm
    } else {
        gaps.fold(0.0, f64::max)
    }
}

/// R^p with straight-line distance.
pub struct Euclidean {
    /// p.
    pub dimension: usize,
}

impl Euclidean {
    /// A ball costs up to p⁴ operations besides its passes over the vertices.
    pub(super) const MAX_DIMENSION: usize = 64;
}

impl Space for Euclidean {
    fn dimension(&self) -> usize {
        self.dimension
    }

    fn distances(&self, pairs: &Pairs<'_>, out: &mut [f64]) {
        if self.dimension == 2 {
            pairs.update::<2>(
                0,
                out,
                #[inline(always)]
                |_, a, b| distance2(a, b).sqrt(),
            );
        } else {
            out.fill(0.0);
            for axis in 0..self.dimension {
                pairs.update::<1>(axis, out, |sum, a, b| sum + distance2(a, b));
            }
            simd::map(out, f64::sqrt);
        }
        mend_extremes(out, self.dimension, |pair, axis| {
            let (a, b) = pairs.get(pair, axis);
            a - b
        });
    }

    fn ball_distances(&self, weight: f64, pairs: &Pairs<'_>, out: &mut [f64]) {
        // In one loop, all else hides behind the square root.
        let is_done = self.dimension == 2
            && pairs.update_checked(
                0,
                out,
                #[inline(always)]
                move |_, [x1, y1, r1], [x2, y2, r2]| {
                    let square = distance2([x1, y1], [x2, y2]);
                    let is_tiny = square < 1e-290;
                    let is_huge = square > 1e290;
                    let is_sound = !(is_tiny | is_huge) | ((x1 == x2) & (y1 == y2));
                    (square.sqrt() + weight * (r1 - r2).abs(), is_sound)
                },
            );
        if !is_done {
            self.distances(pairs, out);
            add_radii(self.dimension, weight, pairs, out);
        }
    }

    fn ambient_scale(&self) -> Option<f64> {
        Some(1.0)
    }

    fn surface(&self) -> Option<Surface> {
        (self.dimension == 2).then_some(Surface::Plane)
    }

    fn box_distance(&self, point: &[f64], low: &[f64], high: &[f64]) -> f64 {
        norm_bound((0..point.len()).map(|k| outside(point[k], low[k], high[k])))
    }

    fn enclose(&self, vertices: &[f64], scratch: &mut Vec<f64>, center: &mut [f64]) -> Enclosure {
        if self.dimension != 2 {
            return Enclosure::Radius(enclose::round_ball(vertices, scratch, center));
        }
        let (found, radius) = enclose::disc(vertices.as_chunks().0, scratch);
        center.copy_from_slice(&found);
        Enclosure::Radius(radius)
    }
}

/// Recomputes the Euclidean norms whose squares may have left the range of a float.
#[inline(always)]
pub fn mend_extremes(norms: &mut [f64], axes: usize, gap: impl Fn(usize, usize) -> f64) {
    let is_safe = |norm: f64| (norm > 1e-150) & (norm < 1e150);
    if !simd::all(norms, is_safe) {
        for (i, norm) in norms.iter_mut().enumerate() {
            if !is_safe(*norm) {
                *norm = (0..axes).fold(0.0, |norm, axis| libm::hypot(norm, gap(i, axis)));
            }
        }
    }
}

/// R^p with the L1 distance.
pub struct Manhattan {
    /// p.
    pub dimension: usize,
}

impl Manhattan {
    /// Keeps the exact integer pivots of [`enclose::diamond`] within 128 bits.
    pub(super) const MAX_DIMENSION: usize = 24;
}

impl Space for Manhattan {
    fn dimension(&self) -> usize {
        self.dimension
    }

    fn distances(&self, pairs: &Pairs<'_>, out: &mut [f64]) {
        out.fill(0.0);
        for axis in 0..self.dimension {
            pairs.update(axis, out, |sum, [a], [b]| sum + (a - b).abs());
        }
    }

    fn is_cnd(&self) -> bool {
        true
    }

    fn box_distance(&self, point: &[f64], low: &[f64], high: &[f64]) -> f64 {
        (0..point.len())
            .map(|k| outside(point[k], low[k], high[k]))
            .sum()
    }

    fn enclose(&self, vertices: &[f64], scratch: &mut Vec<f64>, center: &mut [f64]) -> Enclosure {
        Enclosure::Radius(enclose::diamond(vertices, scratch, center))
    }
}
