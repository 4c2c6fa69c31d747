"""The Gaussian likelihood with its gradient, from the dense solver or the NNGP."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import linalg

from .. import _core
from .._base import Codes, Floats, Job, Spatial, blas_for, describe_rows, floats, positive, running
from ..covariance import Kernel, Sites, require_kernel
from ..geometry import Space, native_balls, read
from ._covariance import Covariance, choose_neighbors, correlations, factor, require_dense, singular

#: Whether to differentiate by ν and by the radius weight. None is for no derivatives.
Wanted = tuple[bool, bool] | None


class Score(NamedTuple):
    """The likelihood at the best coefficients for one covariance.

    Derivatives are by the logarithms of the scale, of ν and the radius weight if
    wanted, of each source's variance, and of each source's nugget.
    """

    log_likelihood: float
    coefficients: Floats
    #: F, where F·Fᵀ is the covariance of the coefficients.
    coefficient_factor: Floats
    gradient: Floats
    information: Floats


def _profile(products: Floats, log_determinant: float, n: int) -> tuple[Score, Floats]:
    """Generalised least squares, and the combination of columns that is the residual."""
    root = np.linalg.inv(np.linalg.cholesky(products[:-1, :-1])).T
    coefficients = root @ (root.T @ products[:-1, -1])
    residual = np.append(-coefficients, 1)
    value = -0.5 * (n * np.log(2 * np.pi) + log_determinant + residual @ products @ residual)
    return Score(float(value), coefficients, root, np.empty(0), np.empty((0, 0))), residual


class Likelihood(ABC):
    """Of the last data column, given the others as regressors."""

    @abstractmethod
    def score(self, covariance: Covariance, wanted: Wanted, job: Job) -> Score:
        """Raises :class:`SingularError` if the covariance has no inverse."""


class Dense(Likelihood):
    """Exact. Its information is the average of the observed and the expected,
    which costs n² operations where either alone costs n³ for each parameter."""

    def __init__(self, sites: Sites, sources: Codes, columns: Floats) -> None:
        #: The site of each row, to name those that coincide.
        self.sites: Sites | None = sites
        self.sources, self.columns = sources, columns
        self.native = sites.native()
        #: Each row's multiple of its source's nugget.
        self.noise_shape = np.ones(len(sources))

    def correlations(self, kernel: Kernel, wanted: Wanted, out: Floats, job: Job) -> None:
        """Fills ``out`` with the correlation matrix and then its derivatives."""
        if wanted is None:
            correlations(kernel, self.native, self.native, out[0], job)
        else:
            kernel._native().gradients(self.native, wanted, out, job.silent())

    def score(self, covariance: Covariance, wanted: Wanted, job: Job) -> Score:
        n, matrices = len(self.sources), 1 if wanted is None else 2 + sum(wanted)
        require_dense(n, matrices + 1)
        parts = np.empty((matrices, n, n))
        self.correlations(covariance.kernel, wanted, parts, job)
        sd = np.sqrt(covariance.variances)[self.sources]
        noise = covariance.nuggets[self.sources] * self.noise_shape
        lower = factor(parts[0], sd, noise, self.sites)
        whitened = linalg.solve_triangular(lower, self.columns, lower=True, check_finite=False)
        found, residual = _profile(whitened.T @ whitened, 2 * np.log(lower.diagonal()).sum(), n)
        if wanted is None:
            return found
        alpha = linalg.cho_solve((lower, True), self.columns @ residual, check_finite=False)
        member = np.eye(len(covariance.variances))[self.sources]
        # Each parameter's ∂C·α. For a variance, ∂C is (D·S + S·D)/2 with S the signal.
        signal = sd[:, None] * (parts[0] @ (member * (sd * alpha)[:, None]))
        effects = np.hstack(
            [
                (sd * (parts[1:] @ (sd * alpha))).T,
                (signal + member * signal.sum(axis=1, keepdims=True)) / 2,
                member * (noise * alpha)[:, None],
            ]
        )
        spread = linalg.solve_triangular(lower, effects, lower=True, check_finite=False)
        # One triangle of the inverse, with its diagonal halved, gives half of each trace.
        inverse = linalg.lapack.dpotri(lower, lower=True, overwrite_c=True)[0].T
        of_noise = noise * inverse.diagonal()
        np.fill_diagonal(inverse, inverse.diagonal() / 2)
        inverse *= sd
        inverse *= sd[:, None]
        of_kernel = 2 * (parts[1:].reshape(matrices - 1, -1) @ inverse.ravel())
        traces = np.concatenate([of_kernel, (1 - of_noise) @ member, of_noise @ member])
        return found._replace(
            gradient=(alpha @ effects - traces) / 2, information=spread.T @ spread / 2
        )


class Graph(NamedTuple):
    """A maximin order, and each row's neighbours among those before it."""

    #: The rows, first to last.
    order: Codes
    #: Nearest first, padded with -1.
    neighbors: Codes
    #: The rows arranged so that near sites are near in memory.
    layout: Codes


def neighbor_graph(sites: Sites, sources: Codes, count: int, weight: float, job: Job) -> Graph:
    """The graph under d + weight·|ΔR|, which keeps places for each row's source and the others."""
    tree = _core.Tree(native_balls(sites.balls), weight, sources, job.silent())
    neighbors = np.empty((len(sites), count), np.int32)
    return Graph(tree.earlier(neighbors, job.silent()), neighbors, tree.rows())


class Nngp(Likelihood):
    """Each row given its neighbours in a graph. Its information is Fisher's."""

    def __init__(self, sites: Sites, sources: Codes, columns: Floats, graph: Graph) -> None:
        self.sites, self.layout = sites, graph.layout
        # The extra entry keeps the padding at -1.
        places = np.full(len(sites) + 1, -1, np.int32)
        places[self.layout] = np.arange(len(sites))
        self.neighbors = places[graph.neighbors[self.layout]]
        self.native = sites[self.layout].native()
        self.sources, self.columns = (
            sources[self.layout],
            np.ascontiguousarray(columns[self.layout]),
        )

    def score(self, covariance: Covariance, wanted: Wanted, job: Job) -> Score:
        field = covariance.field(self.native, self.sources)
        try:
            sums = _core.vecchia_sums(field, self.neighbors, self.columns, wanted, job.silent())
        except _core.RowError as error:
            raise singular(self.sites, int(self.layout[error.args[0]])) from None
        log_determinant, products, traces, slopes, upper = sums
        (n, q), p = self.columns.shape, len(traces)
        found, residual = _profile(products.reshape(q, q), log_determinant[0], n)
        upper = upper.reshape(p, p)
        return found._replace(
            gradient=slopes.reshape(p, q, q) @ residual @ residual - traces / 2,
            information=upper + np.triu(upper, 1).T,
        )


def likelihood(
    sites: Sites, sources: Codes, columns: Floats, neighbors: int | None, weight: float, job: Job
) -> Likelihood:
    """The solver for ``neighbors``, which an NNGP finds under the radius ``weight``."""
    if neighbors is None:
        return Dense(sites, sources, columns)
    return Nngp(sites, sources, columns, neighbor_graph(sites, sources, neighbors, weight, job))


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
        None is exact, and an integer is the NNGP, as in :func:`fit`.
    """
    require_kernel(kernel)._native()
    rows, y = read(x, space), floats("values", values)
    kernel._require_valid(rows)
    if y.shape != (len(rows),) or not len(y):
        raise ValueError(f"values must hold one number for each of {len(rows)} rows, not {y.shape}")
    if len(bad := np.flatnonzero(~np.isfinite(y))):
        index = values.index if isinstance(values, pd.Series) else rows.index
        raise ValueError(
            f"the value at {describe_rows(bad, index)} is missing or not finite; drop that row"
        )
    noise = positive("nugget", nugget, or_zero=True)
    covariance = Covariance(kernel, np.array([kernel._variance]), np.array([noise]))
    count, sites = choose_neighbors(neighbors, len(y)), kernel._sites(rows, workers)
    with blas_for(0 if count else len(y)), running("likelihood", None, workers) as job:
        weight = kernel._required("radius_weight")
        solver = likelihood(sites, np.zeros(len(y), np.int32), y[:, None], count, weight, job)
        return solver.score(covariance, None, job).log_likelihood
