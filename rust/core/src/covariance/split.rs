//! Cuts a geometry into parts that a ball each describes well.

use rayon::prelude::*;

use super::outline::{Chart, Outline};
use crate::base::error::require;
use crate::base::math::{add, distance2, scale, sub};
use crate::shapes::{Path, Shapes};
use crate::{Control, Result};

/// Scan lines come in multiples of this, which gives a whole shape's spread to 0.1%.
const LINES: usize = 32;
/// Scan lines across one part, and across one shape at most.
const LINES_PER_PART: f64 = 8.0;
const MOST_LINES: f64 = 2048.0;
/// Keeps rounding from settling a tie, such as which way to cut a square.
const SLACK: f64 = 1.0 + 1e-3;
/// A strand within this fraction of a piece's length from a cut lies on it.
const TOUCH: f64 = 1e-6;

/// The ball with the centroid and the spread of a piece of a geometry.
#[derive(Clone, Copy)]
pub struct Part {
    /// In the geometry's own coordinates.
    pub center: [f64; 2],
    /// That of a disc with the same spread.
    pub radius: f64,
    /// Its share of the geometry's area, or else of its length, or else of its points.
    pub weight: f64,
    /// That of a rectangle with the same spread along its longest axis.
    pub length: f64,
    /// Its area over that length.
    pub width: f64,
}

/// A straight stretch with its mass spread evenly along it. It may be a point.
#[derive(Clone, Copy)]
struct Strand {
    ends: [[f64; 2]; 2],
    mass: f64,
}

/// The parts of each shape: halved up to `depth` times, until each is no longer than its
/// shape's size, nor longer than it is wide by half of that.
///
/// `centers` are those of the shapes' balls. With a `sphere`'s radius they are longitudes
/// and latitudes, and lengths are in that radius's unit.
///
/// # Errors
/// [`crate::Error::Invalid`] unless each shape has a centre and a size.
pub fn split(
    shapes: &Shapes<'_>,
    centers: &[[f64; 2]],
    sphere: Option<f64>,
    (sizes, depth): (&[f64], u32),
    control: &Control,
) -> Result<Vec<Vec<Part>>> {
    let n = shapes.len();
    require(
        (centers.len(), sizes.len()) == (n, n),
        "each shape needs a centre and a size",
    )?;
    let unit = sphere.unwrap_or(1.0);
    let parts = (0..n).into_par_iter().map(|row| {
        control.check()?;
        let (paths, size) = (shapes.get(row), sizes[row] / unit);
        let outline = Outline::new(shapes, row, centers[row], sphere.is_some())?;
        let (strands, thickness) = strands(paths, &outline, size);
        let mut cutter = Cutter {
            chart: &outline.chart,
            size,
            unit,
            thickness,
            parts: Vec::new(),
        };
        cutter.parts.reserve_exact(1);
        cutter.cut(&strands, depth);
        let total: f64 = cutter.parts.iter().map(|part| part.weight).sum();
        cutter
            .parts
            .iter_mut()
            .for_each(|part| part.weight /= total);
        Ok(cutter.parts)
    });
    parts.collect()
}

/// Those of the polygons with their thickness, or else those of the lines or of the points.
fn strands(paths: &[Path<'_>], outline: &Outline, size: f64) -> (Vec<Strand>, f64) {
    let (reach, chart) = (outline.reach.length(), &outline.chart);
    let wanted = (LINES_PER_PART * reach / size / SLACK).clamp(1.0, MOST_LINES);
    let count = (wanted.ceil() as usize).max(LINES).next_power_of_two();
    let spans = outline.scan(count, 0.5).into_iter();
    let mut found: Vec<_> = spans
        .map(|span| Strand {
            ends: [[span.low, span.y], [span.high, span.y]],
            mass: span.high - span.low,
        })
        .collect();
    found.retain(|strand| strand.mass > 0.0);
    if !found.is_empty() {
        return (found, reach / count as f64);
    }
    // The chart keeps areas but not lengths.
    found.extend(outline.edges.iter().map(|&(a, b)| Strand {
        ends: [chart.flatten(a), chart.flatten(b)],
        mass: distance2(a, b).sqrt(),
    }));
    found.retain(|strand| strand.mass > 0.0);
    if found.is_empty() {
        let points = paths.iter().flat_map(|path| path.vertices);
        let flat = points.map(|&point| chart.flatten(chart.lift(point)));
        found.extend(flat.map(|point| Strand {
            ends: [point; 2],
            mass: 1.0,
        }));
    }
    (found, 0.0)
}

struct Cutter<'a> {
    chart: &'a Chart,
    size: f64,
    unit: f64,
    thickness: f64,
    parts: Vec<Part>,
}

impl Cutter<'_> {
    fn cut(&mut self, strands: &[Strand], depth: u32) {
        let mass: f64 = strands.iter().map(|strand| strand.mass).sum();
        let middle = |strand: &Strand| scale(add(strand.ends[0], strand.ends[1]), 0.5);
        let pulls = strands
            .iter()
            .map(|strand| scale(middle(strand), strand.mass / mass));
        let mean = pulls.fold([0.0; 2], add);
        let (mut xx, mut xy, mut yy) = (0.0, 0.0, self.thickness.powi(2) / 12.0);
        for strand in strands {
            let ([x, y], [u, v]) = (
                sub(middle(strand), mean),
                sub(strand.ends[1], strand.ends[0]),
            );
            let share = strand.mass / mass;
            xx += share * (x * x + u * u / 12.0);
            xy += share * (x * y + u * v / 12.0);
            yy += share * (y * y + v * v / 12.0);
        }
        let length = (6.0 * (xx + yy + ((xx - yy).powi(2) + 4.0 * xy * xy).sqrt())).sqrt();
        let width = if length > 0.0 {
            mass * self.thickness / length
        } else {
            0.0
        };
        if depth > 0 && length.max(2.0 * (length - width)) > SLACK * self.size {
            let axis = usize::from(yy > SLACK * xx);
            let halves = halve(strands, axis, mean[axis], TOUCH * length);
            if halves.iter().all(|half| !half.is_empty()) {
                return halves.iter().for_each(|half| self.cut(half, depth - 1));
            }
        }
        self.parts.push(Part {
            center: self.chart.coordinates(self.chart.unflatten(mean)),
            radius: self.unit * (2.0 * (xx + yy)).sqrt(),
            weight: mass,
            length: self.unit * length,
            width: self.unit * width,
        });
    }
}

/// What lies below `at` along an axis or within `margin` of it, and the rest.
fn halve(strands: &[Strand], axis: usize, at: f64, margin: f64) -> [Vec<Strand>; 2] {
    let mut halves = [Vec::new(), Vec::new()];
    for &strand in strands {
        let [a, b] = strand.ends;
        if a[axis].min(b[axis]) < at - margin && a[axis].max(b[axis]) > at + margin {
            let share = (at - a[axis]) / (b[axis] - a[axis]);
            let cut = add(a, scale(sub(b, a), share));
            for (end, share) in [(a, share), (b, 1.0 - share)] {
                let piece = Strand {
                    ends: [end, cut],
                    mass: share * strand.mass,
                };
                halves[usize::from(end[axis] > at)].push(piece);
            }
        } else {
            halves[usize::from(a[axis].max(b[axis]) > at + margin)].push(strand);
        }
    }
    halves
}
