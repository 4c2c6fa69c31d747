"""A raster, or a table that is a regular grid, as an image."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from .._base import Floats
from ..geometry import Shapes, choose_space
from ._axes import eastward

#: Of a cell's side: coordinates stored as float32 are off by about this much.
_OFF_GRID = 0.01


class Image(NamedTuple):
    """The edges of an image's columns and rows, and the pixel of each value, counted by rows."""

    x: Floats
    y: Floats
    pixels: Any

    def filled(self, values: Floats) -> Any:
        """The ``values`` by y and then x, masked where there is none."""
        found = np.full((len(self.y) - 1, len(self.x) - 1), np.nan)
        found.reshape(-1)[self.pixels] = values
        return np.ma.masked_invalid(found)


def raster_image(
    raster: Any, column: Hashable
) -> tuple[Image, pd.Series, CRS | None, dict[Any, Any]]:
    """The image of one layer, its named values, its CRS and the raster's attributes."""
    from ..tables.raster import Grid, opened, true_values

    with opened(raster) as data:
        grid = Grid.of(data, [column])
        names = list(data.data_vars)
        if column not in names and (len(names) != 1 or hasattr(raster, "data_vars")):
            raise ValueError(f"there is no variable {column!r} to map; the variables are {names}")
        layer = data[column if column in names else names[0]]
        layer = layer.squeeze([d for d in layer.dims if layer.sizes[d] == 1 and d not in grid.dims])
        if others := [d for d in layer.dims if d not in grid.dims]:
            raise ValueError(
                f"{column!r} also varies along {others}; choose one layer, as with "
                f".isel({{{others[0]!r}: 0}})"
            )
        array = true_values(layer.variable.compute().transpose(*grid.dims))
    x = grid.x
    if choose_space(grid.crs, None).angular:
        x = x + eastward(*x.T)[:, None]
    across = x[:, 0].argsort()
    up = grid.y[:, 0].argsort()
    edges = np.append(x[across, 0], x.max()), np.append(grid.y[up, 0], grid.y.max())
    values = pd.Series(array[np.ix_(up, across)].ravel(), name=layer.name)
    return Image(*edges, slice(None)), values, grid.crs, data.attrs


def grid_image(shapes: Shapes) -> Image | None:
    """The image of distinct cells of one grid, or of points that mostly fill one. Else None."""
    if not shapes.is_points and (shapes.form.counts != 5).any():
        return None
    drawn = shapely.transform(shapes.geometries(), shapes.in_space_units)
    low, high = np.hsplit(shapely.bounds(drawn), 2)
    middles = (low + high) / 2
    sides = high - low
    if shapes.space.angular:
        # Such a box may lie on the other side of the globe.
        if sides[:, 0].max() >= 180:
            return None
        middles[:, 0] += eastward(low[:, 0], high[:, 0])
    first = middles.min(axis=0)
    span = np.ptp(middles, axis=0)
    if shapes.is_points:
        gaps = np.diff(np.sort(middles, axis=0), axis=0)
        step = np.where(gaps > 1e-9 * span, gaps, np.inf).min(axis=0, initial=np.inf)
    else:
        step = sides.mean(axis=0)
        is_full = shapely.area(drawn) > (1 - _OFF_GRID) * sides.prod(axis=1)
        if not is_full.all() or (np.abs(sides - step) > _OFF_GRID * step).any():
            return None
    sizes = np.round(span / step) + 1
    # Sparser points are no grid, and sparser cells would make too large an image.
    pixels_per_row = 4 if shapes.is_points else 100
    if not np.isfinite(step).all() or sizes.prod() > pixels_per_row * len(middles):
        return None
    step = np.where(sizes > 1, span / np.maximum(sizes - 1, 1), step)
    places = (middles - first) / step
    pixels = (places.round() @ [1, sizes[0]]).astype(np.intp)
    if np.abs(places - places.round()).max() > _OFF_GRID or np.bincount(pixels).max() > 1:
        return None
    x, y = (first[k] + step[k] * (np.arange(sizes[k] + 1) - 0.5) for k in range(2))
    return Image(x, y, pixels)
