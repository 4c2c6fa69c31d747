"""Small rasters, and data on them."""

import warnings

import geopandas as gpd
import numpy as np
import rioxarray  # noqa: F401
import shapely
import xarray as xr

# NumPy's own filter for this harmless warning does not hold under pytest.
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "numpy.ndarray size changed")
    import netCDF4  # noqa: F401

UTM = 32611


def grid(rows=6, columns=8, step=1e3, west=4e5, north=38e5, crs=UTM):
    """North up, with a variable ``height`` that differs in every cell."""
    y, x = north - step * (np.arange(rows) + 0.5), west + step * (np.arange(columns) + 0.5)
    height = np.random.default_rng(0).random((rows, columns))
    found = xr.Dataset({"height": (("y", "x"), height)}, {"y": y, "x": x})
    return found if crs is None else found.rio.write_crs(crs)


def stations(raster, rng, n=40):
    """Points on the raster, whose ``value`` is positive and follows their ``height``."""
    west, south, east, north = raster.rio.bounds()
    unit, height = rng.random((n, 2)), rng.random(n)
    value = 5 + np.sin(5 * unit).sum(axis=1) + height + rng.normal(0, 0.1, n)
    points = shapely.points([west, south] + unit * [east - west, north - south])
    return gpd.GeoDataFrame({"value": value, "height": height}, geometry=points, crs=raster.rio.crs)
