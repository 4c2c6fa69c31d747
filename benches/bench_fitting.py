"""Default fits against the release at commit 058b2ee, each side in a process of its own.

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
print(min(timeit.repeat(lambda: bh.fit(data, "y", **{options}), number=1, repeat={rounds})))
"""


@pytest.fixture
def against_the_release(report, tmp_path, release):
    """Reports the time of fitting a table's column y, as a share of the release's."""
    if not release:
        pytest.skip("BH_RELEASE is not set")

    def seconds(program, *paths):
        paths = [*paths, os.environ.get("PYTHONPATH", "")]
        env = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
        return float(
            subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=env)
        )

    def run(work, table, target, rounds=2, **options):
        table.to_parquet(tmp_path / "data.parquet")
        program = TIMED.format(options=options, rounds=rounds)
        ours = seconds(program)
        theirs = seconds(program, release)
        measured = f"{ours / theirs:.2f} ({ours:.2f} s, {theirs:.2f} s)"
        report(f"Fitting {work}; the release", measured, target)

    return run


def test_california(against_the_release, real_map):
    table = real_map("pm25_california")
    against_the_release("California", table.assign(y=table["pm25"]), "≤ 1.1", 5)


def test_overlapping_boxes_and_points(against_the_release, rng):
    n = 100_000
    x, y = rng.uniform(0, n**0.5, (2, n))
    sides = rng.uniform(0.2, 2, n)
    boxes = shapely.box(x, y, x + sides, y + sides)
    table = gpd.GeoDataFrame(geometry=np.where(np.arange(n) % 10, boxes, shapely.points(x, y)))
    table["y"] = bh.simulate(table, bh.AveragedMatern(20, 0.5), seed=1, nugget=0.1)[0]
    against_the_release("100,000 boxes and points", table, "≤ 1.1")


def test_the_satellite(against_the_release, real_map):
    table = real_map("heaton_satellite").query("split == 'train'")
    against_the_release("Heaton's satellite", table.assign(y=table["temp"]), "≤ 1.1", 3)


def test_roads(against_the_release, rng):
    steps = rng.normal(0, 1, (2000, 8, 2)) + rng.normal(0, 1, (2000, 1, 2))
    roads = shapely.linestrings(rng.uniform(0, 100, (2000, 1, 2)) + steps.cumsum(axis=1))
    table = gpd.GeoDataFrame(geometry=roads)
    table["y"] = bh.simulate(table, bh.AveragedMatern(20, 0.5), seed=1, nugget=0.1)[0]
    against_the_release("2,000 roads", table, "≤ 0.5")


@pytest.mark.parametrize(
    ("name", "cases", "offset"),
    [
        ("glasgow_iz", "observed", "expected"),
        ("scotland_lip", "cases", "expected"),
        ("us_counties_ncovr", "hc90", "po90"),
        ("yelloweye", "catch", "hooks"),
    ],
)
def test_counts(against_the_release, real_map, name, cases, offset):
    table = real_map(name).dropna(subset=cases).rename(columns={cases: "y"})
    against_the_release(
        f"the counts of `{name}`", table, "≤ 1.5", 4, family="poisson", offset=offset
    )
