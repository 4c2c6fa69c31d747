"""The distribution of a unit's amount, which has a floor and a ceiling and may be counted."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..._base import Flags, Floats
from .._pieces import ratio, totals
from ._bounds import Bounds

#: A limit that lies this many sds away is as good as none.
_FAR = 1e5
#: The arrays that ``_sharing`` describes, and the amounts in each of any ``draws``.
Pairs = dict[str, Any]


def by_zone(pairs: Pairs) -> Any:
    """Each zone, with the positions of its pairs."""
    return pd.Series(pairs["row"]).groupby(pairs["row"]).indices.items()


def columns_of(pairs: Pairs, grain: float, level_variances: Floats, z: float, count: int) -> Floats:
    """The units' draws, after the first ``count`` of their mean, sd, lower, upper and rate.

    The limits lie at ``z`` normal deviates.
    """
    by_unit = partial(totals, pairs["unit"], count=len(level_variances))
    amounts = [pairs[n] for n in ("least", "mean", "most", "slope", "variance", "rate", "area")]
    floor, mean, ceiling, slope, variance, rate, area = map(by_unit, amounts)
    sd = np.sqrt(slope**2 * level_variances + variance)
    sd, lower, upper = spread(mean, sd, floor, ceiling, z)
    if grain:
        below, above = np.diff(amounts[:3], axis=0)
        noise = np.sqrt(by_unit(grain * below * (1 - ratio(below, below + above))))
        sd = np.hypot(sd, noise)
        # Counting adds on the scale of square roots, where it has one variance at any mean.
        root, low, high = np.sqrt(np.maximum([mean, lower, upper] - floor, 0))
        half = z / 2 * ratio(noise, root)
        # Without the last term, a count of 0 would be ruled out wherever 1 is expected.
        lower = floor + np.maximum(root - np.hypot(root - low, half), 0) ** 2 - half**2
        upper = floor + (root + np.hypot(high - root, half)) ** 2
    rows = [mean, sd, lower.clip(floor, mean), upper.clip(mean, ceiling), ratio(rate, area)]
    return np.where(area > 0, [*rows[:count], *map(by_unit, pairs["draws"])], np.nan)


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


def dealt(
    expected: Floats,
    sizes: Floats,
    tiles: Flags,
    bounds: Bounds,
    grain: float,
    rng: np.random.Generator,
) -> Floats:
    """The counts of one zone's pairs in each draw, once its own is dealt out by chance."""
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
