"""Exact neighbours under bh, without the matrix."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base import (
    Floats,
    Indices,
    Spatial,
    count,
    one_size_each,
    positive,
    require_memory,
    running,
)
from ._balls import native_balls
from ._enclose import enclose
from ._reading import read, read_together
from ._shapes import Shapes
from ._spaces import Space


class NeighborIndex:
    """A tree over centre and radius together, for exact queries under bh.

    Distances equal those of :func:`pairwise`. Indices are positions in ``x``,
    nearest first, and ties go to the earlier position.

    Parameters
    ----------
    x : GeoDataFrame, GeoSeries, geometries, array or Balls
    radius_weight : float
        Search under ``d + radius_weight·|ΔR|``, as a kernel with that weight measures.
    space, workers, progress
        As in :func:`pairwise`. The last two apply to each query.
    """

    def __init__(
        self,
        x: Spatial,
        *,
        radius_weight: float = 1.0,
        space: Space | None = None,
        workers: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self._weight = positive("radius_weight", radius_weight, or_zero=True)
        sets = read(x, space)
        sets.require_present()
        self._balls = enclose(sets, workers)
        self._workers, self._progress = workers, progress

    def __len__(self) -> int:
        return len(self._balls)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_tree"}

    def query(self, y: Spatial, k: int = 1) -> tuple[Floats, Indices]:
        """The distances and indices of each set's ``k`` nearest, both of shape (len(y), k)."""
        if count("k", k) > len(self):
            raise ValueError(f"k is {k}, but the index has only {len(self)} rows; ask for fewer")
        sets = self._read(y)
        require_memory(16 * len(sets) * k, "the result", "query fewer rows at a time, or lower k")
        distances, indices = np.empty((len(sets), k)), np.empty((len(sets), k), np.intp)
        with running("neighbours", len(sets), self._workers, self._progress) as job:
            self._tree.nearest(native_balls(enclose(sets, self._workers)), distances, indices, job)
        return distances, indices

    def query_radius(self, y: Spatial, r: ArrayLike) -> tuple[list[Floats], list[Indices]]:
        """For each set, an array of the distances of at most ``r``, and one of their indices.

        ``r`` is one distance, or one for each set.
        """
        sets = self._read(y)
        radii = one_size_each("distance r", r, len(sets), sets.index)
        sites = native_balls(enclose(sets, self._workers))
        with running("neighbours", 2 * len(sets), self._workers, self._progress) as job:
            ends = np.cumsum(self._tree.count_within(sites, radii, job))
            # The core holds two copies while it joins the rows.
            require_memory(32 * int(ends[-1:].sum()), "the result", "query fewer rows, or lower r")
            distances, indices = self._tree.within(sites, radii, job)
        return np.split(distances, ends)[:-1], np.split(indices, ends)[:-1]

    @cached_property
    def _tree(self) -> _core.Tree:
        with running("index", None, self._workers, False) as job:
            return _core.Tree(native_balls(self._balls), self._weight, None, job)

    def _read(self, y: Spatial) -> Shapes:
        sets = read_together({"the index": self._balls, "y": y})[1]
        sets.require_present()
        return sets
