"""The complete rows of a table, as arrays that can be sliced."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._base import Codes, Floats, Indices
from ..covariance import Parts
from ..geometry import Balls, Shapes
from ..solvers import Pieces


@dataclass(frozen=True, eq=False)
class Rows:
    """Observations, or targets without ``values``."""

    #: Where each stands in its table.
    positions: Indices
    balls: Balls
    #: None in a fit, which needs only their parts.
    shapes: Shapes | None
    sources: Codes
    regressors: Floats
    #: The offset, the trials, or the known standard error, which is NaN where there is none.
    sizes: Floats
    #: The middle and half the length of each period.
    times: Floats | None = None
    values: Floats | None = None
    #: Which values are only limits, as :class:`Family` numbers them.
    censoring: Codes | None = None
    #: From a finer map: the parts to use in place of cutting the shapes, and what lies in them.
    parts: Parts | None = None
    pieces: Pieces | None = None
    #: For targets without a finer map: the observed row whose weights each takes, or -1.
    twins: Indices | None = None

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: Indices) -> Rows:
        if len(rows) == len(self):
            return self
        own = [getattr(self, field.name) for field in fields(self)]
        return Rows(*(None if values is None else values[rows] for values in own))  # type: ignore[arg-type]


def nearest_in_range(values: Floats, censoring: Codes | None, guesses: Floats) -> Floats:
    """The ``values``, with each guess in place of a limit that allows it."""
    return (
        values
        if censoring is None
        else np.where(censoring * (guesses - values) > 0, guesses, values)
    )


def table(
    frame: gpd.GeoSeries, positions: Indices, columns: dict[str, Floats | pd.Categorical]
) -> gpd.GeoDataFrame:
    """``columns`` at some ``positions`` of ``frame``, and blanks at the rest."""
    places = np.full(len(frame), -1)
    places[positions] = np.arange(len(positions))
    filled = {
        name: pd.api.extensions.take(v, places, allow_fill=True) for name, v in columns.items()
    }
    return gpd.GeoDataFrame(filled, geometry=frame.array, index=frame.index)


def frame_of(shapes: Shapes) -> gpd.GeoSeries:
    """A copy of the geometries, with their index and CRS."""
    return gpd.GeoSeries(shapes.geometries(), crs=shapes.crs, index=shapes.index)


def labelled(result: Any, quantity: str, above: ArrayLike | None) -> Any:
    """Records what a table or a raster holds, for a picture to name it."""
    result.attrs["quantity"] = quantity
    if isinstance(above, int | float):
        result.attrs["above"] = float(above)
    return result
