"""scikit-learn's own checks of an estimator."""

import geopandas as gpd
import pytest
import shapely
from sklearn.utils.estimator_checks import estimator_checks_generator
from sklearn.utils.validation import check_array, check_is_fitted

import ball_hausdorff as bh
from ball_hausdorff.sklearn import BallRegressor, BallTransformer

#: The checks that cannot apply to geometry, and why.
INAPPLICABLE = {
    "check_n_features_in_after_fitting": "only the geometry and the named columns are read, so a "
    "table of targets may have other columns than the data",
    "check_transformer_data_not_an_array": "an object that only offers __array__ may be a raster "
    "or a table, whose rows would pass for points",
    "check_array_api_input": "geometries are not arrays of another library",
}


class RegressorOnArrays(BallRegressor):
    """The checks pass only arrays of numbers. This gives each row a point, and does no more."""

    def fit(self, X, y):
        return super().fit(points(X), y)

    def predict(self, X):
        check_is_fitted(self)
        return super().predict(points(X))

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        # Two coordinates cannot hold the ten features of the checks' data.
        tags.regressor_tags.poor_score = True
        return tags


def points(X):
    array = check_array(X).astype(float)
    places = shapely.points(array[:, 0], array[:, 1:].sum(axis=1))
    return gpd.GeoDataFrame(array[:, 1:], geometry=places)


CHECKS = [
    pytest.param(estimator, check, id=f"{type(estimator).__name__}-{check.func.__name__}")
    for given in (BallTransformer(), RegressorOnArrays(kernel=bh.Exponential(), by_source=()))
    for estimator, check in estimator_checks_generator(given)
    if check.func.__name__ not in INAPPLICABLE
]


@pytest.mark.filterwarnings("ignore::ball_hausdorff.ConvergenceWarning")
@pytest.mark.parametrize(("estimator", "check"), CHECKS)
def test_estimator_checks(estimator, check):
    check(estimator)
