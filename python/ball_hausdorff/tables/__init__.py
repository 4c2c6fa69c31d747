"""Reads users' tables and rasters. ``tables.raster`` is imported only once a raster is given."""

from . import _columns as columns
from ._codes import warn_of_codes
from ._columns import is_raster

__all__ = ["columns", "is_raster", "warn_of_codes"]
