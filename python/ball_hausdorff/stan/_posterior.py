"""A posterior sample, and what can be done with one."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._base import FilePath, Floats, Indices, Spatial, count, html, write_archive
from ..model import Request, Summary, heading, ranges
from ..solvers import require_draws
from ._arviz import to_arviz
from ._sampled import Sampled


class Posterior:
    """Posterior draws, from :func:`sample`, in the table's units.

    Attributes
    ----------
    converged : bool
        Whether ``problems`` is empty.
    problems : tuple of str
        Each reason not to trust the draws.
    divergences : int
    r_hat, ess : float
        The highest R-hat and the lowest bulk or tail effective sample size, over the
        parameters and any sampled field.
    sources : tuple
        The label of each source.
    neighbors : int or None
        None for the exact field.
    """

    def __init__(self, sampled: Sampled) -> None:
        self._sampled = sampled
        self.sources = sampled.sources
        self.neighbors = sampled.solution.neighbors
        self.converged = sampled.solution.converged
        self.problems = sampled.problems
        self.divergences = sampled.divergences
        diagnostics = sampled.draws.diagnostics
        self.r_hat = float(diagnostics["r_hat"].to_numpy().max())
        self.ess = float(diagnostics[["ess_bulk", "ess_tail"]].to_numpy().min())

    def __repr__(self) -> str:
        state = "converged" if self.converged else "DID NOT CONVERGE"
        sampled = self._sampled
        return f"<Posterior of {sampled.model.response!r}: {sampled.size:,} draws, {state}>"

    def _repr_html_(self) -> str:
        return html(self._lines(), self.estimates)

    @property
    def draws(self) -> pd.DataFrame:
        """A column for each parameter, named as in ``Fit.params``, by chain and draw."""
        draws = self._sampled.draws
        shape = draws.sampler["lp__"].shape
        index = pd.MultiIndex.from_product(list(map(range, shape)), names=["chain", "draw"])
        return pd.DataFrame({name: v.flatten() for name, v in draws.parameters.items()}, index)

    @property
    def estimates(self) -> pd.DataFrame:
        """Each parameter's mean, median, sd, 95% interval and diagnostics."""
        draws = self.draws
        found = self._sampled.draws
        table = pd.DataFrame({"mean": draws.mean(), "median": draws.median()})
        varied = draws.filter(found.diagnostics.index)
        table = table.assign(
            sd=varied.std(ddof=0), lower=varied.quantile(0.025), upper=varied.quantile(0.975)
        )
        notes = [found.notes.get(name, "") for name in draws]
        return table.join(found.diagnostics).assign(note=notes)

    @property
    def params(self) -> pd.Series:
        """Each parameter's posterior median by name."""
        return self.estimates["median"]

    def summary(self) -> str:
        """The estimates with 95% intervals, and the sampler's diagnostics, as text."""
        table = self.estimates.round({"r_hat": 3, "ess_bulk": 0, "ess_tail": 0})
        text = table.to_string(float_format="{:.5g}".format, na_rep="")
        return Summary("\n".join([*self._lines(), "", text]))

    def save(self, path: FilePath) -> None:
        """Writes one file, at exactly ``path``, for :func:`load`. It holds the observations."""
        write_archive(self, path)

    def to_arviz(self) -> Any:
        """The sampled parameters, the sampler's statistics and the log-likelihood, for ArviZ.

        It is an ``InferenceData`` before ArviZ 1, and then an ``xarray.DataTree``. Counts add
        the ``relative_risk`` of each row. The coordinate ``row`` is the position in the data.

        The log-likelihood ``y`` is that of each row given the others, with its own value of the
        field integrated out. That suits ``arviz.loo``, but not WAIC, and it has no useful sum.
        """
        return to_arviz(self._sampled)

    def predict(
        self,
        new: Spatial,
        *,
        target: str = "observed",
        level: float = 0.95,
        source: Hashable | None = None,
        above: ArrayLike | None = None,
        fine: Any = None,
        weights: Hashable | None = None,
        parameter_draws: int = 400,
        workers: int | None = None,
        progress: bool | None = None,
    ) -> gpd.GeoDataFrame:
        """The table of :meth:`Fit.predict`, for the mixture over posterior draws.

        Parameters
        ----------
        new, target, level, source, above, fine, weights
            As in :meth:`Fit.predict`.
        parameter_draws : int
            How many posterior draws to average over, evenly spaced. Time grows with it.
        """
        chosen = self._thinned(parameter_draws)
        return Request.of(self._sampled, chosen, locals()).predict(new, level, above)

    def simulate(
        self,
        new: Spatial,
        draws: int,
        *,
        seed: Any,
        target: str = "observed",
        source: Hashable | None = None,
        fine: Any = None,
        weights: Hashable | None = None,
        parameter_draws: int = 400,
        workers: int | None = None,
        progress: bool | None = None,
    ) -> Any:
        """Joint posterior predictive draws, of shape (draws, len(new)).

        On a raster they are a ``DataArray`` whose first dimension is ``draw``.
        ``seed`` is an int or a NumPy generator. The other options are those of
        :meth:`predict`, whose distribution the draws share.
        """
        rng = np.random.default_rng(seed)
        used = self._assign_draws(draws, parameter_draws, rng)
        return Request.of(self._sampled, used, locals()).simulate(new, rng)

    def field(
        self,
        draws: int,
        *,
        seed: Any,
        parameter_draws: int = 400,
        workers: int | None = None,
        progress: bool | None = None,
    ) -> Floats:
        """Joint draws of the spatial effect at the rows of the data, of shape (draws, rows).

        It has no intercept, covariates or noise, and is on the scale on which it is Gaussian.
        Missing rows get NaN. The options are those of :meth:`simulate`.
        """
        sampled = self._sampled
        rows = sampled.training.rows
        rng = np.random.default_rng(seed)
        used = self._assign_draws(draws, parameter_draws, rng)
        distinct = np.unique(used)
        require_draws(draws, len(sampled.training.index))
        values = np.full((draws, len(sampled.training.index)), np.nan)
        sites = replace(sampled.solution.observations.sites, is_latent=True)
        no_trend = np.zeros_like(rows.regressors)
        with sampled.running("field", len(rows) * len(distinct), workers, progress) as job:
            for draw, predictor in zip(distinct, sampled.predictors(distinct, job), strict=True):
                own = np.flatnonzero(used == draw)
                errors = predictor.errors(sites, no_trend, len(own), rng, job)
                mean = predictor.moments(sites, no_trend, job)[0]
                values[np.ix_(own, rows.positions)] = mean + errors.T
        return values

    def relative_risk(
        self, *, level: float = 0.95, reference: float | None = None, above: float = 1.0
    ) -> gpd.GeoDataFrame:
        """The table of :meth:`Fit.relative_risk`, from the draws."""
        return self._sampled.risk_table(level, reference, above)

    def _thinned(self, parameter_draws: int) -> Indices:
        """Number so many evenly spaced posterior draws."""
        size = self._sampled.size
        wanted = min(count("parameter_draws", parameter_draws), size)
        return np.arange(wanted) * size // wanted

    def _assign_draws(self, draws: int, parameter_draws: int, rng: np.random.Generator) -> Indices:
        """Choose the posterior draw behind each simulated one."""
        require_draws(count("draws", draws), 1)
        return np.resize(rng.permutation(self._thinned(parameter_draws)), draws)

    def _lines(self) -> list[str]:
        sampled = self._sampled
        chains, draws = sampled.draws.sampler["lp__"].shape
        covariance = sampled.covariance.with_values(
            self.params[list(sampled.covariance.free)].to_dict()
        )
        return [
            *heading(sampled.model, sampled.training, self.neighbors),
            f"Chains: {chains} of {draws:,} draws    Divergences: {self.divergences}    "
            f"Highest R-hat: {self.r_hat:.3f}    Lowest effective sample size: {self.ess:.0f}",
            "Converged: " + ("yes" if self.converged else "NO, so do not rely on it"),
            *(f"  - {problem}" for problem in self.problems),
            *(f"{line}, at the medians" for line in ranges(covariance, sampled.training)),
        ]
