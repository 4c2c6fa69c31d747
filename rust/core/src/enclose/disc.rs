//! The smallest disc in the plane.

use super::frame::frame;
use super::welzl::{Surface, circumcenter, smallest_ball};
use crate::base::math::widened;
use crate::base::vector::Vector;

struct Plane;

impl Surface<2> for Plane {
    const REACH: f64 = f64::INFINITY;

    #[inline(always)]
    fn between(a: [f64; 2], b: [f64; 2]) -> [f64; 2] {
        a.add(b).scale(0.5)
    }

    #[inline(always)]
    fn through(apex: [f64; 2], u: [f64; 2], v: [f64; 2]) -> [f64; 2] {
        apex.add(circumcenter(u, v))
    }
}

/// Centre and radius of the smallest disc covering one or more finite `points`.
///
/// The radius is right to a few ulps at any offset and scale.
pub fn disc(points: &[[f64; 2]], scratch: &mut Vec<f64>) -> ([f64; 2], f64) {
    let ranges = (points.iter()).fold(points[0].map(|value| (value, value)), |[x, y], point| {
        [widened(x, point[0]), widened(y, point[1])]
    });
    let mut origin = [0.0; 2];
    let Some(unit) = frame(ranges, &mut origin) else {
        return (origin, 0.0);
    };
    let shrink = 1.0 / unit;
    let found = smallest_ball::<2, Plane>(
        points,
        scratch,
        #[inline(always)]
        move |point| point.sub(origin).scale(shrink),
    );
    let (center, radius) = found.expect("every disc is within the plane's reach");
    (origin.add(center.scale(unit)), radius * unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_acute_triangle_has_its_circumcircle_at_every_scale() {
        for size in [2f64.powi(-1000), 1.0, 2f64.powi(1000)] {
            let triangle = [[0.0, 0.0], [6.0, 0.0], [3.0, 4.0]].map(|p| p.scale(size));
            let (center, radius) = disc(&triangle, &mut Vec::new());
            assert_eq!((center, radius), ([3.0 * size, 0.875 * size], 3.125 * size));
        }
    }
}
