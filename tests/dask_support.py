"""A small map, a fit to it and a cluster, for the Dask tests and benchmarks."""

from functools import cache

import geopandas as gpd
import numpy as np
import shapely
from distributed import LocalCluster

import ball_hausdorff as bh

#: BLAS orders its sums by the shape of a batch, and the predictions are of order one.
ROUNDING = 1e-12


def mixed_map(n, crs=4326, seed=0):
    """Areas, points and lines in turn, with labels and covariates."""
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 10, (n, 1, 2)) + rng.random((n, 3, 2))
    kinds = [shapely.polygons(corners), shapely.points(corners[:, 0]), shapely.linestrings(corners)]
    frame = gpd.GeoDataFrame(
        {
            "row": np.arange(n),
            "height": rng.random(n),
            "soil": rng.choice(["clay", "sand"], n),
            "value": np.sin(corners[:, 0, 0] / 2) + 0.2 * rng.standard_normal(n),
        },
        geometry=np.choose(np.arange(n) % 3, kinds),
        crs=None if crs is None else 4326,
    ).set_axis([f"site {row}" for row in range(n)])
    return frame if crs is None else frame.to_crs(crs)


@cache
def fitted(neighbors=None, crs=4326):
    data = mixed_map(90, crs, seed=9)
    return bh.fit(data, "value", covariates=["height", "soil"], neighbors=neighbors, nugget=0.04)


def loopback_cluster(**options):
    """Two worker processes that no other machine can reach."""
    return LocalCluster(
        n_workers=2,
        host="127.0.0.1",
        dashboard_address=None,
        # Even without a dashboard the scheduler serves HTTP, by default on a fixed port.
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        **options,
    )
