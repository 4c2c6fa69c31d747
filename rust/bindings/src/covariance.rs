//! Correlations, the places that they are evaluated on, and their matrices.

use ball_hausdorff_core::covariance::{self, Combinations, Part, Pieces, Summand, Tolerance};
use numpy::{IntoPyArray, PyArray1, PyReadwriteArrayDyn};
use pyo3::prelude::*;

use crate::balls::{Space, Vector};
use crate::hausdorff::ShapeArrays;
use crate::input::{Rows, Values};
use crate::output::Output;
use crate::runtime::{Job, OrRaise};

type Offsets<'py> = Values<'py, usize>;

#[pyclass(frozen, module = "ball_hausdorff._core")]
pub struct Places(pub covariance::Places);

#[pymethods]
impl Places {
    #[new]
    fn new(
        space: &Space,
        centers: Rows<'_>,
        radii: Values<'_>,
        sets: Option<(Values<'_>, Offsets<'_>)>,
        labels: Rows<'_>,
    ) -> PyResult<Self> {
        let sets = sets
            .as_ref()
            .map(|(weights, offsets)| (&**weights, &**offsets));
        let py = centers.py();
        let centers = &*centers;
        let radii = &*radii;
        let labels = &*labels;
        let places =
            py.detach(|| covariance::Places::new(space.0.clone(), centers, radii, sets, labels));
        places.map(Self).or_raise()
    }
}

#[pyclass(frozen, module = "ball_hausdorff._core")]
pub struct Correlation(pub covariance::Correlation);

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
        let values: Vec<_> = values
            .iter()
            .map(|(name, value)| (&**name, *value))
            .collect();
        let wanted: Vec<_> = wanted.iter().map(String::as_str).collect();
        let mut made = covariance::Correlation::new(name, &values, &wanted).or_raise()?;
        if is_mean {
            made = made.averaged_in_time();
        }
        Ok(Self(if is_separate { made.separate() } else { made }))
    }

    fn slopes(&self, x: &Places, mut out: PyReadwriteArrayDyn<'_, f64>, job: Job) -> PyResult<()> {
        let py = out.py();
        let out = out.as_slice_mut()?;
        job.run(py, |control| {
            covariance::derivatives(&self.0, &x.0, out, control)
        })
    }

    fn variances<'py>(
        &self,
        py: Python<'py>,
        x: &Places,
        sums: Option<(Offsets<'_>, Offsets<'_>, Values<'_>)>,
        job: Job,
    ) -> PyResult<Vector<'py>> {
        let sums = sums.as_ref().map(|(starts, rows, weights)| Combinations {
            starts,
            rows,
            weights,
        });
        let mut out = vec![0.0; sums.map_or(x.0.len(), |sums| sums.starts.len().saturating_sub(1))];
        job.run(py, |control| {
            covariance::variances(&self.0, &x.0, sums, &mut out, control)
        })?;
        Ok(out.into_pyarray(py))
    }
}

/// The fields of a `Summand`.
#[derive(FromPyObject)]
struct Term<'py>(
    Bound<'py, Correlation>,
    [Bound<'py, Places>; 2],
    f64,
    Option<[Values<'py>; 2]>,
);

impl Term<'_> {
    fn view(&self) -> Summand<'_> {
        Summand {
            correlation: &self.0.get().0,
            places: self.1.each_ref().map(|side| &side.get().0),
            variance: self.2,
            loadings: self.3.as_ref().map(|[left, right]| [&**left, &**right]),
        }
    }
}

#[pyfunction]
fn covariances(
    terms: Vec<Term<'_>>,
    condensed: bool,
    mut out: Output<'_>,
    job: Job,
) -> PyResult<()> {
    let terms: Vec<_> = terms.iter().map(Term::view).collect();
    out.run(&job, 0, |out, control| {
        covariance::matrix(&terms, condensed, out, control)
    })
}

#[pyfunction]
fn correlate(
    name: &str,
    scale: f64,
    nu: f64,
    distances: Values<'_>,
    mut out: PyReadwriteArrayDyn<'_, f64>,
    job: Job,
) -> PyResult<()> {
    let py = out.py();
    let distances = &*distances;
    let out = out.as_slice_mut()?;
    job.run(py, |control| {
        covariance::correlate((name, scale, nu), distances, out, control)
    })
}

#[pyfunction]
fn sample(
    shapes: ShapeArrays<'_>,
    centers: Rows<'_>,
    spherical: bool,
    shifts: [f64; 3],
    mut out: PyReadwriteArrayDyn<'_, f64>,
    job: Job,
) -> PyResult<()> {
    let py = out.py();
    let shapes = shapes.view()?;
    let centers = centers.as_chunks().0;
    let out = out.as_slice_mut()?.as_chunks_mut().0;
    job.run(py, |control| {
        covariance::sample(&shapes, centers, spherical, shifts, out, control)
    })
}

/// The fields of a `Tolerance`.
#[derive(FromPyObject)]
struct ToleranceFields<'py>(Values<'py>, Values<'py>, f64);

impl ToleranceFields<'_> {
    fn view(&self) -> Tolerance<'_> {
        Tolerance {
            sizes: &self.0,
            shares: &self.1,
            line: self.2,
        }
    }
}

type Counts<'py> = Bound<'py, PyArray1<isize>>;

/// How many parts each row has, and the fields of each `Part`, end to end.
fn flatten<'py>(py: Python<'py>, rows: &[Vec<Part>]) -> (Counts<'py>, Vector<'py>) {
    let counts = rows.iter().map(|parts| parts.len() as isize);
    let fields = (rows.iter().flatten())
        .flat_map(|p| [p.center[0], p.center[1], p.radius, p.weight, p.misfit]);
    (
        PyArray1::from_iter(py, counts),
        PyArray1::from_iter(py, fields),
    )
}

#[pyfunction]
fn split<'py>(
    shapes: ShapeArrays<'py>,
    centers: Rows<'py>,
    sphere: Option<f64>,
    tolerance: ToleranceFields<'py>,
    job: Job,
) -> PyResult<(Counts<'py>, Vector<'py>)> {
    let py = centers.py();
    let shapes = shapes.view()?;
    let centers = centers.as_chunks().0;
    let tolerance = tolerance.view();
    let parts = job.run(py, |control| {
        covariance::split(&shapes, centers, sphere, tolerance, control)
    })?;
    Ok(flatten(py, &parts))
}

/// As `split`, and then the number of each piece's part within its row.
#[pyfunction]
fn group<'py>(
    pieces: (Rows<'py>, Values<'py>, Values<'py>, Offsets<'py>),
    centers: Rows<'py>,
    sphere: Option<f64>,
    tolerance: ToleranceFields<'py>,
    job: Job,
) -> PyResult<((Counts<'py>, Vector<'py>), Counts<'py>)> {
    let py = centers.py();
    let pieces = Pieces {
        centers: pieces.0.as_chunks().0,
        radii: &pieces.1,
        weights: &pieces.2,
        offsets: &pieces.3,
    };
    let centers = centers.as_chunks().0;
    let tolerance = tolerance.view();
    let (parts, homes) = job.run(py, |control| {
        covariance::group(pieces, centers, sphere, tolerance, control)
    })?;
    let homes = PyArray1::from_iter(py, homes.into_iter().map(|home| home as isize));
    Ok((flatten(py, &parts), homes))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Places>()?;
    module.add_class::<Correlation>()?;
    module.add_function(wrap_pyfunction!(covariances, module)?)?;
    module.add_function(wrap_pyfunction!(sample, module)?)?;
    module.add_function(wrap_pyfunction!(split, module)?)?;
    module.add_function(wrap_pyfunction!(group, module)?)?;
    module.add_function(wrap_pyfunction!(correlate, module)?)
}
