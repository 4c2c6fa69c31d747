"""Kernels, the sites that they are evaluated on, and covariances built from them."""

from ._averaged import AveragedMatern, BlockAverage
from ._kernel import Kernel, require_kernel, scaling
from ._radial import Exponential, Matern, PoweredExponential, SmoothMatern
from ._sites import Sites
from ._validity import Cnd, Validity, check_cnd, check_validity, validity_scan

__all__ = [
    "AveragedMatern",
    "BlockAverage",
    "Cnd",
    "Exponential",
    "Kernel",
    "Matern",
    "PoweredExponential",
    "Sites",
    "SmoothMatern",
    "Validity",
    "check_cnd",
    "check_validity",
    "require_kernel",
    "scaling",
    "validity_scan",
]
