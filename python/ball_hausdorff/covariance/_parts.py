"""Describes each geometry by as many balls as the data can tell apart."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from .. import _core
from .._base import Floats, Job
from ..geometry import Shapes, Space, Sphere
from ._sites import Parts, lifted

#: Halvings of an observed row, which is in every pass of a fit, and of a target.
_OBSERVED_DEPTH, _TARGET_DEPTH = 5, 10
#: The spacing at a place is that of its nearest so many sites.
_NEAR = 8
#: One ball serves up to this many spacings of length, and this many by which the length
#: exceeds the width. A grid's cells then stay whole.
_LONG, _THIN = 1.5, 0.4
#: Parts have this many spacings of length.
_PART = 0.5
#: A fit takes the square of its parts in time, so it gets this many a row, and these more.
_SHARE, _SPARE = 1.25, 600
#: With more rows than this it starts coarser, which leaves overlapping footprints whole.
_MANY = 300


def split(
    shapes: Shapes, centers: Floats, sizes: Floats, depth: int, job: Job
) -> tuple[Parts, Floats]:
    """Each shape halved up to ``depth`` times, until its parts are within its one of ``sizes``.

    ``centers`` are those of the enclosing balls. Each part is the ball with the centroid and the
    spread of its piece. The second result holds each part's length and width.
    """
    sphere = shapes.space.radius if isinstance(shapes.space, Sphere) else None
    found = []
    for rows, batch in shapes.batches():
        with batch.naming_rows():
            paths = batch.paths("a mean over a shape")
            found.append(
                _core.split(paths, centers[rows], sphere, sizes[rows], depth, job.silent())
            )
    counts, flat = map(np.concatenate, zip(*found, strict=True))
    fields = flat.reshape(-1, 6)
    parts = Parts.of(fields[:, :2].copy(), fields[:, 2].copy(), fields[:, 3].copy(), counts)
    return parts, fields[:, 4:]


class Resolution:
    """How finely the data with these ``centers`` see each place."""

    def __init__(self, centers: Floats, space: Space) -> None:
        self.centers, self.space = centers, space

    def parts(self, shapes: Shapes, balls: Parts, is_observed: bool, job: Job) -> Parts:
        """One ball for each row, or several where it is large or thin beside the data's spacing."""
        if not shapes.has_outlines or not len(rows := np.flatnonzero(balls.radii > 0)):
            return balls
        shapes, own = shapes[rows], balls[rows]
        whole, extents = split(shapes, own.centers, np.full(len(rows), np.inf), 0, job)
        (length, width), spacing = extents.T, self._spacing(own, job)
        excess = np.maximum(length / _LONG, (length - width) / _THIN) / spacing
        sizes, coarseness = _PART * spacing, 2**0.5 if is_observed and len(balls) > _MANY else 1.0
        while is_observed:
            cut = excess > coarseness
            size = coarseness * sizes[cut]
            counts = 2 * length[cut] / size * np.maximum(width[cut] / size, 1)
            if (np.minimum(counts, 2**_OBSERVED_DEPTH) - 1).sum() <= (_SHARE - 1) * len(
                balls
            ) + _SPARE:
                break
            coarseness *= 2**0.5
        cut = np.flatnonzero(excess > coarseness)
        pieces, order = [balls, whole], np.arange(len(balls))
        order[rows] = len(balls) + np.arange(len(rows))
        if len(cut):
            depth = _OBSERVED_DEPTH if is_observed else _TARGET_DEPTH
            pieces.append(
                split(shapes[cut], own.centers[cut], coarseness * sizes[cut], depth, job)[0]
            )
            order[rows[cut]] = len(balls) + len(rows) + np.arange(len(cut))
        return Parts.joined(pieces)[order]

    @cached_property
    def _tree(self) -> KDTree:
        # Repeated readings of one place say nothing about the spacing.
        distinct = pd.unique(np.ascontiguousarray(self.centers).view(complex).ravel())
        points = lifted(distinct.view(float).reshape(-1, 2), self.space)
        return KDTree(points, balanced_tree=False, compact_nodes=False)

    def _spacing(self, balls: Parts, job: Job) -> Floats:
        """The side of the square that a site has to itself, around each ball or within it."""
        tree, points, workers = self._tree, lifted(balls.centers, self.space), job.workers or -1
        reach = tree.query(points, [min(_NEAR, tree.n)], workers=workers)[0][:, 0]
        # Far from all data, a shape is still measured against their extent.
        reach = np.minimum(reach, np.linalg.norm(tree.maxes - tree.mins) / 2)
        spacing: Floats = reach * np.sqrt(np.pi / _NEAR)
        large = np.flatnonzero(balls.radii > reach)
        radii = balls.radii[large]
        inside = tree.query_ball_point(points[large], radii, workers=workers, return_length=True)
        spacing[large] = radii * np.sqrt(np.pi / np.maximum(inside, _NEAR))
        return spacing
