"""Maximum-likelihood fits, and what can be done with one."""

import warnings
from collections.abc import Hashable, Iterable
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from .._base import Floats, Job, Spatial, blas_for, count, fraction, running
from ..covariance import Kernel
from ..geometry import Space
from ._estimate import ConvergenceWarning, Estimate
from ._parameters import covariance
from ._predict import Predictor, Targets, normal_table
from ._problem import BY_SOURCE, Problem, prepare
from ._report import Summary, estimates_table, heading, length_unit
from ._search import search


class Fit:
    """A fitted model, from :func:`fit`. It can be pickled.

    Attributes
    ----------
    log_likelihood, aic : float
    converged : bool
    iterations : int
    kernel : Kernel
        With its estimated parameters. Its variance is None if the sources' differ.
    sources : tuple
        The label of each source.
    neighbors : int or None
        None for the dense solver.
    """

    def __init__(self, problem: Problem, found: Estimate) -> None:
        self._problem, self._found = problem, found
        self._covariance = covariance(problem.kernel, found.parameters)
        self._cached: Predictor | None = None
        free = len(found.coefficients) + sum(p.limits is not None for p in found.parameters)
        variances = set(self._covariance.variances.tolist())
        self.log_likelihood, self.aic = found.log_likelihood, 2 * (free - found.log_likelihood)
        self.converged, self.iterations = found.converged, found.iterations
        shared = variances.pop() if len(variances) == 1 else None
        self.kernel = self._covariance.kernel._with(variance=shared)
        self.sources, self.neighbors = problem.design.sources, problem.neighbors

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_cached": None}

    def __repr__(self) -> str:
        state = "converged" if self.converged else "DID NOT CONVERGE"
        return f"<Fit of {self._problem.response!r}: AIC {self.aic:.2f}, {state}>"

    @property
    def estimates(self) -> pd.DataFrame:
        """Each parameter's ``estimate``, standard error ``se``, and a ``note`` if it was held."""
        return estimates_table(self._problem, self._found)

    @property
    def params(self) -> pd.Series:
        """Each estimate by name, such as ``scale`` or ``nugget[point]``."""
        return self.estimates["estimate"]

    def summary(self) -> str:
        """The estimates, practical range, log-likelihood, AIC and convergence, as text."""
        state = "yes" if self.converged else "NO, it did not converge, so do not rely on it;"
        reach = f"{self.kernel.practical_range():.5g}{length_unit(self._problem)}"
        lines = [
            *heading(self._problem),
            f"Converged: {state} after {self.iterations} iterations",
            f"Log-likelihood: {self.log_likelihood:.2f}    AIC: {self.aic:.2f}",
            f"Practical range (correlation 0.05): {reach}",
            "",
            self.estimates.to_string(float_format="{:.5g}".format, na_rep=""),
        ]
        return Summary("\n".join(lines))

    def predict(
        self,
        new: Spatial,
        *,
        target: str = "observed",
        level: float = 0.95,
        source: Hashable | None = None,
        workers: int | None = None,
        progress: bool | None = None,
    ) -> gpd.GeoDataFrame:
        """The ``mean``, ``sd``, ``lower`` and ``upper`` at each new geometry.

        The uncertainty counts that of the coefficients, but takes the covariance
        parameters as known.

        Parameters
        ----------
        new : GeoDataFrame, GeoSeries, geometries, array or Balls
            In the CRS of the data, with its covariates. The result keeps its index.
        target : {"observed", "latent"}
            A new reading from a source, or that reading without its noise.
        level : float
            The probability between ``lower`` and ``upper``.
        source : optional
            The source to predict for every row. By default each row's own: from the
            source column, or without one "area" or "point" by its geometry.
        """
        fraction("level", level)
        targets = Targets.read(self._problem, new, target, source, workers)
        with (
            blas_for(self._problem.dense_rows),
            running("predict", len(targets.sources), workers, progress) as job,
        ):
            mean, variance = self._predictor(job).moments(targets, job)
        return normal_table(targets.given, mean, np.sqrt(variance), level)

    def simulate(
        self,
        new: Spatial,
        draws: int,
        *,
        seed: Any,
        target: str = "observed",
        source: Hashable | None = None,
        workers: int | None = None,
        progress: bool | None = None,
    ) -> Floats:
        """Joint draws given the data, of shape (draws, len(new)), for totals and exceedances.

        ``seed`` is an int or a NumPy generator. The other options are those of
        :meth:`predict`, whose mean and sd the draws share.
        """
        targets = Targets.read(self._problem, new, target, source, workers)
        rng, draws = np.random.default_rng(seed), count("draws", draws)
        with (
            blas_for(self._problem.dense_rows),
            running("simulate", len(targets.sources), workers, progress) as job,
        ):
            return self._predictor(job).draws(targets, draws, rng, job)

    def _predictor(self, job: Job) -> Predictor:
        if not self.converged:
            warnings.warn("this fit did not converge", ConvergenceWarning, stacklevel=3)
        if self._cached is None:
            linear = self._found.coefficients, self._found.coefficient_factor
            self._cached = Predictor(self._problem, self._covariance, *linear, job)
        return self._cached


def fit(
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
    max_iterations: int = 200,
    workers: int | None = None,
    progress: bool | None = None,
) -> Fit:
    """Fits y = intercept + covariates·β + v·z + noise by maximum likelihood.

    z is a Gaussian field with the kernel's correlation, and v² is the variance.

    Parameters
    ----------
    data : GeoDataFrame
        Points, lines and areas, mixed freely.
    response : column name
    covariates : column names
        Numeric, or categorical if they hold text or a pandas category.
    source : column name, optional
        Which instrument each row came from. Without it, the rows with area and the
        rows without are the sources "area" and "point".
    kernel : Kernel, optional
        Parameters that are None are estimated, and numbers are held fixed. The
        default is ``Exponential(radius_weight=None)``.
    by_source : some of "intercept", "variance" and "nugget"
        What differs between sources. The paper's model is
        ``kernel=Exponential(), by_source=("variance",)``.
    neighbors : int, "auto" or None
        None is the exact dense solver. An integer is the nearest-neighbour Gaussian
        process, which takes n log n time. "auto" is dense up to 2,000 rows, then 30.
    nugget : float, optional
        Holds the variance of the noise at this value.
    space, workers, progress
        As in :func:`pairwise`.
    max_iterations : int
        A search that has not converged by then warns with :class:`ConvergenceWarning`.
    """
    problem = prepare(
        data,
        response,
        covariates=covariates,
        source=source,
        kernel=kernel,
        by_source=by_source,
        neighbors=neighbors,
        nugget=nugget,
        space=space,
        workers=workers,
    )
    limit = count("max_iterations", max_iterations, least=0)
    with (
        blas_for(problem.dense_rows),
        running("fit (passes over the data)", None, workers, progress) as job,
    ):
        found = search(problem, limit, job)
    found.warn_unless_converged()
    return Fit(problem, found)
