//! Inverse links.

use ball_hausdorff_core::links::{self, Logistic, Power};
use pyo3::prelude::*;

use crate::input::{Matrix, Vector};
use crate::output::Array;

/// The fields of a [`Power`], in order.
type Fields = [f64; 5];

fn power_of([power, origin, rounding, start, gain]: Fields) -> Power {
    Power {
        power,
        origin,
        rounding,
        start,
        gain,
    }
}

/// The logarithm of a power link's value at each η.
#[pyfunction]
pub fn power_logarithms(power: Fields, eta: Vector<'_>) -> Array {
    let mut values = eta.to_vec();
    power_of(power).logarithms(&mut values);
    Array(values)
}

/// The moments under a `power` link, or else under the logit.
#[pyfunction]
pub fn link_moments(
    py: Python<'_>,
    power: Option<Fields>,
    rule: Matrix<'_>,
    means: Vector<'_>,
    variances: Vector<'_>,
) -> Array {
    let (rule, means, variances) = (rule.as_chunks().0, &*means, &*variances);
    Array(py.detach(|| match power {
        Some(power) => links::moments(power_of(power), rule, means, variances),
        None => links::moments(Logistic, rule, means, variances),
    }))
}
