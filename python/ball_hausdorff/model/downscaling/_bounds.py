"""Variables that stay within limits: their scale, and their zones' shifts."""

from __future__ import annotations

import numbers
from typing import Any, NamedTuple

import numpy as np

from ..._base import Floats, Indices
from ...families import Link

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

    def unscaled(self, standard: Floats) -> Floats:
        """The values that have those ``standard`` ones."""
        return self.origin + self.unit * standard

    def inside(self, means: Floats) -> Floats:
        """Standard ``means``, with any on a bound moved half way to the nearest that is not."""
        low, high = self.standard
        gaps = np.minimum(means - low, high - means)
        nearest = gaps[gaps > 0].min() if (gaps > 0).any() else 0.02
        return np.clip(means, low + nearest / 2, high - nearest / 2) if self.scale else means

    def shifts(
        self, link: Link, levels: Floats, zones: Indices, weights: Floats, means: Floats
    ) -> Floats:
        """What to add to the ``levels`` in each zone, for their values to have its mean."""
        means = self.inside(means)
        count = len(means)
        wanted = means * np.bincount(zones, weights, count)
        shifts = link.forward(means) - (levels.max() + levels.min()) / 2
        # The mean rises with the shift, so bisection finds it to the last bit.
        for step in np.ptp(levels) / 2.0 ** np.arange(2, 56):
            reached = np.bincount(zones, weights * link.inverse(levels + shifts[zones]), count)
            shifts += np.where(reached < wanted, step, -step)
        return np.where(np.isnan(shifts), 0, shifts)
