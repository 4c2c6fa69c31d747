import numpy as np
import pytest
import shapely
from kernel_oracles import DIRECTED, SURFACES, averaged, radial, unit_vectors
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from zoo import KERNELS, mixed

import ball_hausdorff as bh
from ball_hausdorff.geometry import read


def stretch(ratio, angle):
    """The symmetric map of east and north that shrinks the bearing, and keeps areas."""
    along = np.array([np.sin(np.radians(angle)), np.cos(np.radians(angle))])
    return np.sqrt(ratio) * (np.eye(2) - (1 - 1 / ratio) * np.outer(along, along))


def seen_from(origin, centers):
    """The bearing of each centre and its angle from the origin, by spherical trigonometry."""
    (lon, lat), (x, y) = np.radians(origin), np.radians(centers).T
    north = np.cos(lat) * np.sin(y) - np.sin(lat) * np.cos(y) * np.cos(x - lon)
    bearing = np.arctan2(np.cos(y) * np.sin(x - lon), north)
    arc = np.arccos(unit_vectors(centers) @ unit_vectors(origin)[0])
    return np.column_stack([np.sin(bearing), np.cos(bearing)]), arc[:, None]


@pytest.mark.parametrize("space", SURFACES)
@pytest.mark.parametrize("kernel", DIRECTED, ids=repr)
@pytest.mark.parametrize("origin", [(10, 40), (179, -65)])
def test_anisotropy_follows_its_formula(rng, kernel, space, origin):
    centers, radii = origin + rng.uniform(-20, 20, (30, 2)), rng.uniform(0, 3, 30)
    kernel, matrix = kernel.replace(anisotropy=3, angle=25, origin=origin), stretch(3, 25)
    is_mean, points = isinstance(kernel, bh.AveragedMatern), centers @ matrix
    if space.angular:
        ways, arcs = seen_from(origin, centers)
        lambert, chords = 2 * np.sin(arcs / 2) * ways, np.sin(arcs) * ways
        points = 57 * (lambert @ matrix if is_mean else np.hstack([chords @ matrix, np.cos(arcs)]))
    if is_mean:
        expected = averaged(kernel, points, radii, bh.Euclidean())
    else:
        expected = radial(kernel, cdist(points, points), np.abs(radii[:, None] - radii))
    found = kernel(bh.Balls(centers, radii, space=space))
    assert_allclose(found, kernel.sill * expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("space", SURFACES)
def test_a_block_average_stretches_its_samples(rng, space):
    point = bh.SmoothMatern(30, 1.5, anisotropy=4, angle=-50, origin=(0, 0))
    shapes, block = mixed(rng, 8, spread=30), bh.BlockAverage(point, 6)
    samples = block.sites(read(shapes, space)).parts(block.support).centers
    expected = point(samples, space=space).reshape(8, 6, 8, 6).mean(axis=(1, 3))
    assert_allclose(block(shapes, space=space), expected, rtol=0, atol=1e-14)


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize("angle", [0, 30, 90, 135])
def test_the_longest_range_is_clockwise_from_north(kernel, angle):
    kernel = kernel.replace(anisotropy=4, angle=angle).with_practical_range(10)
    turns = np.radians([angle, angle + 90])
    ends = np.column_stack([np.sin(turns), np.cos(turns)]) * [[20], [5]]
    assert_allclose(kernel([[0, 0]], ends), 0.05 * kernel.sill, rtol=1e-10)


@pytest.mark.parametrize("space", SURFACES)
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_every_stretched_matrix_is_valid(rng, kernel, space):
    # On the sphere these cover the globe, with the origin's antipode among them.
    shapes = shapely.transform(mixed(rng, 50), lambda xy: xy * [2, 1])
    for _ in range(6):
        lon, lat = rng.uniform(-80, 80, 2)
        shapes[0] = shapely.Point(lon + 180, -lat)
        direction = {"anisotropy": 10 ** rng.uniform(0, 3), "angle": rng.uniform(-400, 400)}
        turned = kernel.replace(origin=(lon, lat), **direction)
        matrix = turned.with_practical_range(10 ** rng.uniform(0, 4))(shapes, space=space)
        assert_array_equal(matrix, matrix.T)
        assert bh.check_validity(matrix).verdict != "indefinite"


@pytest.mark.parametrize("kernel", DIRECTED, ids=repr)
def test_north_is_at_the_origin_or_else_in_the_middle(rng, kernel):
    centers = np.array([[170, 50], [-170, 50], [175, 40], [-175, 40]])
    balls, turned = bh.Balls(centers, 1, space=SURFACES[1]), kernel.replace(anisotropy=2, angle=40)
    x, _, z = unit_vectors(centers).sum(axis=0)
    fixed = turned.replace(origin=(180, np.degrees(np.arctan2(z, -x))))
    assert_allclose(turned(balls), fixed(balls), rtol=1e-12)
    assert_array_equal(fixed(balls[:1], balls[1:3]), fixed(balls)[:1, 1:3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"anisotropy": 0.5}, "anisotropy must be between 1"),
        ({"anisotropy": None}, "anisotropy is None"),
        ({"anisotropy": 2, "angle": None}, "angle is None"),
        ({"angle": np.nan}, "angle must be in degrees"),
        ({"origin": 3}, "a longitude and a latitude"),
        ({"origin": ("a", 1)}, "origin must be in degrees"),
        ({"origin": (40, -120)}, "latitude"),
    ],
)
def test_a_bad_direction_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        bh.Exponential(1, **options)(np.eye(2))


def test_anisotropy_needs_a_surface():
    for points, space in [(np.eye(3), None), (np.eye(2), bh.Manhattan())]:
        with pytest.raises(ValueError, match="needs the plane or the sphere"):
            bh.Exponential(1, anisotropy=2)(points, space=space)


@pytest.mark.parametrize("kernel", DIRECTED, ids=repr)
def test_north_does_not_depend_on_the_columns(rng, kernel):
    x, far = (bh.Balls(rng.uniform(0, 9, (5, 2)) + at, 1, space=SURFACES[1]) for at in (0, 50))
    both = bh.Balls(np.vstack([x.centers, far.centers]), 1, space=SURFACES[1])
    turned = kernel.replace(anisotropy=3, angle=40)
    assert_allclose(turned(x, both)[:, :5], turned(x), rtol=1e-12)
