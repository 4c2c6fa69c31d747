"""A raster as the fine map of ``downscale``.

A large one is fitted on tiles: groups of cells in one zone that are near and alike. Each cell is
then predicted from that fit, a window at a time, and each zone is shifted to keep its value.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._base import Flags, Floats, Indices, Job, describe_rows, require_memory
from ..covariance import Parts
from ..geometry import Shapes
from ..model import Design
from ..tables.raster import Blocks, Grid, Layout, Window, require_variables
from ._cover import Cover
from ._estimates import Options, Sums, fitted
from ._pieces import Pieces, ratio, totals
from ._refinement import Reached, Refinement
from ._report import Outcome, Rows, Tally
from ._rows import bisected
from ._table import Table, Target
from ._units import Reader, Units

#: A raster of up to so many cells is held whole, and then each piece takes so many bytes.
_WHOLE, _PIECE_BYTES = 2**18, 700
#: Otherwise there are about twice this many tiles, and at least the second number in a zone.
_TILES, _IN_ZONE = 2**16, 32
#: Tiles are made by halving a square of this many.
_SQUARE = 8
#: A tile is halved by a covariate before its place, if that varies in it by more than about
#: a third of this share of its sd, which is measured on one cell in so many.
_ALIKE, _SAMPLED = 0.3, 997
#: Passes over the raster to match the zones. One is enough but for wild covariates.
_PASSES = 20

#: How many cells of some kind a window has, and words that name the first.
_Found = tuple[int, str]


def cut_raster(
    coarse: Shapes,
    valued: Indices,
    raster: xr.Dataset,
    reader: Reader,
    gaps_are_empty: bool,
    options: Options,
    job: Job,
) -> Target:
    """By the ``valued`` zones. If the ``gaps_are_empty``, so is no-data."""
    blocks = _blocks(raster, reader)
    layout, cover = blocks.layout, Cover.of(blocks.layout.grid, coarse, valued, job)
    # Joint draws need every cell at once.
    if is_whole := bool(options.draws) or layout.size <= _WHOLE:
        size = int(_PIECE_BYTES * cover.counts.sum()) + 16 * len(options.labels) * layout.size
        require_memory(size, "downscaling", "coarsen or clip the raster, or leave out draws=")
        table = layout.table(blocks.layers, layout.whole)
        pieces, units = cover.pieces(layout.whole), reader.units(table)
    else:
        samples, gaps = zip(*blocks.each(partial(_survey, reader), job), strict=True)
        sample = reader.units(pd.concat(samples))
        cells = _Cells(cover, reader, sample.design)
        most = np.clip(cover.counts / _IN_ZONE, 1, max(cover.counts.sum() / _TILES, 1))
        spreads = sample.regressors[sample.is_present].std(axis=0)
        sets, values, radii = zip(
            *blocks.each(partial(cells.tiles, most, spreads), job), strict=True
        )
        pieces, units = _joined(sets, values)
    pieces = Pieces.joined([pieces, cover.rests])
    if gaps_are_empty:
        pieces = cover.closed(pieces, units.is_present)
    if is_whole:
        return _Whole(table, units, pieces, raster, blocks)
    return _Tiled(raster, blocks, cells, pieces, units, _rows(gaps), max(radii))


def _blocks(raster: xr.Dataset, reader: Reader) -> Blocks:
    weights = [] if reader.weights is None else [reader.weights]
    require_variables(raster, weights, "weights")
    require_variables(raster, reader.covariates, "covariate")
    names, grid = [*weights, *reader.covariates], Grid.of(raster)
    others = Layout.of(raster, grid, names).dims[:-2]
    if several := [dim for dim in others if raster.sizes[dim] != 1]:
        raise ValueError(
            f"the weights or covariates also vary along {several}; choose one layer, as "
            f"with raster.isel({{{several[0]!r}: 0}})"
        )
    layout = Layout.of(raster, grid, [])
    return Blocks(layout, layout.layers(raster.squeeze(others), names), layout.chunks(raster))


@dataclass(frozen=True, eq=False)
class _Whole(Table):
    """A raster with a unit for each cell."""

    raster: xr.Dataset
    blocks: Blocks

    def downscaled(self, zones: pd.Series, options: Options, job: Job) -> tuple[Any, Outcome]:
        table, outcome = super().downscaled(zones, options, job)
        layout, chunks = self.blocks.layout, self.blocks.chunks
        values = table.to_numpy(copy=True).T.reshape(-1, *layout.shape)
        found = layout.grid.dataset(self.raster, layout.dims, options.labels, values)
        return found.chunk(
            dict(zip(layout.dims, chunks, strict=True))
        ) if chunks else found, outcome


@dataclass(frozen=True, eq=False)
class _Tiled:
    """A raster with a unit for each tile."""

    raster: xr.Dataset
    blocks: Blocks
    cells: _Cells
    pieces: Pieces
    units: Units
    missing: Rows
    #: That of a cell's ball.
    radius: float

    @property
    def work(self) -> int:
        return 2 * len(self.blocks.windows)

    def downscaled(self, zones: pd.Series, options: Options, job: Job) -> tuple[Any, Outcome]:
        surface = fitted(self.pieces, zones, self.units, options, job.silent())
        refinement = Refinement.of(surface, zones.notna().to_numpy(), self.radius)
        cells = replace(self.cells, kriged=None if self.blocks.chunks else {})

        def reach(refinement: Refinement, job: Job) -> tuple[Sequence[Reached], Tally]:
            work = partial(cells.reached, refinement)
            parts, kinds = zip(*self.blocks.each(work, job), strict=True)
            return parts, Tally(*map(_rows, zip(*kinds, strict=True)))

        for again in range(_PASSES):
            parts, tally = reach(refinement, job.silent() if again else job)
            refinement, is_met = refinement.corrected(parts)
            if is_met:
                break
        else:
            raise ValueError(
                f"the cells cannot be made to keep the zones' values of {zones.name!r}; look for "
                "wild values in the covariates, such as a code for missing data"
            )
        if tally.is_wrongly_negative(zones, options):
            # The last step may have carried cells across 0, and a warning names them.
            tally = reach(refinement, job.silent())[1]
        values = self.blocks.stacked(partial(cells.moments, refinement, options.level), 4, job)
        layout = self.blocks.layout
        found = layout.grid.dataset(self.raster, layout.dims, options.labels, values)
        return found, Outcome(surface, self.units.design, tally)


@dataclass(frozen=True, eq=False)
class _Cells:
    """The work on one window, given the table of its cells."""

    cover: Cover
    reader: Reader
    design: Design
    #: One response's levels by the corner of their window, where the result is held anyway.
    kriged: dict[tuple[int, ...], Floats] | None = None

    def tiles(
        self, most: Floats, spreads: Floats, window: Window, table: pd.DataFrame, job: Job
    ) -> tuple[Pieces, Units, float]:
        """Tiles of up to their zone's ``most`` pieces, and the largest radius of those.

        The ``spreads`` are the regressors' sds.
        """
        cells, units = self._read(window, table)
        masses = cells.areas
        if units.weights is not None:
            masses = (
                masses * ratio(units.weights, totals(cells.units, masses, len(table)))[cells.units]
            )
        cells, masses = cells[cells.is_tile], masses[cells.is_tile]
        is_present = units.is_present[cells.units]
        regressors = np.where(is_present[:, None], units.regressors[cells.units], 0)
        places = np.column_stack(np.divmod(cells.units, window[1].stop - window[1].start))
        places = places / np.ceil(np.sqrt(_SQUARE * most.max()))
        keys = np.array([cells.zones, is_present, *places.astype(np.intp).T])
        groups = np.ravel_multi_index(tuple(keys), tuple(keys.max(axis=1, initial=0) + 1))
        points = np.hstack([places, regressors[:, spreads > 0] / (_ALIKE * spreads[spreads > 0])])
        labels = bisected(groups, points, np.ones(len(points)), most[cells.zones])

        order, counts = np.argsort(labels, kind="stable"), np.bincount(labels)
        masses, firsts = np.where(is_present, masses, 0), order[np.cumsum(counts) - counts]
        weights, areas = (totals(labels, own, len(counts)) for own in (masses, cells.areas))
        shares = np.where(
            weights[labels] > 0, ratio(masses, weights[labels]), cells.areas / areas[labels]
        )
        parts = Parts.of(cells.centers[order], cells.radii[order], shares[order], counts)
        balls, numbers = parts.merged(cells.space), np.arange(len(counts))
        tiles = replace(
            cells[firsts], centers=balls.centers, radii=balls.radii, areas=areas, units=numbers
        )
        given = None if units.weights is None else weights
        units = Units(self.design, parts.means @ regressors[order], given, is_present[firsts], True)
        return tiles, units, cells.radii.max(initial=0)

    def reached(
        self, refinement: Refinement, window: Window, table: pd.DataFrame, job: Job
    ) -> tuple[Reached, list[_Found]]:
        """What the cells add to the zones, and those of each kind in a :class:`Tally`."""
        sums, kriged, is_present = self._part(refinement, window, table, job)
        reached, means = refinement.reached(sums, kriged)
        return reached, [_found(own, table) for own in Tally.flags(sums.shares, is_present, means)]

    def moments(
        self, refinement: Refinement, level: float, window: Window, table: pd.DataFrame, job: Job
    ) -> Floats:
        """The four results."""
        return refinement.moments(*self._part(refinement, window, table, job)[:2], level, job)

    def _part(
        self, refinement: Refinement, window: Window, table: pd.DataFrame, job: Job
    ) -> tuple[Sums, Floats, Flags]:
        cells, units = self._read(window, table)
        sums, kept = refinement.part(cells, units), {} if self.kriged is None else self.kriged
        if (corner := tuple(w.start for w in window)) not in kept:
            kept[corner] = refinement.kriging.levels(sums.shares, job)
        return sums, kept[corner], units.is_present

    def _read(self, window: Window, table: pd.DataFrame) -> tuple[Pieces, Units]:
        return self.cover.pieces(window), self.reader.units(table, design=self.design)


def _survey(
    reader: Reader, _: Window, table: pd.DataFrame, job: Job
) -> tuple[pd.DataFrame, _Found]:
    """Some complete cells, among them the heaviest and one with each label, and the others."""
    is_complete, weights = reader.complete(table)
    own = table[is_complete].reset_index(drop=True)
    is_kept = np.arange(len(own)) % _SAMPLED == 0
    if weights is not None and len(own):
        is_kept[weights[is_complete].argmax()] = True
    for name in reader.covariates:
        if own[name].dtype.kind not in "biufmM":
            is_kept |= ~own[name].duplicated().to_numpy()
    return own[is_kept], _found(~is_complete, table)


def _joined(sets: Sequence[Pieces], units: Sequence[Units]) -> tuple[Pieces, Units]:
    """The tiles of all windows."""
    pieces = Pieces.joined(sets)
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(own, name) for own in units])
        for name in ("regressors", "weights", "is_present")
        if getattr(units[0], name) is not None
    }
    return replace(pieces, units=np.arange(len(pieces.units))), units[0]._replace(**arrays)


def _found(flags: Flags, table: pd.DataFrame) -> _Found:
    return int(flags.sum()), describe_rows(np.flatnonzero(flags)[:1], table.index)


def _rows(windows: Sequence[_Found]) -> Rows:
    size, firsts = sum(n for n, _ in windows), [first for n, first in windows if n]
    more = f" and {size - 1} more" if size > 1 else ""
    return Rows(size, firsts[0] + more if firsts else "")
