"""The sites, neighbours and correlations of the field, as the Stan program takes them."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import interpolate, sparse

from .._base import Floats, Indices, Job, require_memory
from ..covariance import Covariance, Parts, Sites
from ..geometry import Balls, distance
from ..solvers import Metric, Neighborhoods, pools_of
from ._setup import Setup, has_formula

#: Rows this close, as a fraction of the mean distance, differ only by rounding.
_COINCIDENT = 1e-9
#: For each number that the program holds: our arrays, the JSON text and Stan's autodiff.
_ENTRY_BYTES = 100
#: Between the knots in log scale, for ν = ½. The spline is then within 4e-4 of a correlation.
#: Its error is as small a share of the spectrum at each frequency, so it stays a valid one.
_STEP = 0.5
#: The table of 1/scale runs from this quantile of its prior up to between these multiples of
#: the prior's mean, where it stops once the nearest sites are so many scales apart.
_LEAST, _MOST, _UNRELATED = 1e-4, (20, 1000), 30


def layout(setup: Setup, job: Job) -> dict[str, Any]:
    """The program's data about sites, with indices from 1."""
    every, covariance = setup.observations.sites, setup.covariance
    weight = Metric.of(covariance, covariance.terms[0], every).weight
    pools = None if setup.z_holds_noise else _pools(setup, weight)
    pools = np.arange(len(every)) if pools is None else pools
    kept = np.unique(pools, return_index=True)[1]
    k = len(kept)
    first = k if setup.neighbors is None else min(setup.neighbors + 1, k)
    m = first - 1
    _require_memory(setup, first**2 + (k - first) * m**2)
    near = Neighborhoods.under(covariance, every[kept], job)
    graph = near.graph(m if first < k else 1, job)
    row_of, rank = kept[graph.order], np.argsort(graph.order)
    earlier = rank[graph.neighbors[np.argsort(graph.layout)[graph.order]]]
    neighbors, sites, own = earlier[first:].reshape(k - first, m), every[row_of], np.arange(k)

    def keys(a: Indices, b: Indices) -> Indices:
        # Each site with itself comes before every other pair.
        return np.where(a == b, a, k + k * np.minimum(a, b) + np.maximum(a, b))

    tables = {
        "among_first": keys(own[:first, None], own[:first]).ravel(),
        "among_neighbors": keys(neighbors[:, :, None], neighbors[:, None]).reshape(k - first, m**2),
        "toward_neighbors": keys(own[first:, None], neighbors),
    }
    entries = np.unique(np.concatenate([own, *(table.ravel() for table in tables.values())]))
    a, b = (np.append(own, ends) for ends in np.divmod(entries[k:] - k, k))

    nearest = rank[near.graph(1, job).neighbors[np.argsort(graph.layout)[graph.order[1:]], 0]]
    gaps = _distances(sites, own[1:], nearest, job) @ [1, weight] / setup.length
    apart = np.flatnonzero(gaps > _COINCIDENT)
    spacing = float(np.median(gaps[apart])) if len(apart) else 1.0
    if has_formula(covariance.terms[0].kernel):
        pairs = _distances(sites, a, b, job) / setup.length
        correlations = {"G": 0, "knots": [], "contrasts": [], "pairs": pairs}
    else:
        near_pairs = np.flatnonzero(np.isin(entries, keys(apart + 1, nearest[apart])))
        correlations = _splines(setup, sites, a, b, near_pairs, spacing, job)

    left, right, n_sources = sites.sources[a], sites.sources[b], len(covariance.nuggets)
    within = np.flatnonzero((left == right) & setup.has_own_fields)
    return {
        "K": k,
        "site_of": rank[pools] + 1,
        "row_of": row_of + 1,
        "B": first,
        "M": m,
        "neighbors": neighbors + 1,
        "E": len(entries),
        "spacing": spacing,
        "sources_of": left * n_sources + right + 1,
        "within": within[np.argsort(left[within], kind="stable")] + 1,
        "within_ends": np.append(0, np.bincount(left[within], minlength=n_sources).cumsum()),
        **correlations,
        **{name: np.searchsorted(entries, table) + 1 for name, table in tables.items()},
    }


def _require_memory(setup: Setup, numbers: int) -> None:
    what = f"the Stan model of {len(setup.observations):,} rows"
    require_memory(_ENTRY_BYTES * numbers, what, "use fewer neighbours, or bh.fit")


def _pools(setup: Setup, weight: float) -> Indices | None:
    """Numbers the rows so that those whose z must be equal have one number."""
    sites = setup.observations.sites
    sites = replace(sites, sources=sites.sources * setup.has_own_fields)
    if sites.sets and not sites.is_points:
        return pools_of(sites)
    balls = Parts(sites.balls.centers, sites.balls.radii * (weight > 0))
    return pools_of(replace(sites, balls=balls), _COINCIDENT * setup.length)


def _distances(sites: Sites, a: Indices, b: Indices, job: Job) -> Floats:
    """The centre distance and the radius gap of each pair of rows."""
    centres, radii = Balls(sites.balls.centers, 0.0, space=sites.space), sites.balls.radii
    apart = distance(centres[a], centres[b], workers=job.workers or None, progress=False)
    return np.column_stack([apart, np.abs(radii[a] - radii[b])])


def _knots(setup: Setup, spacing: float) -> Floats:
    """Values of log(1/scale), one of which is any scale that is held."""
    covariance, mean = setup.covariance, 1 / setup.priors.inverse_scale
    names = [term.names["scale"] for term in covariance.terms]
    held = [np.log(setup.length / covariance[n]) for n in names if n not in covariance.free]
    ends = np.log([_LEAST * mean, np.clip(_UNRELATED / spacing, *np.multiply(_MOST, mean))])
    ends = np.append(ends[: 2 * (len(held) < len(names))], held)
    nu = covariance.values(covariance.terms[0]).get("nu", 0.5)
    step, anchor = _STEP / np.sqrt(np.clip(2 * nu, 1, 10)), held[0] if held else 0.0
    low, high = np.floor((np.array([ends.min(), ends.max()]) - anchor) / step)
    return np.asarray(anchor + step * np.arange(low - 2, high + 4))


def _splines(
    setup: Setup, sites: Sites, a: Indices, b: Indices, near: Indices, spacing: float, job: Job
) -> dict[str, Any]:
    """The correlation of each pair of rows ``a`` and ``b``, as a cubic spline in log(1/scale)."""
    term, knots, k = setup.covariance.terms[0], _knots(setup, spacing), len(sites)
    _require_memory(setup, len(a) * len(knots))
    rows = np.arange(len(a) - k)
    kernel = term.kernel.replace(**setup.covariance.values(term), variance=None)
    others, firsts = sparse.csr_array((np.ones(len(rows)), (rows, b[k:])), (len(rows), k)), a[k:]
    found, contrasts = np.empty((len(knots), len(a))), np.zeros(len(knots))
    for j, knot in enumerate(knots):
        scaled = kernel.replace(scale=setup.length / np.exp(knot))
        field = Covariance.of(scaled, 0.0, len(setup.covariance.nuggets))
        variances, halves = field.variances(sites, job), np.zeros(len(a))
        if len(rows):
            halves[k:] = field.error_variances(sites[firsts], sites, others, job) / 2
        found[j] = (variances[a] + variances[b]) / 2 - halves
        if len(near):
            contrasts[j] = np.log(max(np.median(halves[near]), 1e-12)) / 2
    # The spline is least accurate between its outermost knots, so those go.
    pairs, contrasts = _b_spline(found)[1:-1].T, _b_spline(contrasts)[1:-1]
    return {"G": len(knots) - 2, "knots": knots[1:-1], "pairs": pairs, "contrasts": contrasts}


def _b_spline(values: Floats) -> Floats:
    """The coefficients of the cubic spline through evenly spaced values: two more than those."""
    steps = np.arange(len(values))
    ends = interpolate.CubicSpline(steps, values)(steps[[0, -1]], 2)
    knots = np.arange(-3, len(values) + 3)
    spline = interpolate.make_interp_spline(
        steps, values, t=knots, bc_type=([(2, ends[0])], [(2, ends[1])])
    )
    return np.asarray(spline.c)
