"""Warnings that point at the user's own line."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import pandas as pd

from ._checks import describe_rows
from ._types import Flags

_PACKAGE = __name__.partition(".")[0]
_PREFIX = ContextVar("prefix", default="")


class MissingWarning(UserWarning):
    """Some rows have no geometry or no value, so they are left out or give NaN."""


def warn(message: str, category: type[Warning]) -> None:
    """Warns from the line that called into the package."""
    frame = inspect.currentframe()
    depth = level = 1
    # Frames of other libraries can lie between ours, so look through the whole stack.
    while frame is not None:
        depth += 1
        if str(frame.f_globals.get("__name__")).partition(".")[0] == _PACKAGE:
            level = depth
        frame = frame.f_back
    warnings.warn(_PREFIX.get() + message, category, stacklevel=level)


@contextmanager
def prefixing_warnings(prefix: str) -> Iterator[None]:
    """Starts this thread's warnings with ``prefix``. ``catch_warnings`` would take all threads'."""
    token = _PREFIX.set(prefix)
    try:
        yield
    finally:
        _PREFIX.reset(token)


def warn_missing(missing: Flags, index: pd.Index | None, what: str, consequence: str) -> None:
    """If any row is flagged, warns that "``what`` is missing at ...; ``consequence``"."""
    if missing.any():
        where = describe_rows(np.flatnonzero(missing), index)
        warn(f"{what} is missing at {where}; {consequence}", MissingWarning)
