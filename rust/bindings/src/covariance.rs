//! Correlations, their matrices, and the parts of shapes that they are averaged over.

use ball_hausdorff_core::covariance::{self, Part, Pieces};
use numpy::PyReadwriteArrayDyn;
use pyo3::prelude::*;

use crate::balls::Sites;
use crate::hausdorff::Paths;
use crate::input::{Codes, Matrix, Offsets, Vector};
use crate::output::{Array, Output};
use crate::runtime::{Job, OrRaise};

#[pyclass(frozen, module = "ball_hausdorff._core")]
pub struct Correlation(covariance::Correlation);

#[pymethods]
impl Correlation {
    #[new]
    fn new(
        name: &str,
        values: Vec<(String, f64)>,
        wanted: Vec<String>,
        is_mean: bool,
        is_separate: bool,
    ) -> PyResult<Self> {
        let mut correlation = covariance::Correlation::new(name, &values, &wanted).or_raise()?;
        correlation.is_mean = is_mean;
        correlation.is_separate = is_separate;
        Ok(Self(correlation))
    }

    fn with_series(
        &self,
        starts: Offsets<'_>,
        periods: Matrix<'_>,
        weights: Vector<'_>,
        job: Job,
    ) -> PyResult<Self> {
        let starts = starts.to_vec();
        let periods = periods.as_chunks().0;
        let weights = &*weights;
        job.run(|_| self.0.with_series(starts, periods, weights))
            .map(Self)
    }

    /// Fills `out` with the matrix of the correlation, and then with that of each derivative.
    fn matrices(&self, x: &Sites, mut out: PyReadwriteArrayDyn<'_, f64>, job: Job) -> PyResult<()> {
        let out = out.as_slice_mut()?;
        job.run(|control| covariance::derivatives(&self.0, &x.0, out, control))
    }

    fn variances(&self, x: &Sites, job: Job) -> PyResult<Array> {
        job.run(|control| covariance::variances(&self.0, &x.0, control))
            .map(Array)
    }
}

/// The core's `Field`, as a tuple.
#[derive(FromPyObject)]
pub struct Field<'py>(
    Vec<(Bound<'py, Correlation>, Bound<'py, Sites>, Vec<f64>)>,
    Codes<'py>,
    Vector<'py>,
);

impl Field<'_> {
    pub fn view(&self) -> covariance::Field<'_> {
        let Self(terms, sources, noise) = self;
        let terms = terms
            .iter()
            .map(|(correlation, sites, loadings)| covariance::Term {
                correlation: &correlation.get().0,
                sites: &sites.get().0,
                loadings,
            });
        covariance::Field {
            terms: terms.collect(),
            sources,
            noise,
            overlap: covariance::Overlap::default(),
        }
    }
}

/// The core's `Summand`, as a tuple.
type Summand<'py> = (
    Bound<'py, Correlation>,
    [Bound<'py, Sites>; 2],
    f64,
    Option<[Vector<'py>; 2]>,
);

/// Fills `out`; see `covariance::matrix`.
#[pyfunction]
pub fn covariances(
    terms: Vec<Summand<'_>>,
    condensed: bool,
    mut out: Output<'_>,
    job: Job,
) -> PyResult<()> {
    let terms = terms.iter().map(
        |(correlation, sites, variance, loadings)| covariance::Summand {
            correlation: &correlation.get().0,
            sites: sites.each_ref().map(|side| &side.get().0),
            variance: *variance,
            loadings: loadings.as_ref().map(|[left, right]| [&**left, right]),
        },
    );
    let terms = Vec::from_iter(terms);
    out.run(&job, 0, |out, control| {
        covariance::matrix(&terms, condensed, out, control)
    })
}

#[pyfunction]
pub fn correlate(
    name: &str,
    scale: f64,
    nu: f64,
    distances: Vector<'_>,
    mut out: PyReadwriteArrayDyn<'_, f64>,
    job: Job,
) -> PyResult<()> {
    let distances = &*distances;
    let out = out.as_slice_mut()?;
    job.run(|control| covariance::correlate(name, scale, nu, distances, out, control))
}

#[pyfunction]
pub fn sample(
    shapes: Paths<'_>,
    centers: Matrix<'_>,
    spherical: bool,
    shifts: [f64; 3],
    mut out: PyReadwriteArrayDyn<'_, f64>,
    job: Job,
) -> PyResult<()> {
    let shapes = shapes.view()?;
    let centers = centers.as_chunks().0;
    let out = out.as_slice_mut()?.as_chunks_mut().0;
    job.run(|control| covariance::sample(&shapes, centers, spherical, shifts, out, control))
}

/// The core's `Tolerance`, as a tuple.
#[derive(FromPyObject)]
pub struct Tolerance<'py>(Vector<'py>, Vector<'py>, f64);

impl Tolerance<'_> {
    fn view(&self) -> covariance::Tolerance<'_> {
        let Self(sizes, shares, line) = self;
        covariance::Tolerance {
            sizes,
            shares,
            line: *line,
        }
    }
}

/// How many parts each row has, and the fields of each `Part`, end to end.
type Parts = (Array<isize>, Array);

fn flatten(rows: &[Vec<Part>]) -> Parts {
    let counts = rows.iter().map(|parts| parts.len() as isize);
    let fields = (rows.iter().flatten())
        .flat_map(|p| [p.center[0], p.center[1], p.radius, p.weight, p.misfit]);
    (Array(counts.collect()), Array(fields.collect()))
}

#[pyfunction]
pub fn split(
    shapes: Paths<'_>,
    centers: Matrix<'_>,
    sphere: Option<f64>,
    tolerance: Tolerance<'_>,
    job: Job,
) -> PyResult<Parts> {
    let shapes = shapes.view()?;
    let centers = centers.as_chunks().0;
    let tolerance = tolerance.view();
    let parts =
        job.run(|control| covariance::split(&shapes, centers, sphere, tolerance, control))?;
    Ok(flatten(&parts))
}

#[pyfunction]
pub fn group(
    pieces: (Matrix<'_>, Vector<'_>, Vector<'_>, Offsets<'_>),
    centers: Matrix<'_>,
    sphere: Option<f64>,
    tolerance: Tolerance<'_>,
    job: Job,
) -> PyResult<(Parts, Array<isize>)> {
    let pieces = Pieces {
        centers: pieces.0.as_chunks().0,
        radii: &pieces.1,
        weights: &pieces.2,
        offsets: &pieces.3,
    };
    let centers = centers.as_chunks().0;
    let tolerance = tolerance.view();
    let (parts, homes) =
        job.run(|control| covariance::group(pieces, centers, sphere, tolerance, control))?;
    Ok((flatten(&parts), Array(homes)))
}
