"""Simple kriging, from one neighbourhood of all the sites or from overlapping tiles."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from .. import _core
from .._base import Flags, Indices, Job, cached_property
from ..covariance import SHAPE, Covariance, Resolution, Sites, cut_periods
from ._dense import require_dense
from ._graph import has_lasting_field
from ._means import Extended, Means
from ._records import Records
from ._solver import Kriged, KrigingSystem
from ._tiling import Tiling

#: Up to this many times a tile's neighbours, all the sites are one tile. With times or several
#: sources a tile takes more neighbours and does less with them, so the second applies.
_WHOLE, _WHOLE_MIXED = 4, 6


class Kriging:
    """Kriging from ``sites``, with ``size`` neighbours a tile, the nearest under ``covariance``.

    It is exact without a ``size``, or with few sites. No result depends on the other targets.
    If it ``is_rough``, no target is kriged from whole records, and no period is cut.
    """

    def __init__(
        self,
        sites: Sites,
        covariance: Covariance,
        size: int | None,
        job: Job,
        is_rough: bool = False,
    ) -> None:
        self.sites = sites
        self.covariance = covariance
        self.size = size
        self.is_rough = is_rough
        self.tiling = None
        self._means = None
        self._locks: dict[int, threading.RLock] = {}
        is_averaged = any(term.kernel.is_mean for term in covariance.terms)
        times = sites.times if is_averaged and not is_rough else None
        self._resolution = Resolution(sites.balls.centers, sites.space, times)
        is_mixed = sites.times is not None or np.ptp(sites.sources) > 0
        if size is not None and len(sites) > size * (_WHOLE_MIXED if is_mixed else _WHOLE):
            if sites.times is not None and has_lasting_field(covariance):
                self._means = Means(sites)
            self.tiling = Tiling(sites, covariance, size, job.silent(), self._means)

    def krige(self, systems: Sequence[KrigingSystem], targets: Sites, job: Job) -> list[Kriged]:
        """The prediction of the ``targets`` under each of the ``systems``."""
        job = job.silent()
        if self.tiling is None:
            return [self._krige(system, None, targets, None, job) for system in systems]
        if targets.times is None and not self.tiling.is_wide(targets, job).any():
            tiles = self.tiling.tiles(targets, job)
            return [self._krige(system, tiles, targets, None, job) for system in systems]
        found = [
            Kriged(np.empty((len(targets), system.columns.shape[1])), np.empty(len(targets)))
            for system in systems
        ]
        is_recorded = self._is_recorded(targets, job)
        if len(rows := np.flatnonzero(is_recorded)) and self._records:
            for kriged, system in zip(found, systems, strict=True):
                own = self._records.krige(system, targets[rows], job)
                kriged.columns[rows], kriged.variances[rows] = own
        for rows, pieces, means in self._groups(targets, np.flatnonzero(~is_recorded), job):
            tiles = self.tiling.tiles(pieces, job)
            for kriged, system in zip(found, systems, strict=True):
                own = self._krige(system, tiles, pieces, means, job)
                kriged.columns[rows], kriged.variances[rows] = own
        return found

    def used(self, targets: Sites, job: Job) -> Indices:
        """The sites that the predictions of the ``targets`` depend on."""
        count = len(self.sites)
        if self.tiling is None:
            return np.arange(count)
        is_recorded = self._is_recorded(targets, job)
        groups = self._groups(targets, np.flatnonzero(~is_recorded), job)
        found = [own for _, some, _ in groups for own, _, _ in self.tiling.tiles(some, job).each()]
        if is_recorded.any() and self._records:
            found.append(self._records.used(targets[np.flatnonzero(is_recorded)], job))
        rows = np.unique(np.concatenate(found))
        if self._means is None:
            return rows
        is_in_mean = np.isin(self._means.numbers, rows[rows >= count] - count)
        return np.union1d(rows[rows < count], np.flatnonzero(is_in_mean))

    def periods(self, targets: Sites) -> Indices:
        """The number of times of the data that each target's period spans, or else 1."""
        return self._resolution.periods(targets)

    def cut(self, targets: Sites) -> Sites:
        """The ``targets`` with parts for each time of the data, unless they have those already."""
        parts = targets.parts(SHAPE)
        if targets.times is None or parts.times is not None:
            return targets
        finer = cut_periods(parts, targets.times, self.periods(targets))
        return targets if finer is parts else targets.with_shape(finer)

    def part_counts(self, targets: Sites, job: Job) -> Indices:
        """The number of parts in which each target is kriged."""
        parts = targets.parts(SHAPE)
        if self.tiling is None or parts.times is not None:
            return parts.counts
        return parts.counts * np.where(self._is_recorded(targets, job), 1, self.periods(targets))

    def preparing(self) -> threading.RLock:
        """The lock under which one thread prepares what all of them need.

        A forked child takes a lock of its own, as it could inherit its parent's held.
        """
        return self._locks.setdefault(os.getpid(), threading.RLock())

    @cached_property
    def _records(self) -> Records | None:
        assert self.size is not None, "only tiles leave readings out"
        if self.is_rough or self.sites.times is None:
            return None
        records = Records(self.sites, self.periods(self.sites) > 1, self.covariance, self.size)
        return records if records.is_possible else None

    def _is_recorded(self, targets: Sites, job: Job) -> Flags:
        """Whether each target is kriged from whole records."""
        if self._records is None:
            return np.zeros(len(targets), bool)
        is_worthwhile = self._records.is_quick | (self.periods(targets) > 1)
        return is_worthwhile & self._records.holds(targets, job)

    def _groups(
        self, targets: Sites, rows: Indices, job: Job
    ) -> Iterator[tuple[Indices, Sites, sparse.csr_array | None]]:
        """Among some ``rows``: the narrow targets as they are, and the wide ones in pieces.

        A piece is a target's parts in one tile. The matrix averages the pieces again.
        """
        assert self.tiling is not None
        some = self.cut(targets[rows])
        is_wide = self.tiling.is_wide(some, job)
        if len(narrow := rows[~is_wide]):
            yield narrow, targets[narrow], None
        if is_wide.any():
            wide = some[np.flatnonzero(is_wide)]
            yield rows[is_wide], *wide.split(self.tiling.homes(wide.split()[0], job))

    def _krige(
        self,
        system: KrigingSystem,
        tiles: _core.Tiles | None,
        targets: Sites,
        means: sparse.csr_array | None,
        job: Job,
    ) -> Kriged:
        """Predicts the ``targets`` or their ``means``, from ``tiles`` or else from every site."""
        sides = [self.sites, targets]
        extended, whole = self._prepared(system, sides, job)
        field, overlap, _ = extended
        data = extended.columns(system.columns)
        unknown = system.covariance.field(targets, np.zeros(len(targets)), sides)
        if tiles is None:
            assert whole is not None, "without tiles, the sites are factorised"
            columns, variances = whole.krige(field, data, unknown, job)
        elif means is None:
            columns, variances = tiles.krige(field, overlap, data, unknown, job)
        else:
            pattern = means.indptr.astype(np.uintp), means.data
            columns, variances = tiles.krige_pieces(field, overlap, data, unknown, pattern, job)
        columns = columns.reshape(system.columns.shape[1], len(variances))
        return Kriged(columns.T, np.maximum(variances, 0, out=variances))

    def _prepared(
        self, system: KrigingSystem, sides: list[Sites], job: Job
    ) -> tuple[Extended, _core.Neighborhood | None]:
        """The sites as the core takes them, and their factorisation if there are no tiles."""
        # Among points or instants alone, an averaged kernel takes its exact form.
        form = all(side.is_points for side in sides), any(side.has_periods for side in sides)
        with self.preparing():
            if form not in system.kept:
                if self._means is None:
                    extended = Extended(system.covariance.field(self.sites, system.noise, sides))
                else:
                    extended = self._means.extended(system, sides, job)
                whole = None
                if self.tiling is None:
                    require_dense(len(self.sites), 1)
                    whole = _core.Neighborhood(extended.field, job)
                system.kept[form] = extended, whole
        prepared: tuple[Extended, _core.Neighborhood | None] = system.kept[form]
        return prepared
