"""Weighted sets of pieces as rows of the model, and kriging among them a patch at a time."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from .._base import Flags, Floats, Indices, Job
from ..covariance import SHAPE, Kernel, Parts, Sites, lifted
from ..geometry import Space
from ..solvers import Kriged, Kriging, KrigingSystem, SingularError
from ._interpolation import interpolate
from ._pieces import Pieces, Shares, groups_of, ratio

#: Up to so many parts and zones, every prediction uses every zone.
_EXACT_PARTS, _EXACT_ZONES = 2500, 400
#: Otherwise the squares of a patch's numbers of parts add up to this, or it has this many zones.
#: Its solve takes in so many neighbours of each.
_PATCH_WORK, _PATCH_ZONES, _NEIGHBORS = 1600, 10, 12
#: Covariances between balls in one step.
_BATCH = 2**24


def bisected(groups: Indices, points: Floats, weights: Floats, most: float | Floats) -> Indices:
    """Numbers the points, halving each of the ``groups`` until it weighs at ``most`` that much.

    The numbers follow the order of the groups. A point alone may weigh more.
    """
    labels = np.unique(groups, return_inverse=True)[1]
    while True:
        masses = np.bincount(labels, weights)
        gaps = np.array(
            [x - ratio(np.bincount(labels, weights * x), masses)[labels] for x in points.T]
        )
        spreads = np.array([np.bincount(labels, weights * gap**2) for gap in gaps])
        # The margins keep rounding from settling a tie, such as which way to halve a square.
        axes = (spreads * 0.999 ** np.arange(len(gaps))[:, None]).argmax(axis=0)
        margins = 1e-6 * np.sqrt(ratio(spreads.max(axis=0), masses))
        is_beyond = gaps[axes[labels], np.arange(len(labels))] > margins[labels]
        halves = 2 * labels + (is_beyond & (masses[labels] > most))
        is_used = np.bincount(halves) > 0
        if is_used.sum() == len(masses):
            return labels
        labels = (np.cumsum(is_used) - 1)[halves]


def sites_of(parts: Parts, space: Space, kernel: Kernel) -> Sites:
    """Rows that are each the mean over their ``parts``, under ``kernel``.

    A kernel that cannot average over a ball sees the ball's centre.
    """
    points = Parts(parts.centers, 0 * parts.radii, parts.weights, parts.offsets)
    sets = {summand.support: points for summand in kernel.summands}
    return Sites(space, parts.merged(space), np.zeros(len(parts), np.int32), sets | {SHAPE: parts})


def gathered(centers: Floats, radii: Floats, weights: Floats, owners: Indices) -> Parts:
    """A row for each of the sorted ``owners`` whose balls have any weight."""
    kept = weights > 0
    rows = np.cumsum(np.diff(owners[kept], prepend=-1) != 0) - 1
    shares = weights[kept] / np.bincount(rows, weights[kept])[rows]
    return Parts.of(centers[kept], radii[kept], shares, np.bincount(rows))


class Merger:
    """Describes some zones by a few balls each, however many pieces they have."""

    def __init__(self, shares: Shares, is_used: Flags, parts: int, job: Job) -> None:
        """A zone with up to twice as many pieces as ``parts`` keeps them, if that is over 8."""
        self.pieces = pieces = shares.pieces
        rows = np.flatnonzero(np.append(is_used, False)[pieces.zones] & pieces.is_tile)
        zones, points = pieces.zones[rows], lifted(pieces.centers[rows], pieces.space)
        weights = (shares.in_zone + shares.normalised(pieces.areas))[rows] / 2
        is_kept = (np.bincount(zones)[zones] <= 2 * parts) & (parts > 8)
        labels = bisected(zones, points, weights, np.where(is_kept, 0, 1.4 / parts))
        order = np.argsort(labels, kind="stable")
        self.rows, self.labels = rows[order], labels[order]
        job.advance(0)

    def parts(self, weights: Floats) -> Parts:
        """A row for each zone, in which the pieces have those ``weights``."""
        pieces, rows = self.pieces, self.rows
        own = weights[rows]
        balls = gathered(pieces.centers[rows], pieces.radii[rows], own, self.labels)
        balls, masses = balls.merged(pieces.space), np.bincount(self.labels, own).astype(float)
        owners = pieces.zones[rows[np.diff(self.labels, prepend=-1) > 0]]
        return gathered(balls.centers, balls.radii, masses[masses > 0], owners[masses > 0])


class Patches:
    """Groups of neighbouring zones. All the targets in one share a dense solve."""

    def __init__(self, sites: Sites, kernel: Kernel, is_zone: Flags, is_needed: Flags) -> None:
        """``sites`` has a row for each that ``is_zone``.

        A patch takes in the neighbours of those of them that are needed, whatever the targets.
        """
        self.sites, self.kernel, self.sizes = sites, kernel, sites.parts(SHAPE).counts
        self.is_zone, self._needed = is_zone, np.flatnonzero(is_needed[is_zone])
        #: Of the zones' centres.
        self.tree = KDTree(lifted(sites.balls.centers, sites.space))
        self.is_exact = self.sizes.sum() <= _EXACT_PARTS and len(sites) <= _EXACT_ZONES
        #: The patch of each zone.
        self.numbers = np.zeros(len(sites), np.intp)
        if not self.is_exact:
            weights = np.minimum(self.sizes**2 / _PATCH_WORK, 1 / _PATCH_ZONES)
            self.numbers = bisected(self.numbers, self.tree.data, weights, 1.0)
        self._latest: dict[tuple[int, bool], tuple[Indices, Kriging, KrigingSystem]] = {}

    def homes(self, pieces: Pieces) -> Indices:
        """The row of each piece's zone, or else of the nearest."""
        homes = np.append(np.where(self.is_zone, np.cumsum(self.is_zone) - 1, -1), -1)[pieces.zones]
        homes[homes < 0] = self.tree.query(lifted(pieces.centers[homes < 0], pieces.space))[1]
        return homes

    def at(self, system: KrigingSystem, pieces: Pieces, job: Job) -> Kriged:
        """The prediction of each of the ``pieces``."""
        homes, balls = self.homes(pieces), Parts(pieces.centers, pieces.radii)
        targets = sites_of(balls, pieces.space, self.kernel)
        return self.krige(system, targets, self.numbers[homes], homes, job)

    def krige(
        self, system: KrigingSystem, targets: Sites, patches: Indices, needs: Indices, job: Job
    ) -> Kriged:
        """The prediction of each of the ``targets``, from the zones near those its patch needs.

        ``needs`` gives the zone of each of the targets' parts, which progress counts.
        """
        found = np.empty((len(targets), system.columns.shape[1] + 1))
        counts, balls = targets.parts(SHAPE).counts, targets.balls
        needed, homes = dict(groups_of(np.repeat(patches, counts))), needs[np.cumsum(counts) - 1]
        for patch, rows in groups_of(patches):
            solver, own, size = self._solver(system, patch, needs[needed[patch]], job)
            plain = rows[counts[rows] == 1]
            known = np.full((len(plain), found.shape[1]), np.nan)
            at_balls = partial(self._at_balls, solver, own, job)
            interpolate(at_balls, balls.centers[plain], balls.radii[plain], homes[plain], known)
            found[plain], is_known = known, ~np.isnan(known[:, 0])
            job.advance(int(is_known.sum()))
            rows = np.concatenate([plain[~is_known], rows[counts[rows] > 1]])
            for _, batch in groups_of(np.cumsum(counts[rows]) * size // _BATCH):
                found[rows[batch]] = _conditioned(solver, own, targets[rows[batch]], job)
                job.advance(int(counts[rows[batch]].sum()))
        return Kriged(found[:, :-1], np.maximum(found[:, -1], 0))

    def _at_balls(
        self, solver: Kriging, system: KrigingSystem, job: Job, centers: Floats, radii: Floats
    ) -> Floats:
        targets = sites_of(Parts(centers, radii), self.sites.space, self.kernel)
        return _conditioned(solver, system, targets, job)

    def _solver(
        self, system: KrigingSystem, patch: int, needs: Indices, job: Job
    ) -> tuple[Kriging, KrigingSystem, int]:
        """A patch's solver, its case with the last factor if that serves, and its balls."""
        zones = np.arange(len(self.sites))
        if not self.is_exact:
            needs = np.flatnonzero(np.bincount(needs))
            own = np.union1d(needs, self._needed)
            middles = self.tree.data[own[self.numbers[own] == patch]]
            zones = np.union1d(needs, self.tree.query(middles, min(_NEIGHBORS + 1, len(zones)))[1])
        key, size = (patch, bool(system.noise.any())), int(self.sizes[zones].sum())
        fresh = KrigingSystem(system.covariance, system.noise[zones], system.columns[zones])
        if key in self._latest:
            earlier, solver, kept = self._latest[key]
            is_same = kept.covariance is system.covariance and np.array_equal(earlier, zones)
            if is_same and (kept.noise == fresh.noise).all():
                return solver, replace(kept, columns=fresh.columns), size
        solver = Kriging(self.sites[zones], system.covariance, None, job)
        self._latest[key] = zones, solver, fresh
        return solver, fresh, size


def _conditioned(solver: Kriging, system: KrigingSystem, targets: Sites, job: Job) -> Floats:
    """The kriged columns, and last the variance."""
    try:
        return np.column_stack(solver.krige([system], targets, job)[0])
    except SingularError as error:
        error.args = ("neighbouring zones determine each other; leave out nugget=",)
        raise
