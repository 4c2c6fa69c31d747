"""The call itself: its options, and the steps for each response."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any, cast

import geopandas as gpd
import pandas as pd

from ..._base import blas_for, count, fraction, running
from ...covariance import Kernel
from ...tables import Cutting, cut, opened_map
from .._pieces import FineColumns
from ._bounds import Bounds
from ._parts import Parts
from ._report import Report
from ._sharing import Sharing
from ._surface import ZoneModel
from ._table import Table
from ._zones import Zones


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
    model = cast(ZoneModel, ZoneModel.of(locals()))
    limits = None if bounds is None else Bounds(bounds)
    level = fraction("level", level)
    draws = count("draws", draws, least=0)
    if draws and seed is None:
        raise ValueError("draws= needs a seed, such as seed=0")
    if isinstance(response, pd.DataFrame):
        raise TypeError("response is a table; call downscale(coarse, 'column', fine)")
    is_list = pd.api.types.is_list_like(response) and not isinstance(response, pd.Series | tuple)
    keys: list[Any] = list(response) if is_list else [response]  # type: ignore[arg-type]
    found: dict[Hashable, Any] = {}
    with (
        opened_map(fine) as opened,
        blas_for(),
        running("downscale (steps)", None, workers, progress) as job,
    ):
        table = Table(coarse, keys, counts, weights, weights in opened)
        names = FineColumns(weights if table.carrier is None else None, model.predictors)
        rate_limits = None
        if limits and table.are_counts:
            rate_limits = Bounds((max(limits.low, 0), limits.high))
            if names.weights is None and (rate_limits.low or rate_limits.scale != "log"):
                raise ValueError(
                    "for counts, bounds limit count ÷ weight; give weights= as a column of fine, "
                    "or leave out bounds="
                )

        # Joint draws need every unit at once.
        cutting = Cutting(
            table.shapes,
            names.roles,
            are_zones=True,
            gaps_are_empty=gaps_are_empty,
            is_whole=draws > 0,
        )
        units = cut(opened, cutting, job)
        zones = Zones(names, table.shapes, units, gaps_are_empty, job)
        report = Report(table, zones, coarse.index, gaps_are_empty, counts is None and not limits)

        carrier = None
        # A part could fall below a least rate that its whole keeps.
        for whole, parts in table.wholes(not (rate_limits and rate_limits.low)).items():
            given = rate_limits if whole in table.counts else limits
            own = replace(model, response=whole)
            sharing = Sharing(own, zones, table, given, carrier, job.silent())
            if whole == table.carrier:
                carrier = sharing.surface
            if not parts and whole not in keys:
                continue
            followers = Parts(table, whole, parts, zones.balls) if parts else None
            maps = sharing.on(units, followers, level, draws, seed, job)
            results = dict(zip([whole, *parts], maps, strict=True))
            for result in maps[1:] if whole == table.carrier else ():
                result["rate"] = result["mean"] / maps[0]["mean"].where(maps[0]["mean"] > 0)
            report.add(results, sharing, given is not None, units.is_lazy)
            found |= results
    report.warn()
    return {key: found[key] for key in keys} if is_list else found[keys[0]]
