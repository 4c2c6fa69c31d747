"""The inverse of ``_encoding``. A file can call only what is listed here."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from pyproj import CRS

#: The arrays of a file, by the names of their entries.
Arrays = dict[str, NDArray[Any]]

#: How pandas 2.1 spells some frequencies, and how later versions do.
_RENAMED = {"A": "Y", "H": "h", "T": "min", "S": "s", "L": "ms", "U": "us", "N": "ns"}


def decode(value: Any, arrays: Arrays) -> Any:
    """Make the plain data that some JSON describes."""
    if isinstance(value, list):
        return [decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    decoded = {key: decode(item, arrays) for key, item in value.items()}
    tag = next(iter(decoded), "")
    if tag == "$array":
        return arrays[f"{decoded[tag][0]}.npy"]
    return _TYPES[tag[1:]](*decoded[tag]) if tag.startswith("$") else decoded


def _objects(items: list[Any], shape: tuple[int, ...] = (-1,)) -> NDArray[Any]:
    return np.fromiter(items, object).reshape(shape)


def _typed(items: list[Any], dtype: str) -> Any:
    """Make an array of ``dtype``, or of objects if this pandas cannot make that type by name."""
    with suppress(TypeError, ValueError, ImportError, NotImplementedError):
        if isinstance(found := pd.api.types.pandas_dtype(dtype), pd.api.extensions.ExtensionDtype):
            return pd.array(items, found)
    return _objects(items)


def _index(values: Any, name: Any, frequency: str | None = None) -> pd.Index:
    index = pd.Index(values, getattr(values, "dtype", None), name=name, tupleize_cols=False)
    if frequency is not None:
        # Another version of pandas may spell it otherwise, and the labels do without it.
        with suppress(ValueError):
            index.freq = frequency
    return index


def _geometries(data: NDArray[np.uint8], sizes: NDArray[np.int64], crs: CRS | None) -> Any:
    whole = data.tobytes()
    ends = [0, *sizes.cumsum().tolist()]
    return gpd.array.from_wkb(_objects([whole[a:b] or None for a, b in pairwise(ends)]), crs)


def _timestamp(instant: np.datetime64, zone: dt.tzinfo | None) -> pd.Timestamp:
    found = pd.Timestamp(instant)
    return found if zone is None else found.tz_localize("UTC").tz_convert(zone)


def _datetime(text: str, zone: dt.tzinfo | None) -> dt.datetime:
    found = dt.datetime.fromisoformat(text)
    return found if zone is None else found.astimezone(zone)


def _frequency(text: str) -> str:
    """Spell a frequency as this version of pandas does."""
    is_old = pd.__version__.startswith("2.1.")
    names = {new: old for old, new in _RENAMED.items()} if is_old else _RENAMED
    return re.sub("[A-Za-z]+", lambda word: names.get(word[0], word[0]), text)


def _scalar(dtype: str, data: str) -> Any:
    # NumPy refuses to read objects from a buffer, and text of no length too.
    return (
        np.frombuffer(bytes.fromhex(data), dtype)[0]
        if np.dtype(dtype).itemsize
        else np.dtype(dtype).type()
    )


_TYPES: dict[str, Callable[..., Any]] = {
    "index": _index,
    "multi-index": lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    "objects": _objects,
    "geometries": _geometries,
    "categorical": pd.Categorical.from_codes,
    "instants": lambda utc, zone: pd.DatetimeIndex(utc, tz="UTC").tz_convert(zone).array,
    "periods": lambda ordinals, freq: pd.arrays.PeriodArray(
        ordinals, pd.PeriodDtype(_frequency(freq))
    ),
    "intervals": pd.arrays.IntervalArray.from_arrays,
    "typed": _typed,
    "no time": lambda: pd.NaT,
    "no value": lambda: pd.NA,
    "timestamp": _timestamp,
    "datetime": _datetime,
    "date": dt.date.fromisoformat,
    "time": dt.time.fromisoformat,
    "duration": pd.Timedelta,
    "timedelta": dt.timedelta,
    "period": lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=_frequency(freq)),
    "zone": ZoneInfo,
    "pandas zone": lambda key: pd.DatetimeTZDtype(tz=ZoneInfo(key).key).tz,
    "offset": dt.timezone,
    "scalar": _scalar,
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "tuple": lambda *items: items,
    "frozenset": lambda *items: frozenset(items),
    "bytes": bytes.fromhex,
    "Geometry": shapely.from_wkb,
    **{
        cls.__name__: cls
        for cls in (str, int, float, complex, range, Decimal, Fraction, UUID, CRS, pd.Interval)
    },
}
