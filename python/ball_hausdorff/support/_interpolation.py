"""Kriging at very many small balls, from its results at a few."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from .._base import Floats, Indices
from ._pieces import groups_of, ratio

#: Nodes along each side of a box, and how many times their number a box must hold.
_NODES, _WORTH = 20, 2
#: The estimate of the error may be this share of the least sd, or variance, in the box.
#: The true error is about half of the estimate.
_TOLERANCE = 0.01
#: Radii within this share of each other are joined by a straight line.
_ALIKE = 0.1
#: Of a radius.
_ROUNDING = 1e-9

_PLACES = chebyshev.chebpts1(_NODES)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_PLACES, _NODES - 1))


def interpolate(
    function: Callable[[Floats, Floats], Floats],
    centers: Floats,
    radii: Floats,
    groups: Indices,
    out: Floats,
) -> None:
    """Writes ``function(centers, radii)`` in the rows of ``out`` where a polynomial saves work.

    Its last column is a variance, and the others are in the units of its root. Each of the
    ``groups`` gets a polynomial over its box, which is quartered until that is accurate.
    """
    least = _WORTH * _NODES**2
    if np.bincount(groups).max(initial=0) < least:
        return
    size = np.median(radii)
    gaps = np.abs(radii - size)
    # Where most are equal, the few others would not repay a second set of nodes.
    usual = np.flatnonzero(
        gaps <= size * (_ALIKE if np.median(gaps) > _ROUNDING * size else _ROUNDING / 2)
    )
    waiting = [usual[rows] for _, rows in groups_of(groups[usual])]
    while boxes := [_Box(rows, centers, radii) for rows in waiting if len(rows) >= least]:
        nodes, waiting = [box.nodes() for box in boxes], []
        values = function(*map(np.concatenate, zip(*nodes, strict=True)))
        ends = np.cumsum([len(own) for _, own in nodes])
        for box, own in zip(boxes, np.split(values, ends[:-1]), strict=True):
            if (found := box.filled(own)) is not None:
                out[box.rows] = found
            elif len(parts := box.quarters()) > 1:
                waiting += parts


class _Box:
    """Some of the balls, with Chebyshev's nodes at their least and their greatest radius."""

    def __init__(self, rows: Indices, centers: Floats, radii: Floats) -> None:
        points, self.rows, self.radii = centers[rows].T.copy(), rows, radii[rows]
        self.halves = np.ptp(points, axis=1) / 2
        self.middle = points.min(axis=1) + self.halves
        self.places = ratio(points - self.middle[:, None], self.halves[:, None])
        ends = np.array([self.radii.min(), self.radii.max()])
        self.ends = ends if np.ptp(ends) > _ROUNDING * ends[1] else ends[:1]

    def nodes(self) -> tuple[Floats, Floats]:
        radii, *places = np.reshape(
            np.meshgrid(self.ends, _PLACES, _PLACES, indexing="ij"), (3, -1)
        )
        return self.middle + self.halves * np.column_stack(places), radii

    def filled(self, values: Floats) -> Floats | None:
        """At the balls, from the ``values`` at the nodes. None if that would be inaccurate."""
        grids = values.T.reshape(-1, len(self.ends), _NODES, _NODES)
        series = _TO_COEFFICIENTS @ grids @ _TO_COEFFICIENTS.T
        least = max(values[:, -1].min(), 0)
        allowed = _TOLERANCE * np.append(np.full(len(series) - 1, np.sqrt(least)), least)
        # The most that the terms from each degree on can add, in each column.
        sizes = np.abs(series).max(axis=1).cumsum(axis=1).cumsum(axis=2).diagonal(0, 1, 2)
        tails = sizes[:, -1:] - sizes
        # The line between the radii misses a square's curve by this much.
        bends = np.ptp(grids, axis=1).max(axis=(1, 2)) * ratio(np.ptp(self.ends), 8 * self.ends[0])
        # The last degrees stand for those that are left out. Two, as every other may vanish.
        if not (tails[:, -3] + bends <= allowed).all():
            return None
        degree = int((tails <= allowed[:, None] / 100).all(axis=0).argmax())
        series = series[..., : degree + 1, : degree + 1]
        x, y = (chebyshev.chebvander(places, degree).T for places in self.places)
        found = np.array([[np.einsum("ij,ij->j", s @ y, x) for s in own] for own in series])
        along = ratio(self.radii - self.ends[0], np.ptp(self.ends))
        return np.asarray(found[:, 0] + along * (found[:, -1] - found[:, 0])).T

    def quarters(self) -> list[Indices]:
        return [self.rows[own] for _, own in groups_of(np.dot([1, 2], self.places > 0))]
