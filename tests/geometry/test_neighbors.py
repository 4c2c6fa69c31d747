import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from zoo import SPACES, mixed

import ball_hausdorff as bh
from ball_hausdorff._base import Job
from ball_hausdorff.covariance import Sites
from ball_hausdorff.model._likelihood import neighbor_graph


def assert_exact(x, y, k):
    matrix, index = bh.pairwise(y, x), bh.NeighborIndex(x)
    order = np.argsort(matrix, axis=1, kind="stable")
    distances, indices = index.query(y, k)
    assert_array_equal(indices, order[:, :k])
    assert_array_equal(distances, np.take_along_axis(matrix, indices, 1))
    reach = distances[:, -1]
    for row, found in enumerate(zip(*index.query_radius(y, reach), strict=True)):
        inside = order[row, : (matrix[row] <= reach[row]).sum()]
        assert_array_equal(found, [matrix[row, inside], inside])


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize(("n", "k"), [(1, 1), (33, 33), (900, 1), (900, 12)])
def test_queries_match_the_sorted_matrix(rng, space, n, k):
    assert_exact(*(bh.balls(mixed(rng, size), space=space) for size in (n, 80)), k)


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("unit", [1, 1e-7, 1e-170])
def test_ties_go_to_the_earlier_row(rng, space, unit):
    grid = bh.Balls(
        rng.integers(0, 9, (700, 2)) * unit, rng.integers(0, 2, 700) * unit, space=space
    )
    assert_exact(grid, grid[:100], 15)


def test_higher_dimensions_and_far_queries(rng):
    assert_exact(bh.balls(rng.normal(size=(500, 3, 6))), bh.balls(rng.normal(size=(40, 6))), 5)
    here = bh.balls(rng.random((500, 2)), space=bh.Sphere())
    assert_exact(here, bh.balls(rng.random((40, 2)) + np.array([180, -1]), space=bh.Sphere()), 5)


def test_an_index_survives_pickling_and_empty_queries(rng):
    index = bh.NeighborIndex(rng.random((50, 2)))
    before = index.query([[0, 0]], 3)
    assert_array_equal(pickle.loads(pickle.dumps(index)).query([[0, 0]], 3), before)
    assert index.query([], 2)[0].shape == (0, 2)
    assert index.query_radius([], 1) == ([], [])
    assert bh.NeighborIndex([]).query_radius([[0, 0]], 1)[1][0].size == 0
    with pytest.raises(ValueError, match="only 50 rows"):
        index.query([[0, 0]], 51)


@pytest.mark.parametrize("space", SPACES)
def test_the_graph_is_maximin_with_the_nearest_earlier_rows(rng, space):
    balls = bh.balls(np.tile(mixed(rng, 300), 2)[:320], space=space)
    graph = neighbor_graph(Sites(balls), np.zeros(320, np.int32), 7, 1.0, Job())
    d = bh.pairwise(balls)
    assert sorted(graph.order) == list(range(320))
    for rank, row in enumerate(graph.order[1:], 1):
        before, found = graph.order[:rank], graph.neighbors[row, : min(rank, 7)]
        # Distances that agree to seven digits tie.
        assert d[row, before].min() == pytest.approx(d[:, before].min(axis=1).max(), rel=2e-7)
        assert set(found) <= set(before)
        assert d[row, found] == pytest.approx(np.sort(d[row, before])[:7], rel=2e-7)
        assert (graph.neighbors[row, rank:] == -1).all()


@pytest.mark.parametrize("weight", [0, 1, 1000])
def test_each_source_has_neighbours_from_itself_and_from_the_other(rng, weight):
    sources = (np.arange(2000) < 25).astype(np.int32)
    balls = bh.Balls(rng.uniform(0, 100, (2000, 2)), 1.0 - sources)
    graph = neighbor_graph(Sites(balls), sources, 20, weight, Job())
    for rank, row in enumerate(graph.order[20:], 20):
        earlier = np.bincount(sources[graph.order[:rank]], minlength=2)
        assert len(set(graph.neighbors[row])) == 20
        assert (
            np.bincount(sources[graph.neighbors[row]], minlength=2) >= earlier.clip(max=5)
        ).all()
