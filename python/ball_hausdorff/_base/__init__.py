"""Checks, memory, threads and progress, and the names of array types."""

from ._blas import blas_for
from ._caching import cached_property
from ._checks import (
    CELLS,
    count,
    describe_rows,
    floats,
    fraction,
    naming_rows,
    one_each,
    one_size_each,
    positive,
    type_name,
)
from ._extras import needs_extra
from ._html import html
from ._output import matrix_output, require_memory
from ._runtime import Job, running
from ._saving import FilePath, write_archive
from ._types import Codes, Flags, Floats, Geometries, Indices, Matrix, Spatial
from ._warnings import MissingWarning, prefixing_warnings, warn, warn_missing

__all__ = [
    "CELLS",
    "Codes",
    "FilePath",
    "Flags",
    "Floats",
    "Geometries",
    "Indices",
    "Job",
    "Matrix",
    "MissingWarning",
    "Spatial",
    "blas_for",
    "cached_property",
    "count",
    "describe_rows",
    "floats",
    "fraction",
    "html",
    "matrix_output",
    "naming_rows",
    "needs_extra",
    "one_each",
    "one_size_each",
    "positive",
    "prefixing_warnings",
    "require_memory",
    "running",
    "type_name",
    "warn",
    "warn_missing",
    "write_archive",
]
