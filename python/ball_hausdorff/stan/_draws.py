"""The draws by name, and the reasons not to trust them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._base import Floats, Indices
from ..covariance import Covariance
from ..model import Design, coefficient_names, derived
from ._cmdstan import Run
from ._parameters import names_by_variable

#: The limits that Vehtari et al. (2021) advise for rank-normalised diagnostics.
MAX_R_HAT = 1.01
MIN_ESS = 400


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


def named_draws(
    design: Design, covariance: Covariance, run: Run, positions: Iterable[int]
) -> tuple[dict[str, Floats], dict[str, str], pd.DataFrame]:
    """The ``parameters``, ``notes`` and ``diagnostics`` of a run, by the names that users see.

    ``positions`` are those in the table of any rows at which the field was sampled.
    """
    notes = {name: parameter.note for name, parameter in covariance.parameters.items()}
    notes |= {name: note for name, _, note in derived(covariance, design.sources)}
    coefficients = coefficient_names(design.names, notes)
    # Each name's variable in the program, and its position there.
    places = {
        f"{variable}[{label}]": (variable, source)
        for variable in ("variance", "nugget")
        for source, label in enumerate(design.sources)
    }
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
    for i, position in enumerate(positions, 1):
        stan_names[f"the field at position {position}"] = f"eta[{i}]"
    diagnostics = run.diagnostics.loc[list(stan_names.values())].set_axis(list(stan_names))
    return parameters, notes, diagnostics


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
