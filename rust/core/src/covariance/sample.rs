//! Points spread evenly over a geometry, for block averages.
//!
//! A shifted Fibonacci lattice is carried onto the shape along scan lines, so
//! thin or scattered shapes cost no more than round ones.

use crate::base::math::{
    add, angle, cross, distance2, dot, lon_lat, normalize, scale, sub, unit_vector,
};
use crate::shapes::{Kind, Path};

/// Scan lines for each sample point.
const LINES_PER_POINT: usize = 16;
/// Arcs are cut to this length in radians, over which a chart bends by about 1e-5.
const LONGEST_ARC: f64 = 0.005;
const GOLDEN: f64 = 0.618_033_988_749_894_9;

type Point = [f64; 3];

/// Fills `out` with points of the shape's polygons, or else of its lines, or else
/// its points. `center` is that of its ball, and `shifts` lie in [0, 1).
pub fn sample(
    paths: &[Path<'_>],
    center: [f64; 2],
    spherical: bool,
    shifts: [f64; 3],
    out: &mut [[f64; 2]],
) {
    let chart = Chart::new(center, spherical);
    let (mut rings, mut lines, mut polygon) = (Vec::new(), Vec::new(), 0);
    for path in paths.iter().filter(|path| path.kind != Kind::Points) {
        polygon += usize::from(path.kind == Kind::Shell);
        for (a, b) in path.edges().flat_map(|(a, b)| chart.pieces(a, b)) {
            lines.push(((a, b), distance2(a, b).sqrt()));
            if path.is_ring() {
                rings.push((polygon, chart.flatten(a), chart.flatten(b)));
            }
        }
    }
    let rows = Line::new(scan(&rings, LINES_PER_POINT * out.len(), shifts[0]));
    let lines = Line::new(lines);
    let points: Vec<_> = paths.iter().flat_map(|path| path.vertices).collect();
    let count = out.len() as f64;
    for (i, slot) in out.iter_mut().enumerate() {
        let along = (i as f64 + shifts[1]) / count;
        let across = (shifts[2] + i as f64 * GOLDEN).fract();
        let inside = rows.at(along).and_then(|((y, spans), _)| {
            let (&(low, high), part) = spans.at(across)?;
            Some(chart.unflatten([low + part * (high - low), *y]))
        });
        let on_line = || {
            lines
                .at(along)
                .map(|(&(a, b), part)| add(a, scale(sub(b, a), part)))
        };
        *slot = match inside.or_else(on_line) {
            Some(point) => chart.coordinates(point),
            None => points
                .get((along * points.len() as f64) as usize)
                .map_or(center, |&&p| p),
        };
    }
}

/// Items laid end to end, each with a length.
struct Line<T> {
    items: Vec<T>,
    ends: Vec<f64>,
}

impl<T> Line<T> {
    fn new(parts: impl IntoIterator<Item = (T, f64)>) -> Self {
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

    fn length(&self) -> f64 {
        self.ends.last().copied().unwrap_or(0.0)
    }

    /// The item at a fraction of the whole length, and the fraction of that item.
    fn at(&self, fraction: f64) -> Option<(&T, f64)> {
        let distance = fraction * self.length();
        let i = (self.ends.partition_point(|&end| end <= distance))
            .min(self.ends.len().checked_sub(1)?);
        let start = if i == 0 { 0.0 } else { self.ends[i - 1] };
        Some((&self.items[i], (distance - start) / (self.ends[i] - start)))
    }
}

type Spans = Line<(f64, f64)>;

/// The union of intervals.
fn union(mut spans: Vec<(f64, f64)>) -> Spans {
    spans.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut reached = f64::NEG_INFINITY;
    Line::new(spans.into_iter().map(|(low, high)| {
        let start = low.max(reached);
        reached = reached.max(high);
        ((start, high), high - start)
    }))
}

/// The height, covered spans and their length for each of `count` horizontal lines,
/// spread over the heights that the numbered polygons' `edges` reach.
fn scan(
    edges: &[(usize, [f64; 2], [f64; 2])],
    count: usize,
    shift: f64,
) -> Vec<((f64, Spans), f64)> {
    let rise = |a: [f64; 2], b: [f64; 2]| (a[1].min(b[1]), a[1].max(b[1]));
    let reach = union(edges.iter().map(|&(_, a, b)| rise(a, b)).collect());
    let heights: Vec<f64> = (0..count)
        .filter_map(|i| reach.at((i as f64 + shift) / count as f64))
        .map(|(&(low, high), part)| low + part * (high - low))
        .collect();
    let mut crossings = vec![Vec::new(); heights.len()];
    for &(polygon, a, b) in edges {
        let (low, high) = rise(a, b);
        for i in heights.partition_point(|&y| y < low)..heights.partition_point(|&y| y < high) {
            crossings[i].push((
                polygon,
                a[0] + (heights[i] - a[1]) / (b[1] - a[1]) * (b[0] - a[0]),
            ));
        }
    }
    let rows = heights.into_iter().zip(crossings).map(|(y, mut row)| {
        row.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let spans = union(row.as_chunks().0.iter().map(|[a, b]| (a.1, b.1)).collect());
        let length = spans.length();
        ((y, spans), length)
    });
    rows.collect()
}

/// A flat picture of a shape that keeps areas: on the sphere, Lambert's azimuthal
/// projection. It fails only at the centre's antipode, which is outside the shape.
enum Chart {
    Plane([f64; 2]),
    /// East, north and up at the centre.
    Sphere([Point; 3]),
}

impl Chart {
    fn new(center: [f64; 2], spherical: bool) -> Self {
        if !spherical {
            return Self::Plane(center);
        }
        let (east, up) = (
            unit_vector(center[0] + 90.0, 0.0),
            unit_vector(center[0], center[1]),
        );
        Self::Sphere([east, cross(up, east), up])
    }

    /// An edge as short straight pieces in R³.
    fn pieces(&self, a: [f64; 2], b: [f64; 2]) -> impl Iterator<Item = (Point, Point)> + use<> {
        let [a, b] = [a, b].map(|[x, y]| match self {
            Self::Plane(origin) => [x - origin[0], y - origin[1], 0.0],
            Self::Sphere(_) => unit_vector(x, y),
        });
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
                normalize(add(
                    scale(a, libm::sin(arc - done)),
                    scale(b, libm::sin(done)),
                ))
            }
        };
        (0..count).map(move |i| (at(i), at(i + 1)))
    }

    fn flatten(&self, point: Point) -> [f64; 2] {
        let Self::Sphere([east, north, up]) = *self else {
            return [point[0], point[1]];
        };
        let stretch = 2.0 / distance2(point, scale(up, -1.0)).sqrt();
        scale([dot(point, east), dot(point, north)], stretch)
    }

    fn unflatten(&self, [x, y]: [f64; 2]) -> Point {
        let Self::Sphere([east, north, up]) = *self else {
            return [x, y, 0.0];
        };
        let chord2 = x * x + y * y;
        let sideways = add(scale(east, x), scale(north, y));
        add(
            scale(sideways, (1.0 - 0.25 * chord2).max(0.0).sqrt()),
            scale(up, 1.0 - 0.5 * chord2),
        )
    }

    fn coordinates(&self, point: Point) -> [f64; 2] {
        match self {
            Self::Plane(origin) => add([point[0], point[1]], *origin),
            Self::Sphere(_) => lon_lat(point),
        }
    }
}
