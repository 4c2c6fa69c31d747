"""The prior of each field's direction: none, or else one that is normal about isotropy.

A direction is two numbers, log(anisotropy) × (cos 2·angle, sin 2·angle). A fit with every direction
free gives the posterior odds that a field has one. It keeps none while those are below 1, and is
shrunk by the share 1/odds beyond. So no answer jumps where a direction first appears.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._base import Floats, Job
from ..covariance import ANGLE, ANISOTROPY, Covariance, Sites
from ._graph import Metric, Neighborhoods
from ._likelihood import Likelihood, Objective
from ._observations import firsts_of, places_of
from ._vecchia import THINNED

#: Before the data are seen, one field in five has a direction.
_PRIOR_ODDS = 1 / 4
#: A place is compared with so many around it, since huge values that lie together hide each other.
_AROUND = 9
#: A greater anisotropy opens gaps between a row's parts, where a curved link could hide any mass.
_MOST_CURVED_ANISOTROPY = 4.0
_DIRECTION = ("anisotropy", "angle")


def with_directions(covariance: Covariance, has_curved_means: bool) -> Covariance:
    """Gives each field a free direction of its own, which starts at isotropy.

    ``has_curved_means`` says whether a curved link is averaged over the parts of areas.
    """
    ratio = ANISOTROPY.parameter(start=1.0)
    if has_curved_means:
        ratio = replace(ratio, limits=(1.0, _MOST_CURVED_ANISOTROPY))
    parameters = dict(covariance.parameters)
    terms = []
    for term in covariance.terms:
        names = dict(term.names)
        if term.is_spatial:
            # Each is named as the field's scale is, such as own_angle[area].
            names |= {own: names["scale"].replace("scale", own, 1) for own in _DIRECTION}
            parameters[names["anisotropy"]] = ratio
            parameters[names["angle"]] = ANGLE.parameter(np.degrees(1))
        terms.append(replace(term, names=names))
    directed = replace(covariance, parameters=parameters, terms=tuple(terms))
    # This moves each ratio just off 1, where its angle would have no derivative.
    return directed.at(directed.unconstrained)


def evidence_weights(directed: Covariance, likelihood: Likelihood, job: Job) -> Floats:
    """For each field, the share of the likelihood's evidence that counts for its direction.

    The likelihood takes every row as Gaussian and each day as new. But a direction must show in
    many places, of which a thinned likelihood holds only so many.
    """
    sites = likelihood.observations.sites
    rows = np.bincount(sites.sources, minlength=len(directed.nuggets))
    effective = _effective_places(sites, likelihood.trend.columns[:, -1], len(rows), job)
    fields = [term for term in directed.terms if term.is_spatial]
    is_loaded = np.array([[own is not None for own in term.loadings] for term in fields])
    return np.asarray(np.minimum(is_loaded @ effective, THINNED) / np.maximum(is_loaded @ rows, 1))


def earned_directions(
    directed: Covariance, peak: Objective, isotropy: float, weights: Floats
) -> Covariance:
    """Sets the prior of each field's direction, and drops those that the odds are against.

    The ``peak`` has every direction free, and ``isotropy`` is the objective's value with none.
    """
    inverse = np.linalg.inv(peak.information)
    # A rough search ends a little short of the peak.
    step = inverse @ peak.gradient
    gain = max(peak.value - isotropy + float(step @ peak.gradient) / 2, 0.0)
    estimate = peak.unconstrained + step

    def precision_of(places: list[int]) -> Floats:
        return np.asarray(np.linalg.inv(inverse[np.ix_(places, places)]))

    def wald(places: list[int]) -> float:
        return float(estimate[places] @ precision_of(places) @ estimate[places])

    together = wald([place for pair in directed.directions for place in pair])
    parameters = dict(directed.at(peak.unconstrained).parameters)
    terms = list(directed.terms)
    fields = [t for t, term in enumerate(terms) if term.is_spatial]
    for t, pair, weight in zip(fields, map(list, directed.directions), weights, strict=True):
        names = dict(terms[t].names)
        # With the other fields' directions free too, none is given what may belong to another.
        own_gain = gain * wald(pair) / (together or 1)
        if wald(pair) < together / 2:
            # The gain of a strong direction outruns its Wald statistic, and must not spill over.
            own_gain = min(own_gain, wald(pair) / 2)
        prior = peak.precisions[pair[0]]
        # By Laplace's method, a direction pays for how far the data narrow its prior.
        narrowing = 1 + weight * np.maximum(np.linalg.eigvalsh(precision_of(pair)) / prior - 1, 0)
        log_odds = np.log(_PRIOR_ODDS) + weight * own_gain - np.log(narrowing).sum() / 2
        if log_odds > 0:
            curvature = 2 * own_gain / (estimate[pair] @ estimate[pair])
            precision = prior / weight + curvature * np.exp(-log_odds) / -np.expm1(-log_odds)
            ratio = names["anisotropy"]
            parameters[ratio] = replace(parameters[ratio], prior=(1.0, precision**-0.5))
        else:
            del parameters[names.pop("anisotropy")], parameters[names.pop("angle")]
            terms[t] = replace(terms[t], names=names)
    return replace(directed, parameters=parameters, terms=tuple(terms))


def _effective_places(sites: Sites, residuals: Floats, sources: int, job: Job) -> Floats:
    """The number of places that carry each source's variation.

    This is Kish's effective number, for the squared difference between each place and the mean
    around it. It is nearly all places for a Gaussian field, and small if a few stand out.
    """
    places = places_of(sites.balls, sites.sources)
    means = np.bincount(places, residuals) / np.bincount(places)
    distinct = sites[firsts_of(places)]
    effective = np.zeros(sources)
    for source in np.flatnonzero(np.bincount(distinct.sources) > 1):
        own = np.flatnonzero(distinct.sources == source)
        some = distinct[own]
        nearest = Neighborhoods(some, Metric(), job).of(some, min(_AROUND, len(own)), job)
        squares = (means[own] - means[own[nearest]].mean(axis=1)) ** 2
        if squares.any():
            shares = squares / squares.sum()
            kish = 1 / (shares @ shares)
            # That is a third of the places for normal differences, so they count thrice. A few that
            # stand out count twice: two in a line are then chance, and a plume of nine is not.
            effective[source] = min(kish * (2 + 3 * kish / len(own)), len(own))
    return effective
