"""The one adapter for every form that spatial input takes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from typing import Any, cast

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from geopandas.array import GeometryArray
from pyproj import CRS

from .._base import Floats, Geometries, Spatial, describe_rows, floats, type_name
from ._arrow import Column, is_arrow, read_column
from ._balls import Balls
from ._crs import choose_space, crs_name, degrees_per_unit, same_crs
from ._forms import BallsForm, Form, PointsForm, ShapelyForm
from ._shapes import Shapes
from ._spaces import Space

_TABLES = (gpd.GeoDataFrame, gpd.GeoSeries, Column)
_READ = (Balls, Shapes)
_LABELLED = (*_READ, pd.Series, pd.DataFrame)
_PLACED = (*_READ, GeometryArray, Column)


def read(x: Spatial, space: Space | None = None, name: str = "x") -> Shapes:
    """``x`` on its own."""
    return read_together({name: x}, space)[0]


def read_pair(x: Spatial, y: Spatial | None, space: Space | None) -> tuple[Shapes, Shapes | None]:
    """``x`` and, if there is one, ``y``."""
    first, *rest = read_together({"x": x} if y is None else {"x": x, "y": y}, space)
    return first, rest[0] if rest else None


def read_together(arguments: Mapping[str, Spatial], space: Space | None = None) -> list[Shapes]:
    """Named arguments that must share a space. Bare shapes and arrays take the others' CRS."""
    given = []
    stated = {}
    streams = {}
    for name, x in arguments.items():
        noun = None if len(arguments) == 1 else f"{name}'s geometry"
        if is_arrow(x):
            # A stream may give its rows only once, and opening another may end it.
            if id(x) not in streams:
                streams[id(x)] = read_column(x, name, noun or Shapes.noun)
            x = streams[id(x)]
        index = x.index if isinstance(x, _LABELLED) else None
        # A table without a CRS has lost it, so it does not borrow another's.
        is_table = isinstance(x, _TABLES)
        x = _unwrapped(x, name) if index is not None else x
        if isinstance(x, _PLACED) and (is_table or x.crs is not None):
            stated[name] = x.crs
        given.append((name, x, index, noun))
    crs = _shared_crs(stated) if stated else None
    for name, x, *_ in given:
        if isinstance(x, _READ):
            if space is not None and choose_space(None, space) != x.space:
                raise ValueError(
                    f"the Balls in {name} lie in {x.space}, but this call is in {space}; "
                    "make them again with bh.balls(geometries, space=...)"
                )
            space = x.space
    space = choose_space(crs, space)
    found = []
    for name, x, index, noun in given:
        if isinstance(x, Shapes):
            found.append(Shapes(x.form, space, crs, index, noun or x.noun, x.origin))
        elif isinstance(x, Column):
            found.append(Shapes(x.form, space, crs, None, noun or Shapes.noun, None, x.labels))
        else:
            found.append(Shapes(_form(x, name, index), space, crs, index, noun or Shapes.noun))
    if len({x.form.dimension for x in found}) > 1:
        sizes = (f"{name} has {x.dimension}" for name, x in zip(arguments, found, strict=True))
        raise ValueError(
            f"the numbers of coordinates differ: {' and '.join(sizes)}; pass the same columns"
        )
    return found


def _unwrapped(x: Spatial, name: str) -> Spatial:
    """The array of geometries in a table, which knows their CRS, or else ``x`` itself."""
    if isinstance(x, gpd.GeoDataFrame):
        if x.active_geometry_name not in x.columns:
            raise ValueError(f"{name} has no active geometry column; choose one with set_geometry")
        x = x.geometry
    # A merge can leave geometries in a plain Series.
    return x.array if isinstance(x, pd.Series) and isinstance(x.array, GeometryArray) else x


def _shared_crs(stated: Mapping[str, CRS | None]) -> CRS | None:
    (first, crs), *others = stated.items()
    for name, other in others:
        if same_crs(crs, other):
            continue
        if crs is not None and other is not None:
            raise ValueError(
                f"the CRSs differ: {first} has {crs_name(crs)} and {name} has "
                f"{crs_name(other)}; convert one with to_crs"
            )
        lacking, having = (first, name) if crs is None else (name, first)
        raise ValueError(
            f"the CRSs differ: {having} has {crs_name(cast(CRS, crs or other))} and {lacking} "
            "has none; declare it with set_crs"
        )
    return crs


def _form(x: Spatial, name: str, index: pd.Index | None) -> Form:
    if isinstance(x, shapely.Geometry):
        return ShapelyForm(np.array([x]))
    if isinstance(x, GeometryArray):
        # Before 2.2, shapely locks the array that it is given, and threads can leave it locked.
        return ShapelyForm(np.asarray(x, dtype=object).copy())
    if isinstance(x, Balls):
        return BallsForm(x, degrees_per_unit(x.crs, x.space))
    if type(x).__module__.partition(".")[0] in ("xarray", "rasterio"):
        # Its rows would pass for points in as many dimensions as it has columns.
        raise TypeError(
            f"{name} is a raster ({type_name(x)}), not geometry; get its cells with "
            f"bh.raster.cells({name}), or if it holds coordinates pass {name}.to_numpy()"
        )
    if isinstance(x, pd.DataFrame):
        # Columns such as lon, lat and a reading would pass for points in R³.
        raise TypeError(
            f"{name} is a plain DataFrame, which does not say where its rows are; use "
            "geopandas.GeoDataFrame(table, geometry=points_from_xy(x, y), crs=...), with "
            "crs=4326 for longitudes and latitudes. Or pass table[columns].to_numpy(), which is "
            "flat unless you add space=bh.Sphere()"
        )
    if not isinstance(x, pd.Series) and hasattr(x, "crs"):
        # Iterating over it would lose its CRS.
        raise TypeError(
            f"{name} is a {type_name(x)}, not a GeoDataFrame in memory; convert it to one, "
            "or for a Dask frame use bh.dask"
        )
    if isinstance(x, np.ndarray) and (x.dtype != object or x.ndim != 1):
        return _from_array(x, name)
    if isinstance(x, str | bytes | Mapping | Set) or not isinstance(x, Iterable):
        raise TypeError(
            f"{name} must be a GeoDataFrame, a sequence of shapely geometries, coordinates or "
            f"Balls, not {type(x).__name__}; read a file with geopandas.read_file"
        )
    items = np.fromiter(x, dtype=object)
    is_geometry = shapely.is_geometry(items)
    if is_geometry.all():
        return ShapelyForm(items)
    if not is_geometry.any() and any(np.iterable(i) and not isinstance(i, str) for i in items):
        return _from_rows(items, name, index)
    items[pd.isna(items)] = None
    if len(bad := np.flatnonzero(~shapely.is_valid_input(items))):
        raise TypeError(
            f"{name} holds {type(items[bad[0]]).__name__} at {describe_rows(bad, index)}, not a "
            "geometry; parse text with shapely.from_wkt, or give points the shape (n, p)"
        )
    return ShapelyForm(items)


def _from_array(given: Any, name: str) -> PointsForm:
    array = floats(name, given)
    if array.ndim not in (2, 3):
        raise ValueError(
            f"{name} has shape {array.shape}, but points need the shape (n, p); use "
            f"{name}[None] for one point, or {name}[:, None] for points on a line"
        )
    n = len(array)
    k = array.shape[1] if array.ndim == 3 else 1
    if np.ma.is_masked(given):
        present = ~given.mask.any(axis=-1)
        return PointsForm(array[present], present.reshape(n, k).sum(axis=1))
    return PointsForm(array.reshape(n * k, array.shape[-1]), np.full(n, k))


def _from_rows(items: Geometries, name: str, index: pd.Index | None) -> PointsForm:
    """Each item is one point, a (k, p) array of them, or blank."""
    blank = pd.isna(items)
    sets = [np.empty(0) if blank[row] else _points(item, name) for row, item in enumerate(items)]
    dimension = next((points.shape[-1] for points in sets if points.size), 2)
    for row, points in enumerate(sets):
        if points.size and points.shape[1:] != (dimension,):
            raise ValueError(
                f"{name} holds an array of shape {np.shape(items[row])} at "
                f"{describe_rows([row], index)}; each set needs the shape (k, {dimension})"
            )
    sets = [points.reshape(-1, dimension) for points in sets]
    return PointsForm(np.concatenate(sets), np.array([len(points) for points in sets]))


def _points(item: Any, name: str) -> Floats:
    """One set, without its masked points."""
    points = np.atleast_2d(floats(name, item))
    return points[~np.atleast_2d(item.mask).any(axis=-1)] if np.ma.is_masked(item) else points
