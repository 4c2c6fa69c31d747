"""Several columns at once: parts and their whole, totals among means, and zones' weights."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from supports import shapes, squares

import ball_hausdorff as bh

pytestmark = pytest.mark.filterwarnings("error")
COLUMNS = ["mean", "sd", "lower", "upper"]
NAMES = ["owners", "homes", "people", "renters", "men", "women", "rare"]
ZONES = np.indices((12, 12)).reshape(2, -1).T // 2 @ [6, 1]


def census(rng, size=400):
    """144 units in 36 zones. Men + women = people, and owners + renters = homes."""
    units = squares(12)
    smooth, rough = (bh.simulate(units, bh.Exponential(s), seed=rng)[0] for s in (6, 1))
    units["people"] = rng.poisson(size * np.exp(0.5 * smooth))
    units["men"] = rng.binomial(units["people"], 0.5)
    units["homes"] = rng.binomial(units["people"], 0.4)
    units["owners"] = rng.binomial(units["homes"], special.expit(0.5 + 0.8 * rough))
    units["rare"] = rng.binomial(units["people"], 1e-3)
    units["women"] = units["people"] - units["men"]
    units["renters"] = units["homes"] - units["owners"]
    return units, units.dissolve(ZONES, "sum")


def amounts(found):
    """Each response's means and draws."""
    return {name: table.filter(regex="mean|draw") for name, table in found.items()}


TARGETS = {
    "nested": lambda: squares(12),
    "askew": lambda: shapes(*squares(5, 2.4).geometry),
    "overlapping": lambda: shapes(*squares(4, 2, 2).centroid.buffer(2)),
    "points": lambda: shapes(*squares(12).centroid),
}


@pytest.mark.parametrize("size", [2, 400])
@pytest.mark.parametrize("target", TARGETS)
def test_means_and_draws_keep_every_sum(rng, target, size):
    warnings.simplefilter("ignore", bh.CoverageWarning)
    zones = census(rng, size)[1]
    found = bh.downscale(zones, NAMES, TARGETS[target](), counts=True, draws=20, seed=0)
    assert list(found) == NAMES
    x = amounts(found)
    assert_allclose(x["men"] + x["women"], x["people"], rtol=1e-9, atol=1e-9)
    assert_allclose(x["owners"] + x["renters"], x["homes"], rtol=1e-9, atol=1e-9)
    for name, table in found.items():
        assert ((x[name] >= 0) & (x[name] <= x["people"] + 1e-9)).all(axis=None)
        assert table["mean"].between(table["lower"], table["upper"]).all()
        if target in ("nested", "points"):
            assert_allclose(x[name].groupby(ZONES).sum(), zones[[name] * 21], atol=1e-8)


def test_a_part_is_its_zones_share_of_the_whole_fitted_alone(rng):
    units, zones = census(rng)
    found = bh.downscale(zones, NAMES, units, counts=True)
    alone = bh.downscale(zones, "people", units, counts=True)
    assert found["people"].equals(alone)
    shares = (zones["owners"] / zones["people"]).to_numpy()[ZONES]
    assert_allclose(found["owners"]["mean"], shares * alone["mean"])
    assert "people is fitted alone" in found["owners"].attrs["summary"]
    assert found["owners"].attrs["quantity"] == "owners"
    apart = bh.downscale(zones, "owners", units, counts=True)
    assert not np.allclose(apart["mean"], found["owners"]["mean"], rtol=0.01)


def test_a_count_that_passes_the_largest_is_fitted_apart(rng):
    units, zones = census(rng)
    zones["cattle"] = np.append(2 * zones["people"][0], zones["homes"][1:])
    found = bh.downscale(zones, ["cattle", *NAMES], units, counts=True)
    assert found["cattle"].equals(bh.downscale(zones, "cattle", units, counts=True))
    assert_allclose(found["men"]["mean"] + found["women"]["mean"], found["people"]["mean"])


def test_an_even_table_leaves_the_noise_of_counting():
    zones = squares(4, 3).assign(people=900, some=90)
    found = bh.downscale(zones, ["people", "some"], squares(12), counts=True)["some"]
    dealt = stats.binom(90, 1 / 9)
    assert_allclose(found[["mean", "sd"]], [[10, dealt.std()]] * 144, rtol=0.06)


def test_the_doubt_about_a_share_is_in_the_intervals_and_the_draws(rng):
    units, zones = census(rng)
    found = bh.downscale(zones, NAMES, units, counts=True, draws=300, seed=0)
    for name, table in found.items():
        assert units[name].between(table["lower"], table["upper"]).mean() > 0.9
        spread = table.filter(like="draw_").var(axis=1).mean()
        # A part's draws are continuous, so they split up the one or two people of a rare kind.
        least = 0.6 if name == "rare" else 0.85
        assert least < np.sqrt(spread / (table["sd"] ** 2).mean()) < 1.15
    # Given the people, the men vary only by chance, and the renters far more.
    x = amounts(found)
    for name in ("men", "renters"):
        share = (zones[name] / zones["people"]).to_numpy()[ZONES]
        drawn = (x[name] - x["people"].mul(share, axis=0)).to_numpy().std()
        assert 2 / 3 < drawn / (units[name] - share * units["people"]).std() < 3 / 2


def test_a_table_moved_to_its_own_or_larger_zones_is_exact(rng):
    units, zones = census(rng)
    found = bh.downscale(units, NAMES, zones, counts=True, draws=2, seed=0)
    for name, table in found.items():
        expected = np.outer(zones[name], [1, 0, 1, 1, 1, 1])
        assert_allclose(table.drop(columns="geometry"), expected, atol=1e-8)


def test_a_blank_in_a_part_is_blank_in_that_part_alone(rng):
    units, zones = census(rng)
    zones["rare"] = zones["rare"].mask(zones.index == 7)
    zones.loc[8, NAMES] = 0
    with pytest.warns(bh.MissingWarning, match="position 7"):
        x = amounts(bh.downscale(zones, NAMES, units, counts=True, draws=3, seed=0))
    assert x["rare"].isna().eq(ZONES == 7, axis=0).all(axis=None)
    assert_allclose(x["men"] + x["women"], x["people"])
    assert not x["men"][ZONES == 8].any(axis=None)


def test_the_parts_of_a_lone_zone_add_up():
    zone = squares(1, 2).assign(people=400, men=150, women=250)
    found = bh.downscale(zone, list(zone)[1:], squares(2), counts=True, draws=5, seed=0)
    x = amounts(found)
    assert_allclose(x["men"] + x["women"], x["people"])
    assert (found["men"]["sd"] > stats.binom(150, 0.25).std()).all()


def test_parts_stay_within_the_units_weights(rng):
    units, zones = census(rng, 10)
    names = ["homes", "owners", "renters"]
    found = bh.downscale(zones, names, units, counts=True, weights="people", draws=9, seed=0)
    x = amounts(found)
    assert_allclose(x["owners"] + x["renters"], x["homes"], atol=1e-9)
    assert (found["owners"]["upper"] <= units["people"] + 1e-9).all()
    assert_allclose(found["owners"]["rate"] * units["people"], found["owners"]["mean"])


@pytest.mark.parametrize("kind", [list, tuple, set, pd.Index, np.array])
def test_counts_may_list_the_totals(rng, kind):
    units, zones = census(rng)
    zones["age"] = rng.integers(30, 45, 36)
    found = bh.downscale(zones, ["age", "people"], units, counts=kind(["people"]), bounds=(0, 99))
    assert found["age"].equals(bh.downscale(zones, "age", units, bounds=(0, 99)))
    assert found["people"].equals(bh.downscale(zones, "people", units, counts=True))


@pytest.mark.parametrize("counts", ["people", 1, 0.0, {"people": True}])
def test_counts_that_is_neither_a_bool_nor_a_list_is_refused(rng, counts):
    units, zones = census(rng)
    with pytest.raises(TypeError, match="True, False or a list"):
        bh.downscale(zones, "people", units, counts=counts)


def test_a_total_that_is_no_response_is_named(rng):
    units, zones = census(rng)
    with pytest.raises(ValueError, match=r"counts lists \['peeple'\]"):
        bh.downscale(zones, ["people", "men"], units, counts=["peeple"])


@pytest.mark.parametrize("is_on_both", [False, True])
def test_a_mean_moved_to_larger_units_follows_the_zones_weights(rng, is_on_both):
    tracts, districts = census(rng)
    tracts["share"] = tracts["owners"] / tracts["homes"]
    targets = districts if is_on_both else districts[["geometry"]]
    found = bh.downscale(tracts, "share", targets, weights="homes")
    assert_allclose(found["mean"], districts["owners"] / districts["homes"], rtol=1e-12)


@pytest.mark.parametrize("bounds", [None, (0, 1)])
def test_the_zones_weights_are_downscaled_first(rng, bounds):
    zones = census(rng)[1].assign(share=lambda table: table["owners"] / table["homes"])
    units = squares(12)
    found = bh.downscale(
        zones, ["share", "homes"], units, weights="homes", counts=["homes"], bounds=bounds
    )
    homes = bh.downscale(zones, "homes", units, counts=True)["mean"]
    assert_allclose(found["homes"]["mean"], homes)
    # The weights take the level of each piece, and the homes the line between two knots.
    assert_allclose((found["share"]["mean"] * homes).groupby(ZONES).sum(), zones["owners"], 1e-4)
    wanted = bh.downscale(zones, "share", units.assign(w=homes), weights="w", bounds=bounds)
    assert np.abs((found["share"]["mean"] - wanted["mean"]) / wanted["sd"]).max() < 0.1


def test_a_count_follows_the_zones_weights_even_if_it_passes_them(rng):
    units, zones = census(rng)
    found = bh.downscale(
        zones, "people", squares(12), weights="homes", counts=True, draws=4, seed=0
    )
    homes = bh.downscale(zones, "homes", squares(12), counts=True)["mean"]
    rates = (zones["people"] / zones["homes"]).to_numpy()[ZONES]
    assert_allclose(found["rate"], rates)
    assert_allclose(found["mean"], rates * homes)
    assert_allclose(found["draw_3"].groupby(ZONES).sum(), zones["people"])
    assert units["people"].between(found["lower"], found["upper"]).mean() > 0.9


def test_zones_without_a_weight_are_named(rng):
    zones = census(rng)[1].assign(age=rng.uniform(30, 45, 36))
    zones["people"] = zones["people"].mask(zones.index == 3)
    with pytest.warns((bh.MissingWarning, bh.CoverageWarning), match="position 3|fine at"):
        found = bh.downscale(zones, "age", squares(12), weights="people")
    assert found["mean"].isna().equals(pd.Series(ZONES == 3))
    with pytest.raises(ValueError, match=r"'people' is zero at position 3.*'age' belongs to"):
        bh.downscale(zones.fillna(0), "age", squares(12), weights="people")
