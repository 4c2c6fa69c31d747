"""What the fine map puts inside the zones, whatever the response."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..._base import Flags, Floats, Job, describe_rows
from ...geometry import SLIVER, Shapes, enclose
from ...tables import FineMap, columns
from .._design import Design
from .._effects import Effects
from .._fine import pieces_each
from .._pieces import FineColumns, ratio, thinned, totals
from ._drawing import irregularity

#: How many units of some kind a batch has, and words that name the first five.
Tally = tuple[int, str]
#: A weight this near to a whole number is one.
_FRACTION = 0.01


class Zones:
    """Reads any batch of pieces. What the units leave of a zone is taken to be like the rest.

    Each array has an entry for each zone, and a last one for none.
    """

    def __init__(
        self,
        names: FineColumns,
        smooth: tuple[Hashable, ...],
        shapes: Shapes,
        fine: FineMap,
        are_counts: bool,
        gaps_are_empty: bool,
        job: Job,
    ) -> None:
        """Learn the zones, in one pass over the batches. The ``smooth`` covariates may bend."""
        self.names = names
        self.shapes = shapes
        self.balls = enclose(shapes, job.workers or None, False)
        #: How far the sizes of the units may say something about their densities.
        self.irregularity = irregularity(fine.areas) if are_counts else 0.0
        self._most = pieces_each(len(shapes))
        count = len(shapes) + 1
        batches, samples, wholes, *tallies = zip(*fine.each(self._surveyed, job), strict=True)
        pieces = pd.concat(batches, ignore_index=True).sort_values("row", kind="stable")
        known = pieces[pieces["is_known"]]
        if (pieces["unit"] < 0).all():
            raise ValueError("the maps do not overlap; check that each has its true CRS")
        if known.empty:
            raise ValueError(
                "no row of fine in the zones has every value; check the join that made it"
            )
        if not known["weight"].any():
            raise ValueError(
                f"the weights {names.weights!r} are all zero; leave them out to weight by area"
            )
        names.warn_of_codes(samples)
        #: Whether most of the weight is in whole numbers, as people are.
        self.are_whole = sum(wholes) > 0
        linear = [name for name in names.covariates if name not in smooth]
        table, sources = names.values(known), np.zeros(len(known), np.int32)
        self.design = Design.learn(table, sources, linear, smooth=smooth)
        self.effects = Effects.learn(self.design, self.design.matrix(table, sources), sources)
        weighted = self._matrix(known).T * known["weight"].to_numpy()
        sums = np.column_stack([totals(known["row"], c, count) for c in (known["area"], *weighted)])
        sums[sums[:, 0] == 0] = sums.sum(axis=0)
        self._densities = sums[:, 1] / sums[:, 0]
        self._typical = ratio(sums[:, 1:], sums[:, 1:2])
        # A neighbour's sliver must not take a whole zone.
        held = totals(known["row"], known[["share", "cover"]].max(axis=1) * known["is_tile"], count)
        self._is_closed = (held >= SLIVER) & gaps_are_empty
        #: Fewer pieces that stand for all of those in the zones.
        self.pieces = self._filled(pieces)
        tiles = self.pieces[self.pieces["is_tile"]]
        in_units, whole = (
            totals(tiles["row"], tiles["cover"] * flags, count) for flags in (tiles["is_known"], 1)
        )
        is_layered = totals(known["row"], ~known["is_tile"], count) > 0
        #: The share of each zone that the units cover, or NaN where they overlap.
        self.covers = np.where(is_layered | (whole == 0), np.nan, ratio(in_units, whole))
        # Units that overlap were not drawn to share anything out.
        self.irregularity *= 1 - is_layered.sum() / known["row"].nunique()
        #: Words that name the units which are missing, which no zone touches, and which the zones
        #: cover only in part.
        self.missing, self.untouched, self.partial = map(named, tallies)

    def read(self, units: pd.DataFrame, pieces: pd.DataFrame) -> pd.DataFrame:
        """A batch's pieces, with their weights and covariates."""
        return self._filled(self._read(units, pieces))

    def regressors(self, pieces: pd.DataFrame) -> Floats:
        """A row for each piece."""
        return np.where(pieces[["is_known"]], self._matrix(pieces), self._typical[pieces["row"]])

    def _matrix(self, pieces: pd.DataFrame) -> Floats:
        sources = np.where(pieces["is_known"], 0, -1)
        return self.effects.expanded(
            self.design.matrix(self.names.values(pieces), sources), sources
        )

    def _read(self, units: pd.DataFrame, pieces: pd.DataFrame) -> pd.DataFrame:
        # What a unit holds beyond a second drawing of the coast belongs within it.
        pieces = self.names.read(
            units, pieces.assign(share=ratio(pieces["share"], in_unit(pieces, pieces["share"])))
        )
        if not self.irregularity:
            return pieces
        sizes = in_unit(pieces, pieces["weight"])
        return pieces.assign(
            covariate_size=np.log(sizes.clip(sizes.min(where=sizes > 0, initial=np.inf)))
        )

    def _filled(self, pieces: pd.DataFrame) -> pd.DataFrame:
        """With a weight where the units give none, and without the gaps that are empty."""
        is_known = pieces["is_known"]
        rows = pieces["row"]
        weights = pieces["weight"].where(is_known, pieces["area"] * self._densities[rows])
        return pieces.assign(weight=weights)[
            is_known | (pieces["is_tile"] & ~self._is_closed[rows])
        ]

    def _surveyed(
        self, _: Hashable, units: pd.DataFrame, pieces: pd.DataFrame, job: Job
    ) -> tuple[object, ...]:
        pieces = self._read(units, pieces)
        names = self.names
        is_inside = pieces["row"] >= 0
        is_complete = names.complete(units)
        is_touched, is_partial = (
            totals(pieces["unit"], own, len(units)) > 0 for own in (is_inside, ~is_inside)
        )
        kinds = ~is_complete, is_complete & ~is_touched, is_complete & is_partial
        weights = 0 if names.weights is None else columns.numbers(units[names.weights], "weight")
        is_whole = np.abs(weights - np.round(weights)) < _FRACTION
        few = thinned(pieces[is_inside], self.shapes.space, self._most)
        return (
            few,
            names.sample(units),
            np.nansum(np.where(is_whole, weights, -weights)),
            *(tally(flags, units.index) for flags in kinds),
        )


def in_unit(pieces: pd.DataFrame, values: ArrayLike) -> Floats:
    """At each piece, the sum of the ``values`` over its unit."""
    at = pieces["unit"].to_numpy() + 1
    return np.asarray(np.bincount(at, values)[at], float)


def tally(flags: Flags, index: pd.Index) -> Tally:
    """Counts and names the flagged rows."""
    rows = np.flatnonzero(flags)
    return len(rows), describe_rows(rows[:5], index)


def named(batches: Sequence[Tally]) -> str:
    """Words that name the rows of all batches, or nothing if there are none."""
    first, text = next((batch for batch in batches if batch[0]), (0, ""))
    more = sum(size for size, _ in batches) - min(first, 5)
    return f"{text} and {more} more" if more else text
