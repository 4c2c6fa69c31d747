"""The scales on which a field is Gaussian, and the way back to the user's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from .._base import Codes, Floats, Indices
from ..solvers import NODES, WEIGHTS

Map = Callable[[Floats], Floats]


class Link(NamedTuple):
    """A rising function from the user's scale to the field's."""

    forward: Map
    slope: Map
    inverse: Map
    #: Of the inverse of a normal with a mean and a variance: its mean, its variance, and the
    #: derivative of its mean by the normal's.
    moments: Callable[[Floats, Floats], tuple[Floats, Floats, Floats]]
    #: The open interval that it is defined on, and how to get into that.
    domain: tuple[float, float] = (-np.inf, np.inf)
    remedy: str = ""


def _lognormal(mean: Floats, variance: Floats) -> tuple[Floats, Floats, Floats]:
    with np.errstate(over="ignore"):
        middle = np.exp(mean + variance / 2)
        return middle, middle**2 * np.expm1(variance), middle


def _squared(mean: Floats, variance: Floats) -> tuple[Floats, Floats, Floats]:
    """A negative root stands for 0, as on a dry day."""
    sd = np.sqrt(variance)
    z = np.clip(mean, -40 * sd - 1e-300, 40 * sd + 1e-300) / np.maximum(sd, 2.5e-302)
    above, edge = special.ndtr(z), sd * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    first = np.maximum((mean**2 + variance) * above + mean * edge, 0)
    second = (mean**4 + 6 * mean**2 * variance + 3 * variance**2) * above
    second += (mean**3 + 5 * mean * variance) * edge
    spread = np.where(z > 8, 4 * mean**2 * variance + 2 * variance**2, second - first**2)
    return first, np.maximum(spread, 0), np.maximum(2 * (mean * above + edge), 0)


def _logistic(mean: Floats, variance: Floats) -> tuple[Floats, Floats, Floats]:
    sd, middle = np.sqrt(variance), special.expit(mean)
    first, second = np.zeros((2, *mean.shape))
    for node, weight in zip(NODES, WEIGHTS, strict=True):
        gap = special.expit(mean + sd * node) - middle
        first += weight * gap
        second += weight * gap**2
    middle, spread = middle + first, np.maximum(second - first**2, 0)
    return middle, spread, np.maximum(middle * (1 - middle) - spread, 0)


def _root_slope(values: Floats) -> Floats:
    """A zero is what rounds to it: below half the least value above it."""
    least = values[values > 0].min() if values.any() else 1.0
    return np.asarray(0.5 / np.sqrt(np.maximum(values, least / 8)))


LINKS: dict[str | None, Link] = {
    None: Link(np.asarray, np.ones_like, np.asarray, lambda m, v: (m, v, np.ones_like(m))),
    "log": Link(
        np.log,
        np.reciprocal,
        np.exp,
        _lognormal,
        (0, np.inf),
        "it must be above 0, so for zeros use transform='sqrt', or for counts family='poisson'",
    ),
    "sqrt": Link(
        np.sqrt,
        _root_slope,
        lambda roots: np.maximum(roots, 0) ** 2,
        _squared,
        (-5e-324, np.inf),
        "it must be 0 or more, so blank any code for missing data, or leave out transform=",
    ),
    "logit": Link(
        special.logit,
        lambda shares: 1 / (shares * (1 - shares)),
        special.expit,
        _logistic,
        (0, 1),
        "it must lie between 0 and 1, so divide percentages by 100, or for 0 and 1 themselves "
        "use family='binomial' with the counts",
    ),
}


@dataclass(frozen=True, eq=False)
class Links:
    """A link for each row, by its source. Rows run along the last axis of every array."""

    names: tuple[str | None, ...]
    sources: Codes

    def __getitem__(self, rows: slice | Indices) -> Links:
        return Links(self.names, self.sources[rows])

    @property
    def is_identity(self) -> bool:
        """Whether no source is transformed."""
        return not any(self.names)

    def forward(self, values: Floats) -> Floats:
        """Values beyond the domain go to an infinity."""

        def extended(link: Link, own: Floats) -> Floats:
            low, high = link.domain
            inside = link.forward(np.where((own > low) & (own < high), own, 0.5))
            return np.select([own <= low, own >= high], [-np.inf, np.inf], inside)

        return self._each(extended, values)

    def slope(self, values: Floats) -> Floats:
        """Of :meth:`forward`."""
        return self._each(lambda link, own: link.slope(own), values)

    def inverse(self, values: Floats) -> Floats:
        """Back to the user's scale."""
        return self._each(lambda link, own: link.inverse(own), values)

    def moments(self, means: Floats, variances: Floats) -> Floats:
        """The three of :class:`Link`, stacked."""
        return self._each(lambda link, *own: np.array(link.moments(*own)), means, variances)

    def _each(self, function: Callable[..., Floats], *arrays: Floats) -> Floats:
        if len(set(self.names)) == 1:
            return function(LINKS[self.names[0]], *arrays)
        kinds = np.array([self.names.index(name) for name in self.names])[self.sources]
        found = [
            function(LINKS[name], *(array[..., kinds == kind] for array in arrays))
            for kind, name in enumerate(self.names)
        ]
        return np.concatenate(found, axis=-1)[..., kinds.argsort(kind="stable").argsort()]
