//! The smallest disc in the plane.

use super::welzl::{Surface, circumcenter, smallest_ball};
use crate::math::{add, power_of_two, scale, sub};
use crate::simd;

struct Plane;

impl Surface<2> for Plane {
    const REACH: f64 = f64::INFINITY;

    fn between(a: [f64; 2], b: [f64; 2]) -> [f64; 2] {
        scale(add(a, b), 0.5)
    }

    fn through(apex: [f64; 2], u: [f64; 2], v: [f64; 2]) -> [f64; 2] {
        add(apex, circumcenter(u, v))
    }
}

/// Centre and radius of the smallest disc covering one or more finite `points`.
///
/// The radius is right to a few ulps at any offset and scale.
pub fn disc(points: &[[f64; 2]], scratch: &mut Vec<f64>) -> ([f64; 2], f64) {
    let (low, high) = bounds(points);
    if low == high {
        return (low, 0.0);
    }
    // Work near the origin at size 1: squared UTM northings would swamp a small
    // parcel, and fourth powers overflow early. Halving first cannot overflow.
    let origin = add(scale(low, 0.5), scale(high, 0.5));
    let half = sub(high, origin);
    let unit = power_of_two(
        half[0]
            .max(half[1])
            .max(origin[0] - low[0])
            .max(origin[1] - low[1]),
    );
    let n = points.len();
    scratch.resize(scratch.len().max(2 * n), 0.0);
    let (xs, ys) = scratch[..2 * n].split_at_mut(n);
    let shrink = 1.0 / unit;
    simd::dispatch(
        #[inline(always)]
        || {
            for ((x, y), &point) in xs.iter_mut().zip(ys.iter_mut()).zip(points) {
                [*x, *y] = scale(sub(point, origin), shrink);
            }
        },
    );
    let (center, radius) =
        smallest_ball::<2, Plane>([xs, ys]).expect("every disc is within the plane's reach");
    (add(origin, scale(center, unit)), radius * unit)
}

fn bounds(points: &[[f64; 2]]) -> ([f64; 2], [f64; 2]) {
    let (mut low, mut high) = (points[0], points[0]);
    for point in points {
        for k in 0..2 {
            // Unlike f64::min, which must handle NaN, this is one instruction.
            low[k] = if point[k] < low[k] { point[k] } else { low[k] };
            high[k] = if point[k] > high[k] {
                point[k]
            } else {
                high[k]
            };
        }
    }
    (low, high)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_acute_triangle_has_its_circumcircle_at_every_scale() {
        for size in [2f64.powi(-1000), 1.0, 2f64.powi(1000)] {
            let triangle = [[0.0, 0.0], [6.0, 0.0], [3.0, 4.0]].map(|p| scale(p, size));
            let (center, radius) = disc(&triangle, &mut Vec::new());
            assert_eq!((center, radius), ([3.0 * size, 0.875 * size], 3.125 * size));
        }
    }
}
