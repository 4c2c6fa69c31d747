"""A map of balls."""

from itertools import product
from typing import Any

import geopandas as gpd
import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from .._base import Floats, Spatial, warn_missing
from ..geometry import Space, Torus, as_drawn, enclose, read, rims
from ._axes import axes, mark_map, pieces


def balls(x: Spatial, *, space: Space | None = None, ax: Axes | None = None, **style: Any) -> Axes:
    """Each set's ball and centre, over the sets themselves.

    On the sphere the axes are in degrees, and a map that straddles the antimeridian
    is drawn in one piece. ``style`` goes to the balls' ``LineCollection``.
    """
    given = read(x, space)
    if given.dimension != 2:
        raise ValueError(f"a map has 2 dimensions, not {given.dimension}; plot two of the columns")
    warn_missing(given.missing, given.index, given.noun, "those rows are not drawn")
    given = given[~given.missing]
    found = enclose(given)
    space = given.space
    ax = axes(ax)
    if not len(found):
        return ax
    wide = found[found.radii > 0]
    layers = [
        as_drawn(given) if given.balls is None else np.empty(0, object),
        as_drawn(read(shapely.linestrings(rims(wide.centers, wide.radii, space)), space)),
        as_drawn(read(shapely.points(found.centers), space)),
    ]
    parts, rows = pieces(np.concatenate(layers), space)
    layer = np.repeat(["set", "rim", "centre"], list(map(len, layers)))[rows]
    bounds = shapely.bounds(parts)
    is_area = shapely.get_dimensions(parts) == 2
    periods = np.broadcast_to(space.periods if isinstance(space, Torus) else 0, 2)
    low, high = (np.zeros(2), periods) if periods.any() else _window(bounds, space)
    style = {"color": "C3", "linewidth": 0.7, **style}
    # A torus repeats, so whatever leaves one edge comes in at the other.
    for shift in product(*({-period, 0, period} for period in periods)):
        seen = ((bounds[:, 2:] + shift >= low) & (bounds[:, :2] + shift <= high)).all(axis=1)
        for own, colour in ((is_area, "0.88"), (~is_area, "0.4")):
            if len(under := gpd.GeoSeries(parts[seen & own & (layer == "set")]).translate(*shift)):
                under.plot(ax=ax, color=colour, edgecolor="0.4", linewidth=0.5, markersize=8)
        lines = [shapely.get_coordinates(rim) + shift for rim in parts[seen & (layer == "rim")]]
        ax.add_collection(LineCollection(lines, **style))
        centers = shapely.get_coordinates(parts[seen & (layer == "centre")]) + shift
        ax.plot(*centers.T, ".", color=style["color"], markersize=2)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    mark_map(ax, found.crs, space)
    return ax


def _window(bounds: Floats, space: Space) -> tuple[Floats, Floats]:
    """The corners of the view."""
    low = bounds[:, :2].min(axis=0)
    high = bounds[:, 2:].max(axis=0)
    if space.angular and high[0] - low[0] >= 360:
        return np.array([low[0], -90]), np.array([high[0], 90])
    margin = 0.03 * ((high - low).max() or 1)
    return low - margin, high + margin
