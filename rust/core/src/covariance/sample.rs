//! Points spread evenly over a geometry, for block averages: a shifted Fibonacci lattice,
//! carried onto the shape along scan lines.

use rayon::prelude::*;

use super::outline::{Line, Outline};
use crate::base::error::require;
use crate::base::vector::{Vector, distance2};
use crate::shapes::{Path, Shapes};
use crate::{Control, Result};

/// Scan lines for each sample point.
const LINES_PER_POINT: usize = 16;
const GOLDEN: f64 = 0.618_033_988_749_894_9;

/// Fills `out` with equally many points of each shape's polygons, or else of its lines, or
/// else its points. `centers` are those of the shapes' balls, and `shifts` lie in [0, 1).
///
/// # Errors
/// [`crate::Error::Invalid`] unless each shape has a centre and room for a point.
pub fn sample(
    shapes: &Shapes<'_>,
    centers: &[[f64; 2]],
    spherical: bool,
    shifts: [f64; 3],
    out: &mut [[f64; 2]],
    control: &Control,
) -> Result<()> {
    let points = out.len().checked_div(shapes.len()).unwrap_or(1);
    require(
        centers.len() == shapes.len() && points > 0,
        "each shape needs a centre",
    )?;
    (out.par_chunks_mut(points).zip(centers).enumerate()).try_for_each(|(row, (out, &center))| {
        let outline = Outline::new(shapes, row, center, spherical)?;
        spread(shapes.get(row), &outline, center, shifts, out);
        control.advance(1);
        control.check()
    })
}

fn spread(
    paths: &[Path<'_>],
    outline: &Outline,
    center: [f64; 2],
    shifts: [f64; 3],
    out: &mut [[f64; 2]],
) {
    let spans = outline.scan(LINES_PER_POINT * out.len(), shifts[0]);
    let rows = Line::new(spans.chunk_by(|a, b| a.y == b.y).map(|row| {
        let row = Line::new(row.iter().map(|&span| (span, span.high - span.low)));
        let length = row.length();
        (row, length)
    }));
    let lines = Line::new(
        outline
            .edges
            .iter()
            .map(|&(a, b)| ((a, b), distance2(a, b).sqrt())),
    );
    let points: Vec<_> = paths.iter().flat_map(|path| path.vertices).collect();
    let count = out.len() as f64;
    let chart = &outline.chart;
    for (i, slot) in out.iter_mut().enumerate() {
        let along = (i as f64 + shifts[1]) / count;
        let across = (shifts[2] + i as f64 * GOLDEN).fract();
        let inside = rows.at(along).and_then(|(row, _)| {
            let (span, part) = row.at(across)?;
            Some(chart.unflatten([span.low + part * (span.high - span.low), span.y]))
        });
        let on_line = || lines.at(along).map(|(&(a, b), part)| a.lerp(b, part));
        *slot = match inside.or_else(on_line) {
            Some(point) => chart.coordinates(point),
            None => points
                .get((along * points.len() as f64) as usize)
                .map_or(center, |&&p| p),
        };
    }
}
