//! Cancellation and progress, shared between workers and the thread that waits.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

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

    /// The units finished since the last call.
    pub fn take_progress(&self) -> u64 {
        self.done.swap(0, Relaxed)
    }
}
