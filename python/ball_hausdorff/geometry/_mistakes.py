"""Refuses targets that are valid, but were hardly meant for the data."""

from __future__ import annotations

import numpy as np

from .._base import Floats
from ._balls import Balls
from ._crs import projected

#: Targets this many times the data's extent away are nowhere near them.
_FAR = 3
#: Nearer than this to the data, small numbers may well be a local grid's own.
_LOCAL = 5e3


def require_plausible(data: Balls, targets: Balls) -> None:
    """Refuses ``targets`` that all lie far from the ``data``, where a common slip explains it."""
    if data.centers.shape[1] != 2 or data.missing.all() or targets.missing.all():
        return
    centers = data.centers[~data.missing]
    points = targets.centers[~targets.missing]
    reach = data.radii[~data.missing, None] * (not data.space.angular)
    low = (centers - reach).min(axis=0)
    high = (centers + reach).max(axis=0)
    extent = np.hypot(*(high - low))

    def gaps(places: Floats) -> Floats:
        found: Floats = np.hypot(*np.maximum(0, np.maximum(low - places, places - high)).T)
        return found

    def is_among_data(places: Floats) -> bool:
        return bool(np.mean(gaps(places) <= extent / 10) >= 0.5)

    # A ball's centre can be far from data that it covers, and the origin alone is no slip.
    if not (gap := gaps(points).min()) or not points.any():
        return
    example = f"({points[0, 0]:.6g}, {points[0, 1]:.6g})"
    is_far = gap > _FAR * extent
    if gap > _LOCAL and (np.abs(points) <= [360, 90]).all():
        if is_far or (data.crs is not None and is_among_data(projected(data.crs, points))):
            raise ValueError(
                f"the targets lie far from all the data, and look like longitudes and latitudes, "
                f"such as {example}; pass geopandas.GeoSeries(points, crs=4326).to_crs(data.crs)"
            )
    elif is_far and data.crs is not None and is_among_data(points[:, ::-1]):
        raise ValueError(
            f"the targets, such as {example}, lie far from all the data, but among them with "
            "their coordinates swapped; give longitude or easting first"
        )
