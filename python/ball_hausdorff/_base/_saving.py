"""How ``save`` reaches ``storage``, which stands above the classes that it writes."""

from __future__ import annotations

import os
from functools import singledispatch

FilePath = str | os.PathLike[str]


@singledispatch
def write_archive(value: object, path: FilePath) -> None:
    """Write ``value`` to ``path``, with the writer that ``storage`` registers on import."""
    raise NotImplementedError
