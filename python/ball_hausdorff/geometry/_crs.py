"""What a CRS says about coordinates: their space, their unit, and whether another agrees."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np
from pyproj import CRS, Proj, Transformer
from pyproj.exceptions import ProjError

from .._base import Floats
from ._spaces import EARTH_RADIUS, Euclidean, Space, Sphere

#: The orders of axes that PROJ, and so ``to_crs``, stores with longitude first.
_LONGITUDE_FIRST = {("north", "east")} | {
    (x, y) for x in ("east", "west") for y in ("north", "south")
}
_PLANE = Euclidean()


def choose_space(crs: CRS | None, space: Space | None) -> Space:
    """``space`` if it is given and suits ``crs``, or else the space of ``crs``."""
    if space is not None and not isinstance(space, Space):
        raise TypeError(f"space must be a space such as bh.Sphere(), not {space!r}")
    if crs is None or (space is not None and not space.angular):
        return space or _PLANE
    own = _own_space(crs.srs)
    if space is not None and not own.angular:
        raise ValueError(
            f"{space} needs longitudes and latitudes, but the CRS {crs.name!r} is not "
            "geographic; convert with to_crs(4326), or leave out space="
        )
    return space or own


def degrees_per_unit(crs: CRS | None, space: Space) -> float:
    """The factor that takes coordinates to the unit that ``space`` works in."""
    return 1.0 if crs is None or not space.angular else _degrees_per_unit(crs.srs)


def same_crs(a: CRS | None, b: CRS | None) -> bool:
    """Whether the same X and Y mean the same place in both, however each is spelled."""
    if a is None or b is None:
        return a is b
    return bool(a.srs == b.srs or _same(a.srs, b.srs))


def crs_name(crs: CRS) -> str:
    """Its code if it has exactly one, or else enough to tell it from another."""
    authority = crs.to_authority(min_confidence=100)
    return f"{':'.join(authority)} ({crs.name})" if authority else repr(crs.srs[:200])


def projected(crs: CRS, degrees: Floats) -> Floats:
    """Longitudes and latitudes on the map of ``crs``, or NaN where it has no such place."""
    try:
        return np.column_stack(Proj(horizontal(crs.srs))(*degrees.T))
    except ProjError:
        return np.full_like(degrees, np.nan)


# Asking PROJ costs more than a small call, and so does hashing a CRS: these go by its text.
@lru_cache(maxsize=64)
def horizontal(text: str) -> Any:
    """The CRS without a height, or a datum shift that only rides along."""
    crs: Any = CRS(text)
    while crs.is_bound or crs.is_compound:
        crs = crs.source_crs if crs.is_bound else crs.sub_crs_list[0]
    return crs.to_2d() if crs.is_geographic or crs.is_projected else crs


@lru_cache(maxsize=64)
def _own_space(text: str) -> Space:
    crs = horizontal(text)
    if crs.is_geocentric:
        raise ValueError(
            f"the CRS {crs.name!r} is geocentric, so X and Y alone place nothing; "
            "convert with to_crs(4326)"
        )
    is_centric = crs.coordinate_system is not None and crs.coordinate_system.name == "spherical"
    if not (crs.is_geographic or is_centric):
        return _PLANE
    if is_centric or tuple(axis.direction for axis in crs.axis_info) not in _LONGITUDE_FIRST:
        raise ValueError(
            f"the CRS {crs.name!r} is planetocentric or counts west or south, so files and to_crs "
            "disagree on which coordinate is the longitude; use the body's east-positive CRS, "
            "such as IAU_2015:49900 for Mars: with to_crs if that made these coordinates, or "
            "with set_crs(..., allow_override=True) if they are longitude and latitude"
        )
    if math.isclose(crs.axis_info[0].unit_conversion_factor, 1):
        raise ValueError(
            f"the CRS {crs.name!r} is in radians, but to_crs writes degrees for it, so these "
            "coordinates could be either; if they are radians apply shapely.transform(..., "
            "np.degrees), and then declare degrees with set_crs(4326, allow_override=True)"
        )
    mean = (2 * crs.ellipsoid.semi_major_metre + crs.ellipsoid.semi_minor_metre) / 3
    # Every figure of Earth is within 1% of its mean radius; Venus is 5% away.
    return Sphere(EARTH_RADIUS if math.isclose(mean, EARTH_RADIUS, rel_tol=0.01) else mean)


@lru_cache(maxsize=64)
def _degrees_per_unit(text: str) -> float:
    per_turn = math.tau / horizontal(text).axis_info[0].unit_conversion_factor
    # CRS files round the factor, sometimes to seven digits, but mean 360 or 400 a turn.
    whole = round(per_turn)
    return float(360 / (whole if math.isclose(per_turn, whole, rel_tol=1e-5) else per_turn))


@lru_cache(maxsize=64)
def _same(first: str, second: str) -> bool:
    given: list[Any] = [CRS(first), CRS(second)]
    shifts = [crs.coordinate_operation.towgs84 for crs in given if crs.is_bound]
    if len(shifts) == 2 and shifts[0] != shifts[1]:
        return False
    a = horizontal(first)
    b = horizontal(second)
    # geopandas stores longitude or easting first whatever the CRS says.
    if a.equals(b, ignore_axis_order=True):
        return True
    if a.ellipsoid is None or b.ellipsoid is None or not _same_datum(a, b):
        return False
    try:
        return bool(Transformer.from_crs(a, b, always_xy=True).definition.startswith("proj=noop"))
    except ProjError:
        return False


def _same_datum(a: Any, b: Any) -> bool:
    """A PROJ string or a NetCDF file often names only the ellipsoid."""
    if any(word in crs.datum.name.lower() for crs in (a, b) for word in ("unknown", "undefined")):
        axes = [(crs.ellipsoid.semi_major_metre, crs.ellipsoid.semi_minor_metre) for crs in (a, b)]
        return math.dist(*axes) < 1e-3
    return bool(a.geodetic_crs.equals(b.geodetic_crs, ignore_axis_order=True))
