"""What the score should be after a step, and the step that should gain the most."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import optimize

from .._base import Floats, Indices
from ._likelihood import Objective

#: A position this near its limit is on it.
AT_LIMIT = 2.5e-7
#: The steepest power of a parameter that is taken to offset a variance.
_STEEPEST = 3.0
#: Rounds of the search for a step. It ends sooner when one promises this share of the total.
_ROUNDS, _ENOUGH = 20, 0.01

#: Recent steps, each as the scores at its two ends.
Secants = Sequence[tuple[Objective, Objective]]


def plain_step(
    objective: Objective, secants: Secants, low: Floats, high: Floats
) -> tuple[Floats, float]:
    """The best within a box, and the gain that it promises, for a quadratic in the positions."""
    changes = ((b.unconstrained - a.unconstrained, a.gradient - b.gradient) for a, b in secants)
    return newton(objective.gradient, _corrected(objective.information, changes), low, high)


class Forecast:
    """A quadratic in coordinates in which the covariance is nearly linear, plus the exact priors.

    Data often fix only a sum, such as that of each field's variance over its scale. That is a
    curved ridge among the logarithms, along which straight steps must be short. Here it is flat.
    """

    def __init__(self, objective: Objective, secants: Secants, multipliers: Indices) -> None:
        """``multipliers`` are those of :meth:`Covariance.multipliers`."""
        self.objective, self.multipliers, own = objective, multipliers, np.arange(len(multipliers))
        self.is_variance = multipliers == own
        self.shapes = own[(multipliers >= 0) & ~self.is_variance]
        # Each variance is measured with the powers of its other parameters that offset it.
        rows, information = (
            multipliers[self.shapes],
            objective.information - np.diag(objective.precisions),
        )
        powers = information[rows, self.shapes] / np.maximum(information[rows, rows], 1e-300)
        self.offsets = np.eye(len(own))
        self.offsets[rows, self.shapes] = np.clip(powers, -_STEEPEST, _STEEPEST)
        _, self.gradient, expected = self._seen(objective)
        changes = []
        for ends in secants:
            (a, slope_a, at_a), (b, slope_b, at_b) = map(self._seen, ends)
            # Only what the information failed to foresee there carries over to here.
            changes.append((b - a, slope_a - slope_b + (expected - (at_a + at_b) / 2) @ (b - a)))
        self.curvature = _corrected(expected, changes)

    def best(self, low: Floats, high: Floats) -> tuple[Floats, float]:
        """The best step within a box, and the gain that it promises."""
        objective, step, total = self.objective, np.zeros(len(low)), 0.0
        for _ in range(_ROUNDS):
            x, slopes = self._coordinates(step)
            pull = self.gradient - self.curvature @ x
            # A variance that the data push towards 0 resists more as it grows.
            bends = np.maximum(-(pull @ slopes), 0) * self.is_variance
            more, hoped = newton(
                pull @ slopes - objective.precisions * (objective.gaps + step),
                slopes.T @ self.curvature @ slopes
                + (self.offsets.T * bends) @ self.offsets
                + np.diag(objective.precisions),
                np.maximum(low - step, -2),
                np.minimum(high - step, 2),
            )
            trials = (step + more / 2**k for k in range(8))
            if (better := next((t for t in trials if self._gain(t) > total), None)) is None:
                break
            step, total = better, self._gain(better)
            if hoped < _ENOUGH * total:
                break
        return step, total

    def _coordinates(self, step: Floats) -> tuple[Floats, Floats]:
        """Those after a step, and their derivatives by it."""
        moves = self.offsets @ step
        factors = np.exp(np.append(moves, 0)[self.multipliers])
        x, slopes = np.where(self.is_variance, factors - 1, factors * moves), np.diag(factors)
        slopes[self.shapes, self.multipliers[self.shapes]] = x[self.shapes]
        return x, slopes @ self.offsets

    def _seen(self, objective: Objective) -> tuple[Floats, Floats, Floats]:
        """Its coordinates, and its gradient and information in them, without the priors."""
        x, slopes = self._coordinates(objective.unconstrained - self.objective.unconstrained)
        back = np.linalg.inv(slopes)
        information = back.T @ (objective.information - np.diag(objective.precisions)) @ back
        return x, (objective.gradient + objective.precisions * objective.gaps) @ back, information

    def _gain(self, step: Floats) -> float:
        x, objective = self._coordinates(step)[0], self.objective
        lost = objective.precisions @ (step * (objective.gaps + step / 2))
        return float(self.gradient @ x - x @ self.curvature @ x / 2 - lost)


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


def _corrected(information: Floats, changes: Iterable[tuple[Floats, Floats]]) -> Floats:
    """BFGS updates, since the information misses the curvature of a model that is not true."""
    for step, change in changes:
        expected = information @ step
        if step @ change > 1e-3 * (step @ expected) > 0:
            lost = np.outer(expected, expected) / (step @ expected)
            information = information - lost + np.outer(change, change) / (step @ change)
    return information
