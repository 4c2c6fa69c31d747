"""A raster as batches of rows, and back, through xarray and rioxarray."""

from ..._base import needs_extra

with needs_extra("raster"):
    from ._blocks import Blocks, window_shape
    from ._cells import Layers, Layout, Window, cells, read_layers, require_variables
    from ._fine import RasterMap
    from ._grid import Grid
    from ._reading import opened, true_values

__all__ = [
    "Blocks",
    "Grid",
    "Layers",
    "Layout",
    "RasterMap",
    "Window",
    "cells",
    "opened",
    "read_layers",
    "require_variables",
    "true_values",
    "window_shape",
]
