"""Longitudes and latitudes on a flat map, read as the distances read them."""

from __future__ import annotations

from typing import Any

import numpy as np
import shapely
from shapely import Geometry, GeometryType

from .. import _core
from .._base import Floats, Geometries
from ._forms import Kind
from ._shapes import Shapes
from ._spaces import native_space

#: Taller than the globe, so that only longitudes are cut.
_MAP = shapely.box(-180, -91, 180, 91)
#: The core reads no edge specially unless it spans more degrees than this.
_WIDE = 179
#: Degrees to snap to, so that the two ends of a ring around a pole meet again.
_GRID = 2.0**-36
_MULTIPLE = {
    GeometryType.POINT: shapely.MultiPoint,
    GeometryType.LINESTRING: shapely.MultiLineString,
    GeometryType.POLYGON: shapely.MultiPolygon,
}


def as_drawn(shapes: Shapes) -> Geometries:
    """Geometries for a flat map or a planar overlay, in the units of the space.

    On the sphere they lie within ±180°, are cut at the antimeridian, and cover the
    side of each ring that the distances do. Edges stay straight in degrees, so that
    cells still tile. A row that needs no cut is unchanged, even if it is not valid.
    A missing row is None or empty.

    Raises
    ------
    ValueError
        For an edge between antipodes, or a ring that could lie on either side of the globe.
    """
    drawn: Geometries = shapely.transform(shapes.geometries(), shapes.in_space_units)
    if not shapes.space.angular:
        return drawn
    west, south, east, north = shapely.bounds(drawn).T
    at_pole = (np.maximum(north, -south) >= 90) & (shapely.get_dimensions(drawn) > 0)
    is_wide = east - west + north - south >= _WIDE
    rows = np.flatnonzero((west < -180) | (east > 180) | is_wide | at_pole)
    if shapes.balls is not None:
        drawn[rows] = shapely.transform(drawn[rows], _wrapped)
        return drawn
    for part, batch in shapes[rows].batches():
        paths = batch.paths("a map")
        with batch.naming_rows():
            flat = _core.flatten(native_space(shapes.space, 2), paths)
        drawn[rows[part]] = [_assembled(row) for row in flat]
    return drawn


def _assembled(paths: list[tuple[int, list[Floats]]]) -> Geometry:
    """One row from the core's drawings of its paths."""
    polygons: list[list[Geometry]] = []
    others: list[Geometry] = []
    for kind, flat in paths:
        drawings = [drawing.reshape(-1, 2) for drawing in flat]
        if kind == Kind.POINTS:
            others.extend(shapely.points(_wrapped(drawings[0])))
        elif kind == Kind.LINE:
            others.extend(_cut(shapely.linestrings(drawings[0]), GeometryType.LINESTRING))
        else:
            if kind == Kind.SHELL:
                polygons.append([])
            for ring in drawings:
                filled = shapely.multipolygons(_parts(shapely.polygons(ring)))
                polygons[-1].extend(_cut(filled, GeometryType.POLYGON))
    members = [*others, *_parts(shapely.union_all([_odd(parts) for parts in polygons if parts]))]
    if len(members) == 1:
        return members[0]
    kinds = set(shapely.get_type_id(members).tolist())
    join = _MULTIPLE.get(kinds.pop()) if len(kinds) == 1 else None
    return (join or shapely.GeometryCollection)(members)


def _odd(polygons: list[Geometry]) -> Geometry:
    """What lies in an odd number of ``polygons``. Pairing them off keeps an ocean's holes quick."""
    rest = np.array(polygons)
    while (half := len(rest) // 2) > 0:
        merged = shapely.symmetric_difference(rest[:half], rest[half : 2 * half], grid_size=_GRID)
        rest = np.append(merged, rest[2 * half :])
    return shapely.multipolygons(_parts(rest[0]))


def parts_in(geometries: Any, kind: GeometryType = GeometryType.POLYGON) -> Geometries:
    """The parts of one ``kind``, without what a repair or a cut leaves beside them."""
    parts: Geometries = shapely.get_parts(geometries)
    while (shapely.get_type_id(parts) > GeometryType.POLYGON).any():
        parts = shapely.get_parts(parts)
    return parts[np.flatnonzero((shapely.get_type_id(parts) == kind) & ~shapely.is_empty(parts))]


def _parts(geometry: Geometry, kind: GeometryType = GeometryType.POLYGON) -> Geometries:
    """The valid parts of one ``kind``."""
    return parts_in(shapely.make_valid(geometry), kind)


def _cut(geometry: Geometry, kind: GeometryType) -> list[Geometry]:
    """The parts of ``geometry`` in each turn of longitude, moved to within ±180°."""
    if geometry.is_empty:
        return []
    west, _, east, _ = geometry.bounds
    first = int(np.floor((west + 180) / 360))
    turns = range(first, max(first + 1, int(np.ceil((east + 180) / 360))))
    found: list[Geometry] = []
    for turn in turns:
        moved = shapely.transform(geometry, lambda points, by=(360 * turn, 0): points - by)
        if len(turns) > 1:
            moved = shapely.intersection(shapely.make_valid(moved), _MAP)
        found.extend(_parts(moved, kind))
    return found


def _wrapped(points: Floats) -> Floats:
    return np.column_stack([points[:, 0] - 360 * np.round(points[:, 0] / 360), points[:, 1]])
