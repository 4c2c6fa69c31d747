"""Brackets a directed Hausdorff distance by sampling, refined wherever it could peak.

It relies only on the distance to a set being 1-Lipschitz.
"""

import numpy as np
import shapely


class Plane:
    def lift(self, xy):
        return xy

    def drop(self, points):
        return points

    def distances(self, points, a, b):
        """From each point to each segment."""
        offset, step = points[:, None] - a, b - a
        length2 = (step**2).sum(-1)
        share = np.clip((offset * step).sum(-1) / np.where(length2 > 0, length2, 1), 0, 1)
        return np.linalg.norm(offset - share[..., None] * step, axis=-1)


class Chart:
    """The gnomonic chart about a point, in which arcs are straight and no length shrinks."""

    def __init__(self, lon, lat):
        up, east = unit_vectors([lon, lat]), unit_vectors([lon + 90, 0])
        self.frame = np.array([east, np.cross(up, east), up])

    def lift(self, xy):
        points = np.column_stack([xy, np.ones(len(xy))]) @ self.frame
        return points / np.linalg.norm(points, axis=1, keepdims=True)

    def drop(self, points):
        local = points @ self.frame.T
        return local[:, :2] / np.where(local[:, 2:] > 1e-9, local[:, 2:], np.nan)

    def geographic(self, geometry):
        return shapely.transform(geometry, lambda xy: lon_lat(self.lift(xy)))

    def distances(self, points, a, b):
        x = points[:, None]
        normal = np.cross(a, b - a)
        normal /= np.maximum(np.linalg.norm(normal, axis=1, keepdims=True), 1e-300)
        beside = (points @ np.cross(normal, a).T > 0) & (points @ np.cross(b, normal).T > 0)
        across = np.arctan2(abs(points @ normal.T), np.linalg.norm(np.cross(x, normal), axis=-1))
        return np.where(beside, across, np.minimum(angle(x, a), angle(x, b)))


def unit_vectors(degrees):
    lon, lat = np.radians(degrees).T
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)


def lon_lat(points):
    x, y, z = points.T
    return np.degrees(np.column_stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]))


def angle(a, b):
    return 2 * np.arctan2(np.linalg.norm(a - b, axis=-1), np.linalg.norm(a + b, axis=-1))


class Figure:
    """A geometry drawn in a chart."""

    def __init__(self, geometry, chart):
        self.chart, self.polygons, edges = chart, [], []
        pending = [geometry]
        while pending:
            part = pending.pop()
            if hasattr(part, "geoms"):
                pending.extend(part.geoms)
            elif not part.is_empty:
                is_polygon = part.geom_type == "Polygon"
                paths = map(
                    shapely.get_coordinates, shapely.get_rings(part) if is_polygon else [part]
                )
                pairs = [
                    np.stack([xy[: max(len(xy) - 1, 1)], xy[len(xy) > 1 :]], 1) for xy in paths
                ]
                edges.append(np.concatenate(pairs))
                self.polygons += edges[-1:] * is_polygon
        self.edges = np.concatenate(edges)

    def holds(self, xy):
        x, y = xy.T[..., None]
        inside = np.zeros(len(xy), bool)
        for edges in self.polygons:
            (x1, y1), (x2, y2) = edges.transpose(1, 2, 0)
            left = ((x2 - x1) * (y - y1) - (y2 - y1) * (x - x1)) * (y2 - y1) > 0
            inside |= (((y1 > y) != (y2 > y)) & left).sum(1) % 2 == 1
        return inside

    def depth(self, points):
        """The distance to the nearest edge, negated inside."""
        ends = (self.chart.lift(self.edges[:, end]) for end in (0, 1))
        distance = self.chart.distances(points, *ends).min(1)
        return np.where(self.holds(self.chart.drop(points)), -distance, distance)


def bracket(source, target, budget=1500):
    """Bounds on the distance from one `Figure` to another, tight unless its peak is flat."""

    def height(xy):
        return target.depth(source.chart.lift(xy))

    vertices = source.edges.reshape(-1, 2)
    low = max(height(vertices).max(), 0.0)
    middles, halves = source.edges.mean(1), np.diff(source.edges, axis=1)[:, 0] / 2
    for _ in range(42):
        values = height(middles)
        low = values.max(initial=low)
        bounds = values + np.linalg.norm(halves, axis=1)
        high, live = bounds.max(initial=low), bounds > low
        if live.sum() > budget:
            break
        middles, halves = middles[live], halves[live] / 2
        middles, halves = np.vstack([middles - halves, middles + halves]), np.vstack([halves] * 2)
    if not source.polygons:
        return low, high

    centers = (vertices.min(0) + vertices.max(0))[None] / 2
    half = np.ptp(vertices, axis=0).max() / 2
    quarters = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
    for _ in range(42):
        values, inside = height(centers), source.holds(centers)
        low = values[inside].max(initial=low)
        rim = Plane().distances(centers, source.edges[:, 0], source.edges[:, 1]).min(1)
        bounds = np.where(inside | (rim <= 1.42 * half), values + 1.42 * half, 0)
        if (bounds > low).sum() > budget:
            break
        half /= 2
        centers = (centers[bounds > low, None] + half * quarters).reshape(-1, 2)
    return low, bounds.max(initial=max(low, high))


def random_geometry(rng, lattice):
    """Any type within [-1, 1]², often invalid. On a lattice, edges meet and overlap."""

    def points(least):
        n = rng.integers(least, least + 6)
        return rng.integers(-3, 4, (n, 2)) / 3 if lattice else rng.uniform(-1, 1, (n, 2))

    def polygon():
        return shapely.Polygon(points(4), [points(4) for _ in range(rng.integers(2))])

    makers = [
        polygon,
        polygon,
        lambda: shapely.box(*points(2)[:2].ravel()),
        lambda: shapely.MultiPolygon([polygon(), polygon()]),
        lambda: shapely.LineString(points(2)),
        lambda: shapely.MultiPoint(points(1)),
        lambda: shapely.GeometryCollection([random_geometry(rng, lattice) for _ in range(2)]),
    ]
    return makers[rng.integers(len(makers))]()
