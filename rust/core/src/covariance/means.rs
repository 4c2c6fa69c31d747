//! A correlation averaged over the balls of two rows.

use std::ops::Range;

use super::Correlation;
use crate::base::matrix::RUN;
use crate::base::pairs::Pairs;
use crate::base::simd;
use crate::sites::Sites;
use crate::{Control, Result};

/// The nearest multiple of 2⁻⁵². Sums of those are exact below 2, so a mean does not depend on
/// which of the two rows comes first.
#[inline(always)]
pub(super) fn quantised(term: f64) -> f64 {
    (term + 1.5) - 1.5
}

impl Correlation {
    /// Writes output k between a row of `x` and each of the `rows` of `y` to `out` from
    /// `k * stride` on.
    pub(crate) fn between(
        &self,
        (x, row): (&Sites, usize),
        (y, rows): (&Sites, Range<usize>),
        (out, stride): (&mut [f64], usize),
        scratch: &mut Vec<f64>,
        control: &Control,
    ) -> Result<()> {
        if x.has_single_balls() && y.has_single_balls() {
            for start in rows.clone().step_by(RUN) {
                let pairs = Pairs::fan(x.skip(row), y.skip(start));
                let rest = &mut out[start - rows.start..];
                self.evaluate(x.space(), &pairs, RUN.min(rows.end - start), (rest, stride));
            }
            return Ok(());
        }
        (0..self.outputs()).for_each(|k| out[k * stride..][..rows.len()].fill(0.0));
        let mut other = rows.start;
        let sides = [(x, x.balls_of(row)), (y, y.balls(rows.clone()))];
        self.weighted(sides, scratch, control, |run, sums| {
            let mut from = run.start;
            while from < run.end {
                let end = y.balls_of(other).end;
                let to = run.end.min(end);
                for (k, sums) in sums.chunks_exact(RUN).enumerate() {
                    let own = &sums[from - run.start..to - run.start];
                    out[k * stride + other - rows.start] += own.iter().sum::<f64>();
                }
                if to == end {
                    other += 1;
                }
                from = to;
            }
        })
    }

    /// For each run of the second side's balls, hands `keep` each output of their weighted
    /// correlations, summed over the first side's balls, [`RUN`] values apart.
    pub(crate) fn weighted(
        &self,
        [(x, own), (y, others)]: [(&Sites, Range<usize>); 2],
        scratch: &mut Vec<f64>,
        control: &Control,
        mut keep: impl FnMut(Range<usize>, &[f64]),
    ) -> Result<()> {
        scratch.resize(2 * self.outputs() * RUN, 0.0);
        let (sums, terms) = scratch.split_at_mut(self.outputs() * RUN);
        for start in others.clone().step_by(RUN) {
            let run = start..others.end.min(start + RUN);
            let n = run.len();
            let weights = y.weights(run.clone());
            sums.chunks_exact_mut(RUN)
                .for_each(|sums| sums[..n].fill(0.0));
            for ball in own.clone() {
                control.check()?;
                let pairs = Pairs::fan(x.skip(ball), y.skip(start));
                let weight = x.weight(ball);
                self.evaluate(x.space(), &pairs, n, (terms, RUN));
                simd::dispatch(
                    #[inline(always)]
                    || {
                        for (sums, terms) in sums.chunks_exact_mut(RUN).zip(terms.chunks_exact(RUN))
                        {
                            for ((sum, term), other) in sums.iter_mut().zip(terms).zip(weights) {
                                *sum += quantised(weight * other * term);
                            }
                        }
                    },
                );
            }
            keep(run, sums);
        }
        Ok(())
    }
}
