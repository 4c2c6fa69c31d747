//! Arrays that Python hands over and the core reads.

use std::ops::Deref;

use numpy::ndarray::{Dimension, Ix1, Ix2};
use numpy::{Element, PyArrayMethods, PyReadonlyArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

/// An array of any layout, read as a slice in C order. It is copied only if it must be:
/// a view may have strides, and an array that came over a network may start at any byte.
pub struct Input<'py, T: Element, D: Dimension>(PyReadonlyArray<'py, T, D>);

/// An input with one axis.
pub type Vector<'py, T = f64> = Input<'py, T, Ix1>;
/// Row numbers or sources, where −1 stands for none.
pub type Codes<'py> = Vector<'py, i32>;
/// Counts, or positions in another array.
pub type Offsets<'py> = Vector<'py, usize>;
/// An input with two axes.
pub type Matrix<'py, T = f64> = Input<'py, T, Ix2>;

impl<'a, 'py, T: Element + 'a, D: Dimension + 'a> FromPyObject<'a, 'py> for Input<'py, T, D> {
    type Error = PyErr;

    fn extract(object: Borrowed<'a, 'py, PyAny>) -> PyResult<Self> {
        let array: PyReadonlyArray<'py, T, D> = object.extract()?;
        if array.is_aligned() && array.is_c_contiguous() {
            return Ok(Self(array));
        }
        Ok(Self(array.cast_array(false)?.try_readonly()?))
    }
}

impl<T: Element, D: Dimension> Deref for Input<'_, T, D> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.0.as_slice().expect("extraction settles the layout")
    }
}
