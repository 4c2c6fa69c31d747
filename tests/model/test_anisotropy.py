"""The default takes a direction only from evidence that many places supply."""

import geopandas as gpd
import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

import ball_hausdorff as bh


def field(rng, xy, scale):
    return np.linalg.cholesky(np.exp(-cdist(xy, xy) / scale)) @ rng.normal(size=len(xy))


def table(xy, **columns):
    return gpd.GeoDataFrame(columns, geometry=shapely.points(xy))


def ratios(model):
    return model.params.filter(like="anisotropy")


@pytest.mark.parametrize("seed", range(3))
def test_station_days_are_not_places(seed):
    rng = np.random.default_rng(seed)
    xy = rng.uniform(0, 100, (20, 2))
    day = np.repeat(np.arange(60), 20)
    y = field(rng, np.arange(60)[:, None], 5)[day] + np.tile(field(rng, xy, 15), 60)
    data = table(np.tile(xy, (60, 1)), y=y + rng.normal(0, 0.2, len(y)), day=day)
    assert ratios(bh.fit(data, "y", time="day")).empty


def test_two_huge_values_in_a_line_give_no_direction(rng):
    xy = np.vstack([[[50, 40], [50, 44]], rng.uniform(0, 100, (300, 2))])
    y = field(rng, xy, 15)
    y[:2] = 100
    assert ratios(bh.fit(table(xy, y=y), "y")).empty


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
