"""What a prediction means: each target as one normal variable on the scale of the link."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._base import Floats, Indices, Job
from ..covariance import Covariance, Sites
from ..families import Link
from ..solvers import Predictor, is_linear, linearise, matched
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
    is_reading = bool((shares == 1).all())
    gain = np.ones(len(sites))
    if link.is_identity:
        mean, variance = _moments(predictor, sites, regressors, shares, job)
    elif is_reading and is_linear(predictor, sites, rows.pieces):
        mean, variance, inflation = predictor.moments(sites, regressors, job)
        mean = widened(link, mean, variance, inflation)
    else:
        # A reading can share its noise with an observed row, but a true value cannot.
        is_shared = any(term.is_noise for term in covariance.terms)
        fresh = _noise(covariance) if is_shared and not shares.any() else None
        linear = linearise(predictor, sites, regressors, rows.pieces, link, job.silent(), fresh)
        sites = linear.sites
        regressors = linear.regressors
        mean, variance = _moments(predictor, sites, regressors, shares, job)
        noise = np.minimum(shares * _noise(covariance)[sites.sources], variance)
        mean, gain = matched(link, linear.mean, linear.slope, mean, variance - noise, noise)
        variance = gain**2 * (variance - noise) + noise
    return Normals(mean, variance, replace(sites, is_latent=not is_reading), regressors, gain)


def widened(link: Link, mean: Floats, variance: Floats, inflation: Floats) -> Floats:
    """The mean of η that keeps the mean of g⁻¹(η) where it was before the ``inflation``.

    The ``variance`` includes that factor, which is for the uncertainty of the parameters.
    """
    expected, _, slopes = link.moments(mean, variance / inflation)
    return matched(link, expected, slopes, mean, np.zeros(len(mean)), variance)[0]


def _moments(
    predictor: Predictor, sites: Sites, regressors: Floats, shares: Floats, job: Job
) -> Floats:
    """The mean and the variance, at those ``shares`` of the way from the truth to a reading."""
    moments = np.zeros((2, len(sites)))
    for is_latent, weights in ((True, 1 - shares), (False, shares)):
        if len(some := np.flatnonzero(weights)):
            chosen: Indices | slice = some if len(some) < len(sites) else slice(None)
            targets = replace(sites[chosen], is_latent=is_latent)
            found = predictor.moments(targets, regressors[chosen], job.silent())
            moments[:, chosen] += weights[chosen] * found[:2]
    job.advance(len(sites))
    return moments


def extents(rows: Rows) -> list[Floats]:
    """Numbers in proportion to the rows' areas, and if they have times, to their durations."""
    areas = rows.balls.radii**2
    return [areas] if rows.times is None else [areas, rows.times[:, 1]]


def noise_shares(rows: Rows, largest: Floats) -> Floats:
    """A reading's noise shrinks in proportion beyond the ``largest`` extents of each source."""
    shares = np.ones(len(rows))
    for own, limits in zip(extents(rows), largest, strict=True):
        # Cells of one grid differ a little, by rounding and by projection.
        limit = (1.01 * limits)[rows.sources]
        np.divide(shares * limit, own, out=shares, where=own > limit)
    return shares


def _noise(covariance: Covariance) -> Floats:
    """The variance of each source's noise, with any that it shares with other sources."""
    common = sum(covariance.loadings(term) ** 2 for term in covariance.terms if term.is_noise)
    return np.asarray(np.add(*covariance.noise()) + common)
