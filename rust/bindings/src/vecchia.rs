//! The nearest-neighbour Gaussian process. Arrays come back flat.

use ball_hausdorff_core::neighbors::{Quotas, Tree};
use ball_hausdorff_core::vecchia::{self, Derivative};
use numpy::{IntoPyArray, PyArray1, PyReadwriteArray2};
use pyo3::prelude::*;

use crate::balls::{Sites, Vector};
use crate::covariance::{Correlation, Places};
use crate::input::{Rows, Values};
use crate::runtime::Job;

type Codes<'py> = Values<'py, i32>;

/// A tree for choosing the order and the neighbours.
#[pyclass(frozen, module = "ball_hausdorff._core")]
struct Conditioning(Tree);

#[pymethods]
impl Conditioning {
    #[new]
    fn new(sites: &Sites, weight: f64, sources: Codes<'_>, job: Job) -> PyResult<Self> {
        let (py, sources) = (sources.py(), &*sources);
        job.run(py, |control| {
            Tree::new(&sites.0, weight, Some(sources), control)
        })
        .map(Self)
    }

    fn rows<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i32>> {
        PyArray1::from_iter(py, self.0.rows().iter().map(|&row| row as i32))
    }

    fn maximin_order<'py>(&self, py: Python<'py>, job: Job) -> PyResult<Bound<'py, PyArray1<i32>>> {
        Ok(job
            .run(py, |control| self.0.maximin_order(control))?
            .into_pyarray(py))
    }

    fn condition(
        &self,
        sites: &Sites,
        sources: Codes<'_>,
        ranks: Option<[Values<'_, u32>; 2]>,
        quotas: (usize, usize, Codes<'_>),
        mut out: PyReadwriteArray2<'_, i32>,
        job: Job,
    ) -> PyResult<()> {
        let (py, out, sites) = (out.py(), out.as_slice_mut()?, (&sites.0, &*sources));
        let ranks = ranks.as_ref().map(|[rows, own]| [&**rows, &**own]);
        let quotas = Quotas {
            own: quotas.0,
            others: quotas.1,
            companions: &quotas.2,
        };
        job.run(py, |control| {
            self.0.condition(sites, ranks, quotas, out, control)
        })
    }
}

/// The fields of `vecchia::Field`, as a tuple.
#[derive(FromPyObject)]
pub struct Field<'py>(
    Vec<(Bound<'py, Correlation>, Bound<'py, Places>, Vec<f64>)>,
    Codes<'py>,
    Values<'py>,
);

impl Field<'_> {
    pub fn view(&self) -> vecchia::Field<'_> {
        let terms = self
            .0
            .iter()
            .map(|(correlation, places, loadings)| vecchia::Term {
                correlation: &correlation.get().0,
                places: &places.get().0,
                loadings,
            });
        vecchia::Field {
            terms: terms.collect(),
            sources: &self.1,
            noise: &self.2,
        }
    }
}

/// Python's `Derivative`: a term, a part, a change for each source and a shape for each row.
#[derive(FromPyObject)]
struct Change<'py>(usize, usize, Vec<f64>, Option<Values<'py>>);

impl Change<'_> {
    fn view(&self) -> Derivative<'_> {
        let Self(term, part, change, shape) = self;
        match (shape, *term, *part) {
            (Some(shape), ..) => Derivative::Noise { change, shape },
            (None, term, 0) => Derivative::Loading { term, change },
            (None, term, output) => Derivative::Shape { term, output },
        }
    }
}

/// The fields of `vecchia::SufficientStatistics`, in order.
#[pyfunction]
fn vecchia_sums<'py>(
    field: Field<'py>,
    graph: (Codes<'py>, Rows<'py, i32>),
    data: Rows<'py>,
    derivatives: Vec<Change<'py>>,
    mut out: PyReadwriteArray2<'py, f64>,
    job: Job,
) -> PyResult<(f64, Vector<'py>, Vector<'py>)> {
    let (py, field, data, out) = (data.py(), field.view(), &*data, out.as_slice_mut()?);
    let graph = (&*graph.0, &*graph.1);
    let derivatives: Vec<_> = derivatives.iter().map(Change::view).collect();
    let sums = job.run(py, |control| {
        vecchia::sums(&field, graph, data, &derivatives, out, control)
    })?;
    Ok((
        sums.log_determinant,
        sums.traces.into_pyarray(py),
        sums.information.into_pyarray(py),
    ))
}

#[pyfunction]
fn conditionals<'py>(
    field: Field<'py>,
    targets: Field<'py>,
    neighbors: Rows<'py, i32>,
    job: Job,
) -> PyResult<(Vector<'py>, Vector<'py>)> {
    let (py, neighbors) = (neighbors.py(), &*neighbors);
    let (field, targets) = (field.view(), targets.view());
    let (weights, variances) = job.run(py, |control| {
        vecchia::conditionals(&field, &targets, neighbors, control)
    })?;
    Ok((weights.into_pyarray(py), variances.into_pyarray(py)))
}

#[pyfunction]
fn propagate(
    order: Values<'_, i32>,
    neighbors: Rows<'_, i32>,
    weights: Values<'_>,
    mut values: PyReadwriteArray2<'_, f64>,
    job: Job,
) -> PyResult<()> {
    let (py, order, neighbors) = (order.py(), &*order, &*neighbors);
    let (weights, values) = (&*weights, values.as_slice_mut()?);
    job.run(py, |control| {
        vecchia::propagate(order, neighbors, weights, values, control)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Conditioning>()?;
    module.add_function(wrap_pyfunction!(vecchia_sums, module)?)?;
    module.add_function(wrap_pyfunction!(conditionals, module)?)?;
    module.add_function(wrap_pyfunction!(propagate, module)?)
}
