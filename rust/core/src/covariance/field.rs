//! Rows that are a sum of terms, plus independent noise.

use super::Correlation;
use crate::Result;
use crate::base::error::require;
use crate::base::simd;
use crate::sites::Sites;

/// A latent field that each source sees with its own loading.
pub struct Term<'a> {
    /// The field's correlation.
    pub correlation: &'a Correlation,
    /// Where each row lies.
    pub sites: &'a Sites,
    /// One for each source.
    pub loadings: &'a [f64],
}

/// The covariance of some rows: a sum of terms, plus independent noise.
pub struct Field<'a> {
    /// At least one.
    pub terms: Vec<Term<'a>>,
    /// Each row's source.
    pub sources: &'a [i32],
    /// Each row's variance of noise.
    pub noise: &'a [f64],
    /// The noise that some rows share. Only kriging allows for it.
    pub overlap: Overlap<'a>,
}

/// The noise that a reading shares with a later row that is a mean of several.
#[derive(Clone, Copy, Default)]
pub struct Overlap<'a> {
    /// For each of the first rows, the row of its mean or −1.
    pub means: &'a [i32],
    /// For each of those rows, the covariance of its noise with its mean's.
    pub covariances: &'a [f64],
}

impl Overlap<'_> {
    /// The row of any mean that holds `row`, and the covariance of their noise.
    pub(crate) fn of(&self, row: usize) -> Option<(usize, f64)> {
        let mean = usize::try_from(*self.means.get(row)?).ok()?;
        Some((mean, *self.covariances.get(row)?))
    }
}

impl Field<'_> {
    /// The number of rows.
    pub fn len(&self) -> usize {
        self.sources.len()
    }

    /// The loading of one `row` on one of the terms.
    #[inline(always)]
    pub(crate) fn loading(&self, term: &Term<'_>, row: usize) -> f64 {
        term.loadings[self.sources[row] as usize]
    }

    /// An error unless it has rows, and `targets` have the same terms.
    pub(crate) fn require_like(&self, targets: &Self) -> Result<()> {
        let mut fits = self.len() > 0;
        fits &= !self.terms.is_empty() && self.terms.len() == targets.terms.len();
        for (own, other) in self.terms.iter().zip(&targets.terms) {
            own.correlation.require_fit(own.sites, other.sites)?;
            for (side, term) in [(self, own), (targets, other)] {
                let known = term.loadings.len();
                fits &= [term.sites.len(), side.noise.len()] == [side.len(); 2]
                    && simd::all(side.sources, |source| (source as usize) < known);
            }
        }
        require(fits, "the terms or sources do not match the sites")
    }

    /// How many values each row has in `data`. The field must have rows.
    pub(crate) fn columns_in(&self, data: &[f64]) -> Result<usize> {
        require(
            data.len().is_multiple_of(self.len()),
            "each site needs a row of data",
        )?;
        Ok(data.len() / self.len())
    }
}
