"""Summaries of an equal mixture over posterior draws, which are the rows of each array."""

import numpy as np
from scipy import special

from .._base import Floats

#: Halvings of the bracket about a quantile, which leave 1e-9 of it.
_HALVINGS = 30
#: Simulated counts behind an interval. Its limits are then within about 0.03 sd.
_COUNTS = 10_000


def normal(means: Floats, variances: Floats, level: float) -> dict[str, Floats]:
    """The mean, sd and central interval of a mixture of normals."""
    sds = np.sqrt(variances)
    lower, upper = (_quantile(means, sds, p) for p in _tails(level))
    return _moments(means, variances) | {"lower": lower, "upper": upper}


def lognormal(means: Floats, variances: Floats, level: float) -> dict[str, Floats]:
    """The same for its exponential."""
    limits = {name: np.exp(values) for name, values in normal(means, variances, level).items()}
    return limits | _moments(*_lognormal_moments(means, variances))


def poisson(means: Floats, variances: Floats, level: float) -> dict[str, Floats]:
    """The same for a Poisson count, whose rate is that exponential."""
    rates, spread = _lognormal_moments(means, variances)
    repeats, limits = -(-_COUNTS // len(means)), np.empty((2, means.shape[1]))
    normals = np.random.default_rng(0).standard_normal((repeats, len(means)))
    for target, (mean, sd) in enumerate(zip(means.T, np.sqrt(variances.T), strict=True)):
        # Seeded for each target, so that its interval does not depend on the others.
        counts = np.random.default_rng(1).poisson(np.exp(mean + sd * normals))
        limits[:, target] = np.quantile(counts, _tails(level), method="inverted_cdf")
    return _moments(rates, rates + spread) | {"lower": limits[0], "upper": limits[1]}


def empirical(draws: Floats, level: float) -> dict[str, Floats]:
    """The same for the draws themselves."""
    lower, upper = np.quantile(draws, _tails(level), axis=0)
    return {"mean": draws.mean(axis=0), "sd": draws.std(axis=0), "lower": lower, "upper": upper}


def _tails(level: float) -> list[float]:
    return [(1 - level) / 2, (1 + level) / 2]


def _moments(means: Floats, variances: Floats) -> dict[str, Floats]:
    return {"mean": means.mean(axis=0), "sd": np.sqrt(variances.mean(axis=0) + means.var(axis=0))}


def _lognormal_moments(means: Floats, variances: Floats) -> tuple[Floats, Floats]:
    mean = np.exp(means + variances / 2)
    return mean, mean**2 * np.expm1(variances)


def _quantile(means: Floats, sds: Floats, p: float) -> Floats:
    own = means + sds * special.ndtri(p)
    low, high = own.min(axis=0), own.max(axis=0)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        # A draw has no spread at a site whose field it holds.
        steps = np.where(middle < means, -np.inf, np.inf)
        is_above = special.ndtr(np.divide(middle - means, sds, steps, where=sds > 0)).mean(0) >= p
        low, high = np.where(is_above, low, middle), np.where(is_above, middle, high)
    quantile: Floats = (low + high) / 2
    return quantile
