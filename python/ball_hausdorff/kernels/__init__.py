"""Covariance kernels. Each carries the distance on which it is valid."""

from ._averaged import AveragedMatern, BlockAverage
from ._base import Kernel
from ._radial import Exponential, Matern, PoweredExponential, SmoothMatern

__all__ = [
    "AveragedMatern",
    "BlockAverage",
    "Exponential",
    "Kernel",
    "Matern",
    "PoweredExponential",
    "SmoothMatern",
]
