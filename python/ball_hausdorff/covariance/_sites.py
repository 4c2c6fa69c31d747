"""What a covariance is evaluated on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from .. import _core
from .._base import Codes, Floats, Indices, cached_property
from ..geometry import Euclidean, Space, Sphere, lon_lat, native_space, unit_vectors
from ._direction import Stretch

Rows = slice | Indices | Codes

#: The key of each row's enclosing ball.
BALL = "ball"
#: The key of the parts that follow each row's true shape.
SHAPE = "shape"


@dataclass(frozen=True, eq=False)
class Parts:
    """Row i is ball i, or else the balls ``offsets[i]:offsets[i + 1]`` with their ``weights``.

    A row's weights are positive, and sum to 1.
    """

    centers: Floats
    radii: Floats
    weights: Floats | None = None
    offsets: Indices | None = None
    #: The middle and half the length of each ball's period, if that may differ from its row's.
    times: Floats | None = None

    @classmethod
    def of(
        cls,
        centers: Floats,
        radii: Floats,
        weights: Floats,
        counts: Indices,
        times: Floats | None = None,
    ) -> Parts:
        """Rows with ``counts`` balls each."""
        if len(counts) == len(radii):
            return cls(centers, radii, times=times)
        return cls(centers, radii, weights, np.append(0, np.cumsum(counts)), times)

    @classmethod
    def joined(cls, pieces: Sequence[Parts]) -> Parts:
        """The rows of each piece in turn. All have times, or none has."""
        times = [p.times for p in pieces if p.times is not None]
        return cls.of(
            np.concatenate([p.centers for p in pieces]),
            np.concatenate([p.radii for p in pieces]),
            np.concatenate([p.shares for p in pieces]),
            np.concatenate([p.counts for p in pieces]),
            np.concatenate(times) if times else None,
        )

    def __len__(self) -> int:
        return len(self.radii) if self.offsets is None else len(self.offsets) - 1

    def __getitem__(self, rows: Rows) -> Parts:
        if self.offsets is None:
            return self.balls(rows)
        starts = self.offsets[:-1][rows]
        counts = self.offsets[1:][rows] - starts
        chosen = np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        return self.balls(chosen).grouped(self.shares[chosen], counts)

    def balls(self, chosen: Rows = slice(None)) -> Parts:
        """The ``chosen`` balls, each as a row of its own."""
        times = None if self.times is None else self.times[chosen]
        return Parts(self.centers[chosen], self.radii[chosen], times=times)

    def grouped(self, weights: Floats, counts: Indices) -> Parts:
        """The same balls, in rows of ``counts`` each."""
        return Parts.of(self.centers, self.radii, weights, counts, self.times)

    @property
    def owners(self) -> Indices:
        """The row of each ball."""
        return np.repeat(np.arange(len(self)), self.counts)

    @property
    def counts(self) -> Indices:
        """The number of balls in each row."""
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
        means = self.means
        points = lifted(self.centers, space)
        middles = means @ points
        gaps = points - middles[self.owners]
        radii = np.sqrt(means @ (self.radii**2 + 2 * (gaps**2).sum(axis=1)))
        centers = lon_lat(middles) if space.angular else middles
        return Parts(centers, radii, times=self.merged_times())

    def merged_times(self) -> Floats | None:
        """One period for each row, with the mean and the variance of its balls' periods."""
        if self.times is None or self.offsets is None:
            return self.times
        middles, halves = self.times.T
        means = self.means @ middles
        squares = halves**2 + 3 * (middles - means[self.owners]) ** 2
        return np.column_stack([means, np.sqrt(self.means @ squares)])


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
    #: Whether the rows lack the noise that observations of one place share.
    is_latent: bool = False

    @classmethod
    def joined(cls, pieces: Sequence[Sites]) -> Sites:
        """The rows of each piece in turn."""
        first = pieces[0]
        times = [p.times for p in pieces if p.times is not None]

        def join(support: str) -> Parts:
            if any(p.parts(support).times is not None for p in pieces):
                return Parts.joined([p.timed_parts(support) for p in pieces])
            return Parts.joined([p.parts(support) for p in pieces])

        return cls(
            first.space,
            join(BALL),
            np.concatenate([p.sources for p in pieces]),
            {support: join(support) for support in first.sets},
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
        """The parts that a kernel with this ``support`` is evaluated on."""
        return self.sets.get(support, self.balls)

    def timed_parts(self, support: str) -> Parts:
        """As :meth:`parts`, where a ball without a time of its own takes its row's."""
        parts = self.parts(support)
        if parts.times is not None or self.times is None:
            return parts
        return replace(parts, times=self.times[parts.owners])

    def with_shape(self, parts: Parts) -> Sites:
        """A copy with other ``parts`` for the rows' true shapes."""
        return replace(self, sets={**self.sets, SHAPE: parts})

    def merged(self, groups: Indices | None = None) -> Sites:
        """A copy with one ball for each true shape, or for each of the ``groups`` of its parts."""
        parts = self.parts(SHAPE)
        if parts.offsets is None:
            return self
        if groups is None:
            return self.with_shape(parts.merged(self.space))
        pieces, means = self.split(groups)
        balls = pieces.parts(SHAPE).merged(self.space)
        return self.with_shape(balls.grouped(means.data, np.diff(means.indptr)))

    def differences(self, first: Indices, second: Indices) -> Sites:
        """Each of the ``first`` rows less its one of the ``second``, without their times.

        The weights are signed, so the result only serves to find variances.
        """

        def signed(parts: Parts) -> Parts:
            pairs = parts[np.column_stack([first, second]).ravel()]
            weights = np.where(pairs.owners % 2, -pairs.shares, pairs.shares)
            return pairs.grouped(weights, parts.counts[first] + parts.counts[second])

        sets = {key: signed(parts) for key, parts in self.sets.items()}
        return Sites(self.space, signed(self.balls), self.sources[first], sets)

    def flattened(self, origin: tuple[float, float]) -> Sites:
        """A copy projected from the sphere, keeping areas, with north up at ``origin``."""
        chart = Stretch(1.0, 0.0, origin, is_flat=True)

        def flat(parts: Parts) -> Parts:
            return replace(parts, centers=chart.apply(parts.centers, self.space)[:, ::-1].copy())

        sets = {key: flat(parts) for key, parts in self.sets.items()}
        return replace(self, space=Euclidean(), balls=flat(self.balls), sets=sets)

    def split(self, groups: Indices | None = None) -> tuple[Sites, sparse.csr_array]:
        """A row for each part of the true shapes, and the matrix that averages them again.

        Each new row has its part's time. With a number for each part, those of one row that
        have the same stay together.
        """
        parts = self.parts(SHAPE)
        if parts.offsets is None:
            return self, parts.means
        owners = parts.owners
        pieces = parts.balls()
        shares = parts.shares
        if groups is not None:
            order = np.lexsort([groups, owners])
            starts = np.flatnonzero(
                np.diff(groups[order], prepend=-1) | np.diff(owners, prepend=-1)
            )
            owners = owners[starts]
            counts = np.diff(starts, append=len(order))
            shares = np.add.reduceat(parts.shares[order], starts)
            weights = parts.shares[order] / shares.repeat(counts)
            pieces = parts.balls(order).grouped(weights, counts)
        rest = replace(self, sets={k: v for k, v in self.sets.items() if k != SHAPE})[owners]
        if parts.times is not None:
            # A kernel that does not average still sees the whole period, as it does the whole ball.
            rest = replace(rest, balls=rest.timed_parts(BALL), times=pieces.merged_times())
        pattern = np.arange(len(owners)), np.searchsorted(owners, np.arange(len(self) + 1))
        means = sparse.csr_array((shares, *pattern), (len(self), len(owners)))
        return rest.with_shape(pieces), means

    def places(self, support: str, stretch: Stretch | None, is_labelled: bool) -> _core.Sites:
        """A copy laid out for the core, with each ball's time and source if ``is_labelled``."""
        parts = self.parts(support)
        centers = parts.centers
        space = self.space
        if stretch is not None:
            centers = stretch.apply(centers, space)
            space = Euclidean()
        labels = None
        if is_labelled:
            labels = np.zeros((len(centers), 3))
            labels[:, 2] = self.sources[parts.owners]
            if self.times is not None:
                labels[:, :2] = self.timed_parts(support).times
        sets = None if parts.offsets is None else (parts.shares, parts.offsets.astype(np.uintp))
        native = native_space(space, centers.shape[1])
        return _core.Sites(native, centers, parts.radii, sets, labels)


def lifted(centers: Floats, space: Space) -> Floats:
    """Points between which straight lines measure distance: chords on the sphere."""
    return space.radius * unit_vectors(centers) if isinstance(space, Sphere) else centers


def spread_area(points: Floats) -> float:
    """The area of the square over which uniform points would have the variance of these."""
    return float(6 * points.var(axis=0).sum())
