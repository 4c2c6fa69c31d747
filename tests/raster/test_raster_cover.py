"""The pieces of cells, against shapely's intersections."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_allclose
from raster_support import grid
from shapely import affinity

import ball_hausdorff as bh
from ball_hausdorff._base import Job
from ball_hausdorff.geometry import read
from ball_hausdorff.tables import Cutting, cut
from ball_hausdorff.tables.raster import _blocks

BACK = slice(None, None, -1)
GRIDS = {
    "north up": grid(17, 23),
    "south up": grid(17, 23).isel(y=BACK),
    "both reversed": grid(17, 23).isel(x=BACK, y=BACK),
    "uneven": grid(17, 23).assign_coords(x=4e5 + 90 * np.arange(1, 24) ** 1.7),
    "coarse": grid(2, 3),
    "no CRS": grid(17, 23, 0.1, -1, 1, None),
}


def ragged(rng, bounds):
    """Nine zones that pass the ``bounds``: stars with holes, islands, a speck and a thread."""
    zones = []
    for x, y in np.ndindex(3, 2):
        angles, radii = np.sort(rng.uniform(0, 2 * np.pi, 40)), rng.uniform(0.2, 0.45, 40)
        star = shapely.Polygon(radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]))
        star -= shapely.Point(0.03, 0).buffer(rng.uniform(0.01, 0.15))
        zones.append(affinity.translate(star.reverse() if x == y else star, x, 2 * y))
    zones.append(shapely.multipolygons(shapely.box([0, 1.53], 0.617, [0.97, 2], [0.91, 1.013])))
    zones.append(shapely.Point(0.7, 1.2).buffer(1e-3))
    zones.append(shapely.LineString([(0.2, 1.3), (1.9, 1.45)]).buffer(1e-3))
    return shapely.transform(zones, lambda p: bounds[:2] + p / 2 * (bounds[2:] - bounds[:2]))


def covered(raster, zones, crs):
    """The pieces of all windows, with the units numbered across the whole raster."""
    rows = read(gpd.GeoSeries(zones, crs=crs))
    numbers = np.arange(raster.height.size).reshape(raster.height.shape)
    raster = raster.assign(number=(("y", "x"), numbers))

    def numbered(key, units, pieces, job):
        return pieces.assign(unit=np.append(units["number"], -1)[pieces["unit"]].astype(int))

    found = cut(raster, Cutting(rows, {"number": "weights"}, are_zones=True), Job())
    return pd.concat(found.each(numbered, Job()))


def summed(pieces, values, cells):
    """A row for each zone and last for none, and a column for each cell."""
    found = np.zeros((pieces["row"].max() + 2, cells + 1))
    np.add.at(found, (pieces["row"], pieces["unit"]), values)
    return found[:, :-1]


def spread(polygon):
    """The integral of the squared distance from the centroid, by the shoelace formula."""
    total = 0.0
    for part in shapely.get_parts(polygon) if polygon.area else ():
        for ring in shapely.get_rings(shapely.geometry.polygon.orient(part)) if part.area else ():
            points = shapely.get_coordinates(ring) - polygon.centroid.coords[0]
            a, b = points[:-1], points[1:]
            total += (a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]) @ (a * a + a * b + b * b).sum(axis=1)
    return total / 12


@pytest.mark.parametrize("name", GRIDS)
def test_areas_centroids_and_spreads(rng, name):
    raster, cells = GRIDS[name], bh.raster.cells(GRIDS[name])
    zones, boxes = ragged(rng, cells.total_bounds), cells.geometry.to_numpy()
    pieces = covered(raster, zones, cells.crs)
    centers = pieces[["x", "y"]].to_numpy()
    inside = shapely.intersection(zones[:, None], boxes)
    outside = shapely.difference(boxes, shapely.union_all(zones))
    shares = shapely.area(outside) / shapely.area(boxes)
    outside[(shares < 0.1) | (shares > 1 - 1e-12)] = shapely.Polygon()
    wanted, cell = np.vstack([inside, outside]), cells.area.max()

    areas = summed(pieces, pieces.area, len(cells))
    assert_allclose(areas, shapely.area(wanted), atol=1e-6 * cell)
    is_used = areas > 1e-5 * cell
    sums = [summed(pieces, pieces.area * x, len(cells)) for x in centers.T]
    centroids = np.stack(sums, axis=2) / np.where(areas > 0, areas, 1)[..., None]
    theirs = shapely.get_coordinates(shapely.centroid(wanted[is_used]))
    assert_allclose(centroids[is_used], theirs, rtol=0, atol=1e-4 * cell**0.5)
    gaps = centers - centroids[pieces.row, pieces.unit]
    squares = pieces.area * (pieces.radius**2 / 2 + (gaps**2).sum(axis=1))
    theirs = list(map(spread, wanted[is_used]))
    assert_allclose(summed(pieces, squares, len(cells))[is_used], theirs, atol=1e-6 * cell**2)
    tiles = pieces[pieces["is_tile"]]
    assert_allclose(np.bincount(tiles["row"], tiles["area"]), shapely.area(zones), rtol=1e-5)


def test_windows_hold_the_pieces_of_their_own_cells(rng, monkeypatch):
    raster = grid(17, 23).isel(x=BACK)
    zones = ragged(rng, np.array(grid(17, 23).rio.bounds()))
    whole = covered(raster, zones, raster.rio.crs)
    monkeypatch.setattr(_blocks, "BATCH", 50)
    parts = covered(raster, zones, raster.rio.crs)
    assert_allclose(summed(parts, parts.area, 17 * 23), summed(whole, whole.area, 17 * 23), atol=1)


@pytest.mark.parametrize(
    ("west", "columns", "span"),
    [(10, 30, (10, 40)), (165.5, 30, (165.5, 195.5)), (-0.5, 360, (-20, 20)), (0, 360, (170, 200))],
    ids=["plain", "across the antimeridian", "across the seam of 0 to 360", "from 0 to 360"],
)
def test_areas_on_the_sphere(rng, west, columns, span):
    raster = grid(20, columns, 1, west, 80, 4326)
    zones = ragged(rng, np.array([span[0], 60, span[1], 80]))
    pieces = covered(raster, shapely.segmentize(zones, 0.2), 4326)
    x, y = (v.ravel() for v in np.meshgrid(raster.x, raster.y))
    x = (x - np.mean(span) + 180) % 360 + np.mean(span) - 180
    drawn = shapely.intersection(zones[:, None], shapely.box(x - 0.5, y - 0.5, x + 0.5, y + 0.5))
    wanted, is_used = np.zeros(drawn.shape), shapely.area(drawn) > 0
    wanted[is_used] = shapely.area(
        shapely.transform(
            shapely.segmentize(drawn[is_used], 0.01),
            lambda p: np.column_stack([np.radians(p[:, 0]), np.sin(np.radians(p[:, 1]))]),
        )
    )
    found = summed(pieces, pieces.area * np.radians(1) ** 2, len(x))[:-1]
    assert_allclose(found, wanted, atol=2e-6 * wanted.max())


def test_areas_on_the_ground_in_a_projection_that_stretches_them():
    raster = grid(40, 90, 2e4, 2e6, 3e6, 3413)
    zone, cells = shapely.box(*raster.rio.bounds()), bh.raster.cells(raster)
    pieces = covered(raster, [zone], 3413)
    ratios = summed(pieces, pieces.area, len(cells))[0] / cells.to_crs(6931).area
    assert np.ptp(cells.to_crs(6931).area) > 0.1 * cells.area[0]
    assert_allclose(ratios, ratios[0], rtol=1e-4)
