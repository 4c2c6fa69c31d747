"""Posterior linearisation: the mean of g⁻¹(η) over a row, as a linear function of η.

A row reports Σ w·g⁻¹(η) over its parts. About the posterior, that moves with each part by the
part's weight times the mean slope of g⁻¹ there. So on the scale of the link the row is again a
weighted mean of η, plus a shift that makes its expected value exact.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._base import Floats, Indices, Job
from ..covariance import SHAPE, Covariance, Sites
from ..families import Link
from ._graph import Metric, Neighborhoods
from ._predictor import Predictor
from ._within import within_variance


@dataclass(frozen=True, eq=False)
class Pieces:
    """What a finer map puts inside each row. Row i has the pieces ``offsets[i]:offsets[i + 1]``."""

    offsets: Indices
    #: The number, within its row, of the part whose field each piece takes.
    parts: Indices
    #: They sum to 1 in each row, and in each part to that part's weight.
    weights: Floats
    regressors: Floats

    def __getitem__(self, rows: Indices) -> Pieces:
        counts = np.diff(self.offsets)[rows]
        offsets = np.append(0, np.cumsum(counts))
        kept = np.repeat(self.offsets[rows] - offsets[:-1], counts) + np.arange(offsets[-1])
        return Pieces(offsets, self.parts[kept], self.weights[kept], self.regressors[kept])


class Linearisation(NamedTuple):
    """Some rows as weighted means of η."""

    #: With the parts, and the regressors, weighted by the slope of g⁻¹.
    sites: Sites
    regressors: Floats
    #: Each row's expected value on the user's scale, and its slope as all of η rises.
    mean: Floats
    slope: Floats
    #: The variance of η at a point of the row.
    point_variance: Floats
    #: The mean and the variance of η, as two rows, for a row of one part. NaN for any other.
    eta: Floats


def has_parts(covariance: Covariance, sites: Sites) -> bool:
    """Whether the field varies within any row. Under a set-indexed kernel it does not."""
    is_averaged = any(term.kernel.is_mean for term in covariance.terms)
    return is_averaged and (sites.has_periods or not sites.is_points)


def linearise(
    predictor: Predictor,
    sites: Sites,
    regressors: Floats,
    pieces: Pieces | None,
    link: Link,
    job: Job,
    fresh_noise: Floats | None = None,
) -> Linearisation:
    """About the posterior of ``predictor``. The mean is that of a reading, with its noise.

    With ``fresh_noise``, each source's variance of it, that noise is shared with no observed row.
    """
    shape = sites.parts(SHAPE)
    parts, averaging = replace(sites, is_latent=fresh_noise is not None).split()
    owners = shape.owners
    part_regressors = regressors[owners]
    homes, weights = np.arange(len(parts)), shape.shares
    if pieces is not None:
        homes = np.repeat(averaging.indptr[:-1], np.diff(pieces.offsets)) + pieces.parts
        weights = pieces.weights
        part_regressors = _means(homes, weights, len(parts)) @ pieces.regressors
    mean, variance = predictor.kriged(parts, part_regressors, job)
    eta = np.full((2, len(sites)), np.nan)
    if pieces is None:
        is_whole = shape.counts == 1
        eta[:, is_whole] = mean[is_whole[owners]], variance[is_whole[owners]]
    variance = np.maximum(variance + unseen_variance(predictor, parts, job), 0)
    if fresh_noise is not None:
        variance += fresh_noise[parts.sources]
    mean, variance, rows = mean[homes], variance[homes], owners[homes]
    if pieces is not None:
        contrasts = pieces.regressors - part_regressors[homes]
        mean += contrasts @ predictor.draw.coefficients
        variance += ((contrasts @ predictor.draw.factor) ** 2).sum(axis=1)
    expected, _, slopes = link[rows].moments(mean, variance)
    averaging = _means(rows, weights, len(sites))
    row_slopes = averaging @ slopes
    # The core needs every weight above 0, even where g⁻¹ is flat.
    pulls = weights * (slopes + 1e-9 * row_slopes[rows] + 1e-200)
    pulls /= np.bincount(rows, pulls, len(sites))[rows]
    if shape.offsets is not None:
        shares = np.bincount(homes, pulls, len(shape.radii)).astype(float)
        sites = sites.with_shape(replace(shape, weights=shares))
    if pieces is not None:
        regressors = _means(rows, pulls, len(sites)) @ pieces.regressors
    at_point = averaging @ variance
    return Linearisation(sites, regressors, averaging @ expected, row_slopes, at_point, eta)


def matched(
    link: Link, expected: Floats, slopes: Floats, mean: Floats, variance: Floats, noise: Floats
) -> tuple[Floats, Floats]:
    """The normal on the link's scale whose g⁻¹ has the ``expected`` value and mean ``slopes``.

    It starts from the weighted mean of η, which has that ``mean`` and ``variance``. The results are
    the normal's mean, and the gain a for which its variance is a²·``variance`` + ``noise``.
    """
    mean, gain = mean.copy(), np.ones(len(mean))
    wanted = link.forward(expected)
    # A row that has arrived stays, so that it does not depend on the others.
    moving = np.flatnonzero(np.isfinite(wanted))
    for turn in range(60):
        own = link[moving]
        total = gain[moving] ** 2 * variance[moving] + noise[moving]
        value, _, slope = own.moments(mean[moving], total)
        with np.errstate(all="ignore"):
            gap = wanted[moving] - own.forward(value)
            newton = gap / (own.derivative(value) * slope)
            longest = np.abs(gap) + np.sqrt(total)
            step = np.clip(np.where(np.isfinite(newton), newton, gap), -longest, longest)
            ratio = np.fmin(slopes[moving] / slope, 1)
        is_finite = np.isfinite(step)
        mean[moving] += np.where(is_finite, step, 0)
        # The gain only shapes the interval, so it stops in time for the mean to arrive.
        is_gaining = (np.abs(ratio - gain[moving]) > 2e-3) & (variance[moving] > 0) & (turn < 15)
        gain[moving] += np.where(is_finite & is_gaining, (ratio - gain[moving]) / 2, 0)
        # Newton's step leaves an error of about its square.
        is_far = np.abs(step) > 3e-4 * np.minimum(np.sqrt(total), 1)
        if not len(moving := moving[is_finite & (is_far | is_gaining)]):
            break
    return mean, gain


def _means(groups: Indices, weights: Floats, count: int) -> sparse.csr_array:
    """The matrix that takes the weighted mean in each of ``count`` groups."""
    shares = weights / np.bincount(groups, weights, count)[groups]
    return sparse.csr_array((shares, (groups, np.arange(len(groups)))), (count, len(groups)))


def unseen_variance(predictor: Predictor, parts: Sites, job: Job) -> Floats:
    """The variance of η at a point about its mean over each part."""
    covariance, observations = predictor.draw.covariance, predictor.observations
    variance = within_variance(covariance, parts, job)
    if observations.shifts is None and has_parts(covariance, observations.sites) and len(parts):
        # A sampler or an old fit has g⁻¹ outside the mean, so its η holds what varies within a row.
        seen = observations.distinct
        nearest = Neighborhoods(seen, Metric(), job).nearest_own(parts, job)
        variance -= within_variance(covariance, seen[nearest], job)
    return variance
