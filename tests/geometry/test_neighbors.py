import pickle

import numpy as np
import pytest
import shapely
from numpy.testing import assert_array_equal
from zoo import SPACES, mixed

import ball_hausdorff as bh
from ball_hausdorff import _core
from ball_hausdorff._base import Job
from ball_hausdorff.geometry import native_balls

METRICS = ["bh", "hausdorff"]


def assert_exact(x, y, k, **options):
    matrix, index = bh.pairwise(y, x, **options), bh.NeighborIndex(x, **options)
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


def test_many_queries_of_a_large_index(rng):
    x, y = (bh.Balls(rng.random((n, 2)), rng.random(n) / 50) for n in (40_000, 150))
    assert_exact(x, y, 4)


@pytest.mark.parametrize("space", [bh.Euclidean(), bh.Sphere()])
@pytest.mark.parametrize(("n", "k", "size"), [(1, 1, 9), (20, 20, 9), (150, 1, 40), (150, 6, 9)])
def test_hausdorff_queries_match_the_sorted_matrix(rng, space, n, k, size):
    x, y = (mixed(rng, rows, 45, size) for rows in (n, 30))
    assert_exact(np.tile(x, 2), np.append(y, x[:9]), k, metric="hausdorff", space=space)


@pytest.mark.parametrize("space", SPACES)
def test_hausdorff_queries_among_finite_sets(rng, space):
    x, y = (rng.uniform(-70, 70, (n, 1, 2)) + rng.normal(0, 5, (n, 7, 2)) for n in (200, 30))
    assert_exact(x, y, 3, metric="hausdorff", space=space)


@pytest.mark.parametrize(("unit", "start"), [(1, 0), (0.1, 5e6), (1e-170, 0), (1e280, 0)])
def test_hausdorff_ties_where_the_bound_is_exact(rng, unit, start):
    x, y = rng.integers(0, 9, (2, 200)) * unit + start
    cells = shapely.box(x, y, x + unit, y + unit)
    assert_exact(cells, cells[:40], 9, metric="hausdorff")


def test_hausdorff_where_bounds_say_little():
    square = shapely.box(0, 0, 10, 10)
    alike = [square.exterior, square - shapely.box(4, 4, 6, 6), shapely.box(0, 0, 10, 10.5)]
    index = bh.NeighborIndex(alike, "hausdorff")
    assert_array_equal(index.query(square, 3), [[[0.5, 1, 5]], [[2, 1, 0]]])
    assert index.query([[1e200, 0]])[0] == pytest.approx(1e200)
    caps = [shapely.box(-180, south, 180, 90) for south in (-90, -40, 0, 50, 60)]
    around = [shapely.box(-9, -9, 9, 9), shapely.box(-9, -9, 9, 9).exterior, shapely.Point(0, 90)]
    assert_exact([*caps, *around], [caps[3], *around], 3, metric="hausdorff", space=bh.Sphere())


def test_a_map_matches_its_simplified_copy(real_map):
    counties = real_map("nc_sids")
    index = bh.NeighborIndex(counties, metric="hausdorff")
    assert index.query(counties.simplify(0.02)[::-1])[1].ravel().tolist() == [*range(100)][::-1]


def test_what_an_index_refuses():
    with pytest.raises(ValueError, match="'bh' or 'hausdorff'"):
        bh.NeighborIndex([[0, 0]], "vertex_hausdorff")
    with pytest.raises(ValueError, match="radius_weight belongs to bh"):
        bh.NeighborIndex([[0, 0]], "hausdorff", radius_weight=2)
    with pytest.raises(TypeError, match="pass the geometries"):
        bh.NeighborIndex(bh.balls([[0, 0]]), "hausdorff")
    with pytest.raises(ValueError, match="position 2 has a non-finite"):
        bh.NeighborIndex([[0, 0], None, [np.inf, 0]], "hausdorff")
    with pytest.raises(TypeError, match="k=, radius= or both"):
        bh.NeighborIndex([[0, 0]]).graph()
    with pytest.raises(ValueError, match="only 2 rows"):
        bh.NeighborIndex([[0, 0], [1, 1]]).graph(2)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("k", "radius"), [(1, None), (4, None), (None, 30), (None, 0), (4, 30)])
def test_a_graph_is_part_of_the_matrix(rng, metric, k, radius):
    shapes = mixed(rng, 60)
    shapes[[10, 20, 30]] = shapes[5]
    graph, matrix = (
        bh.NeighborIndex(shapes, metric).graph(k, radius),
        bh.pairwise(shapes, metric=metric),
    )
    for row, stored in enumerate(map(slice, graph.indptr, graph.indptr[1:])):
        order = np.argsort(matrix[row], kind="stable")
        order = order[order != row][:k]
        order = order[matrix[row, order] <= (np.inf if radius is None else radius)]
        assert_array_equal([graph.indices[stored], graph.data[stored]], [order, matrix[row, order]])


# DBSCAN in scikit-learn 1.6 disorders the rows itself, and then warns of it.
@pytest.mark.filterwarnings("error", "ignore:Precomputed sparse input was not sorted")
@pytest.mark.parametrize("metric", METRICS)
def test_dbscan_takes_a_graph(rng, metric):
    cluster = pytest.importorskip("sklearn.cluster")
    shapes = np.tile(mixed(rng, 150), 2)[:170]
    dbscan = cluster.DBSCAN(eps=12, min_samples=3, metric="precomputed")
    expected = dbscan.fit_predict(bh.pairwise(shapes, metric=metric))
    assert expected.max() > 1
    graph = bh.NeighborIndex(shapes, metric).graph(radius=12)
    assert all((np.diff(row) >= 0).all() for row in np.split(graph.data, graph.indptr))
    assert_array_equal(dbscan.fit_predict(graph), expected)


def test_libpysal_takes_a_graph(rng):
    libpysal = pytest.importorskip("libpysal")
    points = rng.random((80, 2))
    expected = libpysal.weights.KNN(points, k=5).neighbors
    for convert in (libpysal.weights.W.from_sparse, libpysal.graph.Graph.from_sparse):
        found = convert(bh.NeighborIndex(points).graph(k=5))
        for row in range(80):
            assert set(found.neighbors[row]) == set(expected[row])
            gaps = np.hypot(*(points[list(found.neighbors[row])] - points[row]).T)
            assert found.weights[row] == pytest.approx(gaps)


@pytest.mark.parametrize("metric", METRICS)
def test_an_index_survives_pickling_and_empty_queries(rng, metric):
    index = bh.NeighborIndex(rng.random((50, 2)), metric)
    before = index.query([[0, 0]], 3)
    assert_array_equal(pickle.loads(pickle.dumps(index)).query([[0, 0]], 3), before)
    assert index.query([], 2)[0].shape == (0, 2)
    assert index.query_radius([], 1) == ([], [])
    assert bh.NeighborIndex([], metric).query_radius([[0, 0]], 1)[1][0].size == 0
    with pytest.raises(ValueError, match="only 50 rows"):
        index.query([[0, 0]], 51)


def conditioning(balls, sources, count, weight, quota):
    """The maximin order, and each row's neighbours among those before it."""
    sites, neighbors = native_balls(balls), np.full((len(balls), count), -1, np.int32)
    tree = _core.Tree(sites, weight, sources, Job())
    order = tree.maximin_order(Job())
    ranks, quotas = order.argsort().astype(np.uint32), (quota, quota, np.empty(0, np.int32))
    tree.condition(sites, sources, (ranks, ranks), quotas, neighbors, Job())
    return order, neighbors


@pytest.mark.parametrize("space", SPACES)
def test_the_graph_is_maximin_with_the_nearest_earlier_rows(rng, space):
    balls = bh.balls(np.tile(mixed(rng, 300), 2)[:320], space=space)
    order, neighbors = conditioning(balls, np.zeros(320, np.int32), 7, 1.0, 0)
    d = bh.pairwise(balls)
    assert sorted(order) == list(range(320))
    for rank, row in enumerate(order[1:], 1):
        before, found = order[:rank], neighbors[row, : min(rank, 7)]
        # Distances that agree to seven digits tie.
        assert d[row, before].min() == pytest.approx(d[:, before].min(axis=1).max(), rel=2e-7)
        assert set(found) <= set(before)
        assert d[row, found] == pytest.approx(np.sort(d[row, before])[:7], rel=2e-7)
        assert (neighbors[row, rank:] == -1).all()


@pytest.mark.parametrize("weight", [0, 1, 1000])
def test_each_source_has_neighbours_from_itself_and_from_the_other(rng, weight):
    sources = (np.arange(2000) < 25).astype(np.int32)
    balls = bh.Balls(rng.uniform(0, 100, (2000, 2)), 1.0 - sources)
    order, neighbors = conditioning(balls, sources, 20, weight, 5)
    for rank, row in enumerate(order[20:], 20):
        earlier = np.bincount(sources[order[:rank]], minlength=2)
        assert len(set(neighbors[row])) == 20
        assert (np.bincount(sources[neighbors[row]], minlength=2) >= earlier.clip(max=5)).all()
