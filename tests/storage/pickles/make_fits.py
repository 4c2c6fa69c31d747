"""Writes fits.pickle. Run it here with commit c390b52 installed."""

import pickle
import warnings
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

import ball_hausdorff as bh

OPTIONS = {
    "default": {"covariates": ["height", "soil"]},
    "paper": {"kernel": bh.Exponential(), "by_source": ("variance",)},
    "powered": {"kernel": bh.PoweredExponential(), "neighbors": 5},
    "matern": {"kernel": bh.Matern(nu=1.5, radius_weight=None), "by_source": ()},
    "smooth": {"kernel": bh.SmoothMatern(), "covariates": "grade"},
    "averaged": {"kernel": bh.AveragedMatern(nu=0.5)},
    "averaged sphere": {"kernel": bh.AveragedMatern(), "neighbors": 6},
    "averaged points": {"kernel": bh.AveragedMatern(nu=0.5)},
    "blocks": {"kernel": bh.BlockAverage(bh.SmoothMatern(nu=1), 4, seed=2)},
    "blocks sphere": {"kernel": bh.BlockAverage(bh.Exponential(), 3), "neighbors": 4},
    "borrowed": {"source": "kind"},
    "held": {"kernel": bh.Exponential(2e4, 1.3), "nugget": 0.1},
    "held points": {"space": bh.Manhattan()},
    "torus": {"space": bh.Torus(2e5)},
    "stopped": {"max_iterations": 1},
}


def table(name, n, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.random((2, n))
    shapes = shapely.points(x, y)
    if "points" not in name:
        shapes[::2] = shapely.buffer(shapes[::2], rng.uniform(0.02, 0.05, n)[::2], quad_segs=1)
    if "sphere" not in name:
        shapes = shapely.transform(shapes, lambda points: points * 1e5)
    columns = {
        "y": np.sin(5 * x) + np.cos(4 * y) + rng.normal(0, 0.3, n),
        "height": rng.normal(size=n),
        "soil": pd.Series(["mud", "rock", "sand"] * n, dtype=object)[:n],
        "grade": pd.Categorical([3, 1, 1, 2] * n, [3, 2, 1])[:n],
        "kind": np.where(np.arange(n) < 3, 7, 2),
    }
    return gpd.GeoDataFrame(columns, geometry=shapes, crs=4326 if "sphere" in name else 32618)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    found = {}
    for name, options in OPTIONS.items():
        fit = bh.fit(table(name, 60, 0), "y", **options)
        predicted = fit.predict(table(name, 6, 1))[["mean", "sd"]].to_numpy()
        found[name] = fit, fit.estimates.to_dict("split"), str(fit.summary()), predicted
    index = bh.NeighborIndex(table("", 9, 0), radius_weight=0.3)
    found["index"] = index, index.query(table("", 3, 1), 2)
    Path("fits.pickle").write_bytes(pickle.dumps(found, 4))
