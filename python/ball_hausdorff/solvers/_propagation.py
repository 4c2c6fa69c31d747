"""Expectation propagation (Minka, 2001): any likelihood as Gaussian pseudo-observations.

Each row gets the pseudo-observation that gives its linear predictor the same mean and variance as
its true likelihood does, given all the other rows. At the fixed point, the Gaussian likelihood of
the pseudo-observations has the gradient of the true one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._base import Floats, Indices, Job
from ..families import BATCH, Family
from ._choice import solver_for
from ._observations import Observations
from ._predictor import Predictor
from ._solver import Solver
from ._uncertainty import ParameterValues


class Cavities(NamedTuple):
    """The normal distribution of each row's linear predictor and own noise, given the others."""

    mean: Floats
    variance: Floats
    #: A column for each coefficient in its own sds: its covariance with the row's prediction.
    influence: Floats

    def at(self, rows: Indices) -> Cavities:
        """Those of some rows."""
        return Cavities(self.mean[rows], self.variance[rows], self.influence[rows])

    def given(self, observations: Observations) -> tuple[Floats, Floats]:
        """The mean and the variance, once each row's own observation has been read too."""
        errors = 0 if observations.errors is None else observations.errors
        weight = self.variance / (self.variance + errors)
        return self.mean + weight * (observations.on_link_scale - self.mean), weight * errors


class LeftOut(NamedTuple):
    """The cavities at the estimates, and what the parameters' uncertainty adds."""

    cavities: Cavities
    #: The factor on the variance of each row's linear predictor, given all the data.
    inflation: Floats


class Readings(NamedTuple):
    """The normal reading of η that stands in for each row's response."""

    values: Floats
    #: Their variances.
    errors: Floats
    #: The log density of the response under its cavity, or the log Jacobian of an exact one.
    log_mass: Floats


def cavities(
    observations: Observations, solver: Solver, estimate: ParameterValues, job: Job
) -> Cavities:
    """Leave-one-out predictions on the scale of the link, with any offsets."""
    covariance = estimate.covariance
    errors = 0 if observations.errors is None else observations.errors
    own, shared = covariance.noise()
    residuals = observations.values - observations.regressors @ estimate.coefficients
    columns = np.column_stack([observations.regressors @ estimate.factor, residuals])
    system, noise, _ = observations.pooled(covariance, columns)
    held = solver.held_out(system, job)
    predicted = observations.at_rows(held.columns)
    variance = observations.at_rows(held.variances + shared[observations.distinct.sources])
    if observations.pools is not None:
        # The other rows at its own site count too.
        weighted = np.column_stack([columns, np.ones(len(columns))]) / noise[:, None]
        others = observations.at_rows(observations.totals(weighted)) - weighted
        others *= variance[:, None]
        predicted = (predicted + others[:, :-1]) / (1 + others[:, -1:])
        variance = variance / (1 + others[:, -1])
    gaps = columns - predicted
    total = variance + own[observations.sites.sources] + errors
    # The row had a hand in the coefficients too. Neighbours only estimate that leverage.
    unexplained = np.maximum(1 - (gaps[:, :-1] ** 2).sum(axis=1) / total, 0.1)
    mean = observations.on_link_scale - gaps[:, -1] / unexplained
    variance = np.maximum(total / unexplained - errors, 1e-10 * total)
    return Cavities(mean, variance, gaps[:, :-1] / unexplained[:, None])


def left_out(predictor: Predictor, neighbors: int | None, job: Job) -> LeftOut:
    """Under the parameters of ``predictor``, widened by its uncertainty about them."""
    observations, uncertainty = predictor.observations, predictor.uncertainty
    solver = solver_for(observations.distinct, neighbors, predictor.draw.covariance, job)
    draws = [predictor.draw] if uncertainty is None else uncertainty.draws
    seen = [draw.observed(observations) for draw in draws]
    each = [cavities(own, solver, draw, job) for own, draw in zip(seen, draws, strict=True)]
    if uncertainty is None or observations.errors is None:
        return LeftOut(each[0], np.ones(len(observations)))
    posteriors = list(map(Cavities.given, each, seen))
    return LeftOut(each[0], uncertainty.inflation(*np.swapaxes(posteriors, 0, 1)))


def readings(
    families: Sequence[Family], responses: Floats, cavity: Cavities | None
) -> list[Readings]:
    """The pseudo-observations under each of some ``families``, which differ only slightly.

    Without a ``cavity``, each response is taken alone.
    """
    found = [Readings(*own.start(responses), own.log_jacobian(responses)) for own in families]
    if cavity is None:
        return found
    # A link may hand back the responses themselves.
    found = [Readings(*np.array(own)) for own in found]
    for rows in batches(np.flatnonzero(~families[0].is_exact(responses))):
        mean, variance = cavity.mean[rows], cavity.variance[rows]
        rule = families[0][rows].rule(responses[rows], mean, variance)
        for family, (values, errors, log_mass) in zip(families, found, strict=True):
            tilted = family[rows].tilted(responses[rows], mean, variance, rule)
            slopes = (tilted.mean - mean) / variance
            # A likelihood that is flat or convex here still pulls, which takes some precision.
            least = (1e-4 * np.abs(slopes) * np.sqrt(variance) + 1e-10) / variance
            errors[rows] = 1 / np.maximum(1 / tilted.variance - 1 / variance, least)
            values[rows] = mean + slopes * (variance + errors[rows])
            log_mass[rows] += tilted.log_mass
    return found


def batches(rows: Indices) -> Iterator[Indices]:
    """The ``rows``, as many at a time as a quadrature should take."""
    return (rows[start : start + BATCH] for start in range(0, len(rows), BATCH))
