"""The Bayesian model in one call."""

import warnings
from collections.abc import Hashable, Iterable
from typing import Any

import geopandas as gpd
import numpy as np

from .._base import count, fraction, running
from ..covariance import Kernel
from ..geometry import Space
from ..model import ConvergenceWarning
from ..model._problem import BY_SOURCE
from . import _cmdstan
from ._model import build
from ._posterior import Posterior
from ._priors import Priors


def sample(
    data: gpd.GeoDataFrame,
    response: Hashable,
    *,
    covariates: str | Iterable[Hashable] = (),
    source: Hashable | None = None,
    kernel: Kernel | None = None,
    by_source: str | Iterable[str] = BY_SOURCE,
    neighbors: int | str | None = "auto",
    nugget: float | None = None,
    space: Space | None = None,
    family: str = "gaussian",
    offset: Hashable | None = None,
    latent: bool | None = None,
    priors: Priors | None = None,
    seed: Any = None,
    chains: int = 4,
    draws: int = 1000,
    warmup: int = 500,
    adapt_delta: float = 0.95,
    workers: int | None = None,
    progress: bool | None = None,
) -> Posterior:
    """Draws from the posterior of the model of :func:`fit`, with CmdStan.

    The first call compiles the program, which takes about a minute.

    Parameters
    ----------
    data, response, covariates, source, by_source, nugget, space
        As in :func:`fit`.
    kernel : Exponential or PoweredExponential, optional
        Parameters that are None are sampled, and numbers are held fixed. The default
        is ``Exponential(radius_weight=None)``.
    neighbors : int, "auto" or None
        None is exact, and an integer is the NNGP. Here "auto" is exact up to 100 rows,
        then 15 neighbours.
    family : {"gaussian", "poisson"}
        For counts the model is of the log relative risk, and the nugget is the variance
        of each row's own effect on it. ``nugget=0`` leaves that effect out.
    offset : column name, optional
        The expected count or the population of each row, not its logarithm.
    latent : bool, optional
        Whether to sample the field, rather than integrate it out. By default only for counts.
    priors : Priors, optional
    seed : int or numpy.random.Generator, optional
        Makes the draws repeatable.
    chains, draws, warmup : int
        Each chain keeps ``draws`` iterations, after ``warmup`` that tune the sampler.
    adapt_delta : float
        Nearer to 1, the sampler takes smaller steps and diverges less.
    workers : int, optional
        Chains to run at once; by default one for each core. It never changes the result.
    progress : bool, optional
        By default bars appear in a terminal or notebook.

    Warns
    -----
    ConvergenceWarning
        For divergences, an R-hat above 1.01, or an effective sample size below 400.
    """
    settings = {
        "chains": count("chains", chains),
        "iter_sampling": count("draws", draws, least=2),
        "iter_warmup": count("warmup", warmup),
        "adapt_delta": fraction("adapt_delta", adapt_delta),
        "seed": int(np.random.default_rng(seed).integers(2**31)),
    }
    with running("neighbours", None, workers, progress) as job:
        model, stan_data = build(
            data,
            response,
            family,
            offset,
            latent,
            priors,
            job,
            covariates=covariates,
            source=source,
            kernel=kernel,
            by_source=by_source,
            neighbors=neighbors,
            nugget=nugget,
            space=space,
            workers=workers,
        )
    run = _cmdstan.run(
        stan_data,
        # A few correlated parameters suit a full metric, but a whole field does not.
        metric="diag_e" if model.is_latent else "dense_e",
        parallel_chains=min(job.workers, chains) or None,
        show_progress=job.report is not None,
        **settings,
    )
    posterior = Posterior(model, run, stan_data)
    if not posterior.converged:
        message = "do not rely on this posterior: " + "; ".join(posterior.problems)
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return posterior
