"""The uncertainty of the covariance parameters, as a few other values of them."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from .._base import Floats
from ..covariance import Covariance
from ._likelihood import Objective
from ._observations import Observations

#: Each draw lies about this many sds from the mode, as in the three-point Gauss–Hermite rule.
_STEP = 3**0.5
#: An axis with a smaller sd moves a predictive variance by under 1%.
_SURE = 0.1
_MOST_AXES = 12
#: The longest step in any position.
_FAR = 6.0
#: The fastest that the logarithm of an error is taken to grow, for each sd.
_STEEPEST = 1.5
#: A coefficient's standard error is the one whose normal interval is right up to this quantile.
_QUANTILE = 0.975
#: With fewer degrees of freedom, Student's tails are far longer than the priors allow.
_LEAST_FREEDOM = 2


class ParameterValues(NamedTuple):
    """One value of every parameter."""

    covariance: Covariance
    coefficients: Floats
    #: F, where F·Fᵀ is the covariance of the coefficients.
    factor: Floats
    #: The pseudo-observations under these, their variances and shifts, if not the estimate's.
    readings: tuple[Floats, Floats | None, Floats | None] | None = None

    def observed(self, observations: Observations) -> Observations:
        """The ``observations`` under these values."""
        return observations if self.readings is None else observations.with_values(*self.readings)


class ParameterUncertainty(NamedTuple):
    """The posterior along each of its principal axes, as two halves of normals."""

    #: The mode, then one in each half of each axis.
    draws: tuple[ParameterValues, ...]
    #: For each axis and half: its probability, and how many of its sds out its draw lies.
    weights: Floats
    steps: Floats

    def inflation(self, means: Floats, variances: Floats) -> Floats:
        """The mean squared error of each prediction at the mode, over the variance that it claims.

        The arguments have a row for each draw. The logarithm of the error is taken as linear
        along each half, and the axes as multiplying.
        """
        errors = variances[1:] + (means[1:] - means[0]) ** 2
        is_known = (variances[0] > 0) & (errors > 0)
        ratios = np.divide(errors, variances[0], out=np.ones_like(errors), where=is_known)
        rates = np.clip(np.log(ratios) / self.steps.reshape(-1, 1), -_STEEPEST, _STEEPEST)
        halves = self.weights.reshape(-1, 1) * special.erfcx(-rates / np.sqrt(2))
        return np.asarray((halves[::2] + halves[1::2]).prod(axis=0))

    def of_coefficients(self, combinations: Floats) -> Floats:
        """The factor on the standard error of each of some ``combinations``, a row each.

        It adds how the estimate moves with the parameters, after Kenward and Roger. And it turns
        a normal 95% interval into Student's, with Satterthwaite's degrees of freedom.
        """
        means = np.array([combinations @ own.coefficients for own in self.draws])
        variances = np.array([((combinations @ own.factor) ** 2).sum(axis=1) for own in self.draws])
        variances = np.maximum(variances, np.finfo(float).tiny)
        weights = (self.weights / self.steps**2).ravel()
        moved = weights @ (means[1:] - means[0]) ** 2 / variances[0]
        spread = weights @ np.log(variances[1:] / variances[0]) ** 2
        freedom = 2 / np.clip(spread, np.finfo(float).eps, 2 / _LEAST_FREEDOM)
        student = special.stdtrit(freedom, _QUANTILE) / special.ndtri(_QUANTILE)
        return np.asarray(np.sqrt(1 + moved) * student)


def uncertainty(
    covariance: Covariance,
    top: Objective,
    evaluate: Callable[[Covariance], tuple[float, ParameterValues]],
    held: Collection[str],
) -> ParameterUncertainty | None:
    """About the mode ``covariance``, whose objective is ``top``. ``evaluate`` gives any other.

    The parameters that are ``held`` are taken as known.
    """
    middle = covariance.unconstrained
    varied = np.eye(len(middle))[:, [name not in held for name in covariance.free]]
    precisions, axes = np.linalg.eigh(varied.T @ top.information @ varied)
    axes = varied @ axes
    draws = [ParameterValues(covariance, top.coefficients, top.factor)]
    halves = []

    def at(step: Floats) -> tuple[ParameterValues, float, float]:
        """The draw, its distance from the mode, and that in sds."""
        step = np.clip(middle + step, *covariance.limits) - middle
        try:
            value, draw = evaluate(covariance.at(middle + step))
        except linalg.LinAlgError:
            return draws[0], 0.0, 4 * _STEP
        # A thinned likelihood does not peak exactly where the whole one does.
        drop = float(top.value + top.gradient @ step - value)
        return draw, float(np.linalg.norm(step)), max(2 * drop, 0.5) ** 0.5

    for precision, axis in list(zip(precisions, axes.T, strict=True))[:_MOST_AXES]:
        if precision > _SURE**-2:
            break
        length = _STEP / np.sqrt(max(precision, (_STEP / _FAR) ** 2))
        for step in (-length * axis, length * axis):
            draw, distance, sds = at(step)
            if not 0.75 < sds / _STEP < 1.4:
                draw, distance, sds = at(step * min(max(_STEP / sds, 0.3), _FAR / length))
            draws.append(draw)
            halves.append((max(distance / sds, 1e-12), max(sds, 1.0)))
    if not halves:
        return None
    spreads, steps = np.reshape(np.transpose(halves), (2, -1, 2))
    return ParameterUncertainty(tuple(draws), spreads / spreads.sum(axis=1, keepdims=True), steps)
