"""The stages of a fit: where it starts, and what is redone once the radius weight is known."""

from dataclasses import replace

from .._base import Job
from ..covariance import Sites
from ._covariance import SingularError, require_dense
from ._design import Trend
from ._estimate import Estimate, estimate, with_best_scale
from ._likelihood import Likelihood, likelihood
from ._parameters import Parameter, covariance, kernel_parameters, variance_parameters
from ._problem import Problem
from ._sizes import levelled

#: Neighbours are chosen again if the radius weight ends this many times from their own.
_REWEIGH = 2.0


def search(problem: Problem, limit: int, job: Job) -> Estimate:
    """Maximum likelihood, but with the radius weight from levelled radii if they drift."""
    kernel = problem.kernel
    if problem.neighbors is None:
        require_dense(len(problem.values), len(kernel._parameters()) + 1)
    trend = Trend.fit(problem.regressors, problem.transform, problem.values)
    balls = levelled(kernel, problem.sites.balls, job)
    start = kernel_parameters(kernel, balls)
    start += variance_parameters(problem, trend.columns[:, -1])
    at = next((i for i, p in enumerate(start) if p.kind == "radius_weight" and p.limits), None)
    if at is None or balls is problem.sites.balls:
        return _climb(problem, trend, start, limit, job)
    level = _climb(replace(problem, sites=Sites(balls)), trend, start, limit, job)
    found = _resume(problem, trend, level, limit, job, held=at)
    found.parameters[at] = level.parameters[at]
    found.standard_errors[at] = level.standard_errors[at]
    return replace(found, converged=found.converged and level.converged)


def _climb(
    problem: Problem, trend: Trend, start: list[Parameter], limit: int, job: Job
) -> Estimate:
    solver = _solver(problem, trend, start, job)
    best = with_best_scale(solver, problem.kernel, start, job)
    found = estimate(solver, trend, problem.kernel, best, limit, job)
    del solver
    first, last = _weight(problem, start), _weight(problem, found.parameters)
    if problem.neighbors is None or first / _REWEIGH <= last <= first * _REWEIGH:
        return found
    return _resume(problem, trend, found, limit, job)


def _resume(
    problem: Problem, trend: Trend, found: Estimate, limit: int, job: Job, held: int | None = None
) -> Estimate:
    """Goes on with fresh neighbours, without moving the parameter at position ``held``."""
    start = [replace(p, limits=None) if i == held else p for i, p in enumerate(found.parameters)]
    try:
        solver = _solver(problem, trend, start, job)
        again = estimate(solver, trend, problem.kernel, start, limit - found.iterations, job)
    except SingularError:
        # The first search had ended at the edge of what can be computed.
        return replace(found, converged=False)
    return replace(again, iterations=found.iterations + again.iterations)


def _solver(problem: Problem, trend: Trend, parameters: list[Parameter], job: Job) -> Likelihood:
    weight = _weight(problem, parameters)
    return likelihood(problem.sites, problem.sources, trend.columns, problem.neighbors, weight, job)


def _weight(problem: Problem, parameters: list[Parameter]) -> float:
    return covariance(problem.kernel, parameters).kernel._required("radius_weight")
