"""What lasts at a place and what a whole time shares, against kriging written out here."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import ball_hausdorff as bh
from ball_hausdorff.solvers import _records

#: The RMS gap to exact kriging, in its sds, that adds 1% to a prediction's error.
NEAR = 0.15


def table(xy, **columns):
    return gpd.GeoDataFrame(geometry=shapely.points(xy)).assign(**columns)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def network(stations, days, seed=0):
    """Regional weather that lasts two days, each station's own level, and noise."""
    rng = np.random.default_rng(seed)
    xy = rng.uniform(0, 100, (stations, 2))
    space = np.linalg.cholesky(np.exp(-cdist(xy, xy) / 60))
    time = np.linalg.cholesky(np.exp(-np.abs(np.arange(days)[:, None] - np.arange(days)) / 2))
    truth = 2 * time @ rng.normal(size=(days, stations)) @ space.T + rng.normal(size=stations)
    day, station = np.indices(truth.shape).reshape(2, -1)
    y = truth.ravel() + rng.normal(0, 0.5, truth.size)
    return table(xy[station], day=day * 1.0, station=station, y=y)


def covariance(p, a, b):
    """Of the true values at the points and instants of two tables."""
    distances = cdist(a.get_coordinates(), b.get_coordinates())
    lags = np.abs(a["day"].to_numpy()[:, None] - b["day"].to_numpy())
    return (
        p["variance"] * np.exp(-distances / p["scale"] - lags / p["time_scale"])
        + p["lasting_variance"] * np.exp(-distances / p["lasting_scale"])
        + p["temporal_variance"] * np.exp(-lags / p["temporal_scale"])
    )


class Study:
    """A network in which some stations stop early, some start late, and some readings are lost."""

    def __init__(self, stations, days, lost):
        self.days = days
        self.all = every = network(stations, days)
        self.is_out = (every["station"] % 5 == 0) & (every["day"] >= 2 * days / 3)
        self.is_out |= (every["station"] % 5 == 1) & (every["day"] < days / 4)
        self.is_lost = ~self.is_out & (np.random.default_rng(1).random(len(every)) < lost)
        self.seen = seen = every[~self.is_out & ~self.is_lost]
        kernel = bh.AveragedMatern(nu=0.5)
        self.model = bh.fit(seen, "y", time="day", kernel=kernel)
        self.p = p = self.model.params
        self.inverse = np.linalg.inv(covariance(p, seen, seen) + p["nugget"] * np.eye(len(seen)))

    def gaps(self, new, instants=None):
        """From exact kriging in its sds, at ``new`` or at the means of equally many instants."""
        instants = new if instants is None else instants
        means = np.kron(np.eye(len(new)), np.full(len(instants) // len(new), 1.0))
        means /= means.sum(axis=1, keepdims=True)
        between = means @ covariance(self.p, instants, self.seen)
        weights = between @ self.inverse
        mean = self.p["intercept"] + weights @ (self.seen["y"] - self.p["intercept"])
        prior = ((means @ covariance(self.p, instants, instants)) * means).sum(axis=1)
        variance = prior - (weights * between).sum(axis=1)
        variance += (1 - weights.sum(axis=1)) ** 2 / self.inverse.sum()
        return (self.model.predict(new, target="latent")["mean"] - mean) / np.sqrt(variance)


@pytest.fixture(scope="module", params=[(25, 80), (240, 10)], ids=["one record", "tiles of places"])
def study(request):
    return Study(*request.param, lost=0.1)


def test_gaps_outages_and_forecasts_are_near_exact_kriging(study):
    stations = study.all.query("day == 0")
    assert rms(study.gaps(study.all[study.is_lost])) < NEAR
    assert rms(study.gaps(study.all[study.is_out])) < NEAR
    assert rms(study.gaps(stations.assign(day=study.days + 10.0))) < NEAR


def test_means_over_periods_are_near_exact_kriging(study):
    stations = study.all.query("day == 0")[:10]
    steps = (np.arange(100) + 0.5) / 10
    for start in (0, study.days - 8, study.days + 5):
        new = stations.assign(day=pd.Interval(start, start + 10))
        instants = stations.iloc[np.arange(10).repeat(100)].assign(day=np.tile(start + steps, 10))
        assert rms(study.gaps(new, instants)) < NEAR


def test_intervals_cover_the_readings_that_were_left_out(study):
    new = study.all[study.is_lost | study.is_out]
    found = study.model.predict(new)
    assert 0.92 <= new["y"].between(found["lower"], found["upper"]).mean() <= 0.98


def test_a_result_depends_on_neither_the_other_targets_nor_the_threads(study, rng):
    new = table(rng.uniform(0, 100, (600, 2)), day=pd.Interval(2, 8))
    together = study.model.predict(new, workers=2)[["mean", "sd"]]
    assert_allclose(study.model.predict(new[:2], workers=1)[["mean", "sd"]], together[:2])


def test_draws_of_a_long_period_have_its_sd(study):
    new = study.all.query("day == 0")[:6].assign(day=pd.Interval(0, study.days))
    draws = study.model.simulate(new, 400, seed=0, target="latent")
    # Four standard errors of an sd from 400 draws.
    assert_allclose(draws.std(axis=0), study.model.predict(new, target="latent")["sd"], rtol=0.15)


def test_a_saved_fit_predicts_the_same(study, tmp_path):
    study.model.save(tmp_path / "fit.npz")
    new = study.all[:4].assign(day=[1.0, 200.0, pd.Interval(0, 9), pd.Interval(5, 70)])
    opened = bh.load(tmp_path / "fit.npz")
    pd.testing.assert_frame_equal(opened.predict(new), study.model.predict(new))
    assert opened.summary() == study.model.summary()


def test_means_keep_the_levels_where_the_records_are_too_long(monkeypatch):
    monkeypatch.setattr(_records, "_QUICK", 0)
    study = Study(20, 120, lost=0)
    assert rms(study.gaps(study.all[study.is_out][::4])) < NEAR
    assert rms(study.gaps(study.all.query("day == 0").assign(day=130.0))) < NEAR


def surveys(rng, shared):
    """Eight years of 40 new places, and an index that has no effect."""
    xy = rng.uniform(0, 100, (320, 2))
    year = np.repeat(np.arange(8), 40)
    true = np.exp(-cdist(xy, xy) / 20) + shared * (year[:, None] == year) + 0.16 * np.eye(320)
    y = np.linalg.cholesky(true) @ rng.normal(size=320)
    data = table(xy, year=2010 + year, index=rng.normal(size=8)[year], y=y)
    design = np.column_stack([np.ones(320), data["index"]])
    return data, np.linalg.inv(design.T @ np.linalg.solve(true, design))[1, 1]


def test_a_yearly_index_has_the_standard_error_of_so_few_years(rng):
    ratios = []
    for _ in range(10):
        data, variance = surveys(rng, 1.0)
        model = bh.fit(data, "y", covariates="index", time="year")
        ratios.append(model.estimates.loc["index", "se"] ** 2 / variance)
    # With 6 degrees of freedom in each of 10 fits, an honest ratio is 1 ± 0.18.
    assert np.mean(ratios) == pytest.approx(1, abs=0.45)


def test_what_a_time_shares_shrinks_away_where_the_data_show_none(rng):
    p = bh.fit(surveys(rng, 0.0)[0], "y", time="year").params
    assert p["temporal_variance"] < 0.05 * (p["variance"] + p["lasting_variance"])
