//! The covariance of a row with its neighbours, and its Cholesky factor.

use super::Field;
use super::lanes::{Buffer, LANES, Lanes, ZERO, each, inner, times};
use crate::base::math::{add, sub};
use crate::base::matrix::RUN;
use crate::base::pairs::{Columns, Pairs};
use crate::covariance::Wanted;
use crate::sites::Sites;
use crate::{Control, Result};

/// [`LANES`] local problems of `size` members each: the neighbours, then the target.
/// A missing member is independent noise of variance 1, which changes nothing.
pub struct Local {
    pub size: usize,
    /// Each member's row, or −1.
    pub members: Vec<[i32; LANES]>,
    pub sd: Buffer,
    pub nugget: Buffer,
    /// The sites' columns, each `size` long.
    places: Buffer,
    /// The correlations and their derivatives, stored one diagonal after another.
    /// Each diagonal pairs two slices of `places`, which suits the kernels.
    pub triangles: Vec<Buffer>,
    /// Row by row, with the diagonal inverted.
    factor: Buffer,
}

#[inline(always)]
fn triangle(size: usize) -> usize {
    size * (size + 1) / 2
}

impl Local {
    pub fn new(field: &Field<'_>, size: usize, wanted: Option<Wanted>) -> Self {
        let parts = 1 + wanted.map_or(0, Wanted::count);
        Self {
            size,
            members: vec![[-1; LANES]; size],
            sd: Buffer::new(size),
            nugget: Buffer::new(size),
            places: Buffer::new(size * field.sites.columns()),
            triangles: (0..parts).map(|_| Buffer::new(triangle(size))).collect(),
            factor: Buffer::new(triangle(size)),
        }
    }

    /// Takes up the `targets` from `first` on, one for each row of `neighbors`, and
    /// evaluates the kernel. A target is observed in `field`, or else is the bare field.
    pub fn load(
        &mut self,
        field: &Field<'_>,
        targets: Option<&Sites>,
        first: usize,
        neighbors: &[i32],
        wanted: Option<Wanted>,
        control: &Control,
    ) -> Result<()> {
        let (size, last, columns) = (self.size, self.size - 1, field.sites.columns());
        let (places, sds, nuggets) = (&mut *self.places, &mut *self.sd, &mut *self.nugget);
        for lane in 0..LANES {
            let rows = neighbors.get(lane * last..(lane + 1) * last);
            for i in 0..size {
                let row = rows.map_or(-1, |rows| {
                    rows.get(i).copied().unwrap_or((first + lane) as i32)
                });
                self.members[i][lane] = row;
                let sites;
                (sites, sds[i][lane], nuggets[i][lane]) = match (usize::try_from(row), targets) {
                    (Err(_), _) => (field.sites, 0.0, 1.0),
                    (Ok(_), Some(targets)) if i == last => (targets, 1.0, 0.0),
                    (Ok(row), _) => {
                        let source = field.sources[row] as usize;
                        (field.sites, field.sds[source], field.nuggets[source])
                    }
                };
                let site = sites.from(row.max(0) as usize);
                for column in 0..columns {
                    places[column * size + i][lane] = site.get(0, column);
                }
            }
        }
        let places = Columns::new(places.as_flattened(), size * LANES);
        let mut done = 0;
        if field.kernel.is_correlation() {
            self.triangles[0][..size].fill([1.0; LANES]);
            done = size * LANES;
        }
        for gap in usize::from(done > 0)..size {
            let length = (size - gap) * LANES;
            for start in (0..length).step_by(RUN) {
                control.check()?;
                let run = done + start..done + length.min(start + RUN);
                let mut parts = self
                    .triangles
                    .iter_mut()
                    .map(|part| &mut part.as_flattened_mut()[run.clone()]);
                let values = parts.next().unwrap_or_default();
                let pairs = Pairs::zip(places.skip(start), places.skip(start + gap * LANES));
                field.kernel.evaluate(
                    field.sites.space(),
                    &pairs,
                    values,
                    wanted.and_then(|wanted| wanted.slopes(parts)),
                );
            }
            done += length;
        }
        Ok(())
    }

    /// Factors the covariance. A member is dropped if the others leave less than
    /// the fraction `floor` of its variance. Gives the lanes where none was, and
    /// the target's variance given the rest.
    #[inline(always)]
    pub fn factorise(&mut self, floor: f64, control: &Control) -> Result<([bool; LANES], Lanes)> {
        let (size, factor, sd, correlations) =
            (self.size, &mut *self.factor, &*self.sd, &*self.triangles[0]);
        let (mut kept, mut left) = ([1.0; LANES], ZERO);
        for i in 0..size {
            control.check()?;
            let (above, row) = factor.split_at_mut(triangle(i));
            for j in 0..i {
                let stored = triangle(size) - triangle(size - (i - j)) + j;
                let covariance = times(times(sd[i], sd[j]), correlations[stored]);
                let other = &above[triangle(j)..][..=j];
                row[j] = times(sub(covariance, inner(&row[..j], other)), other[j]);
            }
            let variance = add(times(times(sd[i], sd[i]), correlations[i]), self.nugget[i]);
            left = sub(variance, inner(&row[..i], &row[..i]));
            row[i] = each(left, variance, |left, variance| {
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

    /// Writes the target's error of prediction as a combination of the members:
    /// minus each neighbour's kriging weight, and then 1.
    #[inline(always)]
    pub fn contrast(&self, out: &mut [Lanes]) {
        out.fill(ZERO);
        for i in (0..self.size).rev() {
            let row = &self.factor[triangle(i)..][..=i];
            let own = if i + 1 == self.size {
                [1.0; LANES]
            } else {
                times(out[i], row[i])
            };
            out[i] = own;
            for (slot, &entry) in out[..i].iter_mut().zip(row) {
                *slot = sub(*slot, times(entry, own));
            }
        }
    }

    /// Writes V·T·`scaled` to `out`, for the sds V and one of the `triangles` T.
    #[inline(always)]
    pub fn multiply(&self, part: usize, scaled: &[Lanes], out: &mut [Lanes]) {
        let (size, entries) = (self.size, &*self.triangles[part]);
        for i in 0..size {
            let (mut sum, mut diagonal) = (times(entries[i], scaled[i]), size);
            for gap in 1..size {
                if gap <= i {
                    sum = add(sum, times(entries[diagonal + i - gap], scaled[i - gap]));
                }
                if i + gap < size {
                    sum = add(sum, times(entries[diagonal + i], scaled[i + gap]));
                }
                diagonal += size - gap;
            }
            out[i] = times(sum, self.sd[i]);
        }
    }
}
