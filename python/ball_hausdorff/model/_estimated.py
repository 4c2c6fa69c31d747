"""A model with one estimate of its parameters."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import geopandas as gpd
import numpy as np

from .._base import Floats, Indices, Job, blas_for, warn
from ..solvers import FamilyParameters, LeftOut, Predictor, Solution
from ._ceiling import ceilings
from ._estimation import solve
from ._fitted import ConvergenceWarning, Fitted
from ._model import Model, TrainingData
from ._risk import risks

#: The numbers of the draws of the parameters, where there is only the estimate.
ONLY_DRAW = np.zeros(1, np.intp)


class Estimated(Fitted):
    """What a ``Fit`` holds."""

    def __init__(
        self,
        model: Model,
        training: TrainingData,
        solution: Solution,
        frame: gpd.GeoSeries | None = None,
        ceilings: Mapping[int, float] | None = None,
    ) -> None:
        super().__init__(model, training, frame)
        self.ceilings = dict(ceilings or {})
        self.solution = solution
        self.converged = solution.converged
        self.neighbors = solution.neighbors

    def predictors(self, draws: Indices, job: Job) -> Iterator[Predictor]:
        if "_predictor" not in vars(self):
            found = self.solution
            neighbors = self.model.prediction_neighbors(found.neighbors, len(found.observations))
            made = Predictor(found.observations, neighbors, found.estimate, job, found.uncertainty)
            # Of threads that start together, all keep the first. A lock could hang a forked child.
            vars(self).setdefault("_predictor", made)
        yield vars(self)["_predictor"]

    def family_parameters(self, draw: int) -> Sequence[FamilyParameters]:
        return self.solution.family_parameters

    def left_out(self, predictor: Predictor, job: Job) -> LeftOut:
        if "_left_out" not in vars(self):
            self._left_out = super().left_out(predictor, job)
        return self._left_out

    def rates(self, level: float, limit: float, job: Job) -> dict[str, Floats]:
        rows = self.training.rows
        assert rows.values is not None, "the rows were observed"
        known = self.left_out(next(self.predictors(ONLY_DRAW, job)), job)
        family = self.model.family_of(rows, self.sources, self.solution.family_parameters)
        return risks(family, rows.values, known, level, limit)


def estimated(
    model: Model,
    training: TrainingData,
    job: Job,
    frame: gpd.GeoSeries | None = None,
    is_strict: bool = True,
) -> Estimated:
    """Fits the model. Unless it ``is_strict``, some effects may have no rows to show them."""
    with blas_for(len(training.rows) if model.neighbors is None else 0):
        solution = solve(model, training, job, is_strict)
        highest = ceilings(model, training, solution, job.silent(), warns=is_strict)
    found = Estimated(model, training, replace(solution, members=None), frame, highest)
    if not found.converged:
        warn(
            f"the fit did not converge in {found.solution.iterations} iterations; "
            "raise max_iterations, or hold a parameter fixed",
            ConvergenceWarning,
        )
    return found
