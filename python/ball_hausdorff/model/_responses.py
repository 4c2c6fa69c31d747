"""The distribution of a new response from a family, whose linear predictor is uncertain."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import special

from .._base import Codes, Floats, Indices, cached_property
from ..families import Family
from ._predictive import Predictive
from ._quantiles import Thresholds

#: Gauss–Legendre nodes and weights for one panel of an integral.
_PANEL = np.polynomial.legendre.leggauss(6)
#: The panels' edges, in sds of η and in widths of the step that a cdf takes as η rises.
_EDGES = np.array([-6.0, -2.0, 2.0, 6.0])[:, None]
#: The steps of the integral for a CRPS.
_CRPS_PANELS = 22


@dataclass(frozen=True, eq=False)
class Responses(Predictive):
    """Each normal has its own of the ``families``, which differ only in their parameters."""

    families: Sequence[Family]
    sources: Codes

    def moments(self) -> tuple[Floats, Floats]:
        rate, spread = super().moments()
        noise = sum(map(Family.mean_variance, self.families, self.means, self.variances))
        exposure = self.families[0].exposure
        return exposure * rate, exposure**2 * spread + noise / len(self.families)

    def cdf(self, values: Floats) -> Floats:
        family, rows = self.families[0], self._random_rows
        found = np.where(family.exposure > 0, super().cdf(values), values >= 0)
        values = np.floor(values) if family.is_discrete else values
        found[rows] = self._cdf(rows, values[rows])
        return found

    def quantile(self, p: float) -> Floats:
        rows = self._random_rows
        found = np.zeros(len(self.sources))
        if len(rows) < len(found):
            found = self.families[0].exposure * super().quantile(p)
        found[rows] = self._quantile(p)
        return found

    def crps(self, values: Floats) -> Floats:
        family, rows = self.families[0], self._random_rows
        found = np.abs(values) if family.lowest == 0 else super().crps(values)
        values = values[rows]
        low, high = self._quantile(1e-5), self._quantile(1 - 1e-5)
        total = np.maximum(low - values, 0) + np.maximum(values - high, 0)
        # The steps are short where most of the probability lies, and grow into the tails.
        middle, width, unit = self._scales
        first, final = np.arcsinh(4 * (np.array([low, high]) - middle) / width)
        edges = middle + width / 4 * np.sinh(np.linspace(first, final, _CRPS_PANELS + 1))
        edges = np.round(np.vstack([edges, np.clip(values, low, high)]) / unit) * unit
        edges.sort(axis=0)
        for left, right in pairwise(edges):
            some = np.flatnonzero(right > left)
            left, right = left[some], right[some]
            # Gauss's two-point rule, over the step or over its whole numbers, is exact for a cubic.
            middle = (left + right - family.is_discrete) / 2
            offset = np.sqrt(((right - left) ** 2 - family.is_discrete) / 12)
            cut = np.clip(values[some], left, right)
            for node in (middle - offset, middle + offset):
                reached = self._cdf(rows[some], node)
                total[some] += ((cut - left) * reached**2 + (right - cut) * (1 - reached) ** 2) / 2
        found[rows] = total
        return found

    @cached_property
    def _random_rows(self) -> Indices:
        """The rows with an offset, a trial or an error. The family adds nothing to the others."""
        return np.flatnonzero(self.families[0].sizes > 0)

    @cached_property
    def _scales(self) -> tuple[Floats, Floats, Floats]:
        """Each random row's typical response and spread, and the step at which to resolve it."""
        rows = self._random_rows
        family = self.families[0][rows]
        mean = self.means[:, rows].mean(axis=0)
        sd = np.sqrt(self.variances[:, rows].mean(axis=0) + self.means[:, rows].var(axis=0))
        low, middle, high = family.exposure * family.link.inverse(mean + np.outer([-1, 0, 1], sd))
        width = np.hypot((high - low) / 2, np.sqrt(family.variance(mean)))
        return middle, width, np.ones(len(rows)) if family.is_discrete else width / 1000

    def _cdf(self, rows: Indices, values: Floats) -> Floats:
        each = zip(self.families, self.means[:, rows], self.variances[:, rows], strict=True)
        chances = [_mixed_cdf(own[rows], mean, np.sqrt(v), values) for own, mean, v in each]
        return np.asarray(np.mean(chances, axis=0))

    def _quantile(self, p: float) -> Floats:
        """That of each random row: from a table where that leaves no doubt, or by a search."""
        rows = self._random_rows
        middle, width, unit = self._scales
        guess, doubt = middle + special.ndtri(p) * width, width / 4
        is_sure = np.zeros(len(rows), bool)
        for own, table in self._tables:
            if (bounds := table.bounds(p)) is None:
                continue
            is_discrete = table.family.is_discrete
            low, high = np.ceil(bounds) if is_discrete else bounds
            is_near = high - low < width[own] + unit[own]
            own, low, high = own[is_near], low[is_near], high[is_near]
            guess[own], doubt[own] = (low + high) / 2, high - low
            # An amount's last digits matter less as it lies further into a tail.
            tail = 1 if is_discrete else 1 + np.abs(high - middle[own]) / width[own]
            is_sure[own] = high - low < tail * unit[own]
        rest = np.flatnonzero(~is_sure)
        guess[rest] = self._searched(rows[rest], p, guess[rest], doubt[rest], unit[rest])
        return np.asarray(guess)

    @cached_property
    def _tables(self) -> list[tuple[Indices, Thresholds]]:
        """Each source's positions among the random rows, and its table."""
        rows, (family, *others) = self._random_rows, self.families
        if others or family.lowest != 0:
            return []
        found = []
        for source in np.flatnonzero(np.bincount(self.sources[rows])):
            own = np.flatnonzero(self.sources[rows] == source)
            mean, sd = self.means[0, rows[own]], np.sqrt(self.variances[0, rows[own]])
            unit = self._scales[2][own].min()
            found.append((own, Thresholds(_mixed_cdf, family[rows[own]], mean, sd, unit)))
        return found

    def _searched(
        self, rows: Indices, p: float, guess: Floats, doubt: Floats, unit: Floats
    ) -> Floats:
        """Strides grow from the ``guess`` until they pass the answer. Bisection then finds it."""
        floor = -1.0 if self.families[0].lowest == 0 else -(2.0**52)
        low, high = np.full(len(rows), floor), np.full(len(rows), 2.0**52)
        guess = np.clip(np.round(guess / unit), floor + 1, 2.0**51)
        stride = np.ceil(doubt / unit)
        while len(some := np.flatnonzero(high - low > 1)):
            is_enough = self._cdf(rows[some], (guess * unit)[some]) >= p
            high[some[is_enough]] = guess[some[is_enough]]
            low[some[~is_enough]] = guess[some[~is_enough]]
            half = np.floor((low + high) / 2)
            down, up = np.maximum(half, high - stride), np.minimum(half, low + stride)
            guess = np.where(guess == high, down, up)
            stride *= 3
        return np.asarray(high * unit)


def _mixed_cdf(family: Family, mean: Floats, sd: Floats, values: Floats) -> Floats:
    """The mean over a normal η of the family's cdf, on panels that suit both of those."""
    inside = np.clip(values, family.lowest, 1e300)
    with np.errstate(all="ignore"):
        step, spread = family.start(inside + 0.5 if family.is_discrete else inside)
        own = np.nan_to_num((step + _EDGES * np.sqrt(spread) - mean) / sd)
    edges = np.sort(np.vstack([np.clip(own, -6, 6), _EDGES + 0 * mean]), axis=0)
    mass, below = np.zeros((2, len(mean)))
    for left, right in pairwise(edges):
        some = np.flatnonzero(right > left)
        half = (right - left)[some] / 2
        z = left[some] + half * (1 + _PANEL[0][:, None])
        weights = half * _PANEL[1][:, None] * np.exp(-z * z / 2)
        chances = family[some].cdf(inside[some], mean[some] + sd[some] * z)
        below[some] += (weights * chances).sum(axis=0)
        mass[some] += weights.sum(axis=0)
    return np.where(values < family.lowest, 0, below / mass)
