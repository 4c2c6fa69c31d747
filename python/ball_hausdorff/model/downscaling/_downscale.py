"""The call itself: its options, and the steps for each response."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from ..._base import Floats, Job, blas_for, count, fraction, running
from ...covariance import Kernel
from ...geometry import Shapes, read
from ...tables import Cutting, columns, cut, is_raster, opened_map, warn_of_codes
from .._model import Model, refuse
from .._pieces import FineColumns, totals
from ._bounds import Bounds
from ._report import Notes, attributes, heading
from ._sharing import Sharing
from ._surface import fit_surface
from ._zones import Zones, named, tally

#: Weights that were cut and summed again are within this share of their true total.
_ROUNDING = 1e-6
#: The share of a response that the fit takes to be spread evenly. Without it, an empty zone such as
#: an airport lies so far down a log scale that it alone sets the variance of the field.
_BACKGROUND = 0.01


def downscale(
    coarse: gpd.GeoDataFrame,
    response: Hashable | list[Hashable],
    fine: Any,
    *,
    weights: Hashable | None = None,
    covariates: str | Iterable[Hashable] = (),
    counts: bool | None = None,
    bounds: tuple[float | None, float | None] | None = None,
    kernel: Kernel | None = None,
    nugget: float | None = None,
    gaps_are_empty: bool = False,
    level: float = 0.95,
    draws: int = 0,
    seed: Any = None,
    max_iterations: int = 200,
    workers: int | None = None,
    progress: bool | None = None,
) -> Any:
    """Estimates a variable on the units of ``fine`` from its values in the zones of ``coarse``.

    Each zone's value is the weighted mean, or the total, of a field over it. So the estimates
    average or add back to the zones' values exactly. The maps need not nest, and ``fine`` may
    be the coarser.

    Parameters
    ----------
    coarse : GeoDataFrame
        Polygons that do not overlap.
    response : column of ``coarse``, or a list of them
    fine : GeoDataFrame, raster or a raster's path
        Polygons, which may overlap, or points. A raster's variables serve as columns, and each
        result is then an ``xarray.Dataset`` on its grid.
    weights : column of ``fine``, optional
        Such as population, if the response is per person. By default, area.
    covariates : columns of ``fine``
        As in :func:`fit`.
    counts : bool, optional
        Whether the response is a total rather than a mean. The results are then totals too,
        with the noise of counting in their intervals. By default it is a mean, with a warning
        if it holds only whole numbers.
    bounds : pair, optional
        What a mean cannot pass, such as ``(0, 100)`` or ``(0, None)``. For counts they limit
        count ÷ weight, and the default is ``(0, 1)`` where the weights are whole numbers that
        reach every zone's total.
    kernel : Kernel, optional
        As in :func:`fit`, between points. Under ``counts`` or ``bounds`` it is that of the
        logarithm or the logit.
    nugget : float, optional
        The variance at a point of what varies over much less than a zone. By default, estimated.
    gaps_are_empty : bool
        Whether the units stand for the whole of a zone that they cover only in part, as where
        the rest is sea. By default the rest keeps its share.
    level : float
        The probability between ``lower`` and ``upper``.
    draws : int
        How many joint draws to add, as the columns ``draw_0``, ``draw_1`` and so on.
    seed : int or Generator
        Needed for ``draws``.

    Returns
    -------
    GeoDataFrame, or for a list a dict with one for each response
        ``mean``, ``sd``, ``lower`` and ``upper`` on the index of ``fine``, and for counts with
        weights their ``rate``. Its ``attrs`` hold the ``summary``, the ``params``, the
        ``log_likelihood`` and whether the fit ``converged``.

    Warns
    -----
    CoverageWarning
        Where one map misses a part of the other. A unit that no zone touches gets NaN.
    MissingWarning
        Naming the rows without a geometry or a value, which are left out.
    """
    model = Model(None, kernel=kernel, nugget=nugget, max_iterations=max_iterations)
    limits = None if bounds is None else Bounds.read(bounds)
    level = fraction("level", level)
    draws = count("draws", draws, least=0)
    if counts and limits is not None:
        limits = limits._replace(low=max(limits.low, 0))
        if weights is None and limits != Bounds(0.0):
            raise ValueError(
                "for counts, bounds limit count ÷ weight; give weights=, or leave out bounds="
            )
    if draws and seed is None:
        raise ValueError("draws= needs a seed, such as seed=0")
    if isinstance(response, pd.DataFrame):
        raise TypeError("response is a table; call downscale(coarse, 'column', fine)")
    if not len(columns.require_table("coarse", coarse)):
        raise ValueError("coarse has no rows; check the filter or join that made it")
    is_list = pd.api.types.is_list_like(response) and not isinstance(response, pd.Series | tuple)
    keys: list[Any] = list(response) if is_list else [response]  # type: ignore[arg-type]
    if not keys:
        raise ValueError("the list of responses is empty; name a column of coarse")
    shapes = replace(read(coarse, name="coarse"), noun="coarse's geometry")
    notes = Notes()
    # Bounds say that the response is a mean.
    counts = counts if bounds is None else bool(counts)
    responses = np.array([_response(coarse, key, shapes, counts, notes) for key in keys])
    are_counts = bool(counts)
    is_blank = np.isnan(responses)
    valued = np.flatnonzero(~is_blank.all(axis=0))
    shapes = shapes[valued]
    names = FineColumns(weights, columns.names(covariates))
    # Joint draws need every unit at once.
    cutting = Cutting(
        shapes, names.roles, are_zones=True, gaps_are_empty=gaps_are_empty, is_whole=draws > 0
    )

    found = {}
    with (
        opened_map(fine) as opened,
        blas_for(),
        running("downscale (steps)", None, workers, progress) as job,
    ):
        units = cut(opened, cutting, job)
        zones = Zones(names, shapes, units, are_counts, bool(gaps_are_empty), job)
        blanks = named([tally(is_blank.any(axis=0), coarse.index)])
        notes.add_rows(blanks, zones, are_counts)
        for key, values in zip(keys, responses, strict=True):
            own = replace(model, response=key)
            sharing = _fitted(own, zones, values[valued], are_counts, limits, job.silent())
            found[key] = result = sharing.on(units, level, draws, seed, job)
            lines = [
                *heading(key, values, sharing, limits),
                *notes.add_gaps(sharing, values[valued], gaps_are_empty),
            ]
            result.attrs |= attributes(key, lines, sharing, is_raster(fine))
            is_checked = limits is None and not units.is_lazy and np.nanmin(values) >= 0
            notes.add_result(key, result, sharing, is_checked)
    notes.warn()
    return found if is_list else found[keys[0]]


def _fitted(
    model: Model,
    zones: Zones,
    values: Floats,
    counts: bool,
    bounds: Bounds | None,
    job: Job,
) -> Sharing:
    """Fits one response, whose ``values`` are NaN in the zones that lack it."""
    values = np.append(values, np.nan)
    pieces = zones.pieces[~np.isnan(values)[zones.pieces["row"]]]
    if not pieces["is_known"].any():
        raise ValueError(f"no zone that the fine map touches has a value of {model.response!r}")
    weights, areas = (
        totals(pieces["row"], pieces[name] * pieces["is_tile"], len(values))
        for name in ("weight", "area")
    )
    # Points leave nothing of a zone that holds none of them.
    values[areas == 0] = np.nan
    if len(bad := np.flatnonzero((areas > 0) & (weights == 0) & ((values != 0) | (not counts)))):
        raise ValueError(
            f"the weights are all zero within the zone at {zones.shapes.describe(bad)}, "
            "so its value belongs to nobody; correct the weights, or drop that zone"
        )
    means = values / np.where(weights > 0, weights, 1) if counts else values
    if bounds is None:
        is_ceiling = zones.are_whole and np.nanmax(means) <= 1 + _ROUNDING
        bounds = Bounds(0.0, 1.0 if is_ceiling else np.inf) if counts else Bounds()
    given = (means - bounds.origin) / bounds.unit
    means = given.clip(*bounds.standard)
    is_outside = np.abs(given - means) > (_ROUNDING if counts else 0)
    if len(bad := np.flatnonzero(is_outside & (weights > 0))):
        subject = f"{model.response!r} ÷ its weight" if counts else repr(model.response)
        raise ValueError(
            f"the response {subject} lies outside {bounds.low:g} to {bounds.high:g} at "
            f"{zones.shapes.describe(bad)}; blank any code for missing data, or widen bounds="
        )
    fitted = means
    if bounds.scale is not None:
        overall = np.average(means[weights > 0], weights=weights[weights > 0])
        fitted = means + _BACKGROUND * (overall - means)
    grain = None
    if counts:
        grain = _grain(values[values > 0]) / bounds.unit
        model = replace(model, family="binomial" if bounds.scale == "logit" else "poisson")
        surface = fit_surface(model, zones, pieces, fitted * weights / grain, weights / grain, job)
    else:
        model = replace(model, transform=bounds.scale)
        surface = fit_surface(model, zones, pieces, bounds.inside(fitted), None, job)
    return Sharing(
        zones, surface, bounds, means, weights, np.where(areas > 0, areas, np.inf), grain
    )


def _response(
    coarse: gpd.GeoDataFrame, name: Hashable, shapes: Shapes, counts: bool | None, notes: Notes
) -> Floats:
    """A response as numbers, with NaN in the missing rows."""
    given = columns.column(coarse, name, "response")
    values = np.where(shapes.missing, np.nan, columns.numbers(given, "response"))
    if np.isnan(values).all():
        raise ValueError(
            f"no row has both a geometry and a value of {name!r}; check the join that made it"
        )
    if counts:
        refuse(values < 0, given, "count", "is negative", "blank any code for missing data")
    elif counts is None and not ((values % 1 > 0) | (values < 0)).any():
        notes.add(
            f"{name!r} holds only whole numbers, and is taken to be a mean; pass counts=True if it "
            "is a total, or counts=False if it is a mean"
        )
    warn_of_codes(given, "response")
    return values


def _grain(counts: Floats) -> float:
    """The largest round step of which most ``counts`` are multiples: 1, a third, a thousandth."""
    things = np.outer([*range(1, 10), *10.0 ** np.arange(1, 30)], counts)
    is_whole = np.isclose(things, things.round(), rtol=_ROUNDING, atol=0)
    row = (is_whole.sum(axis=1) >= 0.75 * len(counts)).argmax()
    return float(counts[0] / things[row, 0]) if len(counts) else 1.0
