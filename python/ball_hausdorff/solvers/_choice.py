"""The one place that chooses between the dense solver and Vecchia's."""

from __future__ import annotations

import numpy as np

from .._base import Floats, Job, count, require_memory
from ..covariance import Covariance, Sites
from ._dense import Dense, exact_draws, require_dense
from ._graph import Neighborhoods
from ._levels import with_exact_levels
from ._solver import Solver
from ._vecchia import Vecchia, local_draws

#: The most sites that ``neighbors="auto"`` solves exactly. Beyond the first, neighbours are as
#: good and far quicker. The second keeps the paper's model exact for as long as is bearable.
EXACT_SITES = 500
EXACT_PLAIN_SITES = 2000
AUTO_NEIGHBORS = 30
#: Each thread then holds hundreds of megabytes, and the dense solver is faster.
MAX_NEIGHBORS = 1000


def choose_neighbors(
    neighbors: int | str | None,
    sites: int,
    exact: int = EXACT_PLAIN_SITES,
    auto: int = AUTO_NEIGHBORS,
) -> int | None:
    """The neighbours that each site gets, or None for the dense solver."""
    if isinstance(neighbors, str):
        if neighbors != "auto":
            raise ValueError(f"neighbors must be 'auto', None or an integer, not {neighbors!r}")
        return None if sites <= exact else auto
    if neighbors is None:
        require_dense(sites, 3)
        return None
    chosen = max(1, min(count("neighbors", neighbors), sites - 1))
    if chosen > MAX_NEIGHBORS:
        raise ValueError(f"neighbors must be at most {MAX_NEIGHBORS}; None gives the exact answer")
    require_memory(12 * sites * chosen, f"keeping {chosen} neighbours a row", "use fewer")
    return chosen


def solver_for(sites: Sites, neighbors: int | None, covariance: Covariance, job: Job) -> Solver:
    """With any ``neighbors`` the nearest under ``covariance``."""
    if neighbors is None:
        return Dense(sites)
    vecchia = Vecchia(Neighborhoods.under(covariance, sites, job), neighbors)
    return with_exact_levels(vecchia, covariance)


def field_draws(
    sites: Sites,
    neighbors: int | None,
    covariance: Covariance,
    draws: int,
    rng: np.random.Generator,
    job: Job,
) -> Floats:
    """Draws of the terms with no data, a column each."""
    require_draws(draws, len(sites))
    if neighbors is None:
        return exact_draws(covariance, [sites], draws, rng, job)[0]
    return local_draws(covariance, [sites], neighbors, draws, rng, job)[0]


def require_draws(draws: int, rows: int) -> None:
    """Refuses more than fit in memory."""
    what = f"simulating {draws:,} draws of {rows:,} rows"
    require_memory(4 * 8 * rows * draws, what, "take fewer draws at a time")
