"""Targets of a fit with ``weights=``, where no finer map comes with them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd
import shapely

from .._base import Indices, describe_rows, warn
from ..geometry import CoverageWarning
from ._fitted import Fitted
from ._rows import Rows


def as_fitted(fitted: Fitted, rows: Rows, has_sizes: bool, index: pd.Index | None) -> Rows:
    """Gives each target that has an observed geometry the weights that it was fitted with.

    Unless the targets have their own sizes, such a one takes its total weight too. A warning names
    the others that are large enough for weights to matter.
    """
    observed = fitted.training.rows
    twins = _twins(fitted, rows)
    is_large = (twins < 0) & (rows.balls.radii > np.median(observed.balls.radii) / 2)
    if observed.balls.radii.any() and is_large.any():
        warn(
            f"the fit has weights={fitted.model.weights!r} but does not know them at "
            f"{describe_rows(rows.positions[is_large], index)}, so those targets are averaged by "
            "area; pass fine= to weight them",
            CoverageWarning,
        )
    if fitted.model.is_sized_by_weights and not has_sizes:
        rows = replace(rows, sizes=np.where(twins < 0, rows.sizes, observed.sizes[twins]))
    return replace(rows, twins=twins)


def _twins(fitted: Fitted, rows: Rows) -> Indices:
    """For each target, the observed row with its geometry that is nearest in time, or -1."""
    observed, twins = fitted.training.rows, np.full(len(rows), -1)
    if observed.parts is None or fitted.frame is None or rows.shapes is None:
        return twins
    # Most maps have no target that is even as large as an observed row.
    some = np.flatnonzero(rows.balls.radii >= 0.99 * observed.balls.radii.min())

    def keyed(own: Rows, geometries: np.ndarray, numbers: Indices) -> pd.DataFrame:
        outlines = pd.Series(shapely.to_wkb(shapely.normalize(geometries)), dtype=object)
        times = 0.0 if own.times is None else own.times[numbers, 0]
        return pd.DataFrame({"outline": outlines, "time": times, "row": numbers}).sort_values(
            "time"
        )

    targets = keyed(rows, rows.shapes[some].geometries(), some)
    outlines = fitted.frame.to_numpy()[observed.positions]
    known = keyed(observed, outlines, np.arange(len(observed)))
    pairs = pd.merge_asof(targets, known, on="time", by="outline", direction="nearest")
    twins[pairs["row_x"]] = pairs["row_y"].fillna(-1)
    return twins
