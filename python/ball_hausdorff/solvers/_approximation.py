"""The Gaussian model that stands in for the true one, renewed as a search learns the parameters."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from .._base import Flags, Floats, Indices, Job
from ..covariance import SHAPE, Covariance, Sites
from ._family import WIDTH, TrueLikelihood
from ._likelihood import Likelihood, Objective
from ._linearisation import Pieces, linearise, matched
from ._observations import Observations
from ._predictor import Predictor
from ._propagation import Cavities, cavities
from ._solver import Solver
from ._tiling import Tiling
from ._uncertainty import ParameterValues
from ._within import Bend, with_prior, within_variance

#: The coefficients are still once a sweep moves none by this many sds.
_STILL = 0.15
#: The most sweeps in one renewal.
_SWEEPS = 30
#: The least share of a step that is taken, however the steps swing.
_LEAST_STRIDE = 0.125


class Damping(NamedTuple):
    """The share to take of a step in which all rows move at once, and so may overshoot."""

    stride: float = 1.0
    #: The last whole step.
    moves: Floats | None = None

    def before(self, moves: Floats) -> Damping:
        """For the next step, by Aitken's rule: a step that undoes the last halves the stride."""
        if self.moves is None or not self.moves.any():
            return Damping(self.stride, moves)
        repeated = min(float(moves @ self.moves / (self.moves @ self.moves)), 0.3)
        return Damping(float(np.clip(self.stride / (1 - repeated), _LEAST_STRIDE, 1)), moves)


class Support(NamedTuple):
    """What each row averages g⁻¹(η) over, with the weights of the measurement itself."""

    sites: Sites
    regressors: Floats
    pieces: Pieces | None
    #: The sites with one ball each, which shows how the variance within them changes.
    balls: Sites
    #: Which rows have a link like the log, so that this variance has a prior.
    is_logarithm: Flags
    #: The groups of parts that are one ball each to the covariance, if not each part.
    homes: Indices | None = None

    def observed(self, shares: Floats) -> Sites:
        """The sites of the observations, where the parts have those weights."""
        shape = self.sites.parts(SHAPE)
        if shape.offsets is None:
            return self.sites
        sites = self.sites.with_shape(replace(shape, weights=shares))
        return sites if self.homes is None else sites.merged(self.homes)


@dataclass(frozen=True, eq=False)
class Approximation:
    """The true likelihood of some observations, and how near they have come to it."""

    truth: TrueLikelihood
    #: Whether each response is already a normal reading of η, and needs no cavity.
    is_exact: bool
    #: None if the link can stay outside the mean.
    support: Support | None = None
    #: From the last linearisation: the weight of each of its parts, and how its shifts move.
    shares: Floats | None = None
    bend: Bend | None = None
    #: The tiles that it kriged the parts from.
    tiling: Tiling | None = None
    #: Of the steps in the shifts, and of those in the cavities.
    shift_damping: Damping = field(default_factory=Damping)
    cavity_damping: Damping = field(default_factory=Damping)
    #: The most that the last renewal moved a row or a coefficient, in sds.
    change: float = np.inf

    @property
    def is_final(self) -> bool:
        """Whether there is nothing to renew."""
        return self.is_exact and self.support is None

    def objective(
        self,
        likelihood: Likelihood,
        solver: Solver,
        covariance: Covariance,
        job: Job,
        derivatives: bool,
    ) -> Objective:
        """The objective of the true likelihood, from that of any earlier pseudo-observations."""
        stand_in = self.truth.stand_in(covariance, derivatives)
        if covariance.family or self.bend is not None:
            observations = self.observed(likelihood.observations, covariance, job)
            likelihood = Likelihood(observations, likelihood.is_restricted)
        within = shifts = None
        if self.support is not None:
            within = within_variance(covariance, self.support.balls, job.silent())
            slopes = np.zeros((len(covariance.free), len(within)))
            if derivatives:
                slopes, shifts = self._within_slopes(self.support, covariance, within, job)
        found = likelihood.objective(
            solver, covariance, job, derivatives=derivatives, family=stand_in.slopes, shifts=shifts
        )
        found = found._replace(
            value=found.value + stand_in.correction,
            log_likelihood=found.log_likelihood + stand_in.correction,
        )
        if self.support is None or within is None:
            return found
        rows = self.support.is_logarithm
        return with_prior(found, within[rows], slopes[:, rows])

    def _within_slopes(
        self, support: Support, covariance: Covariance, within: Floats, job: Job
    ) -> tuple[Floats, Floats | None]:
        """By each free parameter, the derivatives of the variance ``within``, and of the shifts."""
        steps = covariance.unconstrained + WIDTH * np.eye(len(covariance.free))
        # A link's power may lie on its upper limit.
        signs = np.where(steps.diagonal() > covariance.limits[1], -1, 1)[:, None]
        moved = [
            covariance.at(values) for values in steps + (signs - 1) * WIDTH * np.eye(len(steps))
        ]
        withins = [
            within if is_own else within_variance(own, support.balls, job.silent())
            for own, is_own in zip(moved, covariance.is_of_family, strict=True)
        ]
        slopes = signs * (np.reshape(withins, (-1, len(within))) - within) / WIDTH
        if self.bend is None:
            return slopes, None
        links = [self.truth.family_at(own).link for own in (covariance, *moved)]
        now, *later = map(self.bend.shifts, links, [within, *withins])
        return slopes, signs * (np.reshape(later, slopes.shape) - now) / WIDTH

    def about(self, cavity: Cavities) -> Approximation:
        """A copy with other cavities."""
        return replace(self, truth=replace(self.truth, cavity=cavity))

    def towards(self, cavity: Cavities) -> Approximation:
        """A copy whose cavities have taken a damped step to these."""
        last = self.truth.cavity
        if last is None:
            return self.about(cavity)
        damping = self.cavity_damping.before((cavity.mean - last.mean) / np.sqrt(cavity.variance))
        moved = (old + damping.stride * (new - old) for old, new in zip(last, cavity, strict=True))
        return replace(self.about(Cavities(*moved)), cavity_damping=damping)

    def observed(
        self, observations: Observations, covariance: Covariance, job: Job
    ) -> Observations:
        """The ``observations``, with readings and shifts at the parameters in ``covariance``."""
        values, errors, _ = self.truth.stand_in(covariance).readings
        shifts = observations.shifts
        if self.support is not None and self.bend is not None:
            within = within_variance(covariance, self.support.balls, job.silent())
            shifts = self.bend.shifts(self.truth.family_at(covariance).link, within)
        return observations.with_values(
            values if shifts is None else values - shifts,
            None if observations.errors is None else errors,
            shifts,
        )

    def renewed(
        self,
        observations: Observations,
        solver: Solver,
        neighbors: int | None,
        estimate: ParameterValues,
        job: Job,
    ) -> tuple[Approximation, Observations]:
        """One round of expectation propagation and of linearisation, about the ``estimate``."""
        observations = self.observed(observations, estimate.covariance, job)
        state = replace(self, change=0.0)
        if not self.is_exact:
            state, observations, estimate = self._propagated(observations, solver, estimate, job)
        if self.support is None:
            return state, observations
        # A row's parts lie among the data, where fewer neighbours serve than on a map.
        predictor = Predictor(
            observations, neighbors, estimate, job, size=neighbors and neighbors + 10
        )
        if not predictor.is_certain and (tiling := predictor.kriging.tiling) is not None:
            # Tiles that followed the weights would change by jumps, and the shifts never settle.
            if self.tiling is None or not self.tiling.metric.is_like(tiling.metric):
                state = replace(state, tiling=tiling)
            predictor.kriging.tiling = state.tiling
        return state.linearised(self.support, predictor, job.silent())

    def _propagated(
        self, observations: Observations, solver: Solver, estimate: ParameterValues, job: Job
    ) -> tuple[Approximation, Observations, ParameterValues]:
        """Renews the cavities and the pseudo-observations until the coefficients keep still.

        While they move, a variance would try to stand in for the intercept, and could diverge.
        """
        state = replace(self, change=0.0)
        for _ in range(_SWEEPS):
            before = observations
            cavity = cavities(before, solver, estimate, job)
            state = state.towards(cavity)
            observations = state.observed(before, estimate.covariance, job)
            mean, variance = cavity.given(observations)
            moves = (mean - cavity.given(before)[0]) / state.cavity_damping.stride
            sds = np.sqrt(np.where(variance > 0, variance, np.inf))
            # Rare events say so little each that no row moves while the intercept still does.
            pull = np.abs((moves / cavity.variance) @ cavity.influence).max(initial=0)
            state = replace(state, change=max(state.change, np.abs(moves / sds).max(), pull))
            if pull < _STILL:
                break
            likelihood = Likelihood(observations, True)
            best = likelihood.objective(solver, estimate.covariance, job, derivatives=False)
            estimate = estimate._replace(coefficients=best.coefficients, factor=best.factor)
        return state, observations, estimate

    def linearised(
        self, support: Support, predictor: Predictor, job: Job
    ) -> tuple[Approximation, Observations]:
        """After one step in the rows' weights, regressors and shifts."""
        before = predictor.observations
        link = self.truth.family_at(predictor.draw.covariance).link
        assert before.shifts is not None, "the link lies inside the mean"
        rows = linearise(predictor, support.sites, support.regressors, support.pieces, link, job)
        # Whole steps in the weights always swing.
        stride = self.shift_damping.stride / 2
        regressors = before.regressors + stride * (rows.regressors - before.regressors)
        shares = support.sites.parts(SHAPE).shares if self.shares is None else self.shares
        shares = shares + stride * (rows.sites.parts(SHAPE).shares - shares)
        sites = support.observed(shares)
        mean, variance = rows.eta
        several = np.flatnonzero(np.isnan(mean))
        mean[several], variance[several] = predictor.kriged(
            sites[several], regressors[several], job
        )
        zeros = np.zeros(len(mean))
        steps = (
            matched(link, rows.mean, rows.slope, mean, zeros, variance)[0] - mean - before.shifts
        )
        # A row that says little, such as an empty one among others, may have any shift.
        errors = zeros if before.errors is None else before.errors
        moves = steps / np.sqrt(rows.point_variance + errors)
        damping = self.shift_damping.before(moves)
        shifts = before.shifts + damping.stride * steps
        renewed = replace(
            before,
            sites=sites,
            regressors=regressors,
            values=before.on_link_scale - shifts,
            shifts=shifts,
            prior=_shifted_prior(before, shifts),
        )
        within = within_variance(predictor.draw.covariance, support.balls, job)
        unknown = np.clip(rows.point_variance - variance, 0, within) / np.where(
            within > 0, within, 1
        )
        bend = Bend(mean, unknown)
        state = replace(
            self,
            shares=shares,
            bend=bend._replace(rest=shifts - bend.shifts(link, within)),
            shift_damping=damping,
            change=max(self.change, float(np.abs(moves).max())),
        )
        return state, renewed


def _shifted_prior(observations: Observations, shifts: Floats) -> Floats | None:
    """The coefficients' prior under new ``shifts``, so that it stays one on the rows' means.

    Otherwise a larger variance would raise the shifts, and then be needed to offset them.
    """
    if observations.prior is None or observations.shifts is None:
        return observations.prior
    rise = np.full(len(shifts), np.mean(shifts - observations.shifts))
    fixed = slice(len(observations.penalised), None)
    along = np.linalg.lstsq(observations.columns[:, fixed], rise, None)[0]
    prior = observations.prior.copy()
    prior[:, -1] -= prior[:, :-1] @ observations.basis[:, fixed] @ along
    return prior
