//! Reads GeoArrow columns, native or WKB, as the flat shapes that the core takes.
//!
//! Only X and Y are kept. A null or empty geometry is a row without vertices.

mod binary;
mod flat;
mod native;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayReader, ArrayRef};
use arrow_schema::{ArrowError, Field};
use ball_hausdorff_core::{Error, Result};

pub use flat::{Flat, Type};

/// How a column stores its geometries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// Well-known binary, ISO or extended.
    Wkb,
    /// Nested lists of coordinates, all of one type.
    Native(Type),
    /// A union of native types.
    Mixed,
}

impl Encoding {
    /// The encoding of the extension type `geoarrow.<name>`, if it can be read.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "wkb" => Self::Wkb,
            "point" => Self::Native(Type::Point),
            "linestring" => Self::Native(Type::Line),
            "polygon" => Self::Native(Type::Polygon),
            "multipoint" => Self::Native(Type::MultiPoint),
            "multilinestring" => Self::Native(Type::MultiLine),
            "multipolygon" => Self::Native(Type::MultiPolygon),
            "geometrycollection" => Self::Native(Type::Collection),
            "geometry" => Self::Mixed,
            _ => return None,
        })
    }
}

/// A stream of arrays or tables, of which it holds one batch at a time.
pub struct Stream {
    batches: Box<dyn ArrayReader + Send>,
    /// The batch in hand, and how many of its rows have been read.
    batch: Option<(ArrayRef, usize)>,
    position: usize,
}

impl Stream {
    /// Reads nothing yet.
    pub fn new(batches: Box<dyn ArrayReader + Send>) -> Self {
        Self {
            batches,
            batch: None,
            position: 0,
        }
    }

    /// What each batch holds. A table is a struct.
    pub fn field(&self) -> &Field {
        self.batches.field()
    }

    /// The next rows of one batch, until they reach `size` rows and vertices, or `None` at the end.
    ///
    /// `column` numbers the geometry among a table's columns, and is `None` for an array.
    ///
    /// # Errors
    /// [`Error::Row`], counted from the start of the stream, for a damaged geometry, and
    /// [`Error::Invalid`] if the producer fails.
    ///
    /// # Panics
    /// If there is no such `column`.
    pub fn read(
        &mut self,
        column: Option<usize>,
        encoding: Encoding,
        size: usize,
    ) -> Result<Option<Flat>> {
        let (batch, start) = match self.batch.take() {
            Some(rest) => rest,
            None => match self.batches.next() {
                Some(batch) => (batch.map_err(|error| self.failure(&error))?, 0),
                None => return Ok(None),
            },
        };
        let array = column.map_or(&batch, |column| batch.as_struct().column(column));
        if encoding == Encoding::Wkb && start == 0 {
            // Arrow's accessors trust the offsets of binary values.
            (array.to_data().validate_full()).map_err(|error| self.failure(&error))?;
        }
        let (mut flat, mut row) = (Flat::default(), start);
        while row < batch.len() && flat.size() < size {
            let found = flat.row(|flat| match encoding {
                _ if batch.is_null(row) || array.is_null(row) => Ok(Type::Point),
                Encoding::Wkb => binary::read(array, row, flat),
                Encoding::Native(kind) => native::read(array, row, kind, flat).map(|()| kind),
                Encoding::Mixed => native::read_mixed(array, row, flat),
            });
            found.map_err(|problem| Error::Row {
                row: self.position,
                problem,
            })?;
            row += 1;
            self.position += 1;
        }
        self.batch = (row < batch.len()).then_some((batch, row));
        Ok(Some(flat))
    }

    fn failure(&self, error: &ArrowError) -> Error {
        let rows = self.position;
        let remedy = "if another column is at fault, select the geometry alone";
        Error::Invalid(format!(
            "the Arrow stream failed after {rows} rows: {error}; {remedy}"
        ))
    }
}
