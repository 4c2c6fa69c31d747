import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate
from scipy.stats import norm
from zoo import fusion

import ball_hausdorff as bh


@pytest.fixture
def data(rng):
    return fusion(rng, 8, 20)


def test_predictions_come_from_fits_without_their_fold(data):
    labels = np.array(["a", "b", None] * 28)
    found = bh.cross_validate(data.set_axis([7] * 84), "y", folds=labels, level=0.8)
    table = found.predictions
    assert table["observed"].tolist() == data["y"][pd.notna(labels)].tolist()
    expected = bh.fit(data[labels != "b"], "y").predict(data[labels == "b"], level=0.8)
    assert_allclose(table.loc[table["fold"] == "b", "upper"], expected["upper"])

    y, mean, sd, lower, upper = table[table["source"] == "point"].iloc[:, :5].to_numpy().T
    below = integrate.quad_vec(lambda t: norm.cdf(y - t, mean, sd) ** 2, 0, 50)[0]
    above = integrate.quad_vec(lambda t: norm.sf(y + t, mean, sd) ** 2, 0, 50)[0]
    interval = upper - lower + 10 * ((lower - y) * (y < lower) + (y - upper) * (y > upper))
    covered = (lower <= y) & (y <= upper)
    scores = [len(y), np.sqrt(np.mean((y - mean) ** 2)), covered.mean(), interval.mean()]
    assert_allclose(found.scores.loc["point"], [*scores, np.mean(below + above), np.mean(mean - y)])
    assert found.scores.index.tolist() == ["overall", "area", "point"]


def test_a_count_deals_each_source_evenly_and_repeatably(data):
    a, b, c = (bh.cross_validate(data, "y", folds=4, seed=seed).predictions for seed in (1, 1, 2))
    assert pd.crosstab(a["source"], a["fold"]).to_numpy().tolist() == [[16] * 4, [5] * 4]
    assert a.equals(b)
    assert not a["fold"].equals(c["fold"])


def test_spatial_folds_are_compact_even_across_the_antimeridian():
    lon = np.repeat([170, 179.9, -179.9, -170], [10, 5, 5, 10])
    labels = bh.spatial_folds(np.column_stack([lon, np.zeros(30)]), 3, space=bh.Sphere())
    assert sorted(labels[::10]) == [0, 1, 2]
    assert not np.ptp(labels.reshape(3, 10), axis=1).any()


def test_a_comparison_includes_the_centroid_baseline(rng):
    # With this many stations, sources that the geometry chose are as far apart as named ones.
    data = fusion(rng, 8, 40)
    paper = {"kernel": bh.Exponential(), "by_source": ("variance",)}
    table = bh.compare(data, "y", {"default": {}, "paper": paper}, folds=3, covariates="height")
    assert table.index.unique("model").tolist() == ["default", "paper", "centroids only"]
    alone = bh.cross_validate(data, "y", folds=3, covariates="height", **paper).scores
    assert_allclose(table.loc["paper", "rmse"], alone["rmse"])
    points = data.set_geometry(data.centroid)
    centres = bh.cross_validate(points, "y", folds=3, covariates="height", source="kind").scores
    assert_allclose(table.loc["centroids only", "rmse"], centres["rmse"], rtol=1e-3)


def test_each_baseline_keeps_its_models_covariates(data):
    table = bh.compare(data, "y", {"a": {"covariates": "height"}, "b": {}}, folds=3)["rmse"][
        :, "overall"
    ]
    assert_allclose(table[["centroids only", "centroids only (b)"]], table[["a", "b"]], rtol=0.05)
    assert table["a"] < 0.8 * table["b"]


def test_a_sites_rows_share_a_fold(data):
    doubled = pd.concat([data, data])
    # With one field the likelihood has one peak, so the two searches end together.
    once, twice = (
        bh.cross_validate(t, "y", folds=3, by_source="intercept") for t in (data, doubled)
    )
    assert (twice.predictions.groupby(level=0)["fold"].nunique() == 1).all()
    assert_allclose(twice.scores["rmse"], once.scores["rmse"], rtol=0.03)
    assert not np.ptp(bh.spatial_folds(doubled, 5).reshape(2, -1), axis=0).any()


@pytest.mark.parametrize("rare", ["aaa", "zzz"])
@pytest.mark.parametrize("role", ["covariates", "source"])
def test_a_class_that_occurs_once_gets_the_average_effect(data, rare, role):
    data.loc[data.index[7], "land"] = rare
    found = bh.cross_validate(data, "y", folds=3, **{role: "land"}).predictions
    assert len(found) == len(data)
    assert abs(found["mean"].iloc[7] - data["y"].mean()) < 2 * data["y"].std()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "at least 2"),
        ({"folds": 85}, "too few"),
        ({"folds": [1, 2]}, "each of 84 rows"),
        ({"folds": [1] * 84}, "same fold"),
        ({"folds": ["a"] * 83 + ["b"]}, "with fold 'a' held out.*too few"),
    ],
)
def test_bad_folds_are_named(data, options, message):
    with pytest.raises(ValueError, match=message):
        bh.cross_validate(data, "y", **options)


def test_the_baseline_of_points_is_the_default_model(data):
    points = data[data.geom_type == "Point"]
    found = bh.compare(points, "y", {"paper": {"kernel": bh.Exponential()}, "own": {}}, folds=2)
    alone = bh.compare(points, "y", {}, folds=2)
    pd.testing.assert_frame_equal(found.loc["centroids only"], alone.loc["centroids only"])
