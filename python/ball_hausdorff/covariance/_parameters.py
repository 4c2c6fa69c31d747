"""Parameters: what a kernel declares about each, and the value that a covariance holds."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

Transform = Literal["log", "linear"]


@dataclass(frozen=True)
class Parameter:
    """One number in a covariance. A search moves its unconstrained value."""

    value: float
    #: None if it is held fixed.
    limits: tuple[float, float] | None = None
    #: The median of its prior, and the sd of that normal prior on the unconstrained scale.
    prior: tuple[float, float] | None = None
    transform: Transform = "log"
    #: Under the linear transform, the value whose unconstrained value is 1.
    unit: float = 1.0
    #: A remark for display only, such as why it is held.
    note: str = ""

    def unconstrained(self, value: float | None = None) -> float:
        """The transform of ``value``, or by default of the parameter's own."""
        value = self.value if value is None else value
        if self.transform == "linear":
            return value / self.unit
        return math.log(value)

    def value_at(self, unconstrained: float) -> float:
        """The inverse transform, kept within the limits."""
        value = unconstrained * self.unit if self.transform == "linear" else math.exp(unconstrained)
        low, high = self.limits or (value, value)
        # A step to a limit of 0 arrives only to rounding.
        return low if abs(value) < 1e-12 * self.unit and low == 0 else min(max(value, low), high)

    @property
    def slope(self) -> float:
        """The derivative of the value by the unconstrained value."""
        return self.unit if self.transform == "linear" else self.value


@dataclass(frozen=True)
class Declaration:
    """The bounds and the prior of one kind of parameter.

    All but ``valid`` and ``sd`` are multiples of a typical value, which the data may set.
    """

    #: The bounds of a search, beyond which the parameter stops mattering.
    limits: tuple[float, float]
    #: The sd of its normal prior on the unconstrained scale. None makes the prior flat.
    sd: float | None
    median: float = 1.0
    start: float = 1.0
    #: The values that a kernel accepts.
    valid: tuple[float, float] = (0.0, math.inf)
    transform: Transform = "log"
    #: Whether even maximum likelihood needs the prior, since the likelihood may have no peak.
    needs_prior: bool = False

    def parameter(
        self, typical: float = 1.0, *, start: float | None = None, has_prior: bool = True
    ) -> Parameter:
        """A free parameter, which begins at ``start`` times the ``typical`` value."""
        low, high = self.limits
        prior = None
        if self.sd is not None and (has_prior or self.needs_prior):
            prior = (typical * self.median, self.sd)
        return Parameter(
            value=typical * (self.start if start is None else start),
            limits=(typical * low, typical * high),
            prior=prior,
            transform=self.transform,
            unit=typical if self.transform == "linear" else 1.0,
        )


#: A range in space or in time. Both it and its inverse must be ordinary floats.
SCALE = Declaration((1e-8, 1e6), sd=1.5, valid=(1e-300, 1e300))
VARIANCE = Declaration((1e-8, 1e8), sd=1.5)
RADIUS_WEIGHT = Declaration((1e-6, 1e6), sd=1.5, needs_prior=True)
ANISOTROPY = Declaration((1.0, 100.0), sd=1.5, start=1.5, valid=(1.0, 1e6))
#: Its typical value is a radian, in degrees.
ANGLE = Declaration(
    (-20 * math.pi, 20 * math.pi), sd=None, median=0.0, start=math.pi / 4, transform="linear"
)


def smoothness(valid: tuple[float, float]) -> Declaration:
    """The declaration of a ν that may take any ``valid`` value."""
    return Declaration(valid, sd=1.0, median=0.75, start=0.75, valid=valid)
