"""Turns plain data, and users' labels in it, into JSON and arrays.

A record, a list, a number or text is itself. Anything else is ``{"$type": [arguments]}``, so no
text is ever interpreted. ``_decoding`` has the inverse of each type.
"""

from __future__ import annotations

import datetime as dt
import hashlib
import math
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any
from uuid import UUID

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from pyproj import CRS

#: The name of a type, then the arguments that make a value of it.
Described = tuple[Any, ...]


class Encoder:
    """Collects each distinct array once."""

    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []
        self._numbers: dict[tuple[Any, ...], int] = {}

    def encode(self, value: Any) -> Any:
        """Make the JSON for ``value``, which refers to ``arrays`` by number."""
        kind = type(value)
        if value is None or kind in (str, int, bool) or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return list(map(self.encode, value))
        if kind is dict and all(type(key) is str and not key.startswith("$") for key in value):
            return {key: self.encode(item) for key, item in value.items()}
        if isinstance(value, np.ndarray) and value.dtype != object:
            return {"$array": [self._number(value)]}
        name, *arguments = _column(value) or _time(value) or _plain(value)
        return {f"${name}": self.encode(arguments)}

    def _number(self, array: NDArray[Any]) -> int:
        digest = hashlib.sha256(array.ravel().view(np.uint8).data).digest()
        number = self._numbers.setdefault((array.dtype, array.shape, digest), len(self.arrays))
        if number == len(self.arrays):
            self.arrays.append(array)
        return number


def _column(value: Any) -> Described | None:
    if isinstance(value, pd.RangeIndex):
        return "index", range(value.start, value.stop, value.step), value.name
    if isinstance(value, pd.MultiIndex):
        return "multi-index", list(value.levels), list(value.codes), list(value.names)
    if isinstance(value, pd.Index):
        is_regular = isinstance(value, pd.DatetimeIndex | pd.TimedeltaIndex) and value.freq
        return "index", _values(value), value.name, value.freqstr if is_regular else None
    if isinstance(value, np.ndarray):
        return "objects", value.ravel().tolist(), value.shape
    if not isinstance(value, pd.api.extensions.ExtensionArray):
        return None
    return _extension(value)


def _extension(value: Any) -> Described:
    dtype = value.dtype
    if isinstance(value, gpd.array.GeometryArray):
        blobs = [blob or b"" for blob in shapely.to_wkb(np.array(value))]
        sizes = np.fromiter(map(len, blobs), np.int64)
        return "geometries", np.frombuffer(b"".join(blobs), np.uint8), sizes, value.crs
    if isinstance(dtype, pd.CategoricalDtype):
        return "categorical", value.codes, value.categories, bool(value.ordered)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return "instants", value.tz_convert(None).to_numpy(), _zone(dtype.tz) or dt.timezone.utc
    if isinstance(dtype, pd.PeriodDtype):
        return "periods", value.asi8, value.freqstr
    if isinstance(dtype, pd.IntervalDtype):
        return "intervals", value.left, value.right, value.closed
    objects = np.asarray(value.astype(object)).tolist()
    if isinstance(dtype, pd.StringDtype):
        texts = [text if isinstance(text, str) else None for text in objects]
        return "typed", texts, "string" if dtype.na_value is pd.NA else "str"
    return "typed", objects, str(dtype)


def _values(column: Any) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _time(value: Any) -> Described | None:
    if value is pd.NaT:
        return ("no time",)
    if isinstance(value, dt.datetime):
        zone = _zone(value.tzinfo, value)
        if isinstance(value, pd.Timestamp):
            return "timestamp", value.to_datetime64(), zone
        return "datetime", value.isoformat(), zone
    if isinstance(value, dt.date | dt.time):
        return "date" if isinstance(value, dt.date) else "time", value.isoformat()
    if isinstance(value, pd.Timedelta):
        return "duration", value.to_timedelta64()
    if isinstance(value, dt.timedelta):
        return "timedelta", value.days, value.seconds, value.microseconds
    if isinstance(value, pd.Period):
        return "period", value.ordinal, value.freqstr
    if isinstance(value, dt.tzinfo):
        if key := _key(value):
            return "zone" if hasattr(value, "key") else "pandas zone", key
        return "offset", value.utcoffset(None)
    return None


def _key(zone: dt.tzinfo) -> str | None:
    return getattr(zone, "key", None) or getattr(zone, "zone", None)


def _zone(zone: dt.tzinfo | None, at: dt.datetime | None = None) -> dt.tzinfo | None:
    """Replace a zone that has no name by its offset, which keeps the instant."""
    if zone is None or _key(zone):
        return zone
    offset = zone.utcoffset(at)
    return None if offset is None else dt.timezone(offset)


def _plain(value: Any) -> Described:
    if isinstance(value, np.generic):
        return "scalar", value.dtype.str, value.tobytes().hex()
    if isinstance(value, Mapping):
        return "dict", list(value), list(value.values())
    if value is pd.NA:
        return ("no value",)
    for cls, describe in _PLAIN.items():
        if isinstance(value, cls):
            return cls.__name__, *describe(value)
    raise TypeError(
        f"{value!r} cannot be saved, since reading a {type(value).__name__} back would need its "
        "code; use text for such labels, or use pickle"
    )


#: A subclass, such as a named tuple or an enumeration of text, comes back as its base.
_PLAIN: dict[type, Any] = {
    tuple: lambda v: v,
    frozenset: lambda v: v,
    str: lambda v: [str.__str__(v)],
    int: lambda v: [int(v)],
    float: lambda v: [repr(float(v))],
    complex: lambda v: [v.real, v.imag],
    bytes: lambda v: [v.hex()],
    range: lambda v: [v.start, v.stop, v.step],
    Decimal: lambda v: [str(v)],
    Fraction: lambda v: [v.numerator, v.denominator],
    UUID: lambda v: [v.hex],
    CRS: lambda v: [v.srs],
    pd.Interval: lambda v: [v.left, v.right, v.closed],
    shapely.Geometry: lambda v: [v.wkb_hex],
}
