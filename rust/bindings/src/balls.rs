//! Spaces, enclosing balls and the ball-Hausdorff distance.

use std::sync::Arc;

use ball_hausdorff_core::base::matrix::CHEAP_GRAIN;
use ball_hausdorff_core::shapes::VertexSets;
use ball_hausdorff_core::{balls, distance, sites, space};
use pyo3::prelude::*;

use crate::hausdorff::Paths;
use crate::input::{Matrix, Offsets, Vector};
use crate::output::{Array, Output, named_pairing};
use crate::runtime::{Job, OrRaise};

/// Centres and radii.
#[derive(FromPyObject)]
struct Balls<'py>(Matrix<'py>, Vector<'py>);

impl Balls<'_> {
    fn view(&self) -> balls::Balls<'_> {
        let Self(centers, radii) = self;
        balls::Balls {
            centers: centers[..].into(),
            radii: radii[..].into(),
        }
    }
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

    /// Centres, radii, and the rows that need their shapes; see `balls::of_vertices`.
    fn enclose(
        &self,
        coordinates: Matrix<'_>,
        offsets: Offsets<'_>,
        job: Job,
    ) -> PyResult<(Array, Array, Vec<usize>)> {
        let sets = VertexSets::new(&coordinates, &offsets, self.0.dimension()).or_raise()?;
        let is_brief = coordinates.len() <= balls::GRAIN;
        let (found, unsettled) = job.run_here_if(is_brief, |control| {
            balls::of_vertices(&*self.0, sets, control)
        })?;
        Ok((
            Array(found.centers.into()),
            Array(found.radii.into()),
            unsettled,
        ))
    }

    /// Centres and radii; see `balls::of_shapes`.
    fn enclose_shapes(&self, shapes: Paths<'_>, job: Job) -> PyResult<(Array, Array)> {
        let shapes = shapes.view()?;
        let found = job.run(|control| balls::of_shapes(&*self.0, &shapes, control))?;
        Ok((Array(found.centers.into()), Array(found.radii.into())))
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
        let x = x.view();
        let y = y.view();
        let pairing = named_pairing(pairing)?;
        out.run(&job, CHEAP_GRAIN, |out, control| {
            distance::bh_of_balls(&self.0, &x, &y, pairing, out, control)
        })
    }

    /// Raises `RowError` for the first point that is not in the space.
    fn check(&self, points: Matrix<'_>) -> PyResult<()> {
        for (row, point) in points.chunks_exact(self.0.dimension()).enumerate() {
            space::admit(&*self.0, point, row).or_raise()?;
        }
        Ok(())
    }
}

#[pyclass(frozen, module = "ball_hausdorff._core")]
pub struct Sites(pub sites::Sites);

#[pymethods]
impl Sites {
    /// `sets` are the weights and the offsets of `Sites::in_sets`.
    #[new]
    #[pyo3(signature = (space, centers, radii, sets=None, labels=None))]
    fn new(
        py: Python<'_>,
        space: &Space,
        centers: Matrix<'_>,
        radii: Vector<'_>,
        sets: Option<(Vector<'_>, Offsets<'_>)>,
        labels: Option<Matrix<'_>>,
    ) -> PyResult<Self> {
        let centers = &*centers;
        let radii = &*radii;
        let labels = labels.as_deref().unwrap_or_default();
        let mut sites = py
            .detach(|| sites::Sites::new(space.0.clone(), centers, radii, labels))
            .or_raise()?;
        if let Some((weights, offsets)) = sets {
            sites = sites
                .in_sets(weights.to_vec(), offsets.to_vec())
                .or_raise()?;
        }
        Ok(Self(sites))
    }
}
