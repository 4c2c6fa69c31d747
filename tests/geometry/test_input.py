from concurrent.futures import ThreadPoolExecutor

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
        ([POINT, shapely.Point(np.nan, 0)], "position 1 has a non-finite"),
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


@pytest.mark.parametrize(
    "x",
    [
        [POINT, None, POINT],
        pd.Series([POINT, np.nan, POINT]),
        [POINT, shapely.GeometryCollection([shapely.Point()]), POINT],
        gpd.points_from_xy([1, np.nan, 1], [2, np.nan, 2]),
        [[1, 2], [], [1, 2]],
        [[1, 2], None, [1, 2]],
        np.ma.masked_equal([[1, 2], [-999, 0], [1, 2]], -999),
        np.ma.masked_equal([[[1, 2], [9, 9]], [[9, 9], [9, 0]], [[0, 9], [1, 2]]], 9),
        list(np.ma.masked_equal([[1, 2], [-999, 0], [1, 2]], -999)),
        bh.Balls([[1, 2], [np.nan, np.nan], [1, 2]], 0),
        bh.Balls([[1, 2], [5, 5], [1, 2]], [0, np.nan, 0], has_area=[0, 1, 0]),
        bh.Balls(np.ma.masked_equal([[1, 2], [-999, 0], [1, 2]], -999), 0),
    ],
)
def test_a_missing_row_keeps_its_position(x):
    with pytest.warns(bh.MissingWarning, match="position 1;"):
        found = bh.balls(x)
    assert_array_equal(found.embed(), [[1, 2, 0], [np.nan] * 3, [1, 2, 0]])
    assert found.missing.tolist() == [False, True, False]
    assert not found.has_area.any()
    assert found.to_geodataframe().geometry.tolist() == [POINT, None, POINT]


@pytest.mark.parametrize("z", ["", " 7"])
@pytest.mark.parametrize(
    "wkt",
    [
        "POINT {Z} (3 4{z})",
        "MULTIPOINT {Z} ((0 0{z}), (6 8{z}))",
        "LINESTRING {Z} (0 0{z}, 6 8{z})",
        "MULTIPOLYGON {Z} (((0 0{z}, 6 0{z}, 6 8{z}, 0 0{z})))",
    ],
)
def test_geoparquet_with_null_and_empty_rows(tmp_path, wkt, z):
    kind = wkt.split()[0]
    rows = gpd.GeoSeries.from_wkt([wkt.format(z=z, Z=z and "Z"), None, f"{kind} {z and 'Z'} EMPTY"])
    rows.to_frame("geometry").to_parquet(tmp_path / "map.parquet")
    with pytest.warns(bh.MissingWarning, match="positions 1, 2;"):
        found = bh.balls(gpd.read_parquet(tmp_path / "map.parquet"))
    assert found.embed()[0] == pytest.approx([3, 4, 0 if kind == "POINT" else 5])


def test_a_raster_is_refused_by_name():
    xarray = pytest.importorskip("xarray")
    raster = xarray.DataArray(np.ones((4, 5)), dims=("y", "x"), name="rain")
    for x in (raster, raster.to_dataset()):
        with pytest.raises(TypeError, match=r"is a raster.*bh\.raster\.cells"):
            bh.balls(x)


def test_rows_are_not_paired_against_their_labels():
    x = gpd.GeoSeries(shapely.points(np.eye(3, 2)), index=list("abc"), crs=3857)
    y = x[::-1]
    for other in (y, y.to_frame("geometry"), bh.balls(y)):
        with pytest.raises(ValueError, match="same labels in another order"):
            bh.distance(x, other)
    for other in (y.loc[x.index], y.geometry.array, y.set_axis(list("bcd")), y[:1]):
        assert len(bh.distance(x, other)) == 3


def test_threads_leave_the_users_column_writable(rng):
    table = gpd.GeoDataFrame(geometry=np.tile(mixed(rng, 12), 500))
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda _: bh.balls(table), range(60)))
    table.loc[0, "geometry"] = POINT
    assert table.geometry[0] == POINT
