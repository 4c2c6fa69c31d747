"""The prior of each field's direction, whose variance follows the evidence for one.

A direction is two numbers, log(anisotropy) × (cos 2·angle, sin 2·angle), under a normal prior
about 0. As in James and Stein's estimator, that prior has no variance while the score at isotropy
is within chance, and widens smoothly beyond. So no answer jumps where a direction first appears.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._base import Floats, Job
from ..covariance import Covariance, Sites
from ._graph import Metric, Neighborhoods
from ._likelihood import Likelihood, Objective
from ._observations import firsts_of, places_of

#: The score statistic, a χ² on two degrees of freedom, passes this by chance one time in 100.
_CHANCE = 2 * np.log(100)
#: No more places count than a thinned likelihood holds. A direction that they cannot show is too
#: slight to move a prediction.
_MOST_PLACES = 1500


def earned_directions(
    directed: Covariance, isotropy: Objective, likelihood: Likelihood, job: Job
) -> Covariance:
    """Sets the prior of each field's direction, and drops those that have no variance.

    ``isotropy`` is the objective where no field of ``directed`` is stretched yet.
    """
    sites = likelihood.observations.sites
    rows = np.bincount(sites.sources, minlength=len(directed.nuggets))
    effective = _effective_places(sites, likelihood.trend.columns[:, -1], len(rows), job)
    inverse = np.linalg.inv(isotropy.information)
    step = inverse @ isotropy.gradient
    parameters = dict(directed.parameters)
    terms = list(directed.terms)
    fields = [t for t, term in enumerate(terms) if term.is_spatial]
    for t, pair in zip(fields, map(list, directed.directions), strict=True):
        names = dict(terms[t].names)
        is_loaded = [loading is not None for loading in terms[t].loadings]
        # The likelihood takes every row as independent and Gaussian, and so overstates evidence.
        weight = min(effective[is_loaded].sum(), _MOST_PLACES) / max(rows[is_loaded].sum(), 1)
        # With the other fields' directions free too, none is given what may belong to another.
        information = np.linalg.inv(inverse[np.ix_(pair, pair)])
        statistic = weight * step[pair] @ information @ step[pair]
        if statistic > _CHANCE:
            # This shrinks the estimate by the share (chance / statistic)⁴, which soon vanishes.
            precision = information.trace() / 2 / ((statistic / _CHANCE) ** 4 - 1)
            precision += isotropy.precisions[pair[0]] / weight
            ratio = names["anisotropy"]
            parameters[ratio] = replace(parameters[ratio], prior=(1.0, precision**-0.5))
        else:
            del parameters[names.pop("anisotropy")], parameters[names.pop("angle")]
            terms[t] = replace(terms[t], names=names)
    return replace(directed, parameters=parameters, terms=tuple(terms))


def _effective_places(sites: Sites, residuals: Floats, sources: int, job: Job) -> Floats:
    """The number of places that carry each source's variation.

    This is Kish's effective number, for the squared differences between each place and
    the nearest other. It is nearly all places for a Gaussian field, and small if a few stand out.
    """
    places = places_of(sites.balls, sites.sources)
    means = np.bincount(places, residuals) / np.bincount(places)
    distinct = sites[firsts_of(places)]
    effective = np.zeros(sources)
    for source in np.flatnonzero(np.bincount(distinct.sources) > 1):
        own = np.flatnonzero(distinct.sources == source)
        some = distinct[own]
        nearest = Neighborhoods(some, Metric(), job).of(some, 2, job)
        squares = np.diff(means[own[nearest]]).ravel() ** 2
        if squares.any():
            shares = squares / squares.sum()
            # In a Gaussian field at random places, such differences have a kurtosis of nearly 4.
            effective[source] = min(4 / (shares @ shares), len(own))
    return effective
