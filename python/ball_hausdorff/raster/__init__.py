"""Rasters as data and as targets, through xarray and rioxarray."""

from .._base import needs_extra

with needs_extra("raster"):
    from ._cells import cells
    from ._downscale import Downscaling as Downscaling
    from ._predict import Prediction as Prediction

__all__ = ["cells"]
