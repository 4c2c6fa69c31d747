//! The metric spaces. A new one is a [`Space`] here and a line in [`named`].

mod flat;
mod sphere;
mod torus;

pub(crate) use flat::Euclidean;

use std::sync::Arc;

use crate::base::error::require;
use crate::base::pairs::Pairs;
use crate::base::simd;
use crate::{Error, Result};
use flat::Manhattan;
use sphere::Sphere;
use torus::Torus;

/// What a set's vertices say about its smallest ball.
#[derive(Clone, Debug, PartialEq)]
pub enum Enclosure {
    /// They fix it, with this radius.
    Radius(f64),
    /// Edges and interiors may matter too, as for a set that fits in no hemisphere.
    NeedsShape,
    /// The space cannot take them, for this cause and with this remedy.
    Refused(String),
}

/// A space in which edges and interiors can be measured.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Surface {
    /// The Euclidean plane.
    Plane,
    /// The sphere of this radius.
    Sphere(f64),
}

/// A metric, and smallest balls under it.
pub trait Space: Send + Sync {
    /// Coordinates in a vertex or a centre, as users give them.
    fn dimension(&self) -> usize;

    /// Coordinates in a lifted centre, the form that distances are computed from.
    fn width(&self) -> usize {
        self.dimension()
    }

    /// Lifts centres in place. They come as the first [`Space::dimension`] of [`Space::width`]
    /// columns, which lie one after another.
    fn lift(&self, _columns: &mut [f64]) {}

    /// The cause and remedy if some of these vertices are not in the space.
    fn refusal(&self, vertices: &[f64]) -> Option<String> {
        unbounded(vertices)
    }

    /// The distance between the lifted centres of each pair, exactly symmetric.
    fn distances(&self, pairs: &Pairs<'_>, out: &mut [f64]);

    /// d + `weight`·|ΔR| for each pair: the ball-Hausdorff distance at weight 1. The radius is
    /// the column after the centre.
    fn ball_distances(&self, weight: f64, pairs: &Pairs<'_>, out: &mut [f64]) {
        self.distances(pairs, out);
        add_radii(self.width(), weight, pairs, out);
    }

    /// The factor that makes lifted centres points of a Euclidean space in the
    /// unit of distance, if the space is one or is a sphere in one.
    fn ambient_scale(&self) -> Option<f64> {
        None
    }

    /// Whether the distance is conditionally negative definite, as kernels need. That of a
    /// Euclidean space or a sphere is. Any other space that is must say so.
    fn is_cnd(&self) -> bool {
        self.ambient_scale().is_some()
    }

    /// The surface that this is, if any.
    fn surface(&self) -> Option<Surface> {
        None
    }

    /// A function of one lifted coordinate that changes no faster than distance does.
    fn gauge(&self, _axis: usize, value: f64) -> f64 {
        value * self.ambient_scale().unwrap_or(1.0)
    }

    /// At most the computed distance from `point` to any lifted centre in a box.
    fn box_distance(&self, point: &[f64], low: &[f64], high: &[f64]) -> f64;

    /// The smallest ball around one or more accepted vertices. Writes its centre.
    fn enclose(&self, vertices: &[f64], scratch: &mut Vec<f64>, center: &mut [f64]) -> Enclosure;
}

/// The space that Python calls `name`.
///
/// # Errors
/// [`Error::Invalid`] if there is none with that dimension and those parameters.
pub fn named(name: &str, dimension: usize, parameters: &[f64]) -> Result<Arc<dyn Space>> {
    let at_most = |limit: usize| {
        let message = format!(
            "the {name} space takes 1 to {limit} coordinates, not {dimension}; give each point a row"
        );
        require((1..=limit).contains(&dimension), &message)
    };
    Ok(match (name, parameters) {
        ("Euclidean", []) => {
            at_most(Euclidean::MAX_DIMENSION)?;
            Arc::new(Euclidean { dimension })
        }
        ("Manhattan", []) => {
            at_most(Manhattan::MAX_DIMENSION)?;
            Arc::new(Manhattan { dimension })
        }
        ("Sphere", &[radius]) => {
            let message =
                format!("a sphere takes longitude and latitude, not {dimension} coordinates");
            require(dimension == 2, &message)?;
            Arc::new(Sphere { radius })
        }
        ("Torus", [norm, periods @ ..]) if periods.len() == dimension => {
            at_most(Manhattan::MAX_DIMENSION)?;
            Arc::new(Torus {
                periods: periods.to_vec(),
                is_l1: *norm == 1.0,
            })
        }
        _ => {
            return Err(Error::Invalid(format!(
                "there is no space {name}{parameters:?}"
            )));
        }
    })
}

/// Accepts the `vertices` of `row` if they all lie in `space`.
///
/// # Errors
/// [`Error::Row`] with the cause and remedy.
pub fn admit(space: &dyn Space, vertices: &[f64], row: usize) -> Result<()> {
    (space.refusal(vertices)).map_or(Ok(()), |problem| Err(Error::Row { row, problem }))
}

/// The cause and remedy if some coordinates are in no space at all.
fn unbounded(coordinates: &[f64]) -> Option<String> {
    // Leaves room to add distances, and catches -1.8e308 for "no data".
    const MAX_COORDINATE: f64 = 1e300;
    if simd::all(coordinates, |value| value.abs() <= MAX_COORDINATE) {
        return None;
    }
    let cause = if coordinates.iter().all(|value| value.is_finite()) {
        "a coordinate beyond 1e300, which may stand for missing data"
    } else {
        "a non-finite coordinate (NaN or infinity), as a blank cell or a failed reprojection \
         leaves behind"
    };
    Some(format!("has {cause}; correct or drop the row"))
}

fn add_radii(column: usize, weight: f64, pairs: &Pairs<'_>, out: &mut [f64]) {
    pairs.update(
        column,
        out,
        #[inline(always)]
        move |d, [a], [b]| d + weight * (a - b).abs(),
    );
}

/// How far `value` lies outside an interval.
#[inline(always)]
pub fn outside(value: f64, low: f64, high: f64) -> f64 {
    let gap = if value < low {
        low - value
    } else {
        value - high
    };
    if gap > 0.0 { gap } else { 0.0 }
}
