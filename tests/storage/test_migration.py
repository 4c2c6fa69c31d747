"""Pickles that commit c390b52 wrote from simulated data, with what they gave then."""

import json
import pickle
import runpy
import sys
from functools import cache
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ball_hausdorff as bh
from ball_hausdorff.model import internals

FOLDER = Path(__file__).with_name("pickles")
EXPECTED = json.loads((FOLDER / "expected.json").read_text(encoding="utf-8"))
#: Fits with neighbours then kriged from those few. So few rows are now kriged exactly, and these
#: are the means and sds that the dense solver of commit a1328a9 gives for the same estimates.
EXACT = json.loads((FOLDER / "exact.json").read_text(encoding="utf-8"))
RECIPE = runpy.run_path(str(FOLDER / "make_fits.py"))


@cache
def old(name):
    return bh.load(FOLDER / f"{name}.pickle", allow_pickle=True)


def again(value, folder):
    value.save(folder / "new")
    return bh.load(folder / "new")


@pytest.mark.parametrize("name", ["fit_dense", "fit_nngp_sphere"])
def test_an_old_default_fit_is_a_plain_model_that_predicts_the_same(name, tmp_path):
    case = EXPECTED[name]
    shapes = gpd.GeoSeries.from_wkt(case["wkt"], crs=case["crs"])
    new = gpd.GeoDataFrame({key: case[key] for key in ("height", "soil")}, geometry=shapes)
    for fit in (old(name), again(old(name), tmp_path)):
        assert type(fit) is bh.Fit
        assert not internals(fit).model.settings.has_priors
        assert fit.params.to_dict() == case["params"]
        expected = EXACT.get(name, np.transpose([case["mean"], case["sd"]]))
        assert_allclose(fit.predict(new)[["mean", "sd"]], expected, rtol=1e-9)
    assert internals(old("fit_dense")).model.kernel == bh.Exponential(radius_weight=None)


@pytest.mark.filterwarnings("ignore::ball_hausdorff.ConvergenceWarning")
@pytest.mark.parametrize("name", RECIPE["OPTIONS"])
def test_every_kind_of_old_fit_comes_back_whole(name, tmp_path):
    found, estimates, summary, predicted = old("fits")[name]
    for fit in (found, again(found, tmp_path)):
        pd.testing.assert_frame_equal(fit.estimates, pd.DataFrame(**estimates), rtol=1e-14)
        facts = ("Response", "Converged", "Log-likelihood")
        lines = {line for line in summary.splitlines() if line.startswith(facts)}
        assert lines <= set(fit.summary().splitlines())
        # Between points it is now the Matérn itself, not a mixture within 3e-5 of that.
        tolerance = 1e-3 if name == "averaged points" else 1e-9
        table = fit.predict(RECIPE["table"](name, 6, 1))
        assert_allclose(table[["mean", "sd"]], EXACT.get(name, predicted), rtol=0, atol=tolerance)


def test_old_balls_and_an_old_index(tmp_path):
    for balls in (old("balls"), again(old("balls"), tmp_path)):
        assert (type(balls), balls.crs, balls.space) == (bh.Balls, 4326, bh.Sphere())
        assert_array_equal(balls.centers, EXPECTED["balls"]["centers"])
        assert_array_equal(balls.radii, EXPECTED["balls"]["radii"])
    index, expected = old("fits")["index"]
    assert_allclose(index.query(RECIPE["table"]("", 3, 1), 2), expected)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.pickle")), ids=lambda path: path.stem)
def test_only_the_flag_opens_an_old_pickle(path):
    old("fits")
    assert "ball_hausdorff._balls" not in sys.modules
    with pytest.raises(ValueError, match=r"is a pickle.*allow_pickle=True"):
        bh.load(path)
    with pytest.raises((ModuleNotFoundError, AttributeError), match="ball_hausdorff"):
        pickle.loads(path.read_bytes())


def test_a_truncated_pickle_is_named(tmp_path):
    data = (FOLDER / "fit_dense.pickle").read_bytes()
    for size in np.linspace(2, len(data) - 1, 20, dtype=int):
        (tmp_path / "part").write_bytes(data[:size])
        with pytest.raises(ValueError, match="part' is truncated"):
            bh.load(tmp_path / "part", allow_pickle=True)
