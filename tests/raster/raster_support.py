"""Small rasters, and data on them."""

import warnings

import geopandas as gpd
import numpy as np
import rasterio
import rioxarray  # noqa: F401
import shapely
import xarray as xr

import ball_hausdorff as bh

# NumPy's own filter for this harmless warning does not hold under pytest.
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "numpy.ndarray size changed")
    import netCDF4

UTM = 32611
#: Every cell of band k holds 10 k.
BANDS = np.int16([10, 20, 30])[:, None, None] * np.ones((2, 3), "int16")
ROTATED_POLE = {
    "grid_mapping_name": "rotated_latitude_longitude",
    "grid_north_pole_latitude": 39.25,
    "grid_north_pole_longitude": -162.0,
}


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


def geotiff(path, values, transform=(30, 0, 4e5, 0, -30, 38e5), nodata=None, **tags):
    count, height, width = values.shape
    place = {"crs": UTM, "transform": rasterio.Affine(*transform)}
    with rasterio.open(
        path, "w", "GTiff", width, height, count, dtype=values.dtype, nodata=nodata, **place
    ) as file:
        file.write(values)
        for key, value in tags.items():
            setattr(file, key, value)
    return path


def netcdf(path, stored, fill=None, **attrs):
    with netCDF4.Dataset(path, "w") as file:
        for name, size in zip(("lat", "lon"), stored.shape, strict=True):
            file.createDimension(name, size)
            file.createVariable(name, "f8", name)[:] = np.arange(size)
        variable = file.createVariable("v", stored.dtype, ("lat", "lon"), fill_value=fill)
        variable[:] = stored
        variable.setncatts(attrs)
    return path


def first_row(raster):
    return bh.raster.cells(raster).drop(columns="geometry").iloc[0].to_dict()
