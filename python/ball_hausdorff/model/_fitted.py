"""What a fit and a posterior sample both do."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import geopandas as gpd
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._base import (
    Flags,
    Floats,
    Indices,
    Job,
    Spatial,
    blas_for,
    cached_property,
    floats,
    fraction,
    needs_extra,
    one_each,
    positive,
    running,
    warn,
)
from ..covariance import Resolution, Sites
from ..families import LINKS, Family, Log, link_by_source
from ..solvers import FamilyParameters, LeftOut, Predictor, left_out, require_draws
from ..tables import is_raster
from . import _surveys
from ._estimation import sites_of
from ._fine import targets
from ._model import Model, TrainingData
from ._prediction import Normals, extents, noise_shares, normals
from ._predictive import Predictive
from ._responses import Responses
from ._risk import default_reference
from ._rows import Rows, frame_of, table
from ._targets import is_latent

#: Means held at once while predicting from many draws: 32 MB.
_BATCH = 2**22


class ConvergenceWarning(UserWarning):
    """A fit or a sampler stopped before its results could be trusted."""


class Fitted:
    """A model, its observations, and one or many draws of the parameters."""

    #: What a warning calls it.
    noun: ClassVar[str] = "fit"
    converged: bool
    neighbors: int | None

    def __init__(self, model: Model, training: TrainingData, frame: gpd.GeoSeries | None) -> None:
        self.model, self.sources = model, training.design.sources
        self.training = replace(
            training, rows=replace(training.rows, shapes=None, parts=None, pieces=None)
        )
        #: The table's geometries, which only a relative risk needs.
        self.frame = frame
        #: By a source's number, the highest value to predict for it.
        self.ceilings: dict[int, float] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if not k.startswith("_")}

    def predictors(self, draws: Indices, job: Job) -> Iterator[Predictor]:
        """A predictor for each of the numbered draws of the parameters."""
        raise NotImplementedError

    def family_parameters(self, draw: int) -> Sequence[FamilyParameters]:
        """The family's own parameters in the numbered draw."""
        return ()

    def rates(self, level: float, limit: float, job: Job) -> dict[str, Floats]:
        """The columns of each observed row's rate, with its chance of passing ``limit``."""
        raise NotImplementedError

    def left_out(self, predictor: Predictor, job: Job) -> LeftOut:
        """What the other rows say of each observed row, under one of the :meth:`predictors`."""
        return left_out(predictor, self.neighbors, job)

    def family(self, rows: Rows, draw: int = 0) -> Family:
        """The distribution of a response at each of the ``rows``, in the numbered draw."""
        family = self.model.family_of(rows, self.sources, self.family_parameters(draw))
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
        sites = sites_of(self.model, rows, self._resolution, False, job)
        each = [self._normals(p, rows, sites, is_latent, job) for p in self.predictors(draws, job)]
        means = np.array([own.mean for own in each])
        variances = np.array([own.variance for own in each])
        family = self.family(rows)
        if is_latent or (rows.sizes is None and rows.errors is None):
            return Predictive(family.link, means, variances)
        if family.link.is_identity:
            return Predictive(family.link, means, variances + family.variance(means))
        return Responses(family.link, means, variances, [self.family(rows, d) for d in draws])

    def predicted(
        self,
        rows: Rows,
        is_latent: bool,
        draws: Indices,
        level: float,
        limits: Floats | None,
        job: Job,
    ) -> dict[str, Floats]:
        """The columns of numbers that summarise :meth:`predictive`."""
        if limits is not None and np.isnan(limits).any():
            raise ValueError("above is missing; give a number, or one for each row")
        parts = []
        for some in np.array_split(np.arange(len(rows)), len(rows) * len(draws) // _BATCH + 1):
            found = self.predictive(rows[some], is_latent, draws, job)
            parts.append(found.columns(level, None if limits is None else limits[some]))
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        if self._skewed_amounts[rows.sources[columns["mean"] < 0]].any():
            warn(
                f"{self.model.response!r} is skewed and never negative, but some predictions are; "
                "fit it with transform='log', or if it has zeros with transform='sqrt' or "
                "family='tweedie', or if it holds counts with family='poisson'",
                UserWarning,
            )
        return columns

    def prediction_table(
        self,
        new: Spatial,
        draws: Indices,
        target: str,
        level: float,
        source: Hashable | None,
        above: ArrayLike | None,
        workers: int | None,
        progress: bool | None,
        fine: Any = None,
        weights: Hashable | None = None,
    ) -> gpd.GeoDataFrame:
        """The result of ``predict``, for the mixture over the numbered ``draws``."""
        latent = is_latent(target)
        level = fraction("level", level)
        work = partial(self.running, "predict", workers=workers, progress=progress)
        quantity = str(self.model.response)
        if latent and self.model.sizes is not None:
            quantity += f" / {self.model.sizes}"
        if is_raster(new) and fine is None and weights is None:
            with needs_extra("raster"):
                from ._raster import Prediction

            found = Prediction(self, draws, latent, level, source).on(new, above, work)
            return _labelled(found, quantity, above)
        shapes, rows, totals = targets(
            self._target_model(latent),
            self.training,
            self._resolution,
            new,
            source,
            fine,
            weights,
            workers,
        )
        limits = None
        if above is not None:
            limits = one_each("above", floats("above", above), len(shapes))[rows.positions]
        with work(len(rows) * len(draws)) as job:
            columns: dict[str, Any] = self.predicted(rows, latent, draws, level, limits, job)
        columns["source"] = pd.Categorical.from_codes(rows.sources, self.sources)
        return _labelled(table(frame_of(shapes), rows.positions, columns | totals), quantity, above)

    def simulated(
        self, rows: Rows, is_latent: bool, draws: Indices, rng: np.random.Generator, job: Job
    ) -> Floats:
        """Joint values at the ``rows``, once under each entry of ``draws``."""
        values, distinct = np.empty((len(draws), len(rows))), np.unique(draws)
        sites = sites_of(self.model, rows, self._resolution, False, job)
        for draw, predictor in zip(distinct, self.predictors(distinct, job), strict=True):
            own = np.flatnonzero(draws == draw)
            found = self._normals(predictor, rows, sites, is_latent, job)
            eta = found.draws(predictor, len(own), rng, job)
            family = self.family(rows, draw)
            is_exact = is_latent or (rows.sizes is None and rows.errors is None)
            values[own] = family.link.inverse(eta) if is_exact else family.draw(eta, rng)
        return values

    def simulation_array(
        self,
        new: Spatial,
        draws: Indices,
        rng: np.random.Generator,
        target: str,
        source: Hashable | None,
        workers: int | None,
        progress: bool | None,
        fine: Any = None,
        weights: Hashable | None = None,
    ) -> Any:
        """The result of ``simulate``, with a row for each entry of ``draws``."""
        latent = is_latent(target)
        if is_raster(new) and fine is None and weights is None:
            with needs_extra("raster"):
                from ._raster import simulation

            work = partial(self.running, "simulate", workers=workers, progress=progress)
            return simulation(self, new, latent, draws, rng, source, work)
        shapes, rows, _ = targets(
            self._target_model(latent),
            self.training,
            self._resolution,
            new,
            source,
            fine,
            weights,
            workers,
        )
        require_draws(len(draws), len(shapes))
        result = np.full((len(draws), len(shapes)), np.nan)
        with self.running("simulate", len(rows) * len(np.unique(draws)), workers, progress) as job:
            result[:, rows.positions] = self.simulated(rows, latent, draws, rng, job)
        return result

    def risk_table(self, level: float, reference: float | None, above: float) -> gpd.GeoDataFrame:
        """The result of ``relative_risk``."""
        if self.frame is None:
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
        return _labelled(found, "relative risk", above)

    @contextmanager
    def running(
        self, label: str, total: int, workers: int | None, progress: bool | None
    ) -> Iterator[Job]:
        """The job for some work with the estimates, which warns if they did not converge."""
        if not self.converged:
            warn(f"this {self.noun} did not converge", ConvergenceWarning)
        rows = len(self.training.rows) if self.model.neighbors is None else 0
        with blas_for(rows), running(label, total, workers, progress) as job:
            yield job

    def _target_model(self, is_latent: bool) -> Model:
        """The model that reads a table of targets. A rate needs no offset or trials."""
        return replace(self.model, offset=None, trials=None) if is_latent else self.model

    def _normals(
        self, predictor: Predictor, rows: Rows, sites: Sites, is_latent: bool, job: Job
    ) -> Normals:
        observed = self.training.rows
        # Where the errors are known, the nugget is real variation.
        is_real = self._has_known_errors[rows.sources]
        shares = np.where(is_real | (not is_latent), self._noise_shares(rows), 0)
        found = normals(predictor, rows, sites, self.family(rows).link, shares, job)
        # A row that cross-validation held out is a new one, wherever it lies.
        if rows.values is not None or not is_real.any():
            return found
        targets, twins = _surveys.same_rows(sites, predictor.observations.sites)
        targets, twins = targets[is_real[targets]], twins[is_real[targets]]
        if not len(targets):
            return found
        contrasts = rows.regressors[targets] - observed.regressors[twins]
        known = self.left_out(predictor, job.silent())
        return _surveys.with_true_values(found, targets, twins, contrasts, predictor, known)

    def _noise_shares(self, rows: Rows) -> Floats:
        kernels = self.model.kernel_in(rows.balls.space, rows.balls.centers.shape[1]).summands
        if not any(kernel.is_mean for kernel in kernels):
            return np.ones(len(rows))
        return noise_shares(rows, self._largest_extents)

    @cached_property
    def _largest_extents(self) -> Floats:
        rows = self.training.rows
        each = extents(rows)
        largest = np.zeros((len(each), len(self.sources)))
        for by_source, own in zip(largest, each, strict=True):
            np.maximum.at(by_source, rows.sources, own)
        return largest

    @cached_property
    def _has_known_errors(self) -> Flags:
        return _surveys.has_known_errors(self.training.rows, len(self.sources))

    @cached_property
    def _skewed_amounts(self) -> Flags:
        """Which sources are never negative, with a long upper tail."""
        rows = self.training.rows
        by_source = pd.Series(rows.values).groupby(rows.sources)
        is_skewed = (by_source.min() >= 0) & (by_source.skew() > 1)
        return np.asarray(is_skewed.reindex(range(len(self.sources)), fill_value=False))

    @cached_property
    def _resolution(self) -> Resolution:
        return self.model.resolution(self.training, is_observed=False)


def _labelled(result: Any, quantity: str, above: ArrayLike | None) -> Any:
    """Records what a table or a raster holds, for a picture to name it."""
    result.attrs["quantity"] = quantity
    if isinstance(above, int | float):
        result.attrs["above"] = float(above)
    return result
