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
from ._likelihood import Objective
from ._step import AT_LIMIT, LocalModel, Secants, newton

#: The trust region bounds the change in each unconstrained value at one step.
_FIRST_RADIUS = 1.5
_LARGEST_RADIUS = 4.0
_SMALLEST_RADIUS = 2 * AT_LIMIT
#: A long step that gains little would spoil the others' gain, since the local model is only
#: approximate. As in Levenberg and Marquardt's method, it costs this share of what is left to gain.
_DAMPING = 0.05
#: Along a flat ridge, such as variance against nugget for pure noise, steps gain less and less.
#: A search has stalled when so many steps together gain under twice its tolerance.
_PATIENCE = 4


class Optimum(NamedTuple):
    """Where a search ended."""

    objective: Objective
    iterations: int
    converged: bool
    secants: Secants


def maximise(
    evaluate: Callable[[Floats], Objective],
    start: Objective,
    limits: Floats,
    multipliers: Indices,
    tolerance: float,
    max_steps: int,
    secants: Secants = (),
) -> Optimum:
    """Steps from ``start`` until no step within the ``limits`` promises to gain ``tolerance``.

    ``multipliers`` are as in :class:`LocalModel`. ``secants`` may come from a similar objective.
    """
    objective = start
    point = start.unconstrained
    radius = _FIRST_RADIUS
    history: list[float] = []
    for iteration in range(max_steps + 1):
        down, up = limits - point
        # As relative changes, so that a parameter near 0 still shows what growing would gain.
        if _promised(objective, np.expm1(down), np.expm1(up)) < tolerance:
            return Optimum(objective, iteration, True, secants)
        history.append(objective.value)
        nearby = _promised(objective, np.maximum(down, -1), np.minimum(up, 1))
        if iteration >= _PATIENCE and history[-1] - history[-1 - _PATIENCE] < 2 * tolerance:
            is_flat = nearby < max(20 * tolerance, 0.05)
            if is_flat or radius <= _SMALLEST_RADIUS:
                return Optimum(objective, iteration, is_flat, secants)
        if iteration == max_steps:
            break
        model = LocalModel(objective, secants, multipliers)
        box = np.maximum(down, -radius), np.minimum(up, radius)
        step, promised = model.best_step(*box, _DAMPING * nearby)
        size = float(np.abs(step).max())
        try:
            trial = evaluate(point + step)
        except linalg.LinAlgError:
            radius = max(size / 4, _SMALLEST_RADIUS)
            continue
        gained = trial.value - objective.value
        secants = [*secants, (objective, trial)][-len(point) :]
        if gained > 0:
            point = point + step
            objective = trial
        if not gained > promised / 4:
            radius = max(size / (2 if gained > 0 else 4), _SMALLEST_RADIUS)
        elif gained > promised / 2:
            radius = min(max(radius, 2 * size), _LARGEST_RADIUS)
    return Optimum(objective, max_steps, False, secants)


def standard_errors(information: Floats, jacobian: Floats) -> Floats:
    """The standard errors of functions that have this ``jacobian``, by the delta method.

    They are huge, never small, for parameters that matter only in combination.
    """
    units = np.sqrt(np.maximum(information.diagonal(), np.finfo(float).tiny))
    values, vectors = np.linalg.eigh(information / units / units[:, None])
    roots = jacobian @ (vectors / np.sqrt(np.maximum(values, 1e-15)) / units[:, None])
    # Squares could overflow.
    return np.asarray(np.hypot.reduce(roots, axis=1, initial=0))


def _promised(objective: Objective, low: Floats, high: Floats) -> float:
    return newton(objective.gradient, objective.information, low, high)[1]
