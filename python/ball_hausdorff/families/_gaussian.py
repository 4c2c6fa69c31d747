"""Measurements that are Gaussian on some scale, perhaps with a known error."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from .._base import Flags, Floats
from ._family import Family, Fault, Rule, Tilted


class Gaussian(Family):
    """g⁻¹(η) plus a normal error whose sd is known, on the user's scale, and may be 0.

    Here η includes the row's own noise, the covariance's nugget.
    """

    name = "gaussian"
    link_name = None
    transforms = ("auto", "log", "sqrt", "logit")
    size_option = "error"
    default_size = np.nan
    is_rate = False
    is_normal = True
    noun = "response"
    is_discrete = False
    lowest = -np.inf

    @property
    def exposure(self) -> Floats:
        return np.ones(len(self.sizes))

    @property
    def adds_noise(self) -> bool:
        return bool(self.sizes.any())

    def faults(self, values: Floats) -> Iterator[Fault]:
        yield from ()

    def is_exact(self, values: Floats) -> Flags:
        is_direct = (self.sizes == 0) & ~self.link.is_censored(values)
        return np.asarray((is_direct | self.link.is_identity) & (self.sides == 0))

    def log_jacobian(self, values: Floats) -> Floats:
        is_censored = self.link.is_censored(values)
        logs = np.where(self.is_exact(values), np.log(self.link.derivative(values)), 0)
        # For a density like the others', a 0 stands for all below half the least value above it.
        least = values[values > 0].min() if (values > 0).any() else 2.0
        return np.where(
            is_censored & (self.sizes == 0) & (self.sides == 0), -np.log(least / 2), logs
        )

    def start(self, values: Floats) -> tuple[Floats, Floats]:
        # At a censored value the link is infinitely steep, so take its slope one error higher.
        steep = self.link.is_censored(values)
        slope = self.link.derivative(values + steep * np.where(self.sizes > 0, self.sizes, 1))
        return self.link.forward(values), (self.sizes * slope) ** 2

    def log_kernel(self, values: Floats, eta: Floats) -> Floats:
        return -(((values - self.link.inverse(eta)) / self.sizes) ** 2) / 2

    def log_constant(self, values: Floats) -> Floats:
        return np.asarray(-np.log(np.sqrt(2 * np.pi) * self.sizes))

    def variance(self, eta: Floats) -> Floats:
        return self.sizes**2 + np.zeros_like(eta)

    def cdf(self, values: Floats, eta: Floats) -> Floats:
        return np.asarray(special.ndtr((values - self.link.inverse(eta)) / self.sizes))

    def draw(self, eta: Floats, rng: np.random.Generator) -> Floats:
        return np.asarray(rng.normal(self.link.inverse(eta), self.sizes))

    def rule(self, values: Floats, mean: Floats, variance: Floats) -> Rule:
        """Only the rows with an error need one."""
        rows = np.flatnonzero(self.sizes > 0)
        return Family.rule(self[rows], values[rows], mean[rows], variance[rows])

    def tilted(self, values: Floats, mean: Floats, variance: Floats, rule: Rule) -> Tilted:
        """Without an error the value is a censored one, which truncates the normal."""
        sd = np.sqrt(variance)
        # Above a limit is the mirror image of below it.
        sd = np.where(self.sides > 0, -sd, sd)
        limit = (self.link.forward(values) - mean) / sd
        hazard = np.sqrt(2 / np.pi) / special.erfcx(-limit / np.sqrt(2))
        kept = np.maximum(1 - hazard * (hazard + limit), 1e-6)
        moments = np.array([special.log_ndtr(limit), mean - sd * hazard, variance * kept])
        rows = np.flatnonzero(self.sizes > 0)
        moments[:, rows] = Family.tilted(self[rows], values[rows], mean[rows], variance[rows], rule)
        return Tilted(*moments)
