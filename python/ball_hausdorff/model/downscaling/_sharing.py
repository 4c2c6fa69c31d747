"""Shares each zone's value among its pieces, and sums those to the units.

Everything is on the standard range of :class:`Bounds`, until the last step. A *pair* is what one
zone and one unit have in common.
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

from ..._base import Flags, Floats, Job
from ...solvers import require_draws
from ...tables import FineMap
from .._pieces import ratio, totals
from ._bounds import Bounds, spread, with_counting
from ._surface import Flat, Surface
from ._zones import Zones, in_unit

#: Shares of a zone this close to 1 are all of it.
_WHOLE = 1e-9
#: Knots on each unit of a log or a logit. A line between two is within 3e-5 of the curve.
_KNOTS = 64


@dataclass(eq=False)
class Sharing:
    """Shares out one response. Only the levels that it keeps grow with a raster."""

    zones: Zones
    surface: Surface | Flat
    bounds: Bounds
    #: For each zone and last for none: its standard mean or NaN, its weight, and its area.
    means: Floats
    weights: Floats
    areas: Floats
    #: The amount that one counted thing adds to a standard total, or None for a mean.
    grain: float | None

    def on(self, fine: FineMap, level: float, draws: int, seed: Any, job: Job) -> Any:
        """The map of estimates, once a first pass over it has found each zone's shift."""
        # Each batch's levels are kept from the first pass to the second, unless that is lazy.
        self._kept: dict[Hashable, Floats] | None = None if fine.is_lazy else {}
        rows, knots, weights = pd.concat(fine.each(self._binned, job)).reset_index().to_numpy().T
        self._shifts = self.bounds.shifts(knots, rows.astype(np.intp), weights, self.means)
        labels = ["mean", "sd", "lower", "upper"]
        if self.grain is not None and self.zones.names.weights is not None:
            labels.append("rate")
        labels += [f"draw_{i}" for i in range(draws)]
        seed = np.random.default_rng(seed).integers(2**63) if draws else None
        return fine.mapped(partial(self._estimates, labels, level, draws, seed), labels, job)

    def _pieces(
        self, key: Hashable, units: pd.DataFrame, pieces: pd.DataFrame, job: Job
    ) -> pd.DataFrame:
        """The pieces of the zones that have a value and of their units, in the order of the units.

        Each gains the number of its ``pair``, and its ``level`` with the ``variance`` of that.
        """
        pieces = self.zones.read(units, pieces)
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
        pieces = self._pieces(*batch).query("is_tile")
        knots, shares = self._knots(pieces["level"].to_numpy())
        weights = pd.Series(np.ravel(shares * pieces["weight"].to_numpy()))
        return weights.groupby([np.tile(pieces["row"], 2), knots.ravel()], sort=False).sum()

    def _estimates(
        self,
        labels: list[str],
        level: float,
        draws: int,
        seed: Any,
        key: Hashable,
        units: pd.DataFrame,
        pieces: pd.DataFrame,
        job: Job,
    ) -> Floats:
        """A row for each of the ``labels``, and a column for each of a batch's ``units``."""
        pieces = self._pieces(key, units, pieces, job)
        if self._kept:
            del self._kept[key]
        bounds = self.bounds
        rows = pieces["row"].to_numpy()
        knots, shares = self._knots(pieces["level"].to_numpy())
        values = (shares * bounds.link.inverse(knots + self._shifts[rows])).sum(axis=0)
        # No finite shift reaches a bound.
        values = np.where(np.isin(self.means, bounds.standard)[rows], self.means[rows], values)
        # A count is for the part of its unit that the zones cover, and a mean for all of it.
        if self.grain is None:
            pieces["factor"] = pieces["area"] / in_unit(pieces, pieces["area"])
        else:
            pieces["factor"] = pieces["weight"] * (rows >= 0)
        pairs = self._pairs(pieces)
        by_unit = partial(totals, pairs["unit"], count=len(units))
        least, most = pairs[["least", "most"]].to_numpy().T
        each = np.bincount(pieces["pair"], pieces["factor"] * values).clip(least, most)
        floor, mean, ceiling = map(by_unit, (least, each, most))

        z = special.ndtri((1 + level) / 2)
        sd = self._sds(pieces, values, (least < most)[pieces["pair"]], len(units), job)
        sd, lower, upper = spread(mean, sd, floor, ceiling, z)
        if self.grain is not None:
            noise = by_unit(self.grain * (each - least) * (1 - ratio(each, most)))
            lower, upper = floor + with_counting(
                mean - floor, lower - floor, upper - floor, noise, z
            )
            sd = np.hypot(sd, np.sqrt(noise))
        origins = bounds.origin * by_unit(pairs["factor"])

        def unscaled(standard: Floats) -> Floats:
            given = origins + bounds.unit * standard
            # A unit's shares of a mean add up to 1 only to rounding.
            return np.clip(given, *bounds) if self.grain is None else given

        # A range with only an upper bound is turned round, and its limits with it.
        limits = np.sort(
            [unscaled(lower.clip(floor, mean)), unscaled(upper.clip(mean, ceiling))], 0
        )
        found = [unscaled(mean), abs(bounds.unit) * sd, *limits]
        areas = pieces["area"] * (rows >= 0)
        inside = totals(pieces["unit"], areas, len(units))
        if "rate" in labels:
            rates = ratio(totals(pieces["unit"], areas * values, len(units)), inside)
            found.append(bounds.origin + bounds.unit * rates)
        if draws:
            drawn = self._draws(pieces, pairs, draws, np.random.default_rng(seed), job)
            found += [unscaled(by_unit(sums)) for sums in drawn]
        return np.where(inside > 0, found, np.nan)

    def _sds(
        self, pieces: pd.DataFrame, values: Floats, is_free: Flags, count: int, job: Job
    ) -> Floats:
        """The sd of each unit's sum over its free pieces, linearised about their ``values``."""
        at = pieces["unit"].to_numpy()
        with np.errstate(divide="ignore"):
            slopes = pieces["factor"].to_numpy() * is_free / self.bounds.link.derivative(values)
        is_free = (slopes > 0) & (at >= 0)
        variances = totals(at, pieces["variance"].where(is_free, 0), count)
        several = is_free & (in_unit(pieces, is_free) > 1)
        found = self.surface.moments(pieces[several], slopes[several], at[several], job)
        variances[np.unique(at[several])] = found[1]
        return totals(at, slopes, count) * np.sqrt(variances)

    def _pairs(self, pieces: pd.DataFrame) -> pd.DataFrame:
        """Each pair, with the ``least`` and ``most`` that the bounds let it add to its unit."""
        pairs = pieces.loc[np.diff(pieces["pair"], prepend=-1) > 0, ["row", "unit", "is_tile"]]
        sizes, weights = (
            np.bincount(pieces["pair"], pieces[name]) for name in ("factor", "weight")
        )
        low, high = self.bounds.standard
        means = self.means[pairs["row"]]
        shares = ratio(weights, self.weights[pairs["row"]])
        # The pair is at one extreme when the rest of its zone is at the other.
        with np.errstate(divide="ignore", invalid="ignore"):
            least, most = (means + (means - end) * (1 / shares - 1) for end in (high, low))
        is_fixed = (shares > 1 - _WHOLE) | (means == low) | (means == high) | (sizes == 0)
        least, most = sizes * np.where(
            is_fixed, np.nan_to_num(means), [np.fmax(least, low), np.fmin(most, high)]
        )
        return pairs.assign(factor=sizes, least=least, most=most)

    def _draws(
        self,
        pieces: pd.DataFrame,
        pairs: pd.DataFrame,
        draws: int,
        rng: np.random.Generator,
        job: Job,
    ) -> Floats:
        """A row of the pairs' sums for each draw, which keeps every zone's value."""
        require_draws(draws, len(pieces))
        link = self.bounds.link
        rows = pieces["row"].to_numpy()
        tiles = pieces["is_tile"].to_numpy()
        levels = pieces["level"].to_numpy() + self._shifts[rows]
        # Errors would raise the mean of a curved function, so the draws start that much lower.
        levels += levels - link.forward(link.moments(levels, pieces["variance"].to_numpy())[0])
        found = []
        for own in levels + self.surface.errors(pieces, draws, rng, job):
            shifts = self.bounds.shifts(
                own[tiles], rows[tiles], pieces["weight"].to_numpy()[tiles], self.means
            )
            found.append(
                np.bincount(pieces["pair"], pieces["factor"] * link.inverse(own + shifts[rows]))
            )
        sums: Floats = np.clip(found, *pairs[["least", "most"]].to_numpy().T)
        for zone, own in pairs.groupby("row").indices.items():
            if self.grain is not None and 0 < self.means[zone] < self.bounds.standard[1]:
                sums[:, own] = self._dealt(sums[:, own], pairs.iloc[own], self.grain, rng)
        return sums

    def _dealt(
        self, expected: Floats, pairs: pd.DataFrame, grain: float, rng: np.random.Generator
    ) -> Floats:
        """The counts of one zone's ``pairs``, once its own is dealt out with those ``expected``."""
        tiles = pairs["is_tile"].to_numpy()
        ceilings = pairs["factor"].to_numpy()
        total = expected[0] @ tiles
        is_capped = self.bounds.scale == "logit"
        if is_capped and total > 0.501 * (ceilings @ tiles):
            # Those who do not count are then the fewer, and are dealt instead.
            return np.asarray(ceilings - self._dealt(ceilings - expected, pairs, grain, rng))
        things = int(np.clip(np.round(total / grain), 1, 2.0**53))
        chances = np.clip(expected / (expected @ tiles)[:, None], 0, 1)
        dealt = rng.binomial(things, chances)
        dealt[:, tiles] = rng.multinomial(things, chances[:, tiles])
        counts: Floats = dealt * (total / things)
        if is_capped:
            # What passes a ceiling goes to where there is room.
            counts = np.minimum(counts, ceilings)
            room = (ceilings - counts) * tiles
            counts += room * ((total - counts @ tiles) / room.sum(axis=1))[:, None]
        return counts
