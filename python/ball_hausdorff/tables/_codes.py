"""Finds codes for missing data, such as -999, among a column's numbers."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from .._base import Codes, Floats, describe_rows, warn
from ._columns import is_categorical, numbers

#: The digits of the usual codes: -99, 999.9, 9998, 666666666, and the limits of integer types.
_CODE = re.compile(r"99|777|888|999+\d?|(\d)\1{3,}|3276[78]|65535|214748364[78]")


def warn_of_codes(column: pd.Series, role: str, groups: Codes | None = None) -> None:
    """Warns of the values that lie so far from the rest that they are probably not readings.

    Each of the ``groups`` of rows may have its own unit, so each is judged alone. Rows of the
    group -1 are passed over, and so is a covariate that holds labels.
    """
    if role == "covariate" and is_categorical(column):
        return
    values = numbers(column, role)
    groups = np.zeros(len(values), np.int32) if groups is None else groups
    is_far = np.zeros(len(values), bool)
    for group in np.unique(groups[groups >= 0]):
        rows = (groups == group) & ~np.isnan(values)
        distinct = np.unique(values[rows])
        is_far |= rows & np.isin(values, _far_values(distinct))
    if len(far := np.flatnonzero(is_far)):
        example = column.iloc[far[:1]].tolist()[0]
        warn(
            f"the {role} {column.name!r} is far outside its other values at "
            f"{describe_rows(far, column.index)}, such as {example!r}, which is probably a code "
            f"for missing data or a wrong unit; if so blank it, as with replace({example!r}, "
            "numpy.nan), since it is used as it stands",
            UserWarning,
        )


def _far_values(distinct: Floats) -> list[float]:
    """The suspects among the three lowest and three highest of some sorted ``distinct`` values."""
    ends = {*distinct[:3].tolist(), *distinct[-3:].tolist()}
    codes = [value for value in ends if _looks_like_a_code(value)]
    rest = distinct[~np.isin(distinct, codes)]
    if not len(rest):
        return []
    low, high = rest[[0, -1]].tolist()
    # With such digits it is enough to lie a whole range from the rest, or far below all of them
    # and zero.
    floor = max(low - (high - low), 10 * min(low, 0))
    ceiling = high + (high - low)
    found = [code for code in codes if not floor <= code <= ceiling]
    return [*found, *_upper_outliers(rest), *-_upper_outliers(-rest[::-1])]


def _looks_like_a_code(value: float) -> bool:
    """Whether a number has the digits of a code. Six of a decimal's digits survive float32."""
    text = f"{abs(value):.0f}" if value.is_integer() else f"{abs(value):.6g}"
    return not -99 < value < 100 and _CODE.fullmatch(text.replace(".", "")) is not None


def _upper_outliers(distinct: Floats) -> Floats:
    """The last few sorted values, if a gap of ten times the others' range lies before them.

    Where the others' upper half is longer than their lower half, the gap must be that many times
    wider again. A lognormal or a Pareto tail then passes. Fewer than eight values show no range.
    """
    for kept in range(max(len(distinct) - 3, 8), len(distinct)):
        low, middle, high, following = distinct[[0, kept // 2, kept - 1, kept]].tolist()
        skew = max((high - middle) / (middle - low), 1)
        if following - high > 10 * skew * (high - low):
            return distinct[kept:]
    return distinct[:0]
