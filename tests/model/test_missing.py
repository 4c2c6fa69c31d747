import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_allclose
from zoo import fusion

import ball_hausdorff as bh

OPTIONS = {"covariates": ["height", "land"], "source": "kind", "time": "day"}
BLANKS = [
    ("geometry", None),
    ("geometry", shapely.Polygon()),
    ("height", np.nan),
    ("land", " "),
    ("kind", None),
    ("day", pd.NaT),
]


@pytest.fixture
def data(rng):
    table = fusion(rng, 6, 20)
    return table.assign(day=pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 3, 56), "D"))


def blanked(table, name, value):
    table = table.copy()
    table.loc[table.index[3], name] = value
    return table


@pytest.mark.parametrize(("name", "value"), [*BLANKS, ("y", np.nan)])
def test_a_fit_leaves_the_row_out_and_says_so_once(data, name, value):
    # What only the missing row holds must not matter.
    table = blanked(blanked(data, "land", "moor"), name, value)
    with pytest.warns(bh.MissingWarning, match=r"position 3 \(index 11\)") as caught:
        model = bh.fit(table, "y", **OPTIONS)
    assert [w.filename for w in caught] == [__file__]
    assert model.log_likelihood == bh.fit(data.drop(11), "y", **OPTIONS).log_likelihood
    assert "1 missing" in model.summary()


@pytest.mark.parametrize(("name", "value"), BLANKS)
def test_a_prediction_keeps_every_position(data, name, value):
    model, new = bh.fit(data, "y", **OPTIONS), blanked(data[:6], name, value)
    with pytest.warns(bh.MissingWarning, match="position 3") as caught:
        found = model.predict(new)
    assert len(caught) == 1
    assert_allclose(found["sd"], model.predict(data[:6])["sd"].mask(new.index == 11))
    with pytest.warns(bh.MissingWarning):
        assert np.isnan(model.simulate(new, 2, seed=0)).any(axis=0).tolist() == list(
            new.index == 11
        )
    with pytest.warns(bh.MissingWarning):
        assert model.predict(new[3:4])["mean"].isna().all()


def test_cross_validation_warns_once_and_compares_on_the_same_rows(data):
    table = blanked(data, "height", np.nan)
    with pytest.warns(bh.MissingWarning) as caught:
        found = bh.cross_validate(table, "y", covariates="height", folds=2)
    assert len(caught) == 1
    assert found.predictions.index.equals(data.index.drop(11))
    with pytest.warns(bh.MissingWarning) as caught:
        scores = bh.compare(table, "y", {"with": {"covariates": "height"}, "without": {}}, folds=2)
    assert len(caught) == 1
    assert (scores["n"][:, "overall"] == 55).all()


def test_no_cases_among_nobody_say_nothing(data):
    table = data.assign(n=20.0, y=data["y"].round())
    table.loc[11, ["n", "y"]] = 0
    with pytest.warns(bh.MissingWarning, match="'n' is missing at position 3"):
        risks = bh.fit(table, "y", family="poisson", offset="n").relative_risk(reference=1)
    assert risks["mean"].isna().tolist() == list(data.index == 11)


def test_a_likelihood_still_needs_every_row(data):
    with pytest.raises(ValueError, match=r"position 3 .* missing"):
        bh.log_likelihood(blanked(data, "geometry", None), data["y"], bh.Exponential(1), nugget=1)
