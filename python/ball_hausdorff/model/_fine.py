"""What ``fine=`` and ``weights=`` put inside observed rows and targets."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from .._base import Floats, Indices, Job, Spatial, describe_rows, running, warn
from ..covariance import Resolution, lifted, spread_area
from ..geometry import CoverageWarning, Shapes, Space, read
from ..solvers import Pieces, firsts_of, groups
from ..tables import PIECE, Cutting, columns, cut, is_raster, opened_map
from ._design import Design
from ._model import Model, TrainingData
from ._pieces import FineColumns, parts_of, ratio, thinned, totals
from ._rows import Rows
from ._targets import read_targets
from ._training import read_training

#: A fit visits its pieces in every round, so its rows share about this many.
_FITTED_PIECES = 2**17
#: The least and the most pieces that a row may keep from each batch.
_LEAST = 32
_MOST = 1024
#: A row is named in a warning if the finer map covers less than this share of it.
_COVERED = 0.9


def observe(
    model: Model, data: gpd.GeoDataFrame, fine: Any, workers: int | None, warns: bool = True
) -> TrainingData:
    """:func:`read_training`, with the weights and any lacking covariates from ``fine``."""
    if fine is None:
        _require_no_weights(model.weights)
        return read_training(model, data, workers, warns)
    columns.require_table("data", data)
    names = FineColumns(model.weights, tuple(c for c in model.covariates if c not in data))
    shapes = read(data, model.space, "data")
    present = np.flatnonzero(~shapes.missing)
    times = model.times(data)
    with running("reading the finer map", None, workers, False) as job:
        cutting = Cutting(
            shapes[present], names.roles, model.time, None if times is None else times[present]
        )
        inside = _Inside.of(fine, names, shapes, present, cutting, pieces_each(len(data)), job)
        if inside.pieces.empty:
            raise ValueError(
                "fine gives no row a weight and every value; check that the maps overlap, and "
                "that each has its true CRS"
            )
        if model.is_sized_by_weights:
            data = data.copy()
            data[model.weights] = inside.weights
        own = replace(
            model, covariates=tuple(c for c in model.covariates if c not in names.covariates)
        )
        training = read_training(own, data, workers, warns)
        rows, pieces, table = inside.within(
            training.rows, data, model, "are left out" if warns else None
        )
        is_area = np.array([label == "area" for label in training.design.sources])
        has_area = is_area[rows.sources[pieces["row"]]]
        design = Design.learn(table, has_area, model.covariates, model.source, model.by_source)
        sources = design.source_codes(table, has_area, np.ones(len(table), bool))
        rows = replace(rows, sources=sources[~pieces["row"].duplicated()])
        resolution = model.resolution(replace(training, design=design, rows=rows), True)
        rows = with_pieces(rows, pieces, design.matrix(table, sources), resolution, True, job)
    design.basis(rows.regressors)
    return replace(training, design=design, rows=rows)


def targets(
    model: Model,
    training: TrainingData,
    resolution: Resolution,
    new: Spatial,
    source: Hashable | None,
    fine: Any,
    weights: Hashable | None,
    workers: int | None,
) -> tuple[Shapes, Rows, dict[str, Floats]]:
    """The results of :func:`read_targets` with ``fine``, and a column for any ``weights``."""
    if fine is None:
        _require_no_weights(weights)
        return *read_targets(model, training, new, source, workers), {}
    if is_raster(new):
        raise TypeError("fine= needs a table of targets; get the raster's with bh.raster.cells")
    design = training.design
    weights = model.weights if weights is None else weights
    names = FineColumns(
        weights, tuple(c for c in model.covariates if c not in getattr(new, "columns", ()))
    )
    own = replace(
        design, covariates=tuple(c for c in design.covariates if c.name not in names.covariates)
    )
    shapes, rows = read_targets(model, replace(training, design=own), new, source, workers)
    with running("reading the finer map", None, workers, False) as job:
        # A target that is wide beside the data's spacing needs many pieces, whatever the units.
        places = lifted(training.rows.balls.centers, shapes.space)
        spacing = np.sqrt(spread_area(places) / len(np.unique(places, axis=0)))
        fineness = np.clip(ratio(spacing / 4, rows.balls.radii), PIECE / 4, PIECE)
        cutting = Cutting(shapes[rows.positions], names.roles, model.time, rows.times, fineness)
        inside = _Inside.of(fine, names, shapes, rows.positions, cutting, _MOST, job)
        rows, pieces, table = inside.within(rows, new, model, "get NaN")
        for name, levels, *_ in design.covariates:
            if levels is not None and name in names.covariates:
                # This names the row of a new label, where the matrix would name its piece.
                odd = table[name].mask(table[name].isin(levels))
                by_row = odd.groupby(rows.positions[pieces["row"]]).first()
                columns.codes(by_row.reindex(range(len(shapes))), levels, "covariate")
        regressors = design.matrix(table, rows.sources[pieces["row"]])
        # Uneven weights make a ball a worse likeness of its pieces than of a plain shape.
        rows = with_pieces(rows, pieces, regressors, resolution, False, job, 0.5)
    if weights is None:
        return shapes, rows, {}
    sums = inside.weights[rows.positions]
    if replace(model, weights=weights).is_sized_by_weights:
        rows = replace(rows, sizes=sums)
    return shapes, rows, {"weight": sums}


def pieces_each(rows: int) -> int:
    """How many pieces each of that many observed rows may keep from each batch."""
    return int(np.clip(_FITTED_PIECES // max(rows, 1), _LEAST, _MOST))


def with_pieces(
    rows: Rows,
    pieces: pd.DataFrame,
    regressors: Floats,
    resolution: Resolution,
    is_observed: bool,
    job: Job,
    factor: float = 1,
) -> Rows:
    """The ``rows`` as weighted means of their ``pieces``, which are sorted by row.

    The pieces are grouped into parts by the usual tolerance, times ``factor``.
    """
    balls = parts_of(pieces, pieces["weight"], pieces["row"])
    parts, homes = resolution.group(balls, is_observed, job, factor)
    # Pieces that share a part and their regressors are one to the model.
    numbers = groups([homes, *regressors.T])
    firsts = firsts_of(numbers)
    owners = balls.owners[firsts]
    offsets = np.searchsorted(owners, np.arange(len(rows) + 1))
    within = homes[firsts] - (np.cumsum(parts.counts) - parts.counts)[owners]
    found = Pieces(offsets, within, totals(numbers, balls.shares, len(firsts)), regressors[firsts])
    return replace(rows, regressors=balls.means @ regressors, parts=parts, pieces=found)


class _Inside(NamedTuple):
    """What a finer map holds inside the rows of a table."""

    names: FineColumns
    #: Those with a weight and every value. Their ``row`` is a position in the table.
    pieces: pd.DataFrame
    #: For each row: its total weight or NaN, and the share of it that has every value.
    weights: Floats
    covered: Floats
    labels: pd.Index | None

    @classmethod
    def of(
        cls,
        fine: Any,
        names: FineColumns,
        shapes: Shapes,
        positions: Indices,
        cutting: Cutting,
        most: int,
        job: Job,
    ) -> _Inside:
        """Cuts ``fine`` by the ``shapes`` at some ``positions``, which are the cutting's rows."""
        rows, roles, time, times, fineness, *_ = cutting
        rows[:0].paths("fine=")
        with opened_map(fine) as opened:
            if time is None or time not in opened:
                time = times = None
            # A place that is read again and again is cut once.
            outlines = pd.factorize(shapely.to_wkb(rows.geometries()))[0]
            places = groups([outlines, *(() if times is None else times.T)])
            firsts = firsts_of(places)
            times = None if times is None else times[firsts]
            fineness = np.broadcast_to(fineness, len(rows))[firsts]
            found = cut(opened, Cutting(rows[firsts], roles, time, times, fineness), job)
            batches, samples = zip(
                *found.each(partial(_read, names, rows.space, most), job), strict=True
            )
        names.warn_of_codes(samples)
        pieces = pd.concat(batches).rename(columns={"row": "place"})
        pieces = pd.DataFrame({"row": positions, "place": places}).merge(pieces)
        known = pieces[pieces["is_known"]]
        covered = totals(known["row"], known["cover"], len(shapes))
        # People count towards a row's total even where a covariate is blank.
        weights, known_weights = (
            totals(p["row"], p["weight"], len(shapes)) for p in (pieces, known)
        )
        covered = np.minimum(covered, np.where(weights > 0, ratio(known_weights, weights), 1))
        weights[covered == 0] = np.nan
        return cls(names, known[known["weight"] > 0], weights, covered, shapes.index)

    def within(
        self, rows: Rows, table: Any, model: Model, fate: str | None
    ) -> tuple[Rows, pd.DataFrame, pd.DataFrame]:
        """Those of the ``rows`` that have pieces, their pieces, and the model's columns at those.

        A warning names the others, with their ``fate``, unless that is None.
        """
        covered = self.covered[rows.positions]
        weights = self.weights[rows.positions]
        is_partial = (weights > 0) & (covered < _COVERED)
        faults = {
            f"fine misses the rows at {{}}, or is blank there, so they {fate}; extend it, or "
            "fill its gaps": covered == 0,
            f"the weights are all 0 at {{}}, so those rows {fate}; correct the weights, or leave "
            "out weights=": weights == 0,
            f"fine covers under {_COVERED:.0%} of the rows at {{}}, by area or by weight, so that "
            "part stands for the whole; fill its gaps, unless nothing lies there": is_partial,
        }
        texts = [
            text.format(describe_rows(rows.positions[flags], self.labels))
            for text, flags in faults.items()
            if flags.any()
        ]
        if texts and fate is not None:
            warn(". Also, ".join(texts), CoverageWarning)
        rows = rows[np.flatnonzero(weights > 0)]
        pieces = self.pieces[self.pieces["row"].isin(rows.positions)].sort_values(
            "row", kind="stable"
        )
        values = self.names.values(pieces)
        for name in (*model.covariates, model.source):
            if name not in values and name in getattr(table, "columns", ()):
                values[name] = table[name].array.take(pieces["row"].to_numpy())
        return rows, pieces.assign(row=np.searchsorted(rows.positions, pieces["row"])), values


def _read(
    names: FineColumns,
    space: Space,
    most: int,
    _: Hashable,
    units: pd.DataFrame,
    pieces: pd.DataFrame,
    job: Job,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A batch's pieces with their values, thinned, and a sample of its units."""
    return thinned(names.read(units, pieces), space, most), names.sample(units)


def _require_no_weights(weights: Hashable | None) -> None:
    if weights is not None:
        raise ValueError(
            f"weights={weights!r} names a column of fine=, which was not given; for a row's "
            "population use offset=, and for its precision error="
        )
