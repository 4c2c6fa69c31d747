"""A fit and a cluster, for the Dask tests and benchmarks."""

from functools import cache

from distributed import LocalCluster
from every_model import mixed_map

import ball_hausdorff as bh

#: BLAS orders its sums by the shape of a batch, and the predictions are of order one.
ROUNDING = 1e-12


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
