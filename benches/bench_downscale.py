import numpy as np
import pytest
from supports import blocks, california_cells, glasgow_groups

import ball_hausdorff as bh

tobler = pytest.importorskip("tobler.area_weighted")


def trial(coarse, column, fine, kernels=None):
    """Each method's squared errors, and whether its intervals cover the truth."""
    truth = fine[column].to_numpy()
    weighted = tobler.area_interpolate(coarse, fine, intensive_variables=[column])[column]
    results = {"tobler": ((weighted.to_numpy() - truth) ** 2, None)}
    tables = {"`downscale`": bh.downscale(coarse, column, fine)}
    for name, kernel in {"`fit`, plain bh": bh.Exponential(), **(kernels or {})}.items():
        tables[name] = bh.fit(coarse, column, kernel=kernel).predict(fine)
    for name, table in tables.items():
        # A unit that coarse ones tile exactly has an interval of no width.
        covered = (table["mean"] - truth).abs() <= table["upper"] - table["mean"] + 1e-6
        results[name] = ((table["mean"].to_numpy() - truth) ** 2, covered.to_numpy())
    return results


def summarise(report, title, trials):
    for name in trials[0]:
        squares, covered = zip(*(found[name] for found in trials), strict=True)
        measured = f"RMSE {np.sqrt(np.mean(squares)):.3f}"
        if covered[0] is not None:
            each = np.mean(covered, axis=1)
            measured += f", coverage {each.mean():.1%}"
            measured += f" ({each.min():.0%} to {each.max():.0%})" * (len(each) > 1)
        report(f"{title}: {name}", measured)


KERNELS = {
    "`fit`, `AveragedMatern`": bh.AveragedMatern(nu=0.5),
    "`fit`, `BlockAverage`": bh.BlockAverage(bh.Exponential()),
}


def test_california(report, real_map):
    cells = california_cells(real_map("pm25_california"))
    coarse = blocks(cells, 4)
    summarise(report, "4×4 blocks to cells", [trial(coarse, "pm25", cells, KERNELS)])
    summarise(report, "4×4 to offset 3×3", [trial(coarse, "pm25", blocks(cells, 3, 1), KERNELS)])


def test_glasgow(report, real_map):
    groupings = (glasgow_groups(real_map("glasgow_iz"), 25, seed) for seed in range(10))
    trials = [trial(groups, "incomedep", zones, KERNELS) for zones, groups in groupings]
    summarise(report, "Glasgow, ten groupings", trials)


def test_fifty_thousand_units(peak_memory, report, tmp_path):
    setup = """
import geopandas as gpd, shapely, time
def grid(across, down):
    x, y = np.indices((across, down)).reshape(2, -1)
    w, h = 400 / across, 125 / down
    return gpd.GeoDataFrame(geometry=shapely.box(x * w, y * h, (x + 1) * w, (y + 1) * h))
fine, coarse = grid(400, 125), grid(40, 25)
truth = bh.simulate(fine, bh.Exponential(30), seed=0)
coarse["y"] = truth.reshape(40, 10, 25, 5).mean(axis=(1, 3)).ravel()
"""
    work = f"""
start = time.perf_counter()
assert bh.downscale(coarse, "y", fine).attrs["converged"]
text = f"{{time.perf_counter() - start:.0f}} s, whole process {{status('VmHWM') / 1e9:.2f}} GB"
open({str(tmp_path / "log")!r}, "w").write(text)
"""
    peak_memory(setup, work)
    report("`downscale`, 1,000 units to 50,000", (tmp_path / "log").read_text(), "minutes, 2 GB")
