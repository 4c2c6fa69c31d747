"""What all the pictures share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import shapely
from matplotlib import pyplot, rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.gridspec import GridSpec
from matplotlib.ticker import MaxNLocator, ScalarFormatter
from pyproj import CRS

from .._base import Floats, Geometries, Indices
from ..geometry import Space, length_unit

#: An axis that spans more metres than this is marked in kilometres.
_KILOMETRES = 5000


class _PlainFormatter(ScalarFormatter):
    """Multiples of a ``factor``, with no offset. ``ticklabel_format`` raises for another base."""

    def __init__(self, factor: float) -> None:
        super().__init__()
        self.factor = factor

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.fix_minus(f"{x / self.factor + 0:,.12g}")

    def format_data_short(self, value: Any) -> str:
        return self(value)

    def get_offset(self) -> str:
        return ""


class _SpacedLocator(MaxNLocator):
    """Places as many ticks as their labels leave room for."""

    def __call__(self) -> Sequence[float]:
        axis: Any = self.axis
        room = axis.get_tick_space()
        if axis.axis_name == "x":
            self.set_params(nbins=max(room, 1))
            labels = axis.get_major_formatter().format_ticks(super().__call__())
            # Matplotlib's unit of room along x holds about 4.5 digits.
            room *= 4.5 / (max(map(len, labels)) + 1)
        self.set_params(nbins=int(np.clip(room, 1, 8)))
        return super().__call__()


def axes(ax: Axes | None) -> Axes:
    """``ax``, or new axes in their own figure."""
    if ax is None:
        return pyplot.subplots(layout="compressed")[1]
    figure = ax.figure
    grid = ax.get_gridspec()
    if not isinstance(figure, Figure) or not isinstance(grid, GridSpec) or len(figure.axes) < 2:
        return ax
    # Matplotlib's own spacing leaves no room for labels between panels. A user's spacing stays.
    is_default = figure.subplotpars.wspace == rcParams["figure.subplot.wspace"]
    if (
        is_default
        and figure.get_layout_engine() is None
        and not grid.locally_modified_subplot_params()
    ):
        figure.set_layout_engine("tight")
    return ax


def literal(label: Any) -> str:
    """A user's label, which matplotlib must not read as mathematics."""
    return str(label).replace("$", r"\$")


def legend(ax: Axes, handles: Mapping[Any, Any], **options: Any) -> None:
    """A legend of users' labels, even those that start with an underscore."""
    if not any(map(str, handles)):
        return
    made = ax.legend(list(handles.values()), ["-"] * len(handles), **options)
    for text, label in zip(made.get_texts(), handles, strict=True):
        text.set_text(literal(label))


def mark(axis: Axis, name: str, unit: str, span: float) -> None:
    """Names an axis that is about ``span`` long, and writes its numbers out in full."""
    factor = 1
    if unit == "metre" and span > _KILOMETRES:
        factor = 1000
        unit = "km"
    # A label has no room for how long a map's own unit is on the ground.
    unit = {"metre": "m", "degree": "°"}.get(unit, unit).partition(" (")[0]
    axis.set_label_text(
        f"{name} ({literal(unit)})" if unit else name, size=rcParams["axes.labelsize"]
    )
    axis.set_major_formatter(_PlainFormatter(factor))
    axis.set_major_locator(_SpacedLocator(steps=[1, 2, 5, 10], min_n_ticks=1))


def mark_map(ax: Axes, crs: CRS | None, space: Space) -> None:
    """Gives a map, once it is drawn, its units and its true proportions."""
    corners = np.transpose([ax.get_xlim(), ax.get_ylim()])
    if space.angular:
        names = "longitude", "latitude"
        unit = "degree"
    else:
        names = ("x", "y") if crs is None else ("easting", "northing")
        unit = length_unit(crs, space, corners.mean(axis=0)[None])
    for axis, name in zip((ax.xaxis, ax.yaxis), names, strict=True):
        mark(axis, name, unit, np.ptp(corners, axis=0).max())
    middle = np.radians(corners[:, 1].mean())
    ax.set_aspect(1 / max(np.cos(middle), 0.2) if space.angular else 1)


def eastward(west: Floats, east: Floats) -> Floats:
    """The 0° or 360° to add to each span from ``west`` to ``east``, to keep a Pacific map whole."""
    turns = np.where(west + east < 0, 360.0, 0)
    if not len(turns):
        return turns
    is_narrower = (east + turns).max() - (west + turns).min() < east.max() - west.min() - 1
    return turns if is_narrower else np.zeros(len(turns))


def pieces(drawn: Geometries, space: Space) -> tuple[Geometries, Indices]:
    """The points, lines and polygons of what ``as_drawn`` gave, and the row of each."""
    parts = drawn
    rows = np.arange(len(drawn))
    while True:
        parts, within = shapely.get_parts(parts, return_index=True)
        rows = rows[within]
        if not (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
            break
    parts, rows = (values[~shapely.is_empty(parts)] for values in (parts, rows))
    if space.angular:
        west, _, east, _ = shapely.bounds(parts).T
        moved = eastward(west, east) > 0
        parts[moved] = shapely.transform(parts[moved], lambda points: np.add(points, [360, 0]))
    return parts, rows
