"""Anisotropy: a linear map of the centres, which keeps areas."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._base import Floats
from ..geometry import Space, Sphere, lon_lat, unit_vectors

#: Degrees from their middle within which data have one north, and a chord is nearly an arc.
_REGIONAL = 35


class Stretch(NamedTuple):
    """Shrinks distances along a bearing by √ratio, and lengthens those across it as much."""

    ratio: float
    #: Degrees clockwise from north.
    angle: float
    #: On the sphere, the longitude and latitude whose north that is.
    origin: tuple[float, float] | None = None
    #: Whether the sphere must become a plane, as for averaging over flat discs.
    is_flat: bool = False

    def apply(self, centers: Floats, space: Space) -> Floats:
        """Euclidean coordinates: along the bearing, across it, and on the sphere upwards."""
        points = centers
        if isinstance(space, Sphere):
            lon, lat = self.origin or (0, 0)
            east, up = unit_vectors(np.array([[lon + 90, 0], [lon, lat]]))
            vectors = unit_vectors(centers)
            # Unlike a matrix product, this gives a row the same bits in any company.
            points = np.column_stack(
                [(vectors * a).sum(axis=1) for a in (east, np.cross(up, east), up)]
            )
            if self.is_flat:
                # Lambert's projection, which keeps areas.
                points = points[:, :2] * np.sqrt(2 / np.maximum(1 + points[:, 2:], 1e-12))
            points = points * space.radius
        x, y, *rest = points.T
        root = np.sqrt(self.ratio)
        sin = np.sin(np.radians(self.angle))
        cos = np.cos(np.radians(self.angle))
        return np.column_stack([(x * sin + y * cos) / root, (x * cos - y * sin) * root, *rest])


def middle(centers: Floats) -> tuple[float, float]:
    """The longitude and latitude of the mean direction."""
    lon, lat = lon_lat(unit_vectors(centers).sum(axis=0, keepdims=True))[0].tolist()
    return lon, lat


def is_regional(centers: Floats, space: Space) -> bool:
    """Whether one bearing means much the same at all of the ``centers``."""
    if not space.angular:
        return True
    cosines = unit_vectors(centers) @ unit_vectors(np.array([middle(centers)]))[0]
    return bool(np.quantile(cosines, 0.02) > np.cos(np.radians(_REGIONAL)))
