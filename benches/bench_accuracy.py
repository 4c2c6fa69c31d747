"""How well the models predict, on real and simulated data."""

import time
from itertools import product

import fields
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from calibration import SUPPORTS, coverage
from scipy import stats
from trials import county_means, fusion_set, held_out_stations, january, jura_cadmium, rmse

import ball_hausdorff as bh


def describe(scores):
    return "RMSE {rmse:.3f}, coverage {coverage:.1%}, interval score {interval_score:.2f}".format(
        **scores
    )


MODELS = {
    "default": {},
    "the paper's": {"kernel": bh.Exponential(), "by_source": ("variance",)},
}


def test_los_angeles(report, real_map, rng):
    data = real_map("pm25_la")
    table = bh.compare(data, "pm25", MODELS, folds="fold").xs("overall", level="source")
    for name, scores in table.iterrows():
        report(f"Los Angeles, {name}", describe(scores))
    errors = bh.cross_validate(data, "pm25", folds="fold").predictions.eval("observed - mean")
    spread = np.sqrt(np.mean(rng.choice(errors, (10_000, len(errors))) ** 2, axis=1)).std()
    share = (errors[data.geom_type == "Point"] ** 2).sum() / (errors**2).sum()
    report("Its bootstrap standard error", f"{spread:.2f}; stations give {share:.0%} of the error")


def test_published_models(report, data_file):
    for name, rows in pd.read_csv(data_file("pm25_la_published_cv.csv")).groupby("model"):
        misses = (rows["lower"] - rows["obs"]).clip(0) + (rows["obs"] - rows["upper"]).clip(0)
        scores = {
            "rmse": rmse(rows["median"], rows["obs"]),
            "coverage": (misses == 0).mean(),
            "interval_score": (rows["upper"] - rows["lower"] + 40 * misses).mean(),
        }
        report(f"Los Angeles, published `{name}`", describe(scores))


def test_county_means(report, real_map):
    state = real_map("pm25_california")
    counties, truth = county_means(state, real_map("us_counties"))
    for name, options in MODELS.items():
        found = bh.fit(state, "pm25", **options).predict(counties, source="area", target="latent")
        covered = ((found["lower"] <= truth) & (truth <= found["upper"])).mean()
        report(
            f"California's counties, {name}",
            f"RMSE {rmse(found['mean'], truth):.3f}, {covered:.0%}",
        )


def test_stations_under_a_grid(report, real_map):
    means = []
    for name in ["pm25_california", "rain_germany", "rain_emilia", "southeast", "pm25_la"]:
        table = fusion_set(name, real_map)
        trials = [held_out_stations(table, seed) for seed in range(3 if len(table) > 10**5 else 10)]
        runs = pd.DataFrame([{**fused, "alone": a, "grid": b} for fused, (a, b) in trials])
        ratios = runs["rmse"] / runs[["alone", "grid"]].min(axis=1)
        measured = "{n:.0f} stations: RMSE {rmse:.4g}, alone {alone:.4g}, with the grid {grid:.4g}"
        measured = f"{measured.format(**runs.mean())}; {runs['coverage'].mean():.1%}"
        report(f"Held-out stations, `{name}`", measured, "92%")
        each = ", ".join(f"{ratio:.3f}" for ratio in ratios)
        report("Its ratio to the better, over the splits", f"{ratios.mean():.3f}: {each}", "1.02")
        means.append(ratios.mean())
    report("The geometric mean of those ratios", f"{stats.gmean(means):.3f}", "0.98")


def test_directions_that_are_not_there(report):
    """A few stations over 150 days, in an isotropic field that lasts, under one weather."""
    directions, coverages, alone = [], [], []
    for n, seed in product((10, 20, 50), range(20)):
        rng = np.random.default_rng(seed)
        lasting, weather = fields.field(seed, 15), fields.series(rng, 150, 5)
        xy, day = np.tile(rng.uniform(0, 100, (n, 2)), (150, 1)), np.repeat(np.arange(150), n)
        y = weather[day] + lasting(xy) + rng.normal(0, 0.2, len(day))
        model = bh.fit(fields.table(xy, y=y, t=day), "y", time="t")
        directions.append(not model.params.filter(like="anisotropy").empty)
        found = model.predict(fields.table(fields.grid(20), t=75), target="latent")
        coverages.append(fields.coverage(found, weather[75] + lasting(fields.grid(20))))
        still = bh.fit(fields.table(xy[:n], y=lasting(xy[:n])), "y", nugget=1e-4)
        found = still.predict(fields.grid(20), target="latent")
        alone.append(fields.coverage(found, lasting(fields.grid(20))))
    report("Coverage from the lasting field itself, at those stations", f"{np.mean(alone):.1%}")
    measured = f"{sum(directions)} of {len(directions)}; coverage {np.mean(coverages):.1%}"
    report(
        "Isotropic fields in time with a direction", f"{measured}, least {min(coverages):.0%}", "0"
    )


@pytest.mark.parametrize(
    ("n", "worlds", "scale"), [(10, 500, 12), (40, 60, 12), (250, 30, 12), (10, 200, 3)]
)
def test_calibration(report, n, worlds, scale):
    for observed in SUPPORTS:
        shares = coverage(observed, n, range(1000, 1000 + worlds), scale=scale)
        measured = ", ".join(f"{support} {share:.1%}" for support, share in shares.items())
        report(f"Coverage from {n} {observed}, scale {scale}", measured, "92% to 98%")


def test_the_satellite_competition(report, real_map):
    table = real_map("heaton_satellite")
    table["fold"] = table["split"].where(table["split"] == "test")
    for name, options in {
        "default": {},
        "isotropic": {"kernel": bh.AveragedMatern(nu=0.5)},
    }.items():
        found = bh.cross_validate(
            table[table["split"] != "missing"], "temp", folds="fold", **options
        )
        scores, errors = found.scores.loc["overall"], found.predictions.eval("observed - mean")
        measured = f"{describe(scores)}, MAE {errors.abs().mean():.2f}, CRPS {scores['crps']:.2f}"
        report(f"`heaton_satellite`, {name}", measured, "1.36, 93% to 97%, 7.0" * (not options))


def test_cadmium(report, real_map):
    alone, helped = (jura_cadmium(real_map("jura"), others) for others in ([], ["ni", "zn"]))
    report("Jura's cadmium, MAE with nickel and zinc; alone", f"{helped:.3f}; {alone:.3f}", "0.42")


@pytest.mark.parametrize(("hidden", "target"), [("readings", "0.68"), ("stations", "1.03")])
def test_january(report, real_map, hidden, target):
    runs = pd.DataFrame([january(real_map("pm10_germany_2005"), hidden, seed) for seed in range(3)])
    measured = "RMSE {rmse:.2f}, {ratio:.3f}× a fit for each day, {coverage:.1%}"
    report(f"January's PM10, {hidden} hidden", measured.format(**runs.mean()), target)


def test_a_year(report, real_map):
    year, start = real_map("pm10_germany_2005"), time.perf_counter()
    bh.fit(year, "pm10", time="date")
    report("Fit a year of PM10, 23,230 rows", f"{time.perf_counter() - start:.1f} s", "seconds")
    scores = bh.cross_validate(year, "pm10", time="date", folds="station").scores
    report("The same, leaving out each station", describe(scores.loc["overall"]), "gstat: 6.05")


def test_daily_stations_with_cells(report, real_map):
    stations, cells = real_map("pm25_southeast_stations"), real_map("pm25_southeast_cells")
    june = stations[stations["date"].dt.to_period("M") == "2004-06"].assign(y=lambda t: t["pm25"])
    june["fold"] = pd.factorize(june["station"])[0] % 5
    month = cells.groupby("cell").agg(y=("cmaq", "mean"), geometry=("geometry", "first"))
    month = gpd.GeoDataFrame(month, crs=cells.crs).assign(date=pd.Period("2004-06"))
    runs = {
        "stations alone": (june, ()),
        "with the day's cell as a covariate": (june, "cmaq"),
        "fused with monthly cells": (pd.concat([june, month]), ()),
        "fused with daily cells": (pd.concat([june, cells.assign(y=cells["cmaq"])]), ()),
    }
    for name, (table, covariates) in runs.items():
        scores = bh.cross_validate(
            table, "y", time="date", folds="fold", covariates=covariates
        ).scores
        report(f"South-eastern PM2.5 in June 2004, {name}", describe(scores.loc["point"]))
