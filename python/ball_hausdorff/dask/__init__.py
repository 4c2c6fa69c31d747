"""Balls, matrices and predictions that are too large for one process, with Dask."""

from .._base import needs_extra

with needs_extra("dask"):
    from ._frames import balls
    from ._matrices import covariance, pairwise
    from ._predict import predict

__all__ = ["balls", "covariance", "pairwise", "predict"]
