"""Lengths and areas on the ground, for shapes on a flat map."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import shapely
from pyproj import CRS, Proj
from pyproj.exceptions import ProjError

from .._base import Floats, Geometries
from ._crs import choose_space, horizontal
from ._spaces import Space

#: A map's unit keeps its name while it is this close to that length on the ground.
_TRUE_TO_SCALE = 0.05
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
        corners = shapely.total_bounds(shapes).reshape(2, 2)
        # The middle counts too, since a scale can be the same all along an outline.
        scales = _scales(
            crs, np.vstack([_sample(shapely.get_coordinates(shapes)), corners.mean(axis=0)])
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


def length_unit(crs: CRS | None, space: Space, centers: Floats) -> str:
    """The unit of distances among ``centers``, such as "metre", or "" if it is unknown.

    Web Mercator, and any projection that is far from true there, has only a "map unit".
    """
    if crs is None:
        return ""
    if space.angular:
        return "metre" if space == choose_space(crs, None) else ""
    flat = horizontal(crs.srs)
    unit = str(flat.axis_info[0].unit_name)
    if not flat.is_projected or centers.shape[1] != 2:
        return unit
    # These are the axes of Tissot's ellipse at each place.
    stretches = np.linalg.svd(_jacobians(flat, _sample(centers[~np.isnan(centers[:, 0])]))).S
    stretches = stretches[stretches > 0]
    if not len(stretches):
        return "map unit"
    is_web = "Pseudo Mercator" in flat.coordinate_operation.method_name
    if not is_web and np.abs(stretches - 1).max() <= _TRUE_TO_SCALE:
        return unit
    metres = stretches * flat.axis_info[0].unit_conversion_factor
    extremes = dict.fromkeys(f"{length:.2g}" for length in (metres.min(), metres.max()))
    return f"map unit ({' to '.join(extremes)} m on the ground)"


def _sample(points: Floats) -> Floats:
    """Up to 256 of the ``points``, and the outermost ones."""
    if not len(points):
        return points
    outermost = points[[*points.argmin(axis=0), *points.argmax(axis=0)]]
    return np.vstack([points[:: len(points) // 256 + 1], outermost])


def _jacobians(crs: Any, points: Floats) -> Floats:
    """At each point, the metres east and north on the ground for a map's metre along x and y.

    They are 0 past the projected globe's edge, and where PROJ has no inverse.
    """
    try:
        project: Any = Proj(crs)
    except ProjError:
        return np.zeros((len(points), 2, 2))
    # Steps of 100 m keep both curvature and rounding out of the result.
    steps = 100 / crs.axis_info[0].unit_conversion_factor * np.eye(2)
    starts = project(*points.repeat(2, axis=0).T, inverse=True)
    ends = project(*(points[:, None] + steps).reshape(-1, 2).T, inverse=True)
    azimuths, _, lengths = crs.get_geod().inv(*starts, *ends)
    angles = np.radians(azimuths)
    moves = lengths / 100 * np.array([np.sin(angles), np.cos(angles)])
    return np.asarray(np.nan_to_num(moves.T.reshape(-1, 2, 2)))


def _scales(crs: CRS, points: Floats) -> Floats:
    """The area on the ground of a map's square metre at each point."""
    return np.asarray(np.abs(np.linalg.det(_jacobians(crs, points))))


def spherical_areas(polygons: Geometries, radius: float) -> Floats:
    """Of polygons whose edges are straight in degrees, by the cylindrical equal-area map."""

    def project(points: Floats) -> Floats:
        lon, lat = np.radians(points).T
        return np.column_stack([radius * lon, radius * np.sin(lat)])

    # The projection bends long edges.
    return np.asarray(shapely.area(shapely.transform(shapely.segmentize(polygons, 0.5), project)))
