"""The pieces into which zones cut a grid's cells, for any window of it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
import shapely

from .._base import Flags, Floats, Geometries, Indices, Job
from ..geometry import Euclidean, Shapes, Sphere, ground_per_area, read, repaired
from ..tables.raster import ROUNDING, Grid, Window
from ._cutting import ball_sizes, flat_cut
from ._pieces import Pieces, totals
from ._scan import Runs, ranges, scan

#: Vertices, and crossings of the grid's lines, that are scanned at a time.
_BATCH = 2**18
#: However thin a zone is, its outline is cut into no more balls than about this.
_ALONG = 1024
#: Metres over which a projection's scale is taken to change evenly.
_STEADY = 1e5
#: As in the overlay of two tables: less than this share of a cell outside the zones is no piece,
#: and less than the second share of a cell or a zone is a sliver.
_MISMATCH, _SLIVER = 0.1, 0.01


class _Strips(NamedTuple):
    """The stretches of each row or column of cells between rising edges, in their order.

    A cell has two if it spans the antimeridian, and a globe may hold one strip twice.
    """

    numbers: Indices
    cells: Indices
    #: Where each starts, in its cell's own longitudes.
    lows: Floats
    widths: Floats
    is_first: Flags

    @classmethod
    def of(cls, bounds: Floats, is_longitude: bool) -> tuple[Floats, _Strips]:
        """The edges and the strips of the cells with those ``bounds``."""
        turns = np.repeat([0, -360, 360] if is_longitude else [0], len(bounds))
        spans = np.resize(bounds, (len(turns), 2)) + turns[:, None]
        spans = np.clip(spans, -180, 180) if is_longitude else spans
        values = np.unique(spans[spans[:, 1] > spans[:, 0]])
        edges = values[np.diff(values, prepend=-np.inf) > ROUNDING * np.diff(bounds).min()]
        first, last = np.searchsorted(edges, spans.T, "right") - 1
        numbers, owners = ranges(first, last - first)
        order = np.argsort(numbers, kind="stable")
        numbers, owners = numbers[order], owners[order]
        places = edges[numbers] - turns[owners], np.diff(edges)[numbers]
        return edges, cls(numbers, owners % len(bounds), *places, np.diff(numbers, prepend=-1) > 0)

    def within(self, cells: slice) -> _Strips:
        is_own = (cells.start <= self.cells) & (self.cells < cells.stop)
        return _Strips._make(field[is_own] for field in self)

    def extents(self, edges: Floats) -> Floats:
        """The ends of each stretch that they cover without a gap."""
        is_covered = np.bincount(self.numbers, minlength=len(edges)) > 0
        return edges[np.diff(is_covered, prepend=False)].reshape(-1, 2)

    def widest(self, edges: Floats, spans: Floats) -> Floats:
        """The greatest width of those that each span touches."""
        widths = np.zeros(len(edges) + 2)
        widths[self.numbers + 1] = self.widths
        ends = np.searchsorted(edges, spans) + np.array([0, 1])
        return np.maximum.reduceat(widths, ends.ravel())[::2]


@dataclass(frozen=True, eq=False)
class Cover:
    """Its size follows the zones' outlines, and not the number of cells."""

    #: In the units of the space.
    grid: Grid
    x: _Strips
    y: _Strips
    #: Of strips, in the order of their rows. Their polygons are the zones' rows.
    runs: Runs
    #: The area on the ground of a unit of area at the start of each run, and its rise per strip.
    grounds: Floats
    #: The parts of the zones that lie outside the raster.
    rests: Pieces
    #: The share of each zone below which its units are only a sliver of it.
    slivers: Floats

    @classmethod
    def of(cls, grid: Grid, coarse: Shapes, rows: Indices, job: Job) -> Cover:
        """By those ``rows`` of ``coarse``."""
        grid.require_crs(coarse.crs, "coarse")
        grid = replace(grid, y=coarse.in_space_units(grid.y), x=coarse.in_space_units(grid.x))
        (east, x), (north, y) = _Strips.of(grid.x, coarse.space.angular), _Strips.of(grid.y, False)
        zones = repaired(coarse[rows], job)
        rests = _rests(coarse[rows], zones, x.extents(east), y.extents(north), job)

        areas, lengths, bounds = shapely.area(zones), shapely.length(zones), shapely.bounds(zones)
        sizes = np.maximum(ball_sizes(np.sqrt(areas), True, coarse.crs)[:-1], lengths / _ALONG)
        sides = np.column_stack([x.widest(east, bounds[:, ::2]), y.widest(north, bounds[:, 1::2])])
        splits = 2 ** np.ceil(np.log2(np.maximum(sides / sizes[:, None], 1))).astype(np.intp)
        work = shapely.get_num_coordinates(zones) + lengths / np.minimum(sizes, np.median(x.widths))
        sets = []
        for own in np.split(
            np.arange(len(rows)), np.flatnonzero(np.diff(work.cumsum() // _BATCH)) + 1
        ):
            runs = scan(zones[own], (east, north), splits[own])
            sets.append(runs._replace(polygons=rows[own][runs.polygons]))
            job.advance(1)
        runs = Runs.joined(sets)
        if coarse.crs is not None and coarse.crs.is_projected:
            metres = x.widths.max() * coarse.crs.axis_info[0].unit_conversion_factor
            runs = runs.shortened(max(int(_STEADY / metres), 1))
        runs = runs.take(np.argsort(runs.rows, kind="stable"))

        long, extra = np.flatnonzero(runs.lengths > 1), runs.lengths - 1
        places = np.column_stack([runs.starts, runs.rows]) + runs.moments[:, 1:3]
        places = np.vstack([places, places[long] + np.outer(extra[long], [1, 0])])
        points = [
            np.interp(p, np.arange(len(e)), e) for p, e in zip(places.T, (east, north), strict=True)
        ]
        scales = ground_per_area(coarse.crs, np.vstack([np.column_stack(points), rests.centers]))
        grounds = np.column_stack([scales[: len(extra)], 0 * extra])
        grounds[long, 1] = (scales[len(extra) : len(places)] - scales[long]) / extra[long]
        rests = replace(rests, areas=rests.areas * scales[len(places) :], zones=rows[rests.zones])
        slivers = np.zeros(len(coarse))
        slivers[rows] = _SLIVER * np.minimum(sides.prod(axis=1) / areas, 1)
        return cls(grid, x, y, runs, grounds, rests, slivers)

    @property
    def counts(self) -> Floats:
        """About how many pieces each zone has."""
        return totals(self.runs.polygons, self.runs.lengths.astype(float), len(self.slivers))

    def pieces(self, window: Window) -> Pieces:
        """Those of the cells in a ``window``, within which the units are numbered."""
        runs, y, x = self.runs, self.y.within(window[0]), self.x.within(window[1])
        first, last = np.searchsorted(runs.rows, [y.numbers, y.numbers + 1])
        at, i = ranges(first, last - first)
        first, last = np.searchsorted(
            x.numbers, [runs.starts[at], runs.starts[at] + runs.lengths[at]]
        )
        j, owners = ranges(first, last - first)
        at, i = at[owners], i[owners]
        share, u, v, across, up = runs.moments.take(at, axis=0).T
        (top, left), width = (w.start for w in window), window[1].stop - window[1].start
        units, wide, high = (y.cells[i] - top) * width + x.cells[j] - left, x.widths[j], y.widths[i]
        ground = self.grounds[at, 0] + self.grounds[at, 1] * (x.numbers[j] - runs.starts[at])
        centers = x.lows[j] + u * wide, y.lows[i] + v * high
        own = np.array([share * wide * high, ground, *centers, across * wide**2, up * high**2])

        cells, beyond = self._beyond(window, units, own)
        areas, ground, east, north, across, up = np.hstack([own, beyond])
        if isinstance(space := self.rests.space, Sphere):
            degree, narrowing = np.radians(space.radius), np.cos(np.radians(north))
            ground = degree**2 * narrowing * (1 - np.radians(1) ** 2 * up / 2)
            across, up = across * (degree * narrowing) ** 2, up * degree**2
        balls = np.column_stack([east, north]), np.sqrt(2 * (across + up)), areas * ground
        zones = np.pad(runs.polygons[at], (0, len(cells)), constant_values=-1)
        is_tile = np.pad(x.is_first[j] & y.is_first[i], (0, len(cells)))
        return Pieces(space, *balls, zones, np.append(units, cells), is_tile)

    def closed(self, pieces: Pieces, is_present: Flags) -> Pieces:
        """All the zones' ``pieces``, without what the units that are present leave of them."""
        is_held, areas = np.append(is_present, False)[pieces.units], pieces.areas * pieces.is_tile
        held, whole = (totals(pieces.zones, a, len(self.slivers)) for a in (areas * is_held, areas))
        # A neighbour's sliver must not take a whole zone.
        return pieces[is_held | (held <= self.slivers * whole)[pieces.zones]]

    def _beyond(self, window: Window, units: Indices, pieces: Floats) -> tuple[Indices, Floats]:
        """The cells that the zones cover only in part, and the rest of each, as ``pieces`` are."""
        y, x = self.grid.y[window[0]], self.grid.x[window[1]]
        whole = np.outer(np.diff(y), np.diff(x)).ravel()
        covered = totals(units, pieces[0], len(whole))
        is_open = (covered > 0) & (covered < (1 - _MISMATCH) * whole)
        cells, (areas, ground, *rest) = np.flatnonzero(is_open), pieces[:, is_open[units]]
        owners, left = np.searchsorted(cells, units[is_open[units]]), (whole - covered)[cells]
        found = np.empty((len(pieces), len(cells)))
        found[:2] = left, totals(owners, areas * ground, len(cells)) / covered[cells]
        for k, spans in enumerate([x[cells % len(x)], y[cells // len(x)]]):
            middles, sides = spans.mean(axis=1), spans[:, 1] - spans[:, 0]
            gaps = rest[k] - middles[owners]
            first, second = (
                totals(owners, areas * m, len(cells)) for m in (gaps, gaps**2 + rest[2 + k])
            )
            found[2 + k] = middles + np.clip(-first / left, -sides / 2, sides / 2)
            found[4 + k] = (whole[cells] * sides**2 / 12 - second) / left - (first / left) ** 2
        found[4:] = np.maximum(found[4:], 0)
        return cells, found


def _rests(coarse: Shapes, zones: Geometries, x: Floats, y: Floats, job: Job) -> Pieces:
    """What the raster's extents along ``x`` and ``y`` leave of the zones, by the rules for tables.

    The raster's reach beyond the zones is no second drawing of their coast, so it is left out.
    """
    boxes = np.array([[a[0], b[0], a[1], b[1]] for a, b in product(x, y)])
    bounds = shapely.bounds(zones)[:, None]
    is_within = ((bounds[..., :2] >= boxes[:, :2]) & (bounds[..., 2:] <= boxes[:, 2:])).all(axis=2)
    is_within = is_within.any(axis=1)
    parts = np.concatenate([shapely.clip_by_rect(zones[~is_within], *box) for box in boxes])
    # The overlay also checks the zones, and needs something to cut them by.
    parts = np.append(parts[shapely.area(parts) > 0], zones[is_within][:1])
    if not len(parts):
        extent = np.array([x.min(), y.min(), x.max(), y.max()])
        raise ValueError(
            f"the maps do not overlap: coarse spans {shapely.total_bounds(zones)} and the raster "
            f"spans {extent}; check that each has its true CRS"
        )
    pieces = flat_cut(coarse, read([shapely.geometrycollections(parts)], Euclidean()), False, job)
    return pieces[(pieces.units < 0) & ~is_within[pieces.zones]]
