"""A map of one column of a table or a raster."""

from collections.abc import Hashable
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from .._base import Floats, describe_rows, warn, warn_missing
from ..geometry import Shapes, Sphere, as_drawn, choose_space, length_unit, read, spherical_areas
from ..tables import columns, is_raster
from ._axes import axes, legend, literal, mark_map, pieces
from ._colours import bar_label, class_colours, colour_scale, is_summary
from ._images import Image, grid_image, raster_image

#: The options that an image can follow.
_OF_IMAGES = {"alpha", "cmap", "legend", "legend_kwds", "norm", "vmax", "vmin", "zorder"}
_MAX_CLASSES = 40
#: What pandas calls Python objects that are all numbers.
_NUMERIC = ("decimal", "floating", "integer", "mixed-integer-float")


def prediction(
    table: Any,
    column: Hashable = "mean",
    *,
    density: bool | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """A map of one column of a prediction, such as "mean", "sd" or "source".

    Values whose largest is over ten times their median get a nearly logarithmic scale, and
    relative risks a diverging one about 1. ``norm="linear"``, ``vmin`` or ``vmax`` turns that off.

    Parameters
    ----------
    table : GeoDataFrame, xarray, or a raster file's path
        A raster, or cells or points on a regular grid, are drawn as an image.
    column : column name
        Numbers get a colour bar, and labels a legend.
    density : bool, optional
        Whether to divide each row of a table by its area. By default that is done for downscaled
        counts, unless their rows form a regular grid.
    **style
        As in ``GeoDataFrame.plot``. An image takes ``cmap``, ``vmin``, ``vmax``, ``norm``,
        ``alpha``, ``zorder``, ``legend`` and ``legend_kwds``. With any other, a table's
        cells are drawn as shapes.
    """
    image: Image | None
    per_area = ""
    if is_raster(table):
        if density:
            raise ValueError("density=True is for a table; pass bh.raster.cells(raster)")
        image, layer, crs, attrs = raster_image(table, column)
        column = layer.name
        values, classes = _coded(layer)
        space = choose_space(crs, None)
    else:
        shapes = read(columns.require_table("table", table), name="table")
        values, classes = _coded(columns.column(table, column, "map"))
        missing = shapes.missing | np.isnan(values)
        warn_missing(missing, shapes.index, f"the geometry or {column!r}", "those rows are blank")
        if missing.all():
            return axes(ax)
        shapes = shapes[~missing]
        values = values[~missing]
        crs = shapes.crs
        space = shapes.space
        attrs = table.attrs
        image = grid_image(shapes)
        if density is None and attrs.get("counts") and is_summary(column) and image is None:
            density = bool((shapely.area(shapes.geometries()) > 0).all())
        if density:
            areas, per_area = _areas(shapes)
            values = values / areas
        if image is None:
            _warn_hidden(shapes, values)
        elif not style.keys() <= _OF_IMAGES:
            image = None

    ax = axes(ax)
    has_key = style.pop("legend", True)
    key = style.pop("legend_kwds", None) or {}
    if classes is None:
        style, ticks = colour_scale(style, column, attrs, values)
        if "scheme" not in style:
            label = literal(bar_label(column, attrs) + per_area)
            key = {"label": label, "shrink": 0.7, **ticks, **key}
    else:
        colours = class_colours(len(classes), style.get("cmap"))
        style |= {"cmap": ListedColormap(colours), "vmin": -0.5, "vmax": len(classes) - 0.5}
    has_bar = has_key and classes is None
    if image is None:
        parts, rows = pieces(as_drawn(shapes), space)
        # Edges in the face's colour hide the hairline seams between neighbours.
        edges: dict[str, Any] = {"edgecolor": "face", "linewidth": 0.5}
        needs_borders = column == "exceedance" or attrs.get("quantity") == "relative risk"
        if needs_borders and (shapely.get_dimensions(parts) == 2).all():
            # Chances of 0 and 1 would merge many areas into one, and a risk of 1 is white.
            edges = {"edgecolor": "0.7", "linewidth": min(5 / np.sqrt(len(values)), 0.5)}
        drawn = gpd.GeoDataFrame({"value": values[rows]}, geometry=parts)
        drawn.plot("value", ax=ax, legend=has_bar, legend_kwds=key, **edges | style)
    else:
        picture = ax.pcolorfast(image.x, image.y, image.filled(values), **style)
        if has_bar:
            ax.figure.colorbar(picture, **{"ax": ax, **key})
    if has_key and classes is not None:
        patches = {label: Patch(color=c) for label, c in zip(classes, colours, strict=True)}
        beside = {"title": literal(column), "loc": "upper left", "bbox_to_anchor": (1, 1)}
        legend(ax, patches, **{**beside, "ncols": (len(classes) + 19) // 20, **key})
    mark_map(ax, crs, space)
    return ax


def _areas(shapes: Shapes) -> tuple[Floats, str]:
    """The area of each shape, and the words that make a label a density in that unit."""
    drawn = as_drawn(shapes)
    if isinstance(shapes.space, Sphere):
        areas = spherical_areas(drawn, shapes.space.radius)
    else:
        areas = shapely.area(drawn)
    if len(flat := np.flatnonzero(areas == 0)):
        raise ValueError(
            f"the geometry at {describe_rows(flat, shapes.index)} has no area, so it has no "
            "density; pass density=False"
        )
    middle = shapely.total_bounds(drawn).reshape(2, 2).mean(axis=0, keepdims=True)
    unit = length_unit(shapes.crs, shapes.space, middle).partition(" (")[0]
    if unit == "metre":
        return areas / 1e6, " per km²"
    return areas, f" per square {unit or 'unit'}"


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
