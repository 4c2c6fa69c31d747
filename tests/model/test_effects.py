"""Curves and groups, against dense solves, and through every way of using a fit."""

import warnings

import dask_geopandas
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import cell_means, cells, field, grid, rmse, table
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.spatial.distance import cdist

import ball_hausdorff as bh


def hump(x):
    return 2 * np.exp(-((x - 0.4) ** 2) / 0.03)


@pytest.fixture
def data(rng):
    xy, (a, b), crew = rng.uniform(0, 100, (240, 2)), rng.random((2, 240)), np.arange(240) % 20
    eta = hump(a) + rng.normal(0, 0.6, 20)[crew] + 0.5 * field(0, 20)(xy)
    return table(xy, a=a, b=b, crew=crew, eta=eta, y=eta + rng.normal(0, 0.3, 240))


def dense(data, variance, group_variance, nugget):
    """The covariance of the rows at a scale of 20, and the indicators of the groups."""
    xy, members = data.get_coordinates().to_numpy(), np.eye(20)[data["crew"]]
    matrix = variance * np.exp(-cdist(xy, xy) / 20) + nugget * np.eye(len(data))
    return matrix + group_variance * members @ members.T, members


@pytest.mark.parametrize("neighbors", [None, 99])
def test_groups_give_the_likelihood_and_the_predictions_of_a_dense_mixed_model(data, neighbors):
    data = data[:100]
    options = {"kernel": bh.Exponential(20), "by_source": (), "neighbors": neighbors}
    model = bh.fit(data, "y", covariates="a", groups="crew", **options)
    x, y = np.column_stack([np.ones(100), data["a"]]), data["y"].to_numpy()

    def solved(logs):
        matrix = dense(data, *np.exp(logs))[0]
        spread = np.linalg.inv(x.T @ np.linalg.solve(matrix, x))
        trend = x @ spread @ x.T @ np.linalg.solve(matrix, y)
        return stats.multivariate_normal(trend, matrix).logpdf(y), matrix, trend, spread

    found = np.log(model.params[["variance", "group_variance[crew]", "nugget"]].to_numpy())
    best = optimize.minimize(lambda logs: -solved(logs)[0], found + 0.3)
    assert model.log_likelihood == pytest.approx(-best.fun, abs=1e-3)
    value, matrix, trend, spread = solved(found)
    assert model.log_likelihood == pytest.approx(value)
    assert model.aic == pytest.approx(2 * (5 - value))
    assert_allclose(
        model.coefficient_covariance.loc[["intercept", "a"], ["intercept", "a"]], spread
    )
    loadings = np.exp(found[1]) * np.linalg.solve(matrix, dense(data, 0, 0, 0)[1])
    variances = np.exp(found[1]) * (1 - (dense(data, 0, 0, 0)[1] * loadings).sum(axis=0))
    variances += ((loadings.T @ x) @ spread * (loadings.T @ x)).sum(axis=1)
    wanted = np.column_stack([loadings.T @ (y - trend), np.sqrt(variances)])
    assert_allclose(model.effect("crew")[["mean", "sd"]], wanted, atol=1e-9)


def test_each_new_level_has_the_average_effect_and_draws_of_its_own(data):
    model = bh.fit(data, "y", groups="crew", kernel=bh.Exponential(20), by_source=())
    new = data.iloc[[0] * 3].assign(crew=[77, 77, 88])
    found, draws = (
        model.predict(new, target="latent"),
        model.simulate(new, 4000, seed=0, target="latent"),
    )
    every = model.predict(data.iloc[[0] * 20].assign(crew=range(20)))
    assert_allclose(found["mean"], every["mean"].mean(), rtol=1e-9)
    assert_allclose(draws[:, 0], draws[:, 1], atol=1e-6)
    # A variance from 4,000 draws is known to 2.3%.
    gap = (draws[:, 0] - draws[:, 2]).var()
    assert gap == pytest.approx(2 * model.params["group_variance[crew]"], rel=0.07)
    assert_allclose(draws.var(axis=0), found["sd"] ** 2, rtol=0.07)


RESPONSES = {
    "gaussian": ({}, lambda rng, eta: rng.normal(eta, 0.3)),
    "auto": ({"transform": "auto"}, lambda rng, eta: rng.lognormal(eta, 0.3)),
    "poisson": ({"family": "poisson"}, lambda rng, eta: rng.poisson(9 * np.exp(eta))),
    "tweedie": (
        {"family": "tweedie"},
        lambda rng, eta: rng.gamma(3 * rng.poisson(4 * np.exp(eta))),
    ),
    "binomial": (
        {"family": "binomial", "trials": "n"},
        lambda rng, eta: rng.binomial(50, 1 / (1 + np.exp(1 - eta))),
    ),
}


@pytest.mark.parametrize(
    "more",
    [{}, {"neighbors": 10, "source": "kind"}, {"time": "day"}],
    ids=["dense", "sources", "time"],
)
@pytest.mark.parametrize("name", RESPONSES)
def test_a_curve_is_recovered_under_every_family(data, rng, name, more):
    options, draw = RESPONSES[name]
    data = data.assign(y=draw(rng, data["eta"]), n=50, kind=data.index // 120, day=data.index % 3)
    model = bh.fit(data, "y", smooth=["a", "b"], groups="crew", **options, **more)
    assert model.converged
    curve, flat = model.effect("a"), model.effect("b")
    truth = hump(curve.index.to_numpy()) - hump(data["a"]).mean()
    assert np.corrcoef(curve["mean"], truth)[0, 1] > 0.97
    assert (abs(flat["mean"]) < 3 * flat["sd"]).all()


def test_two_covariates_interact(rng):
    xy, (a, b) = rng.uniform(0, 100, (500, 2)), rng.random((2, 500))
    truth = 12 * (a - 0.5) * (b - 0.5)
    data = table(xy, a=a, b=b, y=truth + rng.normal(0, 0.3, 500))
    found = bh.fit(data[:300], "y", smooth=["a", "b"]).predict(data[300:])
    # Forty coefficients from 300 rows would err by the noise times √(40 / 300).
    assert rmse(found, truth[300:]) < 1.5 * 0.3 * np.sqrt(40 / 300)


def test_a_curve_stays_level_beyond_the_data_in_any_unit(data):
    new = data.iloc[[0] * 3].assign(a=[data["a"].max(), 5, 1e9])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        found = bh.fit(data, "y", smooth=["a", "b"]).predict(new)
    assert_allclose(found[["mean", "sd"]], found[["mean", "sd"]].iloc[[0] * 3])
    model = bh.fit(data.assign(a=1e6 + 1e3 * data["a"]), "y", smooth=["a", "b"])
    assert_allclose(model.predict(new.assign(a=2e6))["mean"], found["mean"], rtol=1e-6)


def test_a_fold_learns_its_curves_from_its_own_rows(data):
    options = {"smooth": ["a", "b"], "groups": "crew"}
    folds = (data["a"] > 0.8).where(lambda is_held: is_held)
    held = bh.cross_validate(data, "y", folds=folds, **options).predictions
    by_hand = bh.fit(data[data["a"] <= 0.8], "y", **options).predict(data[data["a"] > 0.8])
    assert_allclose(held[["mean", "sd"]], by_hand[["mean", "sd"]], rtol=1e-6)


def test_every_interface_gives_one_prediction(data, tmp_path):
    data = data.assign(soil=np.array(["clay", "sand", "loam"])[data.index % 3])
    options = {"smooth": ["a", "b", "soil"], "groups": "crew"}
    model = bh.fit(data, "y", **options)
    new = data[:6].assign(crew=[0, 1, 2, 3, 50, 51], soil=["clay", "peat"] * 3)
    found = model.predict(new)
    model.save(tmp_path / "fit")
    loaded = bh.load(tmp_path / "fit")
    assert loaded.predict(new).equals(found)
    assert loaded.effect("soil").equals(model.effect("soil"))
    regressor = bh.sklearn.BallRegressor(**options).fit(data.drop(columns="y"), data["y"])
    assert_allclose(regressor.predict(new), found["mean"])
    lazy = bh.dask.predict(model, dask_geopandas.from_geopandas(new, npartitions=2))
    assert_allclose(lazy.compute(scheduler="sync")["mean"], found["mean"])


def test_a_raster_supplies_curves_and_groups(data, rng):
    model = bh.fit(data, "y", smooth="a", groups="crew")
    layers = {"a": rng.random((5, 5)), "crew": rng.integers(0, 25, (5, 5))}
    axis = np.arange(10.0, 100, 20)
    raster = xr.Dataset({k: (("y", "x"), v) for k, v in layers.items()}, {"x": axis, "y": axis})
    wanted = model.predict(table(cells(5), **{k: v.ravel() for k, v in layers.items()}))
    assert_allclose(model.predict(raster)["mean"].values.ravel(), wanted["mean"])


@pytest.mark.parametrize("call", ["fit", "downscale"])
def test_a_curve_acts_in_each_piece_of_a_finer_map(rng, call):
    """The zones' means of the covariate hardly differ, but their shares in the hump do."""
    x, y = (grid(40) // 12.5).astype(int).T
    zone = 8 * y + x
    a = rng.beta(*2 * [np.exp(rng.normal(0, 1, 64))[zone]])
    rate = 5 * np.exp(1.5 * np.exp(-((a - 0.5) ** 2) / 0.05))
    fine = table(cells(40), a=a, people=1.5, crew=np.arange(1600) % 7)
    zones = table(cells(8), y=rng.poisson(np.bincount(zone, 1.5 * rate)))
    if call == "fit":
        options = {"fine": fine, "weights": "people", "groups": "crew"}
        model = bh.fit(zones, "y", family="poisson", smooth="a", **options)
        assert list(model.effect("crew").index) == list(range(7))
        found = model.predict(fine, target="latent")["mean"]
    else:
        found = bh.downscale(zones, "y", fine, counts=True, smooth="a")["mean"] / 1.5
    assert np.sqrt(np.mean((found - rate) ** 2)) < 0.5 * rate.std()


def test_each_source_may_have_its_own_curve(data):
    data = data.assign(kind=data.index % 2, y=np.where(data.index % 2, data["y"], -data["y"]))
    by_source = ("intercept", "variance", "nugget", "field", "coefficients")
    model = bh.fit(data, "y", smooth="a", source="kind", by_source=by_source)
    found = model.effect("a")["mean"]
    assert found[0].min() < -0.8
    assert found[1].max() > 0.8


def test_a_linear_effect_is_its_coefficient(data):
    model = bh.fit(
        data.assign(kind=np.where(data["a"] > 0.5, "u", "v")), "y", covariates=["b", "kind"]
    )
    line, labels = model.effect("b"), model.effect("kind")
    assert_allclose(line["mean"], (line.index - data["b"].mean()) * model.params["b"])
    assert_allclose(
        labels.loc["v", ["mean", "sd"]], model.estimates.loc["kind[v]"][:2].astype(float)
    )
    with pytest.raises(ValueError, match=r"no effect of 'a'; it has those of \['b', 'kind'\]"):
        model.effect("a")


def test_too_many_columns_are_refused_by_name(rng):
    data = table(rng.random((1100, 2)), y=rng.random(1100), a=rng.random(1100), id=range(1100))
    with pytest.raises(ValueError, match="1,109 columns, above the limit of 1,000, and 'id'"):
        bh.fit(data, "y", smooth="a", groups="id")


@pytest.mark.parametrize("name", ["gaussian", "poisson"])
def test_a_residual_is_the_prediction_from_a_fit_without_its_row(data, rng, name):
    options, draw = RESPONSES[name]
    data = data[:60].assign(y=draw(rng, data["eta"][:60]), e=None).set_axis(range(100, 160))
    data.loc[105, "y"] = np.nan
    options = options | {"kernel": bh.AveragedMatern(20, 0.5, 1), "nugget": 0.3}
    options |= {"transform": "log"} if name == "poisson" else {}
    with pytest.warns(bh.MissingWarning):
        found = bh.fit(data, "y", covariates="a", **options).residuals()
    assert found.loc[105].drop("geometry").isna().all()
    assert found.geometry.drop(105).geom_equals(data.geometry.drop(105)).all()
    for row in (100, 140):
        model = bh.fit(data.drop([row, 105]), "y", covariates="a", **options)
        below, at = (model.predict(data.loc[[row]], above=data["y"][row] - d) for d in (1e-9, 0))
        rank = 1 - (below["exceedance"] + at["exceedance"]).item() / 2
        # Without its row, the other pseudo-observations would move a little.
        slack = 1e-6 if name == "gaussian" else 0.02
        assert_allclose(
            found.loc[row, ["mean", "sd"]].astype(float), at[["mean", "sd"]].iloc[0], slack
        )
        assert found.loc[row, "z"] == pytest.approx(stats.norm.ppf(rank), abs=slack)


@pytest.mark.parametrize("n", [60, 700])
@pytest.mark.parametrize("slips", [[7], [7, 30]])
def test_readings_typed_ten_times_too_large_are_named(rng, n, slips):
    xy = rng.uniform(0, 100, (n, 2))
    data = table(xy, y=8 + 1.5 * field(0, 25)(xy) + rng.normal(0, 0.3, n))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        bh.fit(data, "y")
    data.loc[slips, "y"] *= 10
    with pytest.warns(UserWarning, match=f"positions? {', '.join(map(str, slips))} is up to"):
        bh.fit(data, "y")


def test_a_covariate_far_beyond_its_range_is_named_once(data):
    model = bh.fit(data, "y", covariates="a")
    with pytest.warns(UserWarning, match="position 2, the covariate 'a' is far outside .* 9999"):
        model.predict(data[:3].assign(a=[0.5, 1.5, 9999]))
    fine = table(cells(4), a=[9999, *[0.5] * 15])
    with pytest.warns(UserWarning, match="position 0, the covariate 'a'") as caught:
        model.predict(cells(2), fine=fine)
    assert sum("its straight line" in str(own.message) for own in caught) == 1


def test_targets_far_from_all_the_data_are_named(data):
    with pytest.warns(UserWarning, match="position 1, the targets lie over 100 times as far"):
        bh.fit(data, "y").predict([[500, 500], [5e5, 4e6]])


def test_numbers_with_a_unit_are_named(data):
    with pytest.warns(UserWarning, match=r"'a' is text, such as '\d+ m', and makes .* labels"):
        bh.fit(data[:50].assign(a=[f"{10 * (k % 40)} m" for k in range(50)]), "y", covariates="a")


def test_no_further_station_among_areas_makes_the_map_jump(rng):
    z = field(0, 22)

    areas = table(cells(8), y=cell_means(z, 8) + rng.normal(0, 0.1, 64))
    xy = rng.uniform(0, 100, (9, 2))
    stations = table(xy, y=z(xy) + rng.normal(0, 0.1, 9))
    models = [bh.fit(pd.concat([areas, stations[:k]]), "y") for k in range(10)]
    sds = [model.predict(grid(6), target="latent")["sd"].median() for model in models]
    assert (np.abs(np.diff(np.log(sds))) < np.log(1.3)).all()


def test_a_few_stations_keep_a_level_that_plainly_differs(rng):
    z = field(0, 22)

    xy = rng.uniform(0, 100, (4, 2))
    rows = [table(cells(8), y=cell_means(z, 8)), table(xy, y=z(xy) + 10)]
    found = bh.fit(pd.concat(rows), "y").predict(grid(6), target="latent")
    assert abs(np.mean(found["mean"] - z(grid(6))) - 10) < 1


def test_no_further_repeated_place_makes_the_map_jump(rng):
    xy = rng.uniform(0, 100, (80, 2))
    means = 20 * np.exp(0.5 * field(0, 25)(xy)) * rng.gamma(4, 1 / 4, 80)
    first, second = (table(xy, y=rng.poisson(means)) for _ in range(2))
    models = [bh.fit(pd.concat([first, second[:k]]), "y", family="poisson") for k in range(6, 10)]
    sds = [model.predict(grid(6), target="latent")["sd"].median() for model in models]
    assert (np.abs(np.diff(np.log(sds))) < np.log(1.3)).all()
