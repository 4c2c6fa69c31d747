"""Variables that stay within limits: their scale, and their zones' shifts."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from ..._base import Floats, Indices
from ...families import Link

#: The link and the standard range, with no bound, with one and with two.
_STANDARD = [(None, (-np.inf, np.inf)), ("log", (0, np.inf)), ("logit", (0, 1))]


class Bounds:
    """A range, which is mapped onto a standard one: 0 to 1, 0 and above, or all numbers."""

    def __init__(self, pair: Any = (None, None)) -> None:
        """From the option, in which None stands for no bound."""
        given = list(pair) if np.iterable(pair) else []
        if len(given) != 2 or not all(isinstance(end, numbers.Real | None) for end in given):
            raise TypeError(f"bounds must be a pair such as (0, 100) or (0, None), not {pair!r}")
        self.low = -np.inf if given[0] is None else float(given[0])
        self.high = np.inf if given[1] is None else float(given[1])
        if not self.low < self.high:
            raise ValueError(f"bounds must give the lower one first, not {pair!r}")
        ends = list(filter(np.isfinite, (self.low, self.high)))
        #: The name of the link from the standard range to the field, and the ends of that range.
        self.scale, self.standard = _STANDARD[len(ends)]
        #: The value whose standard one is 0, and what a value gains as its standard one gains 1.
        self.origin = ends[0] if ends else 0
        self.unit = ends[1] - ends[0] if ends[1:] else -1 if self.high in ends else 1

    def unscaled(self, standard: Floats) -> Floats:
        """The values that have those ``standard`` ones."""
        return self.origin + self.unit * standard


def shifts(link: Link, levels: Floats, zones: Indices, weights: Floats, means: Floats) -> Floats:
    """What to add to the ``levels`` in each zone, for their values to have its mean.

    It is infinite for a mean that lies on a bound, and 0 for one that is NaN.
    """
    count = len(means)
    wanted = means * np.bincount(zones, weights, count)
    found = link.forward(means) - (levels.max() + levels.min()) / 2
    # The mean rises with the shift, so bisection finds it to the last bit.
    for step in np.ptp(levels) / 2.0 ** np.arange(2, 56):
        reached = np.bincount(zones, weights * link.inverse(levels + found[zones]), count)
        found += np.where(reached < wanted, step, -step)
    return np.where(np.isnan(means), 0, found)
