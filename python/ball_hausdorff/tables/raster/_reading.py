"""Turns a file or an xarray into a Dataset of true values, with a variable for each band."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import rioxarray  # noqa: F401
import xarray as xr

from ..._base import type_name

#: What rioxarray calls a GeoTIFF's values, and what we call values that have no name.
_BANDS, _UNNAMED = "band_data", "value"
#: A unit of "days" is no reason to turn a count of days into a duration.
_DECODING: dict[str, Any] = {"decode_coords": "all", "decode_timedelta": False}


@contextmanager
def opened(raster: Any) -> Iterator[xr.Dataset]:
    """With no-data as NaN, and scale and offset applied. Values are read only when asked for."""
    if isinstance(raster, str | os.PathLike):
        with xr.open_dataset(raster, **_DECODING) as stored:
            yield _decoded(stored)
    elif isinstance(raster, xr.DataArray):
        yield _decoded(raster.to_dataset(name=_BANDS if raster.name is None else raster.name))
    elif isinstance(raster, xr.Dataset):
        yield _decoded(raster)
    else:
        raise TypeError(
            f"a raster is an xarray Dataset or DataArray, or a file's path, not {type_name(raster)}"
        )


def _decoded(raster: xr.Dataset) -> xr.Dataset:
    layers = dict(pair for name in raster.data_vars for pair in _bands(raster, name))
    # xarray cannot decode pandas' own types, such as periods.
    aside = {k: v.variable for k, v in raster.coords.items() if not isinstance(v.dtype, np.dtype)}
    found = xr.Dataset(layers, raster.coords, raster.attrs)
    found = found.drop_vars(["band", *aside], errors="ignore").copy()
    for variable in found.variables.values():
        # What was decoded once and then declared again would stop xarray.
        variable.encoding = {k: v for k, v in variable.encoding.items() if k not in variable.attrs}
    return _in_crs_units(xr.decode_cf(found, **_DECODING).assign_coords(aside))


def _in_crs_units(raster: xr.Dataset) -> xr.Dataset:
    """A NetCDF file's coordinates may be in kilometres, whatever its CRS says."""
    for dim in raster.indexes:
        is_km = str(raster[dim].attrs.get("units")).startswith(("km", "kilomet"))
        if is_km and (crs := raster.rio.crs) and crs.is_projected:
            unit, metres = crs.linear_units_factor
            own = raster[dim].attrs | {"units": unit}
            raster = raster.assign_coords({dim: (dim, raster[dim].values * (1e3 / metres), own)})
    return raster


def _bands(raster: xr.Dataset, name: Hashable) -> Iterator[tuple[Hashable, xr.Variable]]:
    """Each band of a variable, under its description if it has one."""
    whole, size = raster.variables[name], raster[name].sizes.get("band", 1)

    def of_each(key: str) -> list[Any]:
        # Choosing bands leaves the attributes of all of them.
        values = np.ravel(whole.attrs.get(key, []))
        is_part = len(values) > size and "band" in raster.coords
        return list((values[np.ravel(raster["band"]) - 1] if is_part else values).tolist())

    labels = of_each("long_name")
    if size == 1 and name != _BANDS:
        labels = [name]
    elif len(labels) != size or len(set(filter(None, labels))) != size:
        stem = "band" if name == _BANDS else name
        labels = [_UNNAMED] if size == 1 else [f"{stem}_{k + 1}" for k in range(size)]
    nodata = raster[name].rio.nodata
    for at, label in enumerate(labels):
        band = whole.isel(band=at, missing_dims="ignore").copy(deep=False)
        if nodata is not None and not np.isnan(nodata):
            band.attrs["_FillValue"] = nodata
        # rioxarray applies neither where the bands' differ.
        for each, own in (("scales", "scale_factor"), ("offsets", "add_offset")):
            if each in band.attrs:
                band.attrs[own] = of_each(each)[at]
                del band.attrs[each]
        yield label, band
