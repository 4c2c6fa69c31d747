//! From geometries to their smallest enclosing balls.

use std::borrow::Cow;
use std::f64::consts::PI;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use crate::base::error::require;
use crate::base::math::lon_lat;
use crate::base::vector::Vector;
use crate::hausdorff::Figure;
use crate::shapes::{Path, Shapes, VertexSets};
use crate::sites::Sites;
use crate::space::{Enclosure, Space, Surface, admit};
use crate::{Control, Error, Result, enclose, globe};

/// Coordinates in a task: about 20 µs of work. [`of_vertices`] takes up to this
/// many on the calling thread.
pub const GRAIN: usize = 8192;

/// A ball for each row. That of an empty row is NaN.
#[derive(Clone, Debug, PartialEq)]
pub struct Balls<'a> {
    /// Row by row, in the coordinates of the vertices.
    pub centers: Cow<'a, [f64]>,
    /// In the space's unit of distance.
    pub radii: Cow<'a, [f64]>,
}

impl Balls<'_> {
    /// Some `rows`, laid out to be measured in `space`.
    ///
    /// # Errors
    /// [`Error::Invalid`] unless there are such rows, with the space's dimension.
    pub fn sites(&self, space: &Arc<dyn Space>, rows: Range<usize>) -> Result<Sites> {
        let n = self.radii.len();
        let dimension = space.dimension();
        require(
            rows.end <= n && self.centers.len() == n * dimension,
            "each radius needs one centre",
        )?;
        let centers = &self.centers[rows.start * dimension..rows.end * dimension];
        Sites::new(space.clone(), centers, &self.radii[rows], &[])
    }
}

/// The smallest ball around each geometry, with its edges and interior.
///
/// # Errors
/// [`Error::Row`] for a row that the space or [`globe::read`] refuses.
pub fn of_shapes(
    space: &dyn Space,
    shapes: &Shapes<'_>,
    control: &Control,
) -> Result<Balls<'static>> {
    let (mut balls, unsettled) = of_vertices(space, shapes.vertices(), control)?;
    if let Some(Surface::Sphere(radius)) = space.surface() {
        let caps = control.each_row(unsettled.len(), |at| {
            cap(shapes.get(unsettled[at]), unsettled[at], control)
        })?;
        for (row, (center, angle)) in unsettled.into_iter().zip(caps) {
            balls.centers.to_mut().as_chunks_mut().0[row] = center;
            balls.radii.to_mut()[row] = radius * angle;
        }
    }
    Ok(balls)
}

/// The balls that vertices alone settle, and the other rows, which need [`of_shapes`].
///
/// Only the sphere has such rows, and few, so most callers never have to find
/// their paths. Progress counts the settled rows.
///
/// # Errors
/// [`Error::Row`] for the first set that the space refuses.
pub fn of_vertices(
    space: &dyn Space,
    sets: VertexSets<'_>,
    control: &Control,
) -> Result<(Balls<'static>, Vec<usize>)> {
    let n = sets.len();
    let dimension = space.dimension();
    let mut centers = vec![f64::NAN; n * dimension];
    let mut radii = vec![f64::NAN; n];
    let task = |scratch: &mut Vec<f64>, first: usize, centers: &mut [f64], radii: &mut [f64]| {
        let mut unsettled = Vec::new();
        let slots = centers.chunks_exact_mut(dimension).zip(radii.iter_mut());
        for (row, (center, radius)) in (first..).zip(slots) {
            control.check()?;
            let vertices = sets.get(row);
            if vertices.is_empty() {
                continue;
            }
            admit(space, vertices, row)?;
            match space.enclose(vertices, scratch, center) {
                Enclosure::Radius(found) => *radius = found,
                Enclosure::NeedsShape => unsettled.push(row),
                Enclosure::Refused(problem) => return Err(Error::Row { row, problem }),
            }
        }
        control.advance(radii.len() - unsettled.len());
        Ok(unsettled)
    };
    let size = sets.coordinates().len();
    let unsettled = if size <= GRAIN {
        task(&mut Vec::new(), 0, &mut centers, &mut radii)?
    } else {
        let rows = (GRAIN * n / size).max(1);
        let parts = (centers.par_chunks_mut(rows * dimension)).zip(radii.par_chunks_mut(rows));
        let results: Vec<_> = (parts.enumerate())
            .map_init(Vec::new, |scratch, (i, part)| {
                task(scratch, i * rows, part.0, part.1)
            })
            .collect();
        results.into_iter().collect::<Result<Vec<_>>>()?.concat()
    };
    let balls = Balls {
        centers: centers.into(),
        radii: radii.into(),
    };
    Ok((balls, unsettled))
}

/// The centre in degrees and the radius in radians of a smallest cap around `paths`.
fn cap(paths: &[Path<'_>], row: usize, control: &Control) -> Result<([f64; 2], f64)> {
    let reading = globe::read(paths, row)?;
    let vertices = Vec::from_iter(
        reading
            .paths()
            .iter()
            .flat_map(|path| path.vertices)
            .copied(),
    );
    if let Some(found) = enclose::cap(&vertices, &mut Vec::new()) {
        return Ok(found);
    }
    // Beyond a hemisphere, what a cap leaves out is the largest cap that misses the set.
    let figure = Figure::spherical(paths, row, true, 1.0, control)?;
    let (remotest, clearance) = figure.remotest(control)?;
    Ok((lon_lat(remotest.scale(-1.0)), PI - clearance))
}
