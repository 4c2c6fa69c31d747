"""Rectangles along the axes, such as a raster's cells, kept without shapely objects."""

from __future__ import annotations

import numpy as np
import pandas as pd
import shapely
from pyproj import CRS, Transformer

from .._base import Flags, Floats, Geometries, Indices
from ._balls import Balls
from ._crs import choose_space
from ._forms import Form, Kind, ShapelyForm
from ._shapes import Shapes
from ._spaces import Space

#: The columns of the bounds for each vertex of a ring, in the order of ``shapely.box``.
_RING = [2, 1, 2, 3, 0, 3, 0, 1, 2, 1]


class BoxesForm(Form):
    """A row of west, south, east and north for each."""

    dimension = 2

    def __init__(self, bounds: Floats) -> None:
        super().__init__(np.full(len(bounds), len(_RING) // 2))
        self.bounds = bounds

    def take(self, rows: slice | Indices) -> Form:
        return BoxesForm(self.bounds[rows])

    def coordinates(self) -> Floats:
        return self.bounds.take(_RING, axis=1).reshape(-1, 2)

    def discs(self) -> tuple[Floats, Floats]:
        """The centres and radii of their discs in the plane, by the core's own arithmetic.

        A cell then coincides, to the last bit, with the same cell as a polygon.
        """
        centers = np.empty((len(self.bounds), 2))
        squares = np.zeros(len(self.bounds))
        for axis in range(2):
            low, high = self.bounds[:, axis], self.bounds[:, 2 + axis]
            middle = (low + high) / 2
            below, above = low - middle, high - middle
            rest = (below + above) / 2
            centers[:, axis] = middle + rest
            squares += np.maximum(rest - below, above - rest) ** 2
        return centers, np.sqrt(squares)

    def geometries(self) -> Geometries:
        found: Geometries = shapely.box(*self.bounds.T)
        return found

    def paths(self) -> tuple[Indices, Indices]:
        return self.counts, np.full(len(self.counts), Kind.SHELL)

    def has_polygon(self) -> Flags:
        return np.ones(len(self.counts), bool)


def boxes(
    bounds: Floats, crs: CRS | None, space: Space | None = None, index: pd.Index | None = None
) -> Shapes:
    """The rectangles with those rows of west, south, east and north."""
    return Shapes(BoxesForm(bounds), choose_space(crs, space), crs, index, "the cell")


def reprojected_boxes(bounds: Floats, crs: CRS | None, like: Balls, index: pd.Index) -> Shapes:
    """Rectangles in ``crs``, as quadrilaterals on the map of ``like``, or missing if off it."""
    transformer = Transformer.from_crs(crs, like.crs, always_xy=True)
    rings = np.stack(transformer.transform(bounds[:, _RING[::2]], bounds[:, _RING[1::2]]), axis=-1)
    is_placed = np.isfinite(rings).all(axis=(1, 2))
    found = np.empty(len(rings), object)
    found[is_placed] = shapely.polygons(rings[is_placed])
    return Shapes(ShapelyForm(found), like.space, like.crs, index, "the cell")
