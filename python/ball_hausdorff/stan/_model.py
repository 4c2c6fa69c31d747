"""A table and the options of a Bayesian model, checked and turned into Stan's data."""

from collections.abc import Hashable
from dataclasses import asdict, dataclass, replace
from importlib import resources
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from .._base import Flags, Floats, Job, describe_rows
from ..covariance import Exponential, PoweredExponential
from ..model import _columns
from ..model._likelihood import likelihood
from ..model._parameters import (
    Parameter,
    covariance,
    kernel_parameters,
    typical_distance,
    variance_parameters,
)
from ..model._problem import Problem, prepare
from ..model._sizes import levelled
from ._layout import layout
from ._priors import Priors

#: The most rows that ``neighbors="auto"`` keeps exact, and its choice above that. A sampler
#: takes thousands of times more gradients than ``fit``, so both are smaller than there.
DENSE_ROWS, AUTO_NEIGHBORS = 100, 15
#: Stan's integers have 32 bits.
_MAX_COUNT = 2**31 - 1


@dataclass(frozen=True)
class Model:
    """What the draws mean."""

    problem: Problem
    #: The covariance parameters. Only the values of those held fixed count.
    parameters: list[Parameter]
    is_poisson: bool
    is_latent: bool
    #: The column of expected counts.
    offset: Hashable | None

    @property
    def z_holds_noise(self) -> bool:
        """Whether the NNGP is of the field plus its noise, which no two rows share."""
        return self.problem.nugget != 0 if self.is_poisson else not self.is_latent


def program() -> str:
    """The text of the Stan program."""
    return resources.files(__package__).joinpath("model.stan").read_text(encoding="utf-8")


def build(
    data: gpd.GeoDataFrame,
    response: Hashable,
    family: str,
    offset: Hashable | None,
    latent: bool | None,
    priors: Priors | None,
    job: Job,
    **options: Any,
) -> tuple[Model, dict[str, Any]]:
    """The model and its Stan data. ``options`` are those of ``prepare``."""
    if family not in ("gaussian", "poisson"):
        raise ValueError(f"family must be 'gaussian' or 'poisson', not {family!r}")
    if not isinstance(priors := Priors() if priors is None else priors, Priors):
        raise TypeError(f"priors must be a bh.stan.Priors(...), not {priors!r}")
    is_poisson = family == "poisson"
    is_latent = is_poisson if latent is None else bool(latent)
    if offset is not None and not is_poisson:
        raise ValueError("an offset is for counts; pass family='poisson', or leave it out")
    if is_poisson and not is_latent:
        raise ValueError("the field cannot be integrated out of counts; leave out latent=False")
    problem = _problem(data, response, options)
    if is_latent and not is_poisson and problem.nugget == 0:
        raise ValueError("with nugget=0 the response is the field itself; leave out latent=True")

    n, balls = len(problem.values), problem.sites.balls
    observed = _counts(data, problem, offset) if is_poisson else _readings(problem)
    parameters = kernel_parameters(problem.kernel, levelled(problem.kernel, balls, job))
    parameters += variance_parameters(problem, np.full(n, observed.unit))
    model = Model(problem, parameters, is_poisson, is_latent, offset)
    start = covariance(problem.kernel, parameters)
    weight = start.kernel._required("radius_weight")
    length = typical_distance(balls) or 1.0
    sites = layout(problem, not model.z_holds_noise, weight, length, job)
    if problem.nugget == 0 and not is_poisson:
        # Raises the error of `fit` if rows coincide.
        rows = problem.sites, problem.sources, problem.values[:, None], problem.neighbors
        likelihood(*rows, weight, job).score(start, None, job)
    return model, {
        "is_poisson": int(is_poisson),
        "is_latent": int(is_latent),
        "z_holds_noise": int(model.z_holds_noise),
        "N": n,
        "S": len(problem.design.sources),
        "source": problem.sources + 1,
        "length_unit": length,
        "response_unit": observed.unit,
        **{"y": [], "counts": [], "expected": [], **observed.data},
        **_regression(problem, observed, priors),
        **_covariance(model, length, observed.unit, priors),
        **sites,
    }


def expected_counts(table: Any, offset: Hashable | None, rows: int) -> Floats:
    """The offset of each row, which is 1 without a column."""
    if offset is None:
        return np.ones(rows)
    column = _columns.column(table, offset, "offset")
    values = _columns.numbers(column, "offset")
    remedy = "give the expected count or the population, not its logarithm, or drop those rows"
    _refuse(values <= 0, column, "offset", "is not positive", remedy)
    return values


@dataclass(frozen=True)
class _Observed:
    """The standardised response. On the user's scale, eta is ``centre + unit * eta``."""

    centre: float
    unit: float
    data: dict[str, Any]


def _problem(data: gpd.GeoDataFrame, response: Hashable, options: dict[str, Any]) -> Problem:
    problem = prepare(data, response, **options)
    if type(problem.kernel) not in (Exponential, PoweredExponential):
        raise ValueError(
            f"the Stan model has no {type(problem.kernel).__name__} kernel; use Exponential "
            "or PoweredExponential, or estimate this one with bh.fit"
        )
    if options["neighbors"] != "auto":
        return problem
    return replace(problem, neighbors=None if len(data) <= DENSE_ROWS else AUTO_NEIGHBORS)


def _readings(problem: Problem) -> _Observed:
    centre, unit = float(problem.values.mean()), float(problem.values.std())
    return _Observed(centre, unit, {"y": (problem.values - centre) / unit})


def _counts(data: gpd.GeoDataFrame, problem: Problem, offset: Hashable | None) -> _Observed:
    counts, column = problem.values, data[problem.response]
    _refuse(counts < 0, column, "count", "is negative", "correct or drop those rows")
    remedy = "give the number of cases, with the population or the expected count as offset="
    _refuse(counts % 1 != 0, column, "count", "is fractional", remedy)
    remedy = "model its logarithm with family='gaussian'"
    _refuse(counts > _MAX_COUNT, column, "count", f"is above Stan's {_MAX_COUNT:,}", remedy)
    expected = expected_counts(data, offset, len(counts))
    rate = counts.sum() / expected.sum()
    return _Observed(
        float(np.log(rate)), 1.0, {"counts": counts.astype(np.int64), "expected": expected * rate}
    )


def _refuse(bad: Flags, column: pd.Series, role: str, cause: str, remedy: str) -> None:
    if len(rows := np.flatnonzero(bad)):
        raise ValueError(
            f"the {role} {column.name!r} {cause} at {describe_rows(rows, column.index)}, "
            f"such as {column.iloc[rows[:1]].tolist()[0]!r}; {remedy}"
        )


def _regression(problem: Problem, observed: _Observed, priors: Priors) -> dict[str, Any]:
    regressors = problem.regressors
    is_intercept = np.arange(regressors.shape[1]) < problem.design.intercepts
    means = np.where(is_intercept, 0, regressors.mean(axis=0))
    sds = np.where(is_intercept, 1, regressors.std(axis=0))
    return {
        "P": len(means),
        "X": (regressors - means) / sds,
        "prior_beta": np.where(is_intercept[:, None], priors.intercept, priors.coefficients),
        "coefficient_shift": observed.centre * is_intercept,
        "coefficient_map": observed.unit * (np.eye(len(sds)) - np.outer(is_intercept, means)) / sds,
    }


def _covariance(model: Model, length: float, unit: float, priors: Priors) -> dict[str, Any]:
    data: dict[str, Any] = {
        f"prior_{name}": np.array(value)
        for name, value in asdict(priors).items()
        if name not in ("intercept", "coefficients")
    }
    units = {"scale": length, "nu": 1, "radius_weight": 1, "variance": unit**2, "nugget": unit**2}
    for kind, size in units.items():
        found = [p for p in model.parameters if p.kind == kind]
        # The program pairs variances with nuggets in order, so the most rows go first.
        found.sort(key=lambda p: -np.isin(model.problem.sources, p.sources).sum())
        held = [p.value / size for p in found if p.limits is None]
        data[f"n_{kind}"] = len(found) - len(held)
        data[f"fixed_{kind}"] = held[0] if held else 1.0
        if kind in ("variance", "nugget"):
            owners = {source: i + 1 for i, p in enumerate(found) for source in p.sources}
            data[f"{kind}_of"] = [owners[source] for source in sorted(owners)]
    return data
