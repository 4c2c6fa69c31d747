from functools import partial
from timeit import repeat

import numpy as np
import pytest
import shapely

import ball_hausdorff as bh


@pytest.fixture(scope="module")
def brazil(real_map):
    return real_map("brazil_municipalities").to_crs(5880)


@pytest.mark.parametrize(("crs", "target"), [(5880, "20×"), (4326, "10×")])
def test_balls_on_a_map(versus, brazil, crs, target):
    ours = partial(bh.balls, brazil.to_crs(crs))
    peer = partial(shapely.minimum_bounding_radius, brazil.geometry.array)
    work = f"`balls`, Brazil in EPSG:{crs}, against shapely's planar radii"
    versus(work, ours, peer, target, rounds=15)


def test_matrix_memory(peak_memory, report):
    setup = "balls = bh.Balls(np.random.rand(10_000, 2), 1.0)"
    peak = peak_memory(setup, "bh.pairwise(balls)")
    report("Peak memory of a 10,000² matrix", f"{peak / 8e8:.3f}× the result", "1.1×")


def ring(n, wobble):
    angles = np.linspace(0, 2 * np.pi, n, endpoint=False)
    radii = 1 + wobble * angles
    return shapely.polygons(np.column_stack([radii * np.cos(angles), radii * np.sin(angles)]))


def boxes(n):
    x, y = np.random.default_rng(0).random((2, n))
    return shapely.box(x, y, x + 1e-3, y + 1e-3)


@pytest.mark.parametrize(
    ("name", "make", "n"),
    [
        ("vertices on a circle", partial(ring, wobble=0), 10**7),
        ("vertices sorted along a spiral", partial(ring, wobble=1), 10**7),
        ("small polygons", boxes, 10**6),
    ],
)
@pytest.mark.parametrize("space", [bh.Euclidean(), bh.Sphere()])
def test_growth(report, name, make, n, space):
    calls = (partial(bh.balls, make(size), space=space) for size in (n // 10, n))
    small, large = (min(repeat(call, number=1, repeat=5)) for call in calls)
    report(
        f"`balls`, {n:,} {name}, {type(space).__name__}",
        f"{large * 1e3:.0f} ms, {large / small:.1f}× the time of a tenth as many",
        "linear",
    )
