"""Geometries as flat paths."""

import shapely

from ball_hausdorff.geometry import _shapes, read
from ball_hausdorff.geometry._forms import Kind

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
