"""What a covariance is evaluated on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from .. import _core
from .._base import Codes, Floats, Indices
from ..geometry import Euclidean, Space, Sphere, lon_lat, native_space, unit_vectors
from ._direction import Stretch

Rows = slice | Indices | Codes

#: The keys of each row's enclosing ball, and of the parts that follow its true shape.
BALL, SHAPE = "ball", "shape"


@dataclass(frozen=True, eq=False)
class Parts:
    """Row i is ball i, or else the balls ``offsets[i]:offsets[i + 1]`` with their ``weights``.

    A row's weights are positive, and sum to 1.
    """

    centers: Floats
    radii: Floats
    weights: Floats | None = None
    offsets: Indices | None = None

    @classmethod
    def of(cls, centers: Floats, radii: Floats, weights: Floats, counts: Indices) -> Parts:
        """With ``counts`` balls in each row."""
        if len(counts) == len(radii):
            return cls(centers, radii)
        return cls(centers, radii, weights, np.append(0, np.cumsum(counts)))

    @classmethod
    def joined(cls, pieces: Sequence[Parts]) -> Parts:
        """The rows of each in turn."""
        fields = [(p.centers, p.radii, p.shares, p.counts) for p in pieces]
        return cls.of(*map(np.concatenate, zip(*fields, strict=True)))

    def __len__(self) -> int:
        return len(self.radii) if self.offsets is None else len(self.offsets) - 1

    def __getitem__(self, rows: Rows) -> Parts:
        if self.offsets is None:
            return Parts(self.centers[rows], self.radii[rows])
        starts = self.offsets[:-1][rows]
        counts = self.offsets[1:][rows] - starts
        balls = np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        return Parts.of(self.centers[balls], self.radii[balls], self.shares[balls], counts)

    @property
    def counts(self) -> Indices:
        """The balls in each row."""
        return np.ones(len(self), np.intp) if self.offsets is None else np.diff(self.offsets)

    @property
    def shares(self) -> Floats:
        """The weights, even where all are 1."""
        return np.ones(len(self.radii)) if self.weights is None else self.weights

    @property
    def means(self) -> sparse.csr_array:
        """The matrix that averages each row's balls."""
        n = len(self.radii)
        starts = np.arange(n + 1) if self.offsets is None else self.offsets
        return sparse.csr_array((self.shares, np.arange(n), starts), (len(self), n))

    def merged(self, space: Space) -> Parts:
        """One ball for each row, with the centroid and the spread of its own."""
        if self.offsets is None:
            return self
        points, means = lifted(self.centers, space), self.means
        middles = means @ points
        gaps = points - np.repeat(middles, self.counts, axis=0)
        radii = np.sqrt(means @ (self.radii**2 + 2 * (gaps**2).sum(axis=1)))
        return Parts(lon_lat(middles) if space.angular else middles, radii)


@dataclass(frozen=True, eq=False)
class Sites:
    """For each row: its source, its time, and one ball or several with weights."""

    space: Space
    #: The enclosing balls.
    balls: Parts
    sources: Codes
    #: By ``Kernel.support``, what a kernel averages over where that is not the ball.
    sets: Mapping[str, Parts] = field(default_factory=dict)
    #: The middle and half the length of each row's period.
    times: Floats | None = None
    #: Whether the rows lack the noise that readings of one place share.
    is_latent: bool = False

    @classmethod
    def joined(cls, pieces: Sequence[Sites]) -> Sites:
        """The rows of each in turn."""
        first, times = pieces[0], [p.times for p in pieces if p.times is not None]
        return cls(
            first.space,
            Parts.joined([p.balls for p in pieces]),
            np.concatenate([p.sources for p in pieces]),
            {key: Parts.joined([p.parts(key) for p in pieces]) for key in first.sets},
            np.concatenate(times) if times else None,
        )

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, rows: Rows) -> Sites:
        sets = {key: parts[rows] for key, parts in self.sets.items()}
        times = None if self.times is None else self.times[rows]
        return Sites(self.space, self.balls[rows], self.sources[rows], sets, times, self.is_latent)

    @cached_property
    def is_points(self) -> bool:
        """Whether every row is a point in space."""
        return not self.balls.radii.any()

    @cached_property
    def has_periods(self) -> bool:
        """Whether any row lasts longer than an instant."""
        return self.times is not None and bool(self.times[:, 1].any())

    def parts(self, support: str) -> Parts:
        """What a kernel with that support sees."""
        return self.sets.get(support, self.balls)

    def with_shape(self, parts: Parts) -> Sites:
        """With other parts for the rows' true shapes."""
        return replace(self, sets={**self.sets, SHAPE: parts})

    def merged(self) -> Sites:
        """With one ball for each true shape."""
        parts = self.parts(SHAPE)
        return self if parts.offsets is None else self.with_shape(parts.merged(self.space))

    def flattened(self, origin: tuple[float, float]) -> Sites:
        """From the sphere to the plane that keeps areas, with north up at ``origin``."""
        chart = Stretch(1.0, 0.0, origin, is_flat=True)

        def flat(parts: Parts) -> Parts:
            return replace(parts, centers=chart.apply(parts.centers, self.space)[:, ::-1].copy())

        sets = {key: flat(parts) for key, parts in self.sets.items()}
        return replace(self, space=Euclidean(), balls=flat(self.balls), sets=sets)

    def split(self, groups: Indices | None = None) -> tuple[Sites, sparse.csr_array]:
        """A row for each part of the true shapes, and the matrix that averages them again.

        With a number for each part, those of one row that have the same stay together.
        """
        parts = self.parts(SHAPE)
        if parts.offsets is None:
            return self, parts.means
        owners, pieces = (
            np.repeat(np.arange(len(self)), parts.counts),
            Parts(parts.centers, parts.radii),
        )
        shares = parts.shares
        if groups is not None:
            order = np.lexsort([groups, owners])
            starts = np.flatnonzero(
                np.diff(groups[order], prepend=-1) | np.diff(owners, prepend=-1)
            )
            owners, counts = owners[starts], np.diff(starts, append=len(order))
            shares = np.add.reduceat(parts.shares[order], starts)
            weights = parts.shares[order] / shares.repeat(counts)
            pieces = Parts.of(parts.centers[order], parts.radii[order], weights, counts)
        rest = replace(self, sets={k: v for k, v in self.sets.items() if k != SHAPE})
        pattern = np.arange(len(owners)), np.searchsorted(owners, np.arange(len(self) + 1))
        means = sparse.csr_array((shares, *pattern), (len(self), len(owners)))
        return rest[owners].with_shape(pieces), means

    def places(self, support: str, stretch: Stretch | None, is_labelled: bool) -> _core.Places:
        """A copy laid out for the core, with each row's time and source if ``is_labelled``."""
        parts, space, labels = self.parts(support), self.space, np.empty((0, 3))
        centers = parts.centers
        if stretch is not None:
            centers, space = stretch.apply(centers, space), Euclidean()
        if is_labelled:
            times = np.zeros((len(self), 2)) if self.times is None else self.times
            labels = np.column_stack([times, self.sources])
        sets = None if parts.offsets is None else (parts.shares, parts.offsets.astype(np.uintp))
        native = native_space(space, centers.shape[1])
        return _core.Places(native, centers, parts.radii, sets, labels)


def lifted(centers: Floats, space: Space) -> Floats:
    """Points between which straight lines measure distance: chords on the sphere."""
    return space.radius * unit_vectors(centers) if isinstance(space, Sphere) else centers
