//! Which side of a ring is its inside, and the same inside on a flat map.

use std::f64::consts::TAU;

use super::{Vertex, jump, lift, runs_along_pole};
use crate::base::math::lon_lat;
use crate::base::vector::{Vector, cross};
use crate::enclose;
use crate::shapes::{Kind, Path};

/// Whether a ring that has been [`read`](super::read) holds a unit vector clear of its edges.
///
/// A ring with no jump in longitude holds what it is drawn around, however much
/// that is. Any other holds its smaller side, or the left of two halves.
pub fn encloses(ring: &Path<'_>, point: [f64; 3]) -> bool {
    if is_drawn(ring) {
        return is_drawn_around(ring.vertices, point);
    }
    if let Some((center, _)) = enclose::cap(ring.vertices, &mut Vec::new()) {
        let outside = lift(center).scale(-1.0);
        let normal = cross(point, outside);
        let crosses = |&(a, b): &(Vertex, Vertex)| {
            let [a, b] = [a, b].map(lift);
            let from = a.dot(normal);
            let to = b.dot(normal);
            let at = a.lerp(b, from / (from - to));
            let is_between =
                [cross(point, at), cross(at, outside)].map(|turn| turn.dot(normal) > 0.0);
            (from > 0.0) != (to > 0.0) && is_between == [true; 2]
        };
        return ring.edges().filter(crosses).count() % 2 == 1;
    }
    /// Areas closer than this (4 hectares on Earth) differ by rounding.
    const TIE: f64 = 1e-9;
    // Triangles from the antipode add up to the side that the point is not on.
    let triangle = |(a, b): (Vertex, Vertex)| {
        let [u, v] = [a, b].map(|end| lift(end).sub(point));
        2.0 * libm::atan2(-point.dot(cross(u, v)), u.dot(v))
    };
    let area: f64 = ring.edges().map(triangle).sum();
    ((area - TAU - TIE) / (2.0 * TAU)).ceil() % 2.0 != 0.0
}

/// A path that has been [`read`](super::read), drawn with no jump in longitude.
///
/// The drawings may reach past ±180°. Once they are wrapped, a ring holds what lies
/// inside an odd number of them.
pub fn flatten(path: &Path<'_>) -> Vec<Vec<Vertex>> {
    if path.kind == Kind::Points {
        return vec![path.vertices.to_vec()];
    }
    let line = unrolled(path);
    if !path.is_ring() || is_drawn(path) {
        return vec![line];
    }
    // Any place that no edge passes through will do.
    let probe = lift([137.507_764, -54.429_247]);
    let inside = encloses(path, probe);
    let [north, south] = [90.0, -90.0].map(|pole| closed(line.clone(), pole));
    if is_drawn_around(&north, probe) == inside {
        vec![north]
    } else if is_drawn_around(&south, probe) == inside {
        vec![south]
    } else {
        let globe = vec![
            [-180.0, -90.0],
            [180.0, -90.0],
            [180.0, 90.0],
            [-180.0, 90.0],
            [-180.0, -90.0],
        ];
        vec![north, globe]
    }
}

fn is_drawn(path: &Path<'_>) -> bool {
    path.edges()
        .all(|(a, b)| jump(a, b) == 0.0 || runs_along_pole(a, b))
}

/// The vertices without jumps. An edge through a pole goes along the map's border.
fn unrolled(path: &Path<'_>) -> Vec<Vertex> {
    let keeps_longitudes = is_drawn(path);
    let mut shift = 0.0;
    let mut line = vec![path.vertices[0]];
    for (a, b) in path.edges() {
        let from = a[0] - shift;
        if !keeps_longitudes {
            shift += 360.0 * jump(a, b);
        }
        let to = b[0] - shift;
        if let Some(pole) = pole_passed([from, a[1]], [to, b[1]]) {
            line.extend([[from, pole], [to, pole]]);
        }
        line.push([to, b[1]]);
    }
    line.dedup();
    line.resize(
        line.len().max(path.vertices.len().min(4)),
        line[line.len() - 1],
    );
    line
}

/// An unrolled ring, closed along the latitude `pole` if it went round the globe.
fn closed(mut line: Vec<Vertex>, pole: f64) -> Vec<Vertex> {
    let first = line[0];
    let last = line[line.len() - 1];
    if jump(first, last) != 0.0 {
        line.extend([[last[0], pole], [first[0], pole], first]);
    }
    line
}

/// The latitude of the pole at which an edge changes longitude, if it does so at one.
fn pole_passed(a: Vertex, b: Vertex) -> Option<f64> {
    let width = (b[0] - a[0]).abs();
    let touches = a[1].abs().max(b[1].abs()) >= 90.0 || width == 180.0;
    (touches && width > 0.0).then(|| 90_f64.copysign(a[1] + b[1]))
}

/// Whether a drawing passes north of `point` an odd number of times.
fn is_drawn_around(drawing: &[Vertex], point: [f64; 3]) -> bool {
    let [lon, _] = lon_lat(point);
    let turn = |vertex: Vertex| ((vertex[0] - lon) / 360.0).floor();
    let passes_north = |&(&a, &b): &(&Vertex, &Vertex)| {
        (turn(a) - turn(b)) % 2.0 != 0.0
            && match pole_passed(a, b) {
                Some(pole) => pole > 0.0,
                None if runs_along_pole(a, b) && jump(a, b) != 0.0 => a[1] > 0.0,
                None => {
                    let left = cross(lift(a), lift(b).sub(lift(a)));
                    (left.dot(point) < 0.0) == (b[0] > a[0])
                }
            }
    };
    drawing
        .iter()
        .zip(&drawing[1..])
        .filter(passes_north)
        .count()
        % 2
        == 1
}
