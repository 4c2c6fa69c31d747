"""The fitted effect of each covariate."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.axes import Axes

from ..model import Fit, internals
from ..tables import columns
from ._axes import legend, literal

#: The most levels that are named along an axis.
_NAMED = 60


def effects(
    fit: Fit,
    names: str | Iterable[Hashable] | None = None,
    *,
    level: float = 0.95,
    ax: Axes | Iterable[Axes] | None = None,
) -> list[Axes]:
    """Each table of :meth:`Fit.effect`, in a panel of its own: a curve, or the levels in order.

    Parameters
    ----------
    names : column names, optional
        By default, all in ``covariates``, ``smooth`` and ``groups``.
    level : float
        Of the bands and bars.
    ax : one Axes for each name, optional
        By default the panels share a scale, so that the effects can be compared.
    """
    if not isinstance(fit, Fit):
        raise TypeError(f"fit must be the result of bh.fit, not {type(fit).__name__}")
    model, design = internals(fit).model, internals(fit).training.design
    if not (names := columns.names(names) or model.predictors):
        raise ValueError("the model has no effects; fit it with covariates=, smooth= or groups=")
    tables = [fit.effect(name, level=level) for name in names]
    panels = _panels(len(names)) if ax is None else list(np.ravel(np.array(ax, object)))
    if len(panels) != len(names):
        raise ValueError(f"ax must hold one Axes for each of {list(names)}")
    labelled = {c.name for c in (*design.covariates, *design.effects) if c.levels}
    for name, table, panel in zip(names, tables, panels, strict=True):
        is_own = table.index.nlevels > 1
        parts = {s: table.loc[s] for s in table.index.unique(0)} if is_own else {"": table}
        (_levels if name in labelled else _curves)(parts, panel)
        panel.axhline(0, color="0.3", linewidth=0.8)
        panel.set_xlabel(literal(name))
    scale = " (link scale)" if any(model.links(fit.sources)) else ""
    panels[0].set_ylabel(f"effect on {literal(model.response)}{scale}")
    return panels


def _panels(count: int) -> list[Axes]:
    across = min(count, 3)
    down = -(-count // across)
    figure = pyplot.figure(figsize=(3.6 * across + 0.6, 3 * down), layout="constrained")
    first = figure.add_subplot(down, across, 1)
    return [
        first,
        *(figure.add_subplot(down, across, k + 1, sharey=first) for k in range(1, count)),
    ]


def _curves(parts: dict[Hashable, pd.DataFrame], ax: Axes) -> None:
    lines = {}
    for source, table in parts.items():
        lines[source] = line = ax.plot(table.index, table["mean"])[0]
        ax.fill_between(
            table.index,
            "lower",
            "upper",
            data=table,
            color=line.get_color(),
            alpha=0.2,
            linewidth=0,
        )
    legend(ax, lines)


def _levels(parts: dict[Hashable, pd.DataFrame], ax: Axes) -> None:
    order = pd.concat(parts.values())["mean"].sort_values().index.unique()
    bars = {}
    for k, (source, table) in enumerate(parts.items()):
        places = order.get_indexer(table.index) + k / (2 * len(parts))
        halves = table["upper"] - table["mean"]
        bars[source] = ax.errorbar(places, table["mean"], halves, fmt=".", linewidth=0.8)
    shown = order if len(order) <= _NAMED else order[:0]
    size = np.clip(220 / len(order), 4, 9)
    ax.set_xticks(range(len(shown)), map(literal, shown), rotation=90, fontsize=size)
    legend(ax, bars)
