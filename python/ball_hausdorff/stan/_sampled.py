"""A model with many draws of its parameters."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import geopandas as gpd
import numpy as np

from .._base import Floats, Indices, Job
from ..covariance import Covariance
from ..model import Fitted, Model, Predictive, TrainingData
from ..solvers import Observations, ParameterValues, Predictor, Solution
from ._draws import Draws, problems


class Sampled(Fitted):
    """What a ``Posterior`` holds. The draws are numbered through all of the chains."""

    noun: ClassVar[str] = "posterior"

    def __init__(
        self,
        model: Model,
        training: TrainingData,
        frame: gpd.GeoSeries | None,
        observations: Observations,
        covariance: Covariance,
        neighbors: int | None,
        draws: Draws,
    ) -> None:
        self.draws = draws
        self.size = draws.sampler["lp__"].size
        self.divergences = int(draws.sampler["divergent__"].sum())
        self.problems = tuple(problems(draws.diagnostics, self.divergences))
        start = ParameterValues(covariance, np.empty(0), np.empty((0, 0)))
        converged = not self.problems
        solution = Solution(observations, neighbors, start, np.empty(0), np.nan, 0, converged)
        super().__init__(model, training, solution, frame)
        self.covariance = covariance

    def predictors(self, draws: Indices, job: Job) -> Iterator[Predictor]:
        """Krige with the parameters of each draw: from the data, or from the field of counts."""
        observations = self.solution.observations
        rows = self.draws.site_rows
        eta = self.draws.linear_predictor
        if eta is not None and len(rows) < len(observations):
            observations = Observations(
                observations.sites[rows],
                observations.regressors[rows],
                observations.basis,
                observations.values[rows],
                shifts=None if observations.shifts is None else observations.shifts[rows],
            )
        neighbors = self.model.prediction_neighbors(self.solution.neighbors, len(observations))
        for draw in draws:
            if eta is not None:
                observations = observations.with_values(
                    eta.reshape(self.size, -1)[draw, rows], None
                )
            yield Predictor(observations, neighbors, self._parameter_values(draw), job)

    def parameters(self, draw: int) -> Covariance:
        """Only the nuggets are drawn here, and only where they belong to the family."""
        if not self.draws.has_gamma_effects:
            return self.covariance
        nuggets = self.covariance.nuggets
        drawn = {name: float(self.draws.parameters[name].flat[draw]) for name in nuggets}
        return replace(self.covariance.with_values(drawn), family={"nugget": nuggets})

    def rates(self, level: float, limit: float, job: Job) -> dict[str, Floats]:
        assert self.draws.linked_rates is not None, "only counts have rates"
        rows = self.training.rows
        linked = self.draws.linked_rates.reshape(self.size, -1)
        mixture = Predictive(self.family(rows).link, linked, np.zeros_like(linked))
        return mixture.columns(level, np.full(len(rows), limit))

    def _parameter_values(self, draw: int) -> ParameterValues:
        covariance = self.covariance
        drawn = {name: float(values.flat[draw]) for name, values in self.draws.parameters.items()}
        values = {name: drawn[name] for name in covariance.free}
        for repeat, nugget in zip(covariance.repeats, covariance.nuggets, strict=True):
            if repeat is not None:
                # The draws hold the correlation, nugget / (nugget + w), and a covariance holds w.
                values[repeat] = drawn[nugget] * max(1 / drawn[repeat] - 1, 1e-12)
            if self.draws.has_gamma_effects:
                values[nugget] = 0.0
        coefficients = np.array(list(drawn.values())[: len(self.training.design.names)])
        no_uncertainty = np.zeros((len(coefficients), 0))
        return ParameterValues(covariance.with_values(values), coefficients, no_uncertainty)
