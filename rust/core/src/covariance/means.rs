//! Whole matrices of a kernel with its derivatives: between sites, or between
//! weighted means of sites without the matrix of the sites themselves.

use std::ops::Range;

use rayon::prelude::*;

use super::{Kernel, Wanted};
use crate::base::error::require;
use crate::base::matrix::{RUN, mirror};
use crate::base::pairs::Pairs;
use crate::base::simd;
use crate::sites::Sites;
use crate::{Control, Result};

/// Fills `out` with the kernel's n × n matrix, then one for each derivative.
pub fn gradients(
    kernel: &dyn Kernel,
    sites: &Sites,
    wanted: Wanted,
    out: &mut [f64],
    control: &Control,
) -> Result<()> {
    let n = sites.len();
    kernel.require_fit(sites)?;
    by_rows(
        out,
        [1 + wanted.count(), n, n],
        true,
        control,
        |row, parts| {
            for start in (row..n).step_by(RUN) {
                control.check()?;
                let mut runs = parts
                    .iter_mut()
                    .map(|part| &mut part[start..n.min(start + RUN)]);
                let (values, pairs) = (
                    runs.next().unwrap_or_default(),
                    Pairs::fan(sites.from(row), sites.from(start)),
                );
                kernel.evaluate(sites.space(), &pairs, values, wanted.slopes(runs));
            }
            Ok(())
        },
    )
}

/// Weighted sums over consecutive groups of sites.
pub struct Means<'a> {
    sites: &'a Sites,
    weights: &'a [f64],
    offsets: &'a [usize],
}

impl<'a> Means<'a> {
    /// Group g is the sites `offsets[g]..offsets[g + 1]`.
    pub fn new(sites: &'a Sites, weights: &'a [f64], offsets: &'a [usize]) -> Result<Self> {
        require(
            weights.len() == sites.len()
                && offsets.is_sorted()
                && offsets.last() == Some(&sites.len()),
            "the groups do not match the sites",
        )?;
        Ok(Self {
            sites,
            weights,
            offsets,
        })
    }

    fn groups(&self) -> usize {
        self.offsets.len() - 1
    }
}

/// Which pairs of groups to compute.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Span {
    /// Each of x with each of y.
    Full,
    /// The same, where y is x.
    Symmetric,
    /// Group g of x with group g of y, as one column.
    Diagonal,
}

/// Fills `out` with A·K·Bᵀ for the means A of `x` and B of `y`, then with the same
/// for each derivative. Progress counts groups of `x`.
pub fn between_means(
    kernel: &dyn Kernel,
    [x, y]: [&Means<'_>; 2],
    span: Span,
    wanted: Option<Wanted>,
    out: &mut [f64],
    control: &Control,
) -> Result<()> {
    x.sites
        .require_like(y.sites)
        .and(kernel.require_fit(x.sites))
        .and(kernel.require_fit(y.sites))?;
    require(
        span == Span::Full || x.groups() == y.groups(),
        "the groups do not pair up",
    )?;
    let columns = if span == Span::Diagonal {
        1
    } else {
        y.groups()
    };
    let shape = [1 + wanted.map_or(0, Wanted::count), x.groups(), columns];
    by_rows(
        out,
        shape,
        span == Span::Symmetric,
        control,
        |group, parts| {
            let (others, first_column) = match span {
                Span::Full => (0..columns, 0),
                Span::Symmetric => (group..columns, 0),
                Span::Diagonal => (group..group + 1, group),
            };
            parts.iter_mut().for_each(|part| part.fill(0.0));
            let (end, mut other) = (y.offsets[others.end], others.start);
            let mut room = [[[0.0; RUN]; 4]; 2];
            for start in (y.offsets[other]..end).step_by(RUN) {
                let run = start..end.min(start + RUN);
                group_with_run(
                    kernel,
                    (x, group),
                    (y.sites, run.clone()),
                    wanted,
                    &mut room,
                    control,
                )?;
                let mut from = start;
                while from < run.end {
                    let to = run.end.min(y.offsets[other + 1]);
                    for (part, sums) in parts.iter_mut().zip(&room[0]) {
                        let terms = y.weights[from..to].iter().zip(&sums[from - start..]);
                        part[other - first_column] +=
                            terms.map(|(weight, sum)| weight * sum).sum::<f64>();
                    }
                    other += usize::from(to == y.offsets[other + 1]);
                    from = to;
                }
            }
            Ok(())
        },
    )
}

/// Leaves in `room[0]` the covariance of a group's mean with each site of a run.
fn group_with_run(
    kernel: &dyn Kernel,
    (x, group): (&Means<'_>, usize),
    (y, run): (&Sites, Range<usize>),
    wanted: Option<Wanted>,
    [sums, terms]: &mut [[[f64; RUN]; 4]; 2],
    control: &Control,
) -> Result<()> {
    let (n, sums) = (run.len(), &mut sums[..1 + wanted.map_or(0, Wanted::count)]);
    sums.iter_mut().for_each(|sum| sum[..n].fill(0.0));
    for row in x.offsets[group]..x.offsets[group + 1] {
        control.check()?;
        let [values, rest @ ..] = terms;
        let slopes =
            wanted.and_then(|wanted| wanted.slopes(rest.iter_mut().map(|part| &mut part[..n])));
        kernel.evaluate(
            y.space(),
            &Pairs::fan(x.sites.from(row), y.from(run.start)),
            &mut values[..n],
            slopes,
        );
        let weight = x.weights[row];
        for (sum, term) in sums.iter_mut().zip(&*terms) {
            simd::zip(&mut sum[..n], term, move |sum, term| sum + weight * term);
        }
    }
    Ok(())
}

/// Calls `fill(row, that row of each matrix)` in parallel, for a stack of matrices.
/// If `symmetric`, it need only fill from the diagonal on.
fn by_rows(
    out: &mut [f64],
    [matrices, rows, columns]: [usize; 3],
    symmetric: bool,
    control: &Control,
    fill: impl Fn(usize, &mut [&mut [f64]]) -> Result<()> + Sync,
) -> Result<()> {
    require(
        out.len() == matrices * rows * columns,
        "the output has the wrong size",
    )?;
    if out.is_empty() {
        return Ok(());
    }
    let mut tasks: Vec<Vec<&mut [f64]>> = (0..rows).map(|_| Vec::new()).collect();
    for (at, part) in out.chunks_exact_mut(columns).enumerate() {
        tasks[at % rows].push(part);
    }
    (tasks.into_par_iter().enumerate().with_max_len(4)).try_for_each(|(row, mut parts)| {
        fill(row, &mut parts)?;
        control.advance(1);
        Ok(())
    })?;
    if symmetric {
        out.par_chunks_mut(rows * rows)
            .try_for_each(|matrix| mirror(rows, matrix, control))?;
    }
    Ok(())
}
