"""Reads a table's columns as numbers, times or labels, as users really keep them."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Sequence
from difflib import get_close_matches
from os import PathLike
from typing import Any
from unicodedata import normalize

import geopandas as gpd
import numpy as np
import pandas as pd
from pandas.api import types

from .._base import Codes, Flags, Floats, Indices, describe_rows, type_name
from ._values import DECIMAL, Span, days, span

#: A number as a spreadsheet may write it: 1,5 or 1 200 or 12% or <0.5 or $3.
_LOOKS_NUMERIC = re.compile(r"[-+−–<>≤≥=~'($€£¥\s]*[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?[-%‰)$€£¥\s]*")
_LOOKS_DATED = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\w{1,3}[-/.]\d{2,4}"
    r"|(\d\d?\.? [^\W\d]{3,9}\.?|[^\W\d]{3,9}\.? \d\d?,) \d{4})([T ].*)?"
)
#: A limit: whether it is an upper one, whether it is included, and its value.
_LIMIT = re.compile(rf"(?=([<≤])?)(?:[<>]|([<>]=|[≤≥]))\s*({DECIMAL.pattern})")
_AS_NUMBERS = "correct those rows, or read the file with its decimal=, thousands= and na_values="
_AS_DATES = "convert it with pandas.to_datetime, giving its format="
#: Dates that a file spells as whole numbers, by their digits.
_PACKED = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M"}
_SHOWN = 30


def require_table(name: str, table: Any) -> gpd.GeoDataFrame:
    """``table``, if it is a GeoDataFrame."""
    if isinstance(table, gpd.GeoDataFrame):
        return table
    remedy = (
        "read a map with geopandas.read_file, or a raster with bh.raster.cells"
        if is_raster(table)
        else "for coordinates in columns use "
        "geopandas.GeoDataFrame(table, geometry=points_from_xy(x, y), crs=...)"
    )
    raise TypeError(f"{name} must be a GeoDataFrame, not {type_name(table)}; {remedy}")


def is_raster(given: Any) -> bool:
    """Whether it is an xarray or a file's path, without importing xarray."""
    return isinstance(given, str | PathLike) or type(given).__module__.partition(".")[0] == "xarray"


def names(value: str | Iterable[Hashable] | None) -> tuple[Hashable, ...]:
    """One name or several."""
    return () if value is None else (value,) if isinstance(value, str) else tuple(value)


def column(table: Any, name: Hashable, role: str) -> pd.Series:
    """The one column called ``name``, which serves as the model's ``role``."""
    if not types.is_hashable(name):
        raise TypeError(f"the {role} must be a column's name, not {type(name).__name__}")
    present = list(table.columns) if isinstance(table, pd.DataFrame) else []
    if name not in present:
        raise ValueError(f"there is no column {name!r} for the {role}; {_instead(name, present)}")
    if present.count(name) > 1:
        raise ValueError(f"several columns are called {name!r}; rename all but one")
    return table[name]


def numbers(values: pd.Series, role: str, remedy: str = _AS_NUMBERS) -> Floats:
    """A finite number for each row, or NaN at a blank.

    Text that spells one counts. A date or a period gives its start in days since 1970 UTC,
    and a duration gives its days. Other text is refused, with the ``remedy``.
    """
    return _spans(values, role, remedy)[0]


def limits(values: pd.Series, are_whole: bool) -> tuple[pd.Series, Codes | None]:
    """The values with the number in place of text such as "<0.5", and the side of each, if any.

    The side is −1 for at most that number, 1 for above it, and 0 for a plain value. If the values
    ``are_whole``, then "<5" is at most 4.
    """
    if values.dtype.kind in "biufcmM":
        return values, None
    positions, distinct = _distinct(values)
    sides = np.zeros(len(distinct) + 1, np.int32)
    for k, value in enumerate(distinct):
        if isinstance(value, str) and (found := _LIMIT.fullmatch(value)):
            is_upper, is_included, limit = bool(found[1]), bool(found[2]), float(found[3])
            sides[k] = -1 if is_upper else 1
            is_below_it = is_upper != is_included
            whole = np.ceil(limit) - 1 if is_below_it else np.floor(limit)
            distinct[k] = float(whole) if are_whole else limit
    if not sides.any():
        return values, None
    plain = np.fromiter([*distinct, None], object)[positions]
    return pd.Series(plain, values.index, object, values.name), sides[positions]


def times(values: pd.Series, role: str = "time") -> tuple[Floats, Floats]:
    """The middle and half the length of each row's time, or NaN at a blank.

    Dates are in days since 1970 UTC. A period or an interval is the whole of it,
    and a number, a date or a timestamp is an instant.
    """
    start, end, _ = _spans(values, role)
    if layout := _packed_layout(start):
        raise ValueError(
            f"the {role} {values.name!r} holds dates as numbers, such as {np.nanmin(start):.0f}, "
            f"whose differences are not times; convert it with "
            f"pandas.to_datetime(column.astype('Int64').astype('string'), format={layout!r})"
        )
    half = (end - start) / 2
    return start + half, half


def is_dated(values: pd.Series, role: str = "time") -> bool | None:
    """Whether a column holds dates rather than numbers or durations. None if it is all blank."""
    start, _, dated = _spans(values, role)
    return None if np.isnan(start).all() else dated


def blank(values: pd.Series) -> Flags:
    """Which rows are null or hold only spaces."""
    return np.asarray(values.isna()) if values.dtype.kind in "biufmM" else _distinct(values)[0] < 0


def is_categorical(values: pd.Series) -> bool:
    """Whether a covariate holds labels rather than quantities.

    Its type decides, or for Python objects theirs. Text that all spells decimals is a quantity,
    and other text that could be one is refused.
    """
    if _categories(values) is not None or isinstance(values.dtype, pd.IntervalDtype):
        return True
    if values.dtype.kind not in "OSU":
        return False
    positions, distinct = _distinct(values)
    if not (text := [value for value in distinct if isinstance(value, str)]):
        return any(span(value) is None or isinstance(value, pd.Interval) for value in distinct)
    start = f"the covariate {values.name!r} holds"
    if all(map(str.isdecimal, text)):
        raise ValueError(
            f"{start} whole numbers as text, which may be codes or quantities; "
            "say which with astype('category') or pandas.to_numeric"
        )
    if date := next(filter(_LOOKS_DATED.fullmatch, text), None):
        raise ValueError(
            f"{start} dates as text, such as {date!r}; {_AS_DATES}, "
            "or for labels use astype('category')"
        )
    is_word = np.array([isinstance(v, str) and not _is_decimal(v) for v in distinct])
    if not is_word.any():
        return False
    if is_word.all() and not any(map(_LOOKS_NUMERIC.fullmatch, text)):
        return True
    raise ValueError(
        f"{start} numbers, but not {_at(values, np.append(is_word, False)[positions])}; "
        f"{_AS_NUMBERS}, or for labels use astype('category')"
    )


def levels(values: pd.Series, role: str) -> tuple[Hashable, ...]:
    """The labels that occur, in a categorical's order or else sorted. Blanks are not labels."""
    found = _distinct(values)[1]
    if (categories := _categories(values)) is not None:
        present = set(found)
        return tuple(label for label in _distinct(categories)[1] if label in present)
    found.sort(key=lambda label: (isinstance(label, str), label))
    spellings: dict[str, Hashable] = {}
    for label in found:
        if (other := spellings.setdefault(_essence(label), label)) != label:
            raise ValueError(
                f"the {role} {values.name!r} holds both {other!r} and {label!r}; use one "
                "spelling, or astype('category') if they really differ"
            )
    return tuple(found)


def codes(values: pd.Series, known: Sequence[Hashable], role: str) -> Codes:
    """Each row's position among the ``known`` labels, or -1 at a blank."""
    positions, distinct = _distinct(values)
    # Dask turns the labels of an object column into their text.
    places: dict[Hashable, int] = {_text(label): at for at, label in enumerate(known)}
    places.update((label, at) for at, label in enumerate(known))
    found = np.array([*(places.get(label, -1) for label in distinct), -1], np.int32)[positions]
    if len(unseen := np.flatnonzero((found < 0) & (positions >= 0))):
        raise ValueError(
            f"the {role} {values.name!r} is {values.iloc[unseen[:1]].tolist()[0]!r} at "
            f"{describe_rows(unseen, values.index)}, which the model has not seen; "
            f"it knows {list(known)[:_SHOWN]}"
            + "; a column in groups= may have new labels"
            * (role == "covariate")
        )
    return found


def extended(values: pd.Series, known: Sequence[Hashable]) -> tuple[Hashable, ...]:
    """The ``known`` labels, and then any others among the values."""
    spellings = {*known, *map(_text, known)}
    return (*known, *(label for label in _distinct(values)[1] if label not in spellings))


def trimmed(values: pd.Series) -> pd.Series:
    """The values as Python objects, without the spaces around text, and with None for nothing."""
    positions, distinct = _distinct(values)
    return pd.Series(np.fromiter([*distinct, None], object)[positions], dtype=object)


def _spans(values: pd.Series, role: str, remedy: str = _AS_NUMBERS) -> tuple[Floats, Floats, bool]:
    """Where each row starts and ends, and whether those are dates."""
    dtype = values.dtype
    subject = f"the {role} {values.name!r}"
    if dtype.kind == "c" or isinstance(dtype, gpd.array.GeometryDtype):
        raise ValueError(f"{subject} holds {dtype}; convert it to plain numbers")
    if dtype.kind in "biuf":
        start = end = values.to_numpy(np.float64, na_value=np.nan, copy=True)
        dated = np.zeros(len(values), bool)
    elif dtype.kind in "mM" and not isinstance(dtype, pd.ArrowDtype):
        start = end = days(values.to_numpy(dtype.base))
        dated = np.full(len(values), dtype.kind == "M")
    else:
        positions, distinct = _distinct(values)
        spans = [span(value) or Span(np.inf, np.inf) for value in distinct]
        table = np.array([*spans, Span(np.nan, np.nan)], float)
        start, end, dated = table[positions].T
        dated = dated.astype(bool)
    if (bad := np.isinf(start) | np.isinf(end)).any():
        is_date = dated.any() or _LOOKS_DATED.fullmatch(str(values.iloc[bad.argmax()]).strip())
        kind, remedy = ("date", _AS_DATES) if is_date else ("finite number", remedy)
        raise ValueError(f"{subject} is not a {kind} {_at(values, bad)}; {remedy}")
    if dated.any() and (plain := ~dated & ~np.isnan(start)).any():
        raise ValueError(
            f"{subject} holds dates {_at(values, dated)}, and numbers {_at(values, plain)}; "
            "give one kind"
        )
    return start, end, bool(dated.any())


def _instead(name: Hashable, present: list[Hashable]) -> str:
    """What to say of a table that lacks the column ``name``."""
    if not present:
        return "pass a GeoDataFrame that has it"
    spellings = {_essence(other): other for other in present}
    close = get_close_matches(_essence(name), spellings, 1, 0.75)
    guess = f"did you mean {spellings[close[0]]!r}? If not, " if close else ""
    more = f" and {len(present) - _SHOWN} more" if len(present) > _SHOWN else ""
    return f"{guess}the columns are {present[:_SHOWN]}{more}"


def _packed_layout(values: Floats) -> str | None:
    """The format of numbers such as 20240630, if that is beyond chance."""
    distinct = np.unique(values[values >= 190_001])
    if len(distinct) < 3 or (values < 190_001).any() or (distinct % 1).any():
        return None
    digits = len(f"{distinct[0]:.0f}")
    if digits not in _PACKED or not 1900 <= distinct[0] / 10 ** (digits - 4) < 2200:
        return None
    dates = pd.to_datetime([f"{v:.0f}" for v in distinct], format=_PACKED[digits], errors="coerce")
    return None if dates.hasnans else _PACKED[digits]


def _at(values: pd.Series, flagged: Flags) -> str:
    rows = np.flatnonzero(flagged)
    return f"at {describe_rows(rows, values.index)}, such as {values.iloc[rows[:1]].tolist()[0]!r}"


def _is_decimal(text: str) -> bool:
    # Before pandas 3, astype(str) writes a blank as "nan".
    return text == "nan" or DECIMAL.fullmatch(text) is not None


def _is_dictionary(values: pd.Series) -> bool:
    dtype = values.dtype
    return isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "index_type")


def _categories(values: pd.Series) -> pd.Series | None:
    """The labels of a categorical or an Arrow dictionary, in their order."""
    if _is_dictionary(values):
        chunks = values.array.__arrow_array__().chunks
        return pd.Series(
            [v for chunk in chunks for v in chunk.dictionary.to_pylist()], dtype=object
        )
    if isinstance(values.dtype, pd.CategoricalDtype):
        return pd.Series(values.cat.categories)
    return None


def _distinct(values: pd.Series) -> tuple[Indices, list[Any]]:
    """Each row's position among the distinct values, or -1 at a blank, and those values."""
    if _is_dictionary(values):
        values = values.astype(pd.ArrowDtype(values.dtype.pyarrow_dtype.value_type))
    try:
        positions, found = pd.factorize(values)
    except (TypeError, NotImplementedError):
        raise ValueError(
            f"the column {values.name!r} holds lists or arrays; give one value in each row"
        ) from None
    # Trimming can make two values one.
    places: dict[Any, int] = {}
    labels = [
        normalize("NFC", v.strip("\0").strip()) if isinstance(v, str) else v for v in found.tolist()
    ]
    moved = [-1 if label == "" else places.setdefault(label, len(places)) for label in labels]
    return np.array([*moved, -1], np.intp)[positions], list(places)


def _text(label: Hashable) -> str:
    return label.decode(errors="replace").strip() if isinstance(label, bytes) else str(label)


def _essence(label: Hashable) -> str:
    """What two spellings of one label have in common."""
    return " ".join(normalize("NFKC", str(label)).casefold().rstrip(".").split())
