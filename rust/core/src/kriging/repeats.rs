//! A sum over many readings of a few places, as a sum over one series at each place.

use std::collections::BTreeMap;

use crate::Result;
use crate::covariance::{Correlation, Period, SERIES};
use crate::sites::Sites;

/// Series pay while the places are at most this many times their mean number of readings. With
/// more, the multipole method does better on the readings themselves.
const PLACES_A_READING: usize = 64;

/// The first ball at a place, and the period and weight of each reading there.
type Place = (u32, Vec<(Period, f64)>);

/// Fewer balls whose weighted sum has the variance of that of `balls`, with their correlation.
/// It is `None` if too few places repeat.
pub fn collapsed(correlation: &Correlation, balls: &Sites) -> Result<Option<(Correlation, Sites)>> {
    let places = places(correlation, balls);
    let count = places.len();
    let is_slower = correlation.has_time() && count * count > PLACES_A_READING * balls.ball_count();
    if count == 0 || 2 * count > balls.ball_count() || is_slower {
        return Ok(None);
    }
    let mut firsts = Vec::new();
    let mut totals = Vec::new();
    let mut starts = vec![0];
    let mut readings = Vec::new();
    for (first, mut own) in places {
        own.sort_by(|a, b| a.0[0].total_cmp(&b.0[0]));
        firsts.push(first);
        totals.push(own.iter().map(|reading| reading.1).sum());
        readings.append(&mut own);
        starts.push(readings.len());
    }
    let mut sites = balls.select(&firsts);
    if correlation.has_time() {
        let time = balls.space().width() + 1;
        for place in 0..count {
            sites.set(place, time, place as f64);
            sites.set(place, time + 1, SERIES);
        }
    } else {
        sites = sites.in_sets(totals, vec![0, count])?;
    }
    let (periods, weights): (Vec<_>, Vec<_>) = readings.into_iter().unzip();
    let correlation = correlation.with_series(starts, &periods, &weights)?;
    Ok(Some((correlation, sites)))
}

/// The readings of the `balls`, by their place and source.
fn places(correlation: &Correlation, balls: &Sites) -> Vec<Place> {
    let time = balls.space().width() + 1;
    let columns = (0..time).chain(time + 2..balls.columns());
    let mut places: BTreeMap<Vec<u64>, Place> = BTreeMap::new();
    let mut key = Vec::new();
    for ball in 0..balls.ball_count() {
        let mut label = [0.0; 2];
        if correlation.has_time() {
            label = [balls.get(ball, time), balls.get(ball, time + 1)];
        }
        let readings = correlation.readings(label);
        key.clear();
        key.extend(columns.clone().map(|k| balls.get(ball, k).to_bits()));
        let place = places
            .entry(key.clone())
            .or_insert((ball as u32, Vec::new()));
        (place.1).extend(readings.map(|(period, weight)| (period, weight * balls.weight(ball))));
    }
    places.into_values().collect()
}
