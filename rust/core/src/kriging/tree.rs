//! A tree on some sites, which finds a cell's neighbours at every scale.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::base::math::greatest;
use crate::space::outside;

/// The most coordinates: a torus takes four, and the radius and the time one each.
pub const MOST_AXES: usize = 6;

/// A place, with 0 along the axes that are not in use.
pub type Point = [f64; MOST_AXES];

/// A box along the axes.
#[derive(Clone, Copy)]
pub struct Cell {
    pub low: Point,
    pub high: Point,
}

impl Cell {
    pub fn side(&self, axis: usize) -> f64 {
        self.high[axis] - self.low[axis]
    }

    /// The first of the longest axes.
    pub fn longest(&self) -> usize {
        greatest(0..MOST_AXES, |axis| self.side(axis)).0
    }

    /// Grown at each face by `share` of its side.
    pub fn padded(&self, share: f64) -> Self {
        Self {
            low: std::array::from_fn(|axis| self.low[axis] - share * self.side(axis)),
            high: std::array::from_fn(|axis| self.high[axis] + share * self.side(axis)),
        }
    }
}

/// Each node halves the box around its sites, down to single sites. Nodes are in preorder.
pub struct Tree {
    axes: usize,
    /// For each node, the least and the greatest of its sites' coordinates along each axis.
    bounds: Vec<[i32; 2]>,
    /// For each node, how many sites it holds, and the row of the first.
    sites: Vec<(u32, u32)>,
}

impl Tree {
    /// Takes one or more sites, each with its row. Whole coordinates make every tie exact.
    pub fn new(sites: &mut [([i32; MOST_AXES], u32)], axes: usize) -> Self {
        let mut tree = Self {
            axes,
            bounds: Vec::with_capacity(2 * sites.len() * axes),
            sites: Vec::with_capacity(2 * sites.len()),
        };
        tree.grow(sites);
        tree
    }

    fn grow(&mut self, sites: &mut [([i32; MOST_AXES], u32)]) {
        let mut low = [i32::MAX; MOST_AXES];
        let mut high = [i32::MIN; MOST_AXES];
        for (place, _) in sites.iter() {
            for axis in 0..MOST_AXES {
                low[axis] = low[axis].min(place[axis]);
                high[axis] = high[axis].max(place[axis]);
            }
        }
        self.bounds
            .extend((0..self.axes).map(|axis| [low[axis], high[axis]]));
        self.sites.push((sites.len() as u32, sites[0].1));
        if sites.len() == 1 {
            return;
        }
        let widest = (0..self.axes).max_by_key(|&axis| high[axis] - low[axis]);
        let axis = widest.unwrap_or(0);
        let middle = low[axis] + (high[axis] - low[axis]) / 2;
        let mut below = 0;
        // Without a branch, which would be guessed wrong half of the time.
        for at in 0..sites.len() {
            let is_below = sites[at].0[axis] <= middle;
            sites.swap(below, at);
            below += usize::from(is_below);
        }
        if below == sites.len() {
            // The sites coincide.
            below /= 2;
        }
        let (left, right) = sites.split_at_mut(below);
        self.grow(left);
        self.grow(right);
    }

    fn children(&self, node: usize) -> Option<[usize; 2]> {
        let right = || node + 2 * self.sites[node + 1].0 as usize;
        (self.sites[node].0 > 1).then(|| [node + 1, right()])
    }

    fn ranges(&self, node: usize) -> impl Iterator<Item = (usize, [f64; 2])> {
        let own = &self.bounds[node * self.axes..][..self.axes];
        own.iter().map(|range| range.map(f64::from)).enumerate()
    }

    /// The squared distance between the box of `node` and `cell`.
    fn gap2(&self, node: usize, cell: &Cell) -> f64 {
        let gap = |(axis, [low, high]): (usize, [f64; 2])| {
            outside(0.0, low - cell.high[axis], high - cell.low[axis]).powi(2)
        };
        self.ranges(node).map(gap).sum()
    }

    /// Whether more than `limit` sites lie in `cell`.
    pub fn holds_more(&self, cell: &Cell, limit: usize) -> bool {
        let mut count = 0;
        let mut pending = vec![0];
        while let Some(node) = pending.pop() {
            let is_inside = |(axis, [low, high]): (usize, [f64; 2])| {
                cell.low[axis] <= low && high <= cell.high[axis]
            };
            if self.ranges(node).all(is_inside) {
                count += self.sites[node].0 as usize;
                if count > limit {
                    return true;
                }
            } else if self.gap2(node, cell) == 0.0 {
                pending.extend(self.children(node).into_iter().flatten());
            }
        }
        false
    }

    /// The rows of the `count` sites that are nearest to `cell`, nearest first.
    pub fn nearest(&self, cell: &Cell, count: usize) -> Vec<u32> {
        let mut rows = Vec::with_capacity(2 * count);
        // Floats from 0 up sort as their bits do.
        let entry = |node| Reverse((self.gap2(node, cell).to_bits(), node));
        let mut pending = BinaryHeap::from([entry(0)]);
        while rows.len() < count
            && let Some(Reverse((_, node))) = pending.pop()
        {
            match self.children(node) {
                Some(children) => pending.extend(children.map(entry)),
                None => rows.push(self.sites[node].1),
            }
        }
        rows
    }

    /// Adds up to `count` more to `rows`, spread over all directions and distances.
    ///
    /// Each node is stood for by a site on its near side, and the one whose size is the largest
    /// beside the fourth power of its distance is halved next, as kriging weights fall off fast.
    pub fn spread(&self, cell: &Cell, count: usize, rows: &mut Vec<u32>) {
        let wanted = rows.len() + count;
        let reach = 0.5 * cell.side(cell.longest());
        let entry = |node| {
            let squares = self.ranges(node).map(|(_, [a, b])| (b - a).powi(2));
            let size = squares.sum::<f64>().sqrt();
            let distance = self.gap2(node, cell).sqrt() + reach;
            ((size / (distance * distance).powi(2)).to_bits(), node)
        };
        let mut pending = BinaryHeap::from([entry(0)]);
        while rows.len() < wanted
            && let Some((_, node)) = pending.pop()
        {
            let Some([near, far]) = self.by_distance(node, cell) else {
                continue;
            };
            pending.extend([near, far].map(entry));
            // The nearer half keeps the site that stood for the whole.
            let mut leaf = far;
            while let Some([near, _]) = self.by_distance(leaf, cell) {
                leaf = near;
            }
            if !rows.contains(&self.sites[leaf].1) {
                rows.push(self.sites[leaf].1);
            }
        }
    }

    /// The children of `node`, with the nearer to `cell` first.
    fn by_distance(&self, node: usize, cell: &Cell) -> Option<[usize; 2]> {
        let [left, right] = self.children(node)?;
        let is_ordered = self.gap2(left, cell) <= self.gap2(right, cell);
        Some(if is_ordered {
            [left, right]
        } else {
            [right, left]
        })
    }
}
