"""Tells real differences of size from the drift of a grid's cells.

The cells of a lon/lat grid shrink slowly towards the poles. A huge radius weight turns
that drift into extra north-south distance, which may suit the cells a little better, but
it cuts them off from every station and from every target of another size.
"""

import numpy as np
import pandas as pd

from .. import _core
from .._base import Floats, Job
from ..covariance import Kernel
from ..geometry import Balls, native_balls, trusted_balls

#: The ratio of radii that are alike. From row to row of a 5° grid it is at most 1.03.
_ALIKE = 1.05
#: The ratio across one grid. From the equator to a pole it is √2.
_WIDEST = 1.5
#: Below this ratio radii differ only by rounding.
_ROUNDING = 1 + 1e-7
#: A cell and the eight around it, and how many of those must be like it.
_NEAR, _MOST = 9, 6


def levelled(kernel: Kernel, balls: Balls, job: Job) -> Balls:
    """The balls to estimate a radius weight on, with one radius for each grid's cells.

    They are ``balls`` itself if nothing drifts, or if there is no weight to estimate.
    """
    if kernel._parameters().get("radius_weight", 1) is not None:
        return balls
    # Points, or cells of one size, need no search for neighbours.
    sizes = balls.radii[balls.radii > 0]
    if not len(sizes) or sizes.max() <= _ROUNDING * sizes.min():
        return balls
    cells, radii = np.sort(_radii_of_cells(balls, job)), balls.radii.copy()
    for grid in np.split(cells, np.flatnonzero(cells[1:] > _ALIKE * cells[:-1]) + 1):
        if len(grid) and _ROUNDING < grid[-1] / grid[0] <= _WIDEST:
            radii[(grid[0] <= radii) & (radii <= grid[-1])] = np.median(grid)
    if np.array_equal(radii, balls.radii):
        return balls
    return trusted_balls(balls.centers, radii, balls.has_area, balls.space, balls.crs, balls.index)


def _radii_of_cells(balls: Balls, job: Job) -> Floats:
    """Those of the rows that are like their neighbours, or none unless most rows are."""
    # Repeated readings of one site would be each other's only neighbours.
    sites = balls[(balls.radii > 0) & ~pd.DataFrame(balls.embed()).duplicated().to_numpy()]
    if len(sites) < _NEAR:
        return np.empty(0)
    native, sources = native_balls(sites), np.zeros(len(sites), np.int32)
    near = np.empty((len(sites), _NEAR), np.int32)
    _core.Tree(native, 0.0, sources, job.silent()).mixed(native, sources, near, job.silent())
    logs = np.log(sites.radii)
    is_cell = (np.abs(logs[near] - logs[:, None]) <= np.log(_ALIKE)).sum(axis=1) >= _MOST
    return np.asarray(sites.radii[is_cell]) if is_cell.mean() > 0.5 else np.empty(0)
