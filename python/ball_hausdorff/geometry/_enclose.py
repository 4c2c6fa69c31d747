"""From any input to its smallest enclosing balls."""

from itertools import pairwise

import numpy as np
import shapely

from .. import _core
from .._base import Flags, Floats, Geometries, Indices, Spatial, naming_rows, running
from ._balls import Balls
from ._input import Input, PointSets, read
from ._shapes import refuse_missing, shapes
from ._spaces import Space, Sphere

#: Vertices copied out of shapely at a time, which bounds memory and the wait for Ctrl-C.
_BATCH = 2**20


def balls(
    x: Spatial,
    *,
    space: Space | None = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> Balls:
    """The smallest ball around each set: a disc in the plane, a cap on the sphere.

    Every part and ring counts, whether or not the geometry is valid. Z and M are ignored.

    Parameters
    ----------
    x : GeoDataFrame, GeoSeries, geometries, array or Balls
        An (n, p) array is n points, and a list of (k, p) arrays has one set in each.
    space : Space, optional
        By default the sphere for a geographic CRS, and Euclidean otherwise.
    workers : int, optional
        Threads to use; by default one for each core. It never changes the result.
    progress : bool, optional
        By default a bar appears after a second, in a terminal or notebook.

    Raises
    ------
    ValueError
        For a missing or empty geometry, or a coordinate that is not finite or not
        in the space. The message names the row.
    """
    return enclose(read(x, space), workers, progress)


def enclose(x: Input, workers: int | None = None, progress: bool | None = None) -> Balls:
    """The balls of an input that has been read."""
    data = x.data
    if isinstance(data, Balls):
        return data
    native = x.space._native(x.dimension)
    if isinstance(data, PointSets):
        offsets = data.offsets
    else:
        offsets = np.append(0, np.cumsum(shapely.get_num_coordinates(data), dtype=np.intp))
        if (offsets[1:] == offsets[:-1]).any():
            refuse_missing(x, data)
    centers, radii = np.empty((len(x), x.dimension)), np.empty(len(x))
    cuts = np.unique([0, *np.searchsorted(offsets, np.arange(0, offsets[-1], _BATCH)), len(x)])
    with running("balls", len(x), workers, progress) as job:
        for start, stop in pairwise(cuts.tolist()):
            if isinstance(data, PointSets):
                coordinates = data.coordinates[offsets[start] : offsets[stop]]
            else:
                coordinates = shapely.get_coordinates(data[start:stop])
            local = (offsets[start : stop + 1] - offsets[start]).astype(np.uintp)
            with naming_rows(x.noun, x.index, range(start, stop)):
                flat, radii[start:stop] = native.enclose(x.in_space_units(coordinates), local, job)
            centers[start:stop] = flat.reshape(stop - start, -1)
    if len(large := np.flatnonzero(np.isnan(radii))):
        centers[large], radii[large] = _large_caps(x, large, workers, progress)
    has_area = np.zeros(len(x), bool) if isinstance(data, PointSets) else _has_polygon(data)
    return Balls._trusted(centers, radii, has_area & (radii > 0), x.space, x.crs, x.index)


def _large_caps(
    x: Input, rows: Indices, workers: int | None, progress: bool | None
) -> tuple[Floats, Floats]:
    """The caps of ``rows``, which fit in no hemisphere."""
    assert isinstance(x.space, Sphere), "only a sphere asks for shapes"
    with (
        running("large caps", len(rows), workers, progress) as job,
        naming_rows(x.noun, x.index, rows),
    ):
        caps = _core.large_caps(x.space._native(2), shapes(x, "a cap", rows), job)
    centers, angles = map(np.array, zip(*caps, strict=True))
    return centers, x.space.radius * angles


def _has_polygon(geometries: Geometries) -> Flags:
    found = np.zeros(len(geometries), bool)
    rows = np.arange(len(geometries))
    # A collection takes its dimension from empty members too, so look inside.
    while len(rows):
        kinds = shapely.get_type_id(geometries)
        is_polygon = (kinds == shapely.GeometryType.POLYGON) | (
            kinds == shapely.GeometryType.MULTIPOLYGON
        )
        found[rows[is_polygon & ~shapely.is_empty(geometries)]] = True
        nested = kinds == shapely.GeometryType.GEOMETRYCOLLECTION
        geometries, owners = shapely.get_parts(geometries[nested], return_index=True)
        rows = rows[nested][owners]
    return found
