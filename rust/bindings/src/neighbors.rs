//! The tree that finds neighbours among balls, for a query or for a model.

use ball_hausdorff_core::neighbors::{self, Quotas};
use numpy::PyReadwriteArray2;
use pyo3::prelude::*;

use crate::balls::Sites;
use crate::input::{Codes, Offsets, Vector};
use crate::output::Array;
use crate::runtime::Job;

/// The core's `Lists`, as a tuple.
pub type Lists = (Array<usize>, Array, Array<isize>);

pub fn lists(found: neighbors::Lists) -> Lists {
    (
        Array(found.counts),
        Array(found.distances),
        Array(found.rows),
    )
}

#[pyclass(frozen, module = "ball_hausdorff._core")]
pub struct Tree(neighbors::Tree);

#[pymethods]
impl Tree {
    #[new]
    fn new(sites: &Sites, weight: f64, sources: Option<Codes<'_>>, job: Job) -> PyResult<Self> {
        let sources = sources.as_deref();
        job.run(|control| neighbors::Tree::new(&sites.0, weight, sources, control))
            .map(Self)
    }

    fn count_within(&self, y: &Sites, radii: Vector<'_>, job: Job) -> PyResult<Array<usize>> {
        let radii = &*radii;
        job.run(|control| self.0.count_within(&y.0, radii, control))
            .map(Array)
    }

    fn nearest(
        &self,
        y: &Sites,
        counts: Offsets<'_>,
        radii: Vector<'_>,
        job: Job,
    ) -> PyResult<Lists> {
        let counts = counts.to_vec();
        let radii = &*radii;
        job.run(|control| self.0.nearest(&y.0, counts, radii, control))
            .map(lists)
    }

    fn rows(&self) -> Array<i32> {
        Array(self.0.rows().iter().map(|&row| row as i32).collect())
    }

    fn maximin_order(&self, job: Job) -> PyResult<Array<i32>> {
        job.run(|control| self.0.maximin_order(control)).map(Array)
    }

    fn condition(
        &self,
        sites: &Sites,
        sources: Codes<'_>,
        ranks: Option<[Vector<'_, u32>; 2]>,
        quotas: (usize, usize, Codes<'_>),
        mut out: PyReadwriteArray2<'_, i32>,
        job: Job,
    ) -> PyResult<()> {
        let sources = &*sources;
        let ranks = ranks.as_ref().map(|[rows, own]| [&**rows, own]);
        let quotas = Quotas {
            own: quotas.0,
            others: quotas.1,
            companions: &quotas.2,
        };
        let out = out.as_slice_mut()?;
        job.run(|control| {
            self.0
                .condition(&sites.0, sources, ranks, quotas, out, control)
        })
    }
}
