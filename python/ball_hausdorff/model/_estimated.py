"""A model with one estimate of its parameters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import geopandas as gpd
import numpy as np

from .._base import Floats, Indices, Job, blas_for, warn
from ..solvers import FamilyParameters, LeftOut, Predictor, Solution, cavities, solver_for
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
    ) -> None:
        super().__init__(model, training, frame)
        self.solution = solution
        self.converged = solution.converged
        self.neighbors = solution.neighbors

    def predictors(self, draws: Indices, job: Job) -> Iterator[Predictor]:
        if "_predictor" not in vars(self):
            found = self.solution
            made = Predictor(
                found.observations, found.neighbors, found.estimate, job, found.uncertainty
            )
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
        return risks(self.family(rows), rows.values, known, level, limit)

    def warn_if_biased(self, job: Job) -> None:
        """Under the logarithm, a large variance can put the means far from the data's."""
        rows, found = self.training.rows, self.solution
        if "log" not in self.model.links(self.sources) or np.isinf(found.log_likelihood):
            return
        assert rows.values is not None, "the rows were observed"
        observations, estimate = found.observations, found.estimate
        solver = solver_for(observations.distinct, found.neighbors, estimate.covariance, job)
        cavity = cavities(observations, solver, estimate, job)
        family = self.family(rows)
        means = family.exposure * family.link.moments(cavity.mean, cavity.variance)[0]
        for source, link in enumerate(self.model.links(self.sources)):
            own = rows.sources == source
            predicted, observed = means[own].sum(), rows.values[own].sum()
            # A handful of cases can be missed by that much through chance alone.
            is_chance = family.is_discrete and (predicted - observed) ** 2 < 25 * (observed + 1)
            if link == "log" and not is_chance and not observed / 2 <= predicted <= 2 * observed:
                of = f" of the source {self.sources[source]!r}" if len(self.sources) > 1 else ""
                warn(
                    f"predicted from the others, the rows{of} total {predicted:.3g}, where "
                    f"{observed:.3g} was observed, so the means of this fit are not to be trusted; "
                    "use the median, add a covariate that tells high places from low, or try "
                    "family='tweedie' or transform='sqrt'",
                    UserWarning,
                )


def estimated(
    model: Model,
    training: TrainingData,
    job: Job,
    frame: gpd.GeoSeries | None = None,
    is_strict: bool = True,
) -> Estimated:
    """Fits the model. Unless it ``is_strict``, some effects may have no rows to show them."""
    with blas_for(len(training.rows) if model.neighbors is None else 0):
        found = Estimated(model, training, solve(model, training, job, is_strict), frame)
        if is_strict:
            found.warn_if_biased(job.silent())
    if not found.converged:
        warn(
            f"the fit did not converge in {found.solution.iterations} iterations; "
            "raise max_iterations, or hold a parameter fixed",
            ConvergenceWarning,
        )
    return found
