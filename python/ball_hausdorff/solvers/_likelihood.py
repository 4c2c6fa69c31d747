"""The Gaussian likelihood of observations at their best coefficients, with its derivatives."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import linalg

from .._base import Flags, Floats, Job
from ..covariance import Covariance, Derivative, Derivatives
from ._observations import Observations, Pooled
from ._solver import Solver, SufficientStatistics

if TYPE_CHECKING:
    from ._family import Slope

#: Residuals this small beside the response are rounding.
_EXACT_FIT = 1e-13


class Trend(NamedTuple):
    """Ordinary least squares, which the likelihood then corrects.

    Orthonormal regressors and a detrended response keep its sums from cancelling.
    """

    coefficients: Floats
    #: The regressors in their basis, and last the residuals.
    columns: Floats

    @classmethod
    def of(cls, observations: Observations) -> Trend:
        """Fits the trend. Residuals that are only rounding become zero."""
        fixed = slice(len(observations.penalised), None)
        basis = observations.columns[:, fixed]
        values = observations.values
        along = basis.T @ values
        # A second round removes what rounding left of a large mean.
        along += basis.T @ (values - basis @ along)
        residuals = values - basis @ along
        if np.abs(residuals).max() <= _EXACT_FIT * np.abs(values).max():
            residuals[:] = 0
        return cls(
            observations.basis[:, fixed] @ along, np.column_stack([observations.columns, residuals])
        )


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
        squares = self.observations.columns**2
        return self.observations.totals(squares @ (1 / np.maximum(squares.sum(axis=0), 1e-300)))

    def objective(
        self,
        solver: Solver,
        covariance: Covariance,
        job: Job,
        *,
        derivatives: bool = True,
        family: Mapping[str, Slope] | None = None,
        shifts: Floats | None = None,
    ) -> Objective:
        """Evaluates the objective. Raises :class:`SingularError` for a singular covariance.

        ``family`` says how the observations move with each of a family's parameters, and
        ``shifts`` has a row with the derivative of the shifts by each free parameter.
        """
        observations = self.observations
        family = family if family and derivatives else {}
        # The columns: p regressors, the residuals, two for each of the family's parameters, and
        # then any derivatives of the shifts.
        p = observations.basis.shape[1]
        added = [column for own in family.values() for column in (own.values, own.variate)]
        end = p + 1 + len(added)
        added += [] if shifts is None else list(shifts)
        columns = np.column_stack([self.trend.columns, *added]) if added else self.trend.columns
        pooled = observations.pooled(covariance, columns)
        slopes, changes = self._slopes(covariance, pooled, family) if derivatives else (None, {})
        if observations.pools is None:
            sums = solver.sums(pooled.system, slopes, job)
        else:
            sums = self._with_repeats(solver, columns, pooled, slopes, changes, job)

        # The penalised coefficients are always integrated out, and under REML so are the others.
        k = len(observations.penalised)
        variances = np.array([covariance[name] for name in observations.penalised])
        penalty = np.diag(np.append(1 / variances, np.zeros(p + 1 - k)))
        marginal = sums.products[: p + 1, : p + 1] + penalty
        products = marginal + self._prior_products()
        root = linalg.lapack.dtrtri(linalg.cholesky(products[:p, :p]))[0] if p else products[:0, :0]
        along = root @ (root.T @ products[:p, p])
        residual = np.append(-along, 1)
        constant = len(observations) * np.log(2 * np.pi) + sums.log_determinant
        constant += np.log(variances).sum()
        logs = np.log(root.diagonal())
        integrated = p if self.is_restricted else k
        ordinary = logs[:k].sum() - (constant + residual @ marginal @ residual) / 2
        value = logs[:integrated].sum() - (constant + residual @ products @ residual) / 2
        spread = np.outer(residual, residual)
        spread[:p, :p] += root[:, :integrated] @ root[:, :integrated].T

        means, precisions = covariance.prior
        gaps = covariance.unconstrained - means
        gradient = -precisions * gaps
        information = np.zeros((len(gaps), len(gaps)))
        if slopes is not None:
            owners = covariance.jacobian[slopes.owners].T
            squares = np.einsum("jkl,kl->j", sums.slopes[:, : p + 1, : p + 1], spread)
            gradient += owners @ (squares - sums.traces / 2)
            residual = np.append(residual, np.zeros(len(added)))
            information = owners @ sums.information(residual) @ owners.T
        if shifts is not None:
            gradient += sums.products[end:] @ residual
        if derivatives and (family or k):
            blocks = list(dict.fromkeys(observations.penalised))
            members = np.equal.outer(np.array(observations.penalised, object), blocks)
            numbers = [list(covariance.free).index(name) for name in (*family, *blocks)]
            gradient[numbers] += [
                *(slope.correction.sum() for slope in family.values()),
                *(spread.diagonal()[:k] / variances - 1) @ members / 2,
            ]
            gradient[numbers[: len(family)]] -= sums.products[p + 1 : end : 2] @ residual
            # A block's working variate is its own fitted effect.
            variates = np.eye(len(residual))
            variates = np.hstack(
                [variates[:, p + 2 : end : 2], variates[:, :k] * along[:k] @ members]
            )
            cross, own = _average_information(sums, root, residual, variates)
            scores = np.array([slope.score for slope in family.values()])
            if scores.any():
                # A variate shows only a mean and a variance, and these show the whole density.
                # Exact rows have none, so those keep their share of the variate's information.
                own[: len(family), : len(family)] *= np.mean(~scores.any(axis=0))
                own[: len(family), : len(family)] += len(observations) * np.cov(scores)
            information = joined(information, numbers, owners @ cross, own)
        if shifts is not None:
            variates = np.eye(len(residual))[:, end:]
            information += 2 * _average_information(sums, root, residual, variates)[1]
        if family:
            # One that stays on its limit, as a link's power often does, trades against no other.
            is_moving = ~is_pressed(covariance, gradient)
            information *= np.outer(is_moving, is_moving) | np.eye(len(gaps), dtype=bool)
        return Objective(
            float(value - precisions @ gaps**2 / 2),
            float(ordinary),
            self.trend.coefficients + observations.basis @ along,
            observations.basis @ root,
            gradient,
            information + np.diag(precisions),
            covariance.unconstrained,
            gaps,
            precisions,
        )

    def _prior_products(self) -> Floats | float:
        """What the coefficients' prior adds to the products of the regressors and the residuals."""
        observations = self.observations
        if observations.prior is None:
            return 0.0
        rows, ends = observations.prior[:, :-1], observations.prior[:, -1]
        extra = np.column_stack([rows @ observations.basis, ends - rows @ self.trend.coefficients])
        return extra.T @ extra

    def _slopes(
        self, covariance: Covariance, pooled: Pooled, family: Mapping[str, Slope]
    ) -> tuple[Derivatives, dict[int, Floats]]:
        """The derivatives of the terms and of the noise.

        For each of them that changes the rows' own noise, the second result has that change.
        """
        observations = self.observations
        slopes = covariance.derivatives()
        changes = {}
        ones = np.ones(len(covariance.nuggets))
        for j, name in enumerate(covariance.free):
            if name in family:
                own, shared = family[name].errors, 0 * ones
            elif name in (*covariance.nuggets, *covariance.repeats):
                own, shared = covariance.noise(name)
                own = own[observations.sites.sources]
            else:
                continue
            if own.any():
                changes[len(slopes.owners)] = own
            shape = observations.totals(pooled.weights**2 * own)
            shape = shape + shared[observations.distinct.sources]
            slopes.derivatives.append(Derivative(0, 0, ones, shape))
            slopes.owners.append(j)
        return slopes, changes

    def _with_repeats(
        self,
        solver: Solver,
        columns: Floats,
        pooled: Pooled,
        slopes: Derivatives | None,
        changes: Mapping[int, Floats],
        job: Job,
    ) -> SufficientStatistics:
        """The sufficient statistics of the sites' means, plus those of the rows about them."""
        observations = self.observations
        system, variances, weights = pooled
        q = system.columns.shape[1]
        is_repeated = weights < 1
        precisions = np.divide(1, variances, out=np.zeros(len(observations)), where=is_repeated)
        gaps = columns - observations.at_rows(system.columns)
        own = list(changes)
        # The slope of each row's log variance.
        rates = np.reshape(list(changes.values()), (len(own), len(observations))) * precisions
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


def is_pressed(covariance: Covariance, gradient: Floats) -> Flags:
    """Which free parameters lie on a limit, with the objective rising beyond it."""
    low, high = covariance.limits
    return np.asarray(covariance.unconstrained == np.where(gradient > 0, high, low))


def _average_information(
    sums: SufficientStatistics, root: Floats, residual: Floats, variates: Floats
) -> tuple[Floats, Floats]:
    """The information of some parameters with each derivative of the covariance, and their own.

    Each has a working variate, which is its column of ``variates`` as a combination of the columns.
    """
    p = len(root)
    # The coefficients take up a part of each variate.
    left = variates.copy()
    left[:p] -= root @ (root.T @ sums.products[:p] @ variates)
    cross = (sums.slopes @ residual + residual @ sums.slopes) @ left / 2
    return cross, variates.T @ sums.products @ left / 2


def joined(information: Floats, numbers: list[int], cross: Floats, own: Floats) -> Floats:
    """The ``information`` with other rows and columns for the parameters with these ``numbers``.

    Its blocks are estimated in different ways, so any negative curvature among them is reversed.
    """
    whole = information.copy()
    whole[:, numbers] = cross
    whole[numbers] = cross.T
    whole[np.ix_(numbers, numbers)] = own
    units = np.sqrt(np.abs(whole.diagonal())) + np.finfo(float).eps
    values, vectors = np.linalg.eigh(whole / units / units[:, None])
    roots = vectors * np.sqrt(np.abs(values)) * units[:, None]
    return np.asarray(roots @ roots.T)
