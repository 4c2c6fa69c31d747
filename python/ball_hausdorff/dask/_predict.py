"""Prediction over a partitioned frame."""

import threading
from collections.abc import Hashable
from functools import partial
from typing import Any

import dask_geopandas
import geopandas as gpd
from dask.delayed import delayed

from .._base import Job, blas_for
from ..model import Fit
from ._frames import is_frame, naming_partition

#: Tasks that start together would otherwise each factorise the same fit.
_FACTORISING = threading.Lock()


def predict(
    fit: Fit,
    new: dask_geopandas.GeoDataFrame | dask_geopandas.GeoSeries,
    *,
    target: str = "observed",
    level: float = 0.95,
    source: Hashable | None = None,
) -> dask_geopandas.GeoDataFrame:
    """``fit.predict(new)`` as a lazy frame with the partitions and index of ``new``.

    Each worker receives the fit once and factorises it once. Wrong options, columns
    or CRSs raise now; a bad row raises when its partition is computed, and is named.

    Parameters
    ----------
    fit : Fit
    new : dask-geopandas frame
        In the CRS of the data, with its covariates.
    target, level, source
        As in :meth:`ball_hausdorff.Fit.predict`.
    """
    if not isinstance(fit, Fit):
        raise TypeError(f"fit must be the result of bh.fit, not {type(fit).__name__}")
    if not is_frame(new):
        raise TypeError(
            f"new must be a dask-geopandas frame, not {type(new).__name__}; partition it with "
            "dask_geopandas.from_geopandas, or call fit.predict"
        )
    options: dict[str, Any] = {"target": target, "level": level, "source": source}
    meta = fit.predict(new._meta, progress=False, **options)
    # As a key of its own, the fit stays on each worker from one partition to the next.
    shared = delayed(fit, traverse=False)
    result = new.map_partitions(partial(_partition, options, meta), shared, meta=meta)
    result.spatial_partitions = getattr(new, "spatial_partitions", None)
    return result


def _partition(
    options: dict[str, Any],
    meta: gpd.GeoDataFrame,
    part: Any,
    fit: Fit,
    partition_info: dict[str, Any],
) -> gpd.GeoDataFrame:
    # An empty partition may have lost its CRS.
    if not len(part):
        return meta
    with blas_for():
        with _FACTORISING:
            fit._predictor(Job(1))
        with naming_partition(partition_info):
            return fit.predict(part, workers=1, progress=False, **options)
