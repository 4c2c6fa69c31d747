//! The smallest cap around points within a hemisphere.

use std::f64::consts::SQRT_2;

use super::welzl::{Surface, circumcenter, smallest_ball};
use crate::base::math::{lon_lat, unit_vector};
use crate::base::vector::{Vector, cross};

struct UnitSphere;

impl Surface<3> for UnitSphere {
    /// Just short of a hemisphere (by 9 mm on Earth), so that rounding cannot
    /// pass antipodes off as lying within one.
    const REACH: f64 = SQRT_2 - 1e-9;

    #[inline(always)]
    fn between(a: [f64; 3], b: [f64; 3]) -> [f64; 3] {
        let sum = a.add(b);
        let gap = a.sub(b);
        if a.dot(b) >= 0.0 {
            return sum.normalize();
        }
        // Near antipodes the sum is short, and rounding tilts it towards one end.
        sum.sub(gap.scale(sum.dot(gap) / gap.norm2())).normalize()
    }

    #[inline(always)]
    fn through(apex: [f64; 3], u: [f64; 3], v: [f64; 3]) -> [f64; 3] {
        // The circumcentre nears the origin for a wide cap, and the normal is
        // noise for a tiny one, so each serves where the other fails.
        let inner = apex.add(circumcenter(u, v));
        if inner.norm2() > 0.5 {
            return inner.normalize();
        }
        let normal = cross(u, v);
        normal.scale(normal.dot(apex).signum()).normalize()
    }
}

/// Centre and angular radius of the smallest cap covering one or more `points`,
/// all as longitude and latitude in degrees, with the radius in radians.
///
/// `None` if they fit in no open hemisphere. A smaller cap is convex, so it
/// covers the arcs between the points and the smaller side of any ring too.
pub fn cap(points: &[[f64; 2]], scratch: &mut Vec<f64>) -> Option<([f64; 2], f64)> {
    let (center, chord) = smallest_ball::<3, UnitSphere>(
        points,
        scratch,
        #[inline(always)]
        |[lon, lat]| unit_vector(lon, lat),
    )?;
    if chord == 0.0 {
        // A point keeps its coordinates to the last bit.
        let [lon, lat] = points[0];
        return Some(([libm::remainder(lon, 360.0), lat.clamp(-90.0, 90.0)], 0.0));
    }
    Some((lon_lat(center), 2.0 * libm::asin(0.5 * chord)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn points_in_no_open_hemisphere_have_no_cap() {
        let antipodes = [[30.0, 20.0], [-150.0, -20.0]];
        let equator = [[0.0, 0.0], [120.0, 0.0], [240.0, 0.0]];
        let tetrahedron = [[0.0, 90.0], [0.0, -10.0], [120.0, -10.0], [240.0, -10.0]];
        for points in [&antipodes[..], &equator, &tetrahedron] {
            assert_eq!(cap(points, &mut Vec::new()), None);
        }
    }
}
