"""Reads a table's columns as numbers or as labels, as users really keep them."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any
from unicodedata import normalize

import geopandas as gpd
import numpy as np
import pandas as pd
from pandas.api import types

from .._base import Codes, Floats, describe_rows, type_name

#: A number as a spreadsheet may write it: 1,5 or 1 200 or 12% or <0.5.
_LOOKS_NUMERIC = r"[<>]?\s*[-+−]?[\d.,][\d.,\s]*%?"


def require_table(name: str, table: Any) -> gpd.GeoDataFrame:
    """``table``, if it is a GeoDataFrame."""
    if not isinstance(table, gpd.GeoDataFrame):
        raise TypeError(
            f"{name} must be a GeoDataFrame, not {type_name(table)}; for coordinates in "
            "columns use geopandas.GeoDataFrame(table, geometry=points_from_xy(x, y), crs=...)"
        )
    return table


def names(value: str | Iterable[Hashable] | None) -> tuple[Hashable, ...]:
    """One name or several."""
    return () if value is None else (value,) if isinstance(value, str) else tuple(value)


def column(table: Any, name: Hashable, role: str) -> pd.Series:
    """The one column called ``name``, which serves as the model's ``role``."""
    if not types.is_hashable(name):
        raise TypeError(f"the {role} must be a column's name, not {type(name).__name__}")
    present = list(table.columns) if isinstance(table, pd.DataFrame) else []
    if name not in present:
        raise ValueError(
            f"there is no column {name!r} for the {role}; "
            + (f"the columns are {present[:30]}" if present else "pass a GeoDataFrame that has it")
        )
    if present.count(name) > 1:
        raise ValueError(f"several columns are called {name!r}; rename all but one")
    return table[name]


def numbers(values: pd.Series, role: str) -> Floats:
    """A finite number for each row. Text that spells one counts."""
    if values.dtype.kind in "mMc" or isinstance(values.dtype, gpd.array.GeometryDtype):
        raise ValueError(
            f"the {role} {values.name!r} holds {values.dtype}; convert it to plain numbers"
        )
    parsed = values
    if not types.is_numeric_dtype(values):
        parsed = pd.to_numeric(trimmed(values), errors="coerce")
    result: Floats = parsed.to_numpy(np.float64, na_value=np.nan)
    if not np.isfinite(result).all():
        # A blank has its own message.
        _filled(values, role)
        bad = np.flatnonzero(~np.isfinite(result))
        raise ValueError(
            f"the {role} {values.name!r} is not a finite number at "
            f"{describe_rows(bad, values.index)}, such as {values.iloc[bad[:1]].tolist()[0]!r}; "
            "correct or drop those rows, or read the file with its decimal= and na_values="
        )
    return result


def is_categorical(values: pd.Series) -> bool:
    """Whether a covariate holds labels rather than quantities."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return True
    if not types.is_string_dtype(values.dtype):
        return False
    distinct = pd.Series(trimmed(values).dropna().unique(), dtype=object)
    text = distinct[distinct.map(lambda value: isinstance(value, str)).astype(bool)]
    if len(text) and text.str.fullmatch(r"\d+").all():
        raise ValueError(
            f"the covariate {values.name!r} holds whole numbers as text, which may be codes or "
            "quantities; say which with astype('category') or pandas.to_numeric"
        )
    parses = pd.to_numeric(distinct, errors="coerce").notna()
    is_number = parses | distinct.astype(str).str.fullmatch(_LOOKS_NUMERIC)
    # A few words among numbers are gaps, which `numbers` goes on to name.
    return bool(is_number.mean() <= 0.5)


def levels(values: pd.Series, role: str) -> tuple[Hashable, ...]:
    """The labels that occur, in a categorical's order or else sorted."""
    found = list(_filled(values, role).unique())
    if isinstance(values.dtype, pd.CategoricalDtype):
        order = trimmed(pd.Series(values.cat.categories)).unique()
        return tuple(order[pd.Index(order).isin(found)])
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
    """Each row's position among the ``known`` labels."""
    labels = _filled(values, role)
    found: Codes = pd.Index(known, dtype=object).get_indexer(labels).astype(np.int32)
    if len(unseen := np.flatnonzero(found < 0)):
        raise ValueError(
            f"the {role} {values.name!r} is {values.iloc[unseen[:1]].tolist()[0]!r} at "
            f"{describe_rows(unseen, values.index)}, which the model has not seen; "
            f"it knows {list(known)[:30]}"
        )
    return found


def trimmed(values: pd.Series) -> pd.Series:
    """As Python objects, without the spaces around text, and with None for nothing."""
    positions, distinct = pd.factorize(values)
    labels = [
        (normalize("NFC", v.strip("\0").strip()) or None) if isinstance(v, str) else v
        for v in distinct.tolist()
    ]
    return pd.Series(np.fromiter([*labels, None], object)[positions], dtype=object)


def _essence(label: Hashable) -> str:
    """What two spellings of one label have in common."""
    return " ".join(normalize("NFKC", str(label)).casefold().rstrip(".").split())


def _filled(values: pd.Series, role: str) -> pd.Series:
    """The :func:`trimmed` values, if none is blank."""
    labels = trimmed(values)
    if len(missing := np.flatnonzero(labels.isna())):
        raise ValueError(
            f"the {role} {values.name!r} is missing at {describe_rows(missing, values.index)}; "
            f"fill it in, or drop those rows with dropna(subset=[{values.name!r}])"
        )
    return labels
