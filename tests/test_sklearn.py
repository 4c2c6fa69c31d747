import inspect

import geopandas as gpd
import joblib
import numpy as np
import pytest
from every_model import OPTIONS, survey
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, WhiteKernel
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from zoo import fusion, mixed

import ball_hausdorff as bh
from ball_hausdorff.sklearn import BallKernel, BallRegressor, BallTransformer

FOLDS = KFold(3, shuffle=True, random_state=0)


@pytest.mark.parametrize(
    "family", [bh.Exponential, bh.PoweredExponential, bh.Matern, bh.SmoothMatern, bh.AveragedMatern]
)
@pytest.mark.parametrize("scale_bounds", [(1, 1e3), "fixed"])
def test_gradients_match_finite_differences(rng, family, scale_bounds):
    features = BallTransformer().fit_transform(mixed(rng, 20))
    bounds = {"scale_bounds": scale_bounds, "nu_bounds": (0.1, 1), "radius_weight_bounds": (0.1, 9)}
    kernel = BallKernel(30, family=family, **bounds)
    matrix, gradient = kernel(features, eval_gradient=True)
    assert_allclose(matrix, kernel(features, features), rtol=1e-15)
    assert_allclose(matrix.diagonal(), kernel.diag(features), rtol=1e-15)
    assert gradient.shape == (20, 20, len(kernel.theta))
    for k, step in enumerate(1e-5 * np.eye(len(kernel.theta))):
        above, below = (kernel.clone_with_theta(kernel.theta + s)(features) for s in (step, -step))
        assert_allclose(gradient[..., k], (above - below) / 2e-5, atol=1e-8)


def test_a_pipeline_finds_the_same_optimum_as_fit(rng):
    data = fusion(rng)
    kernel = ConstantKernel() * BallKernel(1000.0) + WhiteKernel()
    pipeline = make_pipeline(BallTransformer(), GaussianProcessRegressor(kernel))
    model = bh.fit(data, "y", kernel=bh.Exponential(), by_source=())
    centred = data["y"] - model.params["intercept"]
    fitted = clone(pipeline).fit(data, centred)[-1]
    assert fitted.log_marginal_likelihood_value_ == pytest.approx(model.log_likelihood, abs=1e-3)
    assert cross_val_score(pipeline, data, centred, cv=FOLDS).mean() > 0.1


def test_features_on_the_sphere_are_right_with_or_without_the_space(rng):
    table = gpd.GeoSeries(mixed(rng, 20, 2, 1), crs=4326).translate(180)
    transformer = BallTransformer().fit(table)
    features, expected = transformer.transform(table), bh.Exponential(2e5)(table)
    assert_allclose(BallKernel(2e5, space=bh.Sphere())(features), expected, rtol=1e-11)
    assert_allclose(BallKernel(2e5)(features), expected, atol=1e-4)
    assert transformer.get_feature_names_out()[-2:].tolist() == ["center2", "radius"]
    with pytest.raises(ValueError, match="CRSs differ"):
        transformer.transform(table.to_crs(3857))


def test_pairwise_serves_as_a_precomputed_metric(rng):
    x, y = mixed(rng, 50), mixed(rng, 9)
    search = NearestNeighbors(n_neighbors=4, metric="precomputed").fit(bh.pairwise(x))
    assert_allclose(search.kneighbors(bh.pairwise(y, x)), bh.NeighborIndex(x).query(y, 4))


def test_the_regressor_is_fit_and_predict(rng):
    data, options = fusion(rng), {"covariates": ["height"], "source": "kind"}
    regressor = clone(BallRegressor(**options)).fit(data, data["y"].to_numpy())
    expected = bh.fit(data, "y", **options).predict(data[:9])[["mean", "sd"]]
    assert_allclose(np.transpose(regressor.predict(data[:9], return_std=True)), expected)
    search = GridSearchCV(BallRegressor(), {"covariates": [(), ("height",)]}, cv=FOLDS)
    assert search.fit(data, data["y"]).best_params_ == {"covariates": ("height",)}
    assert BallRegressor().fit(data.geometry, data["y"]).predict(data.geometry).shape == (184,)


def test_the_regressor_has_the_options_and_defaults_of_fit():
    options = list(inspect.signature(bh.fit).parameters.values())[2:]
    defaults = {option.name: option.default for option in options}
    defaults["response_transform"] = defaults.pop("transform")
    assert BallRegressor().get_params() == defaults
    assert not hasattr(make_pipeline(BallRegressor()), "transform")


@pytest.mark.parametrize("name", ["by source", "poisson", "binomial", "dates", "neighbours"])
def test_the_regressor_takes_each_kind_of_model(name):
    data, options = survey(45), dict(OPTIONS[name])
    expected = bh.fit(data, **options).predict(data, above=2)
    y = data.pop(options.pop("response"))
    options["response_transform"] = options.pop("transform", None)
    pipeline = make_pipeline(BallRegressor(**options)).set_output(transform="pandas")
    regressor = clone(pipeline).fit(data, y)[-1]
    mean, sd = regressor.predict(data, return_std=True)
    found = [mean, sd, regressor.exceedance(data, 2)]
    assert_allclose(found, expected[["mean", "sd", "exceedance"]].T)
    assert all(values.flags.writeable for values in found)
    assert regressor.n_features_in_ == len(regressor.feature_names_in_) == data.shape[1]
    assert "y" not in data


@pytest.mark.parametrize("dtype", [int, float])
def test_a_masked_value_is_neither_fitted_nor_scored(dtype):
    data, regressor = survey(45), BallRegressor(kernel=bh.Exponential(), by_source=())
    y = np.ma.masked_equal(np.where(data["row"] == 7, -999, data["cases"]).astype(dtype), -999)
    rest = data[~y.mask], y.compressed()
    with pytest.warns(bh.MissingWarning, match="site 7") as found:
        score = regressor.fit(data, y).score(data, y)
    assert len(found) == 2
    assert score == pytest.approx(clone(regressor).fit(*rest).score(*rest))


@pytest.mark.parametrize("crs", [3857, 4326])
def test_a_missing_geometry_has_nan_features(crs):
    shapes = survey(9, crs).geometry
    expected = BallTransformer().fit_transform(shapes)
    shapes.iloc[2], expected[2] = None, np.nan
    with pytest.warns(bh.MissingWarning, match="site 2") as found:
        assert_allclose(BallTransformer().fit_transform(shapes), expected)
    assert len(found) == 1


def test_a_joblib_worker_takes_only_its_share_of_the_cores(monkeypatch):
    data, seen = survey(30), []

    def watched(*arguments, **options):
        seen.append(options["workers"])
        return bh.fit(*arguments, **options)

    monkeypatch.setattr(bh.sklearn, "fit", watched)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with joblib.parallel_config("threading"):
        for jobs, workers in [(1, None), (2, None), (2, 3)]:
            regressor = BallRegressor(kernel=bh.Exponential(), by_source=(), workers=workers)
            cross_val_score(regressor, data, data["value"], cv=2, n_jobs=jobs)
    assert seen == [None, None, 1, 1, 3, 3]


def test_each_place_stays_with_its_row_under_pandas_output():
    data = survey(20, 3857).sample(frac=1, random_state=0)
    steps = [("ball", BallTransformer(), "geometry"), ("own", "passthrough", ["value"])]
    found = ColumnTransformer(steps).set_output(transform="pandas").fit_transform(data)
    assert found.index.equals(data.index)
    assert_allclose(found["own__value"], data["value"])
    assert_allclose(found[["ball__center0", "ball__center1"]], bh.balls(data).centers)


@pytest.mark.parametrize(("crs", "space"), [(3857, None), (4326, None), (4326, bh.Sphere())])
@pytest.mark.parametrize("order", [1, -1], ids=["covariate last", "covariate first"])
def test_a_covariate_is_never_taken_for_a_part_of_a_ball(crs, space, order):
    data = survey(20, crs).assign(height=np.arange(20.0))
    steps = [("ball", BallTransformer(), "geometry"), ("own", "passthrough", ["height"])][::order]

    def fitted(columns):
        kernel = BallKernel(2e4, scale_bounds="fixed", space=space, columns=columns)
        pipeline = make_pipeline(
            ColumnTransformer(steps), GaussianProcessRegressor(kernel, alpha=1)
        )
        return clone(pipeline).fit(data, data["value"])

    with pytest.raises(ValueError, match=r"may be a covariate.*columns="):
        fitted(None)
    features = BallTransformer().fit_transform(data)
    pipeline = fitted([at + (order < 0) for at in range(features.shape[1])])
    found = pipeline[-1].kernel_(pipeline[0].transform(data))
    assert_allclose(found, BallKernel(2e4, space=space)(features), rtol=1e-15)
    assert_allclose(pipeline.predict(data[:1], return_std=True)[0], pipeline.predict(data)[:1])


def test_balls_in_more_dimensions_name_their_columns(rng):
    sets = list(rng.normal(size=(9, 5, 3)))
    found = BallKernel(2.0, columns=range(4))(BallTransformer().fit_transform(sets))
    assert_allclose(found, bh.Exponential(2)(sets))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": [0, 1, 4]}, "positions among the 4 features"),
        ({"columns": ["x", "y", "radius"]}, "does not pass their names"),
        ({"columns": [0]}, "not those of BallTransformer"),
        ({"columns": [1, 2, 0]}, "rescaled"),
        ({"columns": range(4), "space": bh.Sphere()}, "rescaled"),
    ],
)
def test_columns_that_hold_no_balls_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        BallKernel(1.0, **options)([[-1, 2, 3, 4], [5, 6, 7, 8]])
