"""Where a raster's cells lie, and the way back from arrays to a raster."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from pyproj import CRS

from ..._base import Floats, Indices
from ...geometry import boxes, choose_space, same_crs

#: For each axis: its letter, then the names and units that mark degrees, then other names.
_X = "X", {"lon", "long", "longitude", "degrees_east"}, {"x", "projection_x_coordinate", "easting"}
_Y = "Y", {"lat", "latitude", "degrees_north"}, {"y", "projection_y_coordinate", "northing"}
#: Of a cell's side: coordinates that were rounded, or stored as float32, are off by less.
ROUNDING = 0.01


@dataclass(frozen=True, eq=False)
class Grid:
    """Rows and columns of rectangles."""

    #: The names of the dimensions, y and then x.
    dims: tuple[Hashable, Hashable]
    #: The lower and the upper edge of each row, and of each column.
    y: Floats
    x: Floats
    crs: CRS | None

    @classmethod
    def of(cls, raster: xr.Dataset) -> Grid:
        """Longitudes are moved to within ±180°, and cells stop at the poles."""
        transform = _stored_transform(raster)
        if transform is not None and (transform[2] or transform[4]):
            raise ValueError(
                "the raster is rotated; straighten it with raster.rio.reproject(raster.rio.crs)"
            )
        (y_dim, is_lat), (x_dim, is_lon) = _axis(raster, *_Y), _axis(raster, *_X)
        stated = raster.rio.crs
        crs = CRS(stated.to_wkt()) if stated else CRS(4326) if is_lat and is_lon else None
        if crs is not None and (code := crs.to_authority(min_confidence=100)):
            crs = CRS.from_authority(*code)
        turn = None
        if choose_space(crs, None).angular:
            turn = 360 / float(boxes(np.empty((0, 4)), crs).in_space_units(np.ones(1))[0])
        steps = (None, None) if transform is None else (transform[5], transform[1])
        y, x = _edges(raster, y_dim, steps[0], None), _edges(raster, x_dim, steps[1], turn)
        if turn is not None:
            if np.abs(y.mean(axis=1)).max() > turn / 4 * (1 + 1e-6):
                raise ValueError(
                    f"the raster's CRS is geographic, but {y_dim!r} reaches {np.abs(y).max():g}; "
                    "declare its true CRS with raster.rio.write_crs"
                )
            y = np.clip(y, -turn / 4, turn / 4)
            x = x - turn * np.round(x.mean(axis=1, keepdims=True) / turn)
        return cls((y_dim, x_dim), y, x, crs)

    def bounds(self, rows: Indices, columns: Indices) -> Floats:
        """The west, south, east and north of some cells."""
        return np.stack([self.x[columns], self.y[rows]], axis=2).reshape(-1, 4)

    def require_crs(self, crs: CRS | None, owner: str) -> None:
        """Refuses a raster that is not in the ``crs`` of ``owner``."""
        if same_crs(self.crs, crs):
            return
        own, other = ("none" if c is None else repr(c.name) for c in (self.crs, crs))
        if self.crs is None:
            remedy = "declare the raster's with raster.rio.write_crs"
        elif crs is None:
            remedy = f"declare that of {owner} with set_crs"
        else:
            remedy = f"convert {owner} with to_crs, or the raster with raster.rio.reproject"
        raise ValueError(f"the CRSs differ: the raster has {own} and {owner} has {other}; {remedy}")

    def dataset(
        self, raster: xr.Dataset, dims: tuple[Hashable, ...], names: Sequence[str], values: Any
    ) -> xr.Dataset:
        """The stacked ``values`` on the coordinates and CRS of ``raster``, with NaN as no-data."""
        mapping = raster.rio.grid_mapping
        coords = {k: v.variable for k, v in raster.coords.items() if set(v.dims) <= set(dims)}
        found = xr.Dataset({name: (dims, values[k]) for k, name in enumerate(names)}, coords).copy()
        for dim in found.coords:
            found[dim].encoding.pop("bounds", None)
        # By these, rioxarray knows the axes of each variable, whatever their names.
        for dim, letter in zip(self.dims, "YX", strict=True):
            found[dim].attrs["axis"] = letter
        for name in names:
            found[name].encoding["_FillValue"] = np.nan
        if self.crs is not None:
            found.rio.write_crs(self.crs, mapping, inplace=True)
        if min(len(self.y), len(self.x)) > 1:
            found.rio.write_transform(found.rio.transform(recalc=True), mapping, inplace=True)
        return found


def _stored_transform(raster: xr.Dataset) -> Floats | None:
    """GDAL's six numbers. A slice with a step leaves them stale, so coordinates come first."""
    mapping = raster.coords.get(raster.rio.grid_mapping)
    text = None if mapping is None else mapping.attrs.get("GeoTransform")
    return None if text is None else np.array(text.split(), float)


def _axis(
    raster: xr.Dataset, letter: str, angles: set[str], others: set[str]
) -> tuple[Hashable, bool]:
    """The dimension along one axis, and whether it says that it holds degrees."""
    for dim in raster.indexes:
        attrs = raster[dim].attrs
        words = {str(w).lower() for w in (dim, *map(attrs.get, ("standard_name", "units", "axis")))}
        if dim in raster.dims and words & (angles | others):
            return dim, bool(words & angles)
    raise ValueError(
        f"none of the raster's dimensions {list(raster.dims)} has coordinates along {letter}; "
        "call them 'x' and 'y' with rename and assign_coords, or regrid a curved grid first"
    )


def _edges(raster: xr.Dataset, dim: Hashable, step: float | None, turn: float | None) -> Floats:
    """The lower and upper edge of each cell along ``dim``, which repeats after a ``turn``."""
    middles: Floats = raster[dim].to_numpy().astype(float)
    if turn is not None and len(np.unique(np.sign(np.diff(middles)))) > 1:
        middles = np.unwrap(middles, period=turn)
    gaps = np.diff(middles)
    if not (len(middles) and np.isfinite(middles).all() and ((gaps > 0).all() or (gaps < 0).all())):
        raise ValueError(
            f"the raster's coordinates along {dim!r} are empty, repeated or out of order; check "
            f"any slice that made it, or use raster.drop_duplicates({dim!r}).sortby({dim!r})"
        )
    if (name := raster[dim].encoding.get("bounds")) in raster.variables:
        stated: Floats = raster[name].transpose(dim, ...).to_numpy().astype(float)
        if turn is not None:
            stated -= turn * np.round((stated - middles[:, None]) / turn)
        return np.sort(stated)
    if not len(gaps):
        if step is None:
            raise ValueError(
                f"the raster has one cell along {dim!r} and nothing says how wide it is; "
                "declare that with raster.rio.write_transform"
            )
        return np.add.outer(middles, [-abs(step) / 2, abs(step) / 2])
    if turn is not None and np.abs(gaps).max() > 1.5 * np.abs(gaps).min():
        # Sorting a region that spans the seam of the longitudes puts its east before its west.
        seam = np.abs(gaps).argmax() + 1
        joined = np.append(middles[seam:], middles[:seam] + turn * np.sign(gaps[0]))
        if 0 < np.sign(gaps[0]) * (joined[-seam] - joined[-seam - 1]) < np.abs(gaps).max() / 1.5:
            return np.roll(_around(joined), seam, axis=0)
    return _around(middles)


def _around(middles: Floats) -> Floats:
    """Cells that meet halfway between their ``middles``."""
    even, step = np.linspace(middles[0], middles[-1], len(middles), retstep=True)
    if np.abs(middles - even).max() <= ROUNDING * abs(step):
        middles = even
    padded = np.pad(middles, 1, "reflect", reflect_type="odd")
    edges = (padded[1:] + padded[:-1]) / 2
    return np.sort(np.column_stack([edges[:-1], edges[1:]]))
