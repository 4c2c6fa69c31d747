"""Fisher scoring in a trust region, within bounds.

SciPy's bounded methods cannot use the information matrix, and need several
times as many passes over the data.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from .._base import Floats
from ._likelihood import Score

#: Bounds on the change in a position at one step.
_LARGEST_RADIUS, _SMALLEST_RADIUS = 4.0, 1e-6
#: Only steps shorter than this measure the curvature where the search now is.
_LOCAL = 0.5

#: Recent steps, each with the change in the gradient over it.
Secants = Sequence[tuple[Floats, Floats]]


class Rule(NamedTuple):
    """How far to climb. The default leaves each estimate within 0.005 standard errors."""

    #: The search ends when no step promises this gain.
    tolerance: float = 1e-5
    #: Along a flat ridge, such as variance against nugget for pure noise, steps gain less and
    #: less. So it also ends when so many steps gain so little, if little more is promised.
    patience: int = 8
    stalled: float = 1e-3
    little: float = 0.05
    #: Whether to learn from long steps too, and to bend those that leave a ridge.
    is_bold: bool = False
    first_radius: float = 1.5

    @classmethod
    def within(cls, tolerance: float) -> Rule:
        """A quicker one, for a surface that priors keep near a quadratic even along a ridge."""
        return cls(tolerance, 4, 2 * tolerance, max(20 * tolerance, 0.05), True)


class Optimum(NamedTuple):
    """Where the search ended."""

    point: Floats
    score: Score
    iterations: int
    converged: bool
    secants: Secants


def maximise(
    evaluate: Callable[[Floats], Score],
    start: Floats,
    low: Floats,
    high: Floats,
    limit: int,
    rule: Rule,
    secants: Secants = (),
) -> Optimum:
    """Takes at most ``limit`` steps, knowing any ``secants`` from a like surface."""
    point, score, radius = start, evaluate(start), rule.first_radius
    history: list[float] = []
    for iteration in range(limit + 1):
        down, up = low - point, high - point
        # As relative changes, so that a parameter near 0 still shows what growing would gain.
        if _newton(score, score.information, np.expm1(down), np.expm1(up))[1] < rule.tolerance:
            return Optimum(point, score, iteration, True, secants)
        history.append(score.value)
        if iteration >= rule.patience and history[-1] - history[-1 - rule.patience] < rule.stalled:
            left = _newton(score, score.information, np.maximum(down, -1), np.minimum(up, 1))[1]
            if left < rule.little or radius < _SMALLEST_RADIUS:
                return Optimum(point, score, iteration, left < rule.little, secants)
        if iteration == limit:
            break
        curvature = _corrected(score.information, secants)
        step, hoped = _newton(score, curvature, np.maximum(down, -radius), np.minimum(up, radius))
        size = float(np.abs(step).max())
        try:
            trial = evaluate(point + step)
            if rule.is_bold and (short := score.value + hoped - trial.value) > 0.75 * hoped:
                # A straight step leaves a curved ridge, and a short one from there regains it.
                # The damping keeps that from moving along the ridge.
                damped = _corrected(trial.information, secants) + short / size**2 * np.eye(
                    len(step)
                )
                ends = np.maximum(down - step, -size / 5), np.minimum(up - step, size / 5)
                back, regained = _newton(trial, damped, *ends)
                if regained > short - 0.75 * hoped:
                    step = step + back
                    trial = evaluate(point + step)
        except linalg.LinAlgError:
            radius = max(size / 4, _SMALLEST_RADIUS / 2)
            continue
        gained = trial.value - score.value
        secant = (step, score.gradient - trial.gradient)
        if size < _LOCAL or (rule.is_bold and gained > -hoped):
            secants = [*secants, secant][-len(point) :]
        elif not rule.is_bold:
            secants = []
        if gained > 0:
            point, score = point + step, trial
        if not gained > hoped / 4:
            radius = max(size / (2 if gained > 0 else 4), _SMALLEST_RADIUS / 2)
        elif gained > hoped / 2:
            radius = min(max(radius, 2 * size), _LARGEST_RADIUS)
    return Optimum(point, score, limit, False, secants)


def _newton(score: Score, curvature: Floats, low: Floats, high: Floats) -> tuple[Floats, float]:
    """The best step of the quadratic model within a box, and the gain that it promises."""
    step = np.zeros(len(low))
    # A parameter that presses on its limit stays there, and would swamp the others.
    moves = np.where(score.gradient > 0, high, -low) > _SMALLEST_RADIUS / 4
    if not moves.any():
        return step, 0.0
    gradient, low, high = score.gradient[moves], low[moves], high[moves]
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


def _corrected(information: Floats, secants: Secants) -> Floats:
    """BFGS updates, since the information misses the curvature of a model that is not true."""
    for step, change in secants:
        expected = information @ step
        if step @ change > 1e-3 * (step @ expected) > 0:
            lost = np.outer(expected, expected) / (step @ expected)
            information = information - lost + np.outer(change, change) / (step @ change)
    return information


def promised(score: Score) -> float:
    """The value that a step of at most 1 in each position should reach."""
    ones = np.ones(len(score.gradient))
    return score.value + _newton(score, score.information, -ones, ones)[1]
