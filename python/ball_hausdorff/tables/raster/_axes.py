"""What a raster's attributes say of its coordinates: which they are, their CRS and their unit."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr
from pyproj import CRS
from pyproj.database import get_units_map
from pyproj.exceptions import CRSError

from ._reading import attribute

#: The names, standard names, units and axis letters that mark y and x, in lower case.
LAT_LON = "lat|latitude|degrees?_?n(orth)?", "lon|long|longitude|degrees?_?e(ast)?"
Y_X = (
    f"{LAT_LON[0]}|yc?|northing|projection_y_.*|grid_latitude",
    f"{LAT_LON[1]}|xc?|easting|projection_x_.*|grid_longitude",
)


def find_pair(raster: xr.Dataset, marks: tuple[str, str], ndim: int) -> list[xr.DataArray]:
    """The coordinates that bear each of the ``marks``, or none unless both are there.

    With ``ndim=1`` they are dimensions, and with 2 they hold a value for each cell.
    """
    found = []
    for mark in marks:
        for name, values in raster.coords.items():
            words = name, *map(values.attrs.get, ("standard_name", "units", "axis"))
            has_shape = values.dims == (name,) if ndim == 1 else values.ndim > 1
            if has_shape and any(re.fullmatch(mark, str(word).lower()) for word in words):
                found.append(values)
                break
    return found if len(found) == 2 else []


def find_mapping(raster: xr.Dataset, x: Hashable) -> Hashable:
    """The name of the variable that describes the CRS of the coordinate ``x``."""
    stated = []
    for layer in raster.data_vars.values():
        text = str(attribute(layer, "grid_mapping"))
        # The long form lists each mapping's coordinates, as in "utm: x y wgs84: lat lon".
        listed = re.search(rf"(\S+):[^:]*\s{re.escape(str(x))}\b", text)
        stated.append(listed[1] if listed else text)
    marks = {"grid_mapping_name", "crs_wkt", "spatial_ref"}
    described = [name for name, v in raster.variables.items() if marks & set(v.attrs)]
    names = [name for name in described if name in stated]
    if not names and "spatial_ref" not in described:
        names = described
    systems = [read_crs(raster[name].attrs) for name in names] if len(names) > 1 else []
    if any(crs != systems[0] for crs in systems):
        raise ValueError(
            f"the raster has several CRSs, {names}; declare the true one with raster.rio.write_crs"
        )
    return names[0] if names else "spatial_ref"


def read_crs(mapping: Mapping[Any, Any], *others: Mapping[Any, Any]) -> CRS | None:
    """The CRS in a grid mapping's attributes, or else in the attribute "crs" of the ``others``."""
    crs = None
    for attrs in reversed(others):
        with suppress(CRSError):
            crs = CRS(attrs["crs"]) if "crs" in attrs else crs
    with suppress(CRSError, KeyError):
        crs = CRS.from_cf(dict(mapping))
    code = crs and crs.to_authority(min_confidence=100)
    return CRS.from_authority(*code) if code else crs


def unit_factor(axis: xr.DataArray, crs: CRS | None) -> float:
    """The length of the unit of a coordinate, in the unit of the ``crs``."""
    text = str(axis.attrs.get("units", "")).strip().lower()
    if crs is None or text in ("", "1"):
        return 1.0
    own = crs.axis_info[0].unit_conversion_factor
    if not crs.is_projected:
        return 1 / own if text.startswith("rad") else 1.0
    units = list(get_units_map("EPSG", "linear").values())
    metres = {str(k).lower(): u.conv_factor for u in units for k in (u.name, u.proj_short_name)}
    # A geostationary satellite's scan angles, times its height, are the projection's metres.
    if "rad" in text and (height := crs.to_cf().get("perspective_point_height")):
        # Users often multiply them, which leaves the attribute.
        metres["rad"] = metres["radian"] = height if abs(axis).max() < np.pi else 1
        metres["microradian"] = height / 1e6
    text = text.replace("meter", "metre").replace("feet", "foot").replace("_", " ").rstrip("s")
    parts = re.fullmatch(r"([\d.]+(?:e[-+]?\d+)?)? *(.*)", text)
    if parts is None or parts[2] not in metres:
        raise ValueError(
            f"the raster's {axis.name!r} is in {axis.attrs['units']!r}, which is no length in its "
            f"CRS {crs.name!r}; correct that attribute, or the CRS with raster.rio.write_crs"
        )
    factor = float(parts[1] or 1) * metres[parts[2]] / own
    # "Feet" are the CRS's own, of whichever kind.
    return 1.0 if abs(factor - 1) < 1e-5 else float(factor)


def stated_bounds(raster: xr.Dataset, name: Hashable) -> Any:
    """The two ends of each value of a coordinate, along a last axis, or None."""
    if (key := attribute(raster[name], "bounds")) not in raster.variables:
        return None
    own = raster[name].dims
    others = [dim for dim in raster[key].dims if dim not in own]
    # open_mfdataset repeats them for each file, along a dimension that it puts first.
    bounds = raster.variables[key].isel(dict.fromkeys(others[:-1], 0))
    values = bounds.transpose(*own, ..., missing_dims="ignore").values
    return values if values.shape == (*raster[name].shape, 2) else None
