"""Turns a file or an xarray into a Dataset of true values, with a variable for each band."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

import numpy as np
import xarray as xr
from netCDF4 import default_fillvals

from ..._base import Floats, type_name

#: A unit of "days" is no reason to turn a count of days into a duration.
_WITHOUT_TIMES: dict[str, Any] = {"decode_times": False, "decode_timedelta": False}
#: The key of a variable's valid range in its encoding, where it is in the true unit.
_LIMITS = "true_range"


@contextmanager
def opened(raster: Any) -> Iterator[xr.Dataset]:
    """The raster with scale and offset applied. Read its values with :func:`true_values`."""
    if isinstance(raster, str | os.PathLike):
        engines = xr.backends.list_engines()
        # GDAL reads far more formats than rioxarray claims by their suffix.
        engine = next((k for k, v in engines.items() if v.guess_can_open(raster)), "rasterio")
        with xr.open_dataset(raster, engine=engine, **_WITHOUT_TIMES) as stored:
            # Months and years have no fixed length, so counts of them stay numbers.
            units = (str(v.attrs.get("units")).lower() for v in stored.coords.values())
            has_dates = not any(unit.startswith(("month", "year")) for unit in units)
            yield _decoded(xr.decode_cf(stored, decode_times=has_dates, decode_timedelta=False))
    elif isinstance(raster, xr.DataArray):
        yield _decoded(raster.to_dataset(name="band_data" if raster.name is None else raster.name))
    elif isinstance(raster, xr.Dataset):
        yield _decoded(raster)
    else:
        raise TypeError(
            f"a raster is an xarray Dataset or DataArray, or a file's path, not {type_name(raster)}"
        )


def attribute(variable: xr.Variable | xr.DataArray, name: str) -> Any:
    """A CF attribute or None. Decoding moves some of them to the encoding."""
    return variable.attrs.get(name, variable.encoding.get(name))


def true_values(variable: xr.Variable) -> Any:
    """A variable of an :func:`opened` raster, or a part of one, with NaN for no-data.

    xarray does not apply a valid range. An infinity stays, to be refused by name.
    """
    low, high = variable.encoding.get(_LIMITS, (-np.inf, np.inf))
    if np.isinf([low, high]).all():
        return variable.values
    values = np.asarray(variable, np.promote_types(variable.dtype, np.float32))
    return np.where(((values < low) | (values > high)) & np.isfinite(values), np.nan, values)


def _decoded(raster: xr.Dataset) -> xr.Dataset:
    """The Dataset of true values, in which cells' bounds are coordinates."""
    bounds = {attribute(v, "bounds") for v in raster.coords.values()}
    raster = raster.set_coords(bounds & set(raster.variables))
    layers = {
        label: _unpacked(band, label)
        for name in raster.data_vars
        for label, band in _bands(raster[name])
    }
    for layer in layers.values():
        # The lowest float32 serves as no-data under many roundings, and netCDF's fill is 1e37.
        largest = 1e30 if layer.dtype.kind == "f" else np.inf
        layer.encoding[_LIMITS] = _valid_range(layer).clip(-largest, largest).tolist()
    packed = {k: v.variable for k, v in raster.coords.items() if "scale_factor" in v.attrs}
    found = xr.Dataset(layers, raster.coords, raster.attrs).drop_vars("band", errors="ignore")
    return found.assign_coords({name: _unpacked(v, name) for name, v in packed.items()})


def _bands(layer: xr.DataArray) -> Iterator[tuple[Hashable, xr.Variable]]:
    """Each band of a variable, under its description if it has one."""
    size = layer.sizes.get("band", 1)
    is_unnamed = layer.name == "band_data"
    labels = _of_each_band(layer, "long_name")
    if "band" in layer.coords and layer["band"].dtype.kind in "OU":
        labels = np.ravel(layer["band"]).tolist()
    if size == 1 and not is_unnamed:
        labels = [layer.name]
    elif len(set(filter(None, labels))) != size:
        stem = "band" if is_unnamed else layer.name
        labels = ["value"] if size == 1 else [f"{stem}_{k + 1}" for k in range(size)]
    for at, label in enumerate(labels):
        band = layer.variable.isel(band=at, missing_dims="ignore").copy(deep=False)
        for key in ("nodata", "fill_value", "nodatavals"):
            if key in band.attrs:
                band.attrs.setdefault("_FillValue", np.ravel(band.attrs[key])[0])
        # rioxarray applies neither where the bands' differ.
        for each, own in (("scales", "scale_factor"), ("offsets", "add_offset")):
            if band.attrs.pop(each, None) is not None:
                if not (values := _of_each_band(layer, each)):
                    raise ValueError(
                        f"the raster's bands have different {each}, and these have lost their "
                        "numbers; open it with rioxarray.open_rasterio(path, mask_and_scale=True)"
                    )
                band.attrs[own] = values[at]
        yield label, band


def _of_each_band(layer: xr.DataArray, key: str) -> list[Any]:
    """The chosen bands' entries in an attribute that lists all of the file's, if that is known."""
    values = np.ravel(layer.attrs.get(key, [])).tolist()
    if len(values) == 1 or "band" not in layer.coords:
        return values if len(values) == layer.sizes.get("band", 1) else []
    descriptions = np.ravel(layer.attrs.get("long_name", [])).tolist()
    known = dict(enumerate(values, 1)) | dict(zip(descriptions, values, strict=False))
    bands = np.ravel(layer["band"]).tolist()
    return [known[band] for band in bands] if set(bands) <= set(known) else []


def _unpacked(variable: xr.Variable, name: Hashable) -> xr.Variable:
    """The variable with its fill value, scale and offset applied."""
    if variable.dtype.kind not in "iuf" or _is_mask(variable, name):
        return variable
    variable = variable.copy(deep=False)
    # What was decoded once and then declared again would stop xarray.
    variable.encoding = {k: v for k, v in variable.encoding.items() if k not in variable.attrs}
    alone = xr.Dataset({"values": variable})
    found = xr.decode_cf(alone, decode_coords=False, **_WITHOUT_TIMES).variables["values"]
    # Decoding states a type, which would make a computed variable pass for one from a file.
    found.encoding["dtype"] = variable.encoding.get("dtype")
    return found


def _is_mask(variable: xr.Variable, name: Hashable) -> bool:
    """Whether a variable is a mask of 0 and 1, with the packing of the file that it was made from.

    Arithmetic keeps the attributes that say how a file is packed, and drops the encoding.
    """
    attrs = variable.attrs
    if {"dtype", "rasterio_dtype"} & set(variable.encoding) or "scale_factor" not in attrs:
        return False
    is_scaled = attrs["scale_factor"] != 1 or attrs.get("add_offset", 0) != 0
    if not is_scaled and attrs.get("_FillValue") not in (0, 1):
        return False
    if ((variable == 0) | (variable == 1) | variable.isnull()).all():
        return True
    if is_scaled and variable.dtype.kind == "f":
        raise ValueError(
            f"the raster's {name!r} was computed from packed numbers, so its scale_factor and "
            "add_offset may have been applied already; open the file with mask_and_scale=True, or "
            "if these are the true values remove those attributes with drop_attrs(deep=False)"
        )
    return False


def _valid_range(variable: xr.Variable) -> Floats:
    """The least and the greatest true value that netCDF's attribute conventions allow."""
    attrs = variable.attrs
    encoding = variable.encoding
    limits = np.array([-np.inf, np.inf])
    # Arithmetic drops the encoding, and leaves a range that no longer applies. GDAL masks its own.
    is_as_stored = encoding.get("dtype") is not None and "rasterio_dtype" not in encoding
    if not is_as_stored or variable.dtype.kind not in "iuf":
        return limits
    stored = np.dtype(encoding["dtype"])
    stated = attrs.get("valid_range", [attrs.get("valid_min"), attrs.get("valid_max")])
    ends: dict[int, Any] = {
        end: limit for end, limit in enumerate(stated) if isinstance(limit, Real)
    }
    if stored.kind != "f":
        if encoding.get("_Unsigned") == "true":
            ends = {end: int(limit) % 256**stored.itemsize for end, limit in ends.items()}
        elif not ends and stored.itemsize > 1 and "_FillValue" not in encoding:
            fill = int(default_fillvals[stored.str[1:]])
            ends = {0: fill + 1} if fill < 0 else {1: fill - 1}
    limits[list(ends)] = list(ends.values())
    if stored.kind != "f":
        if not all(isinstance(limit, Integral) for limit in ends.values()):
            # Some files state the range of packed integers in the true unit.
            return limits
        # Half a step keeps the limits themselves, however unpacking rounds them.
        limits += [-0.5, 0.5]
    return np.sort(limits * encoding.get("scale_factor", 1) + encoding.get("add_offset", 0))
