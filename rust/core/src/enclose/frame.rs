//! Local coordinates for a flat set, near the origin and of size 1. Squared UTM
//! northings would swamp a small parcel, and fourth powers overflow early.

use crate::base::math::{extremes, greatest, power_of_two};

/// Writes the middle of the axes' `ranges` to `origin`, and gives a power of two
/// that scales them to within 2 of it, or `None` if they hold just one point.
#[inline(always)]
pub fn frame(ranges: impl IntoIterator<Item = (f64, f64)>, origin: &mut [f64]) -> Option<f64> {
    let mut reach = 0.0_f64;
    for (middle, (low, high)) in origin.iter_mut().zip(ranges) {
        *middle = 0.5 * (low + high);
        reach = reach.max(*middle - low).max(high - *middle);
    }
    (reach > 0.0).then(|| power_of_two(reach))
}

/// Runs `solve` on the vertices in their [`frame`], and takes the centre and
/// radius that it gives back out. Returns the radius and writes `center`.
pub fn in_frame(
    vertices: &[f64],
    scratch: &mut Vec<f64>,
    center: &mut [f64],
    solve: impl FnOnce(&[f64]) -> (Vec<f64>, f64),
) -> f64 {
    let dimension = center.len();
    let range = |axis: usize| extremes(vertices[axis..].iter().copied().step_by(dimension));
    let Some(unit) = frame((0..dimension).map(range), center) else {
        return 0.0;
    };
    let origins = center.iter().cycle();
    scratch.clear();
    scratch.extend(
        vertices
            .iter()
            .zip(origins)
            .map(|(value, origin)| (value - origin) / unit),
    );
    let (local, radius) = solve(scratch);
    for (value, offset) in center.iter_mut().zip(local) {
        *value += offset * unit;
    }
    radius * unit
}

/// The first of `points` whose gaps to `center` have the greatest sum of `cost`, and that sum.
pub fn farthest<'a>(
    points: &'a [f64],
    center: &[f64],
    cost: impl Fn(f64) -> f64,
) -> (&'a [f64], f64) {
    greatest(points.chunks_exact(center.len()), |point| {
        point.iter().zip(center).map(|(x, c)| cost(x - c)).sum()
    })
}
