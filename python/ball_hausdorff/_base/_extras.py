"""The error for an optional package that is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

#: The packages that each extra installs and that its code imports.
_PACKAGES = {
    "dask": ("dask", "dask_geopandas"),
    "plot": ("matplotlib",),
    "raster": ("xarray", "rioxarray"),
    "sklearn": ("sklearn",),
    "stan": ("arviz", "cmdstanpy", "platformdirs"),
}


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wraps the imports of the packages that ``extra`` installs."""
    try:
        yield
    except ModuleNotFoundError as error:
        absent = [name for name in _PACKAGES[extra] if find_spec(name) is None]
        # With all of them installed the cause lies elsewhere, and the error names it.
        if not absent:
            raise
        raise ModuleNotFoundError(
            f"bh.{extra} needs {', '.join(absent)}; install the {extra} extra: "
            f'pip install ".[{extra}]" in a checkout of ball-hausdorff',
            name=absent[0],
        ) from error
