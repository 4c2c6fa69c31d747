"""Reads users' tables and rasters. ``tables.raster`` is imported only once a raster is given."""

from . import _columns as columns
from ._codes import warn_of_codes
from ._columns import is_raster
from ._fine import PIECE, Cutting, FineMap, cut, opened_map
from ._values import spellings

__all__ = [
    "PIECE",
    "Cutting",
    "FineMap",
    "columns",
    "cut",
    "is_raster",
    "opened_map",
    "spellings",
    "warn_of_codes",
]
