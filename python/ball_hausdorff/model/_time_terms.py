"""The terms that the default adds where the rows have several times."""

from __future__ import annotations

import numpy as np

from ..covariance import SCALE, Microscale, Term
from ..solvers import firsts_of, places_of
from . import _priors
from ._parameters import Parameters


def time_terms(parameters: Parameters, shared: Term) -> list[Term]:
    """What lasts and what a time shares, with the kernel of the ``shared`` field."""
    if not parameters.has_several_times:
        return []
    terms = [_lasting_field(parameters, shared), *_station_offsets(parameters)]
    return terms + ([_temporal_term(parameters, shared)] if parameters.reach else [])


def _lasting_field(parameters: Parameters, shared: Term) -> Term:
    """The field that each place keeps at all times."""
    names = {own: name for own, name in shared.names.items() if own != "time_scale"}
    names["scale"] = parameters.scale("lasting_scale", shared.kernel, 0.25)
    loadings = parameters.loadings("lasting_variance", "lasting_loading", _priors.MINOR_VARIANCE)
    return Term(shared.kernel, names, loadings)


def _station_offsets(parameters: Parameters) -> list[Term]:
    """What each point keeps at all times, and shares with no other however near."""
    sites = parameters.sites
    sources = parameters.sources
    places = places_of(sites.balls, sites.sources)
    assert sites.times is not None
    is_later = sites.times[:, 0] != sites.times[firsts_of(places)[places], 0]
    is_repeat = is_later & (sites.balls.radii == 0)
    loadings: list[tuple[str, ...] | None] = [None] * len(sources)
    for source in np.unique(sites.sources[is_repeat]).tolist():
        stations = len(np.unique(places[is_repeat & (sites.sources == source)]))
        typical = sources.variances[source] * float(_priors.standing(stations)) ** 2
        name = sources.named("lasting_nugget", source)
        loadings[source] = (parameters.add(name, _priors.NUGGET, typical, "signal", 0.05),)
    if not any(loadings):
        return []
    return [Term(Microscale(), {}, tuple(loadings), is_separate=len(loadings) > 1)]


def _temporal_term(parameters: Parameters, shared: Term) -> Term:
    """What all places share at one time, such as a good year or an epidemic's wave."""
    # A few years cannot show this scale, and then count as nearly independent.
    names = {"time_scale": parameters.add("temporal_scale", SCALE, parameters.step)}
    loadings = []
    for source, typical in enumerate(parameters.sources.variances):
        name = parameters.sources.named("temporal_variance", source)
        loadings.append((parameters.add(name, _priors.MINOR_VARIANCE, typical, "signal", 0.2),))
    # Each source has its own, or this would take over the shared field's role of linking them.
    return Term(shared.kernel, names, tuple(loadings), is_separate=len(loadings) > 1)
