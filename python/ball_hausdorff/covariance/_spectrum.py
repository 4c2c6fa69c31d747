"""The least eigenvalue of a symmetric matrix, in steps that Ctrl-C can come between."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from .._base import Floats, blas_for

#: Up to this many rows, finding every eigenvalue takes only a moment.
_SMALL = 1000
#: Rows of a Cholesky factor found in one call.
_PANEL = 256
#: The most steps in one run of Lanczos's method.
_STEPS = 40


def least_eigenvalue(values: Floats) -> tuple[float, float]:
    """The least eigenvalue of K, and its norm ‖K‖₂. The error is within n·ε·‖K‖₂ / 4."""
    with blas_for(len(values)):
        if len(values) <= _SMALL:
            every = linalg.eigvalsh(values, check_finite=False)
            return float(every[0]), float(np.abs(every).max())
        if not (unit := max(values.max(), -values.min())):
            return 0.0, 0.0
        least, norm = _bracket(np.ascontiguousarray(values).T, unit)
        return float(least * unit), float(norm * unit)


def _bracket(values: Floats, unit: float) -> tuple[float, float]:
    """The least eigenvalue and the norm of K = ``values / unit``, in Fortran order.

    K − σI has a Cholesky factor only if σ is below the eigenvalue. Lanczos's method
    on its inverse then approaches from above, the faster the closer σ is.
    """
    n = len(values)
    ritz, _ = _lanczos(partial(blas.dsymv, 1 / unit, values), n, lambda top: 1e-6 * top)
    norm = np.abs(ritz).max()
    enough = n * np.finfo(float).eps * norm / 4
    low = -np.inf
    high = ritz[0]
    factor = np.empty((n, n), order="F")
    # Most matrices are valid, so look just below zero first.
    step = max(high, 0) + enough
    while high - low > enough:
        shift = max(high - step, (low + high) / 2)
        if not _factorise(values, unit, shift, factor):
            step = max(1000 * enough, 30 * min(step, -shift if shift < 0 else step))
            high = shift
            continue
        low = shift
        ritz, residual = _lanczos(partial(_solve, factor), n, lambda top: enough * top**2)
        high = min(high, low + 1 / ritz[-1])
        error = residual / ritz[-1] ** 2
        if error <= enough:
            break
        step = 2 * error
    return high, norm


def _factorise(values: Floats, unit: float, shift: float, factor: Floats) -> bool:
    """Writes the lower Cholesky ``factor`` of ``values / unit − shift·I``, if it has one."""
    for start in range(0, len(values), _PANEL):
        rows = slice(start, start + _PANEL)
        panel = values[start:, rows] / unit
        size = panel.shape[1]
        panel[range(size), range(size)] -= shift
        if start:
            before = factor[start:, :start]
            panel = blas.dgemm(-1, before, before[:size], 1, panel, trans_b=True, overwrite_c=True)
        corner, failed = lapack.dpotrf(panel[:size], lower=True)
        if failed:
            return False
        factor[start:, rows] = blas.dtrsm(1, corner, panel, side=1, lower=True, trans_a=1)
        factor[rows, rows] = corner
    return True


def _solve(factor: Floats, vector: Floats) -> Floats:
    """The inverse of L·Lᵀ times ``vector``, for the lower ``factor`` L."""
    half = blas.dtrsv(factor, vector, lower=True)
    return np.asarray(blas.dtrsv(factor, half, lower=True, trans=1))


def _lanczos(
    apply: Callable[[Floats], Floats], n: int, allowed: Callable[[float], float]
) -> tuple[Floats, float]:
    """Rising Ritz values, and the residual of the largest in size, once that is ``allowed``."""
    basis = np.empty((_STEPS, n))
    projected = np.zeros((_STEPS, _STEPS))
    vector = np.random.default_rng(0).normal(size=n)
    for k in range(_STEPS):
        basis[k] = vector / linalg.norm(vector)
        vector = apply(basis[k])
        known = basis[: k + 1]
        # A second round removes what rounding left of the first.
        for _ in range(2):
            parts = np.einsum("kn,n->k", known, vector)
            vector = vector - np.einsum("kn,k->n", known, parts)
            projected[k, : k + 1] += parts
        ritz, weights = linalg.eigh(projected[: k + 1, : k + 1])
        top = np.abs(ritz).argmax()
        residual = float(linalg.norm(vector) * abs(weights[-1, top]))
        if residual <= allowed(abs(ritz[top])):
            break
    return ritz, residual
