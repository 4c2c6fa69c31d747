"""Maximum likelihood over a list of parameters."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from .._base import Floats, Job
from ..covariance import Kernel
from ._design import Trend
from ._likelihood import Likelihood, Score
from ._optimise import maximise
from ._parameters import Parameter, covariance

#: Starting scales to try, as fractions of the first. The likelihood is flat far from its peak.
_SHORTER = (1, 1 / 5, 1 / 25)


class ConvergenceWarning(UserWarning):
    """A fit or a sampler stopped before its results could be trusted."""


@dataclass(frozen=True)
class Estimate:
    """The end of a search."""

    parameters: list[Parameter]
    #: One for each parameter, and NaN for those held fixed.
    standard_errors: Floats
    coefficients: Floats
    #: F, where F·Fᵀ is the covariance of the coefficients.
    coefficient_factor: Floats
    log_likelihood: float
    iterations: int
    converged: bool

    def warn_unless_converged(self) -> None:
        """Call it from the public function, so that the warning points at the user's line."""
        if not self.converged:
            warnings.warn(
                f"the fit did not converge in {self.iterations} iterations; raise "
                "max_iterations, or hold a parameter fixed",
                ConvergenceWarning,
                stacklevel=3,
            )


def with_best_scale(
    solver: Likelihood, kernel: Kernel, parameters: list[Parameter], job: Job
) -> list[Parameter]:
    """``parameters`` with the likeliest of a few scales, if that is free."""
    scale, *rest = parameters
    if scale.limits is None:
        return parameters

    def likelihood(candidate: list[Parameter]) -> float:
        try:
            return solver.score(covariance(kernel, candidate), None, job).log_likelihood
        except linalg.LinAlgError:
            return -np.inf

    return max(([replace(scale, value=scale.value * f), *rest] for f in _SHORTER), key=likelihood)


def estimate(
    solver: Likelihood,
    trend: Trend,
    kernel: Kernel,
    parameters: Sequence[Parameter],
    max_iterations: int,
    job: Job,
) -> Estimate:
    """Searches from the parameters' values. Progress counts passes over the data."""
    free = [i for i, p in enumerate(parameters) if p.limits is not None]
    kinds = {parameters[i].kind for i in free}
    wanted = ("nu" in kinds, "radius_weight" in kinds)
    sources = range(len(covariance(kernel, parameters).variances))
    slots: list[tuple[str, int | None]] = [("scale", None)]
    slots += [(kind, None) for kind in ("nu", "radius_weight") if kind in kinds]
    slots += [(kind, source) for kind in ("variance", "nugget") for source in sources]
    # Which of the score's derivatives add up to each free parameter's.
    sums = np.zeros((len(free), len(slots)))
    for row, i in enumerate(free):
        for source in parameters[i].sources or [None]:
            sums[row, slots.index((parameters[i].kind, source))] = 1
    limits = np.array([parameters[i].limits for i in free]).reshape(-1, 2).T

    def at(logs: Floats) -> list[Parameter]:
        values = dict(zip(free, np.clip(np.exp(logs), *limits).tolist(), strict=True))
        return [replace(p, value=values.get(i, p.value)) for i, p in enumerate(parameters)]

    def evaluate(logs: Floats) -> Score:
        score = solver.score(covariance(kernel, at(logs)), wanted, job)
        job.advance(1)
        information = sums @ score.information @ sums.T
        return score._replace(gradient=sums @ score.gradient, information=information)

    start = np.log([parameters[i].value for i in free])
    best = maximise(evaluate, start, np.log(limits[0]), np.log(limits[1]), max_iterations)
    errors = np.full(len(parameters), np.nan)
    errors[free] = np.exp(best.point) * _standard_errors(best.score.information)
    return Estimate(
        at(best.point),
        errors,
        trend.coefficients + trend.transform @ best.score.coefficients,
        trend.transform @ best.score.coefficient_factor,
        best.score.log_likelihood,
        best.iterations,
        best.converged,
    )


def _standard_errors(information: Floats) -> Floats:
    """Huge, never small, for parameters that only matter in combination."""
    units = np.sqrt(np.maximum(information.diagonal(), np.finfo(float).tiny))
    values, vectors = np.linalg.eigh(information / units / units[:, None])
    errors: Floats = np.sqrt(vectors**2 @ (1 / np.maximum(values, 1e-15))) / units
    return errors
