//! Kernels against their formulas and against quadrature.

use std::f64::consts::PI;

use ball_hausdorff_core::Control;
use ball_hausdorff_core::covariance::{self, Correlation};
use ball_hausdorff_core::sites::Sites;

use crate::{Random, Rows, assert_close, distance, plane};

const SCALE: f64 = 3.0;
const WEIGHT: f64 = 0.7;

/// The matrix of the correlation, and then that of each derivative.
pub fn matrices(correlation: &Correlation, sites: &Sites) -> Vec<f64> {
    let mut out = vec![0.0; correlation.outputs() * sites.len().pow(2)];
    covariance::derivatives(correlation, sites, &mut out, &Control::default()).unwrap();
    out
}

fn kernel(name: &str, values: [f64; 3], wanted: &[&str]) -> Correlation {
    let names = ["scale", "nu", "radius_weight"];
    let values: Vec<_> = names.into_iter().zip(values).collect();
    Correlation::new(name, &values, wanted).unwrap()
}

/// The mean of `f` over an interval, by the midpoint rule.
fn mean(low: f64, high: f64, steps: usize, f: impl Fn(f64) -> f64) -> f64 {
    let step = (high - low) / steps as f64;
    let values = (0..steps).map(|i| f(low + (i as f64 + 0.5) * step));
    values.sum::<f64>() / steps as f64
}

/// M_ν(t), from K_ν(t) = ∫ exp(−t·cosh u)·cosh(νu) du, where the rule converges geometrically.
fn matern(nu: f64, t: f64) -> f64 {
    if t == 0.0 {
        return 1.0;
    }
    let bessel = 12.0 * mean(0.0, 12.0, 200, |u| (-t * u.cosh()).exp() * (nu * u).cosh());
    (1.0 - nu).exp2() * t.powf(nu) * bessel / libm::tgamma(nu)
}

#[test]
fn each_radial_kernel_is_its_formula_averaged_over_the_rows_balls() {
    let rows = Rows::new(&mut Random(1), &[1, 3, 1, 1, 2, 9, 1]);
    let n = rows.len();
    let formula = |name, nu, a: usize, b: usize| {
        let apart = distance(rows.center(a), rows.center(b)) / SCALE;
        let gap = WEIGHT * (rows.radii[a] - rows.radii[b]).abs() / SCALE;
        match name {
            "Matern" => matern(nu, (apart + gap).sqrt()),
            "SmoothMatern" => matern(nu, apart.hypot(gap)),
            _ => (-(apart + gap).powf(nu)).exp(),
        }
    };
    for (name, nu) in [
        ("Exponential", 1.0),
        ("PoweredExponential", 0.6),
        ("Matern", 1.3),
        ("SmoothMatern", 0.2),
        ("SmoothMatern", 2.5),
    ] {
        let found = matrices(&kernel(name, [SCALE, nu, WEIGHT], &[]), &rows.sites());
        for (at, &found) in found.iter().enumerate() {
            let balls = |row: usize| rows.offsets[row]..rows.offsets[row + 1];
            let pairs = balls(at / n).flat_map(|a| balls(at % n).map(move |b| (a, b)));
            let terms =
                pairs.map(|(a, b)| rows.weights[a] * rows.weights[b] * formula(name, nu, a, b));
            assert_close(found, terms.sum(), 1e-12);
        }
    }
}

#[test]
fn the_averaged_kernel_is_the_mean_of_the_point_kernel() {
    // The mixture's stated error, and less again for the quadrature.
    const TOLERANCE: f64 = 4e-5;
    let rows = Rows::new(&mut Random(2), &[1; 5]);
    let found = matrices(
        &kernel("AveragedMatern", [SCALE, 0.5, 1.0], &[]),
        &rows.sites(),
    );
    for (at, &found) in found.iter().enumerate() {
        let [a, b] = [at / 5, at % 5];
        let apart = distance(rows.center(a), rows.center(b));
        // The gap between a point of each set is normal. This is its mean in polar coordinates.
        let sd = rows.radii[a].hypot(rows.radii[b]) / 2.0;
        let on_circle = |r: f64| {
            mean(0.0, PI, 60, |angle| {
                let gap = (apart + r * sd * angle.cos()).hypot(r * sd * angle.sin());
                (-gap / SCALE).exp()
            })
        };
        let expected = 7.0 * mean(0.0, 7.0, 700, |r| r * (-r * r / 2.0).exp() * on_circle(r));
        assert_close(found, expected, TOLERANCE);
    }
}

#[test]
fn a_period_is_the_mean_of_its_instants() {
    let periods = [[0.0, 0.0], [0.0, 1.0], [0.5, 0.25], [1.0, 0.7], [6.0, 2.0]];
    let labels: Vec<_> = periods
        .iter()
        .flat_map(|&[t, half]| [t, half, 0.0])
        .collect();
    let sites = Sites::new(plane(), &[0.0; 10], &[0.0; 5], &labels).unwrap();
    let mut correlation = Correlation::new("Exponential", &[("time_scale", SCALE)], &[]).unwrap();
    correlation.is_mean = true;
    let found = matrices(&correlation, &sites);
    for (at, &found) in found.iter().enumerate() {
        let [s, a] = periods[at / 5];
        let [t, b] = periods[at % 5];
        let from = |x: f64| mean(t - b, t + b, 200, |y| (-(x - y).abs() / SCALE).exp());
        // The rule errs at the kink, by under a step over the scale on one step in 200.
        assert_close(found, mean(s - a, s + a, 200, from), 0.02 / SCALE / 200.0);
    }
}

#[test]
fn derivatives_are_symmetric_and_match_central_differences() {
    const STEP: f64 = 1e-4;
    let sites = Rows::new(&mut Random(3), &[1, 1, 4, 1, 2, 1]).sites();
    let values = [SCALE, 0.8, WEIGHT];
    let names = ["scale", "nu", "radius_weight"];
    for name in [
        "PoweredExponential",
        "Matern",
        "SmoothMatern",
        "AveragedMatern",
    ] {
        // An average has no radius weight.
        let wanted = &names[..if name == "AveragedMatern" { 2 } else { 3 }];
        let found = matrices(&kernel(name, values, wanted), &sites);
        for (k, found) in found.chunks(36).skip(1).enumerate() {
            let [below, above] = [-STEP, STEP].map(|step| {
                let mut moved = values;
                moved[k] *= step.exp();
                matrices(&kernel(name, moved, &[]), &sites)
            });
            for at in 0..36 {
                assert_eq!(found[at], found[at % 6 * 6 + at / 6]);
                assert_close(
                    found[at],
                    (above[at] - below[at]) / (2.0 * STEP),
                    STEP * STEP,
                );
            }
        }
    }
}
