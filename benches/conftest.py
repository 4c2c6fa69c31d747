"""Collects each benchmark's comparison and prints the table for docs/performance.md."""

import os
import runpy
import subprocess
import sys
import time
from pathlib import Path

import pytest

_shared = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "conftest.py"))
cmdstan, data_file, real_map, rng = map(_shared.get, ("cmdstan", "data_file", "real_map", "rng"))

_rows = []


@pytest.fixture
def report():
    """Adds a row to the table: the work, what was measured, and the target."""
    return lambda work, measured, target="": _rows.append((work, measured, target))


@pytest.fixture
def release():
    """The folder from which the release at commit 058b2ee is imported, or None."""
    folder = os.environ.get("BH_RELEASE")
    assert not folder or Path(folder, "ball_hausdorff").is_dir(), "BH_RELEASE holds no package"
    return folder


@pytest.fixture
def versus(race, report):
    """Races ours against a peer, and reports how many times faster it was."""

    def run(work, ours, peer, target="", **rounds):
        mine, theirs = race(ours, peer, **rounds)
        report(
            work,
            f"{theirs / mine:.3g}× faster ({mine * 1e3:.4g} ms, {theirs * 1e3:.0f} ms)",
            target,
        )

    return run


@pytest.fixture
def race(benchmark):
    """Gives the best times of ours and of a peer, run in turn so that both meet the same load."""

    def run(ours, peer, rounds=7, peer_rounds=None):
        times = []

        def time_peer():
            if len(times) < (peer_rounds or rounds):
                start = time.perf_counter()
                peer()
                times.append(time.perf_counter() - start)

        benchmark.pedantic(ours, setup=time_peer, rounds=rounds)
        return benchmark.stats.stats.min, min(times)

    return run


@pytest.fixture
def peak_memory():
    """Gives the peak bytes that ``statement`` adds to a fresh Linux process after ``setup``."""

    def measure(setup, statement):
        program = f"""
import numpy as np, ball_hausdorff as bh
status = lambda key: 1024 * int(open("/proc/self/status").read().split(key + ":")[1].split()[0])
{setup}
open("/proc/self/clear_refs", "w").write("5")
before = status("VmRSS")
{statement}
print(status("VmHWM") - before)
"""
        return int(subprocess.check_output([sys.executable, "-c", program]).split()[-1])

    return measure


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("table for the docs")
    for row in [("Work", "Measured", "Target"), ("---",) * 3, *_rows]:
        terminalreporter.write_line(f"| {' | '.join(row)} |")
