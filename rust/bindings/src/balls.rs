//! Spaces, enclosing balls and the ball-Hausdorff distance.

use std::sync::Arc;

use ball_hausdorff_core::base::error::require;
use ball_hausdorff_core::base::matrix::CHEAP_GRAIN;
use ball_hausdorff_core::base::pairs::Pairs;
use ball_hausdorff_core::enclose::{self, VertexSets};
use ball_hausdorff_core::sites::{self, ball_hausdorff};
use ball_hausdorff_core::{Error, space};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3};
use pyo3::prelude::*;

use crate::output::{Output, layout};
use crate::runtime::{Job, OrRaise};

pub type Vector<'py> = Bound<'py, PyArray1<f64>>;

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

    /// Flat centres and radii of the sets; see `enclose::balls`.
    fn enclose<'py>(
        &self,
        py: Python<'py>,
        coordinates: PyReadonlyArray2<'py, f64>,
        offsets: PyReadonlyArray1<'py, usize>,
        job: Job,
    ) -> PyResult<(Vector<'py>, Vector<'py>)> {
        let sets = VertexSets::new(
            coordinates.as_slice()?,
            offsets.as_slice()?,
            self.0.dimension(),
        );
        let sets = sets.or_raise()?;
        let (centers, radii) = job.run(py, |control| enclose::balls(&*self.0, sets, control))?;
        Ok((centers.into_pyarray(py), radii.into_pyarray(py)))
    }

    /// Raises `RowError` for the first point that is not in the space.
    fn check(&self, points: PyReadonlyArray2<'_, f64>) -> PyResult<()> {
        let points = points.as_slice()?.chunks_exact(self.0.dimension());
        let failure = points.enumerate().find_map(|(row, point)| {
            enclose::refusal(&*self.0, point).map(|problem| Error::Row { row, problem })
        });
        failure.map_or(Ok(()), Err).or_raise()
    }
}

#[pyclass(frozen, module = "ball_hausdorff._core")]
pub struct Sites(pub sites::Sites);

#[pymethods]
impl Sites {
    #[new]
    #[pyo3(signature = (space, centers, radii, samples=None))]
    fn new(
        py: Python<'_>,
        space: &Space,
        centers: PyReadonlyArray2<'_, f64>,
        radii: PyReadonlyArray1<'_, f64>,
        samples: Option<PyReadonlyArray3<'_, f64>>,
    ) -> PyResult<Self> {
        let (centers, radii) = (centers.as_slice()?, radii.as_slice()?);
        let samples = samples
            .as_ref()
            .map_or(Ok(&[][..]), |samples| samples.as_slice())?;
        let sites = py.detach(|| sites::Sites::new(space.0.clone(), centers, radii, samples));
        sites.map(Self).or_raise()
    }
}

/// Fills `out` with bh between each of `x` and each of `y`.
#[pyfunction]
fn pairwise(x: &Sites, y: &Sites, condensed: bool, mut out: Output<'_>, job: Job) -> PyResult<()> {
    let (x, y) = (&x.0, &y.0);
    x.require_like(y).or_raise()?;
    let layout = layout(x.len(), y.len(), condensed);
    out.fill(&job, layout, CHEAP_GRAIN, |_, row, column, run| {
        ball_hausdorff(
            x.space(),
            1.0,
            &Pairs::fan(x.from(row), y.from(column)),
            run,
        );
        Ok(())
    })
}

/// Fills `out` with bh row by row. `x` may have one row, which is repeated.
#[pyfunction]
fn paired(x: &Sites, y: &Sites, mut out: Output<'_>, job: Job) -> PyResult<()> {
    let (x, y) = (&x.0, &y.0);
    x.require_like(y).or_raise()?;
    require(x.len() == 1 || x.len() == y.len(), "the lengths differ").or_raise()?;
    out.fill(
        &job,
        layout(1, y.len(), false),
        CHEAP_GRAIN,
        |_, _, at, run| {
            let pairs = match x.len() {
                1 => Pairs::fan(x.from(0), y.from(at)),
                _ => Pairs::zip(x.from(at), y.from(at)),
            };
            ball_hausdorff(x.space(), 1.0, &pairs, run);
            Ok(())
        },
    )
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Space>()?;
    module.add_class::<Sites>()?;
    module.add_function(wrap_pyfunction!(pairwise, module)?)?;
    module.add_function(wrap_pyfunction!(paired, module)?)
}
