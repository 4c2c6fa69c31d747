"""A posterior sample in the form that ArviZ takes."""

from copy import deepcopy
from typing import Any

import numpy as np

from .._base import needs_extra
from ..model import coefficient_names, default_reference
from ._sampled import Sampled

_SAMPLER_NAMES = {
    "lp__": "lp",
    "accept_stat__": "acceptance_rate",
    "stepsize__": "step_size",
    "treedepth__": "tree_depth",
    "n_leapfrog__": "n_steps",
    "energy__": "energy",
}
#: The parameters that only some sources have need axes of their own.
_AXES = {"loading": "other_source", "repeat_correlation": "repeated_source"}


def to_arviz(sampled: Sampled) -> Any:
    """Gather the sampled parameters, the sampler's statistics and the log-likelihood."""
    with needs_extra("stan"):
        import arviz

    draws = sampled.draws
    design = sampled.training.design
    rows = sampled.training.rows
    posterior = {}
    # Users' names are coordinates: as variables they could clash, or hold a "/".
    coords: dict[str, Any] = {"row": rows.positions}
    dims = {"rate": ["row"], "relative_risk": ["row"], "y": ["row"]}

    def stack(variable: str, names: list[str], axis: str, labels: list[str]) -> None:
        posterior[variable] = np.stack([draws.parameters[name] for name in names], axis=-1)
        dims[variable] = [axis]
        coords[axis] = labels

    if slopes := list(draws.parameters)[design.intercepts : len(design.names)]:
        covariates = coefficient_names(design.names[design.intercepts :], ())
        stack("coefficient", slopes, "covariate", covariates)
    free = [*design.names[: design.intercepts], *sampled.covariance.free]
    for kind in dict.fromkeys(name.partition("[")[0] for name in free):
        if kind in free:
            posterior[kind] = draws.parameters[kind]
            continue
        labels = [str(s) for s in design.sources if f"{kind}[{s}]" in draws.diagnostics.index]
        stack(kind, [f"{kind}[{s}]" for s in labels], _AXES.get(kind, "source"), labels)
    if draws.linked_rates is not None:
        rates = sampled.family(rows).link.inverse(draws.linked_rates)
        reference = default_reference(sampled.model, rows)[0]
        # Where only the user can tell what risks are relative to, give the rates.
        posterior["rate" if reference is None else "relative_risk"] = rates / (reference or 1.0)

    stats = {new: draws.sampler[old] for old, new in _SAMPLER_NAMES.items()}
    groups: dict[str, Any] = {
        "posterior": posterior,
        "sample_stats": stats | {"diverging": draws.sampler["divergent__"] > 0},
    }
    if draws.log_likelihood is not None:
        groups["log_likelihood"] = {"y": draws.log_likelihood}
    groups, coords = deepcopy((groups, coords))
    # Its signature changed in ArviZ 1, which needs Python 3.12.
    from_dict: Any = arviz.from_dict
    if arviz.__version__.startswith("0."):
        return from_dict(**groups, coords=coords, dims=dims)
    return from_dict(groups, coords=coords, dims=dims)
