"""What ``fine=`` and ``weights=`` put inside observed rows and targets."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shapely

from .._base import Flags, Floats, Indices, Job, describe_rows, running, warn
from ..covariance import Resolution
from ..geometry import CoverageWarning, Shapes, Space
from ..solvers import Pieces, firsts_of, groups
from ..tables import PIECE, Cutting, cut, opened_map
from ._model import Model
from ._pieces import FineColumns, parts_of, ratio, thinned, totals
from ._rows import Rows

#: A fit visits its pieces in every round, so its rows share about this many.
_FITTED_PIECES = 2**17
#: The least and the most pieces that a row may keep from each batch.
_LEAST = 32
_MOST = 1024
#: A row is named in a warning if the finer map covers less than this share of it.
_COVERED = 0.9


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


class Inside(NamedTuple):
    """What a finer map holds inside the rows of a table."""

    #: Those with a weight and every value, by ``row``, which is a position in the table.
    pieces: pd.DataFrame
    #: The model's columns at each of the pieces.
    table: pd.DataFrame
    #: For each row: its total weight or NaN, and the share of it that has every value.
    weights: Floats
    covered: Floats

    @classmethod
    def of(
        cls,
        fine: Any,
        model: Model,
        table: Any,
        shapes: Shapes,
        workers: int | None,
        target_fineness: Floats | None = None,
    ) -> Inside | None:
        """Cuts ``fine``, if there is one, by the ``shapes`` of a ``table``.

        For targets, ``target_fineness`` is the longest piece as a share of each one's width.
        """
        if fine is None:
            _require_no_weights(model.weights)
            return None
        own = getattr(table, "columns", ())
        lacking = tuple(name for name in model.predictors if name not in own)
        names = FineColumns(model.weights, lacking, model.groups)
        times = model.times(table)
        is_placed = ~shapes.missing if times is None else ~shapes.missing & ~np.isnan(times[:, 0])
        positions = np.flatnonzero(is_placed)
        rows = shapes[positions]
        rows[:0].paths("fine=")
        most = pieces_each(len(shapes)) if target_fineness is None else _MOST
        with (
            opened_map(fine) as opened,
            running("reading the finer map", None, workers, False) as job,
        ):
            time = model.time if model.time in opened else None
            times = None if time is None or times is None else times[positions]
            # A place that is read again and again is cut once.
            outlines = pd.factorize(shapely.to_wkb(rows.geometries()))[0]
            places = groups([outlines, *(() if times is None else times.T)])
            firsts = firsts_of(places)
            times = None if times is None else times[firsts]
            fineness = PIECE if target_fineness is None else target_fineness[positions[firsts]]
            found = cut(opened, Cutting(rows[firsts], names.roles, time, times, fineness), job)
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
        pieces = known[known["weight"] > 0].sort_values("row", kind="stable")
        values = names.values(pieces)
        for name in model.predictors:
            if name in own:
                values[name] = table[name].array.take(pieces["row"].to_numpy())
        return cls(pieces, values, weights, covered)

    @property
    def owners(self) -> Indices:
        """The position in the table of each piece's row."""
        return np.asarray(self.pieces["row"], np.intp)

    def usable(self, present: Flags, labels: pd.Index | None, fate: str | None) -> Flags:
        """Which of the rows that are ``present`` have pieces.

        A warning names the others, with their ``fate``, unless that is None.
        """
        is_partial = (self.weights > 0) & (self.covered < _COVERED)
        faults = {
            f"fine misses the rows at {{}}, or is blank there, so they {fate}; extend it, or "
            "fill its gaps": self.covered == 0,
            f"the weights are all 0 at {{}}, so those rows {fate}; correct the weights, or leave "
            "out weights=": self.weights == 0,
            f"fine covers under {_COVERED:.0%} of the rows at {{}}, by area or by weight, so that "
            "part stands for the whole; fill its gaps, unless nothing lies there": is_partial,
        }
        texts = [
            text.format(describe_rows(np.flatnonzero(flags & present), labels))
            for text, flags in faults.items()
            if (flags & present).any()
        ]
        if texts and fate is not None:
            warn(". Also, ".join(texts), CoverageWarning)
        return np.asarray(present & (self.weights > 0))

    def filled(
        self,
        rows: Rows,
        regressors: Floats,
        resolution: Resolution,
        is_observed: bool,
        workers: int | None,
    ) -> Rows:
        """Some usable ``rows`` with their pieces, given the ``regressors`` of every piece."""
        is_kept = np.isin(self.owners, rows.positions)
        # Uneven weights make a ball a worse likeness of a target's pieces than of a plain shape.
        factor = 1 if is_observed else 0.5
        with running("grouping the finer map", None, workers, False) as job:
            kept = self.pieces[is_kept], regressors[is_kept]
            return with_pieces(rows, *kept, resolution, is_observed, job, factor)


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
