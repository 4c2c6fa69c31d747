"""A long period is cut into parts, which changes no covariance."""

import numpy as np
import pytest
from kernel_oracles import correlations, scattered
from numpy.testing import assert_allclose

import ball_hausdorff as bh
from ball_hausdorff._base import Job
from ball_hausdorff.covariance import SHAPE, Resolution, Sites
from ball_hausdorff.covariance._parts import cut_periods

PLANE = bh.Euclidean()


@pytest.fixture
def whole(rng):
    return scattered(rng, 6, PLANE, [1, 2, 1, 3, 1, 1], times=rng.uniform(0, 9, (6, 2)))


@pytest.fixture
def cut(whole):
    counts = np.array([1, 4, 7, 2, 1, 3])
    return whole.with_shape(cut_periods(whole.parts(SHAPE), whole.times, counts))


@pytest.mark.parametrize("kernel", [bh.AveragedMatern(9, 0.5), bh.Exponential(9)], ids=repr)
def test_the_mean_of_the_parts_is_the_whole(rng, whole, cut, kernel):
    def matrix(sites):
        return correlations(kernel, sites, kernel.values() | {"time_scale": 3.0})[0]

    expected = matrix(whole)
    assert_allclose(matrix(cut), expected, rtol=0, atol=1e-13)
    assert_allclose(matrix(Sites.joined([cut[:3], whole[3:]])), expected, rtol=0, atol=1e-13)
    for groups in None, rng.integers(2, size=len(cut.parts(SHAPE).radii)):
        pieces, means = cut.split(groups)
        assert_allclose(means @ matrix(pieces) @ means.T, expected, rtol=0, atol=1e-13)


def test_merging_gives_the_period_back(whole, cut):
    assert_allclose(cut.merged().parts(SHAPE).times, whole.times)


def test_a_target_gets_a_part_for_each_time_that_was_read(rng):
    days = np.column_stack([np.arange(30) + 0.5, np.full(30, 0.5)])
    targets = scattered(rng, 4, PLANE, times=np.array([[15, 15], [3.5, 0.5], [7, 0], [90, 15]]))
    parts = Resolution(np.zeros((30, 2)), PLANE, days).parts(None, targets, False, Job())
    assert parts.counts.tolist() == [30, 1, 1, 1]
    assert_allclose(targets.with_shape(parts).split()[0].times[:30], days)
