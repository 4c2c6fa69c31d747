"""A raster as the fine map of ``downscale``.

A large one is fitted on tiles: groups of cells in one zone that are near and alike. Each cell is
then predicted from that fit, a band at a time, and each zone is shifted to keep its value.
"""

from __future__ import annotations

import json
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr

from .._base import Floats, Indices, Job, require_memory
from ..covariance import Parts
from ..geometry import Shapes
from ..support import Estimates, Options, Pieces, Shares, Sums, Units, bisected, estimates
from ._cells import Layout, require_variables
from ._grid import Grid
from ._reading import opened
from ._runs import Runs, cut_grid

#: Up to so many cells within the zones, each is a piece of the fit, and takes so many bytes.
_WHOLE, _PIECE_BYTES = 2**20, 700
#: Otherwise there are about twice this many tiles, and at least the second number in a zone.
_TILES, _IN_ZONE = 2**17, 32
#: Cells in a band.
_BATCH = 2**17
#: Tiles are made by halving a square of this many.
_SQUARE = 8
#: A tile is halved by a covariate before its place, if that varies in it by more than about
#: a third of this share of its sd.
_ALIKE = 0.3


class Downscaling:
    """A raster's weights and covariates as a table, and the way back."""

    def __init__(self, raster: Any, weights: Hashable, covariates: Sequence[Hashable]) -> None:
        with opened(raster) as data:
            self.grid = grid = Grid.of(data)
            weighting = [] if weights is None else [weights]
            require_variables(data, weighting, "weights")
            require_variables(data, covariates, "covariate")
            names = [*weighting, *covariates]
            layout = Layout.of(data, grid, names)
            if others := [dim for dim in layout.dims[:-2] if data.sizes[dim] != 1]:
                raise ValueError(
                    f"the weights or covariates also vary along {others}; choose one layer, as "
                    f"with raster.isel({{{others[0]!r}: 0}})"
                )
            table = layout.table(layout.layers(data, names), layout.whole)
            self.table = gpd.GeoDataFrame(table, copy=False)
            self.frame = data.drop_vars(list(data.data_vars)).compute()

    def cut(
        self,
        coarse: Shapes,
        rows: Indices,
        units: Units,
        gaps_are_empty: bool,
        draws: int,
        job: Job,
    ) -> Cut:
        """By those ``rows`` of ``coarse``. If the ``gaps_are_empty``, so is no-data."""
        self.grid.require_crs(coarse.crs, "coarse")
        border, runs = cut_grid(self.grid, coarse[rows], gaps_are_empty, job)
        border = replace(border, zones=np.append(rows, -1)[border.zones])
        runs, size = replace(runs, zones=rows[runs.zones]), int(runs.lengths.sum())
        # Joint draws need every cell at once.
        most = 1 if draws or size <= _WHOLE else -(-size // _TILES)
        side = int(np.ceil(np.sqrt(_SQUARE * most)))
        height = side * max(_BATCH // (side * len(self.grid.x)), 1)
        if most == 1:
            remedy = "coarsen or clip the raster, or leave out draws="
            require_memory(_PIECE_BYTES * size, "downscaling", remedy)
            sets = [_own(_joined([border, *runs.bands(height)]), units)]
        else:
            sizes = np.clip(np.bincount(runs.zones, runs.lengths) / _IN_ZONE, 1, most)
            spreads = np.array([np.std(x, where=units.is_present) for x in units.regressors.T])
            sets = [_own(border, units)]
            for band in runs.bands(height):
                places = np.column_stack(np.divmod(band.units, len(self.grid.x))) / side
                sets.append(_tiles(band, units, places, spreads, sizes[band.zones]))
                job.advance(1)
        firsts = np.cumsum([0, *(len(own.cells) for own in sets)])
        pieces = _joined(
            [
                replace(own.pieces, units=own.pieces.units + first * (own.pieces.units >= 0))
                for own, first in zip(sets, firsts, strict=False)
            ]
        )
        cells, regressors, weights = (np.concatenate([s[k] for s in sets]) for k in (1, 2, 3))
        given = None if units.weights is None else weights
        tiles = Units(units.design, regressors, given, units.is_present[cells], True)
        if gaps_are_empty:
            pieces = pieces[np.append(tiles.is_present, True)[pieces.units]]
        return Cut(pieces, tiles, cells, int(firsts[1]), units, runs, height)

    def dataset(self, found: Estimates, labels: list[str], attrs: dict[str, Any]) -> xr.Dataset:
        """With ``attrs`` that a NetCDF file can hold."""
        shape = len(self.grid.y), len(self.grid.x)
        arrays = [values.reshape(shape) for values in (*found.moments, *found.draws)]
        result = self.grid.dataset(
            self.frame, self.grid.dims, dict(zip(labels, arrays, strict=True))
        )
        result.attrs |= attrs | {
            "params": json.dumps(attrs["params"]),
            "converged": int(attrs["converged"]),
        }
        return result


@dataclass(frozen=True, eq=False)
class Cut:
    """The pieces to fit on, whose units are some cells and then any tiles."""

    pieces: Pieces
    own: Units
    #: The number of each one's cell, or of one in its tile, and how many are no tiles.
    cells: Indices
    single: int
    #: All of the raster's cells.
    units: Units
    runs: Runs
    #: Rows in a band.
    height: int

    def __len__(self) -> int:
        """The balls to predict."""
        return len(self.pieces.zones) + int(self.runs.lengths.sum()) * self._has_tiles

    @property
    def _has_tiles(self) -> bool:
        return self.single < len(self.cells)

    def estimates(self, zones: pd.Series, options: Options, job: Job) -> Estimates:
        """As if each cell of the raster had been a unit."""
        found, size = (
            estimates(self.pieces, zones, self.own, options, job),
            len(self.units.is_present),
        )
        values = np.full((4 + options.draws, size), np.nan)
        if self._has_tiles:
            self._refine(found, options.level, values, job)
        own = np.vstack([found.moments, found.draws])
        values[:, self.cells[: self.single]] = own[:, : self.single]
        shares = found.problem.shares
        pieces = replace(shares.pieces, units=np.append(self.cells, -1)[shares.pieces.units])
        problem = replace(found.problem, shares=replace(shares, pieces=pieces, unit_count=size))
        return found._replace(problem=problem, moments=values[:4], draws=values[4:])

    def _refine(self, found: Estimates, level: float, values: Floats, job: Job) -> None:
        """Writes the moments of the tiles' cells into ``values``."""
        problem, shares = found.problem, found.problem.shares
        tiles = np.flatnonzero(shares.pieces.units >= self.single)
        known, firsts, groups = np.unique(shares.pieces.zones[tiles], True, True)
        lookup = np.full(shares.zone_count, -1)
        lookup[known] = np.arange(len(known))
        # Where the tiles of a zone have no weight, they still have a rate.
        is_void = np.bincount(groups, shares.masses[tiles]) == 0
        sizes = np.where(is_void[groups], shares.pieces.areas[tiles], shares.masses[tiles])
        totals, each = np.bincount(groups, sizes), problem.bounds.value(found.surface.levels[tiles])

        # Until the moments are known, their places hold what they are made from.
        levels, variances, masses, places = values
        for cells in self.runs.bands(self.height):
            job.advance(2 * len(cells.zones))
            cells = cells[self.units.is_present[cells.units] & (lookup[cells.zones] >= 0)]
            rows, at = cells.units, lookup[cells.zones]
            balls, regressors = Parts(cells.centers, cells.radii), self.units.regressors[rows]
            levels[rows], variances[rows] = found.surface.at(balls, regressors, tiles[firsts[at]])
            masses[rows] = np.where(is_void[at], cells.areas, _masses(cells, self.units))
            places[rows] = at
        if not (is_used := ~np.isnan(places)).any():
            return
        at = places[is_used].astype(np.int32)
        means = np.bincount(groups, sizes * each) / totals
        shifts = problem.bounds.shifts(levels[is_used], at, masses[is_used] / totals[at], means)

        for rows in _batches(is_used):
            at = places[rows].astype(np.intp)
            part = _beside_the_rest(shares, known[at], masses[rows] * ~is_void[at])
            rest, own = np.zeros(shares.zone_count), variances[rows]
            values[:, rows] = Sums(replace(problem, shares=part)).moments(
                np.append(levels[rows] + shifts[at], rest),
                lambda slopes, own=own: slopes[: len(own)] ** 2 * own,  # type: ignore[misc]
                level,
            )
            job.advance(0)
        if np.isnan(found.moments[1, shares.pieces.units[tiles]]).any():
            values[1:] = np.nan


class _Units(NamedTuple):
    """Pieces whose units are numbered from 0, and for each unit a cell and its values."""

    pieces: Pieces
    cells: Indices
    regressors: Floats
    weights: Floats


def _own(pieces: Pieces, units: Units) -> _Units:
    """With a unit for each cell that has a piece."""
    cells, numbers = np.unique(np.append(-1, pieces.units), return_inverse=True)
    cells = cells[1:]
    weights = np.ones(len(cells)) if units.weights is None else units.weights[cells]
    return _Units(replace(pieces, units=numbers[1:] - 1), cells, units.regressors[cells], weights)


def _tiles(cells: Pieces, units: Units, places: Floats, spreads: Floats, most: Floats) -> _Units:
    """Merges up to ``most`` cells into one, within the unit squares of their ``places``."""
    is_present, squares = units.is_present[cells.units], places.astype(np.intp).T
    regressors = np.where(is_present[:, None], units.regressors[cells.units], 0)
    keys = np.array([cells.zones, is_present, *squares])
    groups = np.ravel_multi_index(tuple(keys), tuple(keys.max(axis=1) + 1))
    points = np.hstack([places, regressors[:, spreads > 0] / (_ALIKE * spreads[spreads > 0])])
    labels = bisected(groups, points, np.ones(len(points)), most)
    order, counts = np.argsort(labels, kind="stable"), np.bincount(labels)
    cells, labels, firsts = cells[order], labels[order], np.cumsum(counts) - counts
    masses = np.where(is_present[order], _masses(cells, units), 0)
    weights = np.bincount(labels, masses).astype(float)
    shares = np.where(weights[labels] > 0, masses, cells.areas)
    parts = Parts.of(
        cells.centers, cells.radii, shares / np.bincount(labels, shares)[labels], counts
    )
    balls, areas = parts.merged(cells.space), np.bincount(labels, cells.areas).astype(float)
    numbers = np.arange(len(counts))
    pieces = replace(
        cells[firsts], centers=balls.centers, radii=balls.radii, areas=areas, units=numbers
    )
    return _Units(pieces, cells.units[firsts], parts.means @ regressors[order], weights)


def _masses(cells: Pieces, units: Units) -> Floats:
    return cells.areas if units.weights is None else units.weights[cells.units]


def _beside_the_rest(whole: Shares, zones: Indices, masses: Floats) -> Shares:
    """Some cells as units, and then one piece for the rest of each zone."""
    n, count = len(zones), whole.zone_count
    rest = np.maximum(whole.zone_masses - np.bincount(zones, masses, count), 0)
    owners = np.append(zones, np.arange(count)), np.append(np.arange(n), np.full(count, -1))
    ones, nothing = np.ones(n + count), np.empty((n + count, 0))
    pieces = Pieces(whole.pieces.space, nothing, ones, ones, *owners, ones > 0)
    return Shares(pieces, count, n, np.append(masses, rest), nothing, whole.seen)


def _joined(sets: Sequence[Pieces]) -> Pieces:
    names = [field.name for field in fields(Pieces)][1:]
    return Pieces(sets[0].space, *(np.concatenate([getattr(s, n) for s in sets]) for n in names))


def _batches(flags: Any) -> Iterator[Indices]:
    for start in range(0, len(flags), _BATCH):
        if len(rows := start + np.flatnonzero(flags[start : start + _BATCH])):
            yield rows
