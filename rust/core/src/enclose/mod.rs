//! Smallest enclosing balls.

mod cap;
mod diamond;
mod disc;
mod frame;
mod large_cap;
mod round;
mod welzl;

pub use cap::cap;
pub use diamond::diamond;
pub use disc::disc;
pub use large_cap::large_cap;
pub use round::round_ball;

use rayon::prelude::*;

use crate::base::error::require;
use crate::base::simd;
use crate::space::Space;
use crate::{Control, Error, Result};

/// What a set's vertices say about its smallest ball.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// They fix it, with this radius.
    Radius(f64),
    /// Edges and interiors matter too, as for a set that fits in no hemisphere.
    NeedsShape,
    /// The space cannot take them, for this cause and with this remedy.
    Refused(String),
}

/// Sets of vertices, stored one after another.
#[derive(Clone, Copy)]
pub struct VertexSets<'a> {
    coordinates: &'a [f64],
    offsets: &'a [usize],
    dimension: usize,
}

impl<'a> VertexSets<'a> {
    /// Set i holds the vertices `offsets[i]..offsets[i + 1]`.
    ///
    /// # Errors
    /// [`Error::Invalid`] unless the offsets rise to the number of vertices.
    pub fn new(coordinates: &'a [f64], offsets: &'a [usize], dimension: usize) -> Result<Self> {
        let end = offsets.last().map(|last| last * dimension);
        require(
            offsets.is_sorted() && end == Some(coordinates.len()),
            "the offsets do not match the coordinates",
        )?;
        Ok(Self {
            coordinates,
            offsets,
            dimension,
        })
    }

    /// The number of sets.
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Whether there are no sets.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The coordinates of one set.
    pub fn get(&self, row: usize) -> &'a [f64] {
        &self.coordinates
            [self.offsets[row] * self.dimension..self.offsets[row + 1] * self.dimension]
    }
}

/// The cause and remedy if `vertices` are not a non-empty set in `space`.
pub fn refusal(space: &dyn Space, vertices: &[f64]) -> Option<String> {
    // Leaves room to add distances, and catches -1.8e308 for "no data".
    const MAX_COORDINATE: f64 = 1e300;
    let problem = if vertices.is_empty() {
        "is an empty geometry, so it has no place or size; drop it with gdf[~gdf.is_empty]"
    } else if simd::all(vertices, |value| value.abs() <= MAX_COORDINATE) {
        return space.refusal(vertices);
    } else if simd::all(vertices, f64::is_finite) {
        "has a coordinate beyond 1e300, which may stand for missing data; correct or drop the row"
    } else {
        "has a non-finite coordinate (NaN or infinity), as a blank cell or a failed \
         reprojection leaves behind; correct or drop the row"
    };
    Some(problem.to_owned())
}

/// The centres and radii of all sets. A radius is NaN for [`Outcome::NeedsShape`].
///
/// # Errors
/// [`Error::Row`] for the first set that is refused.
pub fn balls(
    space: &dyn Space,
    sets: VertexSets<'_>,
    control: &Control,
) -> Result<(Vec<f64>, Vec<f64>)> {
    // About 20 µs of work, well above the cost of a task.
    const COORDINATES_PER_TASK: usize = 8192;
    let (n, dimension) = (sets.len(), space.dimension());
    let grain = (COORDINATES_PER_TASK * n / sets.coordinates.len().max(1)).max(1);
    let (mut centers, mut radii) = (vec![0.0; n * dimension], vec![0.0; n]);
    let tasks = centers.par_chunks_mut(grain * dimension);
    let failure = (tasks.zip(radii.par_chunks_mut(grain)).enumerate())
        .map_init(Vec::new, |scratch, (task, (centers, radii))| {
            let slots = centers.chunks_exact_mut(dimension).zip(radii.iter_mut());
            for (row, (center, radius)) in (task * grain..).zip(slots) {
                control.check()?;
                let vertices = sets.get(row);
                let outcome = match refusal(space, vertices) {
                    Some(problem) => Outcome::Refused(problem),
                    None => space.enclose(vertices, scratch, center),
                };
                *radius = match outcome {
                    Outcome::Radius(radius) => radius,
                    Outcome::NeedsShape => f64::NAN,
                    Outcome::Refused(problem) => return Err(Error::Row { row, problem }),
                };
            }
            control.advance(radii.len());
            Ok(())
        })
        .find_map_first(Result::err);
    failure.map_or(Ok((centers, radii)), Err)
}
