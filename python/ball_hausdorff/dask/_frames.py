"""From partitioned frames to balls, without gathering the geometries."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

from .._base import Spatial
from ..covariance import Kernel, Sites
from ..geometry import Balls, Shapes, Space, enclose, read, read_together, trusted_balls


def balls(x: Spatial, *, space: Space | None = None) -> Balls:
    """The smallest ball around each row of a partitioned frame, computed now.

    Each partition is enclosed where it lies. Only the centres, radii and index come
    back: 25 bytes a row, and the labels.

    Parameters
    ----------
    x : dask-geopandas frame, or anything that :func:`ball_hausdorff.balls` takes
    space : Space, optional
        By default the sphere for a geographic CRS, and Euclidean otherwise.

    Raises
    ------
    ValueError
        For a row that has no ball. The message names its partition, position and label.
    """
    return gather(x, None, space)[0][1].balls


def is_frame(x: Spatial) -> bool:
    """Whether ``x`` has partitions."""
    return isinstance(x, dd.DataFrame | dd.Series)


def gather(
    x: Spatial, y: Spatial | None, space: Space | None, kernel: Kernel | None = None
) -> list[tuple[Shapes, Sites]]:
    """``x`` and any ``y``, each as an input of balls and as the sites that ``kernel`` needs."""
    arguments = {"x": x} if y is None else {"x": x, "y": y}
    inputs = read_together({name: _stand_in(v) for name, v in arguments.items()}, space)
    if kernel is not None:
        kernel._require_valid(inputs[0])
    found = []
    for value, given in zip(arguments.values(), inputs, strict=True):
        sites = _gathered(value, given, kernel) if is_frame(value) else _sites(given, kernel)
        found.append((replace(read(sites.balls), noun=given.noun), sites))
    return found


@contextmanager
def naming_partition(info: dict[str, Any]) -> Iterator[None]:
    """Says which partition an error's positions count from, given Dask's ``partition_info``."""
    try:
        yield
    except (TypeError, ValueError) as error:
        error.args = (f"in partition {info['number']}, {error}",)
        raise


def _stand_in(x: Spatial) -> Spatial:
    """Something in memory with the CRS and the dimension of ``x``."""
    if isinstance(x, da.Array):
        # Points are no larger than their balls.
        return np.asarray(x)
    return x._meta if is_frame(x) else x


def _sites(
    x: Shapes, kernel: Kernel | None, workers: int | None = None, progress: bool | None = None
) -> Sites:
    if kernel is None:
        x.require_present()
        return Sites(enclose(x, workers, progress))
    return kernel._sites(x, workers, progress)


def _gathered(frame: Any, empty: Shapes, kernel: Kernel | None) -> Sites:
    task = partial(_partition_sites, frame._meta, empty, kernel)
    parts = frame.map_partitions(task, meta=pd.Series(dtype=object)).compute().tolist()
    if not parts:
        return _sites(empty, kernel)
    fields = zip(*((p.balls.centers, p.balls.radii, p.balls.has_area) for p in parts), strict=True)
    index = parts[0].balls.index.append([part.balls.index for part in parts[1:]])
    centers, radii, has_area = map(np.concatenate, fields)
    whole = trusted_balls(centers, radii, has_area, empty.space, empty.crs, index)
    if parts[0].samples is None:
        return Sites(whole)
    return Sites(whole, np.concatenate([part.samples for part in parts]))


def _partition_sites(
    meta: Any, empty: Shapes, kernel: Kernel | None, part: Any, partition_info: dict[str, Any]
) -> pd.Series:
    """One value, the partition's sites, or none if it has no rows."""
    # An empty partition may have lost its CRS and its index's type.
    if not len(part):
        return pd.Series(dtype=object)
    with naming_partition(partition_info):
        own = read_together({"the frame": meta, "the partition": part}, empty.space)[1]
        sites = _sites(replace(empty, form=own.form, index=own.index), kernel, 1, False)
    return pd.Series(np.fromiter([sites], object))
