"""Area on the ground, for shapes on a flat map."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import shapely
from pyproj import CRS, Proj
from pyproj.exceptions import ProjError

from .._base import Floats, Geometries

#: A projection whose areas vary less than this is taken at its word, so that the results
#: agree with the ``area`` of the user's own tables.
_EVEN = 0.005
#: A projection's scale is interpolated between this many knots along each side of a map.
_KNOTS = 129


class Ground(NamedTuple):
    """The area on the ground of a unit of area on a flat map, up to a factor."""

    is_angular: bool
    #: Where a projection stretches areas: the lowest and highest knot, and the scale at each.
    corners: Floats | None = None
    scales: Floats | None = None

    @classmethod
    def of(cls, crs: CRS | None, is_angular: bool, shapes: Geometries) -> Ground:
        """The scale across some ``shapes``."""
        if crs is None or not crs.is_projected or not len(shapes):
            return cls(is_angular)
        vertices = shapely.get_coordinates(shapes)
        corners = shapely.total_bounds(shapes).reshape(2, 2)
        # The middle counts too, since a scale can be the same all along an outline.
        sample = np.vstack([vertices[:: len(vertices) // 256 + 1], corners.mean(axis=0)])
        scales = _scales(
            crs,
            np.vstack(
                [sample, vertices[vertices.argmin(axis=0)], vertices[vertices.argmax(axis=0)]]
            ),
        )
        scales = scales[scales > 0]
        if not len(scales) or np.ptp(scales) <= _EVEN * scales.min():
            return cls(False)
        x, y = np.linspace(corners[0], corners[1], _KNOTS).T
        knots = np.stack(np.meshgrid(x, y, indexing="ij"), axis=2)
        found = _scales(crs, knots.reshape(-1, 2)).reshape(_KNOTS, _KNOTS) / np.median(scales)
        return cls(False, corners, np.where(found > 0, found, 1))

    def at(self, points: Floats, variances: Floats) -> Floats:
        """The mean scale over small shapes with those centroids, and those ``variances`` of y."""
        if self.is_angular:
            curving = 1 - np.radians(1) ** 2 * variances / 2
            return np.asarray(np.cos(np.radians(points[:, 1])) * curving)
        if self.corners is None or self.scales is None:
            return np.ones(len(points))
        # Distances alone do not load SciPy.
        from scipy import ndimage

        places = (points - self.corners[0]) / np.ptp(self.corners, axis=0) * (_KNOTS - 1)
        return np.asarray(ndimage.map_coordinates(self.scales, places.T, order=1, mode="nearest"))


def _scales(crs: CRS, points: Floats) -> Floats:
    """The ground under a small square at each point, or NaN past the projected globe's edge."""
    try:
        project: Any = Proj(crs)
        geod: Any = crs.get_geod()
    except ProjError:
        return np.ones(len(points))
    # Steps of 100 m keep both curvature and rounding out of the result.
    step = 100 / crs.axis_info[0].unit_conversion_factor
    start, east, north = (
        project(*(points + by).T, inverse=True) for by in ([0, 0], [step, 0], [0, step])
    )
    (a, _, across), (b, _, up) = (geod.inv(*start, *end) for end in (east, north))
    return np.asarray(across * up * np.abs(np.sin(np.radians(a - b))))


def spherical_areas(polygons: Geometries, radius: float) -> Floats:
    """Of polygons whose edges are straight in degrees, by the cylindrical equal-area map."""

    def project(points: Floats) -> Floats:
        lon, lat = np.radians(points).T
        return np.column_stack([radius * lon, radius * np.sin(lat)])

    # The projection bends long edges.
    return np.asarray(shapely.area(shapely.transform(shapely.segmentize(polygons, 0.5), project)))
