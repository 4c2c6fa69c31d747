"""Geometries as flat paths."""

import geopandas as gpd
import numpy as np
import pytest
import shapely

import ball_hausdorff as bh
from ball_hausdorff.geometry import _shapes, enclose, read
from ball_hausdorff.geometry._forms import MAX_DEPTH, Kind

RING = "(0 0, 4 0, 0 4, 0 0)"


def test_paths_follow_the_coordinates_through_nesting_and_empty_members(monkeypatch):
    monkeypatch.setattr(_shapes, "_PATH_BATCH", 8)
    x = shapely.from_wkt(
        [
            f"MULTIPOLYGON (({RING}, EMPTY, (1 1, 2 1, 2 2, 1 2, 1 1)), EMPTY, ({RING}))",
            "MULTIPOINT (EMPTY, (1 2), (3 4))",
            "GEOMETRYCOLLECTION (GEOMETRYCOLLECTION (MULTILINESTRING ((0 0, 1 1), EMPTY), "
            f"GEOMETRYCOLLECTION EMPTY), POINT (5 5), POLYGON ({RING}))",
            f"LINEARRING {RING}",
        ]
    )
    found = read(x).paths("a test")
    assert found.offsets.tolist() == [0, 13, 15, 22, 26]
    assert list(zip(found.kinds, found.lengths, strict=True)) == [
        (Kind.SHELL, 4),
        (Kind.HOLE, 5),
        (Kind.SHELL, 4),
        (Kind.POINTS, 2),
        (Kind.LINE, 2),
        (Kind.POINTS, 1),
        (Kind.SHELL, 4),
        (Kind.LINE, 4),
    ]
    assert found.coordinates.tolist() == shapely.get_coordinates(x).tolist()


@pytest.mark.parametrize("key", [slice(1, None), slice(None, None, -1), [3, 0, 3], [], slice(3, 1)])
def test_a_subset_of_each_form_holds_those_rows(rng, key):
    sets = [rng.random((count, 2)) for count in (2, 0, 1, 3)]
    geometries = np.array([shapely.multipoints(points) if len(points) else None for points in sets])
    balls = enclose(read(sets))
    for x in (sets, geometries, balls):
        found = read(read(x)[key])
        np.testing.assert_array_equal(enclose(found).embed(), balls[key].embed())
        assert found.missing.tolist() == balls.missing[key].tolist()
    assert shapely.equals(read(sets)[key].geometries(), geometries[key]).tolist() == [
        geometry is not None for geometry in geometries[key]
    ]


def test_a_subset_names_rows_as_the_user_knows_them():
    points = [shapely.Point(0, 0), None, shapely.Point(1, 1), shapely.Point(np.inf, 0)]
    shapes = read(gpd.GeoSeries(points, index=list("abcd")))[1:][[2, 1, 0]]
    assert shapes.index.tolist() == list("dcb")
    with pytest.raises(ValueError, match=r"position 1 \(index 'b'\) is missing"):
        shapes.require_present()
    with pytest.raises(ValueError, match=r"position 3 \(index 'd'\) has a non-finite"):
        enclose(shapes)


@pytest.mark.parametrize("metric", ["bh", "hausdorff"])
def test_collections_nest_to_a_stated_depth(metric):
    def nested(depth):
        wkt = "GEOMETRYCOLLECTION (" * depth + f"MULTIPOLYGON (({RING}))" + ")" * depth
        return shapely.from_wkt([f"POLYGON ({RING})", wkt])

    assert not bh.pairwise(nested(MAX_DEPTH), metric=metric).any()
    with pytest.raises(ValueError, match=f"position 1 has collections nested over {MAX_DEPTH}"):
        bh.pairwise(nested(MAX_DEPTH + 1), metric=metric)
