//! The nearest-neighbour Gaussian process.

use ball_hausdorff_core::vecchia::{self, Derivative};
use numpy::PyReadwriteArray2;
use pyo3::prelude::*;

use crate::covariance::Field;
use crate::input::{Codes, Matrix, Offsets, Vector};
use crate::output::Array;
use crate::runtime::Job;

/// The core's `Graph`, as a tuple.
#[derive(FromPyObject)]
pub struct Graph<'py>(Codes<'py>, Matrix<'py, i32>);

impl Graph<'_> {
    fn view(&self) -> vecchia::Graph<'_> {
        let Self(rows, neighbors) = self;
        vecchia::Graph { rows, neighbors }
    }
}

/// Python's `Derivative`: a term, a part, a change for each source and a shape for each row.
#[derive(FromPyObject)]
pub struct Change<'py>(usize, usize, Vec<f64>, Option<Vector<'py>>);

impl Change<'_> {
    fn view(&self) -> Derivative<'_> {
        match *self {
            Self(_, _, ref change, Some(ref shape)) => Derivative::Noise { change, shape },
            Self(term, 0, ref change, None) => Derivative::Loading { term, change },
            Self(term, output, _, None) => Derivative::Shape { term, output },
        }
    }
}

/// The fields of `SufficientStatistics`, in order; see `vecchia::sums`.
#[pyfunction]
pub fn vecchia_sums(
    field: Field<'_>,
    graph: Graph<'_>,
    data: Matrix<'_>,
    derivatives: Vec<Change<'_>>,
    levels: (Offsets<'_>, Matrix<'_>),
    mut out: PyReadwriteArray2<'_, f64>,
    job: Job,
) -> PyResult<(f64, Array, Array)> {
    let field = field.view();
    let graph = graph.view();
    let data = &*data;
    let derivatives = Vec::from_iter(derivatives.iter().map(Change::view));
    let levels = vecchia::Levels {
        places: &levels.0,
        covariance: &levels.1,
    };
    let out = out.as_slice_mut()?;
    let sums =
        job.run(|control| vecchia::sums(&field, graph, data, &derivatives, levels, out, control))?;
    Ok((
        sums.log_determinant,
        Array(sums.traces),
        Array(sums.information),
    ))
}

#[pyfunction]
pub fn conditionals(field: Field<'_>, graph: Graph<'_>, job: Job) -> PyResult<(Array, Array)> {
    let field = field.view();
    let graph = graph.view();
    let (weights, variances) = job.run(|control| vecchia::conditionals(&field, graph, control))?;
    Ok((Array(weights), Array(variances)))
}

#[pyfunction]
pub fn propagate(
    order: Codes<'_>,
    neighbors: Matrix<'_, i32>,
    weights: Vector<'_>,
    mut values: PyReadwriteArray2<'_, f64>,
    job: Job,
) -> PyResult<()> {
    let order = &*order;
    let neighbors = &*neighbors;
    let weights = &*weights;
    let values = values.as_slice_mut()?;
    job.run(|control| vecchia::propagate(order, neighbors, weights, values, control))
}
