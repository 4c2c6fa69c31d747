"""How accurate a ball's centre is, against 60-digit triangles."""

import mpmath
import numpy as np
import pytest
from hausdorff_oracle import lon_lat
from scipy.spatial.transform import Rotation

import ball_hausdorff as bh


def exact_center(corners):
    """The middle of the longest side if the triangle is obtuse, and else its circumcentre."""
    sides = [mpmath.norm(corners[i - 1] - corners[i - 2]) ** 2 for i in range(3)]
    weights = [side * (sum(sides) - 2 * side) for side in sides]
    if min(weights) <= 0:
        weights = [int(i != sides.index(max(sides))) for i in range(3)]
    parts = [
        corner * (weight / sum(weights)) for weight, corner in zip(weights, corners, strict=True)
    ]
    return parts[0] + parts[1] + parts[2]


def direction(degrees):
    lon, lat = map(mpmath.radians, degrees)
    return mpmath.matrix(
        [mpmath.cos(lat) * mpmath.cos(lon), mpmath.cos(lat) * mpmath.sin(lon), mpmath.sin(lat)]
    )


def triangles(rng, is_needle, n):
    """On the unit circle. A needle has two corners beside each other, opposite the third."""
    if not is_needle:
        turns = rng.uniform(0, 2 * np.pi, (n, 3))
    else:
        gaps = 10 ** rng.uniform(-12, -2, (n, 1)) * rng.uniform(-1, 1, (n, 2))
        turns = np.column_stack([np.full(n, np.pi), gaps]) + rng.uniform(0, 7, (n, 1))
    return np.stack([np.cos(turns), np.sin(turns), 0 * turns], axis=-1)


def flat_error(rng, is_needle, dimension, n=150):
    """The worst error in radii."""
    sets = triangles(rng, is_needle, n)
    sets = sets[..., :2] if dimension == 2 else sets @ Rotation.from_quat([1, 2, 3, 4]).as_matrix()
    found = bh.balls(sets)
    with mpmath.workdps(60):
        exact = [exact_center([*map(mpmath.matrix, corners)]) for corners in sets.tolist()]
        errors = [
            mpmath.norm(mpmath.matrix(c) - e)
            for c, e in zip(found.centers.tolist(), exact, strict=True)
        ]
    return (np.array(errors, float) / np.maximum(found.radii, 1)).max()


def sphere_error(rng, is_needle, size, n=150):
    """The worst error in radians, for caps of about that ``size``."""
    turn = Rotation.from_quat([1, 2, 3, 4]).as_matrix()
    corners = (size * triangles(rng, is_needle, n) + np.array([0, 0, 1])) @ turn
    sets = lon_lat(corners.reshape(-1, 3)).reshape(n, 3, 2)
    errors = []
    with mpmath.workdps(60):
        for center, triangle in zip(bh.balls(sets, space=bh.Sphere()).centers, sets, strict=True):
            exact = exact_center([*map(direction, triangle.tolist())])
            errors.append(mpmath.norm(direction(center.tolist()) - exact / mpmath.norm(exact)))
    return float(max(errors))


@pytest.mark.parametrize("dimension", [2, 3])
def test_a_flat_centre_loses_half_its_digits_only_on_a_needle(rng, dimension):
    assert flat_error(rng, False, dimension) < 1e-13
    assert flat_error(rng, True, dimension) < 1e-7


@pytest.mark.parametrize("size", [1e-6, 1e-3, 1])
def test_so_does_that_of_a_cap(rng, size):
    assert sphere_error(rng, False, size) < 1e-13
    assert sphere_error(rng, True, size) < 1e-7 * size**0.5
