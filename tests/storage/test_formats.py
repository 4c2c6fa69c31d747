"""Files that each released format wrote from simulated data, with what they gave then."""

import json
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pytest
import shapely

import ball_hausdorff as bh

SAMPLES = sorted(Path(__file__).parent.glob("format_*/*.npz"))
#: Under a link, or with known errors, format 1's latent values left out the rows' own effects.
REDEFINED = {"poisson", "binomial", "two_variables", "lon_lat_neighbours"}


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
