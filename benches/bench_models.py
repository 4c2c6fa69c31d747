import time

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

import ball_hausdorff as bh


def rmse(guess, truth):
    return np.sqrt(np.mean((np.asarray(guess) - np.asarray(truth)) ** 2))


@pytest.mark.parametrize("n", [20_000, 100_000])
def test_against_gpboost(race, report, rng, n):
    gpboost = pytest.importorskip("gpboost")
    points = rng.random((n + n // 10, 2))
    y = 3 + bh.simulate(points, bh.Exponential(0.1), seed=rng, nugget=0.1, neighbors=50)[0]
    table, errors = gpd.GeoDataFrame({"y": y}, geometry=shapely.points(points)), {}

    def ours():
        model = bh.fit(table[:n], "y", kernel=bh.Exponential(), neighbors=20)
        errors["ours"] = rmse(model.predict(table[n:])["mean"], y[n:])

    def peer():
        model = gpboost.GPModel(
            gp_coords=points[:n], cov_function="exponential", gp_approx="vecchia", num_neighbors=20
        )
        model.fit(y[:n], X=np.ones((n, 1)))
        found = model.predict(
            gp_coords_pred=points[n:], X_pred=np.ones((n // 10, 1)), predict_var=True
        )
        errors["peer"] = rmse(found["mu"], y[n:])

    mine, theirs = race(ours, peer, rounds=3, peer_rounds=1)
    report(
        f"Fit {n:,} points and predict {n // 10:,}, against GPBoost",
        f"{theirs / mine:.0f}× faster ({mine:.2f} s, {theirs:.1f} s); "
        f"RMSE {errors['ours'] / errors['peer']:.4f}× its",
        "10×; 1.01×",
    )


def test_united_states(benchmark, report, real_map):
    model = benchmark.pedantic(bh.fit, (real_map("pm25_us"), "pm25"))
    assert model.converged
    report("Fit `pm25_us`, 70,834 rows on the sphere", f"{benchmark.stats.stats.min:.1f} s", "60 s")


MIXED = """
import geopandas as gpd, shapely, time
rng, n = np.random.default_rng(0), {n}
x, y = rng.uniform(0, n**0.5, (2, n))
size = rng.uniform(0.2, 2, n)
shapes = np.where(np.arange(n) % 10, shapely.box(x, y, x + size, y + size), shapely.points(x, y))
table = gpd.GeoDataFrame(geometry=shapes)
table["y"] = bh.simulate(table, bh.Exponential(20), seed=1, nugget=0.1)[0]
"""


@pytest.mark.parametrize("n", [100_000, 1_000_000])
def test_a_million_rows(peak_memory, report, tmp_path, n):
    log = tmp_path / "log"
    work = f"""
start = time.perf_counter()
model = bh.fit(table, "y")
middle = time.perf_counter()
model.predict(table)
assert model.converged
text = f"fit {{middle - start:.1f}} s, predict {{time.perf_counter() - middle:.1f}} s"
open({str(log)!r}, "w").write(f"{{text}}, whole process {{status('VmHWM') / 1e9:.2f}} GB")
"""
    peak_memory(MIXED.format(n=n), work)
    report(f"Fit and predict {n:,} mixed rows", log.read_text(), "3 GB" if n > 100_000 else "")


def describe(scores):
    return "RMSE {rmse:.3f}, coverage {coverage:.1%}, interval score {interval_score:.2f}".format(
        **scores
    )


MODELS = {
    "default": {},
    "the paper's": {"kernel": bh.Exponential(), "by_source": ("variance",)},
    "`SmoothMatern`": {"kernel": bh.SmoothMatern(radius_weight=None)},
}


def test_los_angeles(report, real_map, rng):
    data = real_map("pm25_la")
    table = bh.compare(data, "pm25", MODELS, folds="fold").xs("overall", level="source")
    for name, scores in table.iterrows():
        report(f"Los Angeles, {name}", describe(scores), "1.15, 92%, 5.07" * (name == "default"))
    errors = bh.cross_validate(data, "pm25", folds="fold").predictions.eval("observed - mean")
    spread = np.sqrt(np.mean(rng.choice(errors, (10_000, len(errors))) ** 2, axis=1)).std()
    share = (errors[data.geom_type == "Point"] ** 2).sum() / (errors**2).sum()
    report("Its bootstrap standard error", f"{spread:.2f}; stations give {share:.0%} of the error")


def test_published_models(report, data_file):
    for name, rows in pd.read_csv(data_file("pm25_la_published_cv.csv")).groupby("model"):
        misses = (rows["lower"] - rows["obs"]).clip(0) + (rows["obs"] - rows["upper"]).clip(0)
        scores = {
            "rmse": rmse(rows["median"], rows["obs"]),
            "coverage": (misses == 0).mean(),
            "interval_score": (rows["upper"] - rows["lower"] + 40 * misses).mean(),
        }
        report(f"Los Angeles, published `{name}`", describe(scores))


def test_californias_stations(report, real_map):
    data = real_map("pm25_california")
    is_station = data.geom_type == "Point"
    data = data[data.distance(data[is_station].union_all()) <= 5000]
    report("The stations' own SD", f"{data['pm25'][is_station[data.index]].std():.2f}")
    folds = (is_station.cumsum() % 5).where(is_station)[data.index]
    for name, scores in (
        bh.compare(data, "pm25", MODELS, folds=folds).xs("point", level=1).iterrows()
    ):
        report(f"California's stations, {name}", describe(scores), "3.4, 90%" * (name == "default"))


def test_nngp_against_dense(report, real_map):
    data, errors = real_map("pm25_california"), {}
    for neighbors in ("auto", None):
        start = time.perf_counter()
        scores = bh.cross_validate(data, "pm25", folds=5, neighbors=neighbors).scores
        errors[neighbors] = scores["rmse"], time.perf_counter() - start
    (ours, quick), (dense, slow) = errors.values()
    for source in ("area", "point"):
        measured = (
            f"RMSE {ours[source]:.4f} against {dense[source]:.4f} ({quick:.0f} s, {slow:.0f} s)"
        )
        report(
            f"All of California in five folds, {source}s, NNGP against dense", measured, "within 2%"
        )
