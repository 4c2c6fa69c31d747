"""The covariates of the pieces, and what the way that units were drawn says about a count.

Census units are drawn to hold alike, so large ones are sparse. Town limits are drawn around people,
so the gaps between them are sparse. Grids and points say nothing. Both slopes are seen *between*
zones. Within a zone, each is trusted as far as nothing else could have made it.
"""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import special

from ..._base import Codes, Floats, Indices
from ...solvers import Solution
from .._design import Design
from .._estimation import COEFFICIENT_SD
from .._model import Model
from .._pieces import ratio
from .._priors import neighbors_of
from ._zones import Zones

#: The log size of a unit, and that of its zone. Zones can be drawn to hold alike too, which must
#: not be credited to their fragments.
_SIZE, _ZONE_SIZE = "size_power_between", "zone_size_power"
#: The sd of the prior on each slope. Where the two cannot be told apart, as when all zones hold as
#: many units, the units get the credit.
_UNIT_SD = 1.0
_ZONE_SD = 0.3
#: The odds beforehand that units with gaps between them were drawn around what is counted.
_COVER_ODDS = 0.1
#: A size that the other covariates explain to within this adds nothing.
_ROUNDING = 1e-4


class Covariates:
    """The design of a response, at any pieces. A blank takes the mean of its zone."""

    def __init__(self, model: Model, zones: Zones, pieces: pd.DataFrame) -> None:
        """Learn the user's covariates from the zones' ``pieces``."""
        self.model = model
        self.zones = zones
        self.pieces = pieces
        #: The means and the variances of two slopes within zones: on a unit's log size, and on
        #: being in a unit.
        self.effects = np.zeros((2, 2))
        self._learn({})
        #: How many columns the intercept and the user's linear covariates make.
        self.count = len(self.design.names)

    def add_sizes(self, used: Indices) -> None:
        """Adds the sizes as covariates, if the ``used`` zones can show them with two to spare."""
        sds = {_SIZE: _UNIT_SD, _ZONE_SIZE: _ZONE_SD}
        if self.zones.names.weights is None:
            # Units that each hold little of a zone are no fragments: the zone was built from them.
            shares = self.pieces.groupby(["row", "unit"])["cover"].sum()
            sds[_ZONE_SIZE] *= (shares**2).sum() / len(used)
        self._learn(sds)
        news = np.linalg.qr(self.typical[used])[1].diagonal()[self.count : len(used) - 2]
        shown = np.cumprod(np.abs(news[:2]) > _ROUNDING).sum()
        if shown < 2:
            self._learn(dict(list(sds.items())[:shown]))

    def matrix(self, pieces: pd.DataFrame) -> Floats:
        """A row for each piece."""
        matrix = self.design.matrix(*self._table(pieces))
        return np.where(np.isnan(matrix), self.typical[pieces["row"]], matrix)

    def within_zones(self, pieces: pd.DataFrame) -> tuple[Floats, Floats]:
        """The :meth:`matrix` with each zone's own size, and the covariates of the ``effects``."""
        matrix = self.matrix(pieces)
        gaps = np.zeros((len(pieces), 2))
        if self.sds:
            gaps[:, 0] = matrix[:, self.count] - self.typical[pieces["row"], self.count]
            matrix[:, self.count] -= gaps[:, 0]
        gaps[:, 1] = np.nan_to_num(pieces["is_known"] - self.zones.tiled[pieces["row"]])
        return matrix, gaps

    def learn_effects(self, solution: Solution, log_densities: Floats | None) -> None:
        """Learns that of size from the fit, and that of being in a unit from any densities."""
        if self.sds:
            _, coefficients, factor, _ = solution.estimate
            seen = solution.observations
            assert seen.errors is not None, "pseudo-observations have variances"
            residuals = seen.values - seen.regressors @ coefficients
            unexplained = residuals.var(ddof=len(self.design.names)) - np.median(seen.errors)
            mimic = max(unexplained, 0) / seen.regressors[:, self.count].var()
            variance = factor[self.count] @ factor[self.count]
            self.effects[:, 0] = self._within(
                coefficients[self.count], variance, mimic, _UNIT_SD, 1
            )
            # At -1 all units hold the same, and none holds less for being larger.
            self.effects[0, 0] = max(self.effects[0, 0], -1)
        if log_densities is not None:
            # Neighbours are compared, apart from the fit. There the size of a zone would take the
            # credit, though zones are small because their towns are dense.
            both = np.array([self.zones.tiled, log_densities])
            used = np.flatnonzero(~np.isnan(both.sum(axis=0)))
            balls = self.zones.balls
            first, second = used[neighbors_of(balls.centers[used], balls.space)]
            x, y = both[:, first] - both[:, second]
            if x.any():
                slope = x @ y / (x @ x)
                # The 1 keeps two or three zones from seeming to fit a line exactly.
                mimic = (1 + np.sum((y - slope * x) ** 2)) / (x @ x)
                self.effects[:, 1] = self._within(
                    slope, mimic / len(used), mimic, COEFFICIENT_SD, _COVER_ODDS
                )

    def _within(
        self, between: float, variance: float, mimic: float, sd: float, odds: float
    ) -> tuple[float, float]:
        """The mean and the variance of a slope within zones, from those ``between`` them.

        Whatever else sets the zones apart could go with the covariate, so the two slopes differ by
        the variance ``mimic``: the unexplained one over the covariate's. Beforehand there is a
        slope with that ``sd`` at those ``odds``, and otherwise none.
        """
        doubt = variance + mimic
        trust = 1 / (1 + doubt / sd**2)
        share = variance / (variance + sd**2)
        evidence = (np.log(share) + (1 - share) * between**2 / variance) / 2
        chance = self.zones.irregularity * special.expit(np.log(odds) + evidence)
        mean = trust * between
        return chance * mean, chance * (trust * doubt + (1 - chance) * mean**2)

    def _learn(self, sds: dict[str, float]) -> None:
        """Learns the design with the sizes that have ``sds``, and each zone's ``typical`` row."""
        self.sds = sds
        table = self._table(self.pieces)
        self.design = Design.learn(*table, [*self.model.covariates, *sds], smooth=self.model.smooth)
        columns = self.design.matrix(*table).T
        weights = self.pieces["weight"].to_numpy() * ~np.isnan(columns)
        sums, wholes = (
            np.transpose([self.zones.totals(self.pieces, column) for column in own])
            for own in (weights * np.nan_to_num(columns), weights)
        )
        overall = ratio(sums.sum(axis=0), wholes.sum(axis=0))
        self.typical = np.where(wholes > 0, ratio(sums, wholes), overall)

    def _table(self, pieces: pd.DataFrame) -> tuple[pd.DataFrame, Codes]:
        """The covariates, with NaN where no unit gives them, and the source of each piece."""
        table = self.zones.names.values(pieces)
        table[_SIZE] = np.asarray(pieces.get("covariate_size", np.nan))
        table = table.where(pieces["is_known"].reset_index(drop=True), axis=0)
        weights = pd.Series(self.zones.weights[pieces["row"]])
        table[_ZONE_SIZE] = np.log(weights.where(weights > 0))
        return table, np.zeros(len(pieces), np.int32)
