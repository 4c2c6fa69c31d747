"""What every family gives, and the integrals that follow from its log density."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import numpy as np

from .._base import Flags, Floats, Indices
from ..covariance import Parameter
from ._links import Link
from ._quadrature import NODES, WEIGHTS

#: Some rows of a response that a family cannot give, then the cause and the remedy.
Fault = tuple[Flags, str, str]
#: Each subclass of :class:`Family` by its name.
FAMILIES: dict[str, type[Family]] = {}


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

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            FAMILIES[cls.name] = cls

    def __getitem__(self, rows: slice | Indices) -> Family:
        parameters = {name: values[rows] for name, values in self.parameters.items()}
        return replace(self, link=self.link[rows], sizes=self.sizes[rows], parameters=parameters)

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
        """The chance of a response at or below each value, from ``lowest`` up."""

    @abstractmethod
    def draw(self, eta: Floats, rng: np.random.Generator) -> Floats:
        """One response for each η."""

    @property
    def exposure(self) -> Floats:
        """The mean of a response over g⁻¹(η)."""
        return self.sizes

    @property
    def adds_noise(self) -> bool:
        """Whether a response is anything more than g⁻¹(η)."""
        return True

    def is_exact(self, values: Floats) -> Flags:
        """Which responses have a likelihood that is already the normal one of :meth:`start`."""
        return np.zeros(len(values), bool)

    def log_jacobian(self, values: Floats) -> Floats:
        """What takes the density of each exact response from the link's scale to the user's."""
        return np.zeros(len(values))

    def own_effect(self, values: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """The mean and the shape of the gamma factor on each row's rate, given its response."""
        return np.ones_like(eta), np.full(len(values), 1e30)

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
        logs = self.log_kernel(values, rule.nodes) + rule.log_weights
        top = logs.max(axis=0)
        heights = np.exp(logs - top)
        mass = heights.sum(axis=0)
        return heights / mass, top + np.log(mass)

    def rule(self, values: Floats, mean: Floats, variance: Floats) -> Rule:
        """A quadrature over a normal belief about η, with nodes where the likelihood matters."""
        mode, sd = self._laplace(values, mean, variance)
        eta = mode + sd * NODES[:, None]
        logs = (NODES**2 / 2 + np.log(WEIGHTS))[:, None] - (eta - mean) ** 2 / (2 * variance)
        return Rule(eta, logs + np.log(sd / np.sqrt(variance)))

    def _laplace(self, values: Floats, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """The mode of the tilted distribution, and the sd that its curvature gives."""
        guess, spread = self.start(values)
        precision = 1 / variance + 1 / spread
        mode = (mean / variance + guess / spread) / precision
        longest = np.sqrt(variance + spread)
        for _ in range(50):
            width = 0.05 / np.sqrt(precision)
            below, at, above = self.log_kernel(values, np.array([mode - width, mode, mode + width]))
            precision = np.maximum(2 * at - above - below, 0) / width**2 + 1 / variance
            step = ((above - below) / (2 * width) - (mode - mean) / variance) / precision
            mode = mode + np.clip(step, -longest, longest)
            # The quadrature makes up for a centre that is a little out.
            if (step**2 * precision).max(initial=0) < 0.01:
                break
        return mode, precision**-0.5


def are_whole(values: Floats, given: Floats) -> bool:
    """Whether ``values`` are whole beyond chance, where the ``given`` ones are fractions."""
    values = values[(given % 1 > 0) & (values < 1e9)]
    return len(np.unique(values.round())) >= 5 and np.allclose(values, values.round(), 0, 1e-4)
