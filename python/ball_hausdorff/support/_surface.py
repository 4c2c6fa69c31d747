"""The fitted field on the pieces: its level, the variance of sums of it, and draws."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._base import Flags, Floats, Indices, Job
from ..covariance import SHAPE, Kernel, Parts, Sites
from ..solvers import KrigingSystem, ParameterValues, choose_neighbors, field_draws
from ._field import Field, Problem
from ._pieces import Shares, totals
from ._rows import Merger, Patches, gathered, sites_of

#: The balls that describe a zone in predictions.
_PARTS = 16
#: A unit that cuts more zones than this is predicted a patch at a time. Errors on either side
#: of a patch's edge then count as independent, which few of them fail to be.
_LOCAL = 12
#: Targets on which the doubt about the parameters is measured.
_SAMPLE = 64
#: The pieces' levels may miss their zone's by this share of the field's sd, since the zone's
#: balls are merged. A zone is exempt if its counting noise passes this share of the variance.
_MISFIT, _NOISY = 0.25, 1e-4
#: The noise of a zone that is no evidence, over the variance of the field.
_IGNORED = 1e8


class _Targets(NamedTuple):
    """Weighted means of pieces, each within one unit."""

    sites: Sites
    regressors: Floats
    patches: Indices
    #: The model's row for the zone of each of their parts.
    homes: Indices


@dataclass(frozen=True, eq=False)
class Kriging:
    """What predicts any pieces, without those of the fit."""

    draw: ParameterValues
    #: The zones linearised about the trend, with their residuals.
    fitted: Patches
    system: KrigingSystem
    #: The zones linearised about the final levels, with their regressors and last those levels.
    exact: Patches
    columns: Floats
    #: Whether the field has no variance, and whether that is only because it cannot be seen.
    is_flat: bool
    is_unknown: bool

    def levels(self, shares: Shares, job: Job) -> Floats:
        """Of each piece, before the zones are matched."""
        levels = shares.regressors @ self.draw.coefficients
        if self.is_flat:
            return levels
        return levels + self.fitted.at(self.system, shares.pieces, job).columns[:, 0]

    def variances(
        self, shares: Shares, slopes: Floats, inflation: Callable[[_Targets], float], job: Job
    ) -> Floats:
        """Of each unit's sum of its pieces' levels times ``slopes``, given the zones' means."""
        if self.is_flat or self.is_unknown or not slopes.any():
            job.advance(int(np.count_nonzero(slopes)))
            return np.where(self.is_unknown & (shares.by_unit(slopes) > 0), np.nan, 0)
        units, sums, targets = self.targets(shares, slopes)
        each = self.moments(targets, job)[1] * inflation(targets)
        return totals(units, sums**2 * each, shares.unit_count)

    def targets(self, shares: Shares, slopes: Floats) -> tuple[Indices, Floats, _Targets]:
        """Rows for the units' weighted means, after the unit and the sum of slopes of each."""
        pieces, patches, rows = shares.pieces, self.exact, np.flatnonzero(slopes > 0)
        units, homes = pieces.units[rows], patches.homes(pieces)[rows]
        cut = shares.pairs[0][shares.by_pair(slopes) > 0]
        is_large = totals(pieces.units[cut], np.ones(len(cut)), shares.unit_count) > _LOCAL
        first = np.zeros(shares.unit_count, np.intp)
        first[units] = homes
        # Errors beyond the zones reach far, so those pieces stay together.
        where = patches.numbers[
            np.where(is_large[units] & (pieces.zones[rows] >= 0), homes, first[units])
        ]
        order = np.lexsort((where, units))
        rows, units, homes, where = rows[order], units[order], homes[order], where[order]
        is_new = (np.diff(units, prepend=-1) != 0) | (np.diff(where, prepend=-1) != 0)
        owners = np.cumsum(is_new) - 1
        parts = gathered(pieces.centers[rows], pieces.radii[rows], slopes[rows], owners)
        regressors = parts.means @ shares.regressors[rows]
        sites = sites_of(parts, pieces.space, patches.kernel)
        targets = _Targets(sites, regressors, where[is_new], homes)
        return units[is_new], totals(owners, slopes[rows], len(sites)), targets

    def moments(self, targets: _Targets, job: Job) -> tuple[Floats, Floats]:
        """Universal kriging, given the zones' levels exactly."""
        (sites, regressors, patches, homes), draw = targets, self.draw
        # Every column is in the field's units: the doubt about the trend, and last the residual.
        own = np.column_stack([draw.factor, draw.coefficients])[: regressors.shape[1]]
        seen, trends = self.columns[:, :-1] @ own, regressors @ own
        seen[:, -1] = self.columns[:, -1] - seen[:, -1]
        system = KrigingSystem(draw.covariance, np.zeros(len(seen)), seen)
        columns, left = self.exact.krige(system, sites, patches, homes, job)
        unexplained = trends[:, :-1] - columns[:, :-1]
        return trends[:, -1] + columns[:, -1], left + (unexplained**2).sum(axis=1)


@dataclass(frozen=True, eq=False)
class Surface:
    """Predictions at the ``wanted`` pieces, which must be all those of their zones."""

    problem: Problem
    field: Field
    kernel: Kernel
    wanted: Flags
    job: Job

    @cached_property
    def levels(self) -> Floats:
        """Of each piece, such that every zone has its mean."""
        return self._unmatched + self.problem.shares.at_pieces(self.shifts)

    @cached_property
    def shifts(self) -> Floats:
        """What each zone added to its pieces' levels for that."""
        return self.problem.shifts(self._unmatched)

    @cached_property
    def is_unknown(self) -> bool:
        """Whether nothing shows how much the variable varies, as with a lone zone."""
        return self.field.is_read.sum() == 1 and self.problem.bounds.scale == "linear"

    @cached_property
    def kriging(self) -> Kriging:
        """Its levels have no effect of size."""
        problem = self.problem
        exact = self._fitted if problem.bounds.scale == "linear" else self._patches(self._weights)
        columns = np.column_stack([problem.shares.regressors, self.levels])
        columns = problem.averages(self._weights, columns)[problem.is_zone]
        return Kriging(
            self._draw, self._fitted, self._case, exact, columns, not self._sill, self.is_unknown
        )

    def usual_inflation(self, radius: float = np.inf) -> float:
        """The factor for the doubt about the parameters, if no piece passed that ``radius``."""
        shares, pieces = self.problem.shares, self.problem.shares.pieces
        shares = replace(shares, pieces=replace(pieces, radii=np.minimum(pieces.radii, radius)))
        slopes = 1.0 * self.wanted * (pieces.units >= 0)
        return self._inflation(self.kriging.targets(shares, slopes)[2])

    def variances(self, slopes: Floats) -> Floats:
        """As :meth:`Kriging.variances`, with the doubt about the parameters."""
        shares, power = self.problem.shares, self.field.power
        found = self.kriging.variances(shares, slopes, self._inflation, self.job)
        return found + power.variance * shares.by_unit(slopes * self._size_gaps) ** 2

    def draws(self, draws: int, rng: np.random.Generator) -> Floats:
        """Joint draws of the pieces' levels before the zones are matched, a column each."""
        problem, shares, pieces = self.problem, self.problem.shares, self.problem.shares.pieces
        sd = np.sqrt(self.field.power.variance)
        errors = np.outer(self._size_gaps, sd * rng.standard_normal(draws))
        variances = (sd * self._size_gaps) ** 2
        if self._sill and self.wanted.any():
            covariance, _, factor = self._draw
            sites = sites_of(Parts(pieces.centers, pieces.radii), pieces.space, self.kernel)
            neighbors = choose_neighbors("auto", len(sites))
            world = field_draws(sites, neighbors, covariance, draws, rng, self.job.silent())
            shifts = factor @ rng.standard_normal((factor.shape[1], draws))
            world += shares.regressors @ shifts[: shares.regressors.shape[1]]
            seen = problem.averages(self._weights, world)[problem.is_zone]
            system = KrigingSystem(covariance, 0 * seen[:, 0], seen)
            kriged, left = self.kriging.exact.at(system, pieces[self.wanted], self.job.silent())
            inflation = self.usual_inflation()
            errors[self.wanted] += np.sqrt(inflation) * (world[self.wanted] - kriged)
            variances[self.wanted] += inflation * left
        return problem.bounds.centred(self.levels, variances)[:, None] + errors

    @property
    def _draw(self) -> ParameterValues:
        return self.field.solution.estimate

    @cached_property
    def _sill(self) -> float:
        """The variance of the field at a point."""
        covariance = self._draw.covariance
        return float(sum(covariance.loadings(term)[0] ** 2 for term in covariance.terms))

    @cached_property
    def _case(self) -> KrigingSystem:
        """The zones' residuals, and their noise."""
        observations, is_read = (
            self.field.solution.observations,
            self.field.is_read[self.problem.is_zone],
        )
        noise, residuals = np.full(len(is_read), _IGNORED * self._sill), np.zeros(len(is_read))
        noise[is_read] = 0 if observations.errors is None else observations.errors
        residuals[is_read] = observations.values - observations.regressors @ self._draw.coefficients
        return KrigingSystem(self._draw.covariance, noise, residuals[:, None])

    @cached_property
    def _unmatched(self) -> Floats:
        field, shares = self.field, self.problem.shares
        levels = shares.regressors @ self._draw.coefficients[: shares.regressors.shape[1]]
        if field.sizes is not None:
            levels += field.power.mean * field.sizes
        if not (self._sill and self.wanted.any()):
            self.job.advance(int(self.wanted.sum()))
            return levels
        system, found = self._case, 0 * levels
        kriged = self._fitted.at(system, shares.pieces[self.wanted], self.job)
        found[self.wanted] = kriged.columns[:, 0]
        self._require_fit(found, system.columns[:, 0], system.noise)
        return levels + found

    @cached_property
    def _merger(self) -> Merger:
        return Merger(self.problem.shares, self.problem.is_zone, _PARTS, self.job)

    def _patches(self, weights: Floats) -> Patches:
        shares, is_zone = self.problem.shares, self.problem.is_zone
        sites = sites_of(self._merger.parts(weights), shares.pieces.space, self.kernel)
        return Patches(sites, self.kernel, is_zone, shares.by_zone(self.wanted) > 0)

    @cached_property
    def _weights(self) -> Floats:
        return self.problem.weights(self.levels)

    @cached_property
    def _fitted(self) -> Patches:
        """The zones, linearised about the trend."""
        return self._patches(self.field.weights)

    @cached_property
    def _size_gaps(self) -> Floats:
        """Each piece's log size less its zone's."""
        shares, sizes = self.problem.shares, self.field.sizes
        if sizes is None:
            return np.zeros(len(shares.masses))
        return sizes - shares.at_pieces(shares.by_zone(self._weights * sizes))

    def _require_fit(self, found: Floats, residuals: Floats, noise: Floats) -> None:
        """Bounds what is left for the shift that matches each zone, so that it hides no fault."""
        shares, is_zone = self.problem.shares, self.problem.is_zone
        gaps = np.abs(shares.by_zone(self.field.weights * found)[is_zone] - residuals)
        # A kernel of short range that sees only centres can miss a merged ball altogether.
        is_blind = any(summand.support != SHAPE for summand in self.kernel.summands)
        allowed = (_MISFIT + is_blind) * np.maximum(np.sqrt(self._sill), np.abs(residuals))
        is_bad = ~(gaps <= allowed) & (noise <= _NOISY * self._sill)
        if (is_bad := is_bad & (shares.by_zone(self.wanted)[is_zone] > 0)).any():
            raise ValueError(
                f"the field cannot reproduce the values of {is_bad.sum()} zones, such as the one "
                f"at position {np.flatnonzero(is_zone)[is_bad.argmax()]}; leave out nugget= and "
                "kernel=, or choose a rougher kernel"
            )

    def _inflation(self, targets: _Targets) -> float:
        """The factor on variances for the doubt about the parameters.

        It is mostly about the variation within zones, so a sample from one patch serves all,
        with one ball for each zone.
        """
        if (uncertainty := self.field.solution.uncertainty) is None:
            return 1.0
        sites, regressors, patches, homes = targets
        is_kept = patches == np.bincount(patches).argmax()
        is_kept &= np.cumsum(is_kept) % (is_kept.sum() // _SAMPLE + 1) == 0
        rows, homes = np.flatnonzero(is_kept), homes[is_kept.repeat(sites.parts(SHAPE).counts)]
        balls, is_zone = self.kriging.exact.sites.balls, self.problem.is_zone
        coarse = sites_of(balls, sites.space, self.kernel)
        zones = Patches(coarse, self.kernel, is_zone, np.zeros_like(is_zone))
        sample = _Targets(
            sites[rows], regressors[rows], zones.numbers[homes[:1]].repeat(len(rows)), homes
        )
        found = [
            replace(self.kriging, draw=draw, exact=zones).moments(sample, self.job.silent())
            for draw in uncertainty.draws
        ]
        means, variances = np.swapaxes(found, 0, 1)
        if not variances[0].any():
            return 1.0
        return float(np.average(uncertainty.inflation(means, variances), weights=variances[0]))
