"""On worker processes, which listen on loopback alone."""

import os
import shutil
import threading
from collections import Counter
from functools import partial

import dask
import dask_geopandas as dgpd
import numpy as np
import psutil
import pytest
import shapely
import zarr
from dask_support import ROUNDING, fitted, loopback_cluster
from distributed import Client
from every_model import mixed_map

import ball_hausdorff as bh
from ball_hausdorff.solvers import Predictor

#: Bytes for each of two workers. The libraries alone take about half.
MEMORY_LIMIT = 500_000_000
#: Seconds that only a hang would take, however loaded the machine is.
PATIENCE = 120


@pytest.fixture(scope="module", autouse=True)
def client(tmp_path_factory):
    settings = {
        "temporary-directory": str(tmp_path_factory.mktemp("dask")),
        "distributed.comm.timeouts.connect": PATIENCE,
        "distributed.comm.timeouts.tcp": PATIENCE,
        "distributed.scheduler.no-workers-timeout": PATIENCE,
        "distributed.deploy.lost-worker-timeout": PATIENCE,
        # A worker past its limit is still killed, but none may pause for good below it.
        "distributed.worker.memory.pause": False,
    }
    with (
        dask.config.set(settings),
        loopback_cluster(threads_per_worker=2, memory_limit=MEMORY_LIMIT) as cluster,
        Client(cluster) as client,
    ):
        client.wait_for_workers(2, timeout=PATIENCE)
        yield client


def test_the_cluster_listens_on_loopback_alone(client):
    def listening():
        process = psutil.Process()
        # psutil 6 renamed it.
        sockets = (getattr(process, "net_connections", None) or process.connections)()
        return {socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN}

    assert listening().union(*client.run(listening).values()) == {"127.0.0.1"}


def test_files_to_a_covariance_matrix(tmp_path):
    frame, kernel = mixed_map(90), bh.BlockAverage(bh.Exponential(3e5), points=4)
    dgpd.from_geopandas(frame, npartitions=5, sort=False).to_parquet(tmp_path)
    lazy = bh.dask.covariance(kernel, dgpd.read_parquet(tmp_path), sd=1.5, nugget=0.1, chunks=32)
    assert lazy.compute().tobytes() == kernel(frame, sd=1.5, nugget=0.1).tobytes()


def test_an_error_on_a_worker_names_the_row():
    frame = mixed_map(40)
    frame.loc["site 23", "geometry"] = shapely.Point(0, 100)
    with pytest.raises(ValueError, match=r"partition 2, .* position 3 \(index 'site 23'\)"):
        bh.dask.balls(dgpd.from_geopandas(frame, npartitions=4, sort=False))


def test_no_thread_factorises_a_fit_twice(client, tmp_path):
    def record_factorisations():
        original = Predictor.__init__

        def recorded(*args):
            with (tmp_path / "factorised").open("a") as log:
                print(f"{os.getpid()}:{threading.get_ident()}", file=log)
            original(*args)

        Predictor.__init__ = recorded

    client.run(record_factorisations)
    new = mixed_map(240, seed=3)
    lazy = bh.dask.predict(fitted(), dgpd.from_geopandas(new, npartitions=24, sort=False))
    found, expected = (t[["mean", "sd"]] for t in (lazy.compute(), fitted().predict(new)))
    np.testing.assert_allclose(found, expected, rtol=0, atol=ROUNDING)
    # A worker's threads may each build one if they start together, since a fit holds no lock.
    assert set(Counter((tmp_path / "factorised").read_text().split()).values()) == {1}


def test_a_matrix_beyond_memory_reaches_zarr_though_a_worker_dies(client, rng, tmp_path, request):
    n, side, store, marker = 20_000, 1000, tmp_path / "matrix.zarr", tmp_path / "stopped"
    request.addfinalizer(partial(shutil.rmtree, store, ignore_errors=True))
    balls = bh.Balls(rng.random((n, 2)), rng.random(n))
    matrix = bh.dask.pairwise(balls, chunks=side)
    assert matrix.nbytes > 3 * (2 * MEMORY_LIMIT)

    def die_midway(block, block_id=None):
        if block_id == (10, 10) and not marker.exists():
            marker.write_text(str(os.getpid()))
            os._exit(1)
        return block

    before = set(client.run(os.getpid).values())
    matrix.map_blocks(die_midway, meta=matrix._meta).to_zarr(str(store))

    client.wait_for_workers(2, timeout=PATIENCE)
    # The other worker stayed within its limit, or it too would have been replaced.
    assert before - set(client.run(os.getpid).values()) == {int(marker.read_text())}
    written = zarr.open(str(store), mode="r")
    for start in range(0, n, side):
        rows = slice(start, start + side)
        assert np.array_equal(written[rows], bh.pairwise(balls[rows], balls))
