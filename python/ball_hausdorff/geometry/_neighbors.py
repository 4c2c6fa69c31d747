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
    running,
)
from ._enclose import enclose
from ._reading import read, read_together
from ._shapes import Shapes, warn_of_missing
from ._spaces import Space
from ._trees import present, tree_of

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
        weight = positive("radius_weight", radius_weight, or_zero=True)
        sets = read(x, space)
        self._template = enclose(sets[:0])
        self._size = len(sets)
        self._workers = workers
        self._progress = progress
        self._present = np.flatnonzero(~sets.missing)
        self._tree = tree_of(present(sets), metric, weight, workers)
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
        _, distances, indices = self._search(sets, k, np.inf)
        distances = distances.reshape(-1, k)
        indices = indices.reshape(-1, k)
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
        radii = one_size_each("distance r", r, len(sets), sets.index)
        counts, distances, indices = self._search(sets, None, radii)
        warn_of_missing([sets], "those rows have no neighbours")
        ends = [0, *np.cumsum(counts).tolist()]
        return (
            [distances[start:stop] for start, stop in pairwise(ends)],
            [indices[start:stop] for start, stop in pairwise(ends)],
        )

    def graph(self, k: int | None = None, radius: float | None = None) -> csr_matrix:
        """Sparse distances from each indexed row to its neighbours, without the diagonal.

        Each row is stored nearest first, as scikit-learn's ``metric="precomputed"``
        wants. Two rows that coincide are joined by a stored zero. These are not spatial
        weights, since the farthest neighbour has the largest entry.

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
        if k is None:
            counts, distances, columns = self._search(self._tree.sets, None, reach)
        elif count("k", k) < (most := len(self._present)):
            counts, distances, columns = self._search(self._tree.sets, k + 1, np.inf)
        else:
            raise ValueError(f"k is {k}, but the index has only {most} rows; ask for fewer")
        rows = np.repeat(self._present, counts)
        kept = rows != columns
        if k is not None:
            # Earlier twins can crowd a row out of its own list.
            kept[k :: k + 1] &= ~kept.reshape(-1, k + 1).all(axis=1)
            kept &= distances <= reach
        starts = np.append(0, np.cumsum(np.bincount(rows[kept], minlength=len(self))))
        return csr_matrix((distances[kept], columns[kept], starts), shape=(len(self), len(self)))

    def _search(
        self, sets: Shapes, k: int | None, radii: ArrayLike
    ) -> tuple[Indices, Floats, Indices]:
        """How many neighbours each set has, then their distances and positions, end to end."""
        is_present = ~sets.missing
        counts = np.zeros(len(sets), np.intp)
        reach = np.broadcast_to(radii, len(sets))[is_present]
        with running("neighbours", len(reach), self._workers, self._progress) as job:
            counts[is_present], distances, rows = self._tree.search(present(sets), k, reach, job)
        return counts, distances, rows if len(self._present) == len(self) else self._present[rows]

    def _read(self, y: Spatial) -> Shapes:
        return read_together({"the index": self._template, "y": y})[1]
