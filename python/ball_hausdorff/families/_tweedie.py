"""Amounts that may be 0, such as rain or a catch."""

import numpy as np
from scipy import special

from .._base import Floats
from ..covariance import Parameter
from ._family import Family

#: Below this squared coefficient of variation the saddlepoint density is within 1e-5, and the
#: series is long.
_SADDLEPOINT = 0.01


class Tweedie(Family):
    """The sum of a Poisson number of gamma amounts.

    Its mean is μ = offset · g⁻¹(η), and its variance is ``dispersion`` · μ^``power``.
    """

    name = "tweedie"
    link_name = "log"
    transforms = ("auto", "log")
    default_transform = "auto"
    size_option = "offset"
    noun = "amount"
    is_discrete = False
    dispersion_name = "dispersion"

    def declare(self, values: Floats) -> dict[str, Parameter]:
        mean = values.mean() or 1.0
        # At the power 1.5, the share of zeros and the variance each give a dispersion.
        zeros = (np.count_nonzero(values == 0) + 0.5) / (len(values) + 1)
        start = min(2 * mean**0.5 / -np.log(zeros), values.var() / mean**1.5 or np.inf)
        return {
            "dispersion": Parameter(start, (1e-12 * start, 1e12 * start), (start, 10.0)),
            "power": Parameter(1.5, (1.05, 1.95), (1.5, 2.0), "linear", 0.15),
        }

    def start(self, values: Floats) -> tuple[Floats, Floats]:
        dispersion, power = self._values
        # A 0 is taken as the mean at which half an amount is expected.
        mean = values + (dispersion * (2 - power) / 2) ** (1 / (2 - power))
        return self._linked(mean / self.sizes, dispersion * mean ** (power - 2))

    def log_kernel(self, values: Floats, eta: Floats) -> Floats:
        number, _, scale = self._compound(self.sizes * self.link.inverse(eta))
        return -number - values / scale

    def log_constant(self, values: Floats) -> Floats:
        dispersion, power = self._values
        positive = np.where(values > 0, values, 1)
        number, shape, scale = self._compound(positive)
        relative = dispersion * positive ** (power - 2)
        # The saddlepoint approximation with its first correction, times the amount.
        logs = number + positive / scale - np.log(2 * np.pi * relative) / 2
        logs += relative * power * (power - 3) / 24
        few = (values > 0) & (relative > _SADDLEPOINT)
        for own in np.unique(shape[few]):
            rows = few & (shape == own)
            logs[rows] = _log_series(number[rows], own)
        return np.where(values > 0, logs - np.log(positive), 0)

    def variance(self, eta: Floats) -> Floats:
        dispersion, power = self._values
        return np.asarray(dispersion * (self.sizes * self.link.inverse(eta)) ** power)

    def cdf(self, values: Floats, eta: Floats) -> Floats:
        """Exact for up to two amounts. A sum of more is the gamma with its mean and variance."""
        number, shape, scale = self._compound(self.sizes * self.link.inverse(eta))
        none = np.exp(-number)
        one = none * number
        two = one * number / 2
        more = np.maximum(1 - none - one - two, 1e-300)
        # Rounding spoils these only where more amounts have no chance to speak of.
        mean = np.clip((number - one - 2 * two) / more, 3, number + 3)
        variance = np.clip(mean - (mean - number) * (mean - 2), 0, number)
        widening = 1 + shape * variance / mean
        return np.asarray(
            none
            + one * special.gammainc(shape, values / scale)
            + two * special.gammainc(2 * shape, values / scale)
            + more * special.gammainc(mean * shape / widening, values / (scale * widening))
        )

    def draw(self, eta: Floats, rng: np.random.Generator) -> Floats:
        number, shape, scale = self._compound(self.sizes * self.link.inverse(eta))
        return np.asarray(rng.gamma(shape * rng.poisson(np.minimum(number, 1e18)), scale))

    @property
    def _values(self) -> tuple[Floats, Floats]:
        return self.parameters["dispersion"], self.parameters["power"]

    def _compound(self, mean: Floats) -> tuple[Floats, Floats, Floats]:
        """The expected number of amounts, and the shape and the scale of each."""
        dispersion, power = self._values
        mean = np.maximum(mean, 1e-150)
        reduced = mean ** (power - 1)
        number = mean / reduced / (dispersion * (2 - power))
        return number, (2 - power) / (power - 1), dispersion * (power - 1) * reduced


def _log_series(number: Floats, shape: float) -> Floats:
    """The logarithm of Σ zʲ / (j! Γ(j · shape)) over the count j of amounts, for each response.

    ``number`` is the count that is expected where the mean is the response. The terms peak there.
    """
    counts = np.arange(1, number.max() + 7 * np.sqrt(number.max()) + 7)
    log_z = np.log(number) + shape * np.log(shape * number)
    terms = np.outer(log_z, counts) - special.gammaln(counts + 1) - special.gammaln(shape * counts)
    top = terms.max(axis=1)
    return np.asarray(top + np.log(np.exp(terms - top[:, None]).sum(axis=1)))
