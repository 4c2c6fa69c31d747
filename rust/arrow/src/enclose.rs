//! From Arrow to balls on every thread, each of which encloses its rows while they are in cache.

use std::iter::{from_fn, once};

use ball_hausdorff_core::shapes::{Kind, Shapes, VertexSets};
use ball_hausdorff_core::space::Space;
use ball_hausdorff_core::{Control, Error, Result, balls};
use rayon::prelude::*;

use crate::Rows;

/// Rows and vertices that a thread decodes at a time.
const PIECE: usize = balls::GRAIN / 2;

/// Enough to share out rows of unequal sizes.
const TASKS: usize = 128;

/// The fields of [`balls::Balls`], and what else is kept of each row.
#[derive(Default)]
pub struct Enclosed {
    /// X and Y, row by row.
    pub centers: Vec<f64>,
    /// NaN for a missing row.
    pub radii: Vec<f64>,
    /// Whether the row holds a polygon.
    pub has_polygon: Vec<bool>,
}

/// [`balls::of_shapes`] of the `rows`, whose coordinates times `factor` are in the space's units.
///
/// # Errors
/// Those of [`Rows::decode`] and of [`balls::of_shapes`], counted from the start of the stream.
pub fn enclose(
    mut rows: Rows,
    space: &dyn Space,
    factor: f64,
    control: &Control,
) -> Result<Enclosed> {
    let each = rows.len().div_ceil(TASKS);
    let tasks: Vec<_> = from_fn(|| (!rows.is_empty()).then(|| rows.take(each))).collect();
    let run = |mut rows: Rows| {
        let mut found = Enclosed::default();
        while !rows.is_empty() {
            control.check()?;
            found.add_piece(&mut rows, space, factor, control)?;
        }
        Ok(found)
    };
    let mut all = Enclosed::default();
    for part in tasks.into_par_iter().map(run).collect::<Vec<Result<_>>>() {
        let part = part?;
        all.centers.extend(part.centers);
        all.radii.extend(part.radii);
        all.has_polygon.extend(part.has_polygon);
    }
    Ok(all)
}

impl Enclosed {
    /// Takes a [`PIECE`] off the front of `rows`, and adds its balls.
    fn add_piece(
        &mut self,
        rows: &mut Rows,
        space: &dyn Space,
        factor: f64,
        control: &Control,
    ) -> Result<()> {
        let first = rows.position();
        let mut flat = rows.decode(PIECE)?;
        let coordinates = flat.vertices.as_flattened_mut();
        coordinates.iter_mut().for_each(|value| *value *= factor);
        let ends = flat.counts.iter().scan(0, |end, &count| {
            *end += count as usize;
            Some(*end)
        });
        let offsets = Vec::from_iter(once(0).chain(ends));
        let lengths = Vec::from_iter(flat.lengths.iter().map(|&length| length as usize));
        let shapes = Shapes::new(
            VertexSets::new(coordinates, &offsets, 2)?,
            &lengths,
            &flat.kinds,
        )?;
        let found = balls::of_shapes(space, &shapes, control).map_err(|error| match error {
            Error::Row { row, problem } => Error::Row {
                row: first + row,
                problem,
            },
            other => other,
        })?;
        self.centers.extend(&*found.centers);
        self.radii.extend(&*found.radii);
        let has_polygon = |row| shapes.get(row).iter().any(|path| path.kind == Kind::Shell);
        self.has_polygon.extend((0..shapes.len()).map(has_polygon));
        Ok(())
    }
}
