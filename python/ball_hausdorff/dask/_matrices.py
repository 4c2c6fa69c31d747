"""Distance and covariance matrices as lazy arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from math import prod
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.layers import ArrayBlockwiseDep
from numpy.typing import ArrayLike, DTypeLike

from .._base import Floats, Job, Matrix, Spatial, matrix_output, one_size_each, require_memory
from ..covariance import Evaluation, Kernel, Parts, require_kernel, scaling
from ..geometry import Space, enclose, native_space, warn_of_missing
from ._frames import gather

#: Dask already runs a task on each core.
_ONE_THREAD = Job(1)


def pairwise(
    x: Spatial,
    y: Spatial | None = None,
    *,
    chunks: Any = "auto",
    space: Space | None = None,
    dtype: DTypeLike = np.float64,
) -> da.Array:
    """The ball-Hausdorff matrix as a lazy array, equal to :func:`ball_hausdorff.pairwise`'s.

    The balls are computed now, so bad input raises now. Each block is computed
    when it is needed, from its own rows and columns. Each distance to a missing row is NaN.

    Parameters
    ----------
    x, y : dask-geopandas frame, or anything that :func:`ball_hausdorff.pairwise` takes
    chunks : int, tuple or str
        The shape of a block, in any form that Dask takes. "auto" follows its
        ``array.chunk-size`` setting: 4,096 by 4,096 for float64.
    space, dtype
        As in :func:`ball_hausdorff.pairwise`.
    """
    kind = _entry_type(dtype)
    sides = [side.shapes for side in gather(x, y, space)]
    warn_of_missing(sides, "those distances are NaN")
    # No task needs the labels or the CRS.
    strips = [_Strip(Parts(balls.centers, balls.radii)) for balls in map(enclose, sides)]
    fill = partial(_distances, sides[0].space)
    return _lazy("bh-pairwise", fill, strips[0], strips[-1], chunks, kind)


def covariance(
    kernel: Kernel,
    x: Spatial,
    y: Spatial | None = None,
    *,
    sd: ArrayLike | None = None,
    y_sd: ArrayLike | None = None,
    nugget: ArrayLike = 0.0,
    chunks: Any = "auto",
    space: Space | None = None,
    dtype: DTypeLike = np.float64,
) -> da.Array:
    """``kernel(x, y)`` as a lazy array, with exactly the same entries.

    Parameters
    ----------
    kernel : Kernel
    x, y, chunks, space, dtype
        As in :func:`pairwise`.
    sd, y_sd, nugget : float or array, optional
        As in a call of the kernel. The nugget is added only without ``y``.
    """
    # Refuses a parameter that is None before any partition is read.
    require_kernel(kernel).require_values()
    kind = _entry_type(dtype)
    found = gather(x, y, space, kernel)
    rows = found[0].shapes
    columns = None if y is None else found[1].shapes
    sides = [side.sites for side in found if side.sites is not None]
    row_sd, column_sd = scaling(rows, columns, sd, y_sd) or (None, None)
    noise = one_size_each("nugget", nugget, len(rows), rows.index)
    left = _Strip(sides[0], row_sd, noise if y is None and noise.any() else None)
    right = left if y is None else _Strip(sides[1], column_sd)
    fill = partial(_covariances, Evaluation(kernel, sides))
    return _lazy("bh-covariance", fill, left, right, chunks, kind)


@dataclass(frozen=True, eq=False, repr=False)
class _Strip:
    """Consecutive rows, or columns, of a matrix."""

    #: :class:`Parts` for distances, or :class:`Sites` for covariances.
    sites: Any
    sd: Floats | None = None
    #: The variance to add where the matrix's diagonal crosses the strip.
    noise: Floats | None = None
    start: int = 0

    def __getitem__(self, rows: slice) -> "_Strip":
        sd, noise = (None if v is None else v[rows] for v in (self.sd, self.noise))
        return _Strip(self.sites[rows], sd, noise, rows.start)


class _Strips(ArrayBlockwiseDep):
    """Hands each task its strip, so that no task waits for another or moves between workers."""

    def __init__(self, whole: _Strip, sizes: tuple[int, ...]) -> None:
        super().__init__((sizes,))
        ends = accumulate(sizes)
        self.strips = [whole[end - size : end] for size, end in zip(sizes, ends, strict=True)]
        self.token = tokenize(whole, sizes)

    def __getitem__(self, position: tuple[int, ...]) -> _Strip:
        return self.strips[position[0]]

    def __dask_tokenize__(self) -> str:
        return self.token


#: Writes the block of some rows and some columns.
Fill = Callable[[_Strip, _Strip, Matrix], None]


def _entry_type(dtype: DTypeLike) -> np.dtype[Any]:
    return matrix_output(0, 0, False, dtype, None).dtype


def _lazy(
    label: str, fill: Fill, rows: _Strip, columns: _Strip, chunks: Any, dtype: np.dtype[Any]
) -> da.Array:
    shape = len(rows.sites), len(columns.sites)
    # Dask's automatic size divides by the length of each axis.
    heights, widths = da.core.normalize_chunks(chunks if all(shape) else -1, shape, dtype=dtype)
    array: da.Array = da.blockwise(
        partial(_block, fill, dtype),
        "ij",
        _Strips(rows, heights),
        "i",
        _Strips(columns, widths),
        "j",
        token=label,
        meta=np.empty((0, 0), dtype),
        align_arrays=False,
    )
    return array


def _block(fill: Fill, dtype: np.dtype[Any], rows: _Strip, columns: _Strip) -> Matrix:
    shape = len(rows.sites), len(columns.sites)
    require_memory(prod(shape) * dtype.itemsize, f"a block of {shape}", "pass smaller chunks")
    result = np.empty(shape, dtype)
    fill(rows, columns, result)
    return result


def _distances(space: Space, rows: _Strip, columns: _Strip, result: Matrix) -> None:
    x, y = ((own.sites.centers, own.sites.radii) for own in (rows, columns))
    native_space(space, x[0].shape[1]).bh(x, y, "cross", result, _ONE_THREAD)


def _covariances(evaluation: Evaluation, rows: _Strip, columns: _Strip, result: Matrix) -> None:
    sds = None if rows.sd is None or columns.sd is None else (rows.sd, columns.sd)
    evaluation.fill([rows.sites, columns.sites], sds, False, result, _ONE_THREAD)
    if rows.noise is not None:
        shift = columns.start - rows.start
        own = np.arange(max(shift, 0), min(len(result), shift + result.shape[1]))
        sd = None if rows.sd is None else rows.sd[own]
        # Recomputed so that float32 is rounded once.
        variances = evaluation.diagonal(rows.sites[own], sd, _ONE_THREAD)
        result[own, own - shift] = variances + rows.noise[own]
