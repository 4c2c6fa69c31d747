"""What the way that units were drawn says about the density of a count.

Census units are drawn to hold alike, so large ones are sparse. Town limits are drawn around people,
so the gaps between them are sparse. Grids and points say nothing.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from ..._base import Floats
from ...geometry import Balls
from ...solvers import Solution
from .._estimation import COEFFICIENT_SD
from .._pieces import parts_of, ratio
from .._priors import neighbors_of

#: Units within this share of the largest one's area are like it.
_ALIKE = 0.2
#: The sd of the prior on the power of a zone's size, and on that of a unit's. Where the two
#: cannot be told apart, as when all zones hold as many units, the units get the credit.
_ZONE_SD = 0.3
_UNIT_SD = 1.0
#: The odds beforehand that units with gaps between them were drawn around what is counted.
_COVER_ODDS = 0.1
#: Log sizes that the other regressors explain to within this add nothing.
_ROUNDING = 1e-4


class Effect(NamedTuple):
    """The slope of the log density on something about the units, within a zone."""

    mean: float = 0.0
    variance: float = 0.0

    @classmethod
    def within(
        cls, between: float, variance: float, mimic: float, sd: float, odds: float
    ) -> Effect:
        """From the slope ``between`` zones and its ``variance``.

        Whatever else sets the zones apart could go with the regressor, so the slopes between and
        within them differ by the variance ``mimic``: the unexplained one over the regressor's.
        Beforehand there is a slope with that ``sd`` at those ``odds``, and otherwise none.
        """
        uncertainty = variance + mimic
        trust = 1 / (1 + uncertainty / sd**2)
        share = variance / (variance + sd**2)
        evidence = (np.log(share) + (1 - share) * between**2 / variance) / 2
        chance = special.expit(np.log(odds) + evidence)
        return cls(trust * between, trust * uncertainty).at_chance(chance)

    def at_chance(self, chance: float) -> Effect:
        """This effect with that ``chance``, and otherwise none."""
        return Effect(chance * self.mean, chance * (self.variance + (1 - chance) * self.mean**2))


def irregularity(areas: Floats) -> float:
    """1 for units that may be drawn to hold alike, falling to 0 for a grid, clipped or not.

    It falls as the units like the largest come to cover from a quarter to half of the map.
    """
    if not areas.any():
        return 0.0
    alike = areas[areas > (1 - _ALIKE) * areas.max()].sum() - areas.max()
    return float(np.clip(2 - 4 * alike / areas.sum(), 0, 1))


def size_columns(
    pieces: pd.DataFrame, regressors: Floats, is_by_area: bool
) -> tuple[pd.DataFrame, list[float]]:
    """The log size of each piece's zone and unit where the zones can show their powers, and the
    sd of the prior on each.
    """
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
    sds = [_ZONE_SD, _UNIT_SD]
    if is_by_area:
        # Units that each hold little of a zone are no fragments: the zone was built from them.
        shares = pieces.groupby(["row", "unit"])["cover"].sum()
        sds[0] *= (shares**2).sum() / len(typical)
    for first in range(2):
        x = np.hstack([np.linalg.qr(means @ regressors)[0], means @ found.iloc[:, first:]])
        if len(x) - 1 > x.shape[1] == np.linalg.matrix_rank(x, _ROUNDING):
            return found.iloc[:, first:], sds[first:]
    return found.iloc[:, :0], []


def size_effect(solution: Solution, column: int) -> Effect:
    """The power of a unit's size, from a fit in which that is the last fixed ``column``."""
    coefficients = solution.estimate.coefficients
    errors = solution.estimate.factor[column]
    seen = solution.observations
    assert seen.errors is not None, "pseudo-observations have variances"
    residuals = seen.values - seen.regressors @ coefficients
    unexplained = residuals @ residuals / (len(seen) - column - 1) - np.median(seen.errors)
    mimic = max(unexplained, 0) / seen.regressors[:, column].var()
    found = Effect.within(coefficients[column], errors @ errors, mimic, _UNIT_SD, 1)
    # At -1 all units hold the same, and none holds less for being larger.
    return found._replace(mean=max(found.mean, -1))


def cover_effect(covers: Floats, logs: Floats, balls: Balls) -> Effect:
    """The log of how much denser the units are than the gaps between them.

    It compares neighbouring zones, of which the units take up those ``covers``, and which have
    those ``logs`` of their densities. A zone with NaN in either is left out.
    """
    zones = np.flatnonzero(~np.isnan(covers + logs))
    first, second = zones[neighbors_of(balls.centers[zones], balls.space)]
    x = covers[first] - covers[second]
    y = logs[first] - logs[second]
    if not x.any():
        return Effect()
    between = x @ y / (x @ x)
    # The 1 keeps two or three zones from seeming to fit a line exactly.
    mimic = (1 + np.sum((y - between * x) ** 2)) / (x @ x)
    return Effect.within(between, mimic / len(zones), mimic, COEFFICIENT_SD, _COVER_ODDS)
