"""The metric spaces that sets lie in, and how a CRS chooses one."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np
from pyproj import CRS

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


def choose_space(crs: CRS | None, space: Space | None) -> Space:
    """``space`` if it is given and suits ``crs``, or else the space of ``crs``."""
    if space is not None and not isinstance(space, Space):
        raise TypeError(f"space must be a space such as bh.Sphere(), not {space!r}")
    if crs is None:
        return space or Euclidean()
    if space is None and crs.is_geocentric:
        raise ValueError(
            f"the CRS {crs.name!r} is geocentric, so X and Y alone place nothing; "
            "convert with to_crs(4326)"
        )
    if space is None:
        return Sphere(_body_radius(crs)) if crs.is_geographic else Euclidean()
    if space.angular and not crs.is_geographic:
        raise ValueError(
            f"{space} needs longitudes and latitudes, but the CRS {crs.name!r} is not "
            "geographic; convert with to_crs(4326), or leave out space="
        )
    return space


def degrees_per_unit(crs: CRS | None, space: Space) -> float:
    """The factor that takes coordinates to the unit that ``space`` works in."""
    if crs is None or not space.angular:
        return 1.0
    per_turn = math.tau / crs.axis_info[0].unit_conversion_factor
    # CRS files round the factor, sometimes to seven digits, but mean 360 or 400 a turn.
    whole = round(per_turn)
    return float(360 / (whole if math.isclose(per_turn, whole, rel_tol=1e-5) else per_turn))


def unit_vectors(degrees: Floats) -> Floats:
    """The direction of each longitude and latitude."""
    lon, lat = np.radians(degrees).T
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def lon_lat(vectors: Floats) -> Floats:
    """The longitude and latitude of each direction, in degrees."""
    x, y, z = vectors.T
    radians = np.column_stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    return np.asarray(np.degrees(radians))


def _body_radius(crs: CRS) -> float:
    ellipsoid = crs.ellipsoid
    assert ellipsoid is not None, "every geographic CRS has an ellipsoid"
    mean = (2 * ellipsoid.semi_major_metre + ellipsoid.semi_minor_metre) / 3
    # Every figure of Earth is within 1% of its mean radius; Venus is 5% away.
    return EARTH_RADIUS if math.isclose(mean, EARTH_RADIUS, rel_tol=0.01) else float(mean)
