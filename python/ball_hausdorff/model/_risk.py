"""The rate of each observed row, with its own effect, and what it is relative to."""

from __future__ import annotations

import numpy as np
from scipy import special

from .._base import Floats
from ..families import LINKS, Family
from ..solvers import Cavities, LeftOut, batches
from ._model import Model
from ._rows import Rows, nearest_in_range

#: Shapes of a gamma variable, and minus the skewness of its logarithm, which rises along them.
_SHAPES = np.geomspace(1e8, 0.02, 400)
_SKEWS = -special.polygamma(2, _SHAPES) / special.polygamma(1, _SHAPES) ** 1.5


def default_reference(model: Model, rows: Rows) -> tuple[float | None, str]:
    """What a risk is relative to, or None if only the user can tell, and the same in words."""
    assert rows.values is not None, "the rows were observed"
    rate = float(rows.values.sum() / rows.sizes.sum())
    if rate == 0:
        return 1.0, "1, as there are no cases"
    # Expected counts are seldom whole, and their total is near that of the cases.
    is_whole = not (rows.sizes % 1).any() and len(np.unique(rows.sizes)) >= 5
    near, far = (1.1, 5) if is_whole else (2, 20)
    factor = max(rate, 1 / rate)
    if model.sizes is None or model.family_class.size_option == "trials" or factor >= far:
        return rate, f"the overall rate, {rate:.5g}"
    if factor <= near:
        return 1.0, "1, as for expected counts"
    return None, (
        f"reference=1 if the offset {model.sizes!r} holds expected counts, "
        f"or reference={rate:.5g}, the overall rate, if it holds a population"
    )


def risks(
    family: Family, responses: Floats, left_out: LeftOut, level: float, limit: float
) -> dict[str, Floats]:
    """The columns of each row's rate, with the chance of passing ``limit``.

    A small count makes its row's posterior skewed. So the log rate, or the log odds, is taken as
    the logarithm of a gamma variable with the same first three cumulants.
    """
    parts = [
        _moments(
            family[rows], responses[rows], left_out.cavities.at(rows), left_out.inflation[rows]
        )
        for rows in batches(np.arange(len(responses)))
    ]
    mean, variance, middle, spread, skew = np.hstack(parts)
    shape = np.exp(np.interp(np.abs(skew), _SKEWS, np.log(_SHAPES)))
    scale = np.where(skew > 0, -1, 1) * np.sqrt(spread / special.polygamma(1, shape))
    origin = middle - scale * special.digamma(shape)
    plain = LINKS[family.link_name]
    columns = {"mean": mean, "sd": np.sqrt(variance)}
    for name, p in {"lower": (1 - level) / 2, "upper": (1 + level) / 2, "median": 0.5}.items():
        gamma = special.gammaincinv(shape, np.where(scale > 0, p, 1 - p))
        columns[name] = plain.inverse(origin + scale * np.log(gamma))
    gamma = np.exp(np.minimum((plain.forward(np.full(len(mean), limit)) - origin) / scale, 99))
    exceedance = np.where(
        scale > 0, special.gammaincc(shape, gamma), special.gammainc(shape, gamma)
    )
    return columns | {"exceedance": exceedance}


def _moments(family: Family, responses: Floats, cavity: Cavities, inflation: Floats) -> Floats:
    """The mean and variance of each row's rate, then the mean, variance and skewness of its log."""
    rule = family.rule(responses, cavity.mean, cavity.variance)
    eta, weights = rule.nodes, family.posterior(responses, rule)[0]
    rates = family.link.inverse(eta)

    def expected(values: Floats) -> Floats:
        return np.asarray((weights * values).sum(axis=0))

    # A censored count stands as the one in its range that is nearest to its expected value.
    responses = nearest_in_range(responses, family.sides, family.exposure * expected(rates))
    factor, shape = family.own_effect(responses, eta)
    # Given η, the logarithm of the own effect has these cumulants.
    centres = family.link.logarithm(eta) + np.log(factor) + special.digamma(shape) - np.log(shape)
    gaps = (centres - expected(centres)) * np.sqrt(inflation)
    spread = expected(gaps**2) + special.polygamma(1, shape)
    third = expected(gaps**3) + special.polygamma(2, shape)
    rates = factor * rates
    mean = expected(rates)
    variance = inflation * expected((rates - mean) ** 2) + expected(rates**2) / shape
    return np.array([mean, variance, expected(centres), spread, third / spread**1.5])
