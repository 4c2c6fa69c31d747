"""The Gaussian model that stands in for the true one, renewed as a search learns the parameters."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._base import Floats, Job
from ..covariance import SHAPE, Sites
from ..families import Family
from ._dispersion import FamilyParameters, at_rows
from ._linearisation import Pieces, linearise, matched
from ._observations import Observations
from ._predictor import Predictor
from ._propagation import cavities, sweep
from ._solver import Solver
from ._uncertainty import ParameterValues


class Support(NamedTuple):
    """What each row averages g⁻¹(η) over, with the weights of the measurement itself."""

    sites: Sites
    regressors: Floats
    pieces: Pieces | None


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
        state, values, errors = self._propagated(observations, solver, estimate, job)
        if self.support is None:
            return state, observations.with_values(values, errors)
        # A row's parts lie among the data, where fewer neighbours serve than on a map.
        predictor = Predictor(observations, neighbors and neighbors // 4 + 1, estimate, job)
        sites, regressors, shifts, change = self._linearised(self.support, predictor, job)
        renewed = replace(
            observations,
            sites=sites,
            regressors=regressors,
            values=values - shifts,
            errors=errors,
            shifts=shifts,
        )
        return replace(state, change=max(state.change, change)), renewed

    def _propagated(
        self, observations: Observations, solver: Solver, estimate: ParameterValues, job: Job
    ) -> tuple[Approximation, Floats, Floats | None]:
        """The next state, and the pseudo-observations on the link's scale with their variances."""
        values = observations.on_link_scale.copy()
        rows = np.flatnonzero(~self.family.is_exact(self.responses))
        if observations.errors is None or not len(rows):
            return replace(self, change=0.0), values, observations.errors
        errors = observations.errors.copy()
        sources = observations.sites.sources
        cavity = cavities(observations, solver, estimate, job)
        groups, change = [], 0.0
        for number, group in enumerate(self.parameters):
            own = np.flatnonzero(sources % len(self.parameters) == number)
            group, step = group.stepped(self.family[own], self.responses[own], cavity.at(own))
            groups.append(group)
            change = max(change, step)
        family = replace(self.family, parameters=at_rows(groups, sources))
        found = sweep(
            family[rows], self.responses[rows], cavity.at(rows), values[rows], errors[rows]
        )
        values[rows] = found.values
        errors[rows] = found.errors
        state = replace(
            self,
            family=family,
            parameters=tuple(groups),
            change=max(change, found.change),
            correction=found.correction,
        )
        return state, values, errors

    def _linearised(
        self, support: Support, predictor: Predictor, job: Job
    ) -> tuple[Sites, Floats, Floats, float]:
        """The rows' new sites, regressors and shifts, and the most that a shift moved, in sds."""
        before, link = predictor.observations, self.family.link
        rows = linearise(predictor, *support, link, job.silent())
        # Whole steps in the weights can swing back and forth for ever.
        regressors = (before.regressors + rows.regressors) / 2
        sites, shape = before.sites, before.sites.parts(SHAPE)
        if shape.offsets is not None:
            weights = (shape.shares + rows.sites.parts(SHAPE).shares) / 2
            sites = sites.with_shape(replace(shape, weights=weights))
        mean, variance, _ = predictor.moments(sites, regressors, job.silent())
        shifts = matched(link, rows, mean, np.zeros(len(mean)), variance)[0] - mean
        moves = shifts - (before.on_link_scale - before.values)
        return sites, regressors, shifts, float(np.abs(moves / np.sqrt(rows.point_variance)).max())
