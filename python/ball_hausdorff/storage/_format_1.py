"""The migration from format 1, which named the classes and fields of commit a1328a9.

It produces the schema's plain data, and uses none of today's classes.
"""

from __future__ import annotations

from typing import Any

from ._decoding import Arrays, decode
from ._schema import Record


def from_format_1(value: Any, arrays: Arrays) -> Record:
    """Read the JSON of a file in format 1 as a record of format 2."""
    old: Record = decode(_retagged(value), arrays)
    if old["kind"] == "Balls":
        return old
    if old["kind"] == "Fit":
        readings = old["solution"]["readings"]
        parameters = _solution(old["solution"])
    else:
        readings = old["readings"]
        parameters = _posterior(old)
    observed = old["observed"]
    return {
        "kind": old["kind"],
        "options": old["model"],
        "observations": {
            "index": observed["index"],
            "geometries": old["frame"] and old["frame"]["values"],
            "is_dated": observed["is_dated"],
            "design": observed["design"],
            "rows": observed["rows"],
            "balls": observed["rows"]["balls"],
            "parts": readings["sites"]["sets"],
            "working": readings,
        },
        "parameters": parameters,
    }


def _retagged(value: Any) -> Any:
    """Spell format 1's JSON as the current format's, in which records are plain objects."""
    if isinstance(value, list):
        return list(map(_retagged, value))
    if not isinstance(value, dict):
        return value
    ((tag, arguments),) = value.items()
    if tag in ("table", "series"):
        return dict(zip(("values", "index", "names"), _retagged(arguments), strict=True))
    if tag != "record":
        return {f"${tag}": _retagged(arguments)}
    name, fields = arguments
    pairs = zip(*_retagged(fields["dict"]), strict=True)
    return {"kind": name.partition(".")[2], **dict(pairs)}


def _solution(old: Record) -> Record:
    estimate = old["draw"]
    uncertainty = old["doubt"]
    _note_direction(estimate["covariance"])
    return {
        **old,
        "readings": None,
        "covariance": estimate["covariance"],
        "coefficients": estimate["coefficients"],
        "coefficient_factor": estimate["factor"],
        "uncertainty": uncertainty
        and {**uncertainty, "points": list(map(_point, uncertainty["draws"]))},
    }


def _note_direction(covariance: Record) -> None:
    """Say which fields have the one anisotropy, if not all of them do."""
    fields = [term["names"] for term in covariance["terms"] if "scale" in term["names"]]
    turned = [names["scale"] for names in fields if names.get("angle") == "angle"]
    if 0 < len(turned) < len(fields):
        for name in ("anisotropy", "angle"):
            parameter = covariance["parameters"][name]
            parameter["note"] = parameter["note"] or f"only with {' and '.join(turned)}"


def _point(old: Record) -> Record:
    parameters = old["covariance"]["parameters"]
    return {
        "values": {name: own["value"] for name, own in parameters.items() if own["limits"]},
        "coefficients": old["coefficients"],
        "coefficient_factor": old["factor"],
    }


def _posterior(old: Record) -> Record:
    table = old["diagnostics"]
    rows = zip(table["index"], *table["values"], strict=True)
    return {
        **old,
        "draws": old["parameters"],
        "diagnostics": {name: dict(zip(table["names"], row, strict=True)) for name, *row in rows},
        # The link was outside the mean, and a row's own effect was normal and part of η.
        "linear_predictor": old["eta"],
        "linked_rates": old["eta"],
        "has_gamma_effects": False,
        "log_likelihood": old["pointwise"],
    }
