"""Real stations with the grid over them, shared with the benchmarks."""

import geopandas as gpd
import numpy as np
import pandas as pd

import ball_hausdorff as bh


def stacked(stations, cells):
    """Each is a table with one column of values. The stations get the cells' as ``grid``."""
    stations, cells = (t.set_axis(["y", "geometry"], axis=1).dropna() for t in (stations, cells))
    stations = stations.to_crs(cells.crs)
    nearest = bh.NeighborIndex(cells, radius_weight=0).query(stations)[1][:, 0]
    stations["grid"] = cells["y"].to_numpy()[nearest]
    stations["fold"] = np.random.default_rng(0).permutation(len(stations)) % 5
    return pd.concat([cells, stations], ignore_index=True)


def fusion_set(name, load):
    """``load`` gives a real map by name."""
    if name in ("pm25_california", "pm25_la"):
        table = load(name)[["pm25", "geometry"]]
        return stacked(table[table.geom_type == "Point"], table[table.geom_type != "Point"])
    if name == "rain_germany":
        gauges, radar = load("rain_germany_gauges"), load("rain_germany_radar_10km")
        return stacked(gauges[["rain_mm", "geometry"]], radar[["radar_mm", "geometry"]])
    if name == "rain_emilia":
        gauges, radar = load("rain_emilia_gauges"), load("rain_emilia_radar")
        gauges = gauges[gauges.groupby("station")["rain_mm"].transform("count") == 11]
        radar["total"] = radar.filter(like="mm_").sum(axis=1, skipna=False)
        totals = gauges[["station", "rain_mm", "geometry"]].dissolve("station", "sum")
        return stacked(totals[["rain_mm", "geometry"]], radar[["total", "geometry"]])
    stations, cells = load("pm25_southeast_stations"), load("pm25_southeast_cells")
    stations = stations[stations["date"].dt.to_period("M") == "2004-06"]
    return stacked(means(stations, "station", "pm25"), means(cells, "cell", "cmaq"))


def means(table, key, column):
    found = table.groupby(key).agg({column: "mean", "geometry": "first"})
    return gpd.GeoDataFrame(found, crs=table.crs)


def held_out_stations(table):
    """The scores of the fusion, and the RMSE of kriging the stations alone and with the grid."""
    fused = bh.cross_validate(table, "y", folds="fold").scores.loc["point"]
    stations = table.dropna(subset="fold")
    rivals = [
        bh.cross_validate(stations, "y", folds="fold", covariates=c).scores["rmse"].iloc[0]
        for c in ((), "grid")
    ]
    return fused, rivals
