"""What a prediction means: each target as one normal variable on the scale of the link."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._base import Floats, Indices, Job
from ..covariance import SHAPE, Covariance, Resolution, Sites
from ..families import Link
from ..solvers import Predictor, linearise, matched, unseen_variance
from ._rows import Rows


class Normals(NamedTuple):
    """For each target, the normal whose inverse link is its prediction."""

    mean: Floats
    variance: Floats
    #: Each moves by its ``gain`` times the error of predicting these.
    sites: Sites
    regressors: Floats
    gain: Floats

    def draws(
        self,
        predictor: Predictor,
        draws: int,
        levels: Mapping[int, Indices],
        rng: np.random.Generator,
        job: Job,
    ) -> Floats:
        """Joint draws, a row each.

        ``levels`` gives each target's level, by the regressor that stands for any new one.
        """
        _, variance, inflation = predictor.moments(self.sites, self.regressors, job.silent())
        shared = np.minimum(self.gain**2 * variance, self.variance)
        factors = np.sqrt(shared * inflation / np.where(variance > 0, variance, 1))
        seen = self.regressors.copy()
        seen[:, list(levels)] = 0
        values = predictor.errors(self.sites, seen, draws, rng, job)
        # New levels have one regressor between them, but each has an effect of its own.
        for column, own_levels in levels.items():
            sds = self.regressors[:, column] * np.linalg.norm(predictor.draw.factor[column])
            effects = rng.standard_normal((own_levels.max(initial=0) + 1, draws))
            values += sds[:, None] * effects[own_levels]
        values *= factors[:, None]
        if (own := np.sqrt(self.variance - shared)).any():
            values += own[:, None] * rng.standard_normal(values.shape)
        return np.ascontiguousarray(values.T + self.mean)


def normals(
    predictor: Predictor, rows: Rows, sites: Sites, link: Link, shares: Floats, job: Job
) -> Normals:
    """The normal of each target, whose variance has the target's share of a reading's noise.

    Under a link its mean is a reading's whatever the share, as noise on that scale raises the mean.
    """
    covariance = predictor.draw.covariance
    regressors = rows.regressors
    noise = _noise(covariance)[sites.sources]
    is_whole = rows.pieces is None and sites.parts(SHAPE).offsets is None
    if not (link.is_identity or is_whole):
        # A reading can share its noise with an observed row, but a true value cannot.
        fresh = _noise(covariance) if _shares_noise(covariance) and not shares.any() else None
        linear = linearise(predictor, sites, regressors, rows.pieces, link, job.silent(), fresh)
        sites, regressors, expected, slopes, *_ = linear
    mean, variance, known = _moments(predictor, sites, regressors, shares, job)
    gain = np.ones(len(sites))
    if not link.is_identity:
        if is_whole:
            at_point = known + (1 - shares) * noise + unseen_variance(predictor, sites, job)
            expected, _, slopes = link.moments(mean, np.maximum(at_point, 0))
        noise = np.minimum(shares * noise, variance)
        mean, gain = matched(link, expected, slopes, mean, variance - noise, noise)
        variance = gain**2 * (variance - noise) + noise
    is_latent = bool((shares < 1).any())
    return Normals(mean, variance, replace(sites, is_latent=is_latent), regressors, gain)


def widened(link: Link, mean: Floats, variance: Floats, inflation: Floats) -> Floats:
    """The mean of η that keeps the mean of g⁻¹(η) where it was before the ``inflation``.

    The ``variance`` includes that factor, which is for the uncertainty of the parameters.
    """
    expected, _, slopes = link.moments(mean, variance / inflation)
    return matched(link, expected, slopes, mean, np.zeros(len(mean)), variance)[0]


def _moments(
    predictor: Predictor, sites: Sites, regressors: Floats, shares: Floats, job: Job
) -> Floats:
    """The mean and the variance, at those ``shares`` of the way from the truth to a reading.

    A third row has the variance without the uncertainty of the parameters.
    """
    covariance = predictor.draw.covariance
    # Unless it is shared with observed rows, a reading's noise only adds to the truth's variance.
    truth = None
    if not _shares_noise(covariance):
        truth = predictor.kriged(replace(sites, is_latent=True), regressors, job.silent())
    moments = np.zeros((3, len(sites)))
    for is_latent, weights in ((True, 1 - shares), (False, shares)):
        if not len(some := np.flatnonzero(weights)):
            continue
        chosen: Indices | slice = some if len(some) < len(sites) else slice(None)
        targets = replace(sites[chosen], is_latent=is_latent)
        if truth is None:
            mean, known = predictor.kriged(targets, regressors[chosen], job.silent())
        else:
            mean = truth[0][chosen]
            known = truth[1][chosen] + (0 if is_latent else _noise(covariance)[targets.sources])
        inflation = predictor.inflation(targets, regressors[chosen], known, job.silent())
        for total, own in zip(moments, (mean, known * inflation, known), strict=True):
            total[chosen] += weights[chosen] * own
    job.advance(len(sites))
    return moments


def noisy_extents(observed: Rows, sources: int, job: Job) -> Floats:
    """For each source, the :func:`_extents` up to which a target has all of a reading's noise.

    Those are of its largest row, or if larger, of what each of its sites and times has to itself.
    """
    each = _extents(observed)
    found = np.zeros((len(each), sources))
    for source in np.unique(observed.sources):
        own = observed.sources == source
        spacing = Resolution(observed.balls.centers[own], observed.balls.space).spacing(job)
        typical = [spacing**2 / 2]
        if observed.times is not None:
            steps = np.diff(np.unique(observed.times[own, 0]))
            typical.append(np.median(steps) / 2 if len(steps) else 0)
        found[:, source] = np.maximum(typical, [extent[own].max() for extent in each])
    return found


def noise_shares(rows: Rows, noisy: Floats) -> Floats:
    """A reading's noise shrinks in proportion beyond the :func:`noisy_extents` of its source."""
    shares = np.ones(len(rows))
    for own, limits in zip(_extents(rows), noisy, strict=True):
        # Cells of one grid differ a little, by rounding and by projection.
        limit = (1.01 * limits)[rows.sources]
        np.divide(shares * limit, own, out=shares, where=own > limit)
    return shares


def _extents(rows: Rows) -> list[Floats]:
    """Numbers in proportion to the rows' areas, and if they have times, to their durations."""
    areas = rows.balls.radii**2
    return [areas] if rows.times is None else [areas, rows.times[:, 1]]


def _shares_noise(covariance: Covariance) -> bool:
    return any(term.is_noise for term in covariance.terms)


def _noise(covariance: Covariance) -> Floats:
    """The variance of each source's noise, with any that it shares with other sources."""
    common = sum(covariance.loadings(term) ** 2 for term in covariance.terms if term.is_noise)
    return np.asarray(np.add(*covariance.noise()) + common)
