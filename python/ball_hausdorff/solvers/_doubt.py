"""The uncertainty of the covariance parameters, as a few other values of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from .._base import Floats
from ..covariance import Covariance
from ._likelihood import Score

#: The three-point Gauss–Hermite rule: steps of this many sds, whose log density is this much
#: lower, with this weight beside the middle's 1.
_STEP, _DROP, _WEIGHT = 3**0.5, 1.5, 0.25
#: An axis with a smaller sd moves a predictive variance by under 1%.
_SURE = 0.1
_MOST_AXES = 12
#: The longest step in any position.
_FAR = 6.0


class Draw(NamedTuple):
    """One value of every parameter."""

    covariance: Covariance
    coefficients: Floats
    #: F, where F·Fᵀ is the covariance of the coefficients.
    factor: Floats


class Doubt(NamedTuple):
    """A quadrature of the posterior along each of its principal axes."""

    #: The mode, then the two ends of each axis.
    draws: tuple[Draw, ...]
    #: For each axis, the weights of the mode and of its ends.
    weights: Floats

    def inflation(self, means: Floats, variances: Floats) -> Floats:
        """The mean squared error of each prediction at the mode, over the variance that it claims.

        The arguments have a row for each draw.
        """
        errors = variances + (means - means[0]) ** 2
        ratios = np.divide(errors, variances[0], out=np.ones_like(errors), where=variances[0] > 0)
        middle, below, above = self.weights.T[:, :, None]
        return np.asarray((middle + below * ratios[1::2] + above * ratios[2::2]).prod(axis=0))


def doubt(
    covariance: Covariance, score: Callable[[Covariance, bool], Score], limits: Floats
) -> Doubt | None:
    """About the mode ``covariance``, from the ``score`` with or without derivatives."""
    top, middle = score(covariance, True), covariance.position
    precisions, axes = np.linalg.eigh(top.information)
    draws, weights = [Draw(covariance, top.coefficients, top.factor)], []

    def at(step: Floats) -> tuple[Draw, float]:
        position = np.clip(middle + step, *limits)
        try:
            found = score(moved := covariance.at(position), False)
        except linalg.LinAlgError:
            return draws[0], 20 * _DROP
        # A thinned likelihood does not peak exactly where the whole one does.
        drop = top.value + top.gradient @ (position - middle) - found.value
        return Draw(moved, found.coefficients, found.factor), max(drop, 0.0)

    for precision, axis in list(zip(precisions, axes.T, strict=True))[:_MOST_AXES]:
        if precision > _SURE**-2:
            break
        length, sides = _STEP / np.sqrt(max(precision, (_STEP / _FAR) ** 2)), []
        for sign in (-1, 1):
            (draw, drop), stretch = at(sign * length * axis), 1.0
            if not _DROP / 1.5 < drop < _DROP * 1.5:
                # The posterior is skewed, so each side gets its own sd.
                stretch = float(
                    np.clip(np.sqrt(_DROP / max(drop, 1e-9)), 0.3, min(2, _FAR / length))
                )
                draw, drop = at(sign * stretch * length * axis)
            draws.append(draw)
            sides.append((stretch, np.exp(_DROP - drop)))
        stretches, densities = np.transpose(sides)
        weights.append([1, *(_WEIGHT * densities * stretches / stretches.mean())])
    if not weights:
        return None
    return Doubt(tuple(draws), np.array(weights) / np.sum(weights, axis=1, keepdims=True))
