"""Fitting a model, and what can be done with a fit."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._base import FilePath, Spatial, count, fraction, html, running, write_archive
from ..covariance import Kernel
from ..geometry import Space
from . import _report, _summary
from ._curves import effect_table
from ._fitted import ONLY_DRAW, Fitted
from ._model import BY_SOURCE, Model
from ._request import Request
from ._residuals import residual_table, warn_of_misfit
from ._training import read_training


class Fit:
    """A fitted model, from :func:`fit`.

    Attributes
    ----------
    log_likelihood, aic : float
        Of the ordinary likelihood at the estimates, on the response's own scale.
    converged : bool
    iterations : int
    kernel : Kernel
        That of the shared field, with its estimates. Its variance is None if the sources' differ.
    sources : tuple
        The label of each source.
    neighbors : int or None
        None for the dense solver.
    """

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted
        solution = fitted.solution
        covariance = solution.estimate.covariance
        fixed = solution.estimate.factor.shape[1] - len(solution.observations.penalised)
        estimates = fixed + len(covariance.free)
        self.log_likelihood = solution.log_likelihood
        self.aic = 2 * (estimates - solution.log_likelihood)
        self.converged = solution.converged
        self.iterations = solution.iterations
        self.neighbors = solution.neighbors
        self.sources = fitted.sources
        summands = fitted.model.kernel_in(fitted.training.rows.balls.space).summands
        self.kernel = _report.fitted_kernel(covariance, len(summands))

    def __repr__(self) -> str:
        state = "converged" if self.converged else "DID NOT CONVERGE"
        return f"<Fit of {self._fitted.model.response!r}: AIC {self.aic:.2f}, {state}>"

    def _repr_html_(self) -> str:
        return html(self._lines(), self.estimates)

    @property
    def estimates(self) -> pd.DataFrame:
        """Each parameter's ``estimate``, standard error ``se``, and a ``note`` if it was held."""
        names, summands = self._fitted.training.design.names, len(self.kernel.summands)
        return _report.estimates_table(names, self.sources, self._fitted.solution, summands)

    @property
    def params(self) -> pd.Series:
        """Each estimate by name, such as ``scale`` or ``nugget[point]``."""
        return self.estimates["estimate"]

    @property
    def coefficient_covariance(self) -> pd.DataFrame:
        """The covariance of the intercepts and slopes, labelled as in ``params``."""
        names = self.estimates.index[: len(self._fitted.training.design.names)]
        solution = self._fitted.solution
        factor = solution.factor_of(np.eye(len(names), len(solution.estimate.coefficients)))
        return pd.DataFrame(factor @ factor.T, names, names)

    def effect(self, name: Hashable, *, level: float = 0.95) -> pd.DataFrame:
        """What one column adds on the scale of the link: ``mean``, ``sd``, ``lower``, ``upper``.

        The index holds values across the fitted range, or the levels. A curve or a line is
        measured from its average over the fitted rows, a group from the average group, and a
        label in ``covariates`` from its baseline. A curve includes what its covariate does
        together with others, averaged over those. Where each source has its own effect, the
        index has the source first.
        """
        return effect_table(self._fitted, name, fraction("level", level))

    @property
    def correlations(self) -> pd.DataFrame:
        """The correlations between the sources' fields at one point, without their noise."""
        return _report.correlations(self._fitted.solution.estimate.covariance, self.sources)

    def summary(self) -> str:
        """The estimates, ranges, direction, correlations, AIC and convergence, as text."""
        covariance = self._fitted.solution.estimate.covariance
        estimates = self.estimates.to_string(float_format=_summary.number, na_rep="")
        lines = [*self._lines(), "", estimates]
        tables = {}
        if len(self.sources) > 1 and len(covariance.terms) > 1:
            tables["the sources' fields at one point"] = self.correlations
        if len(self.sources) > 1 and any(term.is_noise for term in covariance.terms):
            noise = _report.correlations(covariance, self.sources, of_noise=True)
            tables["their noise on one geometry"] = noise
        for name, values in tables.items():
            text = values.to_string(float_format="{:.2f}".format, max_rows=12, max_cols=12)
            lines += ["", f"Correlations between {name}:", text]
        return _summary.Summary("\n".join(lines))

    def save(self, path: FilePath) -> None:
        """Writes one file, at exactly ``path``, for :func:`load`. It holds the observations."""
        write_archive(self, path)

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
        workers: int | None = None,
        progress: bool | None = None,
    ) -> gpd.GeoDataFrame:
        """The ``mean``, ``sd``, ``lower``, ``upper`` and ``source`` at each new geometry.

        Under a transform or a family there is also the ``median``, and all are on the
        response's own scale. A row that lacks its geometry or a covariate gets NaN.

        Parameters
        ----------
        new : GeoDataFrame, GeoSeries, geometries, array or Balls
            In the CRS of the data, with its covariates and any time. The result keeps its index.
            A raster gives an ``xarray.Dataset`` on its grid, with its variables as the columns.
        target : {"observed", "latent"}
            A new reading from a source, or the true value. Both have one mean. Under a family
            they are a new count or amount, whose offset or trials are 1 without their column,
            and the rate or probability.
        level : float
            The probability between ``lower`` and ``upper``.
        source : optional
            The source to predict for every row. By default each row's own: from the
            source column, or without one "area" or "point" by its geometry.
        above : float or array, optional
            Adds ``exceedance``, the chance of a value above it.
        fine, weights : optional
            As in :func:`fit`, for these rows. ``weights``, by default the fit's, makes each result
            the weighted mean over its row, and adds ``weight``, the row's total. Without ``fine``,
            a row that was observed keeps its weights, and any other is averaged by area.
        """
        return Request.of(self._fitted, ONLY_DRAW, locals()).predict(new, level, above)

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
        workers: int | None = None,
        progress: bool | None = None,
    ) -> Any:
        """Joint draws given the data, of shape (draws, len(new)), for totals and exceedances.

        On a raster they are a ``DataArray`` whose first dimension is ``draw``.
        ``seed`` is an int or a NumPy generator. The other options are those of
        :meth:`predict`, whose mean and sd the draws share.
        """
        request = Request.of(self._fitted, ONLY_DRAW.repeat(count("draws", draws)), locals())
        return request.simulate(new, np.random.default_rng(seed))

    def relative_risk(
        self, *, level: float = 0.95, reference: float | None = None, above: float = 1.0
    ) -> gpd.GeoDataFrame:
        """Each observed row's rate or probability, with its own effect, over a reference.

        The columns are ``mean``, ``sd``, ``lower``, ``upper``, ``median`` and ``exceedance``,
        on the data's index and geometries.

        Parameters
        ----------
        level : float
            The probability between ``lower`` and ``upper``.
        reference : float, optional
            By default 1 for expected counts, and else the overall rate; the summary says which.
            Where the offsets could be either, it must be given. 1 gives the rates themselves.
        above : float
            ``exceedance`` is the chance of a relative risk above it.
        """
        return self._fitted.risk_table(level, reference, above)

    def residuals(self) -> gpd.GeoDataFrame:
        """Each observed row predicted from all the others, at the fitted parameters.

        The columns are ``observed``, the ``mean`` and ``sd`` of its prediction, and ``z``, on the
        data's index and geometries. ``z`` is the standard normal deviate that has the same rank as
        the observed value, so about one in twenty lies beyond ±2.
        """
        with self._fitted.running("residuals", 0, None, False) as job:
            return residual_table(self._fitted, job)

    def _lines(self) -> list[str]:
        fitted = self._fitted
        state = "yes" if self.converged else "NO, it did not converge, so do not rely on it;"
        method = "maximum likelihood, with intervals that take the covariance as known"
        if fitted.model.settings.is_restricted:
            method = "REML with weak priors"
        return [
            *_summary.heading(fitted.model, fitted.training, self.neighbors),
            f"Method: {method}",
            f"Converged: {state} after {self.iterations} iterations",
            f"Log-likelihood: {self.log_likelihood:.2f}    AIC: {self.aic:.2f}",
            *(
                f"Predictions for {self.sources[source]} level off at "
                f"{_summary.number(ceiling, 3)}, since higher peaks would inflate their means"
                for source, ceiling in fitted.ceilings.items()
            ),
            *_summary.links(fitted.model, fitted.sources, fitted.solution.estimate.covariance),
            *_summary.ranges(fitted.solution.estimate.covariance, fitted.training),
        ]


def internals(fit: Fit) -> Fitted:
    """What the rest of the package needs of a fit, and its user does not."""
    return fit._fitted  # noqa: SLF001


def fit(
    data: gpd.GeoDataFrame,
    response: Hashable,
    *,
    covariates: str | Iterable[Hashable] = (),
    smooth: str | Iterable[Hashable] = (),
    groups: str | Iterable[Hashable] = (),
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
    max_iterations: int = 200,
    workers: int | None = None,
    progress: bool | None = None,
) -> Fit:
    """Fits y = intercept + covariates·β + effects + the mean over each geometry of a field + noise.

    The field is one that the sources share, plus one of each source's own. Rows that lack
    a value are left out, with a :class:`MissingWarning`.

    Parameters
    ----------
    data : GeoDataFrame
        Points, lines and areas, mixed freely.
    response : column name
        Text such as "<0.5" or ">11" is a value that is known only to lie beyond that limit.
    covariates : column names
        Numbers and dates, or labels if they hold words or a pandas category. One that is
        blank for a whole source applies only to the others.
    smooth : column names
        Covariates whose effects may bend and interact, and stay level beyond the data. Labels may
        join. How much each bends is estimated, so there is nothing to tune.
    groups : column names
        Labels, which may be numbers. Each column is a random intercept, and a new level gets the
        average effect with a wider interval. With ``smooth`` they may make 1,000 columns.
    source : column name, optional
        Which instrument or variable each row is. Without it, the rows with area and the
        rows without are the sources "area" and "point".
    kernel : Kernel, optional
        Parameters that are None are estimated, and numbers are held fixed. The default is
        ``AveragedMatern(nu=0.5)``, with an anisotropy where the data clearly show one.
    by_source : some of "intercept", "variance", "nugget", "field" and "coefficients"
        What differs between sources. Naming a kernel and leaving out "field" gives plain
        maximum likelihood. The paper's model is ``kernel=Exponential(), by_source=("variance",)``.
    neighbors : int, "auto" or None
        None is the exact dense solver. An integer is the nearest-neighbour Gaussian process,
        which takes n log n time. "auto" is dense up to 500 sites, or 2,000 under plain maximum
        likelihood, and then takes 30 neighbours.
    nugget : float, optional
        Holds the variance of the noise at this value. For counts it is that of each row's own
        effect, so 0 gives the plain Poisson or binomial.
    error : column name, optional
        Each row's known standard error, on the response's scale. The nugget is then real variation.
    transform : "auto", "log", "sqrt" or "logit", or a mapping from sources to those, optional
        The scale on which the field is Gaussian. Results come back on the response's own.
        "auto" fits a power between the log and the identity. It is the default for counts and
        Tweedie amounts, where "log" holds the link.
    family : {"gaussian", "poisson", "binomial", "tweedie"}
        For counts, cases out of trials, and amounts that may be 0. The field then acts on the
        rate, or on the log odds.
    offset, trials : column name, optional
        A row's expected count, population or effort, not its logarithm, and a binomial row's
        trials. By default 1.
    time : column name, optional
        Numbers, dates, or pandas periods or intervals.
    fine : GeoDataFrame, raster or a raster's path, optional
        A finer map of polygons, points or cells, in any CRS. Covariates that ``data`` lacks are
        read from it, and act within each row. If it has the ``time`` column, each of its rows
        applies to its own time.
    weights : column of ``fine``, optional
        Where the quantity sits, such as population. By default, area. Without ``offset`` or
        ``trials``, a row's total weight serves as those.
    space, workers, progress
        As in :func:`pairwise`.
    max_iterations : int
        A search that has not converged by then warns with :class:`ConvergenceWarning`.
    """
    model = Model.of(locals())
    training = read_training(model, data, fine, workers)
    is_drawn = model.family_class.is_rate or training.rows.balls.radii.any()
    frame = data.geometry.copy() if is_drawn else None
    with running("fit (passes over the data)", None, workers, progress) as job:
        fitted = Fitted.to(training, model, job, frame)
        warn_of_misfit(fitted, job.silent())
    return Fit(fitted)
