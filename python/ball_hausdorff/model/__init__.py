"""Gaussian-process models over points, lines and areas together."""

from ._cross_validation import CrossValidation, compare, cross_validate
from ._design import Covariate, Design
from ._effects import Effects, Joint
from ._estimation import naming_singular, observations_of, solve
from ._field import log_likelihood, simulate
from ._fit import Fit, fit, internals
from ._fitted import ConvergenceWarning, Fitted
from ._folds import spatial_folds
from ._model import BY_SOURCE, Model, TrainingData, refuse
from ._predictive import Predictive
from ._report import (
    coefficient_names,
    derived,
)
from ._request import Request
from ._risk import default_reference
from ._rows import Rows, table
from ._structure import Structure
from ._summary import Summary, heading, ranges
from ._training import read_training
from .downscaling import downscale

__all__ = [
    "BY_SOURCE",
    "ConvergenceWarning",
    "Covariate",
    "CrossValidation",
    "Design",
    "Effects",
    "Fit",
    "Fitted",
    "Joint",
    "Model",
    "Predictive",
    "Request",
    "Rows",
    "Structure",
    "Summary",
    "TrainingData",
    "coefficient_names",
    "compare",
    "cross_validate",
    "default_reference",
    "derived",
    "downscale",
    "fit",
    "heading",
    "internals",
    "log_likelihood",
    "naming_singular",
    "observations_of",
    "ranges",
    "read_training",
    "refuse",
    "simulate",
    "solve",
    "spatial_folds",
    "table",
]
