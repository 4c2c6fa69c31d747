"""How a family's own parameters enter the Gaussian likelihood of the pseudo-observations.

With the cavities held, each value of those parameters gives its own pseudo-observations. Their
Gaussian likelihood, plus a correction for each row, is the true likelihood to second order. So one
search moves the family's parameters and the covariance's together.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from .._base import Codes, Floats
from ..covariance import Covariance
from ..families import Family
from ._propagation import Cavities, Readings, readings

#: Of an unconstrained value, for a derivative by differences.
WIDTH = 1e-4


class Slope(NamedTuple):
    """What one of a family's parameters does to each row, as its unconstrained value rises."""

    #: The derivatives of the pseudo-observation, of its variance, and of the correction.
    values: Floats
    errors: Floats
    correction: Floats
    #: The working variate of average-information REML (Gilmour, Thompson and Cullis, 1995).
    variate: Floats
    #: The derivative of the log density of the response under its cavity, or 0 without one.
    score: Floats


class StandIn(NamedTuple):
    """The pseudo-observations at one value of the family's parameters."""

    readings: Readings
    #: The true log-likelihood, less theirs.
    correction: float
    #: By the name of each free parameter of the family.
    slopes: dict[str, Slope]


@dataclass(frozen=True, eq=False)
class TrueLikelihood:
    """That of some responses, about the ``cavity`` of each. Exact responses need none."""

    responses: Floats
    sources: Codes
    #: Gives the rows' family, at the parameters of a covariance.
    family_at: Callable[[Covariance], Family]
    cavity: Cavities | None = None
    #: The last result, since a search often asks for it again.
    _kept: dict[tuple[float, ...], StandIn] = field(default_factory=dict, init=False)

    def stand_in(self, covariance: Covariance, derivatives: bool = False) -> StandIn:
        """The pseudo-observations at the family's parameters in ``covariance``."""
        named = covariance.family.values()
        key = tuple(covariance[name] for name in covariance.family_names)
        wanted = [names for names in named if derivatives and covariance.free.keys() & set(names)]
        found = self._kept.get(key)
        if found is None or (wanted and not found.slopes):
            found = self._computed(covariance, wanted)
            self._kept.clear()
            self._kept[key] = found
        return found

    def _computed(self, covariance: Covariance, wanted: list[tuple[str, ...]]) -> StandIn:
        """Each of ``wanted`` names one parameter in every source, and those move together."""
        families = [self.family_at(nudged(covariance, names)) for names in [(), *wanted]]
        now, *others = readings(families, self.responses, self.cavity)
        # A reading's distance from its cavity, and the precision of that. An exact one has neither.
        gaps, precisions = np.zeros((2, len(self.responses)))
        correction = now.log_mass.sum()
        if self.cavity is not None:
            rows = ~families[0].is_exact(self.responses)
            gaps[rows] = (now.values - self.cavity.mean)[rows]
            precisions[rows] = 1 / (self.cavity.variance + now.errors)[rows]
            correction += (np.log(2 * np.pi / precisions[rows]).sum() + precisions @ gaps**2) / 2
        scores = gaps * precisions
        slopes = {}
        for names, family, later in zip(wanted, families[1:], others, strict=True):
            # Differences of the natural parameters, since a variance can be next to infinite.
            ratios = np.divide(now.errors, later.errors, np.ones(len(gaps)), where=precisions > 0)
            values = ratios * (later.values - now.values)
            errors = now.errors * (1 - ratios)
            own = later.log_mass - now.log_mass
            corrections = own + scores * values + (precisions - scores**2) * errors / 2
            variate = _variate(families[0], family, now, scores)
            every = np.array([values, errors, corrections, variate, own * (precisions > 0)]) / WIDTH
            for name in filter(covariance.free.__contains__, dict.fromkeys(names)):
                slopes[name] = Slope(*every * np.equal(names, name)[self.sources])
        return StandIn(now, float(correction), slopes)


def nudged(covariance: Covariance, names: Iterable[str], step: float = WIDTH) -> Covariance:
    """A copy with some unconstrained values higher by ``step``, even past their limits."""
    moved = {
        name: replace(covariance.free[name], limits=None)
        for name in names
        if name in covariance.free
    }
    return covariance.with_values(
        {name: own.value_at(own.unconstrained() + step) for name, own in moved.items()}
    )


def _variate(family: Family, later: Family, now: Readings, scores: Floats) -> Floats:
    """The change in each row's noise times its score, less twice the change in its η.

    Both are taken at the row's fitted mean, as in iteratively reweighted least squares.
    """
    eta = now.values - now.errors * scores
    rates = family.link.inverse(eta)
    with np.errstate(all="ignore"):
        moved = later.link.forward(rates)
        noise = family.variance(eta)
        working = noise * (family.link.derivative(rates) / family.exposure) ** 2
        growth = (later.variance(moved) / noise - 1) * np.fmin(working, now.errors)
        changes = np.array([growth * scores, 2 * (family.link.forward(rates) - moved)])
    return np.asarray(np.where(np.isfinite(changes), changes, 0).sum(axis=0))
