"""Kernels, the sites that they are evaluated on, and covariances built from them."""

from ._averaged import AveragedMatern, BlockAverage
from ._direction import Stretch, is_regional, middle
from ._evaluation import Bound, Evaluation
from ._kernel import Kernel, Sum, is_surface, require_kernel, scaling
from ._parameters import ANGLE, ANISOTROPY, SCALE, VARIANCE, Declaration, Parameter
from ._parts import Resolution, cut_periods, split
from ._radial import Exponential, Matern, PoweredExponential, SmoothMatern
from ._sites import SHAPE, Parts, Sites, lifted, spread_area
from ._terms import Coincident, Covariance, Derivative, Derivatives, Microscale, Term
from ._validity import Cnd, Validity, check_cnd, check_validity, validity_scan

__all__ = [
    "ANGLE",
    "ANISOTROPY",
    "SCALE",
    "SHAPE",
    "VARIANCE",
    "AveragedMatern",
    "BlockAverage",
    "Bound",
    "Cnd",
    "Coincident",
    "Covariance",
    "Declaration",
    "Derivative",
    "Derivatives",
    "Evaluation",
    "Exponential",
    "Kernel",
    "Matern",
    "Microscale",
    "Parameter",
    "Parts",
    "PoweredExponential",
    "Resolution",
    "Sites",
    "SmoothMatern",
    "Stretch",
    "Sum",
    "Term",
    "Validity",
    "check_cnd",
    "check_validity",
    "cut_periods",
    "is_regional",
    "is_surface",
    "lifted",
    "middle",
    "require_kernel",
    "scaling",
    "split",
    "spread_area",
    "validity_scan",
]
