"""Prediction on a raster, a window at a time, and simulation on the whole of one."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import product, repeat
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from .._base import Flags, Floats, Indices, Job, floats, warn_missing
from ..geometry import boxes, enclose
from ..solvers import require_draws
from ..tables.raster import Grid, Layout, Window, blank, mapped, opened, require_variables
from ._rows import Rows
from ._targets import target_rows, unlike_areas, warn_unlike

if TYPE_CHECKING:
    from ._fitted import Fitted

#: Cells at a time. Each takes about a kilobyte while it is predicted.
_BATCH = 2**16
#: Windows at a time. Between its calls to the core, each has only one thread.
_ABREAST = 4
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
            layout, layers = _read(self.fitted, data, self.source)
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
            return layout.grid.dataset(data, layout.dims, keys, values)

    def _batch(
        self, layout: Layout, layers: Mapping[Hashable, xr.Variable], window: Window, job: Job
    ) -> tuple[dict[str, Floats], Indices, Flags]:
        """The results at the complete cells, where those lie, and which are unlike the data."""
        table = layout.table(layers, window)
        rows, is_unlike = _cells(self.fitted, table, layout.bounds(window), self.source, job)
        limits = None
        if _ABOVE in layers:
            limits = table[_ABOVE].to_numpy()[rows.positions]
        found = self.fitted.predicted(rows, self.is_latent, self.draws, self.level, limits, job)
        job.advance((len(table) - len(rows)) * len(self.draws))
        return found, rows.positions, is_unlike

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
        is_missing = np.ones(shape, bool)
        is_unlike = np.zeros(shape, bool)

        def fill(part: Window, job: Job) -> None:
            window = tuple(
                slice(b.start + p.start, b.start + p.stop) for b, p in zip(block, part, strict=True)
            )
            found, rows, unlike = self._batch(layout, layout.within(layers, part), window, job)
            missing = np.ones(len(unlike), bool)
            missing[rows] = False
            is_missing[part] = missing.reshape(is_missing[part].shape)
            is_unlike[part] = unlike.reshape(is_unlike[part].shape)
            is_present = ~is_missing[part]
            for layer, own in zip(values, found.values(), strict=True):
                layer[part][is_present] = own

        _side_by_side(fill, list(_windows(shape)), job)
        if is_missing.any() or is_unlike.any():
            _warn(is_missing.ravel(), is_unlike.ravel(), layout.index(block))
        return values


def simulation(
    fitted: Fitted,
    raster: Any,
    is_latent: bool,
    draws: Indices,
    rng: np.random.Generator,
    source: Hashable | None,
    running: Any,
) -> xr.DataArray:
    """Joint values at the cells, along a first dimension ``draw``, under each of ``draws``."""
    with opened(raster) as data:
        layout, layers = _read(fitted, data, source)
        require_draws(len(draws), layout.size)
        table = layout.table(layers, layout.whole)
        values = np.full((len(draws), layout.size), np.nan)
        with running(layout.size * len(np.unique(draws))) as job:
            rows, is_unlike = _cells(fitted, table, layout.bounds(layout.whole), source, job)
            values[:, rows.positions] = fitted.simulated(rows, is_latent, draws, rng, job)
        _warn(np.bincount(rows.positions, minlength=layout.size) == 0, is_unlike, table.index)
        numbered = data.assign_coords(draw=np.arange(len(draws)))
        name = str(fitted.model.response)
        stacked = values.reshape(1, len(draws), *layout.shape)
        return layout.grid.dataset(numbered, ("draw", *layout.dims), [name], stacked)[name]


def _read(
    fitted: Fitted, raster: xr.Dataset, source: Hashable | None
) -> tuple[Layout, dict[Hashable, xr.Variable]]:
    """The layout of the cells, and the variables that the model reads."""
    model = fitted.model
    design = fitted.training.design
    grid = Grid.of(raster)
    grid.require_crs(fitted.training.rows.balls.crs, "the data")
    times = [] if model.time is None else [model.time]
    require_variables(raster, times, "time")
    # One that is blank for a whole source is needed only for the others.
    everywhere = [c.name for c in design.covariates if len(c.sources) == len(design.sources)]
    require_variables(raster, everywhere, "covariate")
    names = [*times, *(c.name for c in design.covariates), model.error, model.sizes]
    names += [design.source] if source is None else []
    names = [name for name in dict.fromkeys(names) if name in raster.variables]
    layout = Layout.of(raster, grid, names)
    return layout, layout.layers(raster, names)


def _cells(
    fitted: Fitted, table: pd.DataFrame, bounds: Floats, source: Hashable | None, job: Job
) -> tuple[Rows, Flags]:
    """The complete cells as targets, and which of all the cells are unlike the data."""
    known = fitted.training.rows.balls
    shapes = boxes(bounds, known.crs, known.space, table.index)
    balls = enclose(shapes, job.workers or None, False)
    rows = target_rows(fitted.model, fitted.training, table, shapes, balls, source)[0]
    return rows, unlike_areas(fitted.training, balls, source)


def _warn(is_missing: Flags, is_unlike: Flags, index: pd.Index) -> None:
    warn_unlike(is_unlike, index)
    warn_missing(is_missing, index, "a variable of the raster", "those cells get NaN")


def _side_by_side(work: Callable[[Window, Job], None], windows: list[Window], job: Job) -> None:
    """Does the ``work`` on each window. An error or an interrupt stops all of it."""
    threads = min(job.workers or _ABREAST, _ABREAST, len(windows))
    if threads <= 1:
        for window in windows:
            work(window, job)
        return
    ended = threading.Event()

    def report(units: int) -> None:
        if ended.is_set():
            raise CancelledError
        job.advance(units)

    with ThreadPoolExecutor(threads) as pool:
        try:
            list(pool.map(work, windows, repeat(Job(job.workers // threads, report))))
        finally:
            ended.set()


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
