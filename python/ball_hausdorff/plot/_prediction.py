"""A map of one column of a table or a raster."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from pyproj import CRS

from .._base import Floats, warn, warn_missing
from ..geometry import Shapes, as_drawn, choose_space, read
from ..tables import columns, is_raster
from ._axes import axes, eastward, legend, literal, mark_map, pieces

#: The options that an image can follow.
_OF_IMAGES = {"alpha", "cmap", "legend", "legend_kwds", "norm", "vmax", "vmin", "zorder"}
#: Of a cell's side: coordinates stored as float32 are off by about this much.
_OFF_GRID = 0.01
#: The most pixels for each cell, and for each point. Sparser points are no grid.
_PER_CELL, _PER_POINT = 100, 4
_MAX_CLASSES = 40
#: What pandas calls Python objects that are all numbers.
_NUMERIC = ("decimal", "floating", "integer", "mixed-integer-float")


class _Image(NamedTuple):
    """Values by y and then x, and the edges of their cells."""

    values: Floats
    x: Floats
    y: Floats


def prediction(
    table: Any, column: Hashable = "mean", *, ax: Axes | None = None, **style: Any
) -> Axes:
    """A map of one column of a prediction, such as "mean", "sd" or "source".

    Parameters
    ----------
    table : GeoDataFrame, xarray, or a raster file's path
        A raster, or cells or points on a regular grid, are drawn as an image.
    column : column name
        Numbers get a colour bar, and labels a legend. For skewed ones, pass ``norm="log"``.
    **style
        As in ``GeoDataFrame.plot``. An image takes ``cmap``, ``vmin``, ``vmax``, ``norm``,
        ``alpha``, ``zorder``, ``legend`` and ``legend_kwds``. With any other, a table's
        cells are drawn as shapes.
    """
    image: _Image | None
    if is_raster(table):
        image, column, classes, crs = _from_raster(table, column)
        space = choose_space(crs, None)
    else:
        shapes = read(columns.require_table("table", table), name="table")
        values, classes = _coded(columns.column(table, column, "map"))
        missing, crs, space = shapes.missing | np.isnan(values), shapes.crs, shapes.space
        warn_missing(missing, shapes.index, f"the geometry or {column!r}", "those rows are blank")
        shapes, values = shapes[~missing], values[~missing]
        if missing.all():
            return axes(ax)
        image = _from_grid(shapes, values) if style.keys() <= _OF_IMAGES else None
        if image is None:
            _warn_hidden(shapes, values)
    ax, has_key, key = axes(ax), style.pop("legend", True), style.pop("legend_kwds", None) or {}
    if classes is None:
        style = _colour_scale(style, column, values if image is None else image.values)
        key = key if "scheme" in style else {"label": literal(column), "shrink": 0.7, **key}
    else:
        colours = _colours(len(classes), style.get("cmap"))
        style |= {"cmap": ListedColormap(colours), "vmin": -0.5, "vmax": len(classes) - 0.5}
    has_bar = has_key and classes is None
    if image is None:
        parts, rows = pieces(as_drawn(shapes), space)
        # The edges hide the hairline seams between neighbours.
        style = {"edgecolor": "face", "linewidth": 0.5, **style}
        drawn = gpd.GeoDataFrame({"value": values[rows]}, geometry=parts)
        drawn.plot("value", ax=ax, legend=has_bar, legend_kwds=key, **style)
    else:
        picture = ax.pcolorfast(image.x, image.y, np.ma.masked_invalid(image.values), **style)
        if has_bar:
            ax.figure.colorbar(picture, **{"ax": ax, **key})
    if has_key and classes is not None:
        patches = {label: Patch(color=c) for label, c in zip(classes, colours, strict=True)}
        beside = {"title": literal(column), "loc": "upper left", "bbox_to_anchor": (1, 1)}
        legend(ax, patches, **{**beside, "ncols": (len(classes) + 19) // 20, **key})
    mark_map(ax, crs, space)
    return ax


def _warn_hidden(shapes: Shapes, values: Floats) -> None:
    """A table of several times or sources would otherwise pass for a map of them all."""
    rows = pd.DataFrame({"place": shapely.to_wkb(shapes.geometries()), "value": values})
    if hidden := rows.drop_duplicates().duplicated("place").sum():
        warn(
            f"{hidden:,} of the values lie under another on the same geometry, where only the "
            "last shows; select one time or source, or take a mean for each place",
            UserWarning,
        )


def _coded(values: pd.Series) -> tuple[Floats, tuple[Hashable, ...] | None]:
    """Numbers, or else each label's position and the labels. A blank is NaN."""
    if values.dtype.kind == "f":
        return np.array(values.to_numpy(float, na_value=np.nan)), None
    if values.dtype.kind in "iu" or pd.api.types.infer_dtype(values) in _NUMERIC:
        return columns.numbers(values, "column"), None
    classes = columns.levels(values.astype("category"), "column")
    if len(classes) > _MAX_CLASSES:
        raise ValueError(
            f"the column {values.name!r} has {len(classes)} labels, and a legend holds "
            f"{_MAX_CLASSES}; merge some, or convert it with pandas.to_numeric"
        )
    codes = columns.codes(values, classes, "column")
    return np.where(codes < 0, np.nan, codes), classes


def _colour_scale(style: dict[str, Any], column: Hashable, values: Floats) -> dict[str, Any]:
    """``style``, with the defaults for a column of numbers."""
    style = {"cmap": "magma" if column == "sd" else "viridis", **style}
    if isinstance(style.get("norm"), str):
        # GeoPandas takes a norm, but not its name.
        scale = ScalarMappable(style["norm"])
        scale.set_clim(style.pop("vmin", None), style.pop("vmax", None))
        scale.norm.autoscale_None(np.ma.masked_invalid(values))
        style["norm"] = scale.norm
    elif column == "exceedance" and not style.keys() & {"norm", "scheme"}:
        return {"vmin": 0, "vmax": 1, **style}
    return style


def _colours(n: int, name: Any) -> list[Any]:
    cmap = colormaps.get_cmap(name or ("tab10" if n <= 10 else "tab20" if n <= 20 else "turbo"))
    return list(cmap(np.arange(n) if n <= cmap.N <= 20 else np.linspace(0, 1, n)))


def _from_raster(
    raster: Any, column: Hashable
) -> tuple[_Image, Hashable, tuple[Hashable, ...] | None, CRS | None]:
    """One layer, with its name, any labels and its CRS."""
    from ..tables.raster import Grid, opened

    with opened(raster) as data:
        grid, names = Grid.of(data), list(data.data_vars)
        if column not in names and (len(names) != 1 or hasattr(raster, "data_vars")):
            raise ValueError(f"there is no variable {column!r} to map; the variables are {names}")
        layer = data[column if column in names else names[0]]
        layer = layer.squeeze([d for d in layer.dims if layer.sizes[d] == 1 and d not in grid.dims])
        if others := [d for d in layer.dims if d not in grid.dims]:
            raise ValueError(
                f"{column!r} also varies along {others}; choose one layer, as with "
                f".isel({{{others[0]!r}: 0}})"
            )
        array = layer.transpose(*grid.dims).to_numpy()
    x, y = grid.x, grid.y
    if choose_space(grid.crs, None).angular:
        x = x + eastward(*x.T)[:, None]
    across, up = x[:, 0].argsort(), y[:, 0].argsort()
    values, classes = _coded(pd.Series(array[np.ix_(up, across)].ravel(), name=column))
    edges = np.append(x[across, 0], x.max()), np.append(y[up, 0], y.max())
    return _Image(values.reshape(array.shape), *edges), layer.name, classes, grid.crs


def _from_grid(shapes: Shapes, values: Floats) -> _Image | None:
    """None unless the shapes are distinct cells of one grid, or points that mostly fill one."""
    if not shapes.is_points and (shapes.form.counts != 5).any():
        return None
    drawn = shapely.transform(shapes.geometries(), shapes.in_space_units)
    low, high = np.hsplit(shapely.bounds(drawn), 2)
    middles, sides = (low + high) / 2, high - low
    if shapes.space.angular:
        # Such a box may lie on the other side of the globe.
        if sides[:, 0].max() >= 180:
            return None
        middles[:, 0] += eastward(low[:, 0], high[:, 0])
    first, span = middles.min(axis=0), np.ptp(middles, axis=0)
    if shapes.is_points:
        gaps = np.diff(np.sort(middles, axis=0), axis=0)
        step = np.where(gaps > 1e-9 * span, gaps, np.inf).min(axis=0, initial=np.inf)
    else:
        step = sides.mean(axis=0)
        is_full = shapely.area(drawn) > (1 - _OFF_GRID) * sides.prod(axis=1)
        if not is_full.all() or (np.abs(sides - step) > _OFF_GRID * step).any():
            return None
    sizes = np.round(span / step) + 1
    most = len(values) * (_PER_POINT if shapes.is_points else _PER_CELL)
    if not np.isfinite(step).all() or sizes.prod() > most:
        return None
    step = np.where(sizes > 1, span / np.maximum(sizes - 1, 1), step)
    places = (middles - first) / step
    (i, j), image = np.round(places).astype(np.intp).T, np.full(sizes[::-1].astype(int), np.nan)
    image[j, i] = values
    if np.abs(places - places.round()).max() > _OFF_GRID or (~np.isnan(image)).sum() < len(values):
        return None
    x, y = (first[k] + step[k] * (np.arange(sizes[k] + 1) - 0.5) for k in range(2))
    return _Image(image, x, y)
