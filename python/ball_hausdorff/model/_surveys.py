"""Rows with known errors, whose own variation is real, as in Fay and Herriot's model."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree

from .._base import Flags, Floats, Indices
from ..covariance import SHAPE, Sites, lifted
from ..families import Link
from ..solvers import LeftOut, Predictor
from ._normals import Normals, widened
from ._rows import Rows


def has_known_errors(observed: Rows, sources: int) -> Flags:
    """Which sources have any, even of 0."""
    return np.asarray(np.bincount(observed.sources, observed.sizes >= 0, sources) > 0)


def same_rows(targets: Sites, observed: Sites) -> tuple[Indices, Indices]:
    """The targets that have the geometry, time and source of an observed row, and those rows."""
    own, known = _identities(targets), _identities(observed)
    distances, nearest = KDTree(known).query(own)
    found = np.flatnonzero(distances <= 1e-6 * targets.balls.radii + 1e-14 * np.abs(own).max(1))
    is_alike = targets.sources[found] == observed.sources[nearest[found]]
    if targets.times is not None and observed.times is not None:
        is_alike &= (targets.times[found] == observed.times[nearest[found]]).all(axis=1)
    return found[is_alike], nearest[found[is_alike]]


def with_true_values(
    normals: Normals,
    targets: Indices,
    rows: Indices,
    contrasts: Floats,
    predictor: Predictor,
    left_out: LeftOut,
    link: Link,
) -> Normals:
    """Gives some ``targets`` the true values of the observed ``rows``, each with its own variation.

    ``contrasts`` are the targets' regressors less those of the rows.
    """
    observations, estimate = predictor.observations, predictor.draw
    assert observations.errors is not None, "the rows have known errors"
    errors = observations.errors[rows]
    posterior = np.take(left_out.cavities.given(observations), rows, axis=1)
    nuggets = np.add(*estimate.covariance.noise())[observations.sites.sources[rows]]
    mean, variance, gain = normals.mean.copy(), normals.variance.copy(), normals.gain.copy()
    own = posterior[0] + contrasts @ estimate.coefficients
    inflation = left_out.inflation[rows]
    variance[targets] = posterior[1] * inflation
    mean[targets] = widened(link[targets], own, variance[targets], inflation)
    gain[targets] = errors / np.maximum(errors + nuggets, np.finfo(float).tiny)
    return normals._replace(mean=mean, variance=variance, gain=gain)


def _identities(sites: Sites) -> Floats:
    """Coordinates that agree for one geometry, time and source."""
    balls = sites.balls
    centers = lifted(balls.centers, sites.space)
    centroids = lifted(sites.parts(SHAPE).merged(sites.space).centers, sites.space)
    times = [] if sites.times is None else [sites.times]
    # Two shapes can share a ball. Their centroids tell them apart, but are found only roughly,
    # so they may differ by a tenth of the radius.
    return np.column_stack(
        [centers, balls.radii, 1e-5 * (centroids - centers), sites.sources, *times]
    )
