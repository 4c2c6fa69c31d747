//! Each module against an oracle that shares no code with it.

mod covariance;
mod hausdorff;
mod vecchia;

use std::sync::Arc;

use ball_hausdorff_core::sites::Sites;
use ball_hausdorff_core::space::{self, Space};

/// A seeded stream of uniform numbers, from a linear congruential generator.
struct Random(u64);

impl Random {
    fn between(&mut self, low: f64, high: f64) -> f64 {
        self.0 = self
            .0
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        low + (high - low) * (self.0 >> 11) as f64 / (1_u64 << 53) as f64
    }

    fn many(&mut self, count: usize, low: f64, high: f64) -> Vec<f64> {
        (0..count).map(|_| self.between(low, high)).collect()
    }
}

fn plane() -> Arc<dyn Space> {
    space::named("Euclidean", 2, &[]).unwrap()
}

fn distance(a: &[f64], b: &[f64]) -> f64 {
    (a[0] - b[0]).hypot(a[1] - b[1])
}

/// Rows of random balls in a square of side 10, with `counts` balls of equal weight each.
struct Rows {
    centers: Vec<f64>,
    radii: Vec<f64>,
    weights: Vec<f64>,
    offsets: Vec<usize>,
}

impl Rows {
    fn new(random: &mut Random, counts: &[usize]) -> Self {
        let mut weights = Vec::new();
        let mut offsets = vec![0];
        for &count in counts {
            weights.extend(vec![1.0 / count as f64; count]);
            offsets.push(weights.len());
        }
        Self {
            centers: random.many(2 * weights.len(), 0.0, 10.0),
            radii: random.many(weights.len(), 0.0, 1.0),
            weights,
            offsets,
        }
    }

    fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    fn center(&self, ball: usize) -> &[f64] {
        &self.centers[2 * ball..][..2]
    }

    fn sites(&self) -> Sites {
        let balls = Sites::new(plane(), &self.centers, &self.radii, &[]).unwrap();
        if self.len() == self.radii.len() {
            return balls;
        }
        balls
            .in_sets(self.weights.clone(), self.offsets.clone())
            .unwrap()
    }
}

#[track_caller]
fn assert_close(found: f64, expected: f64, tolerance: f64) {
    let error = (found - expected).abs();
    assert!(error <= tolerance, "{found} is {error:e} from {expected}");
}
