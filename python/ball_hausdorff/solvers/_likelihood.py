"""The Gaussian likelihood of readings at their best coefficients, with its derivatives."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._base import Floats, Job
from ..covariance import Covariance, Derivative, Derivatives
from ._observations import Observations, Pooled
from ._solver import Solver, SufficientStatistics

#: Residuals this small beside the response are rounding.
_EXACT_FIT = 1e-13


class Trend(NamedTuple):
    """Ordinary least squares, which the likelihood then corrects.

    Orthonormal regressors and a detrended response keep its sums from cancelling.
    """

    coefficients: Floats
    #: The orthonormal regressors, and last the residuals.
    columns: Floats

    @classmethod
    def of(cls, observations: Observations) -> Trend:
        """Residuals that are only rounding become zero."""
        basis, values = observations.regressors @ observations.basis, observations.values
        along = basis.T @ values
        # A second round removes what rounding left of a large mean.
        along += basis.T @ (values - basis @ along)
        residuals = values - basis @ along
        if np.abs(residuals).max() <= _EXACT_FIT * np.abs(values).max():
            residuals[:] = 0
        return cls(observations.basis @ along, np.column_stack([basis, residuals]))


class Objective(NamedTuple):
    """At the best coefficients for one covariance. Derivatives are by the free positions."""

    #: What is maximised: the log-likelihood, restricted if asked, plus the log priors.
    value: float
    #: The ordinary one.
    log_likelihood: float
    coefficients: Floats
    #: F, where F·Fᵀ is the covariance of the coefficients.
    factor: Floats
    gradient: Floats
    information: Floats
    unconstrained: Floats
    #: Of each position from the middle of its prior, and that prior's precision or 0.
    gaps: Floats
    precisions: Floats


class Likelihood:
    """Of some readings. A restricted one integrates the coefficients out."""

    def __init__(self, observations: Observations, is_restricted: bool) -> None:
        self.observations, self.is_restricted, self.trend = (
            observations,
            is_restricted,
            Trend.of(observations),
        )

    @property
    def leverages(self) -> Floats:
        """How much each site's regressors stand out."""
        return self.observations.totals((self.trend.columns[:, :-1] ** 2).sum(axis=1))

    def objective(
        self, solver: Solver, covariance: Covariance, job: Job, *, derivatives: bool = True
    ) -> Objective:
        """Raises :class:`SingularError` if the covariance has no inverse."""
        observations, trend, free = self.observations, self.trend, covariance.free
        pooled = observations.pooled(covariance, trend.columns)
        slopes = self._slopes(covariance, pooled) if derivatives else None
        if observations.pools is None:
            sums = solver.sums(pooled.system, slopes, job)
        else:
            sums = self._with_repeats(solver, pooled, slopes, job)
        products = sums.products
        if observations.prior is not None:
            rows, ends = observations.prior[:, :-1], observations.prior[:, -1]
            extra = np.column_stack([rows @ observations.basis, ends - rows @ trend.coefficients])
            products = products + extra.T @ extra
        root = np.linalg.inv(np.linalg.cholesky(products[:-1, :-1])).T
        along = root @ (root.T @ products[:-1, -1])
        residual = np.append(-along, 1)
        constant = len(observations) * np.log(2 * np.pi) + sums.log_determinant
        ordinary, value = (
            -0.5 * (constant + residual @ p @ residual) for p in (sums.products, products)
        )
        spread = np.outer(residual, residual)
        if self.is_restricted:
            value += np.log(root.diagonal()).sum()
            spread[:-1, :-1] += root @ root.T
        priors = [
            (p.unconstrained(p.prior[0]), p.prior[1] ** -2) if p.prior else (0.0, 0.0)
            for p in free.values()
        ]
        middles, precisions = np.reshape(priors, (-1, 2)).T
        gaps = covariance.unconstrained - middles
        gradient, information = -precisions * gaps, np.diag(precisions)
        if slopes is not None:
            owners = np.eye(len(free))[:, slopes.owners]
            gradient += owners @ (np.einsum("jkl,kl->j", sums.slopes, spread) - sums.traces / 2)
            information += owners @ sums.information(residual) @ owners.T
        linear = trend.coefficients + observations.basis @ along, observations.basis @ root
        return Objective(
            float(value - precisions @ gaps**2 / 2),
            float(ordinary),
            *linear,
            gradient,
            information,
            covariance.unconstrained,
            gaps,
            precisions,
        )

    def _slopes(self, covariance: Covariance, pooled: Pooled) -> Derivatives:
        """Those of the terms, then of the rows' own noise (part 0) and of what repeats share."""
        slopes, names = covariance.slopes(), {*covariance.nuggets, *covariance.repeats}
        shapes = self.observations.totals(pooled.weights**2), np.ones(len(pooled.system.noise))
        for j, name in enumerate(covariance.free):
            for part, change in enumerate(covariance.noise(name) if name in names else ()):
                if change.any():
                    slopes.derivatives.append(Derivative(0, part, change, shapes[part]))
                    slopes.owners.append(j)
        return slopes

    def _with_repeats(
        self, solver: Solver, pooled: Pooled, slopes: Derivatives | None, job: Job
    ) -> SufficientStatistics:
        """The sums of the sites' means, plus those of the rows about them."""
        observations, (system, variances, weights) = self.observations, pooled
        q, is_repeated = system.columns.shape[1], weights < 1
        precisions = np.divide(1, variances, out=np.zeros(len(observations)), where=is_repeated)
        gaps = self.trend.columns - observations.at_rows(system.columns)
        given = slopes.derivatives if slopes else []
        own = [j for j, d in enumerate(given) if d.shape is not None and not d.part]
        # The slope of each row's log variance.
        rates = np.array([given[j].change[observations.sites.sources] * precisions for j in own])
        rates = rates.reshape(len(own), len(observations))
        # Unequal errors make the weights, and so the means, move with the nugget.
        moves = (
            []
            if observations.errors is None
            else [observations.totals((r * weights)[:, None] * gaps) for r in rates]
        )
        sums = solver.sums(
            replace(system, columns=np.hstack([system.columns, *moves])), slopes, job
        )
        traces, inner = sums.traces.copy(), sums.slopes[:, :q, :q].copy()
        traces[own] += rates @ (1 - weights)
        for k, j in enumerate(own):
            inner[j] += (gaps.T * (rates[k] * precisions)) @ gaps / 2
            if moves:
                inner[j] += sums.products[(k + 1) * q : (k + 2) * q, :q]

        def information(residual: Floats) -> Floats:
            found = sums.information(np.append(residual, np.zeros(q * len(moves)))).copy()
            found[np.ix_(own, own)] += (rates * (1 - weights)) @ rates.T / 2
            return found

        totals = observations.totals(precisions)
        logs = np.log(variances[is_repeated]).sum() + np.log(totals[totals > 0]).sum()
        products = sums.products[:q, :q] + (gaps.T * precisions) @ gaps
        return SufficientStatistics(
            sums.log_determinant + logs, products, traces, inner, information
        )
