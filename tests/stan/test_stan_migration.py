"""A posterior that commit c390b52 pickled. This needs no CmdStan.

Its labels are Python objects, since pandas 2 cannot unpickle the strings of pandas 3.
"""

import json
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest

import ball_hausdorff as bh

PICKLES = Path(__file__).parents[1] / "storage" / "pickles"


def test_an_old_posterior_predicts_the_same_and_can_be_saved(tmp_path):
    gave = json.loads((PICKLES / "expected.json").read_text())["posterior"]
    shapes = gpd.GeoSeries.from_wkt(gave["wkt"], crs=gave["crs"])
    new = gpd.GeoDataFrame({"height": gave["height"]}, geometry=shapes)
    old = bh.load(PICKLES / "posterior.pickle", allow_pickle=True)
    old.save(tmp_path / "posterior")
    for posterior in (old, bh.load(tmp_path / "posterior")):
        assert isinstance(posterior, bh.stan.Posterior)
        assert posterior.params.to_dict() == pytest.approx(gave["params"], rel=1e-12)
        assert "R-hat is 1.035 for variance[point]" in posterior.summary()
        with pytest.warns(bh.ConvergenceWarning):
            found = posterior.predict(new)
        np.testing.assert_allclose(found[["mean", "sd"]].T, [gave["mean"], gave["sd"]], rtol=1e-9)
