"""A raster's variables as the columns of a table, with a row for each cell and time."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass
from math import prod
from typing import Any, cast

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr

from ..._base import CELLS, Floats, require_memory, warn
from ._axes import stated_bounds
from ._grid import Grid, read_grid
from ._reading import label_type, opened, true_values

#: A range along each dimension.
Window = tuple[slice, ...]
#: Variables by name, whose values may not have been read yet.
Layers = dict[Hashable, xr.Variable]

#: What shapely takes for one rectangle.
_BOX_BYTES = 500


def cells(raster: Any, name: Hashable | None = None) -> gpd.GeoDataFrame:
    """A row for each cell of a raster, with its outline and a column for each variable or band.

    Rows run along x, then y, then any other dimension such as time, which becomes a column.
    A time with CF bounds is an interval. A curved or rotated grid gives quadrilaterals.
    No-data is NaN, and scale and offset are applied. Longitudes are moved to within ±180°.
    Classes, which CF marks with ``flag_values``, are a pandas category.

    Parameters
    ----------
    raster : xarray.Dataset, xarray.DataArray or path
        NetCDF, a text table of x, y and values, or any format that GDAL reads. Longitudes and
        latitudes without a CRS are WGS 84.
    name : optional
        The one variable to take, or else what to call the only one. Without it a band is
        called by its description, or else "value", or "band_1", "band_2" and so on.
    """
    with opened(raster) as data:
        is_chosen = name in data.data_vars
        grid = read_grid(data, [name] if is_chosen else list(data.data_vars))
        names = [k for k, v in data.data_vars.items() if set(grid.dims) <= set(v.dims)]
        if name in names:
            names = [name]
        elif is_chosen or (name is not None and len(names) != 1):
            raise ValueError(f"the raster has no variable {name!r} on its grid, only {names}")
        # Only `Layout.bounds` needs rectangles.
        layout = Layout.of(data, cast(Grid, grid), names)
        others = set(layout.dims[:-2])
        beside = [
            k
            for k, v in data.variables.items()
            if set(v.dims) <= others and (v.dims or k == "time" or v.dtype.kind == "M")
        ]
        require_memory(
            _BOX_BYTES * prod(layout.shape[-2:]) + 8 * layout.size * (len(names) + 8),
            "the table of cells",
            "clip or coarsen the raster; predict and downscale take it as it is",
        )
        table = layout.table(read_layers(data, [*names, *layout.dims[:-2], *beside]), layout.whole)
    table = table.astype({k: label_type(table[k]) for k in names if "flag_values" in data[k].attrs})
    if name is not None:
        table = table.rename(columns={names[0]: name})
    shapes = np.tile(grid.geometries(), prod(layout.shape[:-2]))
    table = table.reset_index(drop=True).infer_objects()
    return gpd.GeoDataFrame(table, geometry=shapes, crs=grid.crs)


@dataclass(frozen=True, eq=False)
class Layout:
    """A grid, after the other dimensions along which some variables vary."""

    grid: Grid
    #: The coordinates along each dimension.
    labels: dict[Hashable, pd.Index]
    #: The raster's Dask chunks along each dimension, if it has any.
    chunks: tuple[Any, ...] | None

    @classmethod
    def of(cls, raster: xr.Dataset, grid: Grid, names: Iterable[Hashable]) -> Layout:
        """The layout of the variables or coordinates with those ``names``."""
        others = [dim for name in names for dim in raster[name].dims if dim not in grid.dims]
        labels = {dim: raster.get_index(dim) for dim in (*others, *grid.dims)}
        # A variable that is added to a chunked raster has no chunks of its own.
        stated = {dim: own for v in raster.variables.values() for dim, own in v.chunksizes.items()}
        chunks = tuple(stated.get(dim, -1 if dim in grid.dims else 1) for dim in labels)
        return cls(grid, labels, chunks if stated else None)

    @property
    def dims(self) -> tuple[Hashable, ...]:
        """The names of the dimensions, of which the last two are y and x."""
        return tuple(self.labels)

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each dimension."""
        return tuple(map(len, self.labels.values()))

    @property
    def size(self) -> int:
        """The number of rows."""
        return prod(self.shape)

    @property
    def whole(self) -> Window:
        """The window that holds every row."""
        return tuple(slice(0, size) for size in self.shape)

    def spread(self, layer: xr.Variable) -> xr.Variable:
        """The ``layer`` with all the dimensions, of size 1 where it does not vary."""
        found: xr.Variable = layer.set_dims(self.dims)  # type: ignore[no-untyped-call]
        return found

    def table(self, layers: Layers, window: Window) -> pd.DataFrame:
        """The ``layers``, which span just that ``window``. The index holds the coordinates."""
        shape = [w.stop - w.start for w in window]
        columns = {
            name: np.broadcast_to(true_values(self.spread(layer.compute())), shape).ravel()
            for name, layer in layers.items()
        }
        return pd.DataFrame(columns, self.index(window), copy=False)

    def index(self, window: Window) -> pd.MultiIndex:
        """The coordinates of each row in a ``window``."""
        own = [labels[w] for labels, w in zip(self.labels.values(), window, strict=True)]
        return pd.MultiIndex.from_product(own, names=[None] * (len(own) - 1) + [CELLS])

    def bounds(self, window: Window) -> Floats:
        """The west, south, east and north of each row in a ``window``."""
        *times, rows, columns = window
        return np.tile(self.grid.bounds(rows, columns), (prod(t.stop - t.start for t in times), 1))


def read_layers(raster: xr.Dataset, names: Collection[Hashable]) -> Layers:
    """The named variables in NumPy's types, with each time that has bounds as an interval."""
    found = {}
    for name in names:
        layer = raster[name].variable.to_base_variable()
        if layer.ndim <= 1 or not isinstance(layer.dtype, np.dtype):
            values = _periods(raster, name, names, _ordinary_dates(np.asarray(layer.values)))
            layer = xr.Variable(layer.dims, values, encoding=layer.encoding, fastpath=True)
        found[name] = layer
    return found


def require_variables(raster: xr.Dataset, names: Iterable[Hashable], role: str) -> None:
    """Refuses a raster that lacks one of the ``names``."""
    for name in names:
        if name not in raster.variables:
            remedy = "expand_dims({name: times})" if role == "time" else "assign"
            raise ValueError(
                f"the raster has no variable {name!r} for the {role}, only "
                f"{[*raster.data_vars, *raster.indexes]}; rename one, or add it with "
                + remedy.replace("name", repr(name))
            )


def _periods(raster: xr.Dataset, name: Hashable, names: Collection[Hashable], values: Any) -> Any:
    """Some times as the intervals of their CF bounds, unless the named variables hold instants."""
    is_time = values.dtype.kind == "M" or " since " in str(raster[name].attrs.get("units"))
    if not is_time or (bounds := stated_bounds(raster, name)) is None:
        return values
    layers = [layer for layer in raster.data_vars.values() if name in layer.coords]
    layers = [layer for layer in layers if layer.name in names] or layers
    # A method follows all the names that it serves, as in "time: area: point".
    pattern = rf"(?<!\S){re.escape(str(name))}:(\s*\w+:)*\s*point"
    instants = [v.name for v in layers if re.search(pattern, str(v.attrs.get("cell_methods")))]
    if 0 < len(instants) < len(layers):
        warn(
            f"the raster's {instants} hold instants, so its {name!r} is not read as the periods "
            "that its other variables may stand for; take those on their own",
            UserWarning,
        )
    if instants:
        return values
    starts, ends = np.sort(_ordinary_dates(bounds)).reshape(-1, 2).T
    # resample leaves bounds that no longer hold their times.
    if (starts.dtype.kind == "M") != (values.dtype.kind == "M") or not (
        (starts <= values) & (values <= ends)
    ).all():
        return values
    periods = pd.arrays.IntervalArray.from_arrays(starts, ends, closed="left")
    return np.asarray(periods, object).reshape(values.shape)


def _ordinary_dates(values: Any) -> Any:
    """A climate model's dates as NumPy's. Other ``values`` stay as they are."""
    if values.dtype != object or not all(hasattr(value, "calendar") for value in values.flat):
        return values
    try:
        dates = np.array([value.isoformat() for value in values.flat], "datetime64[s]")
    except ValueError as error:
        raise ValueError(
            f"the raster's calendar has days that ours lacks ({error}); convert it with "
            "raster.convert_calendar('standard', align_on='year')"
        ) from None
    return dates.reshape(values.shape)
