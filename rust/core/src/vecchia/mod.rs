//! The nearest-neighbour Gaussian process: each row depends on a few others.

mod lanes;
mod likelihood;
mod local;

pub use likelihood::{Sums, sums};

use rayon::prelude::*;

use crate::base::error::require;
use crate::base::simd;
use crate::covariance::Kernel;
use crate::sites::Sites;
use crate::{Control, Result};
use lanes::{Buffer, LANES};
use local::Local;

/// Observations sd·z + noise of a field z, where the source sets the sd and the nugget.
pub struct Field<'a> {
    /// The covariance of z.
    pub kernel: &'a dyn Kernel,
    /// Where each row was observed.
    pub sites: &'a Sites,
    /// Each row's source.
    pub sources: &'a [i32],
    /// Each source's multiple of z.
    pub sds: &'a [f64],
    /// Each source's noise variance.
    pub nuggets: &'a [f64],
}

impl Field<'_> {
    /// How many `neighbors` each of `targets` rows has, once all indices are in range.
    fn require_neighbors(&self, neighbors: &[i32], targets: usize) -> Result<usize> {
        let (n, sources) = (self.sites.len(), self.sds.len());
        self.kernel.require_fit(self.sites)?;
        let count = neighbors.len().checked_div(targets).unwrap_or(0);
        require(
            n > 0
                && count > 0
                && count * targets == neighbors.len()
                && (self.sources.len(), self.nuggets.len()) == (n, sources)
                && simd::all(self.sources, |source| (source as usize) < sources)
                && simd::all(neighbors, |row| i64::from(row) < n as i64),
            "the neighbours or sources do not match the sites",
        )?;
        Ok(count)
    }
}

/// For z at each of `targets`: the kriging weight of each of its `neighbors`
/// (−1 for none), and its variance given them.
pub fn conditionals(
    field: &Field<'_>,
    targets: &Sites,
    neighbors: &[i32],
    control: &Control,
) -> Result<(Vec<f64>, Vec<f64>)> {
    // Without noise, a neighbour can repeat what nearer ones say. It then gets no weight.
    const REDUNDANT: f64 = 1e-11;
    let count = field.require_neighbors(neighbors, targets.len())?;
    require(
        targets.columns() == field.sites.columns(),
        "the targets do not match the sites",
    )?;
    let (mut weights, mut variances) = (vec![0.0; neighbors.len()], vec![0.0; targets.len()]);
    let batches = weights
        .par_chunks_mut(LANES * count)
        .zip(variances.par_chunks_mut(LANES));
    (batches.zip(neighbors.par_chunks(LANES * count)).enumerate()).try_for_each_init(
        || (Local::new(field, count + 1, None), Buffer::new(count + 1)),
        |(local, contrast), (batch, ((weights, variances), neighbors))| {
            local.load(
                field,
                Some(targets),
                batch * LANES,
                neighbors,
                None,
                control,
            )?;
            let left = simd::dispatch(
                #[inline(always)]
                || {
                    let left = local.factorise(REDUNDANT, control)?.1;
                    local.contrast(contrast);
                    Ok(left)
                },
            )?;
            for (lane, weights) in weights.chunks_exact_mut(count).enumerate() {
                variances[lane] = left[lane].max(0.0);
                for (weight, entry) in weights.iter_mut().zip(contrast.iter()) {
                    *weight = -entry[lane];
                }
            }
            control.advance(variances.len());
            control.check()
        },
    )?;
    Ok((weights, variances))
}

/// Turns innovations into draws: in `order`, adds to each row of `values` the
/// weighted rows of its neighbours.
pub fn propagate(
    order: &[i32],
    neighbors: &[i32],
    weights: &[f64],
    values: &mut [f64],
    control: &Control,
) -> Result<()> {
    let n = order.len();
    let (count, draws) = (neighbors.len() / n.max(1), values.len() / n.max(1));
    require(
        (neighbors.len(), weights.len(), values.len()) == (n * count, n * count, n * draws)
            && simd::all(order, |row| (row as usize) < n)
            && simd::all(neighbors, |row| i64::from(row) < n as i64),
        "the neighbours do not match the values",
    )?;
    let mut sum = vec![0.0; draws];
    for row in order.iter().map(|&row| row as usize) {
        control.check()?;
        sum.copy_from_slice(&values[row * draws..][..draws]);
        for at in row * count..(row + 1) * count {
            if let (Ok(other), weight) = (usize::try_from(neighbors[at]), weights[at]) {
                simd::zip(&mut sum, &values[other * draws..], move |sum, value| {
                    sum + weight * value
                });
            }
        }
        values[row * draws..][..draws].copy_from_slice(&sum);
    }
    Ok(())
}
