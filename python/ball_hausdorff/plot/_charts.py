"""Charts of distances, validity and models."""

from collections.abc import Hashable
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import special
from scipy.spatial.distance import pdist

from .._base import Floats, Indices, Job, Spatial, count
from ..geometry import Space, balls, pairwise
from ..model import CrossValidation, Fit, _columns
from ..model._covariance import correlations
from ..model._design import Design
from ._axes import axes, legend, literal

#: More points than this only make the picture slow.
_MAX_PAIRS = 100_000
#: Rows of a source in a variogram, which give two million pairs.
_MAX_ROWS = 2000
#: A variogram's bin with fewer pairs is noise.
_FEW_PAIRS = 5


def distances(
    x: Spatial, *, space: Space | None = None, seed: int = 0, ax: Axes | None = None
) -> Axes:
    """bh against the Hausdorff distance for each pair, or for 100,000 that ``seed`` picks."""
    exact, ball = (pairwise(x, metric=m, space=space, condensed=True) for m in ("hausdorff", "bh"))
    shown, ax = _some(len(ball), _MAX_PAIRS, seed), axes(ax)
    ax.plot(exact[shown], ball[shown], ".", markersize=2, alpha=0.3, rasterized=True)
    ax.axline((0, 0), slope=1, color="0.3", linewidth=0.8)
    ax.set(xlabel="Hausdorff distance", ylabel="ball-Hausdorff distance", aspect="equal")
    return ax


def validity_scan(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The result of :func:`ball_hausdorff.validity_scan`. Below zero a matrix is invalid."""
    ax, lines = axes(ax), {}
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
    values = _columns.numbers(_columns.column(data, response, "response"), "response")
    has_area = balls(data).has_area
    design = Design.learn(data, has_area, (), source, False)
    codes, ax = design.source_codes(data, has_area), axes(ax)
    legend(ax, {label: ax.ecdf(values[codes == i]) for i, label in enumerate(design.sources)})
    ax.set(xlabel=literal(response), ylabel="share of rows at or below")
    return ax


def variogram(fit: Fit, *, bins: int = 15, seed: int = 0, ax: Axes | None = None) -> Axes:
    """Each source's empirical semivariance over bh (dots), and the fitted one (line).

    It uses the residuals from the trend, at up to 2,000 rows of a source that ``seed``
    picks. The line is the model's mean over the same pairs, so it suits any kernel.
    """
    problem, covariance = fit._problem, fit._covariance
    residuals = problem.values - problem.regressors @ fit._found.coefficients
    ax, handles, bins = axes(ax), {}, count("bins", bins)
    for code, label in enumerate(fit.sources):
        rows = np.flatnonzero(problem.sources == code)
        rows = rows[_some(len(rows), _MAX_ROWS, seed)]
        sites, (i, j) = problem.sites[rows], np.triu_indices(len(rows), 1)
        native = sites.native()
        rho = correlations(covariance.kernel, native, native, np.empty((len(rows),) * 2), Job())
        unshared = (rho[i, i] + rho[j, j]) / 2 - rho[i, j]
        lags = pairwise(sites.balls, condensed=True)
        # Few pairs, all from the map's edges, lie beyond half its width.
        edges = np.linspace(0, lags.max(initial=0) / 2, bins + 1)
        pairs = pd.DataFrame(
            {
                "lag": lags,
                "seen": pdist(residuals[rows, None], "sqeuclidean") / 2,
                "fitted": covariance.variances[code] * unshared + covariance.nuggets[code],
            }
        )[lags <= edges[-1]]
        groups = pairs.groupby(np.searchsorted(edges[1:], pairs["lag"]))
        means = groups.mean()[groups.size() >= _FEW_PAIRS]
        handles[label] = ax.plot(means["lag"], means["seen"], "o", markersize=4)[0]
        ax.plot(means["lag"], means["fitted"], color=handles[label].get_color())
    legend(ax, handles)
    ax.set(xlabel="ball-Hausdorff distance", ylabel=f"semivariance of {literal(problem.response)}")
    # Long distances in metres would run into each other.
    ax.ticklabel_format(axis="x", scilimits=(-3, 4))
    ax.set_xlim(left=0)
    ax.set_ylim(bottom=0)
    return ax


def calibration(result: CrossValidation, *, ax: Axes | None = None) -> Axes:
    """How often each source's held-out values fell in intervals of each level."""
    table, ax, lines = result.predictions, axes(ax), {}
    levels: Floats = np.linspace(0, 1, 101)
    for label, rows in table.groupby("source", observed=True):
        needed = special.erf((rows["observed"] - rows["mean"]).abs() / rows["sd"] / np.sqrt(2))
        covered = np.searchsorted(np.sort(needed), levels, side="right") / len(rows)
        lines[label] = ax.plot(levels, covered)[0]
    ax.axline((0, 0), slope=1, color="0.3", linewidth=0.8)
    ax.set(xlabel="level of the interval", ylabel="share covered", aspect="equal")
    legend(ax, lines)
    return ax


def _some(n: int, most: int, seed: Any) -> Indices:
    return np.arange(n) if n <= most else np.random.default_rng(seed).choice(n, most, replace=False)
