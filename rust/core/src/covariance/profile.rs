//! How correlation falls with a scaled distance t.

use crate::base::math::{exp_scaled, ln};
use crate::base::simd;

/// A function ρ that falls from 1 at t = 0 towards 0.
pub trait Profile: Send + Sync {
    /// Replaces each t, which is at most 1e300, by ρ(t). Writes −t·∂ρ/∂t to any `by_lag`, and
    /// ν·∂ρ/∂ν to any `by_nu`, which only comes with `by_lag`.
    fn evaluate(&self, values: &mut [f64], by_lag: Option<&mut [f64]>, by_nu: Option<&mut [f64]>);

    /// Whether it is exp(−t).
    fn is_exponential(&self) -> bool {
        false
    }
}

/// exp(−t^ν), for this ν.
pub struct Powered(pub f64);

impl Profile for Powered {
    fn evaluate(
        &self,
        values: &mut [f64],
        mut by_lag: Option<&mut [f64]>,
        mut by_nu: Option<&mut [f64]>,
    ) {
        let power = self.0;
        if let Some(logs) = &mut by_nu {
            simd::zip(
                logs,
                values,
                #[inline(always)]
                |_, t| ln(t.max(f64::MIN_POSITIVE)),
            );
        }
        if !self.is_exponential() {
            simd::map(
                values,
                #[inline(always)]
                |t| {
                    if t >= f64::MIN_POSITIVE {
                        ln(t)
                    } else {
                        f64::NEG_INFINITY
                    }
                },
            );
            exp_scaled(values, power);
        }
        if let Some(powers) = &mut by_lag {
            powers.copy_from_slice(values);
        }
        exp_scaled(values, -1.0);
        if let Some(by_lag) = by_lag {
            simd::zip(by_lag, values, move |t, rho| power * t * rho);
            if let Some(by_nu) = by_nu {
                simd::zip(by_nu, by_lag, |log, slope| -log * slope);
            }
        }
    }

    fn is_exponential(&self) -> bool {
        self.0 == 1.0
    }
}
