"""Distances, valid covariances and data fusion over points, lines and areas."""

from ._balls import Balls
from ._distances import distance, pairwise
from ._enclose import balls
from ._spaces import Euclidean, Space, Sphere

__all__ = [
    "Balls",
    "Euclidean",
    "Space",
    "Sphere",
    "balls",
    "distance",
    "pairwise",
]
