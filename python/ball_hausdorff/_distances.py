"""Distances between sets, as a matrix or row by row."""

import numpy as np
from numpy.typing import DTypeLike

from . import _core
from ._enclose import enclose
from ._input import read_pair, read_together
from ._output import matrix_output
from ._runtime import running
from ._spaces import Space
from ._types import Floats, Matrix, Spatial

_METRICS = ("bh",)


def pairwise(
    x: Spatial,
    y: Spatial | None = None,
    *,
    metric: str = "bh",
    space: Space | None = None,
    condensed: bool = False,
    dtype: DTypeLike = np.float64,
    out: Matrix | None = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> Matrix:
    """The distance from each set of ``x`` to each set of ``y``, in positional order.

    The ball-Hausdorff distance is ``d(c(A), c(B)) + |R(A) - R(B)|``, for the centre
    c and radius R of each set's smallest enclosing ball. It is in metres for a
    geographic CRS, and otherwise in the units of the coordinates.

    Parameters
    ----------
    x, y : GeoDataFrame, GeoSeries, geometries, array or Balls
        Without ``y``, the result is exactly symmetric, with a zero diagonal.
    metric : {"bh"}
    space : Space, optional
        By default the sphere for a geographic CRS, and Euclidean otherwise.
    condensed : bool
        Give only the upper triangle, in the order of ``scipy.spatial.distance.pdist``.
    dtype : float64 or float32
        float32 is computed in float64 and then rounded.
    out : ndarray or memmap, optional
        A C-contiguous array to fill and return. Invalid input leaves it untouched.
    workers : int, optional
        Threads to use; by default one for each core. It never changes the result.
    progress : bool, optional
        By default a bar appears after a second, in a terminal or notebook.

    Raises
    ------
    ValueError
        For different CRSs, or a row that :func:`balls` refuses.
    MemoryError
        Before any work, if the result would not fit in memory.
    """
    _check_metric(metric)
    rows, columns = read_pair(x, y, space)
    result = matrix_output(
        len(rows), None if columns is None else len(columns), condensed, dtype, out
    )
    # Enclosing is the short step, so it gets a bar only if it turns out long.
    quiet = None if progress else progress
    left = enclose(rows, workers, quiet)._native()
    right = left if columns is None else enclose(columns, workers, quiet)._native()
    with running(metric, result.size, workers, progress) as job:
        _core.pairwise(left, right, bool(condensed), result, job)
    return result


def distance(
    x: Spatial,
    y: Spatial,
    *,
    metric: str = "bh",
    space: Space | None = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> Floats:
    """The distance from row i of ``x`` to row i of ``y``, matched by position.

    A single set on either side is compared with every row of the other. The
    options are those of :func:`pairwise`.
    """
    _check_metric(metric)
    first, second = read_together({"x": x, "y": y}, space)
    if len(first) != len(second) and 1 not in (len(first), len(second)):
        raise ValueError(
            f"x has {len(first)} rows and y has {len(second)}; pass equal lengths or a single "
            "geometry, or use bh.pairwise for every pair"
        )
    if len(second) == 1:
        first, second = second, first
    result = np.empty(len(second))
    quiet = None if progress else progress
    left, right = (enclose(side, workers, quiet)._native() for side in (first, second))
    with running(metric, result.size, workers, progress) as job:
        _core.paired(left, right, result, job)
    return result


def _check_metric(metric: str) -> None:
    if metric not in _METRICS:
        raise ValueError(f"metric must be one of {', '.join(map(repr, _METRICS))}, not {metric!r}")
