//! The metric spaces. A new one is a [`Space`] here and a line in [`named`].

use std::sync::Arc;

use crate::enclose::{self, Outcome};
use crate::sites::Pairs;
use crate::{Error, Result, math, simd};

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

    /// The smallest ball around one or more accepted vertices. Writes its centre.
    fn enclose(&self, vertices: &[f64], scratch: &mut Vec<f64>, center: &mut [f64]) -> Outcome;
}

/// The space that Python calls `name`.
///
/// # Errors
/// [`Error::Invalid`] if there is none with that dimension and those parameters.
pub fn named(name: &str, dimension: usize, parameters: &[f64]) -> Result<Arc<dyn Space>> {
    Ok(match (name, dimension, parameters) {
        ("Euclidean", 2, []) => Arc::new(Euclidean { dimension }),
        ("Sphere", 2, &[radius]) => Arc::new(Sphere { radius }),
        _ => {
            let message = format!("there is no {name} space of dimension {dimension}");
            return Err(Error::Invalid(message));
        }
    })
}

/// R^p with straight-line distance.
pub struct Euclidean {
    /// p.
    pub dimension: usize,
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
        // Outside this range the squares may have left the range of a float.
        let is_safe = |d: f64| (d > 1e-150) & (d < 1e150);
        if !simd::all(out, is_safe) {
            for (i, d) in out.iter_mut().enumerate().filter(|(_, d)| !is_safe(**d)) {
                let ends = (0..self.dimension).map(|axis| pairs.get(i, axis));
                *d = ends.fold(0.0, |norm, (a, b)| libm::hypot(norm, a - b));
            }
        }
    }

    fn enclose(&self, vertices: &[f64], scratch: &mut Vec<f64>, center: &mut [f64]) -> Outcome {
        let (found, radius) = enclose::disc(vertices.as_chunks().0, scratch);
        center.copy_from_slice(&found);
        Outcome::Radius(radius)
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

    fn enclose(&self, vertices: &[f64], scratch: &mut Vec<f64>, center: &mut [f64]) -> Outcome {
        let Some((found, angle)) = enclose::cap(vertices.as_chunks().0, scratch) else {
            return Outcome::NeedsShape;
        };
        center.copy_from_slice(&found);
        Outcome::Radius(self.radius * angle)
    }
}
