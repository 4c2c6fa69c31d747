//! The likelihood, its gradient and the Fisher information in one pass, after
//! Guinness (2021), "Gaussian process learning via Fisher scoring of Vecchia's
//! approximation".
//!
//! For a row with local covariance Σ = L·Lᵀ and data Y, let W = L⁻¹Y, with last
//! row z, and let u be the last row of L⁻¹. A parameter enters only through
//! a = L⁻¹·∂Σ·u: its last entry aₖ is the slope of the log variance.

use rayon::prelude::*;

use super::Field;
use super::lanes::{Buffer, LANES, Lanes, ZERO, each, half, inner, times};
use super::local::Local;
use crate::base::error::require;
use crate::base::math::{add, ln, sub};
use crate::base::simd;
use crate::covariance::Wanted;
use crate::{Control, Error, Result};

/// A conditional variance below this fraction of the variance is only rounding.
const SINGULAR: f64 = 1e-14;
/// Partial sums. Their number is fixed so that the total ignores the thread count.
const TASKS: usize = 256;

/// Totals over the rows, for q data columns and P parameters: the kernel's, then
/// each source's log variance, then each source's log nugget.
pub struct Sums<T> {
    /// One value: ln det of the covariance.
    pub log_determinant: T,
    /// q × q: the columns' products under the inverse covariance, Σ z·zᵀ.
    pub products: T,
    /// P: the slopes of the log determinant.
    pub traces: T,
    /// P × q × q: G, where −(G + Gᵀ) is the slope of the products.
    pub slopes: T,
    /// P × P, upper triangle only.
    pub information: T,
}

impl<T> Sums<T> {
    fn new(q: usize, p: usize, zeros: impl Fn(usize) -> T) -> Self {
        let [log_determinant, products, traces, slopes, information] =
            [1, q * q, p, p * q * q, p * p].map(zeros);
        Self {
            log_determinant,
            products,
            traces,
            slopes,
            information,
        }
    }

    /// The fields, in order.
    pub fn parts(&mut self) -> [&mut T; 5] {
        [
            &mut self.log_determinant,
            &mut self.products,
            &mut self.traces,
            &mut self.slopes,
            &mut self.information,
        ]
    }
}

/// The [`Sums`] for `data`, which has q values for each site, with derivatives if `wanted`.
///
/// # Errors
/// [`Error::Row`] for the first row whose local covariance is singular.
pub fn sums(
    field: &Field<'_>,
    neighbors: &[i32],
    data: &[f64],
    wanted: Option<Wanted>,
    control: &Control,
) -> Result<Sums<Vec<f64>>> {
    let n = field.sites.len();
    let count = field.require_neighbors(neighbors, n)?;
    require(
        data.len().is_multiple_of(n),
        "each row needs the same number of values",
    )?;
    let (q, p) = (
        data.len() / n,
        wanted.map_or(0, |wanted| wanted.count() + 2 * field.sds.len()),
    );
    let grain = n.div_ceil(TASKS).max(8 * LANES).next_multiple_of(LANES);
    let partial = neighbors
        .par_chunks(grain * count)
        .enumerate()
        .map(|(task, neighbors)| {
            let mut pass = Pass::new(field, count + 1, q, p, wanted);
            for (batch, neighbors) in neighbors.chunks(LANES * count).enumerate() {
                let first = task * grain + batch * LANES;
                pass.local
                    .load(field, None, first, neighbors, wanted, control)?;
                if let Some(lane) = simd::dispatch(
                    #[inline(always)]
                    || pass.add(field, data, control),
                )? {
                    return Err(Error::Row {
                        row: first + lane,
                        problem: "is determined by its neighbours".into(),
                    });
                }
            }
            control.advance(neighbors.len() / count);
            let across = |lanes: &mut Buffer| {
                lanes
                    .iter()
                    .map(|lanes| lanes.iter().sum())
                    .collect::<Vec<f64>>()
            };
            Ok(pass.sums.parts().map(across))
        });
    let mut total = Sums::new(q, p, |len| vec![0.0; len]);
    for parts in partial.collect::<Vec<_>>() {
        for (total, part) in total.parts().into_iter().zip(parts?) {
            simd::zip(total, &part, |total, part| total + part);
        }
    }
    Ok(total)
}

/// One task's room to work and its running totals.
struct Pass {
    local: Local,
    sums: Sums<Buffer>,
    /// W, a column at a time.
    whitened: Buffer,
    /// Each parameter's a.
    effects: Buffer,
    /// u, V·u, and the part of V·u in one source.
    vectors: [Buffer; 3],
    /// The parameters that touch this batch.
    active: Vec<usize>,
}

impl Pass {
    fn new(field: &Field<'_>, size: usize, q: usize, p: usize, wanted: Option<Wanted>) -> Self {
        Self {
            local: Local::new(field, size, wanted),
            sums: Sums::new(q, p, Buffer::new),
            whitened: Buffer::new(q * size),
            effects: Buffer::new(p * size),
            vectors: [size; 3].map(Buffer::new),
            active: Vec::new(),
        }
    }

    /// Adds the loaded batch to the totals, or gives the first lane that is singular.
    #[inline(always)]
    fn add(&mut self, field: &Field<'_>, data: &[f64], control: &Control) -> Result<Option<usize>> {
        let (is_regular, variance) = self.local.factorise(SINGULAR, control)?;
        if let Some(lane) = is_regular.iter().position(|regular| !regular) {
            return Ok(Some(lane));
        }
        let (size, last) = (self.local.size, self.local.size - 1);
        let (q, p) = (self.whitened.len() / size, self.effects.len() / size);
        for (k, column) in self.whitened.chunks_exact_mut(size).enumerate() {
            for (values, rows) in column.iter_mut().zip(&self.local.members) {
                *values = rows.map(|row| usize::try_from(row).map_or(0.0, |row| data[row * q + k]));
            }
            self.local.solve(column);
        }
        if p > 0 {
            self.differentiate(field, variance);
        }
        let (sums, whitened) = (&mut self.sums, &*self.whitened);
        let z = |k: usize| whitened[k * size + last];
        let grow = |sum: &mut Lanes, by: Lanes| *sum = add(*sum, by);
        sums.log_determinant[0] = each(
            sums.log_determinant[0],
            variance,
            #[inline(always)]
            |sum, variance| sum + ln(variance),
        );
        for k in 0..q {
            for l in 0..q {
                grow(&mut sums.products[k * q + l], times(z(k), z(l)));
            }
        }
        for (i, &j) in self.active.iter().enumerate() {
            let a = &self.effects[j * size..][..size];
            grow(&mut sums.traces[j], a[last]);
            for k in 0..q {
                let pull = sub(inner(a, &whitened[k * size..]), half(times(a[last], z(k))));
                for l in 0..q {
                    grow(&mut sums.slopes[(j * q + k) * q + l], times(pull, z(l)));
                }
            }
            for &other in &self.active[i..] {
                let b = &self.effects[other * size..];
                let shared = sub(inner(a, b), half(times(a[last], b[last])));
                grow(
                    &mut sums.information[j.min(other) * p + j.max(other)],
                    shared,
                );
            }
        }
        Ok(None)
    }

    /// Computes a for each parameter that touches the batch.
    #[inline(always)]
    fn differentiate(&mut self, field: &Field<'_>, variance: Lanes) {
        let (local, [u, scaled, part]) = (&self.local, &mut self.vectors);
        let (size, shapes, sources) = (local.size, local.triangles.len() - 1, field.sds.len());
        let sd = each(variance, ZERO, |variance, _| variance.sqrt());
        local.contrast(u);
        for i in 0..size {
            u[i] = each(u[i], sd, |contrast, sd| contrast / sd);
            scaled[i] = times(u[i], local.sd[i]);
        }
        self.active.clear();
        for j in 0..shapes {
            local.multiply(1 + j, scaled, &mut self.effects[j * size..]);
            self.active.push(j);
        }
        for source in 0..sources {
            let (by_variance, by_nugget) = (shapes + source, shapes + sources + source);
            let (before, noise) = self.effects.split_at_mut(by_nugget * size);
            let signal = &mut before[by_variance * size..];
            let is_own = |row: i32| {
                row >= 0 && (sources == 1 || field.sources[row as usize] as usize == source)
            };
            let (mut own, mut is_present) = (ZERO, false);
            for i in 0..size {
                own = local.members[i].map(|row| f64::from(u8::from(is_own(row))));
                is_present |= own != ZERO;
                part[i] = times(own, scaled[i]);
                noise[i] = times(own, times(local.nugget[i], u[i]));
            }
            if is_present {
                // ∂Σ = (D·S + S·D)/2 for the source's rows D and the signal S,
                // and S·u is Σ·u less the noise, where Σ·u is 0 but for the target's sd.
                local.multiply(0, part, signal);
                signal[size - 1] = add(signal[size - 1], times(own, sd));
                for i in 0..size {
                    signal[i] = half(sub(signal[i], noise[i]));
                }
                self.active.extend([by_variance, by_nugget]);
            }
        }
        for &j in &self.active {
            local.solve(&mut self.effects[j * size..]);
        }
    }
}
