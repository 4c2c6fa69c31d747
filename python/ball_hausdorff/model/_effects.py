"""Curves and groups: blocks of columns whose coefficients are normal, with one variance a block."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist

from .._base import Codes, Floats, Indices, cached_property, require_memory
from ..covariance import SmoothMatern
from ..geometry import Balls, Euclidean
from ._rows import Rows

if TYPE_CHECKING:
    from ._design import Covariate, Design

#: The most columns of all the effects together.
MAX_COLUMNS = 1000
#: A curve is a line, plus so many cosines of the covariate's rank.
_COSINES = 8
#: What several covariates do together is so many eigenfunctions of a Matérn field over their ranks.
_EIGENFUNCTIONS = 40
#: The most values that describe a covariate's ranks, and the most knots of that field.
_KNOTS = 200
#: How far apart two labels count there, along each one's own axis, where ranks run from 0 to 1.
_LABEL_STEP = 0.3


class Joint(NamedTuple):
    """The eigenfunctions of what some covariates do together, by Nyström's method."""

    #: Their positions among the design's effects.
    members: tuple[int, ...]
    #: The knots, as values of those covariates.
    knots: Floats
    scale: float
    #: Takes the correlations with the knots to the eigenfunctions.
    projection: Floats


class Block(NamedTuple):
    """The columns that share one variance."""

    #: The name of that variance.
    name: str
    #: The positions among the design's effects of those that it depends on.
    members: tuple[int, ...]
    columns: Floats


@dataclass(frozen=True, eq=False)
class Effects:
    """What a fit learns from its own rows about the covariates, to apply to any others.

    It starts from the design's matrix, in which each effect is one column of values or of codes.
    """

    design: Design
    #: The least and the greatest of each column of that matrix.
    ranges: Floats
    #: For each effect, some sorted values and their ranks from 0 to 1. Labels have none.
    ranks: tuple[Floats | None, ...]
    joints: tuple[Joint, ...] = ()
    #: What is taken from each column of the blocks, and what then multiplies it.
    centres: Floats | float = 0.0
    factors: Floats | float = 1.0

    @classmethod
    def learn(cls, design: Design, matrix: Floats, sources: Codes) -> Effects:
        """From the ``matrix`` of some observed rows, or of their pieces, from those ``sources``."""
        values = matrix[:, len(design.names) :]
        ranks = tuple(
            _ranks(own[np.isin(sources, effect.sources)]) if effect.levels is None else None
            for effect, own in zip(design.effects, values.T, strict=True)
        )
        found = cls(design, np.array([matrix.min(axis=0), matrix.max(axis=0)]), ranks)
        joints = []
        for own in dict.fromkeys(effect.sources for effect in design.effects):
            members = [k for k, e in enumerate(design.effects) if e.sources == own and e.is_smooth]
            knots = np.unique(values[np.isin(sources, own)][:, members], axis=0)
            if len(members) > 1 and len(knots) > 2:
                joints.append(found.joint(tuple(members), _spaced(knots)))
        found = replace(found, joints=tuple(joints))
        centres, factors = [np.empty(0)], [np.empty(0)]
        for block in found.blocks(values):
            first = design.effects[block.members[0]]
            columns = block.columns[np.isin(sources, first.sources)]
            centre, factor = np.zeros(columns.shape[1]), 1.0
            # A level's coefficient is its effect. Any other block has a mean square of 1.
            if len(columns) and (len(block.members) > 1 or first.levels is None):
                centre, factor = columns.mean(axis=0), 1 / (np.sqrt(columns.var(axis=0).sum()) or 1)
            centres.append(centre)
            factors.append(np.full(len(centre), factor))
        return replace(found, centres=np.concatenate(centres), factors=np.concatenate(factors))

    def joint(self, members: tuple[int, ...], knots: Floats) -> Joint:
        """The leading eigenfunctions at these ``knots``, apart from the constant."""
        places = self._places(members, knots)
        scale = float(pdist(places).mean())
        matrix = _correlations(places, places, scale)
        matrix -= matrix.mean(axis=0)
        sizes, vectors = np.linalg.eigh(matrix - matrix.mean(axis=1, keepdims=True))
        kept = np.flatnonzero(sizes > 1e-9 * sizes[-1])[-_EIGENFUNCTIONS:]
        return Joint(members, knots, scale, vectors[:, kept] / np.sqrt(sizes[kept]))

    @cached_property
    def layout(self) -> list[Block]:
        """The blocks in their order, with no rows."""
        return list(self.blocks(np.empty((0, len(self.ranks)))))

    @cached_property
    def variances(self) -> tuple[str, ...]:
        """The name of the variance of each column's coefficient."""
        return tuple(block.name for block in self.layout for _ in block.columns.T)

    def blocks(self, values: Floats) -> Iterator[Block]:
        """Each block at the ``values`` of the effects, before it is centred and scaled."""
        for k, (effect, ranks) in enumerate(zip(self.design.effects, self.ranks, strict=True)):
            label = f"[{effect.name}]{self.design.suffix(effect)}"
            if ranks is None:
                yield Block("group_variance" + label, (k,), _indicators(effect, values[:, k]))
                continue
            clipped = values[:, [k]].clip(ranks[0, 0], ranks[0, -1])
            yield Block("slope_variance" + label, (k,), clipped - ranks[0, 0])
            if count := min(_COSINES, max(ranks.shape[1] - 2, 0)):
                first = np.cos(np.pi * np.interp(values[:, k], *ranks))
                cosines = np.polynomial.chebyshev.chebvander(first, count)[:, 1:]
                yield Block(
                    "curve_variance" + label, (k,), cosines / np.arange(1, count + 1) ** 1.5
                )
        for number, (members, knots, scale, projection) in enumerate(self.joints):
            places = self._places(members, values[:, members])
            columns = _correlations(places, self._places(members, knots), scale) @ projection
            suffix = f"_{number + 1}" if len(self.joints) > 1 else ""
            yield Block("joint_variance" + suffix, members, columns)

    def columns(self, values: Floats, sources: Codes) -> Floats:
        """The columns of all the blocks, for rows from these ``sources``."""
        what = f"a matrix of {len(self.variances):,} columns for the effects"
        require_memory(4 * 8 * len(values) * len(self.variances), what, "use fewer at a time")
        columns = np.hstack([block.columns for block in self.blocks(values)])
        columns -= self.centres
        columns *= self.factors
        for block in self.layout:
            own = self.design.effects[block.members[0]].sources
            if len(own) < len(self.design.sources):
                columns[np.ix_(~np.isin(sources, own), np.equal(self.variances, block.name))] = 0
        return columns

    def expanded(self, matrix: Floats, sources: Codes) -> Floats:
        """The design's ``matrix``, with the blocks' columns in place of the effects' values."""
        linear, values = np.hsplit(matrix, [len(self.design.names)])
        return np.hstack([linear, self.columns(values, sources)]) if self.ranks else matrix

    def applied(self, rows: Rows) -> Rows:
        """The ``rows`` with the blocks' columns as regressors. A curve applies in each piece."""
        if not self.ranks:
            return rows
        matrix = self.expanded(*acting_points(rows))
        if (pieces := rows.pieces) is None:
            return replace(rows, regressors=matrix)
        means = sparse.csr_array((pieces.weights, np.arange(len(matrix)), pieces.offsets))
        return replace(rows, regressors=means @ matrix, pieces=replace(pieces, regressors=matrix))

    def new_levels(self, rows: Rows) -> Iterator[tuple[int, Indices]]:
        """For each effect of labels: the regressor of a level never seen, and each row's level."""
        first = len(self.design.names)
        matrix = (
            rows.regressors
            if rows.pieces is None
            else rows.pieces.regressors[rows.pieces.offsets[:-1]]
        )
        last = first - 1
        for block in self.layout:
            last += block.columns.shape[1]
            if len(block.members) == 1 and self.ranks[block.members[0]] is None:
                yield last, np.unique(matrix[:, first + block.members[0]], return_inverse=True)[1]

    def _places(self, members: tuple[int, ...], values: Floats) -> Floats:
        """The coordinates, in the joint field, of rows with these ``values`` of its ``members``."""
        axes = []
        for k, own in zip(members, values.T, strict=True):
            if (ranks := self.ranks[k]) is None:
                axes.append(_LABEL_STEP * _indicators(self.design.effects[k], own)[:, :-1])
            else:
                axes.append(np.interp(own, *ranks))
        return np.column_stack(axes)


def require_few_columns(effects: tuple[Covariate, ...]) -> None:
    """Refuses effects that could make more than ``MAX_COLUMNS`` columns, and names the widest."""
    widths = [1 + (_COSINES if e.levels is None else len(e.levels)) for e in effects]
    smooth = [effect.sources for effect in effects if effect.is_smooth]
    total = sum(widths) + _EIGENFUNCTIONS * sum(smooth.count(own) > 1 for own in set(smooth))
    # The column for a level that was never seen is not the user's to count.
    total -= sum(effect.levels is not None for effect in effects)
    if total > MAX_COLUMNS:
        widest = effects[int(np.argmax(widths))].name
        raise ValueError(
            f"smooth= and groups= make {total:,} columns, above the limit of {MAX_COLUMNS:,}, and "
            f"{widest!r} makes the most; merge its rare levels, or leave it out"
        )


def acting_points(rows: Rows) -> tuple[Floats, Codes]:
    """The matrix at which covariates act, which is that of any pieces, and each one's source."""
    if rows.pieces is None:
        return rows.regressors, rows.sources
    return rows.pieces.regressors, rows.sources.repeat(np.diff(rows.pieces.offsets))


def _ranks(values: Floats) -> Floats:
    """Some of the distinct ``values`` in order, and their middle ranks from 0 to 1, as two rows."""
    distinct, counts = np.unique(values if len(values) else [0.0], return_counts=True)
    ranks = np.cumsum(counts) - (counts + counts[0]) / 2
    return _spaced(np.column_stack([distinct, ranks / (ranks[-1] or 1)])).T.copy()


def _spaced(rows: Floats) -> Floats:
    """Up to ``_KNOTS`` of the ``rows``, evenly spaced from the first to the last."""
    places = np.linspace(0, len(rows) - 1, min(len(rows), _KNOTS))
    return rows.take(places.round().astype(int), axis=0)


def _indicators(effect: Covariate, codes: Floats) -> Floats:
    """A column for each level, and a last one for any level that was never seen."""
    assert effect.levels is not None, "the effect is of labels"
    count = len(effect.levels)
    return np.asarray(np.minimum(codes, count)[:, None] == np.arange(count + 1), float)


def _correlations(places: Floats, knots: Floats, scale: float) -> Floats:
    kernel = SmoothMatern(scale, 1.5)
    return np.asarray(kernel(_balls(places), _balls(knots), workers=1, progress=False))


def _balls(places: Floats) -> Balls:
    return Balls(places, np.zeros(len(places)), space=Euclidean())
