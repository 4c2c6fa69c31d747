//! Cuts a geometry, or groups weighted pieces, into parts that a ball each describes well.
//!
//! One rule does both: a piece is halved until its misfit is within the [`Tolerance`].

use super::outline::{Chart, Outline};
use crate::base::error::require;
use crate::base::vector::{Vector, distance2};
use crate::shapes::{Path, Shapes};
use crate::{Control, Result};

/// The side of a square whose misfit is 1.
const SQUARE: f64 = 1.5;
/// No tolerance is finer than this fraction of the whole row's length.
const FINEST: f64 = 1.0 / 512.0;
/// Scan lines come in multiples of this, which gives a whole shape's spread to 0.1%.
const LINES: usize = 32;
/// Scan lines across a length of one tolerance.
const LINES_PER_SIZE: f64 = 16.0;
/// Keeps rounding from settling a tie, such as which way to cut a square.
const SLACK: f64 = 1.0 + 1e-3;
/// A strand within this fraction of a piece's length from a cut lies on it.
const TOUCH: f64 = 1e-6;

/// The greatest misfit that a part may have.
#[derive(Clone, Copy)]
pub struct Tolerance<'a> {
    /// A length for each row.
    pub sizes: &'a [f64],
    /// A share for each row. A part that holds less of its row matters less to the row's mean,
    /// and may exceed the size in inverse proportion.
    pub shares: &'a [f64],
    /// The length of a line whose misfit is 1: at least 0.01.
    pub line: f64,
}

impl Tolerance<'_> {
    fn suits(&self, rows: usize) -> bool {
        self.line >= 0.01 && self.sizes.len() == rows && self.shares.len() == rows
    }
}

/// The ball with the centroid and the spread of a piece of a geometry.
#[derive(Clone, Copy)]
pub struct Part {
    /// In the geometry's own coordinates.
    pub center: [f64; 2],
    /// The radius of a disc with the same spread.
    pub radius: f64,
    /// Its share of the geometry's area, or else of its length, or else of its points.
    pub weight: f64,
    /// How badly the ball describes the piece: the greater of length/1.5 and
    /// (length − width)²/(length·[`Tolerance::line`]). The length is that of a rectangle with the
    /// same spread along its longest axis, and the width is the area over that length.
    pub misfit: f64,
}

/// Weighted balls, such as pixels or points, by row.
#[derive(Clone, Copy)]
pub struct Pieces<'a> {
    /// Each piece's centre.
    pub centers: &'a [[f64; 2]],
    /// The radius of a disc with each piece's spread.
    pub radii: &'a [f64],
    /// Each piece's weight, which is positive.
    pub weights: &'a [f64],
    /// Row i has the pieces `offsets[i]..offsets[i + 1]`, and at least one.
    pub offsets: &'a [usize],
}

/// A straight stretch with its mass spread evenly along it. It may be a point.
#[derive(Clone, Copy, Default)]
struct Strand {
    ends: [[f64; 2]; 2],
    mass: f64,
    /// The area that a unit of its mass covers.
    cover: f64,
    /// Its variance along each axis, besides that of its length.
    blur: [f64; 2],
    /// Which of a row's [`Pieces`] it is.
    number: usize,
}

/// The parts of each shape, within the `tolerance`.
///
/// `centers` are those of the shapes' balls. With a `sphere`'s radius they are longitudes
/// and latitudes, and lengths are in that radius's unit.
///
/// # Errors
/// [`crate::Error::Invalid`] unless each shape has a centre and a tolerance.
pub fn split(
    shapes: &Shapes<'_>,
    centers: &[[f64; 2]],
    sphere: Option<f64>,
    tolerance: Tolerance<'_>,
    control: &Control,
) -> Result<Vec<Vec<Part>>> {
    require(
        centers.len() == shapes.len() && tolerance.suits(shapes.len()),
        "each shape needs a centre and a tolerance",
    )?;
    let unit = sphere.unwrap_or(1.0);
    control.each_row(shapes.len(), |row| {
        let size = tolerance.sizes[row] / unit;
        let outline = Outline::new(shapes, row, centers[row], sphere.is_some())?;
        let strands = strands(shapes.get(row), &outline, size);
        let cutter = Cutter::new(&outline.chart, unit, &strands, tolerance, row);
        let mut parts = Vec::with_capacity(1);
        cutter.cut(&strands, &cutter.whole, &mut |part, _| parts.push(part));
        Ok(parts)
    })
}

/// As [`split`], for rows of `pieces`, which stay whole. Also gives the number of each piece's
/// part within its row. `centers` lie in the middle of the rows.
///
/// # Errors
/// [`crate::Error::Invalid`] if the lengths disagree, or a row has no pieces.
pub fn group(
    pieces: Pieces<'_>,
    centers: &[[f64; 2]],
    sphere: Option<f64>,
    tolerance: Tolerance<'_>,
    control: &Control,
) -> Result<(Vec<Vec<Part>>, Vec<isize>)> {
    let offsets = pieces.offsets;
    let count = pieces.centers.len();
    require(
        [pieces.radii.len(), pieces.weights.len()] == [count; 2]
            && tolerance.suits(centers.len())
            && offsets.len() == centers.len() + 1
            && offsets.is_sorted_by(|a, b| a < b)
            && [offsets[0], offsets[centers.len()]] == [0, count],
        "each row needs pieces, a centre and a tolerance",
    )?;
    let unit = sphere.unwrap_or(1.0);
    let rows = control.each_row(centers.len(), |row| {
        let chart = Chart::new(centers[row], sphere.is_some());
        let own = offsets[row]..offsets[row + 1];
        let strands: Vec<_> = (own.enumerate())
            .map(|(number, piece)| {
                let radius2 = (pieces.radii[piece] / unit).powi(2);
                Strand {
                    ends: [chart.flatten(chart.lift(pieces.centers[piece])); 2],
                    mass: pieces.weights[piece],
                    // The area of a square with that spread.
                    cover: 3.0 * radius2 / pieces.weights[piece],
                    blur: [radius2 / 4.0; 2],
                    number,
                }
            })
            .collect();
        let cutter = Cutter::new(&chart, unit, &strands, tolerance, row);
        let mut parts = Vec::with_capacity(1);
        let mut homes = vec![0; strands.len()];
        cutter.cut(&strands, &cutter.whole, &mut |part, members| {
            for member in members {
                homes[member.number] = parts.len() as isize;
            }
            parts.push(part);
        });
        Ok((parts, homes))
    })?;
    let (parts, homes): (_, Vec<_>) = rows.into_iter().unzip();
    Ok((parts, homes.concat()))
}

/// The strands of a shape's polygons, or else of its lines, or else of its points.
fn strands(paths: &[Path<'_>], outline: &Outline, size: f64) -> Vec<Strand> {
    let reach = outline.reach.length();
    let chart = &outline.chart;
    let wanted = LINES_PER_SIZE * (reach / size).min(1.0 / FINEST) / SLACK;
    let count = (wanted.ceil() as usize).max(LINES).next_power_of_two();
    let thickness = reach / count as f64;
    let spans = outline.scan(count, 0.5).into_iter();
    let mut found: Vec<_> = spans
        .map(|span| Strand {
            ends: [[span.low, span.y], [span.high, span.y]],
            mass: span.high - span.low,
            cover: thickness,
            blur: [0.0, thickness * thickness / 12.0],
            number: 0,
        })
        .collect();
    found.retain(|strand| strand.mass > 0.0);
    if found.is_empty() {
        // The chart keeps areas but not lengths.
        found.extend(outline.edges.iter().map(|&(a, b)| Strand {
            ends: [chart.flatten(a), chart.flatten(b)],
            mass: distance2(a, b).sqrt(),
            ..Strand::default()
        }));
        found.retain(|strand| strand.mass > 0.0);
    }
    if found.is_empty() {
        let points = paths.iter().flat_map(|path| path.vertices);
        found.extend(points.map(|&point| Strand {
            ends: [chart.flatten(chart.lift(point)); 2],
            mass: 1.0,
            ..Strand::default()
        }));
    }
    found
}

/// The mass of some strands, and how it is spread on the chart.
struct Moments {
    mass: f64,
    mean: [f64; 2],
    /// Along each axis.
    variances: [f64; 2],
    /// As in [`Part::misfit`].
    length: f64,
    width: f64,
}

impl Moments {
    fn of(strands: &[Strand]) -> Self {
        let mass: f64 = strands.iter().map(|strand| strand.mass).sum();
        let middle = |strand: &Strand| strand.ends[0].add(strand.ends[1]).scale(0.5);
        let pulls = (strands.iter()).map(|strand| middle(strand).scale(strand.mass / mass));
        let mean = pulls.fold([0.0; 2], Vector::add);
        let [mut xx, mut xy, mut yy] = [0.0; 3];
        let mut density = 0.0;
        for strand in strands {
            let [x, y] = middle(strand).sub(mean);
            let [u, v] = strand.ends[1].sub(strand.ends[0]);
            let share = strand.mass / mass;
            xx += share * (x * x + u * u / 12.0 + strand.blur[0]);
            xy += share * (x * y + u * v / 12.0);
            yy += share * (y * y + v * v / 12.0 + strand.blur[1]);
            density += share / strand.cover;
        }
        let length = (6.0 * (xx + yy + ((xx - yy).powi(2) + 4.0 * xy * xy).sqrt())).sqrt();
        // Uneven mass counts as the area that it would fill at its own mean density.
        let width = mass / density / length;
        Self {
            mass,
            mean,
            variances: [xx, yy],
            length,
            width,
        }
    }
}

/// The tolerance of one row, in the unit of its chart.
struct Cutter<'a> {
    chart: &'a Chart,
    /// The length of that unit.
    unit: f64,
    whole: Moments,
    size: f64,
    share: f64,
    line: f64,
}

impl<'a> Cutter<'a> {
    fn new(
        chart: &'a Chart,
        unit: f64,
        strands: &[Strand],
        tolerance: Tolerance<'_>,
        row: usize,
    ) -> Self {
        let whole = Moments::of(strands);
        Self {
            chart,
            unit,
            size: (tolerance.sizes[row] / unit).max(FINEST * whole.length),
            share: tolerance.shares[row],
            line: tolerance.line,
            whole,
        }
    }

    /// Hands `keep` each part of the `strands`, with those that it holds.
    fn cut(&self, strands: &[Strand], moments: &Moments, keep: &mut impl FnMut(Part, &[Strand])) {
        let weight = moments.mass / self.whole.mass;
        let [xx, yy] = moments.variances;
        let Moments { length, width, .. } = *moments;
        let misfit = (length / SQUARE).max((length - width).powi(2) / (self.line * length));
        if misfit > SLACK * self.size * (self.share / weight).max(1.0) {
            let axis = if yy > SLACK * xx { 1 } else { 0 };
            let halves = halve(strands, axis, moments.mean[axis], TOUCH * length);
            if halves.iter().all(|half| !half.is_empty()) {
                for half in halves {
                    self.cut(&half, &Moments::of(&half), keep);
                }
                return;
            }
        }
        let part = Part {
            center: self.chart.coordinates(self.chart.unflatten(moments.mean)),
            radius: self.unit * (2.0 * (xx + yy)).sqrt(),
            weight,
            misfit: self.unit * misfit,
        };
        keep(part, strands);
    }
}

/// What lies below `at` along an axis or within `margin` of it, and the rest.
fn halve(strands: &[Strand], axis: usize, at: f64, margin: f64) -> [Vec<Strand>; 2] {
    let mut halves = [Vec::new(), Vec::new()];
    for &strand in strands {
        let [a, b] = strand.ends;
        if a[axis].min(b[axis]) < at - margin && a[axis].max(b[axis]) > at + margin {
            let share = (at - a[axis]) / (b[axis] - a[axis]);
            let cut = a.lerp(b, share);
            for (end, share) in [(a, share), (b, 1.0 - share)] {
                let piece = Strand {
                    ends: [end, cut],
                    mass: share * strand.mass,
                    ..strand
                };
                halves[usize::from(end[axis] > at)].push(piece);
            }
        } else {
            halves[usize::from(a[axis].max(b[axis]) > at + margin)].push(strand);
        }
    }
    halves
}
