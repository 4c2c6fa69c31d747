"""From any input to its smallest enclosing balls."""

from __future__ import annotations

import numpy as np

from .._base import Spatial, running, warn_missing
from ._arrow import enclose_column, is_arrow
from ._balls import Balls, trusted_balls
from ._boxes import BoxesForm
from ._reading import read
from ._shapes import Shapes
from ._spaces import Euclidean, Space, native_space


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
    x : GeoDataFrame, GeoSeries, Arrow data, geometries, array or Balls
        An (n, p) array is n points, and a list of (k, p) arrays has one set in each.
        An Arrow stream with a GeoArrow column is enclosed a batch at a time.
    space : Space, optional
        By default the sphere for a geographic CRS, and Euclidean otherwise.
    workers : int, optional
        Threads to use; by default one for each core. It never changes the result.
    progress : bool, optional
        By default a bar appears after a second, in a terminal or notebook.

    Raises
    ------
    ValueError
        For a coordinate that is not finite or not in the space. The message names the row.

    Warns
    -----
    MissingWarning
        For null, empty or masked rows, whose centres and radii are NaN.
    """
    if is_arrow(x):
        with running("balls", None, workers, progress) as job:
            found = enclose_column(x, space, Shapes.noun, job)
    else:
        found = enclose(read(x, space), workers, progress)
    warn_missing(found.missing, found.index, Shapes.noun, "those balls are NaN")
    return found


def enclose(x: Shapes, workers: int | None = None, progress: bool | None = None) -> Balls:
    """The balls of an input that has been read, with NaN at its missing rows."""
    if x.balls is not None:
        return x.balls
    if isinstance(x.form, BoxesForm) and isinstance(x.space, Euclidean):
        return trusted_balls(*x.form.discs(), np.ones(len(x), bool), x.space, x.crs, x.index)
    native = native_space(x.space, x.dimension)
    centers = np.empty((len(x), x.dimension))
    radii = np.empty(len(x))
    has_area = np.empty(len(x), bool)
    with running("balls", len(x), workers, progress) as job:
        for rows, batch in x.batches():
            has_area[rows] = batch.has_polygon()
            with batch.naming_rows():
                flat, radii[rows], unsettled = native.enclose(*batch.vertices(), job)
            centers[rows] = flat.reshape(-1, x.dimension)
            if unsettled:
                # A shape that fits in no hemisphere needs its edges and its inside too.
                wide = batch[unsettled]
                paths = wide.paths("a cap")
                with wide.naming_rows():
                    flat, radii[rows][unsettled] = native.enclose_shapes(paths, job.silent())
                centers[rows][unsettled] = flat.reshape(-1, x.dimension)
                job.advance(len(wide))
    return trusted_balls(centers, radii, has_area & (radii > 0), x.space, x.crs, x.index)
