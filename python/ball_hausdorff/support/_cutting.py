"""Makes pieces from two maps of polygons."""

from dataclasses import replace

import numpy as np
import shapely
from pyproj import CRS

from .._base import Flags, Floats, Job
from ..covariance import split
from ..geometry import (
    Euclidean,
    Shapes,
    Sphere,
    ground_per_area,
    overlay,
    read,
    repaired,
    require_apart,
    spherical_areas,
)
from ._pieces import Pieces, totals

#: Balls across a zone. Among more than so many zones, it is half that, or one if it is uncut.
_ACROSS, _MANY = 4, 1000
#: Metres over which a projection's scale is taken as constant.
_FLAT = 250e3
_BATCH = 2**15


def cut(coarse: Shapes, fine: Shapes, gaps_are_empty: bool, job: Job) -> Pieces:
    """The maps' overlay, with each polygon as one ball or several."""
    pieces = flat_cut(coarse, fine, gaps_are_empty, job)
    return replace(pieces, areas=pieces.areas * ground_per_area(coarse.crs, pieces.centers))


def flat_cut(coarse: Shapes, fine: Shapes, gaps_are_empty: bool, job: Job) -> Pieces:
    """The same, with a projection's areas taken at their word."""
    zones, units = repaired(coarse, job), repaired(fine, job)
    require_apart(coarse, zones, job)
    found = overlay(zones, units, job, gaps_are_empty)
    if not (found.units >= 0).any():
        raise ValueError(
            f"the maps do not overlap: coarse spans {shapely.total_bounds(zones)} and fine spans "
            f"{shapely.total_bounds(units)}; check that each has its true CRS"
        )
    drawn, space = shapely.area(found.polygons), coarse.space
    widths = np.sqrt(totals(found.zones, drawn * found.is_tile, len(coarse)))
    is_cut = totals(found.zones, np.ones(len(drawn)), len(coarse)) > 1
    sizes = ball_sizes(widths, is_cut, coarse.crs)[found.zones]
    batches = []
    for rows in (slice(start, start + _BATCH) for start in range(0, len(drawn), _BATCH)):
        # The overlay is flat in degrees too, where the core would bend its edges.
        polygons = found.polygons[rows]
        middles = shapely.bounds(polygons).reshape(-1, 2, 2).mean(axis=1)
        parts = split(read(polygons, Euclidean()), middles, sizes[rows], job)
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
    owned = found.zones[owners], found.units[owners], found.is_tile[owners]
    return Pieces(space, centers, radii, areas, *owned)


def ball_sizes(widths: Floats, is_cut: Flags | bool, crs: CRS | None) -> Floats:
    """The longest that a ball may be in zones of those ``widths``, and last outside them."""
    sizes = widths / _ACROSS
    if len(widths) > _MANY:
        sizes = np.where(is_cut, 2 * sizes, 2 * widths)
    # A little more, so that rounding does not decide whether a cell is halved once again.
    sizes = 1.2 * np.append(sizes, np.median(widths) / _ACROSS)
    if crs is not None and crs.is_projected:
        sizes = np.minimum(sizes, _FLAT / crs.axis_info[0].unit_conversion_factor)
    return sizes
