//! Correlations among small groups of rows, which are kept while the groups overlap.

use super::means::quantised;
use super::{Correlation, Places, Room};
use crate::base::matrix::RUN;
use crate::base::pairs::{Columns, Pairs};
use crate::{Control, Result};

/// Rows remembered, unless a group needs more. Their pairs then stay in the L2 cache.
const ROWS: usize = 384;
/// A row with this many balls fills vectors by itself.
const MANY: usize = 16;
/// The size of the table that finds a row. One that is pushed out is merely computed again.
const BUCKETS: usize = 4096;

/// A remembered row.
#[derive(Clone, Copy)]
struct Slot {
    /// Twice the row, plus its side.
    key: usize,
    /// Where its balls start in the pool, unless it has [`MANY`].
    first: u32,
    count: u32,
}

/// The parts of one correlation between rows of two sides.
#[derive(Default)]
pub(crate) struct Memo {
    buckets: Vec<u32>,
    slots: Vec<Slot>,
    /// The slots' balls by column, and last their weights.
    pool: Vec<Vec<f64>>,
    /// For each pair of slots, `capacity` to a row, its position in `values`. 0 is for none yet.
    positions: Vec<u32>,
    capacity: usize,
    /// Each known pair's parts.
    values: Vec<f64>,
    /// The group's slots, and the position of each of its pairs.
    group: Vec<u32>,
    found: Vec<u32>,
    /// The pairs to compute: the numbers of their members, and then of their slots.
    fresh: Vec<[u32; 2]>,
    /// How many pairs it has computed.
    pub computed: usize,
    /// Pairs of balls that wait to fill a run, and the position that each adds to.
    waiting: (Vec<[u32; 2]>, Vec<u32>),
    /// Their columns, then their parts.
    run: Vec<f64>,
    room: Room,
}

impl Memo {
    /// For a group of `(side, row)`: where each pair i ≥ j stands, row by row, and every
    /// position's parts. The correlation and the `sides` must be the same in each call.
    pub(crate) fn among(
        &mut self,
        correlation: &Correlation,
        sides: [&Places; 2],
        rows: impl ExactSizeIterator<Item = (usize, usize)>,
        control: &Control,
    ) -> Result<(&[u32], &[f64])> {
        let (size, parts) = (rows.len(), correlation.parts());
        if self.slots.len() + size >= self.capacity {
            self.capacity = self.capacity.max(ROWS).max(2 * size);
            self.forget(sides[0].columns(), parts);
        }
        self.group.clear();
        for (side, row) in rows {
            let side = if std::ptr::eq(sides[0], sides[1]) {
                0
            } else {
                side
            };
            let slot = self.slot(sides[side], 2 * row + side);
            self.group.push(slot);
        }
        let (pairs, known) = (size * (size + 1) / 2, self.values.len() / parts);
        let capacity = self.capacity;
        self.positions.resize(self.slots.len() * capacity, 0);
        if self.found.len() < pairs {
            self.found.resize(pairs, 0);
            self.fresh.resize(pairs, [0; 2]);
        }
        let (group, mut count) = (&self.group[..], 0);
        let (positions, fresh, found) = (
            &mut self.positions[..],
            &mut self.fresh[..],
            &mut self.found[..],
        );
        for i in 0..size {
            let known = &positions[group[i] as usize * capacity..][..capacity];
            let found = &mut found[i * (i + 1) / 2..][..=i];
            for j in 0..found.len() {
                // Without a branch, which would often be guessed wrong.
                let position = known[group[j] as usize];
                (found[j], fresh[count]) = (position, [i as u32, j as u32]);
                count += usize::from(position == 0);
            }
        }
        for (at, pair) in fresh[..count].iter_mut().enumerate() {
            let (i, j, position) = (pair[0] as usize, pair[1] as usize, (known + at) as u32);
            let (a, b) = (group[i] as usize, group[j] as usize);
            (*pair, found[i * (i + 1) / 2 + j]) = ([group[i], group[j]], position);
            (positions[a * capacity + b], positions[b * capacity + a]) = (position, position);
        }
        self.computed += count;
        self.values.resize((known + count) * parts, 0.0);
        self.compute(correlation, sides, known, count, control)?;
        Ok((&self.found[..pairs], &self.values))
    }

    fn forget(&mut self, columns: usize, parts: usize) {
        self.buckets.resize(BUCKETS, 0);
        self.run.resize((2 * columns + parts) * RUN, 0.0);
        self.pool.resize_with(columns + 1, Vec::new);
        self.pool.iter_mut().for_each(Vec::clear);
        self.slots.clear();
        self.positions.clear();
        self.values.resize(parts, 0.0);
    }

    fn slot(&mut self, places: &Places, key: usize) -> u32 {
        let mixed = (key as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let bucket = &mut self.buckets[(mixed >> (64 - BUCKETS.ilog2())) as usize];
        if self
            .slots
            .get(*bucket as usize)
            .is_none_or(|slot| slot.key != key)
        {
            *bucket = self.slots.len() as u32;
            let balls = places.balls(key / 2..key / 2 + 1);
            let (first, count) = (self.pool[0].len() as u32, balls.len().min(MANY) as u32);
            self.slots.push(Slot { key, first, count });
            if balls.len() < MANY {
                let (columns, weights) = self.pool.split_at_mut(places.columns());
                for ball in balls {
                    for (k, column) in columns.iter_mut().enumerate() {
                        column.push(places.from(0).get(ball, k));
                    }
                    weights[0].push(places.weight(ball));
                }
            }
        }
        *bucket
    }

    /// Fills `count` positions from `known` on.
    fn compute(
        &mut self,
        correlation: &Correlation,
        sides: [&Places; 2],
        known: usize,
        count: usize,
        control: &Control,
    ) -> Result<()> {
        let parts = correlation.parts();
        if sides.iter().all(|side| side.is_plain()) {
            // Each slot is then the ball of the same number.
            let values = self.values[known * parts..].chunks_mut(RUN * parts);
            for (pairs, values) in self.fresh[..count].chunks(RUN).zip(values) {
                control.check()?;
                let found = evaluate(correlation, sides[0], &self.pool, pairs, &mut self.run);
                for (k, found) in found.chunks_exact(RUN).enumerate() {
                    for i in 0..pairs.len() {
                        values[i * parts + k] = found[i];
                    }
                }
            }
            return Ok(());
        }
        for at in 0..count {
            let [a, b] = self.fresh[at];
            let (a, b) = (self.slots[a as usize], self.slots[b as usize]);
            let (few, many) = if a.count < b.count { (a, b) } else { (b, a) };
            if many.count as usize == MANY {
                let (own, row) = ((sides[few.key % 2], few.key / 2), many.key / 2);
                let out = (&mut self.values[(known + at) * parts..], 1);
                let others = (sides[many.key % 2], row..row + 1);
                correlation.between(own, others, out, &mut self.room, control)?;
                continue;
            }
            if self.waiting.0.len() + (a.count * b.count) as usize > RUN {
                self.flush(correlation, sides[0]);
                control.check()?;
            }
            for left in few.first..few.first + few.count {
                for right in many.first..many.first + many.count {
                    self.waiting.0.push([left, right]);
                    self.waiting.1.push((known + at) as u32);
                }
            }
        }
        self.flush(correlation, sides[0]);
        Ok(())
    }

    /// Adds the waiting pairs of balls to their means.
    fn flush(&mut self, correlation: &Correlation, like: &Places) {
        let ((pairs, owners), parts) = (&mut self.waiting, correlation.parts());
        if pairs.is_empty() {
            return;
        }
        let found = evaluate(correlation, like, &self.pool, pairs, &mut self.run);
        let (weights, values) = (&self.pool[like.columns()][..], &mut self.values[..]);
        for (k, found) in found.chunks_exact(RUN).enumerate() {
            for i in 0..pairs.len() {
                let weight = weights[pairs[i][0] as usize] * weights[pairs[i][1] as usize];
                values[owners[i] as usize * parts + k] += quantised(weight * found[i]);
            }
        }
        pairs.clear();
        owners.clear();
    }
}

/// The parts, [`RUN`] apart, of some `pairs` of the `pool`'s balls, which are `like` those.
fn evaluate<'a>(
    correlation: &Correlation,
    like: &Places,
    pool: &[Vec<f64>],
    pairs: &[[u32; 2]],
    run: &'a mut [f64],
) -> &'a [f64] {
    let (left, rest) = run.split_at_mut(like.columns() * RUN);
    let (right, out) = rest.split_at_mut(left.len());
    for (k, column) in pool[..like.columns()].iter().enumerate() {
        let (left, right) = (
            &mut left[k * RUN..][..pairs.len()],
            &mut right[k * RUN..][..pairs.len()],
        );
        for (i, &[a, b]) in pairs.iter().enumerate() {
            (left[i], right[i]) = (column[a as usize], column[b as usize]);
        }
    }
    let balls = Pairs::zip(Columns::new(left, RUN), Columns::new(right, RUN));
    correlation.evaluate(like.space(), &balls, pairs.len(), (out, RUN));
    out
}
