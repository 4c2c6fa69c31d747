"""One reading of longitudes and latitudes, for distances and for flat maps."""

import geopandas as gpd
import numpy as np
import pytest
import shapely
from hausdorff_oracle import lon_lat, unit_vectors
from scipy.spatial.transform import Rotation
from shapely import LineString, MultiPoint, Point, Polygon, box

import ball_hausdorff as bh
from ball_hausdorff.geometry import read
from ball_hausdorff.geometry._lon_lat import as_drawn

#: A sphere on which distances are in degrees.
DEGREES = bh.Sphere(180 / np.pi)
#: The 2 m by which a drawn parallel's arcs may stray from it.
STRAY = 1.8e-5

GLOBE = box(-180, -90, 180, 90)
ISLAND = box(-10, -20, 10, 20)
OCEAN = GLOBE - ISLAND.segmentize(1) - box(-180, -90, 180, -70) - box(150, 0, 180, 9)
ARCTIC = Polygon([(lon % 360 - 180, 70) for lon in np.arange(33.3, 393, 1.0)])


def radius(shape):
    return bh.balls(shape, space=DEGREES).radii[0]


def gaps(points, shape):
    return bh.directed_hausdorff(shapely.points(points), shape, space=DEGREES)


def drawn(shape):
    return as_drawn(read(shape, DEGREES))[0]


@pytest.fixture
def places(rng):
    return lon_lat(rng.normal(size=(500, 3)))


@pytest.mark.parametrize("west", [-180, 0, -179.875, -0.1])
@pytest.mark.parametrize("ccw", [True, False])
@pytest.mark.parametrize(
    ("south", "north", "expected"),
    [(-90, -60, 30), (30, 40, 60), (-90, 90, 180), (0, 90, 90), (-90, 60, 150), (-60, 80, 150)],
)
def test_a_box_around_the_globe_is_a_band_or_a_cap(places, west, ccw, south, north, expected):
    band = box(west, south, west + 360, north, ccw=ccw)
    assert radius(band) == pytest.approx(expected, abs=STRAY)
    lat = places[:, 1]
    assert gaps(places, band) == pytest.approx(np.abs(lat - lat.clip(south, north)), abs=STRAY)
    assert (drawn(band) ^ box(-180, south, 180, north)).area < 1e-8


@pytest.mark.parametrize(
    "band",
    [
        Polygon([(-180, 30), (180, 30), *[(lon, 40) for lon in range(180, -181, -1)]]),
        Polygon([(-180, 30), (180, 30), (180, 30), (180, 35), (180, 40), (-180, 40)]),
        Polygon([(180, 30), (180, 40), (-180, 40), (-180, 30)]),
        box(-179.99999, 30, 180.00000000000006, 40),
        box(-180, 30, 180, 40).segmentize(1),
    ],
)
def test_a_band_however_it_is_stored(band):
    assert gaps([(3, 35), (3, 50), (179, 0)], band) == pytest.approx([0, 10, 30], abs=1e-3)


def test_half_a_band_and_half_the_globe():
    assert gaps([(90, 35), (90, 50)], box(0, 30, 180, 40)) == pytest.approx([0, 10], abs=STRAY)
    for ccw in (True, False):
        west = box(-180, -90, 0, 90, ccw=ccw)
        assert gaps([(-90, 0), (60, 0)], west) == pytest.approx([0, 60])


def test_a_line_around_the_globe_is_a_parallel():
    assert gaps([(3, 35)], LineString([(-180, 30), (180, 30)])) == pytest.approx(5, abs=STRAY)
    assert gaps([(3, 33)], box(-180, 30, 180, 40).exterior) == pytest.approx(3, abs=STRAY)
    assert gaps([(40, 0)], LineString([(30, -90), (30, 90)])) == pytest.approx(10)


@pytest.mark.parametrize(
    "shape",
    [
        box(178, -2, -178, 2),
        box(178, -2, 182, 2),
        box(358, -2, 2, 2),
        Polygon([(178, -2), (180, -2), (-180, -2), (-178, -2), (-178, 2), (178, 2)]),
    ],
)
def test_a_short_edge_still_crosses_the_antimeridian(shape):
    assert radius(shape) == pytest.approx(radius(box(-2, -2, 2, 2)))
    assert drawn(shape).area == pytest.approx(16)


def test_a_world_ocean_is_as_drawn():
    assert radius(GLOBE - ISLAND.segmentize(1)) == pytest.approx(170)
    assert gaps([(0, 0), (50, 0), (0, 90), (0, -80)], OCEAN) == pytest.approx(
        [10, 0, 0, 10], abs=STRAY
    )
    assert bh.distance(GLOBE, OCEAN, metric="hausdorff", space=DEGREES) == pytest.approx(20)


@pytest.mark.parametrize(
    "call",
    [
        bh.balls,
        lambda x: bh.pairwise(x, metric="hausdorff"),
        lambda x: bh.pairwise(x, metric="vertex_hausdorff"),
        lambda x: as_drawn(read(x)),
    ],
)
@pytest.mark.parametrize(
    "bounds",
    [
        (-20, -35, 179, 75),
        (-20, 60, 179, 90),
        (-179.1, 18.9, 179.8, 71.4),
        (-170, -60, 170, 80),
        (-170, -90, 170, 90),
        (-180.5, -60, 180.5, 60),
    ],
)
def test_a_box_that_could_lie_on_either_side_is_refused(call, bounds):
    x = gpd.GeoSeries([ISLAND, box(*bounds)], index=["fine", "wide"], crs=4326)
    with pytest.raises(ValueError, match=r"1 \(index 'wide'\).*antimeridian.*segmentize.*run on"):
        call(x)


def test_so_is_one_that_was_traced_by_hand():
    with pytest.raises(ValueError, match="antimeridian"):
        radius(Polygon([(-20, -35), (179, -30), (175, 75), (-15, 70)]))


def test_both_remedies_work():
    with pytest.raises(ValueError, match="as from 179 to 340"):
        radius(box(-20, -35, 179, 75))
    asia, pacific = (80, 20), (-120, 20)
    assert (gaps([asia, pacific], box(-20, -35, 179, 75).segmentize(1)) > 0).tolist() == [0, 1]
    assert (gaps([asia, pacific], box(179, -35, 340, 75)) > 0).tolist() == [1, 0]


def assert_one_reading(shape, places):
    flat = drawn(shape)
    assert flat.is_valid
    assert GLOBE.covers(flat)
    # An arc and a straight edge in degrees part by this much near a pole.
    clear = shapely.distance(shapely.points(places), flat.boundary) > 0.5
    inside = shapely.contains_xy(flat, *places[clear].T)
    assert inside.any()
    assert np.array_equal(gaps(places[clear], shape) == 0, inside)


@pytest.mark.parametrize(
    "shape",
    [
        OCEAN,
        ARCTIC,
        ARCTIC.reverse(),
        shapely.transform(ARCTIC, lambda xy: xy * (1, -0.1)),
        Polygon(shapely.transform(ARCTIC, lambda xy: xy * (1, 0.5)).exterior, [ARCTIC.exterior]),
        Polygon([(0, 50), *[(lon, 50) for lon in range(180, 0, -1)]]),
        Polygon([(0, 90), *[(lon, 10) for lon in range(100, 260)]]),
        shapely.transform(OCEAN.segmentize(1), lambda xy: xy + np.array([180, 0])),
    ],
)
def test_the_map_covers_what_the_distances_do(shape, places):
    assert_one_reading(shape, places)


def test_a_strip_over_both_poles_stays_a_strip(rng, places):
    strip = shapely.get_coordinates(box(-140, -25, 140, 25).segmentize(0.2))
    on_end = Rotation.from_euler("xz", [90, 180], degrees=True).as_matrix()
    turns = Rotation.from_quat(rng.normal(size=(12, 4))).as_matrix()
    for turn in (on_end, *turns):
        ring = lon_lat(unit_vectors(strip) @ turn.T)
        if np.abs(np.diff(ring[:, 0])).max() > 180:
            shape, center = Polygon(ring), lon_lat(turn[:, :1].T)
            assert gaps(center, shape) == 0
            assert_one_reading(shape, places)


def test_lines_points_and_blanks_on_the_map():
    rows = [LineString([(170, 0), (-170, 10)]), MultiPoint([(350, 1), (20, 2)]), None, ISLAND]
    line, points, blank, island = as_drawn(read([*rows], DEGREES))
    assert line.equals(shapely.MultiLineString([[(170, 0), (180, 5)], [(-180, 5), (-170, 10)]]))
    assert points.equals(MultiPoint([(-10, 1), (20, 2)]))
    assert blank is None
    assert island.equals_exact(ISLAND, 0)
    both = drawn(shapely.GeometryCollection([Point(200, 0), box(170, 0, 190, 1)]))
    assert (both.area, both.covers(Point(-160, 0))) == (20, True)
    assert as_drawn(read(bh.Balls([[350, 1]], 2, space=DEGREES)))[0] == Point(-10, 1)
    assert as_drawn(read(box(0, 0, 999, 999)))[0] == box(0, 0, 999, 999)


def test_the_ocean_around_real_countries(real_map, places):
    countries = real_map("ne50_countries")
    flat = as_drawn(read(countries))
    assert shapely.area(flat) == pytest.approx(shapely.area(countries.geometry.array), rel=1e-9)
    assert_one_reading((GLOBE - shapely.union_all(flat)).segmentize(1), places)


def test_the_memory_guard_counts_the_vertices_of_parallels():
    with pytest.raises(MemoryError, match="an index of"):
        bh.distance([GLOBE] * 500_000, ISLAND, metric="hausdorff", space=DEGREES)


def test_shapes_on_the_seams_are_read_or_refused_alike(rng):
    lons, lats = [-180, -90, 0, 20, 170, 180, 360], [-90, -40, 0, 40, 90]
    read_well = 0
    for trial in range(200):
        corners = np.column_stack([rng.choice(lons, 4), rng.choice(lats, 4)])
        shape = Polygon(corners) if trial % 4 else LineString(corners[: 2 + trial % 3])
        try:
            size = radius(shape)
        except ValueError:
            with pytest.raises(ValueError, match=r"antipodal edge|antimeridian"):
                drawn(shape)
        else:
            read_well += 1
            assert 0 <= size <= 180 + 1e-9
            assert (np.abs(shapely.get_coordinates(drawn(shape))) <= [180, 90]).all()
    assert read_well > 100
