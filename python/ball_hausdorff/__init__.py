"""Distances, valid covariances and data fusion over points, lines and areas."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from ._base import MissingWarning
from ._core import __version__ as __version__
from .covariance import (
    AveragedMatern,
    BlockAverage,
    Cnd,
    Exponential,
    Kernel,
    Matern,
    PoweredExponential,
    SmoothMatern,
    Validity,
    check_cnd,
    check_validity,
    validity_scan,
)
from .geometry import (
    Balls,
    CoverageWarning,
    Euclidean,
    Manhattan,
    NeighborIndex,
    Space,
    Sphere,
    Torus,
    balls,
    directed_hausdorff,
    distance,
    pairwise,
)
from .model import (
    ConvergenceWarning,
    CrossValidation,
    Fit,
    compare,
    cross_validate,
    fit,
    log_likelihood,
    simulate,
    spatial_folds,
)
from .support import downscale

__all__ = [
    "AveragedMatern",
    "Balls",
    "BlockAverage",
    "Cnd",
    "ConvergenceWarning",
    "CoverageWarning",
    "CrossValidation",
    "Euclidean",
    "Exponential",
    "Fit",
    "Kernel",
    "Manhattan",
    "Matern",
    "MissingWarning",
    "NeighborIndex",
    "PoweredExponential",
    "SmoothMatern",
    "Space",
    "Sphere",
    "Torus",
    "Validity",
    "balls",
    "check_cnd",
    "check_validity",
    "compare",
    "cross_validate",
    "directed_hausdorff",
    "distance",
    "downscale",
    "fit",
    "log_likelihood",
    "pairwise",
    "simulate",
    "spatial_folds",
    "validity_scan",
]

if TYPE_CHECKING:
    from . import dask as dask
    from . import plot as plot
    from . import sklearn as sklearn
    from . import stan as stan

_EXTRAS = ("dask", "plot", "sklearn", "stan")


def __getattr__(name: str) -> ModuleType:
    """Imports a module that needs an extra only when it is first used."""
    if name in _EXTRAS:
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
