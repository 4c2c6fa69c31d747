"""Likelihoods, estimates, predictions and draws, on arrays alone."""

from ._choice import (
    EXACT_PLAIN_SITES,
    EXACT_SITES,
    choose_neighbors,
    field_draws,
    require_draws,
    solver_for,
)
from ._doubt import Draw
from ._graph import Metric, Neighborhoods
from ._laplace import NODES, WEIGHTS, Counts
from ._likelihood import Likelihood, Score, Trend
from ._predictor import Predictor
from ._readings import Readings, groups, pools_of
from ._search import Solution, estimate
from ._solver import Case, Kriged, SingularError, Solver

__all__ = [
    "EXACT_PLAIN_SITES",
    "EXACT_SITES",
    "NODES",
    "WEIGHTS",
    "Case",
    "Counts",
    "Draw",
    "Kriged",
    "Likelihood",
    "Metric",
    "Neighborhoods",
    "Predictor",
    "Readings",
    "Score",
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
