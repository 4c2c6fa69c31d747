"""The draws by name: their table, their faults, and their form in ArviZ."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._base import Floats, needs_extra
from ..covariance import Covariance
from ..model import Design, TrainingData, coefficient_names, derived
from ._cmdstan import Run

#: The limits that Vehtari et al. (2021) advise for rank-normalised diagnostics.
MAX_R_HAT, MIN_ESS = 1.01, 400
#: The program's vectors over the sources.
_BY_SOURCE = ("variance", "loading", "own_variance", "own_scale", "nugget")
_SAMPLER_NAMES = {
    "lp__": "lp",
    "accept_stat__": "acceptance_rate",
    "stepsize__": "step_size",
    "treedepth__": "tree_depth",
    "n_leapfrog__": "n_steps",
    "divergent__": "diverging",
    "energy__": "energy",
}


class Numbers(NamedTuple):
    """A run in the table's names and units. Each array starts with the axes chain and draw."""

    #: Each parameter, named as in ``Fit.params``.
    parameters: dict[str, Floats]
    #: Why any is held, or how it follows from others.
    notes: dict[str, str]
    #: Of the parameters that vary, and of any sampled field.
    diagnostics: pd.DataFrame
    sampler: dict[str, Floats]
    #: Each row's log rate or log odds, for counts.
    eta: Floats | None
    log_likelihood: Floats | None


def numbers(
    training: TrainingData, covariance: Covariance, run: Run, centre: float | None
) -> Numbers:
    """``centre`` is what the eta of counts is measured from."""
    design, found = training.design, run.variables
    notes = {name: p.note for name, p in covariance.parameters.items()}
    notes |= {name: note for name, _, note in derived(covariance, design.sources)}
    places: dict[str, tuple[str, int]] = {kind: (kind, 0) for kind in _BY_SOURCE}
    for source, label in enumerate(design.sources):
        places |= {f"{kind}[{label}]": (kind, source) for kind in _BY_SOURCE}
    coefficients = coefficient_names(design.names, notes)
    places |= {name: ("coefficient", i) for i, name in enumerate(coefficients)}
    parameters, stan_names = {}, {}
    for name in [*coefficients, *notes]:
        if name in covariance.parameters and name not in covariance.free:
            parameters[name] = np.full(run.sampler["lp__"].shape, covariance[name])
        elif name in places:
            variable, i = places[name]
            parameters[name] = found[variable][..., i].copy()
            stan_names[name] = f"{variable}[{i + 1}]"
        else:
            parameters[name], stan_names[name] = found[name].copy(), name
    if "eta[1]" in run.diagnostics.index:
        rows = enumerate(training.rows.positions, 1)
        stan_names |= {f"the field at position {position}": f"eta[{i}]" for i, position in rows}
    return Numbers(
        parameters,
        {name: note for name, note in notes.items() if note},
        run.diagnostics.loc[list(stan_names.values())].set_axis(list(stan_names)),
        run.sampler,
        None if centre is None else centre + found["eta"],
        found["log_lik"].copy() if "log_lik" in found else None,
    )


def estimates(
    draws: pd.DataFrame, diagnostics: pd.DataFrame, notes: dict[str, str]
) -> pd.DataFrame:
    """A row for each parameter, with its 95% interval."""
    table = pd.DataFrame({"mean": draws.mean(), "median": draws.median(), "sd": draws.std(ddof=0)})
    table = table.assign(lower=draws.quantile(0.025), upper=draws.quantile(0.975))
    table.loc[~table.index.isin(diagnostics.index), ["sd", "lower", "upper"]] = np.nan
    return table.join(diagnostics).assign(note=[notes.get(name, "") for name in table.index])


def problems(diagnostics: pd.DataFrame, divergences: int) -> Iterator[str]:
    """Each reason not to trust the draws, with its remedy."""
    if divergences:
        yield f"{divergences:,} transitions were divergent, so raise adapt_delta or tighten priors"
    if diagnostics.isna().to_numpy().any():
        yield "R-hat and the effective sample size are undefined, so raise warmup and draws"
        return
    r_hat, ess = diagnostics["r_hat"], diagnostics[["ess_bulk", "ess_tail"]].min(axis=1)
    if r_hat.max() > MAX_R_HAT:
        yield (
            f"R-hat is {r_hat.max():.3f} for {r_hat.idxmax()}, above {MAX_R_HAT}, "
            "so raise warmup and draws"
        )
    if ess.min() < MIN_ESS:
        yield (
            f"the effective sample size is {int(ess.min())} for {ess.idxmin()}, below {MIN_ESS}, "
            "so raise draws"
        )


def to_arviz(
    design: Design,
    covariance: Covariance,
    parameters: dict[str, Floats],
    sampler: dict[str, Floats],
    by_row: dict[str, dict[str, Floats]],
    rows: pd.Index,
) -> Any:
    """The sampled parameters and, by group, variables with a value for each of the ``rows``."""
    with needs_extra("stan"):
        import arviz

    # Users' names are coordinates: as variables they could clash, or hold a "/".
    coords: dict[str, Any] = {"source": list(map(str, design.sources)), "row": rows}
    dims = {name: ["row"] for variables in by_row.values() for name in variables}
    linear = np.stack(list(parameters.values())[: len(design.names)], axis=-1)
    intercepts, slopes = np.split(linear, [design.intercepts], axis=-1)
    posterior = {"intercept": intercepts if design.own_intercepts else intercepts[..., 0]}
    if design.own_intercepts:
        dims["intercept"] = ["source"]
    if slopes.size:
        posterior["coefficient"], dims["coefficient"] = slopes, ["covariate"]
        coords["covariate"] = coefficient_names(design.names[design.intercepts :], ())
    for kind in dict.fromkeys(name.partition("[")[0] for name in covariance.free):
        if kind in covariance.free:
            posterior[kind] = parameters[kind]
            continue
        labels, axis = coords["source"], "source"
        if kind == "loading":
            axis = "other_source"
            labels = coords[axis] = [s for s in labels if f"loading[{s}]" in covariance.free]
        posterior[kind] = np.stack([parameters[f"{kind}[{s}]"] for s in labels], axis=-1)
        dims[kind] = [axis]
    stats: dict[str, Any] = {new: sampler[old] for old, new in _SAMPLER_NAMES.items()}
    stats["diverging"] = stats["diverging"].astype(bool)
    given = by_row | {"posterior": posterior | by_row["posterior"], "sample_stats": stats}
    groups: dict[str, Any] = {
        group: {name: values.copy() for name, values in variables.items()}
        for group, variables in given.items()
        if variables
    }
    # Its signature changed in ArviZ 1, which needs Python 3.12.
    from_dict: Any = arviz.from_dict
    if arviz.__version__.startswith("0."):
        return from_dict(**groups, coords=coords, dims=dims)
    return from_dict(groups, coords=coords, dims=dims)
