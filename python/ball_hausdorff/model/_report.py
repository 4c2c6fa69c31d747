"""A fit's estimates, as tables and as a kernel."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from .._base import Floats
from ..covariance import Covariance, Kernel, Parameter, Sum, Term
from ..solvers import Solution
from ._family import ZERO
from ._structure import suffixes

#: Within this distance of a limit, on the unconstrained scale, the search has run into it.
_NEAR = 0.01


def coefficient_names(names: Iterable[str], taken: Iterable[str]) -> list[str]:
    """``names``, kept apart from each other and from ``taken``: a column may be called "scale"."""
    used = set(taken)
    result = []
    for name in names:
        while name in used:
            name = f"coefficient[{name}]"
        used.add(name)
        result.append(name)
    return result


def estimates_table(
    regressors: Sequence[str], labels: Sequence[Hashable], found: Solution, summands: int = 1
) -> pd.DataFrame:
    """Each coefficient and covariance parameter, with its standard error and any note."""
    covariance, coefficients, *_ = found.estimate
    errors = dict(zip(covariance.free, found.standard_errors, strict=True))
    angles = {term.names.get("angle") for term in covariance.terms}
    # The kernel of a noise term has nothing to estimate or to show.
    hidden = {name for term in covariance.terms if term.is_noise for name in term.names.values()}
    hidden.add(ZERO)
    rows = {
        name: (p.value % 180 if name in angles else p.value, errors.get(name, np.nan), _note(p))
        for name, p in covariance.parameters.items()
    }
    for name, shared, total in zip(
        covariance.repeats, covariance.noise()[1], covariance.nuggets, strict=True
    ):
        if name is not None:
            rows[name] = shared / covariance[total], np.nan, ""
    rows |= {
        name: (value, np.nan, note) for name, value, note in derived(covariance, labels, summands)
    }
    rows = {name: row for name, row in rows.items() if name not in hidden}
    names = coefficient_names(regressors, rows)
    spreads = np.linalg.norm(found.factor_of(np.eye(len(names), len(coefficients))), axis=1)
    coefficients = coefficients[: len(names)]
    linear = {n: (b, e, "") for n, b, e in zip(names, coefficients, spreads, strict=True)}
    return pd.DataFrame.from_dict(linear | rows, "index", columns=["estimate", "se", "note"])


def derived(
    covariance: Covariance, labels: Sequence[Hashable], summands: int = 1
) -> Iterator[tuple[str, float, str]]:
    """The name, value and note of each source's variance or nugget that follows from another's."""
    factors = {
        "variance" + suffix: term.loadings
        for suffix, term in zip(suffixes(summands), covariance.terms, strict=False)
    }
    factors["nugget"] = tuple((name,) for name in covariance.nuggets)
    for kind, by_source in factors.items():
        for label, (name, *loading) in zip(labels, filter(None, by_source), strict=True):
            own = f"{kind}[{label}]"
            if name in (kind, own, ZERO):
                continue
            if loading:
                value = covariance[name] * covariance[loading[0]] ** 2
                yield own, value, f"{name} × {loading[0]}²"
            else:
                # Only a fit from an older file has such a tie.
                yield own, covariance[name], f"held fixed at {name}: fewer than 8 rows"


def fitted_kernel(covariance: Covariance, count: int) -> Kernel:
    """The kernel of the first ``count`` terms, without a variance if the sources' differ."""
    kernels = tuple(_kernel(covariance, term) for term in covariance.terms[:count])
    return kernels[0] if count == 1 else Sum(kernels)


def correlations(
    covariance: Covariance, labels: Sequence[Hashable], of_noise: bool = False
) -> pd.DataFrame:
    """The correlations of the sources' fields, or of their noise, at one point and instant."""
    total: Floats = np.diag(np.add(*covariance.noise()) if of_noise else np.zeros(len(labels)))
    for term in covariance.terms:
        if term.is_noise == of_noise:
            loadings = covariance.loadings(term)
            total += np.diag(loadings**2) if term.is_separate else np.outer(loadings, loadings)
    sds = np.sqrt(np.where(total.diagonal() > 0, total.diagonal(), np.nan))
    return pd.DataFrame(total / np.outer(sds, sds), list(labels), list(labels))


def _kernel(covariance: Covariance, term: Term) -> Kernel:
    values: dict[str, float | None] = {**covariance.values(term)}
    values.pop("time_scale", None)
    variances = {
        covariance[n[0]] * math.prod(covariance[k] ** 2 for k in n[1:]) for n in term.loadings if n
    }
    values["variance"] = (variances.pop() or None) if len(variances) == 1 else None
    if (angle := values.get("angle")) is None:
        values["origin"] = None
    else:
        values["angle"] = angle % 180
    return term.kernel.replace(**values)


def _note(parameter: Parameter) -> str:
    if parameter.limits is None:
        return parameter.note
    low, high = map(parameter.unconstrained, parameter.limits)
    if parameter.unconstrained() < low + _NEAR:
        return "at its lower limit"
    if parameter.unconstrained() > high - _NEAR:
        return "at its upper limit"
    return parameter.note
