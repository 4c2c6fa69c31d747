"""Describes each row by as many balls and periods as the data can tell apart.

A piece of a shape is halved until its misfit, a length that the core defines, is within a
tolerance. Tolerances are in units of the data's spacing, and ignore how many rows there are.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from .. import _core
from .._base import Floats, Indices, Job, cached_property
from ..geometry import BoxesForm, Shapes, Space, Sphere, boxes
from ._sites import Parts, Sites, lifted

#: The side of a square and the length of a line whose misfit is 1. Under an exponential field of
#: variance 1, the means over either and over its ball differ with a variance of misfit/(260·scale).
_SQUARE = 1.5
_LINE = 0.125
#: The spacing at a place is that of its nearest so many sites.
_NEAR = 8
#: The spacing, over the distance within which those lie.
_SPACING_PER_REACH = np.sqrt(np.pi / _NEAR)
#: Under a link, the most that a part's misfit times the data's roughness may be.
_BEND = 0.2
#: No roughness asks for a smaller misfit than this.
_FINEST = 0.25
#: The places from which the roughness is measured.
_SAMPLED = 2000


class Tolerance(NamedTuple):
    """How finely rows are cut."""

    #: A row stays whole up to this misfit, so that a grid's cells do.
    whole: float
    #: The misfit that the parts of any other may have.
    part: float
    #: A part with less than this share of its row may have more, in inverse proportion.
    share: float
    #: The most parts of a period.
    periods: int
    #: The factor on ``part`` in a row that spans many sites, whose mean is known far better.
    large: float = 1.0

    def at_most(self, misfit: float) -> Tolerance:
        """Tightened where it allows more than that ``misfit``."""
        share = min(self.share, misfit / OBSERVED.whole)
        return self._replace(
            whole=min(self.whole, misfit), part=min(self.part, misfit), share=share
        )


#: The parts' errors are independent, so their variance in the row's mean is Σ share² × misfit.
#: An observed row keeps that within a fixed amount, which its noise absorbs.
OBSERVED = Tolerance(whole=2.0, part=1.5, share=1.0, periods=4)
#: A target has no noise, and its mean can be known far better than any row.
TARGET = Tolerance(whole=1.0, part=0.5, share=1 / 256, periods=4096)
#: Under a link, the errors of large parts all have one sign. They do not average away, so every
#: part keeps to the tolerance, down to this share of its row.
_LINKED_SHARE = 2.0**-18


class Resolution:
    """How finely the data with these ``centers`` and ``times`` see each place and period.

    Under a link, ``logs`` are the rows' rough values on its scale. If they differ widely between
    neighbours, the mean over a ball depends on more than the field's mean there.
    """

    def __init__(
        self, centers: Floats, space: Space, times: Floats | None = None, logs: Floats | None = None
    ) -> None:
        self.centers = centers
        self.space = space
        self.moments = np.empty(0) if times is None else np.unique(times[:, 0])
        self.logs = logs

    def parts(self, shapes: Shapes | None, sites: Sites, is_observed: bool, job: Job) -> Parts:
        """The parts of each row's shape, or else its ball, for each part of its period."""
        tolerance = self._tolerance(is_observed)
        periods = self.periods(sites, tolerance)
        parts = sites.balls
        if shapes is not None and shapes.has_outlines:
            parts = self._cut_shapes(shapes, sites.balls, tolerance, periods, job)
        return parts if sites.times is None else cut_periods(parts, sites.times, periods)

    def periods(self, sites: Sites, tolerance: Tolerance = TARGET) -> Indices:
        """How many parts each row's period needs: one for each time of the data within it."""
        if sites.times is None:
            return np.ones(len(sites), np.intp)
        middles, halves = sites.times.T
        inside = self.moments.searchsorted(middles + halves)
        inside -= self.moments.searchsorted(middles - halves)
        return np.asarray(np.clip(inside, 1, tolerance.periods))

    def spacing(self, job: Job) -> float:
        """The side of the square that a typical site has to itself."""
        places = self._places[1]
        # A sample of the rows would depend on their order.
        some = places[np.lexsort(places.T)][:: len(places) // _SAMPLED + 1]
        return float(_SPACING_PER_REACH * np.median(self._reach(some, job)))

    def group(
        self, pieces: Parts, is_observed: bool, job: Job, factor: float = 1
    ) -> tuple[Parts, Indices]:
        """The parts that each row's weighted ``pieces`` make, and the ball that each went into.

        The usual tolerance is multiplied by ``factor``.
        """
        usual = self._tolerance(is_observed)
        tolerance = usual._replace(whole=factor * usual.whole, part=factor * usual.part)
        merged = pieces.merged(self.space)
        offsets = np.append(0, np.cumsum(pieces.counts)).astype(np.uintp)
        arrays = pieces.centers, pieces.radii, pieces.shares, offsets
        shares = np.full(len(pieces), tolerance.share)

        def grouped(sizes: Floats) -> tuple[Parts, Floats, Indices]:
            sphere = _sphere_radius(self.space)
            limits = sizes, shares, _LINE
            found, homes = _core.group(arrays, merged.centers, sphere, limits, job.silent())
            return *_unpacked(*found), homes

        misfits = grouped(np.full(len(pieces), np.inf))[1]
        parts, _, homes = grouped(self._sizes(merged, misfits, tolerance, job))
        firsts = np.cumsum(parts.counts) - parts.counts
        return parts, firsts[pieces.owners] + homes

    def homes(self, parts: Parts, job: Job) -> Indices | None:
        """Numbers the observed rows' ``parts`` by the larger ones that suffice for a covariance.

        It is None if the roughness of the data made none smaller.
        """
        if parts.offsets is None or self._tolerance(True) == OBSERVED:
            return None
        homes = Resolution(self.centers, self.space).group(parts, True, job)[1]
        if parts.times is None:
            return homes
        return np.asarray(np.unique([homes, parts.times[:, 0]], axis=1, return_inverse=True)[1])

    def _cut_shapes(
        self, shapes: Shapes, balls: Parts, tolerance: Tolerance, periods: Indices, job: Job
    ) -> Parts:
        """The parts in space of rows with those enclosing ``balls`` and numbers of ``periods``."""
        parts, misfits = _whole(shapes, balls, job)
        sizes = self._sizes(balls, misfits, tolerance, job)
        cut = np.flatnonzero(np.isfinite(sizes))
        if not len(cut):
            return parts
        # A part in space is shared among the row's periods.
        shares = np.minimum(tolerance.share * periods[cut], 1)
        finer, _ = _split(shapes[cut], balls.centers[cut], sizes[cut], shares, job)
        order = np.arange(len(parts))
        order[cut] = len(parts) + np.arange(len(cut))
        return Parts.joined([parts, finer])[order]

    def _sizes(self, balls: Parts, misfits: Floats, tolerance: Tolerance, job: Job) -> Floats:
        """The misfit that each row's parts may have: infinite for a row that stays whole."""
        points = lifted(balls.centers, self.space)
        needed = misfits / tolerance.whole
        # A search is slow, and the reach changes no faster than the place does. So one row's
        # reach often shows that those beside it are small enough to stay whole.
        rows = np.flatnonzero(misfits > 0)
        for stride in (32, 8):
            middles = np.arange(0, len(rows), stride) + stride // 2
            anchors = points[rows[np.minimum(middles, len(rows) - 1)]]
            gaps = points.take(rows, axis=0) - anchors.repeat(stride, axis=0)[: len(rows)]
            least = self._reach(anchors, job).repeat(stride)[: len(rows)]
            least -= np.sqrt(np.einsum("ij,ij->i", gaps, gaps))
            rows = rows[(least < balls.radii[rows]) | (_SPACING_PER_REACH * least < needed[rows])]
        spacing = self._spacing(points[rows], balls.radii[rows], job)
        sizes = np.full(len(balls), np.inf)
        factors = np.clip(2 * spacing / balls.radii[rows], tolerance.large, 1)
        sizes[rows] = np.where(needed[rows] > spacing, factors * tolerance.part * spacing, np.inf)
        return sizes

    def _tolerance(self, is_observed: bool) -> Tolerance:
        """The tolerance of observed rows or of targets, which is tighter for rough data."""
        usual = OBSERVED if is_observed else TARGET
        if self.logs is not None and not is_observed:
            usual = usual._replace(share=_LINKED_SHARE, large=0.5)
        if self._roughness > 0:
            return usual.at_most(max(_BEND / self._roughness, _FINEST))
        return usual

    @cached_property
    def _roughness(self) -> float:
        """The semivariance of ``logs`` at two spacings less that at one, which leaves out noise."""
        if self.logs is None or self._tree.n < 3:
            return 0.0
        numbers, places = self._places
        means = np.bincount(numbers, self.logs) / np.bincount(numbers)
        some = slice(None, None, len(places) // _SAMPLED + 1)
        ring = min(_NEAR // 2, (len(places) - 1) // 2)
        near = self._tree.query(places[some], min(3 * ring + 1, len(places)))[1]
        halves = (means[near] - means[some, None]) ** 2 / 2
        return float(halves[:, -ring:].mean() - halves[:, 1 : ring + 1].mean())

    @cached_property
    def _places(self) -> tuple[Indices, Floats]:
        """The number of each row's place, and the places. Repeats say nothing about the spacing."""
        numbers, distinct = pd.factorize(np.ascontiguousarray(self.centers).view(complex).ravel())
        return numbers, lifted(distinct.view(float).reshape(-1, 2), self.space)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._places[1], balanced_tree=False, compact_nodes=False)

    def _reach(self, points: Floats, job: Job) -> Floats:
        """The distance within which each point has its nearest sites."""
        tree = self._tree
        reach = tree.query(points, [min(_NEAR, tree.n)], workers=job.workers or -1)[0][:, 0]
        # Far from all data, a shape is still measured against their extent.
        return np.asarray(np.minimum(reach, np.linalg.norm(tree.maxes - tree.mins) / 2))

    def _spacing(self, points: Floats, radii: Floats, job: Job) -> Floats:
        """The side of the square that a site has to itself, around each ball or within it."""
        reach = self._reach(points, job)
        spacing = _SPACING_PER_REACH * reach
        large = np.flatnonzero(radii > reach)
        inside = self._tree.query_ball_point(
            points[large], radii[large], workers=job.workers or -1, return_length=True
        )
        spacing[large] = radii[large] * np.sqrt(np.pi / np.maximum(inside, _NEAR))
        return np.asarray(spacing)


def split(shapes: Shapes, centers: Floats, sizes: Floats, job: Job) -> Parts:
    """Each shape as balls of up to its one of ``sizes`` in length, or some hundreds of them.

    ``centers`` lie in the middle of the shapes.
    """
    shares = np.full(len(sizes), TARGET.share)
    # Only length counts here, so a line is cut like a square.
    return _split(shapes, centers, sizes / _SQUARE, shares, job, line=_SQUARE)[0]


def _split(
    shapes: Shapes, centers: Floats, sizes: Floats, shares: Floats, job: Job, line: float = _LINE
) -> tuple[Parts, Floats]:
    """Each shape's parts, and their misfits, which are within its size where they hold its share.

    ``centers`` are those of the enclosing balls. Each part is the ball with the centroid and the
    spread of its piece.
    """
    sphere = _sphere_radius(shapes.space)
    found = []
    for rows, batch in shapes.batches():
        with batch.naming_rows():
            paths = batch.paths("a mean over a shape")
            limits = sizes[rows], shares[rows], line
            found.append(_core.split(paths, centers[rows], sphere, limits, job.silent()))
    return _unpacked(*map(np.concatenate, zip(*found, strict=True)))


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


def _whole(shapes: Shapes, balls: Parts, job: Job) -> tuple[Parts, Floats]:
    """The ball with each shape's centroid and spread, and its misfit."""
    if isinstance(shapes.form, BoxesForm):
        return _whole_cells(shapes, shapes.form.bounds, job)
    rows = np.flatnonzero(balls.radii > 0)
    centers = balls.centers.copy()
    radii = np.zeros(len(balls))
    misfits = np.zeros(len(balls))
    if len(rows):
        uncut = np.full(len(rows), np.inf)
        whole, misfits[rows] = _split(shapes[rows], centers[rows], uncut, uncut, job)
        centers[rows] = whole.centers
        radii[rows] = whole.radii
    return Parts(centers, radii), misfits


def _whole_cells(cells: Shapes, bounds: Floats, job: Job) -> tuple[Parts, Floats]:
    """As :func:`_whole`, but a run of cells that repeat one shape is measured only once."""
    west, south, east, north = bounds.T
    shifts = np.column_stack([west + east, south + north]) / 2
    halves = _rounded((east - west) / 2)
    if cells.space.angular:
        shifts[:, 1] = 0
    else:
        north = _rounded((north - south) / 2)
        south = -north
    is_new = np.append(True, (np.diff(halves) != 0) | (np.diff(south) != 0) | (np.diff(north) != 0))
    firsts = np.flatnonzero(is_new)
    distinct = np.column_stack([-halves[firsts], south[firsts], halves[firsts], north[firsts]])
    middles = cells.in_space_units(distinct[:, :2] + distinct[:, 2:]) / 2
    uncut = np.full(len(firsts), np.inf)
    whole, misfits = _split(boxes(distinct, cells.crs, cells.space), middles, uncut, uncut, job)
    counts = np.diff(firsts, append=len(bounds))
    centers = cells.in_space_units(shifts) + whole.centers.repeat(counts, axis=0)
    return Parts(centers, whole.radii.repeat(counts)), misfits.repeat(counts)


def _rounded(lengths: Floats) -> Floats:
    """To 30 bits, so that sides which differ only by their corners' rounding are equal."""
    spread = lengths * (2**23 + 1)
    return spread - (spread - lengths)


def _unpacked(counts: Indices, flat: Floats) -> tuple[Parts, Floats]:
    """The core's parts, and their misfits."""
    fields = flat.reshape(-1, 5)
    parts = Parts.of(fields[:, :2].copy(), fields[:, 2].copy(), fields[:, 3].copy(), counts)
    return parts, fields[:, 4]


def _sphere_radius(space: Space) -> float | None:
    return space.radius if isinstance(space, Sphere) else None
