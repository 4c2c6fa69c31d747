"""The Bayesian model in one call."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import geopandas as gpd
import numpy as np

from .._base import count, fraction, running, warn
from ..covariance import Kernel
from ..geometry import Space
from ..model import BY_SOURCE, ConvergenceWarning, Model
from . import _cmdstan
from ._data import stan_data
from ._draws import named_draws
from ._posterior import Posterior
from ._priors import Priors
from ._sampled import Sampled
from ._setup import refuse_fine_map, set_up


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
    error: Hashable | None = None,
    transform: str | Mapping[Hashable, str | None] | None = None,
    family: str = "gaussian",
    offset: Hashable | None = None,
    trials: Hashable | None = None,
    time: Hashable | None = None,
    fine: Any = None,
    weights: Hashable | None = None,
    space: Space | None = None,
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

    The first call compiles the program, which takes a minute or two.

    Parameters
    ----------
    data, response, covariates, source, by_source, nugget, error, transform, family, offset, trials
        As in :func:`fit`, and so is ``space``.
    kernel : Kernel, optional
        Parameters that are None are sampled, and numbers are held fixed. The default is
        ``AveragedMatern(nu=0.5)``. Only ``Exponential`` and ``PoweredExponential`` can have ν or
        the radius weight sampled. A sum of kernels, or an anisotropy to estimate, is refused.
    neighbors : int, "auto" or None
        None is exact, and an integer is the NNGP. Here "auto" is exact up to 100 rows,
        then 15 neighbours. Predictions stay exact up to 500 rows, except in the paper's model.
    time, fine, weights
        Refused, as is ``family="tweedie"``: only :func:`fit` has them.
    latent : bool, optional
        Whether to sample the field, rather than integrate it out. By default only for counts.
    priors : Priors, optional
        Any that are to differ from those of :func:`fit`.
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
    refuse_fine_map(fine, weights)
    model = Model.of(locals())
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
    posterior = Posterior(
        Sampled(
            model,
            setup.training,
            data.geometry.copy() if setup.is_count else None,
            setup.observations,
            setup.covariance,
            setup.neighbors,
            named_draws(setup, run, np.sort(given["row_of"] - 1)),
        )
    )
    if not posterior.converged:
        warn("do not rely on this posterior: " + "; ".join(posterior.problems), ConvergenceWarning)
    return posterior
