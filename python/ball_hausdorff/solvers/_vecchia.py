"""Vecchia's approximation, the nearest-neighbour Gaussian process."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .. import _core
from .._base import Codes, Flags, Floats, Indices, Job
from ..covariance import SHAPE, Covariance, Derivatives, Sites, Term, is_regional, middle
from ._dense import exact_draws
from ._graph import Metric, Neighborhoods, Ranks
from ._solver import (
    Kriged,
    KrigingSystem,
    SingularError,
    Solver,
    SufficientStatistics,
    summed_draws,
)

#: Values that the core returns at once: 32 MB.
BATCH = 2**22
#: Draws on up to this many rows are exact.
EXACT_DRAWS = 2000
#: A thinned likelihood keeps at least this many rows of each source, and this share.
_THINNED, _SHARE = 1500, 1 / 30
#: Rows early in the order alone show the long distances, so it keeps this many of them for
#: each fourfold of the rank.
_EARLY = 64
_GOLDEN = (5**0.5 - 1) / 2


class _Factors(NamedTuple):
    """The terms of a likelihood, on the sites that they use."""

    used: Codes | Indices
    sites: Sites
    #: Groups of rows, each with its weight, its positions in ``used``, and their neighbours'.
    groups: list[tuple[float, Codes, Codes]]


class Vecchia(Solver):
    """Each site given a few earlier ones. Its information is Fisher's."""

    def __init__(
        self,
        near: Neighborhoods,
        count: int,
        width: int,
        ranks: Ranks | None = None,
        strides: Indices | None = None,
    ) -> None:
        """With ``strides``, its sums take one in so many of the sites like each."""
        self.sites, self.near, self.count = near.sites, near, count
        self.width = min(width, len(self.sites))
        self._ranks, self._strides = ranks, strides
        self._factors: _Factors | None = None
        self._others: Codes | None = None

    def sums(
        self, system: KrigingSystem, slopes: Derivatives | None, job: Job
    ) -> SufficientStatistics:
        used, sites, groups = self._prepared(job)
        field = system.covariance.field(sites, system.noise[used], [self.sites], slopes)
        given = slopes.derivatives if slopes else []
        derivatives = [d if d.shape is None else d._replace(shape=d.shape[used]) for d in given]
        data, p, q = system.columns.take(used, 0), len(derivatives), system.columns.shape[1]
        logs, traces, upper, products = (
            0.0,
            np.zeros(p),
            np.zeros(p * p),
            np.zeros(((1 + p) * q, q)),
        )
        step = max(64, BATCH // len(products))
        for weight, rows, neighbors in groups:
            for start in range(0, len(rows), step):
                some = rows[start : start + step], neighbors[start : start + step]
                out = np.empty((len(some[0]), len(products)))
                try:
                    found = _core.vecchia_sums(field, some, data, derivatives, out, job.silent())
                except _core.RowError as error:
                    raise SingularError(int(used[error.args[0]])) from None
                logs += weight * found[0]
                traces += weight * found[1]
                upper += weight * found[2]
                products += weight * (out.T @ out[:, :q])
        square = upper.reshape(p, p)
        information = square + np.triu(square, 1).T
        return SufficientStatistics(
            logs, products[:q], traces, products[q:].reshape(p, q, q), lambda _: information
        )

    def condition(self, systems: Sequence[KrigingSystem], targets: Sites, job: Job) -> list[Kriged]:
        parts, means = self.near.grouped(targets, self.width, job)
        return self._krige(
            systems, targets, parts, means, self.near.of(parts, self.width, job), job
        )

    def held_out(self, system: KrigingSystem, job: Job) -> Kriged:
        n, width = len(self.sites), min(2 * self.count, self.width)
        if self._others is None:
            self._others = self.near.of(self.sites, width, job)
            self._others[self._others == np.arange(n)[:, None]] = -1
        found, step = [], BATCH // width
        for rows in (slice(start, start + step) for start in range(0, n, step)):
            some = self.sites[rows]
            found += self._krige([system], some, some, None, self._others[rows], job)
        return Kriged(*map(np.concatenate, zip(*found, strict=True)))

    def draw(
        self, covariance: Covariance, targets: Sites, draws: int, rng: np.random.Generator, job: Job
    ) -> tuple[Indices, Floats, Floats]:
        pieces = self.near.grouped(targets, self.width, job)[0]
        is_used, step = np.zeros(len(self.sites) + 1, bool), BATCH // self.width
        for start in range(0, len(pieces), step):
            is_used[self.near.of(pieces[start : start + step], self.width, job)] = True
        used = np.flatnonzero(is_used[:-1])
        if len(used) + len(targets) <= EXACT_DRAWS:
            seen, unseen = exact_draws(covariance, [self.sites[used], targets], draws, rng, job)
            return used, seen, unseen
        count, (parts, means) = max(self.count, 30), targets.split()
        seen, unseen = local_draws(covariance, [self.sites[used], parts], count, draws, rng, job)
        return used, seen, means @ unseen

    def arranged(self, targets: Sites, job: Job) -> Indices:
        # Targets in turn then share most of their neighbours, whose correlations the core keeps.
        return Neighborhoods(targets, self.near.metric, job).tree.rows().astype(np.intp)

    def thinned(self, leverages: Floats, job: Job) -> Solver:
        sizes = np.bincount(self.sites.sources)
        if sizes.max() < 5 * _THINNED:
            return self
        ranks = self._ordered(job)
        strides = np.clip(sizes // _THINNED, 1, round(1 / _SHARE))[self.sites.sources]
        strides = np.minimum(strides, 4 ** (np.log2(ranks // _EARLY + 1) // 2).astype(np.intp))
        # A rare category's rows must all stay, or its coefficient would have none.
        strides[leverages * strides > 0.1] = 1
        return Vecchia(self.near, self.count, self.width, ranks, strides)

    def reweighted(self, sites: Sites) -> Solver:
        other = copy(self)
        other.sites = sites
        if self._factors is not None:
            kept = self._factors.sites.parts(SHAPE)
            weights = sites.parts(SHAPE)[self._factors.used].weights
            own = self._factors.sites.with_shape(replace(kept, weights=weights))
            vars(other)["_factors"] = self._factors._replace(sites=own)
        return other

    def suited(self, covariance: Covariance, job: Job) -> Solver:
        if self.near.metric.is_like(Metric.under(covariance, self.sites)):
            return self
        # The order hardly depends on the metric, and takes the longest to find.
        near = Neighborhoods.under(covariance, self.sites, job)
        return Vecchia(near, self.count, self.width, self._ranks)

    def _ordered(self, job: Job) -> Ranks:
        if self._ranks is None:
            self._ranks = self.near.ranks(job)
        return self._ranks

    def _prepared(self, job: Job) -> _Factors:
        if self._factors is not None:
            return self._factors
        ranks, strides, n = self._ordered(job), self._strides, len(self.sites)
        rows = used = self.near.tree.rows()
        if strides is not None:
            # By a scramble of the rank, since on a grid every kth row would be one column.
            rows = used[((ranks * _GOLDEN % 1) * strides < 1)[used]]
        sites = self.sites[rows]
        neighbors = self.near.of(sites, self.count, job, (ranks, ranks[rows]))
        groups: list[tuple[float, slice | Flags]] = [(1.0, slice(None))]
        if strides is not None:
            is_used = np.zeros(n + 1, bool)
            is_used[rows], is_used[neighbors] = True, True
            used, totals = used[is_used[used]], np.bincount(strides)
            kept, sites = np.bincount(strides[rows]), self.sites[used]
            centers = self.sites.balls.centers
            if sites.space.angular and SHAPE in sites.sets and is_regional(centers, sites.space):
                # An estimate can afford a flat map, on which averages cost far less.
                sites = sites.flattened(middle(centers))
            groups = [(totals[s] / kept[s], strides[rows] == s) for s in np.flatnonzero(kept)]
        places = _places(used, n)
        placed = [(weight, places[rows[own]], places[neighbors[own]]) for weight, own in groups]
        self._factors = _Factors(used, sites, placed)
        return self._factors

    def _krige(
        self,
        systems: Sequence[KrigingSystem],
        targets: Sites,
        parts: Sites,
        means: sparse.csr_array | None,
        neighbors: Codes,
        job: Job,
    ) -> list[Kriged]:
        """Each target is the mean of the predictions of its parts."""
        is_used = np.zeros(len(self.sites) + 1, bool)
        is_used[neighbors], is_used[0] = True, True
        used = np.flatnonzero(is_used[:-1])
        neighbors, sites, sides = (
            _places(used, len(self.sites))[neighbors],
            self.sites[used],
            [self.sites, targets],
        )
        pattern = (
            np.maximum(neighbors.ravel(), 0),
            np.arange(0, neighbors.size + 1, neighbors.shape[1]),
        )
        found = []
        for system in systems:
            covariance, noise = system.covariance, system.noise[used]
            fields = (
                covariance.field(sites, noise, sides),
                covariance.field(parts, np.zeros(len(parts)), sides),
            )
            flat, variances = _core.conditionals(*fields, neighbors, job.silent())
            weights = sparse.csr_array((flat, *pattern), (len(parts), len(used)))
            if means is not None and parts is not targets:
                weights, variances = means @ weights, means @ variances
                # The parts' errors are correlated, so the variance comes from its definition.
                rows = np.flatnonzero(np.diff(means.indptr) > 1)
                own = weights[rows]
                of_terms = covariance.error_variances(targets[rows], sites, own, job)
                variances[rows] = np.maximum(of_terms + own.power(2) @ noise, 0)
            found.append(Kriged(weights @ system.columns.take(used, 0), variances))
        return found


def local_draws(
    covariance: Covariance,
    sides: Sequence[Sites],
    count: int,
    draws: int,
    rng: np.random.Generator,
    job: Job,
) -> list[Floats]:
    """As ``exact_draws``, with each term drawn from its own ``count`` neighbours."""

    def correlate(term: Term, own: Sites, every: Sites, values: Floats) -> None:
        graph = Neighborhoods(own, Metric.of(covariance, term, every), job).graph(count, job)
        neighbors = graph.neighbors[_places(graph.layout, len(own))[:-1]]
        alone = replace(covariance, terms=(replace(term, loadings=((),) * len(term.loadings)),))
        field = alone.field(own, np.zeros(len(own)), [every])
        weights, variances = _core.conditionals(field, field, neighbors, job.silent())
        values *= np.sqrt(variances)[:, None]
        _core.propagate(graph.order, neighbors, weights, values, job.silent())

    return summed_draws(covariance, sides, draws, rng, correlate)


def _places(rows: Codes | Indices, n: int) -> Codes:
    """Where each of ``n`` rows stands among ``rows``. An extra entry keeps -1 at -1."""
    places = np.full(n + 1, -1, np.int32)
    places[rows] = np.arange(len(rows))
    return places
