import copy
import pickle

import geopandas as gpd
import numpy as np
import pytest
import shapely
from numpy.testing import assert_array_equal
from zoo import mixed

import ball_hausdorff as bh
from ball_hausdorff.geometry import boxes, enclose


@pytest.fixture
def balls(rng):
    return bh.balls(gpd.GeoSeries(mixed(rng, 6), index=list("abcdef"), crs=4326))


def test_balls_stay_immutable_through_copies(balls):
    for other in (balls, pickle.loads(pickle.dumps(balls)), copy.deepcopy(balls), balls[::1]):
        assert (other.space, other.crs) == (bh.Sphere(), 4326)
        assert_array_equal(other.embed(), balls.embed())
        assert_array_equal(other.has_area, balls.has_area)
        with pytest.raises(ValueError, match="read-only"):
            other.centers[0] = 0
        with pytest.raises(AttributeError):
            other.radii = None


def test_balls_do_not_share_the_callers_arrays():
    centers, radii = np.zeros((2, 2)), np.array([0.0, 1.0])
    balls = bh.Balls(centers, radii)
    centers += 1
    radii += 1
    assert balls.embed().tolist() == [[0, 0, 0], [0, 0, 1]]
    assert balls.has_area.tolist() == [False, True]


@pytest.mark.parametrize("key", [2, -1, slice(None, None, -2), [4, 0], [], np.arange(6) > 3])
def test_indexing_follows_numpy(balls, key):
    rows = np.atleast_1d(np.arange(6)[key])
    assert_array_equal(bh.pairwise(balls[key]), bh.pairwise(balls)[np.ix_(rows, rows)])
    assert balls[key].index.tolist() == ["abcdef"[row] for row in rows]


def test_the_table_keeps_the_index_and_crs(balls):
    table = balls.to_geodataframe()
    assert (table.index.tolist(), table.crs) == (list("abcdef"), 4326)
    assert_array_equal(np.column_stack([table.get_coordinates(), table["radius"]]), balls.embed())


@pytest.mark.parametrize(
    ("centers", "radii", "options", "message"),
    [
        ([[0, 0], [1, 1]], [1, -1], {}, "radius at position 1"),
        ([[0, 0]], [np.inf], {}, "radius at position 0"),
        ([[0, np.nan]], [1], {}, "centre at position 0 has a non-finite"),
        ([[0, 91]], [1], {"space": bh.Sphere()}, "latitude"),
        ([[0, 0]], [1, 2], {}, "one for each of 1 rows"),
        ([0, 0], [1, 2], {}, r"shape \(n, p\)"),
        ([[0, 0]], [1], {"has_area": ["no"]}, "True and False"),
    ],
)
def test_bad_balls_are_refused(centers, radii, options, message):
    with pytest.raises(ValueError, match=message):
        bh.Balls(centers, radii, **options)


def test_a_cell_has_the_very_ball_of_its_polygon(rng):
    corners = rng.normal(size=(5000, 2)) * 10 ** rng.uniform(-3, 7, (5000, 1))
    bounds = np.column_stack([corners, corners + 10 ** rng.uniform(-3, 4, (5000, 2))])
    cells, polygons = enclose(boxes(bounds, None)), bh.balls(shapely.box(*bounds.T))
    assert_array_equal(cells.centers, polygons.centers)
    assert_array_equal(cells.radii, polygons.radii)
