"""A cluster may hand a worker arrays that start at any byte."""

import pickle

import cloudpickle
import dask
import dask_geopandas
import geopandas as gpd
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from zoo import mixed

import ball_hausdorff as bh


def shifted(value):
    buffers = []
    data = cloudpickle.dumps(value, 5, buffer_callback=buffers.append)
    return pickle.loads(data, buffers=[memoryview(b"." + bytes(b.raw()))[1:] for b in buffers])


def computed(lazy):
    with dask.config.set(scheduler="synchronous"):
        return shifted(lazy).compute()


@pytest.fixture
def table(rng):
    found = gpd.GeoDataFrame({"x": rng.normal(size=40)}, geometry=list(mixed(rng, 40, 10)))
    return found.assign(y=rng.poisson(9, 40))


@pytest.mark.parametrize("kernel", [bh.Matern(3, 1.3), bh.BlockAverage(bh.Exponential(3))])
def test_a_covariance(table, rng, kernel):
    sd = rng.uniform(1, 2, len(table))
    lazy = bh.dask.covariance(kernel, table, sd=sd, chunks=16)
    assert_allclose(computed(lazy), kernel(table) * np.outer(sd, sd), rtol=1e-12)


@pytest.mark.parametrize("options", [{}, {"neighbors": 10}, {"neighbors": 10, "family": "poisson"}])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_prediction(table, options):
    fit = bh.fit(table, "y", covariates="x", **options)
    lazy = bh.dask.predict(fit, dask_geopandas.from_geopandas(table, npartitions=2))
    assert_allclose(computed(lazy)["mean"], fit.predict(table)["mean"], rtol=1e-9)
    assert_allclose(shifted(fit).predict(table)["mean"], fit.predict(table)["mean"], rtol=1e-9)


def test_balls_and_their_strided_views(table):
    balls = bh.balls(table)
    expected = bh.pairwise(balls)
    assert not shifted(balls).centers.flags.aligned
    assert_array_equal(bh.pairwise(shifted(balls)), expected)
    assert_array_equal(bh.pairwise(balls[::-3]), expected[::-3, ::-3])
    found, _ = bh.NeighborIndex(shifted(balls)).query(balls[::-3], k=2)
    assert_array_equal(found, np.sort(expected[::-3])[:, :2])
