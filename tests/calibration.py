"""Means of a simulated field over points, cells and large areas, shared with the benchmarks."""

from functools import cache

import geopandas as gpd
import numpy as np
import shapely
from scipy.spatial.distance import cdist

import ball_hausdorff as bh

SIDE, SUPPORTS = 60, ("points", "cells", "areas")


@cache
def _root(scale):
    pixels = np.indices((SIDE, SIDE)).reshape(2, -1).T
    return np.linalg.cholesky(np.exp(-cdist(pixels, pixels) / scale))


def world(rng, scale):
    """An exponential field on a lattice, drawn without the library."""
    return (_root(scale) @ rng.normal(size=SIDE**2)).reshape(SIDE, SIDE)


def means(field, support, n, rng):
    """Lattice points, cells of 3 × 3, or rectangles with sides from 4 to 24, and their means."""
    if support == "areas":
        sizes = rng.integers(4, 25, (n, 2))
        low = rng.integers(0, SIDE - sizes + 1)
    else:
        step = 1 if support == "points" else 3
        low = step * np.column_stack(
            np.divmod(rng.permutation((SIDE // step) ** 2)[:n], SIDE // step)
        )
        sizes = np.full((n, 2), step)
    high = low + sizes
    truth = [field[a:c, b:d].mean() for (a, b), (c, d) in zip(low, high, strict=True)]
    shapes = shapely.points(low + 0.5) if support == "points" else shapely.box(*low.T, *high.T)
    return gpd.GeoDataFrame({"truth": truth}, geometry=shapes)


def coverage(*arguments, **options):
    """The share of 95% intervals that hold the true mean, on each support."""
    return dict(zip(SUPPORTS, shares_by_world(*arguments, **options).mean(axis=1), strict=True))


def shares_by_world(observed, n, seeds, noise=0.3, scale=12, **options):
    """That share for each support, a row each, in each simulated world."""
    shares = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        field = world(rng, scale)
        table = means(field, observed, n, rng)
        model = bh.fit(table.assign(y=table["truth"] + rng.normal(0, noise, n)), "y", **options)
        for support in SUPPORTS:
            new = means(field, support, 30, rng)
            found = model.predict(new, target="latent")
            shares.append(new["truth"].between(found["lower"], found["upper"]).mean())
    return np.reshape(shares, (-1, len(SUPPORTS))).T
