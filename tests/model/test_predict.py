import geopandas as gpd
import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from zoo import fusion, mixed

import ball_hausdorff as bh
from ball_hausdorff.solvers import _predictor

PLAIN = {"kernel": bh.Exponential(), "by_source": ("intercept", "variance", "nugget")}


@pytest.fixture
def split(rng):
    table = fusion(rng)
    held = np.arange(len(table)) % 9 == 0
    return table[~held], table[held]


def universal_kriging(model, train, new, training):
    """The conditional mean and covariance, from the bordered system."""
    both, p, n = gpd.pd.concat([train, new]), model.params, len(train)
    variance, nugget = (
        both["kind"].map(lambda s, k=k: p[f"{k}[{s}]"]) for k in ("variance", "nugget")
    )
    noise = nugget * (training | (np.arange(len(both)) < n))
    c = model.kernel(both, sd=np.sqrt(variance), nugget=noise)
    x = np.column_stack([both["kind"] == "cell", both["kind"] == "station", both["height"]])
    right = np.vstack([c[:n, n:], x[n:].T])
    weights = np.linalg.solve(np.block([[c[:n, :n], x[:n]], [x[:n].T, np.zeros((3, 3))]]), right)
    return weights[:n].T @ train["y"], c[n:, n:] - weights.T @ right


@pytest.mark.parametrize("target", ["observed", "latent"])
@pytest.mark.parametrize("neighbors", [None, 1000])
def test_predictions_and_draws_are_universal_kriging(split, target, neighbors, monkeypatch):
    monkeypatch.setattr(_predictor, "BATCH", 1000)
    train, new = split
    new = gpd.pd.concat([new, new[:2], train[:2]])
    model = bh.fit(train, "y", covariates="height", source="kind", neighbors=neighbors, **PLAIN)
    mean, covariance = universal_kriging(model, train, new, target == "observed")
    sd = np.sqrt(covariance.diagonal())
    found = model.predict(new, target=target, level=0.9)
    assert found.index.equals(new.index)
    assert found.geometry.equals(new.geometry)
    expected = np.column_stack([mean, sd, mean - 1.644853627 * sd, mean + 1.644853627 * sd])
    assert_allclose(found[["mean", "sd", "lower", "upper"]], expected, rtol=1e-7)
    draws = model.simulate(new, 20_000, seed=1, target=target)
    # Five standard errors of a mean, and of a variance, of that many draws.
    assert_allclose((draws.mean(axis=0) - mean) / sd, 0, atol=0.035)
    assert_allclose((np.cov(draws.T) - covariance) / np.outer(sd, sd), 0, atol=0.05)


def test_draws_on_a_large_map_share_the_predictions_moments(rng, split):
    model = bh.fit(split[0], "y", neighbors=15)
    new = rng.uniform(0, 12_000, (2500, 2))
    found, draws = (
        model.predict(new, target="latent"),
        model.simulate(new, 400, seed=2, target="latent"),
    )
    scores = (draws - found["mean"].to_numpy()) / found["sd"].to_numpy()
    assert abs(scores.mean()) < 0.05
    assert scores.std() == pytest.approx(1, abs=0.02)
    assert_array_equal(draws, model.simulate(new, 400, seed=2, target="latent", workers=1))


@pytest.mark.parametrize("neighbors", [None, 25])
def test_unconditional_draws_have_the_kernels_covariance(rng, neighbors):
    shapes, kernel = np.tile(mixed(rng, 50), 2)[:55], bh.Exponential(60, 4)
    draws = bh.simulate(shapes, kernel, 20_000, seed=3, neighbors=neighbors)
    assert_allclose(np.cov(draws.T), kernel(shapes), atol=0.2)
    assert_allclose(draws[:, :5], draws[:, 50:], atol=1e-6)
    noisy = bh.simulate(shapes, kernel, 20_000, seed=3, nugget=2, neighbors=neighbors)
    assert (noisy - draws).var() == pytest.approx(2, rel=0.01)


@pytest.mark.parametrize("neighbors", [None, 10])
def test_any_form_of_geometry_and_any_source(split, neighbors):
    train, new = split
    model = bh.fit(train, "y", source="kind", neighbors=neighbors)
    stations = new[new["kind"] == "station"]
    expected = model.predict(stations)["mean"]
    for form in (stations.geometry, stations.get_coordinates().to_numpy(), bh.balls(stations)):
        assert_array_equal(model.predict(form, source="station")["mean"], expected)
    assert model.predict(new[:0]).shape == (0, 6)
    assert model.simulate(new[:0], 3, seed=0).shape == (3, 0)
    far = model.predict(shapely.Point(1e9, 0), source="cell")["mean"]
    assert far.tolist() == pytest.approx([model.params["intercept[cell]"]])


def test_a_model_of_points_predicts_areas(split):
    train, new = split
    assert np.isfinite(bh.fit(train[train["kind"] == "station"], "y").predict(new)["sd"]).all()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.assign(land="moor"), {}, "'moor' at positions 0 .* not seen"),
        (lambda t: t.assign(kind="drone"), {}, "'drone' .* not seen"),
        (lambda t: t, {"source": "drone"}, "not seen the source 'drone'"),
        (lambda t: t.drop(columns="kind"), {}, "pass source="),
        (lambda t: t.drop(columns="land"), {}, "no column 'land'"),
        (lambda t: t.to_crs(4326), {}, "CRSs differ.*to_crs"),
        (lambda t: t.set_crs(None, allow_override=True), {}, "CRSs differ.*set_crs"),
        (lambda t: t, {"level": 95}, "0.95"),
        (lambda t: t, {"target": "mean"}, "'observed' or 'latent'"),
    ],
)
def test_bad_input_is_named(split, change, options, message):
    model = bh.fit(split[0], "y", covariates="land", source="kind")
    with pytest.raises(ValueError, match=message):
        model.predict(change(split[1]), **options)


def test_an_exact_fit_simulates_exactly_however_many_the_targets(split):
    smooth = bh.SmoothMatern(3000, 5, 1)
    model = bh.fit(split[0][-30:], "y", kernel=smooth, nugget=0.1, by_source=(), neighbors=None)
    line = np.column_stack([np.linspace(0, 12_000, 2100), np.full(2100, 6000)])
    draws = model.simulate(line, 3, seed=0, target="latent")
    # So smooth a field has next to no fourth differences, which an approximation's draws would.
    assert np.abs(np.diff(draws, 4)).max() < 1e-4
    with pytest.raises(MemoryError, match=r"dense solver.*fewer rows"):
        model.simulate(np.zeros((400_000, 2)), 1, seed=0)


@pytest.mark.parametrize("neighbors", [None, 10])
def test_a_prediction_does_not_depend_on_its_company(split, neighbors):
    train, new = split
    model = bh.fit(train[train["kind"] == "station"], "y", neighbors=neighbors)
    together = model.predict(new)[["mean", "sd"]]
    alone = [model.predict(new[i : i + 1])[["mean", "sd"]].iloc[0] for i in (0, -2)]
    assert_allclose(together.iloc[[0, -2]], alone, rtol=1e-10)


def test_the_source_is_stated_and_a_doubtful_one_is_warned_of(split):
    train, new = split
    model = bh.fit(train, "y")
    assert model.predict(new)["source"].tolist() == np.where(new.area > 0, "area", "point").tolist()
    for shapes in (new[-2:].buffer(1), new[-2:].buffer(5000)):
        with pytest.warns(UserWarning, match="source= decides the level"):
            model.predict(shapes)
    as_points = model.predict(new[-2:].buffer(1), source="point")
    assert_allclose(as_points["mean"], model.predict(new[-2:])["mean"], rtol=1e-3)


def test_the_chance_of_passing_a_limit(split):
    model, new = bh.fit(split[0], "y"), split[1]
    found = model.predict(new, above=11)
    assert_allclose(found["exceedance"], norm.sf(11, found["mean"], found["sd"]), atol=1e-12)
    assert_allclose(model.predict(new, above=found["upper"])["exceedance"], 0.025)


def test_bare_longitudes_are_not_taken_for_metres(split):
    moved = split[0].set_geometry(split[0].translate(5e5, 6e6)).set_crs(32630, allow_override=True)
    with pytest.raises(ValueError, match="longitude"):
        bh.fit(moved, "y").predict([shapely.Point(-2.9, 54.2)])
