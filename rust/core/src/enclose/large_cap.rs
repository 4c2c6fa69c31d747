//! The smallest cap around a set that fits in no hemisphere.

use std::f64::consts::PI;

use crate::base::math::{lon_lat, scale};
use crate::hausdorff::Figure;
use crate::shapes::Path;
use crate::{Control, Result};

/// Centre and angular radius of a smallest cap covering non-empty `paths`, with
/// their edges and interiors. Coordinates are in degrees and the radius in radians.
///
/// What such a cap leaves out is the largest cap that misses the set.
///
/// # Errors
/// [`crate::Error::Row`] with `row` for an edge between antipodes.
pub fn large_cap(paths: &[Path<'_>], row: usize, control: &Control) -> Result<([f64; 2], f64)> {
    let (remotest, clearance) =
        Figure::spherical(paths, row, true, 1.0, control)?.remotest(control)?;
    Ok((lon_lat(scale(remotest, -1.0)), PI - clearance))
}
