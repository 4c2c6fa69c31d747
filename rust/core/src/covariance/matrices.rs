//! Whole matrices of covariances and of their derivatives, and variances without the matrix.

use std::ops::Range;

use rayon::prelude::*;

use super::Correlation;
use crate::base::error::require;
use crate::base::matrix::{CHEAP_GRAIN, Layout, RUN, Target, mirror};
use crate::base::pairs::Pairs;
use crate::base::simd;
use crate::sites::Sites;
use crate::{Control, Result};

/// One term of a matrix: `variance · loadings[0][i] · loadings[1][j]` times a correlation.
pub struct Summand<'a> {
    /// Without derivatives.
    pub correlation: &'a Correlation,
    /// Where the rows lie, and where the columns do.
    pub sites: [&'a Sites; 2],
    /// A factor on every entry.
    pub variance: f64,
    /// A factor for each row, and one for each column.
    pub loadings: Option<[&'a [f64]; 2]>,
}

impl Summand<'_> {
    fn write(&self, row: usize, column: usize, run: &mut [f64], control: &Control) -> Result<()> {
        let [x, y] = self.sites;
        let variance = self.variance;
        let n = run.len();
        let columns = (y, column..column + n);
        (self.correlation).between((x, row), columns, (run, n), &mut Vec::new(), control)?;
        if let Some([left, right]) = self.loadings {
            let own = left[row];
            simd::zip(run, &right[column..], move |rho, other| {
                variance * (own * other) * rho
            });
        } else if variance != 1.0 {
            simd::map(run, move |rho| variance * rho);
        }
        Ok(())
    }

    /// The work in one entry, in exponentials.
    fn cost(&self) -> usize {
        let balls = self
            .sites
            .map(|side| side.ball_count().div_ceil(side.len().max(1)).max(1));
        self.correlation.cost() * balls[0] * balls[1]
    }
}

/// Fills `out` with the sum of the `terms`: only above the diagonal if `condensed`.
/// It is exactly symmetric where the rows and the columns are alike.
///
/// # Errors
/// [`crate::Error::Invalid`] if a kernel does not suit its sites, or the sizes disagree.
pub fn matrix(
    terms: &[Summand<'_>],
    condensed: bool,
    out: Target<'_>,
    control: &Control,
) -> Result<()> {
    require(!terms.is_empty(), "a matrix needs a term")?;
    let [rows, columns] = terms[0].sites.map(Sites::len);
    require(
        !condensed || rows == columns,
        "only a square can be condensed",
    )?;
    let mut is_square = true;
    for term in terms {
        let [x, y] = term.sites;
        term.correlation.require_fit(x, y)?;
        let sizes = term
            .loadings
            .map_or([rows, columns], |sides| sides.map(<[f64]>::len));
        require(
            [x.len(), y.len()] == [rows, columns]
                && sizes == [rows, columns]
                && term.correlation.outputs() == 1,
            "the terms do not match",
        )?;
        is_square &= std::ptr::eq(x, y) && term.loadings.is_none_or(|[left, right]| left == right);
    }
    let cost: usize = terms.iter().map(Summand::cost).sum();
    let layout = match (condensed, is_square) {
        (true, _) => Layout::Condensed(rows),
        (_, true) => Layout::Mirrored(rows),
        _ => Layout::Full { rows, columns },
    };
    // Tasks of similar length, but with runs long enough to fill the vectors.
    let grain = (CHEAP_GRAIN / cost).max(RUN.min((1 << 26) / cost)).max(1);
    out.fill(layout, grain, control, &|row, column, run| {
        terms[0].write(row, column, run, control)?;
        for term in &terms[1..] {
            let more = &mut [0.0; RUN][..run.len()];
            term.write(row, column, more, control)?;
            simd::zip(run, more, |sum, term| sum + term);
        }
        Ok(())
    })
}

/// Fills `out` with the n × n matrix of each output of `correlation`.
///
/// # Errors
/// [`crate::Error::Invalid`] if the kernel does not suit the sites, or `out` has the wrong size.
pub fn derivatives(
    correlation: &Correlation,
    x: &Sites,
    out: &mut [f64],
    control: &Control,
) -> Result<()> {
    let n = x.len();
    correlation.require_fit(x, x)?;
    require(
        out.len() == correlation.outputs() * n * n,
        "the output has the wrong size",
    )?;
    if n == 0 {
        return Ok(());
    }
    let mut tasks: Vec<Vec<&mut [f64]>> = (0..n).map(|_| Vec::new()).collect();
    for (at, output) in out.chunks_exact_mut(n).enumerate() {
        tasks[at % n].push(output);
    }
    (tasks.into_par_iter().enumerate().with_max_len(16)).try_for_each_init(
        || (vec![0.0; correlation.outputs() * n], Vec::new()),
        |(found, scratch), (row, outputs)| {
            correlation.between((x, row), (x, row..n), (found, n), scratch, control)?;
            for (output, found) in outputs.into_iter().zip(found.chunks_exact(n)) {
                output[row..].copy_from_slice(&found[..n - row]);
            }
            control.check()
        },
    )?;
    out.par_chunks_mut(n * n)
        .try_for_each(|matrix| mirror(n, matrix, control))
}

/// The variance of each row of `x`.
///
/// # Errors
/// [`crate::Error::Invalid`] if the kernel does not suit the sites, or has derivatives.
pub fn variances(correlation: &Correlation, x: &Sites, control: &Control) -> Result<Vec<f64>> {
    correlation.require_fit(x, x)?;
    require(correlation.outputs() == 1, "variances have no derivatives")?;
    if !x.has_single_balls() {
        let rows = (0..x.len()).into_par_iter().with_max_len(64);
        return rows
            .map(|row| variance(correlation, x, x.balls_of(row), control))
            .collect();
    }
    let mut out = vec![0.0; x.len()];
    out.par_chunks_mut(RUN)
        .enumerate()
        .try_for_each(|(at, run)| {
            let own = x.skip(at * RUN);
            correlation.evaluate(x.space(), &Pairs::zip(own, own), run.len(), (run, RUN));
            control.check()
        })?;
    Ok(out)
}

/// The variance of the weighted sum of some `balls`, from the blocks on and above the diagonal.
fn variance(
    correlation: &Correlation,
    x: &Sites,
    balls: Range<usize>,
    control: &Control,
) -> Result<f64> {
    const BAND: usize = 32;
    let end = balls.end;
    let starts = balls.into_par_iter().step_by(BAND).with_min_len(4);
    let totals = starts.map_init(Vec::new, |scratch, start| {
        let band = start..end.min(start + BAND);
        let mut total = 0.0;
        let sides = [(x, band.clone()), (x, start..end)];
        correlation.weighted(sides, scratch, control, |run, sums| {
            for (ball, sum) in run.zip(sums) {
                total += if ball < band.end { *sum } else { 2.0 * sum };
            }
        })?;
        Ok(total)
    });
    Ok(totals.collect::<Result<Vec<f64>>>()?.iter().sum())
}
