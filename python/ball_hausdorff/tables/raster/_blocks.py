"""Work on a raster a window at a time, in threads or with Dask."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product
from math import isqrt
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from ..._base import Floats, Job, blas_for, require_memory
from ._cells import Layout, Window

#: Cells in a window. Each takes under a kilobyte while it is worked on.
BATCH = 2**16
#: Windows at a time, which bounds the memory.
_THREADS = 8

T = TypeVar("T")
#: Of a window, the table of its cells and a job.
Work = Callable[[Window, pd.DataFrame, Job], T]


@dataclass(frozen=True, eq=False)
class Blocks:
    """Windows that do not depend on the raster's own chunks, so that no result does."""

    layout: Layout
    layers: Mapping[Hashable, xr.Variable]
    #: The raster's own, if it has any.
    chunks: tuple[Any, ...] | None
    #: Whether there is to be one window, however large.
    is_whole: bool = False

    @property
    def sides(self) -> tuple[tuple[int, ...], ...]:
        """The windows' lengths along each dimension: one time, and as near a square as can be."""
        if self.is_whole:
            return tuple((size,) for size in self.layout.shape)
        *times, rows, columns = self.layout.shape
        height = max(isqrt(BATCH), BATCH // columns)
        counts = *times, -(-rows // height), -(-columns * min(height, rows) // BATCH)
        return tuple(
            tuple(np.diff(np.arange(n + 1) * size // n).tolist())
            for size, n in zip(self.layout.shape, counts, strict=True)
        )

    @property
    def windows(self) -> list[Window]:
        """Row by row."""
        ends = (pairwise(np.cumsum([0, *sides]).tolist()) for sides in self.sides)
        return list(product(*([slice(*pair) for pair in own] for own in ends)))

    def each(self, work: Work[T], job: Job) -> list[T]:
        """The results of all windows, now."""
        if not any(layer.chunks for layer in self.layers.values()):
            return list(self._in_threads(work, job))
        boxed = mapped(partial(_boxed, self.layout, work), self.layout, self.layers, self.sides, 0)
        found = [result for (result,) in boxed.compute().flat]
        job.advance(len(found))
        return found

    def stacked(self, work: Work[Floats], count: int, job: Job) -> Any:
        """The ``count`` rows of results on the grid, which are lazy if the raster is chunked."""
        shaped = partial(_shaped, work)
        if self.chunks:
            job.advance(len(self.windows))
            task = partial(_applied, self.layout, shaped)
            return mapped(task, self.layout, self.layers, self.sides, count).rechunk(
                (1, *self.chunks)
            )
        values = _room(count, self.layout.shape)
        for window, found in zip(self.windows, self._in_threads(shaped, job), strict=True):
            values[:, window[0], window[1]] = found
        return values

    def _in_threads(self, work: Work[T], job: Job) -> Iterator[T]:
        def run(window: Window) -> T:
            with blas_for():
                return _applied(self.layout, work, self.layout.within(self.layers, window), window)

        with ThreadPoolExecutor(min(job.workers or os.cpu_count() or 1, _THREADS)) as pool:
            try:
                for found in pool.map(run, self.windows):
                    job.advance(1)
                    yield found
            finally:
                pool.shutdown(cancel_futures=True)


def blank(count: int, shape: tuple[int, ...]) -> Floats:
    """``count`` results that are all NaN."""
    values = _room(count, shape)
    values.fill(np.nan)
    return values


def _room(count: int, shape: tuple[int, ...]) -> Floats:
    """Room for ``count`` results, which takes memory only as it is written."""
    size = 8 * count * int(np.prod(shape))
    require_memory(size, "the resulting raster", "make it lazy with raster.chunk")
    return np.empty((count, *shape))


def mapped(
    task: Callable[[dict[Hashable, xr.Variable], Window], Any],
    layout: Layout,
    layers: Mapping[Hashable, xr.Variable],
    chunks: tuple[Any, ...],
    count: int,
) -> Any:
    """A Dask array of the ``task``'s ``count`` results in each chunk, or for 0 of one object."""
    import dask.array as da
    from dask.delayed import delayed

    sizes = dict(zip(layout.dims, chunks, strict=True))
    arrays = [
        layout.spread(layer.chunk({dim: sizes[dim] for dim in layer.dims})).data
        for layer in layers.values()
    ]
    return da.map_blocks(
        _chunk,
        # As a key of its own, the model stays on each worker from one chunk to the next.
        delayed((task, layout.dims, list(layers)), traverse=False),
        da.empty(layout.shape, chunks=chunks, dtype=bool),
        *(da.broadcast_to(array, layout.shape, chunks) for array in arrays),
        new_axis=0,
        chunks=((count,), *chunks) if count else (1,) * (len(chunks) + 1),
        meta=np.empty((0,) * (len(chunks) + 1), float if count else object),
    )


def _chunk(shared: Any, _: Any, *arrays: Any, block_info: Any) -> Any:
    task, dims, names = shared
    layers = {name: xr.Variable(dims, array) for name, array in zip(names, arrays, strict=True)}
    with blas_for():
        return task(layers, tuple(slice(*ends) for ends in block_info[1]["array-location"]))


def _applied(
    layout: Layout, work: Work[T], layers: Mapping[Hashable, xr.Variable], window: Window
) -> T:
    return work(window, layout.table(layers, window), Job(1))


def _boxed(layout: Layout, work: Work[Any], layers: Any, window: Window) -> Any:
    box = np.empty((1, 1, 1), object)
    box[0, 0, 0] = (_applied(layout, work, layers, window),)
    return box


def _shaped(work: Work[Floats], window: Window, table: pd.DataFrame, job: Job) -> Floats:
    return work(window, table, job).reshape(-1, *(w.stop - w.start for w in window))
