"""Prediction over a partitioned frame."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import dask.dataframe as dd
import dask_geopandas
import geopandas as gpd
import numpy as np
import pandas as pd
from dask.dataframe.dispatch import make_meta
from dask.delayed import delayed

from .._base import blas_for
from ..model import Fit, internals
from ..tables import spellings
from ._frames import is_frame, naming_partition


def predict(
    fit: Fit,
    new: dask_geopandas.GeoDataFrame | dask_geopandas.GeoSeries,
    *,
    target: str = "observed",
    level: float = 0.95,
    source: Hashable | None = None,
    above: float | dd.Series | None = None,
    fine: Any = None,
    weights: Hashable | None = None,
) -> dask_geopandas.GeoDataFrame:
    """``fit.predict(new)`` as a lazy frame with the partitions and index of ``new``.

    Each worker receives the fit once and factorises it once. Wrong options, columns
    or CRSs raise now; a bad row raises when its partition is computed, and is named.
    Missing rows get NaN, and a partition that has some warns when it is computed.

    Parameters
    ----------
    fit : Fit
    new : dask-geopandas frame
        In the CRS of the data, with its covariates and any time.
    target, level, source, fine, weights
        As in :meth:`ball_hausdorff.Fit.predict`.
    above : float or a column of ``new``, optional
        Adds ``exceedance``, the chance of a value above it.
    """
    if not isinstance(fit, Fit):
        raise TypeError(f"fit must be the result of bh.fit, not {type(fit).__name__}")
    if not is_frame(new):
        raise TypeError(
            f"new must be a dask-geopandas frame, not {type(new).__name__}; partition it with "
            "dask_geopandas.from_geopandas, or call fit.predict"
        )
    is_column = isinstance(above, dd.Series)
    if not is_column and np.iterable(above):
        raise TypeError("above must be one number, or a column of new such as new['limit']")
    options: dict[str, Any] = {
        "target": target,
        "level": level,
        "source": source,
        "weights": weights,
    }
    meta = fit.predict(
        make_meta(new), above=0 if is_column else above, fine=fine, progress=False, **options
    )
    # As a key of its own, the fit stays on each worker from one partition to the next.
    shared = delayed((fit, fine), traverse=False)
    time = internals(fit).model.time
    if time is not None and isinstance(new[time].dtype, pd.StringDtype):
        # The whole column counts, since one partition may hold only its days.
        kinds = [delayed(spellings)(part) for part in new[time].to_delayed()]
        shared = delayed(_if_unambiguous)(shared, time, kinds)
    result = new.map_partitions(partial(_partition, options, meta), shared, above, meta=meta)
    result.spatial_partitions = getattr(new, "spatial_partitions", None)
    return result


def _if_unambiguous(
    shared: tuple[Fit, Any], time: Hashable, kinds: list[set[bool]]
) -> tuple[Fit, Any]:
    """Passes ``shared`` on, unless Dask may have turned periods into the text of instants."""
    if len(set().union(*kinds)) > 1:
        raise ValueError(
            f"the time {time!r} is text in which a day and its midnight look alike, as Dask makes "
            "of a column that mixes kinds of time; give periods as pandas.Interval, or partition "
            "the table under dask.config.set({'dataframe.convert-string': False})"
        )
    return shared


def _partition(
    options: dict[str, Any],
    meta: gpd.GeoDataFrame,
    part: Any,
    shared: tuple[Fit, Any],
    above: Any,
    partition_info: dict[str, Any],
) -> gpd.GeoDataFrame:
    # An empty partition may have lost its CRS.
    if not len(part):
        return meta
    fit, fine = shared
    with blas_for(), naming_partition(partition_info):
        return fit.predict(part, above=above, fine=fine, workers=1, progress=False, **options)
