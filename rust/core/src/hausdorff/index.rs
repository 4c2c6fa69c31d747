//! A tree over the edges of one geometry.
//!
//! Each node is a capsule: everything within a radius of a segment. Capsules hug
//! a boundary far better than boxes do, and mean the same on the sphere.

use std::ops::Range;

use super::cell::Cell;
use super::surface::{Point, QUARTER, Segment};
use crate::base::math::{extremes, greatest};
use crate::shapes::{Kind, Path};
use crate::{Control, Result};

/// Nodes with fewer edges take microseconds to build.
const LARGE_NODE: usize = 4096;
/// A chain of up to this many edges is halved along its length, which needs no sorting.
/// A longer one may wind over itself so often that only sorting separates its halves.
const SHORT_CHAIN: usize = 256;

/// A capsule around some edges. A leaf is one edge, with radius zero.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Node<P> {
    /// Both ends are vertices.
    pub axis: Segment<P>,
    pub radius: f64,
    /// A bound on the distance from either end to the rest.
    pub extent: f64,
    /// How many nodes on the second child is, or zero for a leaf. The first is next.
    second: u32,
    /// For a leaf, its edge's place along the paths.
    number: u32,
}

#[derive(Clone, Copy)]
struct Edge<P> {
    a: P,
    b: P,
    number: u32,
}

/// A ring of a filled polygon.
#[derive(PartialEq)]
pub struct Ring {
    /// The numbers of its edges.
    pub edges: Range<usize>,
    pub polygon: u32,
}

/// One non-empty geometry, ready for queries in coordinates relative to `origin`.
#[derive(PartialEq)]
pub struct Index<P> {
    pub origin: P,
    /// The root comes first.
    pub nodes: Vec<Node<P>>,
    /// With `radius`, a ball around the whole set; not the smallest.
    pub center: P,
    pub radius: f64,
    /// The least and the greatest of the first two coordinates: in the plane, the bounding box.
    pub spans: [(f64, f64); 2],
    /// In the order of their edges and their polygons.
    pub rings: Vec<Ring>,
    /// The node of each edge, by number.
    leaves: Vec<u32>,
    /// A point clear of every edge, and the polygons that hold it.
    landmark: (P, Vec<u32>),
}

impl<P: Point> Index<P> {
    /// Indexes `paths`, with `place` giving each vertex relative to `origin`.
    /// Unless `filled`, rings are only lines and no vertex is added.
    pub fn new(
        paths: &[Path<'_>],
        origin: P,
        place: impl Fn([f64; 2]) -> P,
        filled: bool,
        control: &Control,
    ) -> Result<Self> {
        let mut edges = Vec::with_capacity(paths.iter().map(|path| path.vertices.len()).sum());
        let mut rings = Vec::new();
        let mut polygon = 0;
        for path in paths {
            if path.kind == Kind::Shell {
                polygon += 1;
            }
            let first = edges.len();
            for (a, b) in path.edges() {
                control.check()?;
                push(&mut edges, place(a), place(b), filled);
            }
            if filled && path.is_ring() {
                rings.push(Ring {
                    edges: first..edges.len(),
                    polygon,
                });
            }
        }

        // Touching fresh memory can take seconds, so it too must be open to Ctrl-C.
        let count = 2 * edges.len() - 1;
        let mut nodes = Vec::with_capacity(count);
        while nodes.len() < count {
            control.check()?;
            nodes.resize(count.min(nodes.len() + LARGE_NODE), leaf(&edges[0]));
        }
        build(&mut edges, &mut nodes, control)?;
        let mut leaves = vec![0; edges.len()];
        for (at, node) in nodes.iter().enumerate() {
            if node.second == 0 {
                leaves[node.number as usize] = at as u32;
            }
        }
        let mut index = Self {
            origin,
            nodes,
            center: edges[0].a,
            radius: 0.0,
            spans: [0, 1].map(|k| extremes(vertices(&edges).map(|x| x.as_ref()[k]))),
            rings,
            leaves,
            landmark: (P::ZERO, Vec::new()),
        };

        let axis = index.nodes[0].axis;
        if P::CURVATURE == 0.0 || axis.length() < QUARTER {
            index.center = axis.a.towards(axis.b, 0.5);
        }
        index.radius = farthest_vertex(&edges, |x| x.gap(index.center)).1;
        if P::CURVATURE > 0.0 && index.radius >= QUARTER {
            index.radius = P::BEYOND;
        }

        // Well outside the ball, nothing holds a landmark. Only a wide cap leaves no such room.
        let margin = 1.5 * index.radius + 0.5 * QUARTER * P::CURVATURE;
        let mut landmarks = P::landmarks(index.center, index.radius);
        if let Some(outside) = landmarks.find(|x| x.gap(index.center) > margin) {
            index.landmark.0 = outside;
        } else if index.has_area() {
            let clearance = |x: &P| index.nearest(*x, 0).1;
            let landmarks = P::landmarks(index.center, index.radius);
            let clearest = landmarks.max_by(|x, y| clearance(x).total_cmp(&clearance(y)));
            let point = clearest.unwrap_or(index.center);
            index.landmark.0 = point;
            for (path, ring) in paths.iter().filter(|path| path.is_ring()).zip(&index.rings) {
                control.check()?;
                if point.is_inside(path) {
                    index.landmark.1.push(ring.polygon);
                }
            }
        }
        Ok(index)
    }

    /// The children of a node, or `None` for a leaf.
    #[inline(always)]
    pub fn children(&self, node: usize) -> Option<[usize; 2]> {
        let second = self.nodes[node].second as usize;
        (second > 0).then_some([node + 1, node + second])
    }

    pub fn has_area(&self) -> bool {
        !self.rings.is_empty()
    }

    /// Whether every edge belongs to a ring.
    pub fn is_only_polygons(&self) -> bool {
        self.rings
            .iter()
            .map(|ring| ring.edges.len())
            .sum::<usize>()
            == self.edges()
    }

    /// The number of edges.
    pub fn edges(&self) -> usize {
        self.leaves.len()
    }

    /// The edge with this number.
    #[inline(always)]
    pub fn edge(&self, number: usize) -> &Segment<P> {
        &self.nodes[self.leaves[number] as usize].axis
    }

    /// Which of the rings has the edge with this number, if any.
    pub fn ring_of(&self, number: usize) -> Option<usize> {
        let at = self.rings.partition_point(|ring| ring.edges.end <= number);
        self.rings.get(at)?.edges.contains(&number).then_some(at)
    }

    /// The number of the edge nearest to `x`, and its distance. A `guess` that is close saves time.
    pub fn nearest(&self, x: P, guess: usize) -> (usize, f64) {
        let mut found = (guess, x.nearest(self.edge(guess)));
        if let Some(children) = self.children(0) {
            self.approach(x, children, &mut found);
        }
        found
    }

    /// Steps from the edge `at` round a `cycle` of edges while that brings `x` nearer.
    /// It gives the last edge and its distance, which for alike shapes saves a search of the tree.
    pub fn walk(&self, x: P, at: usize, cycle: &Range<usize>) -> (usize, f64) {
        /// A search of the tree costs about as much as this many steps.
        const STEPS: usize = 8;
        let mut best = (at, x.nearest(self.edge(at)));
        for step in [1, cycle.len() - 1] {
            for _ in 0..STEPS {
                let ahead = best.0 + step;
                let edge = if ahead < cycle.end {
                    ahead
                } else {
                    ahead - cycle.len()
                };
                let distance = x.nearest(self.edge(edge));
                if distance >= best.1 {
                    break;
                }
                best = (edge, distance);
            }
            if best.0 != at {
                break;
            }
        }
        best
    }

    fn approach(&self, x: P, children: [usize; 2], found: &mut (usize, f64)) {
        for (node, clearance) in self.by_clearance(x, children) {
            if clearance >= found.1 {
                return;
            }
            match self.children(node) {
                Some(children) => self.approach(x, children, found),
                None => *found = (self.nodes[node].number as usize, clearance),
            }
        }
    }

    /// Two nodes, each with a lower bound on its distance from `x`, nearer first.
    #[inline(always)]
    fn by_clearance(&self, x: P, [i, j]: [usize; 2]) -> [(usize, f64); 2] {
        let p = &self.nodes[i];
        let q = &self.nodes[j];
        let first = (i, P::clearance(x.nearest(&p.axis), p.radius));
        let second = (j, P::clearance(x.nearest(&q.axis), q.radius));
        std::hint::select_unpredictable(first.1 <= second.1, [first, second], [second, first])
    }

    /// Whether a polygon holds `x`. Within rounding of an edge, either answer may come.
    /// The test runs parallel to `guide`: along a nearby edge, it crosses few others.
    pub fn holds(&self, x: P, guide: &Segment<P>) -> bool {
        if !self.has_area() || x.gap(self.center) > self.radius {
            return false;
        }
        let step = guide.b.sub(guide.a);
        let outward = step.dot(x.sub(self.center)).signum() / step.norm2().sqrt();
        let exit = x.add(step.scale(outward).scale(3.0 * self.radius)).settle();
        let (end, mut polygons) = if step.norm2() > 0.0 && exit.gap(self.center) > 1.5 * self.radius
        {
            (exit, Vec::new())
        } else {
            self.landmark.clone()
        };
        self.cross(0, &Segment::new(x, end), &mut polygons);
        polygons.sort_unstable();
        (polygons.chunk_by(u32::eq)).any(|same| same.len() % 2 == 1)
    }

    /// Adds the polygon of each edge that `ray` crosses.
    fn cross(&self, node: usize, ray: &Segment<P>, polygons: &mut Vec<u32>) {
        let Node {
            axis,
            radius,
            extent,
            number,
            ..
        } = &self.nodes[node];
        if let Some(children) = self.children(node) {
            let a = ray.side(axis.a);
            let b = ray.side(axis.b);
            // Missing one edge of a vertex on the ray would flip the parity.
            let margin =
                radius + super::ROUNDING * (extent + self.radius.min(QUARTER) + P::CURVATURE);
            let ahead = axis.a.progress(ray).0.max(axis.b.progress(ray).0);
            if a.min(b) <= margin && a.max(b) >= -margin && ahead >= -margin {
                for child in children {
                    self.cross(child, ray, polygons);
                }
            }
        } else if ray.is_crossed(axis.a, axis.b) {
            polygons.extend(
                self.ring_of(*number as usize)
                    .map(|at| self.rings[at].polygon),
            );
        }
    }

    /// An edge near the centre that may pass through `cell`, once moved by `shift`.
    /// With `None`, the cell is all inside or all outside, but for a rim of `slack`.
    pub fn edge_through(
        &self,
        cell: &Cell<P>,
        walls: &[Segment<P>],
        shift: P,
        slack: f64,
    ) -> Option<Segment<P>> {
        let center = cell.center.sub(shift);
        let reach = P::plus(cell.radius, slack);
        let mut pending = Vec::with_capacity(32);
        pending.push(0);
        while let Some(node) = pending.pop() {
            let axis = self.nodes[node].axis.shifted(shift);
            let margin = self.nodes[node].radius + 3.0 * slack;
            if (walls.iter()).any(|wall| wall.side(axis.a).max(wall.side(axis.b)) < -margin) {
                continue;
            }
            if let Some(children) = self.children(node) {
                let later_first = self.by_clearance(center, children).into_iter().rev();
                pending.extend(later_first.filter(|c| c.1 <= reach).map(|c| c.0));
            } else if cell.straddles(|x| axis.side(x), slack) {
                return Some(axis);
            }
        }
        None
    }
}

/// Adds an edge. If `split`, a long arc goes in as pieces, which bound better.
fn push<P: Point>(edges: &mut Vec<Edge<P>>, a: P, b: P, split: bool) {
    /// The squared chord of 29°.
    const LONGEST: f64 = 0.25;
    if split && P::CURVATURE * a.sub(b).norm2() > LONGEST {
        // Unlike a weighted mean, this sum is exact even close to antipodes.
        let middle = a.add(b).settle();
        push(edges, a, middle, split);
        push(edges, middle, b, split);
    } else {
        let number = edges.len() as u32;
        edges.push(Edge { a, b, number });
    }
}

fn leaf<P: Point>(edge: &Edge<P>) -> Node<P> {
    Node {
        axis: Segment::new(edge.a, edge.b),
        radius: 0.0,
        extent: 0.0,
        second: 0,
        number: edge.number,
    }
}

fn vertices<P: Point>(edges: &[Edge<P>]) -> impl Iterator<Item = P> {
    edges.iter().flat_map(|edge| [edge.a, edge.b])
}

fn farthest_vertex<P: Point>(edges: &[Edge<P>], distance: impl Fn(P) -> f64) -> (P, f64) {
    greatest(vertices(edges), distance)
}

/// Two vertices that lie far apart.
fn long_axis<P: Point>(edges: &[Edge<P>]) -> Segment<P> {
    let (a, _) = farthest_vertex(edges, |x| x.sub(edges[0].a).norm2());
    let (b, _) = farthest_vertex(edges, |x| x.sub(a).norm2());
    Segment::new(a, b)
}

/// The node over `edges`, whose vertices lie within `radius` of `axis`.
#[inline(always)]
fn branch<P: Point>(edges: &[Edge<P>], axis: Segment<P>, mut radius: f64) -> Node<P> {
    if P::CURVATURE > 0.0 {
        // An arc bulges beyond its ends, the more the longer it is.
        let chords2 = edges.iter().map(|edge| edge.a.sub(edge.b).norm2());
        let chord2 = chords2.fold(0.0, f64::max);
        radius = P::bound_to_segment(radius, (chord2 / (4.0 - chord2).max(0.0)).sqrt());
    }
    Node {
        axis,
        radius,
        extent: P::plus(axis.length(), radius),
        second: 2 * (edges.len() / 2) as u32,
        number: 0,
    }
}

/// Writes the tree over `edges` that each start where the last one ends.
fn build_chain<P: Point>(edges: &[Edge<P>], nodes: &mut [Node<P>]) {
    if let [edge] = edges {
        nodes[0] = leaf(edge);
        return;
    }
    let start = edges[0].a;
    let end = edges[edges.len() - 1].b;
    let axis = if start == end {
        long_axis(edges)
    } else {
        Segment::new(start, end)
    };
    // The last vertex is the first again, or else lies on the axis.
    let (_, radius) = greatest(edges, |edge| edge.a.nearest(&axis));
    nodes[0] = branch(edges, axis, radius);
    let half = edges.len() / 2;
    build_chain(&edges[..half], &mut nodes[1..]);
    build_chain(&edges[half..], &mut nodes[2 * half..]);
}

/// Writes the tree over `edges` to `nodes`, halving at the median of the wider axis.
fn build<P: Point>(edges: &mut [Edge<P>], nodes: &mut [Node<P>], control: &Control) -> Result<()> {
    if edges.len() <= SHORT_CHAIN && edges.windows(2).all(|pair| pair[0].b == pair[1].a) {
        build_chain(edges, nodes);
        return Ok(());
    }
    control.check()?;
    let axis = long_axis(edges);
    let (_, radius) = farthest_vertex(edges, |x| x.nearest(&axis));
    nodes[0] = branch(edges, axis, radius);

    let half = edges.len() / 2;
    let key = |edge: &Edge<P>, k: usize| edge.a.as_ref()[k] + edge.b.as_ref()[k];
    if edges.len() > 2 {
        let (k, _) = greatest(0..axis.a.as_ref().len(), |k| {
            let (low, high) = extremes(edges.iter().map(|edge| key(edge, k)));
            high - low
        });
        edges.select_nth_unstable_by(half, |p, q| key(p, k).total_cmp(&key(q, k)));
    }
    let large = edges.len() > LARGE_NODE;
    let (first, second) = edges.split_at_mut(half);
    let (first_nodes, second_nodes) = nodes[1..].split_at_mut(2 * half - 1);
    let mut first = || build(first, first_nodes, control);
    let mut second = || build(second, second_nodes, control);
    let (first, second) = if large {
        rayon::join(first, second)
    } else {
        (first(), second())
    };
    first.and(second)
}
