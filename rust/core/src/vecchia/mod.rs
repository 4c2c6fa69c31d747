//! The nearest-neighbour Gaussian process: each row depends on a few others.

mod lanes;
mod likelihood;
mod local;

pub use likelihood::{Derivative, SufficientStatistics, sums};

use rayon::prelude::*;

use crate::base::error::require;
use crate::base::simd;
use crate::covariance::{Correlation, Places};
use crate::{Control, Result};
use lanes::{Buffer, LANES};
use local::Local;

/// A field that each source sees with its own loading.
pub struct Term<'a> {
    /// That of the field.
    pub correlation: &'a Correlation,
    /// Where each row lies.
    pub places: &'a Places,
    /// One for each source.
    pub loadings: &'a [f64],
}

/// Rows that are a sum of terms, plus independent noise.
pub struct Field<'a> {
    /// At least one.
    pub terms: Vec<Term<'a>>,
    /// Each row's source.
    pub sources: &'a [i32],
    /// Each row's variance of noise.
    pub noise: &'a [f64],
}

impl Field<'_> {
    /// How many `neighbors` each of `count` targets has, once every index is in range.
    fn require_neighbors(&self, targets: &Self, neighbors: &[i32], count: usize) -> Result<usize> {
        let width = neighbors.len().checked_div(count).unwrap_or(0);
        let n = self.sources.len();
        let fits = width > 0
            && width * count == neighbors.len()
            && simd::all(neighbors, |row| i64::from(row) < n as i64);
        require(fits, "the neighbours or sources do not match the places")?;
        self.require_like(targets)?;
        Ok(width)
    }

    /// An error unless it has rows, and `targets` have the same terms.
    pub(crate) fn require_like(&self, targets: &Self) -> Result<()> {
        let mut fits = !self.sources.is_empty();
        fits &= !self.terms.is_empty() && self.terms.len() == targets.terms.len();
        for (own, other) in self.terms.iter().zip(&targets.terms) {
            own.correlation.require_fit(own.places, other.places)?;
            for (side, term) in [(self, own), (targets, other)] {
                let known = term.loadings.len();
                fits &= [term.places.len(), side.noise.len()] == [side.sources.len(); 2]
                    && simd::all(side.sources, |source| (source as usize) < known);
            }
        }
        require(fits, "the neighbours or sources do not match the places")
    }
}

/// For each of `targets`: the kriging weight of each of its `neighbors` in `field`
/// (−1 for none), and its variance given them.
///
/// # Errors
/// [`crate::Error::Invalid`] if the sizes disagree.
pub fn conditionals(
    field: &Field<'_>,
    targets: &Field<'_>,
    neighbors: &[i32],
    control: &Control,
) -> Result<(Vec<f64>, Vec<f64>)> {
    // Without noise, a neighbour can repeat what nearer ones say. It then gets no weight.
    const REDUNDANT: f64 = 1e-11;
    let count = field.require_neighbors(targets, neighbors, targets.sources.len())?;
    let (mut weights, mut variances) = (
        vec![0.0; neighbors.len()],
        vec![0.0; neighbors.len() / count],
    );
    let batches = weights
        .par_chunks_mut(LANES * count)
        .zip(variances.par_chunks_mut(LANES));
    (batches.zip(neighbors.par_chunks(LANES * count)).enumerate()).try_for_each_init(
        || {
            (
                Local::new([field, targets], count + 1, &[]),
                Buffer::new(count + 1),
            )
        },
        |(local, contrast), (batch, ((weights, variances), neighbors))| {
            let rows: [i32; LANES] = std::array::from_fn(|lane| (batch * LANES + lane) as i32);
            local.load(
                [field, targets],
                &rows[..variances.len()],
                neighbors,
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
