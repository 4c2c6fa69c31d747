"""A user's own priors, in place of those of ``fit``."""

import math
import numbers
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from .._base import Floats, positive
from ..covariance import Covariance
from ._parameters import names_by_variable

Normal = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Priors:
    """Normal priors, each as its mean and sd. Any that is not given is that of :func:`fit`.

    They apply to standardised data, so that units do not matter. Distances are divided by the
    mean bh between rows. Each covariate, and a Gaussian response, is centred and divided by its
    sd, source by source where each has its own field. Counts are on the scale of the log rate or
    the log odds, about the overall one.

    Parameters
    ----------
    log_scale : pair
        For the log scale of each field.
    log_sd, log_own_sd : pair
        For the log sd of the shared field, and of each source's own.
    loading : pair
        For each source's multiple of the shared field, where 1 is in proportion to its own sd.
    log_noise_sd : pair
        For the log of the root of each nugget.
    intercept, coefficients, log_radius_weight, log_nu : pair
    """

    log_scale: Normal | None = None
    log_sd: Normal | None = None
    log_own_sd: Normal | None = None
    loading: Normal | None = None
    log_noise_sd: Normal | None = None
    intercept: Normal | None = None
    coefficients: Normal | None = None
    log_radius_weight: Normal | None = None
    log_nu: Normal | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            if (given := getattr(self, field.name)) is not None:
                object.__setattr__(self, field.name, _checked(field.name, given))


def with_priors(
    covariance: Covariance, priors: Priors, length: float, sds: Floats, reference: int
) -> Covariance:
    """Put in the priors that the user gave, given the unit of distance and each source's sd."""
    ones = np.ones(len(sds))
    # For each variable: the prior, its unit in each source, and the power that gives the variable.
    given = {
        "scale": (priors.log_scale, length * ones, 1),
        "own_scale": (priors.log_scale, length * ones, 1),
        "nu": (priors.log_nu, ones, 1),
        "radius_weight": (priors.log_radius_weight, ones, 1),
        "variance": (priors.log_sd, sds, 2),
        "own_variance": (priors.log_own_sd, sds, 2),
        "nugget": (priors.log_noise_sd, sds, 2),
    }
    names = names_by_variable(covariance)
    parameters = dict(covariance.parameters)
    for variable, (prior, units, power) in given.items():
        # The reference source comes last, and so speaks for what it shares.
        for source in (*range(len(sds)), reference):
            if prior is not None and (name := names[variable].get(source)):
                median = (units[source] * math.exp(prior[0])) ** power
                parameters[name] = replace(parameters[name], prior=(median, power * prior[1]))
    for source, name in names["loading"].items():
        if priors.loading is not None:
            mean, sd = np.multiply(priors.loading, sds[source] / sds[reference])
            parameters[name] = replace(parameters[name], prior=(mean, sd / parameters[name].unit))
    return replace(covariance, parameters=parameters)


def _checked(name: str, prior: Any) -> Normal:
    try:
        mean, sd = prior
    except (TypeError, ValueError):
        raise TypeError(f"the prior {name} must be a mean and an sd, not {prior!r}") from None
    if not (isinstance(mean, numbers.Real) and math.isfinite(mean)):
        raise ValueError(f"the mean of {name} must be a finite number, not {mean!r}")
    if name.startswith("log_") and abs(float(mean)) > 100:
        raise ValueError(f"the mean of {name} is that of a logarithm, so it cannot be {mean!r}")
    return float(mean), positive(f"the sd of {name}", sd)
