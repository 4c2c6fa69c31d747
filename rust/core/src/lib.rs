//! Enclosing balls, distances and covariances between spatial sets.
//!
//! Parallel functions run on the current rayon pool. Their results depend
//! neither on its size nor on the SIMD level.

pub mod control;
pub mod enclose;
pub mod error;
pub mod hausdorff;
pub mod kernel;
pub mod math;
pub mod matrix;
pub mod neighbors;
pub mod sample;
pub mod shapes;
pub mod simd;
pub mod sites;
pub mod space;
pub mod vecchia;

pub use control::Control;
pub use error::{Error, Result};
