"""What lasts at a place and what a whole time shares, against exact kriging."""

from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shapely
from networks import Study, network, rms, surveys, table
from numpy.testing import assert_allclose
from scipy import stats

import ball_hausdorff as bh
from ball_hausdorff.solvers import _records

#: The RMS gap to exact kriging, in its sds, that adds 1% to a prediction's error.
NEAR = 0.15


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
    for start in (0, study.days - 8, study.days + 5):
        assert rms(study.period_gaps(stations, start, start + 10)) < NEAR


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


@pytest.mark.parametrize(("stations", "days"), [(20, 120), (150, 20)])
def test_means_keep_the_levels_where_the_records_are_too_long(monkeypatch, stations, days):
    monkeypatch.setattr(_records, "_QUICK", 0)
    study = Study(stations, days, lost=0.1)
    assert rms(study.gaps(study.all[study.is_lost])) < NEAR
    assert rms(study.gaps(study.all[study.is_out])) < NEAR
    assert rms(study.gaps(study.all.query("day == 0").assign(day=days + 10.0))) < NEAR


def exactly(model, new):
    """The prediction with the same estimates, from one solve of all the rows."""
    fitted = copy(model._fitted)
    fitted.solution = replace(fitted.solution, neighbors=None, uncertainty=None)
    fitted.model = replace(fitted.model, neighbors=None)
    return bh.Fit(fitted).predict(new, target="latent")


@pytest.mark.parametrize("kind", ["cells", "counts"])
def test_fusions_and_families_are_near_exact_kriging(monkeypatch, rng, kind):
    data = network(50, 30)
    is_station = data["station"] < 20
    options = {"family": "poisson"} if kind == "counts" else {}
    if kind == "counts":
        data["y"] = rng.poisson(5 * np.exp(0.3 * data["y"]))
    else:
        data.geometry = data.geometry.where(is_station, shapely.envelope(data.buffer(2).array))
    is_out = is_station & (data["station"] % 4 == 0) & (data["day"] >= 18)
    model = bh.fit(data[~is_out], "y", time="day", **options)
    new = pd.concat(
        [data[is_out], data[:20].assign(day=40.0), table(rng.random((20, 2)) * 100, day=9.0)]
    )
    exact = exactly(model, new)
    for quick in (np.inf, 0):
        monkeypatch.setattr(_records, "_QUICK", quick)
        found = bh.Fit(copy(model._fitted)).predict(new, target="latent")
        assert rms((found["mean"] - exact["mean"]) / exact["sd"]) < NEAR
    # Tiles are no single solve, so the last comparison was not of a thing with itself.
    assert not np.allclose(found["mean"], exact["mean"])


def test_each_source_has_its_own_good_years(rng):
    parts = [surveys(rng, shared)[0].assign(kind=kind) for kind, shared in (("a", 2.0), ("b", 0.0))]
    found = bh.fit(pd.concat(parts), "y", source="kind", time="year").params
    assert found["temporal_variance[a]"] > 10 * found["temporal_variance[b]"]


def test_what_a_day_shares_does_not_take_the_regional_weather(real_map):
    """Without this station, neighbours that are all at one place lead to a far lower peak."""
    data = real_map("pm10_germany_2005")
    data = data[pd.factorize(data["station"])[0] != 5]
    found, held = (
        bh.fit(data, "pm10", time="date", kernel=bh.AveragedMatern(scale, 0.5)).log_likelihood
        for scale in (None, 250e3)
    )
    # Fits with different neighbours differ by about a hundredth for each row.
    assert found > held - 0.02 * len(data)


def test_a_yearly_index_has_the_interval_of_so_few_years(rng):
    ratios = []
    for _ in range(10):
        data, variance = surveys(rng, 1.0)
        model = bh.fit(data, "y", covariates="index", time="year")
        ratios.append((1.96 * model.estimates.loc["index", "se"]) ** 2 / variance)
    # With 6 degrees of freedom in each of 10 fits, an honest ratio is 1 ± 0.18.
    assert np.mean(ratios) / stats.t.ppf(0.975, 6) ** 2 == pytest.approx(1, abs=0.45)


@pytest.mark.parametrize("rows", [8, 30])
def test_a_slope_in_pure_noise_has_students_interval(rng, rows):
    data = table(rng.uniform(0, 100, (rows, 2)), x=rng.normal(size=rows), y=rng.normal(size=rows))
    model = bh.fit(data, "y", covariates="x", kernel=bh.AveragedMatern(1, 0.5, 1e-9))
    expected = stats.t.ppf(0.975, rows - 2) * stats.linregress(data["x"], data["y"]).stderr
    # The nugget's prior moves its logarithm by up to a tenth. Normal intervals are 20% short at 8.
    assert 1.96 * model.estimates.loc["x", "se"] == pytest.approx(expected, rel=0.8 / rows)
    assert model.coefficient_covariance.loc["x", "x"] ** 0.5 == pytest.approx(
        model.estimates.loc["x", "se"]
    )


def test_what_a_time_shares_shrinks_away_where_the_data_show_none(rng):
    p = bh.fit(surveys(rng, 0.0)[0], "y", time="year").params
    assert p["temporal_variance"] < 0.05 * (p["variance"] + p["lasting_variance"])
