//! The inverse links that have no moments in closed form, and those moments by quadrature.

use std::array::from_fn;
use std::f64::consts::TAU;

use crate::base::math::{BLOCK, exp_each, ln};
use crate::base::simd;

/// A normal has next to nothing beyond so many sds.
const REACH: f64 = 6.5;
/// The greatest logarithm of a rate, whose square is still finite.
const HIGHEST: f64 = 300.0;

/// Values that take each step together, which keeps the processor busy.
type Block = [f64; BLOCK];

#[inline(always)]
fn each(mut values: Block, f: impl Fn(usize, f64) -> f64) -> Block {
    for i in 0..BLOCK {
        values[i] = f(i, values[i]);
    }
    values
}

/// A rising function from a linear predictor η to a mean.
pub trait InverseLink: Copy {
    /// Its value at each η.
    fn at(self, eta: Block) -> Block;

    /// The range of η that matters to its first two moments, in sds from the mean of a normal.
    fn range(self, _mean: f64, _sd: f64) -> (f64, f64) {
        (-REACH, REACH)
    }
}

/// 1 / (1 + exp(−η)).
#[derive(Clone, Copy)]
pub struct Logistic;

impl InverseLink for Logistic {
    #[inline(always)]
    fn at(self, eta: Block) -> Block {
        let odds = exp_each(each(eta, |_, eta| (-eta).min(700.0)));
        each(odds, |_, odds| 1.0 / (1.0 + odds))
    }
}

/// Box and Cox's centre · u^(1/power), where u = 1 + power · (η − log centre), or 0 below u = 0.
#[derive(Clone, Copy)]
pub struct Power {
    /// Above 0.
    pub power: f64,
    /// The logarithm of the centre.
    pub origin: f64,
    /// If above 0, the corner is rounded: u becomes rounding · softplus(start + gain · (u − 1)).
    pub rounding: f64,
    /// The argument of the softplus at the centre.
    pub start: f64,
    /// The slope of that argument.
    pub gain: f64,
}

impl Power {
    /// Replaces each η by the logarithm of its value.
    pub fn logarithms(self, values: &mut [f64]) {
        for run in values.chunks_mut(BLOCK) {
            let eta = from_fn(|lane| run[lane.min(run.len() - 1)]);
            let found = simd::dispatch(
                #[inline(always)]
                || self.logarithm(eta),
            );
            run.copy_from_slice(&found[..run.len()]);
        }
    }

    #[inline(always)]
    fn logarithm(self, eta: Block) -> Block {
        let rise = each(eta, |_, eta| self.power * (eta - self.origin));
        let u = if self.rounding > 0.0 {
            let t = each(rise, |_, rise| (self.start + self.gain * rise).max(-700.0));
            each(softplus(t), |_, value| self.rounding * value)
        } else {
            each(rise, |_, rise| 1.0 + rise)
        };
        let logs = each(u, |_, u| ln(u.clamp(f64::MIN_POSITIVE, f64::MAX)));
        let logs = each(logs, |_, log| self.origin + log * (1.0 / self.power));
        let logs = each(
            logs,
            |i, log| if u[i] > 0.0 { log } else { f64::NEG_INFINITY },
        );
        each(logs, |i, log| if eta[i].is_nan() { eta[i] } else { log })
    }
}

impl InverseLink for Power {
    #[inline(always)]
    fn at(self, eta: Block) -> Block {
        exp_each(each(self.logarithm(eta), |_, log| log.min(HIGHEST)))
    }

    #[inline(always)]
    fn range(self, mean: f64, sd: f64) -> (f64, f64) {
        let u = 1.0 + self.power * (mean - self.origin);
        // How far above the mean the square of the value, times the normal density, has its peak.
        let peak = ((u * u + 8.0 * self.power * sd * sd).sqrt() - u) / (2.0 * self.power);
        let high = REACH + (peak / sd).min(20.0 * sd);
        let corner = (-u / (self.power * sd)).max(-REACH).min(high);
        (if self.rounding > 0.0 { -REACH } else { corner }, high)
    }
}

/// ln(1 + eᵗ), which keeps its relative precision far below 0.
#[inline(always)]
fn softplus(t: Block) -> Block {
    let small = exp_each(each(t, |_, t| -t.abs()));
    let logs = each(small, |_, small| ln(1.0 + small));
    // What the sum rounded away, times the slope of the logarithm.
    let lost = each(small, |_, small| {
        (small - (1.0 + small - 1.0)) * (1.0 - small)
    });
    each(t, |i, t| t.max(0.0) + (logs[i] + lost[i]))
}

/// For each normal η: the mean of the `link`'s value, then each variance, then each mean slope.
///
/// The `rule` holds the nodes and weights of a quadrature from −1 to 1.
pub fn moments(
    link: impl InverseLink,
    rule: &[[f64; 2]],
    means: &[f64],
    variances: &[f64],
) -> Vec<f64> {
    let count = means.len().min(variances.len());
    let mut found = vec![0.0; 3 * count];
    for first in (0..count).step_by(BLOCK) {
        // Spare lanes repeat the last row.
        let block = |values: &[f64]| from_fn(|lane| values[(first + lane).min(count - 1)]);
        let (means, variances) = (block(means), block(variances));
        let own = simd::dispatch(
            #[inline(always)]
            || block_moments(link, rule, &means, &variances),
        );
        let used = BLOCK.min(count - first);
        for (all, own) in found.chunks_exact_mut(count).zip(own) {
            all[first..][..used].copy_from_slice(&own[..used]);
        }
    }
    found
}

#[inline(always)]
fn block_moments(
    link: impl InverseLink,
    rule: &[[f64; 2]],
    means: &Block,
    variances: &Block,
) -> [Block; 3] {
    let [mut sds, mut middles, mut halves] = [[0.0; BLOCK]; 3];
    // About the median, the two moments do not cancel.
    let mut origins = link.at(*means);
    for i in 0..BLOCK {
        // Rounding would swamp a smaller spread, over which the link is as good as straight.
        sds[i] = variances[i].max(1e-12).sqrt();
        let (low, high) = link.range(means[i], sds[i]);
        origins[i] = if low > -REACH { 0.0 } else { origins[i] };
        middles[i] = 0.5 * (high + low);
        halves[i] = 0.5 * (high - low);
    }
    let [mut first, mut second, mut slopes] = [[0.0; BLOCK]; 3];
    for &[node, weight] in rule {
        let weight = weight / TAU.sqrt();
        let z = each(middles, |i, middle| middle + halves[i] * node);
        let values = link.at(each(z, |i, z| means[i] + sds[i] * z));
        let heights = exp_each(each(z, |_, z| -0.5 * z * z));
        for i in 0..BLOCK {
            let gap = values[i] - origins[i];
            let weighted = gap * heights[i] * (halves[i] * weight);
            first[i] += weighted;
            second[i] += weighted * gap;
            // By Stein's lemma.
            slopes[i] += weighted * z[i];
        }
    }
    for i in 0..BLOCK {
        let spread = (second[i] - first[i] * first[i]).max(0.0);
        second[i] = spread * variances[i] / (sds[i] * sds[i]);
        first[i] = (origins[i] + first[i]).max(0.0);
        slopes[i] = (slopes[i] / sds[i]).max(0.0);
    }
    [first, second, slopes]
}
