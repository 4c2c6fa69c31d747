"""The Gaussian likelihood of observations at their best coefficients, with its derivatives."""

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
        """Fits the trend. Residuals that are only rounding become zero."""
        basis = observations.regressors @ observations.basis
        values = observations.values
        along = basis.T @ values
        # A second round removes what rounding left of a large mean.
        along += basis.T @ (values - basis @ along)
        residuals = values - basis @ along
        if np.abs(residuals).max() <= _EXACT_FIT * np.abs(values).max():
            residuals[:] = 0
        return cls(observations.basis @ along, np.column_stack([basis, residuals]))


class Objective(NamedTuple):
    """What a search maximises, at the best coefficients for one covariance.

    Derivatives are by the covariance's unconstrained values.
    """

    #: The log-likelihood, restricted if asked, plus the log priors.
    value: float
    #: The ordinary log-likelihood.
    log_likelihood: float
    coefficients: Floats
    #: F, where F·Fᵀ is the covariance of the coefficients.
    factor: Floats
    gradient: Floats
    information: Floats
    unconstrained: Floats
    #: Each unconstrained value less the mean of its prior, and that prior's precision or 0.
    gaps: Floats
    precisions: Floats


class Likelihood:
    """The likelihood of some observations. A restricted one integrates the coefficients out."""

    def __init__(self, observations: Observations, is_restricted: bool) -> None:
        self.observations = observations
        self.is_restricted = is_restricted
        self.trend = Trend.of(observations)

    @property
    def leverages(self) -> Floats:
        """How much each site's regressors stand out."""
        return self.observations.totals((self.trend.columns[:, :-1] ** 2).sum(axis=1))

    def objective(
        self, solver: Solver, covariance: Covariance, job: Job, *, derivatives: bool = True
    ) -> Objective:
        """Evaluates the objective. Raises :class:`SingularError` for a singular covariance."""
        observations = self.observations
        trend = self.trend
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
        means, precisions = covariance.prior
        gaps = covariance.unconstrained - means
        gradient = -precisions * gaps
        information = np.diag(precisions)
        if slopes is not None:
            owners = covariance.jacobian[slopes.owners].T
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
        """The derivatives of the terms, the rows' own noise (part 0) and what repeats share."""
        slopes = covariance.derivatives()
        names = {*covariance.nuggets, *covariance.repeats}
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
        """The sufficient statistics of the sites' means, plus those of the rows about them."""
        observations = self.observations
        system, variances, weights = pooled
        q = system.columns.shape[1]
        is_repeated = weights < 1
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
        traces = sums.traces.copy()
        inner = sums.slopes[:, :q, :q].copy()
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
