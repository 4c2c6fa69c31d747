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
from ball_hausdorff.sklearn import BallKernel, BallRegressor, BallTransformer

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


def table(n, crs=3857):
    """Triangles with a smooth response."""
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 10, (n, 1, 2)) + rng.random((n, 3, 2)) / 20
    y = np.sin(corners[:, 0]).sum(axis=1) + rng.normal(0, 0.3, n)
    return gpd.GeoDataFrame({"y": y}, geometry=shapely.polygons(corners), crs=4326).to_crs(crs)


def in_parts(frame):
    return dgpd.from_geopandas(frame, npartitions=2 * CORES if len(frame) > 1000 else 1)


def transformer(x):
    return lambda: BallTransformer().fit_transform(x), lambda: bh.balls(x)


def ball_kernel(x):
    balls, features = bh.balls(x), BallTransformer().fit_transform(x)
    own, direct = BallKernel(1e5, space=balls.space), bh.Exponential(1e5)
    return lambda: own(features), lambda: direct(balls)


def regressor_fit(x):
    return lambda: BallRegressor().fit(x, x["y"]), lambda: bh.fit(x, "y")


def regressor_predict(x):
    regressor = BallRegressor().fit(data := table(100, x.crs), data["y"])
    return lambda: regressor.predict(x), lambda: regressor.model_.predict(x)


def dask_balls(x):
    lazy = in_parts(x)
    return lambda: bh.dask.balls(lazy), lambda: bh.balls(x)


def dask_pairwise(x):
    lazy = in_parts(x)
    return lambda: bh.dask.pairwise(lazy).compute(), lambda: bh.pairwise(x)


def dask_covariance(x):
    lazy, own = in_parts(x), bh.Exponential(1e5)
    return lambda: bh.dask.covariance(own, lazy).compute(), lambda: own(x)


def dask_predict(x):
    lazy, fit = in_parts(x), bh.fit(table(100, x.crs), "y")
    return lambda: bh.dask.predict(fit, lazy).compute(), lambda: fit.predict(x)


#: Each door, with its large size.
DOORS = {
    transformer: 200_000,
    ball_kernel: 5000,
    regressor_fit: 5000,
    regressor_predict: 20_000,
    dask_balls: 200_000,
    dask_pairwise: 8192,
    dask_covariance: 8192,
    dask_predict: 20_000,
}


@pytest.mark.parametrize("crs", [3857, 4326], ids=["plane", "sphere"])
@pytest.mark.parametrize("is_large", [False, True], ids=["small", "large"])
@pytest.mark.parametrize("door", DOORS, ids=lambda door: door.__name__)
def test_door(race, report, door, is_large, crs):
    n = DOORS[door] if is_large else 100
    with dask.config.set(scheduler="threads", num_workers=CORES):
        ours, direct = race(*door(table(n, crs)), 3 if is_large else 9)
    report(
        f"{door.__name__.replace('_', ' ')}, {n:,} rows in EPSG:{crs}, against the direct call",
        f"{ours / direct:.2f}× the time ({ours * 1e3:.4g} ms, {direct * 1e3:.4g} ms)",
    )
