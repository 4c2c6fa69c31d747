"""The scales on which a field is Gaussian, and the way back to the user's."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from .. import _core
from .._base import Codes, Flags, Floats, Indices

#: The nodes and weights of Gauss and Legendre's rule, which can start at a link's corner.
_LEGENDRE = np.column_stack(np.polynomial.legendre.leggauss(32))


class Link(ABC):
    """A rising function g from the user's scale to the field's. Rows lie along the last axis."""

    #: What to do about a response that has no value on this scale.
    remedy: ClassVar[str] = ""
    #: Whether η is a logarithm, so that its differences are ratios and have no unit.
    is_logarithm: ClassVar[bool] = False

    def __getitem__(self, rows: slice | Indices) -> Link:
        return self

    @property
    def is_identity(self) -> bool:
        """Whether the two scales are the same."""
        return isinstance(self, Identity)

    @abstractmethod
    def forward(self, values: Floats) -> Floats:
        """g of each value, and an infinity beyond the values that g⁻¹ reaches."""

    @abstractmethod
    def derivative(self, values: Floats) -> Floats:
        """g′ of each value."""

    @abstractmethod
    def inverse(self, eta: Floats) -> Floats:
        """g⁻¹ of each value of the linear predictor."""

    @abstractmethod
    def moments(self, mean: Floats, variance: Floats) -> Floats:
        """For a normal η: the mean of g⁻¹(η), its variance and the mean of its slope, stacked."""

    def is_censored(self, values: Floats) -> Flags:
        """Which values say only that η is at most g of them."""
        return np.zeros(values.shape, bool)

    def logarithm(self, eta: Floats) -> Floats:
        """The log rate or the log odds at each value of the linear predictor."""
        return eta


class Identity(Link):
    """g(y) = y."""

    def forward(self, values: Floats) -> Floats:
        return values

    def derivative(self, values: Floats) -> Floats:
        return np.ones_like(values)

    def inverse(self, eta: Floats) -> Floats:
        return eta

    def moments(self, mean: Floats, variance: Floats) -> Floats:
        return np.array([mean, variance, np.ones_like(mean)])


@dataclass(frozen=True)
class Log(Link):
    """g(y) = log y. Only a fit from an older file has a ``ceiling``, at which g⁻¹ levels off."""

    ceiling: float = np.inf
    is_logarithm = True
    remedy = (
        "it must be above 0, so for zeros use transform='auto' or family='tweedie', "
        "or for counts family='poisson'"
    )

    def forward(self, values: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.where(values >= self.ceiling, np.inf, np.log(np.maximum(values, 0)))

    def derivative(self, values: Floats) -> Floats:
        return 1 / values

    def inverse(self, eta: Floats) -> Floats:
        # Even without a ceiling, the square of a mean must stay finite.
        return np.asarray(np.exp(np.minimum(eta, min(np.log(self.ceiling), 300))))

    def moments(self, mean: Floats, variance: Floats) -> Floats:
        if np.isinf(self.ceiling):
            expected = self.inverse(mean + variance / 2)
            with np.errstate(over="ignore"):
                return np.array([expected, expected**2 * np.expm1(variance), expected])
        sd = np.sqrt(np.maximum(variance, 1e-300))
        z = np.clip((np.log(self.ceiling) - mean) / sd, -1e100, 1e100)
        first, second = (
            np.exp(power * mean + power**2 * variance / 2 + special.log_ndtr(z - power * sd))
            for power in (1, 2)
        )
        expected = first + self.ceiling * special.ndtr(-z)
        spread = second + self.ceiling**2 * special.ndtr(-z) - expected**2
        return np.array([expected, np.maximum(spread, 0), first])


class Sqrt(Link):
    """g(y) = √y. A negative root stands for 0, as on a dry day."""

    remedy = "it must be 0 or more, so blank any code for missing data, or leave out transform="

    def forward(self, values: Floats) -> Floats:
        return np.where(values < 0, -np.inf, np.sqrt(np.abs(values)))

    def derivative(self, values: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray(0.5 / np.sqrt(values))

    def is_censored(self, values: Floats) -> Flags:
        return np.asarray(values == 0)

    def inverse(self, eta: Floats) -> Floats:
        return np.asarray(np.maximum(eta, 0) ** 2)

    def moments(self, mean: Floats, variance: Floats) -> Floats:
        sd = np.sqrt(variance)
        # Beyond 40 sds the normal density underflows.
        z = np.divide(mean, sd, out=np.copysign(40.0, mean), where=np.abs(mean) < 40 * sd)
        positive = special.ndtr(z)
        edge = sd * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
        first = (mean**2 + variance) * positive + mean * edge
        second = (mean**4 + 6 * mean**2 * variance + 3 * variance**2) * positive
        second += (mean**3 + 5 * mean * variance) * edge
        # Far above 0 the difference of the two moments would cancel.
        spread = np.where(z > 8, 4 * mean**2 * variance + 2 * variance**2, second - first**2)
        return np.asarray(np.maximum([first, spread, 2 * (mean * positive + edge)], 0))


class Logit(Link):
    """g(y) = log(y / (1 − y))."""

    is_logarithm = True
    remedy = (
        "it must lie between 0 and 1, so divide percentages by 100, or for 0 and 1 themselves "
        "use family='binomial' with the counts"
    )

    def forward(self, values: Floats) -> Floats:
        return np.asarray(special.logit(np.clip(values, 0, 1)))

    def derivative(self, values: Floats) -> Floats:
        return 1 / (values * (1 - values))

    def inverse(self, eta: Floats) -> Floats:
        return np.asarray(special.expit(eta))

    def moments(self, mean: Floats, variance: Floats) -> Floats:
        return _integrated(None, mean, variance)


@dataclass(frozen=True)
class Power(Link):
    """Box and Cox's link: g⁻¹(η) = centre · u^(1/power), where u = 1 + power · (η − log centre).

    It has the value and the slope of the log at the centre, and is the log as the power falls to 0.
    Below u = 0 the value is 0. A rate must stay above that, so it has a ``rounding`` of the corner.
    """

    power: float
    centre: float
    #: The width in u over which a softplus takes the place of max(u, 0).
    rounding: float
    is_logarithm = True

    def forward(self, values: Floats) -> Floats:
        u = self._base(values)
        if self.rounding:
            start, gain = self._softplus
            with np.errstate(divide="ignore"):
                u = 1 + (_inverse_softplus(u / self.rounding) - start) / gain
        return np.where(values < 0, -np.inf, np.log(self.centre) + (u - 1) / self.power)

    def derivative(self, values: Floats) -> Floats:
        u = self._base(values)
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.rounding:
                u = u / -np.expm1(-u / self.rounding) / (self.rounding * self._softplus[1])
            return np.where(values > 0, u / values, np.inf)

    def is_censored(self, values: Floats) -> Flags:
        return np.asarray(values == 0)

    def logarithm(self, eta: Floats) -> Floats:
        return _core.power_logarithms(self._native, np.ravel(eta)).reshape(np.shape(eta))

    def inverse(self, eta: Floats) -> Floats:
        return Log().inverse(self.logarithm(eta))

    def moments(self, mean: Floats, variance: Floats) -> Floats:
        return _integrated(self._native, mean, variance)

    def _base(self, values: Floats) -> Floats:
        return np.asarray((np.abs(values) / self.centre) ** self.power)

    @property
    def _softplus(self) -> tuple[float, float]:
        """The argument of the softplus at the centre, and its slope, which keep those of u."""
        start = float(_inverse_softplus(np.array(1 / self.rounding)))
        return start, (1 + np.exp(-start)) / self.rounding

    @property
    def _native(self) -> tuple[float, ...]:
        """The link as the core takes it."""
        softplus = self._softplus if self.rounding else (0, 0)
        return self.power, np.log(self.centre), self.rounding, *softplus


def _integrated(power: tuple[float, ...] | None, mean: Floats, variance: Floats) -> Floats:
    """:meth:`Link.moments` by quadrature, under a ``power`` link or else under the logit."""
    found = _core.link_moments(power, _LEGENDRE, mean.ravel(), variance.ravel())
    return found.reshape(3, *mean.shape)


def _inverse_softplus(values: Floats) -> Floats:
    return np.asarray(values + np.log(-np.expm1(-values)))


@dataclass(frozen=True, eq=False)
class _BySource(Link):
    """For each row, the link of its source."""

    links: Sequence[Link]
    sources: Codes

    def __getitem__(self, rows: slice | Indices) -> Link:
        return _BySource(self.links, self.sources[rows])

    def forward(self, values: Floats) -> Floats:
        return self._each("forward", values)

    def derivative(self, values: Floats) -> Floats:
        return self._each("derivative", values)

    def inverse(self, eta: Floats) -> Floats:
        return self._each("inverse", eta)

    def moments(self, mean: Floats, variance: Floats) -> Floats:
        return self._each("moments", mean, variance)

    def is_censored(self, values: Floats) -> Flags:
        return self._each("is_censored", values).astype(bool)

    def logarithm(self, eta: Floats) -> Floats:
        return self._each("logarithm", eta)

    def _each(self, method: str, *arrays: Floats) -> Floats:
        results = [
            getattr(link, method)(*(array[..., self.sources == source] for array in arrays))
            for source, link in enumerate(self.links)
        ]
        places = self.sources.argsort(kind="stable").argsort()
        return np.asarray(np.concatenate(results, axis=-1)[..., places])


#: By the name that ``transform=`` takes.
LINKS: dict[str | None, Link] = {None: Identity(), "log": Log(), "sqrt": Sqrt(), "logit": Logit()}


def link_by_source(links: Sequence[Link], sources: Codes) -> Link:
    """The link of some rows, given that of each source."""
    return links[0] if len(set(links)) == 1 else _BySource(links, sources)
