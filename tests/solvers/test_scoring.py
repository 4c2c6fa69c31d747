"""The search follows the ridges that sums of variances make."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

from ball_hausdorff.solvers import Objective
from ball_hausdorff.solvers._scoring import maximise
from ball_hausdorff.solvers._step import LocalModel

#: Two fields, each with a log variance and a log scale.
MULTIPLIERS = np.array([0, 0, 2, 2])
START, LIMITS = np.array([2.0, 4, 1, 0]), np.outer([-20, 20], np.ones(4))


def spectrum(unconstrained, frequencies):
    """Of two exponential fields on a line, with its derivatives."""
    variances, scales = np.exp(unconstrained[::2, None]), np.exp(unconstrained[1::2, None])
    bends = (scales * frequencies) ** 2
    parts = variances * scales / (1 + bends)
    return parts.sum(axis=0), np.hstack([parts, parts * (1 - bends) / (1 + bends)]).reshape(4, -1)


def whittle(rng):
    frequencies = np.arange(1, 20_000) / 2000
    powers = spectrum(np.log([1, 20, 0.1, 3]), frequencies)[0]
    powers *= 1 if rng is None else rng.chisquare(1, 19_999)

    def objective(unconstrained):
        total, slopes = spectrum(unconstrained, frequencies)
        value = -(np.log(total) + powers / total).sum() / 2 - unconstrained @ unconstrained / 8
        gradient = slopes @ ((powers / total - 1) / total) / 2 - unconstrained / 4
        information = slopes / total**2 @ slopes.T / 2 + np.eye(4) / 4
        none, precisions = np.empty(0), np.full(4, 0.25)
        return Objective(
            value,
            value,
            none,
            none,
            gradient,
            information,
            unconstrained,
            unconstrained,
            precisions,
        )

    return objective


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_scipys_peak_in_a_few_steps(seed):
    objective = whittle(np.random.default_rng(seed))
    found = maximise(objective, objective(START), LIMITS, MULTIPLIERS, 1e-4, 25)
    best = optimize.minimize(
        lambda p: (-objective(p).value, -objective(p).gradient),
        found.objective.unconstrained + 0.1,
        jac=True,
        tol=1e-9,
    )
    assert found.converged
    assert_allclose(found.objective.value, -best.fun, rtol=0, atol=1e-3)


def test_one_step_nearly_finds_the_variances_where_the_scales_are_known():
    """The covariance is linear in them, and the powers here are exactly its own."""
    truth, objective, box = np.log([1, 20, 0.1, 3]), whittle(None), np.array([3, 1e-9, 3, 1e-9])
    start = objective(truth - np.array([2, 0, 1, 0]))
    step, _ = LocalModel(start, (), MULTIPLIERS).best_step(-box, box, 0)
    gained, possible = (
        objective(p).value - start.value for p in (start.unconstrained + step, truth)
    )
    assert gained > 0.999 * possible
