"""The model of one response on the zones, and its level at any pieces."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..._base import Floats, Job
from ...covariance import (
    BlockAverage,
    Resolution,
    Sites,
)
from ...families import LINKS, Family, Link
from ...solvers import Predictor
from .._design import Covariate
from .._estimation import COEFFICIENT_SD, solve
from .._fine import with_pieces
from .._fit import Fit
from .._fitted import Fitted
from .._model import Model, TrainingData
from .._pieces import parts_of, ratio, totals, with_parts
from .._rows import Rows
from .._settings import Settings
from ._drawing import Effect, cover_effect, size_columns, size_effect
from ._zones import Zones

#: So many zones take the usual tolerance for their parts. Fewer can afford finer parts, which
#: they need since a piece is small beside its zone.
_MANY_ZONES = 400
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
#: A border that was drawn around people keeps this share of the variance within zones from
#: averaging out, as it would over a shape that was placed by chance.
_DRAWN = 0.25


@dataclass(frozen=True)
class ZoneModel(Model):
    """The model of :func:`fit`, for values that are exact over zones."""

    own_settings: Settings = field(default_factory=Settings)
    #: It is held, and may be a power where its name is the log.
    link: Link = LINKS[None]

    def links(self, sources: tuple[Hashable, ...]) -> tuple[str | None, ...]:
        return (self.transform or self.family_class.link_name,)  # type: ignore[return-value]

    def family_of(self, *arguments: Any, **options: Any) -> Family:
        return replace(super().family_of(*arguments, **options), link=self.link)

    @property
    def settings(self) -> Settings:
        return self.own_settings

    def resolution(self, training: TrainingData) -> Resolution:
        """The zones' parts are finer than usual already, and are not to be merged."""
        return Resolution(training.rows.balls.centers, training.rows.balls.space)


@dataclass(frozen=True, eq=False)
class Surface:
    """Predicts the field given each zone's own mean, which the zone's shift then makes exact."""

    zones: Zones
    link: Link
    #: The variance of the level that each unit has of its own in each zone.
    unit_variance: float
    fit: Fit
    predictor: Predictor
    #: For each zone and last for none, the regressors of :func:`size_columns`.
    sizes: Floats
    #: The means and the variances of the effects of a unit's log size, and of being in a unit.
    effects: Floats

    def moments(
        self, pieces: pd.DataFrame, weights: ArrayLike, owners: ArrayLike, job: Job
    ) -> Floats:
        """The mean and the variance of the level, for the weighted pieces of each sorted owner."""
        sites, regressors, gaps = self._targets(pieces, weights, owners)
        mean, variance, _ = self.predictor.moments(sites, regressors, job.silent())
        return np.array([mean + gaps @ self.effects[0], variance + gaps**2 @ self.effects[1]])

    def errors(
        self, pieces: pd.DataFrame, draws: int, rng: np.random.Generator, job: Job
    ) -> Floats:
        """Joint draws of the errors of the pieces' levels, a row each."""
        sites, regressors, gaps = self._targets(pieces, pieces["area"], np.arange(len(pieces)))
        pairs = self._targets(pieces, pieces["area"], pieces["pair"])
        inflation = self.predictor.moments(*pairs[:2], job.silent())[2][pieces["pair"]]
        errors = self.predictor.errors(sites, regressors, draws, rng, job)
        slopes = rng.normal(0, np.sqrt(self.effects[1]), (draws, 2))
        return np.asarray(np.sqrt(inflation) * errors.T + slopes @ gaps.T)

    def _targets(
        self, pieces: pd.DataFrame, weights: ArrayLike, owners: ArrayLike
    ) -> tuple[Sites, Floats, Floats]:
        """The owners' sites, their regressors, and their gaps from their zones in ``effects``."""
        parts = parts_of(pieces, weights, owners)
        space = self.zones.shapes.space
        sites = Sites(space, parts.merged(space), np.zeros(len(parts), np.int32), is_latent=True)
        sizes = self.sizes[pieces["row"]]
        gaps = np.zeros((len(pieces), 2))
        if sizes.size:
            gaps[:, 0] = np.where(pieces["is_known"], pieces["covariate_size"] - sizes[:, -1], 0)
        gaps[:, 1] = np.nan_to_num(pieces["is_known"] - self.zones.covers[pieces["row"]])
        linear, curves = np.hsplit(self.zones.regressors(pieces), [len(self.zones.design.names)])
        regressors = np.hstack([linear, sizes, curves])
        return (
            with_parts(sites, parts, self.fit.kernel),
            parts.means @ regressors,
            parts.means @ gaps,
        )


class Flat(NamedTuple):
    """Stands for the :class:`Surface` of a lone zone, which shows no field."""

    link: Link
    unit_variance: float

    def moments(
        self, pieces: pd.DataFrame, weights: ArrayLike, owners: ArrayLike, job: Job
    ) -> Floats:
        """A level of exactly 0 for each owner."""
        return np.zeros((2, len(np.unique(owners))))

    def errors(
        self, pieces: pd.DataFrame, draws: int, rng: np.random.Generator, job: Job
    ) -> Floats:
        """None in any draw."""
        return np.zeros((draws, len(pieces)))


def followed(carrier: Surface | Flat | None, pieces: pd.DataFrame, job: Job) -> pd.DataFrame:
    """The ``pieces``, weighted within each zone by the density of any ``carrier``."""
    if carrier is None:
        return pieces
    levels = carrier.moments(pieces, pieces["area"], np.arange(len(pieces)), job)[0]
    return pieces.assign(weight=pieces["weight"] * carrier.link.inverse(levels))


def fit_surface(
    model: ZoneModel,
    zones: Zones,
    pieces: pd.DataFrame,
    values: Floats,
    sizes: Floats | None,
    job: Job,
) -> Surface | Flat:
    """Fits the ``values`` of the zones that have ``pieces``, with any offsets or trials.

    The model's ``nugget`` is the variance of a second field, of short range, which unlike noise
    has a finite mean over any area.
    """
    shapes = zones.shapes
    columns = len(zones.design.names)
    link = model.link
    is_by_area = sizes is not None and zones.names.weights is None
    pieces, is_sized = _evidence(zones, pieces, sizes is not None)
    used = pieces["row"].unique()
    if len(used) == columns == 1:
        return Flat(link, np.nan if link.is_identity else _UNSEEN)

    linear, curves = np.hsplit(zones.regressors(pieces), [columns])
    added, sds = size_columns(pieces, linear, is_by_area) if is_sized else (pieces[[]], [])
    regressors = np.hstack([linear, added, curves])
    sized = slice(columns, columns + added.shape[1])
    terms = (*zones.design.covariates, *(Covariate(name, None, (0,)) for name in added))
    design = replace(zones.design, covariates=terms)

    balls = zones.balls[used]
    sources = np.zeros(len(used), np.int32)
    offsets = np.full(len(used), np.nan) if sizes is None else sizes[used]
    rows = Rows(used, balls, shapes[used], sources, regressors, offsets, values=values[used])
    fineness = min(len(used) / _MANY_ZONES, 1)
    resolution = Resolution(balls.centers, balls.space)
    rows = with_pieces(rows, pieces, regressors, resolution, True, job, fineness)
    neighbors = None if len(used) <= _EXACT_ZONES else _NEIGHBORS
    summands = model.kernel_in(shapes.space).summands
    kernel = reduce(add, (k if k.is_mean else BlockAverage(k) for k in summands))
    levels = model.family_of(rows, design.sources).start(values[used])[0]
    basis = rows.regressors[:, : sized.stop] @ design.basis(rows.regressors)
    slopes = _slope_precisions(levels, basis, linear, link)
    settings = Settings(
        has_short_range=True,
        short_range_variance=model.nugget,
        slope_precisions=(*slopes, *np.reciprocal(sds)),
    )
    model = replace(model, kernel=kernel, nugget=0.0, neighbors=neighbors, own_settings=settings)
    training = TrainingData(design, rows, shapes.index, effects=zones.effects)
    solution = solve(model, training, job)
    fit = Fit(Fitted(model, training, solution))

    observations = solution.observations
    predictor = partial(
        Predictor, neighbors=_NEIGHBORS, draw=solution.estimate, job=job, size=_TILE
    )
    uncertainty = solution.uncertainty
    if not link.is_identity:
        # Kriging from the zones' posterior means gives the same levels, and variances that
        # leave out what a zone's units share.
        means = predictor(observations).moments(observations.sites, observations.regressors, job)[0]
        observations = observations.with_values(means, None)
        if uncertainty is not None:
            draws = tuple(draw._replace(readings=None) for draw in uncertainty.draws)
            uncertainty = uncertainty._replace(draws=draws)
    exact = predictor(observations, uncertainty=uncertainty)
    typical = np.tile(observations.regressors[:, sized].mean(axis=0), (len(shapes) + 1, 1))
    typical[used] = observations.regressors[:, sized]
    power = size_effect(solution, sized.stop - 1) if added.size else Effect()
    cover = Effect()
    own = 0.0
    if is_by_area and sizes is not None:
        cover = cover_effect(zones.covers, np.log((values + 0.5) / sizes.clip(1e-300)), zones.balls)
        own = _DRAWN * zones.irregularity * solution.estimate.covariance["short_variance"]
    effects = np.transpose([effect.at_chance(zones.irregularity) for effect in (power, cover)])
    return Surface(zones, link, own, fit, exact, typical, effects)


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
    is_sized = (
        are_counts
        and zones.irregularity > 0
        and (tiled >= _SEEN).sum() > max(columns + 2, (seen > 0).sum() / 2)
    )
    is_used = pieces["is_tile"] & (pieces["weight"] > 0)
    if is_sized or names.covariates or (are_counts and names.weights is not None):
        is_read = (tiled if is_sized else seen) >= _SEEN
        is_used &= (is_read if is_read.sum() > columns else seen > 0)[pieces["row"]]
    return pieces[is_used], is_sized


def _slope_precisions(levels: Floats, basis: Floats, pieces: Floats, link: Link) -> Floats:
    """One over the sd of each slope's prior, from the regressors of the ``pieces``.

    A covariate that varies mostly within zones is hardly seen, so a loose slope would do real harm.
    It may move the level by about the sd of the zones' ``levels``, and by more as it explains them.
    The ``basis`` holds the zones' regressors, made orthonormal.
    """
    residuals = levels - basis @ (basis.T @ levels)
    unexplained = residuals @ residuals / (len(basis) - basis.shape[1])
    tightness = ratio(unexplained, 2 * np.std(levels, ddof=1) ** 3)
    if not link.is_identity:
        tightness = np.maximum(tightness, 1 / COEFFICIENT_SD)
    spreads = np.where(np.isin(pieces, (0, 1)).all(axis=0), 1, 2 * pieces.std(axis=0))
    return np.asarray(tightness * spreads[1:])
