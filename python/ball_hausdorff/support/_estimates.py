"""From the zones' values to the units' estimates, on plain arrays."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from .._base import Floats, Job, describe_rows
from ..model import Model
from ..solvers import require_draws
from ._bounds import Bounds, spread, with_counting
from ._field import Problem, fit_field
from ._pieces import Pieces, Shares, groups_of, ratio, totals
from ._surface import Surface
from ._units import Units


@dataclass(frozen=True)
class Options:
    """Those of :func:`downscale` that shape the estimates, checked."""

    model: Model
    counts: bool
    bounds: Bounds
    level: float
    draws: int
    seed: Any

    @property
    def labels(self) -> list[str]:
        """The names of the results."""
        return ["mean", "sd", "lower", "upper", *(f"draw_{i}" for i in range(self.draws))]


def fitted(pieces: Pieces, zones: pd.Series, units: Units, options: Options, job: Job) -> Surface:
    """The field at every piece. ``zones`` holds a number for each zone, or NaN."""
    problem = _problem(pieces, zones, units, options)
    field = fit_field(problem, units.design, options.model, zones.index, job.silent())
    wanted = np.ones(len(problem.shares.masses), bool)
    return Surface(problem, field, options.model.kernel_in(pieces.space), wanted, job)


def estimates(
    pieces: Pieces, zones: pd.Series, units: Units, options: Options, job: Job
) -> tuple[Surface, Floats]:
    """With a row for each of the options' labels. Progress counts each piece twice."""
    surface = fitted(pieces, zones, units, options, job)
    shares, sums = surface.problem.shares, Sums(surface.problem)
    wanted = sums.is_free | (shares.at_pieces(shares.by_zone(sums.is_free)) > 0)
    surface = replace(surface, wanted=wanted)
    job.advance(int(2 * len(pieces.zones) - wanted.sum() - sums.is_free.sum()))
    moments = sums.moments(surface.levels, surface.variances, options.level)
    if not options.draws:
        return surface, moments
    require_draws(options.draws, len(wanted))
    draws = sums.draws(surface, options.draws, np.random.default_rng(options.seed))
    return surface, np.vstack([moments, np.where(np.isnan(moments[1]), np.nan, draws)])


class Sums:
    """Each unit's result as the sum of what it gets from each zone: from each of its pairs."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.shares, self.bounds = problem, problem.shares, problem.bounds
        shares, pieces = problem.shares, problem.shares.pieces
        # A count is for the part of its unit that the zones cover, and a rate for all of it.
        if problem.grain is not None:
            self.factors = shares.masses * (pieces.zones >= 0) * (pieces.units >= 0)
        else:
            areas = np.append(shares.by_unit(pieces.areas), 0)
            self.factors = ratio(pieces.areas, areas[pieces.units])
        sizes = shares.by_pair(self.factors)
        ends = shares.limits(problem.means, self.bounds.low, self.bounds.high)
        self.least, self.most = (sizes * np.where(sizes > 0, end, 0) for end in ends)
        #: The pieces that add something uncertain to a unit.
        self.is_free = (self.least < self.most)[shares.pairs[1]] & (self.factors > 0)

    def means(self, levels: Floats) -> Floats:
        """Each unit's, which is NaN where no zone gives any."""
        return self._value(self._each(levels)) + self._blanks

    def moments(
        self, levels: Floats, variances: Callable[[Floats], Floats], level: float
    ) -> Floats:
        """The mean, the sd, and the lower and the upper limit."""
        each, z = self._each(levels), float(special.ndtri((1 + level) / 2))
        floor, mean, ceiling = map(self._value, (self.least, each, self.most))
        slopes = self.is_free * self.factors * self.bounds.slope(levels)
        sd, lower, upper = spread(mean, np.sqrt(variances(slopes)), floor, ceiling, z)
        if (grain := self.problem.grain) is not None:
            noise = self._total(grain * (each - self.least) * (1 - ratio(each, self.most)))
            ends = with_counting(mean - floor, lower - floor, upper - floor, noise, z)
            sd, lower, upper = np.hypot(sd, np.sqrt(noise)), floor + ends[0], floor + ends[1]
        lower, upper = np.clip(lower, floor, mean), np.clip(upper, mean, ceiling)
        return np.array([mean, sd, lower, upper]) + self._blanks

    def draws(self, surface: Surface, draws: int, rng: np.random.Generator) -> Floats:
        """A row for each, which keeps every zone's value."""
        problem, shares = self.problem, self.shares
        by = self.factors if problem.grain is None else shares.in_zone
        values = (self.bounds.value(problem.matched(v)) for v in surface.draws(draws, rng).T)
        each = np.array([shares.by_pair(by * own) for own in values])
        if problem.grain is not None:
            means, masses = (
                shares.at_pieces(v)[shares.pairs[0]] for v in (problem.means, shares.zone_masses)
            )
            each = means * masses * _dealt(problem, ratio(each, means), rng)
        return np.array([self._value(own) for own in np.clip(each, self.least, self.most)])

    @property
    def _blanks(self) -> Floats:
        return np.where(self.shares.by_unit(self.shares.pieces.areas) == 0, np.nan, 0)

    def _each(self, levels: Floats) -> Floats:
        each = self.shares.by_pair(self.factors * self.bounds.value(levels))
        return np.clip(each, self.least, self.most)

    def _total(self, each: Floats) -> Floats:
        return totals(self.shares.pieces.units[self.shares.pairs[0]], each, self.shares.unit_count)

    def _value(self, each: Floats) -> Floats:
        # A unit's shares add up to 1 only to rounding.
        return np.clip(self._total(each), self.bounds.low, self.bounds.high)


def _problem(pieces: Pieces, zones: pd.Series, units: Units, options: Options) -> Problem:
    values = zones.to_numpy()
    pieces = pieces.among(~np.isnan(values), units.is_present)
    if not (pieces.units >= 0).any():
        raise ValueError(f"no zone that the fine map touches has a value of {zones.name!r}")
    shares = Shares.of(pieces, len(values), units.weights, units.regressors)
    is_void = (shares.by_zone(pieces.areas) > 0) & (shares.zone_masses == 0)
    if len(bad := np.flatnonzero(is_void & ((values != 0) | (not options.counts)))):
        raise ValueError(
            f"the weights are all zero within the zone at {describe_rows(bad, zones.index)}, "
            "so its value belongs to nobody; correct the weights, or drop that zone"
        )
    values, is_weighted = np.nan_to_num(values), units.weights is not None
    if not options.counts:
        return Problem(shares, values, options.bounds, None, is_weighted)
    means = ratio(values, shares.zone_masses)
    return Problem(shares, means, options.bounds, _grain(values), is_weighted, units.is_grid)


def _grain(counts: Floats) -> float:
    """1 for whole numbers. Means of counts, or counts in thousands, differ by smaller steps."""
    steps = np.diff(np.unique(np.append(counts, 0)))
    return float(steps[steps > 1e-12 * counts.max()].min(initial=1))


def _dealt(problem: Problem, chances: Floats, rng: np.random.Generator) -> Floats:
    """Each pair's share of its zone's count, once that is dealt out with those ``chances``."""
    assert problem.grain is not None
    shares, firsts = problem.shares, problem.shares.pairs[0]
    things = np.clip(np.round(problem.means * shares.zone_masses / problem.grain), 1, 2.0**53)
    zones, is_tile = shares.pieces.zones[firsts], shares.pieces.is_tile[firsts]
    trials, found = np.append(things, 1).astype(np.int64)[zones], np.minimum(chances, 1)
    found[:, ~is_tile] = rng.binomial(trials[~is_tile], found[:, ~is_tile])
    tiles = np.flatnonzero(is_tile)
    for _, own in groups_of(zones[tiles]):
        found[:, tiles[own]] = rng.multinomial(trials[tiles[own[0]]], found[:, tiles[own]])
    return found / trials
