"""The pieces into which two maps cut each other."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import shapely
from shapely import GeometryType

from .._base import Flags, Floats, Geometries, Indices, Job, describe_rows
from . import _lon_lat
from ._enclose import enclose
from ._shapes import Shapes
from ._spaces import Sphere

#: A piece below this share of both its units comes from boundaries that were meant to agree.
SLIVER = 0.01
#: So does an uncovered part below this share of a unit, such as a simplified coast.
MISMATCH = 0.1
#: A unit covered this many times over shows that the other map's units overlap.
_OVERLAP = 1.5
#: Geometries in one call to GEOS, which bounds the wait for Ctrl-C.
_BATCH = 256


class CoverageWarning(UserWarning):
    """One map leaves part of the other uncovered."""


def report(name: str, rows: Flags, units: Shapes, problem: str) -> None:
    """Warns of any flagged ``rows``, from three calls below the public function."""
    if rows.any():
        where = describe_rows(np.flatnonzero(rows), units.index)
        warnings.warn(f"{name} at {where}: {problem}", CoverageWarning, stacklevel=5)


@dataclass(frozen=True)
class Side:
    """One map's part in an overlay."""

    given: Shapes
    #: Valid, and in the space's units.
    polygons: Geometries
    areas: Floats
    #: The unit that each piece lies in.
    owners: Indices
    #: The share of each unit that the other map covers.
    covered: Floats

    @property
    def is_touched(self) -> Flags:
        """Whether the other map covers any of each unit."""
        return self.covered > 0

    @property
    def sticks_out(self) -> Flags:
        """Whether the other map leaves more of each unit uncovered than a mismatch would."""
        return self.covered < 1 - MISMATCH

    def total(self, values: Floats) -> Floats:
        """The sum over each unit's pieces."""
        return np.bincount(self.owners, values, len(self.areas)).astype(float)

    def remainders(self, rows: Indices, pieces: Geometries) -> Geometries:
        """What the ``pieces`` leave of each of the units ``rows``."""
        order = np.argsort(self.owners, kind="stable")
        starts = np.searchsorted(self.owners[order], [rows, rows + 1]).T
        left = self.polygons[rows]
        for at, (start, stop) in enumerate(starts):
            grid = _grid(left[at : at + 1])
            taken = _polygonal(
                np.array([shapely.union_all(pieces[order[start:stop]], grid_size=grid)])
            )[0]
            rest = shapely.difference(left[at], taken, grid_size=grid)
            # Cracks between the pieces would stretch the remainder's ball.
            parts = shapely.get_parts(rest)
            left[at] = shapely.union_all(
                parts[shapely.area(parts) >= SLIVER * shapely.area(parts).max()]
            )
        return left


def overlay(coarse: Shapes, fine: Shapes, job: Job) -> tuple[Geometries, Floats, Side, Side]:
    """The pieces other than slivers, their areas, and how they make up each map."""
    space = coarse.space
    area = (
        partial(_lon_lat.areas, radius=space.radius) if isinstance(space, Sphere) else shapely.area
    )
    big, small = _repaired(coarse, job), _repaired(fine, job)
    big_areas, small_areas = area(big), area(small)
    i, j = shapely.STRtree(small).query(big)
    # The tree's own order would make sums depend on how it was packed.
    order = np.lexsort((j, i))
    pieces = _in_batches(_intersection, job, big[i[order]], small[j[order]])
    i, j, areas = i[order], j[order], area(pieces)
    kept = areas >= SLIVER * np.minimum(big_areas[i], small_areas[j])
    if not kept.any():
        raise ValueError(
            f"the maps do not overlap: coarse spans {shapely.total_bounds(big)} and fine spans "
            f"{shapely.total_bounds(small)}; check that each has its true CRS"
        )
    sides = []
    for given, polygons, whole, owners in (
        (coarse, big, big_areas, i),
        (fine, small, small_areas, j),
    ):
        # Slivers count towards the cover, since they show that the boundaries nearly agree.
        covered = np.bincount(owners, areas, len(whole)) / whole
        covered[np.bincount(owners[kept], minlength=len(whole)) == 0] = 0
        if len(bad := np.flatnonzero(covered > _OVERLAP)):
            raise ValueError(
                f"{given.noun} at {describe_rows(bad, given.index)} is covered "
                f"{covered[bad[0]]:.1f} times over, so the other map's units overlap or repeat; "
                "drop the duplicates, or make one call for each layer or date"
            )
        sides.append(Side(given, polygons, whole, owners[kept], covered))
    return pieces[kept], areas[kept], sides[0], sides[1]


def _in_batches(function: Callable[..., Any], job: Job, *arrays: Geometries) -> Geometries:
    result = np.empty(len(arrays[0]), object)
    for start in range(0, len(result), _BATCH):
        result[start : start + _BATCH] = function(*(a[start : start + _BATCH] for a in arrays))
        job.advance(0)
    return result


def _grid(polygons: Geometries) -> float:
    """A grid to snap an overlay to, a few thousand ulps wide.

    In plain floats, GEOS can lose a whole polygon whose edges nearly match another's.
    """
    return float(2.0 ** (np.frexp(np.abs(shapely.total_bounds(polygons)).max())[1] - 40))


def _intersection(big: Geometries, small: Geometries) -> Geometries:
    # Most pairs are nested or apart, which a prepared geometry settles quickly.
    shapely.prepare([big, small])
    nested = [shapely.covers(big, small), shapely.covers(small, big)]
    pieces = np.select(nested, [small, big], shapely.Polygon())
    cut = shapely.is_empty(pieces) & shapely.intersects(big, small)
    pieces[cut] = _polygonal(shapely.intersection(big[cut], small[cut], grid_size=_grid(small)))
    return pieces


def _repaired(units: Shapes, job: Job) -> Geometries:
    """Fresh, valid polygons. An invalid one is read by the even-odd rule."""
    units.require_present()
    enclose(units, job.workers or None, False)
    polygons = _polygonal(shapely.transform(units.geometries(), units.in_space_units))
    if units.space.angular:
        polygons = _lon_lat.unwrapped(polygons)
    polygons = _polygonal(_in_batches(shapely.make_valid, job, polygons))
    if units.space.angular:
        polygons = _polygonal(_lon_lat.cut_at_antimeridian(polygons))
    if len(bad := np.flatnonzero(~(shapely.area(polygons) > 0))):
        raise ValueError(
            f"{units.noun} at {describe_rows(bad, units.index)} has no area; drop it, or for "
            "points and lines use bh.fit with bh.AveragedMatern"
        )
    return polygons


def _polygonal(geometries: Geometries) -> Geometries:
    """Without the points and lines that repairs and intersections leave."""
    kinds, result = shapely.get_type_id(geometries), geometries.copy()
    result[(kinds != GeometryType.POLYGON) & (kinds != GeometryType.MULTIPOLYGON)] = (
        shapely.Polygon()
    )
    for row in np.flatnonzero(kinds == GeometryType.GEOMETRYCOLLECTION):
        members = _polygonal(shapely.make_valid(shapely.get_parts(geometries[row])))
        if members.size and shapely.area(members).any():
            result[row] = shapely.union_all(members)
    return result
