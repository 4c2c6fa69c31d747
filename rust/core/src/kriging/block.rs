//! The covariances between a tile's sites and a block of rows.

use super::strips::{LANES, Strip};
use crate::base::matrix::RUN;
use crate::base::pairs::Pairs;
use crate::base::simd;
use crate::covariance::Places;
use crate::vecchia::Field;
use crate::{Control, Result};

/// The most rows in a block. Their strips then stay in cache.
pub const ROWS: usize = 8 * LANES;

/// Room for the balls of a block.
pub struct Block {
    /// For each term, with the loadings in the weights.
    balls: Vec<Places>,
    /// For each ball of one term, the lane of its row.
    lanes: Vec<usize>,
    /// For each ball, its correlation with one site.
    correlations: Vec<f64>,
    /// The same for a further ball of that site.
    more: Vec<f64>,
}

impl Block {
    /// Room for rows of `field`.
    pub fn new(field: &Field<'_>) -> Self {
        Self {
            balls: field.terms.iter().map(|term| term.places.blank()).collect(),
            lanes: Vec::new(),
            correlations: vec![0.0; RUN],
            more: vec![0.0; RUN],
        }
    }

    /// Adds the covariance of each of the `members` of `field` with each of the `rows` of
    /// `targets` to `strips`, which have a lane for each row. A strip may be too short for the
    /// last members, but none is shorter than the one before it.
    pub fn add(
        &mut self,
        (field, members): (&Field<'_>, &[u32]),
        (targets, rows): (&Field<'_>, &[u32]),
        strips: &mut [Strip],
        control: &Control,
    ) -> Result<()> {
        for ((term, other), balls) in field.terms.iter().zip(&targets.terms).zip(&mut self.balls) {
            let loading = |row: u32| other.loadings[targets.sources[row as usize] as usize];
            let Some(first) = rows.iter().position(|&row| loading(row) != 0.0) else {
                continue;
            };
            let end = 1 + rows
                .iter()
                .rposition(|&row| loading(row) != 0.0)
                .unwrap_or(first);
            let weighted = |&row: &u32| (other.places, row as usize, loading(row));
            balls.gather(rows[..end].iter().map(weighted));
            self.lanes.clear();
            for lane in 0..end {
                self.lanes.resize(balls.balls(lane..lane + 1).end, lane);
            }
            for (entry, &member) in members.iter().enumerate() {
                control.check()?;
                let member = member as usize;
                let own_loading = term.loadings[field.sources[member] as usize];
                let skipped = strips.partition_point(|strip| strip.len() <= entry);
                let skipped = skipped.max(first / LANES);
                if own_loading == 0.0 || skipped * LANES >= end {
                    continue;
                }
                let wanted = balls.balls(skipped * LANES..end);
                for start in wanted.clone().step_by(RUN) {
                    let run = start..wanted.end.min(start + RUN);
                    let sums = &mut self.correlations[..run.len()];
                    // The first ball's weight is left to the last pass, which saves one.
                    let own = term.places.balls(member..member + 1);
                    let unit = term.places.weight(own.start);
                    for ball in own.clone() {
                        let pairs = Pairs::fan(term.places.from(ball), balls.from(start));
                        let space = balls.space();
                        if ball == own.start {
                            (term.correlation).evaluate(space, &pairs, run.len(), (sums, RUN));
                            continue;
                        }
                        let more = &mut self.more[..run.len()];
                        (term.correlation).evaluate(space, &pairs, run.len(), (more, RUN));
                        let weight = term.places.weight(ball) / unit;
                        simd::zip(sums, more, move |sum, more| sum + weight * more);
                    }
                    let (factor, weights) = (own_loading * unit, balls.weights(run.clone()));
                    if balls.ball_count() == end {
                        add_lanes(&mut strips[skipped..], entry, factor, sums, weights);
                        continue;
                    }
                    for ((lane, sum), weight) in self.lanes[run].iter().zip(sums).zip(weights) {
                        strips[lane / LANES][entry].0[lane % LANES] += factor * *sum * weight;
                    }
                }
            }
        }
        Ok(())
    }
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
