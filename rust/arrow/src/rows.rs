//! Runs of rows in one batch, which any thread may decode.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow_array::{Array, ArrayRef};
use ball_hausdorff_core::{Error, Result};

use crate::flat::{Decoded, Flat, Type};
use crate::{Encoding, binary, native};

/// What it means if Arrow panics: it asserts that an array is laid out as its schema says.
pub const MISMATCH: &str = "the Arrow data do not match their schema";

/// Consecutive rows, which are taken from the front.
#[derive(Clone)]
pub struct Rows {
    batch: ArrayRef,
    /// The batch's geometry column, or the batch itself.
    array: ArrayRef,
    encoding: Encoding,
    range: Range<usize>,
    /// The position of the batch in its stream.
    offset: usize,
}

impl Rows {
    pub(crate) fn new(
        batch: &ArrayRef,
        array: &ArrayRef,
        encoding: Encoding,
        offset: usize,
    ) -> Self {
        Self {
            batch: batch.clone(),
            array: array.clone(),
            encoding,
            range: 0..batch.len(),
            offset,
        }
    }

    /// The number of rows that are left.
    pub fn len(&self) -> usize {
        self.range.len()
    }

    /// Whether no row is left.
    pub fn is_empty(&self) -> bool {
        self.range.is_empty()
    }

    /// The position of the first row, counted from the start of the stream.
    pub(crate) fn position(&self) -> usize {
        self.offset + self.range.start
    }

    /// Takes up to `count` rows as they are.
    pub fn take(&mut self, count: usize) -> Self {
        let start = self.range.start;
        self.range.start += count.min(self.len());
        Self {
            range: start..self.range.start,
            ..self.clone()
        }
    }

    /// Takes rows until they reach `size` rows and vertices.
    ///
    /// # Errors
    /// [`Error::Row`], counted from the start of the stream, for a damaged geometry, and
    /// [`Error::Invalid`] for a [`MISMATCH`].
    pub fn decode(&mut self, size: usize) -> Result<Flat> {
        let mut flat = Flat::default();
        let fill = || {
            while !self.is_empty() && flat.size() < size {
                flat.row(|flat| self.read_first(flat))?;
                self.range.start += 1;
            }
            Ok(())
        };
        let decoded = catch_unwind(AssertUnwindSafe(fill));
        let decoded = decoded.map_err(|_| Error::Invalid(MISMATCH.into()))?;
        let row = self.position();
        decoded
            .map(|()| flat)
            .map_err(|problem| Error::Row { row, problem })
    }

    /// Adds the first row's geometry to `flat`. A null adds nothing.
    fn read_first(&self, flat: &mut Flat) -> Decoded<Type> {
        let array = &self.array;
        let row = self.range.start;
        match self.encoding {
            _ if self.batch.is_null(row) || array.is_null(row) => Ok(Type::Point),
            Encoding::Wkb => binary::read(array, row, flat),
            Encoding::Native(kind) => native::read(array, row, kind, flat).map(|()| kind),
            Encoding::Mixed => native::read_mixed(array, row, flat),
        }
    }
}
