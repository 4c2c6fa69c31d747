//! The `ball_hausdorff._core` extension: conversions only, with no numerics.

mod arrow;
mod balls;
mod covariance;
mod hausdorff;
mod input;
mod kriging;
mod neighbors;
mod output;
mod runtime;
mod vecchia;

use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    runtime::register(module)?;
    arrow::register(module)?;
    balls::register(module)?;
    hausdorff::register(module)?;
    covariance::register(module)?;
    neighbors::register(module)?;
    vecchia::register(module)?;
    kriging::register(module)?;
    Ok(())
}
