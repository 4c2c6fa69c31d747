"""Means over periods, stations' levels, what a time shares, and a direction along a road."""

import time

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from networks import Study, network, rms, surveys, table
from scipy import stats

import ball_hausdorff as bh
from ball_hausdorff.solvers import _records


def seconds(call):
    """The least processor time of two calls, since the first prepares what later ones reuse."""
    times = []
    for _ in range(2):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def year_against_day(report, name, data, response, day, year):
    model = bh.fit(data, response, time="day")
    west, south, east, north = data.total_bounds
    width, height = (east - west) / 100, (north - south) / 100
    x, y = np.indices((100, 100)).reshape(2, -1) * [[width], [height]] + [[west], [south]]
    cells = gpd.GeoDataFrame(geometry=shapely.box(x, y, x + width, y + height), crs=data.crs)
    daily = seconds(lambda: model.predict(cells.assign(day=day)))
    yearly = seconds(lambda: model.predict(cells.assign(day=year)))
    measured = f"{yearly / daily:.1f}× a day's map ({yearly:.2f} s, {daily:.2f} s)"
    report(f"A year's mean on 10,000 cells, from {name}", measured, "30×, and aim for 5×")


def test_a_years_mean_of_pm10(report, real_map):
    data = real_map("pm10_germany_2005").rename(columns={"date": "day"})
    year_against_day(report, "PM10", data, "pm10", pd.Timestamp("2005-06-01"), pd.Period("2005"))


def test_a_years_mean_from_many_stations(report):
    year_against_day(report, "400 stations", network(400, 365), "y", 150.0, pd.Interval(0, 365))


@pytest.mark.parametrize(("stations", "days"), [(30, 200), (300, 20)])
def test_against_exact_kriging(report, monkeypatch, stations, days):
    study = Study(stations, days, lost=0.1)
    places = study.all.query("day == 0")
    unseen = study.all[study.is_lost | study.is_out]
    for way in ("whole records", "means as neighbours"):
        gaps = {
            "gaps": study.gaps(study.all[study.is_lost]),
            "outages": study.gaps(study.all[study.is_out]),
            "forecasts": study.gaps(places.assign(day=days + 10.0)),
            "periods": study.period_gaps(places[:15], days - 15, days),
        }
        found = study.model.predict(unseen)
        coverage = unseen["y"].between(found["lower"], found["upper"]).mean()
        measured = ", ".join(f"{name} {rms(own):.3f}" for name, own in gaps.items())
        work = f"{len(study.seen):,} rows from {stations} stations, by {way}"
        report(work, f"{measured}; coverage {coverage:.1%}", "0.15 sd; 92% to 98%")
        # As if the data were too large for a quick pass.
        monkeypatch.setattr(_records, "_QUICK", 0)
        study.model = bh.fit(study.seen, "y", time="day", kernel=study.kernel)


def test_a_hole(report, rng):
    kernel = bh.AveragedMatern(10, 2.5, 1)
    xy = rng.uniform(0, 100, (3500, 2))
    xy = xy[np.hypot(*(xy - 50).T) > 25]
    inside = rng.uniform(25, 75, (600, 2))
    inside = table(inside[np.hypot(*(inside - 50).T) < 25])
    root = np.linalg.cholesky(kernel(xy, nugget=0.01))
    gaps = []
    for _ in range(5):
        data = table(xy, y=root @ rng.normal(size=len(xy)))
        fits = [bh.fit(data, "y", kernel=kernel, nugget=0.01, neighbors=n) for n in (30, None)]
        found, exact = (own.predict(inside, target="latent") for own in fits)
        gaps.append((found["mean"] - exact["mean"]) / exact["sd"])
    report("A hole under ν = 2.5", f"{rms(gaps):.2f} sd, {np.abs(gaps).max():.2f} at worst", "0.15")


def test_stations_that_stop(report, real_map):
    data = real_map("pm10_germany_2005")
    is_out = (pd.factorize(data["station"])[0] % 5 == 0) & (data["date"] >= "2005-09-01")
    seen, unseen = data[~is_out], data[is_out]
    means = seen.groupby("station")["pm10"].mean()
    errors = []
    for levels in (0 * means, means):
        left = seen.assign(pm10=seen["pm10"] - seen["station"].map(levels))
        found = bh.fit(left, "pm10", time="date").predict(unseen)["mean"]
        gaps = found + unseen["station"].map(levels) - unseen["pm10"]
        errors.append(rms(gaps.groupby(unseen["station"]).mean().dropna()))
    measured = "{:.2f}, and {:.2f} with the levels taken out by hand".format(*errors)
    report("The autumn mean of PM10 stations that stop in August", measured)


def test_a_yearly_index(report, rng):
    runs = []
    for _ in range(200):
        data, variance = surveys(rng, 0.5)
        model = bh.fit(data, "y", covariates="index", time="year")
        runs.append([*model.estimates.loc["index", ["estimate", "se"]], np.sqrt(variance)])
    estimates, errors, truths = np.transpose(runs)
    counted = [np.mean(np.abs(estimates) > 1.96 * own) for own in (errors, truths)]
    # An estimate is normal with the true standard error, so this leaves out the luck of its draw.
    chance = np.mean(2 * stats.norm.sf(1.96 * errors / truths))
    measured = "{:.1%}; counted, {:.1%}, and {:.1%} with the true standard error"
    work = "An index over 8 years that has no effect is significant"
    report(work, measured.format(chance, *counted), "5%")


def test_dioxin_along_a_road(report, real_map):
    data = real_map("missouri_dioxin").assign(y=lambda own: np.log(own["tcdd"]))
    found, without = (
        bh.cross_validate(data, "y", folds=5, kernel=kernel).scores.loc["overall", "rmse"]
        for kernel in (None, bh.AveragedMatern(nu=0.5))
    )
    ratio = bh.fit(data, "y").params["anisotropy"]
    report(
        "Log dioxin, held out", f"RMSE {found:.2f} at a ratio of {ratio:.0f}; {without:.2f} at 1"
    )
