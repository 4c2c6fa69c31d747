"""A field whose parameters are known: its density, and draws of it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._base import Floats, Spatial, blas_for, count, describe_rows, floats, positive, running
from ..covariance import Covariance, Kernel, require_kernel
from ..geometry import Space, enclose, read
from ..solvers import Likelihood, Observations, choose_neighbors, field_draws, solver_for
from ._estimation import naming_singular


def log_likelihood(
    x: Spatial,
    values: ArrayLike,
    kernel: Kernel,
    *,
    nugget: float,
    neighbors: int | str | None = None,
    space: Space | None = None,
    workers: int | None = None,
) -> float:
    """The log density of ``values`` under a zero-mean Gaussian field plus noise.

    Parameters
    ----------
    x : GeoDataFrame, GeoSeries, geometries, array or Balls
    values : array of shape (n,)
    kernel : Kernel
        With every parameter set. Without a variance, that is 1.
    nugget : float
        The variance of the noise.
    neighbors : int, "auto" or None
        None is exact, and an integer is the NNGP, as in :func:`fit`. "auto" is exact up
        to 2,000 rows.
    """
    covariance = Covariance.of(require_kernel(kernel), positive("nugget", nugget, or_zero=True))
    rows = read(x, space)
    y = floats("values", values)
    if y.shape != (len(rows),) or not len(y):
        raise ValueError(f"values must hold one number for each of {len(rows)} rows, not {y.shape}")
    if len(bad := np.flatnonzero(~np.isfinite(y))):
        index = values.index if isinstance(values, pd.Series) else rows.index
        raise ValueError(
            f"the value at {describe_rows(bad, index)} is missing or not finite; drop that row"
        )
    chosen = choose_neighbors(neighbors, len(y))
    no_regressors = np.empty((len(y), 0))
    observations = Observations(kernel.sites(rows, workers), no_regressors, np.empty((0, 0)), y)
    with (
        blas_for(0 if chosen else len(y)),
        running("likelihood", None, workers) as job,
        naming_singular(observations, np.arange(len(y)), rows.index),
    ):
        solver = solver_for(observations.sites, chosen, covariance, job)
        return (
            Likelihood(observations, False)
            .objective(solver, covariance, job, derivatives=False)
            .value
        )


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
        None is exact, and an integer is the NNGP, as in :func:`log_likelihood`.
    """
    covariance = Covariance.of(require_kernel(kernel), 0.0, 2)
    draws = count("draws", draws)
    rows = read(x, space)
    rng = np.random.default_rng(seed)
    noise = positive("nugget", nugget, or_zero=True)
    chosen = choose_neighbors(neighbors, len(rows))
    balls = enclose(rows, workers)
    # As sources, points and areas keep places among each other's neighbours.
    sites = replace(
        kernel.sites(rows, workers, None, balls), sources=balls.has_area.astype(np.int32)
    )
    with blas_for(0 if chosen else len(rows)), running("simulate", None, workers) as job:
        z = field_draws(sites, chosen, covariance, draws, rng, job)
    if noise:
        z += rng.normal(scale=np.sqrt(noise), size=z.shape)
    return z.T
