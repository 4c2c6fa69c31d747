"""The priors of the variances and loadings, and the scales of the data that all priors are in.

A kernel declares the priors of its own parameters.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import special
from scipy.spatial import KDTree

from .._base import Floats, Indices, Job
from ..covariance import VARIANCE, Covariance, Declaration, Sites, lifted
from ..geometry import Balls, Space, pairwise
from ..solvers import Observations

#: Each of these is in multiples of its source's variance about the trend.
MINOR_VARIANCE = replace(VARIANCE, median=0.15, sd=2.0)
NUGGET = Declaration((2e-8, 2e3), median=0.1, sd=2.5)
REPEAT = replace(VARIANCE, sd=3.0)
#: That of a curve, of a group, or of the difference between two intercepts.
EFFECT_VARIANCE = replace(VARIANCE, median=0.03, sd=2.0, start=0.05)
#: Counts show the variance of their log rates only roughly, so its prior is wider.
RATE_VARIANCE = replace(VARIANCE, sd=2.0)
#: In multiples of the semivariance between neighbouring rows, which alone would hardly bound it.
SHORT_VARIANCE = replace(VARIANCE, median=2.0, sd=1.0)
#: In multiples of the ratio of the two sources' sds.
LOADING = Declaration((-50.0, 50.0), median=0.0, sd=1.5, transform="linear")

#: The confidence of the upper limit on a source's variance that sets the scale of its priors.
_CONFIDENCE = 0.9
#: Rows with one centre show no typical scale, and could seem to average away nearly all.
_LEAST_KEPT = 0.1
#: The typical variance of a log rate.
_TYPICAL_RATE_VARIANCE = 0.3
#: The places at which a second kind of row is about as likely another instrument as not.
_SEVERAL = 6.0


def standing(places: Indices | int) -> Floats:
    """From 0 to 1, how far rows at so many ``places`` count as a kind of their own.

    One or two points among areas, or repeats among single readings, are most likely accidents of
    the table. From about twenty, this is 1.
    """
    return np.asarray(
        -np.expm1(-np.square(np.minimum(places, 4 * _SEVERAL) / _SEVERAL)) / -np.expm1(-16)
    )


def source_variances(
    observations: Observations, residuals: Floats, counts: Indices, nugget: float, has_priors: bool
) -> Floats:
    """Each Gaussian source's variance about the trend. ``counts`` holds its number of rows."""
    known = 0.0 if observations.errors is None else float(observations.errors.mean())
    overall = float(np.mean(residuals**2)) or max(nugget, known) or 1.0
    freedom = counts - 1 if has_priors else counts
    squares = np.bincount(observations.sites.sources, residuals**2, len(counts))
    variances = squares / np.maximum(freedom, 1)
    variances = np.where(variances > 1e-20 * overall, variances, overall)
    if not has_priors:
        return variances
    # A few values can agree by chance, so the priors start from the high side of their spread.
    freedom = np.maximum(freedom, 2)
    return np.asarray(variances * freedom / special.chdtri(freedom, _CONFIDENCE))


def rate_variance(observations: Observations, residuals: Floats, is_dispersed: bool) -> float:
    """The variance of log rates that counting cannot explain, unless it hides too much to tell."""
    assert observations.errors is not None, "pseudo-observations have variances"
    hidden = min(float(np.median(observations.errors)), _TYPICAL_RATE_VARIANCE)
    found = max(float(np.mean(residuals**2) - observations.errors.mean()), hidden)
    # More may be the rows' own. A field that the data could not rule out would raise every mean.
    return min(found, 1.0) if is_dispersed else found


def typical_distance(sites: Sites) -> float:
    """The mean bh between rows, from a few hundred of them. It is 0 only if all coincide."""

    def among(rows: slice) -> Balls:
        return Balls(sites.balls.centers[rows], sites.balls.radii[rows], space=sites.space)

    some = among(slice(None, None, len(sites) // 256 + 1))
    mean = pairwise(some, progress=False).mean()
    return float(mean or pairwise(some[0], among(slice(None)), progress=False).max())


def semivariance(observations: Observations, residuals: Floats) -> float:
    """That of the ``residuals`` between neighbouring rows, beyond their known errors."""
    first, second = neighbors_of(observations.sites.balls.centers, observations.sites.space)
    whole = np.mean((residuals[first] - residuals[second]) ** 2) / 2
    noise = 0 if observations.errors is None else observations.errors.mean()
    # Counting can hide a variation of about its own size.
    return float(max(whole - noise, noise / 10, 1e-4 * residuals.var()) or 1.0)


def neighbors_of(centers: Floats, space: Space) -> Indices:
    """Pairs of rows, as two arrays, which join each of the ``centers`` to the four nearest."""
    points = lifted(centers, space)
    near = KDTree(points).query(points, [2, 3, 4, 5])[1]
    first, rank = np.nonzero(near < len(points))
    return np.array([first, near[first, rank]])


def typical_times(times: Floats) -> tuple[float, float]:
    """The usual step between times, and the geometric mean of that and their whole span."""
    moments = np.unique(times[:, 0])
    longest = 2 * times[:, 1].max()
    step = float(np.median(np.diff(moments))) if len(moments) > 1 else longest or 1.0
    return step, float(np.sqrt(step * max(np.ptp(moments), longest, step)))


def at_points(covariance: Covariance, sites: Sites, reference: int, job: Job) -> Covariance:
    """Raises each variance's prior by what the rows average away at a typical scale."""
    parameters = dict(covariance.parameters)
    for term in covariance.terms:
        # The reference source comes last, and so speaks for a variance that it shares.
        order = (*range(len(term.loadings)), reference)
        owners = {names[0]: source for source in order if (names := term.loadings[source])}
        for name, source in owners.items():
            rows = np.flatnonzero(sites.sources == source)
            prior = parameters[name].prior
            if prior is None or not len(rows):
                continue
            some = sites[rows[:: len(rows) // 256 + 1]]
            bound = covariance.bound(term, [some])
            kept = bound.variances(some, job)
            median = prior[0] / max(kept.mean(), _LEAST_KEPT)
            parameters[name] = replace(parameters[name], prior=(median, prior[1]))
    return replace(covariance, parameters=parameters)
