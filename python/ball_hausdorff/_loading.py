"""Opens what was saved. A file may hold any package's objects, so this stands above them all."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ._base import FilePath, foreign, read_archive

#: How a pickle starts: from protocol 2, and before it.
_PICKLES = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05", b"ccopy_reg")
_ZIP = b"PK\x03\x04"


def load(path: FilePath, *, allow_pickle: bool = False) -> Any:
    """The ``Fit``, ``Posterior`` or ``Balls`` that its ``save`` wrote. The file runs no code.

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
            return read_archive(file, name)
        if not start.startswith(_PICKLES):
            raise foreign(name)
        if not allow_pickle:
            raise ValueError(
                f"{name} is a pickle, which can run any code when opened; if you trust it, "
                "convert it with bh.load(path, allow_pickle=True).save(new_path)"
            )
        from .model import unpickled

        return unpickled(start + file.read(), name, _posterior)


def _posterior(state: dict[str, Any]) -> Any:
    from .stan._migration import migrated

    return migrated(state)
