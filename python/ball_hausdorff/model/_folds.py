"""Deals a table's rows into folds."""

from __future__ import annotations

from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from .._base import Indices, Spatial, count
from ..geometry import Space, balls, unit_vectors
from ..solvers import firsts_of, places_of
from ..tables import columns
from ._rows import Rows


def spatial_folds(x: Spatial, folds: int = 10, *, space: Space | None = None) -> Indices:
    """A fold for each row, in compact blocks of equal size. A missing row gets -1.

    Holding out whole blocks measures prediction far from any data. A site's rows stay together.
    """
    found = balls(x, space=space)
    present = np.flatnonzero(~found.missing)
    sites = places_of(found[present])
    points = found.centers[present[firsts_of(sites)]]
    if found.space.angular:
        points = unit_vectors(points)
    labels = np.empty(len(points), np.intp)
    sizes = np.bincount(sites)
    pending = [(np.arange(len(points)), 0, _fold_count(folds, len(points)))]
    while pending:
        rows, first, blocks = pending.pop()
        labels[rows] = first
        if half := blocks // 2:
            widest = points[rows, points[rows].std(axis=0).argmax()]
            rows = rows[widest.argsort(kind="stable")]
            ends = np.cumsum(sizes[rows])
            cut = np.searchsorted(ends, ends[-1] * half // blocks, side="right")
            near, far = np.split(rows, [np.clip(cut, half, len(rows) - blocks + half)])
            pending += [(near, first, half), (far, first + half, blocks - half)]
    result = np.full(len(found), -1, np.intp)
    result[present] = labels[sites]
    return result


def fold_labels(data: gpd.GeoDataFrame, rows: Rows, folds: Any, seed: Any) -> pd.Series:
    """The fold of each of the ``rows``, from the option ``folds``."""
    if isinstance(folds, str):
        folds = columns.column(data, folds, "folds")
    if np.ndim(folds) == 0:
        sites = places_of(rows.balls)
        sources = rows.sources[firsts_of(sites)]
        dealt = np.lexsort((np.random.default_rng(seed).permutation(len(sources)), sources))
        return pd.Series((dealt.argsort() % _fold_count(folds, len(sources)))[sites])
    if np.shape(folds) != (len(data),):
        raise ValueError(
            f"folds must hold one label for each of {len(data)} rows, not {np.shape(folds)}"
        )
    labels = columns.trimmed(pd.Series(folds)).iloc[rows.positions]
    if labels.nunique(dropna=False) < 2:
        raise ValueError("every row has the same fold, which leaves none to fit or none to score")
    return labels


def _fold_count(folds: Any, sites: int) -> int:
    if count("folds", folds, least=2) > sites:
        raise ValueError(f"there are {sites} sites, too few for {folds} folds; use fewer")
    return int(folds)
