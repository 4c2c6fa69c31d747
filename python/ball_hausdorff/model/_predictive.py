"""The distribution of what is predicted, on the user's scale."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import special

from .._base import Floats, Indices
from ..solvers import NODES, WEIGHTS
from ._links import Links

#: Halvings of the bracket about a mixture's quantile, which leave 1e-9 of it.
_HALVINGS = 30
#: Steps in the integral behind a CRPS, which is then within about 0.1%.
_STEPS = 128


@dataclass(frozen=True, eq=False)
class Predictive:
    """For each target, the inverse link of an equal mixture of normals: one in each array row."""

    links: Links
    means: Floats
    variances: Floats

    def __getitem__(self, rows: Indices) -> Predictive:
        return Predictive(self.links[rows], self.means[:, rows], self.variances[:, rows])

    def columns(self, level: float, above: Floats | None = None) -> dict[str, Floats]:
        """Those of a table of predictions."""
        mean, variance = self.moments()
        found = {"mean": mean, "sd": np.sqrt(variance)}
        found |= {"lower": self.quantile((1 - level) / 2), "upper": self.quantile((1 + level) / 2)}
        if not self.links.is_identity:
            found["median"] = self.quantile(0.5)
        if above is not None:
            found["exceedance"] = np.clip(1 - self.cdf(above), 0, 1)
        return found

    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the variance."""
        means, variances, _ = self.links.moments(self.means, self.variances)
        return means.mean(axis=0), variances.mean(axis=0) + (
            means.var(axis=0) if len(means) > 1 else 0
        )

    def cdf(self, values: Floats) -> Floats:
        """The chance of at most each value."""
        return self._below(self.links.forward(values))

    def quantile(self, p: float) -> Floats:
        """The least value whose :meth:`cdf` reaches ``p``."""
        own = self.means + np.sqrt(self.variances) * special.ndtri(p)
        low, high = own.min(axis=0), own.max(axis=0)
        for _ in range(_HALVINGS if len(own) > 1 else 0):
            middle = (low + high) / 2
            is_above = self._below(middle) >= p
            low, high = np.where(is_above, low, middle), np.where(is_above, middle, high)
        return self.links.inverse((low + high) / 2)

    def crps(self, values: Floats) -> Floats:
        """The continuous ranked probability score of each value, for a single normal."""
        (mean,), (sd,) = self.means, np.sqrt(self.variances)
        if self.links.is_identity:
            # It tends to the absolute error as the sd goes to 0.
            with np.errstate(over="ignore"):
                z = (values - mean) / np.maximum(sd, np.finfo(float).tiny) / np.sqrt(2)
                spread = sd * (np.sqrt(2) * np.exp(-z * z) - 1) / np.sqrt(np.pi)
            return np.asarray((values - mean) * special.erf(z) + spread)
        total, nodes = np.zeros(len(values)), np.linspace(-6, 6, 2 * _STEPS)
        heights = np.exp(-(nodes**2) / 2)
        for z, weight in zip(nodes, heights / heights.sum(), strict=True):
            gap = values - self.links.inverse(mean + sd * z)
            total += 2 * weight * gap * (special.ndtr(z) - (gap < 0))
        return total

    def ranks(self, values: Floats, rng: np.random.Generator) -> Floats:
        """Uniform if the ``values`` come from here. ``rng`` breaks ties, as between counts."""
        below = self.cdf(np.nextafter(values, -np.inf))
        return below + rng.random(len(values)) * (self.cdf(values) - below)

    def outcomes(self, latent: Floats, rng: np.random.Generator) -> Floats:
        """What draws of the normals become."""
        return self.links.inverse(latent)

    def _below(self, latent: Floats) -> Floats:
        sds = np.sqrt(self.variances)
        steps = np.where(latent < self.means, -np.inf, np.inf)
        z = np.divide(latent - self.means, sds, steps, where=sds > 0)
        return np.asarray(special.ndtr(z).mean(axis=0))


@dataclass(frozen=True, eq=False)
class Counted(Predictive):
    """A count with that rate for each unit of ``sizes``, or that chance in each trial."""

    sizes: Floats
    is_binomial: bool

    def __getitem__(self, rows: Indices) -> Counted:
        own = self.links[rows], self.means[:, rows], self.variances[:, rows], self.sizes[rows]
        return Counted(*own, self.is_binomial)

    def moments(self) -> tuple[Floats, Floats]:
        rate, spread = super().moments()
        own = rate * (1 - rate) - spread if self.is_binomial else rate
        return self.sizes * rate, self.sizes * own + self.sizes**2 * spread

    def cdf(self, values: Floats) -> Floats:
        counts = np.floor(values)
        is_all = (self.sizes == 0) | (self.is_binomial & (counts >= self.sizes))
        found: Floats = ((counts >= 0) & is_all).astype(float)
        rows = np.flatnonzero((counts >= 0) & ~is_all)
        for mean, variance in zip(self.means[:, rows], self.variances[:, rows], strict=True):
            found[rows] += self._at_most(
                counts[rows], self.sizes[rows], mean, np.sqrt(variance)
            ) / len(self.means)
        return found

    def quantile(self, p: float) -> Floats:
        mean = self.means.mean(axis=0)
        rate = self.links.inverse(mean)
        noise = 1 / (self.sizes * rate * (1 - self.is_binomial * rate) + 1)
        spread = np.sqrt(self.variances.mean(axis=0) + self.means.var(axis=0) + noise)
        guess = np.minimum(
            np.floor(self.sizes * self.links.inverse(mean + special.ndtri(p) * spread)), 2.0**50
        )
        # Strides double until the answer is between `low` and `high`, which then close in.
        low, high, stride = np.full(len(mean), -1.0), np.full(len(mean), 2.0**52), 1.0
        while len(rows := np.flatnonzero(high - low > 1)):
            is_enough = self[rows].cdf(guess[rows]) >= p
            high[rows[is_enough]], low[rows[~is_enough]] = (
                guess[rows[is_enough]],
                guess[rows[~is_enough]],
            )
            middle = np.floor((low + high) / 2)
            guess = np.where(
                guess == high, np.maximum(middle, high - stride), np.minimum(middle, low + stride)
            )
            stride *= 4
        return high

    def crps(self, values: Floats) -> Floats:
        low, high = self.quantile(1e-5), self.quantile(1 - 1e-5)
        total = np.maximum(low - values, 0) + np.maximum(values - high, 0)
        edges = np.round(np.geomspace(low + 1, high + 1, _STEPS + 1)) - 1
        for left, right in pairwise(edges):
            rows = np.flatnonzero(right > left)
            left, right = left[rows], right[rows]
            reached, cut = (
                self[rows].cdf((left + right - 1) / 2),
                np.clip(values[rows], left, right),
            )
            total[rows] += (cut - left) * reached**2 + (right - cut) * (1 - reached) ** 2
        return np.asarray(total)

    def outcomes(self, latent: Floats, rng: np.random.Generator) -> Floats:
        rates = super().outcomes(latent, rng)
        if self.is_binomial:
            return np.asarray(rng.binomial(np.round(self.sizes).astype(np.int64), rates), float)
        return np.asarray(rng.poisson(np.minimum(self.sizes * rates, 1e18)), float)

    def _at_most(self, counts: Floats, sizes: Floats, mean: Floats, sd: Floats) -> Floats:
        """A count is at most k when a gamma or beta variable with shape k + 1 exceeds its rate.

        The quadrature runs over whichever of the two is narrower on the field's scale.
        """
        a, b = counts + 1, sizes - counts
        own = np.sqrt(1 / a + (1 / b if self.is_binomial else 0))
        found, is_narrow = np.empty(len(a)), sd <= own
        rows = np.flatnonzero(is_narrow)
        eta = mean[rows] + sd[rows] * NODES[:, None]
        if self.is_binomial:
            found[rows] = WEIGHTS @ special.betainc(b[rows], a[rows], special.expit(-eta))
        else:
            found[rows] = WEIGHTS @ special.gammaincc(a[rows], sizes[rows] * np.exp(eta))
        rows = np.flatnonzero(~is_narrow)
        a, b, steps = a[rows], b[rows], own[rows] * NODES[:, None]
        if self.is_binomial:
            eta = np.log(a / b) + steps
            logs = a * steps - (a + b) * np.log1p(a / (a + b) * np.expm1(steps))
        else:
            eta, logs = np.log(a / sizes[rows]) + steps, a * (steps - np.expm1(steps))
        heights = WEIGHTS[:, None] * np.exp(logs + NODES[:, None] ** 2 / 2)
        found[rows] = (heights * special.ndtr((eta - mean[rows]) / sd[rows])).sum(
            axis=0
        ) / heights.sum(axis=0)
        return found
