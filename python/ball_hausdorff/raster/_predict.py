"""Prediction on a raster, a window at a time."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from .._base import Flags, Floats, Indices, Job, blas_for, floats, require_memory, warn_missing
from ..geometry import boxes, enclose
from ..model import Fitted, target_rows, unlike_areas, warn_unlike
from ._cells import Layout, Window, require_variables
from ._grid import Grid
from ._reading import opened

#: Cells at a time. Each takes about a kilobyte while it is predicted.
_BATCH = 2**16
#: The layer that holds ``above``, under a name that no variable has.
_ABOVE = ("above",)


@dataclass(frozen=True, eq=False)
class Prediction:
    """What :meth:`Fit.predict` does with a raster, under the numbered ``draws`` of parameters."""

    fitted: Fitted
    draws: Indices
    is_latent: bool
    level: float
    source: Hashable | None

    def on(self, raster: Any, above: Any, running: Any) -> xr.Dataset:
        """``running`` gives the job for so many units of work."""
        with opened(raster) as data:
            grid = Grid.of(data)
            grid.require_crs(self.fitted.observed.rows.balls.crs, "the data")
            names = self._names(data)
            layout = Layout.of(data, grid, names)
            layers = layout.layers(data, names)
            if above is not None:
                layers[_ABOVE] = _limits(above, data, layout)
            chunks = {d: c for v in data.variables.values() for d, c in v.chunksizes.items()}
            with running(layout.size * len(self.draws)) as job:
                # No cells: this names the results, and raises now what a lazy one would later.
                nothing = tuple(slice(0, 0) for _ in layout.dims)
                empty = xr.Variable(layout.dims, np.empty((0,) * len(nothing)))
                keys = list(self._batch(layout, dict.fromkeys(layers, empty), nothing, job)[0])
                if chunks:
                    values = self._lazily(layout, layers, len(keys), chunks)
                else:
                    values = self._block(layout, layers, len(keys), layout.whole, job)
            return grid.dataset(data, layout.dims, {key: values[k] for k, key in enumerate(keys)})

    def _names(self, raster: xr.Dataset) -> list[Hashable]:
        """The variables that the model reads."""
        model, design = self.fitted.model, self.fitted.observed.design
        times = [] if model.time is None else [model.time]
        require_variables(raster, times, "time")
        # One that is blank for a whole source is needed only for the others.
        everywhere = [c.name for c in design.covariates if len(c.sources) == len(design.sources)]
        require_variables(raster, everywhere, "covariate")
        names = [*times, *(c.name for c in design.covariates), model.error, model.sizes]
        names += [design.source] if self.source is None else []
        return [name for name in dict.fromkeys(names) if name in raster.variables]

    def _batch(
        self, layout: Layout, layers: Mapping[Hashable, xr.Variable], window: Window, job: Job
    ) -> tuple[dict[str, Floats], Indices, Flags]:
        """The results at the complete cells, where those lie, and which are unlike the data."""
        fitted, table = self.fitted, layout.table(layers, window)
        known = fitted.observed.rows.balls
        shapes = boxes(layout.bounds(window), known.crs, known.space, table.index)
        balls = enclose(shapes, job.workers or None, False)
        rows = target_rows(fitted.model, fitted.observed, table, shapes, balls, self.source)[0]
        limits = None
        if _ABOVE in layers:
            limits = table[_ABOVE].to_numpy()[rows.positions]
        found = fitted.predicted(rows, self.is_latent, self.draws, self.level, limits, job)
        job.advance((len(table) - len(rows)) * len(self.draws))
        return found, rows.positions, unlike_areas(fitted.observed, balls, self.source)

    def _block(
        self,
        layout: Layout,
        layers: Mapping[Hashable, xr.Variable],
        count: int,
        block: Window,
        job: Job,
    ) -> Floats:
        """The ``count`` results, stacked, in a ``block`` that the ``layers`` span."""
        shape = tuple(w.stop - w.start for w in block)
        remedy = "make it lazy with raster.chunk"
        require_memory(8 * count * int(np.prod(shape)), "the predicted raster", remedy)
        values = np.full((count, *shape), np.nan)
        is_missing, is_unlike = np.ones(shape, bool), np.zeros(shape, bool)
        for part in _windows(shape):
            window = tuple(
                slice(b.start + p.start, b.start + p.stop) for b, p in zip(block, part, strict=True)
            )
            found, rows, unlike = self._batch(layout, layout.within(layers, part), window, job)
            places = np.unravel_index(rows, is_missing[part].shape)
            for layer, own in zip(values, found.values(), strict=True):
                layer[part][places] = own
            is_missing[part][places] = False
            is_unlike[part] = unlike.reshape(is_unlike[part].shape)
        if is_missing.any() or is_unlike.any():
            index = layout.index(block)
            warn_unlike(is_unlike.ravel(), index)
            warn_missing(
                is_missing.ravel(), index, "a variable of the raster", "those cells get NaN"
            )
        return values

    def _lazily(
        self,
        layout: Layout,
        layers: Mapping[Hashable, xr.Variable],
        count: int,
        chunks: Mapping[Hashable, Any],
    ) -> Any:
        """:meth:`_block` for each of the raster's chunks, as one Dask array."""
        import dask.array as da
        from dask.delayed import delayed

        sizes = dict(zip(layout.dims, layout.shape, strict=True))
        # A variable that is added to a chunked raster has no chunks of its own.
        own = da.core.normalize_chunks(
            tuple(chunks.get(dim, -1 if dim in layout.grid.dims else 1) for dim in sizes),
            layout.shape,
        )
        arrays = [
            da.broadcast_to(_chunked(layer, layout, own), layout.shape, own)
            for layer in layers.values()
        ]
        return da.map_blocks(
            _chunk,
            # As a key of its own, the fit stays on each worker from one chunk to the next.
            delayed((self, layout, list(layers)), traverse=False),
            da.empty(layout.shape, chunks=own, dtype=bool),
            *arrays,
            new_axis=0,
            chunks=((count,), *own),
            meta=np.empty((0,) * (len(own) + 1)),
        )

    def chunk(self, layout: Layout, layers: dict[Hashable, Any], where: Any) -> Floats:
        """The results in the chunk at those ranges, the first of which numbers the results."""
        (_, count), *ranges = where
        own = {name: xr.Variable(layout.dims, array) for name, array in layers.items()}
        with blas_for():
            return self._block(layout, own, count, tuple(slice(*r) for r in ranges), Job(1))


def _chunk(shared: Any, _: Any, *arrays: Any, block_info: Any) -> Floats:
    task: Prediction = shared[0]
    layers = dict(zip(shared[2], arrays, strict=True))
    return task.chunk(shared[1], layers, block_info[None]["array-location"])


def _chunked(layer: xr.Variable, layout: Layout, chunks: tuple[Any, ...]) -> Any:
    own = {dim: c for dim, c in zip(layout.dims, chunks, strict=True) if dim in layer.dims}
    return layout.spread(layer.chunk(own)).data


def _windows(shape: tuple[int, ...]) -> Iterator[Window]:
    """Parts of about ``_BATCH`` cells, as long as can be along the last dimensions."""
    ranges, room = [], _BATCH
    for size in reversed(shape):
        ranges.append([slice(at, min(at + room, size)) for at in range(0, size, room)])
        room = max(room // max(size, 1), 1)
    return product(*reversed(ranges))


def _limits(above: Any, raster: xr.Dataset, layout: Layout) -> xr.Variable:
    if isinstance(above, xr.DataArray):
        if set(above.dims) <= set(layout.dims):
            return xr.align(above, raster, join="exact", copy=False)[0].variable.to_base_variable()
    elif (values := floats("above", above)).shape in ((), layout.shape):
        return xr.Variable(layout.dims[: values.ndim], values)
    raise ValueError(
        f"above must be one number, or a DataArray along some of the dimensions {layout.dims}"
    )
