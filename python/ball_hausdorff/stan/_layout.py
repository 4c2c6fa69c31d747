"""The sites, neighbours and distances of the field, as the Stan program takes them."""

from typing import Any

import numpy as np

from .._base import Floats, Indices, Job, require_memory
from ..geometry import Balls, distance
from ..model._likelihood import neighbor_graph
from ..model._problem import Problem

#: Rows this close, as a fraction of the mean distance, differ only by rounding.
_COINCIDENT = 1e-9
#: For each entry of a covariance: our arrays, the JSON text and Stan's autodiff.
_ENTRY_BYTES = 100


def layout(problem: Problem, merge: bool, weight: float, unit: float, job: Job) -> dict[str, Any]:
    """The program's data about sites, with distances in ``unit`` and indices from 1.

    ``merge`` gives coincident rows one site. Neighbours are nearest under ``weight``.
    """
    n = len(problem.values)
    twins = _twins(problem, weight, _COINCIDENT * unit, job) if merge else np.arange(n)
    kept = np.unique(twins)
    k = len(kept)
    first = k if problem.neighbors is None else min(problem.neighbors + 1, k)
    m = first - 1
    require_memory(
        _ENTRY_BYTES * (first**2 + (k - first) * m**2),
        f"the Stan model of {n:,} rows",
        "use fewer neighbours, or bh.fit",
    )
    # The exact field needs only the order and each site's nearest.
    width = m if first < k else 1
    graph = neighbor_graph(problem.sites[kept], problem.sources[kept], width, weight, job)
    row_of, rank = kept[graph.order], np.argsort(graph.order)
    neighbors = rank[graph.neighbors[graph.order[first:]]].reshape(k - first, m)

    def keys(a: Indices, b: Indices) -> Indices:
        # Each site with itself comes before every pair, as the variances do in the program.
        return np.where(a == b, a, k + k * np.minimum(a, b) + np.maximum(a, b))

    sites = np.arange(k)
    tables = {
        "among_first": keys(sites[:first, None], sites[:first]).ravel(),
        "among_neighbors": keys(neighbors[:, :, None], neighbors[:, None]).reshape(k - first, m**2),
        "toward_neighbors": keys(sites[first:, None], neighbors),
    }
    entries = np.unique(np.concatenate([sites, *(table.ravel() for table in tables.values())]))
    balls = problem.sites.balls[row_of]
    distances = _parts(balls, *np.divmod(entries[k:] - k, k), job) / unit
    nearest = _parts(balls, sites[1:], rank[graph.neighbors[graph.order[1:], 0]], job) @ [1, weight]
    nearest = nearest[nearest > _COINCIDENT * unit] / unit
    return {
        "K": k,
        "site_of": rank[np.searchsorted(kept, twins)] + 1,
        "row_of": row_of + 1,
        "B": first,
        "M": m,
        "neighbors": neighbors + 1,
        "D": len(distances),
        "distances": distances,
        "spacing": np.median(nearest) if len(nearest) else 1.0,
        **{name: np.searchsorted(entries, table) + 1 for name, table in tables.items()},
    }


def _parts(balls: Balls, a: Indices, b: Indices, job: Job) -> Floats:
    """The centre distance and the radius gap of each pair of rows."""
    centres = Balls(balls.centers, 0.0, space=balls.space)
    apart = distance(centres[a], centres[b], workers=job.workers or None, progress=False)
    return np.column_stack([apart, np.abs(balls.radii[a] - balls.radii[b])])


def _twins(problem: Problem, weight: float, tolerance: float, job: Job) -> Indices:
    """For each row, the one that stands for all that coincide with it."""
    graph = neighbor_graph(problem.sites, problem.sources, 1, weight, job)
    twins = np.arange(len(problem.values))
    later = graph.order[1:].astype(np.intp)
    nearest = graph.neighbors[later, 0].astype(np.intp)
    same = _parts(problem.sites.balls, later, nearest, job) @ [1, weight] <= tolerance
    twins[later[same]] = nearest[same]
    while (twins != twins[twins]).any():
        twins = twins[twins]
    return twins
