"""Shares each zone's value among its pieces, and sums those to the units.

A piece's value is on the standard range of :class:`Bounds`. A *pair* is what one zone and one unit
have in common. A batch's pairs are these arrays, on the user's scale:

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
from ._bounds import Bounds, shifts
from ._intervals import Pairs, by_zone, columns_of, dealt
from ._parts import Parts
from ._surface import Surface, ZoneModel
from ._table import ROUNDING, Table, grain_of
from ._zones import Zones, in_unit

#: Shares of a zone this close to 1 are all of it.
_WHOLE = 1e-9
#: Knots on each unit of a log or a logit. A line between two is within 3e-5 of the curve.
_KNOTS = 64


class Sharing:
    """Shares out one response. Only the levels that it keeps grow with a raster."""

    def __init__(
        self,
        model: ZoneModel,
        zones: Zones,
        table: Table,
        bounds: Bounds | None,
        carrier: Surface | None,
        job: Job,
    ) -> None:
        """Fit the response. Within each zone, the weights follow any ``carrier``."""
        self.zones = zones
        self.carrier = carrier
        self.stated_weights = table.weights
        name = model.response
        is_count = name in table.counts
        # Points leave nothing of a zone that holds none of them.
        values = np.where(zones.areas > 0, table.values[name], np.nan)
        pieces = self._carried(zones.pieces[~np.isnan(values)[zones.pieces["row"]]], job)
        if not pieces["is_known"].any():
            raise ValueError(f"no zone that the fine map touches has a value of {name!r}")
        is_empty = zones.weights == 0
        zones.refuse(
            is_empty & (values > 0 if is_count else ~np.isnan(values)),
            "the weights are all zero within the zone",
            "its value belongs to nobody, so correct the weights, or drop that zone",
        )
        means = values / np.where(is_empty, 1, zones.weights) if is_count else values
        if bounds is None:
            is_ceiling = zones.are_whole and np.nanmax(means) <= 1 + ROUNDING
            bounds = Bounds((0, 1 if is_ceiling else None)) if is_count else Bounds()
        self.bounds = bounds
        given = (means - bounds.origin) / bounds.unit
        #: For each zone and last for none, its standard mean or NaN.
        self.means = given.clip(*bounds.standard)
        zones.refuse(
            (np.abs(given - self.means) > ROUNDING * is_count) & ~is_empty,
            f"the response {name!r}{' ÷ its weight' * is_count} lies outside {bounds.low:g} to "
            f"{bounds.high:g}",
            "blank any code for missing data, or widen bounds=",
        )
        #: The amount that one counted thing adds to a total, or 0 for a mean.
        self.grain = grain_of(values) * is_count
        sizes = zones.weights * bounds.unit / self.grain if is_count else None
        self.surface = Surface(model, zones, pieces, self.means, bounds.scale, sizes, job)

    def on(
        self, fine: FineMap, parts: Parts | None, level: float, draws: int, seed: Any, job: Job
    ) -> list[Any]:
        """The maps of the response and of any ``parts``, once a first pass has found the shifts."""
        self._parts = parts
        self._draws = draws
        self._seed = np.random.default_rng(seed).integers(2**63)
        self._z = special.ndtri((1 + level) / 2)
        self._labels = ["mean", "sd", "lower", "upper"]
        if self.grain and self.zones.names.weights is not None:
            self._labels.append("rate")
        # Each batch's levels are kept from the first pass to the second, unless that is lazy.
        self._kept: dict[Hashable, Floats] | None = None if fine.is_lazy else {}
        rows, knots, weights = np.hstack(fine.each(self._binned, job))
        rows = rows.astype(np.intp)
        #: The sum of the weights of each zone's pieces.
        self.weights = totals(rows, weights, len(self.means))
        self._shifts = shifts(self.surface.link, knots, rows, weights, self.means)
        names = self._labels + [f"draw_{i}" for i in range(draws)]
        return fine.mapped(self._estimates, names, 1 + len(parts.caps if parts else ()), job)

    def _carried(self, pieces: pd.DataFrame, job: Job) -> pd.DataFrame:
        """The ``pieces``, weighted within each zone by the density of any carrier."""
        if self.carrier is None:
            return pieces
        levels = self.carrier.moments(pieces, pieces["area"], np.arange(len(pieces)), job)[0]
        return pieces.assign(weight=pieces["weight"] * np.exp(levels))

    def _pieces(
        self, key: Hashable, units: pd.DataFrame, pieces: pd.DataFrame, job: Job
    ) -> pd.DataFrame:
        """The pieces of the zones that have a value and of their units, in the order of the units.

        Each gains the number of its ``pair``, and its ``level`` with the ``variance`` of that.
        """
        pieces = self._carried(self.zones.read(units, pieces), job)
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
            # A zone needs no field if it lies whole in one unit, or in none.
            areas = (1 - _WHOLE) * self.zones.areas * (self.zones.covers > 0)
            areas[-1] = np.inf
            held = np.bincount(pairs, pieces["area"] * pieces["is_tile"] * pieces["is_known"])
            rows = np.flatnonzero(held[pairs] < areas[pieces["row"]])
            # Unlike the allocator's, this memory returns to the system as the result fills.
            zeros = mmap(-1, 16 * len(pieces) + 1)
            kept[key] = np.frombuffer(zeros, count=2 * len(pieces)).reshape(2, -1)
            kept[key][:, rows] = self.surface.moments(
                pieces.iloc[rows], np.ones(len(rows)), rows, job
            )
        return pieces.assign(pair=pairs, level=kept[key][0], variance=kept[key][1])

    def _knots(self, pieces: pd.DataFrame) -> tuple[Floats, Floats]:
        """The knots below and above each piece's level, and its weight at each."""
        step = 1 / _KNOTS if self.bounds.scale else np.nanmax(np.abs(self.means)) or 1.0
        below, along = np.divmod(pieces["level"] / step, 1)
        return np.array([below, below + 1]) * step, np.array([1 - along, along])

    def _binned(self, *batch: Any) -> Floats:
        """As three rows: zones, knots, and a batch's weight at each.

        A piece's value lies on the line between two knots, so a zone's sum over its knots is
        exactly that over its pieces, however many there are.
        """
        pieces = self._pieces(*batch)
        pieces = pieces[pieces["is_tile"]]
        knots, shares = self._knots(pieces)
        weights = pd.Series(np.ravel(shares * pieces["weight"].to_numpy()))
        sums = weights.groupby([np.tile(pieces["row"], 2), knots.ravel()], sort=False).sum()
        return np.transpose(sums.reset_index().to_numpy(float))

    def _estimates(
        self, key: Hashable, units: pd.DataFrame, pieces: pd.DataFrame, job: Job
    ) -> Floats:
        """For each map, a row for each label and draw. Each of the ``units`` is a column."""
        pieces = self._pieces(key, units, pieces, job)
        if self._kept:
            del self._kept[key]
        pieces["size"] = self._sizes(pieces)
        pairs, slopes = self._pairs(pieces)
        # The variance of a unit's level, in which its pieces count by their slopes.
        at = pieces["unit"].to_numpy()
        is_free = (slopes > 0) & (at >= 0)
        variances = totals(at, pieces["variance"] * is_free, len(units))
        several = is_free & (in_unit(pieces, is_free) > 1)
        moments = self.surface.moments(pieces[several], slopes[several], at[several], job)
        variances[np.unique(at[several])] = moments[1]

        rng = np.random.default_rng(self._seed)
        pairs["draws"] = np.empty((0, len(pairs["row"])))
        if self._draws:
            pairs["draws"] = self._drawn(pieces, pairs, rng, job)
        responses = [(pairs, self.grain)]
        if self._parts:
            responses += self._parts.following(pairs, rng, job)
        found = np.vstack(
            [
                columns_of(own, grain, variances, self._z, len(self._labels))
                for own, grain in responses
            ]
        )
        if not self.grain:
            # A unit's shares of a mean add up to 1 only to rounding. The second row is the sd.
            for row in (found[0], *found[2:]):
                row.clip(self.bounds.low, self.bounds.high, row)
        return found

    def _sizes(self, pieces: pd.DataFrame) -> pd.Series:
        """What each piece adds to its unit for a value of 1.

        A count is for the part of its unit that the zones cover, and a mean for all of it.
        """
        weights = pieces["weight"]
        if self.grain:
            return weights * (pieces["row"] >= 0)
        stated = self.stated_weights
        weights = weights * np.where(stated >= 0, ratio(stated, self.weights), 1)[pieces["row"]]
        weights = weights.where(in_unit(pieces, weights) > 0, pieces["area"])
        return weights / in_unit(pieces, weights)

    def _pairs(self, pieces: pd.DataFrame) -> tuple[Pairs, Floats]:
        """The pairs, and each piece's share of its pair's slope."""
        bounds = self.bounds
        link = self.surface.link
        knots, along = self._knots(pieces)
        values = (along * link.inverse(knots + self._shifts[pieces["row"]])).sum(axis=0)

        by_pair = partial(np.bincount, pieces["pair"])
        is_first = np.diff(pieces["pair"], prepend=-1) > 0
        pairs = {n: pieces[n].to_numpy()[is_first] for n in ("row", "unit", "is_tile", "x", "y")}
        zones = pairs["row"]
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

        portions = by_pair(pieces["weight"] * values) * (zones >= 0)
        portions = ratio(portions, np.nan_to_num(self.weights * self.means)[zones])
        squares = totals(zones, portions**2 * pairs["is_tile"], len(self.means))
        contrasts = np.maximum(1 - 2 * portions + squares[zones], 0) * ~is_fixed
        values = bounds.unscaled(values)
        areas = pieces["area"] * (pieces["row"] >= 0)
        return pairs | {
            "area": by_pair(areas),
            "size": sizes,
            "mean": by_pair(pieces["size"] * values).clip(least, most),
            "least": least,
            "most": most,
            "rate": by_pair(areas * values),
            "slope": by_pair(slopes),
            "contrast": contrasts,
            "variance": np.where(
                is_fixed, 0, by_pair(slopes) ** 2 * contrasts * self.surface.unit_variance
            ),
        }, slopes

    def _drawn(
        self, pieces: pd.DataFrame, pairs: Pairs, rng: np.random.Generator, job: Job
    ) -> Floats:
        """A row of the pairs' amounts for each draw, which keeps every zone's value."""
        require_draws(self._draws, len(pieces))
        link = self.surface.link
        rows = pieces["row"].to_numpy()
        tiles = pieces["is_tile"].to_numpy()
        levels, variances, weights = pieces[["level", "variance", "weight"]].to_numpy().T
        # Errors would raise the mean of a curved function, so the draws start that much lower.
        levels = 2 * levels - link.forward(link.moments(levels, variances)[0])
        found = []
        for drawn in levels + self.surface.errors(pieces, self._draws, rng, job):
            drawn += shifts(link, drawn[tiles], rows[tiles], weights[tiles], self.means)[rows]
            values = self.bounds.unscaled(link.inverse(drawn))
            found.append(np.bincount(pieces["pair"], pieces["size"] * values))
        amounts: Floats = np.clip(found, pairs["least"], pairs["most"])
        for zone, at in by_zone(pairs):
            if self.grain and 0 < self.means[zone] < self.bounds.standard[1]:
                own = amounts[:, at], pairs["size"][at], pairs["is_tile"][at]
                amounts[:, at] = dealt(*own, self.bounds, self.grain, rng)
        return amounts
