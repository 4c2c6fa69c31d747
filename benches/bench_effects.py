"""What curves and groups cost, beside straight lines and beside GPBoost."""

import time

import numpy as np
import pytest
from accuracy.accuracy_jobs import LEAGUE, league_scores
from fields import field, grid, table

import ball_hausdorff as bh

NAMES = list("abcdefgh")


def regression(rng, xy):
    x, crew = rng.random((8, len(xy))), rng.integers(0, 400, len(xy))
    y = field(0, 15)(xy) + np.sin(5 * x[0]) + x[1] * x[2] + x[3] + rng.normal(0, 0.5, len(xy))
    grouped = field(0, 15)(xy) + rng.normal(0, 0.5, 400)[crew] + rng.normal(0, 0.5, len(xy))
    return table(xy, y=y, grouped=grouped, crew=crew, **dict(zip(NAMES, x, strict=True)))


def ratio(times):
    return f"{times[0] / times[1]:.2g} times ({times[0]:.2f} s, {times[1]:.2f} s)"


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_league(report, real_map, data_file):
    times = np.zeros(2)
    for name in LEAGUE:
        for k, is_flexible in enumerate([True, False]):
            start = time.perf_counter()
            league_scores(name, real_map, data_file, is_flexible)
            times[k] += time.perf_counter() - start
    report("The league with curves and a fitted transform, over the default", ratio(times), "4")


def test_eight_curves(race, report, rng):
    data = regression(rng, rng.uniform(0, 100, (20_000, 2)))
    times = race(
        lambda: bh.fit(data, "y", smooth=NAMES), lambda: bh.fit(data, "y", covariates=NAMES), 2
    )
    report("Eight curves on 20,000 rows, over eight lines", ratio(times), "6")


def test_a_map_with_three_curves(race, report, rng):
    data, new = regression(rng, rng.uniform(0, 100, (2000, 2))), regression(rng, grid(500))
    curves, lines = (bh.fit(data, "y", **{kind: NAMES[:3]}) for kind in ("smooth", "covariates"))
    times = race(lambda: curves.predict(new), lambda: lines.predict(new), 3)
    report("A map of 250,000 points with three curves, over three lines", ratio(times), "3")


def test_groups_beside_gpboost(race, report, rng):
    gpboost = pytest.importorskip("gpboost")
    data = regression(rng, rng.uniform(0, 100, (20_000, 2)))

    def peer():
        model = gpboost.GPModel(
            group_data=data["crew"].to_numpy(),
            gp_coords=data.get_coordinates().to_numpy(),
            cov_function="exponential",
            gp_approx="vecchia",
            num_neighbors=30,
            likelihood="gaussian",
        )
        model.fit(y=data["grouped"].to_numpy(), X=np.ones((len(data), 1)))

    times = race(lambda: bh.fit(data, "grouped", groups="crew"), peer, 2, 1)
    report("400 groups on 20,000 rows, over GPBoost", ratio(times), "a third")
