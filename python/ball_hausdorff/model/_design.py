"""How a table's columns become sources and a matrix of regressors."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from .._base import Codes, Flags, Floats, Indices, require_memory
from ..tables import columns
from ._effects import require_few_columns

#: More labels than this are row identifiers, and each would get its own parameters.
MAX_SOURCES = 64
MAX_REGRESSORS = 500
#: A unit column that the earlier ones explain to within this is one of their combinations.
_COLLINEAR = 1e-7


class Covariate(NamedTuple):
    """One column's effect on some sources."""

    name: Hashable
    #: If it is categorical. The first is the baseline.
    levels: tuple[Hashable, ...] | None
    #: The positions of the sources that it applies to.
    sources: tuple[int, ...]
    #: Whether each source has its own coefficient, so that this is one of several.
    is_own: bool = False
    #: Whether it is in ``smooth=``.
    is_smooth: bool = False


@dataclass(frozen=True)
class Design:
    """What was learnt from the training table, to be applied to any other."""

    #: The column that names each row's source, or None to go by area.
    source: Hashable | None
    sources: tuple[Hashable, ...]
    own_intercepts: bool
    covariates: tuple[Covariate, ...]
    #: The curves and the groups.
    effects: tuple[Covariate, ...] = ()

    @classmethod
    def learn(
        cls,
        table: pd.DataFrame,
        codes: Codes,
        covariates: Sequence[Hashable] = (),
        source: Hashable | None = None,
        sources: tuple[Hashable, ...] = ("area",),
        by_source: Collection[str] = (),
        smooth: Sequence[Hashable] = (),
        groups: Sequence[Hashable] = (),
    ) -> Design:
        """The design of a table whose rows have these ``codes`` of ``sources``, or -1 if unused."""
        terms: list[Covariate] = []
        effects: list[Covariate] = []
        is_own = "coefficients" in by_source and len(sources) > 1
        for name in (*covariates, *smooth, *groups):
            values = only(columns.column(table, name, "covariate"), codes >= 0)
            is_label = name in groups or columns.is_categorical(values)
            seen = np.unique(codes[~columns.blank(values)]).tolist()
            for own in [[code] for code in seen] if is_own else [seen]:
                levels = (
                    columns.levels(values[np.isin(codes, own)], "covariate") if is_label else None
                )
                found = Covariate(name, levels, tuple(own), is_own, name in smooth)
                (terms if name in covariates else effects).append(found)
        require_few_columns(tuple(effects))
        own_intercepts = "intercept" in by_source and len(sources) > 1
        design = cls(source, sources, own_intercepts, tuple(terms), tuple(effects))
        if len(design.names) > MAX_REGRESSORS:
            raise ValueError(
                f"the covariates make {len(design.names)} columns, above the limit of "
                f"{MAX_REGRESSORS}; pass labels in groups=, or leave out an identifier"
            )
        return design

    @property
    def intercepts(self) -> int:
        """How many of the leading regressors are intercepts."""
        return len(self.sources) if self.own_intercepts else 1

    @property
    def names(self) -> list[str]:
        """A name for each intercept and slope."""
        names = (
            [f"intercept[{label}]" for label in self.sources]
            if self.own_intercepts
            else ["intercept"]
        )
        for covariate in self.covariates:
            name, levels, *_ = covariate
            own = [str(name)] if levels is None else [f"{name}[{level}]" for level in levels[1:]]
            names += [each + self.suffix(covariate) for each in own]
        return names

    def suffix(self, covariate: Covariate) -> str:
        """The ending of a name that belongs to one source."""
        return f"[{self.sources[covariate.sources[0]]}]" if covariate.is_own else ""

    def source_codes(
        self, table: Any, has_area: Flags, present: Flags, label: Hashable | None = None
    ) -> Codes:
        """Each row's source: ``label`` if given, or else the table's own. -1 is missing."""
        if label is not None:
            if label not in self.sources:
                raise ValueError(
                    f"the model has not seen the source {label!r}; it knows {self.sources}"
                )
            return np.where(present, self.sources.index(label), -1).astype(np.int32)
        if self.source is None or self.source not in getattr(table, "columns", ()):
            if len(self.sources) == 1:
                return np.where(present, 0, -1).astype(np.int32)
            if self.source is not None:
                raise ValueError(
                    f"there is no column {self.source!r} to say which source to predict; add it, "
                    f"or pass source= with one of {self.sources}"
                )
        labels = only(source_labels(table, has_area, self.source), present)
        return columns.codes(labels, self.sources, "source")

    def matrix(self, table: Any, sources: Codes) -> Floats:
        """The intercepts and covariates of each row, and then each effect's value or code.

        It has NaN where one that the row needs is blank.
        """
        size = 8 * len(sources) * len(self.names)
        require_memory(4 * size, "the covariates' matrix", "use fewer covariates or categories")
        parts = [np.eye(self.intercepts)[sources if self.own_intercepts else 0 * sources]]
        for number, (name, levels, own, *_) in enumerate((*self.covariates, *self.effects)):
            is_effect = number >= len(self.covariates)
            applies = np.isin(sources, own)
            part = np.zeros(len(sources))
            if applies.any() or len(own) == len(self.sources):
                values = only(columns.column(table, name, "covariate"), applies)
                if levels is None:
                    part[applies] = columns.numbers(values, "covariate")[applies]
                else:
                    known = columns.extended(values, levels) if is_effect else levels
                    codes = columns.codes(values, known, "covariate")[applies]
                    part[applies] = np.where(codes < 0, np.nan, codes)
            if levels is None or is_effect:
                parts.append(part[:, None])
            else:
                parts.append((part[:, None] == np.arange(1, len(levels))) + 0 * part[:, None])
        return np.hstack(parts)

    def require_known(self, pieces: pd.DataFrame, owners: Indices, rows: int) -> None:
        """Refuses a new label among some pieces by naming its row, as the matrix could not."""
        for name, levels, *_ in self.covariates:
            if levels is not None:
                odd = pieces[name].mask(pieces[name].isin(levels))
                columns.codes(odd.groupby(owners).first().reindex(range(rows)), levels, "covariate")

    def basis(self, matrix: Floats, is_strict: bool = True) -> Floats:
        """T such that the intercepts and covariates in ``matrix``, times T, are orthonormal.

        Unless it ``is_strict``, an effect that the rows cannot show counts as the average one,
        as for a class that a fold has taken away.

        Raises
        ------
        ValueError
            If the regressors are collinear, or leave no row to spare.
        """
        matrix = matrix[:, : len(self.names)]
        n, p = matrix.shape
        is_intercept = np.arange(p) < self.intercepts
        if n <= (p if is_strict else 1):
            raise _too_few(n, p)
        # Centring first keeps a northing or a timestamp apart from the intercepts.
        means = matrix.mean(axis=0) * ~(is_intercept & is_strict)
        shift = np.eye(p) - np.outer(is_intercept, means)
        centred = matrix - means
        # What is left of a constant is rounding, which must not be scaled up.
        norms = np.maximum(np.abs(centred).max(axis=0), 1e-6 * np.abs(matrix).max(axis=0))
        norms[norms == 0] = 1
        triangle = np.asarray(np.linalg.qr(centred / norms, mode="r"))
        if not is_strict:
            _, sizes, axes = np.linalg.svd(triangle, full_matrices=False)
            if (kept := sizes > _COLLINEAR).sum() + 1 >= n:
                raise _too_few(n, p)
            return np.column_stack(
                [is_intercept / np.sqrt(n), shift / norms @ axes[kept].T / sizes[kept]]
            )
        for k in np.flatnonzero(np.abs(triangle.diagonal()) < _COLLINEAR):
            parts = linalg.solve_triangular(triangle[:k, :k], triangle[:k, k])
            partners = [self.names[j] for j in np.flatnonzero(np.abs(parts) > 1e-6)]
            raise ValueError(
                f"the covariate {self.names[k]!r} is collinear with {partners or 'the intercept'}, "
                "so their effects cannot be told apart; leave it out"
            )
        return np.asarray(shift / norms @ linalg.solve_triangular(triangle, np.eye(p)))


def numbered_sources(labels: pd.Series) -> tuple[tuple[Hashable, ...], Codes]:
    """The distinct ``labels``, and each row's position among them or -1 at a blank."""
    sources = columns.levels(labels, "source")
    if len(sources) > MAX_SOURCES:
        raise ValueError(
            f"the source {labels.name!r} has {len(sources)} labels, above the limit of "
            f"{MAX_SOURCES}; it should name the kind of instrument, not each site"
        )
    return sources, columns.codes(labels, sources, "source")


def source_labels(table: Any, has_area: Flags, source: Hashable | None) -> pd.Series:
    """The ``source`` column, or without one "area" and "point"."""
    if source is not None:
        return columns.column(table, source, "source")
    return pd.Series(pd.Categorical.from_codes((~has_area).astype(np.int8), ["area", "point"]))


def only(values: pd.Series, rows: Flags) -> pd.Series:
    """Blank outside ``rows``, whose values then raise nothing, with every position kept."""
    return values if rows.all() else values.where(rows)


def _too_few(rows: int, coefficients: int) -> ValueError:
    return ValueError(
        f"there are {rows} rows, too few for {coefficients} coefficients and a covariance; "
        "add rows, or use fewer covariates"
    )
