"""Counts as Gaussian readings of their log rate, or of their log odds.

Laplace's approximation gives each count the pseudo-observation with its slope and curvature at the
mode. That is biased where counts are small, so each is then corrected to match the mean and the
variance instead, given all the other rows: expectation propagation (Minka, 2001). At its fixed
point the Gaussian likelihood of the pseudo-observations has the gradient of the counts' own.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from .._base import Floats, Job
from ._observations import Observations
from ._solver import Solver
from ._uncertainty import ParameterValues

#: Gauss–Hermite nodes and weights for a standard normal.
NODES, _HEIGHTS = np.polynomial.hermite_e.hermegauss(24)
WEIGHTS = _HEIGHTS / _HEIGHTS.sum()
#: A count that adds less than this to a precision says nothing.
_LEAST_PRECISION = 1e-9
#: Neighbours only estimate a leverage, which must stay this far below 1.
_LEAST_LEFT = 0.1
#: Rows integrated at once.
_BATCH = 2**13


class Tilted(NamedTuple):
    """A normal belief about each row's log rate, times the likelihood of its count."""

    log_mass: Floats
    mean: Floats
    variance: Floats


@dataclass(frozen=True, eq=False)
class Counts:
    """Poisson counts with their offsets as ``sizes``, or binomial ones with their trials."""

    counts: Floats
    sizes: Floats
    is_binomial: bool

    def __getitem__(self, rows: slice) -> Counts:
        return Counts(self.counts[rows], self.sizes[rows], self.is_binomial)

    def start(self) -> tuple[Floats, Floats]:
        """Pseudo-observations and their variances, from each count alone."""
        cases = self.counts + 0.5
        if not self.is_binomial:
            return np.log(cases / self.sizes), 1 / cases
        others = self.sizes - self.counts + 0.5
        return np.log(cases / others), 1 / cases + 1 / others

    def log_density(self, eta: Floats) -> Floats:
        """Of each count, along the last axis."""
        y, n = self.counts, self.sizes
        if self.is_binomial:
            ways = special.gammaln(n + 1) - special.gammaln(n - y + 1) - special.gammaln(y + 1)
            return np.asarray(y * eta - n * np.logaddexp(0, eta) + ways)
        constant = y * np.log(n) - special.gammaln(y + 1)
        return np.asarray(y * eta - n * np.exp(np.minimum(eta, 300)) + constant)

    def laplace(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """The mode of a normal belief times the likelihood, and the sd that its curvature gives."""
        guess, spread = self.start()
        mode = mean + (guess - mean) * variance / (variance + spread)
        for _ in range(100):
            rate = special.expit(mode) if self.is_binomial else np.exp(np.minimum(mode, 300))
            precision = self.sizes * rate * (1 - rate if self.is_binomial else 1) + 1 / variance
            step = (self.counts - self.sizes * rate - (mode - mean) / variance) / precision
            mode = mode + np.clip(step, -1, 1)
            if (np.abs(step) * np.sqrt(precision)).max(initial=0) < 1e-3:
                break
        return mode, precision**-0.5

    def tilted(self, mean: Floats, variance: Floats) -> Tilted:
        """By quadrature about Laplace's approximation."""
        found = np.empty((3, len(mean)))
        for rows in (slice(start, start + _BATCH) for start in range(0, len(mean), _BATCH)):
            some, m, v = self[rows], mean[rows], variance[rows]
            mode, sd = some.laplace(m, v)
            eta = mode + sd * NODES[:, None]
            logs = some.log_density(eta) - (eta - m) ** 2 / (2 * v) + NODES[:, None] ** 2 / 2
            top = logs.max(axis=0)
            heights = np.exp(logs - top)
            mass, first, second = (WEIGHTS * NODES ** np.arange(3)[:, None]) @ heights
            shift = first / mass
            log_mass = top + np.log(mass * sd / np.sqrt(v))
            found[:, rows] = log_mass, mode + sd * shift, sd**2 * (second / mass - shift**2)
        return Tilted(*found)


class Sweep(NamedTuple):
    """One update of every pseudo-observation."""

    observations: Observations
    #: The most that any row's mean moved, in its sds.
    change: float
    #: The counts' log-likelihood, less that of the pseudo-observations before the update.
    correction: float


def sweep(
    counts: Counts,
    observations: Observations,
    solver: Solver,
    draw: ParameterValues,
    job: Job,
) -> Sweep:
    """Renews the pseudo-observations."""
    assert observations.errors is not None, "pseudo-observations have variances"
    covariance, trend = draw.covariance, observations.regressors @ draw.coefficients
    own, shared = covariance.noise()
    columns = np.column_stack([observations.regressors @ draw.factor, observations.values - trend])
    system, variances, _ = observations.pooled(covariance, columns)
    held = solver.held_out(system, job)
    spread = observations.at_rows(held.variances + shared[observations.distinct.sources])
    # What the other rows at its own site add.
    weighted = np.column_stack([columns, np.ones(len(trend))]) / variances[:, None]
    others = spread[:, None] * (observations.at_rows(observations.totals(weighted)) - weighted)
    gaps = columns - (observations.at_rows(held.columns) + others[:, :-1]) / (1 + others[:, -1:])
    spread = spread / (1 + others[:, -1]) + own[observations.sites.sources]
    # The row had a hand in the coefficients too, by its leverage.
    total = spread + observations.errors
    left = np.maximum(1 - (gaps[:, :-1] ** 2).sum(axis=1) / total, _LEAST_LEFT)
    mean, spread = (
        observations.values - gaps[:, -1] / left,
        np.maximum(total / left - observations.errors, 1e-10),
    )

    found, total = counts.tilted(mean, spread), spread + observations.errors
    gap = observations.values - mean
    correction = (found.log_mass + (np.log(2 * np.pi * total) + gap**2 / total) / 2).sum()
    change = np.abs(found.mean - mean - gap * spread / total) / np.sqrt(found.variance)
    errors = 1 / np.maximum(1 / found.variance - 1 / spread, _LEAST_PRECISION)
    values = mean + (found.mean - mean) * (1 + errors / spread)
    return Sweep(observations.with_values(values, errors), float(change.max()), float(correction))
