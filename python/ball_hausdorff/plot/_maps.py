"""Maps of balls and of predictions."""

from itertools import product
from typing import Any

import geopandas as gpd
import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from .._base import Floats, Geometries, Spatial
from ..geometry import Balls, Manhattan, Space, Sphere, Torus, enclose, lon_lat, read, unit_vectors
from ..model._columns import column as find_column
from ._axes import axes, literal

_TURNS = np.linspace(0, 2 * np.pi, 241)


def balls(x: Spatial, *, space: Space | None = None, ax: Axes | None = None, **style: Any) -> Axes:
    """Each set's ball and centre, over the sets themselves.

    On the sphere the axes are in degrees, and a map that straddles the antimeridian
    is drawn in one piece. ``style`` goes to the balls' ``LineCollection``.
    """
    given = read(x, space)
    if given.dimension != 2:
        raise ValueError(f"a map has 2 dimensions, not {given.dimension}; plot two of the columns")
    given.require_present()
    found, ax = enclose(given), axes(ax)
    if not len(found):
        return ax
    outlines, periods = _outlines(found), _periods(found.space)
    low, high = _window(found, outlines, periods)
    shapes = given.geometries() if given.balls is None else np.empty(0, object)
    shapes = shapely.transform(shapes, given.in_space_units)
    if len(shapes) and isinstance(found.space, Sphere):
        shapes = _around_centres(shapes, found, found.space)
    style = {"color": "C3", "linewidth": 0.7, **style}
    # A periodic space repeats, so whatever leaves one edge comes in at the other.
    for shift in map(np.array, product(*({-period, 0, period} for period in periods))):
        seen = ((outlines.max(axis=1) + shift >= low) & (outlines.min(axis=1) + shift <= high)).all(
            1
        )
        if len(shapes) and seen.any():
            under = gpd.GeoSeries(shapes[seen]).translate(*shift)
            is_area = found.has_area[seen]
            for rows, colour in ((is_area, "0.88"), (~is_area, "0.4")):
                if rows.any():
                    under[rows].plot(
                        ax=ax, color=colour, edgecolor="0.4", linewidth=0.5, markersize=8
                    )
        ax.add_collection(LineCollection(list(outlines[seen] + shift), **style))
        ax.plot(*(found.centers[seen] + shift).T, ".", color=style["color"], markersize=2)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    if found.space.angular:
        ax.set(xlabel="longitude", ylabel="latitude")
    middle = np.radians(low[1] + high[1]) / 2
    ax.set_aspect(1 / max(np.cos(middle), 0.2) if found.space.angular else 1)
    return ax


def prediction(
    table: gpd.GeoDataFrame, column: str = "mean", *, ax: Axes | None = None, **style: Any
) -> Axes:
    """A map of one column of a prediction, such as "mean" or "sd".

    ``style`` goes to ``GeoDataFrame.plot``.
    """
    values, ax = find_column(table, column, "map").to_numpy(), axes(ax)
    defaults = {
        "cmap": "magma" if column == "sd" else "viridis",
        # Hides the hairline seams between neighbours.
        "edgecolor": "face",
        "linewidth": 0.5,
        "legend": True,
        "legend_kwds": {"label": literal(column), "shrink": 0.7},
    }
    table.plot(values, ax=ax, **{**defaults, **style})
    return ax


def _periods(space: Space) -> tuple[float, ...]:
    """Along each axis, or 0 where it does not repeat."""
    if isinstance(space, Torus):
        return tuple(np.broadcast_to(space.periods, 2))
    return (360.0 if space.angular else 0.0, 0.0)


def _outlines(found: Balls) -> Floats:
    """Of shape (balls, points, 2), each without jumps."""
    space, circle = found.space, np.column_stack([np.cos(_TURNS), np.sin(_TURNS)])
    if not isinstance(space, Sphere):
        if isinstance(space, Manhattan) or (isinstance(space, Torus) and space.norm == 1):
            circle /= np.abs(circle).sum(axis=1, keepdims=True)
        return np.asarray(found.centers[:, None] + found.radii[:, None, None] * circle)
    up, east = unit_vectors(found.centers), unit_vectors(found.centers * [1, 0] + [90, 0])
    angles = (found.radii / space.radius)[:, None, None]
    around = circle @ np.stack([east, np.cross(up, east)], axis=1)
    rims = np.cos(angles) * up[:, None] + np.sin(angles) * around
    points = lon_lat(rims.reshape(-1, 3)).reshape(len(up), -1, 2)
    lon = np.unwrap(points[..., 0], period=360)
    middle = (lon.min(axis=1) + lon.max(axis=1)) / 2
    points[..., 0] = lon - 360 * np.round((middle - found.centers[:, 0]) / 360)[:, None]
    return points


def _window(found: Balls, outlines: Floats, periods: tuple[float, ...]) -> tuple[Floats, Floats]:
    """The corners of the view."""
    if isinstance(found.space, Torus):
        return np.zeros(2), np.array(periods)
    views = [outlines]
    if found.space.angular:
        views.append(outlines + np.where(found.centers[:, :1] < 0, [360, 0], 0)[:, None])
    points = min(views, key=lambda view: np.ptp(view[..., 0])).reshape(-1, 2)
    margin = 0.03 * (np.ptp(points, axis=0).max() or 1)
    low, high = points.min(axis=0) - margin, points.max(axis=0) + margin
    if found.space.angular and high[0] - low[0] > 360:
        return np.array([-180.0, -90]), np.array([180.0, 90])
    return low, high


def _around_centres(shapes: Geometries, found: Balls, sphere: Sphere) -> Geometries:
    """With longitudes next to their centre's, unless the cap holds a pole and so spans them all."""
    points, rows = shapely.get_coordinates(shapes, return_index=True)
    is_polar = np.abs(found.centers[:, 1]) + np.degrees(found.radii / sphere.radius) >= 90
    turns = np.round((points[:, 0] - found.centers[rows, 0]) / 360)
    points[:, 0] -= 360 * np.where(is_polar[rows], 0, turns)
    return np.asarray(shapely.set_coordinates(shapes, points))
