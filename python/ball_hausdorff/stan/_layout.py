"""The sites, neighbours and correlations of the field, as the Stan program takes them."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import interpolate

from .._base import Floats, Indices, Job, require_memory
from ..covariance import Covariance, Parts, Sites
from ..geometry import Balls, distance
from ..solvers import Metric, Neighborhoods, firsts_of, pools_of
from ._parameters import has_formula
from ._setup import Setup

#: Rows this close, as a fraction of the mean distance, differ only by rounding.
_COINCIDENT = 1e-9
#: For each number that the program holds: our arrays, the JSON text and Stan's autodiff.
_ENTRY_BYTES = 100
#: Between the knots in log scale, for ν = ½. The spline is then within 4e-4 of a correlation.
#: Its error is as small a share of the spectrum at each frequency, so it stays a valid one.
_STEP = 0.5


def layout(setup: Setup, job: Job) -> dict[str, Any]:
    """Make the program's data about sites and their pairs, with indices from 1."""
    every = setup.observations.sites
    covariance = setup.covariance
    weight = Metric.of(covariance, covariance.terms[0], every).weight
    pools = None if setup.z_holds_noise else _pools(setup, weight)
    pools = np.arange(len(every)) if pools is None else pools
    kept = firsts_of(pools)
    k = len(kept)
    # The first sites are jointly normal, and each later one has m neighbours.
    first = k if setup.neighbors is None else min(setup.neighbors + 1, k)
    m = first - 1
    _require_memory(setup, first**2 + (k - first) * m**2)

    # From here on, sites are numbered in maximin order.
    near = Neighborhoods.under(covariance, every[kept], job)
    graph = near.graph(m if first < k else 1, job)
    row_of = kept[graph.order]
    sites = every[row_of]
    rank = np.argsort(graph.order)
    in_graph = np.argsort(graph.layout)[graph.order]
    neighbors = rank[graph.neighbors[in_graph[first:]]].reshape(k - first, m)
    nearest = rank[near.graph(1, job).neighbors[in_graph[1:], 0]]
    own = np.arange(k)

    def keys(a: Indices, b: Indices) -> Indices:
        # Each site with itself comes before every other pair.
        return np.asarray(k * np.abs(a - b) + np.minimum(a, b))

    tables = {
        "among_first": keys(own[:first, None], own[:first]).ravel(),
        "among_neighbors": keys(neighbors[:, :, None], neighbors[:, None]).reshape(k - first, m**2),
        "toward_neighbors": keys(own[first:, None], neighbors),
    }
    pairs = np.unique(np.concatenate([own, *(table.ravel() for table in tables.values())]))
    a = pairs % k
    b = a + pairs // k

    gaps = _distances(sites, own[1:], nearest, job) @ [1, weight] / setup.length
    apart = np.flatnonzero(gaps > _COINCIDENT)
    spacing = float(np.median(gaps[apart])) if len(apart) else 1.0
    if has_formula(covariance.terms[0].kernel):
        distances = _distances(sites, a, b, job) / setup.length
        correlations = {"G": 0, "knots": [], "contrasts": [], "pairs": distances}
    else:
        near_pairs = np.flatnonzero(np.isin(pairs, keys(apart + 1, nearest[apart])))
        correlations = _splines(setup, sites, a, b, near_pairs, spacing, job)
    return {
        "K": k,
        "site_of": rank[pools] + 1,
        "row_of": row_of + 1,
        "B": first,
        "M": m,
        "neighbors": neighbors + 1,
        "E": len(pairs),
        "spacing": spacing,
        **_pairs_by_source(setup, row_of[a], row_of[b]),
        **correlations,
        **{name: np.searchsorted(pairs, table) + 1 for name, table in tables.items()},
    }


def _require_memory(setup: Setup, numbers: int) -> None:
    what = f"the Stan model of {len(setup.observations):,} rows"
    require_memory(_ENTRY_BYTES * numbers, what, "use fewer neighbours, or bh.fit")


def _pools(setup: Setup, weight: float) -> Indices | None:
    """Number the rows so that those whose z must be equal have one number."""
    sites = setup.observations.sites
    if any(setup.covariance.repeats):
        return setup.observations.pools
    if not setup.has_own_fields:
        sites = replace(sites, sources=np.zeros_like(sites.sources))
    if sites.sets and not sites.is_points:
        return pools_of(sites)
    if weight == 0:
        sites = replace(sites, balls=Parts(sites.balls.centers, np.zeros(len(sites))))
    return pools_of(sites, _COINCIDENT * setup.length)


def _pairs_by_source(setup: Setup, a: Indices, b: Indices) -> dict[str, Any]:
    """Say which pairs of the rows ``a`` and ``b`` share a source's own field, or its noise."""
    sources = setup.training.rows.sources
    count = len(setup.covariance.nuggets)
    left = sources[a]
    right = sources[b]
    within = np.flatnonzero((left == right) & setup.has_own_fields)
    pools = setup.observations.pools
    has_repeats = np.array([name is not None for name in setup.covariance.repeats])
    repeats = np.flatnonzero(has_repeats[left] & (pools is not None and pools[a] == pools[b]))
    return {
        "sources_of": left * count + right + 1,
        "within": within[np.argsort(left[within], kind="stable")] + 1,
        "within_ends": np.append(0, np.bincount(left[within], minlength=count).cumsum()),
        "R": len(repeats),
        "repeats": repeats + 1,
        "repeat_source": left[repeats] + 1,
    }


def _distances(sites: Sites, a: Indices, b: Indices, job: Job) -> Floats:
    """The centre distance and the radius gap of each pair of sites."""
    centres = Balls(sites.balls.centers, 0.0, space=sites.space)
    apart = distance(centres[a], centres[b], workers=job.workers or None, progress=False)
    return np.column_stack([apart, np.abs(sites.balls.radii[a] - sites.balls.radii[b])])


def _knots(setup: Setup, spacing: float) -> Floats:
    """Evenly spaced values of the log scale, one of which is any scale that is held."""
    covariance = setup.covariance
    held = []
    ends = []
    for term in covariance.terms:
        scale = covariance.parameters[term.names["scale"]]
        if scale.limits is None or scale.prior is None:
            held.append(np.log(scale.value / setup.length))
            continue
        median, sd = scale.prior
        # All but 1e-4 of the prior at each end, and down to where no two sites are related.
        ends += [
            *(np.log(median / setup.length) + np.array([-3.7, 3.7]) * sd),
            np.log(spacing / 30),
        ]
    ends = [*np.clip(ends, np.log(1e-5), np.log(1e4)), *held]
    nu = covariance.values(covariance.terms[0]).get("nu", 0.5)
    step = _STEP / np.sqrt(np.clip(2 * nu, 1, 10))
    anchor = held[0] if held else 0.0
    low, high = np.floor((np.array([min(ends), max(ends)]) - anchor) / step)
    return np.asarray(anchor + step * np.arange(low - 3, high + 5))


def _splines(
    setup: Setup, sites: Sites, a: Indices, b: Indices, near: Indices, spacing: float, job: Job
) -> dict[str, Any]:
    """The correlation of each pair of sites ``a`` and ``b``, as a cubic spline in the log scale."""
    term = setup.covariance.terms[0]
    kernel = term.kernel.replace(**setup.covariance.values(term), variance=None)
    knots = _knots(setup, spacing)
    _require_memory(setup, len(a) * len(knots))
    differences = sites.differences(a, b)
    correlations = np.empty((len(knots), len(a)))
    contrasts = np.zeros(len(knots))
    for j, knot in enumerate(knots):
        scaled = kernel.replace(scale=setup.length * np.exp(knot))
        field = Covariance.of(scaled, 0.0, len(setup.covariance.nuggets))
        variances = field.variances(sites, job)
        semivariances = field.variances(differences, job) / 2
        correlations[j] = (variances[a] + variances[b]) / 2 - semivariances
        if len(near):
            contrasts[j] = np.log(max(np.median(semivariances[near]), 1e-12)) / 2
    # A natural spline is straight at its ends, where the correlations are not, so those go.
    return {
        "G": len(knots) - 4,
        "knots": knots[2:-2],
        "pairs": _b_spline(correlations)[2:-2].T,
        "contrasts": _b_spline(contrasts)[2:-2],
    }


def _b_spline(values: Floats) -> Floats:
    """The coefficients of the cubic spline through evenly spaced values: two more than those."""
    count = len(values)
    spline = interpolate.make_interp_spline(
        np.arange(count), values, t=np.arange(-3, count + 3), bc_type="natural"
    )
    return np.asarray(spline.c)
