"""One small class for each form that rows are kept in."""

from __future__ import annotations

from abc import ABC, abstractmethod
from enum import IntEnum

import numpy as np
import shapely
from shapely import GeometryType

from .. import _core
from .._base import Flags, Floats, Geometries, Indices
from ._balls import Balls

#: Collections within collections. Opening one copies all that it holds, so depth costs time.
MAX_DEPTH = 32

_POINT = int(GeometryType.POINT)
_POLYGON = int(GeometryType.POLYGON)
_MULTIPOINT = int(GeometryType.MULTIPOINT)
_MULTIPOLYGON = int(GeometryType.MULTIPOLYGON)
#: By type. A missing geometry has type -1, and so takes the last.
_IS_POLYGON = np.isin(np.arange(8), (_POLYGON, _MULTIPOLYGON))


class Kind(IntEnum):
    """What a path's vertices stand for. The core's ``Kind`` has the same numbers."""

    POINTS = 0
    LINE = 1
    SHELL = 2
    HOLE = 3


class Form(ABC):
    """Rows in their own coordinates. A method refuses a row with ``_core.RowError``."""

    #: Coordinates in a vertex.
    dimension: int

    def __init__(self, counts: Indices) -> None:
        #: The vertices in each row. A missing row has none.
        self.counts = counts
        #: Where each row's vertices start, and then where the last one's end.
        self.offsets = offsets_of(counts)

    @abstractmethod
    def take(self, rows: slice | Indices) -> Form:
        """Those rows. A slice has a step of one."""

    @abstractmethod
    def coordinates(self) -> Floats:
        """Every vertex, row after row."""

    @abstractmethod
    def geometries(self) -> Geometries:
        """A fresh array of shapely geometries, with None for a missing row."""

    def paths(self) -> tuple[Indices, Indices]:
        """The length and :class:`Kind` of each path, in the order of the vertices."""
        return self.counts, np.full(len(self.counts), Kind.POINTS)

    def has_polygon(self) -> Flags:
        """Which rows hold a polygon that is not empty."""
        return np.zeros(len(self.counts), bool)


class ShapelyForm(Form):
    """An array of shapely geometries that nobody else holds."""

    dimension = 2

    def __init__(self, array: Geometries, counts: Indices | None = None) -> None:
        self.array = array
        super().__init__(self._count() if counts is None else counts)

    def _count(self) -> Indices:
        counts: Indices = shapely.get_num_coordinates(self.array)
        # Blank cells make POINT (NaN NaN), which WKB and older GEOS hold to be the empty point.
        if np.count_nonzero(single := counts == 1):
            x = shapely.get_x(self.array, out=np.zeros(len(counts)), where=single)
            rows = np.flatnonzero(np.isnan(x))
            blank = rows[np.isnan(shapely.get_coordinates(self.array[rows])).all(axis=1)]
            self.array[blank] = None
            counts[blank] = 0
        return counts

    def take(self, rows: slice | Indices) -> Form:
        return ShapelyForm(self.array[rows].copy(), self.counts[rows])

    def coordinates(self) -> Floats:
        found: Floats = shapely.get_coordinates(self.array)
        return found

    def geometries(self) -> Geometries:
        result = self.array.copy()
        result[self.counts == 0] = None
        return result

    def paths(self) -> tuple[Indices, Indices]:
        # Taking a geometry apart copies it, so multipoints and plain polygons stay whole.
        parts, types, _ = self._parts(_MULTIPOINT)
        is_points = (types == _POINT) | (types == _MULTIPOINT)
        kinds = np.select([is_points, types == _POLYGON], [Kind.POINTS, Kind.SHELL], Kind.LINE)
        sizes = 1 + shapely.get_num_interior_rings(parts)
        lengths = np.repeat(shapely.get_num_coordinates(parts), sizes)
        holed = sizes > 1
        lengths[np.repeat(holed, sizes)] = shapely.get_num_points(shapely.get_rings(parts[holed]))
        all_kinds = np.full(len(lengths), Kind.HOLE)
        all_kinds[np.cumsum(sizes) - sizes] = kinds
        return lengths, all_kinds

    def has_polygon(self) -> Flags:
        types = shapely.get_type_id(self.array)
        if not np.count_nonzero(types > _MULTIPOLYGON):
            found: Flags = _IS_POLYGON.take(types) & self.counts.astype(bool)
            return found
        # A collection takes its dimension from empty members too, so look inside.
        parts, types, owners = self._parts(_MULTIPOLYGON)
        found = np.zeros(len(self.array), bool)
        found[owners[_IS_POLYGON[types] & ~shapely.is_empty(parts)]] = True
        return found

    def _parts(self, whole: int) -> tuple[Geometries, Indices, Indices]:
        """The parts in order, their types and their rows. Types up to ``whole`` stay whole."""
        parts = self.array
        owners = np.arange(len(self.array))
        depth = 0
        while (nested := (types := shapely.get_type_id(parts)) > whole).any():
            if (depth := depth + 1) > MAX_DEPTH and (deep := types > _MULTIPOLYGON).any():
                raise _core.RowError(
                    int(owners[deep][0]),
                    f"has collections nested over {MAX_DEPTH} deep; "
                    "flatten it with shapely.union_all",
                )
            sizes = np.where(nested, shapely.get_num_geometries(parts), 1)
            members = shapely.get_parts(parts[nested])
            parts = np.repeat(parts, sizes)
            owners = np.repeat(owners, sizes)
            parts[np.repeat(nested, sizes)] = members
        return parts, types, owners


class PointsForm(Form):
    """Finite sets of points in any dimension."""

    def __init__(self, points: Floats, counts: Indices) -> None:
        super().__init__(counts)
        self.points = points
        self.dimension = points.shape[1]

    def take(self, rows: slice | Indices) -> Form:
        return PointsForm(self.points[items_of(self.offsets, rows)], self.counts[rows])

    def coordinates(self) -> Floats:
        return self.points

    def geometries(self) -> Geometries:
        if self.dimension not in (2, 3):
            raise ValueError(
                f"a geometry has 2 or 3 coordinates, but these points have {self.dimension}"
            )
        result = np.empty(len(self.counts), object)
        owners = np.repeat(np.arange(len(result)), self.counts)
        if self.counts.max(initial=0) > 1:
            shapely.multipoints(self.points, indices=owners, out=result)
        else:
            result[owners] = shapely.points(self.points)
        return result


class BallsForm(Form):
    """Balls, whose one vertex each is the centre."""

    def __init__(self, balls: Balls, degrees_per_unit: float) -> None:
        self.balls = balls
        self.degrees_per_unit = degrees_per_unit
        self.dimension = balls.centers.shape[1]
        super().__init__((~balls.missing).astype(np.intp))

    def take(self, rows: slice | Indices) -> Form:
        return BallsForm(self.balls[rows], self.degrees_per_unit)

    def coordinates(self) -> Floats:
        return self.balls.centers[self.counts > 0] / self.degrees_per_unit

    def geometries(self) -> Geometries:
        return PointsForm(self.coordinates(), self.counts).geometries()

    def has_polygon(self) -> Flags:
        return self.balls.has_area


def offsets_of(counts: Indices) -> Indices:
    """Where each row's items start, and then where the last one's end."""
    offsets = np.zeros(len(counts) + 1, np.intp)
    offsets[1:] = counts
    return np.add.accumulate(offsets)


def items_of(offsets: Indices, rows: slice | Indices) -> slice | Indices:
    """Where the items of some ``rows`` lie."""
    if isinstance(rows, slice):
        start, stop, _ = rows.indices(len(offsets) - 1)
        return slice(offsets[start], offsets[stop])
    ends = offsets[1:][rows]
    counts = ends - offsets[:-1][rows]
    found: Indices = np.repeat(ends - np.cumsum(counts), counts) + np.arange(counts.sum())
    return found
