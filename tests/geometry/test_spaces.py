import numpy as np
import oracles
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import ball_hausdorff as bh


def test_bh_between_intervals_is_their_hausdorff_distance(rng):
    ends = np.sort(rng.normal(size=(50, 2)), axis=1)
    assert_allclose(bh.pairwise(ends[:, :, None]), cdist(ends, ends, "chebyshev"), atol=1e-14)


@pytest.mark.parametrize("p", [1, 2, 3, 5, 10])
def test_manhattan_balls_follow_the_tie_rule(rng, p):
    sets = [rng.normal(size=(k, p)) for k in (2, 3, 30)]
    sets += [rng.integers(0, 3, (k, p)).astype(float) for k in (2, 5, 30)]
    found = bh.balls(sets, space=bh.Manhattan())
    for points, center, radius in zip(sets, found.centers, found.radii, strict=True):
        true_center, true_radius = oracles.l1_ball(points)
        # The oracle's solver is the less exact of the two.
        assert radius == pytest.approx(true_radius, abs=1e-9)
        assert_allclose(center, true_center, atol=1e-6)


@pytest.mark.parametrize("p", [2, 7, 24])
def test_a_symmetric_set_keeps_its_centre_under_manhattan(rng, p):
    half, center = rng.normal(size=(200, p)), rng.normal(size=p)
    found = bh.balls([np.vstack([center + half, center - half])], space=bh.Manhattan())
    assert_allclose(found.centers[0], center, atol=1e-10)
    assert found.radii[0] == pytest.approx(np.abs(half).sum(axis=1).max(), rel=1e-12)


def test_the_manhattan_embedding_is_exact(rng):
    balls = bh.balls(rng.normal(size=(40, 6, 2)), space=bh.Manhattan())
    assert_array_equal(bh.pairwise(balls), cdist(balls.embed(), balls.embed(), "cityblock"))


@pytest.mark.parametrize(("norm", "flat"), [(1, bh.Manhattan()), (2, bh.Euclidean())])
def test_a_torus_wraps_sets_and_distances(rng, norm, flat):
    periods = np.array([1.0, 2.0, 5.0])
    sets = (rng.uniform(-3, 3, (40, 1, 3)) + rng.uniform(0, 0.49, (40, 6, 3))) * periods
    found, unwrapped = (
        bh.balls(sets % periods, space=bh.Torus(periods, norm)),
        bh.balls(sets, space=flat),
    )
    assert_allclose(found.radii, unwrapped.radii, rtol=1e-12)
    assert_allclose(found.centers, unwrapped.centers % periods, atol=1e-12)
    gaps = (unwrapped.centers[:, None] - unwrapped.centers + periods / 2) % periods - periods / 2
    expected = np.linalg.norm(gaps, norm, axis=2) + np.abs(found.radii[:, None] - found.radii)
    assert_allclose(bh.pairwise(found), expected, atol=1e-12)


def test_a_torus_refuses_a_set_that_spans_half_of_it():
    shapes = [shapely.Point(0, 0), shapely.MultiPoint([(0, 0), (0, 0.35), (0, 0.7)])]
    with pytest.raises(ValueError, match=r"position 1 spans half the period .* axis 1"):
        bh.balls(shapes, space=bh.Torus(1))


def test_each_space_knows_whether_it_is_cnd():
    grid = np.indices((6, 6)).reshape(2, -1).T * 10.0
    centering = np.eye(36) - 1 / 36
    for space in [bh.Euclidean(), bh.Sphere(1), bh.Manhattan(), bh.Torus(60), bh.Torus(60, 2)]:
        largest = np.linalg.eigvalsh(centering @ bh.pairwise(grid, space=space) @ centering)[-1]
        assert space.is_cnd == (largest < 1e-9)


@pytest.mark.parametrize(
    ("make", "p", "message"),
    [
        (bh.Euclidean, 65, "1 to 64 coordinates, not 65"),
        (bh.Euclidean, 0, "1 to 64 coordinates, not 0"),
        (bh.Manhattan, 25, "1 to 24 coordinates"),
        (bh.Sphere, 3, "longitude and latitude"),
        (lambda: bh.Sphere(-1), 2, "radius must be positive"),
        (lambda: bh.Torus([1, 1]), 3, "2 periods"),
        (lambda: bh.Torus([1, 0]), 2, "period must be positive"),
        (lambda: bh.Torus(1, norm=3), 2, "1 or 2"),
    ],
)
def test_limits_are_stated(make, p, message):
    with pytest.raises(ValueError, match=message):
        bh.balls(np.zeros((2, p)), space=make())
