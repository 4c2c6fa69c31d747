"""Quantiles of many new responses at once, from a table.

A response's quantile passes a value y just where the mean of its η passes some threshold. That
threshold is a smooth function of y, of the sd of η, and of any offset or dispersion that varies.
So it is found at a few hundred points, and Chebyshev's polynomials give it everywhere else.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from math import prod

import numpy as np
from numpy.polynomial import chebyshev
from scipy import fft, special

from .._base import Floats, Indices
from ..families import Family

#: The chance of at most some values, given a family and the mean and the sd of each row's η.
Cdf = Callable[[Family, Floats, Floats, Floats], Floats]

#: The table grows until its thresholds are this close, or until it costs as much as it saves.
_TOLERANCE = 1.5e-4
#: The steps of the ladder of responses on which each row is looked up: a power of 2.
_RUNGS = 1024


class Thresholds:
    """The table for rows of one source, whose responses start at 0 and matter down to ``unit``."""

    def __init__(self, cdf: Cdf, family: Family, mean: Floats, sd: Floats, unit: float) -> None:
        self.cdf = cdf
        self.family = family
        self.mean = mean
        self.unit = unit
        # The margin keeps the logarithm of an sd of 0 finite.
        self.inputs = {"sd": sd + 0.1, "sizes": family.sizes, **family.parameters}
        logs = {k: np.log(v) for k, v in self.inputs.items() if np.ptp(v) > 1e-7 * abs(v[0])}
        #: For each input that varies: the range of its logarithm, and each row's place in it.
        self.ranges = {name: (own.min(), own.max()) for name, own in logs.items()}
        self.places = [np.interp(own, self.ranges[name], (-1, 1)) for name, own in logs.items()]

    def bounds(self, p: float) -> Floats | None:
        """Two rows of values, between which each cdf reaches ``p``. None if the rows are few."""
        counts = [32, *(4 + round(2 * np.ptp(own)) for own in self.ranges.values())]
        if 2 * prod(counts) > len(self.mean):
            return None
        top = self._top(p)
        coefficients, error = self._fitted(p, top, np.array(counts))
        if not np.isfinite(error):
            return None
        threshold, error = self._on_ladder(coefficients, error)
        rungs = np.zeros(len(self.mean), np.intp)
        for stride in _RUNGS >> np.arange(1, _RUNGS.bit_length()):
            rungs += stride * (threshold(rungs + stride) < self.mean)
        below = threshold(rungs)
        rise = np.maximum(threshold(rungs + 1) - below, 1e-12)
        steps = (self.mean - below + error * np.array([[-1], [1]])) / rise
        values = self._responses(self.family, top, np.clip((rungs + steps) / _RUNGS, 0, 1))
        # The slope between two rungs says nothing of the ladder far from them.
        values[0, steps[0] < -2] = 0
        is_beyond = (steps[1] > 3) | (rungs + steps[1] > _RUNGS)
        values[1, is_beyond] = self.family.highest[is_beyond]
        return values

    def _top(self, p: float) -> float:
        """A response above the quantiles: those of the highest mean, at the inputs' extremes."""
        doublings = self.unit * 2.0 ** np.arange(1, 64)
        values, *places = _grid([doublings, *[np.array([-1, 1])] * len(self.ranges)])
        family, sd = self._at(places, len(values))
        chances = self.cdf(family, np.full(len(values), self.mean.max()), sd, values)
        return 2 * float(values[chances < p].max(initial=self.unit))

    def _fitted(self, p: float, top: float, counts: Indices) -> tuple[Floats, float]:
        """The polynomials' coefficients, with the responses' axis first, and their error."""
        error = np.inf
        while True:
            shares, *places = _grid([-chebyshev.chebpts1(count) for count in counts])
            family, sd = self._at(places, len(shares))
            values = self._responses(family, top, (shares + 1) / 2)
            thresholds, unsolved = self._solved(family, sd, values, p)
            coefficients = fft.dctn(thresholds.reshape(counts)) / counts.prod()
            axes = [np.moveaxis(coefficients, axis, 0) for axis in range(len(counts))]
            for along in axes:
                along[0] /= 2
            # What was left out is less than the last terms that were kept.
            tails = np.array([np.abs(along[-1 - len(along) // 12 :]).sum() for along in axes])
            last, error = error, 2 * (tails.sum() + unsolved)
            counts = np.where(tails > tails.max() / 4, 2 * counts, counts)
            if not (2 * _TOLERANCE < error < last / 2 and 2 * counts.prod() < len(self.mean)):
                return coefficients, error

    def _on_ladder(
        self, coefficients: Floats, error: float
    ) -> tuple[Callable[[Indices], Floats], float]:
        """What gives each row's threshold at its own rung, and the error between two rungs."""
        ladder = chebyshev.chebvander(np.linspace(-1, 1, _RUNGS + 1), len(coefficients) - 1)
        by_term = coefficients.reshape(len(coefficients), -1).T
        # Most products of the inputs' polynomials add nothing.
        sizes = np.abs(by_term).sum(axis=1)
        is_kept = sizes > error / len(sizes)
        tables = np.einsum("ij,kj->ki", ladder, by_term[is_kept])
        degrees = np.array(list(np.ndindex(coefficients.shape[1:])), int)[is_kept]
        bases = map(chebyshev.chebvander, self.places, degrees.max(axis=0, initial=0))
        factors = np.ones((len(tables), len(self.mean)))
        for basis, own in zip(bases, degrees.T, strict=True):
            factors *= basis.T[own]

        def threshold(rungs: Indices) -> Floats:
            return np.asarray(np.einsum("ki,ki->i", tables.take(rungs, axis=1), factors))

        bend = np.abs(np.diff(tables, 2)).sum(axis=0).max() / 8
        return threshold, error + sizes[~is_kept].sum() + bend

    def _solved(self, family: Family, sd: Floats, values: Floats, p: float) -> tuple[Floats, float]:
        """The thresholds of some ``values``, by secants, and the longest of the last steps."""
        guess, spread = family.start(values)
        width = np.sqrt(sd**2 + spread)
        mean = guess - special.ndtri(p) * width
        # The normal deviate of the cdf is nearly a straight line in the mean.
        slope = 1 / width
        step = last = np.zeros(len(mean))
        for _ in range(16):
            chance = self.cdf(family, mean, sd, values).clip(1e-12, 1 - 1e-12)
            gap = special.ndtri(chance) - special.ndtri(p)
            np.divide(last - gap, step, out=slope, where=(last - gap) * step > 1e-14)
            longest = 2 * (width + np.abs(step))
            step, last = np.clip(gap / slope, -longest, longest), gap
            mean += step
            if not np.abs(step).max() > _TOLERANCE / 4:
                break
        return mean, float(np.abs(step).max())

    def _at(self, places: list[Floats], count: int) -> tuple[Family, Floats]:
        """The family and the sd of η, at ``count`` places among the inputs that vary."""
        inputs = {name: np.full(count, own[0]) for name, own in self.inputs.items()}
        for (name, ends), own in zip(self.ranges.items(), places, strict=True):
            inputs[name] = np.exp(np.interp(own, (-1, 1), ends))
        sd, sizes = inputs.pop("sd") - 0.1, inputs.pop("sizes")
        return replace(self.family[np.zeros(count, np.intp)], sizes=sizes, parameters=inputs), sd

    def _responses(self, family: Family, top: float, shares: Floats) -> Floats:
        """Those at some ``shares`` of the ladder, whose logs or log odds are evenly spaced."""
        highest = family.highest
        tops = np.where(np.isinf(highest), top, np.maximum(highest - 0.5, highest / 2))
        odds = self.unit * np.exp(shares * (np.log1p(tops / self.unit) - np.log1p(-tops / highest)))
        return np.asarray((odds - self.unit) / (1 + odds / highest))


def _grid(axes: list[Floats]) -> list[Floats]:
    """The coordinates of every combination, with the last axis changing fastest."""
    return [own.ravel() for own in np.meshgrid(*axes, indexing="ij")]
