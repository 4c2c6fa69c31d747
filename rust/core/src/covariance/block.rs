//! The mean of a point kernel over sample points in each set.

use std::sync::Arc;

use super::{Kernel, Slopes, Wanted};
use crate::base::matrix::RUN;
use crate::base::pairs::Pairs;
use crate::base::simd;
use crate::space::Space;

/// Block averaging, as in Gelfand, Zhu and Carlin (2001).
pub struct BlockAverage {
    /// The kernel between points.
    pub inner: Arc<dyn Kernel>,
    /// Sample points in each set.
    pub points: usize,
}

impl Kernel for BlockAverage {
    fn evaluate(
        &self,
        space: &dyn Space,
        pairs: &Pairs<'_>,
        out: &mut [f64],
        slopes: Option<Slopes<'_>>,
    ) {
        let n = out.len();
        let mut sums = vec![out];
        if let Some(slopes) = slopes {
            sums.push(slopes.scale);
            sums.extend(slopes.nu);
            if let Some(by_weight) = slopes.weight {
                by_weight.fill(0.0);
            }
        }
        sums.iter_mut().for_each(|sum| sum.fill(0.0));
        let (parts, wanted) = (
            sums.len(),
            Wanted {
                nu: sums.len() == 3,
                weight: false,
            },
        );
        let between = |p: usize, q: usize, terms: &mut [[f64; RUN]; 3]| {
            let column = |sample: usize| (sample + 1) * (space.width() + 1);
            let [values, rest @ ..] = terms;
            let slopes = wanted.slopes(rest[..parts - 1].iter_mut().map(|room| &mut room[..n]));
            let pairs = pairs.starting_at(column(p), column(q));
            self.inner.evaluate(space, &pairs, &mut values[..n], slopes);
        };
        let (mut forth, mut back) = ([[0.0; RUN]; 3], [[0.0; RUN]; 3]);
        for p in 0..self.points {
            for q in 0..=p {
                between(p, q, &mut forth);
                if q < p {
                    between(q, p, &mut back);
                }
                for (part, sum) in sums.iter_mut().enumerate() {
                    // Adding each term to its mirror image first keeps the sum symmetric.
                    if q < p {
                        simd::zip(&mut forth[part][..n], &back[part], |a, b| a + b);
                    }
                    simd::zip(sum, &forth[part], |sum, term| sum + term);
                }
            }
        }
        let count = self.points.pow(2) as f64;
        sums.into_iter()
            .for_each(|sum| simd::map(sum, |sum| sum / count));
    }

    fn suits(&self, space: &dyn Space) -> bool {
        self.inner.samples() == 0 && self.inner.suits(space)
    }

    fn samples(&self) -> usize {
        self.points
    }

    fn cost(&self) -> usize {
        self.points.pow(2) * self.inner.cost()
    }
}
