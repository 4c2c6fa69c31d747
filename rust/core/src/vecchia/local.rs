//! The covariance of a row with its neighbours, and its Cholesky factor.

use std::ops::Range;

use super::lanes::{Buffer, LANES, Lanes, ZERO, each, inner, times};
use super::{Derivative, Field, Term};
use crate::base::math::{add, sub};
use crate::base::matrix::RUN;
use crate::base::pairs::{Columns, Pairs};
use crate::covariance::Memo;
use crate::{Control, Result};

/// The work of finding a pair in the memo, or of adding one, in exponentials.
const RECALL: usize = 3;
/// Batches after which a memo that did not pay is tried again.
const PAUSE: usize = 24;

/// [`LANES`] local problems of `size` members each: the neighbours, then the target.
/// A missing member is independent noise of variance 1, which changes nothing.
pub struct Local {
    pub size: usize,
    /// Each member's row, or −1.
    pub members: Vec<[i32; LANES]>,
    pub terms: Vec<LocalTerm>,
    noise: Buffer,
    /// Row by row, with the diagonal inverted.
    factor: Buffer,
}

/// One term's share of the local problems.
pub struct LocalTerm {
    /// Whether any member has a loading. If not, the rest is stale.
    pub is_present: bool,
    pub loadings: Buffer,
    /// Whether each source's correlations matter.
    is_seen: Vec<bool>,
    /// The columns of each member's ball.
    balls: Buffer,
    /// The correlations and then each derivative, stored one diagonal after another.
    /// Each diagonal pairs two slices of `balls`, which suits the kernels.
    triangles: Buffer,
    memo: Memo,
    /// The members of one problem whose correlations matter.
    seen: Vec<usize>,
    /// Where each pair of all members is stored, row by row, and each pair of the seen.
    stores: [Vec<u32>; 2],
    /// The work that the memo has lately cost beyond what it saved.
    loss: usize,
    /// Batches for which it is left aside.
    pause: usize,
}

#[inline(always)]
fn triangle(size: usize) -> usize {
    size * (size + 1) / 2
}

/// Where the entry of members i ≥ j is stored in a triangle.
#[inline(always)]
fn stored(size: usize, i: usize, j: usize) -> usize {
    triangle(size) - triangle(size - (i - j)) + j
}

/// Forward substitution in some `columns` of each of the `rows`, by the rows of a `factor`.
#[inline(always)]
fn eliminate<const N: usize>(factor: &[Lanes], rows: [&mut [Lanes]; N], columns: Range<usize>) {
    for j in columns {
        let (other, mut sums) = (&factor[triangle(j)..][..=j], [ZERO; N]);
        for r in 0..N {
            assert!(rows[r].len() > j);
        }
        for k in 0..j {
            for r in 0..N {
                sums[r] = add(sums[r], times(rows[r][k], other[k]));
            }
        }
        for r in 0..N {
            rows[r][j] = times(sub(rows[r][j], sums[r]), other[j]);
        }
    }
}

impl LocalTerm {
    /// Computes all the problems at once, for rows that are each one ball. `sides` are the term
    /// on the neighbours and on the targets.
    fn evaluate(
        &mut self,
        sides: [&Term<'_>; 2],
        members: &[[i32; LANES]],
        control: &Control,
    ) -> Result<()> {
        let (size, correlation, space) =
            (members.len(), sides[0].correlation, sides[0].places.space());
        let (balls, stride) = (&mut *self.balls, triangle(size) * LANES);
        for (i, &rows) in members.iter().enumerate() {
            let places = sides[usize::from(i + 1 == size)].places;
            // A missing member has no loading, so any ball will do.
            let (values, rows) = (places.from(0), rows.map(|row| row.max(0) as usize));
            for column in 0..places.columns() {
                let (own, column) = (
                    &mut balls[column * size + i],
                    values.column(column, places.len()),
                );
                for lane in 0..LANES {
                    own[lane] = column[rows[lane]];
                }
            }
        }
        let balls = Columns::new(balls.as_flattened(), size * LANES);
        let (out, mut done) = (self.triangles.as_flattened_mut(), 0);
        if correlation.is_one_at_zero() {
            done = size * LANES;
            for (k, part) in out.chunks_exact_mut(stride).enumerate() {
                part[..done].fill(f64::from(u8::from(k == 0)));
            }
        }
        for gap in usize::from(done > 0)..size {
            let length = (size - gap) * LANES;
            for start in (0..length).step_by(RUN) {
                control.check()?;
                let pairs = Pairs::zip(balls.skip(start), balls.skip(start + gap * LANES));
                let n = RUN.min(length - start);
                correlation.evaluate(space, &pairs, n, (&mut out[done + start..], stride));
            }
            done += length;
        }
        Ok(())
    }

    /// Takes each problem from the memo, which spares the pairs that earlier ones had.
    /// Entries that no loading will let through stay stale.
    fn recall(
        &mut self,
        (fields, term): ([&Field<'_>; 2], usize),
        members: &[[i32; LANES]],
        control: &Control,
    ) -> Result<()> {
        let (size, correlation) = (members.len(), fields[0].terms[term].correlation);
        let (places, parts) = (
            fields.map(|field| field.terms[term].places),
            correlation.parts(),
        );
        for lane in 0..LANES {
            let site = |i: usize| (usize::from(i + 1 == size), members[i][lane] as usize);
            self.seen.clear();
            self.seen.extend((0..size).filter(|&i| {
                let (side, row) = site(i);
                members[i][lane] >= 0 && self.is_seen[fields[side].sources[row] as usize]
            }));
            let rows = self.seen.iter().map(|&i| site(i));
            let (positions, values) = self.memo.among(correlation, places, rows, control)?;
            let is_some = self.seen.len() < size;
            let stores = &mut self.stores[usize::from(is_some)];
            if is_some || stores.is_empty() {
                stores.clear();
                for (at, &i) in self.seen.iter().enumerate() {
                    stores.extend(self.seen[..=at].iter().map(|&j| stored(size, i, j) as u32));
                }
            }
            let stores = &stores[..positions.len()];
            for (k, part) in self.triangles.chunks_exact_mut(triangle(size)).enumerate() {
                for at in 0..positions.len() {
                    part[stores[at] as usize][lane] = values[positions[at] as usize * parts + k];
                }
            }
        }
        Ok(())
    }

    /// Writes one of the triangles times `vector` to `out`.
    #[inline(always)]
    pub fn multiply(&self, part: usize, vector: &[Lanes], out: &mut [Lanes]) {
        let size = vector.len();
        let (entries, out) = (&self.triangles[part * triangle(size)..], &mut out[..size]);
        for i in 0..size {
            let (own, mut at) = (vector[i], i);
            let mut sum = times(entries[at], own);
            for j in (0..i).rev() {
                at += size - (i - j);
                sum = add(sum, times(entries[at], vector[j]));
                out[j] = add(out[j], times(entries[at], own));
            }
            out[i] = sum;
        }
    }
}

impl Local {
    /// For rows of the `sides`, and for `derivatives` of their covariance.
    pub fn new(sides: [&Field<'_>; 2], size: usize, derivatives: &[Derivative<'_>]) -> Self {
        let is_seen = |t: usize| {
            let changes = derivatives
                .iter()
                .filter_map(|derivative| match *derivative {
                    Derivative::Loading { term, change } if term == t => Some(change),
                    _ => None,
                });
            let mut is_seen = Vec::new();
            for factors in changes.chain(sides.map(|side| side.terms[t].loadings)) {
                is_seen.resize(is_seen.len().max(factors.len()), false);
                for (is_seen, &factor) in is_seen.iter_mut().zip(factors) {
                    *is_seen |= factor != 0.0;
                }
            }
            is_seen
        };
        let terms = sides[0]
            .terms
            .iter()
            .enumerate()
            .map(|(t, term)| LocalTerm {
                is_present: false,
                is_seen: is_seen(t),
                loadings: Buffer::new(size),
                balls: Buffer::new(size * term.places.columns()),
                triangles: Buffer::new(term.correlation.parts() * triangle(size)),
                memo: Memo::default(),
                seen: Vec::new(),
                stores: Default::default(),
                loss: 0,
                pause: 0,
            });
        Self {
            size,
            members: vec![[-1; LANES]; size],
            terms: terms.collect(),
            noise: Buffer::new(size),
            factor: Buffer::new(triangle(size)),
        }
    }

    /// Takes up some `rows` of the second side with their `neighbors` in the first, and
    /// evaluates the kernels.
    pub fn load(
        &mut self,
        sides: [&Field<'_>; 2],
        rows: &[i32],
        neighbors: &[i32],
        control: &Control,
    ) -> Result<()> {
        let last = self.size - 1;
        self.members.fill([-1; LANES]);
        for (lane, (&row, neighbors)) in rows.iter().zip(neighbors.chunks_exact(last)).enumerate() {
            for (member, &row) in self.members.iter_mut().zip(neighbors.iter().chain([&row])) {
                member[lane] = row;
            }
        }
        for (i, (noise, &rows)) in self.noise.iter_mut().zip(&self.members).enumerate() {
            let side = sides[usize::from(i == last)];
            *noise = look_up(rows, 1.0, |row| side.noise[row]);
        }
        for (t, term) in self.terms.iter_mut().enumerate() {
            term.is_present = false;
            for (i, (loadings, &rows)) in term.loadings.iter_mut().zip(&self.members).enumerate() {
                let side = sides[usize::from(i == last)];
                let own = side.terms[t].loadings;
                *loadings = look_up(rows, 0.0, |row| own[side.sources[row] as usize]);
                term.is_present |= *loadings != ZERO;
            }
            if !term.is_present {
                continue;
            }
            let own = sides.map(|side| &side.terms[t]);
            let cost = own[0].correlation.cost(own[0].places.space());
            if (cost <= RECALL || term.pause > 0) && own.iter().all(|side| side.places.is_plain()) {
                term.pause = term.pause.saturating_sub(1);
                term.evaluate(own, &self.members, control)?;
                continue;
            }
            // The two ways give the same bits, so the choice can follow the data.
            term.memo.computed = 0;
            term.recall((sides, t), &self.members, control)?;
            let pairs = LANES * triangle(self.size);
            let spent = term.memo.computed * (cost + RECALL) + pairs * RECALL;
            term.loss = (term.loss + spent).saturating_sub(pairs * cost);
            if term.loss > 2 * pairs * RECALL {
                (term.pause, term.loss) = (PAUSE, 0);
            }
        }
        Ok(())
    }

    /// Factors the covariance. A member is dropped if the others leave less than
    /// the fraction `floor` of its variance. Gives the lanes where none was, and
    /// the target's variance given the rest.
    #[inline(always)]
    pub fn factorise(&mut self, floor: f64, control: &Control) -> Result<([bool; LANES], Lanes)> {
        let (size, factor) = (self.size, &mut *self.factor);
        let (mut kept, mut left) = ([1.0; LANES], ZERO);
        let mut is_first = true;
        for term in self.terms.iter().filter(|term| term.is_present) {
            let (loadings, entries) = (&term.loadings[..size], &*term.triangles);
            for i in 0..size {
                let (row, own, mut at) = (&mut factor[triangle(i)..][..=i], loadings[i], i);
                for j in (0..i + 1).rev() {
                    let entry = times(times(own, loadings[j]), entries[at]);
                    row[j] = if is_first { entry } else { add(row[j], entry) };
                    at += size - (i - j) - 1;
                }
            }
            is_first = false;
        }
        if is_first {
            factor.fill(ZERO);
        }
        for i in 0..size {
            factor[triangle(i) + i] = add(factor[triangle(i) + i], self.noise[i]);
        }
        // Four rows at a time share each row above them, and do not wait on one sum.
        for i in 0..size {
            control.check()?;
            let (above, rest) = factor.split_at_mut(triangle(i));
            let (first, done) = (size % 4, (i + 4 - size % 4) % 4);
            if i >= first && done == 0 {
                let (a, rest) = rest.split_at_mut(i + 1);
                let (b, rest) = rest.split_at_mut(i + 2);
                let (c, d) = rest.split_at_mut(i + 3);
                eliminate(above, [a, b, c, d], 0..i);
            }
            let row = &mut rest[..=i];
            eliminate(above, [&mut *row], i.saturating_sub(done)..i);
            left = sub(row[i], inner(&row[..i], &row[..i]));
            let inverse = each(left, ZERO, |left, _| 1.0 / left.sqrt());
            let spare = each(left, row[i], |left, variance| left - floor * variance);
            let if_spare = |value, spare| if spare > 0.0 { value } else { 0.0 };
            (row[i], kept) = (each(inverse, spare, if_spare), each(kept, spare, if_spare));
        }
        Ok((kept.map(|kept| kept > 0.0), left))
    }

    /// Replaces each of the `values` by L⁻¹ times it.
    #[inline(always)]
    pub fn solve<const N: usize>(&self, values: [&mut [Lanes]; N]) {
        eliminate(&self.factor, values, 0..self.size);
    }

    /// Replaces `values` by L⁻ᵀ·values, but with `last` as the last of the results.
    #[inline(always)]
    fn substitute(&self, values: &mut [Lanes], last: Lanes) {
        let (size, factor) = (self.size, &*self.factor);
        values[size - 1] = last;
        // By columns: the compiler would vectorise the update of a row by gathering.
        for i in (0..size - 1).rev() {
            let (mut rest, mut at) = (values[i], triangle(size - 1) + i);
            for k in (i + 1..size).rev() {
                rest = sub(rest, times(factor[at], values[k]));
                at -= k;
            }
            values[i] = times(rest, factor[at]);
        }
    }

    /// Replaces `values` by L⁻ᵀ·values.
    #[inline(always)]
    pub fn solve_transposed(&self, values: &mut [Lanes]) {
        self.substitute(
            values,
            times(values[self.size - 1], self.factor[triangle(self.size) - 1]),
        );
    }

    /// Writes the target's error of prediction as a combination of the members:
    /// minus each neighbour's kriging weight, and then 1.
    #[inline(always)]
    pub fn contrast(&self, out: &mut [Lanes]) {
        out.fill(ZERO);
        self.substitute(out, [1.0; LANES]);
    }
}

/// The `value` of each of `rows`, or `absent` for −1.
#[inline(always)]
pub fn look_up(rows: [i32; LANES], absent: f64, value: impl Fn(usize) -> f64) -> Lanes {
    let mut values = [absent; LANES];
    for lane in 0..LANES {
        if let Ok(row) = usize::try_from(rows[lane]) {
            values[lane] = value(row);
        }
    }
    values
}
