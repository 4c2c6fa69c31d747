"""The tiles of some sites, and the places that each keeps among its neighbours."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from .. import _core
from .._base import Flags, Floats, Indices, Job
from ..covariance import SHAPE, Covariance, Sites, Stretch, Term, lifted, middle
from ..geometry import Torus
from ._graph import Metric, has_own_fields
from ._means import Means

#: The share of a tile's neighbours that are its nearest sites. The rest are spread further out.
_NEAREST = 0.75
#: The share that may lie in a tile and its surroundings, which leaves a ring of them outside.
_CAPACITY = 0.3
#: A smooth field carries slopes far into a hole, and they rest on many sites all round it. A tile
#: there then takes this many times more.
_DEEP = 5
#: Where places keep their levels, a reading says most beside that place's others. So time counts
#: for this share of what it does in the field that passes.
_SLOWED = 1 / 3


class Quota(NamedTuple):
    """Some sites, for which each tile keeps places among its neighbours."""

    rows: NDArray[np.uintp]
    #: Empty, or another site for each, which comes along when it is chosen.
    companions: NDArray[np.uintp]
    #: A factor on distances along each axis.
    scales: Floats
    #: The places for the nearest, and for others at every scale.
    nearest: int
    spread: int
    #: Further places at every scale, for a tile in a hole of the data.
    deep: int
    #: A tile is halved while it and its surroundings hold more of them than this.
    capacity: int


class Tiling:
    """Overlapping tiles with about ``size`` neighbours each, which depend on the sites alone.

    Each source gets further places, so that a scarce one is not crowded out. Where sources have
    fields of their own, its sites bring their nearest from the most plentiful, since only their
    difference shows that field. Any ``means`` get places too, for the nearest at any time.
    A ``capacity`` replaces the usual one of the first :class:`Quota`.
    """

    def __init__(
        self,
        sites: Sites,
        covariance: Covariance,
        size: int,
        job: Job,
        means: Means | None = None,
        capacity: int | None = None,
    ) -> None:
        self.metric = Metric.under(covariance, sites)
        if means is not None:
            self.metric = self.metric._replace(speed=_SLOWED * self.metric.speed)
        if sites.space.angular and self.metric.stretch is None:
            # With one axis pointing up, the cuts do not cross a region's surface at a slant.
            upright = Stretch(1.0, 0.0, middle(sites.balls.centers))
            self.metric = self.metric._replace(stretch=upright)
        points = self.coordinates(sites)
        every = np.arange(len(sites))

        def quota(rows: Indices, places: int, companions: Indices = every[:0]) -> Quota:
            nearest = round(_NEAREST * places)
            unsigned = rows.astype(np.uintp), companions.astype(np.uintp)
            scales = np.ones(points.shape[1])
            return Quota(*unsigned, scales, nearest, places - nearest, deep=0, capacity=len(rows))

        quotas = [quota(every, size)]
        sources = [every[sites.sources == source] for source in np.unique(sites.sources)]
        if len(sources) > 1:
            *scarce, plentiful = sorted(sources, key=len)
            places = size // min(max(len(sources), 3), 12)
            quotas.append(quota(plentiful, places))
            tree = KDTree(points[plentiful]) if has_own_fields(covariance) else None
            for rows in scarce:
                companions = rows[:0] if tree is None else plentiful[tree.query(points[rows])[1]]
                quotas.append(quota(rows, places, companions))
        if means is not None:
            points = np.vstack([points, points[means.firsts]])
            quotas.append(quota(np.append(means.lone, np.arange(len(sites), len(points))), size))
            quotas[-1].scales[-1] = 0
            # Even far from the data in time, a tile must have the means of all its own places.
            quotas[-1] = quotas[-1]._replace(capacity=quotas[-1].nearest)
        # More neighbours cost more to factorise, so they must serve a larger tile.
        places = min(sum(own.nearest + own.spread for own in quotas), 5 * size // 3)
        deep = _DEEP * size * any(_is_smooth(covariance, term) for term in covariance.terms)
        quotas[0] = quotas[0]._replace(deep=deep, capacity=capacity or round(_CAPACITY * places))
        self._native = _core.Tiling(points, quotas, job)

    def coordinates(self, sites: Sites) -> Floats:
        """Points between which straight lines measure nearness: centre, radius and then time."""
        centers, space = self.metric._replace(speed=0.0).centers(sites)
        columns = [lifted(centers, space)]
        if isinstance(space, Torus):
            radii = np.divide(space.periods, 2 * np.pi)
            columns = [radii * np.cos(centers / radii), radii * np.sin(centers / radii)]
        if self.metric.weight:
            columns.append(self.metric.weight * sites.balls.radii)
        if self.metric.speed and sites.times is not None:
            columns.append(self.metric.speed * sites.times[:, 0])
        return columns[0] if len(columns) == 1 else np.column_stack(columns)

    def tiles(self, targets: Sites, job: Job) -> _core.Tiles:
        """The tiles that hold the targets' centres."""
        return self._native.tiles(self.coordinates(targets), job)

    def homes(self, targets: Sites, job: Job) -> Indices:
        """For each target, a number for the tile in which it has the most weight."""
        return self._native.homes(self.coordinates(targets), job)[0]

    def is_wide(self, targets: Sites, job: Job) -> Flags:
        """Whether each target's parts reach beyond what the tile at its centre can serve."""
        is_wide = np.zeros(len(targets), bool)
        if len(rows := np.flatnonzero(targets.parts(SHAPE).counts > 1)):
            parts, means = targets[rows].split()
            points = self.coordinates(parts)
            starts = means.indptr[:-1]
            extents = np.maximum.reduceat(points, starts) - np.minimum.reduceat(points, starts)
            sides = self._native.homes(means @ points, job)[1]
            is_wide[rows] = extents.max(axis=1) > sides
        return is_wide


def _is_smooth(covariance: Covariance, term: Term) -> bool:
    """Whether a term has slopes. A Matérn on the root of bh has none, whatever its ν."""
    return term.kernel.point_family == "SmoothMatern" and covariance.values(term).get("nu", 0) > 1
