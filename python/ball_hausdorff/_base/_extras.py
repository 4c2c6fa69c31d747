"""The error for an optional package that is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wraps the imports of the packages that ``extra`` installs."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"bh.{extra} needs {error.name}; install the {extra} extra: "
            f'pip install ".[{extra}]" in a checkout of ball-hausdorff',
            name=error.name,
        ) from error
