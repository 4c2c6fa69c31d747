"""Prediction and conditional simulation, for one value of the parameters."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from .._base import Floats, Indices, Job
from ..covariance import SHAPE, Covariance, Sites
from ._choice import require_draws, solver_for
from ._dense import Dense
from ._observations import Observations
from ._solver import KrigingSystem, Solver
from ._uncertainty import ParameterUncertainty, ParameterValues
from ._vecchia import BATCH, Vecchia

#: The effect of the parameters' uncertainty is a ratio, which so many neighbours give well
#: enough. Up to so many sites it is exact. Several sources need more of both.
_FEW, _FEW_MIXED = (12, 40), (16, 250)

#: Turns the latent mean and variance of some rows into those of what is wanted there.
Outcome = Callable[[Covariance, Indices, Floats, Floats], tuple[Floats, Floats]]


class Predictor:
    """Universal kriging, with variances widened by any ``doubt`` about the covariance."""

    def __init__(
        self,
        observations: Observations,
        neighbors: int | None,
        draw: ParameterValues,
        job: Job,
        uncertainty: ParameterUncertainty | None = None,
    ) -> None:
        self.observations, self.draw, self.uncertainty = observations, draw, uncertainty
        # With nothing to vary there is no matrix to invert.
        self.is_certain = not any(draw.covariance.loadings(t).any() for t in draw.covariance.terms)
        if self.is_certain:
            return
        sites, residuals = (
            observations.distinct,
            observations.values - observations.regressors @ draw.coefficients,
        )
        columns = np.column_stack([observations.regressors, residuals])
        self.solver = solver_for(sites, neighbors, draw.covariance, job)
        self.system = observations.pooled(draw.covariance, columns).system
        if uncertainty is not None:
            self.systems = [
                observations.pooled(other.covariance, columns).system for other in uncertainty.draws
            ]
            simple, (width, exact) = sites.merged(), _FEW_MIXED if np.ptp(sites.sources) else _FEW
            self.quick: Solver = Dense(simple)
            if len(sites) > exact:
                is_made = simple is sites and isinstance(self.solver, Vecchia)
                local = self.solver if is_made else solver_for(simple, 1, draw.covariance, job)
                assert isinstance(local, Vecchia)
                self.quick = Vecchia(local.near, 1, width)

    def moments(
        self, targets: Sites, regressors: Floats, job: Job, outcome: Outcome | None = None
    ) -> tuple[Floats, Floats, Floats]:
        """The mean, the variance, and the factor in that which is due to the doubt.

        They are of the ``outcome``. By default that has a reading's noise unless the targets
        are latent.
        """
        if outcome is None:
            outcome = _with_noise(targets)
        mean, variance, inflation = (
            regressors @ self.draw.coefficients,
            np.zeros(len(targets)),
            np.ones(len(targets)),
        )
        for rows in () if self.is_certain else self._batches(targets, job):
            some, own = targets[rows], regressors[rows]
            found = self._moments(self.solver, [self.system], [self.draw], some, own, job)
            mean[rows], variance[rows] = outcome(self.draw.covariance, rows, *next(found))
            if self.uncertainty is not None:
                some, draws = some.merged(), self.uncertainty.draws
                found = self._moments(self.quick, self.systems, draws, some, own, job)
                each = [outcome(d.covariance, rows, *f) for d, f in zip(draws, found, strict=True)]
                inflation[rows] = self.uncertainty.inflation(*np.swapaxes(each, 0, 1))
            job.advance(len(rows))
        return mean, variance * inflation, inflation

    def errors(
        self, targets: Sites, regressors: Floats, draws: int, rng: np.random.Generator, job: Job
    ) -> Floats:
        """Joint draws of the error of prediction, a column each, from a simulated world.

        They take the covariance as known, and have a reading's noise unless the targets are latent.
        """
        require_draws(draws, len(targets.parts(SHAPE).radii))
        if self.is_certain or not len(targets):
            return np.zeros((len(targets), draws))
        covariance, system, job = self.draw.covariance, self.system, job.silent()
        used, seen, errors = self.solver.draw(covariance, targets, draws, rng, job)
        shifts = self.draw.factor @ rng.standard_normal((self.draw.factor.shape[1], draws))
        seen += rng.standard_normal(seen.shape) * np.sqrt(system.noise[used, None])
        require_draws(draws, len(system.noise))
        world = np.zeros((len(system.noise), draws))
        world[used] = seen + system.columns[used, :-1] @ shifts
        errors += regressors @ shifts
        for rows in self._batches(targets, job):
            errors[rows] -= self.solver.condition(
                [replace(system, columns=world)], targets[rows], job
            )[0].columns
        if not targets.is_latent:
            errors += (
                rng.standard_normal(errors.shape)
                * np.sqrt(sum(covariance.noise()))[targets.sources, None]
            )
        return errors

    def _moments(
        self,
        solver: Solver,
        systems: Sequence[KrigingSystem],
        draws: Sequence[ParameterValues],
        targets: Sites,
        regressors: Floats,
        job: Job,
    ) -> Iterator[tuple[Floats, Floats]]:
        for draw, (columns, left) in zip(
            draws, solver.condition(systems, targets, job), strict=True
        ):
            unexplained = regressors - columns[:, :-1]
            mean = regressors @ self.draw.coefficients + columns[:, -1]
            mean += unexplained @ (draw.coefficients - self.draw.coefficients)
            yield mean, left + ((unexplained @ draw.factor) ** 2).sum(axis=1)

    def _batches(self, targets: Sites, job: Job) -> Iterator[Indices]:
        """Rows to predict together. Points go apart, so that no result depends on its company."""
        is_point = (targets.balls.radii == 0) & self.solver.sites.is_points
        size = max(1, BATCH // max(self.solver.width, self.system.columns.shape[1] * 4))
        counts = targets.parts(SHAPE).counts
        order = self.solver.arranged(targets, job)
        for rows in (order[own[order]] for own in (is_point, ~is_point)):
            starts = np.flatnonzero(np.diff(np.cumsum(counts[rows]) // size, prepend=-1))
            yield from (rows[a:b] for a, b in pairwise([*starts, len(rows)]))


def _with_noise(targets: Sites) -> Outcome:
    def outcome(
        covariance: Covariance, rows: Indices, mean: Floats, variance: Floats
    ) -> tuple[Floats, Floats]:
        noise = 0 if targets.is_latent else np.add(*covariance.noise())[targets.sources[rows]]
        return mean, variance + noise

    return outcome
