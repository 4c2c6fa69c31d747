"""What the size of a unit says about its density."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._base import Flags, Floats
from ._pieces import Shares, ratio

#: A map is a grid if its largest few units, from 3 up to this many, differ in area by no more
#: than this fraction each. Clipping a grid makes only smaller cells.
_LARGEST, _STEP = 12, 0.002
#: Log sizes that differ less than this between zones show nothing.
_ALIKE = 0.02
#: The units of a zone show their sizes if they cover this much of it.
_COVERED = 0.5
#: Zones to spare, beyond one for each coefficient.
_SPARE = 3
#: The sd of the prior on the power. At -1 all units hold the same, and none holds less for
#: being larger.
POWER_SD, _LEAST_POWER = 1.0, -1.0


class Power(NamedTuple):
    """The power of a unit's size to which its density is proportional, within a zone."""

    mean: float = 0.0
    variance: float = 0.0

    @classmethod
    def within(cls, between: float, variance: float, sizes: Floats, unexplained: float) -> Power:
        """From the power ``between`` zones of those log ``sizes``, and its sampling ``variance``.

        Whatever else sets the zones apart could go with size, so the two powers may differ by
        as much as would mimic the variance that is ``unexplained``.
        """
        doubt = variance + unexplained / sizes.var()
        trust = POWER_SD**2 / (POWER_SD**2 + doubt)
        return cls(float(max(trust * between, _LEAST_POWER)), float(trust * doubt))


def log_sizes(shares: Shares) -> tuple[Floats, Flags] | None:
    """The log area or weight of each piece's unit, and the zones that show it.

    None where size can say nothing: for a grid, or for units that are no map of the zones.
    """
    pieces, areas = shares.pieces, np.sort(shares.by_unit(shares.pieces.areas))
    largest = areas[areas > 0][: -_LARGEST - 1 : -1]
    is_grid = (largest >= largest[0] * (1 - _STEP * np.arange(len(largest))))[2:].any()
    is_layered = shares.by_zone(~pieces.is_tile) > 0
    is_shown = (shares.seen >= _COVERED) & ~is_layered
    enough = max(shares.regressors.shape[1] + 1 + _SPARE, (shares.seen > 0).sum() / 2)
    if is_grid or is_shown.sum() < enough:
        return None
    sizes = shares.by_unit(shares.masses)
    masses = shares.masses * (pieces.units >= 0) * shares.at_pieces(is_shown)
    logs = np.log(np.maximum(sizes, sizes[sizes > 0].min()))[pieces.units]
    logs -= np.average(logs, weights=masses)
    typical = shares.at_pieces(ratio(shares.by_zone(masses * logs), shares.by_zone(masses)))
    logs = np.where(masses > 0, logs, typical)
    # A covariate may already be the size.
    x = np.column_stack(
        [
            shares.by_zone(shares.in_zone * column)[is_shown]
            for column in (*shares.regressors.T, logs)
        ]
    )
    x -= x.mean(axis=0)
    x /= np.append(np.maximum(x[:, :-1].std(axis=0), np.finfo(float).tiny), 1)
    left = x[:, -1] - x[:, 1:-1] @ np.linalg.lstsq(x[:, 1:-1], x[:, -1], rcond=None)[0]
    return (logs, is_shown) if left.std() > _ALIKE else None
