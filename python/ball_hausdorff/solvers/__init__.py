"""Likelihoods, estimates, predictions and draws, on arrays alone."""

from ._anisotropy import with_directions
from ._approximation import Approximation, Support
from ._choice import (
    AUTO_NEIGHBORS,
    EXACT_PLAIN_SITES,
    EXACT_SITES,
    choose_neighbors,
    field_draws,
    require_draws,
    solver_for,
)
from ._family import TrueLikelihood
from ._graph import Metric, Neighborhoods
from ._kriging import Kriging
from ._likelihood import Likelihood, Objective, Trend
from ._linearisation import (
    Pieces,
    has_parts,
    linearise,
    matched,
    unseen_variance,
)
from ._observations import Observations, firsts_of, groups, places_of, pools_of
from ._predictor import Predictor
from ._propagation import Cavities, LeftOut, batches, cavities, left_out
from ._search import Solution, estimate
from ._solver import SingularError
from ._uncertainty import ParameterUncertainty, ParameterValues

__all__ = [
    "AUTO_NEIGHBORS",
    "EXACT_PLAIN_SITES",
    "EXACT_SITES",
    "Approximation",
    "Cavities",
    "Kriging",
    "LeftOut",
    "Likelihood",
    "Metric",
    "Neighborhoods",
    "Objective",
    "Observations",
    "ParameterUncertainty",
    "ParameterValues",
    "Pieces",
    "Predictor",
    "SingularError",
    "Solution",
    "Support",
    "Trend",
    "TrueLikelihood",
    "batches",
    "cavities",
    "choose_neighbors",
    "estimate",
    "field_draws",
    "firsts_of",
    "groups",
    "has_parts",
    "left_out",
    "linearise",
    "matched",
    "places_of",
    "pools_of",
    "require_draws",
    "solver_for",
    "unseen_variance",
    "with_directions",
]
