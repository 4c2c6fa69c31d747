"""Prediction on a raster, a window at a time."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from .._base import Flags, Floats, Indices, Job, floats, warn_missing
from ..geometry import boxes, enclose
from ..tables.raster import Grid, Layout, Window, blank, mapped, opened, require_variables
from ._targets import target_rows, unlike_areas, warn_unlike

if TYPE_CHECKING:
    from ._fitted import Fitted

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
            grid.require_crs(self.fitted.training.rows.balls.crs, "the data")
            names = self._names(data)
            layout = Layout.of(data, grid, names)
            layers = layout.layers(data, names)
            if above is not None:
                layers[_ABOVE] = _limits(above, data, layout)
            with running(layout.size * len(self.draws)) as job:
                # No cells: this names the results, and raises now what a lazy one would later.
                nothing = tuple(slice(0, 0) for _ in layout.dims)
                empty = xr.Variable(layout.dims, np.empty((0,) * len(nothing)))
                keys = list(self._batch(layout, dict.fromkeys(layers, empty), nothing, job)[0])
                task = partial(self._block, layout, len(keys))
                if chunks := layout.chunks(data):
                    values = mapped(partial(task, Job(1)), layout, layers, chunks, len(keys))
                else:
                    values = task(job, layers, layout.whole)
            return grid.dataset(data, layout.dims, keys, values)

    def _names(self, raster: xr.Dataset) -> list[Hashable]:
        """The variables that the model reads."""
        model, design = self.fitted.model, self.fitted.training.design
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
        known = fitted.training.rows.balls
        shapes = boxes(layout.bounds(window), known.crs, known.space, table.index)
        balls = enclose(shapes, job.workers or None, False)
        rows = target_rows(fitted.model, fitted.training, table, shapes, balls, self.source)[0]
        limits = None
        if _ABOVE in layers:
            limits = table[_ABOVE].to_numpy()[rows.positions]
        found = fitted.predicted(rows, self.is_latent, self.draws, self.level, limits, job)
        job.advance((len(table) - len(rows)) * len(self.draws))
        return found, rows.positions, unlike_areas(fitted.training, balls, self.source)

    def _block(
        self,
        layout: Layout,
        count: int,
        job: Job,
        layers: Mapping[Hashable, xr.Variable],
        block: Window,
    ) -> Floats:
        """The ``count`` results, stacked, in a ``block`` that the ``layers`` span."""
        shape = tuple(w.stop - w.start for w in block)
        values = blank(count, shape)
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
