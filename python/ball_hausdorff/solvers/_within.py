"""The variation of a field within rows, and the prior that limits it under a link.

No row shows that variation: it is extrapolated from the differences between rows. Those can be
so large, as between a count of 0 and one of thousands, that each row's mean would rest on peaks
in a sliver of it. The prior leaves such differences to the rows' own noise.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._base import Floats, Job
from ..covariance import Covariance, Parts, Sites
from ._family import WIDTH
from ._likelihood import Objective

#: A row whose logarithm has the variance w within it adds −(w / _MOST)^_POWER / _POWER to the log
#: prior. At _MOST, half of the row's mean comes from a thousandth of its area.
_MOST = 9.0
_POWER = 6


def within_variance(covariance: Covariance, sites: Sites, job: Job) -> Floats:
    """The variance of the field about its mean over each row."""
    instants = None if sites.times is None else sites.times * [1, 0]
    centers = Parts(sites.balls.centers, 0 * sites.balls.radii)
    points = Sites(sites.space, centers, sites.sources, {}, instants, is_latent=True)
    whole = replace(sites, is_latent=True)
    return covariance.variances(points, job) - covariance.variances(whole, job)


def with_prior(objective: Objective, covariance: Covariance, sites: Sites, job: Job) -> Objective:
    """Adds the prior on the variance within the ``sites`` to an objective at ``covariance``."""
    sills = sum(covariance.loadings(term, is_latent=True) ** 2 for term in covariance.terms)
    # No row holds more than the sill, so this skips only a prior too slight to move a search.
    if len(sites) * (np.max(sills) / _MOST) ** _POWER < WIDTH:
        return objective
    shares = within_variance(covariance, sites, job) / _MOST
    moved = covariance.unconstrained + WIDTH * np.eye(len(covariance.free))
    nearby = [within_variance(covariance.at(values), sites, job) / _MOST for values in moved]
    slopes = (np.reshape(nearby, (-1, len(sites))) - shares) / WIDTH
    curvature = _POWER * (slopes * shares ** (_POWER - 2)) @ slopes.T
    return objective._replace(
        value=objective.value - float((shares**_POWER).sum()) / _POWER,
        gradient=objective.gradient - slopes @ shares ** (_POWER - 1),
        information=objective.information + curvature,
    )
