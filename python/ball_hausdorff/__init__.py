"""Distances, valid covariances and data fusion over points, lines and areas."""

import importlib
import inspect
from typing import TYPE_CHECKING

from ._base import MissingWarning
from ._core import __version__ as __version__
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
    sjoin_nearest,
)
from .storage import load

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
    "load",
    "log_likelihood",
    "pairwise",
    "simulate",
    "sjoin_nearest",
    "spatial_folds",
    "validity_scan",
]

_EXTRAS = ("dask", "plot", "raster", "sklearn", "stan")
#: These bring in SciPy, which distances do without, so their names load on first use.
_LATER = ("covariance", "model")

if TYPE_CHECKING:
    from . import dask as dask
    from . import plot as plot
    from . import raster as raster
    from . import sklearn as sklearn
    from . import stan as stan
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
    from .model import (
        ConvergenceWarning,
        CrossValidation,
        Fit,
        compare,
        cross_validate,
        downscale,
        fit,
        log_likelihood,
        simulate,
        spatial_folds,
    )
else:

    def __getattr__(name: str) -> object:
        if name in _EXTRAS:
            try:
                return importlib.import_module(f".{name}", __name__)
            except ModuleNotFoundError:
                # help() and tab completion fetch all of dir(), and pass only an AttributeError.
                asker = inspect.currentframe().f_back.f_globals.get("__name__")
                if asker not in ("inspect", "rlcompleter"):
                    raise
        elif name in __all__:
            for package in _LATER:
                if name in (module := importlib.import_module(f".{package}", __name__)).__all__:
                    return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_EXTRAS, *(name for name in globals() if name.startswith("__"))]
