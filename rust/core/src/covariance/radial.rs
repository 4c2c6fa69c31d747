//! Kernels that are a profile of one distance.

use super::matern::Matern;
use super::profile::{Powered, Profile};
use super::{Derivatives, Kernel};
use crate::base::math::exp_scaled;
use crate::base::pairs::Pairs;
use crate::base::simd;
use crate::space::{Euclidean, Space};
use crate::{Error, Result};

/// The argument t of a profile, for a radius weight w.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lag {
    /// (d + w·|ΔR|)/scale.
    Plain,
    /// The square root of [`Lag::Plain`], which is a Hilbert-space distance.
    Root,
    /// √(d² + w²·ΔR²)/scale, with the chord as d on the sphere.
    Smooth,
}

/// A profile of a lag.
pub struct Radial {
    lag: Lag,
    profile: Box<dyn Profile>,
    scale: f64,
    /// w, the factor on the difference of radii.
    weight: f64,
}

/// Every profile has underflowed by here. Stopping keeps infinity out of products.
const FAR: f64 = 1e300;

impl Radial {
    /// The kernel of that name, on the lag that makes it valid, if ν allows it.
    pub fn named(name: &str, scale: f64, nu: f64, weight: f64) -> Result<Self> {
        let (lag, profile): (_, Box<dyn Profile>) = match name {
            "Exponential" => (Lag::Plain, Box::new(Powered(1.0))),
            "PoweredExponential" if nu <= 1.0 => (Lag::Plain, Box::new(Powered(nu))),
            "Matern" => (Lag::Root, Box::new(Matern::new(nu))),
            "SmoothMatern" => (Lag::Smooth, Box::new(Matern::new(nu))),
            _ => {
                let problem = format!("there is no valid kernel {name} with nu = {nu}");
                return Err(Error::Invalid(problem));
            }
        };
        Ok(Self {
            lag,
            profile,
            scale,
            weight,
        })
    }

    /// Turns distances, already weighted, into correlations. See [`Profile::evaluate`] for the rest.
    pub fn correlate(
        &self,
        distances: &mut [f64],
        by_lag: Option<&mut [f64]>,
        by_nu: Option<&mut [f64]>,
    ) {
        let rate = 1.0 / self.scale;
        if self.lag != Lag::Root && self.profile.is_exponential() && by_lag.is_none() {
            // The commonest matrix is worth saving one pass.
            return exp_scaled(distances, -rate);
        }
        let scaled = move |d: f64| if d * rate < FAR { d * rate } else { FAR };
        if self.lag == Lag::Root {
            simd::map(
                distances,
                #[inline(always)]
                move |d| scaled(d).sqrt(),
            );
        } else {
            simd::map(distances, scaled);
        }
        self.profile.evaluate(distances, by_lag, by_nu);
    }

    fn distances(&self, space: &dyn Space, pairs: &Pairs<'_>, out: &mut [f64]) {
        let weight = self.weight;
        let dimension = space.width();
        if self.lag != Lag::Smooth {
            return space.ball_distances(weight, pairs, out);
        }
        Euclidean { dimension }.distances(pairs, out);
        let stretch = space.ambient_scale().unwrap_or(1.0);
        if weight == 0.0 {
            if stretch != 1.0 {
                simd::map(out, move |chord| chord * stretch);
            }
            return;
        }
        // In this unit, squares hold every lag from 1e-304 to where the kernel is 0.
        const UNIT: f64 = f64::from_bits((1023 - 500) << 52);
        let scale = self.scale;
        let rate = 1.0 / self.scale;
        pairs.update(
            dimension,
            out,
            #[inline(always)]
            move |chord, [a], [b]| {
                let d = chord * stretch * rate;
                let gap = weight * (a - b) * rate;
                let d = d / UNIT;
                let gap = gap / UNIT;
                scale * (UNIT * (d * d + gap * gap).sqrt())
            },
        );
    }
}

impl Kernel for Radial {
    fn evaluate(
        &self,
        space: &dyn Space,
        pairs: &Pairs<'_>,
        out: &mut [f64],
        derivatives: Option<Derivatives<'_>>,
    ) {
        self.distances(space, pairs, out);
        let Some(Derivatives {
            scale,
            nu,
            mut size,
        }) = derivatives
        else {
            return self.correlate(out, None, None);
        };
        if let Some(share) = &mut size {
            // The radii's share of the distance is d ln(distance) / d ln(w).
            share.copy_from_slice(out);
            let w = self.weight;
            let is_smooth = self.lag == Lag::Smooth;
            pairs.update(
                space.width(),
                share,
                #[inline(always)]
                move |h, [a], [b]| {
                    let share = if h > 0.0 { w * (a - b).abs() / h } else { 0.0 };
                    if is_smooth { share * share } else { share }
                },
            );
        }
        self.correlate(out, Some(scale), nu);
        if self.lag == Lag::Root {
            simd::map(scale, |slope| 0.5 * slope);
        }
        if let Some(share) = size {
            simd::zip(share, scale, |share, slope| -share * slope);
        }
    }

    fn suits(&self, space: &dyn Space) -> bool {
        if self.lag == Lag::Smooth {
            space.ambient_scale().is_some()
        } else {
            space.is_cnd()
        }
    }
}
