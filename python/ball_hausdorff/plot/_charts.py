"""Charts of distances, validity and models."""

from collections.abc import Hashable

import geopandas as gpd
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .._base import Spatial, warn_missing
from ..geometry import Space, enclose, length_unit, pairwise, read
from ..model import CrossValidation, Model, read_training
from ._axes import axes, legend, literal, mark

#: They give 100,000 pairs, and more only make the picture slow.
_MAX_ROWS = 450


def distances(
    x: Spatial, *, space: Space | None = None, seed: int = 0, ax: Axes | None = None
) -> Axes:
    """bh against the Hausdorff distance for each pair, among up to 450 rows that ``seed`` picks."""
    given = read(x, space)
    warn_missing(given.missing, given.index, given.noun, "those rows are left out")
    present = np.flatnonzero(~given.missing)
    if len(present) > _MAX_ROWS:
        present = np.random.default_rng(seed).choice(present, _MAX_ROWS, replace=False)
    given = given[present]
    found = enclose(given)
    exact = pairwise(given, metric="hausdorff", condensed=True)
    unit = length_unit(found.crs, found.space, found.centers)
    ax = axes(ax)
    ax.plot(exact, pairwise(found, condensed=True), ".", markersize=2, alpha=0.3, rasterized=True)
    ax.axline((0, 0), slope=1, color="0.3", linewidth=0.8)
    ax.set_aspect("equal")
    mark(ax.xaxis, "Hausdorff distance", unit, exact.max(initial=0))
    mark(ax.yaxis, "ball-Hausdorff distance", unit, exact.max(initial=0))
    return ax


def validity_scan(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The result of :func:`ball_hausdorff.validity_scan`. Below zero a matrix is invalid."""
    ax = axes(ax)
    lines = {}
    for metric, rows in table.sort_values("scale", kind="stable").groupby("metric"):
        lines[metric] = ax.plot(rows["scale"], rows["min_eigenvalue"], marker=".")[0]
    ax.axhline(0, color="0.3", linewidth=0.8)
    # Small negative values matter as much as large positive ones.
    sizes = np.maximum(table["min_eigenvalue"].abs(), table["tolerance"])
    ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(sizes.quantile(0.2))))
    ax.set(xscale="log", xlabel="scale", ylabel="smallest eigenvalue")
    legend(ax, lines)
    return ax


def ecdf(
    data: gpd.GeoDataFrame,
    response: Hashable,
    *,
    source: Hashable | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The distribution of the response in each source, chosen as in :func:`ball_hausdorff.fit`."""
    training = read_training(Model(response, source=source, by_source=()), data)
    ax = axes(ax)
    values = np.asarray(training.rows.values)
    codes = training.rows.sources
    labels = training.design.sources
    legend(ax, {label: ax.ecdf(values[codes == i]) for i, label in enumerate(labels)})
    ax.set(xlabel=literal(response), ylabel="share of rows at or below")
    return ax


def calibration(result: CrossValidation, *, ax: Axes | None = None) -> Axes:
    """How often each source's held-out values fell in central intervals of each level.

    A count that ties with an interval's end is inside it by lot, so a true model follows the
    diagonal for counts too.
    """
    ax = axes(ax)
    lines = {}
    for label, rows in result.predictions.groupby("source", observed=True):
        # A value is covered by every central interval of at least this level.
        lines[label] = ax.ecdf((2 * rows["rank"] - 1).abs())
    ax.axline((0, 0), slope=1, color="0.3", linewidth=0.8)
    ax.set(xlabel="level of the interval", ylabel="share covered", aspect="equal")
    legend(ax, lines)
    return ax
