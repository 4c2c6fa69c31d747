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
#: The most neighbours beyond its own that a site gets when it is held out.
_EXTRA_HELD_OUT = 40
#: A thinned likelihood keeps at least this many rows of each source, and this share.
THINNED = 1500
_SHARE = 1 / 30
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
        ranks: Ranks | None = None,
        strides: Indices | None = None,
    ) -> None:
        """With ``strides``, its sums take one in so many of the sites like each."""
        self.sites = near.sites
        self.near = near
        self.count = count
        self._ranks = ranks
        self._strides = strides
        self._factors: _Factors | None = None
        self._others: Codes | None = None

    def sums(
        self,
        system: KrigingSystem,
        slopes: Derivatives | None,
        job: Job,
        levels: tuple[Indices, Floats] | None = None,
    ) -> SufficientStatistics:
        """``levels`` are each site's place, and the covariance of the errors in the places' levels.

        The traces then have the slopes of the log determinant of the levels' precision too.
        """
        used, sites, groups = self._prepared(job)
        places, errors = (used[:0], np.empty((0, 0))) if levels is None else levels
        native = places[used[: len(places)]].astype(np.uintp), errors
        field = system.covariance.field(sites, system.noise[used], [self.sites], slopes)
        given = slopes.derivatives if slopes else []
        derivatives = [d if d.shape is None else d._replace(shape=d.shape[used]) for d in given]
        data = system.columns.take(used, 0)
        p = len(derivatives)
        q = system.columns.shape[1]
        logs = 0.0
        traces = np.zeros(p)
        upper = np.zeros(p * p)
        products = np.zeros(((1 + p) * q, q))
        step = max(64, BATCH // len(products))
        for weight, rows, neighbors in groups:
            for start in range(0, len(rows), step):
                some = rows[start : start + step], neighbors[start : start + step]
                out = np.empty((len(some[0]), len(products)))
                try:
                    found = _core.vecchia_sums(
                        field, some, data, derivatives, native, out, job.silent()
                    )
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

    def whitening(self, system: KrigingSystem, job: Job) -> sparse.csr_array:
        """The matrix that gives each site's error of prediction from its neighbours, in sds."""
        used, sites, ((_, rows, neighbors),) = self._prepared(job)
        field = system.covariance.field(sites, system.noise[used], [self.sites])
        weights, variances = _core.conditionals(field, (rows, neighbors), job.silent())
        variances += system.noise[used[rows]]
        if not variances.all():
            raise SingularError(int(used[rows[variances.argmin()]]))
        entries = np.column_stack([np.ones(len(rows)), -weights.reshape(neighbors.shape)])
        entries /= np.sqrt(variances)[:, None]
        # A missing neighbour has no weight.
        members = used[np.column_stack([rows, neighbors])]
        starts = np.arange(0, members.size + 1, members.shape[1])
        return sparse.csr_array((entries.ravel(), members.ravel(), starts), (len(rows),) * 2)

    def held_out(self, system: KrigingSystem, job: Job) -> Kriged:
        n = len(self.sites)
        # Neighbours now lie on every side, and not only earlier in the order.
        width = min(2 * self.count, self.count + _EXTRA_HELD_OUT, n)
        if self._others is None:
            self._others = self.near.of(self.sites, width, job)
            self._others[self._others == np.arange(n)[:, None]] = -1
        field = system.covariance.field(self.sites, system.noise, [self.sites])
        found = Kriged(np.empty(system.columns.shape), np.empty(n))
        for start in range(0, n, BATCH // width):
            rows = slice(start, start + BATCH // width)
            others = self._others[rows]
            graph = np.arange(start, start + len(others), dtype=np.int32), others
            flat, found.variances[rows] = _core.conditionals(field, graph, job.silent())
            pattern = np.maximum(others.ravel(), 0), np.arange(0, others.size + 1, width)
            weights = sparse.csr_array((flat, *pattern), (len(others), n))
            found.columns[rows] = weights @ system.columns
        return found

    def thinned(self, leverages: Floats, job: Job) -> Vecchia:
        sizes = np.bincount(self.sites.sources)
        if sizes.max() < 5 * THINNED:
            return self
        ranks = self._ordered(job)
        strides = np.clip(sizes // THINNED, 1, round(1 / _SHARE))[self.sites.sources]
        strides = np.minimum(strides, 4 ** (np.log2(ranks // _EARLY + 1) // 2).astype(np.intp))
        # A rare category's rows must all stay, or its coefficient would have none.
        strides[leverages * strides > 0.1] = 1
        return Vecchia(self.near, self.count, ranks, strides)

    def reweighted(self, sites: Sites) -> Vecchia:
        other = copy(self)
        other.sites = sites
        if self._factors is not None:
            own = self._factors._replace(sites=self._laid_out(sites, self._factors.used))
            vars(other)["_factors"] = own
        return other

    def suited(self, covariance: Covariance, job: Job) -> Vecchia:
        if self.near.metric.is_like(Metric.for_likelihood(covariance, self.sites)):
            return self
        # The order hardly depends on the metric, and takes the longest to find.
        near = Neighborhoods.under(covariance, self.sites, job)
        return Vecchia(near, self.count, self._ranks)

    def _ordered(self, job: Job) -> Ranks:
        if self._ranks is None:
            self._ranks = self.near.ranks(job)
        return self._ranks

    def _laid_out(self, sites: Sites, used: Codes | Indices) -> Sites:
        """The ``used`` ones. A thinned likelihood can afford a flat map, which costs far less."""
        centers = sites.balls.centers
        is_curved = sites.space.angular and SHAPE in sites.sets
        if self._strides is not None and is_curved and is_regional(centers, sites.space):
            return sites[used].flattened(middle(centers))
        return sites[used]

    def _prepared(self, job: Job) -> _Factors:
        if self._factors is not None:
            return self._factors
        ranks = self._ordered(job)
        strides = self._strides
        n = len(self.sites)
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
            used = used[is_used[used]]
            totals = np.bincount(strides)
            kept = np.bincount(strides[rows])
            sites = self._laid_out(self.sites, used)
            groups = [(totals[s] / kept[s], strides[rows] == s) for s in np.flatnonzero(kept)]
        places = _places(used, n)
        placed = [(weight, places[rows[own]], places[neighbors[own]]) for weight, own in groups]
        self._factors = _Factors(used, sites, placed)
        return self._factors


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
        rows = np.arange(len(own), dtype=np.int32)
        weights, variances = _core.conditionals(field, (rows, neighbors), job.silent())
        values *= np.sqrt(variances)[:, None]
        _core.propagate(graph.order, neighbors, weights, values, job.silent())

    return summed_draws(covariance, sides, draws, rng, correlate)


def _places(rows: Codes | Indices, n: int) -> Codes:
    """Where each of ``n`` rows stands among ``rows``. An extra entry keeps -1 at -1."""
    places = np.full(n + 1, -1, np.int32)
    places[rows] = np.arange(len(rows))
    return places
