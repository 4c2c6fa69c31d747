"""Terms over sources and over weighted sets, whole and within small neighbourhoods."""

from dataclasses import replace

import numpy as np
import pytest
from kernel_oracles import SURFACES, averaged, correlations, differences, scattered
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree

import ball_hausdorff as bh
from ball_hausdorff import _core
from ball_hausdorff._base import Job
from ball_hausdorff.covariance import SHAPE, Coincident, Covariance, Parameter, Term

KERNEL = bh.AveragedMatern(9, 0.5)
#: Each pair of balls is rounded to 2⁻⁵², and a pair of rows has thousands.
SETS = 1e-13

VALUES = {"nu": 0.5, "far": 9.0, "near": 2.0, "shared": 4.0, "own": 0.25, "repeat": 0.09}
#: A shared field with a signed loading, the second source's own, and noise that repeats share.
COVARIANCE = Covariance(
    {name: Parameter(value) for name, value in VALUES.items()}
    | {"sign": Parameter(-0.7, transform="linear")},
    (
        Term(KERNEL, {"scale": "far", "nu": "nu"}, (("shared",), ("shared", "sign"))),
        Term(KERNEL, {"scale": "near", "nu": "nu"}, (None, ("own",))),
        Term(Coincident(), {}, (("repeat",), ("repeat",)), is_separate=True),
    ),
    ("repeat", "repeat"),
    (None, None),
)


def brute_force(kernel, sites):
    parts = sites.parts(SHAPE)
    means = parts.means.toarray()
    return means @ averaged(kernel, parts.centers, parts.radii, sites.space) @ means.T


def whole(sites):
    """`COVARIANCE`, written out."""
    shared, own = np.array([[2, -1.4], [0, 0.5]])[:, sites.sources]
    rows = np.column_stack([sites.balls.centers, sites.balls.radii, sites.sources])
    return (
        np.outer(shared, shared) * brute_force(KERNEL, sites)
        + np.outer(own, own) * brute_force(KERNEL.replace(scale=2), sites)
        + 0.09 * (rows[:, None] == rows).all(axis=2)
    )


@pytest.mark.parametrize("space", SURFACES)
def test_weighted_sets_match_brute_force(rng, space, at_each_simd_level):
    # The longest set crosses the end of a run.
    sites = scattered(rng, 12, space, np.array([1, 2, 3, 1, 530, 15, 16, 17, 1, 1, 33, 5]))
    values = KERNEL.values()
    found, *others = at_each_simd_level(lambda: correlations(KERNEL, sites, values, ["scale"]))
    assert_allclose(found[0], brute_force(KERNEL, sites), rtol=0, atol=SETS)
    assert_allclose(found[1], differences(KERNEL, sites, values, "scale"), rtol=0, atol=1e-7)
    backwards = correlations(KERNEL, sites[::-1], values, ["scale"])[:, ::-1, ::-1]
    for other in [*others, backwards]:
        assert_array_equal(other, found)


def test_a_separate_term_is_zero_between_sources(rng):
    sites = scattered(rng, 30, SURFACES[0], rng.integers(1, 4, 30), 3, rng.random((30, 2)))
    values = KERNEL.values() | {"time_scale": 2.0}
    expected = correlations(KERNEL, sites, values, values) * np.equal.outer(*[sites.sources] * 2)
    assert_array_equal(correlations(KERNEL, sites, values, values, is_separate=True), expected)


def test_the_table_is_within_its_stated_error(rng, at_each_simd_level):
    sites = scattered(rng, 40, SURFACES[0], rng.integers(1, 4, 40), 2)
    tabulated = replace(COVARIANCE, is_tabulated=True)
    found, *others = at_each_simd_level(lambda: tabulated.matrix(sites, sites, Job()))
    assert 0 < np.abs(found - whole(sites)).max() < 1e-10 * VALUES["shared"]
    for other in others:
        assert_array_equal(other, found)


@pytest.mark.parametrize("space", SURFACES)
def test_a_covariance_is_the_sum_of_its_terms(rng, space):
    sites = scattered(rng, 30, space, rng.integers(1, 4, 30), 2)[rng.integers(30, size=40)]
    x, y, expected = sites[:15], sites[15:], whole(sites)
    assert_allclose(COVARIANCE.matrix(sites, sites, Job()), expected, rtol=0, atol=SETS)
    assert_allclose(COVARIANCE.matrix(x, y, Job()), expected[:15, 15:], rtol=0, atol=SETS)
    assert_allclose(COVARIANCE.variances(sites, Job()), expected.diagonal(), rtol=0, atol=SETS)
    latent = COVARIANCE.variances(replace(sites, is_latent=True), Job())
    assert_allclose(latent, expected.diagonal() - 0.09, rtol=0, atol=SETS)


@pytest.mark.parametrize("space", SURFACES)
@pytest.mark.parametrize("most", [1, 3])
def test_a_difference_of_rows_has_the_variance_of_its_contrast(rng, space, most):
    sites = scattered(rng, 30, space, rng.integers(1, most + 1, 30), 1)
    covariance = Covariance.of(KERNEL, 0.0)
    matrix = covariance.matrix(sites, sites, Job())
    a, b = rng.integers(30, size=(2, 50))
    found = covariance.variances(sites.differences(a, b), Job())
    assert_allclose(found, matrix[a, a] + matrix[b, b] - 2 * matrix[a, b], rtol=0, atol=4 * SETS)


@pytest.mark.parametrize("space", SURFACES)
@pytest.mark.parametrize(("most", "count"), [(1, 13), (1, 30), (18, 14), (2, 199)])
def test_neighbourhoods_match_dense_solves_in_any_order(rng, space, most, count):
    n, m = 400, 24 if count > 100 else 100
    counts = np.where(rng.random(n + m) < 0.03, rng.integers(1, most + 1, n + m), 1)
    both = scattered(rng, n + m, space, counts, 2)
    expected = whole(both)
    field = COVARIANCE.field(both, np.full(n + m, 0.1), [both])
    centers = both.parts(SHAPE).merged(space).centers
    neighbors = KDTree(centers[:n]).query(centers[n:], count)[1].astype(np.int32)
    neighbors[::5, -3:] = -1

    def krige(rows):
        graph = (n + rows).astype(np.int32), neighbors[rows]
        weights, variances = _core.conditionals(field, graph, Job())
        found = np.column_stack([weights.reshape(m, -1), variances])
        return found[np.argsort(rows)]

    # Targets in spatial order share most of their pairs, and shuffled ones share few.
    found = krige(KDTree(centers[n:], leafsize=1).indices)
    assert_array_equal(krige(rng.permutation(m)), found)
    for i, own in enumerate(neighbors):
        rows = own[own >= 0]
        cross = expected[n + i, rows]
        weights = np.linalg.solve(expected[np.ix_(rows, rows)] + 0.1 * np.eye(len(rows)), cross)
        variance = expected[n + i, n + i] - weights @ cross
        assert_allclose(found[i], [*weights, *[0] * (count - len(rows)), variance], 0, 1e-11)
