//! The points, lines and rings of many geometries, as flat arrays.

use crate::base::error::require;
use crate::{Error, Result};

/// Sets of vertices, stored one after another. An empty one is a missing row.
#[derive(Clone, Copy)]
pub struct VertexSets<'a> {
    coordinates: &'a [f64],
    offsets: &'a [usize],
    dimension: usize,
}

impl<'a> VertexSets<'a> {
    /// Set i holds the vertices `offsets[i]..offsets[i + 1]`.
    ///
    /// # Errors
    /// [`Error::Invalid`] unless the offsets rise to the number of vertices.
    pub fn new(coordinates: &'a [f64], offsets: &'a [usize], dimension: usize) -> Result<Self> {
        let end = offsets.last().map(|last| last * dimension);
        require(
            offsets.is_sorted() && end == Some(coordinates.len()),
            "the offsets do not match the coordinates",
        )?;
        Ok(Self {
            coordinates,
            offsets,
            dimension,
        })
    }

    /// The number of sets.
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The coordinates of all sets.
    pub fn coordinates(&self) -> &'a [f64] {
        self.coordinates
    }

    /// The coordinates of one set.
    pub fn get(&self, row: usize) -> &'a [f64] {
        &self.coordinates
            [self.offsets[row] * self.dimension..self.offsets[row + 1] * self.dimension]
    }
}

/// What a path's vertices stand for. Python's `Kind` has the same numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Separate points.
    Points = 0,
    /// A chain of edges.
    Line = 1,
    /// A polygon's first ring. Every ring ends on its first vertex.
    Shell = 2,
    /// A further ring of the same polygon, wherever it lies.
    Hole = 3,
}

const KINDS: [Kind; 4] = [Kind::Points, Kind::Line, Kind::Shell, Kind::Hole];

/// A run of vertices with one meaning.
#[derive(Clone, Copy, Debug)]
pub struct Path<'a> {
    /// What the vertices stand for.
    pub kind: Kind,
    /// One or more vertices.
    pub vertices: &'a [[f64; 2]],
}

impl Path<'_> {
    /// Whether it bounds an area.
    pub fn is_ring(&self) -> bool {
        matches!(self.kind, Kind::Shell | Kind::Hole)
    }

    /// The ends of each edge. A point is an edge from itself to itself.
    pub fn edges(&self) -> impl Iterator<Item = ([f64; 2], [f64; 2])> + '_ {
        let step = usize::from(self.kind != Kind::Points && self.vertices.len() > 1);
        let ends = self.vertices[step..].iter().copied();
        self.vertices.iter().copied().zip(ends)
    }
}

/// Two-dimensional geometries, each the union of its points, lines and polygons.
///
/// A polygon holds its rings and whatever lies inside an odd number of them.
pub struct Shapes<'a> {
    sets: VertexSets<'a>,
    paths: Vec<Path<'a>>,
    first_paths: Vec<usize>,
}

impl<'a> Shapes<'a> {
    /// Divides the vertices of `sets` into paths: path i has `lengths[i]` of them
    /// and the [`Kind`] numbered `kinds[i]`.
    ///
    /// # Errors
    /// [`Error::Invalid`] unless the paths exactly fill the sets.
    pub fn new(sets: VertexSets<'a>, lengths: &[usize], kinds: &[u8]) -> Result<Self> {
        const MISMATCH: &str = "the paths do not match the coordinates";
        require(sets.dimension == 2, "paths need two coordinates")?;
        let mut described = lengths.iter().zip(kinds);
        let mut paths = Vec::with_capacity(kinds.len());
        let mut first_paths = vec![0];
        for row in 0..sets.len() {
            let mut rest = sets.get(row).as_chunks().0;
            while !rest.is_empty() {
                let path = described.next().and_then(|(&length, &kind)| {
                    let kind = *KINDS.get(usize::from(kind))?;
                    let vertices = rest.split_off(..length).filter(|_| length > 0)?;
                    Some(Path { kind, vertices })
                });
                paths.push(path.ok_or_else(|| Error::Invalid(MISMATCH.into()))?);
            }
            first_paths.push(paths.len());
        }
        require(described.next().is_none(), MISMATCH)?;
        Ok(Self {
            sets,
            paths,
            first_paths,
        })
    }

    /// The number of geometries.
    pub fn len(&self) -> usize {
        self.first_paths.len() - 1
    }

    /// The vertices of each geometry.
    pub fn vertices(&self) -> VertexSets<'a> {
        self.sets
    }

    /// The paths of one geometry. A polygon's holes follow its shell.
    pub fn get(&self, row: usize) -> &[Path<'a>] {
        &self.paths[self.first_paths[row]..self.first_paths[row + 1]]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_must_fill_their_sets() {
        let sets = VertexSets::new(&[0.0; 10], &[0, 3, 5], 2).unwrap();
        let shapes = Shapes::new(sets, &[1, 2, 2], &[0, 1, 0]).unwrap();
        let edges = |row| shapes.get(row).iter().flat_map(Path::edges).count();
        assert_eq!((shapes.len(), edges(0), edges(1)), (2, 2, 2));
        for lengths in [&[2, 3][..], &[3], &[3, 2, 1], &[3, 0, 2]] {
            assert!(Shapes::new(sets, lengths, &[1; 3]).is_err());
        }
    }
}
