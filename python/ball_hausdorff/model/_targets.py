"""Where to predict, checked against what was fitted."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from .._base import Flags, Spatial, describe_rows, warn, warn_missing
from ..geometry import Balls, Shapes, enclose, read_together, require_plausible
from ..tables import columns
from ._model import Model, TrainingData
from ._rows import Rows

#: An area this many times wider or narrower than any observed is another kind of support.
_UNLIKE = 2.0


def is_latent(target: str) -> bool:
    """Whether the option ``target`` asks for the true value."""
    if target not in ("observed", "latent"):
        raise ValueError(f"target must be 'observed' or 'latent', not {target!r}")
    return target == "latent"


def read_targets(
    model: Model, training: TrainingData, new: Spatial, source: Hashable | None, workers: int | None
) -> tuple[Shapes, Rows]:
    """All of ``new``, and its complete rows. Raises each error about them."""
    fitted = training.rows.balls
    # An empty table states the CRS even where that is none, which Balls would not.
    stated = {"the fitted data": gpd.GeoSeries([], crs=fitted.crs), "new": new}
    shapes = read_together(stated, fitted.space)[1]
    for name in (model.sizes, model.error, model.source if source is None else None):
        # Targets may lack these, so leaving one unread would raise no error.
        if name in shapes.arrow_columns:
            raise TypeError(
                f"the model uses the column {name!r}, but only the geometry of Arrow data is "
                "read; pass geopandas.GeoDataFrame.from_arrow(new)"
            )
    balls = enclose(shapes, workers)
    require_plausible(fitted, balls)
    rows, missing, what = target_rows(model, training, new, shapes, balls, source)
    warn_unlike(unlike_areas(training, balls, source), shapes.index)
    warn_missing(missing, shapes.index, what, "those rows get NaN")
    return shapes, rows


def target_rows(
    model: Model,
    training: TrainingData,
    new: Any,
    shapes: Shapes,
    balls: Balls,
    source: Hashable | None,
) -> tuple[Rows, Flags, str]:
    """The complete rows of a table with those ``shapes``, the others, and what those lack."""
    design = training.design
    names = getattr(new, "columns", ())
    sources = design.source_codes(new, balls.has_area, ~shapes.missing, source)
    rows = Rows(
        np.arange(len(balls)), balls, shapes, sources, design.matrix(new, sources), model.times(new)
    )
    gaps = {
        "the geometry": shapes.missing,
        "the source": (sources < 0) & ~shapes.missing,
        "a covariate": np.isnan(rows.regressors).any(axis=1),
    }
    if rows.times is not None:
        gaps["the time"] = np.isnan(rows.times[:, 0])
        if columns.is_dated(new[model.time]) not in (None, training.is_dated):
            kinds = ("numbers", "dates") if training.is_dated else ("dates", "numbers")
            raise ValueError(
                f"the time {model.time!r} holds {kinds[0]}, but the model was fitted to "
                f"{kinds[1]}; give the same kind. A spreadsheet's serial dates convert with "
                "pandas.to_datetime(days, unit='D', origin='1899-12-30')"
            )
    if model.family != "gaussian":
        is_given = model.sizes is not None and model.sizes in names
        sizes = model.exposures(new) if is_given else np.ones(len(rows))
        gaps[repr(model.sizes)] = np.isnan(sizes)
        rows = replace(rows, sizes=sizes)
    missing = np.any(list(gaps.values()), axis=0)
    if model.error is not None and model.error in names:
        rows = replace(rows, errors=model.errors(new, ~missing))
    what = " or ".join(name for name, own in gaps.items() if own.any())
    return rows[np.flatnonzero(~missing)], missing, what


def unlike_areas(training: TrainingData, balls: Balls, source: Hashable | None) -> Flags:
    """The targets that count as the source "area" by default, though of quite another size."""
    design, fitted = training.design, training.rows.balls
    if source is not None or design.source is not None or len(design.sources) == 1:
        return np.zeros(len(balls), bool)
    known = fitted.radii[fitted.has_area]
    is_unlike = (balls.radii < known.min() / _UNLIKE) | (balls.radii > known.max() * _UNLIKE)
    return np.asarray(balls.has_area & is_unlike)


def warn_unlike(is_unlike: Flags, index: pd.Index | None) -> None:
    """Names the :func:`unlike_areas`, if there are any."""
    if len(unlike := np.flatnonzero(is_unlike)):
        warn(
            f"the polygon at {describe_rows(unlike, index)} is unlike any that was "
            "observed, and is predicted as the source 'area'; source= decides the level, so "
            "pass source='point' or source='area'",
            UserWarning,
        )
