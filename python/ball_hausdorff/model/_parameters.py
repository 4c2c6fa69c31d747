"""The covariance parameters of a model: which are free, where they start, and their limits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._base import Floats
from ..covariance import Kernel
from ..geometry import Balls, pairwise
from ._covariance import Covariance
from ._problem import FEW_ROWS, Problem

#: Limits, as multiples of the first value. They are where a parameter stops mattering.
_LIMITS = {
    "scale": (1e-8, 1e6),
    "radius_weight": (1e-6, 1e6),
    "variance": (1e-8, 1e8),
    "nugget": (1e-7, 1e4),
}
#: Radii that agree to this fraction of the largest differ only by rounding or projection.
_EQUAL_RADII = 1e-3


@dataclass(frozen=True)
class Parameter:
    """One number in a covariance."""

    name: str
    #: A kernel's parameter, "variance" or "nugget".
    kind: str
    #: Fixed, or else where the search stands.
    value: float
    #: None if it is held fixed.
    limits: tuple[float, float] | None = None
    #: Whose variance or nugget it is.
    sources: tuple[int, ...] = ()
    #: Why it is held, if it is.
    note: str = ""


def typical_distance(balls: Balls) -> float:
    """The mean bh between rows, from a few hundred of them. It is 0 only if all coincide."""
    some = balls[:: len(balls) // 256 + 1]
    mean = pairwise(some, progress=False).mean()
    return float(mean or pairwise(balls[0], balls, progress=False).max())


def kernel_parameters(kernel: Kernel, balls: Balls) -> list[Parameter]:
    """Those that shape the correlation, starting from the data's own size."""
    given, found = kernel._parameters(), []
    reach = typical_distance(balls)
    nu = {"nu": given["nu"] or 0.75} if "nu" in given else {}
    starts = {"scale": kernel._with(**nu).with_practical_range(reach or 1.0)._required("scale")}
    for name, value in given.items():
        start = {**starts, **nu}.get(name, 1.0)
        if name == "variance":
            continue
        if value is not None:
            found.append(Parameter(name, name, value, note="fixed"))
        elif reach == 0:
            found.append(Parameter(name, name, start, note="held fixed: all rows coincide"))
        elif name == "radius_weight" and np.ptp(balls.radii) <= _EQUAL_RADII * balls.radii.max():
            note = "held fixed: all radii are equal, or drift as on one grid"
            found.append(Parameter(name, name, start, note=note))
        elif name == "nu":
            found.append(Parameter(name, name, start, kernel._nu_range))
        else:
            found.append(free(name, name, start))
    return found


def free(name: str, kind: str, start: float, sources: tuple[int, ...] = ()) -> Parameter:
    """A parameter to estimate."""
    low, high = _LIMITS[kind]
    return Parameter(name, kind, start, (start * low, start * high), sources)


def variance_parameters(problem: Problem, residuals: Floats) -> Iterator[Parameter]:
    """The variances and nuggets, which start by splitting the variance of ``residuals``."""
    labels, overall = problem.design.sources, np.mean(residuals**2)
    fixed = {"variance": problem.kernel._parameters()["variance"], "nugget": problem.nugget}
    for kind, share in (("variance", 0.8), ("nugget", 0.2)):
        if (value := fixed[kind]) is not None:
            yield Parameter(kind, kind, value, None, tuple(range(len(labels))), "fixed")
            continue
        owners = problem.sharing(kind)
        is_named = kind in problem.by_source and len(labels) > 1
        for owner in np.unique(owners):
            own = np.mean(residuals[owners[problem.sources] == owner] ** 2)
            name = f"{kind}[{labels[owner]}]" if is_named else kind
            sources = tuple(np.flatnonzero(owners == owner).tolist())
            yield free(name, kind, float(share * max(own, 1e-4 * overall)), sources)


def borrowed(problem: Problem, parameters: Sequence[Parameter]) -> Iterator[Parameter]:
    """For the report, each variance or nugget that a scarce source takes from another."""
    for parameter in parameters:
        if parameter.limits is None or parameter.kind not in problem.by_source:
            continue
        for source in parameter.sources:
            if problem.sharing(parameter.kind)[source] != source:
                name = f"{parameter.kind}[{problem.design.sources[source]}]"
                note = f"held fixed at {parameter.name}: fewer than {FEW_ROWS} rows"
                yield replace(parameter, name=name, limits=None, note=note)


def covariance(kernel: Kernel, parameters: Sequence[Parameter]) -> Covariance:
    """The covariance at the parameters' values."""
    shape = {p.kind: p.value for p in parameters if not p.sources}
    each = {(p.kind, source): p.value for p in parameters for source in p.sources}
    variances, nuggets = (
        np.array([each[kind, source] for source in range(len(each) // 2)])
        for kind in ("variance", "nugget")
    )
    return Covariance(kernel._with(**shape), variances, nuggets)
