//! The Matérn function M_ν, from a table of polynomials built for one ν.
//!
//! M_ν(t) is the mean of exp(−t²/4s) over s ~ Gamma(ν). The trapezoid rule in
//! ln s gives it and its derivatives to rounding, and never overflows as t^ν
//! and K_ν(t) do. The table holds t + ln M_ν(t), which varies slowly.

use std::array::from_fn;
use std::f64::consts::PI;

use once_cell::race::OnceBox;

use super::profile::{Powered, Profile};
use crate::base::math::{exp, exp_scaled, polynomial};
use crate::base::simd;
use crate::base::vector::Vector;

/// Below this the leading terms of the series are exact to rounding.
const SMALL: f64 = 1.0 / (1 << 27) as f64;
/// M_100 has underflowed by here.
const LARGE: f64 = 2047.0;
/// Dropping this many bits of t leaves a number for each quarter of an octave.
const SHIFT: u32 = 50;
/// Coefficients in a piece. Each gains a factor of 18 in accuracy.
const TERMS: usize = 12;

/// M_ν(t) = 2^(1−ν) t^ν K_ν(t) / Γ(ν), for one ν from 0.01 to 100.
pub struct Matern {
    nu: f64,
    /// Γ(1−ν)/Γ(1+ν), or 0 where its term of the series is below rounding.
    cusp: f64,
    /// t + ln M, −t·∂ln M/∂t and ν·∂ln M/∂ν. Closed forms need none of them.
    pieces: OnceBox<[Vec<[f64; TERMS]>; 3]>,
}

impl Matern {
    pub(super) fn new(nu: f64) -> Self {
        let cusp = if nu < 0.95 {
            libm::tgamma(1.0 - nu) / libm::tgamma(1.0 + nu)
        } else {
            0.0
        };
        Self {
            nu,
            cusp,
            pieces: OnceBox::new(),
        }
    }

    /// Writes table number `which` at each of the `lags`.
    fn look_up(&self, which: usize, out: &mut [f64], lags: &[f64]) {
        let table = &self.tables()[which];
        simd::zip(
            out,
            lags,
            #[inline(always)]
            |_, t| {
                if t >= SMALL {
                    piece(table, t)
                } else {
                    self.series(t)[which]
                }
            },
        );
    }

    /// ln M and its two derivatives below [`SMALL`].
    #[cold]
    fn series(&self, t: f64) -> [f64; 3] {
        if t == 0.0 || self.cusp == 0.0 {
            return [0.0; 3];
        }
        let nu = self.nu;
        let log = libm::log(0.5 * t);
        let fall = self.cusp * libm::exp(2.0 * nu * log);
        let odds = fall / (1.0 - fall);
        let by_nu = digamma(1.0 - nu) + digamma(1.0 + nu) - 2.0 * log;
        [libm::log1p(-fall), 2.0 * nu * odds, nu * by_nu * odds]
    }

    fn tables(&self) -> &[Vec<[f64; TERMS]>; 3] {
        self.pieces.get_or_init(|| Box::new(tabulate(self.nu)))
    }
}

impl Profile for Matern {
    fn is_exponential(&self) -> bool {
        self.nu == 0.5
    }

    fn evaluate(
        &self,
        values: &mut [f64],
        mut by_lag: Option<&mut [f64]>,
        mut by_nu: Option<&mut [f64]>,
    ) {
        if self.is_exponential() && by_nu.is_none() {
            return Powered(1.0).evaluate(values, by_lag, None);
        }
        simd::map(values, |t| if t < LARGE { t } else { LARGE });
        if let Some(derivatives) = &mut by_nu {
            self.look_up(2, derivatives, values);
        }
        // For half-integers M = (1 + a·t + b·t²)·exp(−t).
        let closed = [(0.5, 0.0, 0.0), (1.5, 1.0, 0.0), (2.5, 1.0, 1.0 / 3.0)];
        if let Some(&(_, a, b)) = closed.iter().find(|form| form.0 == self.nu) {
            if let Some(derivatives) = &mut by_lag {
                simd::zip(derivatives, values, move |_, t| {
                    t * (1.0 - a + t * (a - 2.0 * b + t * b)) / (1.0 + t * (a + t * b))
                });
            }
            simd::map(
                values,
                #[inline(always)]
                move |t| {
                    // In halves, since exp(−t) underflows before the product does.
                    let half = exp(-0.5 * t);
                    let rest = (1.0 + t * (a + t * b)) * half;
                    let floor = if half > 1e-157 { half } else { 0.0 };
                    (rest * floor).min(1.0)
                },
            );
        } else {
            if let Some(derivatives) = &mut by_lag {
                self.look_up(1, derivatives, values);
            }
            let table = &self.tables()[0];
            simd::map(
                values,
                #[inline(always)]
                |t| {
                    if t >= SMALL {
                        piece(table, t) - t
                    } else {
                        self.series(t)[0]
                    }
                },
            );
            simd::map(values, |log| log.min(0.0));
            exp_scaled(values, 1.0);
        }
        for derivatives in [by_lag, by_nu].into_iter().flatten() {
            simd::zip(derivatives, values, |of_log, rho| of_log * rho);
        }
    }
}

#[inline(always)]
fn piece(table: &[[f64; TERMS]], t: f64) -> f64 {
    let number = (t.to_bits() >> SHIFT) - (SMALL.to_bits() >> SHIFT);
    // The remaining bits, as a float in [2, 4), place t within its piece.
    let within = f64::from_bits((t.to_bits() << (64 - SHIFT) >> 12) | 2.0_f64.to_bits());
    polynomial(within - 3.0, &table[number as usize])
}

fn tabulate(nu: f64) -> [Vec<[f64; TERMS]>; 3] {
    // For large ν the closed form of the normaliser cancels, and its integral does not.
    let normaliser = if nu < 1.0 {
        libm::lgamma(nu) + nu - nu * libm::log(nu)
    } else {
        moments(nu, 0.0)[0]
    };
    let mean_log = digamma(nu) - libm::log(nu);
    let nodes = nodes::<TERMS>();
    let mut tables = [Vec::new(), Vec::new(), Vec::new()];
    for number in SMALL.to_bits() >> SHIFT..=LARGE.to_bits() >> SHIFT {
        let [low, high] = [number, number + 1].map(|number| f64::from_bits(number << SHIFT));
        let values = nodes.map(|x| {
            let t = 0.5 * (low + high + x * (high - low));
            let [log, by_lag, by_nu] = simd::dispatch(
                #[inline(always)]
                || moments(nu, t),
            );
            [t + (log - normaliser), by_lag, nu * (by_nu - mean_log)]
        });
        let coefficients = interpolate(&nodes, values);
        for (which, table) in tables.iter_mut().enumerate() {
            table.push(coefficients.map(|row| row[which]));
        }
    }
    tables
}

/// With s = ν·eᵛ and f = exp(ν(v + 1 − eᵛ) − t²/4s): ln ∫f dv, and the means of
/// t²/2s and of v under f. At t = 0 the tail is short enough only for ν ≥ 1.
#[inline(always)]
fn moments(nu: f64, t: f64) -> [f64; 3] {
    /// Terms this far below the peak are lost to rounding.
    const DEPTH: f64 = 40.0;
    let curvature = libm::hypot(nu, t);
    let peak = libm::log((nu + curvature) / (2.0 * nu));
    // Fine enough for both the width of the peak and the steep flanks.
    let step = 1.0 / (18.0 + 2.4 * curvature).sqrt();
    let top = exponent(nu, t, peak).0;
    let mut sums = [0.0; 3];
    for (first, direction) in [(0, 1.0), (1, -1.0)] {
        for node in first.. {
            let v = peak + direction * step * f64::from(node);
            let (log, pull) = exponent(nu, t, v);
            if log < top - DEPTH {
                break;
            }
            let weight = exp(log - top);
            sums = [
                sums[0] + weight,
                sums[1] + weight * 2.0 * pull,
                sums[2] + weight * v,
            ];
        }
    }
    [
        top + libm::log(step * sums[0]),
        sums[1] / sums[0],
        sums[2] / sums[0],
    ]
}

/// ln f for the f of [`moments`], and its term t²/4s.
#[inline(always)]
fn exponent(nu: f64, t: f64, v: f64) -> (f64, f64) {
    let pull = t * t / (4.0 * nu) * exp(-v);
    (nu * (v - libm::expm1(v)) - pull, pull)
}

/// The Chebyshev nodes in [−1, 1].
pub(super) fn nodes<const N: usize>() -> [f64; N] {
    from_fn(|i| libm::cos(PI * (i as f64 + 0.5) / N as f64))
}

/// Coefficients of the polynomial through each column of `values` at `nodes`, by Newton's form.
pub(super) fn interpolate<const N: usize, const M: usize>(
    nodes: &[f64; N],
    mut values: [[f64; M]; N],
) -> [[f64; M]; N] {
    for k in 1..N {
        for i in (k..N).rev() {
            values[i] = values[i]
                .sub(values[i - 1])
                .scale(1.0 / (nodes[i] - nodes[i - k]));
        }
    }
    for k in (0..N - 1).rev() {
        for i in k..N - 1 {
            values[i] = values[i].sub(values[i + 1].scale(nodes[k]));
        }
    }
    values
}

/// ψ(x) for x > 0, to 1e-13.
fn digamma(x: f64) -> f64 {
    const STEPS: u8 = 12;
    let skipped: f64 = (0..STEPS).map(|k| 1.0 / (x + f64::from(k))).sum();
    let far = x + f64::from(STEPS);
    let z = 1.0 / (far * far);
    let tail = polynomial(z, &[1.0 / 12.0, -1.0 / 120.0, 1.0 / 252.0, -1.0 / 240.0]);
    libm::log(far) - 0.5 / far - z * tail - skipped
}
