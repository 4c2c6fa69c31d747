"""Draws of a Gaussian field."""

from typing import Any

import numpy as np
from scipy import linalg

from .. import _core
from .._base import Floats, Job, Spatial, blas_for, count, positive, require_memory, running
from ..covariance import Kernel, Sites, require_kernel
from ..geometry import Space, read
from ._covariance import Covariance, choose_neighbors, correlations, require_dense
from ._likelihood import neighbor_graph


def simulate(
    x: Spatial,
    kernel: Kernel,
    draws: int = 1,
    *,
    seed: Any,
    nugget: float = 0.0,
    neighbors: int | str | None = "auto",
    space: Space | None = None,
    workers: int | None = None,
) -> Floats:
    """Independent draws of a zero-mean Gaussian field, of shape (draws, len(x)).

    Parameters
    ----------
    x : GeoDataFrame, GeoSeries, geometries, array or Balls
    kernel : Kernel
        With every parameter set. Without a variance, that is 1.
    seed : int or numpy.random.Generator
    nugget : float
        The variance of independent noise to add.
    neighbors : int, "auto" or None
        None is exact, and an integer is the NNGP, as in :func:`fit`.
    """
    require_kernel(kernel)._native()
    rows, rng = read(x, space), np.random.default_rng(seed)
    kernel._require_valid(rows)
    noise = positive("nugget", nugget, or_zero=True)
    with blas_for(len(rows)), running("simulate", None, workers) as job:
        z = field_draws(kernel._sites(rows, workers), kernel, draws, neighbors, rng, job)
    z *= np.sqrt(kernel._variance)
    if noise:
        z += rng.normal(scale=np.sqrt(noise), size=z.shape)
    return z.T


def field_draws(
    sites: Sites,
    kernel: Kernel,
    draws: int,
    neighbors: int | str | None,
    rng: np.random.Generator,
    job: Job,
) -> Floats:
    """Draws of z with the kernel's correlation, a column each. Rows may coincide."""
    n, chosen = len(sites), choose_neighbors(neighbors, len(sites))
    size = 3 * 8 * n * count("draws", draws)
    require_memory(size, f"simulating {draws:,} draws of {n:,} rows", "take fewer draws at a time")
    if n == 0:
        return np.empty((0, draws))
    native, values = sites.native(), rng.standard_normal((n, draws))
    if chosen is None:
        require_dense(n, 2)
        matrix = correlations(kernel, native, native, np.empty((n, n)), job)
        # Pivoting factors a singular matrix exactly, where plain Cholesky would need jitter.
        lower, pivots, rank, _ = linalg.lapack.dpstrf(matrix.T, lower=True, overwrite_a=True)
        values[pivots - 1] = np.tril(lower[:, :rank]) @ values[:rank]
        return values
    weight, by_area = kernel._required("radius_weight"), sites.balls.has_area.astype(np.int32)
    graph = neighbor_graph(sites, by_area, chosen, weight, job)
    field = Covariance(kernel, np.ones(2), np.zeros(2)).field(native, by_area)
    weights, variances = _core.conditionals(field, native, graph.neighbors, job.silent())
    values *= np.sqrt(variances)[:, None]
    _core.propagate(graph.order, graph.neighbors, weights, values, job.silent())
    return values
