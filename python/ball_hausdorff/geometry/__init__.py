"""Spaces, shapes, balls, distances, neighbours and the overlay."""

from ._balls import Balls, native_balls, trusted_balls
from ._distances import directed_hausdorff, distance, pairwise, require_metric
from ._enclose import balls, enclose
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
    choose_space,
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
    "lon_lat",
    "native_balls",
    "native_space",
    "overlay",
    "pairwise",
    "read",
    "read_pair",
    "read_together",
    "report",
    "require_metric",
    "trusted_balls",
    "unit_vectors",
]
