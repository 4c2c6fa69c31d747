"""From partitioned frames to balls, without gathering the geometries."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.dispatch import make_meta

from .._base import Spatial, prefixing_warnings
from ..covariance import Kernel, Sites
from ..geometry import (
    Balls,
    Shapes,
    Space,
    enclose,
    read,
    read_together,
    trusted_balls,
    warn_of_missing,
)


class Gathered(NamedTuple):
    """What is kept in memory of one partitioned argument."""

    #: Its balls, read as an input whose errors name the argument.
    shapes: Shapes
    #: What a kernel is evaluated on. None without a kernel.
    sites: Sites | None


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
        For a coordinate that is not valid. The message names its partition, position and label.

    Warns
    -----
    MissingWarning
        Once, for null or empty rows, whose centres and radii are NaN.
    """
    found = gather(x, None, space)[0].shapes
    warn_of_missing([found], "those balls are NaN")
    return enclose(found)


def is_frame(x: Spatial) -> bool:
    """Whether ``x`` has partitions."""
    return isinstance(x, dd.DataFrame | dd.Series)


def gather(
    x: Spatial, y: Spatial | None, space: Space | None, kernel: Kernel | None = None
) -> list[Gathered]:
    """Gather the balls of ``x`` and of any ``y``. With a ``kernel``, a missing row is an error."""
    arguments = {"x": x} if y is None else {"x": x, "y": y}
    inputs = read_together({name: _stand_in(v) for name, v in arguments.items()}, space)
    if kernel is not None:
        kernel.require_valid(inputs[0].space, inputs[0].dimension)
    return [
        _from_partitions(value, given, kernel) if is_frame(value) else _from_shapes(given, kernel)
        for value, given in zip(arguments.values(), inputs, strict=True)
    ]


@contextmanager
def naming_partition(info: dict[str, Any]) -> Iterator[None]:
    """Say which partition a message's positions count from, given Dask's ``partition_info``."""
    prefix = f"in partition {info['number']}, "
    try:
        with prefixing_warnings(prefix):
            yield
    except (TypeError, ValueError) as error:
        error.args = (f"{prefix}{error}",)
        raise


def _stand_in(x: Spatial) -> Spatial:
    """Make something in memory with the CRS and the dimension of ``x``."""
    if isinstance(x, da.Array):
        # Points are no larger than their balls.
        return np.asarray(x)
    return make_meta(x) if is_frame(x) else x


def _from_shapes(
    x: Shapes, kernel: Kernel | None, workers: int | None = None, progress: bool | None = None
) -> Gathered:
    found = enclose(x, workers, progress)
    sites = None if kernel is None else kernel.sites(x, workers, progress, found)
    return Gathered(replace(read(found), noun=x.noun), sites)


def _from_partitions(frame: Any, empty: Shapes, kernel: Kernel | None) -> Gathered:
    task = partial(_from_partition, make_meta(frame), empty, kernel)
    parts = frame.map_partitions(task, meta=pd.Series(dtype=object)).compute().tolist()
    if not parts:
        return _from_shapes(empty, kernel)
    balls = [part.shapes.balls for part in parts]
    index = balls[0].index.append([own.index for own in balls[1:]])
    centers = np.concatenate([own.centers for own in balls])
    radii = np.concatenate([own.radii for own in balls])
    has_area = np.concatenate([own.has_area for own in balls])
    whole = trusted_balls(centers, radii, has_area, empty.space, empty.crs, index)
    sites = None if kernel is None else Sites.joined([part.sites for part in parts])
    return Gathered(replace(read(whole), noun=empty.noun), sites)


def _from_partition(
    meta: Any, empty: Shapes, kernel: Kernel | None, part: Any, partition_info: dict[str, Any]
) -> pd.Series:
    """Gather one partition into a series of one value, or of none if it has no rows."""
    # An empty partition may have lost its CRS and its index's type.
    if not len(part):
        return pd.Series(dtype=object)
    with naming_partition(partition_info):
        own = read_together({"the frame": meta, "the partition": part}, empty.space)[1]
        shapes = replace(empty, form=own.form, index=own.index)
        found = _from_shapes(shapes, kernel, workers=1, progress=False)
    return pd.Series(np.fromiter([found], object))
