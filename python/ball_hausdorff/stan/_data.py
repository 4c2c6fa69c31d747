"""The standardised data that the Stan program takes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._base import Floats, Job
from ._layout import layout
from ._setup import Setup, has_formula


def stan_data(setup: Setup, job: Job) -> dict[str, Any]:
    """By the names in the program's data block."""
    return {
        "is_count": int(setup.model.family != "gaussian"),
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
    rows, observations, zeros = (
        setup.training.rows,
        setup.observations,
        np.zeros(len(setup.observations)),
    )
    assert rows.values is not None
    data = {"y": rows.values, "known": zeros, "log_odds": 0.0, "log_jacobian": zeros}
    if rows.sizes is None:
        family = setup.model.family_of(rows, setup.training.design.sources)
        return data | {
            "y": (observations.values - setup.centre) / setup.unit,
            "known": zeros if observations.errors is None else observations.errors / setup.unit**2,
            "sizes": [],
            "log_jacobian": replace(family, sizes=zeros).log_jacobian(rows.values)
            - np.log(setup.unit),
        }
    if setup.model.family == "binomial":
        return data | {"sizes": rows.sizes, "log_odds": setup.centre}
    return data | {"sizes": rows.sizes * np.exp(setup.centre)}


def _levels(setup: Setup) -> tuple[Floats, Floats]:
    """The standardised mean and sd that each source's priors are about.

    Sources with fields of their own may be different variables, so each goes by its own values.
    """
    sources, values = setup.training.rows.sources, setup.observations.values
    counts = np.bincount(sources)
    if not setup.has_own_fields or setup.model.family != "gaussian":
        return np.zeros(len(counts)), np.ones(len(counts))
    values = (values - setup.centre) / setup.unit
    means = np.bincount(sources, values) / counts
    variances = np.bincount(sources, (values - means[sources]) ** 2) / np.maximum(counts - 1, 1)
    # A few values can agree by chance.
    return means, np.where(variances > 1e-20, variances, 1) ** ((1 - 1 / counts) / 2)


def _regression(setup: Setup) -> dict[str, Any]:
    design, regressors, priors = setup.training.design, setup.observations.regressors, setup.priors
    is_intercept = np.arange(regressors.shape[1]) < design.intercepts
    means = np.where(is_intercept, 0, regressors.mean(axis=0))
    sds = np.where(is_intercept, 1, regressors.std(axis=0))
    prior = np.where(is_intercept[:, None], priors.intercept, priors.coefficients)
    if design.own_intercepts:
        levels, spreads = _levels(setup)
        prior[is_intercept] *= np.maximum(spreads, 1)[:, None]
        prior[is_intercept, 0] += levels
    return {
        "P": len(means),
        "X": (regressors - means) / sds,
        "prior_beta": prior,
        "coefficient_shift": setup.centre * is_intercept,
        "coefficient_map": setup.unit * (np.eye(len(sds)) - np.outer(is_intercept, means)) / sds,
    }


def _covariance(setup: Setup) -> dict[str, Any]:
    covariance, priors, (_, spreads) = setup.covariance, setup.priors, _levels(setup)
    (shared, *own), counts = covariance.terms, np.bincount(setup.training.rows.sources)
    factors = [names or () for names in shared.loadings]
    data: dict[str, Any] = {
        "prior_inverse_scale": priors.inverse_scale,
        "prior_nu": np.array(priors.nu),
        "prior_log_radius_weight": np.array(priors.log_radius_weight),
    }

    def declare(kind: str, names: Sequence[str], unit: float = 1.0) -> list[str]:
        """Gives those to estimate."""
        free = [name for name in dict.fromkeys(names) if name in covariance.free]
        data[f"n_{kind}"] = len(free)
        data[f"fixed_{kind}"] = covariance[names[0]] / unit if names and not free else 1.0
        return free

    def log_sds(prior: tuple[float, float], sds: Floats) -> Floats:
        return np.asarray(np.add(prior, np.outer(np.log(sds), [1, 0])))

    declare("scale", [shared.names["scale"]], setup.length)
    for kind in ("nu", "radius_weight"):
        is_used = kind in shared.names and has_formula(shared.kernel)
        declare(kind, [shared.names[kind]] if is_used else [])
    # The program pairs variances with nuggets in order, so the most rows go first.
    order = np.argsort(-counts, kind="stable")
    for kind, names, field in [
        ("variance", [names[0] for names in factors], "log_sd"),
        ("nugget", covariance.nuggets, "log_noise_sd"),
    ]:
        free = declare(kind, [names[s] for s in order], setup.unit**2)
        data[f"{kind}_of"] = [free.index(name) + 1 if free else 1 for name in names]
        owners = [next(s for s in order if names[s] == name) for name in free]
        data[f"prior_{field}"] = log_sds(getattr(priors, field), spreads[owners])
    loaded = [s for s, names in enumerate(factors) if names[1:] and names[1] in covariance.free]
    n_own_scale = len(declare("own_scale", [t.names["scale"] for t in own], setup.length))
    return data | {
        "own_scale_of": np.arange(len(counts)) * (n_own_scale > 1) + 1,
        "n_own_variance": len(counts) * bool(own),
        "prior_log_own_sd": log_sds(priors.log_own_sd, spreads if own else spreads[:0]),
        "reference": order[0] + 1,
        "n_loading": len(loaded),
        "loaded": [source + 1 for source in loaded],
        "prior_loading": np.outer(spreads[loaded] / spreads[order[0]], priors.loading),
    }
