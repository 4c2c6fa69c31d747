"""The migration from format 2, which kept a family's parameters apart from the covariance's.

Earlier formats become records of format 2 first. It uses none of today's classes.
"""

from __future__ import annotations

import numpy as np

from ._schema import Record


def from_format_2(record: Record) -> Record:
    """Change a record of format 2, in place, into one of the current format."""
    if record["kind"] == "Balls":
        return record
    observations = record["observations"]
    observations["design"]["effects"] = ()
    observations["working"]["penalised"] = ()
    rows = observations["rows"]
    if rows.get("sizes") is None:
        errors = rows.get("errors")
        errors = np.zeros(len(rows["sources"])) if errors is None else errors
        # A source whose errors were all 0 had none.
        is_known = np.bincount(rows["sources"], errors)[rows["sources"]] > 0
        rows["sizes"] = np.where(is_known, errors, np.nan)
    options = record["options"]
    if options["family"] in ("poisson", "tweedie"):
        options["transform"] = "log"
    _join_family(record["parameters"], observations["design"]["sources"])
    return record


def _join_family(found: Record, labels: tuple[object, ...]) -> None:
    """Move the family's parameters into the covariance, whose nugget was then 0."""
    covariance = found["covariance"]
    covariance["family"] = {}
    if not (groups := found.get("family")):
        return
    parameters = covariance["parameters"]
    parameters["zero"] = parameters.pop("nugget")
    covariance["nuggets"] = ("zero",) * len(labels)
    suffixes = [f"[{label}]" if len(groups) > 1 else "" for label in labels]
    for group, suffix in zip(groups, suffixes, strict=False):
        for name, parameter in group["parameters"].items():
            parameters[name + suffix] = parameter
            covariance["family"][name] = tuple(name + own for own in suffixes)
            if parameter["limits"] is not None:
                error = group["standard_errors"].get(name, np.nan)
                found["standard_errors"] = np.append(found["standard_errors"], error)
