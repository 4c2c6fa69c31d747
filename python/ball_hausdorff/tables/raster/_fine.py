"""A raster as a finer map: a batch for each window, and no shapely object for any cell."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
import xarray as xr
from pyproj import Transformer

from ..._base import Floats, Geometries, Indices, Job, require_memory
from ...geometry import MISMATCH, NEGLIGIBLE, Shapes, Space, as_drawn, outside, read
from .. import _columns as columns
from .._fine import Cutting, Outlines, T, Work, in_space, located
from ._blocks import BATCH, Blocks, window_shape
from ._cells import Layout, Window, read_layers, require_variables
from ._grid import ROUNDING, Grid
from ._reading import label_type
from ._scan import SQUARE, scan

#: What a piece takes while it is worked on.
_PIECE_BYTES = 700


class RasterMap:
    """The :class:`FineMap` of a raster."""

    def __init__(self, raster: xr.Dataset, cutting: Cutting, job: Job) -> None:
        rows, roles, time, *_ = cutting
        for name, role in roles.items():
            require_variables(raster, [name], role)
        grid = Grid.of(raster, roles)
        others = [dim for dim in Layout.of(raster, grid, roles).dims[:-2] if dim != time]
        if several := [dim for dim in others if raster.sizes[dim] != 1]:
            raise ValueError(
                f"the weights or covariates also vary along {several}; choose one layer, as "
                f"with raster.isel({{{several[0]!r}: 0}})"
            )
        self.raster = raster.squeeze(others, drop=True)
        layout = Layout.of(self.raster, grid, roles)
        # A window has one time, and so meets one set of rows.
        sides = [1] * len(layout.dims[:-2]) + window_shape(layout.shape[-2:])
        if cutting.is_whole:
            remedy = "coarsen or clip the raster, or leave out draws="
            require_memory(_PIECE_BYTES * layout.size, "the whole raster's pieces", remedy)
            sides = list(layout.shape)
        self.blocks = Blocks(layout, read_layers(self.raster, roles), sides)
        self.is_lazy = bool(layout.chunks)
        self.areas = np.empty(0)
        periods = None
        if time in layout.dims:
            moments = read_layers(raster, [time, *roles])[time].values
            periods = np.column_stack(columns.times(pd.Series(moments, name=time)))

        classes = {}
        for name, role in roles.items():
            if role == "covariate" and "flag_values" in raster[name].attrs:
                # Every window needs the same labels, so this takes a pass of its own.
                values = pd.concat(self.blocks.each(partial(_distinct, name), job))
                classes[name] = label_type(values)
        own, back, stretches = _converted(rows, grid)
        x = own.in_space_units(grid.x)
        y = own.in_space_units(grid.y)
        outlines = Outlines.of(cutting._replace(rows=own), job)
        self.cutter = _Cutter(outlines, x, y, periods, classes, rows.space, back, stretches)
        if cutting.are_zones:
            self.cutter = replace(self.cutter, rests=self.cutter.outside(job))

    def each(self, work: Work[T], job: Job) -> list[T]:
        """The results of all windows."""
        return self.blocks.each(partial(self.cutter.applied, work), job)

    def mapped(
        self, work: Work[Floats], names: Sequence[str], count: int, job: Job
    ) -> list[xr.Dataset]:
        """Datasets on the raster's grid, which are lazy if the raster is chunked."""
        values = self.blocks.stacked(partial(self.cutter.applied, work), count * len(names), job)
        layout = self.blocks.layout
        return [
            layout.grid.dataset(self.raster, layout.dims, names, values[first:])
            for first in range(0, len(values), len(names))
        ]


def _distinct(name: Hashable, window: Window, table: pd.DataFrame, job: Job) -> pd.Series:
    return table[name].drop_duplicates()


def _converted(rows: Shapes, grid: Grid) -> tuple[Shapes, Transformer | None, Floats]:
    """The rows in the raster's CRS, the way back, and the factor on each row's lengths then."""
    if not grid.differs_from(rows.crs):
        return rows, None, np.empty(0)
    drawn = as_drawn(rows)
    lengths = shapely.length(drawn)
    # A straight edge becomes a curve.
    smooth = shapely.segmentize(drawn, np.where(lengths > 0, lengths / 256, 1))
    own = read(gpd.GeoSeries(smooth, rows.index, rows.crs).to_crs(grid.crs))
    own = replace(own, noun=rows.noun, origin=rows.origin)
    stretches = lengths / np.maximum(shapely.length(as_drawn(own)), np.finfo(float).tiny)
    back = Transformer.from_crs(grid.crs, rows.crs, always_xy=True)
    return own, back, np.append(stretches, stretches.max(initial=0))


class _Axis(NamedTuple):
    """The strips between rising ``edges``, and the cell of each, or -1 in a gap."""

    edges: Floats
    cells: Indices

    @classmethod
    def of(cls, bounds: Floats, splits: int = 1) -> _Axis:
        """With that many strips in each of the cells with those ``bounds``."""
        values = np.unique(np.linspace(bounds[:, 0], bounds[:, 1], splits + 1))
        edges = values[np.diff(values, prepend=-np.inf) > ROUNDING * np.diff(bounds).min() / splits]
        middles = (edges[1:] + edges[:-1]) / 2
        order = bounds[:, 0].argsort()
        cells = order[np.searchsorted(bounds[order, 0], middles) - 1]
        return cls(edges, np.where(middles < bounds[cells, 1], cells, -1))

    def holding(self, places: Floats) -> Indices:
        """The cell at each place, or -1."""
        return np.append(self.cells, -1)[np.searchsorted(self.edges, places, "right") - 1]

    @property
    def extents(self) -> Floats:
        """The ends of each stretch that has no gap."""
        return self.edges[np.diff(self.cells >= 0, prepend=False, append=False)].reshape(-1, 2)


@dataclass(frozen=True, eq=False)
class _Cutter:
    """Cuts any window. It holds nothing that grows with the number of cells."""

    #: The rows in the raster's CRS, and the bounds of its columns and rows of cells.
    outlines: Outlines
    x: Floats
    y: Floats
    #: The middle and half the length of the time of each of the raster's layers.
    periods: Floats | None
    #: The types of the covariates that have CF's ``flag_values``.
    classes: dict[Hashable, Any]
    #: That of the rows as they were given, and the results of :func:`_converted`.
    space: Space
    back: Transformer | None
    stretches: Floats
    #: Where gaps are pieces too, those outside the raster. They go with the first window.
    rests: pd.DataFrame | None = None

    def applied(self, work: Work[T], window: Window, table: pd.DataFrame, job: Job) -> T:
        """The ``work`` on a window, whose cells are in the ``table``."""
        table = table.astype(self.classes)
        job.advance(1)
        return work(tuple(w.start for w in window), table, self.pieces(window), job)

    def pieces(self, window: Window) -> pd.DataFrame:
        """The pieces of a window's cells."""
        outlines = self.outlines.during(
            None if self.periods is None else self.periods[window[0].start]
        )
        east = self._unwrapped[window[-1]]
        north = self.y[window[-2]]
        # Cells that are large beside the rows are seen as several.
        size = outlines.sizes[-1] or np.inf
        splits = np.ceil(max(np.diff(east).max(), np.diff(north).max()) / size)
        splits = int(max(min(splits, np.sqrt(BATCH / len(east) / len(north))), 1))
        x = _Axis.of(east, splits)
        y = _Axis.of(north, splits)

        (i, j, rows), moments = self._scanned(outlines.polygons, x, y)
        units = y.cells[j] * len(east) + x.cells[i]
        share, u, v, uu, vv = moments
        u = u / share
        v = v / share
        widths = np.diff(x.edges)[i]
        heights = np.diff(y.edges)[j]
        across = (uu / share - u**2) * widths**2
        up = (vv / share - v**2) * heights**2
        centers = np.column_stack([x.edges[i] + u * widths, y.edges[j] + v * heights])
        areas = share * widths * heights
        is_repeat = pd.Index(np.round(self.x[:, 0] / np.diff(self.x).min() / ROUNDING)).duplicated()
        found = [
            pd.DataFrame(
                {
                    "row": rows,
                    "unit": units,
                    "x": centers[:, 0],
                    "y": centers[:, 1],
                    "radius": np.sqrt(2 * np.maximum(across + up, 0)),
                    "area": areas * outlines.ground.at(centers, up),
                    "cover": areas / outlines.areas[rows],
                    "share": areas / np.outer(np.diff(north), np.diff(east)).ravel()[units],
                    "is_tile": (rows >= 0) & ~is_repeat[window[-1]][x.cells[i]],
                }
            )
        ]
        probes = outlines.probes
        for turn in self._turns if len(probes) else ():
            i = x.holding(probes["x"].to_numpy() - turn)
            j = y.holding(probes["y"].to_numpy())
            found.append(located(probes, j * len(east) + i)[(i >= 0) & (j >= 0)])
        if self.rests is not None and not any(w.start for w in window):
            found.append(self.rests)
        return self._placed(pd.concat(found, ignore_index=True))

    def outside(self, job: Job) -> pd.DataFrame:
        """The pieces of the rows that lie outside the raster."""
        x = np.concatenate([_Axis.of(self._unwrapped).extents + turn for turn in self._turns])
        y = _Axis.of(self.y).extents
        extent = shapely.union_all(shapely.box(x[:, :1], y[:, 0], x[:, 1:], y[:, 1]))
        found = outside(self.outlines.polygons, extent, job)
        return self.outlines.pieces(found, np.empty(0), job)

    def _scanned(self, polygons: Geometries, x: _Axis, y: _Axis) -> tuple[Indices, Floats]:
        """The results of :func:`scan` for the rows' ``polygons``, and for what they leave."""
        west, south, east, north = shapely.bounds(polygons).T
        is_near = (south < y.edges[-1]) & (north > y.edges[0])
        found = [(np.empty((3, 0), np.intp), SQUARE[:, :0])]
        for edges in (x.edges + turn for turn in self._turns):
            if len(rows := np.flatnonzero(is_near & (west < edges[-1]) & (east > edges[0]))):
                keys, moments = scan(polygons[rows], edges, y.edges)
                keys[2] = rows[keys[2]]
                found.append((keys, moments))
        keys, moments = map(np.hstack, zip(*found, strict=True))
        if self.rests is not None:
            shape = len(x.cells), len(y.cells)
            strips = np.ravel_multi_index(tuple(keys[:2]), shape)
            left = SQUARE - [np.bincount(strips, own, np.prod(shape)) for own in moments]
            cells = np.add.outer((x.cells + 1) * (shape[1] + 1), y.cells + 1).ravel()
            open_shares = np.bincount(cells, left[0])[cells] / np.bincount(cells)[cells]
            (strips,) = np.nonzero(
                (open_shares > MISMATCH) & (open_shares < 1) & (left[0] > NEGLIGIBLE)
            )
            keys = np.hstack([keys, [*np.unravel_index(strips, shape), np.full(len(strips), -1)]])
            moments = np.hstack([moments, left[:, strips]])
        is_cell = (x.cells[keys[0]] >= 0) & (y.cells[keys[1]] >= 0)
        return keys[:, is_cell], moments[:, is_cell]

    def _placed(self, pieces: pd.DataFrame) -> pd.DataFrame:
        """The ``pieces`` in the rows' own CRS and space."""
        if self.back is not None:
            x, y = self.back.transform(pieces["x"].to_numpy(), pieces["y"].to_numpy())
            radii = pieces["radius"] * self.stretches[pieces["row"]]
            pieces = pieces.assign(x=x, y=y, radius=radii)
        return in_space(pieces, self.space)

    @property
    def _turns(self) -> list[int]:
        """What may be added to a cell's x without moving it."""
        return [0, -360, 360] if self.outlines.space.angular else [0]

    @property
    def _unwrapped(self) -> Floats:
        """The bounds along x, without a jump at the antimeridian."""
        if not self.outlines.space.angular:
            return self.x
        return np.unwrap(self.x[:, :1], period=360, axis=0) - self.x[:, :1] + self.x
