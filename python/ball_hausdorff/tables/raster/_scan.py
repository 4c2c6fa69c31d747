"""The exact part of each rectangle of a lattice that lies in each polygon, from its edges.

By Green's theorem, the moments of a rectangle's part are integrals along the edges within it,
and along those further east in its row. So only the rectangles on an outline take any work.
"""

from __future__ import annotations

import numpy as np
import shapely

from ..._base import Floats, Geometries, Indices
from ...geometry import NEGLIGIBLE

#: The integrals of 1, u, v, u² and v² over the unit square.
SQUARE = np.array([[1], [1 / 2], [1 / 2], [1 / 3], [1 / 3]])


def scan(polygons: Geometries, x: Floats, y: Floats) -> tuple[Indices, Floats]:
    """The pieces of valid ``polygons`` on the lattice with the rising edges ``x`` and ``y``.

    Each result has a column for each piece. The first holds its column, its row and its polygon.
    The second holds the integrals of ``SQUARE`` over it, as if its rectangle were that square.
    """
    parts, owners = shapely.get_parts(polygons, return_index=True)
    rings, of_part = shapely.get_rings(parts, return_index=True)
    is_shell = np.diff(of_part, prepend=-1) > 0
    signs = np.where(shapely.is_ccw(rings) == is_shell, 1, -1)
    points, of_ring = shapely.get_coordinates(rings, return_index=True)
    points, of_ring = _crossed(points, of_ring, 0, x)
    points, of_ring = _crossed(points, of_ring, 1, y)
    # What lies outside the lattice is pressed onto its rim, which changes nothing within.
    places = np.array(
        [np.interp(p, e, np.arange(len(e))) for p, e in zip(points.T, (x, y), strict=True)]
    )
    at = np.flatnonzero(np.diff(of_ring) == 0)
    ring = of_ring[at]
    keys, moments = _integrals(places[:, at], places[:, at + 1], owners[of_part[ring]], signs[ring])
    whole = np.bincount(keys[2], moments[0])[keys[2]]
    is_kept = moments[0] > NEGLIGIBLE * np.clip(whole, NEGLIGIBLE, 1)
    return keys[:, is_kept], moments[:, is_kept]


def _ranges(lengths: Indices) -> tuple[Indices, Indices]:
    """The numbers from 0 up to each of the ``lengths``, and the position of the length of each."""
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners], owners


def _crossed(points: Floats, rings: Indices, axis: int, edges: Floats) -> tuple[Floats, Indices]:
    """The rings with a vertex wherever they cross one of the ``edges`` along an ``axis``."""
    following = np.arange(len(rings)) + (np.diff(rings, append=-1) == 0)
    start = points[:, axis]
    end = start[following]
    first = np.searchsorted(edges, np.minimum(start, end), "right")
    counts = np.maximum(np.searchsorted(edges, np.maximum(start, end)) - first, 0)
    steps, at = _ranges(counts + 1)
    found = points[at]
    is_new = steps > 0
    old = at[is_new]
    lines = edges[
        first[old] + np.where(end[old] > start[old], steps[is_new] - 1, counts[old] - steps[is_new])
    ]
    along = (lines - start[old]) / (end - start)[old]
    found[is_new] += along[:, None] * (points[following[old]] - points[old])
    found[is_new, axis] = lines
    return found, rings[at]


def _integrals(
    starts: Floats, ends: Floats, owners: Indices, signs: Indices
) -> tuple[Indices, Floats]:
    """The results of :func:`scan`, from segments that each stay in one unit square."""
    corners = np.floor((starts + ends) / 2)
    keys = np.vstack([corners.astype(np.intp), owners])
    order = np.lexsort(keys)
    is_new = np.diff(keys[:, order], prepend=-1).any(axis=0)
    keys = keys[:, order[is_new]]
    rises = signs * (ends[1] - starts[1]) / 2
    sums = np.zeros((8, len(order)))
    # Gauss's two points are exact for cubics.
    for along in 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3):
        u, v = starts - corners + along * (ends - starts)
        sums += rises * [u, u * u / 2, u * v, u * u * u / 3, u * v * v, np.ones_like(v), v, v * v]
    sums = np.add.reduceat(sums[:, order], np.flatnonzero(is_new), axis=1)
    # A row's edges sum to 0, so those to the east are the opposite of all so far.
    height, first, second = -np.cumsum(sums[5:], axis=1)
    moments = sums[:5] + np.array([height, height / 2, first, height / 3, second])

    steps, before = _ranges(np.where(height[:-1] > 0.5, np.diff(keys[0]) - 1, 0))
    inner = keys[:, before]
    inner[0] += steps + 1
    return np.hstack([keys, inner]), np.hstack([moments, SQUARE.repeat(len(steps), axis=1)])
