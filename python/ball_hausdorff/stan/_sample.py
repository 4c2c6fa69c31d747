"""The Bayesian model in one call."""

from collections.abc import Hashable
from typing import Any

import geopandas as gpd
import numpy as np

from .._base import count, fraction, running, warn
from ..model import ConvergenceWarning
from . import _cmdstan
from ._data import stan_data
from ._draws import Draws, named_draws
from ._posterior import Posterior
from ._priors import Priors
from ._sampled import Sampled
from ._setup import DENSE_ROWS, set_up, supported_model


def sample(
    data: gpd.GeoDataFrame,
    response: Hashable,
    *,
    latent: bool | None = None,
    priors: Priors | None = None,
    seed: Any = None,
    chains: int = 4,
    draws: int = 1000,
    warmup: int = 500,
    adapt_delta: float | None = None,
    workers: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Posterior:
    """Draws from the posterior of the model of :func:`fit`, with CmdStan.

    The first call compiles the program, which takes a minute or two.

    Parameters
    ----------
    latent : bool, optional
        Whether to sample the field, rather than integrate it out. By default only for counts.
    priors : Priors, optional
        Any that are to differ from those of :func:`fit`.
    seed : int or numpy.random.Generator, optional
        Makes the draws repeatable.
    chains, draws, warmup : int
        Each chain keeps ``draws`` iterations, after ``warmup`` that tune the sampler.
    adapt_delta : float, optional
        Nearer to 1, the sampler takes smaller steps and diverges less. By default it is 0.95, or
        0.99 for up to 100 rows, which leave the range open and cost little.
    workers : int, optional
        Chains to run at once; by default one for each core. It never changes the result.
    progress : bool, optional
        By default bars appear in a terminal or notebook.
    **options
        Those of :func:`fit`, except ``time``, ``fine``, ``weights`` and ``family="tweedie"``.
        The default ``kernel`` is ``AveragedMatern(nu=0.5)``. Only ``Exponential`` and
        ``PoweredExponential`` can have ν or the radius weight sampled, and a sum of kernels or an
        anisotropy to estimate is refused. ``neighbors="auto"`` is exact up to 100 rows, and then
        takes 15 neighbours. Predictions stay exact up to 500 rows, except in the paper's model.

    Warns
    -----
    ConvergenceWarning
        For divergences, an R-hat above 1.01, or an effective sample size below 400.
    """
    model = supported_model(response, **options)
    if adapt_delta is None:
        adapt_delta = 0.99 if len(data) <= DENSE_ROWS else 0.95
    settings = {
        "chains": count("chains", chains),
        "iter_sampling": count("draws", draws, least=2),
        "iter_warmup": count("warmup", warmup),
        "adapt_delta": fraction("adapt_delta", adapt_delta),
        "seed": int(np.random.default_rng(seed).integers(2**31)),
    }
    with running("neighbours", None, workers, progress) as job:
        setup = set_up(model, data, latent, priors, job)
        given = stan_data(setup, job)
    run = _cmdstan.run(
        given,
        # A few correlated parameters suit a full metric, but a whole field does not.
        metric="diag_e" if setup.is_latent else "dense_e",
        # From Stan's wider default, large counts can fling a chain's first steps far out.
        inits=1.0,
        parallel_chains=min(job.workers, chains) or None,
        show_progress=job.report is not None,
        **settings,
    )
    training = setup.training
    positions = training.rows.positions if setup.is_latent else ()
    found = Draws(
        *named_draws(training.design, setup.covariance, run, positions),
        sampler=run.sampler,
        site_rows=np.sort(given["row_of"] - 1),
        linear_predictor=setup.centre + run.variables["eta"] if setup.is_count else None,
        linked_rates=setup.centre + run.variables["linked_rate"] if setup.is_count else None,
        has_gamma_effects=model.family == "poisson",
        log_likelihood=None if setup.log_jacobian is None else run.variables["log_lik"].copy(),
    )
    frame = data.geometry.copy() if setup.is_count else None
    posterior = Posterior(
        Sampled(
            model, training, frame, setup.observations, setup.covariance, setup.neighbors, found
        )
    )
    if not posterior.converged:
        warn("do not rely on this posterior: " + "; ".join(posterior.problems), ConvergenceWarning)
    return posterior
