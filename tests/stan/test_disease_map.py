"""The disease-mapping example, which needs no Stan."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from stan_support import mixed_table

SCRIPT = Path(__file__).parents[2] / "examples" / "disease_map.py"


@pytest.mark.filterwarnings("ignore::ball_hausdorff.MissingWarning")
@pytest.mark.parametrize("has_files", [False, True])
def test_the_example_maps_counts_with_an_exposure_from_points(
    tmp_path, rng, monkeypatch, capsys, has_files
):
    pyplot = pytest.importorskip("matplotlib.pyplot", reason="the plot extra is not installed")
    arguments, expected = [], ["100 rows", "non_white"]
    if has_files:
        table = mixed_table(rng, 20, 20)
        zones = table[:20].drop(columns="y").assign(cases=[np.nan, 0, *table["cases"][2:20]])
        zones.to_file(tmp_path / "zones.gpkg")
        table[20:].to_crs(4326).to_parquet(tmp_path / "monitors.parquet")
        arguments = ["zones.gpkg", "--counts", "cases", "--exposure", "monitors.parquet", "y"]
        expected = ["1 missing and left out", "\ny "]
    pyplot.switch_backend("Agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(SCRIPT.parent)
    monkeypatch.setattr(sys, "argv", [SCRIPT.name, *arguments])
    runpy.run_path(str(SCRIPT), run_name="__main__")
    pyplot.close("all")
    printed = capsys.readouterr().out
    assert all(text in printed for text in expected), printed
    assert (tmp_path / "disease_map.png").read_bytes().startswith(b"\x89PNG")
