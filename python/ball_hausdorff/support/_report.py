"""What a downscaling says beside its numbers: its warnings, its parameters and its summary."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pyproj import CRS

from .._base import Flags, Floats, describe_rows
from ..geometry import CoverageWarning, length_unit
from ..model import ConvergenceWarning, Design, estimates_table, fitted_kernel
from ._estimates import Options
from ._pieces import Shares
from ._surface import Surface


class Rows(NamedTuple):
    """How many rows of a map, and words that name the first few."""

    size: int
    text: str

    @classmethod
    def of(cls, flags: Flags, index: pd.Index) -> Rows:
        """Those that are flagged."""
        rows = np.flatnonzero(flags)
        return cls(len(rows), describe_rows(rows, index))


class Tally(NamedTuple):
    """The units of each kind."""

    estimated: Rows
    missing: Rows
    untouched: Rows
    partial: Rows
    negative: Rows

    @staticmethod
    def flags(shares: Shares, is_present: Flags, means: Floats) -> list[Flags]:
        """Of each kind in turn."""
        is_blank, is_partial = np.isnan(means), shares.by_unit(shares.pieces.zones < 0) > 0
        return [~is_blank, ~is_present, is_blank & is_present, is_partial, means < 0]

    def is_wrongly_negative(self, zones: pd.Series, options: Options) -> bool:
        """Whether some estimates are negative, though no zone is and no bound was given."""
        return bool(options.bounds.low == -np.inf and zones.min() >= 0 and self.negative.size)


class Outcome(NamedTuple):
    """The model of one response, and what became of the units."""

    surface: Surface
    design: Design
    tally: Tally


def cautions(
    found: Outcome, zones: pd.Series, options: Options
) -> Iterator[tuple[str, type[Warning]]]:
    """The text and the class of each warning."""
    surface, _, tally = found
    shares, pieces = surface.problem.shares, surface.problem.shares.pieces
    is_touched = shares.by_zone(pieces.units >= 0) > 0
    is_open = shares.by_zone((pieces.units < 0) & pieces.is_tile) > 0
    gaps = [
        ("fine", tally.untouched, "no coarse unit touches it, so it gets NaN"),
        (
            "coarse",
            Rows.of(~is_touched & zones.notna().to_numpy(), zones.index),
            "no fine unit touches it, so none gets its value",
        ),
        (
            "coarse",
            Rows.of(is_touched & is_open & (shares.seen < 1 - 1e-9), zones.index),
            "the fine map covers only part of it, so the rest keeps its share of the value; "
            "if nothing lies there, pass gaps_are_empty=True",
        ),
    ]
    if options.counts:
        problem = "the coarse map covers only part of it, so its count is for that part"
        gaps.append(("fine", tally.partial, problem))
    for name, rows, problem in gaps:
        if rows.size:
            yield f"{name} at {rows.text}: {problem}", CoverageWarning
    if tally.is_wrongly_negative(zones, options):
        yield (
            f"{zones.name!r} is never negative, but its estimate is at {tally.negative.text}; "
            "if it is a total, pass counts=True, and if it is a rate that cannot be, "
            "bounds=(0, None), or for a percentage bounds=(0, 100)",
            UserWarning,
        )
    if surface.is_unknown and surface.wanted.any():
        yield (
            f"one zone cannot show how much {zones.name!r} varies, so the sd and the limits are "
            "NaN; give more zones, or bounds=",
            UserWarning,
        )
    if not surface.field.solution.converged:
        yield (
            f"the fit of {zones.name!r} did not converge; raise max_iterations, or hold a "
            "parameter fixed",
            ConvergenceWarning,
        )


def attributes(
    found: Outcome, zones: pd.Series, crs: CRS | None, options: Options
) -> dict[str, Any]:
    """Plain numbers and text, which any copy or file of the result can keep."""
    surface, design, tally = found
    problem, field, solution = surface.problem, surface.field, surface.field.solution
    added = len(solution.estimate.coefficients) - len(design.names)
    sized = ["zone_size_power", "size_power_between"][2 - added :]
    table = estimates_table([*design.names, *sized], ["area"], solution).drop("nugget_nu")
    if sized:
        within = field.power.mean, np.sqrt(field.power.variance), "within zones, where it is used"
        table.loc["size_power"] = within
    space = problem.shares.pieces.space
    kernel = fitted_kernel(solution.estimate.covariance, len(surface.kernel.summands))
    unit = length_unit(crs, space, solution.observations.sites.balls.centers)
    solver = "dense" if solution.neighbors is None else f"NNGP, {solution.neighbors} neighbours"
    lines = [
        f"Response: {zones.name}, a {'count' if options.counts else 'rate'} on the "
        f"{problem.bounds.scale} scale",
        f"Zones: {zones.count():,}, of which {field.is_read.sum():,} fitted; "
        f"{zones.isna().sum():,} missing and left out",
        f"Units: {tally.estimated.size:,} estimated; {tally.missing.size:,} missing and left out",
        f"Kernel: {' + '.join(type(k).__name__ for k in kernel.summands)} in {space} ({solver})",
        f"Practical range (correlation 0.05): {kernel.practical_range():.5g} {unit}".rstrip(),
        f"Log-likelihood: {solution.log_likelihood:.2f}; "
        f"{'converged' if solution.converged else 'did not converge'}",
        "",
        table.to_string(float_format="{:.5g}".format, na_rep=""),
    ]
    return {
        "params": {str(name): float(value) for name, value in table["estimate"].items()},
        "log_likelihood": float(solution.log_likelihood),
        "converged": bool(solution.converged),
        "summary": "\n".join(lines),
    }
