"""Checks of plain arguments, and the wording of errors about rows."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from .. import _core
from ._types import Floats, Indices

#: The name of an index's last level, where that index holds the coordinates of a raster's cells.
CELLS = "a raster's cells"


def positive(name: str, value: Any, *, or_zero: bool = False) -> float:
    """``value`` as a float, if it is a finite number above zero."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = float(value)
    if not (math.isfinite(number) and (number > 0 or (or_zero and number == 0))):
        kind = "zero or positive" if or_zero else "positive"
        raise ValueError(f"{name} must be {kind} and finite, not {number}")
    return number


def fraction(name: str, value: Any) -> float:
    """``value`` as a float, if it is strictly between 0 and 1."""
    if (number := positive(name, value)) >= 1:
        raise ValueError(f"{name} must be between 0 and 1, not {value}; write 95% as 0.95")
    return number


def count(name: str, value: Any, *, least: int = 1) -> int:
    """``value`` as an int, if it is a whole number of at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)


def floats(name: str, values: ArrayLike) -> Floats:
    """Real numbers as an array that Rust can read. Masked and missing ones become NaN."""
    array = np.asanyarray(values)
    if array.dtype.kind not in "biufO":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    if array.dtype == object:
        array = np.where(pd.isna(array), np.nan, array)
    try:
        array = np.ma.filled(array.astype(np.float64, copy=False), np.nan)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold real numbers: {error}") from None
    return np.require(array, requirements=("C", "A", "E"))


def one_each(name: str, values: ArrayLike, n: int) -> NDArray[Any]:
    """A fresh array of ``n`` values, from that many or from one."""
    array = np.asarray(values)
    if array.shape not in ((), (n,)):
        raise ValueError(f"{name} must be one value or one for each of {n} rows, not {array.shape}")
    return np.broadcast_to(array, n).copy()


def one_size_each(name: str, values: ArrayLike, n: int, index: pd.Index | None) -> Floats:
    """As :func:`one_each`, for finite numbers that are zero or more."""
    sizes = one_each(name, floats(name, values), n)
    if len(bad := np.flatnonzero(~(np.isfinite(sizes) & (sizes >= 0)))):
        where = f" at {describe_rows(bad, index)}" if np.ndim(values) else ""
        raise ValueError(f"the {name}{where} is negative or not finite; give 0 or more")
    return sizes


def type_name(value: Any) -> str:
    """With its package, since several have a GeoDataFrame."""
    package = type(value).__module__.partition(".")[0]
    return f"{package}.{type(value).__name__}".removeprefix("builtins.")


def describe_rows(rows: Sequence[int] | Indices, index: pd.Index | None = None) -> str:
    """The first few ``rows`` by position, with their labels where those differ."""
    # A raster is read a window at a time, so a position would mean nothing to its owner.
    are_cells = index is not None and index.names[-1] == CELLS
    shown = 5

    def describe(row: int) -> str:
        label: Any = row if index is None else index[row : row + 1].tolist()[0]
        if are_cells:
            return str(tuple(float(f"{v:.9g}") if isinstance(v, float) else v for v in label))
        return f"{row}" if repr(label) == f"{row}" else f"{row} (index {label!r})"

    text = ", ".join(describe(int(row)) for row in rows[:shown])
    more = f" and {len(rows) - shown} more" if len(rows) > shown else ""
    noun = "the cell" if are_cells else "position"
    return f"{noun}{'s' if len(rows) > 1 else ''} {text}{more}"


class naming_rows:
    """Words the core's errors about a row, where the core was given only ``rows``."""

    # A generator with `contextmanager` would be a tenth of a small call's time.
    def __init__(
        self, noun: str, index: pd.Index | None, rows: Sequence[int] | Indices | None = None
    ) -> None:
        self.noun = noun
        self.index = index
        self.rows = rows

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, _core.RowError):
            row, problem = error.args
            where = describe_rows([row if self.rows is None else int(self.rows[row])], self.index)
            raise ValueError(f"{self.noun} at {where} {problem}") from None
