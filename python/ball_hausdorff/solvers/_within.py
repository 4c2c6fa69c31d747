"""The variation of a field within rows: how it raises their means, and the prior that limits it.

No row shows that variation: it is extrapolated from the differences between rows. Those can be
so large, as between a count of 0 and one of thousands, that each row's mean would rest on peaks
in a sliver of it. The prior leaves such differences to the rows' own noise.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._base import Floats, Job
from ..covariance import Covariance, Parts, Sites
from ..families import Link
from ._likelihood import Objective

#: A row whose logarithm has the variance w within it adds −(w / _MOST)^_POWER / _POWER to the log
#: prior. At _MOST, half of the row's mean comes from a thousandth of its area.
_MOST = 9.0
_POWER = 6


class Bend(NamedTuple):
    """How the shifts of one linearisation move with the parameters.

    A curved g⁻¹ turns what varies within a row into a higher mean. A search that held the shifts
    would not see that cost of a larger variance, and would end below the likelihood's peak.
    """

    #: Each row's weighted mean of η.
    mean: Floats
    #: The share of the field's variance within each row that the data leave unknown.
    unknown: Floats
    #: The shifts, less the part that moves.
    rest: Floats | float = 0.0

    def shifts(self, link: Link, within: Floats) -> Floats:
        """The shifts under a ``link``, where the field has this variance ``within`` each row."""
        rise = link.forward(link.moments(self.mean, self.unknown * within)[0]) - self.mean
        rise = np.where(np.isfinite(rise), rise, 0)
        # The intercept, and its prior, would take up what all rows share.
        return np.asarray(self.rest + rise - rise.mean())


def within_variance(covariance: Covariance, sites: Sites, job: Job) -> Floats:
    """The variance of the field about its mean over each row."""
    if sites.is_points and not sites.has_periods:
        return np.zeros(len(sites))
    instants = None if sites.times is None else sites.times * [1, 0]
    centers = Parts(sites.balls.centers, 0 * sites.balls.radii)
    points = Sites(sites.space, centers, sites.sources, {}, instants, is_latent=True)
    whole = replace(sites, is_latent=True)
    return np.maximum(covariance.variances(points, job) - covariance.variances(whole, job), 0)


def with_prior(objective: Objective, within: Floats, slopes: Floats) -> Objective:
    """Adds the prior on the variance ``within`` some rows, which has these ``slopes``."""
    shares = within / _MOST
    slopes = slopes / _MOST
    curvature = _POWER * (slopes * shares ** (_POWER - 2)) @ slopes.T
    return objective._replace(
        value=objective.value - float((shares**_POWER).sum()) / _POWER,
        gradient=objective.gradient - slopes @ shares ** (_POWER - 1),
        information=objective.information + curvature,
    )
