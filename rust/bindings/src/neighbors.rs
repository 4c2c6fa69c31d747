//! The neighbour trees.

use ball_hausdorff_core::neighbors;
use numpy::{IntoPyArray, PyArray1, PyReadwriteArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::balls::{Sites, Vector};
use crate::hausdorff::Figures;
use crate::input::Values;
use crate::runtime::Job;

type Counts<'py> = Bound<'py, PyArray1<usize>>;
type Lists<'py> = (Counts<'py>, Vector<'py>, Bound<'py, PyArray1<isize>>);

fn lists(py: Python<'_>, found: neighbors::Lists) -> Lists<'_> {
    (
        found.counts.into_pyarray(py),
        found.distances.into_pyarray(py),
        found.rows.into_pyarray(py),
    )
}

/// Each method is that of the core's `Tree`.
#[pyclass(frozen, module = "ball_hausdorff._core")]
struct Tree(neighbors::Tree);

#[pymethods]
impl Tree {
    #[new]
    fn new(
        py: Python<'_>,
        sites: &Sites,
        weight: f64,
        sources: Option<Values<'_, i32>>,
        job: Job,
    ) -> PyResult<Self> {
        let sources = sources.as_deref();
        job.run(py, |control| {
            neighbors::Tree::new(&sites.0, weight, sources, control)
        })
        .map(Self)
    }

    fn nearest(
        &self,
        y: &Sites,
        mut distances: PyReadwriteArray2<'_, f64>,
        mut indices: PyReadwriteArray2<'_, isize>,
        job: Job,
    ) -> PyResult<()> {
        let (py, k) = (distances.py(), distances.shape()[1]);
        let (distances, indices) = (distances.as_slice_mut()?, indices.as_slice_mut()?);
        job.run(py, |control| {
            self.0.nearest(&y.0, k, distances, indices, control)
        })
    }

    fn count_within<'py>(&self, y: &Sites, radii: Values<'py>, job: Job) -> PyResult<Counts<'py>> {
        let (py, radii) = (radii.py(), &*radii);
        let counts = job.run(py, |control| self.0.count_within(&y.0, radii, control))?;
        Ok(counts.into_pyarray(py))
    }

    fn within<'py>(
        &self,
        y: &Sites,
        radii: Values<'py>,
        counts: Values<'py, usize>,
        job: Job,
    ) -> PyResult<Lists<'py>> {
        let (py, radii, counts) = (radii.py(), &*radii, counts.to_vec());
        let found = job.run(py, |control| self.0.within(&y.0, radii, counts, control))?;
        Ok(lists(py, found))
    }
}

/// Each method is that of the core's `ShapeTree`.
#[pyclass(frozen, module = "ball_hausdorff._core")]
struct ShapeTree(neighbors::ShapeTree);

#[pymethods]
impl ShapeTree {
    #[new]
    fn new(py: Python<'_>, figures: &Figures, job: Job) -> PyResult<Self> {
        job.run(py, |control| {
            neighbors::ShapeTree::new(figures.0.clone(), control)
        })
        .map(Self)
    }

    fn count_within<'py>(
        &self,
        y: &Figures,
        radii: Values<'py>,
        job: Job,
    ) -> PyResult<Counts<'py>> {
        let (py, radii) = (radii.py(), &*radii);
        let counts = job.run(py, |control| self.0.count_within(&y.0, radii, control))?;
        Ok(counts.into_pyarray(py))
    }

    fn nearest<'py>(
        &self,
        y: &Figures,
        k: usize,
        radii: Values<'py>,
        job: Job,
    ) -> PyResult<Lists<'py>> {
        let (py, radii) = (radii.py(), &*radii);
        let found = job.run(py, |control| self.0.nearest(&y.0, k, radii, control))?;
        Ok(lists(py, found))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<ShapeTree>()?;
    module.add_class::<Tree>()
}
