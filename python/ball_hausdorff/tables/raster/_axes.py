"""What a raster's attributes say of its coordinates: which they are, their CRS and their unit."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr
from pyproj import CRS
from pyproj.database import get_units_map
from pyproj.exceptions import CRSError

#: The names, standard names, units and axis letters that mark y and x, in lower case.
LAT_LON = "lat|latitude|degrees?_?n(orth)?", "lon|long|longitude|degrees?_?e(ast)?"
Y_X = (
    f"{LAT_LON[0]}|yc?|northing|projection_y_.*|grid_latitude",
    f"{LAT_LON[1]}|xc?|easting|projection_x_.*|grid_longitude",
)
_MERIDIANS = (
    "longitude_of_projection_origin",
    "longitude_of_central_meridian",
    "straight_vertical_longitude_from_pole",
)
#: In metres. Earth is 4e7 round, and the largest false easting in use is 6.5e7.
_BEYOND_EARTH = 1e8


def attribute(variable: xr.Variable | xr.DataArray, name: str) -> Any:
    """A CF attribute or None. Decoding moves some of them to the encoding."""
    return variable.attrs.get(name, variable.encoding.get(name))


def find_pair(owner: Any, marks: tuple[str, str], ndim: int) -> list[xr.DataArray]:
    """The coordinates of a raster or a variable that bear each of the ``marks``, or else none.

    With ``ndim=1`` they are dimensions, and with 2 they hold a value for each cell.
    """
    # Staggered variables may share dimensions, and each then lists its own coordinates.
    listed = str(attribute(owner, "coordinates")).split()
    found = []
    for mark in marks:
        for name in sorted(owner.coords, key=lambda name: name not in listed):
            values = owner[name]
            words = name, *map(values.attrs.get, ("standard_name", "units", "axis"))
            has_shape = values.dims == (name,) if ndim == 1 else values.ndim > 1
            if has_shape and any(re.fullmatch(mark, str(word).lower()) for word in words):
                found.append(values)
                break
    return found if len(found) == 2 else []


def find_centers(owner: Any) -> list[xr.DataArray]:
    """The y and x of the cells of a raster or a variable, or else none."""
    return find_pair(owner, Y_X, 1) or find_pair(owner, LAT_LON, 2) or find_pair(owner, Y_X, 2)


def find_mapping(
    raster: xr.Dataset, layers: Sequence[xr.DataArray], x: Hashable
) -> tuple[Hashable, bool]:
    """The variable that describes the CRS of the coordinate ``x``, and whether a layer names it."""
    stated = []
    for layer in layers:
        text = str(attribute(layer, "grid_mapping"))
        # The long form lists each mapping's coordinates, as in "utm: x y wgs84: lat lon".
        listed = re.search(rf"(\S+):[^:]*\s{re.escape(str(x))}\b", text)
        stated.append(listed[1] if listed else text)
    marks = {"grid_mapping_name", "crs_wkt", "spatial_ref"}
    described = [name for name, v in raster.variables.items() if marks & set(v.attrs)]
    names = [name for name in described if name in stated]
    if not names and "spatial_ref" not in described:
        names = described
    if any(read_crs(raster[name].attrs) != read_crs(raster[names[0]].attrs) for name in names[1:]):
        raise ValueError(
            f"the raster has several CRSs, {names}; take one variable at a time, or declare the "
            "true one with raster.rio.write_crs"
        )
    return (names[0], names[0] in stated) if names else ("spatial_ref", True)


def read_crs(mapping: Mapping[Any, Any], *others: Mapping[Any, Any]) -> CRS | None:
    """The CRS in a grid mapping's attributes, or else in the attribute "crs" of the ``others``."""
    crs = None
    for attrs in reversed(others):
        with suppress(CRSError, KeyError):
            crs = CRS(attrs["crs"])
    # For each projection pyproj knows one of CF's names for the meridian, and takes others for 0.
    cf = {name: mapping[own] for own in _MERIDIANS if own in mapping for name in _MERIDIANS}
    cf |= mapping
    # It misplaces a cone that has one parallel, but not one that has the same parallel twice.
    parallel = cf.get("standard_parallel")
    if "conic" in str(cf.get("grid_mapping_name")) and isinstance(parallel, Real):
        cf["standard_parallel"] = parallel, parallel
        cf.setdefault("latitude_of_projection_origin", parallel)
    with suppress(CRSError, KeyError):
        crs = CRS.from_cf(cf)
    code = crs and crs.to_authority(min_confidence=100)
    return CRS.from_authority(*code) if code else crs


def with_false_origin(crs: CRS | None, mapping: Mapping[Any, Any], x: xr.DataArray) -> CRS | None:
    """The ``crs`` of a grid mapping, with its false easting and northing in the unit of ``x``.

    CF gives them in that unit, but pyproj takes them for metres.
    """
    names = [name for name in ("false_easting", "false_northing") if mapping.get(name)]
    if not names:
        return crs
    try:
        factor = unit_factor(x, crs)
        metres = {name: factor * float(mapping[name]) for name in names}
    except ValueError:
        # A unit that is no length is refused where the cells are placed, if they need this CRS.
        return crs
    # Some files give metres whatever the unit, which would put the origin beyond the Earth.
    if factor == 1 or max(map(abs, metres.values())) > _BEYOND_EARTH:
        return crs
    return read_crs({**mapping, **metres}) or crs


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
    if (farthest := np.nanmax(np.abs(axis.values), initial=0)) * factor * own > _BEYOND_EARTH:
        raise ValueError(
            f"the raster's {axis.name!r} reaches {farthest:g} {axis.attrs['units']}, which is "
            "beyond the Earth; if it was converted, correct its attribute 'units', which "
            "arithmetic keeps"
        )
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
