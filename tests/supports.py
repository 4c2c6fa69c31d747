"""Change-of-support trials with a known truth, shared with the benchmarks."""

import geopandas as gpd
import numpy as np
import shapely
from scipy.cluster.vq import kmeans2

import ball_hausdorff as bh


def merged(fine, labels, column):
    """Groups of fine units, each with the area-weighted mean of ``column``."""
    table = fine.assign(label=labels, size=fine.area, mass=fine[column] * fine.area)
    coarse = table[["label", "size", "mass", "geometry"]].dissolve("label", aggfunc="sum")
    return coarse.assign(**{column: coarse["mass"] / coarse["size"]})[[column, "geometry"]]


def california_cells(california):
    cells = california[california.geom_type != "Point"]
    centres = cells.centroid.to_crs(4326)
    return cells[centres.x.between(-120, -116.8) & centres.y.between(33.8, 37)]


def blocks(cells, size, shift=0):
    """Squares of ``size`` × ``size`` raster cells."""
    row, col = ((cells[name] - cells[name].min() + shift) // size for name in ("row", "col"))
    return merged(cells, row * 1000 + col, "pm25")


def glasgow_groups(glasgow, groups, seed):
    """The zones with data, and compact groups of them."""
    zones = glasgow.dropna(subset=["incomedep"])
    centres = zones.centroid.get_coordinates().to_numpy()
    labels = kmeans2(centres, groups, minit="++", seed=np.random.default_rng(seed))[1]
    return zones, merged(zones, labels, "incomedep")


def squares(n, size=1.0, start=0.0, crs=None):
    """An n × n grid, by columns."""
    x, y = np.indices((n, n)).reshape(2, -1) * size + start
    return gpd.GeoDataFrame(geometry=shapely.box(x, y, x + size, y + size), crs=crs)


def shapes(*geometries, crs=None):
    return gpd.GeoDataFrame(geometry=list(geometries), crs=crs)


#: Counts on real maps: the map, its CRS, its column of parents, the count, and any options.
COUNTS = [
    ("boston_tracts", 26986, "town", "population", {}),
    ("boston_tracts", 26986, "town", "units", {"weights": "population"}),
    ("nyc_tracts", 32118, "sub_borough", "population", {}),
    ("nyc_tracts", 32118, "sub_borough", "injuries", {"weights": "population"}),
    ("us_counties_ncovr", 5070, "state", "po90", {}),
    ("us_counties_ncovr", 5070, "state", "hc90", {"weights": "po90"}),
    ("us_counties_ncovr", 5070, "state", "hc90", {"weights": "po90", "covariates": "rd90"}),
]


#: Further counts. A number of parents stands for that many compact groups.
OTHER_COUNTS = [
    ("boston_tracts", 26986, "town", "units", {}),
    ("nyc_tracts", 32118, "sub_borough", "injuries", {}),
    ("us_counties_ncovr", 5070, "state", "po60", {}),
    ("us_counties_ncovr", 5070, "state", "hc60", {"weights": "po60"}),
    ("us_counties_ncovr", 5070, "state", "po90", {"weights": "po60"}),
    ("henrico_blocks", 26918, "tract", "population", {}),
    ("henrico_blocks", 26918, "tract", "white", {"weights": "population"}),
    ("henrico_blocks", 26918, "tract", "black", {"weights": "population"}),
    ("nc_sids", 32119, 20, "BIR74", {}),
    ("nc_sids", 32119, 20, "SID74", {"weights": "BIR74"}),
    ("nc_sids", 32119, 20, "NWBIR74", {"weights": "BIR74"}),
    ("nc_sids", 32119, 20, "BIR79", {"weights": "BIR74"}),
    ("ohio_lung", 26917, "group", "population", {}),
    ("ohio_lung", 26917, "group", "cases", {"weights": "population"}),
    ("glasgow_iz", 27700, 25, "observed", {}),
    ("glasgow_iz", 27700, 25, "observed", {"weights": "expected"}),
    ("glasgow_iz", 27700, 25, "observed", {"weights": "expected", "covariates": "incomedep"}),
]


def grouped_units(units, crs, parent, column):
    """The units that have the count, and their column of parents, which is added for a number."""
    units = units.dropna(subset=[column]).to_crs(crs)
    units = units[units["year"] == 1988] if "year" in units else units
    if not isinstance(parent, int):
        return units, parent
    centres = units.centroid.get_coordinates().to_numpy()
    groups = kmeans2(centres, parent, minit="++", seed=np.random.default_rng(0))[1]
    return units.assign(parent=groups), "parent"


def recovered(units, crs, parent, column, options):
    """Sums a count to its parents and recovers it: the RMSE over plain sharing's, and coverage."""
    units = units.dropna(subset=[parent]).to_crs(crs)
    units = units.set_geometry(units.make_valid())
    zones, truth = units[[parent, column, "geometry"]].dissolve(parent, "sum"), units[column]
    found = bh.downscale(zones, column, units, counts=True, **options)
    sizes = units[options["weights"]] if "weights" in options else units.area
    plain = sizes / sizes.groupby(units[parent]).transform("sum") * units[parent].map(zones[column])
    ratio = np.sqrt(np.mean((found["mean"] - truth) ** 2) / np.mean((plain - truth) ** 2))
    return ratio, truth.between(found["lower"] - 1e-6, found["upper"] + 1e-6).mean()
