"""Simple kriging, from one neighbourhood of all the sites or from overlapping tiles."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from .. import _core
from .._base import Flags, Indices, Job
from ..covariance import Covariance, Sites
from ._dense import require_dense
from ._solver import Kriged, KrigingSystem
from ._tiling import Tiling

#: Up to this many times a tile's neighbours, all the sites are one tile. With times or several
#: sources a tile takes more neighbours and does less with them, so the second applies.
_WHOLE, _WHOLE_MIXED = 4, 6


class Kriging:
    """Kriging from ``sites``, with ``size`` neighbours a tile, the nearest under ``covariance``.

    It is exact without a ``size``, or with few sites. No result depends on the other targets.
    """

    def __init__(self, sites: Sites, covariance: Covariance, size: int | None, job: Job) -> None:
        self.sites = sites
        self.tiling = None
        self._locks: dict[int, threading.RLock] = {}
        is_mixed = sites.times is not None or np.ptp(sites.sources) > 0
        if size is not None and len(sites) > size * (_WHOLE_MIXED if is_mixed else _WHOLE):
            self.tiling = Tiling(sites, covariance, size, job.silent())

    def krige(self, systems: Sequence[KrigingSystem], targets: Sites, job: Job) -> list[Kriged]:
        """The prediction of the ``targets`` under each of the ``systems``."""
        job = job.silent()
        if self.tiling is None:
            return [self._krige(system, None, targets, None, job) for system in systems]
        is_wide = self.tiling.is_wide(targets, job)
        if not is_wide.any():
            tiles = self.tiling.tiles(targets, job)
            return [self._krige(system, tiles, targets, None, job) for system in systems]
        found = [
            Kriged(np.empty((len(targets), system.columns.shape[1])), np.empty(len(targets)))
            for system in systems
        ]
        for rows, pieces, means in self._groups(targets, is_wide, job):
            tiles = self.tiling.tiles(pieces, job)
            for kriged, system in zip(found, systems, strict=True):
                own = self._krige(system, tiles, pieces, means, job)
                kriged.columns[rows], kriged.variances[rows] = own
        return found

    def used(self, targets: Sites, job: Job) -> Indices:
        """The sites that the predictions of the ``targets`` depend on."""
        if self.tiling is None:
            return np.arange(len(self.sites))
        groups = self._groups(targets, self.tiling.is_wide(targets, job), job)
        members = [self.tiling.tiles(pieces, job).members() for _, pieces, _ in groups]
        return np.unique(np.concatenate(members))

    def preparing(self) -> threading.RLock:
        """The lock under which one thread prepares what all of them need.

        A forked child takes a lock of its own, as it could inherit its parent's held.
        """
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def _groups(
        self, targets: Sites, is_wide: Flags, job: Job
    ) -> Iterator[tuple[Indices, Sites, sparse.csr_array | None]]:
        """The rows of the narrow targets as they are, and those of the wide ones in pieces.

        A piece is a target's parts in one tile. The matrix averages the pieces again.
        """
        assert self.tiling is not None
        narrow = np.flatnonzero(~is_wide)
        yield narrow, targets[narrow], None
        rows = np.flatnonzero(is_wide)
        wide = targets[rows]
        yield rows, *wide.split(self.tiling.homes(wide.split()[0], job))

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
        field, whole = self._prepared(system, sides, job)
        unknown = system.covariance.field(targets, np.zeros(len(targets)), sides)
        if tiles is not None and means is not None:
            pattern = means.indptr.astype(np.uintp), means.data
            columns, variances = tiles.krige_pieces(field, system.columns, unknown, pattern, job)
        else:
            source = tiles or whole
            assert source is not None, "without tiles, the sites are factorised"
            columns, variances = source.krige(field, system.columns, unknown, job)
        columns = columns.reshape(system.columns.shape[1], len(variances))
        return Kriged(columns.T, np.maximum(variances, 0, out=variances))

    def _prepared(
        self, system: KrigingSystem, sides: Sequence[Sites], job: Job
    ) -> tuple[_core.Field, _core.Neighborhood | None]:
        """The sites as the core takes them, and their factorisation if there are no tiles."""
        # Among points or instants alone, an averaged kernel takes its exact form.
        form = all(side.is_points for side in sides), any(side.has_periods for side in sides)
        with self.preparing():
            if form not in system.kept:
                field = system.covariance.field(self.sites, system.noise, sides)
                whole = None
                if self.tiling is None:
                    require_dense(len(self.sites), 1)
                    whole = _core.Neighborhood(field, job)
                system.kept[form] = field, whole
        return system.kept[form]
