"""A fine map that is held whole."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Protocol

import geopandas as gpd
import numpy as np
import pandas as pd

from .._base import Indices, Job
from ..geometry import Shapes
from ._cutting import cut
from ._estimates import Options, estimates
from ._pieces import Pieces
from ._report import Outcome, Rows, Tally
from ._units import Units


class Target(Protocol):
    """A fine map, cut by the zones."""

    @property
    def work(self) -> int:
        """The progress that one response makes."""

    @property
    def missing(self) -> Rows:
        """The units that lack a geometry or a value."""

    def downscaled(self, zones: pd.Series, options: Options, job: Job) -> tuple[Any, Outcome]:
        """The result as the user gets it, but for its ``attrs``."""


@dataclass(frozen=True, eq=False)
class Table:
    """A :class:`Target` with a row for each unit."""

    fine: pd.DataFrame
    units: Units
    pieces: Pieces

    @property
    def work(self) -> int:
        return 2 * len(self.pieces.zones)

    @property
    def missing(self) -> Rows:
        return Rows.of(~self.units.is_present, self.fine.index)

    def downscaled(self, zones: pd.Series, options: Options, job: Job) -> tuple[Any, Outcome]:
        surface, values = estimates(self.pieces, zones, self.units, options, job)
        found = pd.DataFrame(values.T, self.fine.index, options.labels)
        if isinstance(self.fine, gpd.GeoDataFrame):
            found = gpd.GeoDataFrame(found, geometry=self.fine.geometry.array.copy())
        kinds = Tally.flags(surface.problem.shares, self.units.is_present, values[0])
        tally = Tally(*(Rows.of(flags, self.fine.index) for flags in kinds))
        return found, Outcome(surface, self.units.design, tally)


def cut_table(
    coarse: Shapes, valued: Indices, fine: Shapes, units: Units, gaps_are_empty: bool, job: Job
) -> Pieces:
    """The overlay of the ``valued`` zones, with the rows numbered as in the whole maps."""
    # A unit that lacks a value is a gap like any other.
    rows = np.flatnonzero(units.is_present if gaps_are_empty else ~fine.missing)
    pieces = cut(coarse[valued], fine[rows], gaps_are_empty, job)
    owners = np.append(valued, -1)[pieces.zones], np.append(rows, -1)[pieces.units]
    return replace(pieces, zones=owners[0], units=owners[1])
