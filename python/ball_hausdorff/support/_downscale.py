"""Moves variables from one map of areas to another."""

from __future__ import annotations

import json
from collections.abc import Hashable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from .._base import Flags, MissingWarning, blas_for, count, fraction, running, warn
from ..covariance import Kernel
from ..geometry import read_together
from ..model import Model, refuse
from ..tables import columns, is_raster
from ._bounds import Bounds
from ._estimates import Options
from ._report import Rows, attributes, cautions
from ._table import Table, Target, cut_table
from ._units import Reader


def downscale(
    coarse: gpd.GeoDataFrame,
    response: Hashable | list[Hashable],
    fine: gpd.GeoDataFrame,
    *,
    weights: Hashable | None = None,
    covariates: str | Iterable[Hashable] = (),
    counts: bool = False,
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
) -> gpd.GeoDataFrame | dict[Hashable, gpd.GeoDataFrame]:
    """Estimates a variable on the units of ``fine`` from its values in the zones of ``coarse``.

    Each zone's value is the weighted mean, or the total, of a field over it. So the estimates
    average or add back to the zones' values exactly. The maps need not nest, and ``fine`` may
    be the coarser.

    Parameters
    ----------
    coarse, fine : GeoDataFrame
        Polygons in one CRS. The units may overlap each other, but the zones may not.
        ``fine`` may also be a raster. Its variables then serve as columns, and each result
        is an ``xarray.Dataset`` on its grid.
    response : column of ``coarse``, or a list of them
    weights : column of ``fine``, optional
        Such as population, if the response is per person. By default, area.
    covariates : columns of ``fine``
        As in :func:`fit`.
    counts : bool
        Whether the response is a total rather than a rate. The results are then totals too,
        from a positive density, with the noise of counting in their intervals.
    bounds : pair, optional
        What a rate cannot pass, such as ``(0, 100)`` or ``(0, None)``.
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
        ``mean``, ``sd``, ``lower`` and ``upper`` on the index of ``fine``. Its ``attrs`` hold
        the ``summary``, the ``params``, the ``log_likelihood`` and whether the fit ``converged``.

    Warns
    -----
    CoverageWarning
        Naming each zone or unit that the other map misses. Such a unit gets NaN.
    MissingWarning
        Naming the rows without a geometry or a value, which are left out.
    """
    options = Options(
        Model(None, kernel=kernel, nugget=nugget, max_iterations=max_iterations),
        bool(counts),
        Bounds.read(bounds),
        fraction("level", level),
        count("draws", draws, least=0),
        seed,
    )
    if counts:
        if bounds is not None and options.bounds != Bounds(0.0):
            raise ValueError("a count lies between 0 and its zone's total; leave out bounds=")
        options = replace(
            options, model=replace(options.model, family="poisson"), bounds=Bounds(0.0)
        )
    if draws and seed is None:
        raise ValueError("draws= needs a seed, such as seed=0")
    if isinstance(response, pd.DataFrame):
        raise TypeError("response is a table; call downscale(coarse, 'column', fine)")
    reader = Reader(weights, columns.names(covariates), is_raster(fine))
    tables = {"coarse": coarse} if reader.is_grid else {"coarse": coarse, "fine": fine}
    for name, table in tables.items():
        if not len(columns.require_table(name, table)):
            raise ValueError(f"{name} has no rows; check the filter or join that made it")
    is_list = pd.api.types.is_list_like(response) and not isinstance(response, pd.Series | tuple)
    names: list[Any] = list(response) if is_list else [response]  # type: ignore[arg-type]
    if not names:
        raise ValueError("the list of responses is empty; name a column of coarse")
    maps = read_together(tables)
    responses = [_zones(coarse, key, ~maps[0].missing, options) for key in names]
    is_blank = np.isnan(responses)
    valued, are_empty = np.flatnonzero(~is_blank.all(axis=0)), bool(gaps_are_empty)

    found: dict[Hashable, Any] = {}
    notes: dict[tuple[str, type[Warning]], None] = {}
    with ExitStack() as stack:
        target: Target
        with running("downscale (steps of the overlay)", None, workers, progress) as job:
            if reader.is_grid:
                from ..tables.raster import opened
                from ._raster import cut_raster

                data = stack.enter_context(opened(fine))
                target = cut_raster(maps[0], valued, data, reader, are_empty, options, job)
            else:
                units = reader.units(fine, ~maps[1].missing)
                pieces = cut_table(maps[0], valued, maps[1], units, are_empty, job)
                target = Table(fine, units, pieces)
        _warn_missing(coarse=Rows.of(is_blank.sum(axis=0) > 0, coarse.index), fine=target.missing)
        with blas_for(), running("downscale", target.work * len(names), workers, progress) as job:
            for key, zones in zip(names, responses, strict=True):
                found[key], outcome = target.downscaled(zones, options, job)
                attrs = attributes(outcome, zones, maps[0].crs, options)
                if reader.is_grid:
                    # A NetCDF file holds neither a dict nor a bool.
                    attrs["params"] = json.dumps(attrs["params"])
                    attrs["converged"] = int(attrs["converged"])
                found[key].attrs |= attrs
                notes |= dict.fromkeys(cautions(outcome, zones, options))
    for note in notes:
        warn(*note)
    return found if is_list else found[names[0]]


def _zones(
    coarse: gpd.GeoDataFrame, name: Hashable, has_shape: Flags, options: Options
) -> pd.Series:
    """A response as numbers, with NaN in the missing rows."""
    given = columns.column(coarse, name, "response")
    values = np.where(has_shape, columns.numbers(given, "response"), np.nan)
    if np.isnan(values).all():
        raise ValueError(
            f"no row has both a geometry and a value of {name!r}; check the join that made it"
        )
    low, high = options.bounds.low, options.bounds.high
    role, cause = (
        ("count", "is negative")
        if options.counts
        else ("response", f"lies outside {low:g} to {high:g}")
    )
    remedy = "blank any code for missing data" + ("" if options.counts else ", or widen bounds=")
    refuse((values < low) | (values > high), given, role, cause, remedy)
    return pd.Series(values, coarse.index, name=name)


def _warn_missing(**maps: Rows) -> None:
    if places := [f"in {name} at {rows.text}" for name, rows in maps.items() if rows.size]:
        where = ", and ".join(places)
        warn(f"a geometry or a value is missing {where}; those rows are left out", MissingWarning)
