"""Saving an object, and opening a file in any released format."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from .._base import FilePath
from ._archive import FORMAT, as_damage, foreign, read_archive, write_archive
from ._decoding import decode
from ._format_1 import from_format_1
from ._format_2 import from_format_2
from ._schema import build, describe

#: How a pickle starts: from protocol 2, and before it.
_PICKLES = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05", b"ccopy_reg")
_ZIP = b"PK\x03\x04"


def save(value: object, path: FilePath) -> None:
    """Write a ``Fit``, a ``Posterior`` or ``Balls`` in the current format."""
    write_archive(describe(value), path)


def load(path: FilePath, *, allow_pickle: bool = False) -> Any:
    """Open the ``Fit``, ``Posterior`` or ``Balls`` that its ``save`` wrote. The file runs no code.

    Parameters
    ----------
    path : str or path
    allow_pickle : bool
        Also open a pickle, even one from before ``save`` existed. A pickle can run any code,
        so allow only one that you trust.

    Raises
    ------
    ValueError
        For a file that is damaged, of another kind, or in a newer format.
    """
    name = repr(str(path))
    with Path(path).expanduser().open("rb") as file:
        start = file.read(16)
        if _ZIP.startswith(start[:4]):
            contents, arrays = read_archive(file, name)
            with as_damage(name, contents["version"]):
                read = from_format_1 if contents["format"] == 1 else decode
                record = read(contents["value"], arrays)
                return build(record if contents["format"] == FORMAT else from_format_2(record))
        if not start.startswith(_PICKLES):
            raise foreign(name)
        if not allow_pickle:
            raise ValueError(
                f"{name} is a pickle, which can run any code when opened; if you trust it, "
                "convert it with bh.load(path, allow_pickle=True).save(new_path)"
            )
        from ._pickles import unpickle

        return unpickle(start + file.read(), name)
