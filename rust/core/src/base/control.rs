//! Cancellation and progress, shared between workers and the thread that waits.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

use crate::{Error, Result};

/// Workers call [`Control::check`] at least every few milliseconds.
#[derive(Debug, Default)]
pub struct Control {
    cancelled: AtomicBool,
    done: AtomicU64,
}

impl Control {
    /// Asks the workers to stop.
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    /// [`Error::Cancelled`] once [`Control::cancel`] has been called.
    pub fn check(&self) -> Result<()> {
        if self.cancelled.load(Relaxed) {
            Err(Error::Cancelled)
        } else {
            Ok(())
        }
    }

    /// Records finished units of work.
    pub fn advance(&self, units: usize) {
        self.done.fetch_add(units as u64, Relaxed);
    }

    /// `work(row)` for each of `rows` rows, in parallel. Progress counts rows.
    ///
    /// # Errors
    /// That of the first row that fails.
    pub fn each_row<T: Send>(
        &self,
        rows: usize,
        work: impl Fn(usize) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let one = |row| {
            self.check()?;
            work(row).inspect(|_| self.advance(1))
        };
        let results: Vec<_> = (0..rows).into_par_iter().map(one).collect();
        results.into_iter().collect()
    }

    /// The units finished since the last call.
    pub fn take_progress(&self) -> u64 {
        self.done.swap(0, Relaxed)
    }
}
