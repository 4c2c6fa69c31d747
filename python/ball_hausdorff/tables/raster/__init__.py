"""A raster as batches of rows, and back, through xarray and rioxarray."""

from ..._base import needs_extra

with needs_extra("raster"):
    from ._blocks import blank, mapped
    from ._cells import Layout, Window, cells, require_variables
    from ._fine import RasterMap
    from ._grid import Grid
    from ._reading import opened

__all__ = [
    "Grid",
    "Layout",
    "RasterMap",
    "Window",
    "blank",
    "cells",
    "mapped",
    "opened",
    "require_variables",
]
