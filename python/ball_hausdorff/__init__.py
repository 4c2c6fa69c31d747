"""Distances, valid covariances and data fusion over points, lines and areas."""

from ._balls import Balls
from ._distances import directed_hausdorff, distance, pairwise
from ._enclose import balls
from ._spaces import Euclidean, Manhattan, Space, Sphere, Torus

__all__ = [
    "Balls",
    "Euclidean",
    "Manhattan",
    "Space",
    "Sphere",
    "Torus",
    "balls",
    "directed_hausdorff",
    "distance",
    "pairwise",
]
