"""Makes polygons in longitude and latitude fit for shapely's planar overlay."""

import numpy as np
import shapely

from .._base import Floats, Geometries


def unwrapped(polygons: Geometries) -> Geometries:
    """With no ring jumping across the antimeridian, so some may reach past ±180°."""
    result = polygons.copy()
    west, _, east, _ = shapely.bounds(polygons).T
    for row in np.flatnonzero(east - west > 180):
        parts = []
        for part in shapely.get_parts(polygons[row]):
            shell, *holes = map(_unwrapped_ring, shapely.get_rings(part))
            middle = (shell[:, 0].min() + shell[:, 0].max()) / 2
            for hole in holes:
                hole[:, 0] -= 360 * np.round((hole[:, 0].mean() - middle) / 360)
            parts.append(shapely.Polygon(shell, holes))
        result[row] = shapely.MultiPolygon(parts)
    return result


def _unwrapped_ring(ring: shapely.LinearRing) -> Floats:
    points: Floats = shapely.get_coordinates(ring)
    turns = np.diff(points[:, 0]) / 360
    points[1:, 0] -= 360 * np.cumsum(np.round(turns))
    if abs(points[-1, 0] - points[0, 0]) < 180:
        return points
    # It circles a pole, so close it along the edge of the map.
    pole = np.copysign(90, points[:, 1].mean())
    return np.vstack([points, [points[-1, 0], pole], [points[0, 0], pole]])


def cut_at_antimeridian(polygons: Geometries) -> Geometries:
    """Valid ``polygons`` with whatever lies past ±180° moved back within it."""
    result = polygons.copy()
    west, _, east, _ = shapely.bounds(polygons).T
    beyond = np.flatnonzero((west < -180) | (east > 180))
    result[beyond] = shapely.Polygon()
    for turn in range(-3, 4):
        shift = np.array([360.0 * turn, 0])
        rows = beyond[(west[beyond] < shift[0] + 180) & (east[beyond] > shift[0] - 180)]
        moved = shapely.transform(polygons[rows], lambda points, by=shift: points - by)
        part = shapely.intersection(shapely.make_valid(moved), shapely.box(-180, -91, 180, 91))
        result[rows] = shapely.union(result[rows], part)
    return result


def areas(polygons: Geometries, radius: float) -> Floats:
    """On a sphere, by the cylindrical equal-area projection."""

    def project(points: Floats) -> Floats:
        lon, lat = np.radians(points).T
        return np.column_stack([radius * lon, radius * np.sin(lat)])

    # The projection bends long edges.
    return np.asarray(shapely.area(shapely.transform(shapely.segmentize(polygons, 0.5), project)))
