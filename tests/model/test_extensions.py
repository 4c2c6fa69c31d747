"""Direction, several variables and time."""

import fields
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from bounds import assert_binomial
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

import ball_hausdorff as bh

SOLVERS = [None, 25]


def rms(a, b):
    return np.sqrt(np.mean((np.asarray(a) - np.asarray(b)) ** 2))


def draw(rng, lags):
    return np.linalg.cholesky(np.exp(-lags) + 1e-10 * np.eye(len(lags))) @ rng.normal(
        size=len(lags)
    )


def streaked(rng, ratio, bearing, n=400):
    xy, turn = rng.uniform(0, 100, (n, 2)), np.radians(bearing)
    axes = xy @ [[np.sin(turn) / ratio, np.cos(turn)], [np.cos(turn) / ratio, -np.sin(turn)]]
    values = draw(rng, cdist(axes, axes) / 10) + rng.normal(0, 0.1, n)
    return gpd.GeoDataFrame({"y": values}, geometry=shapely.points(xy))


@pytest.mark.parametrize("neighbors", SOLVERS)
@pytest.mark.parametrize("bearing", [0, 60, 135])
@pytest.mark.parametrize("is_spherical", [False, True])
def test_the_default_finds_a_direction(rng, bearing, is_spherical, neighbors):
    table = streaked(rng, 4, bearing)
    if is_spherical:
        local = "+proj=aeqd +lat_0=60 +lon_0=179.5 +units=km"
        table = table.set_crs(local).to_crs(4326)
    model = bh.fit(table, "y", neighbors=neighbors)
    assert 2.5 < model.kernel.anisotropy < 6
    assert abs((model.kernel.angle - bearing + 90) % 180 - 90) < 8
    assert f"bearing of {model.kernel.angle:.0f}°" in model.summary()
    residuals, nugget = table["y"] - model.params["intercept"], model.params["nugget"]
    exact = bh.log_likelihood(table, residuals, model.kernel, nugget=nugget)
    assert model.log_likelihood == pytest.approx(exact, abs=1e-6 if neighbors is None else 2)


def test_the_default_leaves_an_isotropic_field_and_the_globe_alone(rng):
    assert "anisotropy" not in bh.fit(streaked(rng, 1, 0), "y").params
    world = streaked(rng, 4, 90)
    world = world.set_geometry(world.affine_transform([3.6, 0, 0, 1.6, -180, -80]), crs=4326)
    assert "anisotropy" not in bh.fit(world, "y").params
    asked = bh.fit(world, "y", kernel=bh.Exponential(anisotropy=None, angle=None))
    assert "globe" in asked.estimates.loc["anisotropy", "note"]


@pytest.mark.parametrize("by_source", [(), ("field",)])
@pytest.mark.parametrize("bearing", [20, 135])
def test_a_named_kernel_estimates_what_is_none(rng, by_source, bearing):
    table = streaked(rng, 4, bearing, 250)
    for given in ({"anisotropy": None, "angle": None}, {"anisotropy": 4, "angle": None}):
        found = bh.fit(table, "y", kernel=bh.Exponential(**given), by_source=by_source).kernel
        assert found.angle == pytest.approx(bearing, abs=10)
        assert 2.5 < found.anisotropy < 7


@pytest.fixture
def metals(rng):
    """Two variables on one set of sites, with correlated noise and opposite signs."""
    xy = rng.uniform(0, 100, (200, 2))
    field, noise = draw(rng, cdist(xy, xy) / 20), rng.normal(size=200)
    table = gpd.GeoDataFrame({"x": rng.normal(size=200)}, geometry=shapely.points(xy))
    a, b = field + noise + table["x"], 500 - 100 * (field + noise) + 50 * table["x"]
    a, b = a + rng.normal(0, 0.2, 200), b + rng.normal(0, 20, 200)
    return pd.concat(
        [table.assign(y=a, metal="a"), table.assign(y=b, metal="b")], ignore_index=True
    )


@pytest.mark.parametrize("neighbors", SOLVERS)
def test_one_variable_predicts_another_through_their_noise(metals, neighbors):
    by_source = ("intercept", "variance", "nugget", "field", "coefficients")
    options = {"source": "metal", "covariates": "x", "by_source": by_source, "neighbors": neighbors}
    model, new = bh.fit(metals[50:], "y", **options), metals[:50]
    assert_allclose(model.params[["x[a]", "x[b]"]], [1, 50], rtol=0.35)
    assert model.correlations.loc["a", "b"] < -0.8
    assert "noise on one geometry" in model.summary()
    found = model.predict(new)
    assert rms(found["mean"], new["y"]) < 0.45
    assert_binomial(new["y"].between(found["lower"], found["upper"]))
    assert rms(model.predict(new, target="latent")["mean"], new["y"]) > 0.7
    assert_allclose(model.simulate(new, 2000, seed=0).std(axis=0), found["sd"], rtol=0.1)


def test_a_covariate_blank_for_one_source_applies_to_the_others(metals):
    metals["soil"] = np.where(metals["metal"] == "a", np.resize(["clay", "sand"], 400), None)
    metals.loc[metals["metal"] == "b", "x"] = np.nan
    model = bh.fit(metals, "y", source="metal", covariates=["x", "soil"])
    zeros = metals.assign(x=metals["x"].fillna(0), soil=metals["soil"].fillna("clay"))
    assert model.aic == pytest.approx(
        bh.fit(zeros, "y", source="metal", covariates=["x", "soil"]).aic
    )
    assert model.predict(metals.geometry[:3], source="b")["mean"].notna().all()
    with pytest.raises(ValueError, match="no column 'x'"):
        model.predict(metals.geometry[:3], source="a")


@pytest.fixture
def daily(rng):
    xy, day = np.repeat(rng.uniform(0, 100, (25, 2)), 14, axis=0), np.tile(np.arange(14), 25)
    moving = draw(rng, cdist(xy, xy) / 40 + abs(day[:, None] - day) / 3)
    values = moving + np.repeat(rng.normal(size=25), 14) + rng.normal(0, 0.2, 350)
    return gpd.GeoDataFrame({"y": values, "day": day}, geometry=shapely.points(xy))


@pytest.mark.parametrize("neighbors", SOLVERS)
def test_time_beats_a_fit_for_each_day(rng, daily, neighbors):
    held = rng.random(350) < 0.2
    train, new = daily[~held], daily[held]
    model = bh.fit(train, "y", time="day", neighbors=neighbors)
    assert model.params["time_scale"] == pytest.approx(3, rel=0.6)
    assert model.params["lasting_variance"] == pytest.approx(1, rel=0.7)
    apart = [
        bh.fit(train[train["day"] == d], "y").predict(rows)["mean"]
        for d, rows in new.groupby("day")
    ]
    assert rms(model.predict(new)["mean"], new["y"]) < 0.6 * rms(
        pd.concat(apart).sort_index(), new["y"]
    )


def test_a_plain_model_in_time_is_a_function_of_the_summed_distances(daily):
    daily["span"] = pd.arrays.IntervalArray.from_arrays(
        daily["day"], daily["day"] + daily.index % 3
    )
    model = bh.fit(daily, "y", time="span", kernel=bh.Exponential(), by_source=())
    p, ends = model.params, np.column_stack([daily["span"].array.left, daily["span"].array.right])
    # Between intervals, that is the Hausdorff distance.
    lags = bh.pairwise(daily) / p["scale"] + cdist(ends, ends, "chebyshev") / p["time_scale"]
    exact = multivariate_normal(cov=p["variance"] * np.exp(-lags) + p["nugget"] * np.eye(350))
    assert model.log_likelihood == pytest.approx(exact.logpdf(daily["y"] - p["intercept"]))


def test_every_spelling_of_a_time_gives_one_result(daily):
    daily = daily[:140]
    stamps = pd.Timestamp("2021-03-20", tz="UTC") + pd.to_timedelta(daily["day"], "D")
    expected = bh.fit(daily, "y", time="day").predict(daily)["mean"]
    model = bh.fit(daily.assign(day=stamps.dt.tz_convert("Europe/Berlin")), "y", time="day")
    for days in (
        stamps,
        stamps.dt.tz_convert("Asia/Tokyo"),
        stamps.dt.date,
        stamps.dt.tz_localize(None),
    ):
        assert_allclose(model.predict(daily.assign(day=days))["mean"], expected, rtol=1e-6)
    with pytest.raises(ValueError, match="fitted to dates"):
        model.predict(daily)
    with pytest.raises(ValueError, match="no column 'day' for the time"):
        model.predict(daily.geometry)


def test_a_periods_mean_is_the_mean_of_its_instants(daily):
    model, place = bh.fit(daily, "y", time="day"), [shapely.Point(50, 50)]
    instants = gpd.GeoDataFrame({"day": 2 + (np.arange(140) + 0.5) / 20}, geometry=place * 140)
    found = model.predict(
        gpd.GeoDataFrame({"day": [pd.Interval(2, 9)]}, geometry=place), target="latent"
    )
    assert_allclose(found["mean"], model.predict(instants)["mean"].mean(), atol=1e-4)
    draws = model.simulate(instants, 3000, seed=0, target="latent")
    assert_allclose(found["sd"], draws.mean(axis=1).std(), rtol=0.08)


def test_daily_stations_fuse_with_monthly_cells(rng, daily):
    daily["day"] = (pd.Timestamp("2021-02-01") + pd.to_timedelta(2 * daily["day"], "D")).dt.date
    level = daily.groupby(daily.index // 14)["y"].mean().to_numpy()
    cells = gpd.GeoDataFrame(
        {"y": level, "day": pd.Period("2021-02")}, geometry=daily.buffer(1).array[::14]
    )
    train, new = daily[:252], daily[252:]
    fused, alone = (
        bh.fit(t, "y", time="day").predict(new)["mean"] for t in (pd.concat([train, cells]), train)
    )
    assert rms(fused, new["y"]) < 0.8 * rms(alone, new["y"])


def test_cross_validation_holds_out_stations_or_times(daily):
    stations, days = (
        bh.cross_validate(daily, "y", time="day", folds=f) for f in (3, daily["day"] % 3)
    )
    assert (stations.predictions.groupby(daily.index // 14)["fold"].nunique() == 1).all()
    assert days.scores["rmse"].iloc[0] < stations.scores["rmse"].iloc[0]


def test_more_days_at_few_stations_do_not_pin_down_what_lasts(rng):
    xy, day = np.tile(rng.uniform(0, 100, (20, 2)), (40, 1)), np.repeat(np.arange(40), 20)
    y = fields.series(rng, 40, 5)[day] + fields.field(1, 15)(xy) + rng.normal(0, 0.2, 800)
    model = bh.fit(fields.table(xy, y=y, t=day), "y", time="t")
    variance, error = model.estimates.loc["lasting_variance", ["estimate", "se"]]
    # Twenty independent values give a relative error of √(2/20), which neighbours may understate.
    assert error / variance > 0.75 * np.sqrt(2 / 20)
