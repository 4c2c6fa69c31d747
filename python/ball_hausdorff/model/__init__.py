"""Gaussian-process models over points, lines and areas together."""

from ._cross_validation import CrossValidation, compare, cross_validate, spatial_folds
from ._estimate import ConvergenceWarning
from ._fit import Fit, fit
from ._likelihood import log_likelihood
from ._simulate import simulate

__all__ = [
    "ConvergenceWarning",
    "CrossValidation",
    "Fit",
    "compare",
    "cross_validate",
    "fit",
    "log_likelihood",
    "simulate",
    "spatial_folds",
]
