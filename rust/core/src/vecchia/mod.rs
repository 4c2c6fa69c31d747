//! The nearest-neighbour Gaussian process: each row depends on a few others.

mod lanes;
mod likelihood;
mod local;

pub use likelihood::{Derivative, Levels, SufficientStatistics, sums};

use rayon::prelude::*;

use crate::base::error::require;
use crate::base::simd;
use crate::covariance::Field;
use crate::{Control, Result};
use lanes::{Buffer, LANES, ZERO};
use local::Local;

/// Some rows of a field, each with equally many neighbours.
#[derive(Clone, Copy)]
pub struct Graph<'a> {
    /// The rows that are conditioned.
    pub rows: &'a [i32],
    /// The neighbours of each in turn, padded with −1.
    pub neighbors: &'a [i32],
}

impl Graph<'_> {
    /// How many neighbours each row has, or an error unless all are among `n` rows.
    fn width(&self, n: usize) -> Result<usize> {
        let width = self
            .neighbors
            .len()
            .checked_div(self.rows.len())
            .unwrap_or(0);
        require(
            width > 0
                && width * self.rows.len() == self.neighbors.len()
                && simd::all(self.rows, |row| (row as usize) < n)
                && simd::all(self.neighbors, |row| i64::from(row) < n as i64),
            "the neighbours do not match the sites",
        )?;
        Ok(width)
    }
}

/// For each row of the `graph`: the kriging weight of each of its neighbours, and its variance
/// given them, without its own noise.
///
/// # Errors
/// [`crate::Error::Invalid`] if the sizes disagree.
pub fn conditionals(
    field: &Field<'_>,
    graph: Graph<'_>,
    control: &Control,
) -> Result<(Vec<f64>, Vec<f64>)> {
    // Without noise, a neighbour can repeat what nearer ones say. It then gets no weight.
    const REDUNDANT: f64 = 1e-11;
    field.require_like(field)?;
    let count = graph.width(field.len())?;
    let mut weights = vec![0.0; graph.neighbors.len()];
    let mut variances = vec![0.0; graph.rows.len()];
    let batches = (
        graph.rows.par_chunks(LANES),
        graph.neighbors.par_chunks(LANES * count),
        weights.par_chunks_mut(LANES * count),
        variances.par_chunks_mut(LANES),
    );
    batches.into_par_iter().try_for_each_init(
        || (Local::new(field, count + 1, &[]), Buffer::new(count + 1)),
        |(local, contrast), (rows, neighbors, weights, variances)| {
            local.load(field, rows, neighbors, control)?;
            local.noise[count] = ZERO;
            let unexplained = simd::dispatch(
                #[inline(always)]
                || {
                    let (_, unexplained) = local.factorise(REDUNDANT, control)?;
                    local.contrast(contrast);
                    Ok(unexplained)
                },
            )?;
            for (lane, weights) in weights.chunks_exact_mut(count).enumerate() {
                variances[lane] = unexplained[lane].max(0.0);
                for (weight, entry) in weights.iter_mut().zip(contrast.iter()) {
                    *weight = -entry[lane];
                }
            }
            control.advance(rows.len());
            Ok(())
        },
    )?;
    Ok((weights, variances))
}

/// Turns innovations into draws: in `order`, adds to each row of `values` the rows of its
/// `neighbors`, times their `weights`. All three go by row number, whatever the order.
///
/// # Errors
/// [`crate::Error::Invalid`] if the sizes disagree.
pub fn propagate(
    order: &[i32],
    neighbors: &[i32],
    weights: &[f64],
    values: &mut [f64],
    control: &Control,
) -> Result<()> {
    let n = order.len();
    let count = Graph {
        rows: order,
        neighbors,
    }
    .width(n)?;
    let draws = values.len() / n;
    require(
        weights.len() == n * count && values.len() == n * draws,
        "the weights or the values do not match the neighbours",
    )?;
    let mut sum = vec![0.0; draws];
    for row in order.iter().map(|&row| row as usize) {
        control.check()?;
        sum.copy_from_slice(&values[row * draws..][..draws]);
        for at in row * count..(row + 1) * count {
            let weight = weights[at];
            if let Ok(other) = usize::try_from(neighbors[at]) {
                simd::zip(&mut sum, &values[other * draws..], move |sum, value| {
                    sum + weight * value
                });
            }
        }
        values[row * draws..][..draws].copy_from_slice(&sum);
    }
    Ok(())
}
