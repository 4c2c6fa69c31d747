"""The exact solver."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from .._base import Floats, Job, require_memory
from ..covariance import Covariance, Derivatives, Sites, Term
from ._solver import (
    Kriged,
    KrigingSystem,
    SingularError,
    Solver,
    SufficientStatistics,
    summed_draws,
)

#: A pivot below this fraction of its variance is only rounding. The core agrees.
_SINGULAR = 1e-14


class Dense(Solver):
    """Its information is the average of the observed and the expected, which costs n²
    operations where either alone costs n³ for each parameter."""

    def __init__(self, sites: Sites, errors: Floats | None = None) -> None:
        """``errors`` is the covariance of any further errors, which no parameter changes."""
        self.sites = sites
        self.errors = errors

    def sums(
        self, system: KrigingSystem, slopes: Derivatives | None, job: Job
    ) -> SufficientStatistics:
        covariance = system.covariance
        sites = self.sites
        (n, q) = system.columns.shape
        require_dense(n, 3 + sum(1 + len(own) for own in (slopes.wanted if slopes else ())))
        lower = self._factor(system, job)
        whitened = linalg.solve_triangular(lower, system.columns, lower=True, check_finite=False)
        value = float(2 * np.log(lower.diagonal()).sum()), whitened.T @ whitened
        if slopes is None:
            return SufficientStatistics(
                *value, np.empty(0), np.empty((0, q, q)), lambda _: np.empty((0, 0))
            )
        solved = linalg.solve_triangular(lower, whitened, lower=True, trans="T", check_finite=False)
        inverse = _inverse(lower)
        traces = np.empty(len(slopes.derivatives))
        effects = np.empty((len(slopes.derivatives), n, q))
        parts = np.empty((0, n, n))
        held = -1
        for j, (t, part, change, shape) in enumerate(slopes.derivatives):
            if shape is not None:
                own = change[sites.sources] * shape
                traces[j], effects[j] = own @ inverse.diagonal(), own[:, None] * solved
                continue
            if t != held:
                bound = covariance.bound(covariance.terms[t], [sites])
                held = t
                parts = bound.matrices(sites, slopes.wanted[t], job)
            right = covariance.loadings(covariance.terms[t])[sites.sources]
            left = right / 2 if part else change[sites.sources]
            traces[j] = 2 * left @ np.einsum("ij,ij,j->i", inverse, parts[part], right)
            effects[j] = left[:, None] * (parts[part] @ (right[:, None] * solved))
            effects[j] += (
                effects[j] if part else right[:, None] * (parts[0] @ (left[:, None] * solved))
            )

        def information(residual: Floats) -> Floats:
            own = effects @ residual
            found: Floats = own @ inverse @ own.T / 2
            return found

        return SufficientStatistics(*value, traces, solved.T @ effects / 2, information)

    def reweighted(self, sites: Sites) -> Solver:
        return Dense(sites)

    def held_out(self, system: KrigingSystem, job: Job) -> Kriged:
        inverse = _inverse(self._factor(system, job))
        variances = 1 / inverse.diagonal()
        columns = system.columns - variances[:, None] * (inverse @ system.columns)
        return Kriged(columns, np.maximum(variances - system.noise, 0))

    def _factor(self, system: KrigingSystem, job: Job) -> Floats:
        """The lower Cholesky factor."""
        matrix = system.covariance.matrix(self.sites, self.sites, job)
        if self.errors is not None:
            matrix += self.errors
        variances = matrix.diagonal() + system.noise
        np.fill_diagonal(matrix, variances)
        lower, failed_at = linalg.lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        done = failed_at - 1 if failed_at else len(variances)
        tiny = np.flatnonzero(lower.diagonal()[:done] ** 2 <= _SINGULAR * variances[:done])
        if len(tiny) or failed_at:
            raise SingularError(int(tiny[0]) if len(tiny) else done)
        return np.asarray(lower)


def exact_draws(
    covariance: Covariance, sides: Sequence[Sites], draws: int, rng: np.random.Generator, job: Job
) -> list[Floats]:
    """Joint draws of the terms on each of the ``sides``, a column each. Rows may coincide."""

    def correlate(term: Term, own: Sites, every: Sites, values: Floats) -> None:
        (matrix,) = covariance.bound(term, [every]).matrices(own, (), job)
        # Pivoting factors a singular matrix exactly, where plain Cholesky would need jitter.
        lower, pivots, rank, _ = linalg.lapack.dpstrf(matrix.T, lower=True, overwrite_a=True)
        values[pivots - 1] = np.tril(lower[:, :rank]) @ values[:rank]

    return summed_draws(covariance, sides, draws, rng, correlate)


def require_dense(
    rows: int, matrices: int, remedy: str = "pass neighbors=30 or neighbors='auto'"
) -> None:
    """Refuses dense work that would not fit in memory."""
    require_memory(8 * matrices * rows**2, f"the dense solver on {rows:,} rows", remedy)


def _inverse(lower: Floats) -> Floats:
    """From its factor, which it overwrites."""
    triangle = linalg.lapack.dpotri(lower, lower=True, overwrite_c=True)[0]
    inverse: Floats = triangle.T + triangle
    np.fill_diagonal(inverse, triangle.diagonal())
    return inverse
