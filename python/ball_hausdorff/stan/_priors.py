"""The priors, which apply to standardised data."""

import math
import numbers
from dataclasses import dataclass, fields
from typing import Any

from .._base import positive


@dataclass(frozen=True, kw_only=True)
class Priors:
    """Priors on standardised data, so that units do not matter.

    Distances are divided by the mean bh between rows. Each covariate, and a Gaussian
    response, is centred and divided by its sd. Counts are on the scale of the log rate or
    the log odds, about the overall one. Each pair but ``nu`` is the mean and sd of a normal.

    Parameters
    ----------
    inverse_scale : float
        λ in 1/scale ~ Exponential(λ). The default gives a 5% chance that the practical
        range is under a tenth of the mean distance. It serves for each field.
    log_sd : pair
        For log σ, the shared field's sd.
    log_own_sd : pair
        For the log sd of each source's own field.
    loading : pair
        For each source's multiple of the shared field, where 1 is in proportion to its own sd.
    log_noise_sd : pair
        For log τ, the root of each nugget. The default puts τ between 0.007 and 2.6
        with probability 95%.
    intercept, coefficients : pair
    log_radius_weight : pair
    nu : pair
        The two shapes of a beta distribution.
    """

    inverse_scale: float = 0.1
    log_sd: tuple[float, float] = (0.0, 1.0)
    log_own_sd: tuple[float, float] = (-1.0, 1.0)
    loading: tuple[float, float] = (0.0, 1.5)
    log_noise_sd: tuple[float, float] = (-2.0, 1.5)
    intercept: tuple[float, float] = (0.0, 1.0)
    coefficients: tuple[float, float] = (0.0, 1.0)
    log_radius_weight: tuple[float, float] = (0.0, 1.5)
    nu: tuple[float, float] = (2.0, 1.0)

    def __post_init__(self) -> None:
        for field in fields(self):
            check = positive if field.name == "inverse_scale" else _pair
            object.__setattr__(self, field.name, check(field.name, getattr(self, field.name)))


def _pair(name: str, value: Any) -> tuple[float, float]:
    parts = "two shapes" if name == "nu" else "a mean and an sd"
    try:
        first, second = value
    except (TypeError, ValueError):
        raise TypeError(f"the prior {name} must be {parts}, not {value!r}") from None
    if name == "nu":
        return positive("each shape of nu", first), positive("each shape of nu", second)
    if not (isinstance(first, numbers.Real) and math.isfinite(first)):
        raise ValueError(f"the mean of {name} must be a finite number, not {first!r}")
    return float(first), positive(f"the sd of {name}", second)
