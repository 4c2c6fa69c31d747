"""Prediction and conditional simulation, for one value of the parameters."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .._base import Floats, Indices, Job
from ..covariance import SHAPE, Sites
from ._choice import AUTO_NEIGHBORS, require_draws
from ._dense import exact_draws, require_dense
from ._kriging import Kriging
from ._observations import Observations
from ._uncertainty import ParameterUncertainty, ParameterValues
from ._universal import Universal, noise_of
from ._vecchia import BATCH, local_draws
from ._widening import Widening

#: A tile's neighbours beyond a fit's. They serve many targets, and are factorised only once.
_EXTRA_NEIGHBORS = 82
#: Draws on up to this many sites and targets are exact.
EXACT_DRAWS = 2000
#: The most neighbours of a row in draws on more.
_DRAW_NEIGHBORS = 100


class Predictor:
    """Universal kriging, with variances widened by any ``uncertainty`` of the covariance.

    Without ``neighbors``, both predictions and draws are exact. A ``size`` sets the neighbours of
    a tile, whatever the fit's, for a rougher and quicker prediction.
    """

    def __init__(
        self,
        observations: Observations,
        neighbors: int | None,
        draw: ParameterValues,
        job: Job,
        uncertainty: ParameterUncertainty | None = None,
        size: int | None = None,
    ) -> None:
        self.observations = observations
        self.neighbors = neighbors
        self.draw = draw
        self.uncertainty = uncertainty
        covariance = draw.covariance
        # With nothing to vary there is no matrix to invert.
        self.is_certain = not any(covariance.loadings(term).any() for term in covariance.terms)
        if self.is_certain:
            return
        is_rough = size is not None
        if size is None and neighbors is not None:
            size = neighbors + _EXTRA_NEIGHBORS
        self.kriging = Kriging(observations.distinct, covariance, size, job, is_rough)
        self._universal = Universal(self.kriging, observations, [draw])
        self._widening = None if uncertainty is None else Widening(observations, uncertainty, job)

    def moments(
        self, targets: Sites, regressors: Floats, job: Job
    ) -> tuple[Floats, Floats, Floats]:
        """The mean, the variance, and the factor in it that the parameters' uncertainty adds.

        The variance has a reading's noise unless the targets are latent.
        """
        mean, variance = self.kriged(targets, regressors, job)
        inflation = self.inflation(targets, regressors, variance, job)
        return mean, variance * inflation, inflation

    def kriged(self, targets: Sites, regressors: Floats, job: Job) -> tuple[Floats, Floats]:
        """The mean and the variance, with the covariance taken as known."""
        mean, variance = np.zeros((2, len(targets)))
        if self.is_certain:
            return regressors @ self.draw.coefficients, variance
        for rows in self._batches(targets, regressors.shape[1], job):
            some = targets[rows]
            mean[rows], variance[rows] = self._universal.moments(some, regressors[rows], job)[0]
            job.advance(len(some))
        return mean, variance

    def inflation(self, targets: Sites, regressors: Floats, variance: Floats, job: Job) -> Floats:
        """The factor that the parameters' uncertainty adds to a :meth:`kriged` ``variance``."""
        if self.is_certain or self._widening is None or not len(targets):
            return np.ones(len(targets))
        return self._widening.of(targets, regressors, variance, job)

    def errors(
        self, targets: Sites, regressors: Floats, draws: int, rng: np.random.Generator, job: Job
    ) -> Floats:
        """Joint draws of the error of prediction, a column each, from a simulated world.

        They take the covariance as known, and have a reading's noise unless the targets are latent.
        """
        require_draws(draws, len(targets))
        if self.is_certain or not len(targets):
            return np.zeros((len(targets), draws))
        job = job.silent()
        (system,) = self._universal.systems
        used = self.kriging.used(targets, job)
        seen, errors = self._unconditional(self.kriging.sites[used], targets, draws, rng, job)
        shifts = self.draw.factor @ rng.standard_normal((self.draw.factor.shape[1], draws))
        seen += rng.standard_normal(seen.shape) * np.sqrt(system.noise[used, None])
        require_draws(draws, len(system.noise))
        world = replace(system, columns=np.zeros((len(system.noise), draws)))
        world.columns[used] = seen + system.columns[used, :-1] @ shifts
        errors += regressors @ shifts
        for rows in self._batches(targets, draws, job):
            errors[rows] -= self.kriging.krige([world], targets[rows], job)[0].columns
        if not targets.is_latent:
            sds = np.sqrt(noise_of(system.covariance, targets))
            errors += rng.standard_normal(errors.shape) * sds[:, None]
        return errors

    def _unconditional(
        self, sites: Sites, targets: Sites, draws: int, rng: np.random.Generator, job: Job
    ) -> list[Floats]:
        """Joint draws of the terms at some ``sites`` and at the ``targets``."""
        covariance = self.draw.covariance
        rows = len(sites) + len(targets)
        if self.neighbors is None or rows <= EXACT_DRAWS:
            require_dense(rows, 3, "simulate fewer rows at a time, or fit with neighbors='auto'")
            return exact_draws(covariance, [sites, targets], draws, rng, job)
        count = min(max(self.neighbors, AUTO_NEIGHBORS), _DRAW_NEIGHBORS)
        require_draws(draws, int(targets.parts(SHAPE).counts @ self.kriging.periods(targets)))
        parts, means = self.kriging.cut(targets).split()
        seen, unseen = local_draws(covariance, [sites, parts], count, draws, rng, job)
        return [seen, means @ unseen]

    def _batches(self, targets: Sites, columns: int, job: Job) -> Iterator[Indices | slice]:
        """Rows to predict together. Points go apart, since kernels take another form for them."""
        size = max(1, BATCH // max(columns, 16))
        is_point = (targets.balls.radii == 0) & self.kriging.sites.is_points
        counts = self.kriging.part_counts(targets, job.silent())
        if 0 < counts.sum() <= size and is_point.all() == is_point.any():
            yield slice(None)
            return
        order = np.arange(len(targets))
        if self.kriging.tiling is not None:
            # Each tile is then factorised in few batches.
            order = self.kriging.tiling.homes(targets, job.silent()).argsort(kind="stable")
        for rows in (order[is_point[order]], order[~is_point[order]]):
            starts = np.flatnonzero(np.diff(np.cumsum(counts[rows]) // size, prepend=-1))
            yield from np.split(rows, starts)[1:]
