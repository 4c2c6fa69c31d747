"""The standardised data that the Stan program takes."""

from typing import Any

import numpy as np

from .._base import Job
from ..covariance import Parameter
from ._layout import layout
from ._parameters import names_by_variable
from ._setup import Setup


def stan_data(setup: Setup, job: Job) -> dict[str, Any]:
    """Make the program's data, by the names in its data block."""
    return {
        "is_count": int(setup.is_count),
        "is_binomial": int(setup.model.family == "binomial"),
        "is_latent": int(setup.is_latent),
        "z_holds_noise": int(setup.z_holds_noise),
        "N": len(setup.observations),
        "S": len(setup.training.design.sources),
        "source": setup.training.rows.sources + 1,
        "length_unit": setup.length,
        "response_unit": setup.unit,
        **_response(setup),
        **_regression(setup),
        **_covariance(setup),
        **layout(setup, job),
    }


def _response(setup: Setup) -> dict[str, Any]:
    rows = setup.training.rows
    observations = setup.observations
    zeros = np.zeros(len(rows))
    log_jacobian = zeros if setup.log_jacobian is None else setup.log_jacobian
    data = {
        "y": rows.values,
        "known": zeros if observations.errors is None else observations.errors / setup.unit**2,
        "log_odds": 0.0,
        "log_jacobian": log_jacobian - np.log(setup.unit),
    }
    if not setup.is_count:
        return data | {"y": (observations.values - setup.centre) / setup.unit, "sizes": []}
    if setup.model.family == "binomial":
        return data | {"sizes": rows.sizes, "log_odds": setup.centre}
    return data | {"sizes": rows.sizes * np.exp(setup.centre)}


def _regression(setup: Setup) -> dict[str, Any]:
    design = setup.training.design
    regressors = setup.observations.regressors
    count = regressors.shape[1]
    is_intercept = np.arange(count) < design.intercepts
    means = np.where(is_intercept, 0, regressors.mean(axis=0))
    sds = np.where(is_intercept, 1, regressors.std(axis=0))
    # The user's coefficients are shift + scaling @ beta.
    shift = setup.centre * is_intercept
    scaling = setup.unit * (np.eye(count) - np.outer(is_intercept, means)) / sds

    prior = np.zeros((count, count + 1))
    if setup.observations.prior is not None:
        of_fit = setup.observations.prior
        prior[:, :-1] = of_fit[:, :-1] @ scaling
        prior[:, -1] = of_fit[:, -1] - of_fit[:, :-1] @ shift
    levels, spreads = setup.source_levels()
    for j in range(count):
        if given := setup.priors.intercept if is_intercept[j] else setup.priors.coefficients:
            mean, sd = given
            if is_intercept[j] and design.own_intercepts:
                mean, sd = np.multiply(given, max(spreads[j], 1))
                mean += levels[j]
            prior[j] = np.append(np.eye(count)[j], mean) / sd
    return {
        "P": count,
        "X": (regressors - means) / sds,
        "is_intercept": is_intercept.astype(float),
        "prior_beta": prior,
        "coefficient_shift": shift,
        "coefficient_map": scaling,
    }


def _covariance(setup: Setup) -> dict[str, Any]:
    """For each variable: how many values are estimated, their priors, and any held value."""
    covariance = setup.covariance
    counts = np.bincount(setup.training.rows.sources)
    by_size = np.argsort(-counts, kind="stable")
    units = dict.fromkeys(("scale", "own_scale"), setup.length)
    units |= dict.fromkeys(("variance", "own_variance", "nugget", "repeat"), setup.unit**2)
    names = names_by_variable(covariance)
    data: dict[str, Any] = {"reference": by_size[0] + 1}
    for variable, by_source in names.items():
        ordered = list(by_source.values())
        if variable in ("variance", "nugget"):
            # The program pairs variances with nuggets in order, so the most rows go first.
            ordered = [by_source[source] for source in by_size]
        free = [name for name in dict.fromkeys(ordered) if name in covariance.free]
        unit = units.get(variable, 1.0)
        data[f"n_{variable}"] = len(free)
        data[f"prior_{variable}"] = [_normal(covariance.free[name], unit) for name in free]
        data[f"fixed_{variable}"] = covariance[ordered[0]] / unit if ordered and not free else 1.0
        if variable in ("variance", "nugget", "own_scale"):
            each = [free.index(name) + 1 for name in by_source.values() if free]
            data[f"{variable}_of"] = each or [1] * len(counts)
    repeats = [covariance.free[name] for name in names["repeat"].values()]
    return data | {
        "loaded": [s + 1 for s, name in names["loading"].items() if name in covariance.free],
        "repeated": [source + 1 for source in names["repeat"]],
        "start_repeat": [repeat.value / setup.unit**2 for repeat in repeats],
        "least_repeat": [repeat.value_at(-np.inf) / setup.unit**2 for repeat in repeats],
    }


def _normal(parameter: Parameter, unit: float) -> list[float]:
    """The mean and sd of the prior on a loading, or on the log of a parameter in this ``unit``."""
    assert parameter.prior is not None, "every parameter that Stan samples has a prior"
    median, sd = parameter.prior
    if parameter.transform == "linear":
        return [median, sd * parameter.unit]
    return [np.log(median / unit), sd]
