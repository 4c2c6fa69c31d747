//! Takes streams and arrays through the Arrow PyCapsule interface.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use arrow_array::ffi_stream::{ArrayStreamReader, FFI_ArrowArrayStream};
use arrow_array::{ArrayIterator, make_array};
use arrow_schema::{ArrowError, DataType, Field};
use ball_hausdorff_arrow::{Encoding, MISMATCH, Rows, Stream, enclose};
use ball_hausdorff_core::Result;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyTuple};

use crate::balls::Space;
use crate::output::Array;
use crate::runtime::{Job, OrRaise};

/// A name and its metadata.
type Column = (String, HashMap<String, String>);

/// A producer may wait on threads that need the GIL, so it is only ever called without it.
#[pyclass(frozen, module = "ball_hausdorff._core")]
pub struct ArrowStream {
    stream: Mutex<Option<Stream>>,
    /// The array, or the table as a whole.
    #[pyo3(get)]
    whole: Column,
    /// A table's columns.
    #[pyo3(get)]
    columns: Vec<Column>,
}

#[pymethods]
impl ArrowStream {
    #[staticmethod]
    fn from_stream(py: Python<'_>, stream: &Bound<'_, PyCapsule>) -> PyResult<Self> {
        let pointer = stream.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: a capsule of this name holds an ArrowArrayStream, which its consumer may move.
        let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.cast().as_ptr()) };
        let batches = guarded(py, || ArrayStreamReader::try_new(stream))?.map_err(unreadable)?;
        Ok(Self::new(Stream::new(Box::new(batches))))
    }

    #[staticmethod]
    fn from_array(
        py: Python<'_>,
        schema: &Bound<'_, PyCapsule>,
        array: &Bound<'_, PyCapsule>,
    ) -> PyResult<Self> {
        let schema = schema.pointer_checked(Some(c"arrow_schema"))?;
        let array = array.pointer_checked(Some(c"arrow_array"))?;
        // SAFETY: a capsule of this name holds an ArrowSchema, which its consumer may move.
        let schema = unsafe { FFI_ArrowSchema::from_raw(schema.cast().as_ptr()) };
        // SAFETY: a capsule of this name holds an ArrowArray, which its consumer may move.
        let array = unsafe { FFI_ArrowArray::from_raw(array.cast().as_ptr()) };
        if schema.release().is_none() || array.is_released() {
            return Err(PyValueError::new_err("the Arrow array is already released"));
        }
        let import = move || {
            let field = Field::try_from(&schema)?;
            // SAFETY: the interface promises that this schema describes this array.
            let data = unsafe { from_ffi_and_data_type(array, field.data_type().clone()) }?;
            Ok(ArrayIterator::new([Ok(make_array(data))], Arc::new(field)))
        };
        let batches = guarded(py, import)?.map_err(unreadable)?;
        Ok(Self::new(Stream::new(Box::new(batches))))
    }

    /// Whether `read` knows this encoding.
    #[staticmethod]
    fn reads(encoding: &str) -> bool {
        Encoding::named(encoding).is_some()
    }

    /// The fields of the next `Flat`, in order; see `Rows::decode`.
    fn read<'py>(
        &self,
        py: Python<'py>,
        column: Option<usize>,
        encoding: &str,
        size: usize,
    ) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let Some(flat) = self.next(py, column, encoding, |rows| rows.decode(size))? else {
            return Ok(None);
        };
        let arrays = (
            Array(flat.vertices.into_flattened()),
            Array(flat.counts),
            Array(flat.path_counts),
            Array(flat.types),
            Array(flat.lengths),
            Array(flat.kinds),
        );
        arrays.into_pyobject(py).map(Some)
    }

    /// The fields of `Enclosed` for up to `size` more rows; see `enclose`.
    fn enclose(
        &self,
        column: Option<usize>,
        encoding: &str,
        size: usize,
        space: &Space,
        factor: f64,
        job: Job,
    ) -> PyResult<Option<(Array, Array, Array<bool>)>> {
        let Some(rows) = self.next(job.py, column, encoding, |rows| Ok(rows.take(size)))? else {
            return Ok(None);
        };
        let found = job.run(|control| enclose(rows, &*space.0, factor, control))?;
        Ok(Some((
            Array(found.centers),
            Array(found.radii),
            Array(found.has_polygon),
        )))
    }

    /// Releases the producer.
    fn close(&self, py: Python<'_>) {
        py.detach(|| *self.stream.lock().unwrap_or_else(PoisonError::into_inner) = None);
    }
}

impl ArrowStream {
    fn new(stream: Stream) -> Self {
        let column = |field: &Field| -> Column {
            let metadata = field.metadata().iter().map(|(k, v)| (k.clone(), v.clone()));
            (field.name().clone(), metadata.collect())
        };
        Self {
            whole: column(stream.field()),
            columns: match stream.field().data_type() {
                DataType::Struct(fields) => fields.iter().map(|field| column(field)).collect(),
                _ => Vec::new(),
            },
            stream: Mutex::new(Some(stream)),
        }
    }

    /// What `work` takes from the unread rows, or `None` at the end.
    fn next<T: Send>(
        &self,
        py: Python<'_>,
        column: Option<usize>,
        encoding: &str,
        work: impl FnOnce(&mut Rows) -> Result<T> + Send,
    ) -> PyResult<Option<T>> {
        let encoding = Encoding::named(encoding)
            .ok_or_else(|| PyValueError::new_err("not an encoding that it reads"))?;
        let next = || match &mut *self.stream.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(stream) => stream.rows(column, encoding)?.map(work).transpose(),
            None => Ok(None),
        };
        guarded(py, next)?.or_raise()
    }
}

/// Runs `work` without the GIL. Arrow asserts that an array is laid out as its schema says.
fn guarded<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> PyResult<T> {
    py.detach(|| catch_unwind(AssertUnwindSafe(work)))
        .map_err(|_| PyValueError::new_err(MISMATCH))
}

fn unreadable(error: ArrowError) -> PyErr {
    PyValueError::new_err(format!(
        "the Arrow data cannot be read: {error}; select the geometry alone"
    ))
}
