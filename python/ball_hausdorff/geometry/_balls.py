"""The summary of each set that everything downstream works from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike
from pyproj import CRS

from .. import _core
from .._base import (
    FilePath,
    Flags,
    Floats,
    Geometries,
    floats,
    html,
    naming_rows,
    one_each,
    one_size_each,
    write_archive,
)
from ._crs import choose_space, degrees_per_unit
from ._rims import covers
from ._spaces import Space, native_space


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Balls:
    """Centres and radii in one space: immutable and indexable.

    :func:`balls` makes them from geometries. Indexing is by position and always
    gives ``Balls``. A row whose radius or whole centre is NaN is missing.

    Parameters
    ----------
    centers : array of shape (n, p)
        On the sphere, longitude and latitude in degrees.
    radii : float or array of shape (n,)
        In the space's unit of distance: metres on Earth.
    space : Space, optional
        By default the space of ``crs``, or Euclidean without one.
    has_area : bool or array of shape (n,), optional
        Which rows are areas rather than points or lines. By default, those with a radius.
    crs : optional
        Anything that ``pyproj.CRS`` accepts.
    index : optional
        Row labels, for tables and error messages.
    """

    centers: Floats
    radii: Floats
    has_area: Flags
    space: Space
    crs: CRS | None
    index: pd.Index | None

    def __init__(
        self,
        centers: ArrayLike,
        radii: ArrayLike,
        *,
        space: Space | None = None,
        has_area: ArrayLike | None = None,
        crs: Any = None,
        index: Any = None,
    ) -> None:
        points = floats("centers", centers).copy()
        if points.ndim != 2:
            raise ValueError(f"centers must have shape (n, p), not {points.shape}")
        n = len(points)
        labels = index if index is None or isinstance(index, pd.Index) else pd.Index(index)
        if labels is not None and len(labels) != n:
            raise ValueError(f"index has {len(labels)} labels, but there are {n} centres")
        crs = None if crs is None else CRS.from_user_input(crs)
        space = choose_space(crs, space)
        sizes = one_each("radius", floats("radius", radii), n)
        missing = np.isnan(sizes) | np.isnan(points).all(axis=1)
        if np.ma.is_masked(centers):
            missing |= np.any(np.ma.asarray(centers).mask, axis=1)
        with naming_rows("the centre", labels, np.flatnonzero(~missing)):
            native_space(space, points.shape[1]).check(points[~missing])
        sizes = one_size_each("radius", np.where(missing, 0, sizes), n, labels)
        areas = sizes > 0 if has_area is None else one_each("has_area", has_area, n)
        if not np.isin(areas, (False, True)).all():
            raise ValueError("has_area must hold only True and False")
        points[missing] = np.nan
        sizes[missing] = np.nan
        self.__setstate__((points, sizes, areas.astype(bool) & ~missing, space, crs, labels))

    @property
    def missing(self) -> Flags:
        """Which rows have no ball. Their centres and radii are NaN."""
        return np.isnan(self.radii)

    def __getstate__(self) -> tuple[Any, ...]:
        return tuple(getattr(self, name) for name in self.__dataclass_fields__)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        for name, value in zip(self.__dataclass_fields__, state, strict=True):
            if isinstance(value, np.ndarray):
                value.setflags(write=False)
            vars(self)[name] = value

    def __len__(self) -> int:
        return len(self.radii)

    def __getitem__(self, key: Any) -> Balls:
        if not isinstance(key, slice):
            if isinstance(key, tuple) or np.ndim(key) > 1:
                raise IndexError("Balls have one axis; index them by row")
            key = np.atleast_1d(key) if np.size(key) else np.empty(0, np.intp)
        index = None if self.index is None else self.index[key]
        return trusted_balls(
            self.centers[key], self.radii[key], self.has_area[key], self.space, self.crs, index
        )

    def __repr__(self) -> str:
        crs = "" if self.crs is None else f", crs={self.crs.name!r}"
        return f"<Balls: {len(self)} rows, {self.has_area.sum()} with area, {self.space}{crs}>"

    def _repr_html_(self) -> str:
        names = [f"center{axis}" for axis in range(self.centers.shape[1])]
        if len(names) == 2:
            names = ["longitude", "latitude"] if self.space.angular else ["x", "y"]
        table = pd.DataFrame(self.embed(), self.index, [*names, "radius"])
        table["has_area"] = self.has_area
        lines = [repr(self)[1:-1]]
        if missing := self.missing.sum():
            lines.append(f"{missing:,} missing")
        return html(lines, table, rows=10, digits=9)

    def save(self, path: FilePath) -> None:
        """Writes one file, at exactly ``path``, for :func:`load`."""
        write_archive(self, path)

    def embed(self) -> Floats:
        """An (n, p + 1) array of each centre followed by its radius.

        Under :class:`Manhattan`, the L1 distances between its rows are exactly bh.
        """
        return np.column_stack([self.centers, self.radii])

    def to_geodataframe(self) -> gpd.GeoDataFrame:
        """The centres as points in the input's CRS and index, with ``radius`` and ``has_area``."""
        columns = {"radius": self.radii.copy(), "has_area": self.has_area.copy()}
        return gpd.GeoDataFrame(columns, self.index, geometry=self._points(), crs=self.crs)

    def outlines(self) -> gpd.GeoSeries:
        """A polygon that covers each ball, in the input's CRS and index, for a map or a file.

        It reaches 0.1% beyond the radius. A ball without a radius is its point, and a missing
        one is None. On the sphere a polygon is cut at the antimeridian, and runs along the edge
        of the map where it holds a pole. On a torus it may reach past the edge of the box.
        """
        found = self._points()
        is_wide = self.radii > 0
        polygons = covers(self.centers[is_wide], self.radii[is_wide], self.space)
        unit = degrees_per_unit(self.crs, self.space)
        found[is_wide] = shapely.transform(polygons, lambda vertices: vertices / unit)
        return gpd.GeoSeries(found, self.index, self.crs, name="geometry")

    def _points(self) -> Geometries:
        """The centres in the unit of the CRS, or None."""
        if self.centers.shape[1] != 2:
            raise ValueError(
                f"a GeoDataFrame is planar, but these balls have {self.centers.shape[1]} "
                "dimensions; use embed()"
            )
        points: Geometries = shapely.points(self.centers / degrees_per_unit(self.crs, self.space))
        points[self.missing] = None
        return points


def trusted_balls(
    centers: Floats,
    radii: Floats,
    has_area: Flags,
    space: Space,
    crs: CRS | None,
    index: pd.Index | None,
) -> Balls:
    """Takes ownership of fields that are known to be valid."""
    made = object.__new__(Balls)
    made.__setstate__((centers, radii, has_area, space, crs, index))
    return made


def native_balls(balls: Balls) -> _core.Sites:
    """The core's copy of ``balls``."""
    space = native_space(balls.space, balls.centers.shape[1])
    return _core.Sites(space, balls.centers, balls.radii)
