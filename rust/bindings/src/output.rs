//! Matrices that Python allocated and the core fills.

use ball_hausdorff_core::base::matrix::{self, Entries, Entry, Layout};
use ball_hausdorff_core::{Control, Result};
use numpy::PyReadwriteArrayDyn;
use pyo3::prelude::*;

use crate::runtime::Job;

/// A C-contiguous array in either precision.
#[derive(FromPyObject)]
pub enum Output<'py> {
    Double(PyReadwriteArrayDyn<'py, f64>),
    Single(PyReadwriteArrayDyn<'py, f32>),
}

impl Output<'_> {
    /// Fills the array with `entries(control, row, first_column, run)`.
    pub fn fill(
        &mut self,
        job: &Job,
        layout: Layout,
        grain: usize,
        entries: impl Fn(&Control, usize, usize, &mut [f64]) -> Result<()> + Sync,
    ) -> PyResult<()> {
        fn run<T: Entry + numpy::Element>(
            out: &mut PyReadwriteArrayDyn<'_, T>,
            job: &Job,
            (layout, grain): (Layout, usize),
            entries: impl Fn(&Control, usize, usize, &mut [f64]) -> Result<()> + Sync + Send,
        ) -> PyResult<()> {
            let py = out.py();
            let out = out.as_slice_mut()?;
            job.run(py, |control| {
                let entries: &Entries<'_> = &|row, column, run| entries(control, row, column, run);
                matrix::fill(layout, grain, out, control, entries)
            })
        }
        match self {
            Self::Double(out) => run(out, job, (layout, grain), &entries),
            Self::Single(out) => run(out, job, (layout, grain), &entries),
        }
    }
}

/// The layout of `rows` against `columns`, or of their upper triangle.
pub fn layout(rows: usize, columns: usize, condensed: bool) -> Layout {
    if condensed {
        Layout::Condensed(rows.min(columns))
    } else {
        Layout::Full { rows, columns }
    }
}
