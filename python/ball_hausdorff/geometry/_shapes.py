"""The points, lines and rings of geometries, as the flat arrays that the core reads."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import GeometryType

from .._base import Floats, Geometries, Indices, describe_rows
from ._balls import Balls
from ._input import Input, PointSets

#: Geometries taken apart at a time, which bounds the copies and the wait for Ctrl-C.
_BATCH = 2**12


class Kind(IntEnum):
    """What a path's vertices stand for. The core's ``Kind`` has the same numbers."""

    POINTS = 0
    LINE = 1
    SHELL = 2
    HOLE = 3


class Shapes(NamedTuple):
    """Row i has the vertices ``offsets[i]:offsets[i + 1]``, divided into whole paths."""

    #: In the units of the space.
    coordinates: Floats
    offsets: NDArray[np.uintp]
    #: The number of vertices in each path, never zero.
    lengths: NDArray[np.uintp]
    #: The :class:`Kind` of each path. A polygon's holes follow its shell.
    kinds: NDArray[np.uint8]


def shapes(x: Input, purpose: str, rows: Indices | None = None) -> Shapes:
    """The shapes of ``x``, or of its ``rows``. ``purpose`` names what needs them.

    The core refuses empty rows and bad coordinates.
    """
    data = x.data
    if isinstance(data, Balls):
        raise TypeError(
            f"{purpose} needs the shapes themselves, but Balls keep only centres and radii; "
            "pass the geometries or arrays that they were made from"
        )
    if isinstance(data, PointSets):
        coordinates, counts = data.coordinates, np.diff(data.offsets)
        if rows is not None:
            coordinates = coordinates[np.repeat(np.isin(np.arange(len(x)), rows), counts)]
            counts = counts[rows]
        lengths, kinds = counts, np.full(len(counts), Kind.POINTS)
    else:
        refuse_missing(x, data)
        data = data if rows is None else data[rows]
        counts = shapely.get_num_coordinates(data)
        batches = np.split(data, range(_BATCH, len(data), _BATCH))
        coordinates = np.concatenate([shapely.get_coordinates(batch) for batch in batches])
        lengths, kinds = np.hstack([_paths(batch) for batch in batches])
    return Shapes(
        x.in_space_units(coordinates),
        np.append(0, np.cumsum(counts, dtype=np.intp)).astype(np.uintp),
        lengths[lengths > 0].astype(np.uintp),
        kinds[lengths > 0].astype(np.uint8),
    )


def refuse_missing(x: Input, geometries: Geometries) -> None:
    """Raises if any of the ``geometries`` of ``x`` is None."""
    if len(missing := np.flatnonzero(shapely.is_missing(geometries))):
        raise ValueError(
            f"{x.noun} at {describe_rows(missing, x.index)} is missing (None), so it has no "
            "place or size; drop it with gdf[gdf.geometry.notna()]"
        )


def _paths(geometries: Geometries) -> tuple[Indices, Indices]:
    """The length and kind of each path, in the order of ``shapely.get_coordinates``."""
    # Taking a geometry apart copies it, so multipoints and plain polygons stay whole.
    while (nested := (types := shapely.get_type_id(geometries)) > GeometryType.MULTIPOINT).any():
        sizes = np.where(nested, shapely.get_num_geometries(geometries), 1)
        parts = shapely.get_parts(geometries[nested])
        geometries = np.repeat(geometries, sizes)
        geometries[np.repeat(nested, sizes)] = parts
    is_points = (types == GeometryType.POINT) | (types == GeometryType.MULTIPOINT)
    kinds = np.select(
        [is_points, types == GeometryType.POLYGON], [Kind.POINTS, Kind.SHELL], Kind.LINE
    )
    sizes = 1 + shapely.get_num_interior_rings(geometries)
    lengths = np.repeat(shapely.get_num_coordinates(geometries), sizes)
    holed = sizes > 1
    lengths[np.repeat(holed, sizes)] = shapely.get_num_points(shapely.get_rings(geometries[holed]))
    all_kinds = np.full(len(lengths), Kind.HOLE)
    all_kinds[np.cumsum(sizes) - sizes] = kinds
    return lengths, all_kinds
