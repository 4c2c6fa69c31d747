"""The metric spaces that sets lie in."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np

from .. import _core
from .._base import Floats, positive

EARTH_RADIUS = 6_371_008.8


@dataclass(frozen=True)
class Space:
    """A way to measure distance. Each subclass has a twin of its name in the core."""

    #: Whether coordinates are longitude and latitude.
    angular: ClassVar[bool] = False

    @property
    def is_cnd(self) -> bool:
        """Whether the distance is conditionally negative definite, as kernels need."""
        raise NotImplementedError


@dataclass(frozen=True)
class Euclidean(Space):
    """Straight-line distance in 1 to 64 dimensions, in the units of the coordinates."""

    @property
    def is_cnd(self) -> bool:
        """True."""
        return True


@dataclass(frozen=True)
class Sphere(Space):
    """Great-circle distance between longitudes and latitudes.

    Edges are the shorter arcs, and a ring's inside is its smaller side.

    Parameters
    ----------
    radius : float
        Sets the unit of distance. The default is Earth's mean radius in metres.
    """

    radius: float = EARTH_RADIUS
    angular: ClassVar[bool] = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "radius", positive("radius", self.radius))

    @property
    def is_cnd(self) -> bool:
        """True."""
        return True


@dataclass(frozen=True)
class Manhattan(Space):
    """The L1 distance, in 1 to 24 dimensions.

    Many centres can give the smallest ball. The one chosen is the midpoint of the
    lexicographically least and greatest of them. It ignores vertex order, and is
    the centre of symmetry of a set that has one.
    """

    @property
    def is_cnd(self) -> bool:
        """True."""
        return True


@dataclass(frozen=True)
class Torus(Space):
    """A box whose opposite faces are joined, in 1 to 24 dimensions.

    Edges take the shorter way round, and centres lie in ``[0, period)``. A set
    that spans half a period or more along an axis is refused.

    Parameters
    ----------
    periods : float or sequence of float
        The length of each axis, or one length for all.
    norm : {1, 2}
        How the gaps along the axes combine. Kernels need 1.
    """

    periods: float | Sequence[float]
    norm: int = 1

    def __post_init__(self) -> None:
        if self.norm not in (1, 2):
            raise ValueError(f"norm must be 1 or 2, not {self.norm!r}")
        if isinstance(self.periods, Iterable):
            periods = tuple(positive("each period", period) for period in self.periods)
            object.__setattr__(self, "periods", periods)
        else:
            object.__setattr__(self, "periods", positive("periods", self.periods))

    @property
    def is_cnd(self) -> bool:
        """True with norm 1, and for a single period, where the norms agree."""
        return self.norm == 1 or (isinstance(self.periods, Sequence) and len(self.periods) == 1)


@lru_cache(maxsize=64)
def native_space(space: Space, dimension: int) -> _core.Space:
    """The core's twin of ``space``."""
    parameters: Sequence[float] = ()
    if isinstance(space, Sphere):
        parameters = (space.radius,)
    elif isinstance(space, Torus):
        given = space.periods
        periods = given if isinstance(given, Sequence) else [given] * dimension
        if len(periods) != dimension:
            raise ValueError(
                f"the torus has {len(periods)} periods, but the data have {dimension} "
                "coordinates; give one period for each"
            )
        parameters = (space.norm, *periods)
    return _core.Space(type(space).__name__, dimension, parameters)


def unit_vectors(degrees: Floats) -> Floats:
    """The direction of each longitude and latitude."""
    lon, lat = np.radians(degrees).T
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def lon_lat(vectors: Floats) -> Floats:
    """The longitude and latitude of each direction, in degrees."""
    x, y, z = vectors.T
    radians = np.column_stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    return np.asarray(np.degrees(radians))
