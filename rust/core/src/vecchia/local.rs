//! The covariance of a row with its neighbours, and its Cholesky factor.

use super::lanes::{Buffer, LANES, Lanes, ZERO, each, inner, times};
use super::{Field, Term};
use crate::base::math::{add, sub};
use crate::base::matrix::RUN;
use crate::base::pairs::{Columns, Pairs};
use crate::covariance::{Places, Room};
use crate::{Control, Result};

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
    /// The columns of each member's first ball.
    balls: Buffer,
    /// The correlations and then each derivative, stored one diagonal after another.
    /// Each diagonal pairs two slices of `balls`, which suits the kernels.
    triangles: Buffer,
    /// For one problem in which some members have several balls.
    sets: (Places, Vec<f64>, Room),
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

impl LocalTerm {
    /// `sides` are the term on the neighbours and on the targets.
    fn evaluate(
        &mut self,
        sides: [&Term<'_>; 2],
        members: &[[i32; LANES]],
        control: &Control,
    ) -> Result<()> {
        let (size, correlation, space) =
            (members.len(), sides[0].correlation, sides[0].places.space());
        let (balls, stride) = (&mut *self.balls, triangle(size) * LANES);
        for (i, rows) in members.iter().enumerate() {
            let places = sides[usize::from(i + 1 == size)].places;
            let firsts = rows.map(|row| places.first_ball(row.max(0) as usize));
            let values = places.from(0);
            for column in 0..places.columns() {
                balls[column * size + i] = firsts.map(|ball| values.get(ball, column));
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
        if sides.iter().all(|side| side.places.is_plain()) {
            return Ok(());
        }
        (0..LANES).try_for_each(|lane| self.average(sides, members, lane, control))
    }

    /// Corrects one problem's entries for the members that have several balls.
    fn average(
        &mut self,
        sides: [&Term<'_>; 2],
        members: &[[i32; LANES]],
        lane: usize,
        control: &Control,
    ) -> Result<()> {
        let (size, correlation) = (members.len(), sides[0].correlation);
        let site = |i: usize| {
            (
                sides[usize::from(i + 1 == size)].places,
                members[i][lane] as usize,
                1.0,
            )
        };
        let is_set = |&i: &usize| site(i).0.balls(site(i).1..site(i).1 + 1).len() > 1;
        let present = (0..size).filter(|&i| self.loadings[i][lane] != 0.0);
        let mut order: Vec<usize> = present.clone().filter(is_set).collect();
        let (count, (sets, found, room)) = (order.len(), &mut self.sets);
        if count == 0 {
            return Ok(());
        }
        order.extend(present.filter(|i| !is_set(i)));
        sets.gather(order.iter().map(|&i| site(i)));
        for (at, &i) in order[..count].iter().enumerate() {
            correlation.between(
                (sets, at),
                (sets, at..order.len()),
                (found, size),
                room,
                control,
            )?;
            let parts = self.triangles.chunks_exact_mut(triangle(size));
            for (part, found) in parts.zip(found.chunks_exact(size)) {
                for (&j, &value) in order[at..].iter().zip(found) {
                    part[stored(size, i.max(j), i.min(j))][lane] = value;
                }
            }
        }
        Ok(())
    }

    /// Writes one of the triangles times `vector` to `out`.
    #[inline(always)]
    pub fn multiply(&self, part: usize, vector: &[Lanes], out: &mut [Lanes]) {
        let size = vector.len();
        let (mut entries, out) = (&self.triangles[part * triangle(size)..], &mut out[..size]);
        for i in 0..size {
            out[i] = times(entries[i], vector[i]);
        }
        for gap in 1..size {
            entries = &entries[size - gap + 1..];
            for (j, &entry) in entries[..size - gap].iter().enumerate() {
                out[j] = add(out[j], times(entry, vector[j + gap]));
                out[j + gap] = add(out[j + gap], times(entry, vector[j]));
            }
        }
    }
}

impl Local {
    pub fn new(field: &Field<'_>, size: usize) -> Self {
        let terms = field.terms.iter().map(|term| LocalTerm {
            is_present: false,
            loadings: Buffer::new(size),
            balls: Buffer::new(size * term.places.columns()),
            triangles: Buffer::new(term.correlation.parts() * triangle(size)),
            sets: (
                term.places.blank(),
                vec![0.0; term.correlation.parts() * size],
                Room::default(),
            ),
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
            if term.is_present {
                term.evaluate(sides.map(|side| &side.terms[t]), &self.members, control)?;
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
        for i in 0..size {
            control.check()?;
            let (above, rest) = factor.split_at_mut(triangle(i));
            let row = &mut rest[..=i];
            row.fill(ZERO);
            row[i] = self.noise[i];
            for term in self.terms.iter().filter(|term| term.is_present) {
                let (loadings, entries) = (&term.loadings[..=i], &*term.triangles);
                for j in 0..=i {
                    let both = times(loadings[i], loadings[j]);
                    row[j] = add(row[j], times(both, entries[stored(size, i, j)]));
                }
            }
            for j in 0..i {
                let other = &above[triangle(j)..][..=j];
                row[j] = times(sub(row[j], inner(&row[..j], other)), other[j]);
            }
            left = sub(row[i], inner(&row[..i], &row[..i]));
            row[i] = each(left, row[i], |left, variance| {
                if left > floor * variance {
                    1.0 / left.sqrt()
                } else {
                    0.0
                }
            });
            kept = each(
                kept,
                row[i],
                |kept, inverse| if inverse > 0.0 { kept } else { 0.0 },
            );
        }
        Ok((kept.map(|kept| kept > 0.0), left))
    }

    /// Replaces `values` by L⁻¹·values.
    #[inline(always)]
    pub fn solve(&self, values: &mut [Lanes]) {
        for i in 0..self.size {
            let row = &self.factor[triangle(i)..][..=i];
            values[i] = times(sub(values[i], inner(&values[..i], row)), row[i]);
        }
    }

    /// Replaces `values` by L⁻ᵀ·values, but with `last` as the last of the results.
    #[inline(always)]
    fn substitute(&self, values: &mut [Lanes], last: Lanes) {
        for i in (0..self.size).rev() {
            let row = &self.factor[triangle(i)..][..=i];
            let own = if i + 1 == self.size {
                last
            } else {
                times(values[i], row[i])
            };
            values[i] = own;
            for (slot, &entry) in values[..i].iter_mut().zip(row) {
                *slot = sub(*slot, times(entry, own));
            }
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
