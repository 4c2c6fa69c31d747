"""The default takes a direction where many places show one, and nowhere else."""

from functools import partial

import geopandas as gpd
import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

import ball_hausdorff as bh
from ball_hausdorff.solvers import _search


def field(rng, xy, scale):
    return np.linalg.cholesky(np.exp(-cdist(xy, xy) / scale)) @ rng.normal(size=len(xy))


def table(xy, **columns):
    return gpd.GeoDataFrame(columns, geometry=shapely.points(xy))


def ratios(model):
    return model.params.filter(like="anisotropy")


def station_days(seed):
    rng = np.random.default_rng(seed)
    xy = rng.uniform(0, 100, (20, 2))
    day = np.repeat(np.arange(60), 20)
    y = field(rng, np.arange(60)[:, None], 5)[day] + np.tile(field(rng, xy, 15), 60)
    return table(np.tile(xy, (60, 1)), y=y + rng.normal(0, 0.2, len(y)), day=day)


@pytest.mark.parametrize("seed", range(3))
def test_station_days_are_not_places(seed):
    assert ratios(bh.fit(station_days(seed), "y", time="day")).empty


def two_stations_alike():
    """Two of 12 stations share a local source each day, which the model lacks."""
    rng = np.random.default_rng(0)
    xy = np.vstack([[[50, 30], [50, 70]], rng.uniform(0, 100, (10, 2))])
    y = np.array([field(rng, xy, 30) for _ in range(100)]) + field(rng, xy, 15)
    y[:, :2] += rng.normal(0, 1.5, (100, 1))
    day = np.repeat(np.arange(100), 12)
    return bh.fit(table(np.tile(xy, (100, 1)), y=y.ravel(), day=day), "y", time="day")


def two_huge_values(seed):
    rng = np.random.default_rng(seed)
    xy = np.vstack([[[50, 40], [50, 42]], rng.uniform(0, 100, (300, 2))])
    y = field(rng, xy, 15)
    y[:2] = 100
    return bh.fit(table(xy, y=y), "y")


@pytest.mark.filterwarnings("ignore:the response")
@pytest.mark.parametrize(
    "fit", [two_stations_alike, *(partial(two_huge_values, s) for s in range(3))]
)
def test_a_few_places_give_a_direction_only_if_every_row_counts(fit, monkeypatch):
    assert ratios(fit()).empty
    monkeypatch.setattr(_search, "evidence_weights", lambda c, *_: np.ones(len(c.directions)))
    assert not ratios(fit()).empty


@pytest.mark.filterwarnings("ignore:the response")
@pytest.mark.parametrize("seed", range(4))
def test_two_huge_values_in_a_line_give_no_direction(seed):
    rng = np.random.default_rng(seed)
    xy = np.vstack([[[50, 40], [50, 44]], rng.uniform(0, 100, (300, 2))])
    y = field(rng, xy, 15)
    y[:2] = 100
    assert ratios(bh.fit(table(xy, y=y), "y")).empty


def road(seed, bearing):
    """Six lanes of samples, where the range is 50 times longer along the road than across it."""
    rng = np.random.default_rng(seed)
    along, across = np.meshgrid(np.arange(0, 3600, 140.0), [0, 10, 20, 40, 50, 60])
    xy = np.column_stack([along.ravel(), across.ravel()])
    y = field(rng, xy / [1200, 24], 1) + rng.normal(0, 0.25, len(xy))
    sin, cos = np.sin(np.radians(bearing)), np.cos(np.radians(bearing))
    return table(xy @ [[sin, cos], [cos, -sin]], y=y)


@pytest.mark.parametrize(("seed", "bearing"), enumerate([20, 90, 135]))
def test_a_direction_along_a_road_is_found(seed, bearing):
    found = bh.fit(road(seed, bearing), "y").estimates
    ratio, error = found.loc["anisotropy", ["estimate", "se"]]
    assert abs(np.log(ratio / 50)) < 3 * error / ratio
    assert abs(found.loc["angle", "estimate"] - bearing) < 3 * found.loc["angle", "se"]


def test_the_score_at_isotropy_would_miss_the_road(monkeypatch):
    monkeypatch.setattr(_search, "_ODDS", np.inf)
    assert ratios(bh.fit(road(0, 20), "y")).empty


def test_neighbours_follow_the_direction_that_is_found():
    exact, near = (bh.fit(road(0, 20), "y", neighbors=count) for count in (None, 10))
    # A gap below 1 is too small for any test of one model against another.
    assert near.log_likelihood == pytest.approx(exact.log_likelihood, abs=1)


def test_isotropic_fields_seldom_get_a_direction(rng):
    found = 0
    for _ in range(40):
        xy = rng.uniform(0, 100, (100, 2))
        y = field(rng, xy, 20) + rng.normal(0, 0.25, 100)
        found += not ratios(bh.fit(table(xy, y=y), "y")).empty
    # At a rate of 3%, more than 4 of 40 has a chance below 1%.
    assert found <= 4


@pytest.mark.filterwarnings("ignore:predicted from the others")
def test_a_direction_that_stretches_for_ever_is_given_up():
    x, y = np.indices((8, 8)).reshape(2, -1)
    cells = gpd.GeoDataFrame({"y": 30 * (x > 3), "n": 30}, geometry=shapely.box(x, y, x + 1, y + 1))
    assert bh.fit(cells, "y", family="binomial", trials="n").converged


def test_the_ratio_leaves_1_without_a_jump(rng):
    xy = rng.uniform(0, 100, (150, 2))
    y = field(rng, xy, 15)

    def log_ratio(log_stretch):
        model = bh.fit(table(xy * [np.exp(log_stretch), 1], y=y), "y")
        return np.log(model.params.get("anisotropy", 1))

    low, high = 0.0, 2.0
    for _ in range(10):
        middle = (low + high) / 2
        low, high = (low, middle) if log_ratio(middle) > 0 else (middle, high)
    assert log_ratio(low) == 0
    # A rule that took or left the whole estimate would jump to about `high`.
    assert 0 < log_ratio(high) < high / 10


def test_a_free_direction_is_the_maximum_that_scipy_finds(rng):
    xy = rng.uniform(0, 100, (120, 2))
    y = field(rng, xy @ [[1, 0.3], [-1, 0.3]], 15)
    kernel = bh.Exponential(20, 1, anisotropy=None, angle=None)
    model = bh.fit(table(xy, y=y), "y", kernel=kernel, nugget=0.01, by_source=())

    def covariance(ratio, angle):
        return kernel.replace(anisotropy=ratio, angle=angle)(xy, nugget=0.01)

    def loss(values):
        intercept, ratio, angle = values
        return -multivariate_normal(cov=covariance(ratio, angle)).logpdf(y - intercept)

    found = model.estimates.loc[["intercept", "anisotropy", "angle"]]
    best = optimize.minimize(loss, [0, 2, 45], method="Nelder-Mead", tol=1e-6)
    assert model.log_likelihood == pytest.approx(-best.fun, abs=1e-4)
    # The dense solver's information, by finite differences in the ratio and the angle themselves.
    intercept, *direction = found["estimate"]
    inverse = np.linalg.inv(covariance(*direction))
    slopes = [covariance(*direction + h) - covariance(*direction - h) for h in 1e-5 * np.eye(2)]
    effects = np.array(slopes) / 2e-5 @ inverse @ (y - intercept)
    errors = np.sqrt(np.linalg.inv(effects @ inverse @ effects.T / 2).diagonal())
    assert_allclose(found["se"][1:], errors, rtol=1e-5)
