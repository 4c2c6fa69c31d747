import json
import os
import signal
from functools import cache
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from ball_hausdorff import _core

DATA = Path(os.environ.get("BH_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data_file():
    """Gives the path of a third-party data file, or skips the test."""

    def find(name):
        if not (DATA / name).exists():
            pytest.skip(f"{name} is third-party data; set BH_DATA to the folder that holds it")
        return DATA / name

    return find


@pytest.fixture(scope="session")
def real_map(data_file):
    """Gives a fresh copy of a real map by name, or skips the test."""
    load = cache(lambda name: gpd.read_parquet(data_file(f"{name}.parquet")))
    return lambda name: load(name).copy()


@pytest.fixture(scope="session")
def cmdstan():
    """Gives the compiled Stan program, or skips the test."""
    cmdstanpy = pytest.importorskip("cmdstanpy", reason="the stan extra is not installed")
    try:
        cmdstanpy.cmdstan_path()
    except ValueError:
        pytest.skip(
            "CmdStan is not installed: `micromamba create -y -p DIR -c conda-forge cmdstan`, "
            "then set CMDSTAN=DIR/bin/cmdstan"
        )
    from ball_hausdorff.stan._cmdstan import compiled

    return compiled()


@pytest.fixture(scope="session", autouse=True)
def _oracles_on_one_thread():
    """BLAS threads spin, which makes the dense oracles crawl on a busy machine."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(scope="session", autouse=True)
def _ctrl_c_interrupts():
    """A shell's background job starts with it ignored, and a test of it would never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def rng():
    return np.random.default_rng(20261231)


@pytest.fixture
def at_each_simd_level():
    """Gives a function's results at each level that this machine runs, the fallback first."""

    def run(compute):
        results = []
        for level in _core.simd_levels():
            _core.limit_simd(level)
            results.append(compute())
        return results

    yield run
    _core.limit_simd(_core.simd_levels()[-1])


def pytest_generate_tests(metafunc):
    """A test marked ``cases(kind)`` runs once for each ``case`` of that kind."""
    if marker := metafunc.definition.get_closest_marker("cases"):
        cases = json.loads(Path(__file__).with_name("cases.json").read_text(encoding="utf-8"))
        chosen = [case for case in cases if case["kind"] in marker.args]
        metafunc.parametrize("case", chosen, ids=[case["id"] for case in chosen])


def pytest_sessionfinish(session):
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and os.environ.get("BH_FORBID_SKIPS"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
