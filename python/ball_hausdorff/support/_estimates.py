"""From the zones' values to the units' estimates, on plain arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from .._base import Flags, Floats, Job, describe_rows
from ..model import Design, Model
from ..solvers import require_draws
from ._bounds import Bounds, spread, with_counting
from ._field import Field, Problem, fit_field
from ._pieces import Pieces, Shares, groups_of, ratio, totals
from ._surface import Surface


@dataclass(frozen=True)
class Options:
    """Those of :func:`downscale` that shape the estimates, checked."""

    model: Model
    counts: bool
    bounds: Bounds
    level: float
    draws: int
    seed: Any


class Units(NamedTuple):
    """What the fine map says of its units."""

    design: Design
    regressors: Floats
    weights: Floats | None
    #: Which are not missing.
    is_present: Flags


class Estimates(NamedTuple):
    """The model, and for each unit its results, which are NaN where no zone gives any."""

    problem: Problem
    field: Field
    #: The mean, the sd, and the lower and the upper limit.
    moments: Floats
    #: A row for each draw.
    draws: Floats


def estimates(
    pieces: Pieces, zones: pd.Series, units: Units, options: Options, job: Job
) -> Estimates:
    """``zones`` holds a number for each zone, or NaN."""
    problem = _problem(pieces, zones, units, options)
    shares, bounds = problem.shares, problem.bounds
    pieces, (firsts, pairs) = shares.pieces, shares.pairs
    field = fit_field(problem, units.design, options.model, zones.index, job)

    # A count is for the part of its unit that the zones cover, and a rate for all of it.
    if options.counts:
        factors = shares.masses * (pieces.zones >= 0) * (pieces.units >= 0)
    else:
        factors = ratio(pieces.areas, np.append(shares.by_unit(pieces.areas), 0)[pieces.units])
    sizes, ends = shares.by_pair(factors), shares.limits(problem.means, bounds.low, bounds.high)
    least, most = (sizes * np.where(sizes > 0, end, 0) for end in ends)
    is_free = (least < most)[pairs] & (factors > 0)
    wanted = is_free | (shares.at_pieces(shares.by_zone(is_free)) > 0)
    surface = Surface(problem, field, options.model.kernel_in(pieces.space), wanted, job)

    def by_unit(values: Floats) -> Floats:
        return totals(pieces.units[firsts], values, shares.unit_count)

    each = np.clip(shares.by_pair(factors * bounds.value(surface.levels)), least, most)
    floor, ceiling = by_unit(least), by_unit(most)
    mean, z = by_unit(each), float(special.ndtri((1 + options.level) / 2))
    variances = surface.variances(is_free * factors * bounds.slope(surface.levels))
    sd, lower, upper = spread(mean, np.sqrt(variances), floor, ceiling, z)
    if problem.grain is not None:
        noise = by_unit(problem.grain * (each - least) * (1 - ratio(each, most)))
        lower, upper = floor + with_counting(mean - floor, lower - floor, upper - floor, noise, z)
        sd = np.hypot(sd, np.sqrt(noise))
    if field.is_read.sum() == 1 and bounds.scale == "linear":
        sd, lower, upper = np.where(floor < ceiling, np.nan, [sd, lower, upper])
    moments = np.clip([mean, np.minimum(lower, mean), np.maximum(upper, mean)], floor, ceiling)
    draws = np.empty((0, len(mean)))
    if options.draws:
        require_draws(options.draws, len(factors))
        rng, by = np.random.default_rng(options.seed), shares.in_zone if options.counts else factors
        values = (bounds.value(problem.matched(v)) for v in surface.draws(options.draws, rng).T)
        drawn = np.array([shares.by_pair(by * v) for v in values])
        if options.counts:
            means = shares.at_pieces(problem.means)[firsts]
            drawn = _dealt(problem, ratio(drawn, means), rng)
            drawn *= means * shares.at_pieces(shares.zone_masses)[firsts]
        draws = np.array([by_unit(np.clip(row, least, most)) for row in drawn])
        draws[:, np.isnan(sd)] = np.nan
    moments = np.insert(moments, 1, sd, axis=0)
    if not options.counts:
        # A unit's shares add up to 1 only to rounding.
        for values in (moments[:1], moments[2:], draws):
            np.clip(values, bounds.low, bounds.high, out=values)
    is_missing = shares.by_unit(pieces.areas) == 0
    moments[:, is_missing] = draws[:, is_missing] = np.nan
    return Estimates(problem, field, moments, draws)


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
    return Problem(shares, means, options.bounds, _grain(values), is_weighted)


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
