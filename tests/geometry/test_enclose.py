import geopandas as gpd
import numpy as np
import oracles
import pytest
import shapely
from hausdorff_oracle import lon_lat, unit_vectors
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls
from scipy.spatial.transform import Rotation
from zoo import MAPS, from_case, mixed

import ball_hausdorff as bh

#: The promised accuracy of radii: relative in the plane, and in metres on Earth.
RELATIVE, MICROMETRE = 1e-12, 1e-6


@pytest.mark.cases("ball")
def test_cases(case):
    found, expect = bh.balls(from_case(case)), case["expect"]
    tolerance = case["atol"] + case["rtol"] * expect["radius"]
    assert abs(found.radii[0] - expect["radius"]) <= tolerance
    measure = oracles.great_circle if found.space.angular else lambda a, b: np.hypot(*(a - b))
    assert measure(found.centers[0], expect["center"]) <= tolerance


def planar_sets(rng):
    for _ in range(25):
        turns = rng.uniform(0, 2 * np.pi, 7)
        circle = np.column_stack([np.cos(turns), np.sin(turns)])
        noise = rng.normal(size=(7, 2)) * 10.0 ** rng.integers(-16, -4)
        yield rng.normal(size=(7, 2))
        yield rng.integers(-2, 3, (7, 2)).astype(float)
        yield circle + noise
        yield circle[[0, 0, 0, 1, 1, 2, 2]] + noise
        yield np.outer([1, 1, 1, -1, -1, -1, 0], circle[0]) + noise
        yield rng.normal(size=(7, 2)) * 1e-3 + [6e5, 5e6]


def test_discs_match_exact_brute_force(rng):
    sets = list(planar_sets(rng))
    found = bh.balls(sets)
    for points, center, radius in zip(sets, found.centers, found.radii, strict=True):
        true_center, true_radius = oracles.ball(points)
        assert radius == pytest.approx(true_radius, rel=1e-14, abs=0)
        # Near-ties leave the centre free by the root of the rounding.
        assert_allclose(center, true_center, rtol=1e-15, atol=1e-7 * radius)


@pytest.mark.parametrize("lift", [1e-5, 1e-8, 1e-11])
def test_a_barely_acute_triangle_moves_the_centre(lift):
    points = np.array([[-1, 0], [1, 0], [0, 1 + lift], [0, -1 + 3 * lift]])
    for shift in range(4):
        found = bh.balls([np.roll(points, shift, axis=0)])
        assert_allclose(found.centers[0], oracles.ball(points)[0], rtol=0, atol=1e-15)


@pytest.mark.parametrize("scale", [1e-300, 1e-170, 1e170, 1e295])
@pytest.mark.parametrize("space", [bh.Euclidean(), bh.Manhattan()])
@pytest.mark.parametrize("p", [2, 3])
def test_any_scale_gives_the_scaled_answer(rng, scale, space, p):
    sets = rng.normal(size=(9, 6, p))
    scaled = bh.pairwise(sets * scale, space=space) / scale
    assert_allclose(scaled, bh.pairwise(sets, space=space), rtol=RELATIVE)


@pytest.mark.parametrize("degrees", [1e-7, 1e-4, 0.1, 30, 44.9, 45.1, 80, 89.999, 89.999999])
def test_caps_match_exact_brute_force(rng, degrees):
    for trial in range(12):
        lon = rng.uniform(-180, 180, 5)
        lat = 90 - degrees * (np.ones(5) if trial % 3 else rng.random(5))
        if trial % 3 == 2:
            lon[1:3] = lon[0] + 180 + rng.normal(size=2) * 10.0 ** rng.integers(-9, 0)
        turned = Rotation.random(random_state=rng).apply(unit_vectors(np.column_stack([lon, lat])))
        points = lon_lat(turned)
        found = bh.balls([points], space=bh.Sphere())
        assert abs(found.radii[0] - oracles.cap_radius(points)) < MICROMETRE / 10
        reach = max(oracles.great_circle(found.centers[0], point) for point in points)
        assert abs(reach - found.radii[0]) < MICROMETRE / 10


@pytest.mark.parametrize("space", [bh.Euclidean(), bh.Sphere(), bh.Manhattan()])
def test_order_and_repetition_do_not_matter(rng, space):
    sets = [rng.uniform(0, 30, (k, 2)) for k in range(1, 140)]
    shuffled = [rng.permutation(np.repeat(points, 2, axis=0)) for points in sets]
    a, b = bh.balls(sets, space=space), bh.balls(shuffled, space=space)
    assert (bh.distance(a, b) <= RELATIVE * a.radii).all()


def test_rigid_motion_moves_the_ball(rng):
    sets, turn = rng.normal(size=(200, 50, 2)), Rotation.from_rotvec([0, 0, 1]).as_matrix()[:2, :2]
    before, after = bh.balls(sets), bh.balls(sets @ turn + [3, -5])
    assert_allclose(after.radii, before.radii, rtol=RELATIVE)
    assert_allclose(after.centers, before.centers @ turn + [3, -5], atol=RELATIVE)


def test_rotating_the_sphere_keeps_the_radius(rng):
    points = rng.uniform(-40, 40, (100, 2))
    turns = Rotation.random(100, random_state=rng).as_matrix()
    radii = bh.balls([lon_lat(unit_vectors(points) @ t) for t in turns], space=bh.Sphere()).radii
    assert np.ptp(radii) < MICROMETRE


def test_a_million_cocircular_vertices():
    turns = np.linspace(0, 2 * np.pi, 10**6)
    ring = shapely.polygons(np.column_stack([np.cos(turns), np.sin(turns)]))
    assert_allclose(bh.balls([ring, ring, ring]).radii, 1, rtol=RELATIVE)


@pytest.mark.parametrize("space", [bh.Euclidean(), bh.Sphere()])
def test_a_huge_set_has_the_ball_of_its_few_outer_points(rng, space):
    points = rng.uniform(-10, 10, (200_001, 2))
    points[[77, 123_457, -1]] = outer = np.array([[-30, -20], [31, -19], [1, 40]])
    found, expected = (bh.balls([some], space=space).embed() for some in (points, outer))
    assert_allclose(found, expected, rtol=RELATIVE)


def assert_smallest(gaps, reach, radius, slack):
    """A covering ball is smallest when its centre is a mean of points on its boundary."""
    assert reach.max() == pytest.approx(radius, abs=slack)
    rim = gaps[reach >= radius - slack]
    system = np.vstack([rim.T / np.linalg.norm(rim, axis=1), np.ones(len(rim))])
    assert nnls(system, np.eye(len(system))[-1], maxiter=10_000)[1] < 1e-6


def gaps_and_reach(points, center, space):
    if not space.angular:
        return points - center, np.hypot(*(points - center).T)
    vectors, middle = unit_vectors(points), unit_vectors(center[None])[0]
    gaps = np.cross(vectors, middle)
    return gaps, oracles.EARTH * np.arctan2(np.linalg.norm(gaps, axis=1), vectors @ middle)


@pytest.mark.parametrize(
    ("space", "slack"), [(bh.Euclidean(), RELATIVE), (bh.Sphere(), MICROMETRE)]
)
@pytest.mark.parametrize("growth", [1e-6, 1e-3, 1])
@pytest.mark.parametrize("spikes", [0, 6])
def test_a_huge_set_is_covered_as_its_centre_moves(rng, space, slack, growth, spikes):
    """Runs of vertices that lay well inside one trial ball may lie outside the next."""
    turns = np.linspace(0, 2 * np.pi, 150_001)
    radii = 1 + growth * turns
    radii[rng.integers(0, len(turns), spikes)] += growth * rng.uniform(0, 9, spikes)
    points = radii[:, None] * np.column_stack([np.cos(turns), np.sin(turns)])
    found = bh.balls([points], space=space)
    assert_smallest(*gaps_and_reach(points, found.centers[0], space), found.radii[0], slack)


@pytest.mark.parametrize("space", [bh.Euclidean(), bh.Sphere()])
@pytest.mark.parametrize("size", [3, 7, 8, 9, 16, 17])
def test_every_position_in_a_set_counts(rng, space, size):
    ends = np.array([[-30.0, 5], [20, 11]])
    sets = rng.uniform(-1, 1, (size, size, 2))
    for at, points in enumerate(sets):
        points[[at - 1, at]] = ends
    expected = bh.balls([ends] * size, space=space).embed()
    assert_array_equal(bh.balls(sets, space=space).embed(), expected)


@pytest.mark.parametrize("name", MAPS)
def test_every_real_ball_covers_and_is_smallest(real_map, name):
    gdf = real_map(name)[:6000]
    found = bh.balls(gdf)
    for geometry, center, radius in zip(gdf.geometry, found.centers, found.radii, strict=True):
        points = shapely.get_coordinates(geometry)
        if len(points) > 1:
            assert_smallest(*gaps_and_reach(points, center, found.space), radius, MICROMETRE)
        else:
            assert radius == 0
            assert_array_equal(center, points[0])


def test_fiji_is_small(real_map):
    countries = real_map("ne50_countries")
    fiji = countries[(countries.drop(columns="geometry") == "Fiji").any(axis=1)]
    assert np.degrees(bh.balls(fiji).radii / oracles.EARTH) == pytest.approx([4.97], abs=0.005)


def test_islands_stored_as_holes_count(real_map):
    brazil = real_map("brazil_municipalities").set_crs(None, allow_override=True)
    ratio = bh.balls(brazil).radii / shapely.minimum_bounding_radius(brazil.geometry.array)
    assert ratio.max() == pytest.approx(393, abs=1)


def test_a_crs_has_its_own_angular_unit(rng):
    crs, per_degree = 4807, 400 / 360
    shapes = np.append(mixed(rng, 12), shapely.Point(0, 90))
    degrees = bh.balls(gpd.GeoSeries(shapes, crs=4326))
    other = bh.balls(gpd.GeoSeries(shapely.transform(shapes, lambda xy: xy * per_degree), crs=crs))
    assert_allclose(other.embed(), degrees.embed(), atol=MICROMETRE)
    assert_allclose(other.to_geodataframe().geometry.x, degrees.centers[:, 0] * per_degree)


@pytest.mark.parametrize(
    ("crs", "radius"),
    [
        ("IAU_2015:30100", 1_737_400),
        ("+proj=longlat +R=6370997", oracles.EARTH),
        (4979, oracles.EARTH),
    ],
)
def test_a_body_has_its_own_radius(crs, radius):
    line = gpd.GeoSeries([shapely.LineString([(0, 0), (2, 0)])], crs=crs)
    assert bh.balls(line).radii[0] == pytest.approx(np.radians(radius), rel=RELATIVE)


def test_only_polygons_have_area():
    wkt = {
        "POINT (0 0)": False,
        "LINEARRING (0 0, 1 0, 1 1, 0 0)": False,
        "POLYGON ((0 0, 1 1, 1 0, 0 1, 0 0))": True,
        "POLYGON ((1 1, 1 1, 1 1, 1 1))": False,
        "GEOMETRYCOLLECTION (POLYGON EMPTY, LINESTRING (0 0, 1 1))": False,
        "GEOMETRYCOLLECTION (GEOMETRYCOLLECTION (POLYGON ((0 0, 1 0, 1 1, 0 0))))": True,
    }
    assert bh.balls(shapely.from_wkt(list(wkt))).has_area.tolist() == list(wkt.values())


@pytest.mark.parametrize("p", [1, 3, 4])
def test_round_balls_match_exact_brute_force(rng, p):
    sets = [*rng.normal(size=(8, 7, p)), *rng.integers(0, 2, (8, 7, p))]
    found = bh.balls(sets)
    for points, center, radius in zip(sets, found.centers, found.radii, strict=True):
        true_center, true_radius = oracles.ball(points)
        assert radius == pytest.approx(true_radius, rel=RELATIVE)
        assert_allclose(center, true_center, atol=RELATIVE)


@pytest.mark.parametrize("p", [3, 10, 64])
def test_round_balls_are_smallest_on_degenerate_sets(rng, p):
    for trial in range(12):
        rank = [p, 2, p - 1][trial % 3]
        shell = rng.normal(size=(200, rank))
        shell /= np.linalg.norm(shell, axis=1, keepdims=True)
        shell = shell @ np.linalg.qr(rng.normal(size=(p, p)))[0][:rank]
        noisy = shell + rng.normal(size=shell.shape) * 10.0 ** rng.integers(-16, -2)
        for points in (shell, noisy, rng.integers(0, 2, (200, p)), np.eye(p)):
            found = bh.balls([points])
            gaps = points - found.centers[0]
            assert_smallest(gaps, np.linalg.norm(gaps, axis=1), found.radii[0], RELATIVE)
