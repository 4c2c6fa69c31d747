//! The metric spaces. A new one is a [`Space`] here and a line in [`named`].

use std::sync::Arc;

use crate::base::error::require;
use crate::base::pairs::Pairs;
use crate::base::{math, simd};
use crate::enclose::{self, Outcome};
use crate::{Error, Result};

/// A metric, and smallest balls under it.
pub trait Space: Send + Sync {
    /// Coordinates in a vertex or a centre, as users give them.
    fn dimension(&self) -> usize;

    /// Coordinates in a lifted centre, the form that distances are computed from.
    fn width(&self) -> usize {
        self.dimension()
    }

    /// Writes the lifted form of `center`.
    fn lift(&self, center: &[f64], lifted: &mut [f64]) {
        lifted.copy_from_slice(center);
    }

    /// The cause and remedy if some of these finite vertices are not in the space.
    fn refusal(&self, _vertices: &[f64]) -> Option<String> {
        None
    }

    /// The distance between the lifted centres of each pair, exactly symmetric.
    fn distances(&self, pairs: &Pairs<'_>, out: &mut [f64]);

    /// The factor that makes lifted centres points of a Euclidean space in the
    /// unit of distance, if the space is one or is a sphere in one.
    fn ambient_scale(&self) -> Option<f64> {
        None
    }

    /// At most the computed distance from `point` to any lifted centre in a box.
    fn box_distance(&self, point: &[f64], low: &[f64], high: &[f64]) -> f64;

    /// The smallest ball around one or more accepted vertices. Writes its centre.
    fn enclose(&self, vertices: &[f64], scratch: &mut Vec<f64>, center: &mut [f64]) -> Outcome;
}

/// The space that Python calls `name`.
///
/// # Errors
/// [`Error::Invalid`] if there is none with that dimension and those parameters.
pub fn named(name: &str, dimension: usize, parameters: &[f64]) -> Result<Arc<dyn Space>> {
    let at_most = |limit: usize| {
        let message = format!(
            "the {name} space takes 1 to {limit} coordinates, not {dimension}; give each point a row"
        );
        require((1..=limit).contains(&dimension), &message)
    };
    Ok(match (name, parameters) {
        ("Euclidean", []) => {
            at_most(Euclidean::MAX_DIMENSION)?;
            Arc::new(Euclidean { dimension })
        }
        ("Manhattan", []) => {
            at_most(Manhattan::MAX_DIMENSION)?;
            Arc::new(Manhattan { dimension })
        }
        ("Sphere", &[radius]) => {
            let message =
                format!("a sphere takes longitude and latitude, not {dimension} coordinates");
            require(dimension == 2, &message)?;
            Arc::new(Sphere { radius })
        }
        ("Torus", [norm, periods @ ..]) if periods.len() == dimension => {
            at_most(Manhattan::MAX_DIMENSION)?;
            Arc::new(Torus {
                periods: periods.to_vec(),
                is_l1: *norm == 1.0,
            })
        }
        _ => {
            return Err(Error::Invalid(format!(
                "there is no space {name}{parameters:?}"
            )));
        }
    })
}

/// How far `value` lies outside an interval.
#[inline(always)]
pub fn outside(value: f64, low: f64, high: f64) -> f64 {
    let gap = if value < low {
        low - value
    } else {
        value - high
    };
    if gap > 0.0 { gap } else { 0.0 }
}

/// The Euclidean norm of `gaps`, rounded as in [`Euclidean::distances`], or a
/// little less where that takes the slow way.
#[inline(always)]
fn norm_bound(gaps: impl Iterator<Item = f64> + Clone) -> f64 {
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
    const MAX_DIMENSION: usize = 64;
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
                |_, a, b| math::distance2(a, b).sqrt(),
            );
        } else {
            out.fill(0.0);
            for axis in 0..self.dimension {
                pairs.update::<1>(axis, out, |sum, a, b| sum + math::distance2(a, b));
            }
            simd::map(out, f64::sqrt);
        }
        mend_extremes(out, self.dimension, |pair, axis| {
            let (a, b) = pairs.get(pair, axis);
            a - b
        });
    }

    fn ambient_scale(&self) -> Option<f64> {
        Some(1.0)
    }

    fn box_distance(&self, point: &[f64], low: &[f64], high: &[f64]) -> f64 {
        norm_bound((0..point.len()).map(|k| outside(point[k], low[k], high[k])))
    }

    fn enclose(&self, vertices: &[f64], scratch: &mut Vec<f64>, center: &mut [f64]) -> Outcome {
        if self.dimension != 2 {
            return Outcome::Radius(enclose::round_ball(vertices, scratch, center));
        }
        let (found, radius) = enclose::disc(vertices.as_chunks().0, scratch);
        center.copy_from_slice(&found);
        Outcome::Radius(radius)
    }
}

/// Recomputes the Euclidean norms whose squares may have left the range of a float.
#[inline(always)]
pub fn mend_extremes(norms: &mut [f64], axes: usize, gap: impl Fn(usize, usize) -> f64) {
    let is_safe = |norm: f64| (norm > 1e-150) & (norm < 1e150);
    if !simd::all(norms, is_safe) {
        for (i, norm) in norms
            .iter_mut()
            .enumerate()
            .filter(|(_, norm)| !is_safe(**norm))
        {
            *norm = (0..axes).fold(0.0, |norm, axis| libm::hypot(norm, gap(i, axis)));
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
    const MAX_DIMENSION: usize = 24;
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

    fn box_distance(&self, point: &[f64], low: &[f64], high: &[f64]) -> f64 {
        (0..point.len())
            .map(|k| outside(point[k], low[k], high[k]))
            .sum()
    }

    fn enclose(&self, vertices: &[f64], scratch: &mut Vec<f64>, center: &mut [f64]) -> Outcome {
        Outcome::Radius(enclose::diamond(vertices, scratch, center))
    }
}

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
    fn dimension(&self) -> usize {
        self.periods.len()
    }

    fn lift(&self, center: &[f64], lifted: &mut [f64]) {
        for (axis, &period) in self.periods.iter().enumerate() {
            lifted[axis] = Self::wrap(center[axis], period);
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
    fn enclose(&self, vertices: &[f64], scratch: &mut Vec<f64>, center: &mut [f64]) -> Outcome {
        let dimension = self.dimension();
        let mut flat = vertices.to_vec();
        for (axis, &period) in self.periods.iter().enumerate() {
            let (mut low, mut high) = (f64::INFINITY, f64::NEG_INFINITY);
            for value in flat[axis..].iter_mut().step_by(dimension) {
                *value -= period * ((*value - vertices[axis]) / period).round();
                (low, high) = (low.min(*value), high.max(*value));
            }
            if high - low >= period / 2.0 {
                return Outcome::Refused(format!(
                    "spans half the period ({period}) or more along axis {axis}, so it has no \
                     single way round the torus; split it, or check the periods"
                ));
            }
        }
        let outcome = if self.is_l1 {
            Manhattan { dimension }.enclose(&flat, scratch, center)
        } else {
            Euclidean { dimension }.enclose(&flat, scratch, center)
        };
        for (value, &period) in center.iter_mut().zip(&self.periods) {
            *value = Self::wrap(*value, period);
        }
        outcome
    }
}

/// A sphere with great-circle distance. Vertices are longitude and latitude in degrees.
pub struct Sphere {
    /// In the unit that distances should have.
    pub radius: f64,
}

impl Sphere {
    /// Reprojected maps overshoot a pole by rounding; this is 0.1 mm on Earth.
    const MAX_LATITUDE: f64 = 90.0 + 1e-9;
    /// Two extra turns allow any wrapping convention, but not -999 for "no data".
    const MAX_LONGITUDE: f64 = 900.0;
}

impl Space for Sphere {
    fn dimension(&self) -> usize {
        2
    }

    fn width(&self) -> usize {
        3
    }

    fn lift(&self, center: &[f64], lifted: &mut [f64]) {
        lifted.copy_from_slice(&math::unit_vector(center[0], center[1]));
    }

    fn refusal(&self, vertices: &[f64]) -> Option<String> {
        let in_range = |[lon, lat]: [f64; 2]| {
            (lon.abs() <= Self::MAX_LONGITUDE) & (lat.abs() <= Self::MAX_LATITUDE)
        };
        let vertices = vertices.as_chunks().0;
        if simd::all(vertices, in_range) {
            return None;
        }
        let [lon, lat] = *vertices.iter().find(|&&vertex| !in_range(vertex))?;
        Some(if lat.abs() > Self::MAX_LATITUDE {
            format!(
                "has a latitude out of range ({lat}°, beyond 90°): the axes may be swapped or \
                 the CRS wrong; put longitude first, or declare the true CRS with \
                 set_crs(..., allow_override=True)"
            )
        } else {
            format!(
                "has a longitude out of range ({lon}°): it may stand for missing data, or the \
                 CRS may be wrong; correct or drop the row"
            )
        })
    }

    fn distances(&self, pairs: &Pairs<'_>, out: &mut [f64]) {
        let radius = self.radius;
        pairs.update(
            0,
            out,
            #[inline(always)]
            move |_, a, b| radius * math::angle(a, b),
        );
    }

    fn ambient_scale(&self) -> Option<f64> {
        Some(self.radius)
    }

    fn box_distance(&self, point: &[f64], low: &[f64], high: &[f64]) -> f64 {
        // Covers the rounding of both this angle and the exact distances.
        const SHORTFALL: f64 = 1.0 - 1e-14;
        let chord = Euclidean { dimension: 3 }.box_distance(point, low, high);
        // Below 6 km on Earth the chord is within 1e-7 of the arc, and cheaper.
        let angle = if chord < 1e-3 {
            chord
        } else {
            2.0 * libm::asin(0.5 * SHORTFALL * chord)
        };
        self.radius * angle * SHORTFALL
    }

    fn enclose(&self, vertices: &[f64], scratch: &mut Vec<f64>, center: &mut [f64]) -> Outcome {
        let Some((found, angle)) = enclose::cap(vertices.as_chunks().0, scratch) else {
            return Outcome::NeedsShape;
        };
        center.copy_from_slice(&found);
        Outcome::Radius(self.radius * angle)
    }
}
