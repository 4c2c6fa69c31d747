"""The step of Fisher scoring: a local model of the objective, and its peak in a trust region."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import optimize

from .._base import Floats, Indices
from ._likelihood import Objective

#: An unconstrained value this near its limit is on it.
AT_LIMIT = 2.5e-7
#: The steepest power of a parameter that is taken to offset a variance.
_STEEPEST = 3.0
#: The most rounds of the search for a step.
_ROUNDS = 20
#: That search ends sooner when a round promises less than this share of the total.
_ENOUGH = 0.01

#: Recent steps, each as the objective at its two ends.
Secants = Sequence[tuple[Objective, Objective]]


class LocalModel:
    """A quadratic in coordinates in which the covariance is nearly linear, plus the exact priors.

    Data often fix only a sum, such as that of each field's variance over its scale. That is a
    curved ridge among the logarithms, along which straight steps must be short. Here it is flat.
    """

    def __init__(self, objective: Objective, secants: Secants, multipliers: Indices) -> None:
        """``multipliers`` are those of :meth:`Covariance.multipliers`."""
        self.objective = objective
        self.multipliers = multipliers
        self.is_variance = multipliers == np.arange(len(multipliers))
        #: The parameters whose effect is in proportion to one variance.
        self.shapes = np.flatnonzero((multipliers >= 0) & ~self.is_variance)
        # Each variance is measured with the powers of its other parameters that offset it.
        variances = multipliers[self.shapes]
        information = objective.information - np.diag(objective.precisions)
        own = np.maximum(information[variances, variances], 1e-300)
        powers = information[variances, self.shapes] / own
        self.offsets = np.eye(len(multipliers))
        self.offsets[variances, self.shapes] = np.clip(powers, -_STEEPEST, _STEEPEST)
        _, self.score, expected = self._transformed(objective)
        # The information misses the curvature of a model that is not true.
        self.curvature = expected
        for ends in secants:
            (a, score_a, information_a), (b, score_b, information_b) = map(self._transformed, ends)
            # Only what the information failed to foresee there carries over to here.
            change = score_a - score_b + (expected - (information_a + information_b) / 2) @ (b - a)
            self.curvature = _bfgs(self.curvature, b - a, change)

    def best_step(self, low: Floats, high: Floats, damping: float) -> tuple[Floats, float]:
        """The best step within a box at a price of damping·|step|²/2, and the gain it promises."""
        objective = self.objective
        step = np.zeros(len(low))
        total = 0.0
        for _ in range(_ROUNDS):
            x, jacobian = self._coordinates(step)
            score = (self.score - self.curvature @ x) @ jacobian
            # A variance that the data push towards 0 resists more as it grows.
            bends = np.where(self.is_variance, np.maximum(-score, 0), 0)
            more, promised = newton(
                score - objective.precisions * (objective.gaps + step) - damping * step,
                jacobian.T @ self.curvature @ jacobian
                + (self.offsets.T * bends) @ self.offsets
                + np.diag(objective.precisions + damping),
                np.maximum(low - step, -2),
                np.minimum(high - step, 2),
            )
            trials = (step + more / 2**k for k in range(8))
            better = next((trial for trial in trials if self._gain(trial, damping) > total), None)
            if better is None:
                break
            step = better
            total = self._gain(step, damping)
            if promised < _ENOUGH * total:
                break
        return step, self._gain(step, 0)

    def _coordinates(self, step: Floats) -> tuple[Floats, Floats]:
        """The model's coordinates after a step, and their derivatives by the step."""
        moves = self.offsets @ step
        factors = np.exp(np.append(moves, 0)[self.multipliers])
        x = np.where(self.is_variance, factors - 1, factors * moves)
        jacobian = np.diag(factors)
        jacobian[self.shapes, self.multipliers[self.shapes]] = x[self.shapes]
        return x, jacobian @ self.offsets

    def _transformed(self, objective: Objective) -> tuple[Floats, Floats, Floats]:
        """An objective's coordinates, and the likelihood's score and information in them."""
        x, jacobian = self._coordinates(objective.unconstrained - self.objective.unconstrained)
        inverse = np.linalg.inv(jacobian)
        score = objective.gradient + objective.precisions * objective.gaps
        information = objective.information - np.diag(objective.precisions)
        return x, score @ inverse, inverse.T @ information @ inverse

    def _gain(self, step: Floats, damping: float) -> float:
        x = self._coordinates(step)[0]
        lost = self.objective.precisions @ (step * (self.objective.gaps + step / 2))
        return float(
            self.score @ x - x @ self.curvature @ x / 2 - lost - damping * (step @ step) / 2
        )


def newton(gradient: Floats, curvature: Floats, low: Floats, high: Floats) -> tuple[Floats, float]:
    """The best step of a quadratic within a box, and the gain that it promises."""
    step = np.zeros(len(low))
    # A parameter that presses on its limit stays there, and would swamp the others.
    moves = np.where(gradient > 0, high, -low) > AT_LIMIT
    if not moves.any():
        return step, 0.0
    gradient, low, high = gradient[moves], low[moves], high[moves]
    # The ridge bounds the step along a direction that has slope but no curvature.
    curvature = curvature[np.ix_(moves, moves)] + np.diag(1e-4 * np.abs(gradient) + 1e-24)
    units = np.sqrt(np.abs(curvature.diagonal()))
    values, vectors = np.linalg.eigh(curvature / units / units[:, None])
    roots = np.sqrt(np.maximum(values, 1e-11))
    target = (gradient / units) @ vectors / roots
    bounds = (low * units, high * units)
    best = optimize.lsq_linear((vectors * roots).T, target, bounds, "bvls", 1e-14, max_iter=999)
    step[moves] = found = np.clip(best.x / units, low, high)
    return step, float(gradient @ found - found @ curvature @ found / 2)


def _bfgs(curvature: Floats, step: Floats, change: Floats) -> Floats:
    """Updates a curvature by the fall in the score over a step, if that keeps it positive."""
    expected = curvature @ step
    if not step @ change > 1e-3 * (step @ expected) > 0:
        return curvature
    lost = np.outer(expected, expected) / (step @ expected)
    return curvature - lost + np.outer(change, change) / (step @ change)
