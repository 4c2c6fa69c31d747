from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal, norm
from zoo import KERNELS, mixed

import ball_hausdorff as bh
from ball_hausdorff._base import Job
from ball_hausdorff.geometry import read
from ball_hausdorff.model import Model, Structure, observations_of, read_training
from ball_hausdorff.solvers import Likelihood, Metric, Neighborhoods, solver_for

N = 43


@pytest.mark.parametrize("space", [bh.Euclidean(), bh.Sphere(57.0)])
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_full_conditioning_recovers_the_dense_likelihood(rng, kernel, space):
    shapes, y, kernel = mixed(rng, N), rng.normal(size=N), kernel.with_practical_range(90)
    exact = multivariate_normal(cov=kernel(shapes, nugget=0.1, space=space)).logpdf(y)
    for neighbors in (None, N - 1, 10**6):
        found = bh.log_likelihood(shapes, y, kernel, nugget=0.1, neighbors=neighbors, space=space)
        assert found == pytest.approx(exact, rel=1e-12)


def test_the_nngp_is_a_product_of_conditionals(rng):
    shapes, y, kernel = mixed(rng, 150), rng.normal(size=150), bh.Exponential(40, 2, 3)
    graph = Neighborhoods(kernel.sites(read(shapes)), Metric(3), Job()).graph(6, Job())
    matrix, total = kernel(shapes, nugget=0.2), 0
    for row, padded in zip(graph.layout, graph.neighbors, strict=True):
        near = padded[padded >= 0]
        weights = np.linalg.solve(matrix[np.ix_(near, near)], matrix[near, row])
        total += norm.logpdf(y[row], weights @ y[near], np.sqrt(2.2 - weights @ matrix[near, row]))
    assert bh.log_likelihood(shapes, y, kernel, nugget=0.2, neighbors=6) == pytest.approx(total)


class Problem:
    """A model of a random table, as a function of the positions of its free parameters."""

    def __init__(self, rng, neighbors, n=N, sources=3, crs=None, **options):
        shapes = mixed(rng, n, 15, 4)
        # One place with every source, and one with repeats from a single source.
        shapes[n - 12 :], shapes[1:3] = shapes[:12], shapes[0]
        table = gpd.GeoDataFrame(
            rng.normal(size=(n, 2)), columns=["x", "y"], geometry=shapes, crs=crs
        )
        start = rng.integers(0, 6, n) / 2
        table = table.assign(kind=np.arange(n) % sources, se=rng.random(n), day=start)
        table.loc[:2, ["kind", "day"]] = 0
        table.loc[n - 12 :, "day"] = table["day"][:12].to_numpy()
        table["period"] = pd.arrays.IntervalArray.from_arrays(start, start + rng.integers(0, 4, n))
        model = Model("y", "x", "kind", **options)
        training = read_training(model, table)
        self.observations = observations_of(model, training, Job())[0]
        covariance = Structure(model, training, self.observations, Job()).covariance
        self.start = covariance.unconstrained + rng.uniform(-0.2, 0.2, len(covariance.free))
        self.covariance = covariance.at(self.start)
        self.likelihood = Likelihood(self.observations, model.settings.is_restricted)
        self.solver = solver_for(self.observations.distinct, neighbors, self.covariance, Job())

    def objective(self, unconstrained, workers=0, derivatives=True):
        moved = self.covariance.at(unconstrained)
        return self.likelihood.objective(self.solver, moved, Job(workers), derivatives=derivatives)

    def matrix(self, unconstrained):
        """Of every row, with no pooling."""
        moved, sites, errors = (
            self.covariance.at(unconstrained),
            self.observations.sites,
            self.observations.errors,
        )
        own, shared = (values[sites.sources] for values in moved.noise())
        pools = self.observations.at_rows(np.arange(len(self.observations.distinct)))
        noise = (
            np.diag(own + (0 if errors is None else errors)) + (pools[:, None] == pools) * shared
        )
        return moved.matrix(sites, sites, Job()) + noise

    def slopes(self, function):
        steps = 1e-5 * np.eye(len(self.start))
        return np.array([function(self.start + h) - function(self.start - h) for h in steps]) / 2e-5


FREE = {"anisotropy": None, "angle": None}
PLAIN = {"by_source": ("variance", "nugget")}
MODELS = [
    {},
    {"error": "se"},
    {"time": "day"},
    {"time": "period", "error": "se"},
    {"sources": 6},
    {"kernel": bh.AveragedMatern(**FREE)},
    {"kernel": bh.AveragedMatern(nu=1.5, **FREE), "crs": 4326, "time": "day"},
    {"kernel": bh.AveragedMatern(), "crs": 4326, **PLAIN},
    {"kernel": bh.Exponential(radius_weight=None, **FREE), "time": "period"},
    {"kernel": bh.Exponential(radius_weight=None, **FREE), "crs": 4326, **PLAIN},
    {"kernel": bh.PoweredExponential(radius_weight=None), "error": "se", **PLAIN},
    {"kernel": bh.Matern(radius_weight=None, **FREE), **PLAIN},
    {"kernel": bh.SmoothMatern(radius_weight=None, **FREE), "by_source": ()},
    {"kernel": bh.BlockAverage(bh.SmoothMatern(**FREE), 3), **PLAIN},
    {"kernel": bh.Exponential() + bh.AveragedMatern(nu=0.5)},
    {"kernel": bh.Matern(nu=1) + bh.BlockAverage(bh.Exponential(), 2), **PLAIN},
]


@pytest.mark.parametrize("neighbors", [None, 5])
@pytest.mark.parametrize("options", MODELS, ids=str)
def test_gradients_match_finite_differences(rng, options, neighbors):
    problem = Problem(rng, neighbors, **options)
    expected = problem.slopes(
        lambda unconstrained: problem.objective(unconstrained, derivatives=False).value
    )
    assert_allclose(problem.objective(problem.start).gradient, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("options", MODELS, ids=str)
def test_every_covariance_is_valid_and_pooling_loses_nothing(rng, options):
    for neighbors in (None, N - 1):
        problem = Problem(rng, neighbors, **options)
        sites, x, y = (getattr(problem.observations, n) for n in ("sites", "regressors", "values"))
        for spread in (0, 3):
            moved = problem.covariance.at(
                problem.start + spread * rng.normal(size=len(problem.start))
            )
            values = np.linalg.eigvalsh(moved.matrix(sites, sites, Job()))
            assert values[0] > -1e-13 * values[-1]
        found, matrix = problem.objective(problem.start), problem.matrix(problem.start)
        spread = np.linalg.inv(x.T @ np.linalg.solve(matrix, x))
        assert_allclose(found.coefficients, spread @ x.T @ np.linalg.solve(matrix, y), rtol=1e-8)
        assert_allclose(found.factor @ found.factor.T, spread, rtol=1e-8)
        exact = multivariate_normal(x @ found.coefficients, matrix).logpdf(y)
        assert found.log_likelihood == pytest.approx(exact, rel=1e-10)


@pytest.mark.parametrize("neighbors", [None, N - 1])
def test_the_information_matches_its_definition(rng, neighbors):
    problem = Problem(rng, neighbors, sources=N // 2, kernel=bh.Matern(), by_source=())
    problem.observations = replace(problem.observations, pools=None)
    problem.likelihood = Likelihood(problem.observations, False)
    problem.solver = solver_for(problem.observations.sites, neighbors, problem.covariance, Job())
    found, inverse = problem.objective(problem.start), np.linalg.inv(problem.matrix(problem.start))
    slopes, observations = problem.slopes(problem.matrix), problem.observations
    if neighbors is None:
        effects = (
            slopes @ inverse @ (observations.values - observations.regressors @ found.coefficients)
        )
        expected = effects @ inverse @ effects.T / 2
    else:
        expected = np.einsum("aij,bji->ab", inverse @ slopes, inverse @ slopes) / 2
    assert_allclose(found.information, expected, atol=1e-7)


def test_a_thinned_likelihood_estimates_the_whole(rng):
    points = rng.uniform(0, 100, (8000, 2))
    table = gpd.GeoDataFrame(geometry=gpd.points_from_xy(*points.T))
    table["y"] = bh.simulate(points, bh.Exponential(10), seed=rng, nugget=0.2, neighbors=10)[0]
    table["rare"] = table.index == 77
    model = Model("y", "rare")
    training = read_training(model, table)
    observations = observations_of(model, training, Job())[0]
    covariance, likelihood = (
        Structure(model, training, observations, Job()).covariance,
        Likelihood(observations, True),
    )
    whole = solver_for(observations.sites, 10, covariance, Job())
    thin = whole.thinned(likelihood.leverages, Job())
    a, b = (likelihood.objective(solver, covariance, Job()) for solver in (whole, thin))
    assert thin is not whole
    assert b.value == pytest.approx(a.value, rel=0.05)
    assert_allclose(b.factor @ b.factor.T, a.factor @ a.factor.T, rtol=0.1, atol=1e-3)


def test_simd_levels_and_thread_counts_give_the_same_bits(rng, at_each_simd_level):
    problem = Problem(
        rng, 9, n=701, time="period", kernel=bh.PoweredExponential() + bh.AveragedMatern(nu=0.5)
    )
    first, *others = at_each_simd_level(lambda: problem.objective(problem.start))
    for other in [
        *others,
        problem.objective(problem.start, 1),
        problem.objective(problem.start, 5),
    ]:
        for a, b in zip(first, other, strict=True):
            assert_array_equal(a, b)


@pytest.mark.parametrize("neighbors", [None, 4])
def test_coincident_rows_need_a_nugget(rng, neighbors):
    points, kernel = rng.random((90, 2)), bh.Exponential(1, 3.3)
    points[71] = points[17]
    with pytest.raises(ValueError, match=r"positions 17, 71 coincide.*nugget"):
        bh.log_likelihood(points, np.ones(90), kernel, nugget=0, neighbors=neighbors)


def test_bad_values_are_named():
    with pytest.raises(ValueError, match="position 1 is missing"):
        bh.log_likelihood(np.eye(2), [0, np.nan], bh.Exponential(1), nugget=0)
    with pytest.raises(ValueError, match="each of 2 rows"):
        bh.log_likelihood(np.eye(2), [0], bh.Exponential(1), nugget=0)
