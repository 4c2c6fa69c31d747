"""Files that each released format wrote from simulated data, with what they gave then."""

import json
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pytest
import shapely

import ball_hausdorff as bh
from ball_hausdorff._base import Job

SAMPLES = sorted(Path(__file__).parent.glob("format_*/*.npz"))
#: Under a link, or with known errors, format 1's latent values left out the rows' own effects.
REDEFINED = {"poisson", "binomial", "two_variables", "lon_lat_neighbours", "count_posterior"}


@pytest.mark.filterwarnings("ignore::ball_hausdorff.ConvergenceWarning")
@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_sample_keeps_its_estimates_and_its_map(path, tmp_path):
    gave = json.loads(path.with_name("expected.json").read_text())[path.stem]
    bh.load(path).save(tmp_path / "again")
    for found in (bh.load(path), bh.load(tmp_path / "again")):
        if path.stem == "balls":
            assert found.centers.tolist() == gave["centers"]
            assert found.radii.tolist() == gave["radii"]
            assert found.crs == gave["crs"]
            continue
        assert found.params[list(gave["params"])].to_dict() == pytest.approx(gave["params"], 1e-12)
        shapes = shapely.from_wkt(gave["wkt"])
        new = gpd.GeoDataFrame(gave["columns"], geometry=shapes, crs=gave["crs"])
        new["day"] = pd.to_datetime(new["day"])
        predicted = pd.concat(
            found.predict(new[row : row + 1], source=source, target="latent")
            for row, source in enumerate(gave["source"])
        )
        # In sds: two predictors may differ by their errors of approximation.
        bound = 0.5 if path.parent.name == "format_1" and path.stem in REDEFINED else 0.15
        assert (abs(predicted["mean"] - gave["mean"]) < bound * pd.Series(gave["sd"])).all()
        assert predicted["sd"].to_numpy() == pytest.approx(gave["sd"], rel=bound)
        if "observed" in gave:
            # A new reading has always included its own effect, be that lognormal or gamma.
            observed = found.predict(new)
            assert (abs(observed["mean"] - gave["observed"]) < 0.15 * observed["sd"]).all()
        if "risk" in gave:
            risk = found.relative_risk(reference=1)
            assert (abs(risk["mean"] - gave["risk"]) < 0.15 * risk["sd"]).all()


@pytest.mark.parametrize("name", ["poisson", "count_posterior"])
def test_a_poisson_model_of_format_1_keeps_its_lognormal_effect(name):
    found = bh.load(Path(__file__).with_name("format_1") / f"{name}.npz")
    fitted = getattr(found, "_fitted", None) or found._sampled
    (predictor,) = fitted.predictors([0], Job())
    assert not fitted.parameters(0).family
    assert (predictor.draw.covariance.noise()[0] > 0).all()
