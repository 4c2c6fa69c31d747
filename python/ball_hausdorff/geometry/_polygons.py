"""Planar operations on arrays of polygons, in steps short enough for Ctrl-C."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import GeometryType

from .._base import Geometries, Indices, Job
from ._enclose import enclose
from ._lon_lat import as_drawn, parts_in
from ._shapes import Shapes

#: Geometries in one call to GEOS, which bounds the wait for Ctrl-C.
_BATCH = 512
#: An outline is halved while its vertices times the polygons that cut it exceed this.
_WORK = 2**19


def repaired(shapes: Shapes, job: Job) -> Geometries:
    """Fresh, valid polygons on a flat map. The parts of an invalid one are repaired alone."""
    polygons = np.empty(len(shapes), object)
    for rows, batch in shapes.batches():
        # This names the row of a bad coordinate, which GEOS would not.
        enclose(batch, job.workers or None, False)
        polygons[rows] = as_drawn(batch)
        job.advance(1)
    is_odd = shapely.get_type_id(polygons) == GeometryType.GEOMETRYCOLLECTION
    for row in np.flatnonzero(is_odd | ~in_batches(shapely.is_valid, job, polygons)):
        parts = parts_in(shapely.make_valid(parts_in(polygons[row])))
        polygons[row] = union(parts, job)
    if len(bad := np.flatnonzero(~(shapely.area(polygons) > 0))):
        raise ValueError(
            f"{shapes.noun} at {shapes.describe(bad)} has no area; drop it, or for points and "
            "lines use bh.fit"
        )
    return polygons


def in_batches(function: Callable[..., Any], job: Job, *arrays: Geometries) -> NDArray[Any]:
    """``function`` of the ``arrays``, row by row."""
    results = []
    for start in range(0, max(len(arrays[0]), 1), _BATCH):
        results.append(function(*(array[start : start + _BATCH] for array in arrays)))
        job.advance(1)
    return np.concatenate(results)


def union(polygons: Geometries, job: Job) -> shapely.Geometry:
    """All of the valid ``polygons`` as one."""
    if len(polygons) > _BATCH:
        polygons = np.array([union(polygons[half], job) for half in _halves(polygons)])
    job.advance(1)
    return _polygonal(np.array([shapely.union_all(polygons, grid_size=_grid(polygons))]))[0]


def differences(polygons: Geometries, taken: Geometries, job: Job) -> Geometries:
    """What is left of each polygon."""
    return in_batches(
        lambda a, b: _polygonal(shapely.difference(a, b, grid_size=_grid(a))), job, polygons, taken
    )


def intersections(
    a: Geometries, b: Geometries, i: Indices, j: Indices, job: Job, is_snapped: bool = True
) -> Geometries:
    """What ``a[i]`` shares with ``b[j]``, for each pair of valid polygons.

    Unless it ``is_snapped`` to a grid it is four times as fast, but can lose a piece.
    """
    both = np.concatenate([a, b])
    grid = _grid(both)
    # Each pair is settled from the side of its hub, the polygon that meets more others.
    pairs = np.array([i, len(a) + j])
    meets = np.bincount(pairs.ravel())[pairs]
    owners, partners = np.where(meets[0] >= meets[1], pairs, pairs[::-1])
    hubs = both[owners]
    others = both[partners]
    # Most pairs are nested or apart, which a prepared geometry settles quickly.
    shapely.prepare(hubs)
    is_inside = in_batches(shapely.covers, job, hubs, others)
    cut = np.flatnonzero(~is_inside)
    cut = cut[in_batches(shapely.intersects, job, hubs[cut], others[cut])]
    shapely.destroy_prepared(hubs)
    work = shapely.get_num_coordinates(both) * np.bincount(owners[cut], minlength=len(both))
    for hub in np.flatnonzero(work > _WORK):
        own = cut[owners[cut] == hub]
        hubs[own] = _trimmed(both[hub], others[own], grid, job)
    pieces: Geometries = np.where(is_inside, others, shapely.Polygon())
    shared = partial(_shared, grid=grid if is_snapped else None)
    pieces[cut] = in_batches(shared, job, hubs[cut], others[cut])
    return pieces


def _trimmed(polygon: shapely.Geometry, others: Geometries, grid: float, job: Job) -> Geometries:
    """For each of the ``others``, a part of ``polygon`` that holds all that they share."""
    near = np.full(len(others), polygon, object)
    if len(others) > 8 and shapely.get_num_coordinates(polygon) * len(others) > _WORK // 8:
        for half in _halves(others):
            box = shapely.box(*shapely.total_bounds(others[half]) + grid * np.repeat([-64, 64], 2))
            part = _shared(np.array([polygon]), np.array([box]), grid)[0]
            near[half] = _trimmed(part, others[half], grid, job)
        job.advance(1)
    return near


def _halves(polygons: Geometries) -> list[Indices]:
    """The rows on either side of a line across the polygons' longer extent."""
    corners = shapely.bounds(polygons)[:, :2]
    order = np.argsort(corners[:, np.ptp(corners, axis=0).argmax()], kind="stable")
    return np.array_split(order, 2)


def _grid(polygons: Geometries) -> float:
    """A grid to snap an overlay to, a few thousand ulps wide.

    In plain floats, GEOS can lose a whole polygon whose edges nearly match another's.
    """
    reach = np.fmax.reduce(np.abs(shapely.bounds(polygons)), axis=None, initial=0)
    return float(2.0 ** (np.frexp(reach)[1] - 40))


def _shared(a: Geometries, b: Geometries, grid: float | None) -> Geometries:
    return _polygonal(shapely.intersection(a, b, grid_size=grid))


def _polygonal(results: Geometries) -> Geometries:
    """The ``results`` of overlays, without their points and lines."""
    results[shapely.area(results) == 0] = shapely.Polygon()
    for row in np.flatnonzero(shapely.get_type_id(results) == GeometryType.GEOMETRYCOLLECTION):
        results[row] = shapely.multipolygons(parts_in(results[row]))
    return results
