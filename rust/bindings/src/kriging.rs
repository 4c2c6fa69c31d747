//! Kriging in tiles.

use ball_hausdorff_core::covariance;
use ball_hausdorff_core::kriging::{self, Kriged};
use pyo3::prelude::*;

use crate::covariance::Field;
use crate::input::{Codes, Matrix, Offsets, Vector};
use crate::output::Array;
use crate::runtime::Job;

/// The core's `Quota`, as a tuple.
type Quota<'py> = (
    Offsets<'py>,
    Offsets<'py>,
    Vec<f64>,
    usize,
    usize,
    usize,
    usize,
);

/// The core's `Overlap`, as a tuple.
type Overlap<'py> = (Codes<'py>, Vector<'py>);

fn overlapping<'a>(field: &'a Field<'_>, overlap: &'a Overlap<'_>) -> covariance::Field<'a> {
    let (means, covariances) = overlap;
    covariance::Field {
        overlap: covariance::Overlap { means, covariances },
        ..field.view()
    }
}

#[pyclass(frozen, module = "ball_hausdorff._core")]
pub struct Tiling(kriging::Tiling);

#[pymethods]
impl Tiling {
    #[new]
    fn new(sites: Matrix<'_>, quotas: Vec<Quota<'_>>, job: Job) -> PyResult<Self> {
        let sites = &*sites;
        let quotas = quotas.iter().map(
            |(rows, companions, scales, nearest, spread, deep, capacity)| kriging::Quota {
                rows,
                companions,
                scales,
                nearest: *nearest,
                spread: *spread,
                deep: *deep,
                capacity: *capacity,
            },
        );
        let quotas = Vec::from_iter(quotas);
        job.run(|_| kriging::Tiling::new(sites, &quotas)).map(Self)
    }

    fn tiles(&self, targets: Matrix<'_>, job: Job) -> PyResult<Tiles> {
        let targets = &*targets;
        job.run(|control| self.0.tiles(targets, control)).map(Tiles)
    }

    fn homes(&self, targets: Matrix<'_>, job: Job) -> PyResult<(Array<isize>, Array)> {
        let targets = &*targets;
        let (numbers, sides) = job.run(|control| self.0.homes(targets, control))?;
        Ok((Array(numbers), Array(sides)))
    }
}

/// The tiles that hold some targets.
#[pyclass(frozen, module = "ball_hausdorff._core")]
pub struct Tiles(Vec<kriging::Tile>);

#[pymethods]
impl Tiles {
    /// Each tile's members, its targets, and its weights in them.
    fn each(&self) -> Vec<(Array<isize>, Array<isize>, Array)> {
        let signed = |rows: &[u32]| Array(rows.iter().map(|&row| row as isize).collect());
        let arrays = |tile: &kriging::Tile| {
            let weights = Array(tile.weights.clone());
            (signed(&tile.members), signed(&tile.targets), weights)
        };
        self.0.iter().map(arrays).collect()
    }

    fn krige(
        &self,
        field: Field<'_>,
        overlap: Overlap<'_>,
        data: Matrix<'_>,
        targets: Field<'_>,
        job: Job,
    ) -> PyResult<(Array, Array)> {
        let field = overlapping(&field, &overlap);
        let data = &*data;
        let targets = targets.view();
        job.run(|control| kriging::krige(&self.0, &field, data, &targets, control))
            .map(arrays)
    }

    /// `means` are the starts and the shares.
    fn krige_pieces(
        &self,
        field: Field<'_>,
        overlap: Overlap<'_>,
        data: Matrix<'_>,
        pieces: Field<'_>,
        means: (Offsets<'_>, Vector<'_>),
        job: Job,
    ) -> PyResult<(Array, Array)> {
        let field = overlapping(&field, &overlap);
        let data = &*data;
        let pieces = pieces.view();
        let starts = &*means.0;
        let shares = &*means.1;
        job.run(|control| {
            kriging::krige_pieces(&self.0, &field, data, &pieces, starts, shares, control)
        })
        .map(arrays)
    }
}

/// All the sites, factorised.
#[pyclass(frozen, module = "ball_hausdorff._core")]
pub struct Neighborhood(kriging::Neighborhood);

#[pymethods]
impl Neighborhood {
    #[new]
    fn new(field: Field<'_>, job: Job) -> PyResult<Self> {
        let field = field.view();
        job.run(|control| kriging::Neighborhood::whole(&field, control))
            .map(Self)
    }

    fn krige(
        &self,
        field: Field<'_>,
        data: Matrix<'_>,
        targets: Field<'_>,
        job: Job,
    ) -> PyResult<(Array, Array)> {
        let field = field.view();
        let data = &*data;
        let targets = targets.view();
        job.run(|control| self.0.krige(&field, data, &targets, control))
            .map(arrays)
    }
}

fn arrays(kriged: Kriged) -> (Array, Array) {
    (Array(kriged.columns), Array(kriged.variances))
}
