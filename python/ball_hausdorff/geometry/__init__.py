"""Spaces, shapes, balls, distances, neighbours and the overlay."""

from ._balls import Balls
from ._distances import directed_hausdorff, distance, pairwise, require_metric
from ._enclose import balls, enclose
from ._input import Input, PointSets, read, read_pair, read_together
from ._neighbors import NeighborIndex
from ._overlay import CoverageWarning, Side, overlay, report
from ._shapes import Shapes, shapes
from ._spaces import Euclidean, Manhattan, Space, Sphere, Torus, choose_space, lon_lat, unit_vectors

__all__ = [
    "Balls",
    "CoverageWarning",
    "Euclidean",
    "Input",
    "Manhattan",
    "NeighborIndex",
    "PointSets",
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
    "overlay",
    "pairwise",
    "read",
    "read_pair",
    "read_together",
    "report",
    "require_metric",
    "shapes",
    "unit_vectors",
]
