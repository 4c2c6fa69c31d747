"""Moves a variable from one map of areas to another."""

from collections.abc import Hashable, Iterable

import geopandas as gpd
import numpy as np
from scipy import linalg, sparse

from .. import _core
from .._base import (
    Floats,
    Job,
    blas_for,
    count,
    describe_rows,
    fraction,
    positive,
    require_memory,
    running,
)
from ..covariance import Exponential, Kernel, Sites, require_kernel
from ..geometry import read
from ..model import _columns
from ..model._covariance import Covariance, factor
from ..model._design import Trend
from ..model._estimate import Estimate, estimate, with_best_scale
from ..model._likelihood import Dense, Wanted
from ..model._parameters import Parameter, covariance, free, kernel_parameters
from ..model._predict import normal_table
from ..model._report import coefficient_names
from ..model._sizes import levelled
from ._pieces import Pieces, divide

#: Covariances between fine and coarse units held at once: 32 MB.
_BATCH = 2**22


def downscale(
    coarse: gpd.GeoDataFrame,
    response: Hashable,
    fine: gpd.GeoDataFrame,
    *,
    weights: Hashable | None = None,
    covariates: str | Iterable[Hashable] = (),
    counts: bool = False,
    kernel: Kernel | None = None,
    nugget: float | None = None,
    gaps_are_empty: bool = False,
    level: float = 0.95,
    max_iterations: int = 200,
    workers: int | None = None,
    progress: bool | None = None,
) -> gpd.GeoDataFrame:
    """Estimates a variable on the ``fine`` map from its values on the ``coarse`` one.

    A Gaussian field lives on the pieces into which the maps cut each other, and each
    coarse value is the weighted mean of its pieces. So the estimates average back to
    the coarse values exactly. The maps need not nest, and ``fine`` may be the coarser.

    Parameters
    ----------
    coarse, fine : GeoDataFrame
        Polygons in one CRS. The units of one map must not overlap each other.
    response : column of ``coarse``
    weights : column of ``fine``, optional
        Such as population, if the response is per person. By default, area.
    covariates : columns of ``fine``
        As in :func:`fit`.
    counts : bool
        Whether the response is a total rather than a rate. The results are then
        totals too, which add up to the coarse ones and are never negative.
    kernel : Kernel, optional
        As in :func:`fit`. The default is ``Exponential()``.
    nugget : float, optional
        The variance of each piece's own departure from the field. By default, estimated.
    gaps_are_empty : bool
        Whether the fine units stand for the whole of a coarse unit that they cover
        only in part, as where the rest is sea. By default the rest keeps its share.
    level : float
        The probability between ``lower`` and ``upper``.

    Returns
    -------
    GeoDataFrame
        ``mean``, ``sd``, ``lower`` and ``upper`` on the index of ``fine``. Its ``attrs``
        hold the ``params``, the ``log_likelihood`` and whether the fit ``converged``.

    Warns
    -----
    CoverageWarning
        Naming each unit that the other map misses. Such a fine unit gets NaN.
    """
    fraction("level", level)
    limit = count("max_iterations", max_iterations, least=0)
    kernel = Exponential() if kernel is None else require_kernel(kernel)
    noise = None if nugget is None else positive("nugget", nugget, or_zero=True)
    values = _response(coarse, response, fine, counts)
    with blas_for(len(coarse)), running("downscale (passes)", None, workers, progress) as job:
        pieces = divide(
            coarse,
            fine,
            values,
            weights=weights,
            covariates=_columns.names(covariates),
            counts=bool(counts),
            gaps_are_empty=bool(gaps_are_empty),
            job=job,
        )
        rates = values[pieces.coarse_rows] / (pieces.coarse_masses if counts else 1)
        model = _Model(pieces, rates, kernel, job)
        found = model.fit(noise, limit)
        on_pieces, variance = model.predict(found)
    found.warn_unless_converged()
    if counts:
        on_pieces = _nonnegative(on_pieces, pieces.coarse, rates)
    unit = np.where(pieces.fine_side.is_touched, pieces.fine_masses if counts else 1, np.nan)
    mean, sd = unit * (pieces.fine @ on_pieces), unit * np.sqrt(variance)
    table = normal_table(pieces.fine_side.given, mean, sd, level)
    if counts:
        table["lower"] = table["lower"].clip(lower=0)
    names = coefficient_names(pieces.design.names, (p.name for p in found.parameters))
    params = dict(zip(names, found.coefficients.tolist(), strict=True))
    params |= {p.name: p.value for p in found.parameters}
    table.attrs.update(
        params=params, log_likelihood=found.log_likelihood, converged=found.converged
    )
    return table


def _response(
    coarse: gpd.GeoDataFrame, response: Hashable, fine: gpd.GeoDataFrame, counts: bool
) -> Floats:
    for name, table in (("coarse", coarse), ("fine", fine)):
        if not len(_columns.require_table(name, table)):
            raise ValueError(f"{name} has no rows; check the filter or join that made it")
    values = _columns.numbers(_columns.column(coarse, response, "response"), "response")
    if counts and len(bad := np.flatnonzero(values < 0)):
        raise ValueError(
            f"the count {response!r} is negative at {describe_rows(bad, coarse.index)}, which "
            "may stand for missing data; correct or drop those rows"
        )
    require_memory(
        6 * 8 * len(coarse) ** 2,
        f"the covariance of {len(coarse):,} coarse units",
        "downscale one region at a time",
    )
    return values


def _nonnegative(on_pieces: Floats, means: sparse.csr_array, rates: Floats) -> Floats:
    """Lifts negative rates to 0, and scales the others down so that each mean is kept."""
    lifted = np.maximum(on_pieces, 0)
    reached = means @ lifted
    shrink = np.divide(rates, reached, out=np.zeros_like(rates), where=reached > 0)
    lifted[means.indices] *= np.repeat(shrink, np.diff(means.indptr))
    return lifted


def _native(sites: Sites, means: sparse.csr_array) -> "_core.Means":
    return sites[means.indices].native(), means.data, means.indptr.astype(np.uintp)


class _MeansLikelihood(Dense):
    """Of the coarse values, whose correlation is A·K·Aᵀ for their means A."""

    def __init__(self, sites: Sites, means: sparse.csr_array, columns: Floats) -> None:
        self.means = _native(sites, means)
        self.sites, self.sources, self.columns = None, np.zeros(len(columns), np.int32), columns
        self.noise_shape = means.power(2).sum(axis=1)

    def correlations(self, kernel: Kernel, wanted: Wanted, out: Floats, job: Job) -> None:
        kernel._native().between_means(
            self.means, self.means, "symmetric", wanted, out, job.silent()
        )


class _Model:
    """The field on the pieces, given the coarse ``rates``."""

    def __init__(self, pieces: Pieces, rates: Floats, kernel: Kernel, job: Job) -> None:
        self.pieces, self.rates, self.kernel, self.job = pieces, rates, kernel, job
        given = read(pieces.polygons, pieces.fine_side.given.space)
        kernel._require_valid(given)
        self.sites = kernel._sites(given, job.workers or None, False)
        self.regressors = pieces.coarse @ pieces.regressors
        transform = pieces.design.orthonormaliser(self.regressors)
        self.trend = Trend.fit(self.regressors, transform, rates)
        self.solver = _MeansLikelihood(self.sites, pieces.coarse, self.trend.columns)

    def fit(self, nugget: float | None, limit: int) -> Estimate:
        spread = float(np.mean(self.trend.columns[:, -1] ** 2))
        if spread == 0:
            # The trend is exact, so the likeliest field is none.
            nothing = np.zeros_like(self.trend.transform)
            return Estimate([], np.empty(0), self.trend.coefficients, nothing, np.inf, 0, True)
        start = kernel_parameters(self.kernel, levelled(self.kernel, self.sites.balls, self.job))
        variance = self.kernel._parameters()["variance"]
        for name, fixed, share in (("variance", variance, 1.0), ("nugget", nugget, 0.1)):
            start.append(
                free(name, name, share * spread, (0,))
                if fixed is None
                else Parameter(name, name, fixed, None, (0,))
            )
        start = with_best_scale(self.solver, self.kernel, start, self.job)
        return estimate(self.solver, self.trend, self.kernel, start, limit, self.job)

    def predict(self, found: Estimate) -> tuple[Floats, Floats]:
        """The mean on each piece, and the variance of each fine unit."""
        pieces = self.pieces
        mean = pieces.regressors @ found.coefficients
        if not found.parameters:
            return mean, np.zeros(pieces.fine.shape[0])
        fitted = covariance(self.kernel, found.parameters)
        n = len(self.rates)
        own = np.empty((1, n, n))
        self.solver.correlations(fitted.kernel, None, own, self.job)
        sd = np.sqrt(fitted.variances).repeat(n)
        lower = factor(own[0], sd, fitted.nuggets * self.solver.noise_shape, None)
        alpha = linalg.cho_solve((lower, True), self.rates - self.regressors @ found.coefficients)
        # One mean with the weights Aᵀα gives K·Aᵀα without K.
        pull = sparse.csr_array((pieces.coarse.T @ alpha)[None])
        each = sparse.csr_array(sparse.identity(len(mean)))
        mean += self._covariance(fitted, each, pull, "full")[:, 0]
        # What rounding leaves of each coarse value goes evenly to its pieces.
        left = self.rates - pieces.coarse @ mean
        mean[pieces.coarse.indices] += np.repeat(left, np.diff(pieces.coarse.indptr))

        variance = self._covariance(fitted, pieces.fine, pieces.fine, "diagonal")[:, 0]
        whitened = linalg.solve_triangular(lower, self.regressors, lower=True)
        step = max(1, _BATCH // n)
        for start in range(0, len(variance), step):
            units = pieces.fine[start : start + step]
            cross = self._covariance(fitted, units, pieces.coarse, "full")
            cross = linalg.solve_triangular(lower, cross.T, lower=True, check_finite=False)
            unexplained = (
                units @ pieces.regressors - cross.T @ whitened
            ) @ found.coefficient_factor
            variance[start : start + step] += (unexplained**2).sum(axis=1) - (cross**2).sum(axis=0)
        return mean, np.maximum(variance, 0)

    def _covariance(
        self, fitted: Covariance, x: sparse.csr_array, y: sparse.csr_array, span: str
    ) -> Floats:
        """Between the means ``x`` and ``y`` of the pieces, noise included."""
        out = np.empty((1, x.shape[0], y.shape[0] if span == "full" else 1))
        means = _native(self.sites, x), _native(self.sites, y)
        fitted.kernel._native().between_means(*means, span, None, out, self.job.silent())
        noise = (x @ y.T).toarray() if span == "full" else x.multiply(y).sum(axis=1)[:, None]
        result: Floats = fitted.variances[0] * out[0] + fitted.nuggets[0] * noise
        return result
