"""Allocation of large results, and the checks on ``out=``."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import DTypeLike

from ._memory import available_memory
from ._types import Matrix

#: Smaller results are not worth asking the system about.
_SMALL = 2**24


def require_memory(size: int, what: str, remedy: str) -> None:
    """Refuses work now that the system would otherwise kill halfway."""
    if size > _SMALL and size > (available := available_memory()):
        raise MemoryError(
            f"{what} needs {_amount(size)}, but {_amount(available)} is available; {remedy}"
        )


def _amount(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def matrix_output(
    rows: int, columns: int | None, condensed: bool, dtype: DTypeLike, out: Matrix | None
) -> Matrix:
    """The array for ``rows`` against ``columns``, or against themselves, still unwritten."""
    if condensed and columns is not None:
        raise ValueError("condensed=True is for x against itself; leave out y, or condensed")
    square = (rows * (rows - 1) // 2,) if condensed else (rows, rows)
    shape = square if columns is None else (rows, columns)
    kind = np.dtype(dtype)
    if kind not in (np.float64, np.float32):
        raise ValueError(f"dtype must be float64 or float32, not {kind}")
    if out is None:
        require_memory(
            math.prod(shape) * kind.itemsize,
            f"a {kind} result of shape {shape}",
            "halve it with condensed=True or dtype=np.float32, or pass a np.memmap as out=",
        )
        # NumPy asks for huge pages, which Rust's allocator does not.
        return np.empty(shape, kind)
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array or memmap, not {type(out).__name__}")
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
    # A float32 `out` speaks for itself, since float64 is only the default.
    if out.dtype not in (kind, np.float32):
        raise ValueError(f"out has dtype {out.dtype}; allocate it as {kind}")
    if not out.flags.writeable:
        raise ValueError("out is read-only; open a memmap with mode 'w+' or 'r+'")
    if not (out.flags.c_contiguous and out.flags.aligned):
        raise ValueError("out must be aligned and C-contiguous; allocate it with np.empty(shape)")
    return out
