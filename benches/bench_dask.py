import shutil
import time
from timeit import repeat

import dask
import dask_geopandas as dgpd
import geopandas as gpd
import numpy as np
import pytest
import shapely
from dask_support import loopback_cluster
from distributed import Client

import ball_hausdorff as bh

CORES = 2


@pytest.fixture(scope="module", params=["threads", "processes"])
def scheduler(request):
    if request.param == "threads":
        with dask.config.set(scheduler="threads", num_workers=CORES):
            yield request.param
    else:
        with loopback_cluster(threads_per_worker=1) as cluster, Client(cluster):
            yield request.param


def random_balls(n):
    rng = np.random.default_rng(0)
    return bh.Balls(rng.random((n, 2)), 0.01 * rng.random(n))


def visit(matrix):
    """Computes every block and keeps one entry of each."""
    ones = tuple((1,) * blocks for blocks in matrix.numblocks)
    return matrix.map_blocks(lambda b: b[:1, :1].copy(), chunks=ones, meta=matrix._meta).compute()


@pytest.mark.parametrize("kernel", [None, bh.Matern(0.1, 1.3)], ids=["bh", "Matern"])
def test_throughput(race, report, scheduler, kernel):
    n = 32_768
    x, y = random_balls(2 * n)[:n], random_balls(2 * n)[n:]

    def in_memory():
        # In bands of 1 GB, so that the benchmark runs on a laptop.
        for start in range(0, n, 4096):
            (kernel or bh.pairwise)(x[start : start + 4096], y, workers=CORES)

    def lazily():
        visit(bh.dask.covariance(kernel, x, y) if kernel else bh.dask.pairwise(x, y))

    ours, peer = race(lazily, in_memory, 3)
    report(
        f"{n:,}² {'Matérn' if kernel else 'bh'} matrix, {scheduler}, against memory",
        f"{ours / peer:.2f}× the time ({ours:.2f} s, {peer:.2f} s; {n * n / ours:.2g} entries/s)",
        "1.5×",
    )


@pytest.mark.filterwarnings("ignore:Sending large graph")
def test_corner(report, scheduler):
    balls = random_balls(10**6)
    times = repeat(lambda: bh.dask.pairwise(balls)[-1000:, :1000].compute(), number=1, repeat=3)
    report(f"1,000² corner of a 10⁶ × 10⁶ matrix, {scheduler}", f"{min(times):.2f} s", "seconds")


def test_zarr(report, scheduler, tmp_path):
    matrix = bh.dask.pairwise(random_balls(16_384))
    start = time.perf_counter()
    matrix.to_zarr(str(tmp_path / "matrix.zarr"))
    seconds = time.perf_counter() - start
    stored = sum(path.stat().st_size for path in tmp_path.rglob("*"))
    shutil.rmtree(tmp_path / "matrix.zarr")
    report(
        f"16,384² bh matrix to Zarr, {scheduler}",
        f"{seconds:.1f} s, {matrix.nbytes / seconds / 1e6:.0f} MB/s, "
        f"stored in {stored / matrix.nbytes:.0%} of its size",
    )


@pytest.fixture(scope="module")
def fit_and_grid(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("grid")
    data = gpd.GeoDataFrame(geometry=shapely.points(rng.random((10_000, 2))))
    data["y"] = bh.simulate(data, bh.Exponential(0.1), seed=rng, nugget=0.1)[0]
    x, y = np.mgrid[:1:400j, :1:400j].reshape(2, -1)
    grid = gpd.GeoDataFrame(geometry=shapely.box(x, y, x + 0.0025, y + 0.0025))
    dgpd.from_geopandas(grid, npartitions=8).to_parquet(folder)
    return bh.fit(data, "y", kernel=bh.Exponential()), folder, len(grid)


def test_prediction(race, report, scheduler, fit_and_grid):
    fit, folder, cells = fit_and_grid
    ours, peer = race(
        lambda: bh.dask.predict(fit, dgpd.read_parquet(folder))["mean"].mean().compute(),
        lambda: fit.predict(gpd.read_parquet(folder), workers=CORES)["mean"].mean(),
        2,
    )
    report(
        f"{cells:,} cells from GeoParquet and a fit to 10,000 rows, {scheduler}, against memory",
        f"{ours / peer:.2f}× the time ({ours:.1f} s, {peer:.1f} s; {cells / ours:,.0f} cells/s)",
    )
