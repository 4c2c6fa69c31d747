"""Each target as one normal variable on the field's scale."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._base import Floats, Job
from ..covariance import SHAPE, Covariance, Parts, Sites
from ..solvers import Metric, Neighborhoods, Predictor
from ._links import Links
from ._rows import Rows

#: Rounds of matching a mean on the user's scale. A logarithm needs one.
_ROUNDS = 50


class Latent(NamedTuple):
    """What a predictor says of some targets."""

    mean: Floats
    variance: Floats
    #: The targets whose errors of prediction these share, and the factor on those errors.
    sites: Sites
    stretch: Floats
    #: The part of the variance that is the rows' known error.
    known: Floats

    def draws(
        self,
        predictor: Predictor,
        regressors: Floats,
        draws: int,
        rng: np.random.Generator,
        job: Job,
    ) -> Floats:
        """Joint ones, a row each."""
        values = self.stretch[:, None] * predictor.errors(self.sites, regressors, draws, rng, job)
        if self.known.any():
            values += np.sqrt(self.known)[:, None] * rng.standard_normal(values.shape)
        return np.ascontiguousarray(values.T + self.mean)


def latent(predictor: Predictor, rows: Rows, sites: Sites, links: Links, job: Job) -> Latent:
    """Normals whose inverse links have the targets' means on the user's scale."""
    is_averaged = any(term.kernel.is_mean for term in predictor.draw.covariance.terms)
    is_sharp = all(s.is_points and not s.has_periods for s in (sites, predictor.observations.sites))
    shift, gain = np.zeros(len(sites)), np.ones(len(sites))
    if is_averaged and not (links.is_identity or is_sharp or predictor.is_certain) and len(sites):
        sites, shift, gain = _linearised(predictor, sites, rows.regressors, links, job.silent())
    mean, variance, inflation = predictor.moments(sites, rows.regressors, job)
    mean, variance, known = mean + shift, gain**2 * variance, np.zeros(len(sites))
    if rows.errors is not None and not sites.is_latent:
        known = (rows.errors * links.slope(links.moments(mean, variance)[0])) ** 2
    return Latent(mean, variance + known, sites, gain * np.sqrt(inflation), known)


def _linearised(
    predictor: Predictor, sites: Sites, regressors: Floats, links: Links, job: Job
) -> tuple[Sites, Floats, Floats]:
    """The mean of the inverse link over a shape is not the inverse link of the field's mean.

    It moves with each part by that part's slope, so the parts get those weights. A shift of
    their mean then makes the mean exact, and a gain on its error makes the slope so.
    """
    bare, whole = replace(sites, is_latent=True), sites.parts(SHAPE)
    parts, means = bare.split()
    owners, covariance = np.repeat(np.arange(len(sites)), whole.counts), predictor.draw.covariance
    mean, variance, _ = predictor.moments(parts, regressors[owners], job)
    # An observed mean already holds the variation within supports of its own size.
    seen = predictor.observations.distinct
    nearest = Neighborhoods(seen, Metric(), job).nearest_own(parts, job)
    within = _within(covariance, parts, job) - _within(covariance, seen[nearest], job)
    values, _, slopes = links[owners].moments(mean, np.maximum(variance + within, 0))
    wanted = links.forward(means @ values)
    mean, variance, slope = means @ mean, means @ variance, means @ slopes
    if whole.offsets is not None:
        weights = whole.shares * np.maximum(slopes, 1e-9 * slope[owners] + 1e-300)
        weights /= np.bincount(owners, weights)[owners]
        sites, rows = (
            sites.with_shape(replace(whole, weights=weights)),
            np.flatnonzero(whole.counts > 1),
        )
        mean[rows], variance[rows], _ = predictor.moments(
            replace(sites[rows], is_latent=True), regressors[rows], job
        )
    shift, gain = np.zeros(len(sites)), np.ones(len(sites))
    for _ in range(_ROUNDS):
        value, _, own = links.moments(mean + shift, gain**2 * variance)
        reached = links.forward(value)
        is_finite = np.isfinite(wanted) & np.isfinite(reached)
        step = np.subtract(wanted, reached, out=np.zeros(len(sites)), where=is_finite)
        # A row that has arrived stays, so that it does not depend on the others.
        if not (moves := np.abs(step) > 1e-6 * np.sqrt(variance)).any():
            break
        shift[moves] += step[moves]
        gain = np.minimum(np.divide(slope, own, out=gain, where=moves & (own > 0)), 1)
    return sites, shift, gain


def _within(covariance: Covariance, sites: Sites, job: Job) -> Floats:
    """The variance of the field about its mean over each row."""
    times = None if sites.times is None else sites.times * [1, 0]
    points = Sites(
        sites.space,
        Parts(sites.balls.centers, 0 * sites.balls.radii),
        sites.sources,
        {},
        times,
        True,
    )
    return covariance.variances(points, job) - covariance.variances(
        replace(sites, is_latent=True), job
    )
