//! Kriging in tiles. Arrays come back flat.

use ball_hausdorff_core::kriging::{self, Data, Kriged, Pieces, Quota};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use crate::balls::Vector;
use crate::input::{Rows, Values};
use crate::runtime::Job;
use crate::vecchia::Field;

type Indices<'py> = Bound<'py, PyArray1<isize>>;

/// The fields of `kriging::Quota`, as a tuple.
#[derive(FromPyObject)]
struct Places<'py>(
    Values<'py, usize>,
    Values<'py, usize>,
    Vec<f64>,
    usize,
    usize,
);

#[pyclass(frozen, module = "ball_hausdorff._core")]
struct Tiling(kriging::Tiling);

#[pymethods]
impl Tiling {
    #[new]
    fn new(sites: Rows<'_>, quotas: Vec<Places<'_>>, capacity: usize, job: Job) -> PyResult<Self> {
        let quotas = quotas.iter().map(|quota| Quota {
            rows: &quota.0,
            companions: &quota.1,
            scales: &quota.2,
            nearest: quota.3,
            spread: quota.4,
        });
        let quotas: Vec<_> = quotas.collect();
        let (py, sites) = (sites.py(), &*sites);
        job.run(py, |_| kriging::Tiling::new(sites, &quotas, capacity))
            .map(Self)
    }

    fn tiles(&self, targets: Rows<'_>, job: Job) -> PyResult<Tiles> {
        let (py, targets) = (targets.py(), &*targets);
        job.run(py, |control| self.0.tiles(targets, control))
            .map(Tiles)
    }

    fn homes<'py>(&self, targets: Rows<'py>, job: Job) -> PyResult<(Indices<'py>, Vector<'py>)> {
        let (py, targets) = (targets.py(), &*targets);
        let (numbers, sides) = job.run(py, |control| self.0.homes(targets, control))?;
        Ok((numbers.into_pyarray(py), sides.into_pyarray(py)))
    }
}

/// The tiles that hold some targets.
#[pyclass(frozen, module = "ball_hausdorff._core")]
struct Tiles(Vec<kriging::Tile>);

#[pymethods]
impl Tiles {
    fn members<'py>(&self, py: Python<'py>) -> Indices<'py> {
        let rows = self.0.iter().flat_map(|tile| &tile.members);
        PyArray1::from_iter(py, rows.map(|&row| row as isize))
    }

    fn krige<'py>(
        &self,
        field: Field<'py>,
        data: Rows<'py>,
        targets: Field<'py>,
        job: Job,
    ) -> PyResult<(Vector<'py>, Vector<'py>)> {
        let (py, field, targets) = (data.py(), field.view(), targets.view());
        let data = at_sites(&data, field.sources.len());
        let kriged = job.run(py, |control| {
            kriging::krige(&self.0, &field, data, &targets, control)
        })?;
        Ok(arrays(py, kriged))
    }

    fn krige_pieces<'py>(
        &self,
        field: Field<'py>,
        data: Rows<'py>,
        pieces: Field<'py>,
        means: (Values<'py, usize>, Values<'py>),
        job: Job,
    ) -> PyResult<(Vector<'py>, Vector<'py>)> {
        let (py, field) = (data.py(), field.view());
        let data = at_sites(&data, field.sources.len());
        let pieces = Pieces {
            field: &pieces.view(),
            starts: &means.0,
            shares: &means.1,
        };
        let kriged = job.run(py, |control| {
            kriging::krige_pieces(&self.0, &field, data, pieces, control)
        })?;
        Ok(arrays(py, kriged))
    }
}

/// All the sites, factorised.
#[pyclass(frozen, module = "ball_hausdorff._core")]
struct Neighborhood(kriging::Neighborhood);

#[pymethods]
impl Neighborhood {
    #[new]
    fn new(py: Python<'_>, field: Field<'_>, job: Job) -> PyResult<Self> {
        let field = field.view();
        job.run(py, |control| kriging::Neighborhood::whole(&field, control))
            .map(Self)
    }

    fn krige<'py>(
        &self,
        field: Field<'py>,
        data: Rows<'py>,
        targets: Field<'py>,
        job: Job,
    ) -> PyResult<(Vector<'py>, Vector<'py>)> {
        let (py, field, targets) = (data.py(), field.view(), targets.view());
        let data = at_sites(&data, field.sources.len());
        let kriged = job.run(py, |control| self.0.krige(&field, data, &targets, control))?;
        Ok(arrays(py, kriged))
    }
}

fn at_sites(values: &[f64], sites: usize) -> Data<'_> {
    let columns = values.len() / sites.max(1);
    Data { values, columns }
}

fn arrays(py: Python<'_>, kriged: Kriged) -> (Vector<'_>, Vector<'_>) {
    (
        kriged.columns.into_pyarray(py),
        kriged.variances.into_pyarray(py),
    )
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Tiling>()?;
    module.add_class::<Tiles>()?;
    module.add_class::<Neighborhood>()
}
