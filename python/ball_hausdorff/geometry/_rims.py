"""The rims of balls in two dimensions, and the polygons that cover them."""

from __future__ import annotations

import numpy as np
import shapely

from .._base import Floats, Geometries
from ._spaces import Manhattan, Space, Sphere, Torus

#: The bearings of the vertices along half of a rim, from north through east to south.
_BEARINGS = np.linspace(0, np.pi, 129)
#: Straight sides cut a little off a ball, so a polygon is drawn around one this much wider.
_WIDER = 1.001


def rims(centers: Floats, radii: Floats, space: Space) -> Floats:
    """A closed path along the rim of each ball, of shape (balls, vertices, 2)."""
    if not isinstance(space, Sphere):
        return _mirrored(centers, _flat_halves(centers, radii, space))
    found = _mirrored(centers, _cap_halves(centers, radii / space.radius))
    found[..., 0] = (found[..., 0] + 180) % 360 - 180
    return found


def covers(centers: Floats, radii: Floats, space: Space) -> Geometries:
    """A polygon that covers each ball. On the sphere it lies within ±180°."""
    if not isinstance(space, Sphere):
        return np.asarray(shapely.polygons(rims(centers, _WIDER * radii, space)))
    angles = _WIDER * radii / space.radius
    halves = _cap_halves(centers, angles)
    # A rim that circles a pole crosses the whole map, and is closed along the map's edge. It must
    # not touch that edge, or the polygon would be invalid.
    highest = np.nextafter(90, 0)
    halves[..., 1] = halves[..., 1].clip(-highest, highest)
    ends = halves[:, [0, -1]]
    holds_pole = ends[..., 0] == 180
    ends = np.where(holds_pole[..., None], [[180, 90], [180, -90]], ends)
    halves = np.hstack([ends[:, :1], halves, ends[:, 1:]])
    # This rounds each longitude so that adding 180° is exact, and the two ends of a rim meet.
    wrapped = np.column_stack([(centers[:, 0] % 360 + 540) % 360 - 180, centers[:, 1]])
    rings = _mirrored(wrapped, halves)

    world = shapely.box(-180, -90, 180, 90)
    found: Geometries = shapely.polygons(rings)
    is_cut = (np.abs(wrapped[:, 0]) + halves[..., 0].max(axis=1) > 180) & (angles < np.pi)
    moved = rings[is_cut] - np.sign(wrapped[is_cut, :1, None]) * [360, 0]
    sides = shapely.intersection([found[is_cut], shapely.polygons(moved)], world)
    found[is_cut] = shapely.union(*sides)
    found[angles >= np.pi] = world
    # A long side along the map's edge could be read as going the short way round.
    is_polar = holds_pole.any(axis=1)
    found[is_polar] = shapely.segmentize(found[is_polar], 1)
    return found


def _flat_halves(centers: Floats, radii: Floats, space: Space) -> Floats:
    """The eastern half of each rim: how far east of the centre each vertex is, and its y."""
    steps = np.column_stack([np.sin(_BEARINGS), np.cos(_BEARINGS)])
    if isinstance(space, Manhattan) or (isinstance(space, Torus) and space.norm == 1):
        steps /= np.abs(steps).sum(axis=1, keepdims=True)
    return np.asarray(centers[:, None] * [0, 1] + radii[:, None, None] * steps)


def _cap_halves(centers: Floats, angles: Floats) -> Floats:
    """As :func:`_flat_halves` in degrees, for caps whose radii are those ``angles`` in radians."""
    # Longitude changes fast where a rim passes a pole, so vertices crowd at its north and south.
    bearings = np.pi * np.sin(_BEARINGS / 2) ** 2
    latitudes = np.radians(centers[:, 1:])
    up = np.cos(angles)[:, None]
    north = np.outer(np.sin(angles), np.cos(bearings))
    east = np.outer(np.sin(angles), np.sin(np.minimum(bearings, np.pi - bearings)))
    x = up * np.cos(latitudes) - north * np.sin(latitudes)
    z = up * np.sin(latitudes) + north * np.cos(latitudes)
    radians = np.stack([np.arctan2(east, x), np.arctan2(z, np.hypot(x, east))], axis=-1)
    return np.asarray(np.degrees(radians))


def _mirrored(centers: Floats, halves: Floats) -> Floats:
    """Whole rims, counter-clockwise, from their eastern ``halves``."""
    both = np.hstack([halves * [-1, 1], halves[:, ::-1], halves[:, :1] * [-1, 1]])
    return np.asarray(both + centers[:, None] * [1, 0])
