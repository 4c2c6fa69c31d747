"""Each place's means over a few long stretches of time, which tiles take as neighbours.

A station's level shows in its mean over months, and not in its last few readings. A mean is a
linear function of the readings with exact covariances, so kriging from both is still kriging.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .. import _core
from .._base import Floats, Job
from ..covariance import Parts, Sites
from ._levels import is_network
from ._observations import firsts_of, geometries_of
from ._solver import KrigingSystem

#: A station that starts late or stops early is compared with others over whole stretches only.
_STRETCHES = 6
#: Under a link, a row's parts weigh a little differently at each time, and a mean takes their
#: average. This share of further noise hides that from a tile that has all the readings too.
_SLACK = 0.01
#: In place of half a period's length, this tells the core that the time is a series' number.
_SERIES = -1.0


class Extended(NamedTuple):
    """The sites and then their means, under one covariance."""

    field: _core.Field
    overlap: _core.Overlap = np.empty(0, np.int32), np.empty(0)
    #: Gives the means' values from those of the sites.
    averaging: sparse.csr_array | None = None

    def columns(self, values: Floats) -> Floats:
        """The sites' ``values``, and then those of the means."""
        return values if self.averaging is None else np.vstack([values, self.averaging @ values])


class Means:
    """The means of some ``sites``, each of one source and geometry.

    Areas that are fused with points get none if they are too many for a fit with exact levels.
    Their means would show every lasting detail of a grid, and such a fit misjudges how much of
    that the points share.
    """

    def __init__(self, sites: Sites) -> None:
        assert sites.times is not None
        self.sites = sites
        middles = sites.times[:, 0]
        moments, ranks = np.unique(middles, return_inverse=True)
        pools = geometries_of(sites, np.floor(ranks[:, None] * _STRETCHES / len(moments)))
        firsts = firsts_of(pools)
        is_point = sites.balls.radii[firsts] == 0
        is_wanted = is_point | (not is_point.any() or is_network(sites))
        is_shared = is_wanted & (np.bincount(pools) > 1)
        #: The sites that stand for themselves, since their means would hold no other.
        self.lone = firsts[is_wanted & ~is_shared]
        #: The mean that each site is in, or −1.
        self.numbers = np.where(is_shared, np.cumsum(is_shared) - 1, -1)[pools]
        #: A site of each mean.
        self.firsts = firsts[is_shared]
        #: The sites that are in a mean, by that and then by time.
        self.readings = np.lexsort([middles, self.numbers])[np.sum(self.numbers < 0) :]

    def extended(self, system: KrigingSystem, sides: list[Sites], job: Job) -> Extended:
        """The covariance of the sites and their means, in the form that suits the ``sides``."""
        covariance = system.covariance
        sites = self.sites
        assert sites.times is not None
        readings = self.readings
        owners = self.numbers[readings]
        count = len(self.firsts)
        # What changes with time hides a level just as noise does.
        passing = sum(covariance.loadings(t) ** 2 for t in covariance.terms if t.has_time)
        weights = 1 / (system.noise + np.take(passing, sites.sources))[readings]
        weights /= np.bincount(owners, weights)[owners]
        averaging = sparse.csr_array((weights, (owners, readings)), (count, len(sites)))
        shared = np.zeros(len(sites))
        shared[readings] = weights * system.noise[readings]
        noise = np.append(system.noise, (1 + _SLACK) * (averaging @ shared))

        means = replace(
            sites[self.firsts],
            sets={key: self._averaged(parts, weights) for key, parts in sites.sets.items()},
            times=np.column_stack([np.arange(count), np.full(count, _SERIES)]),
        )
        terms, sources, _ = covariance.field(Sites.joined([sites, means]), noise, sides)
        series = averaging.indptr.astype(np.uintp), sites.times[readings], weights
        terms = [(own.with_series(*series, job), at, loadings) for own, at, loadings in terms]
        rows = np.where(self.numbers < 0, -1, self.numbers + len(sites)).astype(np.int32)
        return Extended((terms, sources, noise), (rows, shared), averaging)

    def _averaged(self, parts: Parts, weights: Floats) -> Parts:
        """The parts of each mean, given the ``weights`` of its readings."""
        own = replace(parts[self.firsts], times=None)
        if own.offsets is None:
            return own
        each = parts[self.readings]
        assert each.offsets is not None
        shifts = own.offsets[self.numbers[self.readings]] - each.offsets[:-1]
        balls = np.arange(len(each.radii)) + shifts[each.owners]
        shares = np.bincount(balls, each.shares * weights[each.owners])
        return replace(own, weights=shares.astype(float))
