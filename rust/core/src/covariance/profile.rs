//! How correlation falls with a scaled distance t.

use super::matern::MaternTable;
use crate::base::math::{exp_scaled, ln};
use crate::base::simd;

/// A function that falls from 1 at t = 0 towards 0.
pub enum Profile {
    /// exp(−t).
    Exponential,
    /// exp(−t^ν).
    Powered(f64),
    /// M_ν(t) = 2^(1−ν) t^ν K_ν(t) / Γ(ν).
    Matern(MaternTable),
}

impl Profile {
    /// The Matérn profile, for ν from 0.01 to 100.
    pub fn matern(nu: f64) -> Self {
        Self::Matern(MaternTable::new(nu))
    }

    /// Whether it is exp(−t).
    pub fn is_exponential(&self) -> bool {
        match self {
            Self::Exponential => true,
            Self::Powered(nu) => *nu == 1.0,
            Self::Matern(table) => table.nu() == 0.5,
        }
    }

    /// Replaces each t by the correlation ρ. `derivatives` receive −t·∂ρ/∂t and, if
    /// there is room, ν·∂ρ/∂ν.
    pub fn evaluate(
        &self,
        values: &mut [f64],
        derivatives: Option<(&mut [f64], Option<&mut [f64]>)>,
    ) {
        let power = match self {
            _ if self.is_exponential() && !matches!(derivatives, Some((_, Some(_)))) => 1.0,
            Self::Matern(table) => return table.evaluate(values, derivatives),
            Self::Exponential => 1.0,
            Self::Powered(nu) => *nu,
        };
        let (mut by_lag, mut by_nu) = derivatives.map_or((None, None), |(lag, nu)| (Some(lag), nu));
        if let Some(logs) = &mut by_nu {
            simd::zip(
                logs,
                values,
                #[inline(always)]
                |_, t| ln(t.max(f64::MIN_POSITIVE)),
            );
        }
        if power != 1.0 {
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
        if let Some(derivatives) = &mut by_lag {
            derivatives.copy_from_slice(values);
        }
        exp_scaled(values, -1.0);
        if let Some(by_lag) = by_lag {
            simd::zip(by_lag, values, move |t, rho| power * t * rho);
            if let Some(by_nu) = by_nu {
                simd::zip(by_nu, by_lag, |log, slope| -log * slope);
            }
        }
    }
}
