import geopandas as gpd
import numpy as np
import pyarrow as pa
import pytest
import shapely

import ball_hausdorff as bh


@pytest.mark.parametrize("crs", [3857, 4326])
@pytest.mark.parametrize("corners", [4, 8])
def test_small_polygons_in_wkb(versus, rng, corners, crs):
    angles = np.sort(rng.uniform(0, 2 * np.pi, (300_000, corners)))
    rings = np.stack([np.cos(angles), np.sin(angles)], -1) * rng.uniform(1, 2, (*angles.shape, 1))
    polygons = shapely.polygons(rings / 1000 + rng.uniform(-60, 60, (len(rings), 1, 2)))
    table = pa.table(gpd.GeoDataFrame(geometry=polygons, crs=crs).to_arrow())
    del polygons
    versus(
        f"`balls`, 300,000 WKB polygons of {corners} corners, EPSG:{crs}, against `from_arrow`",
        lambda: bh.balls(table),
        lambda: bh.balls(gpd.GeoDataFrame.from_arrow(table)),
        "4×",
        rounds=5,
    )


def test_memory_of_a_stream(peak_memory, report):
    setup = """
import ctypes, geopandas as gpd, pyarrow as pa, shapely
discs = shapely.buffer(shapely.points(np.random.rand(50_000, 2)), 0.1, quad_segs=4)
table = pa.table(gpd.GeoDataFrame(geometry=discs, crs=3857).to_arrow())
bh.balls(table[:1000])
batches = (table.take(np.arange(50_000)).to_batches()[0] for _ in range(60))
stream = pa.RecordBatchReader.from_batches(table.schema, batches)
# Memory that the setup has freed would be used again unseen.
pa.default_memory_pool().release_unused()
ctypes.CDLL(None).malloc_trim(0)
"""
    # A row is 289 bytes of Arrow, and its ball is 25.
    needed = 50_000 * 289 + 3_000_000 * 25
    peak = peak_memory(setup, "bh.balls(stream)")
    work = "Peak memory of `balls` on an 867 MB stream"
    report(work, f"{peak / 1e6:.0f} MB, {peak / needed:.2f}× one batch and the balls", "about 1×")
