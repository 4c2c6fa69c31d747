"""A fit in words and tables."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from ..geometry import choose_space
from ._estimate import Estimate
from ._parameters import Parameter, borrowed
from ._problem import Problem

#: Within this factor of a limit, the search has run into it.
_NEAR = 1.01


class Summary(str):
    """Text that shows itself unquoted at a prompt."""

    def __repr__(self) -> str:
        return str(self)


def coefficient_names(names: Iterable[str], taken: Iterable[str]) -> list[str]:
    """``names``, kept apart from each other and from ``taken``: a column may be called "scale"."""
    used, result = set(taken), []
    for name in names:
        while name in used:
            name = f"coefficient[{name}]"
        used.add(name)
        result.append(name)
    return result


def estimates_table(problem: Problem, found: Estimate) -> pd.DataFrame:
    """Each coefficient and covariance parameter, with its standard error and any note."""
    rows = {
        p.name: (p.value, error, _note(p))
        for p, error in zip(found.parameters, found.standard_errors, strict=True)
    }
    rows |= {p.name: (p.value, np.nan, p.note) for p in borrowed(problem, found.parameters)}
    names = coefficient_names(problem.design.names, rows)
    errors = np.linalg.norm(found.coefficient_factor, axis=1)
    linear = {n: (b, e, "") for n, b, e in zip(names, found.coefficients, errors, strict=True)}
    return pd.DataFrame.from_dict(linear | rows, "index", columns=["estimate", "se", "note"])


def heading(problem: Problem) -> Sequence[str]:
    """Lines that say what was fitted to what."""
    sizes = np.bincount(problem.sources)
    sources = ", ".join(f"{n:,} {s}" for s, n in zip(problem.design.sources, sizes, strict=True))
    solver = "dense" if problem.neighbors is None else f"NNGP, {problem.neighbors} neighbours"
    return [
        f"Response: {problem.response} ({len(problem.values):,} rows: {sources})",
        f"Kernel: {type(problem.kernel).__name__} in {problem.sites.balls.space} ({solver})",
    ]


def length_unit(problem: Problem) -> str:
    """The unit of distance, with a space before it, or nothing if it is unknown."""
    balls = problem.sites.balls
    if balls.crs is None or balls.space.angular != balls.crs.is_geographic:
        return ""
    if balls.space.angular:
        return " metre" if balls.space == choose_space(balls.crs, None) else ""
    return f" {balls.crs.axis_info[0].unit_name}"


def _note(parameter: Parameter) -> str:
    if parameter.limits is None:
        return parameter.note
    low, high = parameter.limits
    if parameter.value < low * _NEAR:
        return "at its lower limit"
    return "at its upper limit" if parameter.value > high / _NEAR else ""
