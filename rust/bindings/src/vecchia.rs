//! The nearest-neighbour Gaussian process. Arrays come back flat.

use ball_hausdorff_core::covariance::Wanted;
use ball_hausdorff_core::vecchia;
use numpy::{IntoPyArray, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray2};
use pyo3::prelude::*;

use crate::balls::{Sites, Vector};
use crate::kernels::Kernel;
use crate::runtime::Job;

/// The fields of `vecchia::Field`, as a tuple.
#[derive(FromPyObject)]
struct Field<'py>(
    Bound<'py, Kernel>,
    Bound<'py, Sites>,
    PyReadonlyArray1<'py, i32>,
    PyReadonlyArray1<'py, f64>,
    PyReadonlyArray1<'py, f64>,
);

impl Field<'_> {
    fn view(&self) -> PyResult<vecchia::Field<'_>> {
        Ok(vecchia::Field {
            kernel: &*self.0.get().0,
            sites: &self.1.get().0,
            sources: self.2.as_slice()?,
            sds: self.3.as_slice()?,
            nuggets: self.4.as_slice()?,
        })
    }
}

/// The fields of `vecchia::Sums`, in order.
#[pyfunction]
fn vecchia_sums<'py>(
    field: Field<'py>,
    neighbors: PyReadonlyArray2<'py, i32>,
    columns: PyReadonlyArray2<'py, f64>,
    wanted: Option<(bool, bool)>,
    job: Job,
) -> PyResult<[Vector<'py>; 5]> {
    let (py, field) = (columns.py(), field.view()?);
    let (neighbors, columns) = (neighbors.as_slice()?, columns.as_slice()?);
    let wanted = wanted.map(Wanted::from);
    let mut sums = job.run(py, |control| {
        vecchia::sums(&field, neighbors, columns, wanted, control)
    })?;
    Ok(sums
        .parts()
        .map(|part| std::mem::take(part).into_pyarray(py)))
}

#[pyfunction]
fn conditionals<'py>(
    field: Field<'py>,
    targets: &Sites,
    neighbors: PyReadonlyArray2<'py, i32>,
    job: Job,
) -> PyResult<(Vector<'py>, Vector<'py>)> {
    let (py, field, neighbors) = (neighbors.py(), field.view()?, neighbors.as_slice()?);
    let (weights, variances) = job.run(py, |control| {
        vecchia::conditionals(&field, &targets.0, neighbors, control)
    })?;
    Ok((weights.into_pyarray(py), variances.into_pyarray(py)))
}

#[pyfunction]
fn propagate(
    order: PyReadonlyArray1<'_, i32>,
    neighbors: PyReadonlyArray2<'_, i32>,
    weights: PyReadonlyArray1<'_, f64>,
    mut values: PyReadwriteArray2<'_, f64>,
    job: Job,
) -> PyResult<()> {
    let (py, order, neighbors) = (order.py(), order.as_slice()?, neighbors.as_slice()?);
    let (weights, values) = (weights.as_slice()?, values.as_slice_mut()?);
    job.run(py, |control| {
        vecchia::propagate(order, neighbors, weights, values, control)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(vecchia_sums, module)?)?;
    module.add_function(wrap_pyfunction!(conditionals, module)?)?;
    module.add_function(wrap_pyfunction!(propagate, module)?)
}
