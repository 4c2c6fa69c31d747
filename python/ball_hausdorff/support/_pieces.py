"""The pieces of two maps as plain arrays, and what each counts for in its zone and its unit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from .._base import Flags, Floats, Indices
from ..geometry import Space

#: Shares of a zone this close to 1 are all of it.
_WHOLE = 1e-9


@dataclass(frozen=True, eq=False)
class Pieces:
    """Balls that each lie in a coarse zone, a fine unit or both, and are small beside the zone."""

    space: Space
    centers: Floats
    radii: Floats
    #: On the ground, in about the square of the space's unit.
    areas: Floats
    #: The row of each piece's zone and of its unit, or -1 for none.
    zones: Indices
    units: Indices
    #: Whether it is among the pieces that make up its zone, which overlapping units cannot.
    is_tile: Flags

    @classmethod
    def joined(cls, sets: Sequence[Pieces]) -> Pieces:
        """Those of each in turn."""
        names = [field.name for field in fields(cls)][1:]
        return cls(sets[0].space, *(np.concatenate([getattr(s, n) for s in sets]) for n in names))

    def __getitem__(self, rows: Flags | Indices) -> Pieces:
        balls = self.centers[rows], self.radii[rows], self.areas[rows]
        return Pieces(self.space, *balls, self.zones[rows], self.units[rows], self.is_tile[rows])

    def among(self, has_value: Flags, is_present: Flags) -> Pieces:
        """As if only the flagged zones and units had been given."""
        zones = np.where(np.append(has_value, False)[self.zones], self.zones, -1)
        is_touched = np.append(is_present, False)
        is_touched[:-1] &= totals(self.units, zones >= 0, len(is_present)) > 0
        units = np.where(is_touched[self.units], self.units, -1)
        found = replace(self, zones=zones, units=units, is_tile=self.is_tile & (zones >= 0))
        return found[found.is_tile | (units >= 0)]


@dataclass(frozen=True, eq=False)
class Shares:
    """The weight of each piece in its zone's mean and in its unit's result."""

    pieces: Pieces
    zone_count: int
    unit_count: int
    #: Each piece's area, or its part of its unit's weight.
    masses: Floats
    regressors: Floats
    #: The share of each zone whose mass and regressors come from units, and is not guessed.
    seen: Floats
    #: The zones' masses, where these pieces are only some of theirs.
    wholes: Floats | None = None

    @classmethod
    def of(cls, pieces: Pieces, zones: int, weights: Floats | None, regressors: Floats) -> Shares:
        """From the ``weights`` and the ``regressors`` of the units.

        What the units leave of a zone is taken to be like what they cover.
        """
        units, own = len(regressors), pieces.units >= 0
        by_unit = np.column_stack([np.ones(units), regressors])
        if weights is not None:
            by_unit[:, 0] = ratio(weights, totals(pieces.units, pieces.areas, units))
        found, areas = by_unit[pieces.units], pieces.areas * own
        covered, rest = totals(pieces.zones, areas, zones), pieces.zones[~own]
        masses = areas * np.where(own, found[:, 0], 0)
        known = totals(pieces.zones, masses, zones)
        for column, by in zip(found.T, [areas, *[masses] * regressors.shape[1]], strict=True):
            sums = by * np.where(own, column, 0)
            typical = ratio(totals(pieces.zones, sums, zones), totals(pieces.zones, by, zones))
            column[~own] = np.where(known > 0, typical, ratio(sums.sum(), by.sum()))[rest]
        whole = totals(pieces.zones, pieces.areas * pieces.is_tile, zones)
        seen = np.where(known > 0, np.minimum(ratio(covered, whole), 1), 0)
        masses = found[:, 0] * pieces.areas
        return cls(pieces, zones, units, masses, found[:, 1:], seen)

    def by_zone(self, values: Floats | Flags) -> Floats:
        """The sum over each zone's pieces."""
        return totals(self.pieces.zones, values, self.zone_count)

    def by_unit(self, values: Floats | Flags) -> Floats:
        """The sum over each unit's pieces."""
        return totals(self.pieces.units, values, self.unit_count)

    def at_pieces(self, values: Floats | Flags) -> Floats:
        """Each zone's value at its pieces, and 0 outside the zones."""
        return np.append(values, 0.0)[self.pieces.zones]

    def normalised(self, weights: Floats) -> Floats:
        """The ``weights`` over their sum on each zone's tiles."""
        return ratio(weights, self.at_pieces(self.by_zone(weights * self.pieces.is_tile)))

    @cached_property
    def zone_masses(self) -> Floats:
        """The area or the weight of each zone."""
        if self.wholes is not None:
            return self.wholes
        return self.by_zone(self.masses * self.pieces.is_tile)

    @cached_property
    def in_zone(self) -> Floats:
        """Each piece's share of its zone's mass."""
        return ratio(self.masses, self.at_pieces(self.zone_masses))

    @cached_property
    def pairs(self) -> tuple[Indices, Indices]:
        """The first piece of each pair of a zone and a unit, and each piece's pair."""
        keys = (self.pieces.units + 1) * (self.zone_count + 1) + self.pieces.zones + 1
        return np.unique(keys, return_index=True, return_inverse=True)[1:]

    def by_pair(self, values: Floats) -> Floats:
        """The sum over each pair's pieces."""
        return totals(self.pairs[1], values, len(self.pairs[0]))

    def limits(self, means: Floats, low: float, high: float) -> tuple[Floats, Floats]:
        """The least and greatest mean of each pair that its zone's mean and the bounds allow."""
        firsts, share = self.pairs[0], self.by_pair(self.in_zone)
        if (seen := np.unique(means[self.zone_masses > 0]).tolist()) in ([low], [high]):
            (low,) = (high,) = seen
        mean, is_whole = self.at_pieces(means)[firsts], share > 1 - _WHOLE
        is_inside = self.pieces.zones[firsts] >= 0
        is_fixed = is_inside & (is_whole | (mean == low) | (mean == high))
        # The pair is at one extreme when the rest of its zone is at the other.
        with np.errstate(divide="ignore", invalid="ignore"):
            least, most = (mean + (mean - end) * (1 / share - 1) for end in (high, low))
        least = np.where(is_inside, np.fmax(least, low), low)
        most = np.where(is_inside, np.fmin(most, high), high)
        return np.where(is_fixed, mean, least), np.where(is_fixed, mean, most)


def totals(owners: Indices, values: Floats | Flags, count: int) -> Floats:
    """The sum of the ``values`` of each owner. Those of -1 are left out."""
    return np.bincount(owners + 1, values, count + 1)[1:].astype(float)


def ratio(top: ArrayLike, bottom: ArrayLike) -> Floats:
    """The quotient, or 0 where ``bottom`` is 0."""
    out = np.zeros(np.broadcast_shapes(np.shape(top), np.shape(bottom)))
    return np.divide(top, bottom, out=out, where=np.not_equal(bottom, 0))


def groups_of(keys: Indices) -> Iterator[tuple[int, Indices]]:
    """Each distinct key, with its positions."""
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    for start, stop in pairwise([*starts, len(keys)]):
        yield int(keys[order[start]]), order[start:stop]
