"""A null or empty geometry keeps its position and is at no known distance."""

import geopandas as gpd
import numpy as np
import pytest
import shapely
from numpy.testing import assert_array_equal
from scipy.spatial.distance import squareform
from zoo import mixed

import ball_hausdorff as bh

METRICS = ["bh", "hausdorff", "vertex_hausdorff"]
BLANKS = [0, 4, 8]


def warned_once(call, *arguments, match="positions 0, 4, 8", **options):
    with pytest.warns(bh.MissingWarning, match=match) as caught:
        result = call(*arguments, **options)
    assert [warning.filename for warning in caught] == [__file__]
    return result


@pytest.fixture(params=["plane", "sphere", "points"])
def whole(request, rng):
    shapes = shapely.points(rng.random((9, 2))) if request.param == "points" else mixed(rng, 9)
    return gpd.GeoSeries(shapes, crs=4326 if request.param == "sphere" else None)


@pytest.fixture
def gappy(whole):
    x = whole.copy()
    x[BLANKS] = shapely.from_wkt([None, "POLYGON EMPTY", "GEOMETRYCOLLECTION (POINT EMPTY)"])
    return x


@pytest.mark.cases("missing")
def test_cases(case):
    x = gpd.GeoSeries.from_wkt([*case["wkt"], "POINT (0 0)"], crs=case["crs"])
    found = warned_once(bh.pairwise, x, match="position 0")
    assert_array_equal(found, [[np.nan, np.nan], [np.nan, 0]])


@pytest.mark.parametrize("metric", METRICS)
def test_only_the_distances_to_a_blank_are_nan(whole, gappy, metric):
    expected = bh.pairwise(whole, metric=metric)
    expected[BLANKS] = np.nan
    assert_array_equal(warned_once(bh.pairwise, gappy, whole, metric=metric), expected)
    assert_array_equal(warned_once(bh.distance, gappy, whole[1], metric=metric), expected[:, 1])
    expected[:, BLANKS] = np.nan
    assert_array_equal(warned_once(bh.pairwise, gappy, metric=metric), expected)
    condensed = warned_once(bh.pairwise, gappy, metric=metric, condensed=True)
    assert_array_equal(condensed, squareform(expected, checks=False))
    both = warned_once(bh.distance, gappy, gappy, metric=metric, match="x's .* and y's")
    assert_array_equal(both, expected.diagonal())


def test_directed_distances_and_balls(whole, gappy):
    expected = bh.directed_hausdorff(whole[1], whole)
    expected[BLANKS] = np.nan
    assert_array_equal(warned_once(bh.directed_hausdorff, whole[1], gappy), expected)
    balls, expected = warned_once(bh.balls, gappy), bh.balls(whole).embed()
    expected[BLANKS] = np.nan
    assert_array_equal(balls.embed(), expected)
    assert np.isnan(warned_once(bh.pairwise, balls)[BLANKS]).all()


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("space", [bh.Euclidean(), bh.Sphere(), bh.Manhattan(), bh.Torus(9)])
def test_in_every_space_and_with_nothing_else(rng, metric, space):
    sets = [rng.random((3, 2)), None, rng.random((2, 2))]
    found = warned_once(bh.pairwise, sets, metric=metric, space=space, match="position 1")
    assert_array_equal(found[::2, ::2], bh.pairwise(sets[::2], metric=metric, space=space))
    assert np.isnan([found[1], found[:, 1]]).all()
    nothing = warned_once(bh.pairwise, [None], metric=metric, space=space, match="position 0")
    assert np.isnan(nothing).all()


@pytest.mark.parametrize("metric", ["bh", "hausdorff"])
def test_a_blank_has_no_neighbours_and_is_nobodys(whole, gappy, metric):
    index, matrix = warned_once(bh.NeighborIndex, gappy, metric), bh.pairwise(whole, metric=metric)
    matrix[BLANKS] = matrix[:, BLANKS] = np.nan
    distances, indices = warned_once(index.query, gappy, 6)
    order = np.argsort(matrix, kind="stable")[:, :6]
    order[BLANKS] = len(index)
    assert_array_equal(distances, np.sort(matrix)[:, :6])
    assert_array_equal(indices, order)
    for row, found in enumerate(warned_once(index.query_radius, gappy, 1e9)[1]):
        assert_array_equal(found, [] if row in BLANKS else order[row])
    for graph in (index.graph(k=5), index.graph(radius=1e9)):
        assert_array_equal(graph.toarray(), np.nan_to_num(matrix))
    with pytest.raises(ValueError, match="only 6 rows"):
        index.query(whole, 7)


def test_a_scan_leaves_blanks_out(whole, gappy):
    found = warned_once(bh.validity_scan, gappy, bh.Exponential(), [1, 50])
    assert found.equals(bh.validity_scan(whole.drop(BLANKS), bh.Exponential(), [1, 50]))
