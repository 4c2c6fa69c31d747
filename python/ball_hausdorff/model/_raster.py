"""Prediction on a raster, a window at a time, and simulation on the whole of one."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from .._base import Flags, Floats, Job, floats, warn_missing
from ..geometry import boxes, enclose, reprojected_boxes
from ..solvers import require_draws
from ..tables.raster import (
    Blocks,
    Grid,
    Layers,
    Layout,
    Window,
    opened,
    read_layers,
    require_variables,
    window_shape,
)
from ._rows import Rows
from ._targets import target_rows, unlike_areas, warn_unlike

if TYPE_CHECKING:
    from ._request import Request

#: The layer that holds ``above``, under a name that no variable has.
_ABOVE = ("above",)


@dataclass(frozen=True, eq=False)
class Map:
    """What :meth:`Fit.predict` does with a raster."""

    request: Request
    level: float

    def on(self, raster: Any, above: Any) -> xr.Dataset:
        """The predictions, on the grid of the ``raster``."""
        with opened(raster) as data:
            layout, layers = _read(self.request, data)
            if above is not None:
                layers[_ABOVE] = _limits(above, data, layout)
            blocks = Blocks(layout, layers, window_shape(layout.shape))
            is_unlike = None if layout.chunks else np.zeros(layout.shape, bool)
            with self.request.running("predict", layout.size) as job:
                # No cells: this names the results, and raises now what a lazy one would later.
                nothing = tuple(slice(0, 0) for _ in layout.dims)
                empty = layout.index(nothing)
                table = pd.DataFrame(dict.fromkeys(layers, np.empty(0)), empty)
                names = list(self._results(layout, nothing, table, job)[0])
                values = blocks.stacked(partial(self._window, layout, is_unlike), len(names), job)
            if is_unlike is not None:
                _warn(np.isnan(values[0]), is_unlike, layout, layout.whole)
            return layout.grid.dataset(data, layout.dims, names, values)

    def _results(
        self, layout: Layout, window: Window, table: pd.DataFrame, job: Job
    ) -> tuple[pd.DataFrame, Flags]:
        """A row for each cell of a window, and which cells are unlike the data."""
        rows, is_unlike = _cells(self.request, table, layout, window, job)
        limits = table[_ABOVE].to_numpy()[rows.positions] if _ABOVE in table else None
        found = self.request.columns(rows, self.level, limits, job)
        job.advance((len(table) - len(rows)) * len(self.request.draws))
        return pd.DataFrame(found, rows.positions).reindex(range(len(table))), is_unlike

    def _window(
        self, layout: Layout, is_unlike: Flags | None, window: Window, table: pd.DataFrame, job: Job
    ) -> Floats:
        """A window's results, a row each. It notes its cells in ``is_unlike``, or else warns."""
        results, own = self._results(layout, window, table, job)
        values: Floats = results.to_numpy().T
        if is_unlike is None:
            _warn(np.isnan(values[0]), own, layout, window)
        else:
            is_unlike[window].flat[:] = own
        return values


def simulation(request: Request, raster: Any, rng: np.random.Generator) -> xr.DataArray:
    """Joint values at the cells, along a first dimension ``draw``."""
    fitted, draws = request.fitted, request.draws
    with opened(raster) as data:
        layout, layers = _read(request, data)
        require_draws(len(draws), layout.size)
        table = layout.table(layers, layout.whole)
        values = np.full((len(draws), layout.size), np.nan)
        with request.running("simulate", layout.size) as job:
            rows, is_unlike = _cells(request, table, layout, layout.whole, job)
            values[:, rows.positions] = fitted.simulated(rows, request.is_latent, draws, rng, job)
        _warn(np.isnan(values).any(axis=0), is_unlike, layout, layout.whole)
        numbered = data.assign_coords(draw=np.arange(len(draws)))
        stacked = values.reshape(1, len(draws), *layout.shape)
        # In a Dataset, the response could not share its name with a coordinate.
        found = layout.grid.dataset(numbered, ("draw", *layout.dims), ["the draws"], stacked)
        return found["the draws"].rename(str(fitted.model.response))


def _read(request: Request, raster: xr.Dataset) -> tuple[Layout, Layers]:
    """The layout of the cells, and the variables that the model reads."""
    fitted = request.fitted
    model = fitted.model
    design = fitted.training.design
    times = [] if model.time is None else [model.time]
    require_variables(raster, times, "time")
    # One that is blank for a whole source is needed only for the others.
    covariates = (*design.covariates, *design.effects)
    everywhere = [c.name for c in covariates if len(c.sources) == len(design.sources)]
    require_variables(raster, everywhere, "covariate")
    names = [*times, *(c.name for c in covariates), model.sizes]
    names += [design.source] if request.source is None else []
    names = [name for name in dict.fromkeys(names) if name in raster.variables]
    return Layout.of(raster, Grid.of(raster, names), names), read_layers(raster, names)


def _cells(
    request: Request, table: pd.DataFrame, layout: Layout, window: Window, job: Job
) -> tuple[Rows, Flags]:
    """The complete cells as targets, and which of all the cells are unlike the data."""
    training = request.fitted.training
    known = training.rows.balls
    if layout.grid.differs_from(known.crs):
        shapes = reprojected_boxes(layout.bounds(window), layout.grid.crs, known, table.index)
    else:
        shapes = boxes(layout.bounds(window), known.crs, known.space, table.index)
    balls = enclose(shapes, job.workers or None, False)
    rows = target_rows(request, table, shapes, balls)[0]
    return rows, unlike_areas(training, balls, request.source)


def _warn(is_missing: Flags, is_unlike: Flags, layout: Layout, window: Window) -> None:
    """Names the flagged cells of a window. Their coordinates are listed only if there are any."""
    if is_missing.any() or is_unlike.any():
        index = layout.index(window)
        warn_unlike(is_unlike, index)
        warn_missing(is_missing, index, "a variable of the raster", "those cells get NaN")


def _limits(above: Any, raster: xr.Dataset, layout: Layout) -> xr.Variable:
    if isinstance(above, xr.DataArray):
        if set(above.dims) <= set(layout.dims):
            return xr.align(above, raster, join="exact", copy=False)[0].variable.to_base_variable()
    elif (values := floats("above", above)).shape in ((), layout.shape):
        return xr.Variable(layout.dims[: values.ndim], values)
    raise ValueError(
        f"above must be one number, or a DataArray along some of the dimensions {layout.dims}"
    )
