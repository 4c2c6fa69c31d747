//! The `ball_hausdorff._core` extension: conversions only, with no numerics.
//!
//! A function without a comment is the core's of the same name. Arrays come back flat.

mod arrow;
mod balls;
mod covariance;
mod hausdorff;
mod input;
mod kriging;
mod links;
mod neighbors;
mod output;
mod runtime;
mod vecchia;

// `runtime` relies on the GIL to keep a forked child from inheriting a held lock.
#[pyo3::pymodule(gil_used = true)]
mod _core {
    #[pymodule_export]
    use crate::{
        arrow::ArrowStream,
        balls::{Sites, Space},
        covariance::{Correlation, correlate, covariances, group, sample, split},
        hausdorff::{Figures, ShapeTree, flatten},
        kriging::{Neighborhood, Tiles, Tiling},
        links::{link_moments, power_logarithms},
        neighbors::Tree,
        runtime::{RowError, limit_simd, simd_levels},
        vecchia::{conditionals, propagate, vecchia_sums},
    };

    #[pymodule_export]
    #[expect(non_upper_case_globals, reason = "Python's name for it")]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
