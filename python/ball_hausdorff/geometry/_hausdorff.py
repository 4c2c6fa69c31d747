"""Prepares inputs for the Hausdorff distance."""

from collections.abc import Sequence

import numpy as np
import shapely

from .. import _core
from .._base import describe_rows, naming_rows, require_memory, running
from ._balls import Balls
from ._input import Input, PointSets
from ._shapes import Kind, Shapes, shapes
from ._spaces import Euclidean, Sphere

#: The most that a vertex takes while it is indexed: two nodes and an edge on the sphere.
_BYTES_PER_VERTEX = 248


def is_points(x: Input) -> bool:
    """Whether each row is one point, so that the Hausdorff distance is bh."""
    if isinstance(x.data, PointSets):
        return bool((np.diff(x.data.offsets) == 1).all())
    return not isinstance(x.data, Balls) and bool((shapely.get_num_coordinates(x.data) == 1).all())


def figures(
    inputs: Sequence[Input], filled: bool, workers: int | None, progress: bool | None
) -> list[_core.Figures]:
    """Each of ``inputs``, indexed to be measured against the others."""
    flat = [shapes(x, "the Hausdorff distance") for x in inputs]
    space, dimension = inputs[0].space, inputs[0].dimension
    native = space._native(dimension)
    vertices = sum(len(found.coordinates) for found in flat)
    require_memory(
        vertices * _BYTES_PER_VERTEX,
        f"an index of {vertices:,} vertices",
        "simplify the geometries, or pass fewer at a time",
    )
    largest = max(np.abs(found.coordinates).max(initial=0.0) for found in flat)
    indexed = []
    with running("indexing", sum(map(len, inputs)), workers, progress) as job:
        for x, found in zip(inputs, flat, strict=True):
            with naming_rows(x.noun, x.index):
                if isinstance(space, Sphere):
                    indexed.append(
                        _core.Figures.spherical(native, found, filled, space.radius, job)
                    )
                elif isinstance(space, Euclidean) and dimension == 2:
                    indexed.append(_core.Figures.planar(native, found, filled, largest, job))
                else:
                    _require_finite_sets(x, found)
                    indexed.append(_core.Figures.finite(native, found, job))
    return indexed


def _require_finite_sets(x: Input, found: Shapes) -> None:
    ends = np.cumsum(found.lengths)[found.kinds != Kind.POINTS]
    if len(rows := np.unique(np.searchsorted(found.offsets, ends) - 1)):
        raise ValueError(
            f"{x.noun} at {describe_rows(rows, x.index)} has edges, but in {x.space} the "
            "Hausdorff distance is only between sets of points; pass "
            "shapely.extract_unique_points(geometries), or leave out space="
        )
