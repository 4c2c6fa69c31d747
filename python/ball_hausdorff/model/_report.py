"""A fit in words and tables."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from .._base import Floats
from ..covariance import Covariance, Kernel, Parameter, Sum, Term
from ..geometry import length_unit
from ..solvers import Solution
from ._model import Model, TrainingData
from ._risk import overall_rate
from ._structure import FEW_ROWS, suffixes

#: Within this distance of a limit, on the unconstrained scale, the search has run into it.
_NEAR = 0.01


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


def estimates_table(
    regressors: Sequence[str], labels: Sequence[Hashable], found: Solution, summands: int = 1
) -> pd.DataFrame:
    """Each coefficient and covariance parameter, with its standard error and any note."""
    covariance, coefficients, factor = found.estimate
    errors = dict(zip(covariance.free, found.standard_errors, strict=True))
    angles = {term.names.get("angle") for term in covariance.terms}
    # The kernel of a noise term has nothing to estimate or to show.
    hidden = {name for term in covariance.terms if term.is_noise for name in term.names.values()}
    rows = {
        name: (p.value % 180 if name in angles else p.value, errors.get(name, np.nan), _note(p))
        for name, p in covariance.parameters.items()
        if name and name not in hidden
    }
    fields = [term.names for term in covariance.terms if not term.is_noise]
    turned = [names["scale"] for names in fields if names.get("angle") == "angle"]
    if 0 < len(turned) < len(fields):
        only = f"only with {' and '.join(turned)}"
        rows |= {name: (*rows[name][:2], rows[name][2] or only) for name in ("anisotropy", "angle")}
    for name, shared, total in zip(
        covariance.repeats, covariance.noise()[1], covariance.nuggets, strict=True
    ):
        if name is not None:
            rows[name] = shared / covariance[total], np.nan, ""
    rows |= {
        name: (value, np.nan, note) for name, value, note in derived(covariance, labels, summands)
    }
    names, spreads = coefficient_names(regressors, rows), np.linalg.norm(factor, axis=1)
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
            if name in (kind, own):
                continue
            if loading:
                value = covariance[name] * covariance[loading[0]] ** 2
                yield own, value, f"{name} × {loading[0]}²"
            else:
                yield own, covariance[name], f"held fixed at {name}: fewer than {FEW_ROWS} rows"


def fitted_kernel(covariance: Covariance, count: int) -> Kernel:
    """The first ``count`` terms, each without a variance if the sources' differ."""
    kernels = tuple(_kernel(covariance, term) for term in covariance.terms[:count])
    return kernels[0] if count == 1 else Sum(kernels)


def correlations(
    covariance: Covariance, labels: Sequence[Hashable], of_noise: bool = False
) -> pd.DataFrame:
    """Between the sources at one point and instant: of their fields, or of their noise."""
    total: Floats = np.diag(np.add(*covariance.noise())) * of_noise
    for term in covariance.terms:
        if term.is_noise == of_noise:
            loadings = covariance.loadings(term)
            total += np.diag(loadings**2) if term.is_separate else np.outer(loadings, loadings)
    sds = np.sqrt(np.where(total.diagonal() > 0, total.diagonal(), np.nan))
    return pd.DataFrame(total / np.outer(sds, sds), list(labels), list(labels))


def heading(model: Model, training: TrainingData, neighbors: int | None) -> Iterator[str]:
    """Lines that say what was fitted to what."""
    rows, labels = training.rows, training.design.sources
    sizes = np.bincount(rows.sources, minlength=len(labels))
    sources = ", ".join(f"{n:,} {s}" for s, n in zip(labels, sizes, strict=True))
    missing = len(training.index) - len(rows)
    left_out = f"; {missing:,} missing and left out" if missing else ""
    yield f"Response: {model.response} ({len(rows):,} rows: {sources}{left_out})"
    kernel = " + ".join(type(k).__name__ for k in model.kernel_in(rows.balls.space).summands)
    solver = "dense" if neighbors is None else f"NNGP, {neighbors} neighbours"
    yield f"Kernel: {kernel} in {rows.balls.space} ({solver})"
    family = None if model.family == "gaussian" else model.family
    options = {"Family": family, "Offset": model.offset, "Trials": model.trials}
    options |= {"Transform": model.transform, "Known errors": model.error, "Time": model.time}
    if given := [f"{name}: {value}" for name, value in options.items() if value is not None]:
        yield "    ".join(given) + " (in days)" * bool(training.is_dated)
    if family is not None:
        rate = overall_rate(model, rows)
        against = f"the overall rate, {rate:.5g}" if rate else "1, as for expected counts"
        yield f"Relative risks are against {against}"
    baselines = [f"{c.name}[{c.levels[0]}]" for c in training.design.covariates if c.levels]
    if baselines:
        yield "Baseline: " + ", ".join(dict.fromkeys(baselines))


def reaches(kernel: Kernel, training: TrainingData) -> Iterator[str]:
    """Lines on how far each summand's correlation reaches, and in which direction."""
    balls = training.rows.balls
    unit = length_unit(balls.crs, balls.space, balls.centers)
    for summand in kernel.summands:
        reach, values = summand.practical_range(), summand.values()
        yield f"Practical range (correlation 0.05): {reach:.5g} {unit}".rstrip()
        if (ratio := values.get("anisotropy", 1)) != 1:
            yield (
                f"Anisotropy: a ratio of {ratio:.3g}, from {reach * ratio**0.5:.5g} at a bearing "
                f"of {values['angle']:.0f}° to {reach / ratio**0.5:.5g} across it"
            )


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
    low, high = (
        abs(parameter.unconstrained(end) - parameter.unconstrained()) for end in parameter.limits
    )
    return "at its lower limit" if low < _NEAR else "at its upper limit" if high < _NEAR else ""
