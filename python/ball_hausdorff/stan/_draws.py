"""The draws by name: their table, their faults, and their form in ArviZ."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._base import Floats, needs_extra
from ..model._parameters import borrowed
from ..model._report import coefficient_names
from . import _mixture
from ._cmdstan import Run
from ._model import Model

#: The limits that Vehtari et al. (2021) advise for rank-normalised diagnostics.
MAX_R_HAT, MIN_ESS = 1.01, 400
_SAMPLER_NAMES = {
    "lp__": "lp",
    "accept_stat__": "acceptance_rate",
    "stepsize__": "step_size",
    "treedepth__": "tree_depth",
    "n_leapfrog__": "n_steps",
    "divergent__": "diverging",
    "energy__": "energy",
}


class Named(NamedTuple):
    """One number that the model reports."""

    #: As in ``Fit.params``.
    name: str
    #: The program's variable, and the position in it if it is a vector.
    variable: str
    position: int | None
    #: Why it is held, if it is.
    note: str = ""

    @property
    def stan_name(self) -> str:
        """As CmdStan prints it."""
        return self.variable if self.position is None else f"{self.variable}[{self.position + 1}]"

    def draws(self, run: Run) -> Floats:
        """Chain after chain."""
        values = run.variables[self.variable]
        return (values if self.position is None else values[..., self.position]).ravel()


def named(model: Model) -> list[Named]:
    """The coefficients, and then the parameters of the covariance."""
    parameters = [*model.parameters, *borrowed(model.problem, model.parameters)]
    names = coefficient_names(model.problem.design.names, [p.name for p in parameters])
    return [Named(name, "coefficient", i) for i, name in enumerate(names)] + [
        Named(p.name, p.kind, p.sources[0] if p.sources else None, p.note) for p in parameters
    ]


def estimates(model: Model, run: Run, level: float) -> pd.DataFrame:
    """A row for each parameter."""
    numbers = named(model)
    draws = np.column_stack([number.draws(run) for number in numbers])
    table = pd.DataFrame(_mixture.empirical(draws, level), [number.name for number in numbers])
    table.insert(1, "median", np.median(draws, axis=0))
    checks = run.diagnostics.loc[[number.stan_name for number in numbers]].set_axis(table.index)
    table = table.join(checks).assign(note=[number.note for number in numbers])
    table.loc[table["note"] != "", ["sd", "lower", "upper", *checks]] = np.nan
    return table


def sampled_diagnostics(model: Model, run: Run) -> pd.DataFrame:
    """Those of each sampled parameter and, if it was sampled, of the field at each row."""
    names = {number.stan_name: number.name for number in named(model) if not number.note}
    if model.is_latent:
        rows = range(len(model.problem.values))
        names |= {f"eta[{row + 1}]": f"the field at position {row}" for row in rows}
    return run.diagnostics.loc[list(names)].rename(index=names)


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


def to_arviz(model: Model, run: Run, extra: dict[str, Floats]) -> Any:
    """The sampled parameters, and ``extra`` variables with a value for each row."""
    with needs_extra("stan"):
        import arviz

    design, found = model.problem.design, run.variables
    # Users' names are coordinates: as variables they could clash, or hold a "/".
    coords: dict[str, Any] = {"source": [str(label) for label in design.sources]}
    dims = {name: ["row"] for name in extra}
    intercepts, slopes = np.split(found["coefficient"], [design.intercepts], axis=-1)
    posterior = {"intercept": intercepts if design.own_intercepts else intercepts[..., 0]}
    if slopes.size:
        posterior["coefficient"], dims["coefficient"] = slopes, ["covariate"]
        coords["covariate"] = coefficient_names(design.names[design.intercepts :], ())
    for p in model.parameters:
        if p.limits is not None:
            is_shared = p.sources and p.name == p.kind
            posterior[p.kind] = found[p.kind][..., 0] if is_shared else found[p.kind]
    dims |= {name: ["source"] for name, v in posterior.items() if v.ndim == 3 and name not in dims}
    stats: dict[str, Any] = {new: run.sampler[old] for old, new in _SAMPLER_NAMES.items()}
    stats["diverging"] = stats["diverging"].astype(bool)
    groups: dict[str, Any] = {
        group: {name: values.copy() for name, values in variables.items()}
        for group, variables in [("posterior", posterior | extra), ("sample_stats", stats)]
    }
    # Its signature changed in ArviZ 1, which needs Python 3.12.
    from_dict: Any = arviz.from_dict
    if arviz.__version__.startswith("0."):
        return from_dict(**groups, coords=coords, dims=dims)
    return from_dict(groups, coords=coords, dims=dims)
