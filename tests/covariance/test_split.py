from itertools import pairwise

import geopandas as gpd
import numpy as np
import pytest
import shapely
from kernel_oracles import unit_vectors
from numpy.testing import assert_allclose
from scipy.stats import norm, qmc
from shapely import affinity
from zoo import mixed

import ball_hausdorff as bh
from ball_hausdorff._base import Job
from ball_hausdorff.covariance._parts import _split
from ball_hausdorff.geometry import read

GLOBE = bh.Sphere(1.0)
#: Of an area's moments, in units of its spread: it is read along 32 lines or more.
SCANNED = 0.02

PLANE = [
    "POLYGON ((0 0, 2 0, 2 2, 0 2, 0 0))",
    "POLYGON ((0 0, 9 0, 9 9, 0 9, 0 0), (1 1, 8 1, 8 5, 1 5, 1 1))",
    "POLYGON ((0 0, 4 4, 4 0, 0 2, 0 0))",
    "POLYGON ((0 0, 1000 1000, 1000 1000.001, 0 0.001, 0 0))",
    "MULTIPOLYGON (((0 0, 1 0, 1 1, 0 0)), ((0 1e3, 3 1e3, 3 1001, 0 1e3)))",
    "GEOMETRYCOLLECTION (POLYGON ((0 0, 4 0, 4 4, 0 0)), POLYGON ((1 0, 5 0, 5 1, 1 0)))",
    "GEOMETRYCOLLECTION (POLYGON ((0 0, 4 0, 4 4, 0 0)), LINESTRING (9 9, 20 20))",
    "LINESTRING (0 0, 3 4, 3 9, -2 1)",
    "MULTILINESTRING ((0 0, 1 0), (5 5, 5 8))",
    "POLYGON ((0 0, 1 0, 3 0, 0 0))",
    "MULTIPOINT (0 0, 1 5, 2 2, 7 7)",
]


def cut(shape, size=np.inf, least=0.0, space=None):
    shapes = read(gpd.GeoSeries([shape]), space)
    centers = bh.balls([shape], space=space).centers
    return _split(shapes, centers, np.array([size], float), np.array([least]), Job())


def moments(shape):
    """The centroid, and the radius of a disc with the same spread, from exact simplices."""
    shape = shapely.union_all(shapely.make_valid(shape))
    pieces = [p for p in shapely.get_parts(shape) if p.area or not shape.area]
    simplices = []
    for piece in pieces:
        for ring in shapely.get_rings(shapely.geometry.polygon.orient(piece)) if piece.area else []:
            xy = shapely.get_coordinates(ring)
            for a, b in pairwise(xy):
                simplices.append((a[0] * b[1] - a[1] * b[0], np.array([a, b, [0, 0]])))
        xy = shapely.get_coordinates(piece)
        if not piece.area:
            edges = [xy[i : i + 2] for i in range(len(xy) - 1)]
            simplices += [(np.hypot(*(e[1] - e[0])), e) for e in edges] or [(1, xy)]
    masses, corners = map(np.array, zip(*simplices, strict=True))
    masses, k = masses / masses.sum(), corners.shape[1]
    center = masses @ corners.mean(axis=1)
    corners = corners - center
    squares = (corners**2).sum(axis=(1, 2)) + (corners.sum(axis=1) ** 2).sum(axis=1)
    return center, np.sqrt(2 * masses @ squares / (k * (k + 1)))


@pytest.mark.parametrize("wkt", PLANE)
@pytest.mark.parametrize("share", [np.inf, 0.7, 0.1])
def test_the_parts_keep_the_centroid_and_the_spread(wkt, share):
    shape = shapely.from_wkt(wkt)
    center, radius = moments(shape)
    parts, misfits = cut(shape, share * radius)
    merged, error = parts.merged(bh.Euclidean()), SCANNED if shape.area else 1e-12
    assert_allclose(merged.centers[0], center, rtol=0, atol=error * radius)
    assert merged.radii[0] == pytest.approx(radius, rel=error)
    assert parts.shares.min() > 0
    assert parts.shares.sum() == pytest.approx(1, abs=1e-14)
    assert misfits.max() <= 1.01 * share * radius


@pytest.mark.parametrize("width", [1, 0.75, 0.5, 0.25, 0.01])
def test_the_misfit_measures_the_error_of_one_ball(width):
    ball, misfit = cut(shapely.box(0, 0, 1, width))
    sd = ball.radii[0] / 2
    uniform = qmc.Sobol(4, seed=0).random(2**16)
    first, second = (uniform.reshape(-1, 2, 2) - 0.5).transpose(1, 0, 2) * [1, width]
    across = np.hypot(*(first - sd * norm.ppf(uniform[:, 2:])).T).mean()
    # Under the variogram |h|, the variance of a difference of means is the energy distance.
    variance = 2 * across - np.hypot(*(first - second).T).mean() - sd * np.sqrt(np.pi)
    assert 1 / 1.5 < 260 * variance / misfit[0] < 1.5


def test_a_rectangle_falls_into_equal_squares():
    parts, misfits = cut(shapely.box(0, 0, 4, 2), 1)
    assert sorted(parts.centers.round(9).tolist()) == [
        [x + 0.5, y + 0.5] for x, y in np.ndindex(4, 2)
    ]
    assert_allclose(parts.radii, np.sqrt(1 / 3))
    assert_allclose(parts.shares, 1 / 8)
    assert_allclose(misfits, 1 / 1.5)


@pytest.mark.parametrize("wkt", PLANE)
def test_the_error_of_the_mean_is_within_the_tolerance(wkt):
    shape = shapely.from_wkt(wkt)
    size = moments(shape)[1] / 20
    parts, misfits = cut(shape, size, least=1.0)
    assert parts.shares**2 @ misfits <= 1.01 * size


@pytest.mark.parametrize("count", [1, 2, 8, 16])
def test_a_line_has_no_more_parts_than_the_tolerance_needs(count):
    # Each of k parts of a unit line has the misfit 8/k and the share 1/k.
    parts = cut(shapely.LineString([(0, 0), (1, 0)]), 1.01 * 8 / count**2, least=1.0)[0]
    assert len(parts.radii) == count


@pytest.mark.parametrize(("unit", "offset"), [(1e-6, 0), (3.28084, 0), (1e9, 0), (1000, 5e6)])
def test_units_and_offsets_change_nothing(rng, unit, offset):
    for shape in [*shapely.from_wkt(PLANE), *mixed(rng, 18)]:
        size = 0.37 * bh.balls(shape).radii[0] or 1
        moved = affinity.affine_transform(shape, [unit, 0, 0, unit, offset, -offset])
        parts, other = cut(shape, size)[0], cut(moved, size * unit)[0]
        assert_allclose((other.centers - [offset, -offset]) / unit, parts.centers, 0, 1e-6 * size)
        assert_allclose(other.radii / unit, parts.radii, rtol=0, atol=1e-6 * size)
        assert_allclose(other.shares, parts.shares, rtol=0, atol=1e-6)


def box(west, south, east, north):
    return shapely.segmentize(shapely.box(west, south, east, north), 0.5)


def sphere_moments(boxes):
    """The mean of u and of u·uᵀ over boxes that are added or taken away, by Gauss's rule."""
    nodes, weights = np.polynomial.legendre.leggauss(24)
    total = np.zeros((4, 4))
    for sign, (west, south, east, north) in boxes:
        lon, lat = np.meshgrid(
            *(np.interp(nodes, [-1, 1], e) for e in ([west, east], [south, north]))
        )
        areas = (
            np.outer(weights, weights) * np.cos(np.radians(lat)) * (east - west) * (north - south)
        )
        points = np.column_stack([np.ones(lon.size), unit_vectors(np.c_[lon.ravel(), lat.ravel()])])
        total += sign * (points.T * areas.ravel()) @ points
    return total / total[0, 0]


WORLD, LAND = (-180, -90, 180, 90), [(-20, -35, 60, 70), (-130, 10, -60, 65)]
REGIONS = {
    "a country": (box(5, 45, 15, 55), [(1, (5, 45, 15, 55))]),
    "across the antimeridian": (box(170, -20, 195, 5), [(1, (170, -20, 195, 5))]),
    "cut at the antimeridian": (
        shapely.MultiPolygon([box(170, -20, 180, 5), box(-180, -20, -165, 5)]),
        [(1, (170, -20, 195, 5))],
    ),
    "a polar cap": (box(-180, 60, 180, 90), [(1, (-180, 60, 180, 90))]),
    "a ring round the pole": (
        shapely.Polygon([(lon, -70) for lon in range(-180, 180)]),
        [(1, (-180, -90, 180, -70))],
    ),
    "a band": (box(-180, -10, 180, 25), [(1, (-180, -10, 180, 25))]),
    "the globe": (shapely.box(*WORLD), [(1, WORLD)]),
    "an ocean": (
        shapely.Polygon(box(*WORLD).exterior, [box(*land).exterior for land in LAND]),
        [(1, WORLD), *((-1, land) for land in LAND)],
    ),
}


@pytest.mark.parametrize("name", REGIONS)
def test_parts_on_the_sphere_go_by_true_area(name):
    shape, boxes = REGIONS[name]
    expected = sphere_moments(boxes)
    reach = np.sqrt(1 - expected[0, 1:] @ expected[0, 1:])
    parts = cut(shape, reach / 15, space=GLOBE)[0]
    points = np.column_stack([np.ones(len(parts.radii)), unit_vectors(parts.centers)])
    assert_allclose((points.T * parts.shares) @ points, expected, rtol=0, atol=0.01 * reach)


@pytest.mark.parametrize("lon", [0, 179.99])
@pytest.mark.parametrize("lat", [0, 60, -85])
def test_a_small_cell_on_the_sphere_is_a_rectangle(lon, lat):
    cell = shapely.box(lon - 0.05, lat - 0.05, lon + 0.05, lat + 0.05)
    parts, side = cut(cell, space=GLOBE)[0], np.radians(0.1)
    assert_allclose(unit_vectors(parts.centers), unit_vectors([lon, lat]), 0, 0.01 * side)
    assert_allclose(parts.radii, side * np.sqrt((1 + np.cos(np.radians(lat)) ** 2) / 6), 1e-3)


def test_a_line_on_the_sphere_goes_by_true_length():
    parts = cut(shapely.LineString([(150, 0), (-130, 0)]), np.radians(1), space=GLOBE)[0]
    lon, lat = parts.centers.T
    assert_allclose(lat, 0, atol=1e-9)
    assert parts.shares @ (lon % 360) == pytest.approx(190, abs=0.1)
    assert parts.shares @ (lon % 360 - 190) ** 2 == pytest.approx(80**2 / 12, rel=0.01)
