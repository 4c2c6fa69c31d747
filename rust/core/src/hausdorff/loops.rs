//! Where one set of polygons can stick out of another that nearly matches it.
//!
//! Tie each vertex of a source ring to a foot on one ring of the target. The ties cut
//! the space between the rings into small loops, and a point outside them all is inside
//! both rings or neither. So only loops need a search, and most are too thin to matter.
//! That holds for any choice of feet: a poor one costs only time.

use super::cell::Cell;
use super::index::{Index, Ring};
use super::surface::{Point, QUARTER, Segment};
use crate::base::math::extremes;

/// Cells that cover each point of the polygons of `source`, moved by `shift`, that is
/// farther than `enough` from `target`. `None` if the outlines do not run together.
pub fn strays<P: Point>(
    source: &Index<P>,
    target: &Index<P>,
    shift: P,
    slack: f64,
    enough: f64,
) -> Option<Vec<Cell<P>>> {
    // On the sphere, rings and loops need a plain inside, and a flat chart.
    if P::CURVATURE * (source.radius + target.radius + source.center.gap(target.center))
        > QUARTER / 2.0
    {
        return None;
    }
    let budget = 8 * (source.edges() + target.edges());
    let mut walk = Walk {
        source,
        target,
        shift,
        slack,
        enough,
        budget,
        points: Vec::new(),
        cells: Vec::new(),
    };
    for polygon in source.rings.chunk_by(|a, b| a.polygon == b.polygon) {
        let partner = |ring: &Ring| {
            let edge = source.edge(ring.edges.start);
            let middle = edge.a.towards(edge.b, 0.5).add(shift);
            target.ring_of(target.nearest(middle, 0).0)
        };
        let owner = target.rings[partner(&polygon[0])?].polygon;
        let first = target.rings.partition_point(|ring| ring.polygon < owner);
        let others =
            &target.rings[first..target.rings.partition_point(|ring| ring.polygon <= owner)];
        let mut is_matched = vec![false; others.len()];
        for ring in polygon {
            match partner(ring).filter(|&at| target.rings[at].polygon == owner) {
                Some(at) => is_matched[at - first] ^= walk.follow(ring, &target.rings[at])?,
                None => walk.whole(source, ring, shift)?,
            }
        }
        for (ring, is_matched) in others.iter().zip(is_matched) {
            if !is_matched {
                walk.whole(target, ring, P::ZERO)?;
            }
        }
    }
    Some(walk.cells)
}

struct Walk<'a, P> {
    source: &'a Index<P>,
    target: &'a Index<P>,
    shift: P,
    slack: f64,
    enough: f64,
    /// Vertices that loops may still take, which keeps the time linear.
    budget: usize,
    /// The vertices of the current loop.
    points: Vec<P>,
    cells: Vec<Cell<P>>,
}

impl<P: Point> Walk<'_, P> {
    /// Closes the loops between `ring` and `other`. True if they go round it an odd number of times.
    fn follow(&mut self, ring: &Ring, other: &Ring) -> Option<bool> {
        let target = self.target;
        let first = other.edges.start;
        let n = other.edges.len();
        let start = self.source.edge(ring.edges.start);
        let home = target
            .nearest(start.a.towards(start.b, 0.5).add(self.shift), 0)
            .0;
        let start = start.a.add(self.shift);
        let mut at = home;
        let mut foot = target.edge(home).foot(start);
        let mut forward = 0;
        let home_foot = foot;
        self.points.push(start);
        for edge in ring.edges.clone() {
            let source_edge = self.source.edge(edge).shifted(self.shift);
            let x = source_edge.b;
            self.points.push(x);
            let is_last = edge + 1 == ring.edges.end;
            let next = if is_last {
                home
            } else {
                self.edge_beside(x, at, other)
            };
            if !other.edges.contains(&next) {
                continue;
            }
            let own = self.points.len();
            self.points.push(foot);
            let ahead = (next + n - at) % n;
            let around = |steps: usize| target.edge(first + (at - first + steps) % n);
            if ahead <= n / 2 {
                self.points.extend((0..ahead).map(|steps| around(steps).b));
                forward += ahead as isize;
            } else {
                self.points
                    .extend((ahead + 1..=n).map(|steps| around(steps).a));
                forward -= (n - ahead) as isize;
            }
            at = next;
            foot = if is_last {
                home_foot
            } else {
                target.edge(next).foot(x)
            };
            self.points.push(foot);
            if own == 2 && self.is_short_tied(source_edge) {
                self.points.clear();
            } else {
                self.close(own)?;
            }
            self.points.push(x);
        }
        self.points.clear();
        Some(forward / n as isize % 2 != 0)
    }

    /// Whether the current loop, between `edge` and a path along the target, is spanned by short ties.
    ///
    /// Ties from each vertex of the path cut it into quadrilaterals. Each has one side on the
    /// target, and the distance to that side peaks at a corner.
    fn is_short_tied(&self, edge: Segment<P>) -> bool {
        let path = &self.points[2..];
        let ends = edge.a.gap(path[0]).max(edge.b.gap(path[path.len() - 1]));
        let inner = path[1..path.len() - 1].iter();
        let longest = inner.map(|x| x.nearest(&edge)).fold(ends, f64::max);
        P::bound_to_segment(longest, P::plus(edge.length(), longest)) <= self.enough
    }

    /// An edge of the target near `x`: usually one a few steps along `ring` from the edge `at`.
    fn edge_beside(&self, x: P, at: usize, ring: &Ring) -> usize {
        let (edge, distance) = self.target.walk(x, at, &ring.edges);
        if distance <= self.enough {
            edge
        } else {
            self.target.nearest(x, edge).0
        }
    }

    /// Takes a ring without a partner as a loop of its own.
    fn whole(&mut self, index: &Index<P>, ring: &Ring, shift: P) -> Option<()> {
        self.points
            .extend(ring.edges.clone().map(|edge| index.edge(edge).a.add(shift)));
        self.close(self.points.len())
    }

    /// Keeps a rectangle around the loop, unless it is thin. Its points from `own` on
    /// are the vertices of one path along the target's edges.
    fn close(&mut self, own: usize) -> Option<()> {
        self.budget = self.budget.checked_sub(self.points.len())?;
        let origin = *self.points.get(own).unwrap_or(&self.points[0]);
        let mut axes = self
            .points
            .iter()
            .rev()
            .map(|&end| Segment::new(origin, end));
        if let Some(axis) = axes.find(|axis| axis.normal != P::ZERO) {
            // On the sphere this is the gnomonic chart, where arcs are straight and no length shrinks.
            let ahead = P::ahead(&axis);
            let span = |points: &[P], direction: P| {
                extremes(points.iter().map(|&x| {
                    let stretch = if P::CURVATURE == 0.0 {
                        1.0
                    } else {
                        1.0 / x.dot(origin)
                    };
                    stretch * x.sub(origin).dot(direction)
                }))
            };
            let (back, front) = span(&self.points, ahead);
            let (right, left) = span(&self.points, axis.normal);
            // The target's path crosses the rectangle wherever it reaches along it.
            let (from, to) = span(&self.points[own..], ahead);
            let width = left - right;
            let beyond = (from - back).max(front - to);
            let square = width * width + beyond * beyond;
            if own == self.points.len()
                || square.sqrt() * (1.0 + P::CURVATURE * square) > self.enough
            {
                let rim = 4.0 * self.slack;
                let back = back - rim;
                let front = front + rim;
                let right = right - rim;
                let left = left + rim;
                let corner = |(along, across)| {
                    origin
                        .add(ahead.scale(along))
                        .add(axis.normal.scale(across))
                        .settle()
                };
                let corners = [(back, right), (front, right), (front, left), (back, left)];
                self.cells.push(Cell::new(corners.map(corner).to_vec()));
            }
        }
        self.points.clear();
        Some(())
    }
}
