"""Rows so close together that they would fill each other's neighbours, and say nothing new."""

from __future__ import annotations

import numpy as np

from .._base import Indices, Job
from ..covariance import Covariance, Parts, Sites
from ..geometry import Euclidean
from ._observations import Observations, pools_of

#: The fewest rows that make a crowd.
_CROWD = 8
#: Across a crowd, the field differs by less than this share of its variance and of the noise's.
_ALIKE = 0.02


def crowd_pools(observations: Observations, covariance: Covariance, job: Job) -> Indices | None:
    """Numbers the rows so that each crowd is one site, or gives None if there is no crowd."""
    source = int(np.bincount(observations.sites.sources).argmax())
    scale = covariance.values(covariance.terms[0])["scale"]
    lags = scale * np.append(0, np.geomspace(1e-6, 1, 40))
    points = Parts(np.outer(lags, [1, 0]), np.zeros(len(lags)))
    line = Sites(Euclidean(), points, np.full(len(lags), source, np.int32), is_latent=True)
    shared = covariance.matrix(line[:1], line, job)[0]
    noise = covariance[covariance.nuggets[source]]
    if observations.errors is not None:
        noise += float(np.median(observations.errors))
    width = lags[shared[0] - shared <= _ALIKE * min(shared[0], noise)].max()
    pools = pools_of(observations.sites, float(width), _CROWD)
    if pools is None or pools.max() + 1 >= len(observations.distinct):
        return None
    return pools
