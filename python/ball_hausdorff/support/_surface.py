"""The fitted field on the pieces: its level, the variance of sums of it, and draws."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._base import Flags, Floats, Indices, Job
from ..covariance import SHAPE, Kernel, Parts, Sites, lifted
from ..solvers import Case, Draw, choose_neighbors, field_draws
from ._field import Field, Problem
from ._pieces import totals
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
        problem, field, shares = self.problem, self.field, self.problem.shares
        levels = shares.regressors @ self._draw.coefficients[: shares.regressors.shape[1]]
        if field.sizes is not None:
            levels += field.power.mean * field.sizes
        if self._sill and self.wanted.any():
            case, found = self._case, 0 * levels
            found[self.wanted] = self._at_pieces(self._fitted, case, self.job)[0][:, 0]
            self._require_fit(found, case.columns[:, 0], case.noise)
            levels += found
        else:
            self.job.advance(int(self.wanted.sum()))
        return problem.matched(levels)

    def variances(self, slopes: Floats) -> Floats:
        """Of each unit's sum of its pieces' levels times ``slopes``, given the zones' means."""
        shares, power = self.problem.shares, self.field.power
        found = np.zeros(shares.unit_count)
        if self._sill and slopes.any():
            units, sums, targets = self._targets(slopes)
            each = self._moments(self._exact, self._draw, targets, self.job)[1]
            each *= self._inflation(targets)
            found += totals(units, sums**2 * each, len(found))
        else:
            self.job.advance(int(np.count_nonzero(slopes)))
        return found + power.variance * shares.by_unit(slopes * self._size_gaps) ** 2

    def at(self, balls: Parts, regressors: Floats, beside: Indices) -> tuple[Floats, Floats]:
        """The unmatched levels and the variances of more balls, each in the zone of a piece."""
        levels = regressors @ self._draw.coefficients
        if not (self._sill and self.wanted.any() and len(balls)):
            return levels, 0 * levels
        sites, job = (
            sites_of(balls, self.problem.shares.pieces.space, self.kernel),
            self.job.silent(),
        )
        homes = self._homes(self._fitted, beside)
        kriged = self._fitted.krige(self._case, sites, self._fitted.numbers[homes], homes, job)
        targets = _Targets(sites, regressors, self._exact.numbers[homes], homes)
        variances = self._moments(self._exact, self._draw, targets, job)[1]
        return levels + kriged.columns[:, 0], self._usual_inflation * variances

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
            kriged, left = self._at_pieces(
                self._exact, Case(covariance, 0 * seen[:, 0], seen), self.job.silent()
            )
            inflation = self._usual_inflation
            errors[self.wanted] += np.sqrt(inflation) * (world[self.wanted] - kriged)
            variances[self.wanted] += inflation * left
        return problem.bounds.centred(self.levels, variances)[:, None] + errors

    @property
    def _draw(self) -> Draw:
        return self.field.solution.draw

    @cached_property
    def _sill(self) -> float:
        """The variance of the field at a point."""
        covariance = self._draw.covariance
        return float(sum(covariance.loadings(term)[0] ** 2 for term in covariance.terms))

    @cached_property
    def _case(self) -> Case:
        """The zones' residuals, and their noise."""
        readings, is_read = self.field.solution.readings, self.field.is_read[self.problem.is_zone]
        noise, residuals = np.full(len(is_read), _IGNORED * self._sill), np.zeros(len(is_read))
        noise[is_read] = 0 if readings.errors is None else readings.errors
        residuals[is_read] = readings.values - readings.regressors @ self._draw.coefficients
        return Case(self._draw.covariance, noise, residuals[:, None])

    @cached_property
    def _usual_inflation(self) -> float:
        in_units = self.problem.shares.pieces.units >= 0
        return self._inflation(self._targets(1.0 * self.wanted * in_units)[2])

    @cached_property
    def _merger(self) -> Merger:
        return Merger(self.problem.shares, self.problem.is_zone, _PARTS, self.job)

    def _patches(self, weights: Floats) -> Patches:
        space = self.problem.shares.pieces.space
        return Patches(sites_of(self._merger.parts(weights), space, self.kernel))

    @cached_property
    def _weights(self) -> Floats:
        return self.problem.weights(self.levels)

    @cached_property
    def _fitted(self) -> Patches:
        """The zones, linearised about the trend."""
        return self._patches(self.field.weights)

    @cached_property
    def _exact(self) -> Patches:
        """The zones, linearised about the final levels."""
        is_linear = self.problem.bounds.scale == "linear"
        return self._fitted if is_linear else self._patches(self._weights)

    @cached_property
    def _size_gaps(self) -> Floats:
        """Each piece's log size less its zone's."""
        shares, sizes = self.problem.shares, self.field.sizes
        if sizes is None:
            return np.zeros(len(shares.masses))
        return sizes - shares.at_pieces(shares.by_zone(self._weights * sizes))

    def _homes(self, patches: Patches, rows: Indices) -> Indices:
        """The model's row for the zone of each of some pieces, or else for the nearest zone."""
        pieces, is_zone = self.problem.shares.pieces, self.problem.is_zone
        homes = np.append(np.where(is_zone, np.cumsum(is_zone) - 1, -1), -1)[pieces.zones[rows]]
        outside = lifted(pieces.centers[rows[homes < 0]], pieces.space)
        homes[homes < 0] = patches.tree.query(outside)[1]
        return homes

    def _at_pieces(self, patches: Patches, case: Case, job: Job) -> tuple[Floats, Floats]:
        pieces, rows = self.problem.shares.pieces, np.flatnonzero(self.wanted)
        homes, balls = self._homes(patches, rows), Parts(pieces.centers[rows], pieces.radii[rows])
        targets = sites_of(balls, pieces.space, self.kernel)
        return patches.krige(case, targets, patches.numbers[homes], homes, job)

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

    def _targets(self, slopes: Floats) -> tuple[Indices, Floats, _Targets]:
        """Rows for the units' weighted means, after the unit and the sum of slopes of each."""
        shares, pieces, patches = self.problem.shares, self.problem.shares.pieces, self._exact
        rows = np.flatnonzero(slopes > 0)
        units, homes = pieces.units[rows], self._homes(patches, rows)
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
        sites = sites_of(parts, pieces.space, self.kernel)
        targets = _Targets(sites, regressors, where[is_new], homes)
        return units[is_new], totals(owners, slopes[rows], len(sites)), targets

    @cached_property
    def _columns(self) -> Floats:
        """The zones' regressors, and last their levels."""
        columns = np.column_stack([self.problem.shares.regressors, self.levels])
        return self.problem.averages(self._weights, columns)[self.problem.is_zone]

    def _moments(
        self, zones: Patches, draw: Draw, targets: _Targets, job: Job
    ) -> tuple[Floats, Floats]:
        """Universal kriging, given the zones' levels exactly."""
        sites, regressors, patches, homes = targets
        case = Case(draw.covariance, np.zeros(len(self._columns)), self._columns)
        columns, left = zones.krige(case, sites, patches, homes, job)
        unexplained, own = regressors - columns[:, :-1], slice(regressors.shape[1])
        mean = columns[:, -1] + unexplained @ draw.coefficients[own]
        return mean, left + ((unexplained @ draw.factor[own]) ** 2).sum(axis=1)

    def _inflation(self, targets: _Targets) -> float:
        """The factor on variances for the doubt about the parameters.

        It is mostly about the variation within zones, so a sample from one patch serves all,
        with one ball for each zone.
        """
        if (doubt := self.field.solution.doubt) is None:
            return 1.0
        sites, regressors, patches, homes = targets
        is_kept = patches == np.bincount(patches).argmax()
        is_kept &= np.cumsum(is_kept) % (is_kept.sum() // _SAMPLE + 1) == 0
        rows, homes = np.flatnonzero(is_kept), homes[is_kept.repeat(sites.parts(SHAPE).counts)]
        zones = Patches(sites_of(self._exact.sites.balls, sites.space, self.kernel))
        sample = _Targets(
            sites[rows], regressors[rows], zones.numbers[homes[:1]].repeat(len(rows)), homes
        )
        found = [self._moments(zones, draw, sample, self.job.silent()) for draw in doubt.draws]
        means, variances = np.swapaxes(found, 0, 1)
        if not variances[0].any():
            return 1.0
        return float(np.average(doubt.inflation(means, variances), weights=variances[0]))
