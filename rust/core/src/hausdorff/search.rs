//! Branch and bound for the point of one set that is farthest from another.
//!
//! Any point or edge of the target bounds the distance to it from above, and any
//! point of the source bounds the answer from below. The search has three stages,
//! and most pairs end in the first:
//!
//! 1. Walk the source's tree, dropping capsules that cannot beat the best vertex.
//! 2. Cut up the edges that are left.
//! 3. Cut up the source's interior, if the distance could peak there. Between two
//!    versions of one shape, only the loops between their outlines need that.
//!
//! Cuts follow edges and the bisectors between them. That makes the bounds exact,
//! so plateaus and ridges end as quickly as peaks do.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use super::ROUNDING;
use super::cell::Cell;
use super::index::Index;
use super::loops::strays;
use super::surface::{Point, QUARTER, Segment};
use super::witness::Witness;
use crate::{Control, Result};

/// A cell that may hold a farther point. The highest bound comes first.
struct Task<'a, P> {
    bound: f64,
    cell: Cell<P>,
    witness: Witness<'a, P>,
    /// Cuts along bisectors since the last halving.
    bisectors: u8,
}

impl<P> Ord for Task<'_, P> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.bound.total_cmp(&other.bound)
    }
}

impl<P> PartialOrd for Task<'_, P> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<P> PartialEq for Task<'_, P> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<P> Eq for Task<'_, P> {}

/// One search, in the target's coordinates.
pub struct Search<'a, P> {
    target: &'a Index<P>,
    control: &'a Control,
    /// Takes the source's coordinates to the target's.
    shift: P,
    /// Lengths below this are rounding.
    slack: f64,
    /// The relative and absolute amounts by which the answer may fall short.
    tolerance: (f64, f64),
    /// The greatest distance so far.
    best: f64,
    /// The point that is that far.
    place: P,
    /// Bounds up to this are not worth a look.
    enough: f64,
    latest: Witness<'a, P>,
    tasks: BinaryHeap<Task<'a, P>>,
}

impl<'a, P: Point> Search<'a, P> {
    /// Stage 1 of the search for a point of `source` that is more than `known` from `target`.
    /// Unless `filled`, only the source's vertices count.
    pub fn start(
        source: &Index<P>,
        target: &'a Index<P>,
        filled: bool,
        known: f64,
        control: &'a Control,
    ) -> Result<Self> {
        /// A tenth of the promised accuracy.
        const TOLERANCE: f64 = 1e-10;
        let mut search = Self::new(target, control);
        if P::CURVATURE == 0.0 {
            search.shift = source.origin.sub(target.origin);
            let sizes = source.radius + target.radius;
            search.slack = ROUNDING * (2.0 * sizes + search.shift.norm2().sqrt());
        }
        let floor = search.floor();
        search.tolerance = if filled {
            (TOLERANCE, floor)
        } else {
            (0.0, 0.0)
        };
        search.raise(known, target.center);
        let reach = search.reach(source, 0, search.latest);
        search.descend(source, 0, reach, filled)?;
        Ok(search)
    }

    /// The other stages. It gives the distance from `source`, or `known` if that is greater.
    pub fn finish(mut self, source: &Index<P>, known: f64) -> Result<f64> {
        if known > self.best {
            self.raise(known, self.place);
        }
        let mut strays = self.strays(source);
        // The loops hold the edges of polygons too, so without any there is nothing to search.
        if strays.as_ref().is_some_and(Vec::is_empty) && source.is_only_polygons() {
            return Ok(self.found().max(known));
        }
        let at_vertices = self.best;
        self.refine(None)?;
        if self.may_peak_inside(source) {
            if self.best > at_vertices {
                strays = self.strays(source);
            }
            self.explore(strays.unwrap_or_else(|| self.cover(source)), Some(source))?;
        }
        Ok(self.found().max(known))
    }

    /// The greatest distance so far, or 0 if that is only rounding.
    pub fn found(&self) -> f64 {
        if self.best > self.tolerance.1 {
            self.best
        } else {
            0.0
        }
    }

    /// The point of the whole sphere that is farthest from `target`, and its
    /// distance to within rounding.
    pub fn everywhere(target: &'a Index<P>, control: &'a Control) -> Result<(P, f64)> {
        let mut search = Self::new(target, control);
        search.tolerance.1 = search.floor();
        search.raise(0.0, search.place);
        search.explore(search.cover(target), None)?;
        Ok((search.place, search.best))
    }

    fn new(target: &'a Index<P>, control: &'a Control) -> Self {
        let latest = Witness::new(target, 0, target.edge(0).a);
        Self {
            target,
            control,
            shift: P::ZERO,
            slack: ROUNDING,
            tolerance: (0.0, 0.0),
            best: 0.0,
            place: latest.foot,
            enough: 0.0,
            latest,
            tasks: BinaryHeap::new(),
        }
    }

    /// Above the rim that [`Index::edge_through`] ignores, so that rim can be dropped.
    fn floor(&self) -> f64 {
        4.0 * self.slack
    }

    fn raise(&mut self, distance: f64, place: P) {
        self.best = distance;
        self.place = place;
        self.enough = P::plus(distance * (1.0 + self.tolerance.0), self.tolerance.1);
    }

    /// The target's nearest edge to `x`, and its distance.
    fn locate(&mut self, x: P, guess: Witness<'a, P>) -> (Witness<'a, P>, f64) {
        let found = Witness::nearest(self.target, x, guess.number);
        self.latest = found.0;
        found
    }

    /// As [`Search::locate`], but an edge beside `guess` will do if it is within the best distance.
    fn locate_within_best(&mut self, x: P, guess: Witness<'a, P>) -> (Witness<'a, P>, f64) {
        let target = self.target;
        if self.best > target.radius {
            // Shapes that lie apart take few queries, each far from the last.
            return self.locate(x, guess);
        }
        let (number, distance) = target.walk(x, guess.number, &(0..target.edges()));
        self.latest = Witness::new(target, number, x);
        if distance <= self.best {
            (self.latest, distance)
        } else {
            self.locate(x, self.latest)
        }
    }

    /// Takes note of the latest point located, in the source at `distance` from the target's edges.
    /// True if it lies deeper than the best distance inside the target.
    fn offer(&mut self, x: P, distance: f64) -> bool {
        if distance <= self.best {
            return false;
        }
        let inside = self.target.holds(x, self.latest.edge);
        if !inside {
            self.raise(distance, x);
        }
        inside
    }

    /// A witness, with the greatest distance from it to a node's axis.
    #[inline(always)]
    fn reach(&self, source: &Index<P>, node: usize, by: Witness<'a, P>) -> (Witness<'a, P>, f64) {
        (
            by,
            by.foot.sub(self.shift).farthest(&source.nodes[node].axis),
        )
    }

    /// Stage 1, for the edges under one node.
    fn descend(
        &mut self,
        source: &Index<P>,
        at: usize,
        (mut witness, mut reach): (Witness<'a, P>, f64),
        filled: bool,
    ) -> Result<()> {
        let node = &source.nodes[at];
        if P::fits(reach, node.radius, self.enough) {
            return Ok(());
        }
        self.control.check()?;
        let ends = |by: Witness<'a, P>, shift: P| {
            let a = node.axis.a.add(shift);
            let b = node.axis.b.add(shift);
            let a_is_farther = a.sub(by.foot).norm2() >= b.sub(by.foot).norm2();
            if a_is_farther { [a, b] } else { [b, a] }
        };
        let Some(children) = source.children(at) else {
            self.visit_edge(ends(witness, self.shift), witness, filled);
            return Ok(());
        };
        // Descending gains at most the node's size. Any more needs a query.
        if reach > P::plus(self.best, node.extent) {
            let [end, _] = ends(witness, self.shift);
            let (nearest, distance) = self.locate(end, witness);
            let buried = self.offer(end, distance) && distance >= node.extent;
            (witness, reach) = self.reach(source, at, nearest);
            if buried || P::fits(reach, node.radius, self.enough) {
                return Ok(());
            }
        }
        let mut first = (children[0], self.reach(source, children[0], witness));
        let mut second = (children[1], self.reach(source, children[1], witness));
        let promise = |(i, (_, reach)): (usize, (_, f64))| reach + source.nodes[i].radius;
        if promise(first) < promise(second) {
            std::mem::swap(&mut first, &mut second);
        }
        self.descend(source, first.0, first.1, filled)?;
        if self.latest.foot != witness.foot {
            let fresh = self.reach(source, second.0, self.latest);
            if fresh.1 < second.1.1 {
                second.1 = fresh;
            }
        }
        self.descend(source, second.0, second.1, filled)
    }

    /// Tries both ends of an edge, and keeps its inside for stage 2 if need be.
    fn visit_edge(&mut self, ends: [P; 2], mut witness: Witness<'a, P>, filled: bool) {
        for end in ends {
            if end.nearest(witness.edge) > self.best {
                let (nearest, distance) = self.locate_within_best(end, witness);
                witness = nearest;
                if self.offer(end, distance) && distance >= ends[0].gap(ends[1]) {
                    return;
                }
            }
        }
        if filled && ends[0] != ends[1] && witness.bound(&ends) > self.enough {
            self.keep(Cell::new(ends.to_vec()), &[witness], 0);
        }
    }

    /// Queues a cell, unless one of `witnesses` rules it out.
    fn keep(&mut self, cell: Cell<P>, witnesses: &[Witness<'a, P>], bisectors: u8) {
        let bounds = (witnesses.iter()).map(|w| (w.bound(&cell.corners), *w));
        if let Some((bound, witness)) = bounds.min_by(|a, b| a.0.total_cmp(&b.0))
            && bound > self.enough
            && cell.radius > self.slack
        {
            self.tasks.push(Task {
                bound,
                cell,
                witness,
                bisectors,
            });
        }
    }

    /// A peak away from the source's edges is hemmed in by its nearest points, so
    /// it lies in their hull, no farther from them than the target's radius. On
    /// the sphere it may lie opposite that hull instead.
    fn may_peak_inside(&self, source: &Index<P>) -> bool {
        let target = self.target;
        let center = source.center.add(self.shift);
        let meets = |other: P| center.gap(other) <= P::plus(source.radius, target.radius);
        let opposite = || P::CURVATURE > 0.0 && meets(target.center.scale(-1.0));
        source.has_area() && ((self.best < target.radius && meets(target.center)) || opposite())
    }

    /// If `source` is a version of the target, cells that cover all of it that may be farther.
    fn strays(&self, source: &Index<P>) -> Option<Vec<Cell<P>>> {
        /// Sets whose outlines are this close, beside their size, are versions of one shape.
        const ALIKE: f64 = 0.5;
        let target = self.target;
        let is_alike = target.has_area() && self.best < ALIKE * target.radius;
        is_alike.then(|| strays(source, target, self.shift, self.slack, self.enough))?
    }

    /// Cells that cover each peak within `source`. In the plane a peak lies in both
    /// bounding boxes, which neighbours barely share.
    fn cover(&self, source: &Index<P>) -> Vec<Cell<P>> {
        let rim = self.floor();
        let shared = [0, 1].map(|k| {
            let shift = self.shift.as_ref()[k];
            let (low, high) = source.spans[k];
            let (least, most) = self.target.spans[k];
            (least.max(low + shift) - rim, most.min(high + shift) + rim)
        });
        P::cover(shared).into_iter().map(Cell::new).collect()
    }

    /// Stage 3 in those `cells`, within the polygons of `region` or else everywhere.
    fn explore(&mut self, cells: Vec<Cell<P>>, region: Option<&Index<P>>) -> Result<()> {
        for cell in cells {
            self.keep(cell, &[self.latest], 0);
        }
        self.refine(region)
    }

    /// Works through the queue. Only the part of a cell inside `region` counts.
    fn refine(&mut self, region: Option<&Index<P>>) -> Result<()> {
        while let Some(task) = self.tasks.pop() {
            if task.bound <= self.enough {
                self.tasks.clear();
            } else {
                self.control.check()?;
                self.divide(task, region);
            }
        }
        Ok(())
    }

    /// Drops a cell, or queues its two parts.
    fn divide(&mut self, task: Task<'a, P>, region: Option<&Index<P>>) {
        /// Short edges could shave a cell for ever, adding a corner each time.
        const FEW_CORNERS: usize = 7;
        let cell = &task.cell;
        let target = self.target;
        let shift = self.shift;
        let slack = self.slack;
        let (near, distance) = self.locate(cell.center, task.witness);
        if near
            .bound(&cell.corners)
            .min(P::plus(distance, cell.radius))
            <= self.enough
        {
            return;
        }
        let counts = |x: P| region.is_none_or(|region| region.holds(x.sub(shift), near.edge));
        let walls = cell.walls(slack);
        let border = region.and_then(|region| region.edge_through(cell, &walls, shift, slack));
        if border.is_none() && !counts(cell.center) {
            return;
        }
        let mut edge = border;
        // A cell that holds a point of the target's edges is not all inside it.
        if border.is_none() || walls.iter().any(|wall| wall.side(near.foot) <= slack) {
            let shore = (target.has_area() && distance <= cell.radius)
                .then(|| target.edge_through(cell, &walls, P::ZERO, slack))
                .flatten();
            if shore.is_none() && distance > slack && target.holds(cell.center, near.edge) {
                return;
            }
            edge = border.or(shore);
        }
        let Some(edge) = edge else {
            return self.divide_open(&task, near, distance, counts);
        };
        let parts = if cell.corners.len() <= FEW_CORNERS || edge.length() >= cell.radius {
            cell.cut_straight(|x| edge.side(x))
        } else {
            cell.halve()
        };
        for part in parts {
            self.keep(part, &[near], task.bisectors);
        }
    }

    /// Drops or divides a cell that is all in the source and all outside the target's
    /// polygons. Its centre is at `distance` from the witness `near`.
    fn divide_open(
        &mut self,
        task: &Task<'a, P>,
        near: Witness<'a, P>,
        distance: f64,
        counts: impl Fn(P) -> bool,
    ) {
        /// Bisectors alone could shave a cell for ever.
        const BISECTORS_PER_HALVING: u8 = 4;
        let cell = &task.cell;
        self.offer(cell.center, distance);
        // Far out on the sphere only the feet give bounds, so only they should guide cuts.
        let by_feet = P::CURVATURE * distance > 0.8 * QUARTER;
        let site = |w: Witness<'a, P>| {
            if by_feet {
                Segment::point(w.foot)
            } else {
                *w.edge
            }
        };
        let here = site(near);
        let (corner, _) = cell.peak(|x| x.nearest(&here));
        let (far, distance) = self.locate(corner, near);
        if distance > self.best && counts(corner) {
            self.offer(corner, distance);
        }
        if near
            .joint_bound(&far, cell)
            .min(far.joint_bound(&near, cell))
            <= self.enough
        {
            return;
        }
        let there = site(far);
        let lead = |x: P| P::minus(x.nearest(&here), x.nearest(&there));
        let parts = (task.bisectors < BISECTORS_PER_HALVING)
            .then(|| cell.cut_curved(lead, self.slack))
            .flatten();
        let bisectors = if parts.is_some() {
            task.bisectors + 1
        } else {
            0
        };
        for part in parts.unwrap_or_else(|| cell.halve()) {
            self.keep(part, &[near, far], bisectors);
        }
    }
}
