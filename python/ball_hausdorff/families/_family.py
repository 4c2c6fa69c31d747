"""What every family gives, and the integrals that follow from its log density."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import numpy as np

from .._base import Codes, Flags, Floats, Indices
from ..covariance import Parameter
from ._links import Link

#: Some rows of a response that a family cannot give, then the cause and the remedy.
Fault = tuple[Flags, str, str]
#: Each subclass of :class:`Family` by its name.
FAMILIES: dict[str, type[Family]] = {}
#: The places of a rule's nodes along its range.
_STEPS = np.linspace(0, 1, 32)[:, None]
#: The nodes and heights of Gauss and Hermite's rule, for a smooth function of a standard normal.
_HERMITE = np.polynomial.hermite_e.hermegauss(24)
#: A normal has next to nothing beyond so many sds.
REACH = 6.5
#: Rows integrated at once, which then stay in the cache.
BATCH = 2**10


class Tilted(NamedTuple):
    """A normal belief about each row's η, times the likelihood of its response."""

    log_mass: Floats
    mean: Floats
    variance: Floats


class Rule(NamedTuple):
    """The nodes of a quadrature, with a column for each row, and the logarithms of its weights."""

    nodes: Floats
    log_weights: Floats


@dataclass(frozen=True, eq=False)
class Family(ABC):
    """The distribution of some rows' responses, given the linear predictor η of each.

    Rows lie along the last axis of every array.
    """

    #: The value of ``family=``.
    name: ClassVar[str]
    #: The name of its link, and the values that ``transform=`` may take instead.
    link_name: ClassVar[str | None]
    transforms: ClassVar[tuple[str, ...]] = ()
    default_transform: ClassVar[str | None] = None
    #: Any option of ``fit`` that names the column of ``sizes``, and a row's size without one.
    size_option: ClassVar[str | None] = None
    default_size: ClassVar[float] = 1.0
    #: Whether g⁻¹(η) is a rate or a probability for each unit of size, not a measurement.
    is_rate: ClassVar[bool] = True
    #: Whether its own noise is normal, and so can join that of the field.
    is_normal: ClassVar[bool] = False
    #: What a message calls a response.
    noun: ClassVar[str] = "count"
    is_discrete: ClassVar[bool] = True
    #: The least response that it can give.
    lowest: ClassVar[float] = 0.0
    #: Its parameter that scales a row's own variation. Without one, the covariance has a nugget.
    dispersion_name: ClassVar[str | None] = None

    link: Link
    #: Each row's offset, trials or known standard error.
    sizes: Floats
    #: Each row's value of the parameters that it declares.
    parameters: Mapping[str, Floats] = field(default_factory=dict)
    #: −1 for a response known only to be at most its value, 1 for one above it, and otherwise 0.
    censoring: Codes | None = None

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            FAMILIES[cls.name] = cls

    def __getitem__(self, rows: slice | Indices) -> Family:
        parameters = {name: values[rows] for name, values in self.parameters.items()}
        censoring = None if self.censoring is None else self.censoring[rows]
        return type(self)(self.link[rows], self.sizes[rows], parameters, censoring)

    @property
    def sides(self) -> Codes:
        """The ``censoring`` of each row, even if there is none."""
        return np.zeros(len(self.sizes), np.int32) if self.censoring is None else self.censoring

    @classmethod
    def options(cls) -> set[str | None]:
        """Which options of ``fit`` it takes, of those that not every family does."""
        transform = ["transform"] if cls.transforms else []
        nugget = ["nugget"] if cls.dispersion_name in (None, "nugget") else []
        return {cls.size_option, *transform, *nugget}

    def declare(self, values: Floats) -> dict[str, Parameter]:
        """The start, limits and prior of each parameter of its own, for these responses."""
        return {}

    def faults(self, values: Floats) -> Iterator[Fault]:
        """The responses that lie outside its range."""
        yield values < self.lowest, "is negative", "correct or blank those rows"

    @abstractmethod
    def start(self, values: Floats) -> tuple[Floats, Floats]:
        """A rough estimate of η from each response alone, and its variance."""

    @abstractmethod
    def log_kernel(self, values: Floats, eta: Floats) -> Floats:
        """The terms of the log density that depend on η."""

    @abstractmethod
    def log_constant(self, values: Floats) -> Floats:
        """The terms of the log density that do not depend on η."""

    @abstractmethod
    def variance(self, eta: Floats) -> Floats:
        """The variance of a response."""

    @abstractmethod
    def cdf(self, values: Floats, eta: Floats) -> Floats:
        """The chance of a response at or below each value, from ``lowest`` up.

        For counts, it should pass smoothly from one whole number to the next.
        """

    @abstractmethod
    def draw(self, eta: Floats, rng: np.random.Generator) -> Floats:
        """One response for each η."""

    @property
    def exposure(self) -> Floats:
        """The mean of a response over g⁻¹(η)."""
        return self.sizes

    @property
    def highest(self) -> Floats:
        """The greatest response that each row can give."""
        return np.full(len(self.sizes), np.inf)

    @property
    def adds_noise(self) -> bool:
        """Whether a response is anything more than g⁻¹(η)."""
        return True

    def mean_variance(self, mean: Floats, variance: Floats) -> Floats:
        """The mean of a response's :meth:`variance` over a normal η."""
        nodes, heights = _HERMITE
        found = np.empty(len(mean))
        for start in range(0, len(mean), 2 * BATCH):
            rows = slice(start, start + 2 * BATCH)
            eta = mean[rows] + np.sqrt(variance[rows]) * nodes[:, None]
            found[rows] = np.einsum("i,ij->j", heights / heights.sum(), self[rows].variance(eta))
        return found

    def is_exact(self, values: Floats) -> Flags:
        """Which responses have a likelihood that is already the normal one of :meth:`start`."""
        return np.zeros(len(values), bool)

    def log_jacobian(self, values: Floats) -> Floats:
        """What takes the density of each exact response from the link's scale to the user's."""
        return np.zeros(len(values))

    def own_effect(self, values: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """The mean and the shape of the gamma factor on each row's rate, given its response."""
        return np.ones_like(eta), np.full(len(values), 1e30)

    def excess(self, values: Floats, precision: float) -> float:
        """How much too high η is, for its posterior mean rate to be that of the ``values``.

        The posterior mean is the sample's under a prior that is flat in the natural parameter
        (Diaconis and Ylvisaker, 1979). One that is flat in η has a slope there, unless the two
        are the same. The excess is that slope over the information, with a prior's ``precision``.
        """
        step = 1e-3
        eta = np.full(len(values), self.overall(values)) + np.array([[0], [step]])
        slopes = self.exposure / self.link.derivative(self.link.inverse(eta))
        natural = slopes / self.variance(eta)
        information = slopes[0] * natural[0]
        tilt = np.average(np.log(natural[0] / natural[1]) / step, weights=information)
        return float(tilt / (information.sum() + precision))

    def overall(self, values: Floats) -> float:
        """A rough estimate of η from all of the rows together, for a family of rates."""
        together = replace(self[:1], sizes=self.sizes.sum(keepdims=True))
        return float(together.start(values.sum(keepdims=True))[0][0])

    def tilted(self, values: Floats, mean: Floats, variance: Floats, rule: Rule) -> Tilted:
        """The moments of a normal belief about η times the likelihood, by its :meth:`rule`."""
        weights, log_mass = self.posterior(values, rule)
        middle = (weights * rule.nodes).sum(axis=0)
        spread = (weights * (rule.nodes - middle) ** 2).sum(axis=0)
        return Tilted(log_mass + self.log_constant(values), middle, spread)

    def posterior(self, values: Floats, rule: Rule) -> tuple[Floats, Floats]:
        """The tilted distribution's weight at each node, and its log mass less the constant."""
        logs = self._log_likelihood(values, rule.nodes) + rule.log_weights
        top = logs.max(axis=0)
        heights = np.exp(logs - top)
        mass = heights.sum(axis=0)
        return heights / mass, top + np.log(mass)

    def rule(self, values: Floats, mean: Floats, variance: Floats) -> Rule:
        """A quadrature over a normal belief about η, with nodes where the likelihood matters.

        The likelihood of a 0 or of a censored response is a step, which may be far sharper than
        the belief. So the nodes crowd about the response's own η, and spread out along a sinh.
        """
        guess, spread = self.start(values)
        mode, sd = self._laplace(values, mean, variance, guess, spread)
        probes = mode + REACH * sd * np.array([[-1], [0], [1]])
        logs = self._log_likelihood(values, probes) - (probes - mean) ** 2 / (2 * variance)
        # On a side that falls more slowly than a normal, the range grows in proportion.
        reach = REACH * sd / np.clip((logs[1] - logs[::2]) / (REACH**2 / 2), 1e-9, 1)
        low = np.maximum(mode - reach[0], np.minimum(mode, mean) - REACH * np.sqrt(variance))
        high = np.minimum(mode + reach[1], np.maximum(mode, mean) + REACH * np.sqrt(variance))
        centre = np.clip(guess, low, high)
        width = np.maximum(2 * np.sqrt(spread), (high - low) / 500) + np.abs(guess - centre)
        first, last = np.arcsinh((np.array([low, high]) - centre) / width)
        steps = first + (last - first) * _STEPS
        eta = centre + width * np.sinh(steps)
        lengths = np.cosh(steps) * (width * (last - first) * _STEPS[1])
        logs = np.log(lengths / np.sqrt(2 * np.pi * variance)) - (eta - mean) ** 2 / (2 * variance)
        return Rule(eta, logs)

    def _log_likelihood(self, values: Floats, eta: Floats) -> Floats:
        """As :meth:`log_kernel`, with the chance of its range for a censored response."""
        logs = self.log_kernel(values, eta)
        if len(rows := np.flatnonzero(self.sides)):
            own, limits, eta = self[rows], values[rows], eta[..., rows]
            below = own.cdf(limits, eta)
            chance = np.maximum(np.where(own.sides < 0, below, 1 - below), 1e-300)
            # Rounding loses a far tail. The density at the nearest possible value bounds it.
            nearest = limits + (own.sides > 0) * own.is_discrete
            bound = own.log_kernel(nearest, eta) + own.log_constant(nearest)
            if not own.is_discrete:
                bound += np.log(own.variance(eta) + 1e-300) / 2 - REACH
            logs[..., rows] = np.maximum(np.log(chance), bound) - own.log_constant(limits)
        return logs

    def _laplace(
        self, values: Floats, mean: Floats, variance: Floats, guess: Floats, spread: Floats
    ) -> tuple[Floats, Floats]:
        """The mode of the tilted distribution, and the sd that its curvature gives."""
        precision = 1 / variance + 1 / spread
        mode = (mean / variance + guess / spread) / precision
        longest = np.sqrt(variance + spread)
        last = np.zeros(len(mode))
        for _ in range(50):
            width = 0.05 / np.sqrt(precision)
            below, at, above = self._log_likelihood(values, mode + np.outer([-1, 0, 1], width))
            precision = np.maximum(2 * at - above - below, 0) / width**2 + 1 / variance
            step = ((above - below) / (2 * width) - (mode - mean) / variance) / precision
            # Where the curvature changes fast, a step past the mode halves the longest.
            longest = np.where(step * last < 0, np.minimum(longest, np.abs(last)) / 2, longest)
            last = np.clip(step, -longest, longest)
            mode = mode + last
            # The quadrature makes up for a centre that is a little out.
            if (last**2 * precision).max(initial=0) < 0.01:
                break
        return mode, precision**-0.5

    def _linked(self, rates: Floats, relative_variance: Floats) -> tuple[Floats, Floats]:
        """The result of :meth:`start`, from a rough rate and the variance of its logarithm."""
        slopes = rates * self.link.derivative(rates)
        return self.link.forward(rates), relative_variance * slopes**2


def are_whole(values: Floats, given: Floats) -> bool:
    """Whether ``values`` are whole beyond chance, where the ``given`` ones are fractions."""
    values = values[(given % 1 > 0) & (values < 1e9)]
    return len(np.unique(values.round())) >= 5 and np.allclose(values, values.round(), 0, 1e-4)
