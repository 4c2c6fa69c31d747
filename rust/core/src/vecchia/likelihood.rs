//! The likelihood, its gradient and the Fisher information in one pass, after
//! Guinness (2021), "Gaussian process learning via Fisher scoring of Vecchia's
//! approximation".
//!
//! For a row with local covariance Σ = L·Lᵀ and data Y, let W = L⁻¹Y, with last
//! row z, and let u be the last row of L⁻¹. A parameter enters only through
//! a = L⁻¹·∂Σ·u: its last entry aₖ is the derivative of the log variance, and z has the
//! derivative −(a·W − aₖ·z/2).

use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::Graph;
use super::lanes::{Buffer, LANES, Lanes, ZERO, each, half, inner, times};
use super::local::{Local, look_up};
use crate::base::error::require;
use crate::base::math::ln;
use crate::base::simd;
use crate::base::vector::Vector;
use crate::covariance::Field;
use crate::{Control, Error, Result};

/// A conditional variance below this fraction of the variance is only rounding.
const SINGULAR: f64 = 1e-14;
/// Partial sums. Their number is fixed so that the total ignores the thread count.
const TASKS: usize = 64;

/// How a parameter changes the covariance, where a term is L·K·L for its loadings L.
pub enum Derivative<'a> {
    /// By L·T·L, where T is an output of a term's correlation.
    Shape {
        /// The term's position.
        term: usize,
        /// The output's position.
        output: usize,
    },
    /// By A·K·L + L·K·A.
    Loading {
        /// The term's position.
        term: usize,
        /// A, for each source.
        change: &'a [f64],
    },
    /// By a diagonal matrix, the product of two factors.
    Noise {
        /// One for each source.
        change: &'a [f64],
        /// One for each row.
        shape: &'a [f64],
    },
}

/// Normal effects of the rows' places, which the caller integrates out given the data.
///
/// That adds ln det of their precision to the log determinant, and [`sums`] adds its derivatives.
#[derive(Clone, Copy, Default)]
pub struct Levels<'a> {
    /// The number of each row's place, or empty for no effects.
    pub places: &'a [usize],
    /// The covariance of the effects given the data, row by row.
    pub covariance: &'a [f64],
}

/// Totals over the rows, for P derivatives.
pub struct SufficientStatistics {
    /// ln det of the covariance.
    pub log_determinant: f64,
    /// The P derivatives of that.
    pub traces: Vec<f64>,
    /// The Fisher information: P × P, upper triangle only.
    pub information: Vec<f64>,
}

/// The [`SufficientStatistics`] over the rows of a `graph`, each given its neighbours.
///
/// `data` has q values for each row of the field. For each of the graph's, `out` receives q values
/// of z, and then q of minus its derivative for each derivative.
///
/// # Errors
/// [`Error::Row`] for the first row whose local covariance is singular.
pub fn sums(
    field: &Field<'_>,
    graph: Graph<'_>,
    data: &[f64],
    derivatives: &[Derivative<'_>],
    levels: Levels<'_>,
    out: &mut [f64],
    control: &Control,
) -> Result<SufficientStatistics> {
    field.require_like(field)?;
    let Graph { rows, neighbors } = graph;
    let n = field.len();
    let count = graph.width(n)?;
    let p = derivatives.len();
    let sources = field.terms[0].loadings.len();
    let q = field.columns_in(data)?;
    let terms = &field.terms;
    let fits = derivatives.iter().all(|derivative| match *derivative {
        Derivative::Shape { term, output } => terms
            .get(term)
            .is_some_and(|term| output < term.correlation.outputs()),
        Derivative::Loading { term, change } => term < terms.len() && change.len() == sources,
        Derivative::Noise { change, shape } => change.len() == sources && shape.len() == n,
    });
    let width = (1 + p) * q;
    require(
        fits && q > 0 && out.len() == rows.len() * width,
        "the data or the derivatives do not match the rows",
    )?;
    let places = levels.covariance.len().isqrt();
    require(
        [0, n].contains(&levels.places.len()) && simd::all(levels.places, |own| own < places),
        "the levels do not match the rows",
    )?;
    let grain = rows
        .len()
        .div_ceil(TASKS)
        .max(8 * LANES)
        .next_multiple_of(LANES);
    let tasks = (
        rows.par_chunks(grain),
        neighbors.par_chunks(grain * count),
        out.par_chunks_mut(grain * width),
    );
    // Fresh memory and an empty cache cost as much as a small task, so tasks hand theirs on.
    let spare = Mutex::new(Vec::new());
    let spare = || spare.lock().unwrap_or_else(PoisonError::into_inner);
    let partial = tasks.into_par_iter().map(|(rows, neighbors, out)| {
        let used = spare().pop();
        let mut pass = used.unwrap_or_else(|| Pass::new(field, count + 1, derivatives));
        pass.totals.fill(ZERO);
        let batches = rows.chunks(LANES).zip(neighbors.chunks(LANES * count));
        for ((rows, neighbors), out) in batches.zip(out.chunks_mut(LANES * width)) {
            pass.local.load(field, rows, neighbors, control)?;
            simd::dispatch(
                #[inline(always)]
                || {
                    pass.add(field, derivatives, control)?;
                    pass.whiten(data, q, width, out);
                    if p > 0 && !levels.places.is_empty() {
                        pass.add_levels(levels, places);
                    }
                    Ok(())
                },
            )?;
        }
        let totals = pass.totals.iter().map(|lanes| lanes.iter().sum()).collect();
        spare().push(pass);
        Ok(totals)
    });
    let mut totals = vec![0.0; 1 + p + p * p];
    for part in partial.collect::<Vec<Result<Vec<f64>>>>() {
        simd::zip(&mut totals, &part?, |total, part| total + part);
    }
    let information = totals.split_off(1 + p);
    let traces = totals.split_off(1);
    Ok(SufficientStatistics {
        log_determinant: totals[0],
        traces,
        information,
    })
}

/// One task's room to work.
struct Pass {
    local: Local,
    /// The fields of [`SufficientStatistics`], end to end.
    totals: Buffer,
    /// Each parameter's a.
    effects: Buffer,
    /// u, and two vectors to work in.
    vectors: [Buffer; 3],
    /// K·L·u, for the term that last needed it.
    signal: Buffer,
    /// The parameters that touch this batch.
    active: Vec<usize>,
}

impl Pass {
    fn new(field: &Field<'_>, size: usize, derivatives: &[Derivative<'_>]) -> Self {
        let p = derivatives.len();
        Self {
            local: Local::new(field, size, derivatives),
            totals: Buffer::new(1 + p + p * p),
            effects: Buffer::new(p * size),
            vectors: [size; 3].map(Buffer::new),
            signal: Buffer::new(size),
            active: Vec::new(),
        }
    }

    /// Adds the loaded batch to the totals.
    #[inline(always)]
    fn add(
        &mut self,
        field: &Field<'_>,
        derivatives: &[Derivative<'_>],
        control: &Control,
    ) -> Result<()> {
        let (is_regular, variance) = self.local.factorise(SINGULAR, control)?;
        let size = self.local.size;
        let last = self.local.size - 1;
        let p = derivatives.len();
        if let Some(lane) = is_regular.iter().position(|regular| !regular) {
            let row = self.local.members[last][lane] as usize;
            return Err(Error::Row {
                row,
                problem: "is determined by its neighbours".into(),
            });
        }
        let u = &mut *self.vectors[0];
        let inverse_sd = each(variance, ZERO, |v, _| 1.0 / v.sqrt());
        self.local.contrast(u);
        for entry in u {
            *entry = times(*entry, inverse_sd);
        }
        self.differentiate(field, derivatives);
        let totals = &mut *self.totals;
        totals[0] = each(
            totals[0],
            variance,
            #[inline(always)]
            |sum, variance| sum + ln(variance),
        );
        for (i, &j) in self.active.iter().enumerate() {
            let a = &self.effects[j * size..][..size];
            totals[1 + j] = totals[1 + j].add(a[last]);
            for &other in &self.active[i..] {
                let b = &self.effects[other * size..];
                let slot = &mut totals[1 + p + j * p + other];
                *slot = slot.add(inner(a, b).sub(half(times(a[last], b[last]))));
            }
        }
        Ok(())
    }

    /// Computes a for each parameter that touches the batch.
    #[inline(always)]
    fn differentiate(&mut self, field: &Field<'_>, derivatives: &[Derivative<'_>]) {
        let local = &self.local;
        let [u, scaled, changes] = &mut self.vectors;
        let size = local.size;
        let u = &**u;
        let scaled = &mut **scaled;
        let changes = &mut **changes;
        let signal = &mut *self.signal;
        let mut signal_of = None;
        self.active.clear();
        for (j, derivative) in derivatives.iter().enumerate() {
            let effect = &mut self.effects[j * size..][..size];
            if let Derivative::Loading { change, .. } | Derivative::Noise { change, .. } =
                derivative
            {
                for (own, &rows) in changes.iter_mut().zip(&local.members) {
                    *own = look_up(rows, 0.0, |row| change[field.sources[row] as usize]);
                }
                if changes.iter().all(|&own| own == ZERO) {
                    continue;
                }
            }
            match *derivative {
                Derivative::Noise { shape, .. } => {
                    for i in 0..size {
                        let own = look_up(local.members[i], 0.0, |row| shape[row]);
                        effect[i] = times(times(own, changes[i]), u[i]);
                    }
                }
                Derivative::Shape { term, output } if local.terms[term].is_present => {
                    let own = &local.terms[term];
                    product(&own.loadings, u, scaled);
                    own.multiply(output, scaled, signal);
                    product(&own.loadings, signal, effect);
                    signal_of = None;
                }
                Derivative::Loading { term, .. } if local.terms[term].is_present => {
                    let own = &local.terms[term];
                    if signal_of != Some(term) {
                        product(&own.loadings, u, scaled);
                        own.multiply(0, scaled, signal);
                        signal_of = Some(term);
                    }
                    product(changes, signal, effect);
                    product(changes, u, scaled);
                    own.multiply(0, scaled, changes);
                    product(&own.loadings, changes, scaled);
                    let sums = effect.as_flattened_mut();
                    let more = scaled.as_flattened();
                    sums.iter_mut()
                        .zip(more)
                        .for_each(|(sum, more)| *sum += more);
                }
                _ => continue,
            }
            local.solve(effect);
            self.active.push(j);
        }
    }

    /// Writes each row's z and its derivatives, `width` values in all.
    #[inline(always)]
    fn whiten(&mut self, data: &[f64], q: usize, width: usize, out: &mut [f64]) {
        let local = &self.local;
        let [u, values, _] = &mut self.vectors;
        let size = local.size;
        let last = local.size - 1;
        for &j in &self.active {
            let a = &mut self.effects[j * size..][..size];
            a[last] = half(a[last]);
            local.solve_transposed(a);
        }
        out.fill(0.0);
        for k in 0..q {
            let mut write = |output: usize, found: Lanes| {
                for (row, value) in out.chunks_exact_mut(width).zip(found) {
                    row[output * q + k] = value;
                }
            };
            for (own, &rows) in values.iter_mut().zip(&local.members) {
                *own = look_up(rows, 0.0, |row| data[row * q + k]);
            }
            write(0, inner(u, values));
            for &j in &self.active {
                write(1 + j, inner(values, &self.effects[j * size..]));
            }
        }
    }

    /// Adds to each trace the derivative of z², averaged over the errors of so many `places`'
    /// levels. It takes the derivatives of u from [`Pass::whiten`].
    #[inline(always)]
    fn add_levels(&mut self, levels: Levels<'_>, places: usize) {
        let size = self.local.size;
        let [u, spread, _] = &mut self.vectors;
        for lane in 0..LANES {
            // A missing member has no weight, so any place will do.
            let place = |rows: &[i32; LANES]| levels.places[rows[lane].max(0) as usize];
            let own = Vec::from_iter(self.local.members.iter().map(place));
            let mut sums = vec![0.0; size];
            for (&place, weight) in own.iter().zip(u.iter()) {
                let row = &levels.covariance[place * places..][..places];
                for (sum, &other) in sums.iter_mut().zip(&own) {
                    *sum += weight[lane] * row[other];
                }
            }
            for (entry, sum) in spread.iter_mut().zip(sums) {
                // A spare lane has no row.
                let is_row = self.local.members[size - 1][lane] >= 0;
                entry[lane] = if is_row { 2.0 * sum } else { 0.0 };
            }
        }
        for &j in &self.active {
            let slope = inner(spread, &self.effects[j * size..]);
            self.totals[1 + j] = self.totals[1 + j].sub(slope);
        }
    }
}

/// Writes a·b to `out`, entry by entry.
#[inline(always)]
fn product(a: &[Lanes], b: &[Lanes], out: &mut [Lanes]) {
    // As plain numbers. The compiler would vectorise across members, by gathering.
    let a = a.as_flattened();
    let b = b.as_flattened();
    let out = out.as_flattened_mut();
    for i in 0..out.len().min(a.len()).min(b.len()) {
        out[i] = a[i] * b[i];
    }
}
