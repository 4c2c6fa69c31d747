"""Estimates for a map too large to hold, a part at a time, from a fit to groups of its units."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._base import Flags, Floats, Indices, Job
from ._estimates import Sums
from ._field import Problem
from ._pieces import Pieces, Shares, ratio
from ._surface import Kriging, Surface
from ._units import Units

#: A step to first order keeps a value within its bounds if it is under 1.
_SMALL = 0.5


class Reached(NamedTuple):
    """What a part of the map adds to some ``zones``, and the slope of that by their levels."""

    zones: Indices
    values: Floats
    slopes: Floats


@dataclass(frozen=True, eq=False)
class Refinement:
    """It holds nothing that grows with the map."""

    #: Without pieces.
    problem: Problem
    has_value: Flags
    kriging: Kriging
    #: The factor on variances for the doubt about the parameters.
    inflation: float
    #: For each zone: what its units must add up to, the shift of their levels that nearly does
    #: that, and the step to first order that does the rest.
    wanted: Floats
    shifts: Floats
    steps: Floats

    @classmethod
    def of(cls, surface: Surface, has_value: Flags, radius: float) -> Refinement:
        """For units of that ``radius``. It keeps the zones' values once :meth:`corrected`."""
        problem, shares = surface.problem, surface.problem.shares
        values = shares.masses * (shares.pieces.units >= 0) * problem.bounds.value(surface.levels)
        nothing = np.empty(0, np.intp)
        empty = Shares.of(
            shares.pieces[nothing], shares.zone_count, None, shares.regressors[nothing]
        )
        problem = replace(problem, shares=replace(empty, wholes=shares.zone_masses))
        zones = shares.by_zone(values), surface.shifts, np.zeros(shares.zone_count)
        return cls(problem, has_value, surface.kriging, surface.usual_inflation(radius), *zones)

    def part(self, pieces: Pieces, units: Units) -> Sums:
        """One part of the map, which the other methods take with its kriged levels."""
        pieces, whole = pieces.among(self.has_value, units.is_present), self.problem.shares
        pieces = pieces[pieces.units >= 0]
        shares = Shares.of(pieces, whole.zone_count, units.weights, units.regressors)
        return Sums(replace(self.problem, shares=replace(shares, wholes=whole.wholes)))

    def reached(self, sums: Sums, kriged: Floats) -> tuple[Reached, Floats]:
        """With the means of the part's units, which are final once it is corrected."""
        shares, bounds = sums.shares, sums.bounds
        masses = shares.masses * shares.pieces.is_tile
        levels = kriged + shares.at_pieces(self.shifts)
        values, slopes = (shares.by_zone(masses * f(levels)) for f in (bounds.value, bounds.slope))
        zones = np.flatnonzero(slopes)
        means = sums.means(bounds.stepped(levels, shares.at_pieces(self.steps)))
        return Reached(zones, values[zones], slopes[zones]), means

    def corrected(self, parts: Iterable[Reached]) -> tuple[Refinement, bool]:
        """By Newton's step from all the ``parts``, and whether the zones now have their values."""
        zones, *sums = map(np.concatenate, zip(*parts, strict=True))
        values, slopes = (np.bincount(zones, own, len(self.wanted)) for own in sums)
        steps = ratio(self.wanted - values, slopes)
        if self.problem.bounds.scale == "linear" or np.abs(steps).max() <= _SMALL:
            return replace(self, steps=steps), True
        return replace(self, shifts=self.shifts + self.problem.bounds.damped(steps)), False

    def moments(self, sums: Sums, kriged: Floats, level: float, job: Job) -> Floats:
        """The mean, the sd, and the lower and the upper limit of the part's units."""
        shares, levels = sums.shares, kriged + sums.shares.at_pieces(self.shifts)

        def variances(slopes: Floats) -> Floats:
            return self.kriging.variances(shares, slopes, lambda _: self.inflation, job)

        levels = sums.bounds.stepped(levels, shares.at_pieces(self.steps))
        return sums.moments(levels, variances, level)
