"""What one cell of a table means as a number, a date or a stretch of time."""

from __future__ import annotations

import datetime as dt
import math
import re
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

DECIMAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")

_DAY = np.timedelta64(1, "D")
_EPOCH = np.datetime64(0, "s")
#: Dask keeps an object column as the ``str`` of each value. These read that text back.
_CONSTANTS = {"True": 1.0, "False": 0.0, "nan": math.nan}
_PERIOD = re.compile(r"\d{4}(-\d\d|Q[1-4])")
_INSTANT = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_EITHER = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d)?")
_DURATION = re.compile(r"(-?\d+ days?,? \+?)?\d+:\d\d:\d\d(\.\d+)?")
_INTERVAL = re.compile(r"[(\[]([^,]+), ([^,]+)[)\]]")


class Span(NamedTuple):
    """From ``start`` to ``end``, which are equal for a number or an instant."""

    start: float
    end: float
    #: Whether these are days since 1970 began in UTC.
    dated: bool = False


def days(values: Any) -> Any:
    """NumPy's dates as days since 1970, and its durations as days."""
    return (values - _EPOCH if values.dtype.kind == "M" else values) / _DAY


def span(value: Any) -> Span | None:
    """What ``value`` covers, or None if it is a word or another kind of object."""
    if isinstance(value, str):
        value = _parsed(value)
    if isinstance(value, dt.datetime):
        value = pd.Timestamp(value).to_datetime64()
    elif isinstance(value, dt.date):
        value = np.datetime64(value)
    elif isinstance(value, dt.timedelta):
        value = pd.Timedelta(value).to_timedelta64()
    if isinstance(value, np.datetime64 | np.timedelta64):
        dated = value.dtype.kind == "M"
        # A date is its midnight, so that it means the same as a timestamp.
        is_period = dated and np.datetime_data(value.dtype)[0] in "YMW"
        return Span(days(value), days(value + 1 if is_period else value), dated)
    if isinstance(value, Real | Decimal | np.bool_):
        return Span(float(value), float(value))
    if isinstance(value, pd.Period):
        # Through seconds, since pandas' own bounds stop at the year 2262.
        first, last = (value.asfreq(pd.offsets.Second(), how).ordinal for how in ("start", "end"))
        return Span(first / 86_400, (last + 1) / 86_400, True)
    if isinstance(value, pd.Interval) and (left := span(value.left)):
        return (right := span(value.right)) and Span(left.start, right.start, left.dated)
    return None


def spellings(values: pd.Series) -> set[bool]:
    """For each time in a column of text, whether a period and an instant could both be written so.

    A day is written as a date is, and an hour or a minute as a time without seconds.
    """
    return {bool(_EITHER.fullmatch(text)) for text in values.dropna().unique() if span(text)}


def _parsed(text: str) -> Any:
    """The value that ``text`` spells beyond doubt, if there is one."""
    try:
        if DECIMAL.fullmatch(text):
            return float(text)
        if _PERIOD.fullmatch(text):
            return pd.Period(text)
        if _INSTANT.fullmatch(text):
            return pd.Timestamp(text)
        if _DURATION.fullmatch(text):
            return pd.Timedelta(text.replace(", ", " +"))
        if ends := _INTERVAL.fullmatch(text):
            read = float if DECIMAL.fullmatch(ends[1]) else _instant
            return pd.Interval(read(ends[1]), read(ends[2]))
    except (ValueError, TypeError):
        return None
    return _CONSTANTS.get(text)


def _instant(text: str) -> pd.Timestamp:
    return pd.Timestamp(dt.datetime.fromisoformat(text))
