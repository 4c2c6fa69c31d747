"""The radius weight on lon/lat cells, whose radii drift with latitude."""

import geopandas as gpd
import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal

import ball_hausdorff as bh
from ball_hausdorff._base import Job
from ball_hausdorff.model._sizes import levelled


def readings(rng, across, stations, shared=1.0):
    """0.1° cells and stations, correlated by ``shared``. The field changes fastest northwards."""
    corners = np.indices((across, across)).reshape(2, -1).T / 10 + [0, 50]
    sites = rng.uniform(corners[0], corners[-1], (stations, 2))
    places = np.vstack([corners + 0.05, sites]) * [0.3, 1]
    balls = bh.Balls(places, (np.arange(len(places)) < len(corners)) * -0.5 * np.log(shared))
    values = bh.simulate(balls, bh.Exponential(0.5), seed=rng, nugget=0.02)[0]
    shapes = np.append(shapely.box(*corners.T, *(corners + 0.1).T), shapely.points(sites))
    return gpd.GeoDataFrame({"y": values}, geometry=shapes, crs=4326)


@pytest.mark.parametrize("crs", [4326, 3035])
def test_cells_alone_predict_points(rng, crs):
    table = readings(rng, 20, 50).to_crs(crs)
    model = bh.fit(table[:400], "y")
    assert model.estimates.loc["radius_weight", "note"].startswith("held fixed")
    errors = model.predict(table[400:])["mean"] - table["y"][400:]
    assert errors.std() < 0.5 * table["y"].std()


def test_a_grid_from_the_equator_to_the_pole_has_no_change_of_size(rng):
    x, y = np.mgrid[0:20:5, 0:90:5].reshape(2, -1)
    table = gpd.GeoDataFrame(geometry=shapely.box(x, y, x + 5, y + 5), crs=4326)
    table["y"] = np.sin(y / 9) + rng.normal(0, 0.1, len(y))
    assert bh.fit(table, "y").params["radius_weight"] == 1


@pytest.mark.parametrize(("across", "stations", "neighbors"), [(25, 45, None), (50, 20, 15)])
def test_the_weight_is_that_of_cells_with_one_radius(rng, across, stations, neighbors):
    table = readings(rng, across, stations, shared=0.5)
    table = table.to_crs(3035).assign(kind=table.geom_type)
    found = bh.balls(table)
    radii = np.where(found.has_area, np.median(found.radii[found.has_area]), 0)
    centres = shapely.points(found.centers)
    discs = np.where(found.has_area, shapely.buffer(centres, radii), centres)
    model, even = (
        bh.fit(t, "y", source="kind", neighbors=neighbors)
        for t in (table, table.set_geometry(discs))
    )
    assert model.converged
    # Left to exploit the drift, it passes 1,000 on the larger grid.
    assert 1 < model.params["radius_weight"] < 30
    ours, theirs = (m.estimates.loc["radius_weight"].iloc[:2].astype(float) for m in (model, even))
    assert_allclose(ours, theirs, rtol=0.01)
    assert model.aic == pytest.approx(2 * (len(model.params) - model.log_likelihood))


def test_the_likelihood_is_that_of_the_true_radii(rng):
    table = readings(rng, 12, 30, shared=0.5)
    model = bh.fit(table, "y", by_source=())
    residuals, nugget = table["y"] - model.params["intercept"], model.params["nugget"]
    expected = bh.log_likelihood(table, residuals, model.kernel, nugget=nugget)
    assert model.log_likelihood == pytest.approx(expected, rel=1e-10)


def test_only_grids_are_levelled(rng):
    x, y = np.indices((10, 10)).reshape(2, -1)
    centres, kernel = np.column_stack([x, y]), bh.Exponential(radius_weight=None)

    def level(radii, times=1):
        balls = bh.Balls(np.tile(centres, (times, 1)), np.tile(radii, times))
        return levelled(kernel, balls, Job()).radii[:100]

    two_grids = np.where(x < 5, 1, 3) * (1 + y / 100)
    two_grids[[0, 1]] = 0, 0.4
    assert len(np.unique(level(two_grids))) == 4
    scattered = rng.uniform(1, 1.4, 100)
    assert_array_equal(level(scattered), scattered)
    assert_array_equal(level(scattered, times=10), scattered)
    widening = 1.047 ** (y + x / 10)
    assert_array_equal(level(widening), widening)


def test_los_angeles_cells_alone_give_more_than_their_mean(real_map):
    data = real_map("pm25_la")
    cells, stations = data[data.area > 0], data[data.area == 0]
    assert bh.fit(cells, "pm25").predict(stations)["mean"].std() > 0.5 * cells["pm25"].std()


def test_the_western_us_gets_californias_weight(real_map):
    us, state = (bh.fit(real_map(name), "pm25").params for name in ("pm25_us", "pm25_california"))
    assert us["radius_weight"] == pytest.approx(state["radius_weight"], rel=0.5)
