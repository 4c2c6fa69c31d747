"""Change of support between two maps of areas."""

from ._cutting import ball_sizes, flat_cut
from ._downscale import downscale
from ._estimates import Options, Sums, fitted
from ._pieces import Pieces, ratio, totals
from ._refinement import Reached, Refinement
from ._report import Outcome, Rows, Tally
from ._rows import bisected
from ._table import Table, Target
from ._units import Reader, Units

__all__ = [
    "Options",
    "Outcome",
    "Pieces",
    "Reached",
    "Reader",
    "Refinement",
    "Rows",
    "Sums",
    "Table",
    "Tally",
    "Target",
    "Units",
    "ball_sizes",
    "bisected",
    "downscale",
    "fitted",
    "flat_cut",
    "ratio",
    "totals",
]
