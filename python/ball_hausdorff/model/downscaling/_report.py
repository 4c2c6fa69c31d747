"""What a downscaling says beside its numbers: its warnings, its parameters and its summary."""

from __future__ import annotations

import json
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from ..._base import Floats, MissingWarning, warn
from ...families import Power
from ...geometry import SLIVER, CoverageWarning
from .._fit import Fit
from .._pieces import ratio
from ._bounds import Bounds
from ._sharing import Sharing
from ._table import Table
from ._zones import Zones, tally

_LOST = (
    "the fine map covers only part of it, and the rest keeps its share unless you pass "
    "gaps_are_empty=True"
)
_MOVED = "a gap in the fine map is taken for a crack, a coast or empty, so the units get its share"
#: The zones have no noise, so the field of short range takes its name.
_NAMES = {"short_variance": "nugget", "short_scale": "nugget_scale"}


class Notes(dict[type[Warning], dict[str, None]]):
    """The texts of a call's warnings, so that it gives one of each kind."""

    def add(self, text: str, category: type[Warning] = UserWarning) -> None:
        """Keeps a text, unless another response has had it."""
        self.setdefault(category, {})[text] = None

    def add_whole_numbers(self, table: Table) -> None:
        """Names the means that may be totals."""
        for name, values in table.values.items():
            if not table.is_count(name) and not ((values % 1 > 0) | (values < 0)).any():
                self.add(
                    f"{name!r} holds only whole numbers, and is taken to be a mean; pass "
                    "counts=True if it is a total, or counts=False if it is a mean"
                )

    def add_rows(self, table: Table, index: pd.Index, zones: Zones) -> None:
        """Names the zones that have a blank, and the units that are missing or not covered."""
        missing, untouched, partial = map(_named, zones.tallies)
        maps = {"coarse": _named([tally(table.has_blank, index)]), "fine": missing}
        if where := ", and ".join(f"in {name} at {rows}" for name, rows in maps.items() if rows):
            text = f"a geometry or a value is missing {where}; those rows are left out"
            self.add(text, MissingWarning)
        if untouched:
            text = f"fine at {untouched}: no coarse unit touches it, so it gets NaN"
            self.add(text, CoverageWarning)
        if partial and (table.counts or table.carrier is not None):
            problem = "the coarse map covers only part of it, so its count is for that part"
            self.add(f"fine at {partial}: {problem}", CoverageWarning)

    def add_gaps(self, sharing: Sharing, values: Floats, are_empty: bool) -> list[str]:
        """Lines for the summary, on how much of the zones' ``values`` lies in the units' gaps."""
        zones = sharing.zones
        known = zones.covers
        lines = []
        if len(missed := np.flatnonzero((known == 0) & ~np.isnan(values))):
            where = zones.shapes.describe(missed)
            text = f"coarse at {where}: no fine unit touches it, so none gets its value"
            self.add(text, CoverageWarning)
        amounts = np.nan_to_num(values if sharing.grain else sharing.weights)
        for cause, gaps, least in (
            (_LOST, 1 - ratio(known, zones.wholes), 0),
            (_MOVED, 1 - zones.wholes, 1 if are_empty else SLIVER),
        ):
            shares = np.where((known > 0) & (amounts > 0) & (gaps > 1e-6), gaps, 0)
            if shares.any():
                text = (
                    f"coarse at {zones.shapes.describe([int(shares.argmax())])}: {cause}. That is "
                    f"{_percent(shares.max())} of this zone, the most of any, and all such gaps "
                    f"hold {_percent(np.average(shares, weights=amounts))} of the total"
                )
                lines.append(f"Gaps in {text}")
                if shares.max() > least:
                    self.add(text, CoverageWarning)
        return lines

    def add_result(self, name: Hashable, result: Any, sharing: Sharing, is_positive: bool) -> None:
        """Says what is amiss with a ``result``, whose means may be expected to be positive."""
        if is_positive and (negative := int((result["mean"] < 0).sum())):
            self.add(
                f"{name!r} is never negative, but {negative} of its estimates are; if it is a "
                "total, pass counts=True, and if it is a rate that cannot be, bounds=(0, None), "
                "or for a percentage bounds=(0, 100)"
            )
        if np.isnan(sharing.surface.unit_variance):
            self.add(
                f"one zone cannot show how much {name!r} varies, so the sd and the limits are "
                "NaN; give more zones, or bounds="
            )

    def warn(self) -> None:
        """Gives the warnings."""
        for category, texts in self.items():
            warn(".\n".join(texts), category)


def describe(
    results: dict[Hashable, Any],
    table: Table,
    whole: Hashable,
    parts: list[Hashable],
    sharing: Sharing,
    bounds: Bounds | None,
    gaps: list[str],
) -> None:
    """Gives the results of a response and its parts ``attrs`` that their files can keep."""
    found: dict[str, Any] = {"params": {}, "log_likelihood": np.nan, "converged": True}
    lines = []
    if parts:
        lines.append(
            f"Parts: {whole} is fitted alone. In proportion to it, which keeps their sums, follow "
            + ", ".join(map(str, parts))
        )
    if sharing.carrier is not None:
        lines.append(f"Weights: the zones' {table.carrier}, downscaled first")
    if bounds is None and sharing.bounds.scale == "logit":
        weights = sharing.zones.names.weights
        lines.append(f"Ceiling: no count exceeds its {weights}; bounds=(0, None) lifts this")
    if isinstance(link := sharing.surface.link, Power):
        lines.append(
            f"Link: the log is bent to a power of {link.power:.2f} by zones near the bound"
        )
    lines += gaps
    if (surface := sharing.surface).fitted:
        fit = Fit(surface.fitted)
        estimates = fit.estimates.drop(["nugget", "short_nu"], errors="ignore").rename(_NAMES)
        effects = surface.covariates.effects
        for name, mean, variance in zip(("size_power", "in_unit"), *effects, strict=True):
            if variance:
                estimates.loc[name] = mean, np.sqrt(variance), "within zones, where it is used"
        found["params"] = estimates["estimate"].to_dict()
        found["log_likelihood"] = float(fit.log_likelihood)
        found["converged"] = bool(fit.converged)
        state = "converged" if fit.converged else "did not converge"
        lines += [
            f"Fitted to {len(surface.fitted.training.rows):,} zones; {state}",
            f"Log-likelihood: {fit.log_likelihood:.2f}\n",
            estimates.to_string(float_format="{:.5g}".format, na_rep=""),
        ]
    if not isinstance(results[whole], pd.DataFrame):
        # A NetCDF file cannot hold a dict or a bool.
        found |= {"params": json.dumps(found["params"]), "converged": int(found["converged"])}
    is_count = table.is_count(whole)
    for name in (whole, *parts):
        zones = np.count_nonzero(~np.isnan(table.values[name]))
        heading = (
            f"Response: {name}, a {'count' if is_count else 'mean'} on the "
            f"{sharing.bounds.scale or 'linear'} scale\n"
            f"Zones: {zones:,}; {len(table.has_blank) - zones:,} missing and left out\n"
        )
        results[name].attrs |= found | {
            "summary": heading + "\n".join(lines),
            "quantity": str(name),
            "counts": int(is_count),
        }


def _named(tallies: Iterable[tuple[int, str]]) -> str:
    """Words that name the rows of all batches, or nothing if there are none."""
    sizes, texts = zip(*tallies, strict=True)
    first = np.argmax(np.sign(sizes))
    more = sum(sizes) - min(sizes[first], 5)
    return str(texts[first] + f" and {more} more" * bool(more) if any(sizes) else "")


def _percent(share: float) -> str:
    """To two digits, and without an exponent."""
    return np.format_float_positional(100 * share, 2, fractional=False, trim="-") + "%"
