//! Kernels and their matrices.

use std::sync::Arc;

use ball_hausdorff_core::base::error::require;
use ball_hausdorff_core::base::matrix::{CHEAP_GRAIN, Layout, RUN};
use ball_hausdorff_core::base::pairs::Pairs;
use ball_hausdorff_core::base::simd;
use ball_hausdorff_core::covariance::means::{self, Span};
use ball_hausdorff_core::covariance::{self, AveragedMatern, BlockAverage, Lag, Profile, Radial};
use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray3, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rayon::prelude::*;

use crate::balls::Sites;
use crate::hausdorff::ShapeArrays;
use crate::output::{Output, layout};
use crate::runtime::{Job, OrRaise};

type Values<'py> = PyReadonlyArray1<'py, f64>;

/// Sites, their weights and their groups' offsets.
#[derive(FromPyObject)]
struct Means<'py>(Bound<'py, Sites>, Values<'py>, PyReadonlyArray1<'py, usize>);

impl Means<'_> {
    fn view(&self) -> PyResult<means::Means<'_>> {
        means::Means::new(&self.0.get().0, self.1.as_slice()?, self.2.as_slice()?).or_raise()
    }
}

fn radial(name: &str, scale: f64, nu: f64, weight: f64) -> PyResult<Radial> {
    let (lag, profile) = match name {
        "Exponential" => (Lag::Plain, Profile::Exponential),
        "PoweredExponential" => (Lag::Plain, Profile::Powered(nu)),
        "Matern" => (Lag::Root, Profile::matern(nu)),
        "SmoothMatern" => (Lag::Smooth, Profile::matern(nu)),
        _ => return Err(PyValueError::new_err(format!("there is no kernel {name}"))),
    };
    Ok(Radial {
        lag,
        profile,
        scale,
        weight,
    })
}

/// A correlation function whose parameters Python has checked.
#[pyclass(frozen, module = "ball_hausdorff._core")]
pub struct Kernel(pub Arc<dyn covariance::Kernel>);

#[pymethods]
impl Kernel {
    #[new]
    fn new(name: &str, scale: f64, nu: f64, weight: f64) -> PyResult<Self> {
        Ok(Self(match name {
            "AveragedMatern" => Arc::new(AveragedMatern::new(scale, nu)),
            _ => Arc::new(radial(name, scale, nu, weight)?),
        }))
    }

    /// The mean of this kernel over `points` samples in each set.
    fn averaged(&self, points: usize) -> Self {
        Self(Arc::new(BlockAverage {
            inner: self.0.clone(),
            points,
        }))
    }

    /// Fills `out` with `variance · sds[0][i] · sds[1][j]` times the correlation.
    fn matrix(
        &self,
        x: &Sites,
        y: &Sites,
        scaling: (f64, Option<[Values<'_>; 2]>),
        condensed: bool,
        mut out: Output<'_>,
        job: Job,
    ) -> PyResult<()> {
        let is_square = std::ptr::eq(x, y) && !condensed;
        let (kernel, x, y, variance) = (&*self.0, &x.0, &y.0, scaling.0);
        x.require_like(y)
            .and(kernel.require_fit(x))
            .and(kernel.require_fit(y))
            .or_raise()?;
        let sds = match &scaling.1 {
            Some([left, right]) => Some((left.as_slice()?, right.as_slice()?)),
            None => None,
        };
        let fits = sds.is_none_or(|(left, right)| (left.len(), right.len()) == (x.len(), y.len()));
        require(fits, "each row needs one sd").or_raise()?;
        let layout = match kernel.cost() {
            2.. if is_square => Layout::Mirrored(x.len()),
            _ => layout(x.len(), y.len(), condensed),
        };
        out.fill(&job, layout, self.grain(), |_, row, column, run| {
            kernel.evaluate(
                x.space(),
                &Pairs::fan(x.from(row), y.from(column)),
                run,
                None,
            );
            if let Some((left, right)) = sds {
                let own = left[row];
                simd::zip(run, &right[column..], move |rho, other| {
                    variance * (own * other) * rho
                });
            } else if variance != 1.0 {
                simd::map(run, move |rho| variance * rho);
            }
            Ok(())
        })
    }

    /// Fills `out` with each site's correlation with itself.
    fn diagonal(&self, x: &Sites, mut out: Output<'_>, job: Job) -> PyResult<()> {
        let (kernel, x) = (&*self.0, &x.0);
        kernel.require_fit(x).or_raise()?;
        out.fill(
            &job,
            layout(1, x.len(), false),
            self.grain(),
            |_, _, at, run| {
                kernel.evaluate(x.space(), &Pairs::zip(x.from(at), x.from(at)), run, None);
                Ok(())
            },
        )
    }

    /// See `means::gradients`.
    fn gradients(
        &self,
        x: &Sites,
        wanted: (bool, bool),
        mut out: PyReadwriteArray3<'_, f64>,
        job: Job,
    ) -> PyResult<()> {
        let (py, out) = (out.py(), out.as_slice_mut()?);
        job.run(py, |control| {
            means::gradients(&*self.0, &x.0, wanted.into(), out, control)
        })
    }

    /// See `means::between_means`.
    fn between_means(
        &self,
        x: Means<'_>,
        y: Means<'_>,
        span: &str,
        wanted: Option<(bool, bool)>,
        mut out: PyReadwriteArray3<'_, f64>,
        job: Job,
    ) -> PyResult<()> {
        let span = match span {
            "full" => Span::Full,
            "symmetric" => Span::Symmetric,
            "diagonal" => Span::Diagonal,
            _ => return Err(PyValueError::new_err(format!("there is no span {span}"))),
        };
        let (py, out, x, y) = (out.py(), out.as_slice_mut()?, x.view()?, y.view()?);
        job.run(py, |control| {
            means::between_means(
                &*self.0,
                [&x, &y],
                span,
                wanted.map(Into::into),
                out,
                control,
            )
        })
    }
}

impl Kernel {
    /// Tasks of similar length, but with runs long enough to fill the vectors.
    fn grain(&self) -> usize {
        // In exponentials: about a tenth of a second, so that Ctrl-C is prompt.
        const LONGEST_TASK: usize = 1 << 26;
        let cost = self.0.cost();
        (CHEAP_GRAIN / cost.pow(2))
            .max(RUN.min(LONGEST_TASK / cost))
            .max(1)
    }
}

/// Fills `out` with the named kernel's correlation at each distance.
#[pyfunction]
fn correlate(
    name: &str,
    scale: f64,
    nu: f64,
    distances: Values<'_>,
    mut out: Output<'_>,
    job: Job,
) -> PyResult<()> {
    let (kernel, distances) = (radial(name, scale, nu, 1.0)?, distances.as_slice()?);
    out.fill(
        &job,
        layout(1, distances.len(), false),
        CHEAP_GRAIN,
        |_, _, at, run| {
            run.copy_from_slice(&distances[at..][..run.len()]);
            kernel.correlate(run, None);
            Ok(())
        },
    )
}

/// Fills each row of `out` with sample points of that shape.
#[pyfunction]
fn sample(
    shapes: ShapeArrays<'_>,
    centers: PyReadonlyArray2<'_, f64>,
    spherical: bool,
    shifts: [f64; 3],
    mut out: PyReadwriteArray3<'_, f64>,
    job: Job,
) -> PyResult<()> {
    let (py, points, shapes) = (out.py(), out.shape()[1], shapes.view()?);
    let (centers, out) = (
        centers.as_slice()?.as_chunks().0,
        out.as_slice_mut()?.as_chunks_mut().0,
    );
    job.run(py, |control| {
        require(
            centers.len() == shapes.len() && points > 0,
            "each shape needs a centre",
        )?;
        (out.par_chunks_mut(points).zip(centers).enumerate()).try_for_each(
            |(row, (out, &center))| {
                ball_hausdorff_core::covariance::sample::sample(
                    shapes.get(row),
                    center,
                    spherical,
                    shifts,
                    out,
                );
                control.advance(1);
                control.check()
            },
        )
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Kernel>()?;
    module.add_function(wrap_pyfunction!(sample, module)?)?;
    module.add_function(wrap_pyfunction!(correlate, module)?)
}
