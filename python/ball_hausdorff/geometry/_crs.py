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

#: A map's unit keeps its name while it is this close to that length on the ground.
_TRUE_TO_SCALE = 0.05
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


def length_unit(crs: CRS | None, space: Space, centers: Floats) -> str:
    """The unit of distances among ``centers``, such as "metre", or "" if it is unknown.

    Web Mercator, and any projection that is far from true there, has only a "map unit".
    """
    if crs is None:
        return ""
    if space.angular:
        return "metre" if space == choose_space(crs, None) else ""
    flat = _horizontal(crs.srs)
    axis = flat.axis_info[0]
    if not flat.is_projected or centers.shape[1] != 2:
        return str(axis.unit_name)
    metres = _ground_lengths(flat, centers)
    if not len(metres):
        return "map unit"
    is_web = "Pseudo Mercator" in flat.coordinate_operation.method_name
    if not is_web and np.abs(metres / axis.unit_conversion_factor - 1).max() <= _TRUE_TO_SCALE:
        return str(axis.unit_name)
    extremes = dict.fromkeys(f"{length:.2g}" for length in (metres.min(), metres.max()))
    return f"map unit ({' to '.join(extremes)} m on the ground)"


def projected(crs: CRS, degrees: Floats) -> Floats:
    """Longitudes and latitudes on the map of ``crs``, or NaN where it has no such place."""
    try:
        return np.column_stack(Proj(_horizontal(crs.srs))(*degrees.T))
    except ProjError:
        return np.full_like(degrees, np.nan)


def _ground_lengths(crs: Any, centers: Floats) -> Floats:
    """Metres in one unit of the map, in four directions at a sample of the ``centers``."""
    present = centers[~np.isnan(centers[:, 0])]
    if not len(present):
        return np.empty(0)
    sample = present[:: len(present) // 256 + 1]
    starts = np.vstack([sample, present[present.argmin(axis=0)], present[present.argmax(axis=0)]])
    turns = np.pi / 4 * np.arange(4)
    ends = (starts[:, None] + np.column_stack([np.cos(turns), np.sin(turns)])).reshape(-1, 2)
    try:
        project = Proj(crs)
        places = [project(x, y, inverse=True) for x, y in (np.repeat(starts, 4, axis=0).T, ends.T)]
    except ProjError:
        return np.empty(0)
    metres: Floats = crs.get_geod().inv(*places[0], *places[1])[2]
    return metres[np.isfinite(metres)]


# Asking PROJ costs more than a small call, and so does hashing a CRS: these go by its text.
@lru_cache(maxsize=64)
def _horizontal(text: str) -> Any:
    """The CRS without a height, or a datum shift that only rides along."""
    crs: Any = CRS(text)
    while crs.is_bound or crs.is_compound:
        crs = crs.source_crs if crs.is_bound else crs.sub_crs_list[0]
    return crs.to_2d() if crs.is_geographic or crs.is_projected else crs


@lru_cache(maxsize=64)
def _own_space(text: str) -> Space:
    crs = _horizontal(text)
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
    per_turn = math.tau / _horizontal(text).axis_info[0].unit_conversion_factor
    # CRS files round the factor, sometimes to seven digits, but mean 360 or 400 a turn.
    whole = round(per_turn)
    return float(360 / (whole if math.isclose(per_turn, whole, rel_tol=1e-5) else per_turn))


@lru_cache(maxsize=64)
def _same(first: str, second: str) -> bool:
    given: list[Any] = [CRS(first), CRS(second)]
    shifts = [crs.coordinate_operation.towgs84 for crs in given if crs.is_bound]
    if len(shifts) == 2 and shifts[0] != shifts[1]:
        return False
    a, b = _horizontal(first), _horizontal(second)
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
