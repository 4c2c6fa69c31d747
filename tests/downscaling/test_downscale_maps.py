"""Maps that do not match, seen through an even density."""

import re

import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_allclose
from pyproj import Geod
from supports import shapes, squares

import ball_hausdorff as bh

pytestmark = pytest.mark.filterwarnings("ignore::ball_hausdorff.CoverageWarning")
COLUMNS = ["mean", "sd", "lower", "upper"]


def shared(zones, units, **options):
    """Each unit's count, of 1,000 for each unit of area."""
    zones = zones.assign(n=1000 * shapely.area(np.asarray(zones.geometry)))
    return bh.downscale(zones, "n", units, counts=True, **options)["mean"].to_numpy()


@pytest.mark.parametrize("radius", [0.2, 0.283, 0.33, 0.9])
def test_overlapping_catchments_each_get_their_own(radius):
    discs = shapes(*squares(4, 0.5, 1).centroid.buffer(radius))
    assert_allclose(shared(squares(4), discs), 1000 * discs.area, rtol=1e-3)


def test_repeated_and_nested_targets_agree(rng):
    zones, cells = squares(3, 2).assign(n=rng.integers(100, 900, 9)), squares(6)
    once = bh.downscale(zones, "n", cells, counts=True)
    found = bh.downscale(zones, "n", pd.concat([cells, cells, zones[["geometry"]]]), counts=True)
    assert_allclose(found[COLUMNS][:72], pd.concat([once, once])[COLUMNS], rtol=0.03)
    assert_allclose(found[COLUMNS][72:], np.outer(zones["n"], [1, 0, 1, 1]), rtol=1e-12)


@pytest.mark.parametrize("width", [1e-4, 0.25, 0.92, 0.99])
@pytest.mark.parametrize(("zones", "start"), [(3, 1), (3, 0)])
def test_a_lone_target_gets_its_share(width, zones, start):
    target = shapes(shapely.box(start, start, start + width, start + 1))
    assert_allclose(shared(squares(zones), target), 1000 * width, rtol=1e-3)


def test_most_of_a_lone_zone_is_not_all_of_it():
    assert_allclose(shared(squares(1), shapes(shapely.box(0, 0, 0.92, 1))), 920)


@pytest.mark.parametrize("drawing", ["wavy", "simplified", "shrunk"])
def test_two_drawings_of_a_coast_keep_the_total(drawing):
    turn = np.linspace(0, 2 * np.pi, 400)[:-1]

    def island(radii):
        return shapely.Polygon(np.column_stack([radii * np.cos(turn), radii * np.sin(turn)]) + 3)

    other = {
        "wavy": island(2.9 + 0.08 * np.sin(40 * turn)),
        "simplified": island(2.9).simplify(0.03),
        "shrunk": island(2.88),
    }[drawing]
    zones, units = squares(3, 2).clip(island(2.9)), squares(2, 3).clip(other)
    assert shared(zones, units).sum() == pytest.approx(1000 * zones.area.sum(), rel=1e-12)


def test_no_sliver_loses_its_share_or_takes_a_zone():
    zones = shapes(shapely.box(0, 0, 1, 1), shapely.box(1, 0, 2, 1))
    units = shapes(shapely.box(0, 0, 1.004, 1), shapely.box(1.004, 0, 2, 1))
    assert_allclose(shared(zones, units), [1004, 996], rtol=1e-4)
    assert_allclose(shared(zones, units[:1], gaps_are_empty=True), 1004, rtol=1e-4)


def test_an_uncovered_part_keeps_its_share_unless_it_is_empty():
    zones, cells = squares(2, 5), squares(10).drop(11)
    with pytest.warns(bh.CoverageWarning, match="coarse at position 0: .* only part"):
        assert_allclose(shared(zones, cells), 1000, rtol=1e-3)
    assert shared(zones, cells, gaps_are_empty=True).sum() == pytest.approx(1e5)


@pytest.mark.parametrize("role", ["weights", "covariates"])
def test_a_unit_that_lacks_a_value_is_a_gap(rng, role):
    zones = squares(3, 3).assign(n=rng.integers(900, 1100, 9))
    cells = squares(9).assign(x=np.where(np.arange(81) % 10, rng.uniform(1, 2, 81), np.nan))
    with pytest.warns(bh.MissingWarning):
        found = bh.downscale(zones, "n", cells, counts=True, gaps_are_empty=True, **{role: "x"})
    assert found["mean"].isna().equals(cells["x"].isna())
    assert found["mean"].sum() == pytest.approx(zones["n"].sum())


@pytest.mark.parametrize("kind", [bool, str, "category"])
def test_a_gap_is_like_the_labels_around_it(kind):
    """Each zone has one label, so its gap is as dense as its units."""
    zones = squares(4, 3).assign(is_town=np.arange(16) % 3 == 0)
    zones["n"] = np.where(zones["is_town"], 9000, 900)
    cells = squares(12).sjoin(zones, predicate="within").assign(w=1.5)
    cells = cells.assign(
        is_town=cells["is_town"].astype(kind), w=cells["w"].mask(cells.index % 7 == 0)
    )
    with pytest.warns(bh.MissingWarning):
        found = bh.downscale(zones, "n", cells, counts=True, weights="w", covariates="is_town")
    assert_allclose(found["mean"], (cells["n"] / 9).where(cells["w"].notna()), rtol=0.01)


def test_untouched_units_are_reported(rng):
    zones, cells = squares(3, 2).assign(v=rng.normal(size=9)), squares(6)
    first = cells.within(zones.geometry[0])
    with pytest.warns(bh.CoverageWarning, match="fine at positions 0, 1, 6, 7.*NaN"):
        assert bh.downscale(zones[1:], "v", cells)["mean"].isna().equals(first)
    with pytest.warns(bh.CoverageWarning, match="coarse at positions 1, 2.*no fine unit"):
        alone = bh.downscale(zones, "v", cells[first])["mean"]
    assert_allclose(alone, bh.downscale(zones, "v", cells)["mean"][first], atol=1e-3)


def test_a_unit_that_sticks_out_is_less_certain(rng):
    zones = squares(4).assign(v=rng.uniform(5, 9, 16))
    target = shapes(shapely.box(0, 0, 4, 4).union(shapely.box(0, 0, 10, 3)))
    assert bh.downscale(zones, "v", target)["sd"][0] > 0.05
    with pytest.warns(bh.CoverageWarning, match="count is for that part"):
        found = bh.downscale(zones, "v", target, counts=True)
    assert_allclose(found[COLUMNS], [zones["v"].sum() * np.array([1, 0, 1, 1])])


@pytest.mark.parametrize(
    "extra",
    [shapely.box(1, 1, 2, 2), shapely.box(2.95, 0, 4, 1), shapely.box(0.1, 0.1, 0.11, 0.11)],
)
def test_zones_that_repeat_or_overlap_are_refused_wherever_they_lie(extra):
    zones = shapes(*squares(3).geometry, extra)
    with pytest.raises(ValueError, match=r"coarse at positions \d, 9 overlap or repeat"):
        shared(zones, shapes(shapely.box(0, 2, 1, 3)))


def test_ragged_borders_and_invalid_polygons_hardly_matter(rng):
    zones, cells = squares(3, 2).assign(v=rng.normal(size=9)), squares(6)
    clean = bh.downscale(zones, "v", cells)
    rings = [shapely.get_coordinates(zone)[:-1] for zone in zones.segmentize(0.1)]
    ragged = zones.set_geometry([shapely.Polygon(r + rng.normal(0, 0.004, r.shape)) for r in rings])
    spiked = "POLYGON ((0 0, 1 0, 1 1, 1.001 1, 1 1.001, 1 1, 0 1, 0 0, -5 0, 0 0))"
    cells.loc[0, "geometry"] = shapely.from_wkt(spiked)
    assert not cells.is_valid.all()
    assert_allclose(bh.downscale(ragged, "v", cells)[COLUMNS], clean[COLUMNS], atol=0.06)


@pytest.mark.parametrize("whole", [shapely.MultiPolygon, shapely.GeometryCollection])
@pytest.mark.parametrize("size", [1, 1.5])
def test_parts_that_touch_or_overlap_all_count(whole, size):
    x, y = np.indices((4, 4)).reshape(2, -1)
    block = whole(list(shapely.box(x, y, np.minimum(x + size, 4), y + 1)))
    assert_allclose(shared(squares(2, 2), shapes(block)), 16000)


def test_a_long_outline_gives_the_same_pieces():
    turn = np.linspace(0, 2 * np.pi, 12000)[:-1]
    radii = 8 + np.sin(9 * turn) + 0.02 * np.sin(900 * turn)
    star = shapely.Polygon(np.column_stack([radii * np.cos(turn), radii * np.sin(turn)]) + 10)
    cells = squares(20)
    found = np.nan_to_num(shared(shapes(star), cells))
    assert_allclose(found, 1000 * cells.intersection(star).area, atol=1e-3)


@pytest.mark.parametrize("crs", [4326, 3857, 3413, 6933, "+proj=merc +units=ft +pm=paris"])
def test_shares_are_true_areas_in_any_crs(crs):
    y = np.array([50.0, 60, 70])
    bands = shapes(*shapely.segmentize(shapely.box(0, y, 30, y + 10), 0.5), crs=4326)
    zone = bands.dissolve().assign(n=1000)
    found = bh.downscale(zone.to_crs(crs), "n", bands.to_crs(crs), counts=True)["mean"]
    areas = np.abs([Geod(ellps="WGS84").geometry_area_perimeter(b)[0] for b in bands.geometry])
    # Longitudes and latitudes are on the sphere, as distances are.
    assert_allclose(found, 1000 * areas / areas.sum(), rtol=3e-3 if crs == 4326 else 1e-3)


@pytest.mark.parametrize("style", ["0 to 360", "jumping", "cut"])
def test_the_antimeridian_is_no_boundary(rng, style):
    def placed(table, east):
        return table.set_geometry(table.translate(east, 55)).set_crs(4326)

    zones, cells = squares(4, 2).assign(v=rng.normal(size=16)), squares(8)
    expected = bh.downscale(placed(zones, 0), "v", placed(cells, 0))
    across = placed(zones, 176.6)
    if style == "jumping":
        across.geometry = shapely.transform(across.geometry.array, lambda p: (p + 180) % 360 - 180)
    if style == "cut":
        halves = (across.clip_by_rect(w, 0, w + 180, 90) for w in (0, 180))
        across.geometry = next(halves).union(next(halves).translate(-360))
    found = bh.downscale(across, "v", placed(cells, 176.6))
    assert_allclose(found[COLUMNS], expected[COLUMNS], atol=0.05)


def test_the_whole_globe_is_shared_by_true_area():
    edges = np.arange(-90, 91, 30)
    bands = shapes(*shapely.box(-180, edges[:-1], 180, edges[1:]), crs=4326)
    globe = shapes(shapely.box(-180, -90, 180, 90), crs=4326).assign(n=2000)
    found = bh.downscale(globe, "n", bands, counts=True)["mean"]
    assert_allclose(found, 1000 * np.diff(np.sin(np.radians(edges))), rtol=1e-9)


def test_no_municipality_is_lost_to_nearly_matching_borders(real_map):
    brazil = real_map("brazil_municipalities")
    # A floating-point overlay finds no area of Cupira within its own state.
    towns = brazil[brazil["id"].astype(str).str.startswith(("25", "26"))]
    states = towns.set_geometry(towns.make_valid()).dissolve(towns["id"].astype(str).str[:2])
    found = bh.downscale(states.assign(n=[100, 900]), "n", towns, counts=True)
    assert (found["mean"] > 0).all()
    assert found["mean"].sum() == pytest.approx(1000)


@pytest.mark.parametrize("layers", [1, 2])
def test_a_piece_that_plain_floats_lose_is_cut_again(monkeypatch, layers):
    def losing(a, b, grid_size=None):
        found = intersection(a, b, grid_size=grid_size)
        found[: grid_size is None] = shapely.Polygon()
        return found

    intersection = shapely.intersection
    monkeypatch.setattr(shapely, "intersection", losing)
    assert_allclose(shared(squares(3, 2), pd.concat([squares(2, 3)] * layers)), 9000, rtol=1e-3)


def test_thin_zones_cut_the_other_way():
    x = np.arange(60.0)
    lanes, rows = (
        shapes(*shapely.box(x, 0, x + 1, 40)),
        shapes(*shapely.box(0, x[:40], 60, x[:40] + 1)),
    )
    assert_allclose(shared(lanes, rows), 60_000, rtol=1e-3)


def test_one_warning_gives_the_amounts_that_gaps_lose_and_move():
    zones = squares(2, 10).assign(n=1000)
    # A hole in the first zone, and a shore of the last.
    hole, shore = shapely.box(4, 4, 6, 6), shapely.box(19.8, 10, 20, 20)
    units = shapes(*squares(4, 5).difference(hole | shore))
    with pytest.warns(bh.CoverageWarning) as caught:
        found = bh.downscale(zones, "n", units, counts=True)
    (text,) = [str(warning.message) for warning in caught]
    assert re.search(r"position 0: .* 4% of this zone.* 1% of the total", text)
    assert re.search(r"position 3: .* 2% of this zone.* 0.5% of the total", text)
    assert found["mean"].sum() == pytest.approx(3960, rel=1e-3)


def test_a_share_in_a_warning_has_no_exponent():
    units = pd.concat([squares(2)[1:], squares(1, 0.002)], ignore_index=True)
    with pytest.warns(bh.CoverageWarning, match="100% of this zone.* 25% of the total"):
        shared(squares(2), units)
