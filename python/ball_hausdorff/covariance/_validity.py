"""Numerical checks that a covariance matrix is valid, or a distance could make it so."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import linalg
from scipy.spatial.distance import squareform

from .._base import (
    Floats,
    Spatial,
    describe_rows,
    floats,
    positive,
    require_memory,
    running,
    warn_missing,
)
from ..geometry import Space, pairwise, read, require_metric
from ._kernel import Kernel
from ._radial import Matern, SetIndexed, correlate
from ._spectrum import least_eigenvalue

_EPSILON = float(np.finfo(np.float64).eps)
#: Ulps of asymmetry that a product such as A·K·Aᵀ may leave.
_ASYMMETRY = 128
#: Ulps of error in the entries themselves, which outweigh the solver's in a small matrix.
_ENTRY_ERROR = 16
#: Rows compared with their columns at a time.
_BAND = 64


@dataclass(frozen=True)
class Validity:
    """The verdict on a covariance matrix. It is true when the matrix is valid."""

    #: The smallest eigenvalue.
    min_eigenvalue: float
    #: How far rounding can move an eigenvalue, given the size, norm and precision.
    tolerance: float
    #: "singular" is valid, but has no inverse.
    verdict: Literal["positive definite", "singular", "indefinite"]
    #: For a singular matrix, each group of positions that are perfectly correlated.
    coincident_rows: tuple[tuple[int, ...], ...] = ()
    #: For a singular matrix, a variance to add to the diagonal.
    suggested_nugget: float | None = None

    @property
    def valid(self) -> bool:
        """Whether the matrix is positive semidefinite, to within the tolerance."""
        return self.verdict != "indefinite"

    def __bool__(self) -> bool:
        return self.valid

    def __str__(self) -> str:
        parts = [
            f"{self.verdict}: the smallest eigenvalue is {self.min_eigenvalue:.4g} "
            f"(tolerance {self.tolerance:.2g})"
        ]
        parts += [
            f"the rows at {describe_rows(rows)} coincide" for rows in self.coincident_rows[:5]
        ]
        if self.suggested_nugget is not None:
            parts.append(f"add a nugget, such as {self.suggested_nugget:.1g}, to invert it")
        return "; ".join(parts)


@dataclass(frozen=True)
class Cnd:
    """The verdict on a distance matrix D. It is true when D is CND."""

    #: The greatest aᵀDa over unit vectors a that sum to zero.
    max_eigenvalue: float
    #: How far rounding can move it.
    tolerance: float

    @property
    def valid(self) -> bool:
        """Whether D is conditionally negative definite, to within the tolerance."""
        return self.max_eigenvalue <= self.tolerance

    def __bool__(self) -> bool:
        return self.valid


def check_validity(matrix: ArrayLike) -> Validity:
    """Whether a symmetric matrix is positive definite, singular or indefinite.

    Raises
    ------
    ValueError
        If it is not square, finite and symmetric.
    """
    values, precision = _symmetric(matrix)
    smallest, norm = least_eigenvalue(values)
    tolerance = _tolerance(values, norm, precision)
    if abs(smallest) > tolerance:
        return Validity(smallest, tolerance, "positive definite" if smallest > 0 else "indefinite")
    sds = np.sqrt(np.abs(values.diagonal()))
    groups = []
    free = sds > 0
    for row in range(len(sds)):
        if free[row]:
            twins = free & (values[row] >= sds[row] * sds * (1 - _ENTRY_ERROR * precision))
            free &= ~twins
            groups.append(tuple(np.flatnonzero(twins).tolist()))
    # Enough to clear rounding by a wide margin, and too little to change a model.
    nugget = max(100 * tolerance, 1e-6 * (float(values.diagonal().mean()) or 1.0))
    return Validity(smallest, tolerance, "singular", tuple(g for g in groups if len(g) > 1), nugget)


def check_cnd(distances: ArrayLike) -> Cnd:
    """Whether a square or condensed distance matrix D is conditionally negative definite.

    That holds exactly when exp(−D/scale) is valid at every scale.
    """
    array = np.asanyarray(distances)
    values, precision = _symmetric(squareform(array) if array.ndim == 1 else array)
    n = len(values)
    # A reflection takes the constant vector to the first axis, which is then dropped.
    normal = np.full(n, n**-0.5)
    normal[0] += 1
    normal /= np.sqrt(normal[0])
    shift = (values * normal).sum(axis=1)
    shift -= (shift @ normal) / 2 * normal
    negated = normal[-1] * (shift[1:, None] + shift[1:]) - values[1:, 1:]
    least, norm = least_eigenvalue(negated) if n > 1 else (0.0, 0.0)
    return Cnd(0.0 - least, _tolerance(values, max(norm, abs(values.sum()) / n), precision))


def validity_scan(
    x: Spatial,
    kernel: Kernel,
    scales: Iterable[float],
    *,
    metrics: Iterable[str] = ("bh", "hausdorff"),
    root: bool = True,
    space: Space | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """The smallest eigenvalue of a kernel's matrix at each scale, under each metric.

    Parameters
    ----------
    x : GeoDataFrame, GeoSeries, geometries or array
    kernel : Exponential, PoweredExponential or Matern
        Its own ``scale`` is not used.
    scales : sequence of float
    metrics : sequence of str
        As in :func:`pairwise`. Each distance matrix is computed once.
    root : bool
        False scans M_ν(h/scale) for :class:`Matern`, to show why it takes the root.

    Returns
    -------
    DataFrame
        A row for each ``metric`` and ``scale``, with ``min_eigenvalue``,
        ``tolerance`` and ``valid``.
    """
    if not isinstance(kernel, SetIndexed):
        raise TypeError(
            f"{kernel!r} is not a function of one plain distance; "
            "scan Exponential(), PoweredExponential(nu=...) or Matern(nu=...)"
        )
    if not root and not isinstance(kernel, Matern):
        raise ValueError("only Matern takes a root; leave out root=False")
    metrics = [metrics] if isinstance(metrics, str) else list(metrics)
    scales = [positive("each scale", scale) for scale in scales]
    # Find any fault in the arguments before the slow distances.
    kernel.replace(scale=1).from_distance([])
    for metric in metrics:
        require_metric(metric)
    sets = read(x, space)
    warn_missing(sets.missing, sets.index, sets.noun, "those rows are left out")
    sets = sets[~sets.missing]
    rows = []
    for metric in metrics:
        distances = pairwise(sets, metric=metric, progress=progress)
        with running("eigenvalues", len(scales), progress=progress) as job:
            for scale in scales:
                if root:
                    matrix = kernel.replace(scale=scale).from_distance(distances)
                else:
                    matrix = correlate("SmoothMatern", scale, kernel.required("nu"), distances)
                    matrix *= kernel.sill
                found = check_validity(matrix)
                rows.append((metric, scale, found.min_eigenvalue, found.tolerance, found.valid))
                job.advance(1)
    return pd.DataFrame(rows, columns=["metric", "scale", "min_eigenvalue", "tolerance", "valid"])


def _symmetric(matrix: ArrayLike) -> tuple[Floats, float]:
    """The matrix in float64, and the precision that it came in."""
    array = np.asanyarray(matrix)
    if array.ndim != 2 or array.shape[0] != array.shape[1] or not array.size:
        raise ValueError(f"the matrix must be square and not empty, but has shape {array.shape}")
    require_memory(3 * 8 * array.size, "finding the eigenvalues", "check a sample of the rows")
    precision = max(float(np.finfo(array.dtype).eps) if array.dtype.kind == "f" else 0, _EPSILON)
    values = floats("the matrix", array)
    if not np.isfinite(values).all():
        at = np.argwhere(~np.isfinite(values))[0].tolist()
        raise ValueError(f"the matrix is not finite at {at}; correct that entry")
    # A band at a time stays in cache, and lets Ctrl-C in.
    widest, i, j = max(_widest_gap(values, top) for top in range(0, len(values), _BAND))
    if widest > _ASYMMETRY * precision * max(values.max(), -values.min()):
        raise ValueError(
            f"the matrix is not symmetric: [{i}, {j}] is {values[i, j]} and [{j}, {i}] is "
            f"{values[j, i]}; pass one set of rows against itself"
        )
    return values, precision


def _widest_gap(values: Floats, top: int) -> tuple[float, int, int]:
    """The greatest asymmetry in the band of rows from ``top``, and its place below the diagonal."""
    gaps = np.abs(values[top:, top : top + _BAND] - values[top : top + _BAND, top:].T)
    i, j = divmod(int(gaps.argmax()), gaps.shape[1])
    return gaps[i, j], top + max(i, j), top + min(i, j)


def _tolerance(values: Floats, norm: float, precision: float) -> float:
    """The solver's error, n·ε·‖K‖₂, plus the bound on that of rounding each entry."""
    solver = (len(values) + _ENTRY_ERROR) * _EPSILON * norm
    return float(solver + precision * linalg.norm(values.ravel(), check_finite=False))
