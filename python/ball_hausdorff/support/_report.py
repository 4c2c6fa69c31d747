"""What a downscaling says beside its numbers: its warnings, its parameters and its summary."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from pyproj import CRS

from .._base import Flags, describe_rows
from ..geometry import CoverageWarning, length_unit
from ..model import ConvergenceWarning, estimates_table, fitted_kernel
from ._estimates import Estimates, Options, Units


def cautions(
    found: Estimates, zones: pd.Series, units: Units, index: pd.Index | None, options: Options
) -> Iterator[tuple[str, type[Warning]]]:
    """The text and the class of each warning. ``index`` is that of the units."""
    shares, mean = found.problem.shares, found.moments[0]
    pieces = shares.pieces
    is_touched = shares.by_zone(pieces.units >= 0) > 0
    is_open = shares.by_zone((pieces.units < 0) & pieces.is_tile) > 0
    gaps: list[tuple[str, Flags, str]] = [
        ("fine", np.isnan(mean) & units.is_present, "no coarse unit touches it, so it gets NaN"),
        (
            "coarse",
            ~is_touched & zones.notna().to_numpy(),
            "no fine unit touches it, so none gets its value",
        ),
        (
            "coarse",
            is_touched & is_open & (shares.seen < 1 - 1e-9),
            "the fine map covers only part of it, so the rest keeps its share of the value; "
            "if nothing lies there, pass gaps_are_empty=True",
        ),
        (
            "fine",
            (shares.by_unit(pieces.zones < 0) > 0) & options.counts,
            "the coarse map covers only part of it, so its count is for that part",
        ),
    ]
    for name, rows, problem in gaps:
        if rows.any():
            where = describe_rows(np.flatnonzero(rows), index if name == "fine" else zones.index)
            yield f"{name} at {where}: {problem}", CoverageWarning
    if options.bounds.low == -np.inf and zones.min() >= 0 and (mean < 0).any():
        yield (
            f"{zones.name!r} is never negative, but its estimate is at "
            f"{describe_rows(np.flatnonzero(mean < 0), index)}; if it cannot be, pass "
            "bounds=(0, None), or for a percentage bounds=(0, 100)",
            UserWarning,
        )
    if (np.isnan(found.moments[1]) & ~np.isnan(mean)).any():
        yield (
            f"one zone cannot show how much {zones.name!r} varies, so the sd and the limits are "
            "NaN; give more zones, or bounds=",
            UserWarning,
        )
    if not found.field.solution.converged:
        yield (
            f"the fit of {zones.name!r} did not converge; raise max_iterations, or hold a "
            "parameter fixed",
            ConvergenceWarning,
        )


def attributes(
    found: Estimates, zones: pd.Series, units: Units, crs: CRS | None, options: Options
) -> dict[str, Any]:
    """Plain numbers and text, which any copy or file of the result can keep."""
    problem, field, solution = found.problem, found.field, found.field.solution
    added = len(solution.draw.coefficients) - len(units.design.names)
    sized = ["zone_size_power", "size_power_between"][2 - added :]
    table = estimates_table([*units.design.names, *sized], ["area"], solution).drop("nugget_nu")
    if sized:
        within = field.power.mean, np.sqrt(field.power.variance), "within zones, where it is used"
        table.loc["size_power"] = within
    space = problem.shares.pieces.space
    kernel = fitted_kernel(solution.draw.covariance, len(options.model.kernel_in(space).summands))
    unit = length_unit(crs, space, solution.readings.sites.balls.centers)
    solver = "dense" if solution.neighbors is None else f"NNGP, {solution.neighbors} neighbours"
    lines = [
        f"Response: {zones.name}, a {'count' if options.counts else 'rate'} on the "
        f"{problem.bounds.scale} scale",
        f"Zones: {zones.count():,}, of which {field.is_read.sum():,} fitted; "
        f"{zones.isna().sum():,} missing and left out",
        f"Units: {np.isfinite(found.moments[0]).sum():,} estimated; "
        f"{(~units.is_present).sum():,} missing and left out",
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
