"""Counts that follow a whole, each in its zone's proportion, so that a table keeps its sums."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd
from scipy import linalg, special

from ..._base import Floats, Job
from ...covariance import Exponential
from ...geometry import Balls
from .._field import simulate
from .._pieces import ratio
from .._priors import neighbors_of
from ._intervals import Pairs, by_zone
from ._table import ROUNDING, Table, grain_of

#: A count that passes its whole is given a ceiling this many times its highest ratio to it.
_NO_CEILING = 1e3
#: A share s has a variance of at least this times s(1 - s), which is all that a lone zone gives.
_LEAST_DOUBT = 1e-3
#: Turns at meeting the zone's totals and the table's sums. Fewer would only narrow the draws.
_TURNS = 20


class Parts:
    """The parts of one whole. A share varies within a zone as it does between neighbours."""

    def __init__(self, table: Table, name: Hashable, names: list[Hashable], balls: Balls) -> None:
        """The whole has that ``name``, and each zone has one of the ``balls``."""
        #: For each zone and last for none.
        self.wholes = whole = table.values[name]
        parts = np.column_stack([table.values[name] for name in names])
        self.grains = np.array([grain_of(part) for part in parts.T])
        shares = ratio(parts, whole[:, None]) + 0 * parts
        highest = np.nanmax(shares, axis=0)
        #: The most of each part that one of the whole can hold.
        self.caps = np.where(highest > 1 + ROUNDING, _NO_CEILING * highest, np.maximum(highest, 1))
        #: Each part's share of its cap in each zone, or NaN.
        self.shares = np.minimum(shares / self.caps, 1)
        self.space = balls.space
        self.radius = float(np.median(balls.radii))

        zones = np.flatnonzero(whole > 0)
        first, second = zones[neighbors_of(balls.centers[zones], balls.space)]
        # A blank counts as the mean share, which keeps the sums only of columns without blanks.
        shares = pd.DataFrame(self.shares)
        shares = shares.fillna(shares.iloc[zones].mean()).fillna(0).to_numpy()
        middles = (shares[first] + shares[second]) / 2
        # Each pair of neighbours counts by the harmonic mean of its wholes.
        sizes = 2 / (1 / whole[first] + 1 / whole[second])
        gaps = (shares[first] - shares[second]) * np.sqrt(sizes / 2)[:, None]
        squares = (gaps**2).sum(axis=0)
        chance = middles * (1 - middles)
        excess = squares - self.grains / self.caps * chance.sum(axis=0)
        #: The variance of a share s within a zone, over s(1 - s), beyond that of counting.
        self.doubts = np.maximum(ratio(excess, sizes @ chance), _LEAST_DOUBT / self.caps)
        #: Turns independent deviates into ones that go together as the shares do.
        self.mixing = np.asarray(np.linalg.qr(ratio(gaps, np.sqrt(squares)), mode="r"))
        #: Each column is a combination of the shares that is the same in every zone.
        differences = np.linalg.qr((shares[zones] - shares[zones[:1]]) * self.caps, mode="r")
        self.sums = self.caps[:, None] * linalg.null_space(differences, ROUNDING**2)

    def following(
        self, pairs: Pairs, rng: np.random.Generator, job: Job
    ) -> Iterator[tuple[Pairs, float]]:
        """Each part's pairs and its grain, from the ``pairs`` of the whole."""
        rows = pairs["row"]
        wholes = np.nan_to_num(self.wholes[rows])
        drawn = self._drawn_shares(pairs, rng, job)
        for k, cap in enumerate(self.caps):
            share = np.nan_to_num(self.shares[rows, k])
            factor = cap * share
            own = pairs | {name: factor * pairs[name] for name in ("mean", "rate", "slope")}
            total = factor * wholes
            doubt = self.doubts[k] * share * (1 - share) * pairs["contrast"]
            own["area"] = pairs["area"] * ~np.isnan(self.shares[rows, k])
            own["least"] = np.clip(total - cap * (wholes - pairs["least"]), 0, own["mean"])
            own["most"] = np.maximum(np.minimum(total, cap * pairs["most"]), own["mean"])
            own["variance"] = factor**2 * pairs["variance"] + doubt * (cap * pairs["mean"]) ** 2
            own["draws"] = cap * pairs["draws"] * drawn[..., k]
            yield own, self.grains[k]

    def _drawn_shares(self, pairs: Pairs, rng: np.random.Generator, job: Job) -> Floats:
        """The shares in each draw, pair and part."""
        drawn = pairs["draws"]
        found: Floats = np.zeros((*drawn.shape, 1)) + np.nan_to_num(self.shares[pairs["row"]])
        if not drawn.size or not self.mixing.size:
            return found
        fields = simulate(
            np.column_stack([pairs["x"], pairs["y"]]),
            Exponential(self.radius / 2),
            len(drawn) * len(self.mixing),
            seed=rng,
            space=self.space,
            workers=job.workers or None,
        )
        deviates = fields.reshape(len(drawn), -1, drawn.shape[1]).swapaxes(1, 2) @ self.mixing
        for zone, at in by_zone(pairs):
            if self.wholes[zone] > 0:
                tiles = pairs["is_tile"][at]
                found[:, at] = self._in_zone(zone, drawn[:, at, None], tiles, deviates[:, at])
        return found

    def _in_zone(self, zone: int, amounts: Floats, tiles: Floats, deviates: Floats) -> Floats:
        """Shares for the pairs of one zone, which keep its totals and the table's sums."""
        usual = np.nan_to_num(self.shares[zone])
        chance = usual * (1 - usual)
        variances = chance * (self.doubts + ratio(self.grains / self.caps, amounts))
        # Each share is Φ of a normal variable, with about that variance and exactly the usual mean.
        middle = special.ndtri(usual.clip(1e-100, 1 - 1e-16))
        sigma = np.sqrt(2 * np.pi * variances) * np.exp(middle**2 / 2)
        shares = special.ndtr(middle * np.hypot(1, sigma) + sigma * deviates)

        portions = amounts / self.wholes[zone]
        weights = (portions * tiles[:, None]).swapaxes(1, 2)
        # This moves the shares as little as will restore the sums, and rare ones least.
        roots = np.sqrt(chance)
        pulls = np.linalg.pinv(roots[:, None] * self.sums, ROUNDING) * roots
        restoring = (np.eye(len(usual)) - self.sums @ pulls) * (chance > 0)[:, None]
        for _ in range(_TURNS):
            shares = shares.clip(0, 1)
            mean = weights @ shares
            inside = shares * ratio(usual, mean)
            outside = (1 - shares) * ratio(1 - usual, 1 - mean)
            moves = (ratio(inside, inside + outside) - usual) @ restoring
            shares = usual + moves
        moves -= weights @ moves

        # All is now exact, so shortening the moves together brings the last shares within range.
        rest = 1 / portions.clip(1e-100) - 1
        room = np.where(
            moves > 0, np.minimum(1 - usual, usual * rest), np.minimum(usual, (1 - usual) * rest)
        )
        excess = ratio(np.abs(moves) * (amounts > 0), room + ROUNDING**2).max(axis=2, initial=1)
        excess[:, tiles] = excess[:, tiles].max(axis=1, keepdims=True)
        return np.asarray(np.clip(usual + moves / excess[..., None], 0, 1))
