"""Fits the model to the zones, each as the weighted mean of its pieces' levels."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from .._base import Flags, Floats, Job
from ..covariance import AveragedMatern, Covariance, Parameter, Sites, Term, lifted
from ..families import FAMILIES, LINKS
from ..model import COEFFICIENT_SD, Design, Model, Structure, naming_singular
from ..solvers import (
    Approximation,
    Observations,
    ParameterValues,
    Solution,
    Trend,
    choose_neighbors,
    estimate,
)
from ._bounds import Bounds
from ._pieces import Shares, ratio
from ._rows import Merger, sites_of
from ._sizes import POWER_SDS, Power, log_sizes

#: A search takes the square of the parts in time, so more zones get fewer: (zones, parts).
_PARTS = ((50, 16), (150, 8), (1000, 4), (np.inf, 1))
#: Beyond so many zones the search uses neighbours, and this many.
_EXACT_ZONES, _NEIGHBORS = 200, 10
#: A zone whose covariates or weights are known on less than this share of it is no evidence.
_SEEN = 0.5
#: The weights have settled when the trend moves by less than this within a typical zone.
_SETTLED, _ROUNDS = 0.02, 20
#: The scale of the variation within zones, as a share of a typical zone's width.
_DETAIL = 0.125
#: Its variance is about this multiple of the semivariance between neighbouring zones, to
#: within this sd of its logarithm. The zones alone would hardly bound it.
_ROUGHNESS, _ROUGHNESS_SD = 2.0, 1.0
#: The variance of a log or a logit, where a lone zone cannot show it.
_UNSEEN = 0.3


@dataclass(frozen=True, eq=False)
class Problem:
    """One response on the zones."""

    shares: Shares
    #: The mean in each zone. For counts, the count for each unit of mass.
    means: Floats
    bounds: Bounds
    #: The amount that one counted thing adds to a total, or None for a rate.
    grain: float | None
    #: Whether the zones' masses come from the units' weights.
    is_weighted: bool
    is_grid: bool = False

    @cached_property
    def is_zone(self) -> Flags:
        """Which zones have a value and any mass."""
        return self.shares.zone_masses > 0

    @cached_property
    def inside(self) -> Floats:
        """The zones' means, strictly within the bounds."""
        return self.bounds.inside(self.means[self.is_zone])

    def shifts(self, levels: Floats) -> Floats:
        """What to add to the pieces' ``levels`` in each zone, so that it has its mean."""
        shares, shifts = self.shares, np.zeros(len(self.means))
        tiles = shares.pieces.is_tile & (shares.in_zone > 0)
        zones = (np.cumsum(self.is_zone) - 1)[shares.pieces.zones[tiles]]
        own = levels[tiles], zones, shares.in_zone[tiles]
        shifts[self.is_zone] = self.bounds.shifts(*own, self.inside)
        return shifts

    def matched(self, levels: Floats) -> Floats:
        """The ``levels`` with those shifts."""
        return levels + self.shares.at_pieces(self.shifts(levels))

    def weights(self, levels: Floats) -> Floats:
        """How much each piece's level moves its zone's mean, near those ``levels``."""
        shares = self.shares
        return shares.normalised(shares.in_zone * self.bounds.slope(levels)) * shares.pieces.is_tile

    def averages(self, weights: Floats, columns: Floats) -> Floats:
        """Of the pieces' ``columns`` in each zone."""
        return np.column_stack([self.shares.by_zone(weights * column) for column in columns.T])


@dataclass(frozen=True, eq=False)
class Field:
    """A problem's fitted model."""

    solution: Solution
    #: The zones that are its readings, and each piece's weight in its zone's.
    is_read: Flags
    weights: Floats
    #: Each piece's log size, if that is the last regressor between zones.
    sizes: Floats | None
    power: Power


def fit_field(problem: Problem, design: Design, model: Model, index: pd.Index, job: Job) -> Field:
    """A bounded mean is linearised about the trend, which is refitted until it settles."""
    shares, regressors = problem.shares, problem.shares.regressors
    sized = None if problem.grain is None or problem.is_grid else log_sizes(shares)
    sizes, is_read = sized or (None, _evidence(problem))
    columns = regressors if sizes is None else np.column_stack([regressors, sizes])
    merger = Merger(shares, is_read, next(k for n, k in _PARTS if is_read.sum() <= n), job)
    trend, power, solution = np.zeros(len(regressors)), Power(), None
    space, rounds, step, earlier = shares.pieces.space, 0, 1.0, trend
    while True:
        levels = problem.matched(trend)
        weights = problem.weights(levels)
        sites = sites_of(merger.parts(weights), space, model.kernel_in(space))
        x = problem.averages(weights, np.column_stack([columns, levels]))[is_read]
        observations, counts = _observations(problem, design, is_read, sites, x[:, :-1], x[:, -1])
        with naming_singular(observations, np.flatnonzero(is_read), index):
            solution = _solve(problem, model, observations, counts, solution, job)
        _, coefficients, factor = solution.estimate
        moves = regressors @ coefficients[: regressors.shape[1]] - trend
        if sizes is not None:
            between = coefficients[-1], factor[-1] @ factor[-1], observations.regressors[:, -1]
            power = Power.within(*between, _excess(observations, coefficients))
            moves += power.mean * sizes[:, -1]
        moves -= shares.at_pieces(shares.by_zone(weights * moves))
        change = np.sqrt(shares.by_zone(weights * moves**2)[is_read].mean())
        is_settled = problem.bounds.scale == "linear" or change < _SETTLED
        if is_settled or (rounds := rounds + 1) == _ROUNDS:
            solution = replace(solution, converged=solution.converged and bool(is_settled))
            return Field(solution, is_read, weights, None if sizes is None else sizes[:, -1], power)
        if rounds > 1:
            # Aitken's step, since whole ones can swing back and forth for ever.
            turn = weights * (earlier - moves)
            step = float(np.clip(step * ratio(turn @ earlier, turn @ (earlier - moves)), 0.1, 2))
        trend, earlier = trend + step * moves, moves


def _evidence(problem: Problem) -> Flags:
    """The zones to fit to. Those that the units miss count, unless they lack what units give."""
    shares = problem.shares
    if shares.regressors.shape[1] == 1 and not (problem.is_weighted and problem.grain):
        return problem.is_zone
    choices = shares.seen >= _SEEN, shares.seen > 0
    return next((c for c in choices if c.sum() > shares.regressors.shape[1]), choices[-1])


def _observations(
    problem: Problem, design: Design, is_read: Flags, sites: Sites, x: Floats, levels: Floats
) -> tuple[Observations, Approximation | None]:
    p, prior = len(design.names), None
    if problem.bounds.scale != "linear" and x.shape[1] > 1:
        # Covariates vary more within zones than between, so a loose slope would do real harm.
        own = problem.shares.regressors
        scales = np.where(((own == 0) | (own == 1)).all(axis=0), 1, 2 * own.std(axis=0))
        scales = np.append(scales / COEFFICIENT_SD, np.reciprocal(POWER_SDS)[2 + p - x.shape[1] :])
        prior = np.diag(np.append(scales, 0))[1:-1]
    basis = np.ones((1, 1)) if x.shape == (1, 1) else design.basis(x[:, :p])
    for k in range(p, x.shape[1]):
        along = basis @ ((x[:, :k] @ basis).T @ x[:, k])
        last = np.append(-along, 1) / np.linalg.norm(x[:, k] - x[:, :k] @ along)
        basis = np.column_stack([np.vstack([basis, np.zeros(k)]), last])
    if problem.grain is None:
        return Observations(sites, x, basis, levels, prior=prior), None
    # A zone's count is its mass times the mean of its densities, which exceeds their mean level.
    masses = problem.shares.zone_masses[is_read] / problem.grain
    offsets = masses * problem.inside[is_read[problem.is_zone]] / np.exp(levels)
    cases, family = masses * problem.means[is_read], FAMILIES["poisson"](LINKS["log"], offsets)
    return Observations(sites, x, basis, *family.start(cases), prior=prior), Approximation(
        cases, family
    )


def _solve(
    problem: Problem,
    model: Model,
    observations: Observations,
    counts: Approximation | None,
    earlier: Solution | None,
    job: Job,
) -> Solution:
    trend = Trend.of(observations)
    if earlier is None:
        # The model's own noise is none, since the zones' values are exact.
        structure = Structure(replace(model, nugget=0.0), ["area"], observations, job)
        detail = _detail(observations, trend, model.nugget)
        starts = [
            _with_detail(group[0], detail, _DETAIL * _width(problem))
            for group in structure.starts()
        ]
    else:
        starts = [earlier.estimate.covariance]
    if len(observations) == 1 or (counts is None and not trend.columns[:, -1].any()):
        is_unseen = len(observations) == 1 and problem.bounds.scale != "linear"
        held = _held(starts[0], _UNSEEN * is_unseen, _width(problem))
        draw = ParameterValues(held, trend.coefficients, 0 * observations.basis)
        return Solution(observations, None, draw, np.empty(0), np.inf, 0, True)
    return estimate(
        observations,
        [starts],
        lambda n: choose_neighbors("auto", n, _EXACT_ZONES, _NEIGHBORS),
        job,
        limit=model.max_iterations,
        approximation=counts,
    )


def _width(problem: Problem) -> float:
    """That of a typical zone."""
    pieces = problem.shares.pieces
    areas = problem.shares.by_zone(pieces.areas * pieces.is_tile)
    return float(np.sqrt(np.median(areas[problem.is_zone])))


def _excess(observations: Observations, coefficients: Floats) -> float:
    """The variance of the counts' levels about the trend, beyond that of counting."""
    assert observations.errors is not None
    squares = (observations.values - observations.regressors @ coefficients) ** 2
    spare = 1 - len(coefficients) / len(observations)
    return max(float(squares.mean() / spare - observations.errors.mean()), 0.0)


def _detail(observations: Observations, trend: Trend, nugget: float | None) -> Parameter:
    """The variance of the variation within zones, with its prior."""
    if nugget is not None:
        return Parameter(nugget, note="fixed")
    points = lifted(observations.sites.balls.centers, observations.sites.space)
    near = KDTree(points).query(points, np.arange(2, max(min(len(points), 5), 2) + 1))[1]
    residuals = np.append(trend.columns[:, -1], 0)
    gaps = (residuals[:-1, None] - residuals[near]) ** 2 / 2
    noise = 0 if observations.errors is None else observations.errors.mean()
    # Counting can hide a variation of about its own size.
    typical = _ROUGHNESS * max(gaps.mean() - noise, noise / 10, 1e-4 * residuals.var()) or 1.0
    return Parameter(typical, (1e-8 * typical, 1e4 * typical), (typical, _ROUGHNESS_SD))


def _with_detail(covariance: Covariance, variance: Parameter, scale: float) -> Covariance:
    """With a field of short range as its nugget, which unlike noise has a finite mean anywhere."""
    names = {"scale": "nugget_scale", "nu": "nugget_nu"}
    held = {"nugget_scale": Parameter(scale, note="set by the zones"), "nugget_nu": Parameter(0.5)}
    return replace(
        covariance,
        parameters={**covariance.parameters, "nugget": variance, **held, "": Parameter(0.0)},
        terms=(*covariance.terms, Term(AveragedMatern(), names, (("nugget",),))),
        nuggets=("",),
    )


def _held(covariance: Covariance, variance: float, width: float) -> Covariance:
    """With nothing left to estimate."""
    note, parameters = "held fixed: the zones do not differ", dict(covariance.parameters)
    for term in covariance.terms:
        ((name,),) = filter(None, term.loadings)
        if name in covariance.free or not variance:
            parameters[name] = Parameter(variance, note=note)
        if parameters[term.names["scale"]].note.startswith("held"):
            parameters[term.names["scale"]] = Parameter(width, note=note)
    fixed = {name: replace(p, limits=None, note=p.note or note) for name, p in parameters.items()}
    return replace(covariance, parameters=fixed)
