//! The Hausdorff distance between filled sets, in the plane and on the sphere,
//! and between finite sets in any space.

mod cell;
mod figures;
mod index;
mod loops;
mod neighbors;
mod points;
mod search;
mod surface;
mod witness;

pub use figures::Figures;
pub use neighbors::ShapeTree;
pub use points::PointSet;

use crate::base::math;
use crate::base::vector::Vector;
use crate::shapes::Path;
use crate::{Control, Result, globe};
use index::Index;
use search::Search;
use surface::Point;

/// A generous bound on the rounding in a constructed point, relative to the size
/// of its coordinates.
const ROUNDING: f64 = 16.0 * f64::EPSILON;

/// A non-empty set that is ready to be measured against others like it.
pub trait Set: Send + Sync {
    /// The greatest distance from a point of this set to `target`, or `known` if
    /// that is greater. Both are as [`Set::length`] takes them.
    fn directed(&self, target: &Self, known: f64, control: &Control) -> Result<f64>;

    /// Orders sets roughly by extent, and ties only those that are alike.
    fn size(&self) -> impl PartialOrd;

    /// Adds extremes over the set of functions that change no faster than distance does.
    fn marks(&self, out: &mut Vec<f64>);

    /// The distance that a result of [`Set::directed`] stands for.
    fn length(&self, found: f64) -> f64 {
        found
    }

    /// The greater of [`Set::directed`] in each direction.
    fn both_ways(&self, other: &Self, control: &Control) -> Result<f64> {
        other.directed(self, self.directed(other, 0.0, control)?, control)
    }

    /// The Hausdorff distance, exactly symmetric, or if `one_way` its directed half.
    fn hausdorff(&self, other: &Self, one_way: bool, control: &Control) -> Result<f64> {
        // The larger set usually holds the answer, which cuts the second search short.
        let found = if one_way {
            self.directed(other, 0.0, control)
        } else if self.size() < other.size() {
            other.both_ways(self, control)
        } else {
            self.both_ways(other, control)
        };
        Ok(self.length(found?))
    }
}

/// A geometry in the plane (`D` = 2) or on the sphere (`D` = 3).
///
/// Distances between filled figures are right to 1e-9 relative, with an absolute
/// floor of 1e-13 times the extent of the pair, or times the sphere's radius.
/// Otherwise they run from the vertices of one figure to the edges of the other.
#[derive(PartialEq)]
pub struct Figure<const D: usize> {
    index: Index<[f64; D]>,
    filled: bool,
    /// The length of 1 in the index.
    unit: f64,
}

impl Figure<2> {
    /// Indexes non-empty `paths`. Figures that are to meet need the same `largest`,
    /// a bound on the size of all their coordinates.
    pub fn planar(
        paths: &[Path<'_>],
        filled: bool,
        largest: f64,
        control: &Control,
    ) -> Result<Self> {
        /// Coordinates are scaled to about this. Their squares still fit in a
        /// float, as do those of lengths 1e290 times smaller.
        const TOP: f64 = 1e145;
        let unit = math::power_of_two(largest / TOP);
        // Shift to the first vertex: rounding at UTM northings would swamp a small parcel.
        let origin = paths[0].vertices[0].scale(1.0 / unit);
        let place = |vertex: [f64; 2]| vertex.scale(1.0 / unit).sub(origin);
        let index = Index::new(paths, origin, place, filled, control)?;
        Ok(Self {
            index,
            filled,
            unit,
        })
    }
}

impl Figure<3> {
    /// Indexes non-empty `paths` of longitudes and latitudes in degrees.
    ///
    /// # Errors
    /// Those of [`globe::read`].
    pub fn spherical(
        paths: &[Path<'_>],
        row: usize,
        filled: bool,
        radius: f64,
        control: &Control,
    ) -> Result<Self> {
        let reading = globe::read(paths, row)?;
        let place = |[lon, lat]: [f64; 2]| math::unit_vector(lon, lat);
        let index = Index::new(&reading.paths(), [0.0; 3], place, filled, control)?;
        Ok(Self {
            index,
            filled,
            unit: radius,
        })
    }

    /// A unit vector that is farthest from the figure, and its distance.
    pub fn remotest(&self, control: &Control) -> Result<([f64; 3], f64)> {
        let index = &self.index;
        let (place, distance) = Search::everywhere(index, control)?;
        let as_far = |&x: &[f64; 3]| index.nearest(x, 0).1 >= distance - ROUNDING;
        let top = witness::smooth_peaks(index, place).find(as_far);
        Ok((top.unwrap_or(place), self.length(distance)))
    }
}

impl<const D: usize> Set for Figure<D>
where
    [f64; D]: Point,
{
    fn directed(&self, target: &Self, known: f64, control: &Control) -> Result<f64> {
        if self == target {
            return Ok(known);
        }
        let search = Search::start(&self.index, &target.index, self.filled, known, control)?;
        search.finish(&self.index, known)
    }

    /// The vertices of both come first. The farthest rules out most edges and interiors.
    fn both_ways(&self, other: &Self, control: &Control) -> Result<f64> {
        if self == other {
            return Ok(0.0);
        }
        let there = Search::start(&self.index, &other.index, self.filled, 0.0, control)?;
        let back = Search::start(
            &other.index,
            &self.index,
            self.filled,
            there.found(),
            control,
        )?;
        let found = there.finish(&self.index, back.found())?;
        back.finish(&other.index, found)
    }

    fn size(&self) -> impl PartialOrd {
        let index = &self.index;
        (index.radius, index.origin, &index.nodes)
    }

    /// In the plane, the bounding box. On the sphere, the distances from the ends of the axes.
    fn marks(&self, out: &mut Vec<f64>) {
        let index = &self.index;
        for (axis, sign) in (0..D).flat_map(|axis| [(axis, -1.0), (axis, 1.0)]) {
            if <[f64; D]>::CURVATURE == 0.0 {
                let (least, most) = index.spans[axis];
                let end = if sign < 0.0 { least } else { most };
                out.push(self.unit * (end + index.origin[axis]));
            } else {
                let pole = std::array::from_fn(|k| if k == axis { sign } else { 0.0 });
                let (edge, distance) = index.nearest(pole, 0);
                // Offset by the radius, so that the marks show the size of their rounding.
                let gap = if index.holds(pole, index.edge(edge)) {
                    0.0
                } else {
                    self.length(distance)
                };
                out.push(self.unit + gap);
            }
        }
    }

    fn length(&self, found: f64) -> f64 {
        if <[f64; D]>::CURVATURE == 0.0 {
            self.unit * found
        } else {
            self.unit * (2.0 * libm::atan(0.5 * found))
        }
    }
}
