"""Maps of 250,000 cells with their sds, against scikit-learn, gstat and the release at 058b2ee.

gstat is used if ``Rscript`` on the path has it. The earlier release is used if ``BH_RELEASE`` names
a folder from which it can be imported.
"""

import inspect
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace

import geopandas as gpd
import numpy as np
import pytest
import shapely
import xarray as xr

import ball_hausdorff as bh
from ball_hausdorff.model import Fitted, internals

GSTAT = """
library(gstat)
data <- read.csv(commandArgs(TRUE)[1])
axis <- 100 * (1:500 - 0.5) / 500
cells <- expand.grid(x = axis, y = axis)
model <- vgm(1, "Exp", 15, 0.09)
cat(system.time(krige(z ~ 1, ~ x + y, data, cells, model, nmax = 30, debug.level = 0))[["elapsed"]])
"""

#: Prints the seconds of predicting, and the process's peak bytes.
TIMED = """
import sys, time, warnings
import geopandas as gpd, numpy as np, rioxarray, xarray as xr
import ball_hausdorff as bh
{raster}
warnings.simplefilter("ignore")
data = gpd.read_parquet(sys.argv[1])
model = bh.fit(data, "y", **{options})
new = {new}
start = time.perf_counter()
model.predict(new)
seconds = time.perf_counter() - start
print(seconds, 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
"""


def stations(n):
    """Readings of a sum of waves whose covariance is nearly exponential, with a range of 15."""
    rng = np.random.default_rng(0)
    xy = rng.uniform(0, 100, (n, 2))
    waves = rng.normal(size=(2, 300)) / np.abs(rng.normal(size=300)) / 15
    field = np.cos(xy @ waves + rng.uniform(0, 2 * np.pi, 300)).sum(axis=1) / np.sqrt(150)
    return gpd.GeoDataFrame({"y": field + rng.normal(0, 0.3, n)}, geometry=shapely.points(xy))


def raster(bounds=(0, 0, 100, 100), crs=None, side=500):
    west, south, east, north = bounds
    axis = (np.arange(side) + 0.5) / side
    cells = xr.Dataset(
        coords={"y": north - axis * (north - south), "x": west + axis * (east - west)}
    )
    return cells if crs is None else cells.rio.write_crs(crs)


def best_time(call, rounds=3):
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


@pytest.mark.parametrize(("n", "target"), [(30, "1.5×"), (150, "3×"), (450, "5×")])
def test_against_scikit_learn(versus, n, target):
    gp = pytest.importorskip("sklearn.gaussian_process")
    data, cells = stations(n), raster()
    model = bh.fit(data, "y")
    kernel = 1.0 * gp.kernels.Matern(15, nu=0.5) + gp.kernels.WhiteKernel(0.09)
    peer = gp.GaussianProcessRegressor(kernel, optimizer=None)
    peer.fit(data.get_coordinates().to_numpy(), data["y"])
    centers = np.stack(np.meshgrid(cells.x, cells.y), axis=-1).reshape(-1, 2)
    versus(
        f"A map from {n} stations, against scikit-learn",
        lambda: model.predict(cells),
        lambda: [peer.predict(batch, return_std=True) for batch in np.split(centers, 100)],
        target,
        rounds=4,
        peer_rounds=2,
    )


@pytest.mark.parametrize("n", [2000, 20_000])
def test_against_gstat(report, tmp_path, n):
    if shutil.which("Rscript") is None:
        pytest.skip("needs R with gstat")
    data, cells = stations(n), raster()
    model = bh.fit(data, "y")
    ours = best_time(lambda: model.predict(cells))
    data.get_coordinates().assign(z=data["y"]).to_csv(tmp_path / "data.csv")
    (tmp_path / "krige.R").write_text(GSTAT)
    theirs = float(subprocess.check_output(["Rscript", "krige.R", "data.csv"], cwd=tmp_path))
    measured = f"{theirs / ours:.3g}× faster ({ours:.2f} s, {theirs:.1f} s)"
    report(f"A map from {n:,} stations, against gstat", measured, "25×" if n == 2000 else "")


@pytest.fixture
def against_the_release(report, tmp_path, release):
    """Reports the time of predicting the expression ``new``, and its share of the release's."""

    def timed(program, *paths):
        paths = [*paths, os.environ.get("PYTHONPATH", "")]
        command = [sys.executable, "-c", program, "data.parquet"]
        env = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
        return map(float, subprocess.check_output(command, cwd=tmp_path, env=env).split())

    def run(work, target, data, new, **options):
        data.to_parquet(tmp_path / "data.parquet")
        program = TIMED.format(raster=inspect.getsource(raster), new=new, options=options)
        ours, peak = timed(program)
        measured = f"{ours:.2f} s in a process of {peak / 1e9:.2f} GB"
        if release:
            theirs, _ = timed(program, release)
            measured += f", {ours / theirs:.2f} of the release's time"
        report(work, measured, target)

    return run


@pytest.mark.parametrize("name", ["pm25_la", "pm25_california"])
def test_a_fusion(against_the_release, real_map, name):
    data = real_map(name)[["pm25", "geometry"]].dropna().rename(columns={"pm25": "y"})
    new = "raster(data.total_bounds, data.crs)"
    against_the_release(f"A map from `{name}`", "", data, new)


def test_overlapping_rows_from_themselves(against_the_release):
    data = stations(100_000)
    xy = data.get_coordinates().to_numpy()
    # From a fifth of the spacing to twice it.
    sides = np.random.default_rng(1).uniform(0.2, 2, (len(xy), 1)) * 100 / len(xy) ** 0.5
    boxes = shapely.box(*(xy - sides / 2).T, *(xy + sides / 2).T)
    data.geometry = np.where(np.arange(len(xy)) % 10, boxes, data.geometry)
    work = "100,000 overlapping boxes and points, from themselves"
    against_the_release(work, "≤ 0.5", data, "data")


def test_ten_million_cells(against_the_release):
    new = "raster(side=3163).pipe(lambda r: r.assign(height=np.sin(r.y / 9) * np.cos(r.x / 7)))"
    data = stations(10).assign(height=np.random.default_rng(1).random(10))
    work = "10 million cells from 10 stations, with a covariate"
    against_the_release(work, "1 GB", data, new, covariates="height")


def test_other_targets(report):
    data, rng = stations(20_000), np.random.default_rng(1)
    model = bh.fit(data, "y")
    on_globe = data.set_geometry(data.scale(0.1, 0.1, origin=(0, 0)).translate(5, 45)).set_crs(4326)
    centers = np.stack(np.meshgrid(raster().x, raster().y), axis=-1).reshape(-1, 2)
    cases = {
        "the cells": (model, raster()),
        "the cells' centres": (model, centers),
        "the cells in degrees": (bh.fit(on_globe, "y"), raster(on_globe.total_bounds, 4326)),
        "2,000 scattered points": (model, rng.uniform(0, 100, (2000, 2))),
        "one point": (model, centers[:1]),
    }
    for name, (fitted, new) in cases.items():
        seconds = best_time(lambda fitted=fitted, new=new: fitted.predict(new))
        report(f"From 20,000 stations, {name}", f"{seconds * 1e3:.3g} ms")


def test_the_mean_over_a_large_polygon(report):
    whole, times = [shapely.box(0, 0, 100, 100)], []
    for n in (12_500, 50_000):
        model = bh.fit(stations(n), "y", kernel=bh.AveragedMatern(15, 0.5, 1), nugget=0.09)
        times.append(best_time(lambda model=model: model.predict(whole), rounds=2))
    measured = f"{times[0]:.2f} s and {times[1]:.2f} s"
    report("The mean over one polygon that holds 12,500 and 50,000 stations", measured, "linear")


def test_house_prices_against_exact_kriging(report, real_map):
    houses, rng = real_map("lucas_houses").sample(6000, random_state=0), np.random.default_rng(0)
    houses["y"] = np.log(houses["price"])
    hull = houses.union_all().convex_hull
    points = shapely.points(rng.uniform(hull.bounds[:2], hull.bounds[2:], (10_000, 2)))
    new = gpd.GeoSeries(points[shapely.contains(hull, points)], crs=houses.crs)
    model = bh.fit(houses, "y")
    own = internals(model)
    options, solution = (replace(part, neighbors=None) for part in (own.model, own.solution))
    dense = bh.Fit(Fitted(options, own.training, solution))
    local, exact = (fitted.predict(new, target="latent") for fitted in (model, dense))
    gaps = np.abs(local["mean"] - exact["mean"]) / exact["sd"]
    measured = f"{np.sqrt(np.mean(gaps**2)):.3f} sd (RMS), and {gaps.max():.2f} at worst"
    report("6,000 of `lucas_houses`: the distance from exact kriging", measured, "0.045, 0.4")
