"""Many cells do not drown a few stations."""

from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from scipy.spatial.distance import cdist
from trials import rmse

import ball_hausdorff as bh
from ball_hausdorff.model import Fitted, internals
from ball_hausdorff.solvers import Metric

SIDE = 18
CELLS, KNOWN = SIDE**2, SIDE**2 + 80


def world(seed, shared, of_cells, of_stations):
    """Cells, then stations. Each field is given by its two scales, and its sd."""
    rng, (x, y) = np.random.default_rng(seed), np.indices((SIDE, SIDE)).reshape(2, -1)
    points = rng.uniform(0, SIDE, (380, 2))
    xy, is_cell = np.vstack([np.column_stack([x, y]) + 0.5, points]), np.arange(CELLS + 380) < CELLS
    values = rng.normal(0, 0.15, len(xy))
    for (*scales, sd), rows in [(shared, 1), (of_cells, is_cell), (of_stations, ~is_cell)]:
        root = np.linalg.cholesky(np.exp(-cdist(xy / scales, xy / scales)))
        values += sd * rows * (root @ rng.normal(size=len(xy)))
    shapes = [*shapely.box(x, y, x + 1, y + 1), *shapely.points(points)]
    return gpd.GeoDataFrame({"y": values}, geometry=shapes)


def against_the_stations_alone(table, **options):
    models = bh.fit(table[:KNOWN], "y", **options), bh.fit(table[CELLS:KNOWN], "y")
    fused, alone = (rmse(m.predict(table[KNOWN:])["mean"], table["y"][KNOWN:]) for m in models)
    return fused / alone, models[0]


@pytest.mark.parametrize("neighbors", [None, 30])
def test_a_satellites_stripes_stay_its_own(neighbors):
    worlds = [world(seed, (8, 8, 1), (1, 12, 1), (4, 4, 1)) for seed in range(4)]
    ratios, models = zip(
        *(against_the_stations_alone(t, neighbors=neighbors) for t in worlds), strict=True
    )
    assert np.mean(ratios) < 1.01
    for model in models:
        # The truth is 12 in one of the cells' two fields, and none in the stations' own.
        assert model.params.filter(like="anisotropy").max() > 3
        assert "own_anisotropy[point]" not in model.params


def test_the_shared_field_is_the_one_that_the_stations_see(real_map):
    """The cells hold a broad field and a fine one. Only the broad one follows the stations."""
    params = bh.fit(real_map("pm25_us"), "pm25").params
    assert params["scale"] > params["own_scale[area]"]


def test_neighbours_in_time_follow_the_field_that_changes():
    days = [world(day, (9, 9, 1), (1, 1, 0.1), (4, 4, 0.1))[300:340] for day in range(5)]
    table = pd.concat([t.assign(day=day) for day, t in enumerate(days)])
    solution = internals(bh.fit(table, "y", time="day")).solution
    quick, slow = {"scale": 9, "time_scale": 1}, {"scale": 0.1, "time_scale": 1e4}
    for shared, own in [(quick, slow), (slow, quick)]:
        values = {f"own_{k}[{s}]": v for k, v in own.items() for s in ("area", "point")}
        covariance = solution.estimate.covariance.with_values(shared | values)
        assert Metric.under(covariance, solution.observations.sites).speed == 9


@pytest.mark.parametrize("options", [{}, {"time": "day"}], ids=str)
@pytest.mark.parametrize("crs", [None, 4326])
def test_small_areas_that_share_neighbours_agree_with_the_dense_solver(rng, crs, options):
    table = world(0, (9, 3, 1), (1, 1, 0.2), (4, 4, 0.2)).set_crs(crs)
    table["day"] = rng.integers(0, 3, len(table))
    x, y, width, height = rng.uniform(0.3, [[14], [14], [4], [4]], (4, 60))
    new = gpd.GeoDataFrame(
        {"day": [1] * 60}, geometry=shapely.box(x, y, x + width, y + height), crs=crs
    )
    model = bh.fit(table, "y", neighbors=30, **options)
    local = model.predict(new, source="point", target="latent")
    own = internals(model)
    dense = bh.Fit(Fitted(own.model, own.training, replace(own.solution, neighbors=None)))
    exact = dense.predict(new, source="point", target="latent")
    # Exact kriging is a projection, so the expected squared gap is the variance that is added.
    gaps = (local["mean"] - exact["mean"]) / exact["sd"]
    added = (local["sd"] / exact["sd"]) ** 2 - 1
    # Sixty overlapping boxes are worth some ten draws, which pass thrice that one time in 1,000.
    assert 0 < np.mean(gaps**2) < 3 * added.mean()
    assert local["sd"].to_numpy() == pytest.approx(exact["sd"], rel=0.12)


def test_a_small_fusions_sd_has_no_seams():
    model = bh.fit(world(1, (8, 8, 1), (3, 3, 0.5), (4, 4, 1))[CELLS - 150 : CELLS + 15], "y")
    line = shapely.points(np.linspace(-3, SIDE + 3, 3000), -2)
    sd = model.predict(line, target="latent")["sd"]
    assert np.abs(np.diff(np.log(sd))).max() < 0.002
