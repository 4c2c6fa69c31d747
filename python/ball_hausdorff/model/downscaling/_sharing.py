"""Shares each zone's value among its pieces, and sums those to the units.

A piece's value is on the standard range of :class:`Bounds`. A *pair* is what one zone and one unit
have in common, and the table of a batch's pairs is on the user's scale:

=================  =====================================================================
row, unit          Their positions, or -1 for none.
is_tile            Whether it is among the pairs that make up its zone.
x, y               A place in it.
area               Its area if its zone has a value, and otherwise 0.
size               What it adds to its unit for a value of 1.
mean, least, most  What it is expected to add, and the least and the most that it can.
rate               The sum of its pieces' areas times their values.
slope              How fast its ``mean`` rises with the level of the field.
contrast           The variance that an effect of variance 1 in each pair gives to it,
                   once its zone's value is known.
variance           That of its amount, beside the field's and that of counting.
=================  =====================================================================
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from mmap import mmap
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..._base import Floats, Job
from ...solvers import require_draws
from ...tables import FineMap
from .._pieces import ratio, totals
from ._bounds import Bounds
from ._intervals import columns_of, dealt
from ._parts import Parts
from ._surface import Flat, Surface, followed
from ._zones import Zones, in_unit

#: Shares of a zone this close to 1 are all of it.
_WHOLE = 1e-9
#: Knots on each unit of a log or a logit. A line between two is within 3e-5 of the curve.
_KNOTS = 64


@dataclass(eq=False)
class Sharing:
    """Shares out one response and its parts. Only the levels that it keeps grow with a raster."""

    zones: Zones
    surface: Surface | Flat
    bounds: Bounds
    #: For each zone and last for none: its standard mean or NaN, and its area.
    means: Floats
    areas: Floats
    #: The amount that one counted thing adds to a total, or None for a mean.
    grain: float | None
    #: The zones' own total weights, with NaN where they give none.
    stated_weights: Floats
    #: The surface of those, if the units have no weights.
    carrier: Surface | Flat | None = None
    parts: Parts | None = None

    def on(self, fine: FineMap, level: float, draws: int, seed: Any, job: Job) -> list[Any]:
        """The maps of the response and of each part, once a first pass has found the shifts."""
        # Each batch's levels are kept from the first pass to the second, unless that is lazy.
        self._kept: dict[Hashable, Floats] | None = None if fine.is_lazy else {}
        rows, knots, weights = pd.concat(fine.each(self._binned, job)).reset_index().to_numpy().T
        rows = rows.astype(np.intp)
        #: The sum of the weights of each zone's pieces.
        self.weights = totals(rows, weights, len(self.means))
        self._shifts = self.bounds.shifts(self.surface.link, knots, rows, weights, self.means)
        labels = ["mean", "sd", "lower", "upper"]
        if self.grain is not None and self.zones.names.weights is not None:
            labels.append("rate")
        seed = np.random.default_rng(seed).integers(2**63) if draws else None
        work = partial(self._estimates, labels, special.ndtri((1 + level) / 2), draws, seed)
        maps = 1 if self.parts is None else 1 + len(self.parts.grains)
        return fine.mapped(work, labels + [f"draw_{i}" for i in range(draws)], maps, job)

    def _pieces(
        self, key: Hashable, units: pd.DataFrame, pieces: pd.DataFrame, job: Job
    ) -> pd.DataFrame:
        """The pieces of the zones that have a value and of their units, in the order of the units.

        Each gains the number of its ``pair``, and its ``level`` with the ``variance`` of that.
        """
        pieces = followed(self.carrier, self.zones.read(units, pieces), job)
        has_value = ~np.isnan(self.means)[pieces["row"]]
        pieces["row"] = pieces["row"].where(has_value, -1)
        pieces["unit"] = pieces["unit"].where(pieces["is_known"], -1)
        pieces["is_tile"] &= has_value
        pieces["pair"] = pieces["unit"] * len(self.means) + pieces["row"]
        is_used = has_value | ((in_unit(pieces, has_value) > 0) & pieces["is_known"])
        pieces = pieces[is_used].sort_values("pair", kind="stable")
        pairs = pd.factorize(pieces["pair"])[0]
        kept = {} if self._kept is None else self._kept
        if key not in kept:
            # A zone that lies whole in one unit needs no field.
            held = np.bincount(pairs, pieces["area"] * pieces["is_tile"] * pieces["is_known"])
            rows = np.flatnonzero(held[pairs] < (1 - _WHOLE) * self.areas[pieces["row"]])
            # Unlike the allocator's, this memory returns to the system as the result fills.
            zeros = mmap(-1, 16 * len(pieces) + 1)
            kept[key] = np.frombuffer(zeros, count=2 * len(pieces)).reshape(2, -1)
            kept[key][:, rows] = self.surface.moments(
                pieces.iloc[rows], np.ones(len(rows)), rows, job
            )
        return pieces.assign(pair=pairs, level=kept[key][0], variance=kept[key][1])

    def _knots(self, levels: Floats) -> tuple[Floats, Floats]:
        """The knots below and above each level, and its weight at each."""
        step = 1 / _KNOTS if self.bounds.scale else np.nanmax(np.abs(self.means)) or 1.0
        below, along = np.divmod(levels / step, 1)
        return np.array([below, below + 1]) * step, np.array([1 - along, along])

    def _binned(self, *batch: Any) -> pd.Series:
        """A batch's weight at each zone and knot.

        A piece's value lies on the line between two knots, so a zone's sum over its knots is
        exactly that over its pieces, however many there are.
        """
        pieces = self._pieces(*batch)
        pieces = pieces[pieces["is_tile"]]
        knots, shares = self._knots(pieces["level"].to_numpy())
        weights = pd.Series(np.ravel(shares * pieces["weight"].to_numpy()))
        return weights.groupby([np.tile(pieces["row"], 2), knots.ravel()], sort=False).sum()

    def _estimates(
        self,
        labels: list[str],
        z: float,
        draws: int,
        seed: Any,
        key: Hashable,
        units: pd.DataFrame,
        pieces: pd.DataFrame,
        job: Job,
    ) -> Floats:
        """For each map, a row for each label and draw. Each of the ``units`` is a column."""
        pieces = self._pieces(key, units, pieces, job)
        if self._kept:
            del self._kept[key]
        pieces["size"] = self._sizes(pieces)
        pairs, slopes = self._pairs(pieces)
        variances = self._level_variances(pieces, slopes, len(units), job)
        rng = np.random.default_rng(seed)
        drawn = self._draws(pieces, pairs, draws, rng, job) if draws else np.empty((0, len(pairs)))
        responses = [(pairs, self.grain, drawn)]
        if self.parts is not None:
            responses += self.parts.following(pairs, drawn, rng, job)
        found = []
        for own, grain, amounts in responses:
            by_unit = partial(totals, own["unit"].to_numpy(), count=len(units))
            columns = columns_of(own, variances, grain, z)
            rows = np.array([*(columns[label] for label in labels), *map(by_unit, amounts)])
            if grain is None:
                # A unit's shares of a mean add up to 1 only to rounding. The second row is the sd.
                rows = np.insert(np.delete(rows, 1, 0).clip(*self.bounds), 1, rows[1], 0)
            found.append(np.where(by_unit(own["area"]) > 0, rows, np.nan))
        return np.vstack(found)

    def _sizes(self, pieces: pd.DataFrame) -> pd.Series:
        """What each piece adds to its unit for a value of 1.

        A count is for the part of its unit that the zones cover, and a mean for all of it.
        """
        weights = pieces["weight"]
        if self.grain is not None:
            return weights * (pieces["row"] >= 0)
        stated = np.append(self.stated_weights, np.nan)
        weights = weights * np.where(stated >= 0, ratio(stated, self.weights), 1)[pieces["row"]]
        weights = weights.where(in_unit(pieces, weights) > 0, pieces["area"])
        return weights / in_unit(pieces, weights)

    def _pairs(self, pieces: pd.DataFrame) -> tuple[pd.DataFrame, Floats]:
        """The table of pairs, and each piece's share of its pair's slope."""
        bounds = self.bounds
        link = self.surface.link
        rows = pieces["row"].to_numpy()
        knots, along = self._knots(pieces["level"].to_numpy())
        values = (along * link.inverse(knots + self._shifts[rows])).sum(axis=0)
        # No finite shift reaches a bound.
        values = np.where(np.isin(self.means, bounds.standard)[rows], self.means[rows], values)

        by_pair = partial(np.bincount, pieces["pair"].to_numpy())
        is_first = np.diff(pieces["pair"], prepend=-1) > 0
        pairs = pieces.loc[is_first, ["row", "unit", "is_tile", "x", "y"]]
        zones = rows[is_first]
        sizes = by_pair(pieces["size"])
        means = self.means[zones]
        shares = ratio(by_pair(pieces["weight"]), self.weights[zones])
        low, high = bounds.standard
        # The pair is at one extreme when the rest of its zone is at the other.
        with np.errstate(divide="ignore", invalid="ignore"):
            least, most = (means + (means - end) * (1 / shares - 1) for end in (high, low))
            slopes = abs(bounds.unit) * pieces["size"].to_numpy() / link.derivative(values)
        is_fixed = (shares > 1 - _WHOLE) | (means == low) | (means == high) | (sizes == 0)
        ends = np.where(is_fixed, np.nan_to_num(means), [np.fmax(least, low), np.fmin(most, high)])
        least, most = np.sort(sizes * bounds.unscaled(ends), axis=0)
        slopes[is_fixed[pieces["pair"]]] = 0

        portions = ratio(by_pair(pieces["weight"] * values), (self.weights * self.means)[zones])
        portions = np.nan_to_num(portions)
        squares = totals(zones, portions**2 * pairs["is_tile"], len(self.means))
        contrasts = np.maximum(1 - 2 * portions + squares[zones], 0) * ~is_fixed
        values = bounds.unscaled(values)
        areas = pieces["area"] * (rows >= 0)
        pairs = pairs.assign(
            area=by_pair(areas),
            size=sizes,
            mean=by_pair(pieces["size"] * values).clip(least, most),
            least=least,
            most=most,
            rate=by_pair(areas * values),
            slope=by_pair(slopes),
            contrast=contrasts,
            variance=np.where(
                is_fixed, 0, by_pair(slopes) ** 2 * contrasts * self.surface.unit_variance
            ),
        )
        return pairs, slopes

    def _level_variances(
        self, pieces: pd.DataFrame, slopes: Floats, count: int, job: Job
    ) -> Floats:
        """The variance of each unit's level, in which its pieces count by their ``slopes``."""
        at = pieces["unit"].to_numpy()
        is_free = (slopes > 0) & (at >= 0)
        variances = totals(at, pieces["variance"].where(is_free, 0), count)
        several = is_free & (in_unit(pieces, is_free) > 1)
        found = self.surface.moments(pieces[several], slopes[several], at[several], job)
        variances[np.unique(at[several])] = found[1]
        return variances

    def _draws(
        self,
        pieces: pd.DataFrame,
        pairs: pd.DataFrame,
        draws: int,
        rng: np.random.Generator,
        job: Job,
    ) -> Floats:
        """A row of the pairs' amounts for each draw, which keeps every zone's value."""
        require_draws(draws, len(pieces))
        bounds = self.bounds
        link = self.surface.link
        rows = pieces["row"].to_numpy()
        tiles = pieces["is_tile"].to_numpy()
        weights = pieces["weight"].to_numpy()
        levels = pieces["level"].to_numpy() + self._shifts[rows]
        own = rng.normal(0, np.sqrt(self.surface.unit_variance), (draws, len(pairs)))
        errors = self.surface.errors(pieces, draws, rng, job) + own[:, pieces["pair"]]
        # Errors would raise the mean of a curved function, so the draws start that much lower.
        levels += levels - link.forward(link.moments(levels, pieces["variance"].to_numpy())[0])
        found = []
        for drawn in levels + errors:
            shifts = bounds.shifts(link, drawn[tiles], rows[tiles], weights[tiles], self.means)
            values = bounds.unscaled(link.inverse(drawn + shifts[rows]))
            found.append(np.bincount(pieces["pair"], pieces["size"] * values))
        amounts: Floats = np.clip(found, *pairs[["least", "most"]].to_numpy().T)
        for zone, at in pairs.groupby("row").indices.items():
            if self.grain is not None and 0 < self.means[zone] < bounds.standard[1]:
                amounts[:, at] = dealt(amounts[:, at], pairs.iloc[at], bounds, self.grain, rng)
        return amounts
