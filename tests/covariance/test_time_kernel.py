from dataclasses import replace

import mpmath as mp
import numpy as np
import pytest
from kernel_oracles import DIRECTED, SURFACES, correlations, differences, scattered
from numpy.testing import assert_allclose
from scipy import integrate

import ball_hausdorff as bh
from ball_hausdorff.covariance import Parts, Sites

MEAN = bh.AveragedMatern(1, 0.5)
#: Middles and half lengths: instants, and periods that touch, nest, overlap and coincide.
PERIODS = np.array([[0, 0], [1, 0], [0, 1], [0, 1], [2, 1], [0.5, 0.5], [1, 0.7], [0, 4], [9, 2]])


def at_one_point(times):
    n = len(times)
    balls = Parts(np.zeros((n, 2)), np.zeros(n))
    return Sites(bh.Euclidean(), balls, np.zeros(n, np.int32), times=times)


def mean(f, middle, half, kinks):
    if not half:
        return f(middle)
    inside = [t for t in kinks if abs(t - middle) < half] or None
    return integrate.quad(f, middle - half, middle + half, points=inside)[0] / (2 * half)


@pytest.mark.parametrize("space", SURFACES)
@pytest.mark.parametrize("kernel", DIRECTED, ids=repr)
def test_instants_multiply_the_correlation_in_space(rng, kernel, space):
    times = rng.uniform(0, 9, (20, 2)) * [1, 0]
    sites, values = scattered(rng, 20, space, times=times), kernel.values()
    factors = np.exp(-np.abs(times[:, :1] - times[:, 0]) / 3)
    found = correlations(kernel, sites, values | {"time_scale": 3.0}, values)
    assert_allclose(found, factors * correlations(kernel, sites, values, values), rtol=1e-14)


def test_a_set_indexed_kernel_takes_the_hausdorff_distance_of_periods():
    ends = PERIODS[:, :1] + PERIODS[:, 1:] * [-1, 1]
    expected = np.exp(-np.abs(ends[:, None] - ends).max(axis=2) / 2)
    found = correlations(bh.Exponential(1), at_one_point(PERIODS), {"time_scale": 2.0})
    assert_allclose(found[0], expected, rtol=1e-14)


def test_an_averaged_kernel_takes_the_mean_over_periods():
    def entry(s, a, t, b):
        def inner(u):
            return mean(lambda v: np.exp(-abs(u - v) / 2), t, b, [u])

        return mean(inner, s, a, [t - b, t + b])

    expected = [[entry(*one, *other) for other in PERIODS] for one in PERIODS]
    found = correlations(MEAN, at_one_point(PERIODS), {"time_scale": 2.0})
    assert_allclose(found[0], expected, rtol=1e-10)


@pytest.mark.parametrize("scale", [1e-3, 1.0, 1e3, 1e7, 1e12])
@mp.workdps(80)
def test_means_hold_for_periods_of_any_length(rng, scale):
    times = np.column_stack([rng.uniform(0, 2, 14), 10 ** rng.uniform(-1, 0.5, 14)])
    # Brief periods across the ends of others.
    times[:4] = np.column_stack([times[4:8].sum(axis=1), 10 ** rng.uniform(-9, -3, 4)])

    def entry(s, a, t, b):
        corners = [(abs(s - t + i * a + j * b), i * j) for i in (-1, 1) for j in (-1, 1)]
        return sum(sign * (x + mp.exp(-x)) for x, sign in corners) / (4 * a * b)

    exact = [[mp.mpf(value) / scale for value in row] for row in times.tolist()]
    expected = np.array([[entry(*one, *other) for other in exact] for one in exact], float)
    found = correlations(MEAN, at_one_point(times), {"time_scale": scale})[0]
    # The gap between two ends is rounded before it is divided by the scale.
    assert_allclose(found, expected, rtol=0, atol=1e-14 * max(1, 1 / scale))


@pytest.mark.parametrize("kernel", [MEAN.replace(scale=9), bh.Exponential(9)], ids=repr)
@pytest.mark.parametrize("scale", [0.05, 2.0, 500.0])
def test_time_has_its_slopes_and_stays_valid(rng, kernel, scale):
    sites = scattered(rng, 45, bh.Euclidean(), rng.integers(1, 4, 45))
    sites = replace(sites, times=np.tile(PERIODS, (5, 1)))
    values = kernel.values() | {"time_scale": scale}
    found, *slopes = correlations(kernel, sites, values, values)
    assert bh.check_validity(found).verdict != "indefinite"
    for name, slope in zip(values, slopes, strict=True):
        assert_allclose(slope, differences(kernel, sites, values, name), rtol=0, atol=1e-8)
