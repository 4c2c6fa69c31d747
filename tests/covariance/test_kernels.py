import dataclasses
import pickle

import mpmath as mp
import numpy as np
import pytest
import shapely
from kernel_oracles import DIRECTED, SURFACES, correlations, differences, matern, scattered
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, squareform
from zoo import KERNELS, SPACES, mixed, suits

import ball_hausdorff as bh

#: The promised accuracy of the Matérn function.
MATERN = 1e-10
#: Central differences are no better.
SLOPES = 1e-7

SUM = bh.Exponential(1, 2.0) + bh.AveragedMatern(0.2, np.e, 0.5) + KERNELS[-1]


@pytest.mark.parametrize("space", SURFACES)
def test_each_kernel_follows_its_formula(rng, space):
    balls = bh.balls(mixed(rng, 600), space=space)
    d, gap = bh.pairwise(balls.centers, space=space), 2.5 * cdist(*[balls.radii[:, None]] * 2)
    chord = 114 * np.sin(d / 114) if space.angular else d
    common = {"scale": 30, "variance": 1.7, "radius_weight": 2.5}
    formulas = {
        bh.Exponential(**common): np.exp(-(d + gap) / 30),
        bh.PoweredExponential(nu=0.4, **common): np.exp(-(((d + gap) / 30) ** 0.4)),
        bh.Matern(nu=1.3, **common): matern(1.3, np.sqrt((d + gap) / 30)),
        bh.SmoothMatern(nu=2.5, **common): matern(2.5, np.hypot(chord, gap) / 30),
    }
    for kernel, correlation in formulas.items():
        assert_allclose(kernel(balls), 1.7 * correlation, rtol=1e-12)


@pytest.mark.parametrize(
    "nu", [0.01, 0.1, 0.5, 0.77, 0.949, 0.951, 1, 1 + 1e-9, 1.5, 2, 2.5, 3.5, 20, 30, 63.1, 100]
)
def test_matern_matches_mpmath_from_zero_to_underflow(rng, nu):
    lags = np.concatenate([10 ** rng.uniform(-11, 3.05, 60), rng.uniform(600, 1100, 12)])
    lags = np.append(lags, [1e-300, 1e-100, 1e-20, 2.0**-27, 1, 2, 1024])
    with mp.workdps(30):
        v = mp.mpf(nu)
        exact = [2 ** (1 - v) / mp.gamma(v) * mp.mpf(t) ** v * mp.besselk(v, t) for t in lags]
    found = bh.SmoothMatern(1, nu)([[0]], lags[:, None])[0]
    assert_allclose(found, np.array(exact, float), rtol=MATERN / 100, atol=3e-308)
    assert bh.Matern(1e-300, nu).from_distance([0, 1, 1e300]).tolist() == [1, 0, 0]


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_a_kernel_is_valid_wherever_it_is_accepted(rng, kernel, space):
    shapes = mixed(rng, 70)
    shapes[:3] = shapes[3:6]
    if not suits(kernel, space):
        with pytest.raises(ValueError, match=r"not valid in|not in"):
            kernel(shapes, space=space)
        return
    unit = bh.pairwise(shapes, space=space).mean()
    for reach in (0.01, 1, 100):
        matrix = kernel.with_practical_range(reach * unit)(shapes, space=space, sd=rng.random(70))
        assert bh.check_validity(matrix).verdict == "singular"


@pytest.mark.parametrize("space", SURFACES)
@pytest.mark.parametrize("kernel", [*KERNELS, SUM], ids=repr)
def test_every_form_of_output_agrees_exactly(rng, kernel, space, at_each_simd_level):
    shapes, sd, nugget = mixed(rng, 45), rng.random(45), rng.random(45)
    kernel = kernel.with_practical_range(100)

    def matrix(x=shapes, y=None, **options):
        return kernel(x, y, **{"sd": sd, "nugget": nugget, "space": space, **options})

    square, *others = at_each_simd_level(matrix)
    for other in [*others, square.T, matrix(workers=1), matrix(out=np.empty((45, 45)))]:
        assert_array_equal(other, square)
    assert_array_equal(matrix(dtype="f4"), square.astype("f4"))
    assert_array_equal(matrix(condensed=True), squareform(square, checks=False))
    assert_array_equal(
        kernel.diagonal(shapes, sd=sd, nugget=nugget, space=space), square.diagonal()
    )
    bare = matrix(nugget=0)
    assert_array_equal(bare + np.diag(nugget), square)
    assert_array_equal(matrix(y=shapes[7:], y_sd=sd[7:]), bare[:, 7:])
    assert_allclose(bare, np.outer(sd, sd) * matrix(sd=None, nugget=0), rtol=2e-15)


@pytest.mark.parametrize("space", SURFACES)
@pytest.mark.parametrize("kernel", DIRECTED, ids=repr)
@pytest.mark.parametrize("direction", [{}, {"anisotropy": 2.5, "angle": 70.0}], ids=len)
def test_slopes_match_differences(rng, kernel, space, direction, at_each_simd_level):
    sites, values = scattered(rng, 40, space), kernel.values() | direction
    found, *others = at_each_simd_level(lambda: correlations(kernel, sites, values, values))
    for other in others:
        assert_array_equal(other, found)
    assert_allclose(found[0], correlations(kernel, sites, values)[0], rtol=0, atol=1e-15)
    for name, slope in zip(values, found[1:], strict=True):
        assert_allclose(slope, differences(kernel, sites, values, name), rtol=0, atol=SLOPES)
        assert_allclose(correlations(kernel, sites, values, [name])[1], slope, rtol=0, atol=1e-15)


@pytest.mark.parametrize("space", SURFACES)
def test_a_sum_of_kernels_is_the_sum_of_their_matrices(rng, space):
    shapes, sd, kernel = mixed(rng, 30), rng.random(30), SUM.with_practical_range(80)
    expected = sum(term(shapes, sd=sd, space=space) for term in kernel.summands) + np.eye(30)
    options = {"sd": sd, "nugget": 1, "space": space}
    assert_allclose(kernel(shapes, **options), expected, rtol=1e-14)
    assert_allclose(kernel.diagonal(shapes, **options), expected.diagonal(), rtol=1e-14)


def test_sums_are_flat_and_checked_term_by_term():
    a, b, c = SUM.summands
    assert a + (b + c) == SUM
    assert repr(a + b) == f"{a} + {b}"
    with pytest.raises(ValueError, match="AveragedMatern averages in the plane"):
        (a + b)(np.eye(2), space=bh.Manhattan())
    with pytest.raises(ValueError, match="scale is None"):
        (a + bh.Exponential())(np.eye(2))
    with pytest.raises(TypeError, match="unsupported operand"):
        a + 1


def test_the_nugget_belongs_to_an_observation_not_a_place():
    twins = [shapely.box(-3, -4, 3, 4), shapely.LineString([(-5, 0), (5, 0)])]
    sd = np.where(bh.balls(twins).has_area, 2, 3)
    assert bh.Exponential(1)(twins, sd=sd, nugget=0.5).tolist() == [[4.5, 6], [6, 9.5]]


@pytest.mark.parametrize("kernel", [*KERNELS, SUM], ids=repr)
@pytest.mark.parametrize("level", [0.05, 0.5])
def test_the_correlation_at_the_practical_range(kernel, level):
    ranged = kernel.with_practical_range(12.0, level)
    assert ranged.practical_range(level) == pytest.approx(12, rel=1e-12)
    matrix = ranged([[0, 0], [12, 0]])
    assert matrix[0, 1] / matrix[0, 0] == pytest.approx(level, abs=1e-12)


def test_from_distance_is_the_kernel_on_bh(rng):
    balls = bh.balls(mixed(rng, 30))
    for kernel in (bh.Exponential(9, 2), bh.PoweredExponential(9, 0.3), bh.Matern(9, 4.2)):
        assert_array_equal(kernel.from_distance(bh.pairwise(balls).T), kernel(balls))
    assert bh.Exponential(2).from_distance(2) == pytest.approx(np.exp(-1), rel=1e-15)


def test_kernels_are_immutable_values():
    for kernel in [*KERNELS, SUM]:
        assert {kernel} == {pickle.loads(pickle.dumps(kernel))}
        with pytest.raises(dataclasses.FrozenInstanceError):
            kernel.scale = 2


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: bh.PoweredExponential(1, 1.01), "nu must be between 0.01 and 1"),
        (lambda: bh.Matern(1, 101), "between 0.01 and 100"),
        (lambda: bh.Matern(1, 0), "nu must be positive"),
        (lambda: bh.Exponential(np.inf), "scale must be positive and finite"),
        (lambda: bh.Exponential(1, np.nan), "variance must be"),
        (lambda: bh.Exponential(1, radius_weight=-1), "radius_weight must be"),
        (lambda: bh.Exponential()(np.eye(2)), "scale is None.*bh.fit"),
        (lambda: bh.Matern(1)(np.eye(2)), "nu is None"),
        (lambda: bh.Exponential(1, radius_weight=None)(np.eye(2)), "radius_weight is None"),
        (lambda: bh.Exponential(1)(np.eye(2), sd=[1, -1]), "sd at position 1"),
        (lambda: bh.Exponential(1)(np.eye(2), np.eye(2), sd=1), "y_sd"),
        (lambda: bh.Exponential(1)(np.eye(2), nugget=[1, 2, 3]), "each of 2 rows"),
        (lambda: bh.Exponential(1).from_distance([[0, -1]]), r"at \[0, 1\]"),
        (lambda: bh.Exponential(1, radius_weight=2).from_distance([0]), "radius_weight=1"),
        (lambda: bh.Exponential(1).practical_range(5), "between 0 and 1"),
    ],
)
def test_bad_parameters_are_named(act, message):
    with pytest.raises(ValueError, match=message):
        act()
