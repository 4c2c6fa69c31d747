"""Seeded inputs that several test modules share."""

import geopandas as gpd
import numpy as np
import shapely

import ball_hausdorff as bh

MAPS = [
    "brazil_municipalities",
    "glasgow_iz",
    "nc_sids",
    "ne50_countries",
    "pm25_california",
    "pm25_la",
    "pm25_la_grid",
    "pm25_us",
    "us_counties",
]

#: Each suits the coordinates of `mixed`.
SPACES = [bh.Euclidean(), bh.Sphere(), bh.Manhattan(), bh.Torus(60, 1), bh.Torus([60, 70], 2)]


def from_case(case):
    with np.errstate(invalid="ignore"):
        return gpd.GeoSeries(shapely.from_wkt(case["wkt"]), crs=case["crs"])


def mixed(rng, n, spread=80.0, size=10.0):
    """Points, lines, polygons that may cross themselves, multi-parts and collections."""
    makers = [
        lambda xy: shapely.Point(xy[0]),
        shapely.LineString,
        shapely.Polygon,
        shapely.MultiPoint,
        lambda xy: shapely.MultiPolygon([shapely.Polygon(xy[:3]), shapely.Polygon(xy[3:])]),
        lambda xy: shapely.GeometryCollection([shapely.Point(xy[0]), shapely.LineString(xy[1:])]),
    ]
    geometries = np.empty(n, object)
    for i in range(n):
        offsets = rng.uniform(-size, size, (rng.integers(6, 10), 2)) * rng.random() ** 2
        geometries[i] = makers[i % len(makers)](rng.uniform(-spread, spread, 2) + offsets)
    return geometries


KERNELS = [
    bh.Exponential(1, 2.0, 0.5),
    bh.PoweredExponential(1, 0.3),
    bh.Matern(1, 0.2),
    bh.Matern(1, 2.5, radius_weight=3),
    bh.SmoothMatern(1, 1.3),
    bh.SmoothMatern(1, 100),
    bh.AveragedMatern(1, 0.5),
    bh.AveragedMatern(1, 7),
    bh.BlockAverage(bh.SmoothMatern(1, 0.8), points=5),
]


def suits(kernel, space):
    if isinstance(kernel, bh.SmoothMatern | bh.AveragedMatern | bh.BlockAverage):
        return isinstance(space, bh.Euclidean | bh.Sphere)
    return space.is_cnd


def fusion(rng, side=12, stations=40, crs=3857):
    """Square cells and noisier, biased stations over one field, with two covariates."""
    x, y = np.indices((side, side)).reshape(2, -1) * 1000.0
    points = shapely.points(rng.uniform(0, side * 1000, (stations, 2)))
    shapes = np.append(shapely.box(x, y, x + 1000, y + 1000), points)
    table = gpd.GeoDataFrame(geometry=shapes, crs=crs, index=np.arange(len(shapes)) * 2 + 5)
    is_station = np.arange(len(table)) >= side**2
    table["kind"] = np.where(is_station, "station", "cell")
    table["height"] = rng.normal(500, 100, len(table))
    table["land"] = rng.choice(["farm", "town", "wood"], len(table))
    matrix = bh.Exponential(3000)(table, sd=1 + is_station / 2, nugget=0.1 + is_station / 5)
    field = np.linalg.cholesky(matrix) @ rng.normal(size=len(table))
    table["y"] = 5 + is_station + table["height"] / 100 + (table["land"] == "town") + field
    return table
