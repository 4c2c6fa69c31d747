"""Distance and covariance matrices as lazy arrays."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import Any, Generic, TypeVar

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.layers import ArrayBlockwiseDep
from numpy.typing import ArrayLike, DTypeLike

from .._base import Floats, Job, Matrix, Spatial, matrix_output, one_size_each, require_memory
from ..covariance import Evaluation, Kernel, Sites, require_kernel, scaling
from ..geometry import Balls, Space, trusted_balls
from ..geometry import pairwise as in_memory
from ._frames import gather, warn_of_gaps

#: Dask already runs a task on each core.
_ONE_THREAD = Job(1)

Sets = TypeVar("Sets", Balls, Sites)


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
    found = gather(x, y, space)
    warn_of_gaps(found, "those distances are NaN")
    sides = [_Strip(_bare(side.balls)) for side in found]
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


@dataclass(frozen=True, eq=False)
class _Strip(Generic[Sets]):
    """Consecutive rows, or columns, of a matrix."""

    sets: Sets = field(repr=False)
    sd: Floats | None = field(default=None, repr=False)
    #: The variance to add where the matrix's diagonal crosses the strip.
    noise: Floats | None = field(default=None, repr=False)
    start: int = 0

    def split(self, sizes: tuple[int, ...]) -> list["_Strip[Sets]"]:
        """Split the strip into shorter ones of the given sizes."""
        strips = []
        for size, stop in zip(sizes, accumulate(sizes), strict=True):
            rows = slice(stop - size, stop)
            sd, noise = (None if v is None else v[rows] for v in (self.sd, self.noise))
            strips.append(_Strip(self.sets[rows], sd, noise, rows.start))
        return strips

    def __dask_tokenize__(self) -> tuple[Any, ...]:
        return tokenize(_contents(self.sets), self.sd, self.noise), self.start


@dataclass(frozen=True, eq=False)
class _Block(Generic[Sets]):
    """The rows, columns and type of the block that one task computes."""

    rows: _Strip[Sets]
    columns: _Strip[Sets]
    dtype: np.dtype[Any]

    def allocate(self) -> Matrix:
        shape = len(self.rows.sets), len(self.columns.sets)
        require_memory(
            shape[0] * shape[1] * self.dtype.itemsize, f"a block of {shape}", "pass smaller chunks"
        )
        return np.empty(shape, self.dtype)


class _Blocks(ArrayBlockwiseDep):
    """Hands each task its strips, so that no task waits for another or moves between workers.

    Dask asks only for the blocks that a result needs.
    """

    def __init__(
        self, rows: _Strip[Any], columns: _Strip[Any], chunks: Any, dtype: np.dtype[Any]
    ) -> None:
        shape = len(rows.sets), len(columns.sets)
        # Dask's automatic size divides by the length of each axis.
        sizes = da.core.normalize_chunks(chunks if all(shape) else -1, shape, dtype=dtype)
        super().__init__(sizes)
        self.dtype = dtype
        self.rows = rows.split(sizes[0])
        is_square = rows is columns and sizes[0] == sizes[1]
        self.columns = self.rows if is_square else columns.split(sizes[1])
        self.token = tokenize(rows, None if rows is columns else columns, sizes, dtype)

    def __getitem__(self, position: tuple[int, ...]) -> _Block[Any]:
        return _Block(self.rows[position[0]], self.columns[position[1]], self.dtype)

    def __dask_tokenize__(self) -> str:
        return self.token


def _entry_type(dtype: DTypeLike) -> np.dtype[Any]:
    return matrix_output(0, 0, False, dtype, None).dtype


def _lazy(
    label: str,
    fill: Callable[[_Block[Any]], Matrix],
    rows: _Strip[Any],
    columns: _Strip[Any],
    chunks: Any,
    dtype: np.dtype[Any],
) -> da.Array:
    blocks = _Blocks(rows, columns, chunks, dtype)
    meta = np.empty((0, 0), dtype)
    array: da.Array = da.blockwise(
        fill, "ij", blocks, "ij", token=label, meta=meta, align_arrays=False
    )
    return array


def _contents(sets: Balls | Sites) -> tuple[Any, ...]:
    """List what a matrix's entries depend on, without anything that is cached."""
    if isinstance(sets, Balls):
        return sets.space, sets.centers, sets.radii
    return sets.space, [(part.centers, part.radii) for part in (sets.balls, *sets.sets.values())]


def _bare(balls: Balls) -> Balls:
    """Drop the labels and the CRS, which no task needs."""
    return trusted_balls(balls.centers, balls.radii, balls.has_area, balls.space, None, None)


def _distances(block: _Block[Balls]) -> Matrix:
    rows = block.rows.sets
    columns = block.columns.sets
    result = block.allocate()
    # The call has warned of the missing rows, so no block may.
    left, right = (_filled(s) if s.missing.any() else s for s in (rows, columns))
    # A block on the diagonal is symmetric, so half of it is enough.
    other = None if columns is rows else right
    in_memory(left, other, dtype=result.dtype, out=result, workers=1, progress=False)
    result[np.flatnonzero(rows.missing)] = np.nan
    result[:, np.flatnonzero(columns.missing)] = np.nan
    return result


def _filled(balls: Balls) -> Balls:
    return Balls(np.nan_to_num(balls.centers), np.nan_to_num(balls.radii), space=balls.space)


def _covariances(evaluation: Evaluation, block: _Block[Sites]) -> Matrix:
    rows = block.rows
    columns = block.columns
    result = block.allocate()
    sds = None if rows.sd is None or columns.sd is None else (rows.sd, columns.sd)
    evaluation.fill([rows.sets, columns.sets], sds, False, result, _ONE_THREAD)
    if rows.noise is not None:
        shift = columns.start - rows.start
        own = np.arange(max(shift, 0), min(len(result), shift + result.shape[1]))
        sd = None if rows.sd is None else rows.sd[own]
        # Recomputed so that float32 is rounded once.
        variances = evaluation.diagonal(rows.sets[own], sd, _ONE_THREAD)
        result[own, own - shift] = variances + rows.noise[own]
    return result
