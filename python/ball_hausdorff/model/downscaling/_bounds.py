"""Variables that stay within limits: their scale, their zones' shifts and their intervals."""

from __future__ import annotations

import numbers
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..._base import Floats, Indices
from ...families import LINKS, Link

#: A limit that lies this many sds away is as good as none.
_FAR = 1e5
#: The link and the standard range, with no bound, with one and with two.
_STANDARD = {None: (-np.inf, np.inf), "log": (0.0, np.inf), "logit": (0.0, 1.0)}


class Bounds(NamedTuple):
    """A range, which is mapped onto 0 to 1, onto 0 and above, or onto all numbers."""

    low: float = -np.inf
    high: float = np.inf

    @classmethod
    def read(cls, bounds: Any) -> Bounds:
        """From the option, in which None stands for no bound."""
        given = list(bounds) if np.iterable(bounds) else []
        if len(given) != 2 or not all(b is None or isinstance(b, numbers.Real) for b in given):
            raise TypeError(f"bounds must be a pair such as (0, 100) or (0, None), not {bounds!r}")
        found = cls(*(end if b is None else float(b) for b, end in zip(given, cls(), strict=True)))
        if not found.low < found.high:
            raise ValueError(f"bounds must give the lower one first, not {bounds!r}")
        return found

    @property
    def scale(self) -> str | None:
        """The name of the link from the standard range to the field."""
        return list(_STANDARD)[np.count_nonzero(np.isfinite(self))]

    @property
    def link(self) -> Link:
        """The link from the standard range to the field."""
        return LINKS[self.scale]

    @property
    def standard(self) -> tuple[float, float]:
        """The ends of the standard range."""
        return _STANDARD[self.scale]

    @property
    def origin(self) -> float:
        """The value whose standard one is 0."""
        return next(filter(np.isfinite, self), 0.0)

    @property
    def unit(self) -> float:
        """What a value gains as its standard one gains 1."""
        if self.scale == "logit":
            return self.high - self.low
        return -1.0 if self.high < np.inf else 1.0

    def inside(self, means: Floats) -> Floats:
        """Standard ``means``, with any on a bound moved half way to the nearest that is not."""
        low, high = self.standard
        gaps = np.minimum(means - low, high - means)
        nearest = gaps[gaps > 0].min() if (gaps > 0).any() else 0.02
        return np.clip(means, low + nearest / 2, high - nearest / 2) if self.scale else means

    def shifts(self, levels: Floats, zones: Indices, weights: Floats, means: Floats) -> Floats:
        """What to add to the ``levels`` in each zone, for their values to have its mean."""
        means = self.inside(means)
        count = len(means)
        wanted = means * np.bincount(zones, weights, count)
        shifts = self.link.forward(means) - (levels.max() + levels.min()) / 2
        # The mean rises with the shift, so bisection finds it to the last bit.
        for step in np.ptp(levels) / 2.0 ** np.arange(2, 56):
            reached = np.bincount(zones, weights * self.link.inverse(levels + shifts[zones]), count)
            shifts += np.where(reached < wanted, step, -step)
        return np.where(np.isnan(shifts), 0, shifts)


def spread(
    mean: Floats, sd: Floats, floor: Floats, ceiling: Floats, z: float
) -> tuple[Floats, Floats, Floats]:
    """The sd and the limits, at ``z`` normal deviates, of a variable that stays in a range.

    ``sd`` is that of its linearisation. It is taken to be Φ(μ + σZ) stretched over the range,
    which tends to a lognormal as one end recedes, and to a normal as both do.
    """
    below, above = np.minimum([mean - floor, ceiling - mean], _FAR * sd).clip(1e-300)
    width = below + above
    share = np.maximum(np.minimum(below, above) / width, 1e-100)
    middle = special.ndtri(share)
    sigma = sd / width * np.sqrt(2 * np.pi) * np.exp(middle**2 / 2)
    # Past z, the mean of a lognormal outruns its upper limit.
    sigma = np.minimum(sigma, max(z, 2) / np.maximum(-middle, 1e-3))
    inward, outward = width * np.abs(
        special.ndtr(middle * np.hypot(1, sigma) + np.outer([z, -z], sigma)) - share
    )
    # The variance is Plackett's integral, in which nothing cancels.
    top = np.arcsin(sigma**2 / (1 + sigma**2))
    nodes, weights = np.polynomial.legendre.leggauss(4)
    heights = np.exp(-(middle**2) / (1 + np.sin(np.outer((nodes + 1) / 2, top))))
    lower = mean - np.where(below < above, outward, inward)
    upper = mean + np.where(below < above, inward, outward)
    return width * np.sqrt(weights @ heights * top / (4 * np.pi)), lower, upper


def with_counting(
    mean: Floats, lower: Floats, upper: Floats, noise: Floats, z: float
) -> tuple[Floats, Floats]:
    """The limits of a count, widened for counting of variance ``noise``.

    The two add on the scale of square roots, where counting has one variance at any mean.
    """
    root = np.sqrt(mean)
    half = z / 2 * np.sqrt(np.divide(noise, mean, out=np.zeros_like(mean), where=mean > 0))
    below = np.hypot(root - np.sqrt(lower.clip(0)), half)
    above = np.hypot(np.sqrt(upper) - root, half)
    # Without the last term, a count of 0 would be ruled out wherever 1 is expected.
    return np.maximum(root - below, 0) ** 2 - half**2, (root + above) ** 2
