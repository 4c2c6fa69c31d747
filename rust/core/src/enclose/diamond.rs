//! The smallest L1 ball in R^p, as a linear programme.
//!
//! A ball covers x when R + s·c ≥ s·x for every vector s of signs. The dual
//! simplex method needs only the most violated of these at each step, which is
//! the farthest vertex, so the 2^p signs are never listed.

use super::frame::{farthest, in_frame};

/// The radius of the smallest L1 ball around one or more `vertices`, each as
/// long as `center`, which it writes.
///
/// Many centres may tie. This is the midpoint of the lexicographically least
/// and greatest of them, which depends on the set alone, and is the centre of
/// symmetry of a set that has one.
pub fn diamond(vertices: &[f64], scratch: &mut Vec<f64>, center: &mut [f64]) -> f64 {
    let dimension = center.len();
    in_frame(vertices, scratch, center, |points| {
        let [least, greatest] = [1, -1].map(|order| extreme_center(points, dimension, order));
        let middle: Vec<f64> = least
            .iter()
            .zip(greatest)
            .map(|(a, b)| 0.5 * (a + b))
            .collect();
        let radius = farthest(points, &middle, f64::abs).1;
        (middle, radius)
    })
}

/// The centre that minimises (R, `order`·c₁, `order`·c₂, ...) lexicographically.
fn extreme_center(points: &[f64], dimension: usize, order: i128) -> Vec<f64> {
    let size = dimension + 1;
    // The inverse of the active constraints is `edges / determinant`, a column
    // for each. Whole numbers keep every tie in the ratio test exact.
    let mut edges = vec![vec![0_i128; size]; size];
    let mut determinant = 1_i128;
    // Start from R ≥ 0 and order·c ≥ -2, which hold for any set in its frame.
    let mut limits = vec![-2.0; size];
    limits[0] = 0.0;
    for k in 0..size {
        edges[k][k] = 1;
    }
    let mut slack = 4.0 * size as f64 * f64::EPSILON;
    let mut center = vec![0.0; dimension];
    for step in 0.. {
        let vertex = |k: usize| {
            let terms = edges
                .iter()
                .zip(&limits)
                .map(|(edge, limit)| edge[k] as f64 * limit);
            terms.sum::<f64>() / determinant as f64
        };
        for k in 0..dimension {
            center[k] = order as f64 * vertex(k + 1);
        }
        let (point, distance) = farthest(points, &center, f64::abs);
        if distance <= vertex(0) + slack {
            break;
        }
        // Exact pivots cannot cycle, but a violation that is only rounding can.
        if step > 20 * size * size {
            slack *= 2.0;
        }
        let sign = |k: usize| if point[k] >= center[k] { 1 } else { -1 };
        let rate = |edge: &Vec<i128>| {
            edge[0] + order * (0..dimension).map(|k| sign(k) * edge[k + 1]).sum::<i128>()
        };
        let rates: Vec<i128> = edges.iter().map(rate).collect();
        let scaled = |j: usize, by: i128| edges[j].iter().map(move |entry| entry * by);
        let leaving = (0..size)
            .filter(|&j| rates[j] > 0)
            .min_by(|&i, &j| scaled(i, rates[j]).cmp(scaled(j, rates[i])))
            .expect("a large enough ball is always feasible");
        limits[leaving] = (0..dimension).map(|k| sign(k) as f64 * point[k]).sum();
        for j in (0..size).filter(|&j| j != leaving) {
            for k in 0..size {
                let minor = edges[j][k] * rates[leaving] - edges[leaving][k] * rates[j];
                edges[j][k] = minor / determinant;
            }
        }
        determinant = rates[leaving];
    }
    center
}
