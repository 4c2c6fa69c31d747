"""A finer map as batches of units, each with the pieces into which some rows cut them.

The pieces of a batch are a table with these columns:

========  ==============================================================================
row       The position of the row that holds the piece, or -1 for none.
unit      The position of its unit in the batch, or -1 for none.
x, y      Its centroid, in the rows' coordinates.
radius    That of the ball with its spread, in the units of the rows' space.
area      On the ground, up to a factor. For a point or a line, its ``cover``.
cover     The part of its row that it takes up on the flat map. A point of the finer map has 1.
share     The part of its unit's weight that it holds.
is_tile   Whether it is among the pieces that make up its row, as overlapping units are not.
========  ==============================================================================
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, TypeVar

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from .._base import Floats, Geometries, Indices, Job
from ..covariance import split
from ..geometry import (
    Euclidean,
    Ground,
    Overlay,
    Shapes,
    Space,
    Sphere,
    as_drawn,
    overlay,
    read,
    read_together,
    repaired,
    require_apart,
    shared,
)
from . import _columns as columns

#: No piece is longer than so many metres, over which a map's scale is taken as constant.
_FLAT = 2e5
#: The usual length of a piece, as a share of its row's width.
PIECE = 0.3

T = TypeVar("T")
#: Takes a batch's key, the table of its units, their pieces and a job.
Work = Callable[[Hashable, pd.DataFrame, pd.DataFrame, Job], T]


class Cutting(NamedTuple):
    """How a finer map is to be cut."""

    #: None of them is missing.
    rows: Shapes
    #: The columns to read, and what each serves as.
    roles: dict[Hashable, str]
    #: A column by which each unit meets only the rows whose ``times`` it shares.
    time: Hashable | None = None
    times: Floats | None = None
    #: The longest that a piece may be, as a share of its row's width. A line is cut finer.
    fineness: Floats | float = PIECE
    #: Whether the rows are polygons that do not overlap. What each map leaves of the other then
    #: makes pieces too, as :func:`overlay` says.
    are_zones: bool = False
    gaps_are_empty: bool = False
    #: Whether the map must be one batch, however large.
    is_whole: bool = False


class FineMap(Protocol):
    """A table or a raster, cut by some rows."""

    #: The area of each unit, where the map is a table of polygons. Otherwise it is empty.
    areas: Floats
    #: Whether :meth:`mapped` leaves its work until the result is used.
    is_lazy: bool

    def each(self, work: Work[T], job: Job) -> list[T]:
        """The result of the ``work`` on each batch."""

    def mapped(self, work: Work[Floats], names: Sequence[str], count: int, job: Job) -> list[Any]:
        """So many maps like this one, from ``work`` that gives a row for each name in each."""


@dataclass(frozen=True, eq=False)
class Outlines:
    """Rows on a flat map: those with area as polygons, and the others as weighted points."""

    space: Space
    ground: Ground
    #: Empty where a row has no area.
    polygons: Geometries
    #: The area of each row on the flat map, and last an infinite one for no row.
    areas: Floats
    #: The longest that a piece of each row may be, and last of no row.
    sizes: Floats
    #: The pieces of the rows without area, which have no unit yet.
    probes: pd.DataFrame
    #: As in the :class:`Cutting`.
    times: Floats | None
    are_zones: bool

    @classmethod
    def of(cls, cutting: Cutting, job: Job) -> Outlines:
        """The outlines of the rows."""
        rows = cutting.rows
        are_zones = cutting.are_zones
        has_area = rows.has_polygon() | are_zones
        polygons = np.full(len(rows), shapely.Polygon())
        polygons[has_area] = repaired(rows[has_area], job)
        if are_zones:
            require_apart(rows, polygons, job)
        others = as_drawn(rows[~has_area])
        areas = shapely.area(polygons)
        sizes = np.sqrt(areas)
        sizes[~has_area] = shapely.length(others) / 8
        sizes *= cutting.fineness
        if isinstance(rows.space, Sphere):
            sizes = np.minimum(sizes, np.degrees(_FLAT / rows.space.radius))
        elif rows.crs is not None:
            sizes = np.minimum(sizes, _FLAT / rows.crs.axis_info[0].unit_conversion_factor)
        probes = _balls(others, sizes[~has_area], job)
        probes["row"] = np.flatnonzero(~has_area)[probes["row"]]
        ground = Ground.of(rows.crs, rows.space.angular, np.append(polygons, others))
        return cls(
            rows.space,
            ground,
            polygons,
            np.append(areas, np.inf),
            np.append(sizes, np.median(sizes) if len(sizes) else 0),
            probes,
            cutting.times,
            are_zones,
        )

    def during(self, period: Floats | None) -> Outlines:
        """The outlines with only the rows that meet a ``period``, which excludes its end.

        A period is its middle and half its length. None is all time.
        """
        if self.times is None or period is None:
            return self
        middles, halves = self.times.T
        starts = middles - halves
        start = period[0] - period[1]
        # The margin keeps rounding from joining two periods that only abut.
        margins = 1e-6 * (halves + period[1])
        gaps = np.abs(starts - start)
        lengths = 2 * np.where(starts < start, halves, period[1])
        is_met = (gaps + margins < lengths) | (gaps <= margins)
        polygons = np.where(is_met, self.polygons, shapely.Polygon())
        return replace(self, polygons=polygons, probes=self.probes[is_met[self.probes["row"]]])

    def pieces(self, found: Overlay, unit_areas: Floats, job: Job) -> pd.DataFrame:
        """The polygons of an overlay, each as one ball or several."""
        # The parts of one polygon can lie on either side of the map.
        polygons, owners = shapely.get_parts(found.polygons, return_index=True)
        drawn = shapely.area(polygons)
        rows = found.zones[owners]
        sizes = self.sizes[rows]
        if self.are_zones:
            # A piece matters less where its unit is far wider than its zone, and least if it is all
            # of its zone.
            widths = np.sqrt(np.append(unit_areas, 0)[found.units[owners]] / self.areas[rows])
            sizes *= (widths / 2).clip(1, 2 + 2 * drawn / self.areas[rows])
        balls = _balls(polygons, sizes, job)
        areas = balls["area"] * drawn[balls["row"]]
        owners = owners[balls["row"]]
        rows = found.zones[owners]
        units = found.units[owners]
        return balls.assign(
            row=rows,
            unit=units,
            area=areas * self.ground.at(balls[["x", "y"]].to_numpy(), balls["radius"] ** 2 / 4),
            cover=areas / self.areas[rows],
            share=areas / np.append(unit_areas, np.inf)[units],
            is_tile=found.is_tile[owners],
        )


def in_space(pieces: pd.DataFrame, space: Space) -> pd.DataFrame:
    """The ``pieces`` of a flat map, with any radii in degrees as lengths on the sphere."""
    if not isinstance(space, Sphere):
        return pieces
    narrowing = np.sqrt((1 + np.cos(np.radians(pieces["y"])) ** 2) / 2)
    return pieces.assign(radius=space.radius * np.radians(pieces["radius"]) * narrowing)


@contextmanager
def opened_map(fine: Any) -> Iterator[Any]:
    """``fine`` as a GeoDataFrame or a Dataset, for :func:`cut`."""
    if columns.is_raster(fine):
        from .raster import opened

        with opened(fine) as raster:
            yield raster
    elif len(columns.require_table("fine", fine)):
        yield fine
    else:
        raise ValueError("fine has no rows; check the filter or join that made it")


def cut(fine: Any, cutting: Cutting, job: Job) -> FineMap:
    """Cuts an :func:`opened_map` by some rows."""
    if columns.is_raster(fine):
        from .raster import RasterMap

        return RasterMap(fine, cutting, job)
    return _TableMap(fine, cutting, job)


class _TableMap:
    """Polygons or points, as one batch."""

    is_lazy = False

    def __init__(self, fine: gpd.GeoDataFrame, cutting: Cutting, job: Job) -> None:
        rows = cutting.rows
        self.table = fine
        is_placed = fine.crs is not None and rows.crs is not None
        stated = gpd.GeoSeries([], crs=rows.crs)
        converted = fine.geometry.to_crs(rows.crs) if is_placed else fine
        shapes = read_together({"the data": stated, "fine": converted}, rows.space)[1]
        present = np.flatnonzero(~shapes.missing)
        units = np.full(len(fine), shapely.Polygon())
        if shapes.is_points:
            units[present] = as_drawn(shapes[present])
        else:
            units[present] = repaired(shapes[present], job)
        self.areas = np.empty(0) if shapes.is_points else shapely.area(units)
        outlines = Outlines.of(cutting, job)

        periods: dict[Any, Any] = {None: slice(None)}
        if cutting.time is not None:
            own = np.column_stack(columns.times(columns.column(fine, cutting.time, "time")))
            periods = pd.DataFrame(own[present]).groupby([0, 1]).indices
        found = []
        for period, own in periods.items():
            some = present[own]
            pieces = _cut(
                outlines.during(period), units[some], shapes.is_points, cutting.gaps_are_empty, job
            )
            found.append(pieces.assign(unit=np.append(some, -1)[pieces["unit"]]))
        self.pieces = in_space(pd.concat(found, ignore_index=True), rows.space)

    def each(self, work: Work[T], job: Job) -> list[T]:
        return [work(0, self.table, self.pieces, job)]

    def mapped(self, work: Work[Floats], names: Sequence[str], count: int, job: Job) -> list[Any]:
        geometry = self.table.geometry.array
        return [
            gpd.GeoDataFrame(values.T, self.table.index, list(names), geometry=geometry.copy())
            for values in np.split(self.each(work, job)[0], count)
        ]


def _cut(
    outlines: Outlines, units: Geometries, are_points: bool, gaps_are_empty: bool, job: Job
) -> pd.DataFrame:
    """The pieces that the rows share with the ``units``."""
    polygons = outlines.polygons
    tree = shapely.STRtree(units)
    if are_points:
        rows, held = tree.query(polygons, "intersects")
        # A point on a border is shared between the rows that it divides.
        on_border = ~shapely.contains_properly(polygons[rows], units[held])
        shares = 1 / np.where(on_border, np.bincount(held, on_border)[held].clip(1), 1)
        x, y = shapely.get_coordinates(units[held]).T
        pieces = pd.DataFrame({"row": rows, "x": x, "y": y, "radius": 0.0, "area": shares})
        pieces = pieces.assign(unit=held, cover=1.0, share=shares, is_tile=True)
    elif not outlines.are_zones:
        pieces = outlines.pieces(shared(polygons, units, job), shapely.area(units), job)
    else:
        found = overlay(polygons, units, job, gaps_are_empty)
        pieces = outlines.pieces(found, shapely.area(units), job)
    probes = outlines.probes
    at, held = tree.query(shapely.points(probes[["x", "y"]].to_numpy()), "intersects")
    shares = probes["area"].to_numpy()[at] / np.bincount(at)[at]
    return pd.concat([pieces, located(probes.iloc[at].assign(area=shares), held)])


def located(probes: pd.DataFrame, units: Indices) -> pd.DataFrame:
    """The ``probes`` as pieces of those ``units``. A row's weight is then their mean weight."""
    return probes.assign(unit=units, cover=probes["area"], share=probes["area"], is_tile=True)


def _balls(shapes: Geometries, sizes: Floats, job: Job) -> pd.DataFrame:
    """Each flat shape as balls of up to its size, with their shares of it as ``area``."""
    # The map is flat in degrees too, where the core would bend its edges.
    middles = shapely.bounds(shapes).reshape(-1, 2, 2).mean(axis=1)
    parts = split(read(shapes, Euclidean()), middles, sizes, job)
    x, y = parts.centers.T
    return pd.DataFrame(
        {"row": parts.owners, "x": x, "y": y, "radius": parts.radii, "area": parts.shares}
    )
