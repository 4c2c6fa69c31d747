//! Fills a symmetric matrix from tiles that go to both triangles while they are in cache.

use std::marker::PhantomData;

use rayon::prelude::*;

use super::matrix::{Entries, Entry};
use crate::{Control, Result};

/// The rows and columns of the largest tile, which fits in the L2 cache.
const TILE: (usize, usize) = (64, 256);

/// A row of a tile is this much longer, so that its columns do not share cache sets.
const PADDING: usize = 8;

/// Bytes in one streamed write.
const STREAM: usize = 16;

/// A matrix of more bytes than this will not stay in cache, so it is written past it.
const CACHE: usize = 1 << 25;

/// Fills the n × n matrix `out` from the `entries` on and above its diagonal.
pub(super) fn fill<T: Entry>(
    n: usize,
    grain: usize,
    out: &mut [T],
    control: &Control,
    entries: &Entries<'_>,
) -> Result<()> {
    let is_brief = out.len() <= grain;
    // Enough bands to share out, and tiles that are short enough to be cancelled.
    let most = if is_brief {
        n
    } else {
        (n / 16).min(grain.isqrt())
    };
    let height = 1 << most.clamp(1, TILE.0).ilog2();
    let width = (grain / height).clamp(height, TILE.1).min(n.max(height));
    let matrix = Matrix::new(out, n);
    let band = |tile: &mut Vec<f64>, top: usize| {
        let rows = height.min(n - top);
        let stride = width + PADDING;
        tile.resize(height * stride, 0.0);
        let _fence = Fence;
        for left in (top..n).step_by(width) {
            control.check()?;
            let columns = width.min(n - left);
            // The first tile starts with a square on the diagonal.
            let square = if left == top { rows } else { 0 };
            for i in 0..rows {
                let skip = i.min(square);
                for j in 0..skip {
                    tile[i * stride + j] = tile[j * stride + i];
                }
                let run = &mut tile[i * stride..][..columns];
                entries(top + i, left + skip, &mut run[skip..])?;
                // SAFETY: a band alone writes its own rows from its diagonal square on.
                unsafe { matrix.write(top + i, left, run, 1, columns) };
            }
            for j in square..columns {
                // SAFETY: it alone writes its own columns below that square.
                unsafe { matrix.write(left + j, top, &tile[j..], stride, rows) };
            }
            control.advance(rows * (2 * columns - square));
        }
        Ok(())
    };
    // From the last band up, each is the first to touch the fresh pages of its own rows.
    let mut tops = (0..n).step_by(height).rev();
    if is_brief {
        let mut tile = Vec::new();
        return tops.try_for_each(|top| band(&mut tile, top));
    }
    tops.par_bridge().try_for_each_init(Vec::new, band)
}

/// A square matrix whose parts several threads write.
struct Matrix<'a, T> {
    start: *mut T,
    n: usize,
    is_large: bool,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: it borrows the entries exclusively, and `write` leaves callers to keep apart.
unsafe impl<T: Send> Sync for Matrix<'_, T> {}

impl<'a, T: Entry> Matrix<'a, T> {
    fn new(out: &'a mut [T], n: usize) -> Self {
        assert_eq!(out.len(), n * n);
        Self {
            is_large: size_of_val(out) > CACHE,
            start: out.as_mut_ptr(),
            n,
            borrow: PhantomData,
        }
    }

    /// Sets `count` entries of `row`, from `column` on, to every `step`-th of `values`.
    ///
    /// # Safety
    /// Nothing else may touch those entries until this thread has dropped a [`Fence`].
    #[inline(always)]
    unsafe fn write(&self, row: usize, column: usize, values: &[f64], step: usize, count: usize) {
        assert!(row < self.n && column + count <= self.n && (count - 1) * step < values.len());
        // SAFETY: the entries lie within the matrix, and the caller has them to itself.
        let target =
            unsafe { std::slice::from_raw_parts_mut(self.start.add(row * self.n + column), count) };
        // SAFETY: each `at` is below `count`, which the assertion covers.
        let value = |at: usize| T::rounded(unsafe { *values.get_unchecked(at * step) });
        let each = STREAM / size_of::<T>();
        let streams = self.is_large && cfg!(target_arch = "x86_64");
        let head = if streams {
            target.as_ptr().align_offset(STREAM).min(count)
        } else {
            count
        };
        let tail = count - (count - head) % each;
        for part in [0..head, tail..count] {
            for (slot, at) in target[part.clone()].iter_mut().zip(part) {
                *slot = value(at);
            }
        }
        // These bypass the cache, which would first read what they overwrite.
        #[cfg(target_arch = "x86_64")]
        for at in (head..tail).step_by(each) {
            use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_stream_si128};
            let mut part = [T::default(); 4];
            for k in 0..each {
                part[k] = value(at + k);
            }
            // SAFETY: SSE2 is in every x86-64, both sides hold 16 bytes of floats,
            // the target is aligned, and the caller fences.
            unsafe {
                let bits = _mm_loadu_si128(part.as_ptr().cast::<__m128i>());
                _mm_stream_si128(target.as_mut_ptr().add(at).cast::<__m128i>(), bits);
            }
        }
    }
}

/// When dropped, makes this thread's streamed writes visible to the others.
struct Fence;

impl Drop for Fence {
    fn drop(&mut self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: SSE is in every x86-64.
        #[allow(unused_unsafe, reason = "newer compilers know that")]
        unsafe {
            std::arch::x86_64::_mm_sfence();
        }
    }
}
