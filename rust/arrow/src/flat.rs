//! Rows of paths, built a vertex at a time.

use ball_hausdorff_core::shapes::Kind;

/// What is read of one geometry. A failure is a cause and a remedy,
/// worded to follow "the geometry at position 3".
pub type Decoded<T = ()> = Result<T, String>;

/// A geometry's type, numbered as in WKB and GeoArrow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the standard's")]
pub enum Type {
    Point = 1,
    Line,
    Polygon,
    MultiPoint,
    MultiLine,
    MultiPolygon,
    Collection,
}

impl Type {
    pub(crate) fn numbered(number: u32) -> Option<Self> {
        use Type::*;
        let all = [
            Point,
            Line,
            Polygon,
            MultiPoint,
            MultiLine,
            MultiPolygon,
            Collection,
        ];
        all.into_iter().find(|&kind| kind as u32 == number)
    }

    /// The type of every member, if there is just one.
    pub(crate) fn member(self) -> Option<Self> {
        match self {
            Self::MultiPoint => Some(Self::Point),
            Self::MultiLine => Some(Self::Line),
            Self::MultiPolygon => Some(Self::Polygon),
            _ => None,
        }
    }
}

/// Geometries without their empty parts. Counts are signed, as NumPy's are.
#[derive(Default)]
pub struct Flat {
    /// X and Y of every vertex.
    pub vertices: Vec<[f64; 2]>,
    /// The number of vertices in each row.
    pub counts: Vec<isize>,
    /// The number of paths in each row.
    pub path_counts: Vec<isize>,
    /// The [`Type`] of each row, which means nothing where it has no vertices.
    pub types: Vec<u8>,
    /// The number of vertices in each path.
    pub lengths: Vec<isize>,
    /// The [`Kind`] of each path.
    pub kinds: Vec<u8>,
}

impl Flat {
    /// The number of rows and vertices.
    pub(crate) fn size(&self) -> usize {
        self.vertices.len() + self.counts.len()
    }

    /// Makes a row of all that `add` adds.
    pub(crate) fn row(&mut self, add: impl FnOnce(&mut Self) -> Decoded<Type>) -> Decoded {
        let vertices = self.vertices.len();
        let paths = self.kinds.len();
        let kind = add(self)?;
        self.types.push(kind as u8);
        self.counts.push((self.vertices.len() - vertices) as isize);
        self.path_counts.push((self.kinds.len() - paths) as isize);
        Ok(())
    }

    /// Makes a geometry of the members that `add` adds. A multipoint is a single path.
    pub(crate) fn group(&mut self, kind: Type, add: impl FnOnce(&mut Self) -> Decoded) -> Decoded {
        let start = self.vertices.len();
        let paths = self.kinds.len();
        add(self)?;
        if kind == Type::MultiPoint {
            self.lengths.truncate(paths);
            self.kinds.truncate(paths);
            self.end_path(start, Kind::Points);
        }
        Ok(())
    }

    /// Adds a point, unless it is empty, which both encodings write as NaN.
    pub(crate) fn point(&mut self, point: [f64; 2]) {
        if !point.iter().all(|value| value.is_nan()) {
            self.vertices.push(point);
            self.end_path(self.vertices.len() - 1, Kind::Points);
        }
    }

    pub(crate) fn line(&mut self, vertices: impl Iterator<Item = [f64; 2]>) -> Decoded {
        let start = self.vertices.len();
        self.vertices.extend(vertices);
        if self.vertices.len() == start + 1 {
            return Err("has a line of one vertex; make it a point".into());
        }
        self.end_path(start, Kind::Line);
        Ok(())
    }

    /// Adds a shell and then its holes.
    pub(crate) fn polygon<Ring: Iterator<Item = [f64; 2]>>(
        &mut self,
        rings: impl Iterator<Item = Decoded<Ring>>,
    ) -> Decoded {
        let first = self.vertices.len();
        for (number, ring) in rings.enumerate() {
            let start = self.vertices.len();
            self.vertices.extend(ring?);
            match self.vertices[start..] {
                [] => {}
                _ if number > 0 && start == first => {
                    return Err("has a hole without a shell; repair or drop that row".into());
                }
                // The core has the better words for NaN.
                [a, _, .., b] if a == b || a.iter().any(|value| value.is_nan()) => {}
                _ => return Err("has a ring that is not closed; end it on its first vertex".into()),
            }
            self.end_path(start, if number == 0 { Kind::Shell } else { Kind::Hole });
        }
        Ok(())
    }

    /// Makes a path of any vertices from `start` on.
    fn end_path(&mut self, start: usize, kind: Kind) {
        if self.vertices.len() > start {
            self.lengths.push((self.vertices.len() - start) as isize);
            self.kinds.push(kind as u8);
        }
    }
}
