"""A fit's residuals, pair by pair, against its covariance."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .._base import Floats, Indices, Job, count, floats
from ..covariance import Sites
from ..geometry import Balls, length_unit, pairwise, unit_vectors
from ..model import Fit, Fitted, internals
from ..solvers import groups
from ..tables import columns
from ._axes import axes, legend, literal, mark
from ._residuals import Residuals, residuals

#: Rows of a source, which give two million pairs.
_MAX_ROWS = 2000
#: A bin with fewer pairs is noise.
_FEW_PAIRS = 5
#: Where few pairs share a time, this share that come closest count as simultaneous.
_CLOSEST = 0.01


def variogram(
    fit: Fit,
    *,
    bins: int = 15,
    directions: int | Sequence[float] | None = None,
    sources: Iterable[Hashable] | None = None,
    over: str = "space",
    seed: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Each source's empirical semivariance over distance (dots), and the fitted one (line).

    The distance is bh, which between points is the ordinary one.
    It uses the residuals from the trend on the field's scale, less their known errors or the
    noise of counting, at up to 2,000 rows of a source that ``seed`` picks. The line is the
    model's mean over the same pairs, so it suits any kernel.

    Crosses and dashes are the cross-variograms, which fall below zero for sources that vary
    against each other. Two sources need share no geometry, so the level that both the crosses
    and the dashes start from is the model's. Sources of unlike spread are standardised.

    Parameters
    ----------
    directions : int or sequence of float, optional
        Splits each source's pairs by bearing, in degrees clockwise from north, and leaves out
        the cross-variograms. A count starts from the bearing of the fit's longest range.
    sources : labels, optional
        Those to show. Of more than three, only the first is crossed with the others.
    over : {"space", "time"}
        For a fit with ``time=``: pairs at one time by their distance, or pairs at one place
        by the time between them.
    """
    if not isinstance(fit, Fit):
        raise TypeError(f"fit must be the result of bh.fit, not {type(fit).__name__}")
    if over not in ("space", "time"):
        raise ValueError(f"over must be 'space' or 'time', not {over!r}")
    fitted = internals(fit)
    if over == "time" and (fitted.model.time is None or directions is not None):
        raise ValueError("over='time' needs a fit with time=, and takes no directions")
    bins = count("bins", bins)
    bearings = _bearings(fit, directions)
    shown = _sample(fitted, sources, over, seed)
    links = dict(zip(fit.sources, fitted.model.links(fit.sources), strict=True))
    scales = {links[label] for label in shown}
    sds = [own.sd for own in shown.values()]
    # Sources whose variances differ twentyfold cannot share an axis in their own units.
    is_standard = len(scales) > 1 or (max(sds) / min(sds)) ** 2 > 20
    curves = [(label, label) for label in shown]
    if bearings is None:
        # Three sources have three pairs. Of more, only the first is crossed with the others.
        curves += list(combinations(shown, 2))[: max(len(shown) - 1, 3)]
    ax = axes(ax)
    handles = {}
    for first, second in curves:
        a, b = shown[first], shown[second]
        pairs = _pairs(fitted, a, b, over, bearings)
        unit = a.sd * b.sd if is_standard else 1
        for sector, bearing in enumerate([None] if bearings is None else bearings):
            means = _binned(pairs[pairs["sector"] == sector], pairs["lag"].max(), bins)
            name = f"{first}" if a is b else f"{first} × {second}"
            if bearing is not None:
                name = f"{name}, {bearing:.0f}°" if len(shown) > 1 else f"{bearing:.0f}°"
            marker, line = ("o", "-") if a is b else ("x", "--")
            handles[name] = ax.plot(means["lag"], means["seen"] / unit, marker, markersize=4)[0]
            ax.plot(means["lag"], means["fitted"] / unit, line, color=handles[name].get_color())
    beside = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if len(handles) > 3 else {}
    legend(ax, handles, **beside)
    ax.set_xlim(left=0)
    if ax.dataLim.y0 >= 0:
        ax.set_ylim(bottom=0)
    link = scales.pop() if len(scales) == 1 else None
    _label_semivariance(ax, fitted, link, is_standard)
    _label_lag(ax, fitted, over, shown.values())
    return ax


def _label_semivariance(ax: Axes, fitted: Fitted, link: str | None, is_standard: bool) -> None:
    what = literal(fitted.model.response)
    if fitted.model.family_class.is_rate:
        what = f"the log {'rate' if link == 'log' else 'odds'} of {what}"
    elif link is not None:
        what = f"{link}({what})"
    name = "standardised semivariance" if is_standard else "semivariance"
    ax.set_ylabel(f"{name} of {what}")


def _label_lag(ax: Axes, fitted: Fitted, over: str, shown: Iterable[Residuals]) -> None:
    if over == "time":
        name = "time apart at one place"
        unit = "days" if fitted.training.is_dated else ""
    else:
        are_points = not any(own.sites.balls.radii.any() for own in shown)
        name = "distance" if are_points else "ball-Hausdorff distance"
        if fitted.model.time is not None:
            name += " at one time"
        balls = fitted.training.rows.balls
        unit = length_unit(balls.crs, balls.space, balls.centers)
    mark(ax.xaxis, name, unit, ax.get_xlim()[1])


def _bearings(fit: Fit, directions: int | Sequence[float] | None) -> Floats | None:
    """The bearings in degrees that the option ``directions`` asks for."""
    if directions is None:
        return None
    if internals(fit).training.rows.balls.centers.shape[1] != 2:
        raise ValueError("only data in 2 dimensions have bearings; leave out directions=")
    if np.ndim(directions) == 0:
        start = fit.kernel.summands[0].parameters().get("angle") or 0
        return (start + np.linspace(0, 180, count("directions", directions), endpoint=False)) % 180
    given = floats("directions", directions).ravel()
    if not len(given) or not np.isfinite(given).all():
        raise ValueError("directions must be a count, or bearings in degrees such as [0, 90]")
    return np.asarray(pd.unique(given % 180))


def _sample(
    fitted: Fitted, labels: Iterable[Hashable] | None, over: str, seed: int
) -> dict[Hashable, Residuals]:
    """The residuals of some rows of each source that is to be shown."""
    sites = fitted.solution.observations.sites
    known = fitted.training.design.sources
    labels = known if labels is None else columns.names(labels)
    if not labels or any(label not in known for label in labels):
        raise ValueError(f"sources must list some of {known}, not {list(labels)}")
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(sites))
    if sites.times is not None:
        # Whole times, or whole places, hold many more of the pairs that are wanted.
        kinds = groups(list((sites.times if over == "space" else sites.balls.centers).T))
        order = order[rng.permutation(kinds.max() + 1)[kinds[order]].argsort(kind="stable")]
    return {
        label: residuals(fitted, order[sites.sources[order] == known.index(label)][:_MAX_ROWS], rng)
        for label in labels
    }


def _pairs(
    fitted: Fitted, a: Residuals, b: Residuals, over: str, bearings: Floats | None
) -> pd.DataFrame:
    """For the pairs to show: half the squared difference, and its mean under the model."""
    i, j, lags = _near(a, b, over)
    covariance = fitted.solution.estimate.covariance
    everything = [fitted.solution.observations.sites]
    between = covariance.matrix(a.sites, b.sites, Job(), everything)[i, j]
    between[a.pools[i] == b.pools[j]] += covariance.noise()[1][a.sites.sources[0]]
    sign = 1.0
    floor = 0.0
    if a is not b:
        # The difference of two standardised sources has a floor, where a variogram has 0.
        twins = Sites.joined([a.sites[:50], b.sites[:50]])
        left, right = (
            replace(twins, sources=np.full_like(twins.sources, own.sites.sources[0]))
            for own in (a, b)
        )
        common = covariance.matrix(left, right, Job(), everything).diagonal().mean()
        sign = np.copysign(1, common)
        floor = a.sd * b.sd - abs(common)

    def halved(left: Floats, right: Floats) -> Floats:
        return (left[i] * (b.sd / a.sd) + right[j] * (a.sd / b.sd)) / 2

    modelled = sign * (halved(a.variances, b.variances) - floor) - between
    squares = halved(*(own.values**2 - own.errors - own.variances for own in (a, b)))
    expected = between + a.curvatures[i] * b.curvatures[j] * between**2 / 2
    products = a.values[i] * b.values[j] - expected
    table = {
        "lag": lags,
        "seen": modelled + sign * squares - products,
        "fitted": modelled,
        "weight": (1 + halved(a.errors, b.errors) / (a.sd * b.sd)) ** -2,
        "sector": 0 if bearings is None else _sectors(a.sites, i, j, bearings),
    }
    return pd.DataFrame(table)


def _near(a: Residuals, b: Residuals, over: str) -> tuple[Indices, Indices, Floats]:
    """The rows of each pair to show, and its lag."""
    x, y = (Balls(s.balls.centers, s.balls.radii, space=s.space) for s in (a.sites, b.sites))
    lags = pairwise(x, y, progress=False)
    kept = ~np.tri(len(x), dtype=bool) if a is b else np.ones(lags.shape, bool)
    if a.sites.times is not None and b.sites.times is not None:
        middles, halves = a.sites.times.T
        other_middles, other_halves = b.sites.times.T
        apart = np.abs(middles[:, None] - other_middles)
        if over == "space":
            # Periods that overlap are at one time, but not those that only touch.
            held = np.where(apart >= halves[:, None] + other_halves, apart, 0)
        else:
            held = lags
            lags = apart
        if kept.any() and held[kept].min() > 0:
            kept &= held <= np.quantile(held[kept], _CLOSEST, method="lower")
        else:
            kept &= held == 0
    # Few pairs, all from the map's edges, lie beyond half its width.
    kept &= (lags <= lags.max(initial=0, where=kept) / 2) & ((lags > 0) | (a is b))
    i, j = np.nonzero(kept)
    return i, j, np.asarray(lags[i, j], float)


def _sectors(sites: Sites, i: Indices, j: Indices, bearings: Floats) -> Indices:
    """The bearing that each pair lies along, or -1."""
    centers = sites.balls.centers
    if sites.space.angular:
        points = unit_vectors(centers)
        x, y, z = (points[j] + points[i]).T
        dx, dy, dz = (points[j] - points[i]).T
        east = x * dy - y * dx
        north = dz * np.sqrt(x * x + y * y + z * z)
    else:
        east, north = (centers[j] - centers[i]).T
    gaps = np.abs((np.degrees(np.arctan2(east, north))[:, None] - bearings + 90) % 180 - 90)
    is_along = (gaps.min(axis=1) <= 22.5) & ((east != 0) | (north != 0))
    return np.where(is_along, gaps.argmin(axis=1), -1)


def _binned(pairs: pd.DataFrame, longest: float, bins: int) -> pd.DataFrame:
    """The weighted means of the pairs in each of ``bins`` equal ranges of the lag."""
    places = np.searchsorted(np.linspace(0, longest, bins + 1)[1:], pairs["lag"])
    weights = pairs["weight"].groupby(places)
    sums = pairs[["lag", "seen", "fitted"]].mul(pairs["weight"], axis=0).groupby(places).sum()
    return sums.div(weights.sum(), axis=0)[weights.size() >= _FEW_PAIRS]
