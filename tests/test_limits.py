"""The limits that docs/mathematics.md states."""

import numpy as np
import pyproj
import pytest
import shapely

import ball_hausdorff as bh


def test_bh_is_the_hausdorff_distance_between_discs(rng):
    discs = shapely.buffer(shapely.points(rng.random((8, 2))), rng.random(8), quad_segs=256)
    # The polygons fall short of their circles by 5e-6 of the radius.
    assert bh.pairwise(discs) == pytest.approx(bh.pairwise(discs, metric="hausdorff"), abs=1e-5)


def test_bh_is_never_clamped_to_the_spheres_diameter():
    balls = bh.Balls([[0, 0], [180, 0]], [0, 1], space=bh.Sphere(1))
    assert bh.pairwise(balls)[0, 1] == pytest.approx(np.pi + 1)


def test_geodesics_on_the_ellipsoid_are_not_cnd(rng):
    half = rng.uniform([-180, -80], [0, 80], (40, 2))
    points = np.vstack([half, half * [1, -1] + [180, 0]])
    i, j = np.triu_indices(80, 1)
    assert not bh.check_cnd(pyproj.Geod(ellps="WGS84").inv(*points[i].T, *points[j].T)[2])
    assert bh.check_cnd(bh.pairwise(points, space=bh.Sphere()))


def test_a_power_above_one_is_invalid_on_bh():
    square = bh.Balls([[0], [1], [0], [1]], [0, 0, 1, 1])
    assert not bh.check_validity(np.exp(-((bh.pairwise(square) / 100) ** 1.2)))


def test_matern_needs_its_root_on_glasgow(real_map):
    balls, scales = bh.balls(real_map("glasgow_iz")), np.geomspace(500, 2e4, 8)
    with_root, without = (
        bh.validity_scan(balls, bh.Matern(nu=2.5), scales, metrics="bh", root=root)
        for root in (True, False)
    )
    assert with_root["valid"].all()
    assert without["min_eigenvalue"].min() < -0.15


def test_no_matern_on_the_root_is_smoother_than_the_exponential():
    # A smooth correlation falls with the square of a short distance, not in proportion.
    for kernel, power in [(bh.Matern(1, 50), 1), (bh.SmoothMatern(1, 2.5), 2)]:
        near, far = 1 - kernel([[0]], [[1e-4], [2e-4]])[0]
        assert np.log2(far / near) == pytest.approx(power, abs=1e-3)
