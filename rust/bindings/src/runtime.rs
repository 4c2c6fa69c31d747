//! Runs core work off the GIL: thread pools, Ctrl-C, progress and errors.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use ball_hausdorff_core::base::simd::Level;
use ball_hausdorff_core::{Control, Error, Result};
use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

pyo3::create_exception!(
    ball_hausdorff._core,
    RowError,
    PyValueError,
    "Holds a row's position and its problem, for Python to add the row's label."
);

/// How often the waiting thread looks for signals and reports progress.
const POLL: Duration = Duration::from_millis(50);

/// Gives core results the matching Python exception.
pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| match error {
            Error::Cancelled => PyKeyboardInterrupt::new_err(()),
            Error::Row { row, problem } => RowError::new_err((row, problem)),
            Error::Invalid(message) => PyValueError::new_err(message),
        })
    }
}

/// Python's `Job`.
pub struct Job<'py> {
    pub py: Python<'py>,
    /// The number of threads, or 0 for all cores.
    workers: usize,
    /// Called with the units of work that are newly done.
    report: Option<Py<PyAny>>,
}

impl<'py> FromPyObject<'_, 'py> for Job<'py> {
    type Error = PyErr;

    fn extract(job: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (workers, report) = job.extract()?;
        Ok(Self {
            py: job.py(),
            workers,
            report,
        })
    }
}

impl Job<'_> {
    /// Runs `work` on a pool. Only this thread can see signals, so it waits.
    pub fn run<T: Send>(&self, work: impl FnOnce(&Control) -> Result<T> + Send) -> PyResult<T> {
        let pool = Pool::take(self.py, self.workers)?;
        let report = &self.report;
        let control = &Control::default();
        let mut interruption = Ok(());
        let outcome = self.py.detach(|| {
            let (sender, receiver) = mpsc::channel();
            pool.threads.in_place_scope(|scope| {
                scope.spawn(move |_| {
                    drop(sender.send(catch_unwind(AssertUnwindSafe(|| work(control)))));
                });
                loop {
                    if let Ok(outcome) = receiver.recv_timeout(POLL) {
                        break outcome;
                    }
                    if interruption.is_ok() {
                        interruption = Python::attach(|py| poll(py, report, control));
                    }
                    if interruption.is_err() {
                        control.cancel();
                    }
                }
            })
        });
        idle_pools(self.py).push(pool);
        interruption?;
        self.finish(control, outcome)
    }

    /// As [`Job::run`], but on this thread if `is_brief`, which saves waking a pool.
    /// Such `work` must not use rayon, whose global pool does not survive a fork.
    pub fn run_here_if<T: Send>(
        &self,
        is_brief: bool,
        work: impl FnOnce(&Control) -> Result<T> + Send,
    ) -> PyResult<T> {
        if !is_brief {
            return self.run(work);
        }
        let control = &Control::default();
        let outcome = self
            .py
            .detach(|| catch_unwind(AssertUnwindSafe(|| work(control))));
        self.finish(control, outcome)
    }

    /// Reports the last progress, and turns a panic or an error into an exception.
    fn finish<T>(&self, control: &Control, outcome: std::thread::Result<Result<T>>) -> PyResult<T> {
        poll(self.py, &self.report, control)?;
        let bug = "internal error in ball-hausdorff; please report it with the input";
        outcome
            .map_err(|_| PyRuntimeError::new_err(bug))?
            .or_raise()
    }
}

/// Raises any signal's exception, and reports progress.
fn poll(py: Python<'_>, report: &Option<Py<PyAny>>, control: &Control) -> PyResult<()> {
    py.check_signals()?;
    if let Some(report) = report {
        report.call1(py, (control.take_progress(),))?;
    }
    Ok(())
}

/// Each call in flight has a pool to itself, so none queues behind another.
struct Pool {
    process: u32,
    workers: usize,
    threads: ThreadPool,
}

impl Pool {
    /// Enough for a few thread counts in turn, without hoarding threads.
    const KEPT: usize = 4;

    fn take(py: Python<'_>, workers: usize) -> PyResult<Self> {
        let process = std::process::id();
        let mut idle = idle_pools(py);
        // A forked child inherits pools without their threads. Dropping one
        // could wait on a lock that a vanished thread holds.
        (idle.extract_if(.., |pool| pool.process != process)).for_each(std::mem::forget);
        if let Some(at) = idle.iter().rposition(|pool| pool.workers == workers) {
            return Ok(idle.remove(at));
        }
        let surplus = idle.len().saturating_sub(Self::KEPT);
        idle.drain(..surplus);
        let threads = ThreadPoolBuilder::new()
            .num_threads(workers)
            .thread_name(|i| format!("ball-hausdorff-{i}"))
            .build()
            .map_err(|error| PyRuntimeError::new_err(format!("{error}; pass fewer workers")))?;
        Ok(Self {
            process,
            workers,
            threads,
        })
    }
}

/// Needs the GIL, as `os.fork` does, so no child inherits this lock held.
fn idle_pools(_py: Python<'_>) -> MutexGuard<'static, Vec<Pool>> {
    static IDLE: Mutex<Vec<Pool>> = Mutex::new(Vec::new());
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The SIMD levels that this processor can run, narrowest first.
#[pyfunction]
pub fn simd_levels() -> Vec<String> {
    Level::available()
        .map(|level| format!("{level:?}"))
        .collect()
}

/// Uses no SIMD level wider than `name` from now on.
#[pyfunction]
pub fn limit_simd(name: &str) -> PyResult<()> {
    let level = Level::available().find(|level| format!("{level:?}") == name);
    let level = level.ok_or_else(|| PyValueError::new_err("not one of simd_levels()"))?;
    level.set_as_ceiling();
    Ok(())
}
