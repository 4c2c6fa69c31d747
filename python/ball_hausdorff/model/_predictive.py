"""The distribution of what is predicted, on the user's scale."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from .._base import Codes, Floats
from ..families import Link


@dataclass(frozen=True, eq=False)
class Predictive:
    """For each target, g⁻¹ of an equal mixture of normals. Each array has a row for each normal."""

    link: Link
    means: Floats
    variances: Floats

    def columns(self, level: float, above: Floats | None = None) -> dict[str, Floats]:
        """The columns of a table of predictions."""
        mean, variance = self.moments()
        found = {
            "mean": mean,
            "sd": np.sqrt(variance),
            "lower": self.quantile((1 - level) / 2),
            "upper": self.quantile((1 + level) / 2),
        }
        if not self.link.is_identity:
            found["median"] = self.quantile(0.5)
        if above is not None:
            found["exceedance"] = np.clip(1 - self.cdf(above), 0, 1)
        return found

    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the variance."""
        means, variances, _ = self.link.moments(self.means, self.variances)
        if len(means) == 1:
            return means[0], variances[0]
        return means.mean(axis=0), variances.mean(axis=0) + means.var(axis=0)

    def cdf(self, values: Floats) -> Floats:
        """The chance of at most each value."""
        return self._below(self.link.forward(values))

    def quantile(self, p: float) -> Floats:
        """The least value whose :meth:`cdf` reaches ``p``."""
        own = self.means + np.sqrt(self.variances) * special.ndtri(p)
        if len(own) == 1:
            return self.link.inverse(own[0])
        low, high = own.min(axis=0), own.max(axis=0)
        # Thirty halvings leave 1e-9 of the bracket.
        for _ in range(30):
            middle = (low + high) / 2
            is_above = self._below(middle) >= p
            low = np.where(is_above, low, middle)
            high = np.where(is_above, middle, high)
        return self.link.inverse((low + high) / 2)

    def crps(self, values: Floats) -> Floats:
        """The continuous ranked probability score of each value, for a single normal."""
        mean, sd = self.means[0], np.sqrt(self.variances[0])
        if self.link.is_identity:
            # It tends to the absolute error as the sd goes to 0.
            with np.errstate(over="ignore"):
                z = (values - mean) / np.maximum(sd, np.finfo(float).tiny) / np.sqrt(2)
                spread = sd * (np.sqrt(2) * np.exp(-z * z) - 1) / np.sqrt(np.pi)
            return np.asarray((values - mean) * special.erf(z) + spread)
        nodes = np.linspace(-6, 6, 256)
        heights = np.exp(-(nodes**2) / 2)
        total = np.zeros(len(values))
        for z, weight in zip(nodes, heights / heights.sum(), strict=True):
            gap = values - self.link.inverse(mean + sd * z)
            total += 2 * weight * gap * (special.ndtr(z) - (gap < 0))
        return total

    def ranks(self, values: Floats, censoring: Codes | None, shares: Floats | float) -> Floats:
        """The cdf at each value, which is uniform if they come from here.

        A tie or a censored value has a range of ranks, and lies these ``shares`` of the way up it.
        """
        low, high = self.cdf(np.nextafter(values, -np.inf)), self.cdf(values)
        if censoring is not None:
            low = np.choose(censoring + 1, [0, low, high])
            high = np.where(censoring > 0, 1, high)
        return low + shares * (high - low)

    def _below(self, eta: Floats) -> Floats:
        sds = np.sqrt(self.variances)
        steps = np.where(eta < self.means, -np.inf, np.inf)
        z = np.divide(eta - self.means, sds, steps, where=sds > 0)
        return np.asarray(special.ndtr(z).mean(axis=0))
