"""The Hausdorff distance: known values, oracles and the inputs that stall a naive search."""

import geopandas as gpd
import numpy as np
import pytest
import shapely
import shapely.affinity
import shapely.ops
from hausdorff_oracle import Chart, Figure, Plane, bracket, random_geometry
from scipy.spatial import cKDTree
from shapely import GeometryCollection, LineString, MultiPoint, Point, Polygon, box
from zoo import MAPS

import ball_hausdorff as bh

UNIT_SPHERE = bh.Sphere(1.0)
#: The documented accuracy, for shapes whose extent is about 1.
RTOL, FLOOR = 1e-9, 1e-13


def hausdorff(a, b, space=None):
    return bh.distance(a, b, metric="hausdorff", space=space).item()


def directed(a, b, space=None):
    return bh.directed_hausdorff(a, b, space=space).item()


def close_to(value):
    return pytest.approx(value, rel=RTOL, abs=FLOOR)


def circle(n, radius=1.0, phase=0.0):
    turn = phase + np.arange(n) * 2 * np.pi / n
    return radius * np.column_stack([np.cos(turn), np.sin(turn)])


def parallel(lat, n):
    return [(lon, lat) for lon in np.linspace(-180, 180, n + 1)]


@pytest.mark.cases("hausdorff")
def test_known_values(case):
    x = gpd.GeoSeries.from_wkt(case["wkt"], crs=case["crs"])
    expected = pytest.approx(case["expect"]["distance"], rel=case["rtol"], abs=case["atol"])
    assert bh.pairwise(x, metric="hausdorff")[0, 1] == expected
    assert bh.directed_hausdorff(x, x.array[::-1]).max() == expected


@pytest.mark.parametrize("lattice", [False, True])
def test_random_planar_shapes_match_sampling(rng, lattice):
    widths = []
    for trial in range(40):
        a, b = random_geometry(rng, lattice), random_geometry(rng, lattice)
        if trial % 2:
            # With its outline covered, only the inside of `a` can hold the maximum.
            b = GeometryCollection([b, shapely.multilinestrings(Figure(a, Plane()).edges)])
        low, high = bracket(Figure(a, Plane()), Figure(b, Plane()))
        assert low * (1 - RTOL) - FLOOR <= directed(a, b) <= high + FLOOR, (a.wkt, b.wkt)
        widths.append(high - low)
    assert np.median(widths) < RTOL


@pytest.mark.parametrize("size", [1e-5, 0.5, 20])
@pytest.mark.parametrize("other", [(180, 41), (0, -41), (-90, 0), (20, 90)])
def test_random_spherical_shapes_match_sampling(rng, size, other):
    charts = Chart(180, 41), Chart(*other)
    for trial in range(8):
        drawn = [
            shapely.transform(random_geometry(rng, trial % 2), lambda xy: xy * size) for _ in charts
        ]
        low, high = bracket(*map(Figure, drawn, charts), budget=400)
        a, b = map(Chart.geographic, charts, drawn)
        assert low * (1 - RTOL) - FLOOR <= directed(a, b, UNIT_SPHERE) <= high + FLOOR


@pytest.mark.parametrize("chart", [None, Chart(180, 90), Chart(33, 41)])
def test_nudging_shared_edges_moves_the_distance_no_further(rng, chart):
    def nudged(shape, size):
        def nudge(xy):
            moved = xy + size * rng.uniform(-1, 1, xy.shape)
            return np.vstack([moved[:-1], moved[0]]) if shape.geom_type == "LinearRing" else moved

        if hasattr(shape, "geoms"):
            return GeometryCollection([nudged(part, size) for part in shape.geoms])
        if shape.geom_type == "Polygon":
            shell, *holes = (nudged(ring, size) for ring in shapely.get_rings(shape))
            return Polygon(shell, holes)
        return shapely.transform(shape, nudge)

    sizes = np.array([0, 1e-16, 1e-15, 1e-14, 1e-13, 1e-11, 1e-8])
    for trial in range(30):
        a, b = random_geometry(rng, True), random_geometry(rng, True)
        b = [b, a, GeometryCollection([a, a, b])][trial % 3]
        a, b = ([nudged(shape, size) for size in sizes] for shape in (a, b))
        if chart:
            a, b = chart.geographic(a), chart.geographic(b)
        d = bh.directed_hausdorff(a, b, space=chart and UNIT_SPHERE)
        assert (abs(d - d[0]) <= 3 * sizes + RTOL * d[0] + 2 * FLOOR).all()


def test_it_is_a_metric(rng):
    d = bh.pairwise([random_geometry(rng, True) for _ in range(60)], metric="hausdorff")
    assert (d[:, None, :] <= (d[:, :, None] + d[None]) * (1 + RTOL) + FLOOR).all()


@pytest.mark.parametrize("scale", [1e-300, 1e-120, 1e12, 1e300])
def test_any_scale(rng, scale):
    x = [random_geometry(rng, False) for _ in range(12)]
    scaled = bh.pairwise(shapely.transform(x, lambda xy: xy * scale), metric="hausdorff")
    assert scaled / scale == close_to(bh.pairwise(x, metric="hausdorff"))


def test_a_huge_row_does_not_blur_tiny_ones():
    tiny = box(0, 0, 1e-120, 1e-120)
    d = bh.pairwise([tiny, tiny.exterior, Point(1e12, 0)], metric="hausdorff")
    assert d[0, 1] / 1e-120 == close_to(0.5)


def test_millimetre_shapes_at_utm_offsets(rng):
    offset = np.array([612345.678, 5123456.789])
    far = shapely.transform(
        [random_geometry(rng, False) for _ in range(12)], lambda xy: xy * 1e-3 + offset
    )
    near = shapely.transform(far, lambda xy: xy - offset)
    np.testing.assert_allclose(
        bh.pairwise(far, metric="hausdorff"), bh.pairwise(near, metric="hausdorff"), rtol=RTOL
    )


@pytest.mark.parametrize(
    ("point", "shape", "expected"),
    [
        ((25, 35), Polygon(box(0, 0, 1, 1).exterior, [box(20, 30, 30, 40).exterior]), 0),
        ((0.5, 2), Polygon([(0, 0), (4, 4), (4, 0), (0, 4)]), 0),
        ((2, 0), Polygon([(0, 0), (4, 4), (4, 0), (0, 4)]), 2**0.5),
        ((3, 2), shapely.MultiPolygon([box(0, 0, 4, 4), box(2, 0, 6, 4)]), 0),
        ((3, 2), Polygon(box(0, 0, 4, 4).exterior, [box(2, 0, 6, 4).exterior]), 1),
        ((2, 2), box(0, 0, 4, 4).exterior, 2),
        ((2, 1), Polygon([(0, 0), (4, 0), (2, 0)]), 1),
        ((1, 0), GeometryCollection([Polygon(), GeometryCollection([Point(), Point(4, 4)])]), 5),
    ],
    ids=[
        "island hole",
        "bow-tie",
        "beside bow-tie",
        "overlapping parts",
        "overlapping hole",
        "ring",
        "flat",
        "empty members",
    ],
)
def test_what_a_shape_covers(point, shape, expected):
    assert directed(Point(point), shape) == close_to(expected)


@pytest.fixture(params=["plane", "small", "wide"])
def place(request):
    """Turns shapes off the axes, and gives their space. Straight lines stay straight."""
    turn = np.array([[0.8, 0.6], [-0.6, 0.8]])
    if request.param == "plane":
        return lambda *shapes: (*shapely.transform(shapes, lambda xy: xy @ turn), None)
    size = 1e-4 if request.param == "small" else 1.0
    return lambda *shapes: (
        *Chart(179, 60).geographic(shapely.transform(shapes, lambda xy: size * xy @ turn)),
        UNIT_SPHERE,
    )


@pytest.mark.parametrize("cut", ["strips", "fan", "mosaic", "bricks", "thrice"])
def test_a_polygon_is_at_zero_from_its_pieces(rng, place, cut):
    whole, t = box(0, 0, 1, 1), np.linspace(0, 1, 501)
    rim = shapely.get_coordinates(whole.segmentize(0.01))
    pieces = {
        "strips": lambda: shapely.box(t[:-1], 0, t[1:], 1),
        "fan": lambda: [Polygon([(0.3, 0.4), *rim[i : i + 2]]) for i in range(len(rim) - 1)],
        "mosaic": lambda: whole.intersection(
            shapely.voronoi_polygons(MultiPoint(rng.random((300, 2))), extend_to=whole).geoms
        ),
        "bricks": lambda: [
            box(i / n, (n - 1) / 20, (i + 1) / n, n / 20) for n in range(1, 21) for i in range(n)
        ],
        "thrice": lambda: [whole.segmentize(step) for step in (0.3, 0.07, 0.011)],
    }[cut]()
    assert hausdorff(*place(whole, GeometryCollection(list(pieces)))) == 0


def test_redundant_vertices_change_nothing(rng, place):
    star = Polygon(circle(200) * rng.uniform(0.2, 1, (200, 1)))
    assert hausdorff(*place(star, star.segmentize(0.01).reverse())) == 0


@pytest.mark.parametrize("gap", [1e-11, 1e-6, 0.2])
def test_flat_maxima(gap):
    whole = box(0, 0, 1, 1)
    halves = shapely.MultiPolygon([box(0, 0, 0.5 - gap, 1), box(0.5 + gap, 0, 1, 1)])
    inner = box(gap, gap, 1 - gap, 1 - gap)
    line = LineString([(0, 0), (1, 0)])
    beside = LineString([(0, gap), (1, gap)]).segmentize(1e-3)
    for a, b, expected in [
        (whole, GeometryCollection([halves, whole.exterior]), gap),
        (whole, inner, gap * 2**0.5),
        (inner, whole, 0),
        (line, beside, gap),
    ]:
        a, b = (shapely.affinity.rotate(shape, 31, origin=(0, 0)) for shape in (a, b))
        assert directed(a, b) == close_to(expected)


@pytest.mark.parametrize("n", [3, 64, 5000])
def test_many_sided_circles(n):
    disc, apothem = Polygon(circle(n)), np.cos(np.pi / n)
    assert hausdorff(disc, disc.exterior) == close_to(apothem)
    assert hausdorff(disc, MultiPoint(circle(n))) == close_to(1)
    assert hausdorff(disc, Polygon(circle(n, phase=np.pi / n))) == close_to(1 - apothem)
    # The widest gap in a ring is between a corner of the hole and two sides of the shell.
    ring = Polygon(circle(n), [circle(n, 0.5)])
    assert hausdorff(ring, ring.boundary) == close_to(0.5 * apothem / (1 + apothem))


def test_a_lattice_of_equal_peaks():
    points = MultiPoint(np.mgrid[:60, :60].reshape(2, -1).T)
    assert hausdorff(box(0, 0, 59, 59), points) == close_to(0.5**0.5)


POLAR_SEAM = Polygon([(180, -90), (-180, -90), *parallel(-70, 36)])


@pytest.mark.parametrize(
    ("a", "b", "degrees"),
    [
        (POLAR_SEAM, Polygon(parallel(-70, 36)), 0),
        (Polygon(parallel(-70, 36)), POLAR_SEAM, 0),
        (POLAR_SEAM, Point(0, 90), 180),
        (box(-10, -10, 10, 10), Point(177, 3), 180),
        (LineString([(-60, 0), (60, 0)]), Point(180, 20), 160),
        (box(-20, -20, 20, 20), LineString([(175, 0), (-175, 0)]), 175),
        (box(-20, -20, 20, 20), LineString([(180, -1e-7), (180, 1e-7)]), 180 - 1e-7),
        (LineString(parallel(0, 3)), Point(0, 90), 90),
        (LineString(parallel(0, 3)), LineString([(0, 90), (0, 90)]), 90),
        (box(-80, -40, 80, 40), MultiPoint([(0, 90), (0, -90)]), 90),
        (Polygon(parallel(60, 4)), LineString(parallel(0, 3)), 90),
        (
            Polygon(parallel(30, 8)),
            GeometryCollection([Point(0, 90), LineString(parallel(0, 3))]),
            45,
        ),
        (LineString([(90, 0), (90, 80)]), LineString([(0, -10), (0, 10)]), 90),
        (LineString([(0, 0), (179.999, 0)]), MultiPoint([(0, 0), (179.999, 0)]), 179.999 / 2),
        (LineString([(350, 5), (370, 5)]), LineString([(-10, 5), (10, 5)]), 0),
        (Point(0, 90), Polygon(parallel(0, 4)), 0),
        (Point(0, 90), Polygon(parallel(0, 4)[::-1]), 90),
    ],
)
def test_poles_antipodes_and_plateaus(a, b, degrees):
    assert directed(a, b, UNIT_SPHERE) == close_to(np.radians(degrees))


@pytest.mark.parametrize("reverse", [False, True])
def test_a_ring_in_no_hemisphere_holds_its_smaller_side(rng, reverse):
    band = box(-170, -20, 170, 20).segmentize(1)
    lon, lat = rng.uniform([-180, -90], [180, 90], (500, 2)).T
    d = bh.directed_hausdorff(
        shapely.points(lon, lat), band.reverse() if reverse else band, space=UNIT_SPHERE
    )
    np.testing.assert_array_equal(d == 0, (abs(lon) < 170) & (abs(lat) < 20))


def test_the_published_matrix(real_map, data_file):
    published = 1000 * np.load(data_file("pm25_la_hausdorff_km.npy"))
    found = bh.pairwise(real_map("pm25_la"), metric="hausdorff")
    np.testing.assert_allclose(found, published, rtol=0, atol=1e-3)


@pytest.mark.parametrize("name", MAPS)
def test_real_maps_obey_the_bounds_that_balls_give(real_map, rng, name):
    x = real_map(name)
    x = x if len(x) < 300 else x.iloc[np.sort(rng.choice(len(x), 300, replace=False))]
    d, balls = bh.pairwise(x, metric="hausdorff"), bh.balls(x)
    apart, r = bh.pairwise(balls.centers, space=balls.space), balls.radii
    assert (d >= np.maximum(abs(r[:, None] - r), apart - r[:, None] - r) * (1 - RTOL) - 1e-6).all()
    assert (d <= (apart + r[:, None] + r) * (1 + RTOL) + 1e-6).all()
    assert (bh.distance(x[::10], x[::10].reverse(), metric="hausdorff") == 0).all()


def test_real_zones_against_their_outlines_give_the_inscribed_circle(real_map):
    zones = real_map("glasgow_iz").geometry[:40]
    inscribed = [
        shapely.ops.polylabel(zone, 1e-3).distance(zone.boundary) for zone in zones.explode()
    ]
    found = bh.distance(zones.explode(), zones.explode().boundary, metric="hausdorff")
    np.testing.assert_allclose(found, inscribed, rtol=0, atol=1e-3)


def test_real_neighbours_match_dense_sampling(real_map):
    zones = real_map("glasgow_iz").geometry.to_numpy()
    i, j = shapely.STRtree(zones).query(zones, "touches")[:, ::150]
    for a, b in zip(zones[i], zones[j], strict=True):
        low, high = bracket(Figure(a, Plane()), Figure(b, Plane()), budget=300)
        assert low * (1 - RTOL) <= directed(a, b) <= high * (1 + RTOL)


def test_a_state_is_at_zero_from_its_counties(real_map):
    counties = real_map("nc_sids").to_crs(32119).geometry
    assert hausdorff(counties.union_all(), GeometryCollection(list(counties))) < 1e-6


def test_vertex_metric_equals_geos(rng, real_map):
    for x in (
        np.array([random_geometry(rng, trial % 2) for trial in range(40)]),
        real_map("glasgow_iz").geometry.to_numpy()[:25],
    ):
        # Shapely 2.0 refuses a view of its other argument, and its GEOS sets a stray flag.
        with np.errstate(invalid="ignore"):
            geos = shapely.hausdorff_distance(x[:, None].copy(), x)
        np.testing.assert_allclose(bh.pairwise(x, metric="vertex_hausdorff"), geos, rtol=1e-12)


def test_vertex_metric_adds_no_vertex_to_long_arcs():
    x = gpd.GeoSeries([LineString([(0, 0), (170, 0)]), MultiPoint([(0, 0), (170, 1)])], crs=4326)
    found = bh.pairwise(x, metric="vertex_hausdorff", space=UNIT_SPHERE)
    assert found[0, 1] == close_to(np.radians(1))


@pytest.mark.parametrize("dimension", [1, 2, 3, 10])
def test_point_sets_match_scipy(rng, dimension):
    sets = [rng.normal(rng.normal(), 1, (k, dimension)) for k in (1, 2, 33, 700, 3000)]
    sets += [sets[-1][::-1], sets[-1].round()]
    one_way = np.array([[cKDTree(b).query(a)[0].max() for b in sets] for a in sets])
    np.testing.assert_allclose(bh.directed_hausdorff(sets, sets[3:4]), one_way[:, 3], rtol=RTOL)
    np.testing.assert_allclose(
        bh.pairwise(sets, metric="hausdorff"), np.maximum(one_way, one_way.T), rtol=RTOL
    )


@pytest.mark.parametrize(
    ("space", "p"),
    [
        (bh.Manhattan(), 1),
        (bh.Torus((1.0, 1.0), norm=1), 1),
        (bh.Torus((1.0, 1.0), norm=2), 2),
    ],
)
def test_point_sets_in_other_spaces(rng, space, p):
    sets = [rng.random((k, 2)) for k in (1, 5, 40, 900)]
    trees = [cKDTree(b, boxsize=1 if isinstance(space, bh.Torus) else None) for b in sets]
    one_way = np.array([[tree.query(a, p=p)[0].max() for tree in trees] for a in sets])
    for x in (sets, [MultiPoint(points) for points in sets]):
        found = bh.pairwise(x, metric="hausdorff", space=space)
        np.testing.assert_allclose(found, np.maximum(one_way, one_way.T), rtol=RTOL)
    with pytest.raises(ValueError, match=r"position 1 has edges.*extract_unique_points"):
        hausdorff([Point(0, 0), box(0, 0, 0.1, 0.1), Point(0, 0)], Point(0, 0), space)


def ragged(rng, n, wobble):
    turn = np.sort(rng.uniform(0, 2 * np.pi, n))
    sizes = 0.2 * (1 + wobble * rng.uniform(-1, 1, (n, 1)))
    return Polygon(np.column_stack([np.cos(turn), np.sin(turn)]) * sizes)


@pytest.mark.parametrize("chart", [None, Chart(180, 90), Chart(33, 41)])
def test_two_versions_of_a_shape_differ_most_in_a_pocket(rng, chart):
    """The same set in two halves has no outline to follow, so it takes the general search."""
    halves, pockets = np.array([box(-1, -1, 0, 1), box(0, -1, 1, 1)]), 0
    for trial in range(60):
        a = ragged(rng, 90, 0.02 if trial % 2 else 0.3) | Point(0.3, 0).buffer(0.02)
        b = [a.simplify(0.002), a.buffer(0.001, 1), shapely.affinity.rotate(a, 0.2)][trial % 3]
        x, y, size = *rng.uniform(-0.09, 0.09, 2), rng.uniform(0.001, 0.02)
        lake, inlet = Point(x, y).buffer(size, 2), LineString([(x, y), (-1, y)]).buffer(1e-4)
        b = [b - lake, b - lake - inlet, (b - lake).reverse(), b][trial % 4]
        a = a - Point(x, y).buffer(size / 9) if trial % 5 == 0 else a
        pieces = GeometryCollection(list(shapely.intersection(b, halves)))
        outline, space = a.boundary, chart and UNIT_SPHERE
        if chart:
            a, b, pieces, outline = chart.geographic([a, b, pieces, outline])
        found, expected, by_outline = bh.directed_hausdorff(
            [a, a, outline], [b, pieces, b], space=space
        )
        assert found == pytest.approx(expected, rel=2 * RTOL, abs=2 * FLOOR)
        pockets += found > 1.01 * by_outline
    assert pockets > 20


@pytest.mark.parametrize("n", [2, 3, 17, 257, 258, 600])
@pytest.mark.parametrize("is_closed", [False, True])
def test_chains_on_either_side_of_the_length_that_is_sorted(rng, n, is_closed):
    walks = rng.normal(size=(12, n, 2)).cumsum(axis=1)
    lines = shapely.linestrings(np.hstack([walks, walks[:, :1]]) if is_closed else walks)
    found = bh.distance(lines[:6], lines[6:], metric="vertex_hausdorff")
    assert found == close_to(shapely.hausdorff_distance(lines[:6], lines[6:]))


def test_a_neighbour_that_fills_a_bay_is_farthest_in_its_middle(rng):
    """The bay's mouth is too narrow to matter, so the answer is the radius of its widest disc."""
    for _ in range(30):
        width, height = rng.uniform(1, 8, 2)
        west, south = rng.uniform(0.5, 1.5, 2)
        mouth = box(west + 0.1, 0, west + 0.2, south)
        bay = box(west, south, west + width, south + height).union(mouth)
        pair = GeometryCollection([bay, box(0, 0, 10, 10).difference(bay)])
        turned = shapely.affinity.rotate(pair, rng.choice([0, 90, rng.uniform(0, 360)]))
        assert directed(*turned.geoms) == close_to(min(width, height) / 2)
