"""The colours of a map, and the words and ticks of its colour bar."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import AsinhNorm
from matplotlib.ticker import AsinhLocator, LogLocator, MaxNLocator

from .._base import Floats

#: How a colour bar names each column of a result.
_LABELS = {
    "mean": "{}",
    "median": "median of {}",
    "sd": "sd of {}",
    "lower": "lower bound of {}",
    "upper": "upper bound of {}",
}


def is_summary(column: Hashable) -> bool:
    """Whether a column of a result is in the unit of the quantity that was predicted."""
    return column in _LABELS


def bar_label(column: Hashable, attrs: Mapping[Any, Any]) -> str:
    """What a column shows, by the ``attrs`` that a result carries."""
    if "quantity" in attrs and column == "exceedance":
        limit = f"{attrs['above']:g}" if "above" in attrs else "limit"
        return f"P({attrs['quantity']} > {limit})"
    if "quantity" in attrs and is_summary(column):
        return _LABELS[str(column)].format(attrs["quantity"])
    return str(column)


def colour_scale(
    style: dict[str, Any], column: Hashable, attrs: Mapping[Any, Any], values: Floats
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The ``style`` with the defaults for a column of numbers, and its colour bar's ticks."""
    values = values[np.isfinite(values)]
    defaults: dict[str, Any] = {"cmap": "magma" if column == "sd" else "viridis"}
    if isinstance(style.get("norm"), str):
        # GeoPandas takes a norm, but not its name.
        scale = ScalarMappable(style["norm"])
        scale.set_clim(style.pop("vmin", None), style.pop("vmax", None))
        scale.norm.autoscale_None(values)
        style["norm"] = scale.norm
    if style.keys() & {"norm", "scheme"} or not len(values):
        return defaults | style, {}
    if column == "exceedance":
        return defaults | {"vmin": 0, "vmax": 1} | style, {}
    if style.keys() & {"vmin", "vmax"}:
        return defaults | style, {}
    low = values.min()
    high = values.max()
    if attrs.get("quantity") == "relative risk" and is_summary(column) and column != "sd":
        # Half the risk lies as far from white as twice the risk does.
        widest = max(high, 1 / max(low, 0.01), 1.01)
        defaults["cmap"] = "RdBu_r"
        norm = AsinhNorm(1e-3 / widest, 1 / widest, widest)
        ticks: Any = LogLocator(subs=(1, 2, 5), numticks=20)
        if widest < 2:
            ticks = MaxNLocator(6, steps=[1, 2, 5, 10])
    elif high > 10 * np.median(values) and high > -10 * low and len(np.unique(values)) > 10:
        # A logarithm, but linear among the smallest values, which may be zero or just below it.
        width = max(np.quantile(values[values > 0], 0.1), high / 1e4)
        norm = AsinhNorm(width, low, high)
        ticks = AsinhLocator(width, numticks=7, base=0)
    else:
        return defaults | style, {}
    return defaults | {"norm": norm} | style, {"ticks": ticks, "format": "{x:,.10g}"}


def class_colours(count: int, name: Any) -> list[Any]:
    """A colour for each of ``count`` classes, from the named colour map or a default one."""
    default = "tab10" if count <= 10 else "tab20" if count <= 20 else "turbo"
    cmap = colormaps.get_cmap(name or default)
    is_qualitative = count <= cmap.N <= 20
    return list(cmap(np.arange(count) if is_qualitative else np.linspace(0, 1, count)))
