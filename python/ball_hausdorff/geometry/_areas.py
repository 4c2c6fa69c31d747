"""Area on the ground, for shapes on a flat map."""

from typing import Any

import numpy as np
import shapely
from pyproj import CRS, Proj
from pyproj.exceptions import ProjError

from .._base import Floats, Geometries

#: A projection whose areas vary less than this is taken at its word, so that the results
#: agree with the ``area`` of the user's own tables.
_EVEN = 0.005


def ground_per_area(crs: CRS | None, points: Floats) -> Floats:
    """The area on the ground of a unit of area at ``points`` of a projection, up to a factor."""
    if crs is None or not crs.is_projected:
        return np.ones(len(points))
    try:
        project: Any = Proj(crs)
        geod: Any = crs.get_geod()
    except ProjError:
        return np.ones(len(points))

    def scales(at: Floats) -> Floats:
        # Steps of 100 m keep both curvature and rounding out of the result.
        step = 100 / crs.axis_info[0].unit_conversion_factor
        start, east, north = (
            project(*(at + by).T, inverse=True) for by in ([0, 0], [step, 0], [0, step])
        )
        (a, _, across), (b, _, up) = (geod.inv(*start, *end) for end in (east, north))
        return np.asarray(across * up * np.abs(np.sin(np.radians(a - b))))

    extremes = np.concatenate([points.argmin(axis=0), points.argmax(axis=0)])
    sample = scales(np.vstack([points[:: len(points) // 1024 + 1], points[extremes]]))
    # A cell can reach past the edge of the projected globe.
    sample = sample[np.isfinite(sample)]
    if not len(sample) or np.ptp(sample) <= _EVEN * sample.min():
        return np.ones(len(points))
    batches = np.array_split(points, len(points) // 2**16 + 1)
    found = np.concatenate([scales(batch) for batch in batches]) / np.median(sample)
    return np.where(np.isfinite(found) & (found > 0), found, 1.0)


def spherical_areas(polygons: Geometries, radius: float) -> Floats:
    """Of polygons whose edges are straight in degrees, by the cylindrical equal-area map."""

    def project(points: Floats) -> Floats:
        lon, lat = np.radians(points).T
        return np.column_stack([radius * lon, radius * np.sin(lat)])

    # The projection bends long edges.
    return np.asarray(shapely.area(shapely.transform(shapely.segmentize(polygons, 0.5), project)))
