"""The Gaussian model that stands in for the true one, renewed as a search learns the parameters."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._base import Floats, Job
from ..covariance import SHAPE, Sites
from ..families import Family
from ._dispersion import FamilyParameters, at_rows
from ._likelihood import Likelihood
from ._linearisation import Pieces, linearise, linearise_trend, matched
from ._observations import Observations
from ._predictor import Predictor
from ._propagation import Cavities, cavities, sweep
from ._solver import Solver
from ._uncertainty import ParameterValues

#: The coefficients are still once a sweep moves none by this many sds, or after so many sweeps.
_STILL, _SWEEPS = 0.15, 30


class Support(NamedTuple):
    """What each row averages g⁻¹(η) over, with the weights of the measurement itself."""

    sites: Sites
    regressors: Floats
    pieces: Pieces | None
    #: Whether the link lies inside the mean for the pieces' covariates alone.
    is_trend: bool = False


@dataclass(frozen=True, eq=False)
class Approximation:
    """The true likelihood of some observations, and how near they have come to it."""

    responses: Floats
    family: Family
    #: One group for all sources or one for each, if the family has parameters.
    parameters: tuple[FamilyParameters, ...] = ()
    #: None if the link can stay outside the mean.
    support: Support | None = None
    #: The most that the last renewal moved a row, a coefficient or a parameter, in sds.
    change: float = np.inf
    #: The true log-likelihood, less that of the observations before the last renewal.
    correction: float = 0.0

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
        predictor = Predictor(observations, neighbors and neighbors // 4 + 1, estimate, job)
        sites, regressors, shifts, change = self._linearised(self.support, predictor, job)
        renewed = replace(
            observations,
            sites=sites,
            regressors=regressors,
            values=observations.on_link_scale - shifts,
            shifts=shifts,
        )
        return replace(state, change=max(state.change, change)), renewed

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

    def _linearised(
        self, support: Support, predictor: Predictor, job: Job
    ) -> tuple[Sites, Floats, Floats, float]:
        """The rows' new sites, regressors and shifts, and the most that a shift moved, in sds."""
        before, link = predictor.observations, self.family.link
        if support.is_trend and support.pieces is not None:
            rows = linearise_trend(predictor, support.sites, support.pieces, link, job.silent())
        else:
            rows = linearise(predictor, *support[:3], link, job.silent())
        # Whole steps in the weights can swing back and forth for ever.
        regressors = (before.regressors + rows.regressors) / 2
        sites, shape = before.sites, before.sites.parts(SHAPE)
        if shape.offsets is not None:
            weights = (shape.shares + rows.sites.parts(SHAPE).shares) / 2
            sites = sites.with_shape(replace(shape, weights=weights))
        mean, variance, _ = predictor.moments(sites, regressors, job.silent())
        if support.is_trend:
            shifts = link.forward(rows.mean) - mean
            return (
                sites,
                regressors,
                shifts,
                float(np.abs(before.values + shifts - before.on_link_scale).max()),
            )
        shifts = matched(link, rows, mean, np.zeros(len(mean)), variance)[0] - mean
        moves = shifts - (before.on_link_scale - before.values)
        return sites, regressors, shifts, float(np.abs(moves / np.sqrt(rows.point_variance)).max())
