//! What every other module builds on: errors, cancellation and vector loops.

pub mod control;
pub mod error;
pub mod math;
pub mod matrix;
pub mod pairs;
pub mod simd;
mod tiles;
pub mod vector;
