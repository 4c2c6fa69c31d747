"""Rasters as data, through xarray and rioxarray."""

from .tables.raster import cells

__all__ = ["cells"]
