"""What the fine map says of its units."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._base import Flags, Floats
from ..model import Design, refuse
from ..tables import columns


class Units(NamedTuple):
    """The values of each unit."""

    design: Design
    regressors: Floats
    weights: Floats | None
    #: Which are not missing.
    is_present: Flags
    #: Whether they are known to be a raster's, whose sizes say nothing.
    is_grid: bool


class Reader(NamedTuple):
    """The columns of the fine map that a call names."""

    weights: Hashable | None
    covariates: tuple[Hashable, ...]
    is_grid: bool

    def complete(self, fine: pd.DataFrame) -> tuple[Flags, Floats | None]:
        """Which rows have every value, and the weights."""
        is_complete, sizes = np.ones(len(fine), bool), None
        for name in self.covariates:
            is_complete &= ~columns.blank(columns.column(fine, name, "covariate"))
        if self.weights is not None:
            given = columns.column(fine, self.weights, "weights")
            sizes = columns.numbers(given, "weight")
            refuse(sizes < 0, given, "weight", "is negative", "blank any code for missing data")
            is_complete &= ~np.isnan(sizes)
        return is_complete, sizes

    def units(
        self, fine: pd.DataFrame, has_shape: Flags | bool = True, design: Design | None = None
    ) -> Units:
        """Of a whole map, or of a part of one whose ``design`` is known."""
        is_present, sizes = self.complete(fine)
        is_present &= has_shape
        if design is None:
            if not is_present.any():
                raise ValueError(
                    "no row of fine has a geometry and every value; check the join that made it"
                )
            if sizes is not None and not sizes[is_present].any():
                raise ValueError(
                    f"the weights {self.weights!r} are all zero; leave them out to weight by area"
                )
            is_area = np.ones(len(fine), bool)
            design = Design.learn(fine, is_area, self.covariates, present=is_present)
        regressors = design.matrix(fine, np.where(is_present, 0, -1).astype(np.int32))
        is_present &= ~np.isnan(regressors).any(axis=1)
        return Units(design, regressors, sizes, is_present, self.is_grid)
