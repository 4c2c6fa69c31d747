"""Prepares inputs for the Hausdorff distance."""

from collections.abc import Sequence

import numpy as np

from .. import _core
from .._base import Job, require_memory, running
from ._forms import Kind
from ._shapes import Paths, Shapes
from ._spaces import Euclidean, Space, Sphere, native_space

#: The most that a vertex takes while it is indexed: two nodes and an edge on the sphere.
_BYTES_PER_VERTEX = 252
#: The vertices that the core adds along an edge that goes round the globe.
_PER_PARALLEL = 2880


def figures(
    inputs: Sequence[Shapes], filled: bool, workers: int | None, progress: bool | None
) -> list[_core.Figures]:
    """Each of ``inputs``, indexed to be measured against the others."""
    flat = [outlines(x) for x in inputs]
    require_room(flat, inputs[0].space)
    largest = max(map(largest_coordinate, flat))
    with running("indexing", sum(map(len, inputs)), workers, progress) as job:
        return [indexed(*both, filled, largest, job) for both in zip(inputs, flat, strict=True)]


def outlines(x: Shapes) -> Paths:
    """The paths of ``x``, if its space can measure them."""
    found = x.paths("the Hausdorff distance")
    if not (isinstance(x.space, Euclidean | Sphere) and x.dimension == 2):
        _require_finite_sets(x, found)
    return found


def largest_coordinate(paths: Paths) -> float:
    """Its size. Figures that are to meet must be indexed under one bound on that."""
    return float(max(paths.coordinates.max(initial=0.0), -paths.coordinates.min(initial=0.0)))


def require_room(flat: Sequence[Paths], space: Space) -> None:
    """Refuses paths whose index would not fit in memory."""
    vertices = sum(len(found.coordinates) for found in flat)
    if space.angular:
        vertices += _PER_PARALLEL * sum(map(_full_turns, flat))
    require_memory(
        vertices * _BYTES_PER_VERTEX,
        f"an index of {vertices:,} vertices",
        "simplify the geometries, or pass fewer at a time",
    )


def indexed(x: Shapes, paths: Paths, filled: bool, largest: float, job: Job) -> _core.Figures:
    """The index of the ``paths`` of ``x``."""
    with x.naming_rows():
        return _core.Figures(native_space(x.space, x.dimension), paths, filled, largest, job)


def _full_turns(paths: Paths) -> int:
    lon = paths.coordinates[:, 0]
    with np.errstate(invalid="ignore", over="ignore"):
        return int(np.count_nonzero(np.abs(np.abs(np.diff(lon)) - 360) < 1e-3))


def _require_finite_sets(x: Shapes, found: Paths) -> None:
    ends = np.cumsum(found.lengths)[found.kinds != Kind.POINTS]
    if len(rows := np.unique(np.searchsorted(found.offsets, ends) - 1)):
        raise ValueError(
            f"{x.noun} at {x.describe(rows)} has edges, but in {x.space} the "
            "Hausdorff distance is only between sets of points; pass "
            "shapely.extract_unique_points(geometries), or leave out space="
        )
