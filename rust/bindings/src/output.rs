//! Matrices that Python allocated and the core fills.

use ball_hausdorff_core::base::matrix::Target;
use ball_hausdorff_core::distance::Pairing;
use ball_hausdorff_core::{Control, Result};
use numpy::{PyReadwriteArrayDyn, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::runtime::Job;

/// A C-contiguous array in either precision.
#[derive(FromPyObject)]
pub enum Output<'py> {
    Double(PyReadwriteArrayDyn<'py, f64>),
    Single(PyReadwriteArrayDyn<'py, f32>),
}

impl Output<'_> {
    /// Runs `work` on the array, which it fills in tasks of `grain` entries.
    pub fn run(
        &mut self,
        job: &Job,
        grain: usize,
        work: impl FnOnce(Target<'_>, &Control) -> Result<()> + Send,
    ) -> PyResult<()> {
        let (py, len, out) = match self {
            Self::Double(out) => (out.py(), out.len(), Target::Double(out.as_slice_mut()?)),
            Self::Single(out) => (out.py(), out.len(), Target::Single(out.as_slice_mut()?)),
        };
        job.run_here_if(len <= grain, py, |control| work(out, control))
    }
}

/// The pairing that Python calls `name`.
pub fn named_pairing(name: &str) -> PyResult<Pairing> {
    match name {
        "cross" => Ok(Pairing::Cross),
        "square" => Ok(Pairing::Square),
        "condensed" => Ok(Pairing::Condensed),
        "rows" => Ok(Pairing::Rows),
        _ => Err(PyValueError::new_err(format!("there is no pairing {name}"))),
    }
}
