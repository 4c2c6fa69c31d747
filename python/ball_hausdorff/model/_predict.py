"""Prediction and conditional simulation at new geometries, for given parameters."""

from collections.abc import Hashable
from dataclasses import dataclass
from statistics import NormalDist

import geopandas as gpd
import numpy as np

from .._base import Codes, Floats, Job, Spatial, fraction
from ..covariance import Sites
from ..geometry import Shapes, read_together
from ._covariance import Covariance
from ._kriging import kriging
from ._problem import Problem
from ._simulate import field_draws


@dataclass(frozen=True)
class Targets:
    """Where to predict, checked against the problem."""

    given: Shapes
    sites: Sites
    sources: Codes
    regressors: Floats
    #: Whether to add a new observation's noise.
    observed: bool

    @classmethod
    def read(
        cls,
        problem: Problem,
        new: Spatial,
        target: str,
        source: Hashable | None,
        workers: int | None,
    ) -> "Targets":
        """Raises each error about the input of ``predict``."""
        if target not in ("observed", "latent"):
            raise ValueError(f"target must be 'observed' or 'latent', not {target!r}")
        balls = problem.sites.balls
        # An empty table states the CRS even where that is none, which Balls would not.
        stated = {"the fitted data": gpd.GeoSeries([], crs=balls.crs), "new": new}
        given = read_together(stated, balls.space)[1]
        sites = problem.kernel._sites(given, workers)
        sources = problem.design.source_codes(new, sites.balls.has_area, source)
        return cls(given, sites, sources, problem.design.matrix(new, sources), target == "observed")


def normal_table(given: Shapes, mean: Floats, sd: Floats, level: float) -> gpd.GeoDataFrame:
    """A prediction table with normal intervals."""
    half = NormalDist().inv_cdf((1 + fraction("level", level)) / 2) * sd
    return prediction_table(given, mean=mean, sd=sd, lower=mean - half, upper=mean + half)


def prediction_table(given: Shapes, **columns: Floats) -> gpd.GeoDataFrame:
    """``columns`` on the geometries, index and CRS of ``given``."""
    return gpd.GeoDataFrame(columns, geometry=given.geometries(), crs=given.crs, index=given.index)


class Predictor:
    """Universal kriging: the coefficients are estimates with covariance F·Fᵀ."""

    def __init__(
        self,
        problem: Problem,
        covariance: Covariance,
        coefficients: Floats,
        factor: Floats,
        job: Job,
    ) -> None:
        self.problem, self.covariance = problem, covariance
        self.coefficients, self.factor = coefficients, factor
        self.kriging = kriging(problem.sites, problem.sources, covariance, problem.neighbors, job)
        residuals = problem.values - problem.regressors @ coefficients
        self.columns = np.column_stack([problem.regressors @ factor, residuals])

    def moments(self, targets: Targets, job: Job) -> tuple[Floats, Floats]:
        """The mean and the variance at each target."""
        mean, variance = targets.regressors @ self.coefficients, self._noise(targets)
        sd = np.sqrt(self.covariance.variances)[targets.sources]
        for rows, weights, left in self.kriging.batches(targets.sites, targets.sources, job):
            smoothed = sd[rows, None] * (weights @ self.columns)
            mean[rows] += smoothed[:, -1]
            unexplained = targets.regressors[rows] @ self.factor - smoothed[:, :-1]
            variance[rows] += sd[rows] ** 2 * left + (unexplained**2).sum(axis=1)
        return mean, variance

    def draws(self, targets: Targets, draws: int, rng: np.random.Generator, job: Job) -> Floats:
        """Joint draws, a row each: the prediction plus its error on a simulated world."""
        problem, covariance = self.problem, self.covariance
        sds = np.sqrt(covariance.variances)
        if not len(targets.sources):
            return np.empty((draws, 0))
        used = self.kriging.support(targets.sites, targets.sources, job)
        sites = problem.sites[used].joined(targets.sites)
        world = field_draws(sites, covariance.kernel, draws, "auto", rng, job)
        seen, z, sources = world[: len(used)], world[len(used) :], problem.sources[used]
        shifts = rng.standard_normal((len(self.coefficients), draws))
        # The residuals under each draw of the coefficients, less the simulated ones.
        seen *= -sds[sources, None]
        seen += rng.standard_normal(seen.shape) * np.sqrt(covariance.nuggets)[sources, None]
        seen += self.columns[used, -1:] - self.columns[used, :-1] @ shifts
        coefficients = self.coefficients[:, None] + self.factor @ shifts
        noise = np.sqrt(self._noise(targets))
        for rows, weights, _ in self.kriging.batches(targets.sites, targets.sources, job):
            z[rows] += weights[:, used] @ seen
            z[rows] *= sds[targets.sources[rows], None]
            z[rows] += targets.regressors[rows] @ coefficients
            z[rows] += rng.standard_normal(z[rows].shape) * noise[rows, None]
        return z.T.copy()

    def _noise(self, targets: Targets) -> Floats:
        return self.covariance.nuggets[targets.sources] * targets.observed
