"""The distribution of a new response from a family, whose linear predictor is uncertain."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import special

from .._base import Floats, Indices
from ..families import NODES, WEIGHTS, Family
from ._predictive import Predictive

#: Gauss–Legendre nodes and weights for one panel of an integral.
_PANEL = np.polynomial.legendre.leggauss(6)
#: The panels' edges, in sds of η and in widths of the step that a cdf takes as η rises.
_EDGES = np.array([-6.0, -2.0, 2.0, 6.0])[:, None]


@dataclass(frozen=True, eq=False)
class Responses(Predictive):
    """Each normal has its own of the ``families``, which differ only in their parameters."""

    families: Sequence[Family]

    def moments(self) -> tuple[Floats, Floats]:
        rate, spread = super().moments()
        noise = np.zeros(len(rate))
        for family, mean, variance in zip(self.families, self.means, self.variances, strict=True):
            noise += WEIGHTS @ family.variance(mean + np.sqrt(variance) * NODES[:, None])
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
        found = self.families[0].exposure * super().quantile(p)
        found[rows] = self._quantile(rows, p)
        return found

    def crps(self, values: Floats) -> Floats:
        family, rows = self.families[0], self._random_rows
        found = np.abs(values) if family.lowest == 0 else super().crps(values)
        values = values[rows]
        low, high = self._quantile(rows, 1e-5), self._quantile(rows, 1 - 1e-5)
        total = np.maximum(low - values, 0) + np.maximum(values - high, 0)
        # The steps are short where most of the probability lies, and grow into the tails.
        middle, width, unit = self._scales(rows)
        first, final = np.arcsinh(4 * (np.array([low, high]) - middle) / width)
        edges = middle + width / 4 * np.sinh(np.linspace(first, final, 129))
        edges = np.round(np.vstack([edges, np.clip(values, low, high)]) / unit) * unit
        edges.sort(axis=0)
        for left, right in pairwise(edges):
            some = np.flatnonzero(right > left)
            left, right = left[some], right[some]
            last = right - 1 if family.is_discrete else right
            reached = self._cdf(rows[some], (left + last) / 2)
            cut = np.clip(values[some], left, right)
            total[some] += (cut - left) * reached**2 + (right - cut) * (1 - reached) ** 2
        found[rows] = total
        return found

    @property
    def _random_rows(self) -> Indices:
        """The rows with an offset, a trial or an error. The family adds nothing to the others."""
        return np.flatnonzero(self.families[0].sizes > 0)

    def _scales(self, rows: Indices) -> tuple[Floats, Floats, Floats]:
        """A typical response, a typical spread, and the spacing at which to resolve it."""
        family = self.families[0][rows]
        mean = self.means[:, rows].mean(axis=0)
        sd = np.sqrt(self.variances[:, rows].mean(axis=0) + self.means[:, rows].var(axis=0))
        low, middle, high = family.exposure * family.link.inverse(mean + np.outer([-1, 0, 1], sd))
        width = np.hypot((high - low) / 2, np.sqrt(family.variance(mean)))
        return middle, width, np.ones(len(rows)) if family.is_discrete else width / 1000

    def _cdf(self, rows: Indices, values: Floats) -> Floats:
        """The mean over η of the family's cdf, on panels that suit both the normal and the cdf."""
        total = np.zeros(len(rows))
        lowest = self.families[0].lowest
        inside = np.clip(values, lowest, 1e300)
        for whole, means, variances in zip(self.families, self.means, self.variances, strict=True):
            family, mean, sd = whole[rows], means[rows], np.sqrt(variances[rows])
            with np.errstate(all="ignore"):
                step, spread = family.start(inside + 0.5 if family.is_discrete else inside)
                own = np.nan_to_num((step + _EDGES * np.sqrt(spread) - mean) / sd)
            edges = np.sort(np.vstack([np.clip(own, -6, 6), _EDGES + 0 * mean]), axis=0)
            mass, below = np.zeros((2, len(rows)))
            for left, right in pairwise(edges):
                some = np.flatnonzero(right > left)
                half = (right - left)[some] / 2
                z = left[some] + half * (1 + _PANEL[0][:, None])
                weights = half * _PANEL[1][:, None] * np.exp(-z * z / 2)
                chances = family[some].cdf(inside[some], mean[some] + sd[some] * z)
                below[some] += (weights * chances).sum(axis=0)
                mass[some] += weights.sum(axis=0)
            total += below / mass
        return np.where(values < lowest, 0, total / len(self.families))

    def _quantile(self, rows: Indices, p: float) -> Floats:
        """Strides grow from a guess until they pass the answer, which bisection then finds."""
        family = self.families[0][rows]
        middle, width, unit = self._scales(rows)
        floor = -1.0 if family.lowest == 0 else -(2.0**52)
        low, high = np.full(len(rows), floor), np.full(len(rows), 2.0**52)
        guess = np.clip(np.round((middle + special.ndtri(p) * width) / unit), floor + 1, 2.0**51)
        stride = np.ceil(width / unit / 4)
        while len(some := np.flatnonzero(high - low > 1)):
            is_enough = self._cdf(rows[some], (guess * unit)[some]) >= p
            high[some[is_enough]] = guess[some[is_enough]]
            low[some[~is_enough]] = guess[some[~is_enough]]
            half = np.floor((low + high) / 2)
            down, up = np.maximum(half, high - stride), np.minimum(half, low + stride)
            guess = np.where(guess == high, down, up)
            stride *= 3
        return np.asarray(high * unit)
