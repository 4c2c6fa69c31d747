"""The draws by name: their table, their faults, and their form in ArviZ."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._base import Floats, Indices, needs_extra
from ..covariance import Covariance
from ..model import Design, coefficient_names, derived
from ._cmdstan import Run
from ._parameters import names_by_variable
from ._setup import Setup

#: The limits that Vehtari et al. (2021) advise for rank-normalised diagnostics.
MAX_R_HAT = 1.01
MIN_ESS = 400
_SAMPLER_NAMES = {
    "lp__": "lp",
    "accept_stat__": "acceptance_rate",
    "stepsize__": "step_size",
    "treedepth__": "tree_depth",
    "n_leapfrog__": "n_steps",
    "divergent__": "diverging",
    "energy__": "energy",
}


class Draws(NamedTuple):
    """A run in the table's names and units. Each array of draws has the axes chain and draw."""

    #: The coefficients and then the other parameters, named as in ``Fit.params``.
    parameters: dict[str, Floats]
    #: Why a parameter is held, or how it follows from others.
    notes: dict[str, str]
    #: R-hat and the effective sample sizes of the parameters that vary, and of any sampled field.
    diagnostics: pd.DataFrame
    sampler: dict[str, Floats]
    #: One row for each site at which the field was sampled.
    site_rows: Indices
    #: For counts: each row's mean of η, and the link of its own rate.
    linear_predictor: Floats | None
    linked_rates: Floats | None
    #: Whether the nuggets are the variances of gamma effects, rather than of normal ones in η.
    has_gamma_effects: bool
    log_likelihood: Floats | None


def named_draws(setup: Setup, run: Run, site_rows: Indices) -> Draws:
    """Give the program's variables the names that users see."""
    covariance = setup.covariance
    design = setup.training.design
    notes = {name: parameter.note for name, parameter in covariance.parameters.items()}
    notes |= {name: note for name, _, note in derived(covariance, design.sources)}
    coefficients = coefficient_names(design.names, notes)
    # Each name's variable in the program, and its position there.
    places = {f"variance[{label}]": ("variance", i) for i, label in enumerate(design.sources)}
    for variable, names in names_by_variable(covariance).items():
        shown = "repeat_correlation" if variable == "repeat" else variable
        for source, name in names.items():
            places.setdefault(name, (shown, source))
    places |= {name: ("coefficient", i) for i, name in enumerate(coefficients)}
    parameters = {}
    stan_names = {}
    for name in [*coefficients, *notes]:
        if name in covariance.parameters and name not in covariance.free:
            parameters[name] = np.full(run.sampler["lp__"].shape, covariance[name])
            continue
        variable, i = places[name]
        values = run.variables[variable]
        is_vector = values.ndim > 2
        parameters[name] = (values[..., i] if is_vector else values).copy()
        stan_names[name] = f"{variable}[{i + 1}]" if is_vector else variable
    if setup.is_latent:
        rows = enumerate(setup.training.rows.positions, 1)
        stan_names |= {f"the field at position {position}": f"eta[{i}]" for i, position in rows}
    return Draws(
        parameters=parameters,
        notes={name: note for name, note in notes.items() if note},
        diagnostics=run.diagnostics.loc[list(stan_names.values())].set_axis(list(stan_names)),
        sampler=run.sampler,
        site_rows=site_rows,
        linear_predictor=setup.centre + run.variables["eta"] if setup.is_count else None,
        linked_rates=setup.centre + run.variables["linked_rate"] if setup.is_count else None,
        has_gamma_effects=setup.model.family == "poisson",
        log_likelihood=None if setup.log_jacobian is None else run.variables["log_lik"].copy(),
    )


def estimates(
    draws: pd.DataFrame, diagnostics: pd.DataFrame, notes: dict[str, str]
) -> pd.DataFrame:
    """Tabulate each parameter, with its 95% interval."""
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
    r_hat = diagnostics["r_hat"]
    ess = diagnostics[["ess_bulk", "ess_tail"]].min(axis=1)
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
    draws: Draws,
    by_row: dict[str, dict[str, Floats]],
    rows: pd.Index,
) -> Any:
    """Gather the sampled parameters for ArviZ, with each group's variables ``by_row``."""
    with needs_extra("stan"):
        import arviz

    parameters = draws.parameters
    # Users' names are coordinates: as variables they could clash, or hold a "/".
    coords: dict[str, Any] = {"source": list(map(str, design.sources)), "row": rows}
    dims = {name: ["row"] for variables in by_row.values() for name in variables}
    linear = np.stack(list(parameters.values())[: len(design.names)], axis=-1)
    intercepts, slopes = np.split(linear, [design.intercepts], axis=-1)
    posterior = {"intercept": intercepts if design.own_intercepts else intercepts[..., 0]}
    if design.own_intercepts:
        dims["intercept"] = ["source"]
    if slopes.size:
        posterior["coefficient"] = slopes
        dims["coefficient"] = ["covariate"]
        coords["covariate"] = coefficient_names(design.names[design.intercepts :], ())
    for kind in dict.fromkeys(name.partition("[")[0] for name in covariance.free):
        if kind in covariance.free:
            posterior[kind] = parameters[kind]
            continue
        axis = {"loading": "other_source", "repeat_correlation": "repeated_source"}.get(kind)
        labels = coords["source"]
        if axis is not None:
            labels = coords[axis] = [s for s in labels if f"{kind}[{s}]" in covariance.free]
        posterior[kind] = np.stack([parameters[f"{kind}[{s}]"] for s in labels], axis=-1)
        dims[kind] = [axis or "source"]
    stats: dict[str, Any] = {new: draws.sampler[old] for old, new in _SAMPLER_NAMES.items()}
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
