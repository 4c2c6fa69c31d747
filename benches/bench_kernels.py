from functools import partial
from timeit import repeat

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import gamma, kv

import ball_hausdorff as bh


@pytest.mark.parametrize("with_radii", [True, False])
def test_exponential(versus, rng, with_radii):
    balls = bh.Balls(rng.random((8000, 2)), rng.random(8000) / 50)
    # The peer scales the points rather than the matrix.
    points, radii = balls.centers / 0.3, balls.radii[:, None] / 0.3

    def peer():
        matrix = cdist(points, points)
        if with_radii:
            matrix += cdist(radii, radii, "cityblock")
        np.exp(np.negative(matrix, out=matrix), out=matrix)

    work = "8,000² `Exponential`, against `cdist` and an in-place `exp`"
    work += "" if with_radii else " of the centres alone"
    versus(work, partial(bh.Exponential(0.3), balls), peer, "6×" * with_radii, rounds=11)


@pytest.mark.parametrize("space", [bh.Euclidean(), bh.Sphere(57.0)], ids=["plane", "sphere"])
def test_averaged_against_exponential(race, report, rng, space):
    balls = bh.Balls(rng.random((4000, 2)), rng.random(4000) / 50, space=space)
    kernels = [partial(k, balls) for k in (bh.AveragedMatern(0.3, 0.5), bh.Exponential(0.3))]
    work = "4,000² `AveragedMatern`, against `Exponential`" + ", on the sphere" * space.angular
    mine, theirs = race(*kernels, rounds=11)
    measured = f"{mine / theirs:.2f}× the time ({mine * 1e3:.0f} ms, {theirs * 1e3:.0f} ms)"
    report(work, measured, "" if space.angular else "≤ 3×")


def test_matern(versus, rng):
    balls = bh.Balls(rng.random((2000, 2)), rng.random(2000) / 50)

    def peer():
        t = cdist(balls.centers, balls.centers) + cdist(*[balls.radii[:, None]] * 2, "cityblock")
        t = np.sqrt(np.maximum(t, 1e-30) / 0.3)
        return 2**-0.3 / gamma(1.3) * t**1.3 * kv(1.3, t)

    work = "2,000² `Matern`, ν = 1.3, against `scipy.special.kv`"
    versus(work, partial(bh.Matern(0.3, 1.3), balls), peer, "30×", rounds=9, peer_rounds=3)


@pytest.mark.parametrize("kernel", ["Exponential(0.3)", "Matern(0.3, 1.3)"])
def test_memory(peak_memory, report, kernel):
    setup = "balls = bh.Balls(np.random.rand(8000, 2), 1.0)"
    peak = peak_memory(setup, f"bh.{kernel}(balls, sd=2, nugget=0.1)")
    report(f"Peak memory, 8,000² `{kernel}`", f"{peak / 512e6:.3f}× the result", "1.1×")


def test_block_error_and_cost(report, real_map):
    zones, point = real_map("glasgow_iz")[::3], bh.Exponential(5000)
    exact = bh.BlockAverage(point, 1024, seed=1)(zones)
    kernels = {f"`BlockAverage`, {k} points": bh.BlockAverage(point, k) for k in (4, 16, 64, 256)}
    for name, kernel in {**kernels, "`AveragedMatern`": bh.AveragedMatern(5000, 0.5)}.items():
        gaps, seconds = np.abs(kernel(zones) - exact), min(repeat(partial(kernel, zones), number=1))
        measured = (
            f"{seconds * 1e3:.1f} ms; error mean {gaps.mean():.5f}, greatest {gaps.max():.4f}"
        )
        report(f"{name}, 91 Glasgow zones, against 1,024 points", measured)
