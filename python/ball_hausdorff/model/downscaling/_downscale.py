"""The call itself: its options, and the steps for each response."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from ..._base import Job, blas_for, count, fraction, running
from ...covariance import Kernel
from ...families import LINKS, Power
from ...geometry import read
from ...tables import Cutting, columns, cut, is_raster, opened_map
from .._pieces import FineColumns, totals
from ._bounds import Bounds
from ._parts import Parts
from ._report import Notes, attributes, for_raster
from ._sharing import Sharing
from ._surface import Flat, Surface, ZoneModel, fit_surface, followed
from ._table import ROUNDING, Table, grain_of, totals_among
from ._zones import Zones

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
    smooth: str | Iterable[Hashable] = (),
    counts: bool | Iterable[Hashable] | None = None,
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
        A count that never passes another in the list is shared in proportion to it, so that a
        table keeps its sums. Separate calls fit them apart.
    fine : GeoDataFrame, raster or a raster's path
        Polygons, which may overlap, or points. A raster's variables serve as columns, and each
        result is then an ``xarray.Dataset`` on its grid.
    weights : column of either map, optional
        Such as population, if the response is per person. By default, area. A column that only
        ``coarse`` has is downscaled first, and the response follows it.
    covariates, smooth : columns of ``fine``
        As in :func:`fit`.
    counts : bool or list, optional
        Whether the responses are totals rather than means, or those that are. The results are
        then totals too, with the noise of counting in their intervals. By default a response is
        a mean, with a warning if it holds only whole numbers.
    bounds : pair, optional
        What a mean cannot pass, such as ``(0, 100)`` or ``(0, None)``. If every response is
        a count they limit count ÷ weight. For a count the default is ``(0, 1)`` where the units'
        weights are mostly whole numbers, and reach every zone's total.
    kernel : Kernel, optional
        As in :func:`fit`, between points. Under ``counts`` or ``bounds`` it is that of the
        logarithm or the logit. For a mean with one bound, the logarithm bends towards a square
        root as more zones lie near that bound.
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
    model = ZoneModel(
        None,
        columns.names(covariates),
        smooth=columns.names(smooth),
        kernel=kernel,
        nugget=nugget,
        max_iterations=max_iterations,
    )
    limits = None if bounds is None else Bounds.read(bounds)
    level = fraction("level", level)
    draws = count("draws", draws, least=0)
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
    counted = totals_among(keys, counts)
    shapes = replace(read(coarse, name="coarse"), noun="coarse's geometry")
    notes = Notes()
    found: dict[Hashable, Any] = {}
    with (
        opened_map(fine) as opened,
        blas_for(),
        running("downscale (steps)", None, workers, progress) as job,
    ):
        carrier = weights if weights in coarse and weights not in opened else None
        table = Table.read(coarse, shapes.missing, keys, counted, weights, carrier)
        names = FineColumns(weights if carrier is None else None, model.predictors)
        rate_limits = _rate_limits(limits, names) if counted == keys else None
        if counts is None and bounds is None:
            notes.add_whole_numbers(table)

        shapes = shapes[table.positions]
        # Joint draws need every unit at once.
        cutting = Cutting(
            shapes, names.roles, are_zones=True, gaps_are_empty=gaps_are_empty, is_whole=draws > 0
        )
        units = cut(opened, cutting, job)
        zones = Zones(
            names, model.smooth, shapes, units, bool(table.counts), bool(gaps_are_empty), job
        )
        notes.add_rows(table, coarse.index, zones)

        density = None
        # A part could fall below a least rate that its whole keeps.
        for whole, parts in table.wholes(rate_limits is None or rate_limits.low == 0).items():
            given = rate_limits if whole in table.counts else limits
            own = replace(model, response=whole)
            sharing = _fitted(own, zones, table, parts, given, density, job.silent())
            if whole == carrier:
                density = sharing.surface
            if not parts and whole not in keys:
                continue
            results = sharing.on(units, level, draws, seed, job)
            found |= dict(zip([whole, *parts], results, strict=True))
            gaps = list(notes.add_gaps(sharing, table.values[whole], gaps_are_empty))
            for name, attrs in attributes(table, whole, parts, sharing, given, gaps).items():
                found[name].attrs |= for_raster(attrs) if is_raster(fine) else attrs
            is_checked = given is None and not units.is_lazy and not any(table.values[whole] < 0)
            notes.add_result(whole, found[whole], sharing, is_checked)
            for name in parts if whole == carrier else ():
                people = found[whole]["mean"]
                found[name]["rate"] = found[name]["mean"] / people.where(people > 0)
    notes.warn()
    return {key: found[key] for key in keys} if is_list else found[keys[0]]


def _rate_limits(bounds: Bounds | None, names: FineColumns) -> Bounds | None:
    """The ``bounds`` of a count ÷ its weight."""
    if bounds is None:
        return None
    bounds = bounds._replace(low=max(bounds.low, 0))
    if names.weights is None and bounds != Bounds(0.0):
        raise ValueError(
            "for counts, bounds limit count ÷ weight; give weights= as a column of fine, or leave "
            "out bounds="
        )
    return bounds


def _fitted(
    model: ZoneModel,
    zones: Zones,
    table: Table,
    parts: list[Hashable],
    bounds: Bounds | None,
    density: Surface | Flat | None,
    job: Job,
) -> Sharing:
    """Fits one response. Within each zone, the weights follow any ``density``."""
    is_count = model.response in table.counts
    values = np.append(table.values[model.response], np.nan)
    pieces = followed(density, zones.pieces[~np.isnan(values)[zones.pieces["row"]]], job)
    if not pieces["is_known"].any():
        raise ValueError(f"no zone that the fine map touches has a value of {model.response!r}")
    weights, areas = (
        totals(pieces["row"], pieces[name] * pieces["is_tile"], len(values))
        for name in ("weight", "area")
    )
    # Points leave nothing of a zone that holds none of them.
    values[areas == 0] = np.nan
    if len(bad := np.flatnonzero((areas > 0) & (weights == 0) & ((values != 0) | (not is_count)))):
        raise ValueError(
            f"the weights are all zero within the zone at {zones.shapes.describe(bad)}, "
            "so its value belongs to nobody; correct the weights, or drop that zone"
        )
    means = values / np.where(weights > 0, weights, 1) if is_count else values
    if bounds is None:
        is_ceiling = zones.are_whole and np.nanmax(means) <= 1 + ROUNDING
        bounds = Bounds(0.0, 1.0 if is_ceiling else np.inf) if is_count else Bounds()
    given = (means - bounds.origin) / bounds.unit
    means = given.clip(*bounds.standard)
    is_outside = np.abs(given - means) > ROUNDING * is_count
    if len(bad := np.flatnonzero(is_outside & (weights > 0))):
        subject = f"{model.response!r} ÷ its weight" if is_count else repr(model.response)
        raise ValueError(
            f"the response {subject} lies outside {bounds.low:g} to {bounds.high:g} at "
            f"{zones.shapes.describe(bad)}; blank any code for missing data, or widen bounds="
        )
    fitted = means
    link = LINKS[bounds.scale]
    if bounds.scale is not None:
        overall = np.average(means[weights > 0], weights=weights[weights > 0])
        fitted = means + _BACKGROUND * (overall - means)
        if bounds.scale == "log" and not is_count and overall > 0:
            # Under the log, the edges of dry ground would set the variance of the wet. So the link
            # is a power, which reaches the square root once a quarter of the zones are dry.
            dry = np.nanmean(_BACKGROUND * overall / fitted)
            link = Power(min(2 * dry, 0.5), overall, rounding=0)
    model = replace(model, link=link)
    areas[areas == 0] = np.inf
    if not is_count:
        model = replace(model, transform=bounds.scale)
        surface = fit_surface(model, zones, pieces, bounds.inside(fitted), None, job)
        return Sharing(zones, surface, bounds, means, areas, None, table.weights, density)
    grain = grain_of(values)
    sizes = weights * bounds.unit / grain
    model = replace(model, family="binomial" if bounds.scale == "logit" else "poisson")
    surface = fit_surface(model, zones, pieces, fitted * sizes, sizes, job)
    followers = None
    if parts:
        amounts = np.column_stack([table.values[name] for name in parts])
        followers = Parts(table.values[model.response], amounts, zones.balls)
    return Sharing(zones, surface, bounds, means, areas, grain, table.weights, parts=followers)
