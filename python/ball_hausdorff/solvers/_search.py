"""The stages of a fit: where it starts, and what is redone as the parameters become known."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np
from scipy import linalg

from .._base import Floats, Job
from ..covariance import Covariance, Parts, Sites
from ..geometry import Euclidean
from ._approximation import Approximation
from ._choice import solver_for
from ._dispersion import FamilyParameters
from ._forecast import Secants
from ._likelihood import Likelihood, Objective
from ._observations import Observations, pools_of
from ._rivals import traded, undirected
from ._scoring import Rule, maximise, promised
from ._solver import SingularError, Solver
from ._uncertainty import ParameterUncertainty, ParameterValues, uncertainty

#: The tolerance of a stage that another follows, and of the last under a prior, which leaves
#: each estimate within a twentieth of its standard error.
_ROUGH, _FINE = 0.02, 1e-3
#: On many sites, a standard error is far too small to move a prediction.
_FINE_A_SITE = 1e-5
#: A start within this of a peak may lead to a higher one, and this many are followed.
_RIVAL, _RIVALS = 3.0, 3
#: Pseudo-observations have settled when none moves its row by more sds than this.
_SETTLED, _ROUNDS = 0.02, 40
#: So many rows crowd each other's neighbours, if the field differs among them by less than this
#: share of its variance and of the noise's.
_CROWD, _ALIKE = 8, 0.02
#: Where a search for the anisotropy starts.
_FIRST_RATIO = 1.2
#: AIC's price for choosing whether one of several fields has their direction.
_CHOICE = 1.0
#: With fewer sites, BIC would take a direction from chance more than one time in fifty.
_MANY_SITES = 50


@dataclass(frozen=True, eq=False)
class Solution:
    """The end of a search."""

    #: As they were finally pooled. For counts, the pseudo-observations.
    observations: Observations
    #: None for the dense solver.
    neighbors: int | None
    estimate: ParameterValues
    #: For each free parameter.
    standard_errors: Floats
    log_likelihood: float
    iterations: int
    converged: bool
    uncertainty: ParameterUncertainty | None = None
    #: The family's own: one group for all sources, or one for each.
    family_parameters: tuple[FamilyParameters, ...] = ()


def estimate(
    observations: Observations,
    starts: Sequence[Sequence[Covariance]],
    choose: Callable[[int], int | None],
    job: Job,
    *,
    limit: int = 200,
    is_plain: bool = False,
    is_restricted: bool = True,
    tolerance: float | None = None,
    has_uncertainty: bool = True,
    approximation: Approximation | None = None,
    directed: Callable[[Covariance], Covariance] | None = None,
) -> Solution:
    """Finds the parameters. Progress counts passes over the data.

    Parameters
    ----------
    starts
        Groups of covariances. The best of each group is a rival for the highest peak.
    choose
        Gives the neighbours for a number of sites.
    is_restricted, tolerance, has_uncertainty
        As in the model's ``Settings``.
    approximation
        Renews the observations, where they only stand in for the true likelihood.
    directed
        Adds the free parameters ``anisotropy`` and ``angle``, to be kept if BIC prefers them.
    """
    if is_plain:
        is_restricted, tolerance, has_uncertainty = False, 1e-5, False
    search = _Search(observations, starts[0][0], choose, job, limit, is_restricted, approximation)
    search.begin(starts)
    search.pool_crowds()
    if directed is not None and len(search.whole.sites) >= _MANY_SITES:
        search.try_direction(directed(search.covariance))
        search.confine_direction()
    if (rival := traded(search.covariance, starts[0][0])) is not None:
        search.challenge(rival)
        search.follow()
    return search.finish(tolerance, has_uncertainty)


class _Search:
    def __init__(
        self,
        observations: Observations,
        covariance: Covariance,
        choose: Callable[[int], int | None],
        job: Job,
        limit: int,
        is_restricted: bool,
        approximation: Approximation | None,
    ) -> None:
        self.covariance, self.choose, self.job = covariance, choose, job
        self.approximation = approximation
        self.limit, self.iterations, self.converged = limit, 0, True
        self.likelihood = Likelihood(observations, is_restricted)
        self.secants: dict[tuple[str, ...], Secants] = {}
        self.renew_solvers()

    def renew_solvers(self) -> None:
        sites = self.likelihood.observations.distinct
        self.neighbors = self.choose(len(sites))
        self.use(solver_for(sites, self.neighbors, self.covariance, self.job))

    def use(self, solver: Solver) -> None:
        self.whole = self.rough = solver
        # A sample of the rows would hold too few of a rare event's cases.
        if self.approximation is None or self.likelihood.observations.errors is None:
            self.rough = solver.thinned(self.likelihood.leverages, self.job)

    def objective(
        self, solver: Solver, covariance: Covariance, derivatives: bool = True
    ) -> Objective:
        found = self.likelihood.objective(solver, covariance, self.job, derivatives=derivatives)
        self.job.advance(int(solver is self.whole))
        return found

    def value(self, covariance: Covariance) -> float:
        try:
            return self.objective(self.rough, covariance, False).value
        except linalg.LinAlgError:
            return -np.inf

    def climb(
        self, solver: Solver, start: Covariance, rule: Rule, limit: int | None = None
    ) -> tuple[Covariance, Objective, int, bool]:
        left, (low, high) = self.limit - self.iterations, _limits(start)
        best = maximise(
            lambda unconstrained: self.objective(solver, start.at(unconstrained)),
            start.unconstrained,
            low,
            high,
            left if limit is None else min(limit, left),
            rule,
            self.secants.get(tuple(start.free), ()),
            start.multipliers(),
        )
        self.secants[tuple(start.free)] = best.secants
        return start.at(best.point), best.objective, best.iterations, best.converged

    def sweep(self, objective: Objective) -> float:
        """Renews any pseudo-observations, and says how far they moved."""
        if self.approximation is None:
            return 0.0
        draw = ParameterValues(self.covariance, objective.coefficients, objective.factor)
        before = self.likelihood.observations
        self.approximation, observations = self.approximation.renewed(
            before, self.whole, self.neighbors, draw, self.job
        )
        self.likelihood = Likelihood(observations, self.likelihood.is_restricted)
        if observations.sites is not before.sites:
            is_thinned = self.rough is not self.whole
            self.whole = self.whole.reweighted(observations.distinct)
            self.rough = self.rough.reweighted(observations.distinct) if is_thinned else self.whole
        return self.approximation.change

    def settle(self, solver: Solver, rule: Rule, is_last: bool = False) -> None:
        """Climbs to the peak, in turns with renewing any pseudo-observations."""
        is_whole = solver is self.whole
        for _ in range(_ROUNDS):
            solver = self.whole if is_whole else self.rough
            self.covariance, self.top, steps, self.converged = self.climb(
                solver, self.covariance, rule, None if self.approximation is None else 3
            )
            self.iterations += steps
            change = self.sweep(self.top)
            is_settled = change < _SETTLED * (1 if is_last else 10)
            if (
                self.approximation is None
                or self.iterations >= self.limit
                or (self.converged and is_settled)
            ):
                return
        self.converged = False

    def begin(self, starts: Sequence[Sequence[Covariance]]) -> None:
        # Starts can be compared only once the pseudo-observations are roughly right.
        for _ in range(0 if self.approximation is None else _ROUNDS):
            if self.sweep(self.objective(self.rough, self.covariance, False)) < 2:
                break
        rivals = [max(((self.value(c), c) for c in group), key=itemgetter(0)) for group in starts]
        rivals.sort(key=itemgetter(0), reverse=True)
        self.covariance, self.top, self.iterations, _ = self.climb(
            self.rough, rivals[0][1], self.loose
        )
        for value, start in rivals[1:_RIVALS]:
            if value > self.top.value - _RIVAL:
                self.challenge(start)
        if self.approximation is not None:
            self.settle(self.rough, self.loose)
        self.follow()

    def challenge(self, start: Covariance, margin: float = _ROUGH) -> None:
        """Moves to the peak above ``start``, if that is higher by the ``margin``."""
        before = self.iterations, self.secants
        self.iterations, self.secants = 0, {}
        floor = self.value(self.covariance) + margin
        rule = self.loose._replace(floor=floor)
        covariance, top, steps, _ = self.climb(self.rough, start, rule)
        if self.is_better(covariance, top.value - floor + margin, margin):
            self.covariance, self.top, self.iterations = covariance, top, steps
        else:
            self.iterations, self.secants = before

    def is_better(self, rival: Covariance, gain: float, margin: float) -> bool:
        """A thinned likelihood overstates a ``gain``, so the whole one settles a close call."""
        if self.rough is not self.whole and 0 < margin < gain < 20 * self.spread + 2 * margin:
            own, other = (promised(self.objective(self.whole, c)) for c in (self.covariance, rival))
            gain = other - own
        return gain > margin

    @property
    def loose(self) -> Rule:
        """For a climb on the rough likelihood."""
        return Rule.within(_ROUGH * self.spread)

    @property
    def spread(self) -> float:
        """A thinned likelihood is itself uncertain, so it is not worth climbing as far."""
        return 1.0 if self.rough is self.whole else min(len(self.whole.sites) / 1500, 30)

    def follow(self) -> None:
        """Chooses the neighbours again for as long as the parameters move away from them."""
        for _ in range(3):
            solver = self.whole.suited(self.covariance, self.job)
            if solver is self.whole:
                return
            self.use(solver)
            self.settle(self.rough, self.loose)

    def pool_crowds(self) -> None:
        """Makes one site of rows that the field cannot tell apart, if they fill the neighbours."""
        observations = self.likelihood.observations
        if self.neighbors is None or self.neighbors >= len(observations.distinct) - 1:
            return
        pools = pools_of(
            observations.sites, _alike_within(self.covariance, observations, self.job), _CROWD
        )
        if pools is not None and pools.max() + 1 < len(observations.distinct):
            self.likelihood = Likelihood(
                replace(observations, pools=pools), self.likelihood.is_restricted
            )
            self.renew_solvers()
            self.settle(self.rough, self.loose)

    def try_direction(self, directed: Covariance) -> None:
        price = np.log(len(self.whole.sites))
        # The slopes along two bearings give the steepest, and what it promises.
        j, slopes = list(directed.free).index("anisotropy"), []
        for angle in (0.0, 45.0):
            found = self.objective(
                self.rough, directed.with_values({"anisotropy": 1.0, "angle": angle})
            )
            slopes.append(found.gradient[j])
        if np.hypot(*slopes) ** 2 / (2 * found.information[j, j]) < price / 4:
            return
        angle = float(np.degrees(np.arctan2(slopes[1], slopes[0])) / 2)
        start = directed.with_values({"anisotropy": _FIRST_RATIO, "angle": angle})
        turned, top, steps, _ = self.climb(self.rough, start, self.loose)
        if self.is_better(turned, top.value - found.value, price):
            self.covariance, self.iterations = turned, self.iterations + steps
            self.follow()

    def confine_direction(self) -> None:
        """Takes it from each field that is better without, as a satellite's stripes are its own."""
        before, largest = self.covariance, np.bincount(self.whole.sites.sources).argmax()
        for t in reversed(range(len(before.terms))):
            if (rival := undirected(self.covariance, t)) is not None:
                # The largest source set it. Another's own field must earn it, or else a grid that
                # has nothing to do with some stations would still change their map.
                is_apart = rival.terms[t].loadings[largest] is None
                self.challenge(rival, -_CHOICE if is_apart else _CHOICE)
        if self.covariance is not before:
            self.follow()

    def finish(self, tolerance: float | None, has_uncertainty: bool) -> Solution:
        fine = min(max(_FINE, _FINE_A_SITE * len(self.whole.sites)), 1.0)
        rule = Rule.within(tolerance or fine)._replace(first_radius=0.5)
        try:
            self.settle(self.whole, rule, is_last=True)
        except SingularError:
            # The rough search had ended at the edge of what can be computed.
            if self.rough is self.whole:
                raise
            self.converged = False
        covariance, top = self.covariance, self.top
        slopes = np.array([p.slope for p in covariance.free.values()])
        unsure = None
        if covariance.free and has_uncertainty:
            unsure = uncertainty(
                covariance, lambda c, more: self.objective(self.rough, c, more), _limits(covariance)
            )
        return Solution(
            self.likelihood.observations,
            self.neighbors,
            ParameterValues(covariance, top.coefficients, top.factor),
            slopes * _standard_errors(top.information),
            top.log_likelihood + (self.approximation.correction if self.approximation else 0),
            self.iterations,
            self.converged,
            unsure,
            self.approximation.parameters if self.approximation else (),
        )


def _limits(covariance: Covariance) -> Floats:
    """The least and the greatest position of each free parameter."""
    ends = [[p.unconstrained(end) for end in p.limits or ()] for p in covariance.free.values()]
    return np.reshape(ends, (-1, 2)).T


def _alike_within(covariance: Covariance, observations: Observations, job: Job) -> float:
    """A distance over which the field differs little beside its variance and the noise."""
    first, source = covariance.terms[0], int(np.bincount(observations.sites.sources).argmax())
    lags = covariance.values(first)["scale"] * np.append(0, np.geomspace(1e-6, 1, 40))
    centers = np.column_stack([lags, np.zeros(len(lags))])
    line = Sites(
        Euclidean(), Parts(centers, 0 * lags), np.full(len(lags), source, np.int32), is_latent=True
    )
    shared = covariance.matrix(line[:1], line, job)[0]
    noise = covariance[covariance.nuggets[source]] + (
        0 if observations.errors is None else np.median(observations.errors)
    )
    return float(lags[shared[0] - shared <= _ALIKE * min(shared[0], noise)].max())


def _standard_errors(information: Floats) -> Floats:
    """Huge, never small, for parameters that only matter in combination."""
    units = np.sqrt(np.maximum(information.diagonal(), np.finfo(float).tiny))
    values, vectors = np.linalg.eigh(information / units / units[:, None])
    errors: Floats = np.sqrt(vectors**2 @ (1 / np.maximum(values, 1e-15))) / units
    return errors
