"""A posterior sample, and what can be done with one."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any, ClassVar

import geopandas as gpd
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._base import FilePath, Floats, Indices, Job, Spatial, count, html, write_archive
from ..covariance import Covariance
from ..model import (
    Fitted,
    Model,
    Predictive,
    Summary,
    TrainingData,
    default_reference,
    heading,
    ranges,
)
from ..solvers import EXACT_SITES, Observations, ParameterValues, Predictor, require_draws
from . import _draws


class Posterior(Fitted):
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

    noun: ClassVar[str] = "posterior"

    def __init__(
        self,
        model: Model,
        training: TrainingData,
        frame: gpd.GeoSeries | None,
        observations: Observations,
        covariance: Covariance,
        neighbors: int | None,
        site_rows: Indices,
        found: _draws.Numbers,
    ) -> None:
        super().__init__(model, training, frame)
        self.observations, self.covariance, self.neighbors = observations, covariance, neighbors
        #: One row for each site at which the field was sampled.
        self.site_rows = site_rows
        self.parameters, self.notes, self.diagnostics = found[:3]
        self.sampler, self.eta, self.pointwise = found[3:]
        self.divergences = int(found.sampler["divergent__"].sum())
        self.r_hat = float(found.diagnostics["r_hat"].to_numpy().max())
        self.ess = float(found.diagnostics[["ess_bulk", "ess_tail"]].to_numpy().min())
        self.problems = tuple(_draws.problems(found.diagnostics, self.divergences))
        self.converged = not self.problems

    def __repr__(self) -> str:
        state = "converged" if self.converged else "DID NOT CONVERGE"
        return f"<Posterior of {self.model.response!r}: {self._size:,} draws, {state}>"

    def _repr_html_(self) -> str:
        return html(self._lines(), self.estimates)

    @property
    def draws(self) -> pd.DataFrame:
        """A column for each parameter, named as in ``Fit.params``, by chain and draw."""
        shape = self.sampler["lp__"].shape
        index = pd.MultiIndex.from_product(list(map(range, shape)), names=["chain", "draw"])
        return pd.DataFrame({name: v.flatten() for name, v in self.parameters.items()}, index)

    @property
    def estimates(self) -> pd.DataFrame:
        """Each parameter's mean, median, sd, 95% interval and diagnostics."""
        return _draws.estimates(self.draws, self.diagnostics, self.notes)

    @property
    def params(self) -> pd.Series:
        """Each posterior median by name. A scale's mean says little, for its prior's long tail."""
        return self.estimates["median"]

    def summary(self) -> str:
        """The estimates with 95% intervals, and the sampler's diagnostics, as text."""
        digits = {"r_hat": 3, "ess_bulk": 0, "ess_tail": 0}
        formats: Any = {name: f"{{:.{n}f}}".format for name, n in digits.items()}
        text = self.estimates.to_string(float_format="{:.5g}".format, formatters=formats, na_rep="")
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
        rows, risks = self.training.rows, {}
        if self.eta is not None:
            risks["relative_risk"] = self.family(rows).link.inverse(self.eta) / (
                default_reference(self.model, rows)[0] or 1.0
            )
        logs = {} if self.pointwise is None else {"y": self.pointwise}
        return _draws.to_arviz(
            self.training.design,
            self.covariance,
            self.parameters,
            self.sampler,
            {"posterior": risks, "log_likelihood": logs},
            pd.Index(rows.positions),
        )

    def predict(
        self,
        new: Spatial,
        *,
        target: str = "observed",
        level: float = 0.95,
        source: Hashable | None = None,
        above: ArrayLike | None = None,
        parameter_draws: int = 400,
        workers: int | None = None,
        progress: bool | None = None,
    ) -> gpd.GeoDataFrame:
        """The table of :meth:`Fit.predict`, for the mixture over posterior draws.

        Parameters
        ----------
        new, target, level, source, above
            As in :meth:`Fit.predict`.
        parameter_draws : int
            How many posterior draws to average over, evenly spaced. Time grows with it.
        """
        chosen = self._chosen(parameter_draws)
        return self.prediction_table(new, chosen, target, level, source, above, workers, progress)

    def simulate(
        self,
        new: Spatial,
        draws: int,
        *,
        seed: Any,
        target: str = "observed",
        source: Hashable | None = None,
        parameter_draws: int = 400,
        workers: int | None = None,
        progress: bool | None = None,
    ) -> Floats:
        """Joint posterior predictive draws, of shape (draws, len(new)).

        ``seed`` is an int or a NumPy generator. The other options are those of
        :meth:`predict`, whose distribution the draws share.
        """
        rng = np.random.default_rng(seed)
        used = self._dealt(draws, parameter_draws, rng)
        return self.simulation_array(new, used, rng, target, source, workers, progress)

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
        rng, rows = np.random.default_rng(seed), self.training.rows
        used = self._dealt(draws, parameter_draws, rng)
        require_draws(draws, len(self.training.index))
        values, distinct = np.full((draws, len(self.training.index)), np.nan), np.unique(used)
        sites, no_trend = replace(self.observations.sites, is_latent=True), 0 * rows.regressors
        with self.running("field", len(rows) * len(distinct), workers, progress) as job:
            for draw, predictor in zip(distinct, self.predictors(distinct, job), strict=True):
                own = np.flatnonzero(used == draw)
                errors = predictor.errors(sites, no_trend, len(own), rng, job)
                mean = predictor.moments(sites, no_trend, job)[0]
                values[np.ix_(own, rows.positions)] = mean + errors.T
        return values

    def relative_risk(
        self, *, level: float = 0.95, reference: float | None = None, above: float = 1.0
    ) -> gpd.GeoDataFrame:
        """The table of :meth:`Fit.relative_risk`, from the draws."""
        return self.risk_table(level, reference, above)

    def predictors(self, draws: Indices, job: Job) -> Iterator[Predictor]:
        """Kriging with the parameters of each draw, from the data or from its log rates."""
        observations, rows = self.observations, self.site_rows
        linear = list(self.parameters.values())[: observations.regressors.shape[1]]
        if self.eta is not None and len(rows) < len(observations):
            own = observations.sites[rows], observations.regressors[rows], observations.basis
            observations = Observations(*own, observations.values[rows])
        # Once for each draw, the exact solver is also the quicker for a few hundred rows.
        is_small = self.model.neighbors == "auto" and len(observations) <= EXACT_SITES
        neighbors = None if is_small and self.model.settings.has_priors else self.neighbors
        for draw in draws:
            if self.eta is not None:
                observations = observations.with_values(
                    self.eta.reshape(self._size, -1)[draw, rows], None
                )
            values = {n: float(self.parameters[n].flat[draw]) for n in self.covariance.free}
            known = np.array([v.flat[draw] for v in linear]), np.zeros((len(linear), 0))
            parameters = ParameterValues(self.covariance.with_values(values), *known)
            yield Predictor(observations, neighbors, parameters, job)

    def rates(self, level: float, limit: float, job: Job) -> dict[str, Floats]:
        assert self.eta is not None
        rows, eta = self.training.rows, self.eta.reshape(self._size, -1)
        draws = Predictive(self.family(rows).link, eta, np.zeros_like(eta))
        return draws.columns(level, np.full(len(rows), limit))

    @property
    def _size(self) -> int:
        return self.sampler["lp__"].size

    def _chosen(self, parameter_draws: int) -> Indices:
        wanted = min(count("parameter_draws", parameter_draws), self._size)
        return np.arange(wanted) * self._size // wanted

    def _dealt(self, draws: int, parameter_draws: int, rng: np.random.Generator) -> Indices:
        """The posterior draw behind each simulated one."""
        require_draws(count("draws", draws), 1)
        return np.resize(rng.permutation(self._chosen(parameter_draws)), draws)

    def _lines(self) -> list[str]:
        chains, draws = self.sampler["lp__"].shape
        medians = {name: float(np.median(self.parameters[name])) for name in self.covariance.free}
        covariance = self.covariance.with_values(medians)
        return [
            *heading(self.model, self.training, self.neighbors),
            f"Chains: {chains} of {draws:,} draws    Divergences: {self.divergences}    "
            f"Highest R-hat: {self.r_hat:.3f}    Lowest effective sample size: {self.ess:.0f}",
            "Converged: " + ("yes" if self.converged else "NO, so do not rely on it"),
            *(f"  - {problem}" for problem in self.problems),
            *(f"{line}, at the medians" for line in ranges(covariance, self.training)),
        ]
