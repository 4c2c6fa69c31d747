//! Arrays that the core returns, and matrices that Python allocated and the core fills.

use std::convert::Infallible;

use ball_hausdorff_core::base::matrix::Target;
use ball_hausdorff_core::distance::Pairing;
use ball_hausdorff_core::{Control, Result};
use numpy::{Element, PyArray1, PyReadwriteArrayDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::runtime::Job;

/// Values that Python receives as an array with one axis, without a copy.
pub struct Array<T = f64>(pub Vec<T>);

impl<'py, T: Element> IntoPyObject<'py> for Array<T> {
    type Target = PyArray1<T>;
    type Output = Bound<'py, Self::Target>;
    type Error = Infallible;

    fn into_pyobject(self, py: Python<'py>) -> std::result::Result<Self::Output, Infallible> {
        Ok(PyArray1::from_vec(py, self.0))
    }
}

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
        let out = match self {
            Self::Double(out) => Target::Double(out.as_slice_mut()?),
            Self::Single(out) => Target::Single(out.as_slice_mut()?),
        };
        job.run_here_if(out.len() <= grain, |control| work(out, control))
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
