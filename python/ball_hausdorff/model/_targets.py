"""Where to predict, checked against what was fitted."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import geopandas as gpd
import numpy as np
import pandas as pd

from .._base import Flags, Floats, Indices, Spatial, describe_rows, warn, warn_missing
from ..covariance import lifted, spread_area
from ..geometry import Balls, Shapes, enclose, read_together, require_plausible
from ..tables import PIECE, columns, is_raster
from ._districts import as_fitted
from ._fine import Inside
from ._model import TrainingData
from ._pieces import ratio
from ._rows import Rows

if TYPE_CHECKING:
    from ._fitted import Fitted
    from ._request import Request

#: An area this many times wider or narrower than any observed is another kind of support.
_UNLIKE = 2.0
#: No map reaches so many times the radius of its data.
_ABSURD = 100


def read_targets(request: Request, new: Spatial) -> tuple[Shapes, Rows, dict[str, Floats]]:
    """All of ``new``, its complete rows, and a column for any weights. Raises each error."""
    model, training = request.fitted.model, request.fitted.training
    if request.fine is not None and is_raster(new):
        raise TypeError("fine= needs a table of targets; get the raster's with bh.raster.cells")
    fitted = training.rows.balls
    # An empty table states the CRS even where that is none, which Balls would not.
    stated = {"the fitted data": gpd.GeoSeries([], crs=fitted.crs), "new": new}
    shapes = read_together(stated, fitted.space)[1]
    for name in (_size_column(request), model.source if request.source is None else None):
        # Targets may lack these, so leaving one unread would raise no error.
        if name in shapes.arrow_columns:
            raise TypeError(
                f"the model uses the column {name!r}, but only the geometry of Arrow data is "
                "read; pass geopandas.GeoDataFrame.from_arrow(new)"
            )
    balls = enclose(shapes, request.workers)
    require_plausible(fitted, balls)
    inside = None
    if request.fine is not None or request.weights is not None:
        model = model if request.weights is None else replace(model, weights=request.weights)
        fineness = _fineness(fitted, balls)
        inside = Inside.of(request.fine, model, new, shapes, request.workers, fineness)
    rows, missing, what = target_rows(request, new, shapes, balls, inside)
    warn_unlike(unlike_areas(training, balls, request.source), shapes.index)
    warn_missing(missing, shapes.index, what, "those rows get NaN")
    if model.weights is None:
        return shapes, rows, {}
    if inside is None:
        has_sizes = model.weights in getattr(new, "columns", ())
        return shapes, as_fitted(request.fitted, rows, has_sizes, shapes.index), {}
    sums = inside.weights[rows.positions]
    return (
        shapes,
        replace(rows, sizes=sums) if model.is_sized_by_weights else rows,
        {"weight": sums},
    )


def target_rows(
    request: Request, new: Any, shapes: Shapes, balls: Balls, inside: Inside | None = None
) -> tuple[Rows, Flags, str]:
    """The usable rows of a table with those ``shapes``, the incomplete, and what those lack."""
    model, training = request.fitted.model, request.fitted.training
    design = training.design
    sources = design.source_codes(new, balls.has_area, ~shapes.missing, request.source)
    if inside is None:
        regressors = own = design.matrix(new, sources)
        is_blank = np.isnan(regressors).any(axis=1)
    else:
        design.require_known(inside.table, inside.owners, len(shapes))
        regressors = design.matrix(inside.table, sources[inside.owners])
        own = np.empty((len(shapes), 0))
        is_blank = np.bincount(inside.owners, np.isnan(regressors).any(axis=1), len(shapes)) > 0
    sizes = np.full(len(shapes), model.family_class.default_size)
    rows = Rows(np.arange(len(shapes)), balls, shapes, sources, own, sizes, model.times(new))
    gaps = {
        "the geometry": shapes.missing,
        "the source": (sources < 0) & ~shapes.missing,
        "a covariate": is_blank,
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
    if (name := _size_column(request)) is not None and name in getattr(new, "columns", ()):
        rows = replace(rows, sizes=model.sizes_in(new, ~np.any(list(gaps.values()), axis=0)))
        if model.family_class.is_rate:
            gaps[repr(name)] = columns.blank(new[name])
    missing = np.any(list(gaps.values()), axis=0)
    what = " or ".join(name for name, own in gaps.items() if own.any())
    is_usable = ~missing if inside is None else inside.usable(~missing, shapes.index, "get NaN")
    rows = rows[np.flatnonzero(is_usable)]
    owners = np.arange(len(shapes)) if inside is None else inside.owners
    for cause, (far, text) in _extrapolations(request.fitted, rows, regressors, owners).items():
        if len(far := far[is_usable[far]]) and cause not in request.warned:
            request.warned.add(cause)
            warn(f"at {describe_rows(far, shapes.index)}, {text}", UserWarning)
    if inside is not None:
        rows = inside.filled(rows, regressors, request.fitted.resolution, False, request.workers)
    return rows, missing, what


def _extrapolations(
    fitted: Fitted, rows: Rows, regressors: Floats, owners: Indices
) -> dict[Hashable, tuple[Indices, str]]:
    """By cause, the positions of targets that are absurdly far from the data, and what to say.

    The ``regressors`` are those of a table's rows or of their pieces, which have these ``owners``.
    """
    found: dict[Hashable, tuple[Indices, str]] = {}
    middle, radius = fitted.extent
    gaps = lifted(rows.balls.centers, rows.balls.space) - middle
    is_far = np.einsum("ij,ij->i", gaps, gaps) > (_ABSURD * radius + rows.balls.radii) ** 2
    if radius > 0:
        text = (
            f"the targets lie over {_ABSURD} times as far from the data as those spread, so only "
            "the trend is predicted there; check that each table has its true CRS"
        )
        found[None] = rows.positions[is_far], text
    if (effects := fitted.training.effects) is None:
        return found
    names = effects.design.names
    for name, (low, high), values in zip(names, effects.ranges.T, regressors.T, strict=False):
        far = np.flatnonzero((values < 2 * low - high) | (values > 2 * high - low))
        if len(far) and high > low:
            text = (
                f"the covariate {name!r} is far outside the fitted {low:g} to {high:g}, such as "
                f"{values[far[0]]:g}, and its straight line is followed there; check its unit and "
                "any code for missing data, or fit it in smooth=, which stays level"
            )
            found[name] = np.unique(owners[far]), text
    return found


def _size_column(request: Request) -> Hashable | None:
    """The targets' column of offsets, trials or errors. A true value needs none."""
    return None if request.is_latent else request.fitted.model.sizes


def _fineness(fitted: Balls, targets: Balls) -> Floats:
    """A target that is wide beside the data's spacing needs many pieces, whatever the units."""
    places = lifted(fitted.centers, fitted.space)
    spacing = np.sqrt(spread_area(places) / len(np.unique(places, axis=0)))
    return np.clip(ratio(spacing / 4, targets.radii), PIECE / 4, PIECE)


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
