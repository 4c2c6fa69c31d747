//! Spaces, enclosing balls and the ball-Hausdorff distance.

use std::sync::Arc;

use ball_hausdorff_core::base::matrix::CHEAP_GRAIN;
use ball_hausdorff_core::shapes::VertexSets;
use ball_hausdorff_core::{balls, distance, sites, space};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use crate::hausdorff::ShapeArrays;
use crate::input::{Rows, Values};
use crate::output::{Output, named_pairing};
use crate::runtime::{Job, OrRaise};

pub type Vector<'py> = Bound<'py, PyArray1<f64>>;

/// Centres and radii.
#[derive(FromPyObject)]
struct Balls<'py>(Rows<'py>, Values<'py>);

impl Balls<'_> {
    fn view(&self) -> balls::Balls<'_> {
        balls::Balls {
            centers: self.0[..].into(),
            radii: self.1[..].into(),
        }
    }
}

fn arrays<'py>(py: Python<'py>, found: balls::Balls<'_>) -> (Vector<'py>, Vector<'py>) {
    [found.centers, found.radii]
        .map(|values| values.into_owned().into_pyarray(py))
        .into()
}

#[pyclass(frozen, module = "ball_hausdorff._core")]
pub struct Space(pub Arc<dyn space::Space>);

#[pymethods]
impl Space {
    #[new]
    fn new(name: &str, dimension: usize, parameters: Vec<f64>) -> PyResult<Self> {
        space::named(name, dimension, &parameters)
            .map(Self)
            .or_raise()
    }

    /// Flat centres, radii, and the rows that need their shapes; see `balls::of_vertices`.
    fn enclose<'py>(
        &self,
        py: Python<'py>,
        coordinates: Rows<'py>,
        offsets: Values<'py, usize>,
        job: Job,
    ) -> PyResult<(Vector<'py>, Vector<'py>, Vec<usize>)> {
        let sets = VertexSets::new(&coordinates, &offsets, self.0.dimension()).or_raise()?;
        let is_brief = sets.coordinates().len() <= balls::GRAIN;
        let (found, unsettled) = job.run_here_if(is_brief, py, |control| {
            balls::of_vertices(&*self.0, sets, control)
        })?;
        let (centers, radii) = arrays(py, found);
        Ok((centers, radii, unsettled))
    }

    /// Flat centres and radii; see `balls::of_shapes`.
    fn enclose_shapes<'py>(
        &self,
        py: Python<'py>,
        shapes: ShapeArrays<'py>,
        job: Job,
    ) -> PyResult<(Vector<'py>, Vector<'py>)> {
        let shapes = shapes.view()?;
        let found = job.run(py, |control| balls::of_shapes(&*self.0, &shapes, control))?;
        Ok(arrays(py, found))
    }

    /// Fills `out` with bh; see `distance::bh_of_balls`.
    fn bh(
        &self,
        x: Balls<'_>,
        y: Balls<'_>,
        pairing: &str,
        mut out: Output<'_>,
        job: Job,
    ) -> PyResult<()> {
        let (x, y, pairing) = (x.view(), y.view(), named_pairing(pairing)?);
        out.run(&job, CHEAP_GRAIN, |out, control| {
            distance::bh_of_balls(&self.0, &x, &y, pairing, out, control)
        })
    }

    /// Raises `RowError` for the first point that is not in the space.
    fn check(&self, points: Rows<'_>) -> PyResult<()> {
        let points = points.chunks_exact(self.0.dimension());
        (points.enumerate())
            .try_for_each(|(row, point)| space::admit(&*self.0, point, row))
            .or_raise()
    }
}

#[pyclass(frozen, module = "ball_hausdorff._core")]
pub struct Sites(pub sites::Sites);

#[pymethods]
impl Sites {
    #[new]
    fn new(py: Python<'_>, space: &Space, centers: Rows<'_>, radii: Values<'_>) -> PyResult<Self> {
        let (centers, radii) = (&*centers, &*radii);
        let sites = py.detach(|| sites::Sites::new(space.0.clone(), centers, radii));
        sites.map(Self).or_raise()
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Space>()?;
    module.add_class::<Sites>()
}
