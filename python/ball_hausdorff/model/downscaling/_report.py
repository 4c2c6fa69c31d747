"""What a downscaling says beside its numbers: its warnings, its parameters and its summary."""

from __future__ import annotations

import json
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from ..._base import Floats, MissingWarning, warn
from ...families import Power
from ...geometry import SLIVER, CoverageWarning
from .._fit import Fit
from .._pieces import ratio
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
_EFFECTS = "size_power", "in_unit"


class Report:
    """Describes the results of a call, and gives one warning of each kind at its end."""

    def __init__(
        self, table: Table, zones: Zones, index: pd.Index, gaps_are_empty: bool, is_default: bool
    ) -> None:
        """Note the rows that are missing or not covered.

        If the call ``is_default``, it has not said whether its responses are means.
        """
        self.table = table
        self.zones = zones
        self.gaps_are_empty = gaps_are_empty
        self._texts: dict[type[Warning], dict[str, None]] = {}
        for name, values in table.values.items() if is_default else ():
            if name not in table.counts and not any((values % 1 > 0) | (values < 0)):
                self._note(
                    f"{name!r} holds only whole numbers, and is taken to be a mean; pass "
                    "counts=True if it is a total, or counts=False if it is a mean"
                )
        missing, untouched, partial = map(_named, zones.tallies)
        maps = {"coarse": _named([tally(table.has_blank, index)]), "fine": missing}
        if where := ", and ".join(f"in {name} at {rows}" for name, rows in maps.items() if rows):
            text = f"a geometry or a value is missing {where}; those rows are left out"
            self._note(text, MissingWarning)
        if untouched:
            text = f"fine at {untouched}: no coarse unit touches it, so it gets NaN"
            self._note(text, CoverageWarning)
        if partial and table.counts:
            problem = "the coarse map covers only part of it, so its count is for that part"
            self._note(f"fine at {partial}: {problem}", CoverageWarning)

    def add(
        self, results: dict[Hashable, Any], sharing: Sharing, is_bounded: bool, is_lazy: bool
    ) -> None:
        """Gives ``attrs`` to the results of a response and then of its parts, and notes any fault.

        It ``is_bounded`` if the user gave its bounds.
        """
        table = self.table
        surface = sharing.surface
        whole, *parts = results
        values = table.values[whole]
        is_checked = not (is_bounded or is_lazy or any(values < 0))
        if is_checked and (negative := int((results[whole]["mean"] < 0).sum())):
            self._note(
                f"{whole!r} is never negative, but {negative} of its estimates are; if it is a "
                "total, pass counts=True, and if it is a rate that cannot be, bounds=(0, None), "
                "or for a percentage bounds=(0, 100)"
            )
        if np.isnan(surface.unit_variance):
            self._note(
                f"one zone cannot show how much {whole!r} varies, so the sd and the limits are "
                "NaN; give more zones, or bounds="
            )

        lines = []
        if parts:
            lines.append(
                f"Parts: {whole} is fitted alone. In proportion to it, which keeps their sums, "
                f"follow {', '.join(map(str, parts))}"
            )
        if sharing.carrier:
            lines.append(f"Weights: the zones' {table.carrier}, downscaled first")
        if not is_bounded and sharing.bounds.scale == "logit":
            lines.append(
                f"Ceiling: no count exceeds its {self.zones.names.weights}; bounds=(0, None) "
                "lifts this"
            )
        if isinstance(surface.link, Power):
            lines.append(
                f"Link: the log is bent to a power of {surface.link.power:.2f} by zones near the "
                "bound"
            )
        lines += self._gaps(values, values if sharing.grain else sharing.weights)
        params, log_likelihood, converged = {}, np.nan, True
        if surface.fitted:
            fit = Fit(surface.fitted)
            estimates = fit.estimates.drop(["nugget", "short_nu"], errors="ignore").rename(_NAMES)
            for name, mean, variance in zip(_EFFECTS, *surface.covariates.effects, strict=True):
                if variance:
                    estimates.loc[name] = mean, np.sqrt(variance), "within zones, where it is used"
            params = estimates["estimate"].to_dict()
            log_likelihood, converged = float(fit.log_likelihood), bool(fit.converged)
            lines += [
                f"Fitted to {len(surface.fitted.training.rows):,} zones; "
                f"{'converged' if converged else 'did not converge'}",
                f"Log-likelihood: {log_likelihood:.2f}\n",
                estimates.to_string(float_format="{:.5g}".format, na_rep=""),
            ]
        for name, result in results.items():
            zones = np.count_nonzero(~np.isnan(table.values[name]))
            heading = (
                f"Response: {name}, a {'count' if sharing.grain else 'mean'} on the "
                f"{sharing.bounds.scale or 'linear'} scale\n"
                f"Zones: {zones:,}; {len(table.has_blank) - zones:,} missing and left out\n"
            )
            # A raster's NetCDF file cannot hold a dict or a bool.
            is_table = isinstance(result, pd.DataFrame)
            result.attrs |= {
                "params": params if is_table else json.dumps(params),
                "log_likelihood": log_likelihood,
                "converged": converged if is_table else int(converged),
                "summary": heading + "\n".join(lines),
                "quantity": str(name),
                "counts": int(whole in table.counts),
            }

    def warn(self) -> None:
        """Gives the warnings."""
        for category, texts in self._texts.items():
            warn(".\n".join(texts), category)

    def _note(self, text: str, category: type[Warning] = UserWarning) -> None:
        """Keeps the text of a warning, unless another response has had it."""
        self._texts.setdefault(category, {})[text] = None

    def _gaps(self, values: Floats, amounts: Floats) -> Iterator[str]:
        """Lines for the summary, on how much of the zones' ``amounts`` lies in the units' gaps."""
        zones = self.zones
        describe = zones.shapes.describe
        if len(missed := np.flatnonzero((zones.covers == 0) & ~np.isnan(values))):
            text = f"coarse at {describe(missed)}: no fine unit touches it, so none gets its value"
            self._note(text, CoverageWarning)
        for cause, gaps, least in (
            (_LOST, 1 - ratio(zones.covers, zones.wholes), 0),
            (_MOVED, 1 - zones.wholes, 1 if self.gaps_are_empty else SLIVER),
        ):
            shares = gaps * ((zones.covers > 0) & (amounts > 0) & (gaps > 1e-6))
            if shares.any():
                overall = np.nansum(shares * amounts) / np.nansum(amounts)
                text = (
                    f"coarse at {describe([int(shares.argmax())])}: {cause}. That is "
                    f"{_percent(shares.max())} of this zone, the most of any, and all such gaps "
                    f"hold {_percent(overall)} of the total"
                )
                yield f"Gaps in {text}"
                if shares.max() > least:
                    self._note(text, CoverageWarning)


def _named(tallies: Iterable[tuple[int, str]]) -> str:
    """Words that name the rows of all batches, or nothing if there are none."""
    sizes, texts = zip(*tallies, strict=True)
    first = np.argmax(np.sign(sizes))
    more = sum(sizes) - min(sizes[first], 5)
    if not any(sizes):
        return ""
    return f"{texts[first]} and {more} more" if more else f"{texts[first]}"


def _percent(share: float) -> str:
    """To two digits, and without an exponent."""
    return np.format_float_positional(100 * share, 2, fractional=False, trim="-") + "%"
