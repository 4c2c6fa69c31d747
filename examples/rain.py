"""Fuses rain gauges (points), microwave links (lines) and radar (cells).

With no arguments the rain is simulated. For the OpenRainER data of Emilia-Romagna, by Covi and
Roversi (CC BY 4.0), name the folder that holds rain_emilia_{gauges,links,radar}.parquet.
"""

import sys
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from matplotlib import pyplot

import ball_hausdorff as bh


def simulated():
    rng = np.random.default_rng(0)
    x, y = np.indices((20, 20)).reshape(2, -1) * 5.0
    starts = rng.uniform(10, 90, (30, 1, 2))
    links = shapely.linestrings(starts + rng.normal(0, 5, (30, 2, 2)))
    shapes = [
        *shapely.box(x, y, x + 5, y + 5),
        *links,
        *shapely.points(rng.uniform(0, 100, (40, 2))),
    ]
    kinds = np.repeat(["radar", "link", "gauge"], [400, 30, 40])
    root = 3 + bh.simulate(shapes, bh.BlockAverage(bh.Exponential(30), 8), seed=rng, nugget=0.02)[0]
    rain = np.repeat([0.7, 4, 1], [400, 30, 40]) * np.maximum(root, 0) ** 2
    return gpd.GeoDataFrame({"kind": kinds, "rain": rain}, geometry=shapes)


def emilia(folder):
    def total(name, key, column):
        steps = gpd.read_parquet(folder / f"rain_emilia_{name}.parquet")
        sums = steps.groupby(key)[column].sum(min_count=11).rename("rain")
        return gpd.GeoDataFrame(sums, geometry=steps.groupby(key)["geometry"].first(), crs=4326)

    radar = gpd.read_parquet(folder / "rain_emilia_radar.parquet")
    radar["rain"] = radar.filter(like="mm_").sum(axis=1, skipna=False).clip(lower=0)
    parts = {
        "radar": radar[["rain", "geometry"]],
        "link": total("links", "cml_id", "rain_r"),
        "gauge": total("gauges", "station", "rain_mm"),
    }
    return pd.concat([t.assign(kind=kind) for kind, t in parts.items()], ignore_index=True).dropna()


if __name__ == "__main__":
    data = emilia(Path(sys.argv[1])) if len(sys.argv) > 1 else simulated()
    model = bh.fit(data, "rain", source="kind", transform="sqrt")
    print(model.summary())

    # The links have another unit and the radar its own bias, so ask for what a gauge would read.
    fused = model.predict(data[data["kind"] == "radar"], source="gauge", target="latent")
    figure, axes = pyplot.subplots(1, 2, figsize=(11, 4), layout="constrained")
    for ax, column in zip(axes, ("mean", "sd"), strict=True):
        bh.plot.prediction(fused, column, ax=ax)
    data[data["kind"] != "radar"].plot(
        ax=axes[1], color="white", markersize=1, linewidth=0.5, aspect=None
    )
    figure.savefig("rain.png", dpi=110)
