"""Totals, and what the size of a unit says about them."""

import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_allclose
from scipy import stats
from supports import shapes, squares

import ball_hausdorff as bh

pytestmark = pytest.mark.filterwarnings("error")
COLUMNS = ["mean", "sd", "lower", "upper"]
BLOCKS = np.indices((12, 12)).reshape(2, -1).T // 3 @ [4, 1]


def tracts(rng):
    """25 towns of 16 tracts, from 1 to 16 wide, which each hold about 1,000 people."""
    edges = np.append(0, np.cumsum(np.repeat([1, 2, 4, 1.5, 3], 4) * rng.uniform(1, 4, 20)))
    i, j = np.indices((20, 20)).reshape(2, -1)
    rows = edges * rng.uniform(0.8, 1.2)
    units = shapes(*shapely.box(edges[i], rows[j] ** 1.1, edges[i + 1], rows[j + 1] ** 1.1))
    return units.assign(town=i // 4 * 5 + j // 4, n=rng.poisson(1000 * rng.lognormal(0, 0.2, 400)))


def towns(units):
    return units[["town", "n", "geometry"]].dissolve("town", "sum")


@pytest.mark.parametrize("weights", [None, "people"])
def test_counts_add_up_and_no_limit_passes_the_whole(rng, weights):
    zones = squares(4, 3).assign(
        n=np.append([0, 0, 1], rng.poisson(3000 * rng.random(13) ** 6) + 2)
    )
    units = squares(12).assign(people=rng.integers(1, 99, 144) * (BLOCKS != 0))
    units.loc[143, "people"] = 0
    found = bh.downscale(zones, "n", units, weights=weights, counts=True, draws=3, seed=0)
    for name in ("mean", "draw_2"):
        assert_allclose(found[name].groupby(BLOCKS).sum(), zones["n"], rtol=1e-12)
    assert_allclose(found["draw_0"], found["draw_0"].round(), atol=1e-9)
    whole = zones["n"].to_numpy()[BLOCKS]
    assert (found[COLUMNS] >= 0).all(axis=None)
    assert (found["upper"] <= whole * (1 + 1e-12)).all()
    assert (found["mean"] > 0).equals((whole > 0) & ((units["people"] > 0) | (weights is None)))


def test_an_even_density_leaves_the_noise_of_counting():
    found = bh.downscale(squares(4, 3).assign(n=900), "n", squares(12), counts=True)
    dealt = stats.binom(900, 1 / 9)
    expected = [100, dealt.std(), *dealt.interval(0.95)]
    assert_allclose(found[COLUMNS], [expected] * 144, rtol=0.05)


def test_small_counts_are_covered(rng):
    units = squares(12)
    units["n"] = rng.poisson(0.7 * np.exp(np.sin(units.centroid.x / 3)))
    found = bh.downscale(units.dissolve(BLOCKS, "sum"), "n", units, counts=True)
    assert units["n"].between(found["lower"], found["upper"]).mean() > 0.92


def test_the_unit_of_a_large_count_hardly_matters(rng):
    zones = squares(4, 3).assign(n=rng.integers(10**6, 10**7, 16))
    people, millions = (
        bh.downscale(z, "n", squares(12), counts=True)[COLUMNS]
        for z in (zones, zones.assign(n=zones["n"] / 1e6))
    )
    assert_allclose(1e6 * millions[["mean", "upper"]], people[["mean", "upper"]], rtol=0.15)


def test_draws_share_the_moments(rng):
    zones = squares(4, 3).assign(n=rng.poisson(100 * rng.lognormal(0, 0.4, 16)))
    found = bh.downscale(zones, "n", squares(6, 2), counts=True, draws=600, seed=0)
    draws = found.filter(like="draw_")
    assert np.abs((draws.mean(axis=1) - found["mean"]) / found["sd"]).max() < 0.2
    assert_allclose(draws.std(axis=1), found["sd"], rtol=0.2)


def test_a_covariate_acts_on_the_log_density(rng):
    units = squares(12).assign(x=rng.normal(size=144))
    units["n"] = rng.poisson(200 * np.exp(1.5 * units["x"]))
    found = bh.downscale(units.dissolve(BLOCKS, "sum"), "n", units, covariates="x", counts=True)
    assert found.attrs["params"]["x"] == pytest.approx(1.5, abs=0.05)
    assert np.std((found["mean"] - units["n"]) / np.sqrt(found["mean"])) < 1.3


@pytest.mark.parametrize("seed", range(4))
def test_a_useless_covariate_settles(seed):
    rng = np.random.default_rng(seed)
    zones = squares(3, 4).assign(n=rng.poisson(1000 * rng.lognormal(0, 2, 9)))
    units = squares(12).assign(x=rng.normal(size=144))
    assert bh.downscale(zones, "n", units, covariates="x", counts=True).attrs["converged"]


def test_nothing_is_shared_as_nothing():
    found = bh.downscale(squares(3, 2).assign(n=0), "n", squares(6), counts=True, draws=1, seed=0)
    assert not found.drop(columns="geometry").any(axis=None)


def test_units_drawn_to_hold_alike_get_alike(rng):
    units = tracts(rng)
    found = bh.downscale(towns(units), "n", units, counts=True)
    assert -1 <= found.attrs["params"]["size_power"] < -0.8
    assert (found["mean"] - units["n"]).std() < 1.1 * units["n"].std()


def test_three_units_alike_do_not_make_a_grid(rng):
    units = tracts(rng)
    largest = units.loc[[units.area.idxmax()]]
    width, height = np.diff(largest.total_bounds.reshape(2, 2), axis=0)[0]
    x, y = units.total_bounds[2], units.total_bounds[3] + height * np.arange(2)
    twins = shapes(*shapely.box(x, y, x + width, y + height)).assign(town=25, n=1000)
    units = pd.concat([units, twins], ignore_index=True)
    assert bh.downscale(towns(units), "n", units, counts=True).attrs["params"]["size_power"] < -0.5


def test_size_counts_for_nothing_where_density_is_even(rng):
    units = tracts(rng)
    units["n"] = rng.poisson(50 * units.area)
    found = bh.downscale(towns(units), "n", units, counts=True)
    assert abs(found.attrs["params"]["size_power"]) < 0.02


def test_a_loose_link_between_zones_is_not_trusted_within_them(rng):
    units = tracts(rng)
    sizes = units.area.groupby(units["town"]).transform("mean")
    units["n"] = rng.poisson(1e4 * units.area / sizes * rng.lognormal(0, 2, 25)[units["town"]])
    params = bh.downscale(towns(units), "n", units, counts=True).attrs["params"]
    assert params["size_power_between"] < -0.5
    assert params["size_power"] > params["size_power_between"] / 3


def test_fragments_are_not_credited_with_how_their_zones_were_drawn(rng):
    zones = tracts(rng)[:140]
    fragments = zones[["geometry"]].overlay(
        shapes(*squares(6, 60).rotate(20, (150, 150))), "identity"
    )
    params = bh.downscale(zones, "n", fragments, counts=True).attrs["params"]
    assert params["zone_size_power"] < -0.8
    assert abs(params["size_power"]) < 0.25


def blocks_in_tracts(rng):
    """36 tracts, each built from 25 blocks to hold 2,500 people. Smaller blocks are denser."""
    widths = np.repeat([1, 1.5, 2, 3, 5, 8], 5) * rng.lognormal(0, 0.5, (2, 30))
    x, y = np.pad(widths.cumsum(axis=1), [(0, 0), (1, 0)])
    i, j = np.indices((30, 30)).reshape(2, -1)
    units = shapes(*shapely.box(x[i], y[j], x[i + 1], y[j + 1])).assign(town=i // 5 * 6 + j // 5)
    shares = units.area**0.4 / (units.area**0.4).groupby(units["town"]).transform("sum")
    return units.assign(n=rng.poisson(2500 * shares * rng.lognormal(0, 0.2, 36)[units["town"]]))


@pytest.mark.parametrize("left", [0, 3])
def test_an_airport_does_not_hide_the_effect_of_size(rng, left):
    units = blocks_in_tracts(rng)
    units.loc[units["town"] == 21, "n"] = [left] + [0] * 24
    zones = towns(units)
    found = bh.downscale(zones, "n", units, counts=True)
    plain = units.area * units["town"].map(zones["n"] / zones.area)
    assert (found["mean"] - units["n"]).std() < 0.8 * (plain - units["n"]).std()


def test_an_empty_zone_is_like_one_that_is_nearly_so(rng):
    zones = squares(4, 3).assign(n=rng.poisson(10**5 * rng.lognormal(0, 0.3, 16)))
    empty, nearly = (
        bh.downscale(zones.assign(n=[left, *zones["n"][1:]]), "n", squares(12), counts=True)
        for left in (0, 10)
    )
    # A lower limit of a few cases may differ by half of one.
    assert_allclose(empty[COLUMNS][BLOCKS > 0], nearly[COLUMNS][BLOCKS > 0], rtol=0.02, atol=0.5)


@pytest.mark.parametrize("contrast", [1, 8])
def test_towns_are_denser_than_the_country_only_if_the_zones_show_it(rng, contrast):
    zones = squares(8)
    x, y = zones.bounds[["minx", "miny"]].to_numpy().T
    places = shapes(*shapely.box(x, y, x + rng.uniform(0.1, 1, 64), y + rng.uniform(0.1, 1, 64)))
    inside, outside = rng.lognormal(7, 0.2, (2, 64))
    truth = rng.poisson(contrast * inside * places.area)
    zones["n"] = truth + rng.poisson(outside * (1 - places.area))
    with pytest.warns(bh.CoverageWarning):
        found = bh.downscale(zones, "n", places, counts=True)
    assert found.attrs["params"]["in_unit"] == pytest.approx(np.log(contrast), abs=0.3)
    assert ((found["lower"] <= truth) & (truth <= found["upper"])).mean() > 0.88


def test_size_may_be_a_covariate_already(rng):
    units = tracts(rng).assign(size=lambda table: np.log(table.area))
    found = bh.downscale(towns(units), "n", units, covariates="size", counts=True)
    assert found.attrs["params"]["size"] == pytest.approx(-1, abs=0.1)


@pytest.mark.parametrize("crs", [None, 4326])
def test_a_grid_clipped_by_a_crowded_coast_is_left_alone(crs):
    land = shapely.Point(26, 26).buffer(5.9)
    zones, grid = squares(6, 2, 20, crs).clip(land, sort=True), squares(24, 0.5, 20, crs)
    areas = shapely.area(np.asarray(zones.geometry))
    zones["n"] = np.round(areas * np.where(areas < 3.99, 9000, 1000))
    cells = grid.clip(land, sort=True)
    with pytest.warns(bh.CoverageWarning):
        whole = bh.downscale(zones, "n", grid, counts=True)["mean"]
    found = bh.downscale(zones, "n", cells, counts=True)
    assert "size_power" not in found.attrs["params"]
    assert_allclose(found["mean"], whole[cells.index], rtol=1e-3)


def test_one_zone_is_shared_by_area():
    found = bh.downscale(squares(1, 2).assign(n=400), "n", squares(2), counts=True)
    assert_allclose(found["mean"], 100)
    assert (found["sd"] > stats.binom(400, 0.25).std()).all()


@pytest.fixture
def subgroup(rng):
    """Cells with people, and the zones' numbers of a group that runs from nobody to everyone."""
    units = squares(12).assign(people=rng.integers(0, 40, 144))
    units["n"] = rng.binomial(units["people"], np.clip(units.centroid.x / 6 - 0.5, 0, 1))
    return units.dissolve(BLOCKS, "sum"), units


def test_a_subgroup_stays_within_its_people(subgroup):
    zones, units = subgroup
    found = bh.downscale(zones, "n", units, weights="people", counts=True, draws=50, seed=0)
    counts = found.drop(columns=["sd", "rate", "geometry"])
    assert counts.le(units["people"] + 1e-9, axis=0).all(axis=None)
    assert_allclose(
        counts.filter(regex="mean|draw").groupby(BLOCKS).sum(), zones[["n"] * 51], atol=1e-9
    )
    assert "Ceiling: no count exceeds its people" in found.attrs["summary"]
    free = bh.downscale(zones, "n", units, weights="people", counts=True, bounds=(0, None))
    assert (free["upper"] > units["people"]).any()


@pytest.mark.parametrize("nudged", [1, 144])
def test_a_thousandth_of_a_person_keeps_the_ceiling(subgroup, nudged):
    zones, units = subgroup
    other = units.assign(people=units["people"] + 1e-3 * (units.index < nudged))
    wanted, found = (
        bh.downscale(zones[4:12], "n", own[36:108], weights="people", counts=True)
        for own in (units, other)
    )
    assert "Ceiling" in found.attrs["summary"]
    assert_allclose(found["sd"], wanted["sd"], rtol=0.01, atol=0.03)


def test_expected_counts_are_no_ceiling(subgroup, rng):
    zones, units = subgroup
    units["people"] += rng.random(144)
    found = bh.downscale(zones, "n", units, weights="people", counts=True)
    assert "Ceiling" not in found.attrs["summary"]


def test_bounds_limit_the_rate(subgroup):
    zones, units = subgroup
    zones["n"] = 2 * zones["people"] + 3 * zones["n"]
    found = bh.downscale(zones, "n", units, weights="people", counts=True, bounds=(2, 5))
    assert found["rate"].between(2, 5).all()
    assert_allclose(found["rate"] * units["people"], found["mean"], atol=1e-9)
    assert_allclose(found["mean"].groupby(BLOCKS).sum(), zones["n"])
    with pytest.raises(ValueError, match="its weight lies outside 0 to 4 at position"):
        bh.downscale(zones, "n", units, weights="people", counts=True, bounds=(0, 4))


def test_a_rate_has_no_fringe_along_a_coast():
    zones, units = squares(3, 3, 0.5).assign(n=900), squares(10).assign(people=1000)
    with pytest.warns(bh.CoverageWarning, match="count is for that part"):
        found = bh.downscale(zones, "n", units, weights="people", counts=True)
    assert_allclose(found["rate"], 0.1, rtol=0.01)


def test_a_fraction_in_one_total_hardly_matters(rng):
    zones = squares(4, 3).assign(n=rng.poisson(20, 16).astype(float))
    wanted = bh.downscale(zones, "n", squares(12), counts=True)
    zones.loc[0, "n"] += 0.01
    assert_allclose(
        bh.downscale(zones, "n", squares(12), counts=True)["sd"], wanted["sd"], rtol=0.02
    )


def test_points_share_their_zone(rng):
    homes = shapes(*shapely.points(rng.uniform(0, [12, 9], (300, 2))))
    zones = squares(4, 3).assign(n=rng.poisson(500, 16))
    with pytest.warns(bh.CoverageWarning, match="positions 3, 7, 11, 15: no fine unit"):
        found = bh.downscale(zones, "n", homes, counts=True)
    sums = found["mean"].groupby(homes.sjoin(zones)["index_right"]).sum()
    assert_allclose(sums, zones["n"][sums.index])
