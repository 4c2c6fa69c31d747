"""Counts, amounts and surveys: calibration on simulated maps, and scores on real ones."""

import time

import numpy as np
import pytest
import shapely
from fields import SIDE, cell_means, cells, coverage, field, table

import ball_hausdorff as bh

SEEDS = 12
#: From few areas the coverage varies by 8 points between fields, so those take more.
FIELDS = {25: 200, 100: 50, 1000: SEEDS}


def areas(count):
    """Rectangles of whole fine cells, and the one that each fine cell lies in."""
    columns, rows = {25: (5, 5), 100: (10, 10), 1000: (40, 25)}[count]
    x, y = np.indices((200, 200)).reshape(2, -1)[::-1]
    owners = y * rows // 200 * columns + x * columns // 200
    i, j = np.divmod(np.arange(count), columns)
    width, height = 100 / columns, 100 / rows
    return shapely.box(j * width, i * height, (j + 1) * width, (i + 1) * height), owners


@pytest.mark.parametrize("count", [25, 100, 1000])
def test_counts_summed_to_areas(report, count):
    (shapes, owners), ratios, shares = areas(count), [], []
    for seed in range(FIELDS[count]):
        z = field(seed, 12)
        rates = cell_means(lambda xy, z=z: np.exp(z(xy)), 200)
        cases = np.bincount(owners, np.random.default_rng(seed).poisson(rates))
        data = table(shapes, y=cases, n=np.bincount(owners))
        model = bh.fit(data, "y", family="poisson", offset="n")
        found = model.predict(cells(50), target="latent")
        ratios.append(found["mean"].mean() * 200**2 / cases.sum())
        shares.append(coverage(found, cell_means(lambda xy, z=z: np.exp(z(xy)), 50)))
    report(
        f"Counts summed to {count:,} areas: the cells' total over the areas'; coverage",
        f"{np.mean(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f}); {np.mean(shares):.1%}",
        "within 5%; 92% to 98%",
    )


@pytest.mark.parametrize("rate", [0.003, 0.03])
def test_rare_events(report, rate):
    ratios, shares = [], []
    for seed in range(SEEDS // 2):
        rng, z = np.random.default_rng(seed), field(seed, 12)
        truth = cell_means(lambda xy, z=z: rate * np.exp(z(xy) - 0.5), SIDE // 4)
        data = table(cells(SIDE // 4), y=rng.poisson(truth))
        found = bh.fit(data, "y", family="poisson").predict(cells(50), target="latent")
        ratios.append(found["mean"].mean() / data["y"].mean())
        shares.append(coverage(found, cell_means(lambda xy, z=z: rate * np.exp(z(xy) - 0.5), 50)))
    report(
        f"{rate} cases a row in 10,000 rows: the same",
        f"{np.mean(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f}); {np.mean(shares):.1%}",
        "within 5%; 92% to 98%",
    )


@pytest.mark.parametrize("count", [25, 100])
def test_areas_that_are_empty_at_random(report, rng, count):
    ratios = []
    for busy in np.repeat([20, 1000], SEEDS):
        means = busy * rng.lognormal(0, 0.3, count) * (rng.random(count) < 0.5)
        data = table(areas(count)[0], y=rng.poisson(means))
        found = bh.fit(data, "y", family="poisson").predict(data)
        ratios.append(found["mean"].sum() / data["y"].sum())
    report(
        f"Half of {count} areas empty at random: the predicted total over the observed",
        f"{np.mean(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
    )


def test_catches(report, real_map):
    tows = real_map("cod")
    depth = np.log(tows["depth"] / tows["depth"].median())
    tows = tows.assign(depth=depth, squared=depth**2)
    runs = {
        "Rockfish": (real_map("yelloweye"), "catch", {"family": "poisson", "offset": "hooks"}),
        "Cod": (tows, "density", {"family": "tweedie", "covariates": ["depth", "squared"]}),
    }
    for name, (data, response, options) in runs.items():
        scores = bh.cross_validate(data, response, folds=5, **options).scores.loc["overall"]
        mean, sd = data[response].agg(["mean", "std"])
        values = data[response].to_numpy()
        climate = np.abs(values - values[:, None]).mean() / 2
        report(f"{name}: CRPS; that of all the rows", f"{scores['crps']:.1f}; {climate:.1f}")
        report(
            f"{name}, held out: the mean; RMSE; coverage",
            f"{mean + scores['bias']:.1f} for {mean:.1f}; {scores['rmse']:.1f}, where a constant "
            f"has {sd:.1f}; {scores['coverage']:.1%}",
        )


def test_counts_over_areas(report, real_map):
    counties = real_map("us_counties_ncovr")
    runs = {
        "Glasgow's 134 zones": (real_map("glasgow_iz").dropna(), "observed", "expected"),
        "3,085 counties": (counties, "hc90", "po90"),
    }
    for name, (data, response, offset) in runs.items():
        times = []
        for _ in range(3):
            start = time.perf_counter()
            assert bh.fit(data, response, family="poisson", offset=offset).converged
            times.append(time.perf_counter() - start)
        report(f"Poisson fit of {name}", f"{min(times):.2f} s")
