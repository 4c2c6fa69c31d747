"""The saved file: a zip of one JSON entry and of arrays, which ``numpy.load`` can read."""

from __future__ import annotations

import json
import os
import shutil
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base import FilePath, require_memory
from ._decoding import Arrays
from ._encoding import Encoder

#: Raise it whenever today's code would misread what is written.
FORMAT = 3
_CONTENTS = "ball-hausdorff.json"


def write_archive(value: Any, path: FilePath) -> None:
    """Write plain data to ``path`` in one step, or leave the file there as it was."""
    encoder = Encoder()
    contents = {"format": FORMAT, "version": _core.__version__, "value": encoder.encode(value)}
    with _replacing(Path(path).expanduser()) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_CONTENTS), json.dumps(contents, allow_nan=False))
        for number, array in enumerate(encoder.arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)


def read_archive(file: IO[bytes], name: str) -> tuple[dict[str, Any], Arrays]:
    """Read the JSON entry and the arrays of a file. ``name`` starts each error."""
    with as_damage(name):
        archive = zipfile.ZipFile(file)
    if _CONTENTS not in archive.namelist():
        raise foreign(name)
    size = file.seek(0, os.SEEK_END)
    require_memory(2 * size, f"loading {name}", "use a machine with more")
    with as_damage(name):
        if sum(entry.file_size for entry in archive.infolist()) > size:
            raise ValueError("its entries are larger than itself, but save compresses none")
        contents = json.loads(archive.read(_CONTENTS))
        version = contents["version"]
        is_newer = contents["format"] > FORMAT
    if is_newer:
        raise ValueError(
            f"{name} was saved in a newer format, by ball-hausdorff {version}; "
            f"upgrade from {_core.__version__} to open it"
        )
    with as_damage(name, version):
        arrays = {own: _array(archive, own) for own in archive.namelist() if own != _CONTENTS}
    return contents, arrays


def foreign(name: str) -> ValueError:
    """Make the error for another kind of file."""
    return ValueError(
        f"{name} was not written by Fit.save, Posterior.save or Balls.save; check the path, "
        "or for a map use geopandas.read_file"
    )


def _array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    with archive.open(name) as entry:
        array = np.lib.format.read_array(entry, allow_pickle=False)
        # The checksum is only compared at an entry's end.
        if entry.read(1):
            raise ValueError(f"{name} is longer than its array")
    return array


@contextmanager
def as_damage(name: str, version: str = _core.__version__) -> Iterator[None]:
    """Report any error as damage to the file ``name``, which ``version`` wrote."""
    try:
        yield
    except ImportError:
        raise
    # A wrong byte can make zipfile, NumPy or pandas raise almost anything.
    except Exception as error:
        remedy = "copy or save it again"
        if version != _core.__version__:
            remedy += f", or install ball-hausdorff {version}, which saved it"
        raise ValueError(
            f"{name} is truncated or damaged ({type(error).__name__}: {error}); {remedy}"
        ) from error


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    if path.exists() and not path.is_file():
        raise ValueError(f"{str(path)!r} is a folder or a device; give the name of a file")
    # A link keeps pointing at the file.
    target = path.resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                # Windows has no groups, and some shares and drives refuse groups or modes.
                with suppress(OSError, AttributeError):
                    os.chown(draft, -1, target.stat().st_gid)
                with suppress(OSError):
                    shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        if draft.exists():
            draft.unlink()
