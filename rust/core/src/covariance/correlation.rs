//! A kernel with its named parameters, and its derivatives by any of them.

use std::sync::Arc;

use super::averaged::AveragedMatern;
use super::radial::Radial;
use super::series::{Period, SERIES, Series};
use super::{Derivatives, Kernel, time};
use crate::base::error::require;
use crate::base::matrix::{self, CHEAP_GRAIN, Layout, RUN};
use crate::base::pairs::Pairs;
use crate::base::simd;
use crate::base::vector::{Vector, distance2};
use crate::sites::{LABELS, Sites};
use crate::space::Space;
use crate::{Control, Error, Result};

/// What a correlation can be differentiated by: the angle in radians, or else a logarithm.
const NAMES: [&str; 6] = [
    "scale",
    "nu",
    "radius_weight",
    "anisotropy",
    "angle",
    "time_scale",
];

/// A positive semidefinite function of two balls with their labels, exactly symmetric.
pub struct Correlation {
    kernel: Arc<dyn Kernel>,
    anisotropy: f64,
    time_scale: Option<f64>,
    /// Whether a period is the mean of its instants, rather than a ball under bh.
    pub is_mean: bool,
    /// Whether it is 0 between different sources.
    pub is_separate: bool,
    /// The position in [`NAMES`] of each derivative.
    wanted: Vec<usize>,
    /// What a ball's label may name in place of a period.
    series: Option<Series>,
}

impl Correlation {
    /// The kernel `name`, with its parameters' `values`, and derivatives by those `wanted`.
    ///
    /// A kernel has the name of its class in Python, and "TabulatedMatern" is a quicker
    /// "AveragedMatern" for a model, whose noise outweighs an error of 1e-10. A value that is not given is 1. Under
    /// `anisotropy` r the centres must come stretched: divided by √r along their first axis, and
    /// multiplied by it along their second.
    ///
    /// ```
    /// use ball_hausdorff_core::covariance::Correlation;
    ///
    /// let powered = |nu| Correlation::new("PoweredExponential", &[("nu", nu)], &["scale"]);
    /// assert!(powered(0.5).is_ok() && powered(1.5).is_err());
    /// ```
    ///
    /// # Errors
    /// [`Error::Invalid`] for an unknown name, or a value at which it would not be valid.
    pub fn new<S: AsRef<str>>(name: &str, values: &[(S, f64)], wanted: &[S]) -> Result<Self> {
        let position = |name: &S| {
            let name = name.as_ref();
            let found = NAMES.iter().position(|&known| known == name);
            found.ok_or_else(|| Error::Invalid(format!("there is no parameter {name}")))
        };
        let mut given = [None; NAMES.len()];
        for (name, value) in values {
            given[position(name)?] = Some(*value);
        }
        let [scale, nu, weight, anisotropy, _, time_scale] =
            given.map(|value| value.unwrap_or(1.0));
        require(
            scale > 0.0
                && anisotropy > 0.0
                && time_scale > 0.0
                && weight >= 0.0
                && (0.01..=100.0).contains(&nu),
            "a kernel's parameter is out of range",
        )?;
        let kernel: Arc<dyn Kernel> = match name {
            "AveragedMatern" => Arc::new(AveragedMatern::new(scale, nu, false)),
            "TabulatedMatern" => {
                let is_fixed = wanted.iter().all(|name| name.as_ref() != "nu");
                Arc::new(AveragedMatern::new(scale, nu, is_fixed))
            }
            "Coincident" => Arc::new(Step::Coincident),
            "Microscale" => Arc::new(Step::Microscale),
            "Everywhere" => Arc::new(Step::Everywhere),
            _ => Arc::new(Radial::named(name, scale, nu, weight)?),
        };
        let wanted: Vec<_> = wanted.iter().map(position).collect::<Result<_>>()?;
        let is_distinct = (0..wanted.len()).all(|i| !wanted[..i].contains(&wanted[i]));
        require(is_distinct, "a derivative is wanted twice")?;
        let [.., time_scale] = given;
        Ok(Self {
            kernel,
            anisotropy,
            time_scale,
            is_mean: false,
            is_separate: false,
            wanted,
            series: None,
        })
    }

    /// A copy without derivatives, for balls that may each be a weighted sum of readings over time.
    ///
    /// Such a ball's label has the number i of its series, and the half length [`SERIES`]. Its
    /// readings are `starts[i]..starts[i + 1]`, in order of time. Without a time scale the labels
    /// are not read, so its weights must then sum to 1.
    ///
    /// # Errors
    /// [`Error::Invalid`] if a series is empty or out of order, or the lengths disagree.
    pub fn with_series(
        &self,
        starts: Vec<usize>,
        periods: &[Period],
        weights: &[f64],
    ) -> Result<Self> {
        let series = |scale: f64| Series::new(starts, periods, weights, 1.0 / scale, self.is_mean);
        Ok(Self {
            kernel: self.kernel.clone(),
            wanted: Vec::new(),
            series: self.time_scale.map(series).transpose()?,
            ..*self
        })
    }

    /// Whether it depends on the balls' times.
    pub(crate) fn has_time(&self) -> bool {
        self.time_scale.is_some()
    }

    /// The periods that a ball's `label` stands for, with their weights.
    pub(crate) fn readings(&self, label: Period) -> impl Iterator<Item = (Period, f64)> {
        let series = self.series.as_ref().filter(|_| label[1] == SERIES);
        let own = series.is_none().then_some((label, 1.0));
        (series.into_iter().flat_map(move |all| all.readings(label))).chain(own)
    }

    /// Whether it depends on the balls' times or sources.
    fn needs_labels(&self) -> bool {
        self.time_scale.is_some() || self.is_separate
    }

    /// How many values a pair gets: the correlation, then each derivative.
    pub fn outputs(&self) -> usize {
        1 + self.wanted.len()
    }

    /// Whether it is 1 between a ball and itself.
    pub(crate) fn is_one_at_zero(&self) -> bool {
        self.kernel.is_correlation() && !(self.is_mean && self.has_time()) && self.series.is_none()
    }

    /// The work in one pair, in exponentials.
    pub(crate) fn cost(&self) -> usize {
        self.kernel.cost()
    }

    /// An error unless it is valid between `x` and `y`.
    pub(crate) fn require_fit(&self, x: &Sites, y: &Sites) -> Result<()> {
        let space = x.space();
        let columns = space.width() + 1 + if self.needs_labels() { LABELS } else { 0 };
        let is_turned = self
            .wanted
            .iter()
            .any(|&k| matches!(NAMES[k], "anisotropy" | "angle"));
        let is_alike = (x.columns(), space.width()) == (y.columns(), y.space().width());
        require(
            self.kernel.suits(space)
                && (!is_turned || matches!(space.width(), 2 | 3))
                && (x.len() == 0 || y.len() == 0 || (is_alike && x.columns() >= columns)),
            "the kernel does not suit these sites",
        )
    }

    /// Writes output k of the first `n` pairs, at most [`RUN`], to `out` from `k * stride` on.
    pub(crate) fn evaluate(
        &self,
        space: &dyn Space,
        pairs: &Pairs<'_>,
        n: usize,
        (out, stride): (&mut [f64], usize),
    ) {
        let mut rooms = out.chunks_mut(stride).map(|room| &mut room[..n]);
        let values = rooms.next().unwrap_or_default();
        let mut named: [Option<&mut [f64]>; NAMES.len()] = Default::default();
        for (&k, room) in self.wanted.iter().zip(rooms) {
            named[k] = Some(room);
        }
        let [in_space @ .., by_time] = &mut named;
        self.in_space(space, pairs, values, in_space);
        if !self.needs_labels() {
            return;
        }
        let first = space.width() + 1;
        let factors = &mut [1.0; RUN][..n];
        let derivatives = &mut [0.0; RUN][..n];
        if let Some(scale) = self.time_scale {
            let in_time = if self.is_mean {
                time::of_means
            } else {
                time::of_balls
            };
            in_time(pairs, first, 1.0 / scale, factors, derivatives);
        }
        if let Some(series) = &self.series {
            series.correct(pairs, first, factors);
        }
        if self.is_separate {
            for output in [&mut *factors, &mut *derivatives] {
                keep_equal(pairs, first + 2, output);
            }
        }
        if let Some(by_time) = by_time {
            by_time.copy_from_slice(values);
            simd::zip(by_time, derivatives, |rho, slope| rho * slope);
        }
        for output in in_space
            .iter_mut()
            .flatten()
            .map(|output| &mut **output)
            .chain([values])
        {
            simd::zip(output, factors, |value, factor| value * factor);
        }
    }

    /// Writes the kernel's values, and the derivatives that have room in `named`.
    fn in_space(
        &self,
        space: &dyn Space,
        pairs: &Pairs<'_>,
        values: &mut [f64],
        named: &mut [Option<&mut [f64]>; 5],
    ) {
        if named.iter().all(Option::is_none) {
            return self.kernel.evaluate(space, pairs, values, None);
        }
        let n = values.len();
        let [scale, nu, size, by_ratio, by_angle] = named;
        let is_turned = by_ratio.is_some() || by_angle.is_some();
        let (mut spare_scale, mut spare_size);
        let scale = if let Some(scale) = scale {
            scale
        } else {
            spare_scale = [0.0; RUN];
            &mut spare_scale[..n]
        };
        let mut size = size.as_deref_mut();
        if is_turned && size.is_none() {
            spare_size = [0.0; RUN];
            size = Some(&mut spare_size[..n]);
        }
        let derivatives = Derivatives {
            scale,
            nu: nu.as_deref_mut(),
            size: size.as_deref_mut(),
        };
        self.kernel
            .evaluate(space, pairs, values, Some(derivatives));
        let skew = 1.0 / self.anisotropy - self.anisotropy;
        // Each is the slope by ln d, times a quadratic form in the gap over d².
        for (room, square, product) in [(by_ratio, 0.5, 0.0), (by_angle, 0.0, skew)] {
            let (Some(room), Some(size)) = (room, &size) else {
                continue;
            };
            room.copy_from_slice(scale);
            simd::zip(room, size, |scale, size| -(scale + size));
            let form = move |slope: f64, [u, v]: [f64; 2], length2: f64| {
                let top = square * (v * v - u * u) + product * (u * v);
                if length2 > 0.0 {
                    slope * top / length2
                } else {
                    0.0
                }
            };
            if space.width() == 2 {
                pairs.update::<2>(0, room, move |slope, a, b| {
                    form(slope, a.sub(b), distance2(a, b))
                });
            } else {
                pairs.update::<3>(0, room, move |slope, a, b| {
                    form(slope, [a[0] - b[0], a[1] - b[1]], distance2(a, b))
                });
            }
        }
    }
}

/// Sets `out` to 0 for each pair that differs in `column`.
fn keep_equal(pairs: &Pairs<'_>, column: usize, out: &mut [f64]) {
    pairs.update(column, out, |own, [a], [b]| if a == b { own } else { 0.0 });
}

/// Fills `out` with the named kernel's correlation at each distance, valid or not.
///
/// # Errors
/// [`Error::Invalid`] if it is no function of one distance, or the lengths differ.
pub fn correlate(
    name: &str,
    scale: f64,
    nu: f64,
    distances: &[f64],
    out: &mut [f64],
    control: &Control,
) -> Result<()> {
    let kernel = Radial::named(name, scale, nu, 1.0)?;
    let layout = Layout::Full {
        rows: 1,
        columns: distances.len(),
    };
    matrix::fill(layout, CHEAP_GRAIN, out, control, &|_, at, run| {
        run.copy_from_slice(&distances[at..][..run.len()]);
        kernel.correlate(run, None, None);
        Ok(())
    })
}

/// A correlation that is either 0 or 1.
#[derive(PartialEq)]
enum Step {
    /// 1 between any balls.
    Everywhere,
    /// 1 between equal balls.
    Coincident,
    /// 1 between equal points. It averages away over any larger ball.
    Microscale,
}

impl Kernel for Step {
    fn evaluate(
        &self,
        space: &dyn Space,
        pairs: &Pairs<'_>,
        out: &mut [f64],
        derivatives: Option<Derivatives<'_>>,
    ) {
        out.fill(1.0);
        if *self != Self::Everywhere {
            (0..=space.width()).for_each(|column| keep_equal(pairs, column, out));
        }
        if *self == Self::Microscale {
            let at_points = |own, [radius]: [f64; 1], _| if radius == 0.0 { own } else { 0.0 };
            pairs.update(space.width(), out, at_points);
        }
        if let Some(Derivatives { scale, nu, size }) = derivatives {
            [Some(scale), nu, size]
                .into_iter()
                .flatten()
                .for_each(|derivatives| derivatives.fill(0.0));
        }
    }

    fn suits(&self, _: &dyn Space) -> bool {
        true
    }

    fn is_correlation(&self) -> bool {
        *self != Self::Microscale
    }
}
