"""What the size of a unit says about its density."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from ..._base import Floats
from ...solvers import Solution
from .._pieces import parts_of, ratio

#: Units within this share of the largest one's area are like it.
_ALIKE = 0.2
#: The sd of the prior on the power of a zone's size, and on that of a unit's. Where the two
#: cannot be told apart, as when all zones hold as many units, the units get the credit.
POWER_SDS = {"zone_size_power": 0.3, "size_power_between": 1.0}
#: Log sizes that the other regressors explain to within this add nothing.
_ROUNDING = 1e-4


class Power(NamedTuple):
    """The power of a unit's size to which its density is proportional, within a zone."""

    mean: float = 0.0
    variance: float = 0.0

    @classmethod
    def within(cls, solution: Solution, irregularity: float) -> Power:
        """From a fit whose last regressors are those of :func:`size_columns`.

        Whatever else sets the zones apart could go with size, so the powers between and within
        them may differ by as much as would mimic the unexplained variance. Beforehand it is as
        likely as not that size says nothing, so a power within its error is taken for chance.
        """
        _, coefficients, factor = solution.estimate
        between = coefficients[-1]
        variance = factor[-1] @ factor[-1]
        prior = POWER_SDS["size_power_between"] ** 2
        seen = solution.observations
        assert seen.errors is not None, "pseudo-observations have variances"
        residuals = seen.values - seen.regressors @ coefficients
        unexplained = max(
            residuals @ residuals / (len(seen) - len(coefficients)) - np.median(seen.errors), 0
        )
        uncertainty = variance + unexplained / seen.regressors[:, -1].var()
        trust = 1 / (1 + uncertainty / prior)
        share = variance / (variance + prior)
        chance = irregularity * special.expit(
            (np.log(share) + (1 - share) * between**2 / variance) / 2
        )
        # At -1 all units hold the same, and none holds less for being larger.
        power = max(trust * between, -1)
        return cls(chance * power, chance * (trust * uncertainty + (1 - chance) * power**2))


def irregularity(areas: Floats) -> float:
    """1 for units that may be drawn to hold alike, falling to 0 for a grid, clipped or not.

    It falls as the units like the largest come to cover from a quarter to half of the map.
    """
    if not areas.any():
        return 0.0
    alike = areas[areas > (1 - _ALIKE) * areas.max()].sum() - areas.max()
    return float(np.clip(2 - 4 * alike / areas.sum(), 0, 1))


def power_sds(pieces: pd.DataFrame, is_by_area: bool) -> dict[str, float]:
    """The sd of the prior on each power.

    The power of a zone's area guards against units that are its fragments. Where they are many
    and small, the zone was built from them instead, and must not take the credit for their sizes.
    """
    if not is_by_area:
        return POWER_SDS
    shares = pieces.groupby(["row", "unit"])["cover"].sum()
    usual_share = (shares**2).groupby("row").sum().mean()
    return POWER_SDS | {"zone_size_power": usual_share * POWER_SDS["zone_size_power"]}


def size_columns(pieces: pd.DataFrame, regressors: Floats) -> pd.DataFrame:
    """The log size of each piece's zone and unit, where the zones can show their effects."""
    zones = pd.factorize(pieces["row"])[0]
    weights = pieces["weight"]
    means = parts_of(pieces, weights, zones).means
    sizes = pieces["covariate_size"]
    is_known = pieces["is_known"]
    typical = ratio(means @ (sizes * is_known), means @ is_known)
    # Zones can be drawn to hold alike too, which must not be credited to their fragments.
    found = pd.DataFrame(
        {
            "zone_size_power": np.log(np.bincount(zones, weights))[zones],
            "size_power_between": np.where(is_known, sizes, typical[zones]),
        }
    )
    for first in range(2):
        x = np.hstack([np.linalg.qr(means @ regressors)[0], means @ found.iloc[:, first:]])
        if len(x) - 1 > x.shape[1] == np.linalg.matrix_rank(x, _ROUNDING):
            return found.iloc[:, first:]
    return found.iloc[:, :0]
