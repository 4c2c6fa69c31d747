"""What the fine map puts inside the zones, whatever the response."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..._base import Flags, Floats, Job, describe_rows
from ...geometry import SLIVER, Shapes, enclose
from ...tables import FineMap, columns
from .._fine import pieces_each
from .._pieces import FineColumns, ratio, thinned, totals

#: A weight this near to a whole number is one.
_FRACTION = 0.01
#: Units within this share of the largest one's area are like it.
_ALIKE = 0.2


class Zones:
    """Reads any batch of pieces. What the units leave of a zone is taken to be like the rest.

    Each array has an entry for each zone, and a last one for none.
    """

    def __init__(
        self, names: FineColumns, shapes: Shapes, fine: FineMap, gaps_are_empty: bool, job: Job
    ) -> None:
        """Learn the zones, in one pass over the batches."""
        self.names = names
        self.shapes = shapes
        self.balls = enclose(shapes, job.workers or None, False)
        #: How far the sizes of the units may say something about their densities.
        self.irregularity = _irregularity(fine.areas)
        self._most = pieces_each(len(shapes))
        #: The ``tallies`` are of the units that are missing, that no zone touches, and that the
        #: zones cover only in part.
        batches, samples, wholes, *self.tallies = zip(*fine.each(self._surveyed, job), strict=True)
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
        weights, areas = self.totals(known, "weight"), self.totals(known, "area")
        self._densities = np.where(areas > 0, ratio(weights, areas), weights.sum() / areas.sum())
        # A neighbour's sliver must not take a whole zone.
        held = self.totals(known, np.maximum(known["share"], known["cover"]) * known["is_tile"])
        self._is_closed = (held >= SLIVER) & bool(gaps_are_empty)
        #: Fewer pieces that stand for all of those in the zones.
        self.pieces = self._filled(pieces)
        tiles = self.pieces[self.pieces["is_tile"]]
        self.weights, self.areas = self.totals(tiles, "weight"), self.totals(tiles, "area")
        #: The shares of each zone that are in the units, and that are in any piece.
        self.covers, self.wholes = self.totals(known, "cover"), self.totals(tiles, "cover")
        is_layered = self.totals(known, ~known["is_tile"]) > 0
        #: The share of each zone's pieces that is in the units, or NaN where those overlap.
        self.tiled = np.where(is_layered, np.nan, ratio(self.covers, self.wholes))
        # Units that overlap were not drawn to share anything out.
        self.irregularity *= 1 - is_layered.sum() / known["row"].nunique()

    def totals(self, pieces: pd.DataFrame, values: str | ArrayLike) -> Floats:
        """Each zone's sum of a column of the ``pieces``, or of other ``values``."""
        values = pieces[values] if isinstance(values, str) else values
        return totals(pieces["row"], values, len(self.shapes) + 1)

    def refuse(self, bad: Flags, cause: str, remedy: str) -> None:
        """Raises if any zone is ``bad``."""
        if bad.any():
            raise ValueError(f"{cause} at {self.shapes.describe(np.flatnonzero(bad))}; {remedy}")

    def read(self, units: pd.DataFrame, pieces: pd.DataFrame) -> pd.DataFrame:
        """A batch's pieces, with their weights and covariates."""
        return self._filled(self._read(units, pieces))

    def _read(self, units: pd.DataFrame, pieces: pd.DataFrame) -> pd.DataFrame:
        # What a unit holds beyond a second drawing of the coast belongs within it.
        shares = ratio(pieces["share"], in_unit(pieces, pieces["share"]))
        pieces = self.names.read(units, pieces.assign(share=shares))
        if self.irregularity:
            sizes = in_unit(pieces, pieces["weight"])
            pieces["covariate_size"] = np.log(sizes.clip(sizes.min(where=sizes > 0, initial=1e300)))
        return pieces

    def _filled(self, pieces: pd.DataFrame) -> pd.DataFrame:
        """With a weight where the units give none, and without the gaps that are empty."""
        is_known = pieces["is_known"]
        rows = pieces["row"]
        weights = pieces["weight"].where(is_known, pieces["area"] * self._densities[rows])
        is_kept = is_known | (pieces["is_tile"] & ~self._is_closed[rows])
        return pieces.assign(weight=weights)[is_kept]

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
        return (
            thinned(pieces[is_inside], self.shapes.space, self._most),
            names.sample(units),
            np.nansum(np.where(is_whole, weights, -weights)),
            *(tally(flags, units.index) for flags in kinds),
        )


def in_unit(pieces: pd.DataFrame, values: ArrayLike) -> Floats:
    """At each piece, the sum of the ``values`` over its unit."""
    at = pieces["unit"].to_numpy() + 1
    return np.asarray(np.bincount(at, values)[at], float)


def tally(flags: Flags, index: pd.Index) -> tuple[int, str]:
    """How many rows are flagged, and words that name the first five."""
    rows = np.flatnonzero(flags)
    return len(rows), describe_rows(rows[:5], index)


def _irregularity(areas: Floats) -> float:
    """1 for units that may be drawn to hold alike, falling to 0 for a grid, clipped or not.

    It falls as the units like the largest come to cover from a quarter to half of the map.
    """
    if not areas.any():
        return 0.0
    alike = areas[areas > (1 - _ALIKE) * areas.max()].sum() - areas.max()
    return float(np.clip(2 - 4 * alike / areas.sum(), 0, 1))
