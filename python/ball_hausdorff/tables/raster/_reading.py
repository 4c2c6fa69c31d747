"""Turns a file or an xarray into a Dataset of true values, with a variable for each band."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import rasterio
import xarray as xr
from netCDF4 import default_fillvals

from ..._base import type_name, warn
from ._axes import attribute
from ._text import read_text

#: A unit of "days" is no reason to turn a count of days into a duration.
_WITHOUT_TIMES: dict[str, Any] = {"decode_times": False, "decode_timedelta": False}
#: The key of a variable's :class:`_Range` in its encoding.
_RANGE = "true_range"


class _Range(NamedTuple):
    """The least and the greatest value that a variable's attributes allow."""

    name: Hashable
    low: float
    high: float
    #: Arithmetic keeps the attributes, and drops the encoding that says how they were packed.
    is_as_stored: bool


@contextmanager
def opened(raster: Any) -> Iterator[xr.Dataset]:
    """The raster with scale and offset applied. Read its values with :func:`true_values`."""
    if isinstance(raster, str | os.PathLike):
        engines = xr.backends.list_engines()
        # GDAL reads far more formats than rioxarray claims by their suffix.
        engine = next((k for k, v in engines.items() if v.guess_can_open(raster)), "rasterio")
        if engine == "rasterio" and _is_table(raster):
            yield _decoded(read_text(raster))
            return
        with xr.open_dataset(raster, engine=engine, **_WITHOUT_TIMES) as stored:
            # Months and years have no fixed length, so counts of them stay numbers.
            units = (str(v.attrs.get("units")).lower() for v in stored.coords.values())
            has_dates = not any(unit.startswith(("month", "year")) for unit in units)
            yield _decoded(xr.decode_cf(stored, decode_times=has_dates, decode_timedelta=False))
    elif isinstance(raster, xr.DataArray):
        is_unnamed = raster.name is None or raster.name in raster.coords
        yield _decoded(raster.to_dataset(name="band_data" if is_unnamed else raster.name))
    elif isinstance(raster, xr.Dataset):
        yield _decoded(raster)
    else:
        raise TypeError(
            f"a raster is an xarray Dataset or DataArray, or a file's path, not {type_name(raster)}"
        )


def true_values(variable: xr.Variable) -> Any:
    """A variable of an :func:`opened` raster, or a part of one, with NaN for no-data.

    xarray does not apply a valid range, which may be stale, so each use of one is warned of.
    An infinity stays, to be refused by name.
    """
    values = variable.values
    if values.dtype.kind == "f":
        # The lowest float32 serves as no-data under many roundings, and netCDF's fill is 1e37.
        values = np.where((np.abs(values) > 1e30) & np.isfinite(values), np.nan, values)
    if (valid := variable.encoding.get(_RANGE)) is None:
        return values
    is_outside = ((values < valid.low) | (values > valid.high)) & np.isfinite(values)
    remedy = "if that range no longer holds, remove it with that variable's attrs.clear()"
    if valid.is_as_stored:
        if is_outside.any():
            warn(
                f"the raster's {valid.name!r} has values outside its valid range, which are read "
                f"as no-data; {remedy}",
                UserWarning,
            )
        return np.where(is_outside, np.nan, values)
    # Whole limits on values that are not whole were probably meant for packed numbers.
    is_packed = isinstance(valid.low, Integral) and np.modf(np.nan_to_num(values))[0].any()
    if is_packed or is_outside.any():
        warn(
            f"the raster's {valid.name!r} was computed and does not fit its valid range, so it is "
            f"used as it stands; blank any codes for missing data with where(), or {remedy}",
            UserWarning,
        )
    return values


def label_type(values: pd.Series) -> Any:
    """The type for the ``values`` of a variable with CF's ``flag_values``, which marks labels.

    That attribute outlasts arithmetic. So the labels are those that occur, and fractions are none.
    """
    distinct = np.unique(values.dropna())
    is_whole = np.isfinite(distinct) & (distinct == np.round(distinct))
    return pd.CategoricalDtype(distinct.astype(int)) if is_whole.all() else values.dtype


def _is_table(path: Any) -> bool:
    """Whether a file is a text table, in which GDAL would read a word such as "NA" as 0."""
    if Path(path).suffix.lower() in (".csv", ".tsv", ".xyz"):
        return True
    with rasterio.open(path) as file:
        return bool(file.driver == "XYZ")


def _decoded(raster: xr.Dataset) -> xr.Dataset:
    """The Dataset of true values, in which cells' bounds are coordinates."""
    bounds = {attribute(v, "bounds") for v in raster.coords.values()}
    raster = raster.set_coords(bounds & set(raster.variables))
    layers = {
        label: _with_range(_unpacked(band, label), label)
        for name in raster.data_vars
        for label, band in _bands(_with_packing(raster[name], raster.attrs))
    }
    packed = {k: v.variable for k, v in raster.coords.items() if "scale_factor" in v.attrs}
    found = xr.Dataset(layers, raster.coords, raster.attrs).drop_vars("band", errors="ignore")
    return found.assign_coords({name: _unpacked(v, name) for name, v in packed.items()})


def _with_packing(layer: xr.DataArray, attrs: dict[Any, Any]) -> xr.DataArray:
    """A band with its own attributes, which ``to_dataset("band")`` leaves on the Dataset."""
    if layer.attrs or not {"scale_factor", "scales"} & set(attrs):
        return layer
    if "rasterio_dtype" in layer.encoding:
        return layer.assign_attrs(attrs)
    if "_FillValue" in attrs or attrs.get("scale_factor") != 1 or attrs.get("add_offset") != 0:
        warn(
            "the Dataset has its bands' fill value or scale, which are not applied to variables "
            "that were computed or added; open the file with mask_and_scale=True",
            UserWarning,
        )
    return layer


def _bands(layer: xr.DataArray) -> Iterator[tuple[Hashable, xr.Variable]]:
    """Each band of a variable, under its description if it has one."""
    size = layer.sizes.get("band", 1)
    is_unnamed = layer.name == "band_data"
    labels = _of_each_band(layer, "long_name")
    bands = np.ravel(layer.coords.get("band", []))
    if bands.dtype.kind in "OU":
        labels = bands.tolist()
    if size == 1 and not is_unnamed:
        labels = [layer.name]
    elif len(set(filter(None, labels))) != size:
        stem = "band" if is_unnamed else layer.name
        is_numbered = bands.dtype.kind in "iu" and len(set(bands)) == size
        numbers = bands if is_numbered else range(1, size + 1)
        labels = ["value"] if size == 1 else [f"{stem}_{number}" for number in numbers]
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
            "if its values are true already, call that variable's attrs.clear()"
        )
    return False


def _with_range(variable: xr.Variable, name: Hashable) -> xr.Variable:
    """Notes the :class:`_Range` that netCDF's attribute conventions allow, if there is one."""
    attrs = variable.attrs
    encoding = variable.encoding
    if variable.dtype.kind not in "iuf":
        attrs.pop("flag_values", None)
        return variable
    stated = attrs.get("valid_range", [attrs.get("valid_min"), attrs.get("valid_max")])
    is_gdal = "rasterio_dtype" in encoding
    if is_gdal:
        # GDAL keeps attributes as text, which loses their type.
        stated = stated.split(",") if isinstance(stated, str) else stated
        numbers = pd.to_numeric(stated, errors="coerce")
        stated = [None if np.isnan(v) else v if v % 1 else int(v) for v in numbers]
    ends: dict[int, Any] = {end: v for end, v in enumerate(stated) if isinstance(v, Real)}
    if "flag_values" in attrs and 1 in ends and np.min(attrs["flag_values"]) > ends[1] > 0:
        # These flags are codes beside a quantity, such as land in a map of sea ice.
        del attrs["flag_values"]
    stored = encoding.get("rasterio_dtype", encoding.get("dtype"))
    is_whole = stored is not None and np.dtype(stored).kind != "f"
    if is_whole and not is_gdal:
        size = np.dtype(stored).itemsize
        if encoding.get("_Unsigned") == "true":
            ends = {end: int(limit) % 256**size for end, limit in ends.items()}
        elif not ends and size > 1 and "_FillValue" not in encoding:
            fill = int(default_fillvals[np.dtype(stored).str[1:]])
            ends = {0: fill + 1} if fill < 0 else {1: fill - 1}
    limits: Any = [ends.get(0, -np.inf), ends.get(1, np.inf)]
    # Some files state the range of packed integers in the true unit.
    is_packed = not is_whole or all(isinstance(limit, Integral) for limit in ends.values())
    if stored is not None and is_packed:
        # Half a step keeps the limits themselves, however unpacking rounds them.
        limits = np.add(limits, [-is_whole / 2, is_whole / 2])
        limits = limits * encoding.get("scale_factor", 1) + encoding.get("add_offset", 0)
        limits = np.sort(limits).tolist()
    if ends:
        encoding[_RANGE] = _Range(name, limits[0], limits[1], stored is not None)
    return variable
