"""The Gaussian model that stands in for the true one, renewed as a search learns the parameters."""

from __future__ import annotations

from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from .._base import Floats, Indices, Job
from ..covariance import SHAPE, Parameter, Sites
from ..families import Family
from ._dispersion import FamilyParameters, at_rows
from ._likelihood import Likelihood
from ._linearisation import Members, Pieces, linearise, matched
from ._observations import Observations
from ._predictor import Predictor
from ._propagation import Cavities, cavities, sweep
from ._solver import Solver
from ._uncertainty import ParameterValues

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

    responses: Floats
    family: Family
    #: One group for all sources or one for each, if the family has parameters.
    parameters: tuple[FamilyParameters, ...] = ()
    #: None if the link can stay outside the mean.
    support: Support | None = None
    #: From the last linearisation: the weight of each of its parts, and the posterior there.
    shares: Floats | None = None
    members: Members | None = None
    #: How it moved the shifts, and the share of the next step to take.
    moves: Floats | None = None
    stride: float = _STRIDE
    #: The most that the last renewal moved a row, a coefficient or a parameter, in sds.
    change: float = np.inf
    #: The true log-likelihood, less that of the observations before the last renewal.
    correction: float = 0.0

    @property
    def nugget(self) -> Parameter | None:
        """The part of the family's estimated nugget that a field could stand in for.

        A gamma effect is like a field's lognormal one only while its variance is well below 1.
        """
        groups = [group for group in self.parameters if "nugget" in group.standard_errors]
        if not groups:
            return None
        least = min((group.parameters["nugget"] for group in groups), key=attrgetter("value"))
        return replace(least, value=least.value / (1 + least.value) ** 2)

    def renewed(
        self,
        observations: Observations,
        solver: Solver,
        neighbors: int | None,
        estimate: ParameterValues,
        job: Job,
    ) -> tuple[Approximation, Observations]:
        """One round of expectation propagation and of linearisation, about the ``estimate``."""
        state = replace(self, change=0.0)
        if not self.family.is_exact(self.responses).all():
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
        """Steps the family's parameters, then sweeps until the coefficients keep still.

        While they move, a variance would try to stand in for the intercept, and could diverge.
        """
        rows = np.flatnonzero(~self.family.is_exact(self.responses))
        cavity = cavities(observations, solver, estimate, job)
        # The first cavities come from each response alone, and say little of a dispersion.
        is_first = np.isinf(self.change)
        state = replace(self, change=0.0) if is_first else self._stepped(observations, cavity)
        for _ in range(_SWEEPS):
            found = sweep(state.family, self.responses, observations, cavity, rows)
            observations = found.observations
            change = max(state.change, found.change, found.pull)
            state = replace(state, change=change, correction=found.correction)
            if found.pull < _STILL:
                break
            likelihood = Likelihood(observations, True)
            best = likelihood.objective(solver, estimate.covariance, job, derivatives=False)
            estimate = estimate._replace(coefficients=best.coefficients, factor=best.factor)
            cavity = cavities(observations, solver, estimate, job)
        return state, observations, estimate

    def _stepped(self, observations: Observations, cavity: Cavities) -> Approximation:
        """After one step in the family's parameters."""
        sources = observations.sites.sources
        groups, change = [], 0.0
        for number, group in enumerate(self.parameters):
            own = np.flatnonzero(sources % len(self.parameters) == number)
            moved, step = group.stepped(self.family[own], self.responses[own], cavity.at(own))
            groups.append(moved)
            change = max(change, step)
        family = replace(self.family, parameters=at_rows(groups, sources))
        return replace(self, family=family, parameters=tuple(groups), change=change)

    def linearised(
        self, support: Support, predictor: Predictor, job: Job
    ) -> tuple[Approximation, Observations]:
        """After one step in the rows' weights, regressors and shifts."""
        before = predictor.observations
        link = self.family.link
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
    along = np.linalg.lstsq(observations.regressors @ observations.basis, rise, None)[0]
    prior = observations.prior.copy()
    prior[:, -1] -= prior[:, :-1] @ observations.basis @ along
    return prior
