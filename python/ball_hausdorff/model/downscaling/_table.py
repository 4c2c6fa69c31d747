"""The columns of the zones: which are totals, and which are parts of others."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from ..._base import Floats
from ...geometry import read
from ...tables import columns, warn_of_codes
from .._model import refuse

#: Amounts that were cut and summed again are within this share of their true total.
ROUNDING = 1e-6


class Table:
    """The columns that a call names, in the zones that have a value of any response."""

    def __init__(
        self,
        coarse: gpd.GeoDataFrame,
        responses: list[Hashable],
        counts: Any,
        weights: Hashable | None,
        is_in_units: bool,
    ) -> None:
        """Read the ``responses``, and any ``weights``, which the units may have too."""
        if not len(columns.require_table("coarse", coarse)):
            raise ValueError("coarse has no rows; check the filter or join that made it")
        if not responses:
            raise ValueError("the list of responses is empty; name a column of coarse")
        shapes = replace(read(coarse, name="coarse"), noun="coarse's geometry")
        is_missing = shapes.missing

        def column(name: Hashable, role: str) -> Floats:
            given = columns.column(coarse, name, role)
            values = np.where(is_missing, np.nan, columns.numbers(given, role))
            if np.isnan(values).all():
                raise ValueError(
                    f"no row has both a geometry and a value of {name!r}; check the join that "
                    "made it"
                )
            if role != "response":
                refuse(values < 0, given, role, "is negative", "blank any code for missing data")
            warn_of_codes(given, role)
            return values

        #: The columns that are totals, and whether all the responses are.
        self.counts = _totals_among(responses, counts)
        self.are_counts = self.counts == responses
        #: The name of the weights, if only the zones have them. They are then fitted as a count.
        self.carrier = weights if weights in coarse and not is_in_units else None
        stated = np.full(len(coarse), np.nan)
        values = {}
        if self.carrier is not None:
            stated = values[weights] = column(weights, "weight")
            is_missing = np.isnan(stated)
            self.counts = [weights, *(name for name in self.counts if name != weights)]
        elif weights in coarse and not self.are_counts:
            stated = column(weights, "weight")
        for name in responses:
            is_count = name in self.counts
            values[name] = own = column(name, "count" if is_count else "response")
            if self.carrier is not None:
                is_held = own > 0 if is_count else ~np.isnan(own)
                remedy = f"{name!r} belongs to nobody there, so correct the weight or blank that"
                refuse((stated == 0) & is_held, coarse[weights], "weight", "is zero", remedy)
        is_blank = np.isnan([values[name] for name in responses])
        kept = np.flatnonzero(~is_blank.all(axis=0))
        #: Which of all the rows lack something.
        self.has_blank = np.asarray(is_blank.any(axis=0))
        self.shapes = shapes[kept]
        #: For each zone and last for none: each column, and the zones' own weights, or NaN.
        self.values = {name: np.append(own[kept], np.nan) for name, own in values.items()}
        self.weights = np.append(stated[kept], np.nan)

    def wholes(self, may_follow: bool) -> dict[Hashable, list[Hashable]]:
        """The columns to fit, each with the counts that follow it. The counts come first."""
        found: dict[Hashable, list[Hashable]] = {}
        if self.carrier is not None:
            found[self.carrier] = self.counts[1:]
        else:
            for name in sorted(self.counts, key=lambda name: -np.nansum(self.values[name])):
                own = self.values[name]
                for whole, parts in found.items() if may_follow else ():
                    if all((own <= (1 + ROUNDING) * self.values[whole]) | np.isnan(own)):
                        parts.append(name)
                        break
                else:
                    found[name] = []
        return found | {name: [] for name in self.values if name not in self.counts}


def _totals_among(responses: list[Hashable], counts: Any) -> list[Hashable]:
    """The responses that the option ``counts`` says are totals."""
    if isinstance(counts, bool | np.bool_ | None):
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
