//! Correlation functions, each tied to the distance on which it is valid.

mod averaged;
mod block;
mod matern;
pub mod means;
mod profile;
mod radial;
pub mod sample;

pub use averaged::AveragedMatern;
pub use block::BlockAverage;
pub use profile::Profile;
pub use radial::{Lag, Radial};

use crate::Result;
use crate::base::error::require;
use crate::base::pairs::Pairs;
use crate::sites::Sites;
use crate::space::Space;

/// Room for derivatives by the logarithm of each parameter, one for each pair.
pub struct Slopes<'a> {
    /// By the scale.
    pub scale: &'a mut [f64],
    /// By ν, if wanted.
    pub nu: Option<&'a mut [f64]>,
    /// By the radius weight, if wanted.
    pub weight: Option<&'a mut [f64]>,
}

/// Which of ν and the radius weight to differentiate by, besides the scale.
#[derive(Clone, Copy)]
pub struct Wanted {
    /// By ν.
    pub nu: bool,
    /// By the radius weight.
    pub weight: bool,
}

impl From<(bool, bool)> for Wanted {
    fn from((nu, weight): (bool, bool)) -> Self {
        Self { nu, weight }
    }
}

impl Wanted {
    /// The number of derivatives.
    pub fn count(self) -> usize {
        1 + usize::from(self.nu) + usize::from(self.weight)
    }

    /// Takes [`Wanted::count`] slices from `rooms`, in the order scale, ν, weight.
    pub fn slopes<'a>(self, mut rooms: impl Iterator<Item = &'a mut [f64]>) -> Option<Slopes<'a>> {
        Some(Slopes {
            scale: rooms.next()?,
            nu: if self.nu { rooms.next() } else { None },
            weight: if self.weight { rooms.next() } else { None },
        })
    }
}

/// A positive semidefinite function of two sets, exactly symmetric.
pub trait Kernel: Send + Sync {
    /// Writes its value for at most [`crate::base::matrix::RUN`] pairs, and any `slopes`.
    fn evaluate(
        &self,
        space: &dyn Space,
        pairs: &Pairs<'_>,
        out: &mut [f64],
        slopes: Option<Slopes<'_>>,
    );

    /// Whether it can be evaluated in `space`.
    fn suits(&self, space: &dyn Space) -> bool;

    /// Whether it is 1 between a set and itself. That of an average is less.
    fn is_correlation(&self) -> bool {
        false
    }

    /// Sample points that each site must carry.
    fn samples(&self) -> usize {
        0
    }

    /// The work in one pair, in exponentials.
    fn cost(&self) -> usize {
        1
    }

    /// An error unless it can be evaluated on `sites`.
    fn require_fit(&self, sites: &Sites) -> Result<()> {
        let columns = (sites.space().width() + 1) * (self.samples() + 1);
        require(
            self.suits(sites.space()) && (sites.is_empty() || sites.columns() >= columns),
            "the kernel does not suit these sites",
        )
    }
}
