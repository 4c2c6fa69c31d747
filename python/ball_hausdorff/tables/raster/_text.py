"""A text table with a row for each cell, as a raster."""

from __future__ import annotations

import csv
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ._axes import Y_X

#: A table that fills less of its grid than this holds scattered points.
_LEAST_FILLED = 0.01


def read_text(path: Any) -> xr.Dataset:
    """Each other column on the grid of x and y, which may have any of their usual names."""
    remedy = "read it with pandas.read_csv, and pass table.set_index(['y', 'x']).to_xarray()"
    read = partial(
        pd.read_csv, path, sep=None, engine="python", skipinitialspace=True, index_col=False
    )
    try:
        table = read()
    except csv.Error:
        raise ValueError(f"{path} starts with no row of columns; {remedy}") from None
    # An XYZ file may have no header.
    if pd.notna(pd.to_numeric(table.columns[0], errors="coerce")):
        table = read(names=["x", "y", "value"])
    table = table.rename(columns=str.strip).dropna(how="all")
    axes = [name for mark in Y_X for name in table.filter(regex=f"(?i)^({mark})$").columns[:1]]
    if len(axes) < 2 or table.empty:
        raise ValueError(
            f"{path} has no cells with an x and a y, under the columns {list(table)}; {remedy}"
        )
    places = table[axes].apply(pd.to_numeric, errors="coerce")
    if (is_bad := ~np.isfinite(places).all(axis=1) | places.duplicated()).any():
        row = is_bad.idxmax()
        raise ValueError(
            f"row {row + 1} of {path} has no numbers in {table.loc[row, axes].to_dict()}, or "
            f"repeats an earlier row's; correct it, or {remedy}"
        )
    coords = {}
    for name in axes:
        # A table may leave out whole rows or columns of cells, such as those of a strait.
        known = np.unique(places[name].astype(float))
        gaps = np.diff(known)
        steps = np.append(0, np.round(gaps / gaps.min(initial=np.inf)).cumsum())
        if steps[-1] * places.nunique().min() * _LEAST_FILLED > len(table):
            raise ValueError(
                f"the rows of {path} lie on no grid; read points with pandas.read_csv, and make "
                "a GeoDataFrame of them with geopandas.points_from_xy"
            )
        coords[name] = np.interp(np.arange(steps[-1] + 1), steps, known)
    return table.set_index(axes).to_xarray().reindex(coords)  # type: ignore[no-any-return]
