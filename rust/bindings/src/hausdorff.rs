//! Shapes, their drawing on a flat map, and the Hausdorff distance.

use std::sync::Arc;

use ball_hausdorff_core::shapes::{Shapes, VertexSets};
use ball_hausdorff_core::{distance, globe, hausdorff, space};
use pyo3::prelude::*;

use crate::balls::Space;
use crate::input::{Matrix, Offsets, Vector};
use crate::neighbors::{Lists, lists};
use crate::output::{Array, Output, named_pairing};
use crate::runtime::{Job, OrRaise};

/// Python's `Paths`: coordinates, row offsets, path lengths and path kinds.
#[derive(FromPyObject)]
pub struct Paths<'py>(Matrix<'py>, Offsets<'py>, Offsets<'py>, Vector<'py, u8>);

impl Paths<'_> {
    /// The core's view of two-dimensional shapes.
    pub fn view(&self) -> PyResult<Shapes<'_>> {
        let Self(coordinates, offsets, lengths, kinds) = self;
        let sets = VertexSets::new(coordinates, offsets, 2).or_raise()?;
        Shapes::new(sets, lengths, kinds).or_raise()
    }
}

#[pyclass(frozen, module = "ball_hausdorff._core")]
pub struct Figures(Arc<hausdorff::Figures>);

#[pymethods]
impl Figures {
    #[new]
    fn new(
        space: &Space,
        shapes: Paths<'_>,
        filled: bool,
        largest: f64,
        job: Job,
    ) -> PyResult<Self> {
        let Paths(coordinates, offsets, lengths, kinds) = &shapes;
        let sets = VertexSets::new(coordinates, offsets, space.0.dimension()).or_raise()?;
        let paths = (&**lengths, &**kinds);
        let figures = job.run(|control| {
            hausdorff::Figures::new(&space.0, sets, paths, filled, largest, control)
        })?;
        Ok(Self(figures.into()))
    }

    /// Fills `out`; see `distance::hausdorff`.
    fn hausdorff(
        &self,
        other: &Self,
        one_way: bool,
        pairing: &str,
        mut out: Output<'_>,
        job: Job,
    ) -> PyResult<()> {
        let pairing = named_pairing(pairing)?;
        // Even one pair can be long, so none runs where Ctrl-C cannot reach it.
        out.run(&job, 0, |out, control| {
            distance::hausdorff(&self.0, &other.0, pairing, one_way, out, control)
        })
    }
}

#[pyclass(frozen, module = "ball_hausdorff._core")]
pub struct ShapeTree(hausdorff::ShapeTree);

#[pymethods]
impl ShapeTree {
    #[new]
    fn new(figures: &Figures, job: Job) -> PyResult<Self> {
        job.run(|control| hausdorff::ShapeTree::new(figures.0.clone(), control))
            .map(Self)
    }

    fn count_within(&self, y: &Figures, radii: Vector<'_>, job: Job) -> PyResult<Array<usize>> {
        let radii = &*radii;
        job.run(|control| self.0.count_within(&y.0, radii, control))
            .map(Array)
    }

    fn nearest(&self, y: &Figures, k: usize, radii: Vector<'_>, job: Job) -> PyResult<Lists> {
        let radii = &*radii;
        job.run(|control| self.0.nearest(&y.0, k, radii, control))
            .map(lists)
    }
}

/// A path's kind, and the coordinates of its drawings.
type Drawn = (u8, Vec<Array>);

/// The paths of each row on a flat map; see `globe::flatten`.
#[pyfunction]
pub fn flatten(space: &Space, shapes: Paths<'_>) -> PyResult<Vec<Vec<Drawn>>> {
    let shapes = shapes.view()?;
    let draw = |row| {
        space::admit(&*space.0, shapes.vertices().get(row), row).or_raise()?;
        let reading = globe::read(shapes.get(row), row).or_raise()?;
        let paths = reading.paths().into_iter().map(|path| {
            let drawings = globe::flatten(&path).into_iter();
            let arrays = drawings.map(|drawing| Array(drawing.into_flattened()));
            (path.kind as u8, arrays.collect())
        });
        Ok(paths.collect())
    };
    (0..shapes.len()).map(draw).collect()
}
