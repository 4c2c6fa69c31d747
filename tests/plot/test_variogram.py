import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from every_model import OPTIONS, survey
from numpy.testing import assert_allclose

import ball_hausdorff as bh


def curves(ax):
    """By name: the lags, the dots and the line."""
    names, lines = [text.get_text() for text in ax.get_legend().get_texts()], ax.lines
    pairs = zip(names, lines[::2], lines[1::2], strict=True)
    return {name: np.array([*dots.get_data(), line.get_ydata()]) for name, dots, line in pairs}


def scattered(rng, n, crs=None):
    return gpd.GeoDataFrame(geometry=shapely.points(rng.random((n, 2))), crs=crs)


def test_the_variogram_is_that_of_the_definition(rng, ax):
    data, kernel = scattered(rng, 60).assign(y=rng.lognormal(size=60)), bh.Exponential(0.2, 1.5)
    fit = bh.fit(data, "y", kernel=kernel, nugget=0.3, transform="log")
    (i, j), lags = np.triu_indices(60, 1), bh.pairwise(data, condensed=True)
    seen = np.log(data["y"].to_numpy()[i] / data["y"].to_numpy()[j]) ** 2 / 2
    every = np.array([lags, seen, 1.8 - kernel.from_distance(lags)])
    found = curves(bh.plot.variogram(fit, bins=1, ax=ax))["point"]
    assert_allclose(found[:, 0], every[:, lags <= lags.max() / 2].mean(axis=1))
    assert ax.get_ylabel() == "semivariance of log(y)"
    assert ax.get_xlabel() == "distance"


@pytest.mark.parametrize("kind", ["error", "poisson", "large", "binomial"])
def test_the_variogram_takes_off_the_noise_of_errors_and_of_counting(kind, rng, ax):
    data, kernel = scattered(rng, 2000), bh.Exponential(0.03, 0.6)
    field, size = bh.simulate(data, kernel, seed=1, neighbors=15)[0], rng.integers(1, 4, 2000)
    y, options = {
        "error": (field + rng.normal(0, size / 2), {"error": "half"}),
        "poisson": (rng.poisson(size * np.exp(field - 1)), {"family": kind, "offset": "size"}),
        "large": (rng.poisson(20 * np.exp(field)), {"family": "poisson"}),
        "binomial": (
            rng.binomial(size, 1 / (1 + np.exp(-field))),
            {"family": kind, "trials": "size"},
        ),
    }[kind]
    data = data.assign(y=y, size=size, half=size / 2)
    fit = bh.fit(data, "y", kernel=kernel, nugget=0, neighbors=8, **options)
    _, seen, fitted = curves(bh.plot.variogram(fit, bins=5, ax=ax))["point"]
    # The noise itself is from 1 to 2, but for the large counts.
    assert_allclose(seen, fitted, atol=0.15)


@pytest.mark.parametrize("family", ["poisson", "tweedie"])
def test_the_variogram_takes_off_a_familys_own_dispersion(family, rng, ax):
    data = scattered(rng, 2000)
    kernel = bh.Exponential(0.03, 0.3)
    mean = np.exp(bh.simulate(data, kernel, seed=1, neighbors=15)[0])
    if family == "poisson":
        data["y"] = rng.poisson(3 * mean * rng.gamma(2, 1 / 2, 2000))
    else:
        data["y"] = rng.gamma(rng.poisson(2 * np.sqrt(mean)), 3 * np.sqrt(mean))
    fit = bh.fit(data, "y", kernel=kernel, neighbors=8, family=family)
    _, seen, fitted = curves(bh.plot.variogram(fit, bins=5, ax=ax))["point"]
    # Beyond that of counting, the noise is 0.5 or more.
    assert_allclose(seen, fitted, atol=0.25)


@pytest.mark.parametrize("crs", [None, 4326])
def test_the_variogram_splits_by_bearing(crs, rng, ax):
    data = scattered(rng, 300)
    # At 60° north, a degree of longitude is half as long. This is level along 45°.
    data["y"] = data.geometry.x - data.geometry.y
    if crs:
        data.geometry = data.scale(2, 1, origin=(0, 0)).translate(179, 59.5).set_crs(crs)
    fit = bh.fit(data, "y", kernel=bh.Exponential(1, 1), nugget=1)
    found = curves(bh.plot.variogram(fit, directions=4, bins=1, ax=ax))
    levels = {name: values[1, 0] for name, values in found.items()}
    assert list(levels) == ["0°", "45°", "90°", "135°"]
    assert levels["45°"] < 0.1 * levels["135°"]
    assert levels["0°"] == pytest.approx(levels["90°"], rel=0.3)


@pytest.mark.parametrize("unit", [1, 100])
def test_the_cross_variogram_of_sources_that_share_no_place(unit, rng, ax):
    data, is_b = scattered(rng, 900), np.arange(900) % 2 == 1
    field = bh.simulate(data, bh.Exponential(0.05), seed=2, nugget=0.1)[0]
    data = data.assign(y=np.where(is_b, -unit, 1) * field, kind=np.where(is_b, "b", "a"))
    fit = bh.fit(data, "y", source="kind", kernel=bh.Exponential(), neighbors=10)
    lags, seen, fitted = curves(bh.plot.variogram(fit, bins=8, ax=ax))["a × b"]
    assert ax.get_ylabel().startswith("standardised") == (unit > 1)
    assert_allclose(seen, np.exp(-lags / 0.05) - 1, atol=0.25)
    assert_allclose(seen, fitted, atol=0.15)


def test_with_time_the_variogram_holds_the_other_dimension_still(rng, ax):
    places = scattered(rng, 15).assign(own=rng.normal(size=15))
    data = places.merge(pd.DataFrame({"t": np.arange(9)}), how="cross")
    data["y"] = data["own"] / 100 + data["t"]
    fit = bh.fit(data, "y", time="t", kernel=bh.Exponential(0.2, 1), nugget=0.1, by_source=())
    lags, seen, _ = curves(bh.plot.variogram(fit, over="time", ax=ax))["point"]
    assert_allclose([lags, seen], [[1, 2, 3, 4], [0.5, 2, 4.5, 8]])
    ax.clear()
    assert 0 < curves(bh.plot.variogram(fit, ax=ax))["point"][1].max() < 0.01


@pytest.mark.parametrize("name", ["by source", "binomial", "periods", "sum", "blocks"])
def test_every_kind_of_fit_has_a_variogram(name, ax):
    found = curves(bh.plot.variogram(bh.fit(survey(45), **OPTIONS[name]), bins=3, ax=ax))
    assert len(found) == 3
    assert all(values.size and np.isfinite(values).all() for values in found.values())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"over": "time"}, "needs a fit with time="),
        ({"over": "both"}, "'space' or 'time'"),
        ({"sources": ["lake"]}, "must list some of"),
        ({"directions": []}, "bearings in degrees"),
    ],
)
def test_a_variogram_refuses_what_the_fit_cannot_show(options, message, ax):
    fit = bh.fit(survey(20), "value", kernel=bh.Exponential(1e5, 1), nugget=1)
    with pytest.raises(ValueError, match=message):
        bh.plot.variogram(fit, ax=ax, **options)


def test_the_variogram_of_a_true_model_follows_its_curve(rng, ax):
    data = gpd.GeoDataFrame(geometry=shapely.points(rng.random((2500, 2))))
    data["y"] = bh.simulate(data, bh.Exponential(0.02, 2), seed=1, nugget=0.5)[0]
    seen, fitted = bh.plot.variogram(bh.fit(data, "y"), ax=ax).lines
    assert_allclose(seen.get_ydata(), fitted.get_ydata(), rtol=0.1)
