"""Distances between sets, as a matrix or row by row."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from .._base import Floats, Matrix, Spatial, matrix_output, running
from ._enclose import enclose
from ._hausdorff import figures
from ._reading import read_pair, read_together
from ._shapes import Shapes, warn_of_missing
from ._spaces import Space, native_space

_METRICS = ("bh", "hausdorff", "vertex_hausdorff")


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
    metric : {"bh", "hausdorff", "vertex_hausdorff"}
        "hausdorff" is the true distance between the filled sets, to 1e-9 relative.
        "vertex_hausdorff" measures only from vertices to outlines, as
        ``shapely.hausdorff_distance`` does. Both need shapes rather than ``Balls``.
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

    Warns
    -----
    MissingWarning
        For null, empty or masked rows. Each distance to one is NaN, even its own.
    """
    require_metric(metric)
    rows, columns = read_pair(x, y, space)
    result = matrix_output(
        len(rows), None if columns is None else len(columns), condensed, dtype, out
    )
    # Mirroring writes far apart, which a file is slow at. bh is cheap to compute twice.
    is_cross = columns is not None or (metric == "bh" and isinstance(out, np.memmap))
    pairing = "condensed" if condensed else "cross" if is_cross else "square"
    sides = [rows] if columns is None else [rows, columns]
    _fill(result, sides, pairing, metric, False, workers, progress)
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
    require_metric(metric)
    return _paired(x, y, metric, False, space, workers, progress)


def directed_hausdorff(
    x: Spatial,
    y: Spatial,
    *,
    space: Space | None = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> Floats:
    """The greatest distance from a point of row i of ``x`` to row i of ``y``.

    Polygons are filled, so it is zero when ``y`` covers ``x``. The Hausdorff distance
    is the larger of the two directions. Rows are matched as in :func:`distance`,
    and the options are those of :func:`pairwise`.
    """
    return _paired(x, y, "hausdorff", True, space, workers, progress)


def _paired(
    x: Spatial,
    y: Spatial,
    metric: str,
    one_way: bool,
    space: Space | None,
    workers: int | None,
    progress: bool | None,
) -> Floats:
    sides = read_together({"x": x, "y": y}, space)
    _require_aligned(*sides)
    n, m = map(len, sides)
    if n != m and 1 not in (n, m):
        raise ValueError(
            f"x has {n} rows and y has {m}; pass equal lengths or a single "
            "geometry, or use bh.pairwise for every pair"
        )
    result = np.empty(m if n == 1 else n)
    _fill(result, sides, "rows", metric, one_way, workers, progress)
    return result


def _require_aligned(x: Shapes, y: Shapes) -> None:
    """Refuses to pair rows by position where their labels would pair them otherwise."""
    a = x.index
    b = y.index
    if a is None or b is None or len(a) != len(b) or a.nlevels != b.nlevels or a.equals(b):
        return
    if a.isin(b).all() and b.isin(a).all():
        raise ValueError(
            "x and y have the same labels in another order; to pair rows by label pass "
            "y.loc[x.index], or to pair them by position pass y.geometry.array"
        )


def _fill(
    result: Matrix,
    sides: Sequence[Shapes],
    pairing: str,
    metric: str,
    one_way: bool,
    workers: int | None,
    progress: bool | None,
) -> None:
    # Preparing is the short step, so it gets a bar only if it turns out long.
    quiet = None if progress else progress
    if metric == "bh" or all(side.is_points for side in sides):
        found = [enclose(side, workers, quiet) for side in sides]
        x, y = ((balls.centers, balls.radii) for balls in (found[0], found[-1]))
        fill = partial(native_space(sides[0].space, sides[0].dimension).bh, x, y)
    else:
        indexed = figures(sides, metric == "hausdorff", workers, quiet)
        fill = partial(indexed[0].hausdorff, indexed[-1], one_way)
    warn_of_missing(sides, "those distances are NaN")
    with running(metric, result.size, workers, progress) as job:
        fill(pairing, result, job)


def require_metric(metric: str) -> None:
    """Refuses an unknown metric."""
    if metric not in _METRICS:
        raise ValueError(f"metric must be one of {', '.join(map(repr, _METRICS))}, not {metric!r}")
