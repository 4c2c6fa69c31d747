"""The order of the sites, and the neighbours that each is conditioned on."""

from __future__ import annotations

import math
from copy import copy
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .. import _core
from .._base import Codes, Floats, Job, cached_property
from ..covariance import SHAPE, Covariance, Sites, Stretch, Term, lifted, spread_area
from ..geometry import Euclidean, Space, native_space

#: Neighbours are chosen again once lengths or times change this many times against the rest.
_REWEIGH = 2.0
_RESTRETCH = 1.25
#: Under a term that lasts, times only break the ties among a place's readings.
_TIES = 1e-4
#: One neighbour in so many is chosen under such a term.
FOR_LASTING = 4


Ranks = NDArray[np.uint32]


class Metric(NamedTuple):
    """What near means under one term."""

    #: On the difference of radii.
    weight: float = 0.0
    stretch: Stretch | None = None
    #: The length that a unit of time counts as.
    speed: float = 0.0

    @classmethod
    def of(cls, covariance: Covariance, term: Term, sites: Sites) -> Metric:
        """Parts of true shapes go by their centres alone."""
        bound = covariance.bound(term, [sites])
        weight = 0.0 if term.kernel.support in {SHAPE} & set(sites.sets) else 1.0
        speed = bound.values.get("scale", 1) / bound.values.get("time_scale", math.inf)
        return cls(bound.values.get("radius_weight", weight), bound.stretch, speed)

    @classmethod
    def under(cls, covariance: Covariance, sites: Sites) -> Metric:
        """That of the field that changes the most in a unit of time, or else of the first."""
        fields = [term for term in covariance.terms if term.is_spatial] or covariance.terms
        variances = np.array([covariance.loadings(term) ** 2 for term in fields])
        shares = (variances / np.maximum(variances.sum(axis=0), 1e-300)).sum(axis=1)
        lengths = [covariance.values(term).get("time_scale", math.inf) for term in fields]
        return cls.of(covariance, fields[int(np.argmax(shares / lengths))], sites)

    @classmethod
    def for_likelihood(cls, covariance: Covariance, sites: Sites) -> Metric:
        """The metric of :meth:`under`, bounded so that neighbours span both places and times.

        If a row's neighbours all had its own time, each new time would count as fresh evidence
        about what lasts. So for one source, a step of time is at most half the sites' spacing. If
        they all had its own place, each place would count as fresh evidence about what a time
        shares. So the wait for a place's next reading is at least half the places' spacing.
        """
        metric = cls.under(covariance, sites)
        if sites.times is None or not has_lasting_field(covariance):
            return metric
        moments = np.unique(sites.times[:, 0])
        area = spread_area(lifted(sites.balls.centers, sites.space))
        if len(moments) == 1 or area == 0:
            return metric
        places = len(pd.DataFrame(sites.balls.centers).drop_duplicates())
        wait = np.ptp(moments) * places / len(sites)
        speed = max(metric.speed, np.sqrt(area / places) / 2 / wait)
        if not np.ptp(sites.sources):
            spacing = np.sqrt(area * len(moments) / len(sites))
            speed = min(speed, spacing / 2 / np.median(np.diff(moments)))
        return metric._replace(speed=speed)

    def is_like(self, other: Metric) -> bool:
        """Whether the two choose much the same neighbours."""
        pairs = (self.weight, other.weight), (self.speed, other.speed)
        # The logarithm of a stretch, as a vector at twice its angle.
        a, b = (
            math.log(s.ratio) * np.exp(2j * np.radians(s.angle)) if s else 0
            for s in (self.stretch, other.stretch)
        )
        is_near = all(max(pair) <= _REWEIGH * min(pair) for pair in pairs)
        return is_near and bool(abs(a - b) <= math.log(_RESTRETCH))

    def native(self, sites: Sites) -> _core.Sites:
        """Balls whose bh is this distance, or within √2 of it where time counts."""
        centers, space = self.centers(sites)
        return _core.Sites(native_space(space, centers.shape[1]), centers, sites.balls.radii)

    def centers(self, sites: Sites) -> tuple[Floats, Space]:
        """Those of the :meth:`native` balls."""
        space = sites.space
        centers = sites.parts(SHAPE).merged(sites.space).centers
        if self.weight:
            centers = sites.balls.centers
        if self.stretch is not None:
            centers = self.stretch.apply(centers, space)
            space = Euclidean()
        if self.speed and sites.times is not None:
            moments = self.speed * sites.times[:, 0]
            centers = np.column_stack([lifted(centers, space), moments])
            space = Euclidean()
        return centers, space


def has_own_fields(covariance: Covariance) -> bool:
    """Whether some field is not shared by all the sources."""
    fields = [term for term in covariance.terms if term.is_spatial]
    return any(term.is_separate or None in term.loadings for term in fields)


def has_lasting_field(covariance: Covariance) -> bool:
    """Whether some term is the same at all times."""
    return not all(term.has_time for term in covariance.terms)


class Graph(NamedTuple):
    """Each site's neighbours among those before it."""

    #: The sites, first to last.
    order: Codes
    #: The sites arranged so that near ones are near in memory.
    layout: Codes
    #: For each of ``layout``, padded with -1.
    neighbors: Codes


class Neighborhoods:
    """Finds neighbours among some sites.

    Places are kept for a row's own source and for the others, so that a scarce source learns both
    from a plentiful one and from itself. Where sources have fields of their own, that needs more:
    the plentiful come first in the order, and each neighbour from a scarce source brings its
    nearest row from another, since only their difference shows that field.
    """

    def __init__(
        self, sites: Sites, metric: Metric, job: Job, has_own: bool = False, lasts: bool = False
    ) -> None:
        self.sites = sites
        self.metric = metric
        self.has_own = has_own
        native = metric.native(sites)
        self._quiet = Job(job.workers)
        self.tree = _core.Tree(native, metric.weight, sites.sources, job.silent())
        self._is_mixed = bool((sites.sources != sites.sources[:1]).any())
        slow = metric._replace(speed=_TIES * metric.speed)
        self._lasting = Neighborhoods(sites, slow, job) if lasts else None

    @classmethod
    def under(cls, covariance: Covariance, sites: Sites, job: Job) -> Neighborhoods:
        """Those that suit a covariance."""
        metric = Metric.for_likelihood(covariance, sites)
        lasts = bool(metric.speed) and has_lasting_field(covariance)
        return cls(sites, metric, job, has_own_fields(covariance), lasts)

    def passing(self) -> Neighborhoods:
        """A copy that keeps no neighbours for what lasts."""
        other = copy(self)
        vars(other)["_lasting"] = None
        return other

    def ranks(self, job: Job) -> Ranks:
        """Each site's place in the maximin order."""
        order = self.tree.maximin_order(job.silent())
        if self.has_own:
            tiers = np.argsort(-np.bincount(self.sites.sources), kind="stable").argsort()
            order = order[tiers[self.sites.sources[order]].argsort(kind="stable")]
        ranks = np.empty(len(order), np.uint32)
        ranks[order] = np.arange(len(order))
        return ranks

    def graph(self, count: int, job: Job) -> Graph:
        """In maximin order."""
        ranks = self.ranks(job)
        layout = self.tree.rows()
        neighbors = self.of(self.sites[layout], count, job, (ranks, ranks[layout]))
        return Graph(ranks.argsort().astype(np.int32), layout, neighbors)

    def of(
        self, targets: Sites, count: int, job: Job, ranks: tuple[Ranks, Ranks] | None = None
    ) -> Codes:
        """For each target. With ``ranks`` for the sites and for the targets, only earlier ones."""
        found = np.full((len(targets), count), -1, np.int32)
        room = count
        if self._lasting is not None and (kept := count // FOR_LASTING):
            found[:, :kept], room = self._lasting.of(targets, kept, job, ranks), count - kept
        own = others = room // 4 * self._is_mixed
        companions = np.empty(0, np.int32)
        if self.has_own and others:
            own = room // 3
            companions = self._companions
        # The first source has no other before it, and looking for one is slow.
        is_first = np.zeros(len(targets), bool)
        if self.has_own and ranks is not None:
            is_first = targets.sources == self.sites.sources[ranks[0].argmin()]
        for rows, quotas in (
            (is_first, (0, 0, companions)),
            (~is_first, (own, others, companions)),
        ):
            if rows.any():
                at = slice(None) if rows.all() else np.flatnonzero(rows)
                some = targets[at]
                out = found[at]
                before = None if ranks is None else (ranks[0], ranks[1][at])
                self.tree.condition(
                    self.metric.native(some), some.sources, before, quotas, out, job.silent()
                )
                found[at] = out
        return found

    def nearest_own(self, targets: Sites, job: Job) -> Codes:
        """Each target's nearest site from its own source, or else from any."""
        return self._nearest(targets, (1, 0), job)

    def _nearest(self, targets: Sites, quotas: tuple[int, int], job: Job) -> Codes:
        found = np.full((len(targets), 1), -1, np.int32)
        nobody = np.empty(0, np.int32)
        native = self.metric.native(targets)
        self.tree.condition(native, targets.sources, None, (*quotas, nobody), found, job.silent())
        return found[:, 0]

    @cached_property
    def _companions(self) -> Codes:
        """Each site's nearest from another source."""
        found = np.full(len(self.sites), -1, np.int32)
        # The largest source is crowded out nowhere that matters, and would cost the most.
        rows = np.flatnonzero(self.sites.sources != np.bincount(self.sites.sources).argmax())
        found[rows] = self._nearest(self.sites[rows], (0, 1), self._quiet)
        return found
