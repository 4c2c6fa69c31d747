//! The order and the neighbour sets of a nearest-neighbour Gaussian process.

use rayon::prelude::*;

use super::search::{Found, Query, Sources};
use super::{Node, Tree};
use crate::base::error::require;
use crate::sites::Sites;
use crate::{Control, Result};

/// A site's distance to those already ordered, and its row, so that the greatest comes next.
/// Ties go by a scramble of the row: in row order, a grid would fill from one edge.
type Claim = (u64, u32);

const TAKEN: Claim = (0, 0);

/// Which places among a site's neighbours are kept, before the nearest fill the rest.
/// Without any, a station among satellite cells would see only cells.
#[derive(Clone, Copy, Default)]
pub struct Quotas<'a> {
    /// For the nearest from its own source.
    pub own: usize,
    /// For the nearest from the others.
    pub others: usize,
    /// If not empty, a row for each of the tree's, or −1, which comes along with any of `own`.
    pub companions: &'a [i32],
}

impl Tree {
    /// The rows, from the middle one on, each the farthest from all before it.
    pub fn maximin_order(&self, control: &Control) -> Result<Vec<i32>> {
        let n = self.rows.len();
        let scrambled = |row: &u32| (row + 1).wrapping_mul(0x9E37_79B9);
        let mut claims = Vec::from_iter(self.rows.iter().map(|row| (u64::MAX, scrambled(row))));
        let mut leaders = vec![((u64::MAX, 0), 0); self.labels.len()];
        let mut order = Vec::with_capacity(n);
        let mut ball = Vec::new();
        let mut next = self.middle();
        while order.len() < n {
            control.check()?;
            order.push(self.rows[next] as i32);
            claims[next] = TAKEN;
            self.load(&self.sites, next, &mut ball);
            self.lower(&ball, next, self.root(), &mut claims, &mut leaders);
            next = leaders[0].1;
        }
        Ok(order)
    }

    /// Fills `out` with equally many neighbours for each of `sites`, padded with −1.
    /// Entries that are not −1 already stay, and must come first.
    ///
    /// With `ranks` for the tree's rows and for the sites, each takes only rows of a lower rank.
    ///
    /// # Errors
    /// [`crate::Error::Invalid`] if the sizes disagree.
    pub fn condition(
        &self,
        sites: &Sites,
        sources: &[i32],
        ranks: Option<[&[u32]; 2]>,
        quotas: Quotas<'_>,
        out: &mut [i32],
        control: &Control,
    ) -> Result<()> {
        let n = self.rows.len();
        let count = out.len() / sites.len().max(1);
        require(
            count > 0
                && sources.len() == sites.len()
                && ranks.is_none_or(|ranks| ranks.map(<[u32]>::len) == [n, sites.len()])
                && [0, n].contains(&quotas.companions.len())
                && quotas
                    .companions
                    .iter()
                    .all(|&row| i64::from(row) < n as i64),
            "the neighbours do not match the sites",
        )?;
        let ranked = ranks.map(|[ranks, _]| {
            let mut tree = self.clone();
            tree.ranks = self.rows.iter().map(|&row| ranks[row as usize]).collect();
            tree.label(self.root());
            tree
        });
        let tree = ranked.as_ref().unwrap_or(self);
        tree.for_each(
            sites,
            out.par_chunks_exact_mut(count),
            control,
            |at, ball, slot| {
                let before = ranks.map_or(u32::MAX, |[_, own]| own[at]);
                let is_earlier = |row: i32| {
                    row >= 0 && ranks.is_none_or(|[ranks, _]| ranks[row as usize] < before)
                };
                let query = Query {
                    before,
                    ..Query::nearest(ball, count)
                };
                tree.choose(query, sources[at] as u32, quotas, is_earlier, slot);
            },
        )
    }

    /// Fills `out` for one site of a `source`: the `quotas` first, and then the nearest.
    fn choose(
        &self,
        query: Query<'_>,
        source: u32,
        quotas: Quotas<'_>,
        is_earlier: impl Fn(i32) -> bool,
        out: &mut [i32],
    ) {
        let nearest = self.search(&query);
        let row = |site: &Found| self.rows[site.position()] as i32;
        let mut kept: Vec<i32> = out.iter().copied().take_while(|&row| row >= 0).collect();
        for (from, count) in [
            (Sources::Only(source), quotas.own),
            (Sources::Except(source), quotas.others),
        ] {
            let accepted = nearest
                .iter()
                .filter(|site| from.accepts(self.sources[site.position()]));
            let mut found: Vec<i32> = accepted.take(count).map(row).collect();
            let is_crowded_out = found.len() < count && nearest.len() == query.count;
            if is_crowded_out {
                let own = Query {
                    count,
                    from,
                    ..query
                };
                found = self.search(&own).iter().map(row).collect();
            }
            kept.extend(&found);
            if is_crowded_out && matches!(from, Sources::Only(_)) {
                let companions = found
                    .iter()
                    .filter_map(|&row| quotas.companions.get(row as usize));
                kept.extend(companions.filter(|&&row| is_earlier(row)));
            }
        }
        let mut chosen = Vec::with_capacity(out.len());
        for row in kept {
            if !chosen.contains(&row) {
                chosen.push(row);
            }
        }
        let reserved = chosen.len();
        for row in nearest.iter().map(row) {
            if !chosen[..reserved].contains(&row) {
                chosen.push(row);
            }
        }
        chosen.resize(out.len(), -1);
        out.copy_from_slice(&chosen);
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
        let holds_it = node.positions().contains(&taken);
        let ((widest_gap, _), _) = leaders[node.id];
        if !holds_it && self.bound(ball, node).to_bits() >= widest_gap {
            return;
        }
        leaders[node.id] = if let Some([left, right]) = node.children() {
            self.lower(ball, taken, left, claims, leaders);
            self.lower(ball, taken, right, claims, leaders);
            leaders[left.id].max(leaders[right.id])
        } else {
            let mut leader = (TAKEN, 0);
            for (at, distance) in node.positions().zip(self.measure(ball, node)) {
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
            let gap = |k: usize| (self.sites.get(at, k) - low[k].midpoint(high[k])) / size;
            // Whole millionths, so that a grid's four middle cells tie in any unit.
            ((0..width).map(|k| gap(k).abs()).sum::<f64>() * 1_000_003.0) as u64
        };
        (0..self.rows.len())
            .min_by_key(|&at| (offset(at), self.rows[at]))
            .unwrap_or(0)
    }
}
