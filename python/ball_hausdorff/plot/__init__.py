"""Pictures, in matplotlib. Each function takes an optional ``ax`` and returns the axes."""

from .._base import needs_extra

with needs_extra("plot"):
    from ._charts import calibration, distances, ecdf, validity_scan, variogram
    from ._maps import balls, prediction

__all__ = ["balls", "calibration", "distances", "ecdf", "prediction", "validity_scan", "variogram"]
