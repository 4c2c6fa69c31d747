//! The covariances between a tile's sites and a block of rows.

use super::strips::{LANES, Strip};
use crate::base::matrix::RUN;
use crate::base::pairs::Pairs;
use crate::base::simd::{self, Aligned};
use crate::covariance::Field;
use crate::{Control, Result};

/// The most rows in a block. Their strips then stay in cache.
pub const ROWS: usize = 8 * LANES;

/// Adds the covariance of each of the `members` of `field` with each of the `rows` of `targets`
/// to `strips`, which have a lane for each row. A strip may be too short for the last members,
/// but none is shorter than the one before it.
pub fn add_covariances(
    (field, members): (&Field<'_>, &[u32]),
    (targets, rows): (&Field<'_>, &[u32]),
    strips: &mut [Strip],
    control: &Control,
) -> Result<()> {
    let Aligned([sums, more]) = &mut Aligned([[0.0; RUN]; 2]);
    for (term, other) in field.terms.iter().zip(&targets.terms) {
        let loading = |row: u32| targets.loading(other, row as usize);
        let is_seen = |&row: &u32| loading(row) != 0.0;
        let Some(first) = rows.iter().position(is_seen) else {
            continue;
        };
        let end = 1 + rows.iter().rposition(is_seen).unwrap_or(first);
        let weighted = |&row: &u32| (other.sites, row as usize, loading(row));
        let balls = other.sites.gather(rows[..end].iter().map(weighted));
        for (entry, &member) in members.iter().enumerate() {
            control.check()?;
            let own_loading = field.loading(term, member as usize);
            let skipped = strips.partition_point(|strip| strip.len() <= entry);
            let skipped = skipped.max(first / LANES);
            if own_loading == 0.0 || skipped * LANES >= end {
                continue;
            }
            let own = term.sites.balls_of(member as usize);
            let wanted = balls.balls(skipped * LANES..end);
            let mut lane = skipped * LANES;
            for start in wanted.clone().step_by(RUN) {
                let run = start..wanted.end.min(start + RUN);
                let correlate = |ball, out: &mut [f64]| {
                    let pairs = Pairs::fan(term.sites.skip(ball), balls.skip(start));
                    (term.correlation).evaluate(balls.space(), &pairs, run.len(), (out, RUN));
                };
                let sums = &mut sums[..run.len()];
                // The first ball's weight is left to the last pass, which saves one.
                let unit = term.sites.weight(own.start);
                correlate(own.start, sums);
                for ball in own.clone().skip(1) {
                    correlate(ball, more);
                    let weight = term.sites.weight(ball) / unit;
                    simd::zip(sums, more, move |sum, more| sum + weight * more);
                }
                let factor = own_loading * unit;
                let weights = balls.weights(run.clone());
                if balls.ball_count() == end {
                    add_lanes(&mut strips[skipped..], entry, factor, sums, weights);
                    continue;
                }
                simd::zip(sums, weights, move |sum, weight| factor * sum * weight);
                let mut from = run.start;
                while from < run.end {
                    let last = balls.balls_of(lane).end;
                    let to = last.min(run.end);
                    let total = &mut strips[lane / LANES][entry].0[lane % LANES];
                    *total = (sums[from - start..to - start].iter()).fold(*total, |a, b| a + b);
                    lane += usize::from(to == last);
                    from = to;
                }
            }
        }
    }
    Ok(())
}

/// Adds `factor · values · weights` to one `entry` of the `strips`, a value in each lane.
fn add_lanes(strips: &mut [Strip], entry: usize, factor: f64, values: &[f64], weights: &[f64]) {
    simd::dispatch(
        #[inline(always)]
        || {
            let (whole, rest) = values.as_chunks::<LANES>();
            let (whole_weights, rest_weights) = weights.as_chunks::<LANES>();
            for ((strip, values), weights) in strips.iter_mut().zip(whole).zip(whole_weights) {
                let mut sums = strip[entry].0;
                for lane in 0..LANES {
                    sums[lane] += factor * values[lane] * weights[lane];
                }
                strip[entry].0 = sums;
            }
            for (lane, (value, weight)) in rest.iter().zip(rest_weights).enumerate() {
                strips[whole.len()][entry].0[lane] += factor * value * weight;
            }
        },
    );
}
