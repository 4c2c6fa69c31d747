//! The order and the neighbour sets of a nearest-neighbour Gaussian process.

use rayon::prelude::*;

use super::search::{Found, From, Query};
use super::{Node, Tree};
use crate::base::error::require;
use crate::sites::Sites;
use crate::{Control, Result};

/// A site's distance to those already ordered, and its row, so that the greatest comes next.
/// Ties go by a scramble of the row: in row order, a grid would fill from one edge.
type Claim = (u64, u32);

const TAKEN: Claim = (0, 0);

impl Tree {
    /// Writes each row's `count` earlier neighbours to `out`, padded with −1, and
    /// gives the rows in their maximin order.
    pub fn earlier(&self, count: usize, out: &mut [i32], control: &Control) -> Result<Vec<i32>> {
        require(
            count > 0 && out.len() == count * self.rows.len(),
            "the output has the wrong size",
        )?;
        let order = self.maximin(control)?;
        let mut ranked = self.clone();
        for (rank, &at) in order.iter().enumerate() {
            ranked.ranks[at] = rank as u32;
        }
        ranked.label(self.root());
        // Searching in the tree's order keeps the nodes in cache.
        let mut by_row: Vec<_> = out.chunks_exact_mut(count).map(Some).collect();
        let slots: Vec<_> = self
            .rows
            .iter()
            .filter_map(|&row| by_row[row as usize].take())
            .collect();
        ranked.for_each(
            &self.sites,
            slots.into_par_iter(),
            control,
            |at, ball, slot| {
                ranked.choose(ball, self.sources[at], ranked.ranks[at], slot);
            },
        )?;
        Ok(order.into_iter().map(|at| self.rows[at] as i32).collect())
    }

    /// Writes `count` neighbours for each of `sites`, which come from `sources`.
    pub fn mixed(
        &self,
        sites: &Sites,
        sources: &[i32],
        count: usize,
        out: &mut [i32],
        control: &Control,
    ) -> Result<()> {
        require(
            count > 0 && sources.len() == sites.len(),
            "each row needs one source",
        )?;
        self.for_each(
            sites,
            out.par_chunks_exact_mut(count),
            control,
            |row, ball, slot| {
                self.choose(ball, sources[row] as u32, u32::MAX, slot);
            },
        )
    }

    /// The nearest sites, except that a quarter of the places each are kept for the
    /// site's own source and for the others. Otherwise a station among satellite
    /// cells would see only cells, or with a large radius weight only stations.
    fn choose(&self, ball: &[f64], source: u32, before: u32, out: &mut [i32]) {
        let (count, quota) = (out.len(), out.len() / 4);
        let query = Query {
            before,
            ..Query::nearest(ball, count)
        };
        let mut found = self.search(&query);
        for from in [From::Only(source), From::Except(source)] {
            let is_from = |site: &Found| from.accepts(self.sources[site.position()]);
            if found.len() == count && found.iter().filter(|site| is_from(site)).count() < quota {
                let kept = self.search(&Query {
                    count: quota,
                    from,
                    ..query
                });
                found.retain(|site| !is_from(site));
                found.truncate(count - kept.len());
                found.extend(kept);
                found.sort_unstable();
            }
        }
        out.fill(-1);
        for (slot, site) in out.iter_mut().zip(found) {
            *slot = self.rows[site.position()] as i32;
        }
    }

    /// Positions, from the middle one on, each the farthest from all before it.
    fn maximin(&self, control: &Control) -> Result<Vec<usize>> {
        let n = self.rows.len();
        let scrambled = |at: usize| (self.rows[at] + 1).wrapping_mul(0x9E37_79B9);
        let mut claims: Vec<Claim> = (0..n).map(|at| (u64::MAX, scrambled(at))).collect();
        let mut leaders = vec![((u64::MAX, 0), 0); self.labels.len()];
        let (mut order, mut ball, mut next) = (Vec::with_capacity(n), Vec::new(), self.middle());
        while order.len() < n {
            control.check()?;
            order.push(next);
            claims[next] = TAKEN;
            self.load(&self.sites, next, &mut ball);
            self.lower(&ball, next, self.root(), &mut claims, &mut leaders);
            next = leaders[0].1;
        }
        Ok(order)
    }

    /// Lowers the claims under `node` to their distance from the site just `taken`,
    /// and renews its leader: its greatest claim, with the position that holds it.
    fn lower(
        &self,
        ball: &[f64],
        taken: usize,
        node: Node,
        claims: &mut [Claim],
        leaders: &mut [(Claim, usize)],
    ) {
        let holds_it = (node.start..node.end).contains(&taken);
        if !holds_it && self.bound(ball, node).to_bits() >= leaders[node.id].0.0 {
            return;
        }
        leaders[node.id] = if let Some([left, right]) = node.children() {
            self.lower(ball, taken, left, claims, leaders);
            self.lower(ball, taken, right, claims, leaders);
            leaders[left.id].max(leaders[right.id])
        } else {
            let mut leader = (TAKEN, 0);
            for (at, distance) in (node.start..node.end).zip(self.measure(ball, node)) {
                claims[at].0 = claims[at].0.min(distance.to_bits());
                if claims[at] > leader.0 {
                    leader = (claims[at], at);
                }
            }
            leader
        };
    }

    /// The position nearest the middle of the lifted centres' box.
    fn middle(&self) -> usize {
        let width = self.sites.space().width();
        let (low, high) = self.boxes.split_at(width + 1);
        let size = (0..width)
            .map(|k| high[k] - low[k])
            .fold(f64::MIN_POSITIVE, f64::max);
        let offset = |at: usize| {
            let gap = |k: usize| (self.sites.from(0).get(at, k) - low[k].midpoint(high[k])) / size;
            // Whole millionths, so that a grid's four middle cells tie in any unit.
            ((0..width).map(|k| gap(k).abs()).sum::<f64>() * 1_000_003.0) as u64
        };
        (0..self.rows.len())
            .min_by_key(|&at| (offset(at), self.rows[at]))
            .unwrap_or(0)
    }
}
