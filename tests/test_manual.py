"""The manual's code and the example scripts run as written."""

import re
import runpy
import subprocess
import sys
import warnings
from importlib.util import find_spec
from pathlib import Path

import geopandas as gpd
import matplotlib
import pytest
from matplotlib import pyplot
from zoo import fusion

import ball_hausdorff as bh

ROOT = Path(__file__).parents[1]
RECIPES = ROOT / "docs" / "recipes.md"
PAGES = [ROOT / "README.md", *sorted({*(ROOT / "docs").glob("*.md")} - {RECIPES})]

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    yield
    pyplot.close("all")


def code(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.S))


@pytest.mark.parametrize("page", list(filter(code, PAGES)), ids=lambda page: page.name)
@pytest.mark.filterwarnings("error::ball_hausdorff.ConvergenceWarning")
def test_a_pages_code_runs(page, request):
    if "stan.sample" in code(page):
        request.getfixturevalue("cmdstan")
        # Chains differ between processors, so any run may meet a stray divergence.
        warnings.simplefilter("default", bh.ConvergenceWarning)
    exec(compile(code(page), page.name, "exec"), {"__name__": "__main__"})


def test_the_recipes_agree_with_dense_oracles():
    """JAX starts threads that would make later forks unsafe, so it gets a process of its own."""
    if not find_spec("tinygp"):
        pytest.skip("tinygp, from the test extra, is not installed")
    checks = """
from scipy.stats import multivariate_normal

matrix = bh.pairwise(shapes)
nearest = matrix.argsort(axis=1)[:, 1:6]
own = np.exp(-np.take_along_axis(matrix, nearest, 1) / 10)
np.testing.assert_allclose(lagged, np.average(values[nearest], 1, own))

def log_likelihood(logs):
    variance, scale, weight, nugget = np.exp(logs)
    covariance = bh.Exponential(scale, variance, weight)(shapes, nugget=nugget)
    return multivariate_normal(cov=covariance).logpdf(values)

assert best.success
np.testing.assert_allclose(log_likelihood(best.x), -best.fun, rtol=1e-10)
assert -best.fun > log_likelihood(np.log([1, 30, 1, 0.1]))
"""
    subprocess.run([sys.executable, "-"], input=(code(RECIPES) + checks).encode(), check=True)


@pytest.fixture
def run(monkeypatch, capsys):
    def script(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return script


def test_the_quickstart(run):
    assert "Ashe to Watauga: 30,256.1" in run("quickstart")


@pytest.mark.parametrize("name", ["balls", "fusion", "downscale", "rain"])
def test_an_example_draws_its_picture(run, name):
    run(name)
    assert pyplot.imread(f"{name}.png").std() > 0.1


@pytest.mark.parametrize("file", ["map.gpkg", "map.shp", "map.geojson"])
def test_the_examples_take_a_users_file(run, rng, file):
    table = fusion(rng, 8, 20)
    # A Shapefile holds one kind of geometry, and GeoJSON is in longitude and latitude.
    table = table[:64] if file.endswith("shp") else table
    (table.to_crs(4326) if file.endswith("json") else table).to_file(file)
    assert f"{len(gpd.read_file(file))} rows, 64 with area" in run("quickstart", file)
    assert "Converged: yes" in run("fusion", file, "--response", "y", "--source", "kind")
