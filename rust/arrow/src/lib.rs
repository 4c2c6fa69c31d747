//! Reads GeoArrow columns, native or WKB, as the flat shapes that the core takes.
//!
//! Only X and Y are kept. A null or empty geometry is a row without vertices.

mod binary;
mod enclose;
mod flat;
mod native;
mod rows;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayReader};
use arrow_schema::{ArrowError, Field};
use ball_hausdorff_core::{Error, Result};

pub use enclose::{Enclosed, enclose};
pub use flat::{Flat, Type};
pub use rows::{MISMATCH, Rows};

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
    /// What is unread of the batch in hand.
    rest: Option<Rows>,
    /// The rows in all batches so far.
    position: usize,
}

impl Stream {
    /// Reads nothing yet.
    pub fn new(batches: Box<dyn ArrayReader + Send>) -> Self {
        Self {
            batches,
            rest: None,
            position: 0,
        }
    }

    /// What each batch holds. A table is a struct.
    pub fn field(&self) -> &Field {
        self.batches.field()
    }

    /// The unread rows of the batch in hand, or else of the next, or `None` at the end.
    ///
    /// `column` numbers the geometry among a table's columns, and is `None` for an array.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the producer fails.
    ///
    /// # Panics
    /// If there is no such `column`.
    pub fn rows(&mut self, column: Option<usize>, encoding: Encoding) -> Result<Option<&mut Rows>> {
        self.rest.take_if(|rest| rest.is_empty());
        if self.rest.is_none()
            && let Some(batch) = self.batches.next()
        {
            let batch = batch.map_err(|error| self.failure(&error))?;
            let array = column.map_or(&batch, |column| batch.as_struct().column(column));
            if encoding == Encoding::Wkb {
                // Arrow's accessors trust the offsets of binary values.
                (array.to_data().validate_full()).map_err(|error| self.failure(&error))?;
            }
            self.rest = Some(Rows::new(&batch, array, encoding, self.position));
            self.position += batch.len();
        }
        Ok(self.rest.as_mut())
    }

    fn failure(&self, error: &ArrowError) -> Error {
        let rows = self.position;
        let remedy = "if another column is at fault, select the geometry alone";
        Error::Invalid(format!(
            "the Arrow stream failed after {rows} rows: {error}; {remedy}"
        ))
    }
}
