import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_array_equal
from zoo import from_case, mixed

import ball_hausdorff as bh

POINT = shapely.Point(1, 2)


@pytest.mark.cases("error")
def test_cases(case):
    bad = from_case(case)
    table = gpd.GeoSeries([POINT, POINT, bad[0]], index=list("abc"), crs=bad.crs)
    with pytest.raises(
        ValueError, match=rf"position 2 \(index 'c'\).*{case['expect']['error']}.*;"
    ):
        bh.pairwise(table)


def test_every_container_of_geometries_gives_the_same_matrix(rng):
    shapes = mixed(rng, 12)
    table = gpd.GeoDataFrame({"geometry": range(12), "shape": shapes}, geometry="shape", crs=3857)
    table.index = pd.MultiIndex.from_product([["a", "a"], range(6)])
    forms = [table, table.geometry, table.geometry.array, pd.Series(shapes), tuple(shapes)]
    for form in [*forms, iter(shapes), np.repeat(shapes, 2)[::2], bh.balls(table)]:
        assert_array_equal(bh.pairwise(form), bh.pairwise(shapes))


def test_every_container_of_points_gives_the_same_matrix(rng):
    points = rng.integers(0, 99, (9, 2))
    frozen = points.astype(float)
    frozen.flags.writeable = False
    unaligned = np.frombuffer(b"." + frozen.tobytes(), offset=1).reshape(9, 2)
    strided = np.repeat(frozen, 2, axis=1)[:, ::2]
    forms = [points, frozen, unaligned, strided, np.asfortranarray(frozen), points[:, None]]
    forms += [points.astype(kind) for kind in ("u1", "f4", ">f8", object)]
    forms += [points.tolist(), list(points), pd.DataFrame(points).convert_dtypes().to_numpy()]
    for form in forms:
        assert_array_equal(bh.pairwise(form), bh.pairwise(shapely.points(points)))


def test_a_plain_series_keeps_the_crs_of_its_geometries():
    table = gpd.GeoDataFrame(geometry=shapely.points([[179, 0], [-179, 0]]), crs=4326)
    plain = pd.Series(table.geometry.array)
    assert_array_equal(bh.pairwise(plain), bh.pairwise(table))


def test_bare_shapes_take_the_crs_of_the_other_side():
    table = gpd.GeoSeries([shapely.Point(179, 0)], crs=4326)
    expected = pytest.approx([np.radians(2) * bh.Sphere().radius])
    assert bh.distance(table, shapely.Point(-179, 0)) == expected
    assert bh.distance([[-179, 0]], bh.balls(table)) == expected
    assert bh.distance(table, [[-179, 0]], space=bh.Euclidean()) == [358]


@pytest.mark.parametrize("same", ["OGC:CRS84", 4979, "+proj=longlat +datum=WGS84"])
def test_spellings_of_one_crs_are_the_same_crs(same):
    assert bh.distance(gpd.GeoSeries([POINT], crs=4326), gpd.GeoSeries([POINT], crs=same)) == [0]


@pytest.mark.parametrize(
    ("other", "remedy"), [(3857, "to_crs"), (4267, "to_crs"), (None, "set_crs")]
)
def test_different_crss_are_refused(other, remedy):
    x, y = gpd.GeoSeries([POINT], crs=4326), gpd.GeoSeries([POINT], crs=other)
    for first in (x, bh.balls(x)):
        with pytest.raises(ValueError, match=f"CRSs differ.*4326.*{remedy}"):
            bh.pairwise(first, y)


def test_a_space_that_contradicts_the_input_is_refused():
    with pytest.raises(ValueError, match="not geographic"):
        bh.balls(gpd.GeoSeries([POINT], crs=3857), space=bh.Sphere())
    with pytest.raises(ValueError, match="geocentric"):
        bh.balls(gpd.GeoSeries([POINT], crs=4978))
    with pytest.raises(ValueError, match="Balls in y lie in Sphere"):
        bh.pairwise(bh.balls(POINT), bh.balls(POINT, space=bh.Sphere()))
    with pytest.raises(ValueError, match="x has 2 and y has 3"):
        bh.pairwise(POINT, np.eye(3))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([[0, 0], [np.inf, 0]], "position 1 has a non-finite"),
        ([[0, 0], [None, 0]], "position 1 has a non-finite"),
        ([[0, 0], [-1.79e308, 0]], "position 1 .* missing data"),
        (gpd.GeoSeries([shapely.Point(-999, 0)], crs=4326), "longitude out of range"),
        (gpd.GeoSeries([shapely.Point(0, -91)], crs=4326), "axes may be swapped or the CRS wrong"),
        ([np.ones((2, 2)), np.ones((2, 3))], r"shape \(2, 3\) at position 1"),
        (np.ones(4), r"shape \(n, p\)"),
        (gpd.GeoDataFrame({"a": [1]}), "set_geometry"),
    ],
)
def test_bad_values_are_named(x, message):
    with pytest.raises(ValueError, match=message):
        bh.balls(x)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ("map.gpkg", "read_file"),
        (None, "not NoneType"),
        ([POINT, "POINT (0 0)"], "str at position 1.*from_wkt"),
        (pd.DataFrame({"geometry": [POINT]}), "GeoDataFrame"),
        (pd.DataFrame({"lon": [-118.0], "lat": [34.0], "pm25": [9.0]}), "points_from_xy"),
        (np.ones((2, 2), complex), "real numbers"),
    ],
)
def test_bad_types_are_named(x, message):
    with pytest.raises(TypeError, match=message):
        bh.balls(x)


def test_the_first_bad_row_is_named_whatever_the_batch():
    points = np.zeros((2_500_000, 2))
    points[[1_900_000, 2_000_000]] = np.nan
    with pytest.raises(ValueError, match="position 1900000 "):
        bh.balls(points)
