"""Transforms and known errors."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_allclose
from scipy import integrate, special
from scipy.stats import multivariate_normal, norm

import ball_hausdorff as bh

SCALES = {
    "log": (np.log, np.exp, lambda y: 1 / y),
    "sqrt": (np.sqrt, lambda z: np.maximum(z, 0) ** 2, lambda y: 0.5 / np.sqrt(y)),
    "logit": (special.logit, special.expit, lambda y: 1 / (y * (1 - y))),
}


@pytest.fixture
def table(rng):
    found = gpd.GeoDataFrame(geometry=shapely.points(rng.uniform(0, 100, (150, 2))))
    found["z"] = bh.simulate(found, bh.Exponential(25), seed=rng, nugget=0.1)[0]
    return found


def on_scale(table, name):
    return table.assign(y=SCALES[name][1](table["z"] + 4 * (name == "sqrt")))


@pytest.mark.parametrize("name", SCALES)
def test_results_come_back_on_the_users_scale(table, name):
    (forward, inverse, slope), table = SCALES[name], on_scale(table, name)
    train, new = table[5:], table[:5]
    model, by_hand = (
        bh.fit(train, "y", transform=name),
        bh.fit(train.assign(y=forward(train["y"])), "y"),
    )
    jacobian = np.log(slope(train["y"])).sum()
    assert model.log_likelihood == pytest.approx(by_hand.log_likelihood + jacobian)
    # With the parameters held there is no widening, which would keep the mean and not the median.
    held = {"kernel": model.kernel, "nugget": model.params["nugget"]}
    found = bh.fit(train, "y", transform=name, **held).predict(new, above=new["y"])
    normal = bh.fit(train.assign(y=forward(train["y"])), "y", **held).predict(new)
    assert_allclose(
        found[["median", "lower", "upper"]], inverse(normal[["mean", "lower", "upper"]])
    )
    assert_allclose(found["exceedance"], norm.sf(forward(new["y"]), normal["mean"], normal["sd"]))
    mean, sd = normal[["mean", "sd"]].to_numpy().T
    first, second = (
        integrate.quad_vec(lambda z, k=k: inverse(mean + sd * z) ** k * norm.pdf(z), -12, 12)[0]
        for k in (1, 2)
    )
    assert_allclose(found[["mean", "sd"]].T, [first, np.sqrt(second - first**2)], rtol=1e-6)
    draws = model.simulate(new, 10_000, seed=0)
    assert_allclose((draws.mean(axis=0) - first) / found["sd"], 0, atol=0.05)


@pytest.mark.parametrize("neighbors", [None, 30])
@pytest.mark.parametrize("name", SCALES)
def test_an_areas_mean_is_the_mean_on_the_users_scale(table, name, neighbors):
    model = bh.fit(on_scale(table, name), "y", transform=name, neighbors=neighbors)
    for side in (8, 60):
        points = 20 + (np.indices((24, 24)).reshape(2, -1).T + 0.5) * side / 24
        totals = model.simulate(points, 1000, seed=0, target="latent").mean(axis=1)
        box = [shapely.box(20, 20, 20 + side, 20 + side)]
        found = model.predict(box, target="latent").iloc[0]
        expected = model.predict(points, target="latent")["mean"].mean()
        assert found["mean"] == pytest.approx(expected, abs=0.15 * found["sd"])
        assert found["sd"] == pytest.approx(totals.std(), rel=0.2)
        draws = model.simulate(box, 2000, seed=0, target="latent")
        assert draws.mean() == pytest.approx(found["mean"], abs=0.1 * found["sd"])


def test_observed_cells_add_up_under_a_logarithm(rng):
    x, y = np.indices((12, 12)).reshape(2, -1)
    cells = gpd.GeoDataFrame(geometry=shapely.box(x, y, x + 1, y + 1))
    cells["y"] = np.exp(bh.simulate(cells, bh.AveragedMatern(4, 0.5, 2), seed=rng)[0])
    model = bh.fit(cells, "y", transform="log")
    assert_allclose(
        model.predict(cells, target="latent")["mean"].mean(), cells["y"].mean(), rtol=0.03
    )
    assert_allclose(
        model.predict([cells.union_all()], target="latent")["mean"], cells["y"].mean(), rtol=0.03
    )


def test_dry_gauges_give_no_negative_rain_and_a_finite_aic(table):
    rain = table.assign(y=np.maximum(table["z"] - table["z"].median(), 0) ** 2)
    model = bh.fit(rain, "y", transform="sqrt")
    assert (model.predict(rain.translate(1, 1))[["mean", "lower"]] >= 0).all(axis=None)
    assert -np.inf < model.aic < bh.fit(rain, "y").aic


def test_scores_set_one_scale_against_another(table):
    table = on_scale(table, "log")
    scores = bh.compare(table, "y", {"raw": {}, "log": {"transform": "log"}}, folds=3)["crps"]
    assert scores["log", "overall"] < scores["raw", "overall"]
    found = bh.cross_validate(table, "y", transform="log", folds=3).predictions
    mean, sd = np.log(found["median"]), np.log(found["upper"] / found["median"]) / norm.ppf(0.975)
    # The closed form for a lognormal.
    z = (np.log(found["observed"]) - mean) / sd
    exact = found["observed"] * (2 * norm.cdf(z) - 1)
    exact -= 2 * found["mean"] * (norm.cdf(z - sd) + norm.cdf(sd / 2**0.5) - 1)
    assert_allclose(found["crps"], exact, rtol=3e-3)
    assert_allclose(found["rank"], norm.cdf(z), atol=1e-9)


def test_each_source_may_have_its_own_scale(table):
    both = pd.concat(
        [table.assign(y=np.exp(table["z"]), kind="b"), table[::2].assign(y=-table["z"], kind="a")]
    )
    both.geometry = shapely.points(
        both.get_coordinates().to_numpy() + (both[["kind"]] == "a").to_numpy() * 0.5
    )
    plain = {"source": "kind", "kernel": bh.Exponential(), "by_source": ("intercept", "variance")}
    found = bh.fit(both, "y", transform={"b": "log"}, **plain).predict(both)
    by_hand = both.assign(y=np.where(both["kind"] == "b", np.log(np.exp(both["z"])), both["y"]))
    expected = bh.fit(by_hand, "y", **plain).predict(both)["mean"]
    assert_allclose(
        found["median"], np.where(both["kind"] == "b", np.exp(expected), expected), rtol=1e-6
    )


@pytest.mark.parametrize("neighbors", [None, 149])
def test_known_errors_add_to_the_nugget(rng, table, neighbors):
    table["se"] = rng.choice([0, 0.2, 3], len(table))
    table["y"] = table["z"] + table["se"] * rng.normal(size=len(table))
    model = bh.fit(table, "y", error="se", neighbors=neighbors)
    matrix = model.kernel(table, nugget=model.params["nugget"] + table["se"] ** 2)
    exact = multivariate_normal(cov=matrix).logpdf(table["y"] - model.params["intercept"])
    assert model.log_likelihood == pytest.approx(exact)
    with_errors, without = model.predict(table), model.predict(table.geometry)
    assert_allclose(with_errors["sd"] ** 2, without["sd"] ** 2 + table["se"] ** 2)
    errors = [m.predict(table)["mean"] - table["z"] for m in (model, bh.fit(table, "y"))]
    assert errors[0].std() < 0.7 * errors[1].std()
