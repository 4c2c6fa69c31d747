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
