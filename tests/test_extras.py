"""Each check runs in a fresh interpreter, since this one has imported everything."""

import subprocess
import sys

import pytest

#: What each extra installs, and a use that needs it.
EXTRAS = {
    "dask": (["dask", "dask_geopandas", "distributed", "zarr"], "bh.dask"),
    "plot": (["matplotlib"], "bh.plot"),
    "raster": (["xarray", "rioxarray", "netCDF4"], "bh.raster"),
    "sklearn": (["sklearn"], "bh.sklearn"),
    "stan": (["arviz", "cmdstanpy", "platformdirs"], "bh.stan.sample(table, 'y')"),
}
OPTIONAL = [package for packages, _ in EXTRAS.values() for package in packages]


def run(statements, without=()):
    program = f"""
import sys
sys.modules.update(dict.fromkeys({list(without)}))
import geopandas as gpd, numpy as np, shapely
import ball_hausdorff as bh
x, y, noise = np.random.default_rng(0).random((3, 30))
table = gpd.GeoDataFrame({{"y": x + noise / 4}}, geometry=shapely.box(x, y, x + 0.1, y + 0.1))
{statements}
"""
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)


@pytest.mark.parametrize("without", [[], OPTIONAL], ids=["installed", "absent"])
def test_the_base_package_imports_nothing_optional(without):
    done = run(
        f"""
from ball_hausdorff import *
bh.pairwise(table, metric="hausdorff")
bh.check_validity(bh.Matern(1.0, 1.5)(table))
bh.fit(table, "y").predict(table)
print([name for name in {OPTIONAL} if sys.modules.get(name)])
""",
        without,
    )
    assert done.stdout.strip() == "[]", done.stderr


@pytest.mark.parametrize(
    ("extra", "without"),
    [(extra, packages) for extra, (packages, _) in EXTRAS.items()] + [("dask", ["dask_geopandas"])],
)
def test_a_missing_extra_says_how_to_install_it(extra, without):
    message = run(EXTRAS[extra][1], without).stderr.strip().splitlines()[-1]
    assert message.startswith(f"ModuleNotFoundError: bh.{extra} needs ")
    assert f'pip install ".[{extra}]"' in message


@pytest.mark.parametrize("module", ["kiwisolver", "ball_hausdorff.plot._charts"])
def test_an_installed_extra_is_not_blamed_for_another_module(module):
    message = run("bh.plot", [module]).stderr.strip().splitlines()[-1]
    assert message.startswith("ModuleNotFoundError")
    assert module in message
    assert "pip install" not in message
