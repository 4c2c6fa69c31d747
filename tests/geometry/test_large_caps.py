"""Caps of sets that fit in no hemisphere."""

import geopandas as gpd
import numpy as np
import pytest
import shapely
from hausdorff_oracle import Chart, angle, lon_lat, unit_vectors
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation
from shapely import LineString, MultiLineString, MultiPoint, Polygon, box

import ball_hausdorff as bh

UNIT_SPHERE = bh.Sphere(1.0)
#: A micrometre on Earth, in radians.
ATOL = 1.6e-13


def cap(x):
    found = bh.balls(x, space=UNIT_SPHERE)
    return unit_vectors(found.centers[0]), found.radii[0]


@pytest.mark.cases("large-cap")
def test_known_values(case):
    found = bh.balls(gpd.GeoSeries.from_wkt(case["wkt"], crs=case["crs"]))
    assert found.radii[0] == pytest.approx(case["expect"]["radius"], rel=0, abs=1e-6)
    if center := case["expect"].get("center"):
        assert angle(unit_vectors(found.centers[0]), unit_vectors(center)) < ATOL


@pytest.mark.parametrize("n", [12, 100, 20_000])
def test_points_leave_out_the_cap_beyond_their_hulls_nearest_face(rng, n):
    points = lon_lat(rng.normal(size=(n, 3)))
    faces = ConvexHull(unit_vectors(points)).equations
    *outward, offset = faces[faces[:, 3].argmax()]
    center, radius = cap([points])
    assert offset < 0
    assert radius == pytest.approx(np.arccos(offset), rel=0, abs=ATOL)
    assert angle(center, -np.array(outward)) < 10 * ATOL


def test_lines_are_covered_and_no_sampled_centre_does_better(rng):
    others = unit_vectors(lon_lat(rng.normal(size=(4000, 3))))
    for _ in range(20):
        path = lon_lat(rng.normal(size=(14, 3)))
        ends = unit_vectors(path[:-1]), unit_vectors(path[1:])
        center, radius = cap(LineString(path))
        needed = np.pi - Chart(0, 0).distances(-np.vstack([center, others]), *ends).min(1)
        assert needed[0] == pytest.approx(radius, rel=0, abs=ATOL)
        assert needed.min() >= radius - ATOL


@pytest.mark.parametrize(
    ("shape", "center", "degrees"),
    [
        (
            MultiLineString([[(lon, -80), (lon, 0), (lon, 80)] for lon in (-110, 0, 110)]),
            (0, 0),
            110,
        ),
        (
            shapely.GeometryCollection(
                [
                    LineString([(110, -80), (110, 80)]),
                    LineString([(0, -89), (0, 89)]),
                    MultiPoint([(-100, 0), (-100, 70), (-100, -70)]),
                ]
            ),
            (5, 0),
            105,
        ),
    ],
    ids=["two arcs", "an arc and a point"],
)
def test_a_cap_held_by_only_two_places(rng, shape, center, degrees):
    for turn in Rotation.from_quat(rng.normal(size=(10, 4))).as_matrix():
        found, radius = cap(
            shapely.transform(shape, lambda xy, turn=turn: lon_lat(unit_vectors(xy) @ turn))
        )
        assert radius == pytest.approx(np.radians(degrees), rel=0, abs=ATOL)
        assert angle(found, unit_vectors(center) @ turn) < 10 * ATOL


def test_interiors_count():
    def cone(axis):
        return Chart(*axis).geographic(box(-0.9, -0.9, 0.9, 0.9))

    faces = [cone(axis) for axis in [(0, 0), (90, 0), (180, 0), (270, 0), (0, 90), (0, -90)]]
    assert cap(shapely.MultiPolygon(faces))[1] > np.radians(170)
    outlines = MultiLineString([face.exterior for face in faces])
    assert cap(outlines)[1] == pytest.approx(np.pi - np.arctan(0.9), rel=0, abs=ATOL)


def test_the_whole_sphere_and_exact_hemispheres():
    equator = [(0, 0), (120, 0), (240, 0), (0, 0)]
    assert cap(shapely.MultiPolygon([Polygon(equator), Polygon(equator[::-1])]))[
        1
    ] == pytest.approx(np.pi, abs=ATOL)
    assert cap(LineString(equator))[1] == pytest.approx(np.pi / 2, abs=ATOL)
    center, radius = cap(Polygon(equator))
    assert (center[2], radius) == pytest.approx((1, np.pi / 2), abs=ATOL)


def test_the_cap_of_all_land_touches_a_coast(real_map):
    land = gpd.GeoSeries(
        [shapely.GeometryCollection(list(real_map("ne50_countries").geometry))], crs=4326
    )
    found = bh.balls(land)
    vertices = unit_vectors(shapely.get_coordinates(land))
    reach = angle(vertices, unit_vectors(found.centers[0])).max() * found.space.radius
    assert reach <= found.radii[0] + 1e-6 < reach + 1000
    assert found.has_area[0]


def test_large_rows_mix_with_small_ones():
    wide = np.array([(0, 90), (0, -10), (120, -10), (240, -10)])
    sets = [wide[:2], wide, wide[:1], -wide]
    for x in (sets, [MultiPoint(points) for points in sets]):
        assert np.degrees(bh.balls(x, space=UNIT_SPHERE).radii) == pytest.approx([50, 100, 0, 100])


@pytest.mark.parametrize("call", [bh.balls, lambda x: bh.pairwise(x, metric="hausdorff")])
@pytest.mark.parametrize(
    "shape", [LineString([(30, 20), (-150, -20)]), Polygon([(0, 0), (180, 0), (90, 9)])]
)
def test_an_antipodal_edge_is_named(call, shape):
    x = gpd.GeoSeries([box(0, 0, 1, 1), shape], index=["fine", "bad"], crs=4326)
    with pytest.raises(ValueError, match=r"position 1 \(index 'bad'\) has an antipodal edge"):
        call(x)


@pytest.mark.parametrize("edges", [3, 360])
def test_a_level_ridge_that_curves(edges):
    equator = LineString([(lon, 0) for lon in np.linspace(0, 360, edges + 1)])
    center, radius = cap(shapely.GeometryCollection([equator, MultiPoint([(0, 90), (0, -90)])]))
    assert (abs(center[2]), radius) == pytest.approx((0.5**0.5, 0.75 * np.pi), rel=0, abs=ATOL)
