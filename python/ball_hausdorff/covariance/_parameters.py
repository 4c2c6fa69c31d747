"""Named numbers that know their limits, their transform and their prior."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Parameter:
    """One number in a covariance. A search moves its ``position``."""

    value: float
    #: None if it is held fixed.
    limits: tuple[float, float] | None = None
    #: The value at the middle of a normal prior on the position, and that prior's sd.
    prior: tuple[float, float] | None = None
    transform: Literal["log", "linear"] = "log"
    #: The value at a linear position of 1.
    unit: float = 1.0
    #: Why it is held, if it is.
    note: str = ""

    def unconstrained(self, value: float | None = None) -> float:
        """That of ``value``, by default its own."""
        value = self.value if value is None else value
        if self.transform == "linear":
            return value / self.unit
        return math.log(value)

    def value_at(self, unconstrained: float) -> float:
        """The value there, within the limits."""
        value = unconstrained * self.unit if self.transform == "linear" else math.exp(unconstrained)
        low, high = self.limits or (value, value)
        return min(max(value, low), high)

    @property
    def slope(self) -> float:
        """Of the value by the position."""
        return self.unit if self.transform == "linear" else self.value
