"""Distance and covariance matrices as lazy arrays."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.layers import ArrayBlockwiseDep
from numpy.typing import ArrayLike, DTypeLike

from .. import _core
from .._base import Floats, Job, Matrix, Spatial, matrix_output, one_size_each, require_memory
from ..covariance import Kernel, Sites, require_kernel, scaling
from ..geometry import Space, trusted_balls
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
    when it is needed, from its own rows and columns.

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
    sides = [_Strip(sites) for _, sites in gather(x, y, space)]
    return _lazy("bh-pairwise", _distances, sides[0], sides[-1], chunks, kind)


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
    require_kernel(kernel)._native()
    kind = _entry_type(dtype)
    (rows, sites), *others = gather(x, y, space, kernel)
    columns, other_sites = others[0] if others else (None, sites)
    row_sd, column_sd = scaling(rows, columns, sd, y_sd) or (None, None)
    noise = one_size_each("nugget", nugget, len(rows), rows.index)
    left = _Strip(sites, row_sd, noise if columns is None and noise.any() else None)
    right = left if columns is None else _Strip(other_sites, column_sd)
    return _lazy("bh-covariance", partial(_covariances, kernel), left, right, chunks, kind)


@dataclass(frozen=True, eq=False)
class _Strip:
    """Consecutive rows, or columns, of a matrix."""

    sites: Sites
    sd: Floats | None = field(default=None, repr=False)
    #: To add where the matrix's diagonal crosses them.
    noise: Floats | None = field(default=None, repr=False)
    start: int = 0

    def split(self, sizes: tuple[int, ...]) -> list["_Strip"]:
        """Views of the given sizes, without the labels and CRS, which no task needs."""
        balls = self.sites.balls
        bare = trusted_balls(balls.centers, balls.radii, balls.has_area, balls.space, None, None)
        sites = replace(self.sites, balls=bare)
        strips = []
        for size, stop in zip(sizes, accumulate(sizes), strict=True):
            rows = slice(stop - size, stop)
            sd, noise = (None if v is None else v[rows] for v in (self.sd, self.noise))
            strips.append(_Strip(sites[rows], sd, noise, rows.start))
        return strips

    def __dask_tokenize__(self) -> tuple[Any, ...]:
        balls = self.sites.balls
        values = balls.centers, balls.radii, balls.space, self.sites.samples, self.sd, self.noise
        return tokenize(*values), self.start


@dataclass(frozen=True, eq=False)
class _Block:
    """All that one task needs."""

    rows: _Strip
    columns: _Strip
    dtype: np.dtype[Any]

    def allocate(self) -> Matrix:
        shape = len(self.rows.sites), len(self.columns.sites)
        require_memory(
            shape[0] * shape[1] * self.dtype.itemsize, f"a block of {shape}", "pass smaller chunks"
        )
        return np.empty(shape, self.dtype)


class _Blocks(ArrayBlockwiseDep):
    """Hands each task its strips, so that no task waits for another or moves between workers.

    Dask asks only for the blocks that a result needs.
    """

    def __init__(self, rows: _Strip, columns: _Strip, chunks: Any, dtype: np.dtype[Any]) -> None:
        shape = len(rows.sites), len(columns.sites)
        # Dask's automatic size divides by the length of each axis.
        sizes = da.core.normalize_chunks(chunks if all(shape) else -1, shape, dtype=dtype)
        super().__init__(sizes)
        self.dtype, self.rows = dtype, rows.split(sizes[0])
        is_square = rows is columns and sizes[0] == sizes[1]
        self.columns = self.rows if is_square else columns.split(sizes[1])
        self.token = tokenize(rows, None if rows is columns else columns, sizes, dtype)

    def __getitem__(self, position: tuple[int, ...]) -> _Block:
        return _Block(self.rows[position[0]], self.columns[position[1]], self.dtype)

    def __dask_tokenize__(self) -> str:
        return self.token


def _entry_type(dtype: DTypeLike) -> np.dtype[Any]:
    return matrix_output(0, 0, False, dtype, None).dtype


def _lazy(
    label: str,
    fill: Callable[[_Block], Matrix],
    rows: _Strip,
    columns: _Strip,
    chunks: Any,
    dtype: np.dtype[Any],
) -> da.Array:
    blocks, meta = _Blocks(rows, columns, chunks, dtype), np.empty((0, 0), dtype)
    array: da.Array = da.blockwise(
        fill, "ij", blocks, "ij", token=label, meta=meta, align_arrays=False
    )
    return array


def _distances(block: _Block) -> Matrix:
    result = block.allocate()
    left, right = block.rows.sites.native(), block.columns.sites.native()
    _core.pairwise(left, right, False, result, _ONE_THREAD)
    return result


def _covariances(kernel: Kernel, block: _Block) -> Matrix:
    rows, columns, result = block.rows, block.columns, block.allocate()
    left = rows.sites.native()
    # Given one object twice, the core computes only half of a costly kernel's block.
    right = left if columns is rows else columns.sites.native()
    sds = None if rows.sd is None or columns.sd is None else (rows.sd, columns.sd)
    kernel._native().matrix(left, right, (kernel._variance, sds), False, result, _ONE_THREAD)
    if rows.noise is not None:
        shift = columns.start - rows.start
        own = np.arange(max(shift, 0), min(len(result), shift + result.shape[1]))
        sd = None if rows.sd is None else rows.sd[own]
        # Recomputed so that float32 is rounded once.
        variances = kernel._diagonal(rows.sites[own], sd, _ONE_THREAD)
        result[own, own - shift] = variances + rows.noise[own]
    return result
