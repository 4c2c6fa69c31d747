import time

import geopandas as gpd
import numpy as np
import pytest
import shapely
from trials import rmse

import ball_hausdorff as bh


@pytest.mark.parametrize("n", [20_000, 100_000])
def test_against_gpboost(race, report, rng, n):
    gpboost = pytest.importorskip("gpboost")
    points = rng.random((n + n // 10, 2))
    y = 3 + bh.simulate(points, bh.Exponential(0.1), seed=rng, nugget=0.1, neighbors=50)[0]
    table, errors = gpd.GeoDataFrame({"y": y}, geometry=shapely.points(points)), {}

    def ours():
        model = bh.fit(table[:n], "y", neighbors=20)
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


MIXED = """
import geopandas as gpd, shapely, time
rng, n = np.random.default_rng(0), {n}
x, y = rng.uniform(0, n**0.5, (2, n))
size = rng.uniform(0.2, 2, n)
shapes = np.where(np.arange(n) % 10, shapely.box(x, y, x + size, y + size), shapely.points(x, y))
table = gpd.GeoDataFrame(geometry=shapes)
table["y"] = bh.simulate(table, bh.AveragedMatern(20, 0.5), seed=1, nugget=0.1)[0]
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


IN_TIME = """
import geopandas as gpd, shapely
rng = np.random.default_rng(0)
places, day = shapely.points(rng.uniform(0, 100, (1000, 2))), np.repeat(np.arange(1000), 1000)
fields = bh.simulate(places, bh.Exponential(30), 1001, seed=1, nugget=0.1)
table = gpd.GeoDataFrame({"day": day}, geometry=np.tile(places, 1000))
table["y"] = (fields[1:] + 0.6 * fields[:-1] + fields[0]).ravel()
"""


def test_a_million_readings_in_time(peak_memory, report):
    start = time.perf_counter()
    peak = peak_memory(IN_TIME, "before = 0; bh.fit(table, 'y', time='day')")
    measured = (
        f"{time.perf_counter() - start:.0f} s with the simulation, {peak / 1e9:.2f} GB in all"
    )
    report("Fit 1,000 stations on 1,000 days", measured, "3 GB")


def test_the_satellite_against_gpboost(race, report, real_map):
    gpboost, table = pytest.importorskip("gpboost"), real_map("heaton_satellite")
    train, test = (table[table["split"] == name] for name in ("train", "test"))
    points, new = (t[["x_paper", "y_paper"]].to_numpy() for t in (train, test))

    def peer():
        options = {"cov_function": "exponential", "gp_approx": "vecchia", "num_neighbors": 30}
        model = gpboost.GPModel(gp_coords=points, **options)
        model.fit(train["temp"].to_numpy(), X=np.ones((len(train), 1)))
        model.predict(gp_coords_pred=new, X_pred=np.ones((len(new), 1)), predict_var=True)

    mine, theirs = race(lambda: bh.fit(train, "temp").predict(test), peer, rounds=3, peer_rounds=1)
    measured = f"{theirs / mine:.0f}× faster ({mine:.1f} s, {theirs:.0f} s)"
    report("Default fit and prediction of `heaton_satellite`, against GPBoost", measured, "50×")


def counts(rng, n):
    points = rng.random((n + n // 10, 2))
    rate = np.exp(bh.simulate(points, bh.Exponential(0.1), seed=rng, neighbors=50)[0])
    table = gpd.GeoDataFrame(
        {"y": rng.poisson(rate), "rate": rate}, geometry=shapely.points(points)
    )
    return table[:n], table[n:]


@pytest.mark.parametrize("n", [10_000, 20_000])
def test_counts_against_gpboost(race, report, rng, n):
    gpboost, (train, test), errors = pytest.importorskip("gpboost"), counts(rng, n), {}
    points, new = (t.get_coordinates().to_numpy() for t in (train, test))

    def ours():
        found = bh.fit(train, "y", family="poisson", neighbors=20).predict(test, target="latent")
        errors["ours"] = rmse(np.log(found["median"]), np.log(test["rate"]))

    def peer():
        options = {"cov_function": "exponential", "gp_approx": "vecchia", "num_neighbors": 20}
        model = gpboost.GPModel(gp_coords=points, likelihood="poisson", **options)
        model.fit(train["y"].to_numpy(), X=np.ones((n, 1)))
        ones = np.ones((len(new), 1))
        found = model.predict(
            gp_coords_pred=new, X_pred=ones, predict_var=True, predict_response=False
        )
        errors["peer"] = rmse(found["mu"], np.log(test["rate"]))

    mine, theirs = race(ours, peer, rounds=3, peer_rounds=1)
    report(
        f"Fit {n:,} Poisson points and predict a tenth as many, against GPBoost",
        f"{theirs / mine:.0f}× faster ({mine:.2f} s, {theirs:.0f} s); "
        f"RMSE {errors['ours'] / errors['peer']:.3f}× its",
        "100×; 1.02×",
    )


def test_counts(report, real_map, rng):
    tracts, zones = real_map("nyc_tracts"), real_map("glasgow_iz")
    runs = {
        "Glasgow's 134 zones": (zones.dropna(subset="observed"), "observed", "expected"),
        "`nyc_tracts`": (tracts[tracts["population"] > 0], "injuries", "population"),
        "200,000 points": (counts(rng, 200_000)[0], "y", None),
    }
    for name, (table, response, offset) in runs.items():
        start = time.perf_counter()
        assert bh.fit(table, response, family="poisson", offset=offset).converged
        report(f"Poisson fit of {name}", f"{time.perf_counter() - start:.2f} s")
