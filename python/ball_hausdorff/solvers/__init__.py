"""Likelihoods, estimates, predictions and draws, on arrays alone."""

from ._choice import (
    EXACT_PLAIN_SITES,
    EXACT_SITES,
    choose_neighbors,
    field_draws,
    require_draws,
    solver_for,
)
from ._graph import Metric, Neighborhoods
from ._likelihood import Likelihood, Objective, Trend
from ._observations import Observations, groups, pools_of
from ._predictor import Predictor
from ._propagation import NODES, WEIGHTS, Counts
from ._search import Solution, estimate
from ._solver import Kriged, KrigingSystem, SingularError, Solver
from ._uncertainty import ParameterUncertainty, ParameterValues

__all__ = [
    "EXACT_PLAIN_SITES",
    "EXACT_SITES",
    "NODES",
    "WEIGHTS",
    "Counts",
    "Kriged",
    "KrigingSystem",
    "Likelihood",
    "Metric",
    "Neighborhoods",
    "Objective",
    "Observations",
    "ParameterUncertainty",
    "ParameterValues",
    "Predictor",
    "SingularError",
    "Solution",
    "Solver",
    "Trend",
    "choose_neighbors",
    "estimate",
    "field_draws",
    "groups",
    "pools_of",
    "require_draws",
    "solver_for",
]
