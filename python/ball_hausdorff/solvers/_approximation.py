"""The Gaussian model that stands in for the true one, renewed as a search learns the parameters."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._base import Floats, Indices, Job
from ..covariance import SHAPE, Covariance, Sites
from ._family import TrueLikelihood
from ._likelihood import Likelihood, Objective
from ._linearisation import Members, Pieces, linearise, matched
from ._observations import Observations
from ._predictor import Predictor
from ._propagation import cavities
from ._solver import Solver
from ._uncertainty import ParameterValues
from ._within import with_prior

#: The coefficients are still once a sweep moves none by this many sds.
_STILL = 0.15
#: The most sweeps in one renewal.
_SWEEPS = 30
#: The longest share of a step in the weights that is taken. Whole steps swing back and forth.
_STRIDE = 0.5


class Support(NamedTuple):
    """What each row averages g⁻¹(η) over, with the weights of the measurement itself."""

    sites: Sites
    regressors: Floats
    pieces: Pieces | None
    #: The sites under a log or logit link, whose variance within has a prior.
    logarithmic: Sites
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
    #: From the last linearisation: the weight of each of its parts, and the posterior there.
    shares: Floats | None = None
    members: Members | None = None
    #: How it moved the shifts, and the share of the next step to take.
    moves: Floats | None = None
    stride: float = _STRIDE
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
        if covariance.family:
            observations = self.observed(likelihood.observations, covariance)
            likelihood = Likelihood(observations, likelihood.is_restricted)
        found = likelihood.objective(
            solver, covariance, job, derivatives=derivatives, family=stand_in.slopes
        )
        found = found._replace(
            value=found.value + stand_in.correction,
            log_likelihood=found.log_likelihood + stand_in.correction,
        )
        if self.support is None:
            return found
        return with_prior(found, covariance, self.support.logarithmic, job.silent())

    def observed(self, observations: Observations, covariance: Covariance) -> Observations:
        """The ``observations``, with the readings at the family's parameters in ``covariance``."""
        values, errors, _ = self.truth.stand_in(covariance).readings
        if observations.shifts is not None:
            values = values - observations.shifts
        return observations.with_values(values, None if observations.errors is None else errors)

    def renewed(
        self,
        observations: Observations,
        solver: Solver,
        neighbors: int | None,
        estimate: ParameterValues,
        job: Job,
    ) -> tuple[Approximation, Observations]:
        """One round of expectation propagation and of linearisation, about the ``estimate``."""
        observations = self.observed(observations, estimate.covariance)
        state = replace(self, change=0.0)
        if not self.is_exact:
            state, observations, estimate = self._propagated(observations, solver, estimate, job)
        if self.support is None:
            return state, observations
        # A row's parts lie among the data, where fewer neighbours serve than on a map.
        predictor = Predictor(
            observations, neighbors, estimate, job, size=neighbors and neighbors + 10
        )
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
            state = replace(state, truth=replace(self.truth, cavity=cavity))
            observations = state.observed(before, estimate.covariance)
            mean, variance = cavity.given(observations)
            moves = mean - cavity.given(before)[0]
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
        regressors = before.regressors + self.stride * (rows.regressors - before.regressors)
        shares = support.sites.parts(SHAPE).shares if self.shares is None else self.shares
        shares = shares + self.stride * (rows.sites.parts(SHAPE).shares - shares)
        sites = support.observed(shares)
        mean, variance, _ = predictor.moments(sites, regressors, job)
        shifts = matched(link, rows, mean, np.zeros(len(mean)), variance)[0] - mean
        moves = (shifts - before.shifts) / np.sqrt(rows.point_variance)
        is_swinging = self.moves is not None and moves @ self.moves < -(self.moves @ self.moves) / 2
        renewed = replace(
            before,
            sites=sites,
            regressors=regressors,
            values=before.on_link_scale - shifts,
            shifts=shifts,
            prior=_shifted_prior(before, shifts),
        )
        state = replace(
            self,
            shares=shares,
            members=rows.members,
            moves=moves,
            stride=self.stride / 2 if is_swinging else min(1.2 * self.stride, _STRIDE),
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
    along = np.linalg.lstsq(observations.columns, rise, None)[0]
    prior = observations.prior.copy()
    prior[:, -1] -= prior[:, :-1] @ observations.basis @ along
    return prior
