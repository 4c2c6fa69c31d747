"""Kriging from the whole records of the nearest stations.

A station's level, or a year's mean, depends on every day of each station nearby. No tile of space
and time could hold them all, but a tile of places can hand them to a Kalman smoother.
"""

from __future__ import annotations

import numpy as np
from scipy import linalg

from .._base import Flags, Floats, Indices, Job, cached_property
from ..covariance import SHAPE, Covariance, Sites
from ._observations import firsts_of, geometries_of
from ._smoother import Readings, smoothed
from ._solver import Kriged, KrigingSystem
from ._state import ROUNDING, State, distinct_periods, timeless
from ._tiling import Tiling

#: Tiles of places serve only where the places were read at this share of the times, on average.
_FILLED = 0.25
#: The work of a pass is the square of the places for each reading, plus this for each time.
_WORK_A_TIME = 1e5
#: So much work takes a second or two, and a few hundred megabytes.
_QUICK = 1e9


class Records:
    """The readings of each place, in tiles of half of ``size`` places.

    Tiles overlap, so up to twice ``size`` places are quicker as one. A smoother cannot take a site
    that ``is_spanning`` the times of others, as a month does days. Each tile adds those afterwards.
    """

    def __init__(self, sites: Sites, is_spanning: Flags, covariance: Covariance, size: int) -> None:
        self.covariance = covariance
        self.size = size
        self.sites = sites
        self.spanning = np.flatnonzero(is_spanning)
        #: The other sites, and the number of each one's place.
        self.rows = np.flatnonzero(~is_spanning)
        brief = sites[self.rows]
        self.numbers = geometries_of(brief)
        self.places = timeless(brief[firsts_of(self.numbers)])
        shape = self.places.parts(SHAPE)
        #: Under a link, the parts of one place weigh differently at each time.
        self.is_reweighted = bool((shape[self.numbers].shares != brief.parts(SHAPE).shares).any())

        assert brief.times is not None
        middles, halves = distinct_periods(brief.times)[0].T
        count = len(self.places)
        width = min(count, 2 * size) * (len(shape.radii) / max(count, 1)) ** self.is_reweighted
        spanning_work = len(sites) * len(self.spanning) * max(len(self.spanning), 2 * size)
        #: Whether a pass over all the records is quick enough to serve even a single day's map.
        self.is_quick = len(brief) * width**2 + len(middles) * _WORK_A_TIME <= _QUICK
        is_mean = [term.kernel.is_mean for term in covariance.terms if term.is_spatial]
        self.is_possible = bool(
            # Places are read again and again, at times that do not overlap.
            0 < count < len(brief)
            and (count <= 2 * size or len(brief) >= _FILLED * count * len(middles))
            and (halves[1:] + halves[:-1] <= np.diff(middles) * (1 + 1e-6)).all()
            and spanning_work * max(count / size, 1) <= _QUICK
            # Under bh a period is a ball, which is Markov only beside instants.
            and (all(is_mean) or not (any(is_mean) or sites.has_periods))
        )

    def holds(self, targets: Sites, job: Job) -> Flags:
        """Whether each target is narrow enough in space for the tile at its centre."""
        if self._tiling is None:
            return np.ones(len(targets), bool)
        return ~self._tiling.is_wide(timeless(targets), job)

    def used(self, targets: Sites, job: Job) -> Indices:
        """The sites that the predictions of the ``targets`` depend on."""
        places = np.concatenate([own for own, _, _ in self._tiles(targets, job)])
        return np.append(self.rows[np.isin(self.numbers, places)], self.spanning)

    def krige(self, system: KrigingSystem, targets: Sites, job: Job) -> Kriged:
        """The blend of each tile's exact prediction."""
        sides = [self.sites, targets]
        variances = system.covariance.variances(targets, job, sides)
        columns = np.zeros((len(targets), system.columns.shape[1]))
        for places, rows, weights in self._tiles(targets, job):
            found, explained = self._exact(system, np.sort(places), targets[rows], sides, job)
            columns[rows] += weights[:, None] * found
            variances[rows] -= weights * explained
        return Kriged(columns, np.maximum(variances, 0))

    @cached_property
    def _tiling(self) -> Tiling | None:
        if len(self.places) <= 2 * self.size:
            return None
        # A tile takes a pass of its own, so each serves most of the places that it has.
        size = self.size // 2
        return Tiling(self.places, self.covariance, size, Job(1), capacity=3 * size // 4)

    def _tiles(self, targets: Sites, job: Job) -> list[tuple[Indices, Indices, Floats]]:
        """Each tile's places, its targets, and its weights in them."""
        if self._tiling is None:
            return [(np.arange(len(self.places)), np.arange(len(targets)), np.ones(len(targets)))]
        return self._tiling.tiles(timeless(targets), job).each()

    def _exact(
        self, system: KrigingSystem, places: Indices, targets: Sites, sides: list[Sites], job: Job
    ) -> tuple[Floats, Floats]:
        """The columns and the explained variances, from some places and the spanning sites."""
        covariance = system.covariance
        is_own = np.isin(self.numbers, places)
        rows = self.rows[is_own]
        own = self.sites[rows]
        assert own.times is not None
        units = self.places[places]
        positions = places.searchsorted(self.numbers[is_own])
        mixing = None
        if self.is_reweighted:
            # The state holds the parts, which each reading mixes in its own way.
            units, averaging = units.split()
            mixing = averaging[positions]
            mixing.data = own.parts(SHAPE).shares
        state = State(covariance, units, sides, job)
        periods, steps = distinct_periods(own.times)
        by_step = np.split(steps.argsort(kind="stable"), np.bincount(steps).cumsum()[:-1])
        spanning = self.sites[self.spanning]
        data = np.hstack([system.columns[rows], covariance.matrix(own, spanning, job, sides)])

        def read(at: Indices) -> Readings:
            each = state.loadings[positions[at]] if mixing is None else mixing[at] @ state.loadings
            return Readings(each, system.noise[rows[at]], data[at])

        def krige(some: Sites) -> tuple[Floats, Floats]:
            readings = map(read, by_step)
            return smoothed(state, periods, readings, some, data.shape[1], self.is_quick, job)

        found, explained = krige(targets)
        if not len(spanning):
            return found, explained
        # Kriging each site's covariances as further columns shows what is left of them.
        columns, seen = np.hsplit(found, [system.columns.shape[1]])
        foretold, shared = np.hsplit(krige(spanning)[0], [system.columns.shape[1]])
        total = covariance.matrix(spanning, spanning, job, sides)
        noise = np.maximum(system.noise[self.spanning], ROUNDING * total.trace())
        root = np.linalg.cholesky(total - shared + np.diag(noise))
        unseen = covariance.matrix(targets, spanning, job, sides) - seen
        news = system.columns[self.spanning] - foretold
        unseen, news = (linalg.solve_triangular(root, a, lower=True) for a in (unseen.T, news))
        return columns + unseen.T @ news, explained + (unseen**2).sum(axis=0)
