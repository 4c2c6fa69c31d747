"""Every default call under every family, against the same call on a Gaussian response."""

import time
import warnings

import dask_geopandas
import numpy as np
import pytest
import shapely
from bench_maps import best_time, raster
from fields import cells, field, table
from scipy import special

import ball_hausdorff as bh

FAMILIES = {
    "Gaussian": {},
    "log": {"transform": "log"},
    "auto": {"transform": "auto"},
    "Poisson": {"family": "poisson"},
    "binomial": {"family": "binomial", "trials": "trials"},
    "Tweedie": {"family": "tweedie"},
}


def readings(rng, rows, kind):
    """A column for each family, all from one field, at points or over square areas."""
    shapes = cells(round(rows**0.5)) if kind == "areas" else rng.uniform(0, 100, (rows, 2))
    data = table(shapes, trials=20)
    eta = field(7, 15)(data.centroid.get_coordinates().to_numpy())
    noisy = eta + rng.normal(0, 0.3, len(data))
    return data.assign(
        Gaussian=noisy,
        log=np.exp(noisy),
        auto=np.maximum(2 + noisy, 0) ** 2,
        Poisson=rng.poisson(8 * np.exp(noisy)),
        binomial=rng.binomial(20, special.expit(noisy)),
        Tweedie=rng.gamma(2 * rng.poisson(2 * np.exp(eta / 2)), np.exp(eta / 2)),
    )


@pytest.mark.parametrize("name", ["Poisson", "Tweedie", "binomial"])
def test_the_default_map(report, rng, name):
    data, new = readings(rng, 150, "points"), raster(side=250).assign(trials=20)
    ours, plain = (bh.fit(data, own, **FAMILIES[own]) for own in (name, "Gaussian"))
    seconds = [best_time(lambda model=model: model.predict(new), 7) for model in (ours, plain)]
    measured = f"{seconds[0] / seconds[1]:.2g} ({seconds[0]:.3f} s)"
    report(f"62,500 cells from 150 rows, {name} ÷ Gaussian", measured, "≤ 4")


def test_counts_over_counties(report, real_map):
    counties = real_map("us_counties_ncovr")
    centroids = counties.set_geometry(shapely.centroid(counties.geometry.array))
    areas, points = (
        best_time(lambda data=data: bh.fit(data, "hc90", family="poisson", offset="po90"))
        for data in (counties, centroids)
    )
    report("Counts over 3,085 counties ÷ at their centroids", f"{areas / points:.2g}", "≤ 4")


def calls(data, name, side):
    """Each call that users make of one fit, on ``side``² targets."""
    options = FAMILIES[name]
    model = bh.fit(data, name, **options)
    grid = raster(side=side).assign(trials=20)
    polygons = table(cells(side), trials=20)
    partitions = dask_geopandas.from_geopandas(polygons, npartitions=4)
    regions = table(cells(3), trials=20)
    return {
        "fit": lambda: bh.fit(data, name, **options),
        "cross-validate": lambda: bh.cross_validate(data, name, folds=3, **options),
        "residuals": model.residuals,
        "a table": lambda: model.predict(polygons),
        "a raster": lambda: model.predict(grid),
        "a Dask table": lambda: bh.dask.predict(model, partitions).compute(),
        "a Dask raster": lambda: model.predict(grid.chunk(side // 2)).compute(),
        "nine regions": lambda: model.predict(regions),
        "100 draws": lambda: model.simulate(polygons[:400], 100, seed=0),
    }


def test_the_ten_worst_ratios(report, rng):
    warnings.simplefilter("ignore")
    ratios = []
    for kind in ("points", "areas"):
        for rows, side in ((100, 20), (2500, 250)):
            data, plain = readings(rng, rows, kind), {}
            for name in FAMILIES:
                for work, call in calls(data, name, side).items():
                    start = time.perf_counter()
                    call()
                    seconds = time.perf_counter() - start
                    if seconds < 0.5:
                        seconds = min(seconds, best_time(call, 2))
                    ratio = seconds / plain.setdefault(work, seconds)
                    ratios.append((ratio, seconds, f"{name}, {rows:,} {kind}: {work}"))
    others = sorted((own for own in ratios if not own[2].startswith("Gaussian")), reverse=True)
    report(f"The median of {len(others)} calls", f"{np.median([own[0] for own in others]):.2g}")
    for ratio, seconds, work in others[:10]:
        report(work, f"{ratio:.2g} ({seconds:.3f} s)")
