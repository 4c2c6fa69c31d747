"""Tiled kriging, against exact kriging at the same parameters.

A local predictor is linear and unbiased, so where its mean is g sds from the exact one (RMS), its
sd is √(1 + g²) times as large. ``GAP`` is the accuracy that the manual states.
"""

import multiprocessing
import pickle
import threading
import time
from dataclasses import replace

import geopandas as gpd
import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import ball_hausdorff as bh
from ball_hausdorff._base import Job
from ball_hausdorff.covariance import Parts, Sites
from ball_hausdorff.model import internals
from ball_hausdorff.solvers._widening import Widening

GAP = 0.08
KNOWN = {"kernel": bh.AveragedMatern(25, 0.5, 1), "nugget": 0.04}


def observed(rng, xy, distances=None):
    """Readings of an exponential field, drawn without the library."""
    distances = cdist(xy, xy) if distances is None else distances
    root = np.linalg.cholesky(np.exp(-distances / 25) + 0.04 * np.eye(len(xy)))
    return gpd.GeoDataFrame({"y": root @ rng.normal(size=len(xy))}, geometry=shapely.points(xy))


def clusters(rng):
    return (rng.uniform(5, 95, (10, 1, 2)) + rng.normal(0, 1.5, (10, 70, 2))).reshape(-1, 2)


def lattice(side):
    return 100 / side * (np.indices((side, side)).reshape(2, -1).T + 0.5)


def assert_nearly_exact(table, new, **options):
    local, exact = (
        bh.fit(table, "y", neighbors=neighbors, **options).predict(new, target="latent")
        for neighbors in (30, None)
    )
    gaps = (local["mean"] - exact["mean"]) / exact["sd"]
    assert 0 < np.sqrt(np.mean(gaps**2)) < GAP
    assert np.mean(local["sd"] / exact["sd"]) == pytest.approx(1, abs=GAP**2)


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    return bh.fit(observed(rng, rng.uniform(0, 100, (600, 2))), "y")


@pytest.mark.parametrize("layout", ["clusters", "line", "outlier", "just tiled"])
def test_the_map_is_nearly_exact(rng, layout):
    xy = clusters(rng) if layout == "clusters" else rng.uniform(0, 100, (700, 2))
    new = lattice(30)
    if layout == "line":
        xy[:, 1] = new[:, 1] = 50
    if layout == "outlier":
        xy[0] = 1e7
    assert_nearly_exact(observed(rng, xy[:449] if layout == "just tiled" else xy), new, **KNOWN)


@pytest.mark.parametrize("space", [bh.Manhattan(), bh.Torus((100, 100), norm=1)], ids=repr)
def test_the_map_is_nearly_exact_in_other_spaces(rng, space):
    xy = rng.uniform(0, 100, (500, 2))
    gaps = np.abs(xy[:, None] - xy)
    if isinstance(space, bh.Torus):
        gaps = np.minimum(gaps, 100 - gaps)
    table = observed(rng, xy, gaps.sum(axis=2))
    # Under L1 the field is smooth along diagonals and screens little, so its range is kept short.
    options = {"kernel": bh.Exponential(5, 1), "nugget": 0.5, "space": space}
    assert_nearly_exact(table, lattice(25), **options)


def test_the_map_is_nearly_exact_over_the_whole_globe(rng):
    vectors = rng.normal(size=(1200, 3))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    xy = np.degrees([np.arctan2(vectors[:, 1], vectors[:, 0]), np.arcsin(vectors[:, 2])]).T
    table = observed(rng, xy[:700], 50 * cdist(vectors[:700], vectors[:700])).set_crs(4326)
    new = gpd.GeoSeries(shapely.points([*xy[700:], (180, 0), (0, 90)]), crs=4326)
    assert_nearly_exact(table, new, kernel=bh.AveragedMatern(3.2e6, 0.5, 1), nugget=0.04)


def test_areas_of_any_size_are_nearly_exact(rng):
    low, sides = rng.uniform(0, 50, (200, 2)), np.geomspace(1, 50, 200)[:, None]
    boxes = shapely.box(*low.T, *(low + sides).T)
    table = observed(rng, rng.uniform(0, 100, (700, 2)))
    assert_nearly_exact(table, boxes, **KNOWN)


def test_more_sites_than_a_tile_holds_may_share_a_centre(rng):
    table = observed(rng, rng.uniform(0, 100, (500, 2)))
    table.loc[:99, "geometry"] = shapely.buffer(shapely.Point(50, 50), np.linspace(0.1, 0.2, 100))
    found = bh.fit(table, "y", by_source=(), **KNOWN).predict([[50, 50], [1e200, 0]])
    assert found["mean"][0] == pytest.approx(table["y"][:100].mean(), abs=found["sd"][0])
    assert found["sd"][1] > 1


def test_clustered_sites_give_a_map_without_cliffs(rng):
    lines = [(x, y) for y in (50, 75) for x in np.linspace(0, 100, 2001)]
    found = bh.fit(observed(rng, clusters(rng)), "y").predict(np.array(lines), target="latent")
    means, sds = (found[name].to_numpy().reshape(2, -1) for name in ("mean", "sd"))
    # Between points 0.05 apart, away from the data.
    for values in (means, sds):
        assert (np.abs(np.diff(values)) / sds[:, 1:])[sds[:, 1:] > 0.5].max() < GAP


def test_a_result_depends_on_neither_its_company_nor_the_threads(rng, model):
    points = shapely.points(rng.uniform(-20, 120, (300, 2)))
    new = [*points, *shapely.buffer(points[:40], np.geomspace(0.1, 40, 40))]
    together = model.predict(new, workers=3)[["mean", "sd"]]
    assert_array_equal(model.predict(new, workers=1)[["mean", "sd"]], together)
    for row in (0, 300, 320, 339):
        alone = model.predict(new[row : row + 1])[["mean", "sd"]]
        assert_allclose(alone.iloc[0], together.iloc[row], rtol=1e-10)


def test_a_grid_has_the_same_tiles_in_any_unit(rng):
    table, new = observed(rng, lattice(25)), rng.uniform(0, 100, (200, 2))
    found = []
    for unit in (1, 0.3048):
        scaled = table.set_geometry(table.scale(unit, unit, origin=(0, 0)))
        kernel = bh.AveragedMatern(25 * unit, 0.5, 1)
        found.append(bh.fit(scaled, "y", kernel=kernel, nugget=0.04).predict(unit * new)["mean"])
    assert_allclose(*found, atol=1e-7)


@pytest.mark.parametrize("is_latent", [False, True])
def test_the_curve_follows_the_widening_of_each_target(rng, is_latent):
    solution = internals(bh.fit(observed(rng, rng.uniform(0, 100, (40, 2))), "y")).solution
    widening = Widening(solution.observations, solution.uncertainty, Job())
    points = Sites(bh.Euclidean(), Parts(lattice(30), np.zeros(900)), np.zeros(900, np.int32))
    points, ones = replace(points, is_latent=is_latent), np.ones((900, 1))
    variances, direct = widening.direct(points, ones, Job())
    errors = np.log(widening.of(points, ones, variances, Job()) / direct) / 2
    # An sd that is 5% out moves the coverage of a 95% interval by about one point.
    assert np.sqrt(np.mean(errors**2)) < 0.05
    assert abs(errors.mean()) < 0.2 * np.log(direct).mean() / 2


def test_the_sd_has_no_step_as_a_cell_grows(rng):
    model = bh.fit(observed(rng, rng.uniform(0, 100, (20, 2))), "y")
    half = np.geomspace(1, 8, 300)
    sds = model.predict(shapely.box(50 - half, 50 - half, 50 + half, 50 + half), target="latent")
    # An sd changes no faster than the size does.
    assert np.abs(np.diff(np.log(sds["sd"]))).max() < np.log(half[1] / half[0])


def test_draws_of_a_wide_target_have_its_sd(model):
    new = [shapely.box(5, 5, 95, 60), shapely.box(40, 40, 42, 42)]
    draws = model.simulate(new, 4000, seed=0, target="latent")
    # Four standard errors of the sd of so many.
    assert_allclose(draws.std(axis=0), model.predict(new, target="latent")["sd"], rtol=0.045)


def test_draws_on_more_targets_than_a_dense_matrix_holds(rng):
    model, new = bh.fit(observed(rng, rng.uniform(0, 100, (50, 2))), "y"), lattice(250)
    draws, found = model.simulate(new, 40, seed=0), model.predict(new)
    assert np.mean(draws.std(axis=0, ddof=1) / found["sd"]) == pytest.approx(1, abs=0.05)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_child_forked_while_a_thread_factorises_does_not_hang(rng):
    table = observed(rng, rng.uniform(0, 100, (700, 2)))
    saved = pickle.dumps(bh.fit(table, "y", neighbors=None, **KNOWN))
    latest, done = [pickle.loads(saved)], threading.Event()

    def serve():
        while not done.is_set():
            latest[0] = pickle.loads(saved)
            latest[0].predict([[1, 1]])

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        for _ in range(10):
            time.sleep(0.02)
            fork = multiprocessing.get_context("fork")
            child = fork.Process(target=lambda: latest[0].predict([[1, 1]]), daemon=True)
            child.start()
            child.join(30)
            assert child.exitcode == 0
    finally:
        done.set()
        thread.join()


def test_a_hole_in_a_smooth_field_is_near_exact_kriging(rng):
    xy = rng.uniform(0, 100, (2000, 2))
    xy = xy[np.hypot(*(xy - 50).T) > 25]
    kernel = bh.AveragedMatern(10, 2.5, 1)
    y = np.linalg.cholesky(kernel(xy, nugget=0.01)) @ rng.normal(size=len(xy))
    data = gpd.GeoDataFrame({"y": y}, geometry=shapely.points(xy))
    inside = shapely.points(rng.uniform(32, 68, (200, 2)))
    found, exact = (
        bh.fit(data, "y", kernel=kernel, nugget=0.01, neighbors=count).predict(inside)
        for count in (30, None)
    )
    # That adds 1% to the error of a prediction.
    assert np.sqrt((((found["mean"] - exact["mean"]) / exact["sd"]) ** 2).mean()) < 0.15
