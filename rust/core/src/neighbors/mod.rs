//! Exact neighbours under d + w·|ΔR|, from a k-d tree over centre and radius together.

mod conditioning;
mod divide;
mod search;

pub use conditioning::Quotas;
pub use search::Lists;
pub(crate) use search::{Found, Query};

use std::ops::Range;

use rayon::prelude::*;

use crate::base::error::require;
use crate::base::math::greatest;
use crate::base::pairs::{Columns, Pairs};
use crate::base::simd;
use crate::sites::Sites;
use crate::space::outside;
use crate::{Control, Result};

/// The most sites in a leaf, which is searched as one vector loop.
const LEAF: usize = 32;

/// A tree of fewer sites stays in cache, whatever the order of the queries.
const CACHED: usize = 1 << 15;

/// A balanced tree. A position is an index into its own order of the sites.
#[derive(Clone)]
pub struct Tree {
    /// In the tree's order.
    pub(crate) sites: Sites,
    /// On the difference of radii.
    weight: f64,
    /// The input row at each position.
    rows: Vec<u32>,
    /// Each position's place in an order that breaks ties; at first its row.
    ranks: Vec<u32>,
    /// The source at each position.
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

/// A node, which holds the positions `start..end`.
#[derive(Clone, Copy)]
pub(crate) struct Node {
    /// Its place in preorder.
    pub id: usize,
    start: usize,
    end: usize,
    /// The size of its subtree.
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
    pub(crate) fn positions(self) -> Range<usize> {
        self.start..self.end
    }

    #[inline(always)]
    pub(crate) fn middle(self) -> usize {
        self.start.midpoint(self.end)
    }

    #[inline(always)]
    pub(crate) fn children(self) -> Option<[Self; 2]> {
        let nodes = self.nodes / 2;
        let middle = self.middle();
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

/// The first of the widest sides of a box, given as its lower corner and then its upper.
#[inline(always)]
fn widest(corners: &[f64], units: &[f64]) -> usize {
    let side = |k: usize| (corners[units.len() + k] - corners[k]) * units[k];
    greatest(0..units.len(), side).0
}

impl Tree {
    /// Indexes `sites` under the radius weight `weight`.
    ///
    /// With `sources`, it is for a model, and distances that agree to seven digits
    /// tie. On a grid, rounding would otherwise pick other neighbours in other units.
    ///
    /// # Errors
    /// [`crate::Error::Invalid`] for too many rows, or if the lengths differ.
    pub fn new(
        sites: &Sites,
        weight: f64,
        sources: Option<&[i32]>,
        control: &Control,
    ) -> Result<Self> {
        require(sites.has_single_balls(), "a tree needs single balls")?;
        let n = sites.len();
        let columns = sites.space().width() + 1;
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

    pub(crate) fn root(&self) -> Node {
        Node::root(self.rows.len())
    }

    /// Sets the labels under `node`, and gives its own.
    fn label(&mut self, node: Node) -> (u32, u64) {
        let merge = |a: (u32, u64), b: (u32, u64)| (a.0.min(b.0), a.1 | b.1);
        self.labels[node.id] = match node.children() {
            Some([left, right]) => merge(self.label(left), self.label(right)),
            None => node
                .positions()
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
        let pairs = Pairs::fan(Columns::new(ball, 1), self.sites.skip(leaf.start));
        self.sites.space().ball_distances(self.weight, &pairs, run);
        if self.extent.is_some() {
            simd::map(
                &mut out,
                #[inline(always)]
                |distance| self.rounded(distance),
            );
        }
        out
    }

    /// Copies the lifted centre and radius of one of `sites`.
    pub(crate) fn load(&self, sites: &Sites, row: usize, ball: &mut Vec<f64>) {
        ball.clear();
        ball.extend((0..=self.sites.space().width()).map(|k| sites.get(row, k)));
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
        let place = |(row, slot)| (self.place(sites, row), (row, slot));
        let mut queries: Vec<_> = slots.enumerate().map(place).collect();
        queries.par_sort_unstable_by_key(|query| query.0);
        queries
            .into_par_iter()
            .map(|query| query.1)
            .try_for_each_init(Vec::new, run)
    }

    /// The first position of a small subtree near one of `sites`.
    fn place(&self, sites: &Sites, row: usize) -> usize {
        let corners = |node: Node| &self.boxes[node.id * 2 * self.units.len()..];
        let mut node = self.root();
        while let Some([left, right]) = node.children().filter(|_| node.nodes > 64) {
            let axis = widest(corners(node), &self.units);
            let is_left = sites.get(row, axis) < corners(right)[axis];
            node = if is_left { left } else { right };
        }
        node.start
    }
}
