"""The likelihood of stations that are read many times, with their levels integrated out exactly.

A few neighbours cannot show a station's level. Under Vecchia's approximation alone, each reading
would count as fresh evidence about what lasts, and only about how it differs between neighbours.
So that approximates only the terms that pass, and the levels are random effects of the stations.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from .._base import Floats, Indices, Job
from ..covariance import Covariance, Derivatives, Sites
from ._dense import Dense
from ._graph import FOR_LASTING, has_lasting_field
from ._observations import firsts_of, geometries_of
from ._solver import Kriged, KrigingSystem, Solver, SufficientStatistics
from ._vecchia import Vecchia

#: With fewer readings a station, the neighbours can hold all of them.
_READINGS = 4
#: The cube of the stations may be this many times the rows, so that both parts cost about as much.
_WORK_A_ROW = 1e4


def is_network(sites: Sites) -> bool:
    """Whether the sites are few enough stations, read often enough, for exact levels.

    A station is one geometry of one source, so it may be an area.
    """
    count = int(geometries_of(sites).max()) + 1
    return _READINGS * count <= len(sites) and count**3 <= _WORK_A_ROW * len(sites)


def with_exact_levels(vecchia: Vecchia, covariance: Covariance) -> Solver:
    """The solver for a network of stations, or ``vecchia`` itself for any other sites."""
    sites = vecchia.sites
    if sites.times is None or not (has_lasting_field(covariance) and is_network(sites)):
        return vecchia
    # The levels replace the neighbours that were kept for them, unless each site has them all.
    spared = vecchia.count // FOR_LASTING * (vecchia.count < len(sites) - 1)
    whole = Vecchia(vecchia.near.passing(), vecchia.count - spared)
    return Levelled(vecchia, whole, whole, geometries_of(sites), [])


class _Estimator(NamedTuple):
    """Generalised least squares for the levels, under the terms that pass."""

    whitening: sparse.csr_array
    #: The whitened indicators of the stations.
    indicators: sparse.csr_array
    #: The covariance of the estimates, and the logarithm of its determinant.
    errors: Floats
    log_determinant: float

    @classmethod
    def of(cls, whitening: sparse.csr_array, stations: Indices) -> _Estimator:
        """Given the ``whitening`` of the sites, and the station of each."""
        rows = np.arange(len(stations))
        indicators = whitening @ sparse.csr_array((np.ones(len(rows)), (rows, stations)))
        root = linalg.cholesky((indicators.T @ indicators).toarray())
        inverse = linalg.lapack.dtrtri(root)[0]
        return cls(whitening, indicators, inverse @ inverse.T, -2 * np.log(root.diagonal()).sum())

    def levels(self, columns: Floats) -> Floats:
        """Each station's level in each column."""
        return np.asarray(self.errors @ (self.indicators.T @ (self.whitening @ columns)))


@dataclass(eq=False)
class Levelled(Solver):
    """Vecchia's sums about the stations' levels, plus the dense solver's of the levels.

    Its information has nothing between the parameters of the two parts.
    """

    #: For all the terms, and for those that pass.
    plain: Vecchia
    whole: Vecchia
    #: The same, or a thinned one. That keeps the latest estimator, since a new one takes all rows.
    vecchia: Vecchia
    #: The number of each site's station.
    stations: Indices
    #: The latest estimator, if any, in a list that the whole and the thinned solver share.
    latest: list[_Estimator]

    def __post_init__(self) -> None:
        self.sites = self.whole.sites
        # Under a link, an area's parts weigh a little differently at each time. Its first serves.
        self.firsts = self.sites[firsts_of(self.stations)]

    def sums(
        self, system: KrigingSystem, slopes: Derivatives | None, job: Job
    ) -> SufficientStatistics:
        passing, passing_slopes, passing_numbers = _part(system.covariance, slopes, has_time=True)
        lasting, lasting_slopes, lasting_numbers = _part(system.covariance, slopes, has_time=False)
        system = replace(system, covariance=passing)
        is_whole = self.vecchia is self.whole
        if is_whole or not self.latest:
            self.latest[:] = [_Estimator.of(self.whole.whitening(system, job), self.stations)]
        (estimator,) = self.latest
        errors = estimator.errors
        levels = estimator.levels(system.columns)
        of_levels = KrigingSystem(lasting, np.zeros(len(levels)), levels)
        between = Dense(self.firsts, errors).sums(of_levels, lasting_slopes, job)

        products = between.products
        posterior = None
        if is_whole:
            # The slopes are exact about the posterior of the levels, which shrinks the estimates.
            total = linalg.cho_factor(lasting.matrix(self.firsts, self.firsts, job) + errors)
            pulls = linalg.cho_solve(total, levels)
            levels = levels - errors @ pulls
            products = products - pulls.T @ errors @ pulls
            posterior = self.stations, errors - errors @ linalg.cho_solve(total, errors)
        about = replace(system, columns=system.columns - levels[self.stations])
        within = self.vecchia.sums(about, passing_slopes, job, posterior)
        order = np.argsort(passing_numbers + lasting_numbers)

        def information(residual: Floats) -> Floats:
            blocks = linalg.block_diag(within.information(residual), between.information(residual))
            return np.asarray(blocks[np.ix_(order, order)])

        return SufficientStatistics(
            within.log_determinant + between.log_determinant - estimator.log_determinant,
            within.products + products,
            np.concatenate([within.traces, between.traces])[order],
            np.concatenate([within.slopes, between.slopes])[order],
            information,
        )

    def held_out(self, system: KrigingSystem, job: Job) -> Kriged:
        return self.plain.held_out(system, job)

    def reweighted(self, sites: Sites) -> Solver:
        whole = self.whole.reweighted(sites)
        vecchia = whole if self.vecchia is self.whole else self.vecchia.reweighted(sites)
        return replace(self, plain=self.plain.reweighted(sites), whole=whole, vecchia=vecchia)

    def thinned(self, leverages: Floats, job: Job) -> Solver:
        thinned = self.whole.thinned(leverages, job)
        return self if thinned is self.whole else replace(self, vecchia=thinned)

    def suited(self, covariance: Covariance, job: Job) -> Solver:
        suited = self.plain.suited(covariance, job)
        if suited is self.plain:
            return self
        whole = Vecchia(suited.near.passing(), self.whole.count)
        return Levelled(suited, whole, whole, self.stations, [])


def _part(
    covariance: Covariance, slopes: Derivatives | None, has_time: bool
) -> tuple[Covariance, Derivatives | None, list[int]]:
    """The terms that pass or those that last, their ``slopes``, and the numbers of those.

    The other terms keep their positions, without loadings. The noise passes.
    """
    is_own = [term.has_time == has_time for term in covariance.terms]
    absent = (None,) * len(covariance.nuggets)
    terms = [
        term if own else replace(term, loadings=absent)
        for term, own in zip(covariance.terms, is_own, strict=True)
    ]
    part = replace(covariance, terms=tuple(terms))
    if slopes is None:
        return part, None, []
    numbers = [
        number
        for number, derivative in enumerate(slopes.derivatives)
        if (is_own[derivative.term] if derivative.shape is None else has_time)
    ]
    return part, slopes._replace(derivatives=[slopes.derivatives[j] for j in numbers]), numbers
