import json
import pickle
import re
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_allclose
from released_cases import CASES, outcome
from scipy import optimize
from scipy.stats import multivariate_normal
from zoo import fusion, mixed

import ball_hausdorff as bh

SOLVERS = [None, 12]
#: Plain maximum likelihood, with every parameter by source.
PLAIN = {
    "kernel": bh.Exponential(radius_weight=2),
    "by_source": ("intercept", "variance", "nugget"),
}


@pytest.fixture
def data(rng):
    return fusion(rng)


def test_the_fit_is_the_maximum_that_scipy_finds(data):
    model = bh.fit(data, "y", covariates=["height", "land"], source="kind", **PLAIN)
    is_station = (data["kind"] == "station").to_numpy(int)
    x = np.column_stack(
        [np.eye(2)[is_station], data["height"], pd.get_dummies(data["land"]).iloc[:, 1:]]
    )
    balls = bh.balls(data)

    def loss(logs):
        scale, *rest = np.exp(logs)
        variance, nugget = np.reshape(rest, (2, 2))[:, is_station]
        matrix = bh.Exponential(scale, 1, 2)(balls, sd=np.sqrt(variance), nugget=nugget)
        solved = np.linalg.solve(matrix, x)
        beta = np.linalg.solve(x.T @ solved, solved.T @ data["y"])
        return -multivariate_normal(x @ beta, matrix).logpdf(data["y"])

    names = ["intercept[cell]", "intercept[station]", "height", "land[town]", "land[wood]"]
    assert model.params.index[:5].tolist() == names
    assert -loss(np.log(model.params[5:].drop("radius_weight"))) == pytest.approx(
        model.log_likelihood, rel=1e-10
    )
    best = optimize.minimize(loss, np.log([3000, 1, 2, 0.1, 0.3]), method="L-BFGS-B")
    assert model.log_likelihood > -best.fun - 1e-4
    assert model.aic == pytest.approx(20 - 2 * model.log_likelihood)


@pytest.mark.parametrize("neighbors", SOLVERS)
def test_units_and_offsets_do_not_change_the_fit(data, neighbors):
    other = data.assign(y=data["y"] * 1e6 + 1e9, height=data["height"] / 1e4 + 1e3)
    other.geometry = data.scale(1e-3, 1e-3, origin=(0, 0)).translate(612.3, 5123.4)
    a, b = (bh.fit(t, "y", covariates="height", neighbors=neighbors) for t in (data, other))
    assert b.log_likelihood + len(data) * np.log(1e6) == pytest.approx(a.log_likelihood, abs=1e-6)
    units = {"height": 1e10, "scale": 1e-3, "variance": 1e12, "nugget": 1e12}
    factors = [next((v for k, v in units.items() if k in name), 1) for name in a.params.index[2:]]
    assert_allclose(b.params[2:], a.params[2:] * factors, rtol=1e-5)
    assert_allclose((b.predict(other)["mean"] - 1e9) / 1e6, a.predict(data)["mean"], rtol=1e-6)


@pytest.mark.parametrize(
    ("truth", "free", "n", "neighbors"),
    [
        (bh.Exponential(12, 2, 3), bh.Exponential(radius_weight=None), 4000, 20),
        (bh.PoweredExponential(12, 0.7, 2), bh.PoweredExponential(), 2500, 20),
        (bh.Matern(6, 1.2, 2), bh.Matern(nu=1.2), 2500, 20),
        (bh.SmoothMatern(8, 1.2, 2), bh.SmoothMatern(), 700, None),
        (bh.AveragedMatern(8, 1.2, 2), bh.AveragedMatern(), 500, None),
        (bh.AveragedMatern(8, 1.2, 2), bh.AveragedMatern(nu=1.2), 900, 15),
        (
            bh.BlockAverage(bh.Exponential(12, 2), 4),
            bh.BlockAverage(bh.Exponential(), 4),
            400,
            None,
        ),
        (bh.BlockAverage(bh.Exponential(12, 2), 4), bh.BlockAverage(bh.Exponential(), 4), 900, 15),
    ],
    ids=repr,
)
@pytest.mark.parametrize("space", [bh.Euclidean(), bh.Sphere(57.0)])
def test_simulated_parameters_are_recovered(rng, truth, free, n, neighbors, space):
    table = gpd.GeoDataFrame({"x": rng.normal(size=n)}, geometry=mixed(rng, n, 50, 4))
    field = bh.simulate(table, truth, seed=rng, nugget=0.2, space=space)[0]
    table["y"] = 3 - 2 * table["x"] + field
    options = {"by_source": (), "neighbors": neighbors, "space": space}
    model = bh.fit(table, "y", covariates="x", kernel=free, **options)
    assert model.converged
    known = pd.Series({"intercept": 3, "x": -2, "nugget": 0.2, **truth.parameters()})
    found = model.estimates.dropna()
    # Positive parameters are nearer to normal in their logarithms.
    misses = np.log(found["estimate"] / known[found.index]) * found["estimate"] / found["se"]
    assert misses.abs().max() < 4
    assert (found["se"] < known[found.index].abs()).all()
    assert np.isfinite(model.predict(table[:9])["sd"]).all()


def test_given_numbers_stay_fixed(data):
    kernel = bh.Exponential(2500, 1.5, 2)
    model = bh.fit(data, "y", kernel=kernel, nugget=0.4, by_source=())
    assert model.kernel == kernel
    residuals = data["y"] - model.params["intercept"]
    assert model.log_likelihood == pytest.approx(
        bh.log_likelihood(data, residuals, kernel, nugget=0.4)
    )
    assert model.estimates["note"].tolist() == ["", *["fixed"] * 4]


def test_what_the_data_cannot_show_is_held_and_reported(data):
    cells = bh.fit(data[:144], "y", kernel=bh.Exponential(radius_weight=None))
    assert "all radii are equal" in cells.estimates.loc["radius_weight", "note"]
    model = bh.fit(data[:147], "y", **PLAIN)
    # Three rows would let their variance fall to 0. Its prior has an sd of 0.28 on the log.
    assert model.params["variance[point]"] == pytest.approx(data["y"][:144].var(), rel=0.6)


@pytest.mark.parametrize("neighbors", SOLVERS)
def test_duplicate_sites_and_many_sources_work_by_default(rng, data, neighbors):
    doubled = pd.concat([data, data[::3].assign(y=lambda t: t["y"] + 0.1), data[:5]])
    doubled["kind"] = rng.integers(0, 5, len(doubled))
    model = bh.fit(doubled, "y", source="kind", neighbors=neighbors)
    assert model.converged
    assert model.params.index.str.startswith("own_scale").sum() == 1
    with pytest.raises(ValueError, match="coincide"):
        bh.fit(doubled, "y", nugget=0, neighbors=neighbors)


def test_an_unconverged_fit_says_so_everywhere(data):
    with pytest.warns(bh.ConvergenceWarning):
        model = bh.fit(data, "y", max_iterations=1)
    assert not model.converged
    assert "did not converge" in model.summary()
    assert "NOT CONVERGE" in repr(model)
    with pytest.warns(bh.ConvergenceWarning):
        model.predict(data)


@pytest.mark.parametrize("neighbors", SOLVERS)
def test_a_fit_is_self_contained(data, neighbors):
    model, new = bh.fit(data, "y", neighbors=neighbors), data.copy()
    data.loc[:, "y"] = 0
    before = model.predict(new)
    assert pickle.loads(pickle.dumps(model)).predict(new).equals(before)
    assert before["mean"].corr(new["y"]) > 0.5


def test_a_covariate_may_share_a_parameters_name(data):
    model = bh.fit(data.rename(columns={"height": "scale"}), "y", covariates=["scale"])
    assert model.params["coefficient[scale]"] == pytest.approx(0.01, abs=0.003)
    assert model.params["scale"] > 100


def test_columns_as_users_save_them_give_the_same_fit(data):
    options = {"covariates": ["height", "land"], "source": "kind"}
    expected = bh.fit(data, "y", **options).params
    as_text = data.assign(y=data["y"].map(" {!r}".format), height=data["height"].astype(str))
    as_text.loc[data.index[::2], ["kind", "land"]] += " "
    unused = pd.CategoricalDtype(["city", "farm", "town", "wood"])
    for table in (as_text, data.convert_dtypes(), data.astype({"land": unused, "y": object})):
        pd.testing.assert_series_equal(bh.fit(table, "y", **options).params, expected, rtol=1e-6)


def test_composed_and_decomposed_accents_are_one_label(data):
    data["kind"] = np.resize(["caf\u00e9", "cafe\u0301", "other"], len(data))
    assert bh.fit(data, "y", source="kind").sources == ("caf\u00e9", "other")


def spoil(name, value):
    def change(table):
        table[name] = table[name].astype(object)
        table.loc[table.index[3], name] = value
        return table

    return change


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.drop(columns="y"), {}, "no column 'y' for the response"),
        (lambda t: t, {"source": "sensor"}, "no column 'sensor' for the source"),
        (lambda t: t[:0], {}, "no rows"),
        (lambda t: t[:1], {}, "too few"),
        (lambda t: t.assign(y=np.nan), {}, "'y' is missing in every row"),
        (lambda t: t.assign(z=np.nan), {"covariates": "z"}, "'z' is missing in every row"),
        (spoil("y", "1,5"), {}, "not a finite number at position 3.*'1,5'"),
        (spoil("y", np.inf), {}, "not a finite number at position 3"),
        (spoil("height", "n/a"), {"covariates": "height"}, "position 3.*'n/a'"),
        (spoil("kind", "Cell"), {"source": "kind"}, "both 'Cell' and 'cell'"),
        (spoil("land", "town."), {"covariates": "land"}, r"both 'town' and 'town\.'"),
        (spoil("land", "ｔｏｗｎ"), {"covariates": "land"}, "one spelling"),
        (lambda t: t.assign(z="01"), {"covariates": "z"}, "codes or quantities"),
        (
            lambda t: t.assign(z=t["height"].map("{:.2f}".format).str.replace(".", ",")),
            {"covariates": "z"},
            "decimal=",
        ),
        (lambda t: t.assign(z=0.1), {"covariates": "z"}, "'z' is collinear with the intercept"),
        (
            lambda t: t.assign(z=t["height"] / 3 + 1),
            {"covariates": ["height", "z"]},
            "'z' is collinear.*height",
        ),
        (lambda t: t, {"covariates": "kind"}, r"collinear with \['intercept"),
        (lambda t: t, {"covariates": "y"}, "also a covariate"),
        (lambda t: t, {"source": "height"}, "limit of 64"),
        (lambda t: t, {"by_source": ["scale"]}, "by_source may list"),
        (lambda t: t, {"neighbors": 0}, "at least 1"),
        (lambda t: t, {"family": "gamma"}, "family must be"),
        (lambda t: t, {"transform": "exp"}, "transform must be"),
        (lambda t: t, {"transform": {"drone": "log"}}, r"names \['drone'\]"),
        (lambda t: t, {"offset": "height"}, "offset= goes with family='poisson'"),
        (lambda t: t, {"family": "poisson", "transform": "sqrt"}, "'auto', 'log' or None under"),
        (spoil("y", 0), {"transform": "log"}, r"has no log at position 3 \(index 11\).*auto"),
        (spoil("y", -999), {"transform": "sqrt"}, "has no sqrt at position 3.*-999"),
        (lambda t: t, {"transform": "logit"}, "has no logit.*divide percentages"),
        (spoil("y", -1), {"family": "poisson"}, "negative at position 3"),
        (spoil("height", 0), {"family": "poisson", "offset": "height"}, "positive at position 3"),
        (spoil("height", -1), {"family": "poisson", "offset": "height"}, "positive at position 3"),
        (spoil("height", 1), {"family": "binomial", "trials": "height"}, "trials at position 3"),
        (spoil("height", -1), {"error": "height"}, "negative at position 3"),
        (lambda t: t, {"time": "land"}, "the time 'land' is not"),
    ],
)
@pytest.mark.filterwarnings("ignore:Geometry column")
def test_bad_input_is_named(data, change, options, message):
    with pytest.raises(ValueError, match=message):
        bh.fit(change(data), "y", **options)


def test_a_dense_fit_too_large_for_memory_is_refused(rng):
    table = gpd.GeoDataFrame(
        {"y": rng.random(300_000)}, geometry=shapely.points(rng.random((300_000, 2)))
    )
    with pytest.raises(MemoryError, match=r"300,000 rows.*neighbors=30"):
        bh.fit(table, "y", neighbors=None)


def test_the_papers_model_in_los_angeles(real_map):
    model = bh.fit(real_map("pm25_la"), "pm25", kernel=bh.Exponential(), by_source=("variance",))
    assert model.log_likelihood == pytest.approx(-252.4, abs=0.05)


@pytest.mark.parametrize("kernel", [None, bh.Matern(), bh.SmoothMatern(nu=2.5)], ids=repr)
@pytest.mark.parametrize("neighbors", SOLVERS)
def test_flat_and_unbounded_likelihoods_still_converge(rng, kernel, neighbors):
    table = gpd.GeoDataFrame({"y": rng.normal(size=100)}, geometry=mixed(rng, 100))
    assert bh.fit(table, "y", kernel=kernel, neighbors=neighbors).converged
    repeated = bh.fit(pd.concat([table, table]), "y", kernel=kernel, neighbors=neighbors)
    assert repeated.converged
    assert repeated.params["repeat_correlation[area]"] > 0.999


@pytest.mark.parametrize("case", CASES)
def test_a_plain_model_gives_the_released_numbers(case):
    recorded = json.loads(Path(__file__).with_name("released.json").read_text(encoding="utf-8"))
    found = outcome(*CASES[case])
    expected = recorded[case]
    # Each search ends when under 1e-5 is left to gain, which is 0.005 standard errors from the
    # peak. The information may understate that gain tenfold.
    gain, sds = 1e-4, 0.03
    assert found["log_likelihood"] == pytest.approx(expected["log_likelihood"], abs=gain)
    assert found["aic"] == pytest.approx(expected["aic"], abs=2 * gain)
    assert found["density"] == pytest.approx(expected["density"], rel=1e-10)
    assert list(found["params"]) == list(expected["params"])
    for name, value in expected["params"].items():
        error = expected["errors"].get(name, 0)
        assert found["params"][name] == pytest.approx(value, abs=sds * error), name
    assert found["errors"] == pytest.approx(expected["errors"], rel=sds)
    assert found["range"] == pytest.approx(expected["range"], rel=sds)
    # Under the NNGP the record holds that release's own approximation to kriging, and today's
    # predictor is tested against the exact one elsewhere.
    if CASES[case][2] is None:
        for name in ("mean", "sd"):
            assert_allclose(found[name], expected[name], atol=sds * min(expected["sd"]))


@pytest.mark.parametrize("neighbors", SOLVERS)
def test_a_sum_of_kernels_finds_both_ranges(rng, neighbors):
    xy = np.vstack([rng.uniform(0, 100, (200, 2))] * 2) + rng.normal(0, 0.5, (400, 2))
    table = gpd.GeoDataFrame(geometry=shapely.points(xy))
    table["y"] = bh.simulate(table, bh.SmoothMatern(25, 2.5) + bh.Exponential(1, 0.3), seed=rng)[0]
    options = {"by_source": (), "nugget": 0.001, "neighbors": neighbors}
    model = bh.fit(table, "y", kernel=bh.SmoothMatern(nu=2.5) + bh.Exponential(), **options)
    assert_allclose(np.log(model.params[["scale_1", "scale_2"]] / [25, 1]), 0, atol=0.8)
    assert model.aic < bh.fit(table, "y", kernel=bh.Exponential(), **options).aic - 10
    residuals = table["y"] - model.params["intercept"]
    known = bh.log_likelihood(table, residuals, model.kernel, nugget=0.001, neighbors=neighbors)
    assert model.log_likelihood == pytest.approx(known)


def test_the_reported_likelihood_is_the_ordinary_one(data):
    stations = data[144:]
    model = bh.fit(stations, "y", covariates="height")
    intercept, slope, nugget = model.params[["intercept", "height", "nugget"]]
    exact = multivariate_normal(
        intercept + slope * stations["height"], model.kernel(stations, nugget=nugget)
    )
    assert model.log_likelihood == pytest.approx(exact.logpdf(stations["y"]), rel=1e-10)
    assert model.aic == pytest.approx(10 - 2 * model.log_likelihood)


@pytest.mark.parametrize("by_source", [(), ("field",)])
def test_a_weak_field_is_found_under_noise(by_source):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        table = gpd.GeoDataFrame(geometry=shapely.points(rng.uniform(0, 100, (200, 2))))
        table["y"] = bh.simulate(table, bh.Exponential(30, 0.2), seed=rng, nugget=1)[0]
        free, held = (
            bh.fit(table, "y", kernel=bh.Exponential(s), by_source=by_source) for s in (None, 30)
        )
        assert free.log_likelihood > held.log_likelihood - (1 if by_source else 0.01)


@pytest.mark.parametrize("options", [{}, PLAIN, {"transform": "sqrt"}, {"neighbors": 5}], ids=str)
@pytest.mark.parametrize("value", [0, 1e9])
def test_a_constant_response_is_constant_everywhere(data, options, value):
    model = bh.fit(data.assign(y=value), "y", **options)
    found = model.predict(data[::9])
    assert_allclose(found[["mean", "lower", "upper"]], value, rtol=1e-12)
    assert_allclose(model.simulate(data[::9], 2, seed=0), value, rtol=1e-12)
    assert "does not vary" in model.summary()


def test_a_space_without_areas_still_has_a_default(data):
    model = bh.fit(data, "y", space=bh.Manhattan())
    assert isinstance(model.kernel, bh.Exponential)
    assert model.predict(data)["mean"].corr(data["y"]) > 0.8


@pytest.mark.parametrize("neighbors", SOLVERS)
def test_the_thread_count_changes_nothing(data, neighbors):
    new = gpd.GeoSeries([shapely.box(500, 700, 9000, 8000)], crs=data.crs)
    a, b = (
        bh.fit(data, "y", neighbors=neighbors, workers=k).predict(new, source="area", workers=k)
        for k in (1, 3)
    )
    assert a.equals(b)


def test_web_mercators_units_are_not_called_metres(data):
    far = data.set_geometry(data.translate(0, 7.5e6))
    assert not re.search(r"\d k?m$", bh.fit(far, "y").summary(), re.M)
    true = data.set_geometry(data.translate(5e5)).set_crs(32630, allow_override=True)
    assert re.search(r"\d k?m\b", bh.fit(true, "y").summary())


def test_the_summary_names_the_method(rng):
    points = shapely.points(rng.random((30, 2)))
    data = gpd.GeoDataFrame({"y": rng.normal(size=30)}, geometry=points)
    assert "Method: REML" in bh.fit(data, "y", kernel=bh.Exponential()).summary()
    plain = bh.fit(data, "y", kernel=bh.Exponential(), by_source="variance")
    assert "Method: maximum likelihood" in plain.summary()
