"""The model of one response on the zones, and its level at any pieces."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from ..._base import Floats, Job
from ...covariance import (
    VARIANCE,
    AveragedMatern,
    BlockAverage,
    Covariance,
    Kernel,
    Parameter,
    Resolution,
    Sites,
    Term,
    lifted,
)
from ...geometry import enclose
from ...solvers import Observations, Predictor, Solution, Trend
from .._design import Covariate
from .._estimation import COEFFICIENT_SD, solve
from .._fine import with_pieces
from .._model import Model, TrainingData
from .._pieces import parts_of, totals, with_parts
from .._rows import Rows
from ._sizes import Power, power_sds, size_columns
from ._zones import Zones

#: The scale of the variation within zones, as a share of a typical zone's radius.
_DETAIL = 0.16
#: Its variance is about twice the semivariance between neighbouring zones, which alone would
#: hardly bound it.
_DETAIL_VARIANCE = replace(VARIANCE, median=2.0, sd=1.0)
#: So many zones take the usual tolerance for their parts. Fewer can afford finer parts, which
#: they need since a piece is small beside its zone.
_MANY_ZONES = 6200
#: Beyond so many zones the fit takes neighbours.
_EXACT_ZONES = 200
#: The neighbours of a zone in the fit, and of a tile of predictions. Exact areas screen each
#: other, so few are needed.
_NEIGHBORS = 10
_TILE = 32
#: A zone whose covariates or weights are known on less than this share of it is no evidence.
_SEEN = 0.5
#: The variance of a log or a logit, where a lone zone cannot show it.
_UNSEEN = 0.3


@dataclass(frozen=True, eq=False)
class Surface:
    """Predicts the field given each zone's own mean, which the zone's shift then makes exact."""

    zones: Zones
    kernel: Kernel
    predictor: Predictor
    #: For each zone and last for none, the regressors of :func:`size_columns`.
    sizes: Floats
    power: Power
    solution: Solution
    #: The names of the solution's regressors.
    names: list[str]

    def moments(
        self, pieces: pd.DataFrame, weights: ArrayLike, owners: ArrayLike, job: Job
    ) -> Floats:
        """The mean and the variance of the level, for the weighted pieces of each sorted owner."""
        sites, regressors, gaps = self._targets(pieces, weights, owners)
        mean, variance, _ = self.predictor.moments(sites, regressors, job.silent())
        return np.array([mean + self.power.mean * gaps, variance + self.power.variance * gaps**2])

    def errors(
        self, pieces: pd.DataFrame, draws: int, rng: np.random.Generator, job: Job
    ) -> Floats:
        """Joint draws of the errors of the pieces' levels, a row each."""
        sites, regressors, gaps = self._targets(pieces, pieces["area"], np.arange(len(pieces)))
        pairs = self._targets(pieces, pieces["area"], pieces["pair"])
        inflation = self.predictor.moments(*pairs[:2], job.silent())[2][pieces["pair"]]
        errors = self.predictor.errors(sites, regressors, draws, rng, job)
        powers = rng.normal(0, np.sqrt(self.power.variance), draws)
        return np.asarray(np.sqrt(inflation) * errors.T + np.outer(powers, gaps))

    def _targets(
        self, pieces: pd.DataFrame, weights: ArrayLike, owners: ArrayLike
    ) -> tuple[Sites, Floats, Floats]:
        """The owners' sites, their regressors, and their log sizes less their zones' typical."""
        parts = parts_of(pieces, weights, owners)
        space = self.zones.shapes.space
        sites = Sites(space, parts.merged(space), np.zeros(len(parts), np.int32), is_latent=True)
        sizes = self.sizes[pieces["row"]]
        gaps = np.zeros(len(pieces))
        if sizes.shape[1]:
            gaps = np.where(pieces["is_known"], pieces["covariate_size"] - sizes[:, -1], 0)
        regressors = np.hstack([self.zones.regressors(pieces), sizes])
        return with_parts(sites, parts, self.kernel), parts.means @ regressors, parts.means @ gaps


class Flat:
    """Stands for the :class:`Surface` of a lone zone, which shows no field."""

    def __init__(self, variance: float) -> None:
        self.variance = variance

    def moments(
        self, pieces: pd.DataFrame, weights: ArrayLike, owners: ArrayLike, job: Job
    ) -> Floats:
        """A level of 0 for each owner, and the one variance."""
        return np.outer([0, self.variance], np.ones(len(np.unique(owners))))

    def errors(
        self, pieces: pd.DataFrame, draws: int, rng: np.random.Generator, job: Job
    ) -> Floats:
        """Errors that the pieces of each unit share."""
        units = pieces["unit"] + 1
        return rng.normal(0, np.sqrt(self.variance), (draws, units.max() + 1))[:, units]


def fit_surface(
    model: Model, zones: Zones, pieces: pd.DataFrame, values: Floats, sizes: Floats | None, job: Job
) -> Surface | Flat:
    """Fits the ``values`` of the zones that have ``pieces``, with any offsets or trials.

    The model's ``nugget`` is the variance of a second field, of short range, which unlike noise
    has a finite mean over any area.
    """
    shapes = zones.shapes
    columns = len(zones.design.names)
    is_linear = model.transform is None and sizes is None
    pieces, is_sized = _evidence(zones, pieces, sizes is not None)
    used = pieces["row"].unique()
    if len(used) == columns == 1:
        return Flat(np.nan if is_linear else _UNSEEN)

    regressors = zones.regressors(pieces)
    added = size_columns(pieces, regressors) if is_sized else pieces[[]]
    # Covariates vary more within zones than between, so a loose slope would do real harm.
    spreads = np.where(np.isin(regressors, (0, 1)).all(axis=0), 1, 2 * regressors.std(axis=0))
    sds = power_sds(pieces, zones.names.weights is None)
    precisions = [*spreads / COEFFICIENT_SD, *(1 / sds[name] for name in added)]
    prior = None if is_linear or len(precisions) == 1 else np.diag([*precisions, 0])[1:-1]
    regressors = np.hstack([regressors, added])
    terms = (*zones.design.covariates, *(Covariate(name, None, (0,)) for name in added))
    design = replace(zones.design, covariates=terms)

    balls = enclose(shapes[used], job.workers or None, False)
    sources = np.zeros(len(used), np.int32)
    sizes = np.full(len(used), np.nan) if sizes is None else sizes[used]
    rows = Rows(used, balls, shapes[used], sources, regressors, sizes=sizes, values=values[used])
    fineness = min(np.sqrt(len(used) / _MANY_ZONES), 1)
    resolution = Resolution(balls.centers, balls.space)
    rows = with_pieces(rows, pieces, regressors, resolution, True, job, fineness)
    neighbors = None if len(used) <= _EXACT_ZONES else _NEIGHBORS
    summands = model.kernel_in(shapes.space).summands
    kernel = reduce(add, (k if k.is_mean else BlockAverage(k) for k in summands))
    solution = solve(
        replace(model, kernel=kernel, nugget=0.0, neighbors=neighbors),
        TrainingData(design, rows, shapes.index),
        job,
        extended=partial(_extended, model.nugget, _DETAIL * np.median(balls.radii), prior),
        resolution=resolution,
    )

    observations = solution.observations
    predictor = partial(
        Predictor, neighbors=_NEIGHBORS, draw=solution.estimate, job=job, size=_TILE
    )
    if not is_linear:
        # Kriging from the zones' posterior means gives the same levels, and variances that
        # leave out what a zone's units share.
        means = predictor(observations).moments(observations.sites, observations.regressors, job)[0]
        observations = observations.with_values(means, None)
    exact = predictor(observations, uncertainty=solution.uncertainty)
    typical = np.tile(observations.regressors[:, columns:].mean(axis=0), (len(shapes) + 1, 1))
    typical[used] = observations.regressors[:, columns:]
    power = Power.within(solution, zones.irregularity) if added.size else Power()
    return Surface(zones, kernel, exact, typical, power, solution, design.names)


def _evidence(zones: Zones, pieces: pd.DataFrame, are_counts: bool) -> tuple[pd.DataFrame, bool]:
    """The pieces to fit, and whether the units map the zones well enough to show their sizes.

    Zones that the units miss are fitted too, unless they lack something that the units give.
    """
    names = zones.names
    columns = len(zones.design.names)
    known = pieces["cover"] * pieces["is_known"]
    seen, tiled = (
        totals(pieces["row"], own, len(zones.shapes)) for own in (known, known * pieces["is_tile"])
    )
    is_sized = zones.irregularity > 0 and (tiled >= _SEEN).sum() > max(
        columns + 2, (seen > 0).sum() / 2
    )
    is_used = pieces["is_tile"] & (pieces["weight"] > 0)
    if is_sized or names.covariates or (are_counts and names.weights is not None):
        is_read = (tiled if is_sized else seen) >= _SEEN
        is_used &= (is_read if is_read.sum() > columns else seen > 0)[pieces["row"]]
    return pieces[is_used], is_sized


def _extended(
    variance: float | None,
    scale: float,
    prior: Floats | None,
    covariance: Covariance,
    observations: Observations,
) -> tuple[Covariance, Observations]:
    """Adds the field of short range, whose ``variance`` is free unless it is given.

    Any ``prior`` on the slopes takes the place of the usual one.
    """
    if prior is not None:
        observations = replace(observations, prior=prior)
    points = lifted(observations.sites.balls.centers, observations.sites.space)
    near = KDTree(points).query(points, range(2, min(len(points), 5) + 1))[1]
    residuals = Trend.of(observations).columns[:, -1]
    semivariance = np.mean((residuals[:, None] - residuals[near]) ** 2) / 2
    noise = 0 if observations.errors is None else observations.errors.mean()
    # Counting can hide a variation of about its own size.
    typical = max(semivariance - noise, noise / 10, 1e-4 * residuals.var()) or 1.0
    detail = (
        _DETAIL_VARIANCE.parameter(typical)
        if variance is None
        else Parameter(variance, note="fixed")
    )
    added = {
        "detail": detail,
        "nugget_scale": Parameter(scale, note="set by the zones"),
        "nugget_nu": Parameter(0.5, note="fixed"),
    }
    term = Term(AveragedMatern(), {"scale": "nugget_scale", "nu": "nugget_nu"}, (("detail",),))
    parameters = {**covariance.parameters, **added}
    return replace(covariance, parameters=parameters, terms=(*covariance.terms, term)), observations
