"""The exact part of each rectangle of a lattice that lies in each polygon, from its edges.

By Green's theorem, the moments of a rectangle's part are integrals along the edges within it,
and along those further east in its row. So only the rectangles on an outline take any work.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from .._base import Floats, Geometries, Indices

#: The area, the centroid and the two variances of the unit square.
_SQUARE = 1, 1 / 2, 1 / 2, 1 / 12, 1 / 12
#: Shares of a rectangle or a polygon below this come from rounding.
_ROUNDING = 1e-6


class Runs(NamedTuple):
    """Stretches of a row of rectangles, of which one polygon covers the same part of each."""

    polygons: Indices
    rows: Indices
    starts: Indices
    lengths: Indices
    #: That part's area, centroid and variances, if the rectangle were the unit square.
    moments: Floats

    @classmethod
    def joined(cls, sets: Sequence[Runs]) -> Runs:
        """Those of each in turn."""
        return cls(*map(np.concatenate, zip(*sets, strict=True)))

    def take(self, rows: Indices) -> Runs:
        """Some of them."""
        return Runs._make(field[rows] for field in self)

    def shortened(self, most: Indices | int) -> Runs:
        """Each cut into runs of at ``most`` that length."""
        most = np.broadcast_to(most, len(self.rows))
        steps, owners = ranges(0 * most, -(-self.lengths // most))
        found, skipped = self.take(owners), steps * most[owners]
        lengths = np.minimum(found.lengths - skipped, most[owners])
        return found._replace(starts=found.starts + skipped, lengths=lengths)


def ranges(starts: Indices, lengths: Indices) -> tuple[Indices, Indices]:
    """The numbers in some ranges, and the range of each."""
    owners = np.repeat(np.arange(len(starts)), lengths)
    return (starts - np.cumsum(lengths) + lengths)[owners] + np.arange(len(owners)), owners


def scan(polygons: Geometries, edges: tuple[Floats, Floats], splits: Indices) -> Runs:
    """Of valid ``polygons``, on the lattice with those rising ``edges`` along x and y.

    Each polygon sees a rectangle as its two ``splits`` of smaller ones, each with its own run.
    """
    parts, owners = shapely.get_parts(polygons, return_index=True)
    rings, of_part = shapely.get_rings(parts, return_index=True)
    signs = np.where(shapely.is_ccw(rings) == (np.diff(of_part, prepend=-1) > 0), 1, -1)
    points, of_ring = shapely.get_coordinates(rings, return_index=True)
    owners = owners[of_part]
    for axis in (0, 1):
        points, of_ring = _crossed(points, of_ring, axis, edges[axis], splits[owners, axis])
    # What lies outside the lattice is pressed onto its rim, which changes nothing within.
    places = np.array([np.interp(points[:, k], edges[k], np.arange(len(edges[k]))) for k in (0, 1)])
    places *= splits[owners[of_ring]].T
    at = np.flatnonzero(np.diff(of_ring) == 0)
    runs = _runs(places[:, at], places[:, at + 1], owners[of_ring[at]], signs[of_ring[at]])

    whole = np.bincount(runs.polygons, runs.lengths * runs.moments[:, 0], len(polygons))
    is_kept = runs.moments[:, 0] > _ROUNDING * np.clip(whole[runs.polygons], _ROUNDING, 1)
    runs = runs.take(np.flatnonzero(is_kept))
    runs = runs.shortened(np.where(splits[runs.polygons, 0] > 1, 1, runs.lengths))
    own = splits[runs.polygons]
    cells, within = np.divmod(np.column_stack([runs.starts, runs.rows]), own)
    area, centroid, variances = np.hsplit(runs.moments, [1, 3])
    moments = area / own[:, :1] / own[:, 1:], (within + centroid) / own, variances / own / own
    return Runs(runs.polygons, cells[:, 1], cells[:, 0], runs.lengths, np.hstack(moments))


def _crossed(
    points: Floats, rings: Indices, axis: int, edges: Floats, splits: Indices
) -> tuple[Floats, Indices]:
    """With a vertex wherever a ring crosses a line of its own lattice along one axis."""
    numbers, splits = np.arange(len(edges)), splits[rings]
    places = np.interp(points[:, axis], edges, numbers) * splits
    places += 0.5 * (points[:, axis] > edges[-1]) - 0.5 * (points[:, axis] < edges[0])
    after = np.arange(len(rings)) + (np.diff(rings, append=-1) == 0)
    ways = np.sign(places[after] - places)
    passed = np.floor(ways * places)
    counts = np.maximum(np.ceil(ways * places[after]) - passed, 1).astype(np.intp)
    steps, at = ranges(0 * counts, counts)
    found, new = points[at], at[steps > 0]
    lines = np.interp(ways[new] * (passed[new] + steps[steps > 0]) / splits[new], numbers, edges)
    start, gaps = points[new], points[after[new]] - points[new]
    crossings = start + gaps * ((lines - start[:, axis]) / gaps[:, axis])[:, None]
    crossings[:, axis] = lines
    found[steps > 0] = crossings
    return found, rings[at]


def _runs(starts: Floats, ends: Floats, owners: Indices, signs: Indices) -> Runs:
    """From segments that each stay in one square of the lattice of whole numbers."""
    corners = np.floor((starts + ends) / 2)
    keys = np.vstack([corners.astype(np.intp), owners])
    order = np.lexsort(keys)
    is_new = np.diff(keys[:, order], prepend=-1).any(axis=0)
    columns, rows, owners = keys[:, order[is_new]]
    sums, rises = np.zeros((8, len(order))), signs * (ends[1] - starts[1]) / 2
    # Gauss's two points are exact for cubics.
    for along in 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3):
        u, v = starts - corners + along * (ends - starts)
        sums += rises * [u, u * u / 2, u * v, u * u * u / 3, u * v * v, 0 * v + 1, v, v * v]
    sums = np.add.reduceat(sums[:, order], np.flatnonzero(is_new), axis=1)
    # A row's edges sum to 0, so those to the east are the opposite of all so far.
    height, first, second = -np.cumsum(sums[5:], axis=1)
    area, *powers = sums[:5] + np.array([height, height / 2, first, height / 3, second])
    means = np.clip(powers / np.where(area > 0, area, 1), 0, 1)
    moments = np.vstack([area, means[:2], np.maximum(means[2:] - means[:2] ** 2, 0)]).T
    outlines = Runs(owners, rows, columns, np.ones_like(rows), moments)

    inner = np.flatnonzero((height[:-1] > 0.5) & (np.diff(columns) > 1))
    lengths, squares = np.diff(columns)[inner] - 1, np.tile(_SQUARE, (len(inner), 1))
    between = Runs(owners[inner], rows[inner], columns[inner] + 1, lengths, squares)
    return Runs.joined([outlines, between])
