"""Trials on real data, shared with the benchmarks."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

import ball_hausdorff as bh


def stacked(stations, cells):
    """Each is a table with one column of values. The stations get the cells' as ``grid``."""
    stations, cells = (t.set_axis(["y", "geometry"], axis=1).dropna() for t in (stations, cells))
    stations = stations.to_crs(cells.crs)
    nearest = bh.NeighborIndex(cells, radius_weight=0).query(stations)[1][:, 0]
    stations["grid"] = cells["y"].to_numpy()[nearest]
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


def county_means(state, us_counties):
    """California's counties, and the mean of the cells over each."""
    cells = state[state["support"] != "point"]
    counties = us_counties.query("STATE == '06'").to_crs(state.crs).make_valid()
    county, cell = cells.sindex.query(counties.array, predicate="intersects")
    areas = shapely.area(shapely.intersection(counties.array[county], cells.geometry.array[cell]))
    truth = np.bincount(county, areas * cells["pm25"].to_numpy()[cell]) / np.bincount(county, areas)
    return counties, truth


def held_out_stations(table, seed=0):
    """The scores of the fusion, and the RMSE of kriging the stations alone and with the grid."""
    stations = table.dropna(subset="grid")
    stations = stations.assign(fold=np.random.default_rng(seed).permutation(len(stations)) % 5)
    fused = bh.cross_validate(table.assign(fold=stations["fold"]), "y", folds="fold")
    rivals = [
        bh.cross_validate(stations, "y", folds="fold", covariates=c).scores["rmse"].iloc[0]
        for c in ((), "grid")
    ]
    return fused.scores.loc["point"], rivals


def rmse(guess, truth):
    return np.sqrt(np.mean((np.asarray(guess) - np.asarray(truth)) ** 2))


def jura_cadmium(jura, others):
    """The mean absolute error of the median at the test sites, given the ``others`` everywhere."""
    known = {"cd": jura[jura["split"] == "train"], **dict.fromkeys(others, jura)}
    stack = pd.concat([rows.assign(metal=name, y=rows[name]) for name, rows in known.items()])
    test = jura[jura["split"] == "test"]
    found = bh.fit(stack, "y", source="metal", transform="log").predict(test, source="cd")
    return (found["median"] - test["cd"]).abs().mean()


def january(year, hidden, seed=0):
    """With a fifth of the "readings" or the "stations" hidden, against a fit for each day."""
    month, rng = year[year["date"].dt.month == 1], np.random.default_rng(seed)
    units = month["station"] if hidden == "stations" else month.index.to_series()
    is_held = units.isin(rng.permutation(np.asarray(units.unique()))[: units.nunique() // 5])
    train, test = month[~is_held], month[is_held]
    days = [
        bh.fit(train[train["date"] == day], "pm10").predict(rows)["mean"]
        for day, rows in test.groupby("date")
    ]
    found = bh.fit(train, "pm10", time="date").predict(test)
    error = rmse(found["mean"], test["pm10"])
    return {
        "rmse": error,
        "ratio": error / rmse(pd.concat(days)[test.index], test["pm10"]),
        "coverage": test["pm10"].between(found["lower"], found["upper"]).mean(),
    }
