//! Weighted sums of readings over time, each of which then counts as the time of one ball.
//!
//! The correlation exp(−|Δt|/scale) lets all the readings before a time act through one running
//! sum, and all those after it through another. So a series costs little more than one reading.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use super::time;
use crate::Result;
use crate::base::error::require;
use crate::base::pairs::Pairs;

/// The middle of a period and half its length. With the half length [`SERIES`], the middle is
/// instead the number of a series.
pub type Period = [f64; 2];

/// The half length that marks a series.
pub const SERIES: f64 = -1.0;

/// Beyond this many time scales, a correlation is lost in rounding.
const REACH: f64 = 40.0;

/// One reading of a series.
#[derive(Clone, Copy)]
struct Reading {
    period: Period,
    weight: f64,
    /// The latest end up to this reading, and those readings' covariance with that instant.
    before: (f64, f64),
    /// The earliest start from this reading on, and those readings' covariance with that instant.
    after: (f64, f64),
    /// The covariance of the whole series with this reading's period.
    own: f64,
    /// Whether the running sums hold for its series. Under bh they need periods of one length.
    is_markov: bool,
}

/// Some series, under one time scale.
pub struct Series {
    /// 1/scale.
    rate: f64,
    /// Whether a period is the mean of its instants, rather than a ball under bh.
    is_mean: bool,
    /// Series i has the readings `starts[i]..starts[i + 1]`.
    starts: Vec<usize>,
    readings: Vec<Reading>,
    /// For each series, its covariance with those that it has met. Nearby tiles share most pairs.
    met: Vec<Mutex<BTreeMap<usize, f64>>>,
}

impl Series {
    /// Takes each series' `periods` in order of their middles.
    ///
    /// # Errors
    /// [`crate::Error::Invalid`] if they are not so, a series is empty, or the lengths disagree.
    pub fn new(
        starts: Vec<usize>,
        periods: &[Period],
        weights: &[f64],
        rate: f64,
        is_mean: bool,
    ) -> Result<Self> {
        let is_ordered = |ends: &[usize]| periods[ends[0]..ends[1]].is_sorted_by_key(|own| own[0]);
        require(
            starts.is_sorted_by(|a, b| a < b)
                && starts.last() == Some(&periods.len())
                && weights.len() == periods.len()
                && starts.windows(2).all(is_ordered),
            "the readings do not make series",
        )?;
        let reading = |(&period, &weight)| Reading {
            period,
            weight,
            before: (0.0, 0.0),
            after: (0.0, 0.0),
            own: 0.0,
            is_markov: true,
        };
        let mut series = Self {
            rate,
            is_mean,
            met: starts.iter().map(|_| Mutex::default()).collect(),
            starts,
            readings: periods.iter().zip(weights).map(reading).collect(),
        };
        for number in 1..series.starts.len() {
            series.accumulate(series.starts[number - 1]..series.starts[number]);
        }
        Ok(series)
    }

    /// Fills in the running sums of one series.
    fn accumulate(&mut self, rows: Range<usize>) {
        let rate = self.rate;
        let added = |(edge, sum): (f64, f64), end: f64, weight: f64| {
            let latest = edge.max(end);
            let sum = sum * fall(rate * (latest - edge)) + weight * fall(rate * (latest - end));
            (latest, sum)
        };
        let own = &mut self.readings[rows.clone()];
        if !self.is_mean && !own.is_sorted_by(|a, b| a.period[1] == b.period[1]) {
            own.iter_mut().for_each(|own| own.is_markov = false);
        }
        let mut before = (f64::MIN, 0.0);
        for row in rows.clone() {
            let Reading { period, weight, .. } = self.readings[row];
            let (_, end, share) = self.ends(period);
            before = added(before, end, weight * share);
            self.readings[row].before = before;
        }
        // The same, with time running backwards.
        let mut after = (f64::MIN, 0.0);
        for row in rows.clone().rev() {
            let Reading { period, weight, .. } = self.readings[row];
            let (start, _, share) = self.ends(period);
            after = added(after, -start, weight * share);
            self.readings[row].after = (-after.0, after.1);
        }
        for row in rows.clone() {
            let own = self.with_period(&self.readings[rows.clone()], self.readings[row].period);
            self.readings[row].own = own;
        }
    }

    /// The start and the end of a period, and its correlation with either.
    fn ends(&self, [middle, half]: Period) -> (f64, f64, f64) {
        let length = 2.0 * self.rate * half;
        if self.is_mean && length > 0.0 {
            return (middle - half, middle + half, -libm::expm1(-length) / length);
        }
        (middle, middle, 1.0)
    }

    /// The readings of the series that a `label` names. An unknown one has none.
    fn named(&self, label: Period) -> &[Reading] {
        match self.starts.get(label[0] as usize..) {
            Some(&[start, end, ..]) => &self.readings[start..end],
            _ => &[],
        }
    }

    /// The periods and weights of the series that a `label` names.
    pub fn readings(&self, label: Period) -> impl Iterator<Item = (Period, f64)> {
        self.named(label).iter().map(|own| (own.period, own.weight))
    }

    /// The covariance of one series with one period.
    fn with_period(&self, series: &[Reading], period: Period) -> f64 {
        if series.first().is_some_and(|own| !own.is_markov) {
            return self.one_by_one(series, period);
        }
        let (start, end, share) = self.ends(period);
        let first = leading(series, |reading| reading.before.0 <= start);
        let overlap = leading(&series[first..], |reading| reading.after.0 < end);
        let mut total = 0.0;
        if let Some(Reading { before, .. }) = series[..first].last() {
            total += share * before.1 * fall(self.rate * (start - before.0));
        }
        if let Some(Reading { after, .. }) = series.get(first + overlap) {
            total += share * after.1 * fall(self.rate * (after.0 - end));
        }
        for reading in &series[first..first + overlap] {
            let [middle, half] = reading.period;
            let lengths = [middle - period[0], half.max(period[1]), half.min(period[1])];
            total += reading.weight * time::mean(lengths.map(|x| self.rate * x.abs())).0;
        }
        total * self.likeness(series, period)
    }

    /// The covariance under bh of one series with one period, from the readings within reach.
    fn one_by_one(&self, series: &[Reading], [middle, half]: Period) -> f64 {
        let lag = |reading: &Reading| self.rate * (reading.period[0] - middle);
        let first = leading(series, |reading| lag(reading) < -REACH);
        let near = series[first..].iter().take_while(|own| lag(own) <= REACH);
        near.map(|own| own.weight * fall(lag(own).abs() + self.rate * (own.period[1] - half).abs()))
            .sum()
    }

    /// The factor that bh has for the lengths of a series' periods and of another.
    fn likeness(&self, series: &[Reading], period: Period) -> f64 {
        match series.first() {
            Some(own) if !self.is_mean => fall(self.rate * (own.period[1] - period[1]).abs()),
            _ => 1.0,
        }
    }

    /// The covariance of the two series with these labels.
    fn between(&self, labels: [Period; 2]) -> f64 {
        let [a, b] = labels.map(|label| self.named(label));
        for (early, late) in [(a, b), (b, a)] {
            if let (Some(last), Some(first)) = (early.last(), late.first())
                && last.is_markov
                && first.is_markov
                && last.before.0 <= first.after.0
            {
                let decay = fall(self.rate * (first.after.0 - last.before.0));
                return last.before.1 * decay * first.after.1 * self.likeness(early, first.period);
            }
        }
        let [own, other] = labels.map(|label| label[0] as usize);
        // Never waiting for the lock keeps a forked child from hanging on it.
        match self.met.get(own).and_then(|met| met.try_lock().ok()) {
            Some(mut met) => *met.entry(other).or_insert_with(|| self.interleaved(a, b)),
            None => self.interleaved(a, b),
        }
    }

    /// The covariance of two series, from each reading of the first.
    fn interleaved(&self, a: &[Reading], b: &[Reading]) -> f64 {
        let mut others = b.iter().peekable();
        let term = |reading: &Reading| {
            let middle = reading.period[0];
            while others.next_if(|other| other.period[0] < middle).is_some() {}
            // Most readings have one at the same time in the other series.
            match others.peek() {
                Some(other) if other.period == reading.period => reading.weight * other.own,
                _ => reading.weight * self.with_period(b, reading.period),
            }
        };
        a.iter().map(term).sum()
    }

    /// Writes the covariance in time of each pair that has a series, and leaves the others.
    /// The labels are in column `first` and the next.
    pub fn correct(&self, pairs: &Pairs<'_>, first: usize, out: &mut [f64]) {
        // Neighbours share a few times, so many pairs repeat the one before.
        let mut known = (([f64::NAN; 2], [f64::NAN; 2]), 0.0);
        for (pair, out) in out.iter_mut().enumerate() {
            let halves = pairs.get(pair, first + 1);
            if halves.0 != SERIES && halves.1 != SERIES {
                continue;
            }
            let middles = pairs.get(pair, first);
            let (a, b) = ([middles.0, halves.0], [middles.1, halves.1]);
            // In one order, so that the result is exactly symmetric.
            let (a, b) = if (a[1], a[0]) < (b[1], b[0]) {
                (a, b)
            } else {
                (b, a)
            };
            if known.0 != (a, b) {
                let value = if b[1] == SERIES {
                    self.between([a, b])
                } else {
                    self.with_period(self.named(a), b)
                };
                known = ((a, b), value);
            }
            *out = known.1;
        }
    }
}

/// How many of the first readings `pass`. It is usually all of them or none.
fn leading(series: &[Reading], pass: impl Fn(&Reading) -> bool) -> usize {
    match (series.first(), series.last()) {
        (_, Some(last)) if pass(last) => series.len(),
        (Some(first), _) if pass(first) => series.partition_point(pass),
        _ => 0,
    }
}

fn fall(lag: f64) -> f64 {
    if lag == 0.0 { 1.0 } else { libm::exp(-lag) }
}
