//! Fills a matrix in parallel from a function that computes runs of one row.

use rayon::prelude::*;

use crate::base::error::require;
use crate::base::{simd, tiles};
use crate::{Control, Result};

/// The longest run asked for at once. A few of them fit in the L1 cache, so
/// the stages of a formula can be separate loops at almost no cost.
pub const RUN: usize = 512;

/// Entries in a task when each costs about a nanosecond: a huge page of `f64`.
pub const CHEAP_GRAIN: usize = 1 << 18;

/// How entries are arranged in the output.
#[derive(Clone, Copy, Debug)]
pub enum Layout {
    /// Every entry, row by row.
    Full {
        /// The number of rows.
        rows: usize,
        /// The number of columns.
        columns: usize,
    },
    /// The entries above the diagonal of an n × n matrix, in SciPy's order.
    Condensed(usize),
    /// As [`Layout::Full`], but computed down its columns, which suits a few long ones:
    /// [`Entries`] gets a column and the row to start at.
    Tall {
        /// The number of rows.
        rows: usize,
        /// The number of columns.
        columns: usize,
    },
    /// An n × n matrix whose lower triangle is copied from the upper. The copy
    /// costs about as much as a square root.
    Mirrored(usize),
}

impl Layout {
    /// The number of entries stored.
    pub(crate) fn len(self) -> usize {
        match self {
            Self::Full { rows, columns } | Self::Tall { rows, columns } => rows * columns,
            Self::Condensed(n) => n * n.saturating_sub(1) / 2,
            Self::Mirrored(n) => n * n,
        }
    }

    /// The row and column stored at `offset`, and how many entries its row has left.
    fn locate(self, offset: usize) -> (usize, usize, usize) {
        match self {
            Self::Full { columns: n, .. } | Self::Tall { columns: n, .. } | Self::Mirrored(n) => {
                (offset / n, offset % n, n - offset % n)
            }
            Self::Condensed(n) => {
                // Counted from the end, the rows hold 1, 2, 3, ... entries.
                let after = self.len() - 1 - offset;
                let later_rows = ((8 * after + 1).isqrt() - 1) / 2;
                let left = after - later_rows * (later_rows + 1) / 2 + 1;
                (n - 2 - later_rows, n - left, left)
            }
        }
    }
}

/// A type that results are rounded to: `f64` or `f32`.
pub trait Entry: Copy + Default + Send + Sync {
    /// The entry nearest to `value`.
    fn rounded(value: f64) -> Self;

    /// Sets `target`, of at most [`RUN`] entries, to what `compute` writes.
    fn write(target: &mut [Self], compute: impl FnOnce(&mut [f64]) -> Result<()>) -> Result<()>;
}

impl Entry for f64 {
    #[inline(always)]
    fn rounded(value: f64) -> Self {
        value
    }

    fn write(target: &mut [Self], compute: impl FnOnce(&mut [f64]) -> Result<()>) -> Result<()> {
        compute(target)
    }
}

impl Entry for f32 {
    #[inline(always)]
    fn rounded(value: f64) -> Self {
        value as f32
    }

    fn write(target: &mut [Self], compute: impl FnOnce(&mut [f64]) -> Result<()>) -> Result<()> {
        let run = &mut [0.0; RUN][..target.len()];
        compute(run)?;
        simd::dispatch(
            #[inline(always)]
            || {
                for (slot, &value) in target.iter_mut().zip(&*run) {
                    *slot = value as f32;
                }
            },
        );
        Ok(())
    }
}

/// Computes `run.len()` entries of `row`, starting at `column`.
pub type Entries<'a> = dyn Fn(usize, usize, &mut [f64]) -> Result<()> + Sync + 'a;

/// Fills `out` from `entries(row, column, run)`, in tasks of `grain` entries.
///
/// Progress counts entries of `out`; cancellation is noticed between tasks.
///
/// # Errors
/// Those of `entries`, or [`crate::Error::Invalid`] if `out` has the wrong size.
pub fn fill<T: Entry>(
    layout: Layout,
    grain: usize,
    out: &mut [T],
    control: &Control,
    entries: &Entries<'_>,
) -> Result<()> {
    require(out.len() == layout.len(), "the output has the wrong size")?;
    match layout {
        Layout::Mirrored(n) => tiles::fill(n, grain, out, control, entries),
        Layout::Tall { columns, .. } if columns > 0 => {
            let rows = (grain / columns).max(1);
            in_tasks(out, rows * columns, control, |start, chunk| {
                let mut run = [T::default(); RUN];
                for (i, block) in chunk.chunks_mut(RUN * columns).enumerate() {
                    let top = start / columns + i * RUN;
                    let run = &mut run[..block.len() / columns];
                    for column in 0..columns {
                        T::write(run, |run| entries(column, top, run))?;
                        for (row, &value) in block.chunks_exact_mut(columns).zip(&*run) {
                            row[column] = value;
                        }
                    }
                }
                Ok(())
            })
        }
        _ => in_tasks(out, grain, control, |start, chunk| {
            let mut at = 0;
            while at < chunk.len() {
                let (row, column, left) = layout.locate(start + at);
                let end = chunk.len().min(at + left);
                for (i, target) in chunk[at..end].chunks_mut(RUN).enumerate() {
                    T::write(target, |run| entries(row, column + i * RUN, run))?;
                }
                at = end;
            }
            Ok(())
        }),
    }
}

/// Runs `work(offset, chunk)` on chunks of `size` entries. One chunk needs no pool.
fn in_tasks<T: Send>(
    out: &mut [T],
    size: usize,
    control: &Control,
    work: impl Fn(usize, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    let task = |(i, chunk): (usize, &mut [T])| {
        control.check()?;
        work(i * size, chunk).map(|()| control.advance(chunk.len()))
    };
    if out.len() <= size {
        return task((0, out));
    }
    // Unbounded leaves would strand one worker with the costly rows.
    out.par_chunks_mut(size)
        .enumerate()
        .with_max_len(8)
        .try_for_each(task)
}

/// A matrix to fill, in either precision.
pub enum Target<'a> {
    /// As computed.
    Double(&'a mut [f64]),
    /// Rounded.
    Single(&'a mut [f32]),
}

impl Target<'_> {
    /// [`fill`] for this precision.
    pub fn fill(
        self,
        layout: Layout,
        grain: usize,
        control: &Control,
        entries: &Entries<'_>,
    ) -> Result<()> {
        match self {
            Self::Double(out) => fill(layout, grain, out, control, entries),
            Self::Single(out) => fill(layout, grain, out, control, entries),
        }
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        match self {
            Self::Double(out) => out.len(),
            Self::Single(out) => out.len(),
        }
    }

    /// [`in_tasks`] for this precision.
    pub(crate) fn in_tasks(
        self,
        size: usize,
        control: &Control,
        work: impl Fn(usize, Target<'_>) -> Result<()> + Sync,
    ) -> Result<()> {
        match self {
            Self::Double(out) => in_tasks(out, size, control, |at, part| {
                work(at, Target::Double(part))
            }),
            Self::Single(out) => in_tasks(out, size, control, |at, part| {
                work(at, Target::Single(part))
            }),
        }
    }
}

/// Copies the upper triangle of an n × n matrix to the lower.
pub fn mirror<T: Entry>(n: usize, out: &mut [T], control: &Control) -> Result<()> {
    // A band of rows reads whole cache lines of the columns above it.
    const BAND: usize = 16;
    for top in (0..n).step_by(BAND) {
        control.check()?;
        let bottom = n.min(top + BAND);
        for column in 0..bottom {
            for row in top.max(column + 1)..bottom {
                out[row * n + column] = out[column * n + row];
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    fn label(row: usize, column: usize) -> f64 {
        (row * 10_000 + column) as f64
    }

    fn filled(layout: Layout, grain: usize, control: &Control) -> Result<Vec<f64>> {
        let mut out = vec![-1.0; layout.len()];
        fill(layout, grain, &mut out, control, &|row, start, run| {
            for (i, value) in run.iter_mut().enumerate() {
                *value = label(row, start + i);
            }
            Ok(())
        })?;
        Ok(out)
    }

    #[test]
    fn every_layout_matches_nested_loops() {
        let control = Control::default();
        for (n, grain) in [
            (0, 3),
            (1, 3),
            (2, 1),
            (19, 7),
            (19, 999),
            (RUN + 5, 1000),
            (2101, 1 << 18),
        ] {
            let cells = || (0..n).flat_map(|i| (0..n).map(move |j| (i, j)));
            let full = Layout::Full {
                rows: n,
                columns: n,
            };
            let all: Vec<_> = cells().map(|(i, j)| label(i, j)).collect();
            assert_eq!(filled(full, grain, &control), Ok(all));
            let tall = Layout::Tall {
                rows: n,
                columns: n,
            };
            let turned = cells().map(|(i, j)| label(j, i));
            assert_eq!(filled(tall, grain, &control), Ok(turned.collect()));
            let upper = cells().filter(|(i, j)| i < j).map(|(i, j)| label(i, j));
            assert_eq!(
                filled(Layout::Condensed(n), grain, &control),
                Ok(upper.collect())
            );
            let both = cells().map(|(i, j)| label(i.min(j), i.max(j)));
            assert_eq!(
                filled(Layout::Mirrored(n), grain, &control),
                Ok(both.collect())
            );
        }
    }

    #[test]
    fn cancelling_stops_the_fill() {
        let control = Control::default();
        control.cancel();
        assert_eq!(
            filled(Layout::Condensed(9), 4, &control),
            Err(Error::Cancelled)
        );
    }
}
