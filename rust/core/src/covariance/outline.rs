//! A geometry on a flat chart, with its area read along scan lines, so that thin or
//! scattered shapes cost no more than round ones.

use crate::base::math::{angle, lon_lat, sin_cos_degrees, unit_vector};
use crate::base::vector::{Vector, cross, distance2};
use crate::shapes::{Kind, Path, Shapes};
use crate::{Result, globe};

/// Arcs are cut to this length in radians, over which a chart bends by about 1e-5.
const LONGEST_ARC: f64 = 0.005;

pub type Point = [f64; 3];

/// The edges of one geometry.
pub struct Outline {
    pub chart: Chart,
    /// The edges of every line and ring.
    pub edges: Vec<(Point, Point)>,
    /// The edges of the rings, on the chart, each with the number of its polygon.
    rings: Vec<(usize, [f64; 2], [f64; 2])>,
    /// The heights that the rings reach.
    pub reach: Line<(f64, f64)>,
}

/// A stretch of a scan line that lies inside a polygon.
#[derive(Clone, Copy)]
pub struct Span {
    pub y: f64,
    pub low: f64,
    pub high: f64,
}

impl Outline {
    /// The outline of one `row`, on a chart about the `center` of its ball.
    pub fn new(shapes: &Shapes<'_>, row: usize, center: [f64; 2], spherical: bool) -> Result<Self> {
        let paths = shapes.get(row);
        if spherical && !globe::is_plain(shapes.vertices().get(row).as_chunks().0) {
            return Ok(Self::of(&globe::read(paths, row)?.paths(), center, true));
        }
        Ok(Self::of(paths, center, spherical))
    }

    fn of(paths: &[Path<'_>], center: [f64; 2], spherical: bool) -> Self {
        let chart = Chart::new(center, spherical);
        let mut rings = Vec::new();
        let mut edges = Vec::new();
        let mut polygon = 0;
        for path in paths.iter().filter(|path| path.kind != Kind::Points) {
            if path.kind == Kind::Shell {
                polygon += 1;
            }
            for (a, b) in path.edges().flat_map(|(a, b)| chart.pieces(a, b)) {
                edges.push((a, b));
                if path.is_ring() {
                    rings.push((polygon, chart.flatten(a), chart.flatten(b)));
                }
            }
        }
        if spherical && rings.iter().any(|&(_, a, _)| a.norm2() > 2.0) {
            rings.extend(borders(paths, center));
        }
        let mut rises: Vec<_> = rings.iter().map(|&(_, a, b)| rise(a, b)).collect();
        let reach = Line::new(union(&mut rises).map(|(low, high)| ((low, high), high - low)));
        Self {
            chart,
            edges,
            rings,
            reach,
        }
    }

    /// The spans of `count` horizontal lines spread over the reach, from the bottom left.
    pub fn scan(&self, count: usize, shift: f64) -> Vec<Span> {
        let heights: Vec<f64> = (0..count)
            .filter_map(|i| self.reach.at((i as f64 + shift) / count as f64))
            .map(|(&(low, high), part)| low + part * (high - low))
            .collect();
        let mut crossings = Vec::with_capacity(2 * count);
        for &(polygon, a, b) in &self.rings {
            let (low, high) = rise(a, b);
            for i in heights.partition_point(|&y| y < low)..heights.partition_point(|&y| y < high) {
                let x = a[0] + (heights[i] - a[1]) / (b[1] - a[1]) * (b[0] - a[0]);
                crossings.push((i, polygon, x));
            }
        }
        crossings.sort_by(|a, b| (a.0, a.1).cmp(&(b.0, b.1)).then(a.2.total_cmp(&b.2)));
        let mut spans = Vec::with_capacity(count);
        let mut inside = Vec::new();
        for line in crossings.chunk_by(|a, b| a.0 == b.0) {
            inside.clear();
            inside.extend(line.as_chunks().0.iter().map(|[a, b]| (a.2, b.2)));
            let y = heights[line[0].0];
            spans.extend(union(&mut inside).map(|(low, high)| Span { y, low, high }));
        }
        spans
    }
}

/// The chart's rim, for each ring that holds the point which the rim stands for, as that of
/// the whole globe does.
fn borders(paths: &[Path<'_>], [lon, lat]: [f64; 2]) -> Vec<(usize, [f64; 2], [f64; 2])> {
    // Just off the antipode, which may lie on the ring's seam.
    let far = unit_vector(lon + 180.0, -lat)
        .add([3e-7, 2e-7, 1e-7])
        .normalize();
    let corner = |degrees: u16| <[f64; 2]>::from(sin_cos_degrees(degrees.into())).scale(2.0);
    let mut edges = Vec::new();
    let mut polygon = 0;
    for ring in paths.iter().filter(|path| path.is_ring()) {
        if ring.kind == Kind::Shell {
            polygon += 1;
        }
        if globe::encloses(ring, far) {
            edges.extend((0..360).map(|degrees| (polygon, corner(degrees), corner(degrees + 1))));
        }
    }
    edges
}

fn rise(a: [f64; 2], b: [f64; 2]) -> (f64, f64) {
    (a[1].min(b[1]), a[1].max(b[1]))
}

/// The union of intervals, in order.
fn union(spans: &mut [(f64, f64)]) -> impl Iterator<Item = (f64, f64)> {
    spans.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut reached = f64::NEG_INFINITY;
    spans.iter().filter_map(move |&(low, high)| {
        let start = low.max(reached);
        reached = reached.max(high);
        (high > start).then_some((start, high))
    })
}

/// Items laid end to end, each with a length.
pub struct Line<T> {
    items: Vec<T>,
    ends: Vec<f64>,
}

impl<T> Line<T> {
    pub fn new(parts: impl IntoIterator<Item = (T, f64)>) -> Self {
        let mut total = 0.0;
        let parts = parts
            .into_iter()
            .filter(|part| part.1 > 0.0)
            .map(|(item, length)| {
                total += length;
                (item, total)
            });
        let (items, ends) = parts.unzip();
        Self { items, ends }
    }

    pub fn length(&self) -> f64 {
        self.ends.last().copied().unwrap_or(0.0)
    }

    /// The item at a fraction of the whole length, and the fraction of that item.
    pub fn at(&self, fraction: f64) -> Option<(&T, f64)> {
        let distance = fraction * self.length();
        let i = (self.ends.partition_point(|&end| end <= distance))
            .min(self.ends.len().checked_sub(1)?);
        let start = if i == 0 { 0.0 } else { self.ends[i - 1] };
        Some((&self.items[i], (distance - start) / (self.ends[i] - start)))
    }
}

/// A flat picture of a shape that keeps areas: on the sphere, Lambert's azimuthal
/// projection. The centre's antipode is its whole rim.
pub enum Chart {
    Plane([f64; 2]),
    /// East, north and up at the centre.
    Sphere([Point; 3]),
}

impl Chart {
    pub fn new(center: [f64; 2], spherical: bool) -> Self {
        if !spherical {
            return Self::Plane(center);
        }
        let east = unit_vector(center[0] + 90.0, 0.0);
        let up = unit_vector(center[0], center[1]);
        Self::Sphere([east, cross(up, east), up])
    }

    pub fn lift(&self, [x, y]: [f64; 2]) -> Point {
        match self {
            Self::Plane(origin) => [x - origin[0], y - origin[1], 0.0],
            Self::Sphere(_) => unit_vector(x, y),
        }
    }

    /// An edge as short straight pieces in R³.
    fn pieces(&self, a: [f64; 2], b: [f64; 2]) -> impl Iterator<Item = (Point, Point)> + use<> {
        let a = self.lift(a);
        let b = self.lift(b);
        let arc = if matches!(self, Self::Plane(_)) {
            0.0
        } else {
            angle(a, b)
        };
        let count = ((arc / LONGEST_ARC).ceil() as usize).max(1);
        let at = move |i: usize| match i {
            0 => a,
            _ if i == count => b,
            _ => {
                let done = arc * i as f64 / count as f64;
                a.scale(libm::sin(arc - done))
                    .add(b.scale(libm::sin(done)))
                    .normalize()
            }
        };
        (0..count).map(move |i| (at(i), at(i + 1)))
    }

    pub fn flatten(&self, point: Point) -> [f64; 2] {
        let Self::Sphere([east, north, up]) = *self else {
            return [point[0], point[1]];
        };
        let stretch = 2.0 / distance2(point, up.scale(-1.0)).sqrt().max(1e-12);
        [point.dot(east), point.dot(north)].scale(stretch)
    }

    pub fn unflatten(&self, [x, y]: [f64; 2]) -> Point {
        let Self::Sphere([east, north, up]) = *self else {
            return [x, y, 0.0];
        };
        let chord2 = x * x + y * y;
        let sideways = east.scale(x).add(north.scale(y));
        sideways
            .scale((1.0 - 0.25 * chord2).max(0.0).sqrt())
            .add(up.scale(1.0 - 0.5 * chord2))
    }

    pub fn coordinates(&self, point: Point) -> [f64; 2] {
        match self {
            Self::Plane(origin) => [point[0], point[1]].add(*origin),
            Self::Sphere(_) => lon_lat(point),
        }
    }
}
