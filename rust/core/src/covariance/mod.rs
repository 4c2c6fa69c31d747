//! Correlations between rows that are each one ball or a weighted set of balls.
//!
//! A [`Correlation`] is built by name, which ties each profile to the distance on which
//! it is valid. [`Sites`](crate::sites::Sites) are what it is evaluated on.

mod averaged;
mod cache;
mod correlation;
mod field;
mod matern;
mod matrices;
mod means;
mod mixture;
mod outline;
mod profile;
mod radial;
mod sample;
mod series;
mod split;
mod table;
mod time;

pub(crate) use cache::{Cache, PairIndex};
pub use correlation::{Correlation, correlate};
pub use field::{Field, Overlap, Term};
pub use matrices::{Summand, derivatives, matrix, variances};
pub use sample::sample;
pub use series::{Period, SERIES};
pub use split::{Part, Pieces, Tolerance, group, split};

use crate::base::pairs::Pairs;
use crate::space::Space;

/// Room for the derivatives from which every parameter's follows, one for each pair.
struct Derivatives<'a> {
    /// By the logarithm of the scale.
    scale: &'a mut [f64],
    /// By the logarithm of ν.
    nu: Option<&'a mut [f64]>,
    /// By the logarithm of a factor on every radius.
    size: Option<&'a mut [f64]>,
}

/// A positive semidefinite function of two balls, exactly symmetric.
trait Kernel: Send + Sync {
    /// Writes its value for at most [`crate::base::matrix::RUN`] pairs, and any `derivatives`.
    fn evaluate(
        &self,
        space: &dyn Space,
        pairs: &Pairs<'_>,
        out: &mut [f64],
        derivatives: Option<Derivatives<'_>>,
    );

    /// Whether it is valid in `space`.
    fn suits(&self, space: &dyn Space) -> bool;

    /// Whether it is 1 between a ball and itself. An average varies less than that.
    fn is_correlation(&self) -> bool {
        true
    }

    /// The work in one pair, in exponentials.
    fn cost(&self) -> usize {
        1
    }
}
