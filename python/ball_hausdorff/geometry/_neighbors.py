"""Exact neighbours under bh or the Hausdorff distance, without the matrix."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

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
from ._enclose import enclose
from ._reading import read, read_together
from ._shapes import Shapes, warn_of_missing
from ._spaces import Space
from ._trees import BallTree, ShapeTree

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


class NeighborIndex:
    """A tree for exact nearest-neighbour and radius queries.

    Distances equal those of :func:`pairwise`. Indices are positions in ``x``,
    nearest first, and ties go to the earlier position.

    Parameters
    ----------
    x : GeoDataFrame, GeoSeries, geometries, array or Balls
    metric : {"bh", "hausdorff"}
        "hausdorff" needs shapes rather than ``Balls``. It suits matching two versions of a map.
    radius_weight : float
        For bh, search under ``d + radius_weight·|ΔR|``, as a kernel with that weight measures.
    space, workers, progress
        As in :func:`pairwise`. The last two apply to each query.

    Warns
    -----
    MissingWarning
        For null, empty or masked rows. They keep their positions, but have no
        neighbours and are nobody's.
    """

    def __init__(
        self,
        x: Spatial,
        metric: str = "bh",
        *,
        radius_weight: float = 1.0,
        space: Space | None = None,
        workers: int | None = None,
        progress: bool | None = None,
    ) -> None:
        if metric not in ("bh", "hausdorff"):
            raise ValueError(f"metric must be 'bh' or 'hausdorff', not {metric!r}")
        weight = positive("radius_weight", radius_weight, or_zero=True)
        if metric != "bh" and weight != 1:
            raise ValueError("radius_weight belongs to bh; leave it out, or leave out metric=")
        sets = read(x, space)
        self._template = enclose(sets[:0])
        self._size = len(sets)
        self._workers = workers
        self._progress = progress
        self._present = np.flatnonzero(~sets.missing)
        self._tree: BallTree | ShapeTree = (
            BallTree(_present(sets), weight, workers)
            if metric == "bh"
            else ShapeTree(_present(sets), workers)
        )
        warn_of_missing([sets], "those rows are nobody's neighbours")

    def __len__(self) -> int:
        return self._size

    def query(self, y: Spatial, k: int = 1) -> tuple[Floats, Indices]:
        """The distances and indices of each set's ``k`` nearest, both of shape (len(y), k).

        A missing row of ``y`` gets NaN and, as in SciPy, the index ``len(self)``.
        """
        if count("k", k) > (most := len(self._present)):
            raise ValueError(f"k is {k}, but the index has only {most} rows; ask for fewer")
        sets = self._read(y)
        distances, indices = self._nearest(_present(sets), k)
        if (missing := sets.missing).any():
            at = np.flatnonzero(missing) - np.arange(missing.sum())
            distances = np.insert(distances, at, np.nan, axis=0)
            indices = np.insert(indices, at, len(self), axis=0)
        warn_of_missing([sets], "those distances are NaN")
        return distances, indices

    def query_radius(self, y: Spatial, r: ArrayLike) -> tuple[list[Floats], list[Indices]]:
        """For each set, an array of the distances of at most ``r``, and one of their indices.

        ``r`` is one distance, or one for each set. A missing row of ``y`` gets empty arrays.
        """
        sets = self._read(y)
        missing = sets.missing
        counts = np.zeros(len(sets), np.intp)
        radii = one_size_each("distance r", r, len(sets), sets.index)[~missing]
        counts[~missing], distances, indices = self._within(_present(sets), radii)
        warn_of_missing([sets], "those rows have no neighbours")
        ends = [0, *np.cumsum(counts).tolist()]
        return (
            [distances[start:stop] for start, stop in pairwise(ends)],
            [indices[start:stop] for start, stop in pairwise(ends)],
        )

    def graph(self, k: int | None = None, radius: float | None = None) -> csr_matrix:
        """Sparse distances from each indexed row to its neighbours, without the diagonal.

        Each row is stored nearest first, as scikit-learn's ``metric="precomputed"``
        wants. Two rows that coincide are joined by a stored zero.

        Parameters
        ----------
        k : int, optional
            Keep each row's ``k`` nearest others. That graph is not symmetric.
        radius : float, optional
            Keep the others within this distance; with ``k``, only the nearest of them.
        """
        from scipy.sparse import csr_matrix

        if k is None and radius is None:
            raise TypeError("say which rows are neighbours with k=, radius= or both")
        reach = np.inf if radius is None else positive("radius", radius, or_zero=True)
        n = len(self._present)
        if k is None:
            counts, distances, columns = self._within(self._tree.sets, np.full(n, reach))
            rows = np.repeat(self._present, counts)
            kept = rows != columns
        else:
            if count("k", k) >= n:
                raise ValueError(f"k is {k}, but the index has only {n} rows; ask for fewer")
            distances, columns = self._nearest(self._tree.sets, k + 1)
            rows = np.broadcast_to(self._present[:, None], columns.shape)
            kept = rows != columns
            # Earlier twins can crowd a row out of its own list.
            kept[kept.all(axis=1), -1] = False
            kept &= distances <= reach
        starts = np.append(0, np.cumsum(np.bincount(rows[kept], minlength=len(self))))
        return csr_matrix((distances[kept], columns[kept], starts), shape=(len(self), len(self)))

    def _nearest(self, sets: Shapes, k: int) -> tuple[Floats, Indices]:
        """The ``k`` nearest of ``sets`` that are all present."""
        require_memory(16 * len(sets) * k, "the result", "query fewer rows at a time, or lower k")
        with running("neighbours", len(sets), self._workers, self._progress) as job:
            distances, found = self._tree.nearest(sets, k, job)
        return distances, self._positions(found)

    def _within(self, sets: Shapes, radii: Floats) -> tuple[Indices, Floats, Indices]:
        with running("neighbours", len(radii), self._workers, self._progress) as job:
            counts, distances, found = self._tree.within(sets, radii, job)
        return counts.astype(np.intp), distances, self._positions(found)

    def _positions(self, found: Indices) -> Indices:
        return found if len(self._present) == len(self) else self._present[found]

    def _read(self, y: Spatial) -> Shapes:
        return read_together({"the index": self._template, "y": y})[1]


def _present(sets: Shapes) -> Shapes:
    missing = sets.missing
    return sets[~missing] if missing.any() else sets
