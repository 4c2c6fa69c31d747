"""The model is of what was measured: the link inside the mean, zeros and known errors."""

import warnings

import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from fields import WHOLE, cell_means, cells, daily, field, grid, stations, table
from numpy.testing import assert_allclose
from scipy import special

import ball_hausdorff as bh


def tweedie(rng, mean, dispersion=1.5, power=1.6):
    number = rng.poisson(mean ** (2 - power) / dispersion / (2 - power))
    scale = dispersion * (power - 1) * mean ** (power - 1)
    return rng.gamma(number * (2 - power) / (power - 1), scale)


#: The options, the inverse link, and a response about its mean.
MODELS = {
    "identity": ({}, np.asarray, lambda rng, m: rng.normal(m, 0.1)),
    "log": ({"transform": "log"}, np.exp, lambda rng, m: m * rng.lognormal(0, 0.1, len(m))),
    "sqrt": ({"transform": "sqrt"}, lambda z: np.maximum(z + 0.5, 0) ** 2, lambda rng, m: m),
    "logit": ({"transform": "logit"}, special.expit, lambda rng, m: m),
    "poisson": ({"family": "poisson", "offset": "n"}, np.exp, lambda rng, m: rng.poisson(50 * m)),
    "binomial": (
        {"family": "binomial", "trials": "n"},
        special.expit,
        lambda rng, m: rng.binomial(50, m),
    ),
    "tweedie": ({"family": "tweedie"}, np.exp, lambda rng, m: tweedie(rng, m, 0.2)),
}


@pytest.mark.parametrize("neighbors", [None, 20])
@pytest.mark.parametrize("support", ["points", "areas", "lines"])
@pytest.mark.parametrize("name", MODELS)
def test_a_whole_is_the_weighted_mean_of_its_parts(rng, name, support, neighbors):
    (options, inverse, draw), z = MODELS[name], field(1, 20)
    if support == "areas":
        places, means = cells(8), cell_means(lambda xy: inverse(z(xy)), 8)
    else:
        ends = rng.uniform(15, 85, (64, 1, 2)) + [[-1], [1]] * rng.uniform(-10, 10, (64, 1, 2))
        along = ends[:, :1] + np.linspace(0, 1, 50)[:, None] * np.diff(ends, axis=1)
        places, means = shapely.linestrings(ends), inverse(z(along)).mean(axis=1)
        if support == "points":
            places, means = ends[:, 0], inverse(z(ends[:, 0]))
    model = bh.fit(table(places, y=draw(rng, means), n=50.0), "y", neighbors=neighbors, **options)
    edges = np.array([10, 12, 20, 35, 40, 50, 70.0])
    x, y = (index.ravel() for index in np.indices((6, 6)))
    parts = shapely.box(edges[x], edges[y], edges[x + 1], edges[y + 1])
    whole = model.predict([shapely.box(10, 10, 70, 70)], target="latent").iloc[0]
    each = model.predict(parts, target="latent")["mean"]
    # Cutting a shape into balls is good to a fifth of an sd, or to 1% of what the link bends.
    expected = np.average(each, weights=shapely.area(parts))
    assert whole["mean"] == pytest.approx(expected, abs=0.2 * whole["sd"], rel=0.01)


@pytest.mark.parametrize("neighbors", [None, 12])
@pytest.mark.parametrize("side", [5, 10])
def test_cells_add_up_to_the_counts_of_their_areas(rng, side, neighbors):
    z = field(3, 12)
    cases = rng.poisson(1000 * cell_means(lambda xy: np.exp(z(xy)), side))
    data = table(cells(side), y=cases, n=1000.0)
    model = bh.fit(data, "y", family="poisson", offset="n", neighbors=neighbors)
    rates = model.predict(table(cells(40)), target="latent")["mean"]
    assert rates.mean() == pytest.approx(cases.mean() / 1000, rel=0.05)


def test_a_months_mean_under_log_is_that_of_its_days():
    xy, data = daily(4, 60, np.exp)
    model = bh.fit(data, "y", time="t", transform="log")
    month = pd.Period("2024-01")
    whole = model.predict(table(xy).assign(t=month), target="latent")
    days = model.predict(data[data["t"].dt.asfreq("M") == month], target="latent")
    assert_allclose(whole["mean"], days["mean"].to_numpy().reshape(-1, 4).mean(axis=0), rtol=0.02)


def test_days_add_up_to_the_weeks_that_were_observed_under_log():
    xy, data = daily(6, 84, np.exp)
    means = data["y"].to_numpy().reshape(12, 7, 6).mean(axis=1).ravel()
    weeks = pd.period_range("2024-01-01", periods=12, freq="W").repeat(6)
    model = bh.fit(table(np.tile(xy, (12, 1)), y=means, t=weeks), "y", time="t", transform="log")
    assert model.predict(data)["mean"].mean() == pytest.approx(means.mean(), rel=0.05)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_a_rare_event_keeps_its_rate_and_its_slope(rng, family):
    x = rng.normal(size=4000)
    y = rng.binomial(1, special.expit(-4.5 + 0.7 * x))
    model = bh.fit(
        table(rng.uniform(0, 100, (4000, 2)), x=x, y=y), "y", family=family, covariates="x"
    )
    slope, error = model.estimates.loc["x", ["estimate", "se"]]
    assert model.converged
    assert slope == pytest.approx(0.7, abs=3 * error)
    # That of a Poisson regression on a standard normal covariate.
    assert error == pytest.approx(y.sum() ** -0.5, rel=0.2)
    assert model.relative_risk()["mean"].mean() == pytest.approx(1, abs=0.1)


def test_the_gamma_effect_is_recovered_and_leaves_the_mean_alone(rng):
    xy, z = rng.uniform(0, 100, (1200, 2)), field(0, 15)
    data = table(xy, y=rng.poisson(20 * np.exp(0.7 * z(xy)) * rng.gamma(1, 1, 1200)), n=20.0)
    model = bh.fit(data, "y", family="poisson", offset="n")
    nugget, error = model.estimates.loc["nugget", ["estimate", "se"]]
    assert nugget == pytest.approx(1, abs=4 * error)
    rate = model.predict(WHOLE, target="latent")["mean"][0]
    assert rate == pytest.approx(data["y"].mean() / 20, rel=0.1)


@pytest.mark.parametrize("unit", [1, 1e6])
def test_the_tweedie_power_is_recovered_in_any_unit(rng, unit):
    xy, effort = rng.uniform(0, 100, (1000, 2)), rng.uniform(0.5, 2, 1000)
    amounts = unit * tweedie(rng, effort * np.exp(field(0, 15)(xy)))
    model = bh.fit(table(xy, y=amounts, e=effort), "y", family="tweedie", offset="e")
    assert model.converged
    assert model.params["power"] == pytest.approx(1.6, abs=4 * model.estimates["se"]["power"])
    assert "nugget" not in model.params


def test_each_source_has_its_own_dispersion(rng):
    xy, spread = rng.uniform(0, 100, (600, 2)), np.repeat([0.05, 1.5], 300)
    y = rng.poisson(30 * np.exp(0.5 * field(0, 25)(xy)) * rng.gamma(1 / spread, spread))
    found = bh.fit(table(xy, y=y, s=np.repeat(["a", "b"], 300)), "y", family="poisson", source="s")
    assert found.params["nugget[a]"] < 0.2 < 1 < found.params["nugget[b]"]


@pytest.mark.parametrize("is_copy", [True, False])
def test_counts_repeated_at_their_sites_give_the_same_map(rng, is_copy):
    xy = rng.uniform(0, 100, (200, 2))
    means = 8 * np.exp(0.8 * field(0, 25)(xy)) * rng.gamma(4, 1 / 4, 200)
    once = table(xy, y=rng.poisson(means))
    twice = pd.concat([once, once if is_copy else table(xy, y=rng.poisson(means))])
    maps = [bh.fit(t, "y", family="poisson").predict(xy, target="latent") for t in (once, twice)]
    assert (abs(maps[1]["mean"] - maps[0]["mean"]) / maps[0]["sd"]).mean() < 0.5


def test_amounts_that_cannot_show_a_dispersion_are_refused(rng):
    xy, amounts = rng.uniform(0, 100, (40, 2)), tweedie(rng, np.ones(80))
    with pytest.raises(ValueError, match="is 0 in every row"):
        bh.fit(table(xy, y=np.zeros(40)), "y", family="tweedie")
    with pytest.raises(ValueError, match=r"is copied on one geometry at .*drop_duplicates"):
        bh.fit(table(np.tile(xy, (2, 1)), y=np.tile(amounts[:40], 2)), "y", family="tweedie")
    assert bh.fit(table(np.tile(xy, (2, 1)), y=amounts), "y", family="tweedie").converged


def empty_beside_busy(pattern, side, level):
    rng, z = np.random.default_rng(1), cell_means(field(1, 40), side)
    is_busy = {
        "half": np.arange(side**2) < side**2 / 2,
        "region": z > np.median(z),
        "scattered": rng.random(side**2) < 0.6,
    }[pattern]
    return table(cells(side), y=is_busy * rng.poisson(level * rng.lognormal(0, 0.5, side**2)))


@pytest.mark.filterwarnings("ignore:predicted from the others")
@pytest.mark.parametrize("level", [30, 3000])
@pytest.mark.parametrize("side", [4, 8])
@pytest.mark.parametrize("pattern", ["half", "region", "scattered"])
def test_empty_areas_beside_busy_ones_keep_their_total(pattern, side, level):
    data = empty_beside_busy(pattern, side, level)
    model = bh.fit(data, "y", family="poisson")
    areas, parts = (model.predict(cells(n), target="latent")["mean"].mean() for n in (side, 40))
    assert model.converged
    # Three standard errors of the logarithm of the observed mean.
    assert abs(np.log(parts / data["y"].mean())) < 3 * data["y"].sem() / data["y"].mean()
    # The finest parts of a target leave about this much of the link's bend.
    assert parts == pytest.approx(areas, rel=0.1)


def test_a_steep_field_keeps_each_areas_count(rng):
    z = field(2, 12)
    data = table(cells(10), y=rng.poisson(1000 * cell_means(lambda xy: np.exp(3 * z(xy)), 10)))
    model = bh.fit(data, "y", family="poisson", nugget=0)
    found = model.predict(cells(80), target="latent")["mean"].to_numpy()
    sums = found.reshape(10, 8, 10, 8).mean(axis=(1, 3)).ravel()
    assert np.abs(sums - data["y"]).sum() < 0.05 * data["y"].sum()


@pytest.mark.filterwarnings("ignore:predicted from the others")
@pytest.mark.parametrize("places", [cells(20), grid(20)], ids=["areas", "points"])
def test_low_rates_in_the_largest_rows_do_not_flatten_the_map(rng, places):
    people = rng.lognormal(9, 1, 400)
    rates = 0.01 * np.exp(0.6 * cell_means(field(0, 30), 20))
    data = table(places, n=people, y=rng.poisson(people * rates * (people / np.e**9) ** -0.7))
    found = bh.fit(data, "y", family="poisson", offset="n").predict(places, target="latent")
    assert (found["median"] == found["median"].max()).sum() <= 2


def test_an_option_of_another_family_is_refused():
    with pytest.raises(ValueError, match=r"nugget= goes with family=.*not 'tweedie'"):
        bh.fit(stations(20), "y", family="tweedie", nugget=1)


@pytest.mark.parametrize("seed", range(3))
def test_a_species_absent_from_half_the_map_has_sane_means(seed, tmp_path):
    rng, z = np.random.default_rng(seed), field(seed, 15)
    xy = rng.uniform(0, 100, (150, 2))
    data = table(xy, y=rng.poisson(50 * np.exp(0.5 * z(xy)) * (z(xy) > 0)))
    model = bh.fit(data, "y", family="poisson", nugget=0)
    found = model.predict(grid(15))
    assert found["mean"].mean() < 2 * data["y"].mean()
    assert model.params["link_power"] > 0.3
    model.save(tmp_path / "fit")
    assert bh.load(tmp_path / "fit").predict(grid(15)).equals(found)


@pytest.mark.parametrize("seed", range(6))
def test_a_large_nugget_does_not_inflate_the_means_of_such_a_species(seed):
    rng, z = np.random.default_rng(seed), field(seed, 15)
    xy = rng.uniform(0, 100, (450, 2))
    data = table(xy[:150], y=rng.poisson(50 * np.exp(0.5 * z(xy[:150])) * (z(xy[:150]) > 0)))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "predicted from the others")
        found = bh.fit(data, "y", family="poisson").predict(xy[150:])
    assert found["mean"].mean() < 2 * data["y"].mean()


def test_means_that_cannot_be_put_right_are_named():
    z = field(0, 15)
    rates = cell_means(lambda xy: np.where(z(xy) > 0, 50, 1e-4), 10)
    with pytest.warns(UserWarning, match=r"times what was observed.*use the median"):
        bh.fit(table(cells(10), y=rates), "y", transform="log")


@pytest.mark.parametrize("name", MODELS)
def test_a_reading_and_the_truth_have_one_mean(rng, name):
    (options, inverse, draw), xy = MODELS[name], rng.uniform(0, 100, (80, 2))
    means = inverse(field(0, 20)(xy) + rng.normal(0, 0.6, 80))
    model = bh.fit(table(xy, y=draw(rng, means), n=50.0), "y", **options)
    new = [*shapely.points(grid(3)), *cells(3)]
    reading, truth = (model.predict(new, target=t)["mean"] for t in ("observed", "latent"))
    assert_allclose(reading, truth, rtol=1e-5)


def test_noise_shrinks_in_proportion_beyond_the_largest_row(rng):
    data = table(cells(10), y=cell_means(field(0, 30), 10) + rng.normal(0, 0.5, 100))
    known = {"kernel": bh.AveragedMatern(30, 0.5, 1), "nugget": 0.25}
    model, new = bh.fit(data, "y", **known), [shapely.box(0, 0, s, s) for s in (5, 10, 20, 50)]
    reading, truth = (model.predict(new, target=t)["sd"] ** 2 for t in ("observed", "latent"))
    assert_allclose(reading - truth, 0.25 * np.array([1, 1, 1 / 4, 1 / 25]), rtol=0.02)


def test_a_stations_noise_stays_in_a_small_cell_and_leaves_a_region(rng):
    xy = grid(10)
    data = table(xy, y=field(0, 30)(xy) + rng.normal(0, 0.5, 100))
    model = bh.fit(data, "y", kernel=bh.AveragedMatern(30, 0.5, 1), nugget=0.25)
    new = [shapely.box(0, 0, side, side) for side in (0.1, 5, 50, 100)]
    reading, truth = (model.predict(new, target=t)["sd"] ** 2 for t in ("observed", "latent"))
    # The regions hold 25 and 100 stations, and their noise is about that of so many readings' mean.
    assert_allclose((reading - truth)[:2], 0.25)
    assert_allclose((reading - truth)[2:], [0.25 / 25, 0.25 / 100], rtol=0.25)


@pytest.mark.parametrize("neighbors", [None, 63])
def test_a_survey_gets_fay_and_herriots_estimates(rng, neighbors):
    errors, kernel = rng.uniform(0.05, 1.5, 64), bh.Exponential(30, 1)
    data = table(cells(8), y=cell_means(field(0, 30), 8) + rng.normal(0, np.hypot(errors, 0.7)))
    options = {"kernel": kernel, "nugget": 0.5, "neighbors": neighbors}
    model = bh.fit(data.assign(e=errors), "y", error="e", **options)
    # A huge variance for the intercept makes its prior flat.
    true = kernel(data, nugget=0.5) + 1e6
    weights = np.linalg.solve(true + np.diag(errors**2), true)
    found = model.predict(data[::-1], target="latent")[::-1]
    assert_allclose(found["mean"], data["y"] @ weights, atol=1e-4)
    assert_allclose(found["sd"] ** 2, np.diag(true - true @ weights), atol=1e-4)
    draws = model.simulate(data, 4000, seed=0, target="latent")
    assert_allclose(np.cov(draws.T), true - true @ weights, atol=0.06)
    elsewhere = model.predict(data.translate(1e-3), target="latent")
    assert (elsewhere["sd"] ** 2 > 0.5).all()


@pytest.mark.parametrize("transform", ["log", "sqrt"])
def test_known_errors_are_on_the_users_scale(rng, transform):
    xy, z = rng.uniform(0, 100, (300, 2)), field(0, 20)
    truth = 10 * np.exp(0.5 * z(xy))
    data = table(xy, y=rng.gamma(truth**2 / 9, 9 / truth), e=3.0)
    model = bh.fit(data, "y", error="e", transform=transform)
    found = model.predict(xy, target="latent")["mean"]
    # Four standard errors of the mean of the readings.
    assert found.mean() == pytest.approx(truth.mean(), abs=4 * 3 / 300**0.5)
    new = table(grid(4), e=np.linspace(0, 30, 16))
    noisy, exact = model.predict(new), model.predict(new.geometry)
    assert_allclose(noisy["mean"], exact["mean"])
    assert_allclose(noisy["sd"] ** 2, exact["sd"] ** 2 + new["e"] ** 2)


def test_dry_gauges_are_censored(rng):
    xy = rng.uniform(0, 100, (500, 2))
    roots = bh.simulate(xy, bh.Exponential(5), seed=rng)[0] - 0.5
    model = bh.fit(table(xy, y=np.maximum(roots, 0) ** 2), "y", transform="sqrt")
    intercept, error = model.estimates.loc["intercept", ["estimate", "se"]]
    assert intercept == pytest.approx(-0.5, abs=3 * error)
    assert model.params["variance"] + model.params["nugget"] == pytest.approx(1, rel=0.4)


@pytest.mark.parametrize("rate", [0.1, 0.199, 0.201, 0.4, 3])
def test_offsets_that_could_be_either_kind_need_a_reference(rng, rate):
    zones = table(cells(4), y=rng.poisson(200, 16))
    model = bh.fit(zones.assign(n=zones["y"].mean() / rate), "y", family="poisson", offset="n")
    with pytest.raises(ValueError, match=r"reference=1 if .* expected counts"):
        model.relative_risk()
    assert "Relative risks need reference=" in model.summary()
    assert model.relative_risk(reference=rate)["mean"].mean() == pytest.approx(1, abs=0.01)


def test_a_cell_without_an_offset_gets_nan(rng):
    data = table(cells(4), y=rng.poisson(20, 16), n=1000.0)
    axis = np.arange(25.0, 100, 50)
    raster = xr.Dataset({"n": (("y", "x"), [[np.nan, 1e3], [0, 1e3]])}, {"y": axis, "x": axis})
    with pytest.warns(bh.MissingWarning):
        found = bh.fit(data, "y", family="poisson", offset="n").predict(raster)
    assert found["mean"].isnull().to_numpy().tolist() == [[True, False], [False, False]]


def test_successes_and_failures_have_the_same_crps(rng):
    data = table(rng.uniform(0, 100, (40, 2)), n=1000)
    data["yes"] = rng.binomial(1000, special.expit(rng.normal(5, 1.2, 40)))
    data["no"] = data["n"] - data["yes"]
    options = {"family": "binomial", "trials": "n", "kernel": bh.Exponential(20), "by_source": ()}
    yes, no = (bh.cross_validate(data, c, folds=2, **options).predictions for c in ("yes", "no"))
    # The two fits are mirror images only to the search's tolerance.
    assert_allclose(yes["crps"], no["crps"], rtol=0.02)


def test_negative_predictions_of_skewed_amounts_come_with_advice():
    xy = grid(12)
    amounts = np.maximum(field(0, 15)(xy) - 0.5, 0) ** 2
    model = bh.fit(table(xy, y=amounts), "y", kernel=bh.SmoothMatern(nu=2.5))
    with pytest.warns(UserWarning, match=r"never negative.*transform='auto'"):
        model.predict(grid(20))


def test_a_fit_shows_only_its_documented_members():
    shown = {name for name in dir(bh.fit(stations(20), "y")) if not name.startswith("_")}
    assert shown == {
        *("aic", "converged", "iterations", "kernel", "log_likelihood", "neighbors", "sources"),
        *("estimates", "params", "correlations", "summary"),
        *("predict", "simulate", "relative_risk", "save"),
        *("residuals", "effect", "coefficient_covariance"),
    }


def test_a_survey_knows_its_ragged_areas_and_no_others_in_their_balls(rng):
    corners = np.array([[0, 0], [9, 0], [2, 1], [0.5, 3], [0, 9]])
    ragged = shapely.polygons(grid(8)[:, None] + corners)
    mirrored = shapely.polygons(grid(8)[:, None] + 9 - corners)
    model = bh.fit(table(ragged, y=rng.normal(size=64), e=0.01), "y", error="e")
    assert (model.predict(ragged, target="latent")["sd"] < 0.0101).all()
    assert (model.predict(mirrored, target="latent")["sd"] > 0.1).all()
