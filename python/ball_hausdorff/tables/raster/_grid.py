"""Where a raster's cells lie, and the way back from arrays to a raster."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import rioxarray  # noqa: F401
import shapely
import xarray as xr
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError
from rasterio import Affine

from ..._base import Floats, Geometries
from ...geometry import Sphere, choose_space, degrees_per_unit, lon_lat, same_crs, unit_vectors
from ._axes import (
    LAT_LON,
    attribute,
    find_centers,
    find_mapping,
    find_pair,
    read_crs,
    stated_bounds,
    unit_factor,
    with_false_origin,
)

#: Of a cell's side: coordinates that were rounded, or stored as float32, are off by less.
ROUNDING = 0.01
#: Of Earth's radius, about 500 m: the most that a place's coordinates differ between datums.
_DATUM_SHIFT = 8e-5


def read_grid(raster: xr.Dataset, names: Collection[Hashable] = ()) -> Grid | CurvedGrid:
    """Where the cells of the named variables lie, or if those are on no grid, the raster's.

    The raster's own longitudes and latitudes overrule a CRS that puts the cells elsewhere.
    Without a CRS they are WGS 84.
    """
    layers = [v for k, v in raster.data_vars.items() if k in names and find_centers(v)]
    grids = {layer.name: [own.name for own in find_centers(layer)] for layer in layers}
    if len(set(map(tuple, grids.values()))) > 1:
        raise ValueError(
            f"the raster's variables lie on different grids, {grids}; take one at a time, or "
            "bring them onto one with interp"
        )
    owner = layers[0] if layers else raster
    layers = layers or list(raster.data_vars.values())
    if not (centers := find_centers(owner)):
        raise ValueError(
            f"the raster's dimensions {list(raster.dims)} lack coordinates along X or Y; call "
            "them 'x' and 'y' with rename and assign_coords, or mark a curved grid's 'lon' and "
            "'lat' with set_coords"
        )
    mapping, is_named = find_mapping(raster, layers, centers[1].name)
    attrs = raster[mapping].attrs if mapping in raster.variables else {}
    crs = read_crs(attrs, raster.attrs, *(layer.attrs for layer in layers))
    crs = with_false_origin(crs, attrs, centers[1])
    is_plain_degrees = crs is not None and crs.is_geographic and not crs.is_derived
    degrees = crs if is_plain_degrees else CRS(4326)
    lat_lon = find_pair(owner, LAT_LON, 2)
    if centers[0].ndim > 1:
        return CurvedGrid.around(centers, degrees if lat_lon else crs)
    if find_pair(owner, LAT_LON, 1):
        # Metres and rotated degrees go by these names too, but then the raster bears that out.
        is_rotated = is_named or centers[0].attrs.get("standard_name") == "grid_latitude"
        if crs is None or not (abs(centers[0]).max() > 90 if crs.is_projected else is_rotated):
            crs = degrees
    if lat_lon and (crs is None or not _agree(centers, crs, lat_lon)):
        return CurvedGrid.around(lat_lon, degrees)
    if crs is None and str(centers[1].attrs.get("units")).lower().startswith(("deg", "rad")):
        raise ValueError(
            "the raster's coordinates are angles, but it has no CRS; pass the whole Dataset with "
            "its grid mapping, or declare the CRS with raster.rio.write_crs"
        )
    numbers = str(attrs.get("GeoTransform")).split()
    transform = Affine.from_gdal(*map(float, numbers)) if len(numbers) == 6 else None
    return Grid.along(raster, centers, crs, mapping, transform)


def _agree(axes: list[xr.DataArray], crs: CRS, lat_lon: list[xr.DataArray]) -> bool:
    """Whether the ``crs`` puts most cells within a tenth of a side of their ``lat_lon``."""
    # A few hundred cells show it. A weather model repeats their places at each time.
    sample = dict.fromkeys(lat_lon[0].dims, 0) | {
        axis.name: slice(None, None, len(axis) // 16 + 1) for axis in axes
    }
    sampled = (own.isel(sample, missing_dims="ignore") for own in (*axes, *lat_lon))
    y, x, lat, lon = (own.values.ravel() for own in xr.broadcast(*sampled))
    is_known = np.abs(lat) <= 90
    y_unit, x_unit = (unit_factor(axis, crs) for axis in axes)
    try:
        there = Transformer.from_crs(4326, crs, always_xy=True).transform(lon, lat)
    except ProjError:
        # A local grid, or another planet's, has no place on Earth to compare.
        return True
    gaps = (there - np.array([x * x_unit, y * y_unit]))[:, is_known]
    allowed = _DATUM_SHIFT / crs.axis_info[0].unit_conversion_factor
    if turn := _turn(crs):
        gaps = (gaps + turn / 2) % turn - turn / 2
    else:
        allowed *= Sphere().radius
    allowed += x_unit * np.abs(np.diff(axes[1])).max(initial=0) / 10
    return bool((np.hypot(*gaps) > allowed).sum() <= is_known.sum() / 2)


@dataclass(frozen=True, eq=False)
class CurvedGrid:
    """Rows and columns of quadrilaterals, whose corners lie midway between four centres."""

    dims: tuple[Hashable, ...]
    #: The x and y of the four corners of each cell, row by row.
    corners: Floats
    crs: CRS | None

    @classmethod
    def around(cls, centers: list[xr.DataArray], crs: CRS | None) -> CurvedGrid:
        """The cells around the y and x of their ``centers``."""
        # A weather model repeats them at each time.
        y, x = (own[(0,) * (own.ndim - 2)] * unit_factor(own, crs) for own in centers)
        if min(y.shape) < 2:
            raise ValueError("a curved or rotated raster needs two rows and two columns")
        places = np.column_stack([x.transpose(*y.dims).values.ravel(), y.values.ravel()])
        is_angular = choose_space(crs, None).angular
        points = unit_vectors(places.astype(float)) if is_angular else places
        padded = np.pad(
            points.reshape(*y.shape, -1), [(1, 1), (1, 1), (0, 0)], "reflect", reflect_type="odd"
        )
        nodes = (padded[:-1, :-1] + padded[:-1, 1:] + padded[1:, 1:] + padded[1:, :-1]) / 4
        rings = np.stack([nodes[:-1, :-1], nodes[:-1, 1:], nodes[1:, 1:], nodes[1:, :-1]], axis=2)
        corners = lon_lat(rings.reshape(-1, 3)) if is_angular else rings
        corners = corners.reshape(-1, 4, 2)
        if is_angular:
            corners[..., 0] = np.unwrap(corners[..., 0], period=360)
        return cls(y.dims, corners, crs)

    def geometries(self) -> Geometries:
        """Each cell's polygon, or None where a corner has no coordinates."""
        found = np.empty(len(self.corners), object)
        is_known = np.isfinite(self.corners).all(axis=(1, 2))
        found[is_known] = shapely.polygons(self.corners[is_known])
        return found


@dataclass(frozen=True, eq=False)
class Grid:
    """Rows and columns of rectangles."""

    #: The names of the dimensions, y and then x.
    dims: tuple[Hashable, Hashable]
    #: The lower and the upper edge of each row, and of each column, in the unit of the CRS.
    y: Floats
    x: Floats
    crs: CRS | None
    #: The name of the raster's grid mapping, and the transform that it states.
    mapping: Hashable
    transform: Affine | None

    @classmethod
    def of(cls, raster: xr.Dataset, names: Collection[Hashable] = ()) -> Grid:
        """As :func:`read_grid`, for a grid that must be neither curved nor rotated."""
        grid = read_grid(raster, names)
        if not isinstance(grid, Grid):
            raise ValueError(
                "the raster is curved or rotated, or its CRS disagrees with its longitudes and "
                "latitudes; pass the table of its cells in its place, which is "
                "bh.raster.cells(raster)"
            )
        return grid

    @classmethod
    def along(
        cls,
        raster: xr.Dataset,
        axes: list[xr.DataArray],
        crs: CRS | None,
        mapping: Hashable,
        transform: Affine | None,
    ) -> Grid:
        """The cells on the y and x ``axes``. They lie within ±180°, and stop at the poles."""
        rows, columns = axes
        # A slice with a step leaves the transform stale, so it serves only for a single cell.
        step = transform or Affine.scale(np.nan)
        drifts = np.abs([step.b * len(rows), step.d * len(columns)])
        if (drifts > ROUNDING * np.abs([step.a, step.e])).any():
            raise ValueError(
                "the raster is rotated; straighten it with raster.rio.reproject(raster.rio.crs)"
            )
        turn = _turn(crs)
        y = _edges(raster, rows, unit_factor(rows, crs), step.e, None)
        x = _edges(raster, columns, unit_factor(columns, crs), step.a, turn)
        if turn is not None:
            if np.abs(y.mean(axis=1)).max() > turn / 4 * (1 + 1e-6):
                raise ValueError(
                    f"the raster's CRS is geographic, but {rows.name!r} reaches "
                    f"{np.abs(y).max():g}; declare its true CRS with raster.rio.write_crs"
                )
            y = np.clip(y, -turn / 4, turn / 4)
            x = x - turn * np.round(x.mean(axis=1, keepdims=True) / turn)
        return cls((rows.name, columns.name), y, x, crs, mapping, transform)

    def geometries(self) -> Geometries:
        """Each cell's polygon, row by row."""
        return np.asarray(shapely.box(*self.bounds(slice(None), slice(None)).T))

    def bounds(self, rows: slice, columns: slice) -> Floats:
        """The west, south, east and north of the cells in some rows and columns, row by row."""
        edges = np.broadcast_arrays(self.x[columns], self.y[rows, None])
        return np.stack(edges, axis=-1).reshape(-1, 4)

    def differs_from(self, crs: CRS | None) -> bool:
        """Whether the data's ``crs`` is another. It refuses if only one of the two is known."""
        if self.crs is None and crs is not None:
            raise ValueError(
                f"the CRSs differ: the raster has none and the data has {crs.name!r}; declare the "
                "raster's with raster.rio.write_crs"
            )
        if self.crs is not None and crs is None:
            raise ValueError(
                f"the CRSs differ: the raster has {self.crs.name!r} and the data has none; "
                "declare that of the data with set_crs"
            )
        return not same_crs(self.crs, crs)

    def dataset(
        self, raster: xr.Dataset, dims: tuple[Hashable, ...], names: Sequence[str], values: Any
    ) -> xr.Dataset:
        """The stacked ``values`` on the coordinates and CRS of ``raster``, with NaN as no-data."""
        coords = {k: v.variable for k, v in raster.coords.items() if set(v.dims) <= set(dims)}
        coords.pop(self.mapping, None)
        found = xr.Dataset({name: (dims, values[k]) for k, name in enumerate(names)}, coords).copy()
        for coord in found.coords:
            found[coord].attrs.pop("bounds", None)
            found[coord].encoding.pop("bounds", None)
        x = found[self.dims[1]]
        if turn := _turn(self.crs):
            # No transform describes longitudes that pass 360° and start again.
            found[x.name] = x.variable.to_base_variable().copy(data=_unwrapped(x.values, turn))
        # By these, rioxarray knows the axes of each variable, whatever their names.
        for dim, letter in zip(self.dims, "YX", strict=True):
            found[dim].attrs["axis"] = letter
        for name in names:
            found[name].encoding["_FillValue"] = np.nan
        if self.crs is not None:
            found.rio.write_crs(self.crs, self.mapping, inplace=True)
        is_wide = min(len(self.y), len(self.x)) > 1
        if transform := found.rio.transform(recalc=True) if is_wide else self.transform:
            found.rio.write_transform(transform, self.mapping, inplace=True)
        if self.crs and self.crs.is_projected and (factor := unit_factor(x, self.crs)) != 1:
            # rioxarray ignores the coordinates' unit, so its own copy of the CRS must have it.
            metres = factor * self.crs.axis_info[0].unit_conversion_factor
            options = {k: v for k, v in found.rio.crs.to_dict().items() if k != "units"}
            found[self.mapping].attrs["spatial_ref"] = CRS(options, to_meter=metres).to_wkt()
        for dim in dims:
            key = attribute(raster[dim], "bounds")
            # Bounds stop rioxarray writing a whole Dataset, so those that add nothing stay behind.
            if key in raster.coords and not self._is_implied(found, dim):
                found.coords[key] = raster[key].variable
                found[dim].encoding["bounds"] = key
        return found.copy()

    def _is_implied(self, raster: xr.Dataset, dim: Hashable) -> bool:
        """Whether a ``raster`` without bounds has this grid's cells along ``dim``."""
        if dim not in self.dims or min(len(self.y), len(self.x)) == 1:
            return False
        letter = "yx"[self.dims.index(dim)]
        own, implied = (getattr(grid, letter) for grid in (self, Grid.of(raster)))
        return np.allclose(implied, own, 0, ROUNDING * np.diff(own).min())


def _turn(crs: CRS | None) -> float | None:
    """A full turn of longitude in the unit of a geographic ``crs``."""
    space = choose_space(crs, None)
    return 360 / degrees_per_unit(crs, space) if space.angular else None


def _unwrapped(longitudes: Floats, turn: float) -> Floats:
    """Longitudes in one run, where they start again part of the way."""
    if len(np.unique(np.sign(np.diff(longitudes)))) < 2:
        return longitudes
    return np.unwrap(longitudes, period=turn)


def _edges(
    raster: xr.Dataset, axis: xr.DataArray, factor: float, step: float, turn: float | None
) -> Floats:
    """The lower and upper edge of each cell along an ``axis``, which repeats after a ``turn``."""
    dim = axis.name
    middles: Floats = factor * axis.to_numpy().astype(float)
    if turn is not None:
        middles = _unwrapped(middles, turn)
    gaps = np.diff(middles)
    if not (len(middles) and np.isfinite(middles).all() and ((gaps > 0).all() or (gaps < 0).all())):
        raise ValueError(
            f"the raster's coordinates along {dim!r} are empty, repeated or out of order; check "
            f"any slice that made it, or use raster.drop_duplicates({dim!r}).sortby({dim!r})"
        )
    if (bounds := stated_bounds(raster, dim)) is not None:
        stated = factor * bounds.astype(float)
        if turn is not None:
            stated -= turn * np.round((stated - middles[:, None]) / turn)
        stated = np.sort(stated)
        # coarsen, interp and slices with a step leave bounds that no longer meet.
        lower, upper = stated[np.argsort(middles)].T
        slack = ROUNDING * (upper - lower).min()
        is_around = (stated[:, 0] - slack <= middles) & (middles <= stated[:, 1] + slack)
        if slack > 0 and is_around.all() and (np.abs(lower[1:] - upper[:-1]) <= slack).all():
            return stated
    if not len(gaps):
        if np.isnan(step):
            raise ValueError(
                f"the raster has one cell along {dim!r} and nothing says how wide it is; "
                "declare that with raster.rio.write_transform"
            )
        return np.add.outer(middles, [-abs(step) * factor / 2, abs(step) * factor / 2])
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
