"""Describes each geometry by as many balls as the data can tell apart."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from .. import _core
from .._base import Floats, Indices, Job
from ..geometry import Shapes, Space, Sphere
from ._sites import Parts, Sites, lifted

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
#: The most parts of an observed row's period, and of a target in space and time together.
_OBSERVED_PERIODS, _TARGET_PARTS = 4, 4096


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


def cut_periods(parts: Parts, times: Floats, counts: Indices) -> Parts:
    """Each row's balls, once for each of ``counts`` equal parts of its period in ``times``."""
    if (counts == 1).all():
        return parts
    rows = np.repeat(np.arange(len(parts)), counts)
    steps = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
    halves = times[rows, 1] / counts[rows]
    middles = times[rows, 0] + (2 * steps + 1 - counts[rows]) * halves
    copies = parts[rows]
    periods = np.column_stack([middles, halves])[copies.owners]
    weights = copies.shares / counts[rows[copies.owners]]
    return Parts.of(copies.centers, copies.radii, weights, counts * parts.counts, periods)


class Resolution:
    """How finely the data with these ``centers`` and ``times`` see each place and period."""

    def __init__(self, centers: Floats, space: Space, times: Floats | None = None) -> None:
        self.centers = centers
        self.space = space
        self.moments = np.empty(0) if times is None else np.unique(times[:, 0])

    def parts(self, shapes: Shapes | None, sites: Sites, is_observed: bool, job: Job) -> Parts:
        """The parts of each row's shape, or else its ball, for each part of its period."""
        parts = sites.balls
        if shapes is not None:
            parts = self._in_space(shapes, parts, is_observed, job)
        if sites.times is None:
            return parts
        middles, halves = sites.times.T
        inside = np.searchsorted(self.moments, middles + halves, "left")
        inside -= np.searchsorted(self.moments, middles - halves, "left")
        most = _OBSERVED_PERIODS if is_observed else _TARGET_PARTS // parts.counts
        return cut_periods(parts, sites.times, np.clip(inside, 1, most))

    def _in_space(self, shapes: Shapes, balls: Parts, is_observed: bool, job: Job) -> Parts:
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
