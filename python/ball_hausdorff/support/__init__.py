"""Change of support between two maps of areas."""

from ._cutting import cut
from ._downscale import downscale
from ._estimates import Estimates, Options, Sums, Units, estimates
from ._pieces import Pieces, Shares
from ._rows import bisected

__all__ = [
    "Estimates",
    "Options",
    "Pieces",
    "Shares",
    "Sums",
    "Units",
    "bisected",
    "cut",
    "downscale",
    "estimates",
]
