"""Simple kriging, from one neighbourhood of all the sites or from overlapping tiles."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse

from .. import _core
from .._base import Indices, Job
from ..covariance import SHAPE, Covariance, Sites
from ._dense import require_dense
from ._solver import Kriged, KrigingSystem
from ._tiling import Tiling

#: Up to this many times a tile's neighbours, all the sites are one tile. With times or several
#: sources a tile takes more neighbours and does less with them, so the second applies.
_WHOLE, _WHOLE_MIXED = 4, 6
#: Parts of wide targets whose weights are held at once. Each takes up to a few kilobytes.
_WIDE_PARTS = 2**15


class Kriging:
    """Kriging from ``sites``, with ``size`` neighbours a tile, the nearest under ``covariance``.

    It is exact without a ``size``, or with few sites. No result depends on the other targets.
    """

    def __init__(self, sites: Sites, covariance: Covariance, size: int | None, job: Job) -> None:
        self.sites = sites
        self.tiling = None
        self._locks: dict[int, threading.Lock] = {}
        is_mixed = sites.times is not None or np.ptp(sites.sources) > 0
        if size is not None and len(sites) > size * (_WHOLE_MIXED if is_mixed else _WHOLE):
            self.tiling = Tiling(sites, covariance, size, job.silent())

    def krige(self, systems: Sequence[KrigingSystem], targets: Sites, job: Job) -> list[Kriged]:
        """The prediction of the ``targets`` under each of the ``systems``."""
        job = job.silent()
        if self.tiling is None:
            return [self._whole(system, None, targets, job) for system in systems]
        is_wide = self.tiling.is_wide(targets, job)
        if not is_wide.any():
            tiles = self.tiling.tiles(targets, job)
            return [self._whole(system, tiles, targets, job) for system in systems]
        found = [
            Kriged(np.empty((len(targets), system.columns.shape[1])), np.empty(len(targets)))
            for system in systems
        ]
        rows = np.flatnonzero(~is_wide)
        for kriged, own in zip(found, self.krige(systems, targets[rows], job), strict=True):
            kriged.columns[rows], kriged.variances[rows] = own
        wide = np.flatnonzero(is_wide)
        for run in runs(targets.parts(SHAPE).counts[wide], _WIDE_PARTS):
            rows = wide[run]
            for kriged, system in zip(found, systems, strict=True):
                own = self._in_pieces(system, targets[rows], job)
                kriged.columns[rows], kriged.variances[rows] = own
        return found

    def used(self, targets: Sites, job: Job) -> Indices:
        """The sites that the predictions of the ``targets`` depend on."""
        if self.tiling is None:
            return np.arange(len(self.sites))
        is_wide = self.tiling.is_wide(targets, job)
        pieces = self._pieces(targets[np.flatnonzero(is_wide)], job)[0]
        groups = targets[np.flatnonzero(~is_wide)], pieces
        return np.union1d(*(self.tiling.tiles(group, job).members() for group in groups))

    def _whole(
        self, system: KrigingSystem, tiles: _core.Tiles | None, targets: Sites, job: Job
    ) -> Kriged:
        """Predicts each target in one piece, from ``tiles`` or else from all the sites."""
        field, unknown, neighborhood = self._fields(system, targets, job)
        source = tiles or neighborhood
        assert source is not None
        columns, variances = source.krige(field, system.columns, unknown, job)
        columns = columns.reshape(system.columns.shape[1], len(targets))
        return Kriged(columns.T, np.maximum(variances, 0, out=variances))

    def _in_pieces(self, system: KrigingSystem, targets: Sites, job: Job) -> Kriged:
        """Predicts each target as the mean of its pieces."""
        assert self.tiling is not None
        pieces, means = self._pieces(targets, job)
        field, unknown, _ = self._fields(system, pieces, job)
        values, (rows, sites) = self.tiling.tiles(pieces, job).weights(field, unknown, job)
        owners = np.repeat(np.arange(len(targets)), np.diff(means.indptr))
        entries = values * means.data[rows], (owners[rows], sites)
        weights = sparse.csr_array(entries, (len(targets), len(self.sites)))
        # The pieces' errors are correlated, so the variance comes from its definition.
        used = np.flatnonzero(np.bincount(sites))
        variances = system.covariance.error_variances(
            targets, self.sites[used], weights[:, used], job
        )
        variances += weights.power(2) @ system.noise
        return Kriged(weights @ system.columns, np.maximum(variances, 0))

    def _pieces(self, targets: Sites, job: Job) -> tuple[Sites, sparse.csr_array]:
        """As :meth:`Sites.split`, with the parts in one tile kept together."""
        assert self.tiling is not None
        return targets.split(self.tiling.homes(targets.split()[0], job))

    def _fields(
        self, system: KrigingSystem, targets: Sites, job: Job
    ) -> tuple[_core.Field, _core.Field, _core.Neighborhood | None]:
        """The sites and the targets for the core, and without tiles the sites factorised."""
        sides = [self.sites, targets]
        # Among points or instants alone, an averaged kernel takes its exact form.
        form = all(side.is_points for side in sides), any(side.has_periods for side in sides)
        # Threads share one factorisation. A forked child takes a lock of its own, as it could
        # inherit its parent's held.
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if form not in system.kept:
                field = system.covariance.field(self.sites, system.noise, sides)
                neighborhood = None
                if self.tiling is None:
                    require_dense(len(self.sites), 1)
                    neighborhood = _core.Neighborhood(field, job)
                system.kept[form] = field, neighborhood
        field, neighborhood = system.kept[form]
        return field, system.covariance.field(targets, np.zeros(len(targets)), sides), neighborhood


def runs(counts: Indices, size: int) -> Iterator[slice]:
    """Cuts rows with these ``counts`` into runs whose totals are about ``size``."""
    ends = np.cumsum(counts)
    starts = np.unique(np.searchsorted(ends, np.arange(0, ends[-1:].sum(), size), "right"))
    return (slice(start, stop) for start, stop in pairwise([*starts, len(counts)]))
