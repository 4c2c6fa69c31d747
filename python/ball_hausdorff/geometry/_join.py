"""Joins each row of one table to its nearest shapes in another."""

from __future__ import annotations

from collections.abc import Hashable

import geopandas as gpd
import numpy as np
import pandas as pd

from .._base import Floats, Indices, count, positive, running, type_name
from ._reading import read_together
from ._shapes import Shapes, warn_of_missing
from ._spaces import Space
from ._trees import present, tree_of


def sjoin_nearest(
    left: gpd.GeoDataFrame,
    right: gpd.GeoDataFrame,
    metric: str = "bh",
    k: int = 1,
    max_distance: float | None = None,
    distance_col: Hashable | None = None,
    how: str = "inner",
    *,
    lsuffix: str = "left",
    rsuffix: str = "right",
    space: Space | None = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> gpd.GeoDataFrame:
    """Each row of ``left`` beside the ``k`` rows of ``right`` that are nearest, nearest first.

    The result has the columns and index that ``geopandas.sjoin_nearest`` gives. That function
    measures the gap between two shapes, which is 0 for all that touch. This one finds the shapes
    that are most alike in place and extent. A tie goes to the earlier row.

    Parameters
    ----------
    left, right : GeoDataFrame
    metric : {"bh", "hausdorff"}
    k : int
        The most matches for a row.
    max_distance : float, optional
        Match nothing farther away. It is in metres for a geographic CRS.
    distance_col : optional
        The name of a new column for the distances.
    how : {"inner", "left", "right"}
        "inner" drops the rows of ``left`` that have no match, and "left" keeps them. "right"
        keeps each row of ``right``, with its index and geometry, beside the nearest of ``left``.
    lsuffix, rsuffix : str
        Added to the names that both tables have, and to "index" for an index without a name.
    space, workers, progress
        As in :func:`pairwise`.

    Warns
    -----
    MissingWarning
        For null or empty geometries, which match nothing.
    """
    tables = {"left": left, "right": right}
    for name, table in tables.items():
        if not isinstance(table, gpd.GeoDataFrame):
            raise TypeError(
                f"{name} must be a GeoDataFrame, not {type_name(table)}; convert a GeoSeries with "
                "to_frame(), or search other input with bh.NeighborIndex"
            )
    if how not in ("inner", "left", "right"):
        raise ValueError(f"how must be 'inner', 'left' or 'right', not {how!r}")
    reach = np.inf
    if max_distance not in (None, np.inf):
        reach = positive("max_distance", max_distance, or_zero=True)
    sides = read_together(tables, space)
    order = slice(None, None, -1 if how == "right" else 1)
    sets, others = sides[order]
    rows, matches, distances = _pairs(sets, others, metric, count("k", k), reach, workers, progress)
    warn_of_missing(sides, "those rows match nothing")
    found = pd.DataFrame({"match": matches, "distance": distances}, rows)
    if how != "inner":
        found = pd.DataFrame(index=range(len(sets))).join(found).fillna({"match": -1})

    kept, other = [left, right][order]
    suffix, other_suffix = [lsuffix, rsuffix][order]
    added = _as_columns(other, other_suffix).reindex(found["match"].to_numpy(int))
    shared = {*kept.columns, *kept.index.names} & set(added.columns)
    added = added.rename(columns={name: f"{name}_{other_suffix}" for name in shared})
    renamed = {name: f"{name}_{suffix}" for name in shared - {kept.geometry.name}}
    own = pd.DataFrame(kept).iloc[found.index].rename(columns=renamed)
    parts = [own.reset_index(drop=True), added.reset_index(drop=True)][order]
    if distance_col is not None:
        parts.append(pd.Series(found["distance"].to_numpy(), name=distance_col))
    joined = pd.concat(parts, axis=1)
    if joined.columns.has_duplicates:
        raise ValueError(
            f"the join would have two columns called "
            f"{joined.columns[joined.columns.duplicated()][0]!r}; rename one, or choose another "
            "distance_col, lsuffix or rsuffix"
        )
    joined.index = own.index.set_names([renamed.get(name, name) for name in own.index.names])
    return gpd.GeoDataFrame(joined, geometry=kept.geometry.name)


def _pairs(
    sets: Shapes,
    others: Shapes,
    metric: str,
    k: int,
    reach: float,
    workers: int | None,
    progress: bool | None,
) -> tuple[Indices, Indices, Floats]:
    """The positions in ``sets`` and in ``others`` of each match, and its distance."""
    tree = tree_of(present(others), metric, 1.0, workers)
    rows = np.flatnonzero(~sets.missing)
    candidates = np.flatnonzero(~others.missing)
    # A limit spares the Hausdorff search the far rows. The search under bh has no use for one.
    reaches = np.full(len(rows), np.inf if metric == "bh" else reach)
    with running("neighbours", len(rows), workers, progress) as job:
        counts, distances, found = tree.search(present(sets), min(k, len(candidates)), reaches, job)
    is_near = distances <= reach
    rows = rows.repeat(counts.astype(np.intp))
    return rows[is_near], candidates[found[is_near]], distances[is_near]


def _as_columns(table: gpd.GeoDataFrame, suffix: str) -> pd.DataFrame:
    """The index and then the columns of a ``table``, without its geometry."""
    columns = pd.DataFrame(table.drop(columns=table.geometry.name))
    levels = table.index.names
    names = [
        f"index_{suffix}{at if len(levels) > 1 else ''}" if name is None else name
        for at, name in enumerate(levels)
    ]
    return columns.reset_index(names=names, allow_duplicates=True)
