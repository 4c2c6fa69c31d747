import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal, norm
from zoo import KERNELS, mixed

import ball_hausdorff as bh
from ball_hausdorff._base import Job
from ball_hausdorff.geometry import read
from ball_hausdorff.model._covariance import Covariance
from ball_hausdorff.model._likelihood import likelihood, neighbor_graph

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
    graph = neighbor_graph(kernel._sites(read(shapes)), np.zeros(150, np.int32), 6, 3, Job())
    matrix, total = kernel(shapes, nugget=0.2), 0
    for row, padded in enumerate(graph.neighbors):
        near = padded[padded >= 0]
        weights = np.linalg.solve(matrix[np.ix_(near, near)], matrix[near, row])
        total += norm.logpdf(y[row], weights @ y[near], np.sqrt(2.2 - weights @ matrix[near, row]))
    assert bh.log_likelihood(shapes, y, kernel, nugget=0.2, neighbors=6) == pytest.approx(total)


class Model:
    """Three sources and two regressors, as a function of the logarithms of all parameters."""

    def __init__(self, rng, kernel, neighbors, n=N):
        self.shapes, self.kernel = mixed(rng, n), kernel.with_practical_range(90)
        self.shapes[0] = self.shapes[1]
        self.sources, self.columns = rng.integers(0, 3, n, np.int32), rng.normal(size=(n, 3))
        given = self.kernel._parameters()
        self.names = [name for name in ("scale", "nu", "radius_weight") if name in given]
        self.wanted = ("nu" in given, "radius_weight" in given)
        self.start = np.log([*(given[name] for name in self.names), 1, 2, 3, 0.1, 0.2, 0.3])
        # Leave room for a difference below the largest ν.
        self.start[1] -= 1e-3 * (given.get("nu") == 100)
        sites = kernel._sites(read(self.shapes))
        self.solver = likelihood(sites, self.sources, self.columns, neighbors, 1.0, Job())

    def covariance(self, logs):
        values = np.exp(logs)
        kernel = self.kernel._with(variance=None, **dict(zip(self.names, values, strict=False)))
        return Covariance(kernel, values[-6:-3], values[-3:])

    def score(self, logs, workers=0):
        return self.solver.score(self.covariance(logs), self.wanted, Job(workers))

    def matrix(self, logs):
        c = self.covariance(logs)
        sd, nugget = np.sqrt(c.variances)[self.sources], c.nuggets[self.sources]
        return c.kernel(self.shapes, sd=sd, nugget=nugget)

    def slopes(self, function):
        steps = 1e-5 * np.eye(len(self.start))
        return np.array([function(self.start + h) - function(self.start - h) for h in steps]) / 2e-5


@pytest.mark.parametrize("neighbors", [None, 5])
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_gradients_match_finite_differences(rng, kernel, neighbors):
    model = Model(rng, kernel, neighbors)
    expected = model.slopes(lambda logs: model.score(logs).log_likelihood)
    assert_allclose(model.score(model.start).gradient, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("neighbors", [None, N - 1])
def test_coefficients_and_information_match_their_definitions(rng, neighbors):
    model = Model(rng, bh.Matern(1, 1.3), neighbors)
    found, inverse = model.score(model.start), np.linalg.inv(model.matrix(model.start))
    x, y = model.columns[:, :2], model.columns[:, 2]
    spread = np.linalg.inv(x.T @ inverse @ x)
    assert_allclose(found.coefficients, spread @ x.T @ inverse @ y)
    assert_allclose(found.coefficient_factor @ found.coefficient_factor.T, spread)
    slopes = model.slopes(model.matrix)
    if neighbors is None:
        effects = slopes @ inverse @ (y - x @ found.coefficients)
        expected = effects @ inverse @ effects.T / 2
    else:
        expected = np.einsum("aij,bji->ab", inverse @ slopes, inverse @ slopes) / 2
    assert_allclose(found.information, expected, atol=1e-7)


def test_simd_levels_and_thread_counts_give_the_same_bits(rng, at_each_simd_level):
    model = Model(rng, bh.PoweredExponential(1, 0.6), 9, n=1501)
    first, *others = at_each_simd_level(lambda: model.score(model.start))
    for other in [*others, model.score(model.start, 1), model.score(model.start, 5)]:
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
