"""Spaces, shapes, balls, distances, neighbours and the overlay."""

from ._balls import Balls, native_balls, trusted_balls
from ._crs import choose_space, length_unit, same_crs
from ._distances import directed_hausdorff, distance, pairwise, require_metric
from ._enclose import balls, enclose
from ._mistakes import require_aligned, require_plausible
from ._neighbors import NeighborIndex
from ._overlay import CoverageWarning, Side, overlay, report
from ._reading import read, read_pair, read_together
from ._shapes import Paths, Shapes
from ._spaces import (
    Euclidean,
    Manhattan,
    Space,
    Sphere,
    Torus,
    lon_lat,
    native_space,
    unit_vectors,
)

__all__ = [
    "Balls",
    "CoverageWarning",
    "Euclidean",
    "Manhattan",
    "NeighborIndex",
    "Paths",
    "Shapes",
    "Side",
    "Space",
    "Sphere",
    "Torus",
    "balls",
    "choose_space",
    "directed_hausdorff",
    "distance",
    "enclose",
    "length_unit",
    "lon_lat",
    "native_balls",
    "native_space",
    "overlay",
    "pairwise",
    "read",
    "read_pair",
    "read_together",
    "report",
    "require_aligned",
    "require_metric",
    "require_plausible",
    "same_crs",
    "trusted_balls",
    "unit_vectors",
]
