"""The noise that readings of one geometry at one time have in common."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._base import Floats
from ..covariance import Coincident, Term
from ..solvers import Observations, firsts_of, places_of
from . import _priors
from ._parameters import Parameters


def common_noise(parameters: Parameters) -> list[Term]:
    """The noise that readings share where they are on one geometry at one time."""
    sites = parameters.sites
    # A dispersion is independent between rows, so here one source's repeats count too.
    is_dispersed = parameters.model.family_class.dispersion_name is not None
    if not is_dispersed and len(parameters.sources) == 1:
        return []
    places = places_of(sites.balls, sites.times)
    readers = np.arange(len(sites)) if is_dispersed else sites.sources
    if not (repeated := len(np.unique(places[readers != readers[firsts_of(places)][places]]))):
        return []
    names = {}
    if sites.times is not None:
        # So short a time scale leaves different times independent.
        names["time_scale"] = parameters.hold("noise_time_scale", 1e-12 * parameters.step)
    share = float(_priors.standing(repeated)) ** 2
    declaration = replace(_priors.NUGGET, median=share * _priors.NUGGET.median)
    loadings = parameters.loadings("common_noise", "noise_loading", declaration, 0.2 * share)
    return [Term(Coincident(), names, loadings)]


def repeat_correlations(
    parameters: Parameters, observations: Observations, residuals: Floats
) -> tuple[str | None, ...]:
    """Lets repeated observations agree far better than their noise implies, as copies do."""
    sources = parameters.sources
    names: list[str | None] = [None] * len(sources)
    if observations.pools is None:
        return tuple(names)
    repeats = sources.counts - np.bincount(observations.distinct.sources, minlength=len(names))
    means = observations.totals(residuals) / observations.totals(np.ones(len(residuals)))
    within = np.bincount(parameters.sites.sources, (residuals - observations.at_rows(means)) ** 2)
    for source in np.flatnonzero(repeats).tolist():
        typical = sources.variances[source]
        # From far above, a search would shrink the whole nugget instead.
        start = max(4 * within[source] / repeats[source] / typical, _priors.REPEAT.limits[0])
        names[source] = parameters.add(
            sources.named("repeat_correlation", source), _priors.REPEAT, typical, start=start
        )
    return tuple(names)
