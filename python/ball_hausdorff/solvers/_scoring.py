"""Fisher scoring in a trust region, within bounds.

SciPy's bounded methods cannot use the information matrix, and need several
times as many passes over the data.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from .._base import Floats, Indices
from ._forecast import AT_LIMIT, Forecast, Secants, newton, plain_step
from ._likelihood import Objective

#: Bounds on the change in a position at one step.
_LARGEST_RADIUS, _SMALLEST_RADIUS = 4.0, 4 * AT_LIMIT
#: A plain search learns the curvature only from steps shorter than this.
_LOCAL = 0.5
#: The information may understate what is left to gain by this factor.
_HOPE = 3.0


class Rule(NamedTuple):
    """How far to climb. The default leaves each estimate within 0.005 standard errors."""

    #: The search ends when no step promises this gain.
    tolerance: float = 1e-5
    #: Along a flat ridge, such as variance against nugget for pure noise, steps gain less and
    #: less. So it also ends when so many steps gain so little, if little more is promised.
    patience: int = 8
    stalled: float = 1e-3
    little: float = 0.05
    first_radius: float = 1.5
    #: It gives up when this value is out of reach.
    floor: float = -np.inf

    @classmethod
    def within(cls, tolerance: float) -> Rule:
        """A quicker one, for a surface that priors keep near a quadratic even along a ridge."""
        return cls(tolerance, 4, 2 * tolerance, max(20 * tolerance, 0.05))


class Optimum(NamedTuple):
    """Where the search ended."""

    point: Floats
    objective: Objective
    iterations: int
    converged: bool
    secants: Secants


def maximise(
    evaluate: Callable[[Floats], Objective],
    start: Floats,
    low: Floats,
    high: Floats,
    limit: int,
    rule: Rule,
    secants: Secants = (),
    multipliers: Indices | None = None,
) -> Optimum:
    """Takes at most ``limit`` steps, knowing any ``secants`` from a like surface.

    With ``multipliers`` it follows a :class:`Forecast`, which needs priors to hold it in.
    """
    point, objective, radius = start, evaluate(start), rule.first_radius
    history: list[float] = []
    for iteration in range(limit + 1):
        down, up = low - point, high - point
        # As relative changes, so that a parameter near 0 still shows what growing would gain.
        hope = _promise(objective, np.expm1(down), np.expm1(up))
        if hope < rule.tolerance:
            return Optimum(point, objective, iteration, True, secants)
        # Far from a peak the promise means little, but the steps still gain much.
        if (
            history
            and objective.value + _HOPE * (hope + objective.value - history[-1] + 1) < rule.floor
        ):
            return Optimum(point, objective, iteration, False, secants)
        history.append(objective.value)
        if iteration >= rule.patience and history[-1] - history[-1 - rule.patience] < rule.stalled:
            left = _promise(objective, np.maximum(down, -1), np.minimum(up, 1))
            if left < rule.little or radius < _SMALLEST_RADIUS:
                return Optimum(point, objective, iteration, left < rule.little, secants)
        if iteration == limit:
            break
        box = np.maximum(down, -radius), np.minimum(up, radius)
        if multipliers is None:
            step, hoped = plain_step(objective, secants, *box)
        else:
            step, hoped = Forecast(objective, secants, multipliers).best(*box)
        size = float(np.abs(step).max())
        try:
            trial = evaluate(point + step)
        except linalg.LinAlgError:
            radius = max(size / 4, _SMALLEST_RADIUS / 2)
            continue
        gained = trial.value - objective.value
        is_telling = size < _LOCAL or multipliers is not None
        secants = [*secants, (objective, trial)][-len(point) :] if is_telling else []
        if gained > 0:
            point, objective = point + step, trial
        if not gained > hoped / 4:
            radius = max(size / (2 if gained > 0 else 4), _SMALLEST_RADIUS / 2)
        elif gained > hoped / 2:
            radius = min(max(radius, 2 * size), _LARGEST_RADIUS)
    return Optimum(point, objective, limit, False, secants)


def promised(objective: Objective) -> float:
    """The value that a step of at most 1 in each position should reach."""
    ones = np.ones(len(objective.gradient))
    return objective.value + _promise(objective, -ones, ones)


def _promise(objective: Objective, low: Floats, high: Floats) -> float:
    return newton(objective.gradient, objective.information, low, high)[1]
