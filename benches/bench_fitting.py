"""Default fits against an earlier release, each side in a process of its own.

``BH_RELEASE`` names a folder from which that release can be imported. Set BH_SIMD=Avx2 to try a
narrower machine.
"""

import os
import subprocess
import sys

import geopandas as gpd
import numpy as np
import pytest
import shapely

import ball_hausdorff as bh

TIMED = """
import os, timeit
import geopandas as gpd
import ball_hausdorff as bh
from ball_hausdorff import _core
_core.limit_simd(os.environ.get("BH_SIMD", _core.simd_levels()[-1]))
data = gpd.read_parquet("data.parquet")
print(min(timeit.repeat(lambda: bh.fit(data, "y"), number=1, repeat=2)))
"""


@pytest.fixture
def against_the_release(report, tmp_path):
    """Reports the time of fitting a table's column y, as a share of the release's."""
    release = os.environ.get("BH_RELEASE") or pytest.skip("BH_RELEASE is not set")

    def seconds(*paths):
        paths = [*paths, os.environ.get("PYTHONPATH", "")]
        env = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
        return float(subprocess.check_output([sys.executable, "-c", TIMED], cwd=tmp_path, env=env))

    def run(work, table, target):
        table[["y", "geometry"]].to_parquet(tmp_path / "data.parquet")
        ours = seconds()
        theirs = seconds(release)
        measured = f"{ours / theirs:.2f} ({ours:.2f} s, {theirs:.2f} s)"
        report(f"Fitting {work}; the release", measured, target)

    return run


def test_california(against_the_release, real_map):
    table = real_map("pm25_california")
    against_the_release("California", table.assign(y=table["pm25"]), "≤ 0.5")


def test_overlapping_boxes_and_points(against_the_release, rng):
    n = 100_000
    x, y = rng.uniform(0, n**0.5, (2, n))
    sides = rng.uniform(0.2, 2, n)
    boxes = shapely.box(x, y, x + sides, y + sides)
    table = gpd.GeoDataFrame(geometry=np.where(np.arange(n) % 10, boxes, shapely.points(x, y)))
    table["y"] = bh.simulate(table, bh.AveragedMatern(20, 0.5), seed=1, nugget=0.1)[0]
    against_the_release("100,000 boxes and points", table, "≤ 0.5")


def test_the_satellite(against_the_release, real_map):
    table = real_map("heaton_satellite").query("split == 'train'")
    against_the_release("Heaton's satellite", table.assign(y=table["temp"]), "≤ 1.1")
