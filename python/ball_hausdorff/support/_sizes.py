"""What the size of a unit says about its density."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from .._base import Flags, Floats
from ._pieces import Shares, ratio

#: A map is a grid if its largest few units, from 3 up to this many, differ in area by no more
#: than this fraction each. Clipping a grid makes only smaller cells.
_LARGEST, _STEP = 12, 0.002
#: Log sizes that differ less than this between zones show nothing, and less than the second
#: number is rounding.
_ALIKE, _COLLINEAR = 0.02, 1e-5
#: The units of a zone show their sizes if they cover this much of it.
_COVERED = 0.5
#: Zones to spare, beyond one for each coefficient.
_SPARE = 1
#: The sds of the priors on the powers of a zone's size and of a unit's. Where the two cannot
#: be told apart, as when all zones hold the same number of units, the units get the credit.
POWER_SDS = (0.3, 1.0)
#: At this power all units hold the same, and none holds less for being larger.
_LEAST_POWER = -1.0


class Power(NamedTuple):
    """The power of a unit's size to which its density is proportional, within a zone."""

    mean: float = 0.0
    variance: float = 0.0

    @classmethod
    def within(cls, between: float, variance: float, sizes: Floats, unexplained: float) -> Power:
        """From the power ``between`` zones of those log ``sizes``, and its sampling ``variance``.

        Whatever else sets the zones apart could go with size, so the two powers may differ by
        as much as would mimic the variance that is ``unexplained``. Beforehand it is as likely
        as not that size says nothing, so a power within its sampling error is taken for chance.
        """
        uncertainty = variance + unexplained / sizes.var()
        trust = 1 / (1 + uncertainty / POWER_SDS[1] ** 2)
        share = variance / (variance + POWER_SDS[1] ** 2)
        chance = special.expit((np.log(share) + (1 - share) * between**2 / variance) / 2)
        power = max(trust * between, _LEAST_POWER)
        return cls(
            float(chance * power), float(chance * (trust * uncertainty + (1 - chance) * power**2))
        )


def log_sizes(shares: Shares) -> tuple[Floats, Flags] | None:
    """Columns of log areas or weights at the pieces, and the zones that show them.

    The last column is for the piece's unit, after one for its zone if the zones' differ.
    None where size can say nothing: for a grid, or for units that are no map of the zones.
    """
    pieces, areas = shares.pieces, np.sort(shares.by_unit(shares.pieces.areas))
    largest = areas[areas > 0][: -_LARGEST - 1 : -1]
    is_grid = (largest >= largest[0] * (1 - _STEP * np.arange(len(largest))))[2:].any()
    is_layered = shares.by_zone(~pieces.is_tile) > 0
    is_shown = (shares.seen >= _COVERED) & ~is_layered
    enough = max(shares.regressors.shape[1] + 2 + _SPARE, (shares.seen > 0).sum() / 2)
    if is_grid or is_shown.sum() < enough:
        return None
    sizes = shares.by_unit(shares.masses)
    masses = shares.masses * (pieces.units >= 0) * shares.at_pieces(is_shown)
    logs = np.log(np.maximum(sizes, sizes[sizes > 0].min()))[pieces.units]
    logs -= np.average(logs, weights=masses)
    typical = shares.at_pieces(ratio(shares.by_zone(masses * logs), shares.by_zone(masses)))
    logs = np.where(masses > 0, logs, typical)
    # Zones can be drawn to hold alike too, which must not be credited to their fragments.
    own = np.log(np.where(is_shown, shares.zone_masses, 1))
    own = shares.at_pieces(own - own[is_shown].mean())
    x = np.column_stack(
        [shares.by_zone(shares.in_zone * c)[is_shown] for c in (*shares.regressors.T, own, logs)]
    )
    # A covariate may already be the size.
    if not _unexplained(np.delete(x, -2, axis=1)) > _ALIKE**2:
        return None
    is_apart = min(_unexplained(x), _unexplained(x[:, :-1])) > _COLLINEAR**2
    return np.column_stack([own, logs] if is_apart else [logs]), is_shown


def _unexplained(columns: Floats) -> float:
    """The variance of the last column that the others leave. The first is the intercept."""
    centred = columns[:, 1:] - columns[:, 1:].mean(axis=0)
    others, last = ratio(centred[:, :-1], centred[:, :-1].std(axis=0)), centred[:, -1]
    return float(np.var(last - others @ np.linalg.lstsq(others, last, rcond=None)[0]))
