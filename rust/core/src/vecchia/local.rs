//! The covariance of a row with its neighbours, and its Cholesky factor.

mod term;

use std::ops::Range;

use super::Derivative;
use super::lanes::{Buffer, LANES, Lanes, ZERO, each, inner, multiply_add, times};
use crate::base::simd;
use crate::base::vector::Vector;
use crate::covariance::{Field, PairIndex};
use crate::{Control, Result};
use term::{LocalTerm, is_costly};

/// The cache is cleared once it holds this many rows for each member of a problem.
/// With 30 neighbours, it then computes about a quarter of the pairs.
const CACHED_ROWS: usize = 16;

/// [`LANES`] local problems of `size` members each: the neighbours, then the target.
/// A missing member is independent noise of variance 1, which changes nothing.
pub struct Local {
    pub size: usize,
    /// Each member's row, or −1.
    pub members: Vec<[i32; LANES]>,
    pub terms: Vec<LocalTerm>,
    /// Each member's variance of noise.
    pub noise: Buffer,
    /// Row by row, with the diagonal inverted.
    factor: Buffer,
    index: PairIndex,
    /// Each member's slot in the index.
    slots: Vec<u32>,
    /// Each pair's number in the index, one diagonal after another.
    numbers: Vec<u32>,
}

#[inline(always)]
fn triangle(size: usize) -> usize {
    size * (size + 1) / 2
}

/// Forward substitution in some `columns` of each of the `rows`, by the rows of a `factor`.
#[inline(always)]
fn eliminate<const N: usize>(factor: &[Lanes], rows: [&mut [Lanes]; N], columns: Range<usize>) {
    for j in columns {
        let other = &factor[triangle(j)..][..=j];
        let mut sums = [ZERO; N];
        for r in 0..N {
            assert!(rows[r].len() > j);
        }
        for k in 0..j {
            for r in 0..N {
                sums[r] = multiply_add(rows[r][k], other[k], sums[r]);
            }
        }
        for r in 0..N {
            rows[r][j] = times(rows[r][j].sub(sums[r]), other[j]);
        }
    }
}

impl Local {
    /// Room for rows of `field`, and for `derivatives` of their covariance.
    pub fn new(field: &Field<'_>, size: usize, derivatives: &[Derivative<'_>]) -> Self {
        let terms = (0..field.terms.len()).map(|t| LocalTerm::new(field, t, size, derivatives));
        Self {
            size,
            members: vec![[-1; LANES]; size],
            terms: terms.collect(),
            noise: Buffer::new(size),
            factor: Buffer::new(triangle(size)),
            index: PairIndex::default(),
            slots: Vec::new(),
            numbers: Vec::new(),
        }
    }

    /// Takes up some `rows` of `field` with their `neighbors`, and evaluates the kernels.
    pub fn load(
        &mut self,
        field: &Field<'_>,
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
        for (noise, &rows) in self.noise.iter_mut().zip(&self.members) {
            *noise = look_up(rows, 1.0, |row| field.noise[row]);
        }
        let uses_cache = field.terms.iter().any(is_costly) && self.number_pairs(field);
        for (local, term) in self.terms.iter_mut().zip(&field.terms) {
            local.is_present = false;
            for (loadings, &rows) in local.loadings.iter_mut().zip(&self.members) {
                *loadings = look_up(rows, 0.0, |row| field.loading(term, row));
                local.is_present |= *loadings != ZERO;
            }
            if !local.is_present {
                continue;
            }
            if uses_cache && is_costly(term) {
                local.look_up(term, field.sources, &self.index, &self.numbers, control)?;
            } else {
                local.evaluate(term, &self.members, control)?;
            }
        }
        Ok(())
    }

    /// Numbers the members' pairs for the cache, or else says that they are better computed
    /// directly. The two ways give the same bits, so the choice can follow the data.
    fn number_pairs(&mut self, field: &Field<'_>) -> bool {
        if self.index.slots() > CACHED_ROWS * self.size {
            self.index.clear();
            self.terms.iter_mut().for_each(|term| term.cache.clear());
        }
        let known = self.index.slots();
        // A missing member has no loading, so any row will do.
        let members = self
            .members
            .as_flattened()
            .iter()
            .map(|&row| row.max(0) as usize);
        self.slots.clear();
        self.slots
            .extend(members.clone().map(|row| self.index.slot(row)));
        let is_one_ball = |row| {
            field
                .terms
                .iter()
                .all(|term| term.sites.balls_of(row).len() == 1)
        };
        let is_mostly_new = 2 * (self.index.slots() - known) > self.slots.len();
        if is_mostly_new && members.clone().all(is_one_ball) {
            return false;
        }
        self.numbers.resize(triangle(self.size) * LANES, 0);
        let mut rest = &mut self.numbers[..];
        simd::dispatch(
            #[inline(always)]
            || {
                for gap in (0..self.slots.len()).step_by(LANES) {
                    let diagonal;
                    (diagonal, rest) =
                        std::mem::take(&mut rest).split_at_mut(self.slots.len() - gap);
                    self.index.number(&self.slots, &self.slots[gap..], diagonal);
                }
            },
        );
        true
    }

    /// Factors the covariance. A member is dropped if the others leave less than
    /// the fraction `floor` of its variance. Gives the lanes where none was, and
    /// the target's variance given the rest.
    #[inline(always)]
    pub fn factorise(&mut self, floor: f64, control: &Control) -> Result<([bool; LANES], Lanes)> {
        let size = self.size;
        let factor = &mut *self.factor;
        factor.fill(ZERO);
        for term in self.terms.iter().filter(|term| term.is_present) {
            term.add_to(factor);
        }
        for i in 0..size {
            factor[triangle(i) + i] = factor[triangle(i) + i].add(self.noise[i]);
        }
        let mut kept = [1.0; LANES];
        let mut left = ZERO;
        // Four rows at a time share each row above them, and do not wait on one sum.
        let first_group = size % 4;
        for i in 0..size {
            control.check()?;
            let (above, rest) = factor.split_at_mut(triangle(i));
            let place_in_group = (i + 4 - first_group) % 4;
            if i >= first_group && place_in_group == 0 {
                let (a, rest) = rest.split_at_mut(i + 1);
                let (b, rest) = rest.split_at_mut(i + 2);
                let (c, d) = rest.split_at_mut(i + 3);
                eliminate(above, [a, b, c, d], 0..i);
            }
            let row = &mut rest[..=i];
            eliminate(above, [&mut *row], i.saturating_sub(place_in_group)..i);
            left = row[i].sub(inner(&row[..i], &row[..i]));
            let inverse = each(left, ZERO, |left, _| 1.0 / left.sqrt());
            let spare = each(left, row[i], |left, variance| left - floor * variance);
            let if_spare = |value, spare| if spare > 0.0 { value } else { 0.0 };
            row[i] = each(inverse, spare, if_spare);
            kept = each(kept, spare, if_spare);
        }
        Ok((kept.map(|kept| kept > 0.0), left))
    }

    /// Replaces `values` by L⁻¹·values.
    #[inline(always)]
    pub fn solve(&self, values: &mut [Lanes]) {
        eliminate(&self.factor, [values], 0..self.size);
    }

    /// Replaces `values` by L⁻ᵀ·values, but with `last` as the last of the results.
    #[inline(always)]
    fn substitute(&self, values: &mut [Lanes], last: Lanes) {
        let size = self.size;
        let factor = &*self.factor;
        values[size - 1] = last;
        // By columns: the compiler would vectorise the update of a row by gathering.
        for i in (0..size - 1).rev() {
            let mut rest = values[i];
            let mut at = triangle(size - 1) + i;
            for k in (i + 1..size).rev() {
                rest = rest.sub(times(factor[at], values[k]));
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
