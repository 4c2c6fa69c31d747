"""Layouts, broadcasting, refusals and interruption for the Hausdorff metrics."""

import _thread
import threading

import geopandas as gpd
import numpy as np
import pytest
import shapely
from hausdorff_oracle import random_geometry
from scipy.spatial.distance import cdist, squareform
from shapely import LineString, Point, Polygon, box

import ball_hausdorff as bh

METRICS = ["hausdorff", "vertex_hausdorff"]


@pytest.fixture(params=[None, 4326])
def x(request, rng):
    return gpd.GeoSeries([random_geometry(rng, i % 2) for i in range(40)], crs=request.param)


@pytest.mark.parametrize("metric", METRICS)
def test_every_layout_gives_the_same_bits(x, metric, tmp_path):
    square = bh.pairwise(x, metric=metric)
    same = np.testing.assert_array_equal
    same(bh.pairwise(x, metric=metric, condensed=True), squareform(square))
    same(bh.pairwise(x, x, metric=metric, workers=1), square)
    same(bh.pairwise(x[:7], x[5:], metric=metric, workers=3), square[:7, 5:])
    same(bh.pairwise(x, metric=metric, dtype=np.float32), square.astype(np.float32))
    out = np.memmap(tmp_path / "matrix", np.float64, "w+", shape=square.shape)
    assert bh.pairwise(x, metric=metric, out=out) is out
    same(out, square)
    same(bh.distance(x, x.array[::-1], metric=metric), np.fliplr(square).diagonal())
    same(bh.distance(x, x[3], metric=metric), square[3])
    same(bh.distance(x[3], x, metric=metric), square[3])


def test_directed_keeps_its_direction_when_one_side_repeats():
    boxes, point = [box(0, 0, 3, 4), box(0, 0, 6, 8)], Point(0, 0)
    assert bh.directed_hausdorff(boxes, point).tolist() == [5, 10]
    assert bh.directed_hausdorff(point, boxes).tolist() == [0, 0]


@pytest.mark.parametrize("metric", METRICS)
def test_no_rows_and_one_row(x, metric):
    assert bh.pairwise(x[:0], x, metric=metric).shape == (0, 40)
    assert bh.pairwise(x[:0], metric=metric).shape == (0, 0)
    assert bh.pairwise(x[:1], metric=metric).tolist() == [[0]]
    assert bh.pairwise(x[:1], metric=metric, condensed=True).shape == (0,)
    assert bh.distance(x[:1], x[:0], metric=metric).shape == (0,)


def test_single_points_give_their_distances(rng):
    points = rng.random((9, 2))
    np.testing.assert_allclose(bh.pairwise(points, metric="hausdorff"), cdist(points, points))


def test_z_and_other_angular_units():
    line = LineString([(0, 0, np.nan), (100, 0, 7)])
    grads = gpd.GeoSeries([line, shapely.MultiPoint(line.coords)], crs=4807)
    assert bh.pairwise(grads, metric="hausdorff", space=bh.Sphere(1))[0, 1] == pytest.approx(
        np.pi / 4
    )


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    ("wkt", "cause"),
    [
        ("LINESTRING (0 0, NaN 1, 4 0)", "non-finite coordinate"),
        ("POINT (47 122)", "latitude out of range"),
    ],
)
def test_a_bad_row_is_named_and_out_is_untouched(wkt, cause):
    good = gpd.GeoSeries([box(0, 0, 1, 1)], crs=4326)
    bad = gpd.GeoSeries.from_wkt(["POINT (0 0)", wkt], index=["a", "b"], crs=4326)
    out = np.full((1, 2), -1.0)
    with pytest.raises(ValueError, match=rf"y's geometry at position 1 \(index 'b'\).*{cause}"):
        bh.pairwise(good, bad, metric="hausdorff", out=out)
    assert (out == -1).all()


def test_balls_are_refused_with_what_to_pass(x):
    with pytest.raises(TypeError, match="pass the geometries"):
        bh.pairwise(bh.balls(x), metric="hausdorff")
    with pytest.raises(TypeError, match="pass the geometries"):
        bh.directed_hausdorff(x, bh.balls(x))


def test_progress_reaches_the_end(x, capsys):
    bh.pairwise(x, metric="hausdorff", progress=True)
    assert "hausdorff: 100%" in capsys.readouterr().err


def test_ctrl_c_stops_the_matrix():
    turn = np.linspace(0, 2 * np.pi, 2000)
    discs = [Polygon(np.column_stack([np.cos(turn + i), np.sin(turn + i)])) for i in range(200)]
    out = np.full((200, 200), -1.0)
    timer = threading.Timer(0.5, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        bh.pairwise(discs, metric="hausdorff", out=out, workers=1)
    assert (out == -1).mean() > 0.5
