//! Exact neighbours under d + w·|ΔR|, from a k-d tree over centre and radius together.

mod conditioning;
mod divide;
mod search;
mod shapes;

pub use shapes::ShapeTree;

pub use conditioning::Quotas;

use rayon::prelude::*;

use crate::base::error::require;
use crate::base::pairs::{Columns, Pairs};
use crate::sites::{Sites, ball_hausdorff};
use crate::space::outside;
use crate::{Control, Result};

/// The most sites in a leaf, which is searched as one vector loop.
const LEAF: usize = 32;

/// A tree of fewer sites stays in cache, whatever the order of the queries.
const CACHED: usize = 1 << 15;

/// The neighbours of many queries, one list after another, each nearest first.
pub struct Lists {
    /// The length of each list.
    pub counts: Vec<usize>,
    /// The distance to each neighbour.
    pub distances: Vec<f64>,
    /// Its row in the index.
    pub rows: Vec<isize>,
}

/// A balanced tree. A position is an index into its own order of the sites.
#[derive(Clone)]
pub struct Tree {
    sites: Sites,
    weight: f64,
    /// The input row at each position.
    rows: Vec<u32>,
    /// Each position's place in an order that breaks ties; at first its row.
    ranks: Vec<u32>,
    sources: Vec<u32>,
    /// For each node in preorder, its lower corner and then its upper.
    boxes: Vec<f64>,
    /// For each node, its least rank and a bit for each source in it.
    labels: Vec<(u32, u64)>,
    /// The unit of distance in each column.
    units: Vec<f64>,
    /// If set, distances compare as f32 fractions of this length.
    extent: Option<f64>,
}

/// A node, its positions, and how many nodes its subtree has.
#[derive(Clone, Copy)]
struct Node {
    id: usize,
    start: usize,
    end: usize,
    nodes: usize,
}

impl Node {
    fn root(len: usize) -> Self {
        let nodes = 2 * len.div_ceil(LEAF).next_power_of_two() - 1;
        Self {
            id: 0,
            start: 0,
            end: len,
            nodes,
        }
    }

    #[inline(always)]
    fn children(self) -> Option<[Self; 2]> {
        let (nodes, middle) = (self.nodes / 2, self.start.midpoint(self.end));
        (nodes > 0).then_some([
            Self {
                id: self.id + 1,
                end: middle,
                nodes,
                ..self
            },
            Self {
                id: self.id + 1 + nodes,
                start: middle,
                nodes,
                ..self
            },
        ])
    }
}

/// Sources from 63 on share a bit, which only makes pruning less sharp.
fn source_bit(source: u32) -> u64 {
    1 << source.min(63)
}

impl Tree {
    /// Indexes `sites` under the radius weight `weight`.
    ///
    /// With `sources`, it is for a model, and distances that agree to seven digits
    /// tie. On a grid, rounding would otherwise pick other neighbours in other units.
    pub fn new(
        sites: &Sites,
        weight: f64,
        sources: Option<&[i32]>,
        control: &Control,
    ) -> Result<Self> {
        let (n, columns) = (sites.len(), sites.space().width() + 1);
        require(
            n <= i32::MAX as usize,
            "a neighbour index holds at most 2,147,483,647 rows",
        )?;
        require(
            sources.is_none_or(|sources| sources.len() == n),
            "each row needs one source",
        )?;
        let mut units = vec![sites.space().ambient_scale().unwrap_or(1.0); columns];
        units[columns - 1] = weight;
        let root = Node::root(n);
        let (rows, boxes) = divide::arrange(sites, &units, control)?;
        let widths = (0..columns).map(|k| (boxes[columns + k] - boxes[k]) * units[k]);
        let extent = widths.fold(f64::MIN_POSITIVE, f64::max);
        let source = |&row: &u32| sources.map_or(0, |sources| sources[row as usize] as u32);
        let mut tree = Self {
            sites: sites.select(&rows),
            weight,
            ranks: rows.clone(),
            sources: rows.iter().map(source).collect(),
            rows,
            boxes,
            units,
            labels: vec![(0, 0); root.nodes],
            extent: sources.map(|_| extent),
        };
        tree.label(root);
        Ok(tree)
    }

    /// The input rows in the tree's order, in which near sites are near in memory.
    pub fn rows(&self) -> &[u32] {
        &self.rows
    }

    fn root(&self) -> Node {
        Node::root(self.rows.len())
    }

    fn label(&mut self, node: Node) -> (u32, u64) {
        let merge = |a: (u32, u64), b: (u32, u64)| (a.0.min(b.0), a.1 | b.1);
        self.labels[node.id] = match node.children() {
            Some([left, right]) => merge(self.label(left), self.label(right)),
            None => (node.start..node.end)
                .map(|at| (self.ranks[at], source_bit(self.sources[at])))
                .fold((u32::MAX, 0), merge),
        };
        self.labels[node.id]
    }

    /// A distance as it is compared. This never reverses an order.
    #[inline(always)]
    fn rounded(&self, distance: f64) -> f64 {
        self.extent
            .map_or(distance, |extent| f64::from((distance / extent) as f32))
    }

    /// At most the rounded distance from `ball` to anything under `node`.
    #[inline(always)]
    fn bound(&self, ball: &[f64], node: Node) -> f64 {
        let width = ball.len() - 1;
        let (low, high) = self.boxes[node.id * 2 * ball.len()..].split_at(ball.len());
        let apart = self.sites.space().box_distance(&ball[..width], low, high);
        self.rounded(apart + self.weight * outside(ball[width], low[width], high[width]))
    }

    /// The rounded distances from `ball` to the sites of a leaf.
    #[inline(always)]
    fn measure(&self, ball: &[f64], leaf: Node) -> [f64; LEAF] {
        let mut out = [0.0; LEAF];
        // A full block past the leaf's end is quicker than a scalar remainder.
        let run = &mut out[..LEAF.min(self.rows.len() - leaf.start)];
        let pairs = Pairs::fan(Columns::new(ball, 1), self.sites.from(leaf.start));
        ball_hausdorff(self.sites.space(), self.weight, &pairs, run);
        if self.extent.is_some() {
            crate::base::simd::map(
                &mut out,
                #[inline(always)]
                |distance| self.rounded(distance),
            );
        }
        out
    }

    /// Copies the lifted centre and radius of one of `sites`.
    fn load(&self, sites: &Sites, row: usize, ball: &mut Vec<f64>) {
        ball.clear();
        ball.extend((0..=self.sites.space().width()).map(|k| sites.from(0).get(row, k)));
    }

    /// Runs `work(row, its ball, its slot)` in parallel for each of `sites`.
    fn for_each<T: Send>(
        &self,
        sites: &Sites,
        slots: impl IndexedParallelIterator<Item = T>,
        control: &Control,
        work: impl Fn(usize, &[f64], T) + Sync,
    ) -> Result<()> {
        const REPORT_EVERY: usize = 256;
        self.sites.require_like(sites)?;
        require(slots.len() == sites.len(), "the output has the wrong size")?;
        let run = |ball: &mut Vec<f64>, (row, slot): (usize, T)| {
            self.load(sites, row, ball);
            work(row, ball, slot);
            if row % REPORT_EVERY == 0 {
                control.advance(REPORT_EVERY.min(sites.len() - row));
            }
            control.check()
        };
        if self.rows.len() < CACHED {
            return slots.enumerate().try_for_each_init(Vec::new, run);
        }
        // Taken in the tree's order, each query finds the nodes of the last still in cache.
        let place = |(row, slot)| (self.place(sites.from(row)), (row, slot));
        let mut queries: Vec<_> = slots.enumerate().map(place).collect();
        queries.par_sort_unstable_by_key(|query| query.0);
        queries
            .into_par_iter()
            .map(|query| query.1)
            .try_for_each_init(Vec::new, run)
    }

    /// The first position of a small subtree near the first of `sites`.
    fn place(&self, sites: Columns<'_>) -> usize {
        let (columns, mut node) = (self.units.len(), self.root());
        while let Some([left, right]) = node.children().filter(|_| node.nodes > 64) {
            let corners = |node: Node| &self.boxes[node.id * 2 * columns..][..2 * columns];
            let axis = divide::widest(corners(node), &self.units);
            node = if sites.get(0, axis) < corners(right)[axis] {
                left
            } else {
                right
            };
        }
        node.start
    }
}
