//! The sphere.

use super::{Enclosure, Euclidean, Space, Surface, unbounded};
use crate::base::pairs::Pairs;
use crate::base::{math, simd};
use crate::{enclose, globe};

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

    fn lift(&self, columns: &mut [f64]) {
        let n = columns.len() / 3;
        simd::dispatch(
            #[inline(always)]
            move || {
                let (x, rest) = columns.split_at_mut(n);
                let (y, z) = rest.split_at_mut(n);
                for ((x, y), z) in x.iter_mut().zip(y).zip(z) {
                    [*x, *y, *z] = math::unit_vector(*x, *y);
                }
            },
        );
    }

    fn refusal(&self, vertices: &[f64]) -> Option<String> {
        let in_range = |[lon, lat]: [f64; 2]| {
            (lon.abs() <= Self::MAX_LONGITUDE) & (lat.abs() <= Self::MAX_LATITUDE)
        };
        let vertices = vertices.as_chunks().0;
        if simd::all(vertices, in_range) {
            return None;
        }
        if let Some(problem) = unbounded(vertices.as_flattened()) {
            return Some(problem);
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

    fn surface(&self) -> Option<Surface> {
        Some(Surface::Sphere(self.radius))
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

    fn enclose(&self, vertices: &[f64], scratch: &mut Vec<f64>, center: &mut [f64]) -> Enclosure {
        let vertices = vertices.as_chunks().0;
        let settled = globe::is_plain(vertices).then(|| enclose::cap(vertices, scratch));
        let Some((found, angle)) = settled.flatten() else {
            return Enclosure::NeedsShape;
        };
        center.copy_from_slice(&found);
        Enclosure::Radius(self.radius * angle)
    }
}
