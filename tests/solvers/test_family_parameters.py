"""A family's parameters in the one search: their gradient, and their standard errors."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from fields import field, table
from scipy import optimize, stats

import ball_hausdorff as bh
from ball_hausdorff._base import Job
from ball_hausdorff.model import Model, Structure, observations_of, read_training
from ball_hausdorff.solvers import Likelihood, ParameterValues, solver_for

OPTIONS = [{"family": "poisson"}, {"family": "tweedie", "source": "kind"}, {"transform": "auto"}]


@pytest.mark.parametrize("neighbors", [None, 5])
@pytest.mark.parametrize(("repeats", "is_areas"), [(0, False), (12, False), (0, True)])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_gradients_match_finite_differences(rng, options, repeats, is_areas, neighbors):
    xy = rng.uniform(0, 100, (60, 2))
    xy[60 - repeats :] = xy[:repeats]
    y = rng.poisson(3 * np.exp(field(0, 20)(xy))) * rng.gamma(9, 1 / 9, 60)
    model, job = Model("y", "x", **options), Job()
    shapes = shapely.buffer(shapely.points(xy), 0.05 * xy[:, 0]) if is_areas else xy
    training = read_training(model, table(shapes, y=y, x=rng.random(60), kind=np.arange(60) % 2))
    observations, approximation = observations_of(model, training, job)
    if is_areas:
        observations = replace(observations, shifts=np.zeros(60))
    else:
        approximation = replace(approximation, support=None)
    covariance = Structure(model, training, observations, job).covariance
    solver = solver_for(observations.distinct, neighbors, covariance, job)
    likelihood = Likelihood(observations, True)
    first = likelihood.objective(solver, covariance, job)
    values = ParameterValues(covariance, first.coefficients, first.factor)
    approximation, observations = approximation.renewed(observations, solver, None, values, job)

    def objective(at):
        return approximation.objective(likelihood, solver, covariance.at(at), job, True)

    likelihood = Likelihood(observations, True)
    point = covariance.unconstrained + rng.uniform(0.1, 0.3, len(covariance.free))
    steps = 1e-4 * np.eye(len(point))
    expected = [(objective(point + h).value - objective(point - h).value) / 2e-4 for h in steps]
    # A forward difference of 1e-4 errs by half of that times the curvature. Far from the
    # peak, the information may be a fifth of that.
    found = objective(point)
    assert (abs(found.gradient - expected) < 2.5e-4 * found.information.diagonal() + 1e-4).all()


@pytest.mark.parametrize("low", [0, 3])
def test_without_a_field_the_nugget_is_that_of_the_negative_binomial(rng, low):
    """A few very low counts have huge scores, which are no measure of the information."""
    rates = rng.gamma(10, 0.1, 150)
    rates[:low] = 0.04
    y = rng.poisson(3000 * rates)
    data = table(rng.uniform(0, 100, (150, 2)), y=y)
    model = bh.fit(data, "y", family="poisson", kernel=bh.Exponential(10, 1e-8), transform="log")

    def cost(nugget):
        return -stats.nbinom.logpmf(y, 1 / nugget, 1 / (1 + nugget * y.mean())).sum()

    best = optimize.minimize_scalar(cost, bounds=(0.01, 1), method="bounded").x
    error = 1e-3 / np.sqrt(cost(best + 1e-3) - 2 * cost(best) + cost(best - 1e-3))
    found = model.estimates.loc["nugget"]
    # REML and the prior each move the estimate by about a hundredth, or a tenth of its error.
    assert found["estimate"] == pytest.approx(best, abs=0.2 * error)
    assert found["se"] == pytest.approx(error, rel=0.05)
