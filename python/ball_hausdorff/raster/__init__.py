"""Rasters as data and as targets, through xarray and rioxarray."""

from .._base import needs_extra

with needs_extra("raster"):
    from ._cells import cells
    from ._downscale import cut_raster as cut_raster
    from ._grid import Grid as Grid
    from ._predict import Prediction as Prediction
    from ._reading import opened as opened

__all__ = ["cells"]
