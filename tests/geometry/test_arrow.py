"""Arrow input gives, bit for bit, what the same geometries give through shapely."""

import json
import runpy
import struct
import subprocess
import sys
import warnings
from pathlib import Path

import duckdb
import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from numpy.testing import assert_array_equal
from zoo import KERNELS, MAPS, fusion, mixed, suits

import ball_hausdorff as bh
from ball_hausdorff.geometry import _arrow, read
from ball_hausdorff.sklearn import BallTransformer

pytestmark = pytest.mark.filterwarnings("ignore::ball_hausdorff.MissingWarning")

HOLED = "((0 0, 9 0, 9 9, 0 9, 0 0), (1 1, 8 1, 8 8, 1 1))"
NATIVE = {
    "point": ["POINT (1 2)", "POINT (0 0)", "POINT (-3 4.5)"],
    "linestring": ["LINESTRING (0 0, 1 2, 5 1)", "LINESTRING EMPTY", "LINESTRING (7 7, 8 9)"],
    "polygon": [f"POLYGON {HOLED}", "POLYGON EMPTY", "POLYGON ((6 2, 7 2, 7 3, 6 2))"],
    "multipoint": ["MULTIPOINT (0 0, 3 4, 1 1)", "MULTIPOINT EMPTY", "MULTIPOINT (5 5)"],
    "multilinestring": ["MULTILINESTRING ((0 0, 1 2), (3 3, 5 1))", "MULTILINESTRING ((7 7, 8 9))"],
    "multipolygon": [
        f"MULTIPOLYGON ({HOLED}, ((20 0, 21 0, 21 1, 20 0)))",
        "MULTIPOLYGON EMPTY",
        "MULTIPOLYGON (((6 2, 7 2, 7 3, 6 2)))",
    ],
}
ODD = [
    "POINT EMPTY",
    "GEOMETRYCOLLECTION (POLYGON EMPTY, POINT (1 1))",
    f"GEOMETRYCOLLECTION (MULTIPOINT (0 0, 1 1), GEOMETRYCOLLECTION (POLYGON {HOLED}))",
    "GEOMETRYCOLLECTION EMPTY",
    "MULTIPOINT (EMPTY, (1 2), (3 4))",
    "LINESTRING (-170 0, -60 10, 60 -10, 170 0)",
    None,
]
POINT = shapely.Point(1, 2).wkb


def column(values, encoding="wkb", metadata=None):
    array = values if isinstance(values, pa.Array) else pa.array(values, pa.binary())
    tags = {"ARROW:extension:name": f"geoarrow.{encoding}"}
    if metadata is not None:
        tags["ARROW:extension:metadata"] = metadata
    return pa.table([array], schema=pa.schema([pa.field("geom", array.type, metadata=tags)]))


def table_of(series, **options):
    return pa.table(gpd.GeoDataFrame(geometry=series).to_arrow(**options))


def once(table, rows=7):
    return pa.RecordBatchReader.from_batches(table.schema, table.to_batches(rows))


def assert_same_balls(found, expected):
    for name in ("centers", "radii", "has_area"):
        assert getattr(found, name).tobytes() == getattr(expected, name).tobytes()
    assert (found.crs, found.space) == (expected.crs, expected.space)


def assert_same(arrow, series):
    assert_same_balls(bh.balls(arrow), bh.balls(series))
    for found, expected in zip(read(arrow).paths(""), read(series).paths(""), strict=True):
        assert_array_equal(found, expected, strict=True)


@pytest.fixture(params=[3857, 4326])
def series(request, rng):
    texts = [*ODD, *(text for texts in NATIVE.values() for text in texts)]
    return gpd.GeoSeries([*mixed(rng, 30, 60), *shapely.from_wkt(texts)], crs=request.param)


@pytest.mark.parametrize("flavor", ["iso", "extended"])
@pytest.mark.parametrize("byte_order", [0, 1])
@pytest.mark.parametrize("kind", [pa.binary(), pa.large_binary(), pa.binary_view()], ids=str)
def test_every_spelling_of_wkb(series, flavor, byte_order, kind):
    shapes = series.to_numpy()
    shapes[:30:4] = shapely.force_3d(shapes[:30:4], 5)
    options = {"flavor": flavor, "byte_order": byte_order, "include_srid": flavor == "extended"}
    values = pa.array(shapely.to_wkb(shapely.set_srid(shapes, 4326), **options), kind)
    table = column(values, metadata=json.dumps({"crs": series.crs.srs}))
    assert_same(table, series)
    assert_same(table.slice(11), series[11:])


def test_members_have_their_own_byte_order_and_dimensions():
    members = [
        struct.pack(">BI2d", 0, 1, 0, 0),
        struct.pack("<BI4d", 1, 3001, 6, 8, 50, 60),
        struct.pack("<BI3d", 1, 0x40000001, 3, 3, 70),
    ]
    found = bh.balls(column([struct.pack("<BII", 1, 4, 3) + b"".join(members)]))
    assert (found.centers.tolist(), found.radii.tolist()) == ([[3, 4]], [5])


def test_a_native_point_of_nans_is_empty():
    # Built by hand, since the oldest geopandas and shapely write an empty point in the wrong row.
    points = pa.array([[1, 2], [np.nan, np.nan], [3, 4]], pa.list_(pa.float64(), 2))
    series = gpd.GeoSeries.from_wkt(["POINT (1 2)", "POINT EMPTY", "POINT (3 4)"])
    assert_same(column(points, "point"), series)


@pytest.mark.parametrize("z", [False, True])
@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("kind", NATIVE)
def test_native_columns(kind, interleaved, z):
    series = gpd.GeoSeries.from_wkt([*NATIVE[kind], None] * 2, crs=3857)
    options = {"geometry_encoding": "geoarrow", "interleaved": interleaved, "include_z": z}
    table = table_of(series.force_3d(7) if z else series, **options)
    assert_same(table, series)
    assert_same(table.slice(2), series[2:])
    assert_same(series.to_arrow(**options), series)
    found = read(table).geometries()
    assert shapely.to_wkb(found).tolist() == shapely.to_wkb(read(series).geometries()).tolist()


def test_native_measures_large_lists_and_unions():
    xyzm = pa.list_(pa.float64(), 4)
    lines = pa.array([[[0, 0, 9, 9], [6, 8, 1, 1]]], pa.large_list(xyzm))
    points = pa.array([{"x": 1.0, "y": 2.0, "m": 3.0}, None])
    ids, offsets = pa.array([21, 32, 21], pa.int8()), pa.array([0, 0, 1], pa.int32())
    union = pa.UnionArray.from_dense(ids, offsets, [points, lines], type_codes=[21, 32])
    parts = [shapely.Point(1, 2), shapely.LineString([(0, 0), (6, 8)])]
    assert_same(column(union, "geometry"), gpd.GeoSeries([*parts, None]))
    collections = column(pa.ListArray.from_arrays([0, 2], union), "geometrycollection")
    assert_same(collections, gpd.GeoSeries([shapely.GeometryCollection(parts)]))


@pytest.mark.parametrize("name", MAPS)
def test_real_maps(real_map, name):
    series = real_map(name).geometry
    assert_same(table_of(series), series)


def test_subsets_and_geometries(series, monkeypatch):
    monkeypatch.setattr(_arrow, "_PIECE", 20)
    table = table_of(series)
    assert_same(table, series)
    for rows in (slice(3, 40), slice(0, 0), [40, 2, 2, 35, -1], []):
        found, expected = read(table)[rows], read(series)[rows]
        assert_array_equal(found.has_polygon(), expected.has_polygon())
        a, b = found.geometries(), expected.geometries()
        assert_array_equal(shapely.get_type_id(a), shapely.get_type_id(b))
        assert_array_equal(shapely.get_coordinates(a), shapely.get_coordinates(b))
        assert_array_equal(shapely.area(a), shapely.area(b))


CALLS = {
    "radii": lambda x: bh.balls(x).radii,
    "pairwise": bh.pairwise,
    "twice": lambda x: bh.pairwise(x, x),
    "hausdorff": lambda x: bh.pairwise(x, metric="hausdorff"),
    "vertices": lambda x: bh.pairwise(x, metric="vertex_hausdorff"),
    "distance": lambda x: bh.distance(x, x, metric="hausdorff"),
    "directed": lambda x: bh.directed_hausdorff(x, x),
    "features": lambda x: BallTransformer().fit_transform(x),
    "graph": lambda x: bh.NeighborIndex(x).graph(3).toarray(),
    "nearest shapes": lambda x: bh.NeighborIndex(x, metric="hausdorff").graph(3).toarray(),
    "likelihood": lambda x: bh.log_likelihood(x, np.arange(30.0), bh.Exponential(9.0), nugget=0.1),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_stream_that_runs_once_serves_every_call(series, call):
    series = series[:30]
    assert_array_equal(CALLS[call](once(table_of(series))), CALLS[call](series))


def test_kernels_and_queries(series):
    series = series[:30:6]
    table, index = table_of(series), bh.NeighborIndex(series)
    assert_array_equal(index.query(once(table), 2), index.query(series, 2))
    for kernel in KERNELS:
        if suits(kernel, bh.balls(series).space):
            assert_array_equal(kernel(once(table)), kernel(series))
            assert_array_equal(kernel(series, once(table)), kernel(series, series))


def test_targets_of_a_prediction(rng):
    data = fusion(rng, 4, 25).reset_index(drop=True)
    fit = bh.fit(data.assign(y=rng.normal(size=len(data))), "y")
    targets = data.geometry.copy()
    targets[3] = None
    pd.testing.assert_frame_equal(
        fit.predict(once(table_of(targets))), fit.predict(targets), check_exact=True
    )


def test_a_column_that_the_model_uses_is_not_passed_over(rng):
    columns = {"cases": rng.poisson(5, 30), "expected": 5.0}
    data = gpd.GeoDataFrame(columns, geometry=shapely.points(rng.random((30, 2))), crs=3857)
    fit = bh.fit(data, "cases", family="poisson", offset="expected")
    with pytest.raises(TypeError, match=r"'expected'.*from_arrow"):
        fit.predict(data.to_arrow())


def test_missing_rows_warn_once_and_errors_count_from_the_start():
    rows = [POINT] * 20
    rows[9], rows[16] = None, shapely.Polygon().wkb
    with pytest.warns(bh.MissingWarning, match="positions 9, 16;") as caught:
        assert np.flatnonzero(bh.balls(once(column(rows))).missing).tolist() == [9, 16]
    assert len(caught) == 1
    rows[18] = shapely.Point(np.inf, 0).wkb
    for call in (bh.balls, bh.pairwise):
        with pytest.raises(ValueError, match=r"position 18 .*finite"):
            call(once(column(rows)))


@pytest.mark.parametrize("crs", [4326, 4807], ids=["degrees", "grads"])
@pytest.mark.parametrize("workers", [1, 3])
def test_threads_share_out_a_long_batch(rng, monkeypatch, crs, workers):
    monkeypatch.setattr(_arrow, "_PIECE", 700)
    shapes = np.array([*mixed(rng, 1000, 60), *shapely.from_wkt(ODD)])
    # Some tasks then take several pieces.
    shapes[::50] = shapely.MultiPoint(rng.uniform(0, 9, (5000, 2)))
    series = gpd.GeoSeries(shapes, crs=crs)
    assert_same_balls(bh.balls(table_of(series), workers=workers), bh.balls(series))
    series[[851, 990]] = shapely.Point(0, 101)
    with pytest.raises(ValueError, match="position 851 has a latitude"):
        bh.balls(table_of(series), workers=workers)


def test_streams_without_rows(series):
    table = table_of(series)
    for batches in ([], table.slice(0, 0).to_batches()):
        a, b = (pa.RecordBatchReader.from_batches(table.schema, batches) for _ in "ab")
        assert_same_balls(bh.balls(a), bh.balls(series[:0]))
        assert bh.pairwise(b, series).shape == (0, len(series))


def test_a_spent_stream_is_not_an_empty_one():
    stream = once(column([POINT]))
    bh.balls(stream)
    with pytest.raises(ValueError, match="read already"):
        bh.pairwise(stream)


def test_a_tables_other_columns_are_noted():
    assert read(column([POINT]).append_column("n", [[1]])).arrow_columns == ("geom", "n")


def test_balls_hold_one_batch_at_a_time():
    schema, held = column([]).schema, []

    def batches():
        for _ in range(5):
            held.append(pa.total_allocated_bytes())
            yield column([POINT] * 1000).to_batches()[0]

    assert len(bh.balls(pa.RecordBatchReader.from_batches(schema, batches()))) == 5000
    assert max(held) - held[0] < 1000 * len(POINT)


def test_a_failing_stream_is_an_error():
    def batches():
        yield from column([POINT] * 3).to_batches()
        raise OSError("the disk is gone")

    with pytest.raises(ValueError, match=r"(?s)after 3 rows.*the disk is gone"):
        bh.balls(pa.RecordBatchReader.from_batches(column([]).schema, batches()))


def head(code, count):
    return struct.pack("<BII", 1, code, count)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b"", "ends too soon"),
        (POINT[:-1], "ends too soon"),
        (POINT + b"\0\0", "2 bytes follow"),
        (POINT.hex().encode(), "byte order"),
        (head(99, 0), "code 99"),
        (head(9, 1) + POINT, "curve"),
        (head(1010, 0), "curve"),
        (head(6, 1) + POINT, "wrong type"),
        *((head(code, 2**32 - 1), "ends too soon") for code in range(2, 8)),
        (head(7, 1) * 100_000 + POINT, "nested over 32"),
        (head(2, 1) + bytes(16), "one vertex"),
        (head(3, 1) + struct.pack("<I8d", 4, *range(8)), "not closed"),
        (head(3, 2) + struct.pack("<II8d", 0, 4, *[0] * 8), "without a shell"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_wkb_names_its_row(value, cause):
    table = column([POINT] * 9 + [value, POINT])
    with pytest.raises(ValueError, match=f"the geometry at position 9 .*{cause}"):
        bh.balls(once(table))
    with pytest.raises(ValueError, match=f"y's geometry at position 9 .*{cause}"):
        bh.pairwise([[0, 0]], once(table))


def test_mutated_wkb_is_refused_or_read_as_shapely_reads_it(series, rng):
    values, refusals = series.dropna().to_wkb().tolist(), []
    for _ in range(1000):
        value = bytearray(values[rng.integers(len(values))])
        value[rng.integers(min(len(value), rng.choice([14, 999])))] = rng.choice([0, 1, 3, 32, 255])
        try:
            found = bh.balls(column([POINT, bytes(value)]))
        except ValueError as error:
            refusals.append(str(error))
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            assert_same_balls(found, bh.balls(shapely.from_wkb([POINT, bytes(value)])))
    assert 100 < len(refusals) < 900
    assert all(text.startswith("the geometry at position 1 ") for text in refusals)


def test_native_columns_that_are_not_what_they_say():
    xy = pa.list_(pa.float64(), 2)
    points = pa.array([[0, 0], [1, 1], [2, 2]], xy)
    offsets = np.array([0, 2, 2, 3], np.int32)
    lines = pa.Array.from_buffers(pa.list_(xy), 3, [None, pa.py_buffer(offsets)], children=[points])
    table = column(lines, "linestring")
    offsets[2] = 99
    for given, cause in [
        (table, "position 1 has damaged offsets"),
        (column(points, "polygon"), "where GeoArrow has a list"),
        (column(points.cast(pa.list_(pa.float32(), 2)), "point"), "float64"),
        (column(points, "wkb"), "cast the WKB"),
        (column(pa.array([[[0, 0], None]], pa.list_(xy)), "linestring"), "finite"),
        (column(pa.array([[None]], pa.list_(pa.list_(xy))), "polygon"), "null part or ring"),
    ]:
        with pytest.raises(ValueError, match=cause):
            bh.balls(given)


def test_the_crs_is_held_to_the_rules_of_a_geoseries():
    places = gpd.GeoSeries.from_wkb([POINT], crs=4326)
    assert bh.pairwise(table_of(places), [[1, 3]]) == pytest.approx(111_195, abs=1)
    with pytest.raises(ValueError, match="CRSs differ"):
        bh.pairwise(table_of(places), places.to_crs(3857))
    with pytest.raises(ValueError, match="x has none"):
        bh.pairwise(column([POINT]), places)
    with pytest.raises(ValueError, match="PROJ does not know"):
        bh.balls(column([POINT], metadata='{"crs": "mine"}'))
    with pytest.raises(ValueError, match="no JSON object"):
        bh.balls(column([POINT], metadata="[1"))


def test_which_column_is_read(tmp_path):
    frame = gpd.GeoDataFrame({"n": [1], "a": gpd.GeoSeries.from_xy([0], [0])}, geometry="a")
    frame = frame.assign(b=gpd.GeoSeries.from_wkb([POINT])).set_geometry("b")
    with pytest.raises(ValueError, match=r"several geometry columns, \['a', 'b'\]"):
        bh.balls(frame.to_arrow())
    frame.to_parquet(tmp_path / "map.parquet")
    for table in (
        pq.read_table(tmp_path / "map.parquet"),
        frame.rename_geometry("geometry").to_arrow(),
    ):
        assert bh.balls(table).centers.tolist() == [[1, 2]]


@pytest.mark.parametrize(("stated", "crs"), [({}, "OGC:CRS84"), ({"crs": None}, None)])
def test_geoparquet_that_tags_only_the_table(stated, crs):
    geo = {"primary_column": "g", "columns": {"g": {"encoding": "WKB", **stated}}}
    assert bh.balls(pa.table({"g": [POINT]}, metadata={"geo": json.dumps(geo)})).crs == crs


def test_data_without_geoarrow_is_refused():
    plain = {"lon": [1.0], "lat": [2.0]}
    for given, cause in [
        (pd.DataFrame(plain), "plain DataFrame, which does not say where its rows are"),
        (pa.table(plain), r"no GeoArrow column among \['lon', 'lat'\]"),
        (duckdb.sql("select 1 as crs"), "no GeoArrow column"),
        (pa.chunked_array([[POINT]]), r"table\.select"),
        (column(pa.array(["POINT (1 2)"]), "wkt"), "geoarrow.wkt"),
    ]:
        with pytest.raises(TypeError, match=cause):
            bh.balls(given)


def test_duckdb(series, tmp_path):
    file = str(tmp_path / "map.parquet")
    gpd.GeoDataFrame({"n": range(len(series))}, geometry=series).to_parquet(file)
    with duckdb.connect() as connection:
        relation = connection.read_parquet(file)
        assert_same(relation, series)
        # One connection has one result open at a time.
        found = bh.pairwise(relation.filter("n < 9"), relation.filter("n >= 9"))
        assert_array_equal(found, bh.pairwise(series[:9], series[9:]))
        line = connection.sql("select 'LINESTRING ZM (0 0 1 2, 6 8 3 4)'::geometry")
        assert bh.balls(line).radii.tolist() == [5]


def test_pyarrow_is_not_needed():
    program = """
import sys
sys.modules["pyarrow"] = None
import duckdb, ball_hausdorff as bh
print(bh.balls(duckdb.sql("select 'LINESTRING (0 0, 6 8)'::geometry")).radii)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[5.]"


def test_the_quickstart_takes_geoparquet(rng, tmp_path, monkeypatch, capsys):
    fusion(rng, 4, 9).to_parquet(tmp_path / "map.parquet")
    monkeypatch.setattr(sys, "argv", ["quickstart", str(tmp_path / "map.parquet")])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/quickstart.py"), run_name="__main__")
    assert "25 rows, 16 with area" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("own", "entry", "code"),
    [
        (None, {"crs": "EPSG:4326"}, "EPSG:4326"),
        ("{}", {}, "OGC:CRS84"),
        ('{"crs": "EPSG:3857"}', {"crs": "EPSG:4326"}, "EPSG:3857"),
        ('{"edges": "spherical"}', None, "OGC:CRS84"),
        ('{"edges": "planar"}', None, None),
        (None, {"crs": None}, None),
    ],
)
def test_a_column_without_a_crs_takes_the_tables(own, entry, code):
    table = column([POINT], metadata=own)
    if entry is not None:
        geo = {"columns": {"geom": {"encoding": "WKB", **entry}}}
        table = table.replace_schema_metadata({"geo": json.dumps(geo)})
    assert bh.balls(table).crs == code


def test_coordinates_are_known_by_their_names_in_either_case():
    points = pa.StructArray.from_arrays([pa.array([2.0]), pa.array([1.0])], ["Y", "X"])
    assert bh.balls(column(points, "point")).centers.tolist() == [[1, 2]]
