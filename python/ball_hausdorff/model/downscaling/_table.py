"""The columns of the zones: which are totals, and which are parts of others."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd

from ..._base import Flags, Floats, Indices
from ...tables import columns, warn_of_codes
from .._model import refuse

#: Amounts that were cut and summed again are within this share of their true total.
ROUNDING = 1e-6


class Table(NamedTuple):
    """The columns that a call names, in the zones that have a value of any response."""

    #: The position of each of those zones, and which of all the rows lack something.
    positions: Indices
    has_blank: Flags
    values: dict[Hashable, Floats]
    #: The names of those that are totals.
    counts: list[Hashable]
    #: The zones' own weights, with NaN where they give none.
    weights: Floats
    #: The name of those, if the units have none. It is then among the ``counts``.
    carrier: Hashable | None

    @classmethod
    def read(
        cls,
        coarse: gpd.GeoDataFrame,
        is_missing: Flags,
        responses: list[Hashable],
        counts: list[Hashable],
        weights: Hashable | None,
        carrier: Hashable | None,
    ) -> Table:
        """The ``responses``, of which some are ``counts``, less the rows that are missing."""
        stated = np.full(len(coarse), np.nan)
        # A count needs only the weights within each zone.
        if weights in coarse and (carrier is not None or counts != responses):
            stated = _column(coarse, weights, "weight", is_missing)
        values = {}
        if carrier is not None:
            is_missing = np.isnan(stated)
            values[carrier] = stated
            counts = [carrier, *(name for name in counts if name != carrier)]
        for name in responses:
            is_count = name in counts
            values[name] = _column(coarse, name, "count" if is_count else "response", is_missing)
            is_held = values[name] > 0 if is_count else ~np.isnan(values[name])
            if carrier is not None:
                remedy = f"{name!r} belongs to nobody there, so correct the weight or blank that"
                refuse((stated == 0) & is_held, coarse[carrier], "weight", "is zero", remedy)
        is_blank = np.isnan([values[name] for name in responses])
        kept = np.flatnonzero(~is_blank.all(axis=0))
        values = {name: own[kept] for name, own in values.items()}
        return cls(kept, np.asarray(is_blank.any(axis=0)), values, counts, stated[kept], carrier)

    def wholes(self, may_follow: bool) -> dict[Hashable, list[Hashable]]:
        """The columns to fit, each with the counts that follow it. The counts come first."""
        found: dict[Hashable, list[Hashable]] = {}
        if self.carrier is not None:
            found[self.carrier] = self.counts[1:]
        else:
            for name in sorted(self.counts, key=lambda name: -np.nansum(self.values[name])):
                wholes = [whole for whole in found if may_follow and self._holds(whole, name)]
                if wholes:
                    found[wholes[0]].append(name)
                else:
                    found[name] = []
        return found | {name: [] for name in self.values if name not in self.counts}

    def _holds(self, whole: Hashable, part: Hashable) -> bool:
        """Whether one count is at least another, in every zone that has the second."""
        values = self.values[part]
        return bool((values <= (1 + ROUNDING) * self.values[whole])[~np.isnan(values)].all())


def totals_among(responses: list[Hashable], counts: Any) -> list[Hashable]:
    """The responses that the option ``counts`` says are totals."""
    if counts is None or isinstance(counts, bool | np.bool_):
        return responses if counts else []
    if not pd.api.types.is_list_like(counts) or isinstance(counts, Mapping):
        raise TypeError(
            f"counts must be True, False or a list of the responses that are totals, not {counts!r}"
        )
    listed = list(counts)
    if unknown := [name for name in listed if name not in responses]:
        raise ValueError(
            f"counts lists {unknown}, which the responses {responses} do not; add them there, or "
            "leave them out of counts"
        )
    return [name for name in responses if name in listed]


def grain_of(counts: Floats) -> float:
    """The largest round step of which most ``counts`` are multiples: 1, a third, a thousandth."""
    counts = counts[counts > 0]
    things = np.outer([*range(1, 10), *10.0 ** np.arange(1, 30)], counts)
    is_whole = np.abs(things - things.round()) <= ROUNDING * things
    row = (is_whole.sum(axis=1) >= 0.75 * len(counts)).argmax()
    return float(counts[0] / things[row, 0]) if len(counts) else 1.0


def _column(coarse: gpd.GeoDataFrame, name: Hashable, role: str, is_missing: Flags) -> Floats:
    """A response, a count or a weight as numbers, with NaN in the missing rows."""
    given = columns.column(coarse, name, role)
    values = np.where(is_missing, np.nan, columns.numbers(given, role))
    if np.isnan(values).all():
        raise ValueError(
            f"no row has both a geometry and a value of {name!r}; check the join that made it"
        )
    if role != "response":
        refuse(values < 0, given, role, "is negative", "blank any code for missing data")
    warn_of_codes(given, role)
    return values
