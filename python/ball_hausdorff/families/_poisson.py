"""Counts with an offset."""

import numpy as np
from scipy import special

from .._base import Floats
from ..covariance import Parameter
from ._family import Family
from ._links import Log


class Poisson(Family):
    """Poisson with the mean offset · g⁻¹(η) · G, for a gamma G of mean 1 and variance ``nugget``.

    The count is then negative binomial. Without a nugget it is plain Poisson.
    """

    name = "poisson"
    link_name = "log"
    transforms = ("auto", "log")
    default_transform = "auto"
    size_option = "offset"
    dispersion_name = "nugget"

    def declare(self, values: Floats) -> dict[str, Parameter]:
        return {"nugget": Parameter(0.03, (1e-6, 1e3), (0.03, 2.5))}

    def start(self, values: Floats) -> tuple[Floats, Floats]:
        cases = values + 0.5
        return self._linked(cases / self.sizes, 1 / cases + 1 / self._shape)

    def log_kernel(self, values: Floats, eta: Floats) -> Floats:
        shape = self._shape
        logs = self.link.logarithm(eta)
        mean = self.sizes * Log().inverse(logs)
        return np.asarray(values * logs - (values + shape) * np.log1p(mean / shape))

    def log_constant(self, values: Floats) -> Floats:
        shape = self._shape
        ways = -special.betaln(values + 1, shape) - np.log(values + shape)
        return np.asarray(ways + values * np.log(self.sizes / shape))

    def variance(self, eta: Floats) -> Floats:
        mean = self._mean(eta)
        return mean + mean**2 / self._shape

    def cdf(self, values: Floats, eta: Floats) -> Floats:
        mean = self._mean(eta)
        chance = mean / (mean + self._shape)
        return np.asarray(1 - special.betainc(values + 1, self._shape, chance))

    def draw(self, eta: Floats, rng: np.random.Generator) -> Floats:
        means = rng.gamma(self._shape, self._mean(eta) / self._shape)
        return np.asarray(rng.poisson(np.minimum(means, 1e18)), float)

    def own_effect(self, values: Floats, eta: Floats) -> tuple[Floats, Floats]:
        shape = self._shape + values
        return shape / (self._shape + self._mean(eta)), shape

    @property
    def _shape(self) -> Floats:
        """That of G. The greatest gives the Poisson distribution to rounding."""
        return np.asarray(1 / np.maximum(self.parameters.get("nugget", 0 * self.sizes), 1e-16))

    def _mean(self, eta: Floats) -> Floats:
        return self.sizes * self.link.inverse(eta)
