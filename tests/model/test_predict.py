import geopandas as gpd
import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from zoo import fusion, mixed

import ball_hausdorff as bh
from ball_hausdorff.model import _kriging


@pytest.fixture
def split(rng):
    table = fusion(rng)
    held = np.arange(len(table)) % 9 == 0
    return table[~held], table[held]


def universal_kriging(model, train, new, observed):
    """The conditional mean and covariance, from the bordered system."""
    both, p, n = gpd.pd.concat([train, new]), model.params, len(train)
    variance, nugget = (
        both["kind"].map(lambda s, k=k: p[f"{k}[{s}]"]) for k in ("variance", "nugget")
    )
    noise = nugget * (observed | (np.arange(len(both)) < n))
    c = model.kernel(both, sd=np.sqrt(variance), nugget=noise)
    x = np.column_stack([both["kind"] == "cell", both["kind"] == "station", both["height"]])
    right = np.vstack([c[:n, n:], x[n:].T])
    weights = np.linalg.solve(np.block([[c[:n, :n], x[:n]], [x[:n].T, np.zeros((3, 3))]]), right)
    return weights[:n].T @ train["y"], c[n:, n:] - weights.T @ right


@pytest.mark.parametrize("target", ["observed", "latent"])
@pytest.mark.parametrize("neighbors", [None, 1000])
def test_predictions_and_draws_are_universal_kriging(split, target, neighbors, monkeypatch):
    monkeypatch.setattr(_kriging, "_BATCH_WEIGHTS", 1000)
    train, new = split
    new = gpd.pd.concat([new, new[:2], train[:2]])
    model = bh.fit(train, "y", covariates="height", source="kind", neighbors=neighbors)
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
    assert model.predict(new[:0]).shape == (0, 5)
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
