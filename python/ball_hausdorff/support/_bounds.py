"""The scale on which a bounded variable is modelled, and intervals within known limits."""

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from .._base import Floats, Indices

#: Exponents are cut to this, so that sums of their powers stay finite.
_FAR = 300.0
_STEPS = 100


@dataclass(frozen=True)
class Bounds:
    """Maps the open range onto all numbers: by a logit, a logarithm, or not at all."""

    low: float = -np.inf
    high: float = np.inf

    @classmethod
    def read(cls, bounds: Any) -> "Bounds":
        """From the option, in which None stands for no bound."""
        given = [None, None] if bounds is None else list(bounds) if np.iterable(bounds) else []
        if len(given) != 2 or not all(b is None or isinstance(b, numbers.Real) for b in given):
            raise TypeError(f"bounds must be a pair such as (0, 100) or (0, None), not {bounds!r}")
        low = -np.inf if given[0] is None else float(given[0])
        high = np.inf if given[1] is None else float(given[1])
        if not low < high:
            raise ValueError(f"bounds must give the lower one first, not {bounds!r}")
        return cls(low, high)

    @property
    def scale(self) -> str:
        """Its name: "linear", "log" or "logit"."""
        return ("linear", "log", "logit")[int(np.isfinite([self.low, self.high]).sum())]

    def level(self, values: Floats) -> Floats:
        """The model's level for ``values`` inside the bounds."""
        if self.scale == "linear":
            return values
        above, below = values - self.low, self.high - values
        return np.log(above if self.low > -np.inf else 1) - np.log(
            below if self.high < np.inf else 1
        )

    def value(self, levels: Floats) -> Floats:
        """The inverse of :meth:`level`."""
        if self.scale == "logit":
            return np.asarray(self.low + (self.high - self.low) * special.expit(levels))
        if self.scale == "log":
            return (
                self.low + self.slope(levels)
                if self.low > -np.inf
                else self.high - self.slope(levels)
            )
        return levels

    def slope(self, levels: Floats) -> Floats:
        """The derivative of :meth:`value`."""
        cut = np.clip(levels, -_FAR, _FAR)
        if self.scale == "logit":
            return np.asarray((self.high - self.low) * special.expit(cut) * special.expit(-cut))
        if self.scale == "log":
            return np.exp(cut if self.low > -np.inf else -cut)
        return np.ones_like(levels)

    def stepped(self, levels: Floats, steps: Floats) -> Floats:
        """The levels whose values are greater by exactly ``steps`` times their slopes."""
        if self.scale == "logit":
            above = special.expit(levels)
            return np.asarray(levels + np.log1p(steps * (1 - above)) - np.log1p(-steps * above))
        if self.scale == "log":
            return levels + (np.log1p(steps) if self.low > -np.inf else -np.log1p(-steps))
        return levels + steps

    def damped(self, steps: Floats) -> Floats:
        """Newton's ``steps`` as shifts that do not overshoot, and on the log scale are exact."""
        if self.scale == "logit":
            return np.asarray(np.sign(steps) * np.log1p(np.abs(steps)))
        return self.stepped(0 * steps, steps)

    def centred(self, levels: Floats, variances: Floats) -> Floats:
        """The means of normal levels whose values average those of ``levels``."""
        if self.scale == "logit":
            return levels * np.sqrt(1 + np.pi / 8 * variances)
        if self.scale == "log":
            return levels - variances / (2 if self.low > -np.inf else -2)
        return levels

    def inside(self, values: Floats) -> Floats:
        """With those on a bound, which have no level, half way to the nearest that is not."""
        gaps = np.minimum(values - self.low, self.high - values)
        nearest = gaps[gaps > 0].min() if (gaps > 0).any() else min(self.high - self.low, 1) / 50
        moved = np.where(values == self.low, values + nearest / 2, values - nearest / 2)
        return np.where(gaps > 0, values, moved) if self.scale != "linear" else values

    def shifts(self, levels: Floats, groups: Indices, shares: Floats, means: Floats) -> Floats:
        """What to add to the ``levels`` of each group for its values to have the given mean."""
        n, wanted = len(means), self.level(means)
        shifts: Floats = wanted - np.bincount(groups, shares * levels, n)
        if self.scale == "linear":
            return shifts
        # The mean rises with the shift, so a bracket can back up Newton's steps.
        reach = np.ptp(levels) + 1
        least, most = shifts - reach, shifts + reach
        for _ in range(_STEPS):
            moved = levels + shifts[groups]
            reached = np.bincount(groups, shares * self.value(moved), n)
            slopes = np.bincount(groups, shares * self.slope(moved), n)
            with np.errstate(all="ignore"):
                level = self.level(np.clip(reached, self.low, self.high))
                steps = (wanted - level) * self.slope(level) / slopes
            is_met = np.abs(reached - means) <= 1e-14 * np.abs(means)
            least = np.where(reached < means, shifts, least)
            most = np.where(reached > means, shifts, most)
            ahead = shifts + np.where(is_met, 0, steps)
            shifts = np.where((least <= ahead) & (ahead <= most), ahead, (least + most) / 2)
            if (is_met | (np.abs(steps) < 1e-9)).all():
                break
        return shifts


def spread(
    mean: Floats, sd: Floats, floor: Floats, ceiling: Floats, z: float
) -> tuple[Floats, Floats, Floats]:
    """The sd and the limits, at ``z`` normal deviates, of a variable that stays in a range.

    ``sd`` is that of its linearisation. It is taken to be normal, lognormal or, between two
    limits, the normal distribution function of a normal, whose moments have closed forms.
    """
    room = np.minimum(mean - floor, ceiling - mean)
    found = np.array([sd, -z * sd, z * sd])
    found[:, ~(room > 0)] = 0
    one = (room > 0) & (np.isinf(floor) != np.isinf(ceiling))
    # Past z, the mean of a lognormal outruns its upper limit.
    sigma = np.minimum(sd[one] / room[one], max(z, 2))
    ends = np.expm1(np.outer([-z, z], sigma) - sigma**2 / 2)
    found[:, one] = room[one] * np.vstack([np.sqrt(np.expm1(sigma**2)), ends])

    two = (room > 0) & np.isfinite(floor) & np.isfinite(ceiling)
    width = (ceiling - floor)[two]
    share = np.maximum(room[two] / width, 1e-100)
    middle = special.ndtri(share)
    sigma = sd[two] / width * np.sqrt(2 * np.pi) * np.exp(middle**2 / 2)
    sigma = np.minimum(sigma, max(z, 2) / np.maximum(-middle, 1e-3))
    ends = special.ndtr(middle * np.hypot(1, sigma) + np.outer([-z, z], sigma)) - share
    found[:, two] = width * np.vstack([_probit_sd(middle, sigma), ends])

    # So far the limits were measured from the nearer end.
    flipped = ceiling - mean < mean - floor
    found[1:, flipped] = -found[:0:-1, flipped]
    lower, upper = mean + np.minimum(found[1], 0), mean + np.maximum(found[2], 0)
    return found[0], np.maximum(lower, floor), np.minimum(upper, ceiling)


def _probit_sd(middle: Floats, sigma: Floats) -> Floats:
    """Of Φ(μ + σZ) with mean Φ(middle), by Plackett's integral, in which nothing cancels."""
    top = np.arcsin(sigma**2 / (1 + sigma**2))
    total = np.zeros_like(top)
    for node, weight in zip(*np.polynomial.legendre.leggauss(8), strict=True):
        total += weight * np.exp(-(middle**2) / (1 + np.sin(top * (node + 1) / 2)))
    return np.asarray(np.sqrt(total * top / (4 * np.pi)))


def with_counting(
    mean: Floats, lower: Floats, upper: Floats, noise: Floats, z: float
) -> tuple[Floats, Floats]:
    """The limits of a count above its floor, widened for counting of variance ``noise``.

    The two add on the scale of square roots, where counting has one variance at any mean.
    """
    root = np.sqrt(mean)
    half = z / 2 * np.sqrt(np.divide(noise, mean, out=np.zeros_like(mean), where=mean > 0))
    below, above = np.hypot(root - np.sqrt(lower), half), np.hypot(np.sqrt(upper) - root, half)
    # Without the last term, a count of 0 would be ruled out wherever 1 is expected.
    return np.maximum(root - below, 0) ** 2 - half**2, (root + above) ** 2
