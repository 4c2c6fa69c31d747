"""The stages of a fit: where it starts, and what is redone as the parameters become known."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np
from scipy import linalg

from .._base import Floats, Job
from ..covariance import Covariance
from ._anisotropy import earned_directions, evidence_weights
from ._approximation import Approximation
from ._choice import solver_for
from ._crowds import crowd_pools
from ._family import WIDTH, nudged
from ._likelihood import Likelihood, Objective, is_pressed, joined
from ._observations import Observations
from ._propagation import cavities
from ._roles import exchanged
from ._scoring import Optimum, maximise, standard_errors
from ._solver import SingularError, Solver
from ._step import Secants
from ._uncertainty import ParameterUncertainty, ParameterValues, uncertainty

#: The tolerance of a stage that another follows.
_ROUGH = 0.02
#: The tolerance of the logarithm of the odds for a direction.
_ODDS = 0.1
#: The last stage's tolerance leaves each estimate within a twentieth of its standard error. It
#: grows beyond 100 sites, since a standard error becomes too small to move a prediction.
_FINE_A_SITE = 1e-5
#: A start whose objective is within this of a peak may lead to a higher one.
_RESTART = 3.0
#: With a larger nugget than this, a gamma factor often comes near 0.
_OVERDISPERSED = 0.5
#: A gamma factor must beat a power by this much, since a tail that is too long is the worse error.
_GAMMA_MARGIN = 1.0
#: Renewed observations have settled when none moves its row by more sds than this.
_SETTLED = 0.02
_RENEWALS = 40
#: The furthest that a family's unconstrained values move between renewals.
_REACH = 1.0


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

    def factor_of(self, combinations: Floats) -> Floats:
        """F, where F·Fᵀ is the covariance of some ``combinations`` of the coefficients, a row each.

        It allows for the uncertainty of the other parameters.
        """
        factor = combinations @ self.estimate.factor
        if self.uncertainty is None:
            return factor
        return np.asarray(factor * self.uncertainty.of_coefficients(combinations)[:, None])


def estimate(
    observations: Observations,
    approximation: Approximation,
    starts: Sequence[Sequence[Covariance]],
    choose: Callable[[int], int | None],
    job: Job,
    *,
    limit: int = 200,
    is_restricted: bool = True,
    tolerance: float | None = None,
    has_uncertainty: bool = True,
    directed: Callable[[Covariance], Covariance] | None = None,
) -> Solution:
    """Finds the parameters in at most ``limit`` steps. Progress counts passes over the data.

    Parameters
    ----------
    approximation
        Renews the observations, where they only stand in for the true likelihood.
    starts
        A table of covariances. The first row chooses a column. The search begins at the best in
        that column, and may restart from the others.
    choose
        Gives the neighbours for a number of sites.
    is_restricted, tolerance, has_uncertainty
        As in the model's ``Settings``.
    directed
        Gives each field a free direction, which it keeps if the data show one.
    """
    likelihood = Likelihood(observations, is_restricted)
    search = _Search(likelihood, starts[0][0], choose, job, limit, approximation)
    low_noise = copy(search)
    search.start(starts)
    if search.is_overdispersed:
        # Zeros may come from a gamma factor, or from a rough field under a power. No path uphill
        # leads from one to the other, so the search starts again with the least noise.
        low_noise.start([row[:1] for row in starts])
        if search.peak.value < low_noise.peak.value + _GAMMA_MARGIN:
            search = low_noise
    search.pool_crowds()
    if directed is None:
        return search.finish(tolerance, has_uncertainty)
    isotropic = copy(search)
    search.add_directions(directed(search.covariance))
    solution = search.finish(tolerance, has_uncertainty)
    if search.covariance.directions and isotropic.converged and not solution.converged:
        # Along a sharp edge, a direction can stretch for ever.
        return isotropic.finish(tolerance, has_uncertainty)
    return solution


class _Search:
    """The state of a fit. Each stage but the last uses a thinned likelihood, on large data."""

    whole: Solver
    thinned: Solver
    peak: Objective
    #: What the peak was computed from, so that the next stage need not compute it again.
    peak_inputs: tuple[Likelihood, Solver, Covariance] | None = None

    def __init__(
        self,
        likelihood: Likelihood,
        covariance: Covariance,
        choose: Callable[[int], int | None],
        job: Job,
        limit: int,
        approximation: Approximation,
    ) -> None:
        self.likelihood = likelihood
        self.covariance = covariance
        self.choose = choose
        self.job = job
        self.limit = limit
        self.approximation = approximation
        self.iterations = 0
        #: How far the family's parameters may move. They wait until the field is roughly right.
        self.reach = 0.0
        self.secants: Secants = ()
        self.choose_solver()

    def start(self, starts: Sequence[Sequence[Covariance]]) -> None:
        """Maximises from the best start, and again from any other that is nearly as high."""
        # Starts can be compared only once the pseudo-observations are roughly right.
        for _ in range(0 if self.approximation.is_final else _RENEWALS):
            if self.renew(self.objective(self.covariance, derivatives=False)) < 2:
                break
        values = [self.value(start) for start in starts[0]]
        k = int(np.argmax(values))
        tried = [(values[k], starts[0][k]), *((self.value(row[k]), row[k]) for row in starts[1:])]
        (_, first), *others = sorted(tried, key=itemgetter(0), reverse=True)
        best = self.maximise(first, self.rough_tolerance, self.limit)
        for value, start in others:
            if value > best.objective.value - _RESTART:
                found = self.maximise(start, self.rough_tolerance, self.limit)
                if found.objective.value > best.objective.value + _ROUGH:
                    best = found
        self.move_to(best)
        self.exchange_roles(first)
        self.reach = _REACH
        if not (self.approximation.is_final and self.converged):
            self.settle(self.rough_tolerance)
        self.follow_metric()

    @property
    def is_overdispersed(self) -> bool:
        """Whether a family's nugget is so large that a link's power might take its place."""
        values = self.covariance.family_values
        return "link_power" in values and float(np.max(values.get("nugget", 0))) > _OVERDISPERSED

    def exchange_roles(self, start: Covariance) -> None:
        """Restarts a fusion with two fields exchanged, and stays there if that is higher."""
        largest = int(np.bincount(self.whole.sites.sources).argmax())
        other = exchanged(self.covariance, start, largest)
        if other is None:
            return
        secants, self.secants = self.secants, ()
        # Only the other sources' parameters must adapt, so two steps show which is higher.
        found = self.maximise(other, self.rough_tolerance, min(2, self.limit - self.iterations))
        self.secants = secants
        if found.objective.value > self.peak.value:
            self.move_to(found)

    def pool_crowds(self) -> None:
        """Makes one site of rows that the field cannot tell apart, if they fill the neighbours."""
        observations = self.likelihood.observations
        if self.neighbors is None or self.neighbors >= len(observations.distinct) - 1:
            return
        pools = crowd_pools(observations, self.covariance, self.job)
        if pools is not None:
            pooled = replace(observations, pools=pools)
            self.likelihood = Likelihood(pooled, self.likelihood.is_restricted)
            self.choose_solver()
            self.settle(self.rough_tolerance)

    def add_directions(self, directed: Covariance) -> None:
        """Frees every field's direction, and keeps those that the data show.

        The score at isotropy would not do: it is blind once the nugget has taken the structure.
        """
        weights = evidence_weights(directed, self.likelihood, self.job)
        if not weights.any():
            return
        # Only what a direction gains may count. So both fits reach their peaks under the same
        # pseudo-observations, with the family's parameters held.
        budget = _ODDS / weights.max(), self.limit - self.iterations
        reach, self.reach = self.reach, 0.0
        plain = self.maximise(self.covariance, *budget).objective
        secants, self.secants = self.secants, ()
        free = self.maximise(directed, *budget)
        self.reach = reach
        is_at_limit = is_pressed(directed.at(free.objective.unconstrained), free.objective.gradient)
        is_held = directed.is_of_family | is_at_limit
        peak = free.objective._replace(gradient=np.where(is_held, 0, free.objective.gradient))
        earned = earned_directions(directed, peak, plain.value, weights)
        self.secants = () if earned.directions else secants
        if earned.directions:
            self.covariance = earned
            self.settle(self.rough_tolerance)
            self.follow_metric()

    def finish(self, tolerance: float | None, has_uncertainty: bool) -> Solution:
        """Maximises the whole likelihood, and measures the uncertainty about its peak."""
        tolerance = tolerance or _FINE_A_SITE * np.clip(len(self.whole.sites), 100, 100_000)
        try:
            self.settle(tolerance, is_last=True)
        except SingularError:
            # The thinned search had ended at the edge of what can be computed.
            if self.thinned is self.whole:
                raise
            self.converged = False
        if not self.approximation.is_final:
            # The last renewal came after the last step.
            renewed = self.objective(self.covariance, is_whole=True)
            self.move_to(Optimum(renewed, 0, self.converged, ()), True)
        covariance = self.covariance
        slopes = np.array([parameter.slope for parameter in covariance.free.values()])
        return Solution(
            self.approximation.observed(self.likelihood.observations, covariance, self.job),
            self.neighbors,
            ParameterValues(covariance, self.peak.coefficients, self.peak.factor),
            slopes * standard_errors(self.information(), covariance.jacobian),
            self.peak.log_likelihood,
            self.iterations,
            self.converged,
            self.uncertainty() if covariance.free and has_uncertainty else None,
        )

    def information(self) -> Floats:
        """The information at the peak, with the observed one for the family's parameters.

        The search's own knows those only by their effect on a row's mean and variance.
        """
        covariance = self.covariance
        is_own = covariance.is_of_family
        numbers = np.flatnonzero(is_own & ~is_pressed(covariance, self.peak.gradient)).tolist()
        if not numbers:
            return self.peak.information
        moved = (nudged(covariance, [list(covariance.free)[j]], 100 * WIDTH) for j in numbers)
        falls = [self.peak.gradient - self.objective(c, is_whole=True).gradient for c in moved]
        observed = np.transpose(falls) / (100 * WIDTH)
        return joined(self.peak.information, numbers, observed, observed[numbers])

    def uncertainty(self) -> ParameterUncertainty | None:
        """The uncertainty of the covariance's parameters, which trade against a dispersion."""
        covariance = self.covariance
        dispersion = self.approximation.truth.family_at(covariance).dispersion_name
        held = [
            name for own, names in covariance.family.items() if own != dispersion for name in names
        ]
        held += self.likelihood.observations.penalised
        return uncertainty(covariance, self.objective(covariance), self.nearby, held)

    def nearby(self, covariance: Covariance) -> tuple[float, ParameterValues]:
        """The objective at other parameters, with pseudo-observations made for them.

        Those of the peak would overstate what weak rows, such as presences, say of a variance.
        """
        found = self.objective(covariance, derivatives=False)
        values = ParameterValues(covariance, found.coefficients, found.factor)
        approximation = self.approximation
        if approximation.is_final:
            return found.value, values
        seen = approximation.observed(self.likelihood.observations, covariance, self.job)
        if not approximation.is_exact:
            approximation = approximation.about(cavities(seen, self.whole, values, self.job))
            seen = approximation.observed(seen, covariance, self.job)
            likelihood = Likelihood(seen, self.likelihood.is_restricted)
            found = approximation.objective(likelihood, self.whole, covariance, self.job, False)
        readings = seen.values, seen.errors, seen.shifts
        return found.value, ParameterValues(covariance, found.coefficients, found.factor, readings)

    def settle(self, tolerance: float, is_last: bool = False) -> None:
        """Maximises, in turns with renewing any approximation, until both have converged."""
        for _ in range(_RENEWALS):
            steps = self.limit - self.iterations
            if not self.approximation.is_final:
                steps = min(steps, 3)
            self.move_to(self.maximise(self.covariance, tolerance, steps, is_last), is_last)
            if self.approximation.is_final:
                return
            is_settled = self.renew(self.peak) < _SETTLED * (1 if is_last else 10)
            self.converged &= is_settled
            if self.converged or self.iterations >= self.limit:
                return

    def renew(self, objective: Objective) -> float:
        """Renews the approximation's observations, and says by how many sds they moved."""
        values = ParameterValues(self.covariance, objective.coefficients, objective.factor)
        before = self.likelihood.observations
        self.approximation, observations = self.approximation.renewed(
            before, self.whole, self.neighbors, values, self.job
        )
        self.likelihood = Likelihood(observations, self.likelihood.is_restricted)
        if observations.sites is not before.sites:
            is_thinned = self.thinned is not self.whole
            self.whole = self.whole.reweighted(observations.distinct)
            self.thinned = (
                self.thinned.reweighted(observations.distinct) if is_thinned else self.whole
            )
        return self.approximation.change

    def follow_metric(self) -> None:
        """Chooses the neighbours again for as long as the parameters move away from them."""
        for _ in range(3):
            solver = self.whole.suited(self.covariance, self.job)
            if solver is self.whole:
                return
            self.use(solver)
            self.settle(self.rough_tolerance)

    def choose_solver(self) -> None:
        sites = self.likelihood.observations.distinct
        self.neighbors = self.choose(len(sites))
        self.use(solver_for(sites, self.neighbors, self.covariance, self.job))

    def use(self, solver: Solver) -> None:
        self.whole = solver
        self.thinned = solver
        # A sample of the rows would hold too few of a rare event's cases.
        if self.approximation.is_final or self.likelihood.observations.errors is None:
            self.thinned = solver.thinned(self.likelihood.leverages, self.job)

    @property
    def rough_tolerance(self) -> float:
        """A thinned likelihood is itself uncertain, so it is not worth maximising as closely."""
        if self.thinned is self.whole:
            return _ROUGH
        return _ROUGH * min(len(self.whole.sites) / 1500, 30)

    def objective(
        self, covariance: Covariance, derivatives: bool = True, is_whole: bool = False
    ) -> Objective:
        solver = self.whole if is_whole else self.thinned
        if self.peak_inputs == (self.likelihood, solver, covariance):
            return self.peak
        found = self.approximation.objective(
            self.likelihood, solver, covariance, self.job, derivatives
        )
        self.job.advance(1 if solver is self.whole else 0)
        return found

    def value(self, covariance: Covariance) -> float:
        try:
            return self.objective(covariance, derivatives=False).value
        except linalg.LinAlgError:
            return -np.inf

    def maximise(
        self, start: Covariance, tolerance: float, steps: int, is_whole: bool = False
    ) -> Optimum:
        # Pseudo-observations stand for the true likelihood only near where they were made.
        is_own = start.is_of_family
        reach = np.inf if self.approximation.is_exact else np.where(is_own, self.reach, np.inf)
        found = maximise(
            lambda unconstrained: self.objective(start.at(unconstrained), is_whole=is_whole),
            self.objective(start, is_whole=is_whole),
            np.clip(start.limits, start.unconstrained - reach, start.unconstrained + reach),
            start.multipliers(),
            tolerance,
            steps,
            self.secants,
        )
        is_inside = (
            np.abs(found.objective.unconstrained - start.unconstrained) <= 0.99 * reach
        ).all()
        return found._replace(converged=found.converged and bool(is_inside))

    def move_to(self, optimum: Optimum, is_whole: bool = False) -> None:
        self.peak = optimum.objective
        self.covariance = self.covariance.at(self.peak.unconstrained)
        solver = self.whole if is_whole else self.thinned
        self.peak_inputs = self.likelihood, solver, self.covariance
        self.iterations += optimum.iterations
        self.converged = optimum.converged
        self.secants = optimum.secants
