"""A model with its estimates, and the distribution that it gives any rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import geopandas as gpd
import numpy as np
import pandas as pd

from .._base import (
    Codes,
    Flags,
    Floats,
    Indices,
    Job,
    blas_for,
    cached_property,
    fraction,
    positive,
    running,
    warn,
)
from ..covariance import Covariance, Resolution, Sites, lifted
from ..families import LINKS, Family, Log, link_by_source
from ..solvers import LeftOut, Predictor, Solution, left_out
from . import _surveys
from ._estimation import sites_of, solve
from ._model import Model, TrainingData
from ._normals import Normals, noise_shares, noisy_extents, normals
from ._predictive import Predictive
from ._responses import Responses
from ._risk import default_reference, risks
from ._rows import Rows, labelled, table

#: The numbers of the draws of the parameters, where there is only the estimate.
ONLY_DRAW = np.zeros(1, np.intp)


class ConvergenceWarning(UserWarning):
    """A fit or a sampler stopped before its results could be trusted."""


def unconverged(model: Model, solution: Solution) -> str:
    """Says that a search did not converge, and what may help."""
    remedy = "hold a parameter fixed, or try another transform or family"
    if solution.iterations >= model.max_iterations:
        remedy = "raise max_iterations, or hold a parameter fixed"
    return f"did not converge in {solution.iterations} iterations; {remedy}"


class Fitted:
    """A model, its observations, and its estimates. A posterior sample adds draws of those."""

    #: What a warning calls it.
    noun: ClassVar[str] = "fit"

    def __init__(
        self,
        model: Model,
        training: TrainingData,
        solution: Solution,
        frame: gpd.GeoSeries | None = None,
        ceilings: Mapping[int, float] | None = None,
    ) -> None:
        self.model = model
        self.sources = training.design.sources
        # With weights, the parts are all that tells where the quantity sits within a row.
        parts = None if model.weights is None else training.rows.parts
        rows = replace(training.rows, shapes=None, parts=parts, pieces=None)
        self.training = replace(training, rows=rows)
        self.solution = solution
        #: The table's geometries. None where the balls' centres will do, and in older files.
        self.frame = frame
        #: By a source's number, the highest value to predict for it. Only older files have any.
        self.ceilings = dict(ceilings or {})

    @classmethod
    def to(
        cls,
        training: TrainingData,
        model: Model,
        job: Job,
        frame: gpd.GeoSeries | None = None,
        is_strict: bool = True,
    ) -> Fitted:
        """Fits the model. Unless it ``is_strict``, some effects may have no rows to show them."""
        with blas_for(len(training.rows) if model.neighbors is None else 0):
            training = training.with_effects()
            solution = solve(model, training, job, is_strict)
        if not solution.converged:
            warn(
                f"the fit of {model.response!r} {unconverged(model, solution)}", ConvergenceWarning
            )
        return cls(model, training, solution, frame)

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if not k.startswith("_")}

    def predictors(self, draws: Indices, job: Job) -> Iterator[Predictor]:
        """A predictor for each of the numbered draws of the parameters."""
        if "_predictor" not in vars(self):
            found = self.solution
            neighbors = self.model.prediction_neighbors(found.neighbors, len(found.observations))
            tile = self.model.settings.tile
            made = Predictor(
                found.observations, neighbors, found.estimate, job, found.uncertainty, tile
            )
            # Of threads that start together, all keep the first. A lock could hang a forked child.
            vars(self).setdefault("_predictor", made)
        yield vars(self)["_predictor"]

    def parameters(self, draw: int) -> Covariance:
        """The parameters of the covariance and of the family, in the numbered draw."""
        return self.solution.estimate.covariance

    def left_out(self, predictor: Predictor, job: Job) -> LeftOut:
        """What the other rows say of each observed row, under one of the :meth:`predictors`."""
        kept = vars(self).get("_left_out")
        if kept is None or kept[0] is not predictor:
            self._left_out = kept = predictor, left_out(predictor, self.solution.neighbors, job)
        return kept[1]

    def rates(self, level: float, limit: float, job: Job) -> dict[str, Floats]:
        """The columns of each observed row's rate, with its chance of passing ``limit``."""
        rows = self.training.rows
        assert rows.values is not None, "the rows were observed"
        known = self.left_out(next(self.predictors(ONLY_DRAW, job)), job)
        family = self.model.family_of(rows, self.sources, self.parameters(0))
        return risks(family, rows.values, known, level, limit)

    def family(self, rows: Rows, draw: int = 0) -> Family:
        """The distribution of a response at each of the ``rows``, in the numbered draw."""
        family = self.model.family_of(rows, self.sources, self.parameters(draw))
        if self.ceilings:
            links = dict(enumerate(LINKS[name] for name in self.model.links(self.sources)))
            links |= {source: Log(ceiling) for source, ceiling in self.ceilings.items()}
            family = replace(family, link=link_by_source(list(links.values()), rows.sources))
        name = family.dispersion_name
        if name is None or name not in family.parameters:
            return family
        shrunk = family.parameters[name] * np.maximum(self._noise_shares(rows), 1e-9)
        return replace(family, parameters={**family.parameters, name: shrunk})

    def predictive(self, rows: Rows, is_latent: bool, draws: Indices, job: Job) -> Predictive:
        """The mixture over ``draws`` of the distribution at each of the ``rows``."""
        if self.training.effects is not None:
            rows = self.training.effects.applied(rows)
        sites = self._sites(rows, job)
        each = [self._normals(p, rows, sites, is_latent, job) for p in self.predictors(draws, job)]
        means = np.array([own.mean for own in each])
        variances = np.array([own.variance for own in each])
        return self.distribution(rows, means, variances, is_latent, draws)

    def distribution(
        self, rows: Rows, means: Floats, variances: Floats, is_latent: bool, draws: Indices
    ) -> Predictive:
        """That at the ``rows``, where η is normal in each of the numbered ``draws``."""
        family = self.family(rows)
        if is_latent or not family.adds_noise:
            return Predictive(family.link, means, variances)
        if family.is_normal and family.link.is_identity:
            return Predictive(family.link, means, variances + family.variance(means))
        families = [self.family(rows, draw) for draw in draws]
        return Responses(family.link, means, variances, families, rows.sources)

    def simulated(
        self, rows: Rows, is_latent: bool, draws: Indices, rng: np.random.Generator, job: Job
    ) -> Floats:
        """Joint values at the ``rows``, once under each entry of ``draws``."""
        values, distinct = np.empty((len(draws), len(rows))), np.unique(draws)
        levels = {}
        if (effects := self.training.effects) is not None:
            levels = dict(effects.new_levels(rows))
            rows = effects.applied(rows)
        sites = self._sites(rows, job)
        for draw, predictor in zip(distinct, self.predictors(distinct, job), strict=True):
            own = np.flatnonzero(draws == draw)
            found = self._normals(predictor, rows, sites, is_latent, job)
            eta = found.draws(predictor, len(own), levels, rng, job)
            family = self.family(rows, draw)
            is_exact = is_latent or not family.adds_noise
            values[own] = family.link.inverse(eta) if is_exact else family.draw(eta, rng)
        return values

    def risk_table(self, level: float, reference: float | None, above: float) -> gpd.GeoDataFrame:
        """The result of ``relative_risk``."""
        if self.frame is None or not self.model.family_class.is_rate:
            raise ValueError("a relative risk needs counts, as under family='poisson'; use predict")
        level, rows = fraction("level", level), self.training.rows
        if reference is None:
            reference, choices = default_reference(self.model, rows)
            if reference is None:
                raise ValueError(f"say what the risks are relative to: pass {choices}")
        reference = positive("reference", reference)
        with self.running("relative risk", len(rows), None, None) as job:
            rates = self.rates(level, reference * positive("above", above), job)
        risks: dict[str, Any] = {
            name: v if name == "exceedance" else v / reference for name, v in rates.items()
        }
        # Under the usual name, it could not be joined to the table that it came from.
        found = table(self.frame.copy(), rows.positions, risks).rename_geometry("risk_geometry")
        return labelled(found, "relative risk", above)

    @contextmanager
    def running(
        self, label: str, total: int, workers: int | None, progress: bool | None
    ) -> Iterator[Job]:
        """The job for some work with the estimates, which warns if they did not converge."""
        if not self.solution.converged:
            warn(f"this {self.noun} did not converge", ConvergenceWarning)
        rows = len(self.training.rows) if self.model.neighbors is None else 0
        with blas_for(rows), running(label, total, workers, progress) as job:
            yield job

    def warn_of_negatives(self, sources: Codes, means: Floats) -> None:
        """Warns if some of the ``means`` are negative, though their source never is."""
        if self._skewed_amounts[sources[means < 0]].any():
            warn(
                f"{self.model.response!r} is skewed and never negative, but some predictions are; "
                "fit it with transform='auto', or if it holds counts with family='poisson'",
                UserWarning,
            )

    def _sites(self, rows: Rows, job: Job) -> Sites:
        """Those of some targets, with the weights of any observed twins."""
        cut = partial(sites_of, self.model, resolution=self.resolution, is_observed=False, job=job)
        parts = self.training.rows.parts
        if parts is None or rows.twins is None or (rows.twins < 0).all():
            return cut(rows)
        known, others = np.flatnonzero(rows.twins >= 0), np.flatnonzero(rows.twins < 0)
        sites = cut(replace(rows[known], parts=parts[rows.twins[known]]))
        if not len(others):
            return sites
        return Sites.joined([sites, cut(rows[others])])[np.argsort(np.append(known, others))]

    def _normals(
        self, predictor: Predictor, rows: Rows, sites: Sites, is_latent: bool, job: Job
    ) -> Normals:
        observed = self.training.rows
        # Where the errors are known, the nugget is real variation.
        is_real = self._has_known_errors[rows.sources]
        shares = np.where(is_real | (not is_latent), self._noise_shares(rows), 0)
        link = self.family(rows).link
        found = normals(predictor, rows, sites, link, shares, job)
        # A row that cross-validation held out is a new one, wherever it lies.
        if rows.values is not None or not is_real.any():
            return found
        targets, twins = _surveys.same_rows(sites, predictor.observations.sites)
        targets, twins = targets[is_real[targets]], twins[is_real[targets]]
        if not len(targets):
            return found
        contrasts = rows.regressors[targets] - observed.regressors[twins]
        known = self.left_out(predictor, job.silent())
        return _surveys.with_true_values(found, targets, twins, contrasts, predictor, known, link)

    def _noise_shares(self, rows: Rows) -> Floats:
        kernels = self.model.kernel_in(rows.balls.space, rows.balls.centers.shape[1]).summands
        is_point = not rows.balls.radii.any() and rows.times is None
        if is_point or not any(kernel.is_mean for kernel in kernels):
            return np.ones(len(rows))
        return noise_shares(rows, self._noisy_extents)

    @cached_property
    def _noisy_extents(self) -> Floats:
        return noisy_extents(self.training.rows, len(self.sources), Job(1, None))

    @cached_property
    def _has_known_errors(self) -> Flags:
        is_known = _surveys.has_known_errors(self.training.rows, len(self.sources))
        return is_known & (self.model.error is not None)

    @cached_property
    def _skewed_amounts(self) -> Flags:
        """Which sources are never negative, with a long upper tail."""
        rows = self.training.rows
        by_source = pd.Series(rows.values).groupby(rows.sources)
        is_skewed = (by_source.min() >= 0) & (by_source.skew() > 1)
        return np.asarray(is_skewed.reindex(range(len(self.sources)), fill_value=False))

    @cached_property
    def resolution(self) -> Resolution:
        """How finely targets are cut."""
        return self.model.resolution(self.training)

    @cached_property
    def extent(self) -> tuple[Floats, float]:
        """The middle and the radius of a ball around all the observed rows."""
        balls = self.training.rows.balls
        points = lifted(balls.centers, balls.space)
        middle = points.mean(axis=0)
        return middle, float((np.linalg.norm(points - middle, axis=1) + balls.radii).max())
