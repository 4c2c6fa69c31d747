"""The search behind a neighbour index or a join, for each metric."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _core
from .._base import Floats, Job, cached_property, require_memory, running
from ._balls import native_balls
from ._enclose import enclose
from ._hausdorff import indexed, largest_coordinate, outlines, require_room
from ._reading import read
from ._shapes import Shapes

#: Queries whose coordinates are up to this many times the index's need no new tree.
_HEADROOM = 2.0**20


def tree_of(sets: Shapes, metric: str, weight: float, workers: int | None) -> BallTree | ShapeTree:
    """The tree that searches ``sets`` under a ``metric``. ``weight`` is that of the radii in bh."""
    if metric == "bh":
        return BallTree(sets, weight, workers)
    if metric != "hausdorff":
        raise ValueError(f"metric must be 'bh' or 'hausdorff', not {metric!r}")
    if weight != 1:
        raise ValueError("radius_weight belongs to bh; leave it out, or leave out metric=")
    return ShapeTree(sets, workers)


def present(sets: Shapes) -> Shapes:
    """The rows that are not missing, which are all that a tree takes."""
    missing = sets.missing
    return sets[~missing] if missing.any() else sets


class BallTree:
    """Under ``d + weight·|ΔR|``."""

    def __init__(self, sets: Shapes, weight: float, workers: int | None) -> None:
        self._balls = enclose(sets, workers)
        self._weight = weight
        self._workers = workers

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_native"}

    @property
    def sets(self) -> Shapes:
        """The indexed rows."""
        return read(self._balls)

    def search(self, sets: Shapes, k: int | None, radii: Floats, job: Job) -> _core.Lists:
        """Each set's ``k`` nearest rows, or else those within its radius."""
        sites = native_balls(enclose(sets, self._workers))
        if k is None:
            counts = self._native.count_within(sites, radii, job.silent())
        else:
            counts = np.full(len(sets), k, np.uintp)
        _require_room_for(16 * int(counts.sum()))
        return self._native.nearest(sites, counts, radii, job)

    @cached_property
    def _native(self) -> _core.Tree:
        with running("index", None, self._workers, False) as job:
            return _core.Tree(native_balls(self._balls), self._weight, None, job)


class ShapeTree:
    """Under the Hausdorff distance."""

    def __init__(self, sets: Shapes, workers: int | None) -> None:
        self._sets = sets
        self._paths = outlines(sets)
        self._workers = workers
        self._built: tuple[float, _core.ShapeTree] | None = None
        if len(sets):
            self._covering(0)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_built": None}

    @property
    def sets(self) -> Shapes:
        """The indexed rows."""
        return self._sets

    def search(self, sets: Shapes, k: int | None, radii: Floats, job: Job) -> _core.Lists:
        """The rows within each set's radius, or at most the ``k`` nearest of them."""
        if not len(sets) or not len(self._sets):
            return np.zeros(len(sets), np.uintp), np.empty(0), np.empty(0, np.intp)
        paths = outlines(sets)
        require_room([paths], sets.space)
        bound, tree = self._covering(largest_coordinate(paths))
        figures = indexed(sets, paths, True, bound, job.silent())
        pairs = k * len(sets) if k else int(tree.count_within(figures, radii, job.silent()).sum())
        # The core holds three copies while it joins the lists.
        _require_room_for(48 * pairs)
        return tree.nearest(figures, k or len(self._sets), radii, job)

    def _covering(self, largest: float) -> tuple[float, _core.ShapeTree]:
        """The tree, under a bound on coordinates that is at least ``largest``."""
        built = self._built
        # A coordinate that is not finite is refused when its own row is indexed.
        if built is None or built[0] < largest < np.inf:
            require_room([self._paths], self._sets.space)
            bound = min(_HEADROOM * max(largest, largest_coordinate(self._paths)), 1e308)
            with running("indexing", len(self._sets), self._workers) as job:
                figures = indexed(self._sets, self._paths, True, bound, job)
                built = self._built = bound, _core.ShapeTree(figures, job)
        return built


def _require_room_for(size: int) -> None:
    require_memory(size, "the result", "query fewer rows, or lower k or the radius")
