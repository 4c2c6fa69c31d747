"""The pieces into which a map of zones and a map of units cut each other."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from .._base import Flags, Floats, Geometries, Indices, Job
from ._polygons import differences, in_batches, intersections, union
from ._shapes import Shapes

#: Polygons that share less than this of the smaller one were drawn to abut.
SLIVER = 0.01
#: Less than this share of a polygon can lie between two drawings of its outline.
MISMATCH = 0.1
#: As shares of a zone's width: a crack between borders, and a strip along a coast.
_CRACK = 0.005
_SHORE = 0.03
#: Shares of an area below this come from rounding.
NEGLIGIBLE = 1e-6


class CoverageWarning(UserWarning):
    """One map leaves part of the other uncovered."""


class Overlay(NamedTuple):
    """Pieces on a flat map, each of which lies in a zone, in a unit or in both."""

    polygons: Geometries
    #: The row of each piece's zone and of its unit, or -1 for none.
    zones: Indices
    units: Indices
    #: Whether the piece is among those that make up its zone. Where units overlap they
    #: cannot, so the zone is then made up of one piece that belongs to no unit.
    is_tile: Flags


def shared(zones: Geometries, units: Geometries, job: Job) -> Overlay:
    """The piece that each zone shares with each unit. Both are valid polygons, and may overlap."""
    j, i = _candidates(units, zones)
    return _kept(intersections(zones, units, i, j, job), zones, units, i, j)


def _shared_with_apart(zones: Geometries, units: Geometries, job: Job) -> Overlay:
    """The :func:`shared` pieces of zones that do not overlap, so that areas can be checked.

    Only the pairs that could have lost a piece are snapped to a grid, which is slow.
    """
    j, i = _candidates(units, zones)
    pieces = intersections(zones, units, i, j, job, is_snapped=False)
    areas = shapely.area(pieces)
    is_zone_off, is_unit_off = (
        np.abs(np.bincount(rows, areas)[rows] / shapely.area(polygons)[rows] - 1) > NEGLIGIBLE
        for rows, polygons in ((i, zones), (j, units))
    )
    # Where units overlap, a zone can add up even though a piece of it is gone.
    again = is_unit_off & (is_zone_off | (areas == 0))
    pieces[again] = intersections(zones, units, i[again], j[again], job)
    return _kept(pieces, zones, units, i, j)


def _kept(
    pieces: Geometries, zones: Geometries, units: Geometries, i: Indices, j: Indices
) -> Overlay:
    """The ``pieces`` of ``zones[i]`` and ``units[j]`` that are more than rounding."""
    smaller = np.minimum(shapely.area(zones)[i], shapely.area(units)[j])
    kept = shapely.area(pieces) > NEGLIGIBLE * smaller
    return Overlay(pieces[kept], i[kept], j[kept], np.ones(kept.sum(), bool))


def overlay(zones: Geometries, units: Geometries, job: Job, gaps_are_empty: bool) -> Overlay:
    """The :func:`shared` pieces of zones that do not overlap, and the gaps of either map.

    What the units leave of a zone is a piece too, unless it lies between two drawings of
    one outline or the ``gaps_are_empty``. So is what the zones leave of a unit they touch.
    """
    pieces, i, j, _ = _shared_with_apart(zones, units, job)
    areas = shapely.area(pieces)
    zone_areas = shapely.area(zones)
    unit_areas = shapely.area(units)
    in_zones = np.bincount(i, areas, len(zones))
    in_units = np.bincount(j, areas, len(units))

    rows = np.flatnonzero(np.abs(in_zones / zone_areas - 1) > NEGLIGIBLE)
    covered = _unions(pieces, i, rows, job)
    rests = differences(zones[rows], covered, job)
    overshoots = np.bincount(i, (unit_areas - in_units)[j], len(zones))[rows].astype(float)
    is_closed = _is_mismatch(rests, zone_areas[rows], overshoots, shapely.STRtree(zones), job)
    if gaps_are_empty:
        # A neighbour's sliver must not take a whole zone.
        is_closed |= np.isin(rows, i[areas >= SLIVER * np.minimum(zone_areas[i], unit_areas[j])])
    is_layered = in_zones[rows] > (1 + SLIVER) * shapely.area(covered)
    rests[is_layered] = np.where(is_closed, covered, zones[rows])[is_layered]
    has_rest = is_layered | ~is_closed

    outer = np.flatnonzero((in_units > 0) & (in_units < (1 - MISMATCH) * unit_areas))
    beyond = differences(units[outer], _unions(pieces, j, outer, job), job)
    n = int(has_rest.sum())
    return Overlay(
        np.concatenate([pieces, rests[has_rest], beyond]),
        np.concatenate([i, rows[has_rest], np.full(len(outer), -1)]),
        np.concatenate([j, np.full(n, -1), outer]),
        np.concatenate(
            [~np.isin(i, rows[is_layered]), np.ones(n, bool), np.zeros(len(outer), bool)]
        ),
    )


def outside(zones: Geometries, extent: shapely.Geometry, job: Job) -> Overlay:
    """What a raster's ``extent`` leaves of each zone, unless that is a crack or a thin shore."""
    rows = np.flatnonzero(~shapely.covers(extent, zones))
    rests = differences(zones[rows], np.full(len(rows), extent), job)
    tree = shapely.STRtree(zones)
    kept = ~_is_mismatch(rests, shapely.area(zones[rows]), np.zeros(len(rows)), tree, job)
    return Overlay(rests[kept], rows[kept], np.full(kept.sum(), -1), np.ones(kept.sum(), bool))


def _candidates(a: Geometries, b: Geometries, least: float = 0) -> tuple[Indices, Indices]:
    """Pairs of rows whose boxes share more than the ``least`` share of the smaller polygon."""
    i, j = shapely.STRtree(b).query(a)
    first, second = shapely.bounds(a).T[:, i], shapely.bounds(b).T[:, j]
    width, height = np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])
    kept = width * height > least * np.minimum(shapely.area(a)[i], shapely.area(b)[j])
    # The tree's own order would make sums depend on how it was packed.
    return np.divmod(np.sort(i[kept] * len(b) + j[kept]), len(b))


def require_apart(coarse: Shapes, zones: Geometries, job: Job) -> None:
    """Refuses ``zones``, the valid polygons of ``coarse``, if any two overlap."""
    pairs = np.array(_candidates(zones, zones, SLIVER))
    i, j = pairs[:, pairs[0] < pairs[1]]
    areas = shapely.area(zones)
    meet = in_batches(
        lambda a, b: shapely.relate_pattern(a, b, "T********"), job, zones[i], zones[j]
    )
    i = i[meet]
    j = j[meet]
    shares = shapely.area(intersections(zones, zones, i, j, job)) / np.minimum(areas[i], areas[j])
    if len(bad := np.flatnonzero(shares > SLIVER)):
        worst = bad[shares[bad].argmax()]
        others = f", as do {len(bad) - 1} more pairs" if len(bad) > 1 else ""
        raise ValueError(
            f"the zones of coarse at {coarse.describe([i[worst], j[worst]])} overlap or repeat, "
            f"sharing {shares[worst]:.0%} of the smaller{others}, so that part would count twice; "
            "drop the duplicates, trim the overlaps, or make one call for each layer or date"
        )


def _unions(pieces: Geometries, owners: Indices, rows: Indices, job: Job) -> Geometries:
    """The union of the pieces of each of the owners ``rows``."""
    is_wanted = np.isin(owners, rows)
    pieces, owners = pieces[is_wanted], owners[is_wanted]
    members = pd.Series(owners).groupby(owners).indices
    found = np.full(len(rows), shapely.Polygon())
    for at in np.flatnonzero(np.isin(rows, owners)):
        own = pieces[members[rows[at]]]
        found[at] = own[0] if len(own) == 1 else union(own, job)
    return found


def _is_mismatch(
    gaps: Geometries, zone_areas: Floats, overshoots: Floats, zones: shapely.STRtree, job: Job
) -> Flags:
    """Whether what the units leave of each zone only shows that the maps were drawn apart.

    That is a crack, or a small part of the zone on the edge of its map: either a thin strip,
    or matched by ``overshoots``, the area by which the zone's units pass that edge.
    """
    areas = shapely.area(gaps)
    widths = np.sqrt(zone_areas)
    thickness = 2 * areas / np.maximum(shapely.length(gaps), np.finfo(float).tiny) / widths
    is_small = areas < MISMATCH * zone_areas
    found: Flags = is_small & (thickness < _CRACK)
    for row in np.flatnonzero(
        is_small & ~found & ((thickness < _SHORE) | (overshoots > areas / 4))
    ):
        rim = shapely.buffer(gaps[row], thickness[row] * widths[row] / 8, quad_segs=1).boundary
        probes = shapely.line_interpolate_point(rim, (np.arange(64) + 0.5) / 64, normalized=True)
        on_land = len(np.unique(zones.query(probes, predicate="intersects")[0]))
        # Half the rim of a coastal strip faces the sea.
        found[row] = on_land < 0.75 * len(probes)
        job.advance(1)
    return found
