"""Work on a raster a window at a time, in threads or with Dask."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product
from math import ceil, isqrt, prod
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from ..._base import Floats, Job, blas_for, require_memory
from ._cells import Layers, Layout, Window

#: Cells in a window. Each takes about a kilobyte while it is worked on.
BATCH = 2**16
#: Windows at a time, which bounds the memory.
_THREADS = 8

T = TypeVar("T")
#: Takes a window, the table of its cells and a job.
Work = Callable[[Window, pd.DataFrame, Job], T]


def window_shape(shape: tuple[int, ...]) -> list[int]:
    """The sides of a window of about ``BATCH`` cells, as near a square on the map as can be."""
    *others, rows, columns = shape
    height = min(max(isqrt(BATCH), BATCH // columns), rows)
    sides = [height, min(BATCH // height, columns)]
    for _ in others:
        sides.insert(0, BATCH // prod(sides))
    return sides


@dataclass(frozen=True, eq=False)
class Blocks:
    """Windows that do not depend on the raster's own chunks, so that no result does."""

    layout: Layout
    layers: Layers
    #: The longest that a window may be along each dimension.
    sides: list[int]

    def each(self, work: Work[T], job: Job) -> list[T]:
        """The results of all windows, now."""
        if not any(layer.chunks for layer in self.layers.values()):
            return list(self._in_threads(work, job))
        boxes = self._lazy(partial(_boxed, work), object, (1,) * (len(self.sides) + 1))
        return list(boxes.compute().flat)

    def stacked(self, work: Work[Floats], count: int, job: Job) -> Any:
        """The ``count`` rows of results on the grid, which are lazy if the raster is chunked."""
        shaped = partial(_shaped, work)
        if self.layout.chunks:
            return self._lazy(shaped, float, (count, *self._lengths)).rechunk(
                (1, *self.layout.chunks)
            )
        remedy = "make it lazy with raster.chunk"
        require_memory(8 * count * self.layout.size, "the resulting raster", remedy)
        # This takes memory only as it is written.
        values = np.empty((count, *self.layout.shape))
        for window, found in zip(self._windows, self._in_threads(shaped, job), strict=True):
            values[(slice(None), *window)] = found
        return values

    @property
    def _edges(self) -> list[list[int]]:
        """Where the windows meet along each dimension."""
        return [
            np.linspace(0, size, ceil(size / side) + 1, dtype=int).tolist()
            for size, side in zip(self.layout.shape, self.sides, strict=True)
        ]

    @property
    def _lengths(self) -> tuple[tuple[int, ...], ...]:
        """The windows as Dask's chunks."""
        return tuple(tuple(np.diff(edges).tolist()) for edges in self._edges)

    @property
    def _windows(self) -> list[Window]:
        return list(product(*([slice(*ends) for ends in pairwise(own)] for own in self._edges)))

    def _in_threads(self, work: Work[T], job: Job) -> Iterator[T]:
        """The result of each window in turn. An error or an interrupt stops all of them."""
        windows = self._windows
        threads = min(job.workers or os.cpu_count() or 1, _THREADS, max(len(windows), 1))
        ended = threading.Event()

        def report(units: int) -> None:
            if ended.is_set():
                raise CancelledError
            job.advance(units)

        def run(window: Window) -> T:
            ranges = dict(zip(self.layout.dims, window, strict=True))
            layers = {k: v.isel(ranges, missing_dims="ignore") for k, v in self.layers.items()}
            with blas_for():
                table = self.layout.table(layers, window)
                return work(window, table, Job(job.workers // threads, report))

        with ThreadPoolExecutor(threads) as pool:
            try:
                # Only in the caller's own thread can a warning point at the user's line.
                yield from map(run, windows) if threads == 1 else pool.map(run, windows)
            finally:
                ended.set()

    def _lazy(self, work: Work[Any], dtype: type, chunks: tuple[Any, ...]) -> Any:
        """A Dask array of the windows' results, which have those ``chunks`` and one more axis."""
        import dask.array as da
        from dask.delayed import delayed

        layout = self.layout
        lengths = self._lengths
        by_dim = dict(zip(layout.dims, lengths, strict=True))
        arrays = [
            layout.spread(layer.chunk({dim: by_dim[dim] for dim in layer.dims})).data
            for layer in self.layers.values()
        ]
        encodings = {name: layer.encoding for name, layer in self.layers.items()}
        return da.map_blocks(
            _chunk,
            # As a key of its own, the model stays on each worker from one chunk to the next.
            delayed((work, layout, encodings), traverse=False),
            da.empty(layout.shape, chunks=lengths, dtype=bool),
            *(da.broadcast_to(array, layout.shape, lengths) for array in arrays),
            new_axis=0,
            chunks=chunks,
            meta=np.empty((0,) * len(chunks), dtype),
        )


def _chunk(shared: Any, _: Any, *arrays: Any, block_info: Any) -> Any:
    work, layout, encodings = shared
    window = tuple(slice(*ends) for ends in block_info[1]["array-location"])
    layers = {
        name: xr.Variable(layout.dims, array, encoding=encodings[name])
        for name, array in zip(encodings, arrays, strict=True)
    }
    with blas_for():
        return work(window, layout.table(layers, window), Job(1))


def _boxed(work: Work[Any], window: Window, table: pd.DataFrame, job: Job) -> Any:
    """The result of the ``work`` as the one item of an array, as Dask needs it."""
    return np.fromiter([work(window, table, job)], object).reshape(1, *(1 for _ in window))


def _shaped(work: Work[Floats], window: Window, table: pd.DataFrame, job: Job) -> Floats:
    return work(window, table, job).reshape(-1, *(w.stop - w.start for w in window))
