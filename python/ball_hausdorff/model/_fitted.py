"""What a fit and a posterior sample both do."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar

import geopandas as gpd
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._base import (
    FilePath,
    Floats,
    Indices,
    Job,
    Spatial,
    blas_for,
    floats,
    fraction,
    needs_extra,
    one_each,
    positive,
    running,
    warn,
    write_archive,
)
from ..covariance import Resolution, Sites
from ..solvers import Predictor, require_draws
from ..tables import is_raster
from ._estimation import sites_of
from ._links import Links
from ._model import Model, TrainingData
from ._prediction import latent
from ._predictive import Counted, Predictive
from ._risk import overall_rate
from ._rows import Rows, frame_of, table
from ._targets import is_latent, read_targets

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
        self.training = replace(training, rows=replace(training.rows, shapes=None))
        #: The table's geometries, which only a relative risk needs.
        self.frame = frame

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if not k.startswith("_")}

    def save(self, path: FilePath) -> None:
        """Writes one file, at exactly ``path``, for :func:`load`. It holds the observations."""
        write_archive(self, path)

    def predictors(self, draws: Indices, job: Job) -> Iterator[Predictor]:
        """One for each of the numbered draws of the parameters."""
        raise NotImplementedError

    def predictive(self, rows: Rows, bare: bool, draws: Indices, job: Job) -> Predictive:
        """The mixture over ``draws`` at some targets, which are latent if ``bare``."""
        sites, links = self._sites(rows, bare, job), self._links(rows)
        found = [latent(p, rows, sites, links, job)[:2] for p in self.predictors(draws, job)]
        return self._distribution(rows, bare, *np.swapaxes(found, 0, 1))

    def predicted(
        self, rows: Rows, bare: bool, draws: Indices, level: float, limits: Floats | None, job: Job
    ) -> dict[str, Floats]:
        """The columns of numbers that summarise :meth:`predictive`."""
        if limits is not None and np.isnan(limits).any():
            raise ValueError("above is missing; give a number, or one for each row")
        parts = []
        for some in np.array_split(np.arange(len(rows)), len(rows) * len(draws) // _BATCH + 1):
            found = self.predictive(rows[some], bare, draws, job)
            parts.append(found.columns(level, None if limits is None else limits[some]))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _predict(
        self,
        new: Spatial,
        draws: Indices,
        target: str,
        level: float,
        source: Hashable | None,
        above: ArrayLike | None,
        workers: int | None,
        progress: bool | None,
    ) -> gpd.GeoDataFrame:
        bare, level = is_latent(target), fraction("level", level)
        work = partial(self._running, "predict", workers=workers, progress=progress)
        if is_raster(new):
            with needs_extra("raster"):
                from ._raster import Prediction

            return Prediction(self, draws, bare, level, source).on(new, above, work)
        shapes, rows = read_targets(self.model, self.training, new, source, workers)
        limits = (
            None
            if above is None
            else one_each("above", floats("above", above), len(shapes))[rows.positions]
        )
        with work(len(rows) * len(draws)) as job:
            columns: dict[str, Any] = self.predicted(rows, bare, draws, level, limits, job)
        columns["source"] = pd.Categorical.from_codes(rows.sources, self.sources)
        return table(frame_of(shapes), rows.positions, columns)

    def _simulate(
        self,
        new: Spatial,
        draws: Indices,
        rng: np.random.Generator,
        target: str,
        source: Hashable | None,
        workers: int | None,
        progress: bool | None,
    ) -> Floats:
        """A row for each entry of ``draws``, under that draw of the parameters."""
        bare = is_latent(target)
        shapes, rows = read_targets(self.model, self.training, new, source, workers)
        require_draws(len(draws), len(shapes))
        values, distinct = np.empty((len(draws), len(rows))), np.unique(draws)
        with self._running("simulate", len(rows) * len(distinct), workers, progress) as job:
            sites, links = self._sites(rows, bare, job), self._links(rows)
            for draw, predictor in zip(distinct, self.predictors(distinct, job), strict=True):
                own, found = draws == draw, latent(predictor, rows, sites, links, job)
                values[own] = found.draws(predictor, rows.regressors, int(own.sum()), rng, job)
        result = np.full((len(draws), len(shapes)), np.nan)
        result[:, rows.positions] = self._distribution(rows, bare, values, values).outcomes(
            values, rng
        )
        return result

    def _relative_risk(
        self, level: float, reference: float | None, above: float
    ) -> gpd.GeoDataFrame:
        if self.frame is None:
            raise ValueError("only family='poisson' or 'binomial' has a relative risk; use predict")
        level, rows = fraction("level", level), self.training.rows
        reference = self._reference if reference is None else positive("reference", reference)
        with self._running("relative risk", len(rows), None, None) as job:
            rates = self._rates(level, reference * positive("above", above), job)
        risks: dict[str, Any] = {
            name: v if name == "exceedance" else v / reference for name, v in rates.items()
        }
        # Under the usual name, it could not be joined to the table that it came from.
        return table(self.frame.copy(), rows.positions, risks).rename_geometry("risk_geometry")

    def _rates(self, level: float, limit: float, job: Job) -> dict[str, Floats]:
        """The columns of each observed row's rate, with its chance of passing ``limit``."""
        raise NotImplementedError

    @property
    def _reference(self) -> float:
        return overall_rate(self.model, self.training.rows) or 1.0

    @contextmanager
    def _running(
        self, label: str, total: int, workers: int | None, progress: bool | None
    ) -> Iterator[Job]:
        if not self.converged:
            warn(f"this {self.noun} did not converge", ConvergenceWarning)
        rows = len(self.training.rows) if self.model.neighbors is None else 0
        with blas_for(rows), running(label, total, workers, progress) as job:
            yield job

    @cached_property
    def _resolution(self) -> Resolution:
        balls = self.training.rows.balls
        return Resolution(balls.centers, balls.space, self.training.rows.times)

    def _sites(self, rows: Rows, bare: bool, job: Job) -> Sites:
        return replace(sites_of(self.model, rows, self._resolution, False, job), is_latent=bare)

    def _links(self, rows: Rows) -> Links:
        return Links(self.model.links(self.sources), rows.sources)

    def _distribution(self, rows: Rows, bare: bool, means: Floats, variances: Floats) -> Predictive:
        if bare or rows.sizes is None:
            return Predictive(self._links(rows), means, variances)
        return Counted(
            self._links(rows), means, variances, rows.sizes, self.model.family == "binomial"
        )
