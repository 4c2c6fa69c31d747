"""A posterior sample, and what can be done with one."""

import warnings
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from .._base import (
    Floats,
    Indices,
    Job,
    Spatial,
    blas_for,
    count,
    fraction,
    positive,
    require_memory,
    running,
)
from ..geometry import read
from ..model import ConvergenceWarning
from ..model._covariance import Covariance
from ..model._predict import Predictor, Targets, prediction_table
from ..model._report import Summary, heading, length_unit
from . import _draws, _mixture
from ._cmdstan import Run
from ._model import Model, expected_counts

#: Means held at once while predicting: 32 MB.
_BATCH = 2**22


class Posterior:
    """Posterior draws, from :func:`sample`, in the table's units. It can be pickled.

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

    def __init__(self, model: Model, run: Run, data: dict[str, Any]) -> None:
        self._model, self._run = model, run
        self._site_rows = np.sort(data["row_of"] - 1)
        self._centre, self._unit = data["coefficient_shift"][0], data["response_unit"]
        checks = _draws.sampled_diagnostics(model, run)
        self.divergences = int(run.sampler["divergent__"].sum())
        self.r_hat = float(checks["r_hat"].to_numpy().max())
        self.ess = float(checks[["ess_bulk", "ess_tail"]].to_numpy().min())
        self.problems = tuple(_draws.problems(checks, self.divergences))
        self.converged = not self.problems
        self.sources, self.neighbors = model.problem.design.sources, model.problem.neighbors

    def __repr__(self) -> str:
        state = "converged" if self.converged else "DID NOT CONVERGE"
        return f"<Posterior of {self._model.problem.response!r}: {self._size:,} draws, {state}>"

    @property
    def draws(self) -> pd.DataFrame:
        """A column for each parameter, named as in ``Fit.params``, by chain and draw."""
        shape = self._run.sampler["lp__"].shape
        index = pd.MultiIndex.from_product(map(range, shape), names=["chain", "draw"])
        return pd.DataFrame({n.name: n.draws(self._run) for n in _draws.named(self._model)}, index)

    @property
    def estimates(self) -> pd.DataFrame:
        """Each parameter's mean, median, sd, 95% interval and diagnostics."""
        return _draws.estimates(self._model, self._run, 0.95)

    @property
    def params(self) -> pd.Series:
        """Each posterior median by name. The scale's mean is infinite under its prior."""
        return self.estimates["median"]

    def summary(self) -> str:
        """The estimates with 95% intervals, and the sampler's diagnostics, as text."""
        model, (chains, draws) = self._model, self._run.sampler["lp__"].shape
        family = "Gaussian, " + ("field sampled" if model.is_latent else "field integrated out")
        if model.is_poisson:
            family = "Poisson" + ("" if model.offset is None else f", offset {model.offset}")
        table = self.estimates
        shape = {p.kind: table.loc[p.name, "median"] for p in model.parameters if not p.sources}
        reach = model.problem.kernel._with(**shape).practical_range()
        formats = {"r_hat": "{:.3f}".format} | dict.fromkeys(
            ["ess_bulk", "ess_tail"], "{:.0f}".format
        )
        lines = [
            *heading(model.problem),
            f"Family: {family}",
            f"Chains: {chains} of {draws:,} draws    Divergences: {self.divergences}    "
            f"Highest R-hat: {self.r_hat:.3f}    Lowest effective sample size: {self.ess:.0f}",
            "Converged: " + ("yes" if self.converged else "NO, so do not rely on it"),
            *(f"  - {problem}" for problem in self.problems),
            f"Practical range (correlation 0.05) at the medians: {reach:.5g}"
            + length_unit(model.problem),
            "",
            table.to_string(float_format="{:.5g}".format, formatters=formats, na_rep=""),
        ]
        return Summary("\n".join(lines))

    def to_arviz(self) -> Any:
        """The sampled parameters and the sampler's statistics, for ArviZ.

        It is an ``InferenceData`` before ArviZ 1, and then an ``xarray.DataTree``.
        A Poisson model adds the ``relative_risk`` of each row.
        """
        extra = {"relative_risk": self._risks()} if self._model.is_poisson else {}
        return _draws.to_arviz(self._model, self._run, extra)

    def predict(
        self,
        new: Spatial,
        *,
        target: str = "observed",
        level: float = 0.95,
        source: Hashable | None = None,
        parameter_draws: int = 400,
        workers: int | None = None,
        progress: bool | None = None,
    ) -> gpd.GeoDataFrame:
        """The ``mean``, ``sd``, ``lower`` and ``upper`` of the mixture over posterior draws.

        Parameters
        ----------
        new, level, source
            As in :meth:`Fit.predict`.
        target : {"observed", "latent"}
            A new reading, or that reading without its noise. For a Poisson model: a new
            count, which needs the offset column, or the relative risk without the nugget.
        parameter_draws : int
            How many posterior draws to average over, evenly spaced. Time grows with it.
        """
        fraction("level", level)
        targets, expected = self._targets(new, target, source, workers)
        chosen, n = self._chosen(parameter_draws), len(expected)
        summarise = _mixture.normal
        if self._model.is_poisson:
            summarise = _mixture.poisson if target == "observed" else _mixture.lognormal
        columns = {name: np.empty(n) for name in ("mean", "sd", "lower", "upper")}
        step = max(1, _BATCH // len(chosen))
        with self._running("predict", n * len(chosen), workers, progress) as job:
            for rows in (slice(start, start + step) for start in range(0, n, step)):
                some = replace(
                    targets,
                    sites=targets.sites[rows],
                    sources=targets.sources[rows],
                    regressors=targets.regressors[rows],
                )
                means, variances = np.empty((2, len(chosen), len(some.sources)))
                for i, draw in enumerate(chosen):
                    means[i], variances[i] = self._predictor(draw, job).moments(some, job)
                if target == "observed":
                    variances += self._flat["nugget"][chosen][:, some.sources]
                found = summarise(means + np.log(expected[rows]), variances, level)
                for name, values in found.items():
                    columns[name][rows] = values
        return prediction_table(targets.given, **columns)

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
        targets, expected = self._targets(new, target, source, workers)
        rng = np.random.default_rng(seed)
        values, used = self._joint(targets, draws, parameter_draws, rng, workers, progress)
        if target == "observed":
            values += rng.normal(scale=np.sqrt(self._flat["nugget"][used][:, targets.sources]))
        if not self._model.is_poisson:
            return values
        rates = np.exp(values) * expected
        return rng.poisson(rates).astype(np.float64) if target == "observed" else rates

    def field(
        self,
        draws: int,
        *,
        seed: Any,
        parameter_draws: int = 400,
        workers: int | None = None,
        progress: bool | None = None,
    ) -> Floats:
        """Joint draws of v·z at the rows of the data, of shape (draws, rows).

        This is the spatial effect alone, without intercept, covariates or noise. It is
        recovered if it was integrated out. The options are those of :meth:`simulate`.
        """
        self._warn(3)
        problem, rng = self._model.problem, np.random.default_rng(seed)
        sites, no_trend = problem.sites, np.zeros_like(problem.regressors)
        targets = Targets(read(sites.balls), sites, problem.sources, no_trend, False)
        return self._joint(targets, draws, parameter_draws, rng, workers, progress)[0]

    def relative_risk(self, *, level: float = 0.95, reference: float = 1.0) -> pd.DataFrame:
        """Each row's rate for a unit of offset, over ``reference``, for a Poisson model.

        It includes the row's own effect. If the offset is a population rather than an
        expected count, pass the rate to compare with as ``reference``.

        The columns are ``mean``, ``sd``, ``lower``, ``upper`` and ``exceedance``, the
        probability that it is above 1. The index is the data's, so ``data.join`` maps it.
        """
        if not self._model.is_poisson:
            raise ValueError("only family='poisson' has a relative risk; use predict")
        self._warn(3)
        risks = self._risks().reshape(self._size, -1) / positive("reference", reference)
        columns = _mixture.empirical(risks, fraction("level", level))
        index = self._model.problem.sites.balls.index
        return pd.DataFrame(columns | {"exceedance": (risks > 1).mean(axis=0)}, index)

    @property
    def _size(self) -> int:
        return self._run.sampler["lp__"].size

    @property
    def _flat(self) -> dict[str, Floats]:
        """Each variable, chain after chain."""
        return {n: v.reshape(self._size, *v.shape[2:]) for n, v in self._run.variables.items()}

    def _risks(self) -> Floats:
        risks: Floats = np.exp(self._centre + self._run.variables["eta"])
        return risks

    def _warn(self, stacklevel: int) -> None:
        if not self.converged:
            warnings.warn("this posterior did not converge", ConvergenceWarning, stacklevel)

    @contextmanager
    def _running(
        self, label: str, total: int, workers: int | None, progress: bool | None
    ) -> Iterator[Job]:
        with (
            blas_for(self._model.problem.dense_rows),
            running(label, total, workers, progress) as job,
        ):
            yield job

    def _chosen(self, parameter_draws: int) -> Indices:
        wanted = min(count("parameter_draws", parameter_draws), self._size)
        return np.arange(wanted) * self._size // wanted

    def _targets(
        self, new: Spatial, target: str, source: Hashable | None, workers: int | None
    ) -> tuple[Targets, Floats]:
        """The targets without their noise, and the offset of each."""
        targets = Targets.read(self._model.problem, new, target, source, workers)
        offset = self._model.offset if targets.observed else None
        if offset is not None and offset not in getattr(new, "columns", ()):
            raise ValueError(
                f"there is no column {offset!r} for the offset, which a count needs; add it, "
                "or pass target='latent' for the relative risk"
            )
        self._warn(4)
        return replace(targets, observed=False), expected_counts(new, offset, len(targets.sources))

    def _joint(
        self,
        targets: Targets,
        draws: int,
        parameter_draws: int,
        rng: np.random.Generator,
        workers: int | None,
        progress: bool | None,
    ) -> tuple[Floats, Indices]:
        """Draws without noise, and the posterior draw behind each."""
        shape = count("draws", draws), len(targets.sources)
        what = f"simulating {shape[0]:,} draws of {shape[1]:,} rows"
        require_memory(4 * 8 * shape[0] * shape[1], what, "take fewer draws at a time")
        used = np.resize(rng.permutation(self._chosen(parameter_draws)), draws)
        values, distinct = np.empty(shape), np.unique(used)
        with self._running("simulate", shape[1] * len(distinct), workers, progress) as job:
            for draw in distinct:
                rows = np.flatnonzero(used == draw)
                values[rows] = self._predictor(draw, job).draws(targets, len(rows), rng, job)
        return values, used

    def _predictor(self, draw: int, job: Job) -> Predictor:
        """Kriging with the parameters of one draw, from its field if that was sampled."""
        model, problem = self._model, self._model.problem
        at = {name: values[draw] for name, values in self._flat.items()}
        shape = {p.kind: float(at[p.kind]) for p in model.parameters if not p.sources}
        nuggets = at["nugget"] * model.z_holds_noise
        covariance = Covariance(problem.kernel._with(**shape), at["variance"], nuggets)
        if model.is_latent:
            rows = self._site_rows
            problem = replace(
                problem,
                sites=problem.sites[rows],
                values=self._centre + self._unit * at["eta"][rows],
                sources=problem.sources[rows],
                regressors=problem.regressors[rows],
            )
        known = np.zeros(2 * at["coefficient"].shape)
        return Predictor(problem, covariance, at["coefficient"], known, job)
