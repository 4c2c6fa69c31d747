"""The likelihood of a network of stations, against the dense one."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from networks import covariance, network, table
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import ball_hausdorff as bh
from ball_hausdorff._base import Job
from ball_hausdorff.model import Model, Structure, observations_of, read_training
from ball_hausdorff.solvers import Likelihood, _levels, solver_for

JOB = Job(1)
MODELS = [{}, {"error": "se"}, {"source": "kind"}, {"kernel": bh.Matern(nu=1.5)}]


def problem(rng, neighbors, **options):
    """Stations with gaps and a few repeats, a covariate of each station and one of each reading."""
    data = network(9, 12).sample(90, replace=True, random_state=0).reset_index(drop=True)
    data = data.assign(x=rng.normal(size=90), height=data["station"] ** 2, se=rng.random(90))
    data["kind"] = (data["station"] + (data["day"] > 7) * (data["station"] == 0)) % 2
    if options.get("source"):
        data.geometry = data.geometry.where(data["kind"] == 0, data.buffer(20))
    model = Model("y", ["x", "height"], time="day", **options)
    training = read_training(model, data)
    observations = observations_of(model, training, JOB)[0]
    start = Structure(model, training, observations, JOB).covariance
    moved = start.at(start.unconstrained + rng.uniform(-0.3, 0.3, len(start.free)))
    solver = solver_for(observations.distinct, neighbors, moved, JOB)
    assert isinstance(solver, _levels.Levelled)
    return Likelihood(observations, model.settings.is_restricted), solver, moved


@pytest.mark.parametrize("options", MODELS, ids=str)
def test_full_conditioning_recovers_the_dense_objective(rng, options):
    likelihood, solver, moved = problem(rng, 89, **options)
    found = likelihood.objective(solver, moved, JOB)
    exact = likelihood.objective(solver_for(solver.sites, None, moved, JOB), moved, JOB)
    for name in ("value", "coefficients", "factor", "gradient"):
        assert_allclose(getattr(found, name), getattr(exact, name), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("options", MODELS, ids=str)
def test_gradients_match_finite_differences(rng, options):
    likelihood, solver, moved = problem(rng, 5, **options)

    def value(step):
        return likelihood.objective(solver, moved.at(moved.unconstrained + step), JOB).value

    expected = [(value(h) - value(-h)) / 2e-5 for h in 1e-5 * np.eye(len(moved.free))]
    assert_allclose(likelihood.objective(solver, moved, JOB).gradient, expected, 1e-5, 1e-5)


def test_a_thinned_solver_agrees_where_its_levels_were_estimated(rng):
    likelihood, solver, moved = problem(rng, 5)
    whole = likelihood.objective(solver, moved, JOB)
    every_row = replace(solver, vecchia=solver.whole.reweighted(solver.sites))
    assert likelihood.objective(every_row, moved, JOB).value == pytest.approx(whole.value)


def test_days_are_not_fresh_evidence_about_the_levels():
    data = network(20, 60).assign(height=lambda own: np.sin(own["station"]))
    kernel = bh.AveragedMatern(nu=0.5)
    model = bh.fit(data, "y", covariates="height", time="day", kernel=kernel)
    p = model.params
    matrix = covariance(p, data, data) + p["nugget"] * np.eye(len(data))
    design = np.column_stack([np.ones(len(data)), data["height"]])
    exact = multivariate_normal(design @ p[:2], matrix).logpdf(data["y"])
    # Neighbours lose about a hundredth for each row.
    assert model.log_likelihood == pytest.approx(exact, abs=0.01 * len(data))
    factor = model._fitted.solution.estimate.factor
    expected = np.linalg.inv(design.T @ np.linalg.solve(matrix, design))
    assert_allclose((factor**2).sum(axis=1), expected.diagonal(), rtol=0.1)
    # Twenty levels cannot show their variance more closely than independent values would.
    variance, error = model.estimates.loc["lasting_nugget", ["estimate", "se"]]
    assert error > 0.9 * variance * np.sqrt(2 / 20)


def test_a_stations_offset_is_in_a_point_and_averages_away_over_an_area(rng):
    model = bh.fit(network(40, 30), "y", time="day")
    xy = rng.uniform(0, 100, (20, 2))
    points = table(xy, day=15.0)
    specks = points.set_geometry(shapely.buffer(points.geometry.array, 1e-6))
    found = [model.predict(own, target="latent") for own in (points, specks)]
    assert_allclose(found[0]["mean"], found[1]["mean"], atol=0.01)
    # The true offsets have a variance of 1, which 40 stations show to within a fifth.
    assert_allclose(found[0]["sd"] ** 2 - found[1]["sd"] ** 2, 1, atol=0.5)


@pytest.mark.parametrize("radius", [0, 9], ids=["points", "areas"])
def test_with_every_neighbour_counts_have_the_estimates_of_the_dense_solver(rng, radius):
    data = network(8, 12)
    data["y"] = rng.poisson(3 * np.exp(0.3 * data["y"]))
    if radius:
        data.geometry = data.buffer(radius)
    options = {"family": "poisson", "time": "day", "kernel": bh.AveragedMatern(nu=0.5)}
    found, exact = (bh.fit(data, "y", neighbors=count, **options) for count in (95, None))
    assert found.converged
    gaps = (found.params - exact.params) / exact.estimates["se"]
    # Each search ends within a twentieth of a standard error of its peak.
    assert gaps.abs().max() < 0.1
