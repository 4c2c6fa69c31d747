//! The smallest Euclidean ball in R^p, by an active-set method.
//!
//! The centre is a convex combination of at most p + 1 support points, all at
//! the same distance. Each pass adds the farthest point, then walks the weights
//! towards the new circumcentre, dropping each point whose weight reaches zero.

use super::frame::{farthest, in_frame};

/// The radius of the smallest ball around one or more `vertices`, each as long
/// as `center`, which it writes.
pub fn round_ball(vertices: &[f64], scratch: &mut Vec<f64>, center: &mut [f64]) -> f64 {
    let dimension = center.len();
    in_frame(vertices, scratch, center, |points| solve(points, dimension))
}

fn solve(points: &[f64], dimension: usize) -> (Vec<f64>, f64) {
    let square = |gap: f64| gap * gap;
    let first = farthest(points, &vec![0.0; dimension], square).0;
    let mut support = vec![first];
    let mut weights = vec![1.0];
    let mut center = first.to_vec();
    let mut record = 0.0;
    let mut slack = 4.0 * f64::EPSILON;
    let mut stalls = 0;
    loop {
        let reach = |point| farthest(point, &center, square).1;
        let radius2 = support.iter().copied().map(reach).fold(0.0, f64::max);
        let (pivot, distance2) = farthest(points, &center, square);
        if distance2 <= radius2 * (1.0 + slack) {
            return (center, distance2.sqrt());
        }
        // The radius grows with each pass until rounding hides it. Near-ties
        // could then cycle, so widening the slack is what ends the loop.
        if radius2 > record {
            record = radius2;
        } else {
            stalls += 1;
            if stalls > 8 * dimension {
                slack *= 2.0;
            }
        }
        support.push(pivot);
        weights.push(0.0);
        center = settle(&mut support, &mut weights);
    }
}

/// Drops support points until their circumcentre lies among them, and gives it.
fn settle(support: &mut Vec<&[f64]>, weights: &mut Vec<f64>) -> Vec<f64> {
    loop {
        let (center, target) = circumcenter(support);
        let falling = (0..support.len()).filter(|&i| target[i] < 0.0);
        let steps = falling.map(|i| (weights[i] / (weights[i] - target[i]), i));
        let Some((step, leaving)) = steps.min_by(|a, b| a.0.total_cmp(&b.0)) else {
            *weights = target;
            return center;
        };
        for (weight, goal) in weights.iter_mut().zip(target) {
            *weight = (*weight + step * (goal - *weight)).max(0.0);
        }
        support.remove(leaving);
        weights.remove(leaving);
    }
}

/// The circumcentre of `support` in its affine hull, and its weights, by QR.
fn circumcenter(support: &[&[f64]]) -> (Vec<f64>, Vec<f64>) {
    // A last point in the hull of the others gets this height above it. The
    // huge weights that result still point the way that the walk must go.
    const FLAT: f64 = 1e-20;
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(x, y)| x * y).sum::<f64>();
    let base = support[0];
    let mut center = base.to_vec();
    let mut basis = Vec::<Vec<f64>>::new();
    let mut triangle = Vec::new();
    let mut along = Vec::new();
    for point in &support[1..] {
        let mut edge: Vec<f64> = point.iter().zip(base).map(|(x, b)| x - b).collect();
        let half_length2 = 0.5 * dot(&edge, &edge);
        let mut column = vec![0.0; basis.len()];
        // A second round of Gram-Schmidt removes what rounding left of the first.
        for _ in 0..2 {
            for (direction, total) in basis.iter().zip(&mut column) {
                let part = dot(direction, &edge);
                edge.iter_mut()
                    .zip(direction)
                    .for_each(|(e, d)| *e -= part * d);
                *total += part;
            }
        }
        let height = dot(&edge, &edge).sqrt().max(FLAT);
        let shift = (half_length2 - dot(&column, &along)) / height;
        for (e, c) in edge.iter_mut().zip(&mut center) {
            *e /= height;
            *c += shift * *e;
        }
        column.push(height);
        basis.push(edge);
        triangle.push(column);
        along.push(shift);
    }
    for (k, column) in triangle.iter().enumerate().rev() {
        along[k] /= column[k];
        for i in 0..k {
            along[i] -= along[k] * column[i];
        }
    }
    along.insert(0, 1.0 - along.iter().sum::<f64>());
    (center, along)
}
