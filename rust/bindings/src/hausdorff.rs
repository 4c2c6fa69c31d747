//! Hausdorff distances, and the caps that need whole shapes.

use ball_hausdorff_core::base::error::require;
use ball_hausdorff_core::base::matrix::Layout;
use ball_hausdorff_core::enclose::{self, VertexSets, large_cap};
use ball_hausdorff_core::hausdorff::{Figure, PointSet, Set, try_rows};
use ball_hausdorff_core::shapes::Shapes;
use ball_hausdorff_core::{Control, Error, Result};
use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::balls::Space;
use crate::output::{Output, layout};
use crate::runtime::{Job, OrRaise};

/// Python's `Shapes`: coordinates, row offsets, path lengths and path kinds.
#[derive(FromPyObject)]
pub struct ShapeArrays<'py>(
    PyReadonlyArray2<'py, f64>,
    PyReadonlyArray1<'py, usize>,
    PyReadonlyArray1<'py, usize>,
    PyReadonlyArray1<'py, u8>,
);

impl ShapeArrays<'_> {
    fn vertices(&self, dimension: usize) -> PyResult<VertexSets<'_>> {
        VertexSets::new(self.0.as_slice()?, self.1.as_slice()?, dimension).or_raise()
    }

    /// The core's view of two-dimensional shapes.
    pub fn view(&self) -> PyResult<Shapes<'_>> {
        Shapes::new(self.vertices(2)?, self.2.as_slice()?, self.3.as_slice()?).or_raise()
    }

    /// `work(row)` for each row, once `space` has accepted its vertices.
    fn map<T: Send>(
        &self,
        space: &Space,
        job: &Job,
        work: impl Fn(usize, &Control) -> Result<T> + Sync,
    ) -> PyResult<Vec<T>> {
        let sets = self.vertices(space.0.dimension())?;
        job.run(self.0.py(), |control| {
            try_rows(sets.len(), control, |row| {
                match enclose::refusal(&*space.0, sets.get(row)) {
                    Some(problem) => Err(Error::Row { row, problem }),
                    None => work(row, control),
                }
            })
        })
    }
}

enum Sets {
    Planar(Vec<Figure<2>>),
    Spherical(Vec<Figure<3>>),
    Finite(Vec<PointSet>),
}

/// Geometries, each indexed for the Hausdorff distance.
#[pyclass(frozen, module = "ball_hausdorff._core")]
struct Figures(Sets);

#[pymethods]
impl Figures {
    #[staticmethod]
    fn planar(
        space: &Space,
        shapes: ShapeArrays<'_>,
        filled: bool,
        largest: f64,
        job: Job,
    ) -> PyResult<Self> {
        let view = shapes.view()?;
        let figures = shapes.map(space, &job, |row, control| {
            Figure::planar(view.get(row), filled, largest, control)
        });
        figures.map(Sets::Planar).map(Self)
    }

    #[staticmethod]
    fn spherical(
        space: &Space,
        shapes: ShapeArrays<'_>,
        filled: bool,
        radius: f64,
        job: Job,
    ) -> PyResult<Self> {
        let view = shapes.view()?;
        let figures = shapes.map(space, &job, |row, control| {
            Figure::spherical(view.get(row), row, filled, radius, control)
        });
        figures.map(Sets::Spherical).map(Self)
    }

    #[staticmethod]
    fn finite(space: &Space, shapes: ShapeArrays<'_>, job: Job) -> PyResult<Self> {
        let vertices = shapes.vertices(space.0.dimension())?;
        let sets = shapes.map(space, &job, |row, control| {
            PointSet::new(space.0.clone(), vertices.get(row), control)
        });
        sets.map(Sets::Finite).map(Self)
    }

    /// Fills `out` with the distance to each of `other`, or else among these.
    fn pairwise(
        &self,
        other: Option<&Self>,
        condensed: bool,
        out: Output<'_>,
        job: Job,
    ) -> PyResult<()> {
        let task = if other.is_some() {
            Task::Between
        } else {
            Task::Among { condensed }
        };
        self.fill(other.unwrap_or(self), task, out, &job)
    }

    /// Fills `out` row by row. A side with one row is repeated.
    fn paired(&self, other: &Self, one_way: bool, out: Output<'_>, job: Job) -> PyResult<()> {
        self.fill(other, Task::Paired { one_way }, out, &job)
    }
}

#[derive(Clone, Copy)]
enum Task {
    Between,
    Among { condensed: bool },
    Paired { one_way: bool },
}

impl Figures {
    fn fill(&self, other: &Self, task: Task, out: Output<'_>, job: &Job) -> PyResult<()> {
        match (&self.0, &other.0) {
            (Sets::Planar(x), Sets::Planar(y)) => fill(x, y, task, out, job),
            (Sets::Spherical(x), Sets::Spherical(y)) => fill(x, y, task, out, job),
            (Sets::Finite(x), Sets::Finite(y)) => fill(x, y, task, out, job),
            _ => require(false, "the two inputs lie in different spaces").or_raise(),
        }
    }
}

fn fill<S: Set>(x: &[S], y: &[S], task: Task, mut out: Output<'_>, job: &Job) -> PyResult<()> {
    let (n, m) = (x.len(), y.len());
    let (layout, size) = match task {
        Task::Among { condensed: false } => (Layout::Mirrored(n), n * n),
        Task::Among { condensed: true } => (layout(n, n, true), n * n / 2),
        Task::Between => (layout(n, m, false), n * m),
        Task::Paired { .. } => {
            require(n == m || n == 1 || m == 1, "the lengths differ").or_raise()?;
            let rows = if n == 1 { m } else { n };
            (layout(1, rows, false), rows)
        }
    };
    // A pair takes from a microsecond to seconds, so a small job is shared finely.
    let grain = (size / 1024).clamp(1, 256);
    out.fill(job, layout, grain, |control, row, start, run| {
        for (at, slot) in (start..).zip(run) {
            *slot = match task {
                Task::Paired { one_way } => x[at % n].hausdorff(&y[at % m], one_way, control)?,
                _ => x[row].hausdorff(&y[at], false, control)?,
            };
        }
        Ok(())
    })
}

/// The centre in degrees and the radius in radians of each shape's smallest cap.
#[pyfunction]
fn large_caps(space: &Space, shapes: ShapeArrays<'_>, job: Job) -> PyResult<Vec<([f64; 2], f64)>> {
    let view = shapes.view()?;
    shapes.map(space, &job, |row, control| {
        large_cap(view.get(row), row, control)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Figures>()?;
    module.add_function(wrap_pyfunction!(large_caps, module)?)
}
