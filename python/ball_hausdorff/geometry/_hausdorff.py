"""Prepares inputs for the Hausdorff distance."""

from collections.abc import Sequence

import numpy as np

from .. import _core
from .._base import require_memory, running
from ._forms import Kind
from ._shapes import Paths, Shapes
from ._spaces import Euclidean, Sphere, native_space

#: The most that a vertex takes while it is indexed: two nodes and an edge on the sphere.
_BYTES_PER_VERTEX = 248


def figures(
    inputs: Sequence[Shapes], filled: bool, workers: int | None, progress: bool | None
) -> list[_core.Figures]:
    """Each of ``inputs``, indexed to be measured against the others."""
    flat = [x.paths("the Hausdorff distance") for x in inputs]
    space, dimension = inputs[0].space, inputs[0].dimension
    native = native_space(space, dimension)
    vertices = sum(len(found.coordinates) for found in flat)
    require_memory(
        vertices * _BYTES_PER_VERTEX,
        f"an index of {vertices:,} vertices",
        "simplify the geometries, or pass fewer at a time",
    )
    largest = max(np.abs(found.coordinates).max(initial=0.0) for found in flat)
    has_edges = isinstance(space, Euclidean | Sphere) and dimension == 2
    indexed = []
    with running("indexing", sum(map(len, inputs)), workers, progress) as job:
        for x, found in zip(inputs, flat, strict=True):
            if not has_edges:
                _require_finite_sets(x, found)
            with x.naming_rows():
                indexed.append(_core.Figures(native, found, filled, largest, job))
    return indexed


def _require_finite_sets(x: Shapes, found: Paths) -> None:
    ends = np.cumsum(found.lengths)[found.kinds != Kind.POINTS]
    if len(rows := np.unique(np.searchsorted(found.offsets, ends) - 1)):
        raise ValueError(
            f"{x.noun} at {x.describe(rows)} has edges, but in {x.space} the "
            "Hausdorff distance is only between sets of points; pass "
            "shapely.extract_unique_points(geometries), or leave out space="
        )
