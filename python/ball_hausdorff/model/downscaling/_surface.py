"""The fit of one response to the zones, and its level at any pieces."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..._base import Floats, Job
from ...covariance import BlockAverage, Parts, Resolution, Sites
from ...families import LINKS, Family, Link, Power
from ...solvers import Predictor
from .._estimation import COEFFICIENT_SD
from .._fine import with_pieces
from .._fitted import ONLY_DRAW, Fitted
from .._model import Model, TrainingData
from .._pieces import parts_of, ratio, with_parts
from .._rows import Rows
from .._settings import Settings
from ._drawing import Covariates
from ._zones import Zones

#: The share of a response that the fit takes to be spread evenly. Without it, an empty zone such as
#: an airport lies so far down a log scale that it alone sets the variance of the field.
_BACKGROUND = 0.01
#: So many zones take the usual tolerance for their parts. Fewer can afford finer parts, which
#: they need since a piece is small beside its zone.
_MANY_ZONES = 400
#: Beyond so many zones the fit takes neighbours.
_EXACT_ZONES = 200
#: Beyond so many, the doubt about the covariance moves an sd by about 1% at most, and is left out.
_SURE_ZONES = 1000
#: The neighbours of a zone in the fit, and of a tile of predictions. Exact areas screen each
#: other, so few are needed.
_NEIGHBORS = 10
_TILE = 32
#: A zone whose covariates or weights are known on less than this share of it is no evidence.
_SEEN = 0.5
#: The variance of a log or a logit, where a lone zone cannot show it.
_UNSEEN = 0.3
#: A border that was drawn around people keeps this share of the variance within zones from
#: averaging out, as it would over a shape that was placed by chance.
_DRAWN = 0.25
#: The family of a count, by its link.
_FAMILIES: dict[str | None, str] = {"log": "poisson", "logit": "binomial"}


@dataclass(frozen=True)
class ZoneModel(Model):
    """The model of :func:`fit`, for values that are exact over zones."""

    settings: Settings = Settings()  # noqa: RUF009
    #: It is held, and may be a power where its name is the log.
    link: Link = LINKS[None]

    def family_of(self, *arguments: Any) -> Family:
        return replace(super().family_of(*arguments), link=self.link)


class Surface:
    """The level of the field and the covariates, apart from what a zone's pieces all share."""

    #: None where the zones can show no field, which leaves every level at 0.
    fitted: Fitted | None = None

    def __init__(
        self,
        model: ZoneModel,
        zones: Zones,
        pieces: pd.DataFrame,
        means: Floats,
        scale: str | None,
        sizes: Floats | None,
        job: Job,
    ) -> None:
        """Fit the ``means`` of the zones that have ``pieces``, on the named ``scale``.

        A count's zones have ``sizes``, which are their offsets or trials.
        """
        self.link = LINKS[scale]
        #: The variance of the level that each unit has of its own in each zone.
        self.unit_variance = _UNSEEN if scale else np.nan
        self.covariates = covariates = Covariates(model, zones, pieces)
        overall = np.nansum(zones.weights * means) / zones.weights[~np.isnan(means)].sum()
        is_counted = sizes is not None
        is_by_area = is_counted and zones.names.weights is None
        pieces = pieces[pieces["is_tile"] & (pieces["weight"] > 0)]
        # Zones that the units miss are fitted too, unless they lack something that the units give.
        if model.predictors or (is_counted and not is_by_area):
            is_seen = zones.covers >= _SEEN
            is_used = is_seen if is_seen.sum() > covariates.count else zones.covers > 0
            pieces = pieces[is_used[pieces["row"]]]
        used = pieces["row"].unique()
        if len(used) == covariates.count == 1 or np.isinf(self.link.forward(overall)):
            return
        if is_counted and zones.irregularity:
            covariates.add_sizes(used)

        if scale:
            means = means + _BACKGROUND * (overall - means)
        if scale == "log" and not is_counted:
            # Under the log, the edges of dry ground would set the variance of the wet. So the link
            # is a power, which reaches the square root once a quarter of the zones are dry.
            dry = np.nanmean(_BACKGROUND * overall / means)
            self.link = Power(min(2 * dry, 0.5), overall, rounding=0)
        exposures = np.full(len(used), np.nan) if sizes is None else sizes[used]
        values = means[used] * (exposures if is_counted else 1)
        matrix = covariates.matrix(pieces)
        balls = zones.balls[used]
        sources = np.zeros(len(used), np.int32)
        rows = Rows(used, balls, zones.shapes[used], sources, matrix, exposures, values=values)
        resolution = Resolution(balls.centers, balls.space)
        fineness = min(len(used) / _MANY_ZONES, 1)
        rows = with_pieces(rows, pieces, matrix, resolution, True, job, fineness)

        basis = covariates.design.basis(rows.regressors)
        basis = rows.regressors[:, : len(basis)] @ basis
        slopes = _slope_precisions(self.link, means[used], basis, matrix[:, 1 : covariates.count])
        precisions = (*slopes, *np.reciprocal(list(covariates.sds.values())))
        family = _FAMILIES[scale] if is_counted else "gaussian"
        summands = model.kernel_in(balls.space).summands
        model = replace(
            model,
            family=family,
            transform=None if family == "binomial" else scale,
            link=self.link,
            kernel=reduce(add, (k if k.is_mean else BlockAverage(k) for k in summands)),
            nugget=0.0,
            neighbors="auto" if len(used) <= _EXACT_ZONES else _NEIGHBORS,
            settings=Settings(
                has_short_range=True,
                short_range_variance=model.nugget,
                slope_precisions=precisions,
                tile=_TILE,
                has_uncertainty=len(used) <= _SURE_ZONES,
            ),
        )
        training = TrainingData(covariates.design, rows, zones.shapes.index)
        self.fitted = fitted = Fitted.to(training, model, job)
        if is_counted and zones.irregularity:
            covariates.learn_effects(fitted.solution, np.log(means) if is_by_area else None)
        short_variance = fitted.parameters(0)["short_variance"]
        self.unit_variance = is_by_area * _DRAWN * zones.irregularity * short_variance
        #: The sd of each zone's own level, which counting leaves in doubt.
        self._sds = np.zeros(len(zones.areas))
        if is_counted:
            seen = fitted.solution.observations
            self._sds[used] = np.sqrt(
                self._predictor(job).moments(seen.sites, seen.regressors, job)[1]
            )

    def moments(
        self, pieces: pd.DataFrame, weights: ArrayLike, owners: ArrayLike, job: Job
    ) -> Floats:
        """The mean and the variance of the level, for the weighted pieces of each sorted owner."""
        parts = parts_of(pieces, weights, owners)
        if self.fitted is None:
            return np.zeros((2, len(parts)))
        sites, regressors, gaps = self._targets(pieces, parts)
        mean, variance, _ = self._predictor(job).moments(sites, regressors, job.silent())
        variance = np.maximum(variance - (parts.means @ self._sds[pieces["row"]]) ** 2, 0)
        slopes, doubts = self.covariates.effects
        return np.array([mean + gaps @ slopes, variance + gaps**2 @ doubts])

    def errors(
        self, pieces: pd.DataFrame, draws: int, rng: np.random.Generator, job: Job
    ) -> Floats:
        """Joint draws of the errors of the pieces' levels, a row each."""
        pairs = pieces["pair"]
        found = rng.normal(0, np.sqrt(self.unit_variance), (draws, len(pieces)))[:, pairs]
        if self.fitted is not None:
            sites, regressors, _ = self._targets(pieces, parts_of(pieces, pieces["area"], pairs))
            inflation = self._predictor(job).moments(sites, regressors, job.silent())[2][pairs]
            parts = parts_of(pieces, pieces["area"], np.arange(len(pieces)))
            sites, regressors, gaps = self._targets(pieces, parts)
            errors = self._predictor(job).errors(sites, regressors, draws, rng, job)
            found += np.sqrt(inflation) * errors.T
            found += rng.normal(0, np.sqrt(self.covariates.effects[1]), (draws, 2)) @ gaps.T
        return found

    def _predictor(self, job: Job) -> Predictor:
        assert self.fitted is not None
        return next(self.fitted.predictors(ONLY_DRAW, job))

    def _targets(self, pieces: pd.DataFrame, parts: Parts) -> tuple[Sites, Floats, Floats]:
        """The sites and regressors of the ``parts``, and their gaps from their zones'."""
        assert self.fitted is not None
        effects = self.fitted.training.effects
        assert effects is not None
        space = self.fitted.training.rows.balls.space
        sites = Sites(space, parts.merged(space), np.zeros(len(parts), np.int32), is_latent=True)
        matrix, gaps = self.covariates.within_zones(pieces)
        regressors = effects.expanded(matrix, np.zeros(len(matrix), np.int32))
        sites = with_parts(sites, parts, self.fitted.model.kernel_in(space))
        return sites, parts.means @ regressors, parts.means @ gaps


def _slope_precisions(link: Link, means: Floats, basis: Floats, columns: Floats) -> Floats:
    """One over the sd of the prior on the slope of each of the pieces' ``columns``.

    A covariate that varies mostly within zones is hardly seen, so a loose slope would do real harm.
    It may move the level by about the sd of the zones' levels, and by more as it explains them.
    The ``basis`` holds the zones' regressors, made orthonormal.
    """
    levels = link.forward(means)
    residuals = levels - basis @ (basis.T @ levels)
    tightness = ratio(residuals.var(ddof=basis.shape[1]), 2 * levels.std(ddof=1) ** 3)
    if not link.is_identity:
        tightness = np.maximum(tightness, 1 / COEFFICIENT_SD)
    spreads = np.where(np.isin(columns, (0, 1)).all(axis=0), 1, 2 * columns.std(axis=0))
    return np.asarray(tightness * spreads)
