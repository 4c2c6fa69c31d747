"""Makes pieces from two maps of polygons."""

import numpy as np
import shapely

from .._base import Floats, Job
from ..covariance import split
from ..geometry import (
    Euclidean,
    Overlay,
    Shapes,
    Sphere,
    ground_per_area,
    overlay,
    read,
    spherical_areas,
)
from ._pieces import Pieces, totals

#: Balls across a zone. Among more than so many zones, it is half that, or one if it is uncut.
_ACROSS, _MANY = 4, 1000
#: Halvings of one polygon.
_DEPTH = 6
#: Metres over which a projection's scale is taken as constant.
_FLAT = 250e3
_BATCH = 2**15


def cut(coarse: Shapes, fine: Shapes, gaps_are_empty: bool, job: Job) -> Pieces:
    """The maps' overlay, with each polygon as one ball or several."""
    found = overlay(coarse, fine, job, gaps_are_empty=gaps_are_empty)
    drawn, space, crs = shapely.area(found.polygons), coarse.space, coarse.crs
    sizes = _sizes(found, drawn, len(coarse))
    if crs is not None and crs.is_projected:
        sizes = np.minimum(sizes, _FLAT / crs.axis_info[0].unit_conversion_factor)
    batches = []
    for rows in (slice(start, start + _BATCH) for start in range(0, len(drawn), _BATCH)):
        # The overlay is flat in degrees too, where the core would bend its edges.
        polygons = found.polygons[rows]
        middles = shapely.bounds(polygons).reshape(-1, 2, 2).mean(axis=1)
        parts = split(read(polygons, Euclidean()), middles, sizes[rows], _DEPTH, job)[0]
        owners = np.repeat(np.arange(len(polygons)), parts.counts)
        radii, shares, areas = parts.radii, parts.shares, drawn[rows]
        if isinstance(space, Sphere):
            narrowing = np.cos(np.radians(parts.centers[:, 1]))
            radii = space.radius * np.radians(radii) * np.sqrt((1 + narrowing**2) / 2)
            shares = shares * narrowing / totals(owners, shares * narrowing, len(areas))[owners]
            areas = spherical_areas(polygons, space.radius)
        batches.append((parts.centers, radii, shares * areas[owners], rows.start + owners))
        job.advance(1)
    centers, radii, areas, owners = map(np.concatenate, zip(*batches, strict=True))
    areas *= ground_per_area(crs, centers)
    owned = found.zones[owners], found.units[owners], found.is_tile[owners]
    return Pieces(space, centers, radii, areas, *owned)


def _sizes(found: Overlay, areas: Floats, zones: int) -> Floats:
    """The longest that a ball of each polygon may be."""
    widths = np.sqrt(totals(found.zones, areas * found.is_tile, zones))
    sizes = widths / _ACROSS
    if zones > _MANY:
        sizes = np.where(totals(found.zones, np.ones(len(areas)), zones) > 1, 2 * sizes, 2 * widths)
    # A little more, so that rounding does not decide whether a cell is halved once again.
    return 1.2 * np.append(sizes, np.median(widths) / _ACROSS)[found.zones]
