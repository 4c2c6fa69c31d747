//! What longitudes and latitudes mean: the one reading behind balls, distances and maps.
//!
//! An edge is the shorter great-circle arc, so one that spans over 180° of longitude
//! jumps the antimeridian. Edges that no single arc could stand for are as drawn: a
//! side of a box that goes half or all of the way round, and a meridian from pole
//! to pole. [`encloses`] says which side of a ring is its inside.

mod side;

pub use side::{encloses, flatten};

use std::borrow::Cow;

use crate::base::math::{angle, unit_vector};
use crate::base::simd;
use crate::base::vector::Vector;
use crate::shapes::{Kind, Path};
use crate::{Error, Result};

type Vertex = [f64; 2];

/// Degrees by which stored bounds miss a meridian or a pole: 11 m on Earth.
const ROUNDING: f64 = 1e-4;

/// Degrees between the vertices of a drawn edge. Its arcs then stray by under 2 m on Earth.
const STEP: f64 = 0.125;

/// Degrees by which the side of a box that was traced by hand may slant.
const SLANT: f64 = 15.0;

/// Paths in which every edge is the shorter arc.
pub struct Reading<'a>(Vec<(Kind, Cow<'a, [Vertex]>)>);

impl Reading<'_> {
    /// The paths, in the order in which they were given.
    pub fn paths(&self) -> Vec<Path<'_>> {
        let paths = self.0.iter();
        paths
            .map(|(kind, vertices)| Path {
                kind: *kind,
                vertices,
            })
            .collect()
    }
}

/// Whether each step between `vertices` is plainly short, whatever paths they make.
pub fn is_plain(vertices: &[Vertex]) -> bool {
    simd::dispatch(
        #[inline(always)]
        || {
            let steps = vertices.iter().zip(&vertices[1..]);
            let is_short =
                |a: &Vertex, b: &Vertex| (a[0] - b[0]).abs() + (a[1] - b[1]).abs() < 179.0;
            steps.fold(true, |ok, (a, b)| ok & is_short(a, b))
        },
    )
}

/// Reads `paths` of longitudes and latitudes in degrees, adding vertices along drawn edges.
///
/// # Errors
/// [`Error::Row`] with `row` for an edge between antipodes, or a ring that could
/// lie on either side of the globe.
pub fn read<'a>(paths: &[Path<'a>], row: usize) -> Result<Reading<'a>> {
    let one = |path: &Path<'a>| {
        if path.kind == Kind::Points || is_plain(path.vertices) {
            return Ok((path.kind, Cow::Borrowed(path.vertices)));
        }
        let vertices = trace(path).map_err(|problem| Error::Row { row, problem })?;
        Ok((path.kind, Cow::Owned(vertices)))
    };
    paths.iter().map(one).collect::<Result<_>>().map(Reading)
}

/// The vertices of a line or ring, with more along its drawn edges.
fn trace(path: &Path<'_>) -> std::result::Result<Vec<Vertex>, String> {
    let mut given = path.vertices.to_vec();
    given.dedup();
    let mut traced = vec![given[0]];
    let mut jumps = Vec::new();
    for (at, (&a, &b)) in given.iter().zip(&given[1..]).enumerate() {
        let width = (b[0] - a[0]).abs();
        let height = box_height(&given, at);
        let goes_round = (width - 360.0).abs() <= ROUNDING;
        let pieces = if width <= ROUNDING && is_pole(a) && is_pole(b) && a[1] * b[1] < 0.0 {
            2.0
        } else if goes_round && runs_along_pole(a, b) {
            4.0
        } else if (goes_round && (height.is_some() || given.len() == 2 && a[1] == b[1]))
            || (width == 180.0 && height.is_some() && given.len() == 5 && a[1] == b[1])
        {
            (width / STEP).round()
        } else {
            require_arc(a, b)?;
            if width > 180.0 {
                jumps.push(Jump { a, b, height });
            }
            1.0
        };
        let along = |i: u32| a.lerp(b, f64::from(i) / pieces);
        traced.extend((1..pieces as u32).map(along).chain([b]));
    }
    match doubtful(&jumps) {
        Some(&Jump {
            a: [x1, y1],
            b: [x2, y2],
            ..
        }) if path.is_ring() => Err(format!(
            "has an edge from ({x1}, {y1}) to ({x2}, {y2}), so its ring could lie as drawn or \
             across the antimeridian; for the ring as drawn, add vertices with segmentize(1), \
             and for the other, let its longitudes run on without a jump, as from {} to {}",
            x1.max(x2),
            x1.max(x2) + (x1.min(x2) - x1.max(x2)).rem_euclid(360.0),
        )),
        _ => Ok(traced),
    }
}

/// If both neighbours of edge `at` leave it the same way along a meridian, as in a
/// box, the length of the shorter in degrees.
fn box_height(vertices: &[Vertex], at: usize) -> Option<f64> {
    let last = vertices.len() - 1;
    let is_closed = vertices[0] == vertices[last];
    let before = at.checked_sub(1).or(is_closed.then_some(last - 1))?;
    let after = if at + 1 < last {
        at + 2
    } else {
        is_closed.then_some(1)?
    };
    let [x1, y1] = vertices[before].sub(vertices[at]);
    let [x2, y2] = vertices[after].sub(vertices[at + 1]);
    (x1.abs().max(x2.abs()) <= ROUNDING && y1 * y2 > 0.0).then(|| y1.abs().min(y2.abs()))
}

/// An edge that spans over 180° of longitude, with its [`box_height`].
struct Jump {
    a: Vertex,
    b: Vertex,
    height: Option<f64>,
}

impl Jump {
    /// The degrees of longitude in its shorter way.
    fn gap(&self) -> f64 {
        (self.b[0] - self.a[0] - 360.0 * jump(self.a, self.b)).abs()
    }

    /// Whether its shorter way is long too, and runs nearly along a parallel.
    fn is_long_and_level(&self) -> bool {
        // Beside a pole, even a small cell spans many degrees of longitude.
        let arc = angle(lift(self.a), lift(self.b)).to_degrees();
        // An edge of 180° passes over the pole, which is neither way round.
        let is_wide = (90.0 + ROUNDING..180.0 - ROUNDING).contains(&self.gap());
        is_wide && arc > 10.0 && (self.a[1] - self.b[1]).abs() <= SLANT
    }

    /// Whether its shorter way makes a sliver of a box, such as the bounds of the United States.
    fn leaves_sliver(&self) -> bool {
        let is_tall = |height| height > (5.0 * self.gap()).max(1.0);
        self.gap() > ROUNDING && self.height.is_some_and(is_tall)
    }
}

/// One of the `jumps` of a ring that circles no pole, if they may well be the sides
/// of a wide box. Any other ring makes sense only on the sphere.
fn doubtful(jumps: &[Jump]) -> Option<&Jump> {
    if jumps.iter().map(|edge| jump(edge.a, edge.b)).sum::<f64>() != 0.0 {
        return None;
    }
    let on_pole = |edge: &Jump| runs_along_pole(edge.a, edge.b);
    let looks_drawn = match jumps {
        [p, q] if on_pole(p) && on_pole(q) => p.a[1] * q.a[1] < 0.0,
        [p, q] => {
            let is_upright = |[x, y]: Vertex| x.abs() <= SLANT && y.abs() > SLANT;
            is_upright(p.b.sub(q.a))
                && is_upright(q.b.sub(p.a))
                && p.is_long_and_level()
                && q.is_long_and_level()
        }
        _ => false,
    };
    (jumps.iter()).find(|edge| {
        looks_drawn || (edge.height.is_some() && edge.is_long_and_level()) || edge.leaves_sliver()
    })
}

fn require_arc(a: Vertex, b: Vertex) -> std::result::Result<(), String> {
    /// Within 6 mm of antipodes on Earth, rounding steers the arc by metres.
    const ANTIPODAL: f64 = 1e-9;
    let sum = lift(a).add(lift(b));
    let [x1, y1] = a;
    let [x2, y2] = b;
    if sum.norm2() >= ANTIPODAL * ANTIPODAL {
        return Ok(());
    }
    Err(format!(
        "has an antipodal edge, from ({x1}, {y1}) to ({x2}, {y2}), so no arc between \
         its ends is the shorter; add a vertex between them, as segmentize(90) does"
    ))
}

/// The whole turns to take from the longitude of `b` to bring it within 180° of `a`.
fn jump(a: Vertex, b: Vertex) -> f64 {
    ((b[0] - a[0]) / 360.0).round_ties_even()
}

fn lift([lon, lat]: Vertex) -> [f64; 3] {
    unit_vector(lon, lat)
}

fn is_pole([_, lat]: Vertex) -> bool {
    lat.abs() >= 90.0 - ROUNDING
}

fn runs_along_pole(a: Vertex, b: Vertex) -> bool {
    is_pole(a) && is_pole(b) && a[1] * b[1] > 0.0
}
