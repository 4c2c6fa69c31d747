//! Enclosing balls, distances and covariances between spatial sets.
//!
//! Parallel functions run on the current rayon pool. Their results depend
//! neither on its size nor on the SIMD level.

pub mod base;
pub mod covariance;
pub mod enclose;
pub mod hausdorff;
pub mod neighbors;
pub mod shapes;
pub mod sites;
pub mod space;
pub mod vecchia;

pub use base::control::Control;
pub use base::error::{Error, Result};
