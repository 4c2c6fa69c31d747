"""Cuts a grid by zones. Only the cells on a border are cut one by one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import shapely

from .._base import Flags, Floats, Geometries, Indices, Job
from ..geometry import Shapes, Space, Sphere, boxes, ground_per_area, repaired
from ..support import Pieces, cut
from ._grid import Grid

#: In a zone that is fewer cells across than this, a cell may need several balls.
_ACROSS = 5
#: Degrees after which a run ends, since a longer edge could be read the other way round.
_WIDEST = 45


@dataclass(frozen=True, eq=False)
class Runs:
    """Stretches of a row of cells that each lie within one zone."""

    #: In the units of the space.
    grid: Grid
    space: Space
    #: The number of each one's first cell, counted row by row, in rising order.
    starts: Indices
    lengths: Indices
    zones: Indices
    areas: Floats
    #: Whether each helps to make up its zone, as in :class:`Pieces`.
    is_tile: Flags

    def bands(self, rows: int) -> Iterator[Pieces]:
        """The cells of so many rows at a time, each as one ball whose unit is its number."""
        bands = self.starts // (rows * len(self.grid.x))
        for ends in pairwise([*np.flatnonzero(np.diff(bands, prepend=-1)), len(bands)]):
            own = slice(*ends)
            cells, owners = _cells(self.starts[own], self.lengths[own])
            low, high = np.hsplit(self.grid.bounds(*np.divmod(cells, len(self.grid.x))), 2)
            centers, sides = (low + high) / 2, high - low
            shares = sides[:, 0] * ground_per_area(self.grid.crs, centers)
            areas = shares * (self.areas[own] / np.bincount(owners, shares))[owners]
            if isinstance(self.space, Sphere):
                sides = self.space.radius * np.radians(sides)
                sides[:, 0] *= np.cos(np.radians(centers[:, 1]))
            # The ball with a rectangle's spread.
            radii, zones = np.hypot(*sides.T) / np.sqrt(6), self.zones[own][owners]
            yield Pieces(self.space, centers, radii, areas, zones, cells, self.is_tile[own][owners])


def cut_grid(grid: Grid, coarse: Shapes, gaps_are_empty: bool, job: Job) -> tuple[Pieces, Runs]:
    """The overlay of ``coarse`` and all cells: as runs where it can, and else as pieces."""
    flat = replace(grid, y=coarse.in_space_units(grid.y), x=coarse.in_space_units(grid.x))
    zones, width = repaired(coarse, job), len(grid.x)
    is_border = _borders(flat, zones)
    is_joined = np.abs(flat.x[1:] - flat.x[:-1, ::-1]).min(axis=1) <= 1e-6 * np.ptp(flat.x[0])
    if coarse.space.angular:
        is_border[:, np.abs(flat.x).max(axis=1) > 180] = True
        is_joined &= np.diff(flat.x[:, 0] // _WIDEST) == 0
    goes_on = np.pad(~is_border[:, 1:] & ~is_border[:, :-1] & is_joined, [(0, 0), (1, 1)])
    starts = np.flatnonzero(~is_border & ~goes_on[:, :-1])
    lengths = np.flatnonzero(~is_border & ~goes_on[:, 1:]) + 1 - starts

    first = flat.bounds(*np.divmod(starts, width)).reshape(-1, 2, 2)
    rows, owners = shapely.STRtree(zones).query(shapely.points(first.mean(axis=1)), "intersects")
    rows, distinct = np.unique(rows, return_index=True)
    starts, lengths, owners = starts[rows], lengths[rows], owners[distinct]
    is_run = shapely.area(zones)[owners] >= (_ACROSS * np.ptp(first[rows], axis=1).max(axis=1)) ** 2
    is_border.flat[_cells(starts[~is_run], lengths[~is_run])[0]] = True
    starts, lengths, owners = starts[is_run], lengths[is_run], owners[is_run]

    single = np.flatnonzero(is_border)
    if not len(single) + len(starts):
        raise ValueError(
            f"the maps do not overlap: coarse spans {shapely.total_bounds(zones)} and the raster "
            f"spans {_extent(flat)}; check that each has its true CRS"
        )
    a, b = (grid.bounds(*np.divmod(end, width)) for end in (starts, starts + lengths - 1))
    spans = np.hstack([np.minimum(a, b)[:, :2], np.maximum(a, b)[:, 2:]])
    fine = boxes(np.vstack([spans, grid.bounds(*np.divmod(single, width))]), coarse.crs)
    pieces = cut(coarse, fine, gaps_are_empty, job)
    is_inner = (pieces.units >= 0) & (pieces.units < len(starts))
    inner, pieces = pieces[is_inner], pieces[~is_inner]
    areas = np.bincount(
        inner.units, inner.areas * (inner.zones == owners[inner.units]), len(starts)
    )
    cells = np.concatenate([starts, single, [-1]])[pieces.units]
    is_tile = ~np.isin(owners, inner.zones[~inner.is_tile])
    runs = Runs(flat, coarse.space, starts, lengths, owners, areas.astype(float), is_tile)
    return replace(pieces, units=cells), runs


def _borders(grid: Grid, zones: Geometries) -> Flags:
    """The cells that the outline of a zone may cross."""
    step = min(np.diff(grid.y).min(), np.diff(grid.x).min())
    lines = shapely.clip_by_rect(
        shapely.boundary(zones), *_extent(grid) + step * np.repeat([-1, 1], 2)
    )
    points, owners = shapely.get_coordinates(
        shapely.segmentize(shapely.get_parts(lines), 0.9 * step), return_index=True
    )
    segments, places, lookups = np.flatnonzero(np.diff(owners) == 0), [], []
    for edges, values in ((grid.y, points[:, 1]), (grid.x, points[:, 0])):
        # A grid of the globe may hold one meridian twice.
        _, firsts, lookup = np.unique(np.round(edges[:, 0] / step, 2), True, True)
        at = np.maximum(np.searchsorted(edges[firsts, 0], values, "right") - 1, 0)
        places.append((at[segments], at[segments + 1]))
        lookups.append(lookup)
    # No segment is as long as a cell, so it stays in the four cells that its ends span.
    found = np.zeros([lookup.max() + 1 for lookup in lookups], bool)
    for rows in places[0]:
        for columns in places[1]:
            found[rows, columns] = True
    return found[np.ix_(*lookups)]


def _extent(grid: Grid) -> Floats:
    return np.array([grid.x.min(), grid.y.min(), grid.x.max(), grid.y.max()])


def _cells(starts: Indices, lengths: Indices) -> tuple[Indices, Indices]:
    """The number of each cell in some runs, and its run."""
    owners = np.repeat(np.arange(len(starts)), lengths)
    return (starts - np.cumsum(lengths) + lengths)[owners] + np.arange(len(owners)), owners
