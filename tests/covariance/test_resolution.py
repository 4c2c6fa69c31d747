"""Rows are cut, and pieces are grouped, against the spacing of the data."""

import geopandas as gpd
import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import CRS
from scipy.spatial.distance import cdist

import ball_hausdorff as bh
from ball_hausdorff._base import Job
from ball_hausdorff.covariance import Parts, Resolution, Sites, lifted
from ball_hausdorff.geometry import boxes, enclose, read

PLANE = bh.Euclidean()


def parts_of(shapes, data, is_observed):
    balls = enclose(shapes, None, False)
    sites = Sites(shapes.space, Parts(balls.centers, balls.radii), np.zeros(len(shapes), np.int32))
    return Resolution(data, shapes.space).parts(shapes, sites, is_observed, Job())


def cells(n, side):
    corners = side * np.indices((n, n)).reshape(2, -1).T[:, ::-1]
    return np.column_stack([corners, corners + side]).astype(float)


@pytest.fixture
def clustered(rng):
    return np.concatenate([rng.uniform(0, 40, (60, 2)), rng.normal(20, 0.7, (100, 2))])


@pytest.mark.parametrize("is_observed", [True, False])
def test_a_grids_own_cells_stay_whole(is_observed):
    bounds = cells(12, 1)
    shapes = boxes(bounds, None)
    assert parts_of(shapes, bounds[:, :2] + 0.5, is_observed).offsets is None


@pytest.mark.parametrize("is_observed", [True, False])
def test_a_rows_parts_do_not_depend_on_the_other_rows(clustered, is_observed):
    shapes = boxes(cells(40, 1), None)
    together = parts_of(shapes, clustered, is_observed)
    assert together.counts.min() == 1 < together.counts.max()
    for row in range(700, 900):
        alone = parts_of(shapes[row : row + 1], clustered, is_observed)
        assert_array_equal(alone.centers, together[row : row + 1].centers)


@pytest.mark.parametrize("crs", [None, CRS(4326)])
def test_a_cell_is_the_same_as_its_polygon(clustered, crs):
    bounds = cells(30, 0.1) + 19
    as_cells = parts_of(boxes(bounds, crs), clustered, False)
    polygons = read(gpd.GeoSeries(shapely.box(*bounds.T), crs=crs))
    expected = parts_of(polygons, clustered, False)
    assert_array_equal(as_cells.counts, expected.counts)
    # A cell's sides are rounded to 30 bits.
    assert_allclose(as_cells.centers, expected.centers, rtol=0, atol=1e-8)
    assert_allclose(as_cells.radii, expected.radii, rtol=1e-7)


@pytest.mark.parametrize("space", [PLANE, bh.Sphere(57.0)])
@pytest.mark.parametrize("is_observed", [True, False])
def test_each_part_has_the_weight_and_the_moments_of_its_pieces(rng, clustered, space, is_observed):
    counts = np.array([1, 300, 2, 40])
    weights = np.concatenate([rng.dirichlet(np.ones(count)) for count in counts])
    pieces = Parts.of(
        rng.uniform(15, 25, (len(weights), 2)), rng.uniform(0, 0.3, len(weights)), weights, counts
    )
    parts, homes = Resolution(clustered, space).group(pieces, is_observed, Job())
    assert parts.counts[1] > 1
    assert_array_equal(parts.owners[homes], pieces.owners)
    assert_allclose(np.bincount(homes, weights), parts.shares)
    order = homes.argsort(kind="stable")
    shares = (weights / parts.shares[homes])[order]
    expected = pieces.balls(order).grouped(shares, np.bincount(homes)).merged(space)
    # A chart that keeps areas changes lengths by θ²/8 at the angle θ from its centre.
    error = 0.2**2 / 8 if space.angular else 1e-12
    gaps = cdist(lifted(parts.centers, space), lifted(expected.centers, space)).diagonal()
    assert gaps.max() < 5 * error
    assert_allclose(parts.radii, expected.radii, rtol=error)


def test_a_shapes_pixels_group_into_the_shapes_own_parts(rng):
    data = rng.uniform(0, 32, (200, 2))
    pixels = cells(32, 1)[:, :2] + 0.5
    pieces = Parts.of(pixels, np.full(1024, 3**-0.5), np.full(1024, 1 / 1024), np.array([1024]))
    grouped = Resolution(data, PLANE).group(pieces, True, Job())[0]
    expected = parts_of(read([shapely.box(0, 0, 32, 32)]), data, True)
    assert len(expected.radii) > 1
    assert_allclose(grouped.centers, expected.centers)
    assert_allclose(grouped.radii, expected.radii)


def test_more_rows_never_make_a_rows_parts_coarser(rng):
    middles = rng.uniform(20, 80, (4000, 1, 2))
    roads = read(shapely.linestrings(middles + np.array([[-14, -14], [14, 14]])))
    few, many = (parts_of(roads[:n], middles[:n, 0], True).counts[:250] for n in (250, 4000))
    assert few.min() > 1
    assert (many >= few).all()
