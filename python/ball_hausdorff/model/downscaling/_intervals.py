"""The distribution of a unit's amount, which has a floor and a ceiling and may be counted."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from ..._base import Floats
from .._pieces import ratio, totals
from ._bounds import Bounds

#: A limit that lies this many sds away is as good as none.
_FAR = 1e5


def columns_of(
    pairs: pd.DataFrame, level_variances: Floats, grain: float | None, z: float
) -> dict[str, Floats]:
    """The units' columns from their ``pairs``, with the limits at ``z`` normal deviates."""
    by_unit = partial(totals, pairs["unit"].to_numpy(), count=len(level_variances))
    amounts = pairs[["least", "mean", "most", "slope", "variance", "rate", "area"]].to_numpy().T
    floor, mean, ceiling, slope, variance, rate, area = map(by_unit, amounts)
    sd = np.sqrt(slope**2 * level_variances + variance)
    sd, lower, upper = spread(mean, sd, floor, ceiling, z)
    if grain is not None:
        below, above = np.diff(amounts[:3], axis=0)
        noise = by_unit(grain * below * (1 - ratio(below, below + above)))
        lower, upper = floor + _with_counting(mean - floor, lower - floor, upper - floor, noise, z)
        sd = np.hypot(sd, np.sqrt(noise))
    return {
        "mean": mean,
        "sd": sd,
        "lower": lower.clip(floor, mean),
        "upper": upper.clip(mean, ceiling),
        "rate": ratio(rate, area),
    }


def spread(
    mean: Floats, sd: Floats, floor: Floats, ceiling: Floats, z: float
) -> tuple[Floats, Floats, Floats]:
    """The sd and the limits, at ``z`` normal deviates, of a variable that stays in a range.

    ``sd`` is that of its linearisation. It is taken to be Φ(μ + σZ) stretched over the range,
    which tends to a lognormal as one end recedes, and to a normal as both do.
    """
    below, above = np.minimum([mean - floor, ceiling - mean], _FAR * sd).clip(1e-300)
    width = below + above
    share = np.maximum(np.minimum(below, above) / width, 1e-100)
    middle = special.ndtri(share)
    sigma = sd / width * np.sqrt(2 * np.pi) * np.exp(middle**2 / 2)
    # Past z, the mean of a lognormal outruns its upper limit.
    sigma = np.minimum(sigma, max(z, 2) / np.maximum(-middle, 1e-3))
    inward, outward = width * np.abs(
        special.ndtr(middle * np.hypot(1, sigma) + np.outer([z, -z], sigma)) - share
    )
    # The variance is Plackett's integral, in which nothing cancels.
    top = np.arcsin(sigma**2 / (1 + sigma**2))
    nodes, weights = np.polynomial.legendre.leggauss(4)
    heights = np.exp(-(middle**2) / (1 + np.sin(np.outer((nodes + 1) / 2, top))))
    lower = mean - np.where(below < above, outward, inward)
    upper = mean + np.where(below < above, inward, outward)
    return width * np.sqrt(weights @ heights * top / (4 * np.pi)), lower, upper


def _with_counting(
    mean: Floats, lower: Floats, upper: Floats, noise: Floats, z: float
) -> tuple[Floats, Floats]:
    """The limits of a count, widened for counting of variance ``noise``.

    The two add on the scale of square roots, where counting has one variance at any mean.
    """
    root = np.sqrt(mean)
    half = z / 2 * np.sqrt(np.divide(noise, mean, out=np.zeros_like(mean), where=mean > 0))
    below = np.hypot(root - np.sqrt(lower.clip(0)), half)
    above = np.hypot(np.sqrt(upper) - root, half)
    # Without the last term, a count of 0 would be ruled out wherever 1 is expected.
    return np.maximum(root - below, 0) ** 2 - half**2, (root + above) ** 2


def dealt(
    expected: Floats, pairs: pd.DataFrame, bounds: Bounds, grain: float, rng: np.random.Generator
) -> Floats:
    """The counts of one zone's ``pairs`` in each draw, once its own is dealt out by chance."""
    tiles = pairs["is_tile"].to_numpy()
    sizes = pairs["size"].to_numpy()
    start = bounds.low * sizes
    is_capped = bounds.high < np.inf
    if is_capped and expected[0] @ tiles > (start + 0.501 * bounds.unit * sizes) @ tiles:
        # Those who do not count are then the fewer, and are dealt instead.
        start = bounds.high * sizes
    expected = expected - start
    total = expected[0] @ tiles
    things = int(np.clip(np.round(abs(total) / grain), 1, 2.0**53))
    chances = np.clip(expected / (expected @ tiles)[:, None], 0, 1)
    counts = rng.binomial(things, chances)
    counts[:, tiles] = rng.multinomial(things, chances[:, tiles])
    amounts = counts * abs(total / things)
    if is_capped:
        # What passes a ceiling goes to where there is room.
        amounts = np.minimum(amounts, bounds.unit * sizes)
        room = (bounds.unit * sizes - amounts) * tiles
        amounts += room * ((abs(total) - amounts @ tiles) / room.sum(axis=1))[:, None]
    return np.asarray(np.maximum(start + np.sign(total) * amounts, 0))
