//! Shapes, their drawing on a flat map, and the Hausdorff distance.

use std::sync::Arc;

use ball_hausdorff_core::shapes::{Shapes, VertexSets};
use ball_hausdorff_core::{distance, globe, hausdorff, space};
use numpy::IntoPyArray;
use pyo3::prelude::*;

use crate::balls::{Space, Vector};
use crate::input::{Rows, Values};
use crate::output::{Output, named_pairing};
use crate::runtime::{Job, OrRaise};

/// Python's `Paths`: coordinates, row offsets, path lengths and path kinds.
#[derive(FromPyObject)]
pub struct ShapeArrays<'py>(
    Rows<'py>,
    Values<'py, usize>,
    Values<'py, usize>,
    Values<'py, u8>,
);

impl ShapeArrays<'_> {
    fn vertices(&self, dimension: usize) -> PyResult<VertexSets<'_>> {
        VertexSets::new(&self.0, &self.1, dimension).or_raise()
    }

    /// The core's view of two-dimensional shapes.
    pub fn view(&self) -> PyResult<Shapes<'_>> {
        Shapes::new(self.vertices(2)?, &self.2, &self.3).or_raise()
    }
}

/// Geometries, each indexed for the Hausdorff distance.
#[pyclass(frozen, module = "ball_hausdorff._core")]
pub struct Figures(pub Arc<hausdorff::Figures>);

#[pymethods]
impl Figures {
    /// Off the plane and the sphere, only the vertices count.
    #[new]
    fn new(
        py: Python<'_>,
        space: &Space,
        shapes: ShapeArrays<'_>,
        filled: bool,
        largest: f64,
        job: Job,
    ) -> PyResult<Self> {
        let space = &space.0;
        if space.surface().is_none() {
            let sets = shapes.vertices(space.dimension())?;
            return job
                .run(py, |control| {
                    hausdorff::Figures::of_points(space, sets, control)
                })
                .map(|figures| Self(figures.into()));
        }
        let shapes = shapes.view()?;
        job.run(py, |control| {
            hausdorff::Figures::of_shapes(&**space, &shapes, filled, largest, control)
        })
        .map(|figures| Self(figures.into()))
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

/// A path's kind, and the flat coordinates of its drawings.
type Drawn<'py> = (u8, Vec<Vector<'py>>);

/// The paths of each row on a flat map; see `globe::flatten`.
#[pyfunction]
fn flatten<'py>(
    py: Python<'py>,
    space: &Space,
    shapes: ShapeArrays<'py>,
) -> PyResult<Vec<Vec<Drawn<'py>>>> {
    let shapes = shapes.view()?;
    let draw = |row| {
        space::admit(&*space.0, shapes.vertices().get(row), row).or_raise()?;
        let reading = globe::read(shapes.get(row), row).or_raise()?;
        let paths = reading.paths().into_iter().map(|path| {
            let drawings = globe::flatten(&path).into_iter();
            let arrays = drawings.map(|drawing| drawing.into_flattened().into_pyarray(py));
            (path.kind as u8, arrays.collect())
        });
        Ok(paths.collect())
    };
    (0..shapes.len()).map(draw).collect()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Figures>()?;
    module.add_function(wrap_pyfunction!(flatten, module)?)
}
