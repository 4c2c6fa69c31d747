"""How a table's columns become sources and a matrix of regressors."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from .._base import Codes, Flags, Floats, require_memory
from . import _columns

#: More labels than this are row identifiers, and each would get its own parameters.
MAX_SOURCES, MAX_REGRESSORS = 64, 500
#: A unit column that the earlier ones explain to within this is one of their combinations.
_COLLINEAR = 1e-7
#: Residuals this small beside the response are rounding.
_EXACT_FIT = 1e-13


@dataclass(frozen=True)
class Design:
    """What was learnt from the training table, to be applied to any other."""

    #: The column that names each row's source, or None to go by area.
    source: Hashable | None
    sources: tuple[Hashable, ...]
    own_intercepts: bool
    #: Each covariate, with its levels if it is categorical. The first is the baseline.
    covariates: tuple[tuple[Hashable, tuple[Hashable, ...] | None], ...]

    @classmethod
    def learn(
        cls,
        table: pd.DataFrame,
        has_area: Flags,
        covariates: Sequence[Hashable],
        source: Hashable | None,
        own_intercepts: bool,
    ) -> "Design":
        """The design of a training table."""
        labels = _by_area(has_area) if source is None else _columns.column(table, source, "source")
        sources = _columns.levels(labels, "source")
        if len(sources) > MAX_SOURCES:
            raise ValueError(
                f"the source {source!r} has {len(sources)} labels, above the limit of "
                f"{MAX_SOURCES}; it should name the kind of instrument, not each site"
            )
        terms = []
        for name in covariates:
            values = _columns.column(table, name, "covariate")
            is_label = _columns.is_categorical(values)
            terms.append((name, _columns.levels(values, "covariate") if is_label else None))
        design = cls(source, sources, own_intercepts and len(sources) > 1, tuple(terms))
        if len(design.names) > MAX_REGRESSORS:
            raise ValueError(
                f"the covariates make {len(design.names)} columns, above the limit of "
                f"{MAX_REGRESSORS}; merge rare categories, or leave out an identifier"
            )
        return design

    @property
    def intercepts(self) -> int:
        """How many of the leading regressors are intercepts."""
        return len(self.sources) if self.own_intercepts else 1

    @property
    def names(self) -> list[str]:
        """A name for each regressor."""
        own = [f"intercept[{label}]" for label in self.sources]
        names = own if self.own_intercepts else ["intercept"]
        for name, levels in self.covariates:
            names += [str(name)] if levels is None else [f"{name}[{v}]" for v in levels[1:]]
        return names

    def source_codes(self, table: Any, has_area: Flags, label: Hashable | None = None) -> Codes:
        """Each row's source: ``label`` if given, or else the table's own."""
        if label is not None:
            if label not in self.sources:
                raise ValueError(
                    f"the model has not seen the source {label!r}; it knows {self.sources}"
                )
            return np.full(len(has_area), self.sources.index(label), np.int32)
        if self.source is not None and self.source in getattr(table, "columns", ()):
            labels = _columns.column(table, self.source, "source")
        elif len(self.sources) == 1:
            return np.zeros(len(has_area), np.int32)
        elif self.source is None:
            labels = _by_area(has_area)
        else:
            raise ValueError(
                f"there is no column {self.source!r} to say which source to predict; add it, "
                f"or pass source= with one of {self.sources}"
            )
        return _columns.codes(labels, self.sources, "source")

    def matrix(self, table: Any, sources: Codes) -> Floats:
        """The regressors of each row."""
        size = 8 * len(sources) * len(self.names)
        require_memory(4 * size, "the covariates' matrix", "use fewer covariates or categories")
        parts = [np.eye(self.intercepts)[sources if self.own_intercepts else 0 * sources]]
        for name, levels in self.covariates:
            values = _columns.column(table, name, "covariate")
            if levels is None:
                parts.append(_columns.numbers(values, "covariate")[:, None])
            else:
                parts.append(
                    np.eye(len(levels))[:, 1:][_columns.codes(values, levels, "covariate")]
                )
        return np.hstack(parts)

    def orthonormaliser(self, matrix: Floats) -> Floats:
        """T such that the columns of ``matrix @ T`` are orthonormal.

        Raises
        ------
        ValueError
            If the regressors are collinear, or leave no row to spare.
        """
        n, p = matrix.shape
        if n <= p:
            raise ValueError(
                f"there are {n} rows, too few for {p} coefficients and a covariance; "
                "add rows, or use fewer covariates"
            )
        # Centring first keeps a northing or a timestamp apart from the intercepts.
        shift = np.eye(p)
        means = matrix[:, self.intercepts :].mean(axis=0)
        shift[: self.intercepts, self.intercepts :] = -means
        centred = matrix @ shift
        # What is left of a constant is rounding, which must not be scaled up.
        norms = np.maximum(np.abs(centred).max(axis=0), 1e-6 * np.abs(matrix).max(axis=0))
        norms[norms == 0] = 1
        triangle = np.asarray(np.linalg.qr(centred / norms, mode="r"))
        for k in np.flatnonzero(np.abs(triangle.diagonal()) < _COLLINEAR):
            parts = linalg.solve_triangular(triangle[:k, :k], triangle[:k, k])
            partners = [self.names[j] for j in np.flatnonzero(np.abs(parts) > 1e-6)]
            raise ValueError(
                f"the covariate {self.names[k]!r} is collinear with {partners or 'the intercept'}, "
                "so their effects cannot be told apart; leave it out"
            )
        transform: Floats = shift / norms @ linalg.solve_triangular(triangle, np.eye(p))
        return transform


class Trend(NamedTuple):
    """Ordinary least squares, which the likelihood then corrects.

    Orthonormal regressors and a detrended response keep its sums from cancelling.
    """

    transform: Floats
    coefficients: Floats
    #: The orthonormal regressors, and last the residuals.
    columns: Floats

    @classmethod
    def fit(cls, regressors: Floats, transform: Floats, values: Floats) -> "Trend":
        """Residuals that are only rounding become zero."""
        basis = regressors @ transform
        along = basis.T @ values
        # A second round removes what rounding left of a large mean.
        along += basis.T @ (values - basis @ along)
        residuals = values - basis @ along
        if np.abs(residuals).max() <= _EXACT_FIT * np.abs(values).max():
            residuals[:] = 0
        return cls(transform, transform @ along, np.column_stack([basis, residuals]))


def _by_area(has_area: Flags) -> pd.Series:
    return pd.Series(pd.Categorical.from_codes((~has_area).astype(np.int8), ["area", "point"]))
