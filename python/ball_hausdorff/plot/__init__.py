"""Pictures, in matplotlib. Each function takes an optional ``ax`` and returns the axes."""

from .._base import needs_extra

with needs_extra("plot"):
    from ._balls import balls
    from ._charts import calibration, distances, ecdf, validity_scan
    from ._effects import effects
    from ._prediction import prediction
    from ._variogram import variogram

__all__ = [
    "balls",
    "calibration",
    "distances",
    "ecdf",
    "effects",
    "prediction",
    "validity_scan",
    "variogram",
]
