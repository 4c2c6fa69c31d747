"""A model's options, checked once, and how they read a table."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from .._base import Flags, Floats, blas_for, count, describe_rows, positive, warn_missing
from ..covariance import AveragedMatern, Exponential, Kernel, is_surface, require_kernel
from ..families import FAMILIES, LINKS, Family, are_whole, link_by_source
from ..geometry import Space, enclose, read
from ..solvers import AUTO_NEIGHBORS, EXACT_SITES, FamilyParameters, at_rows, choose_neighbors
from ..tables import columns, warn_of_codes
from ._design import Design, only, pooled_kinds, source_labels
from ._rows import Rows
from ._settings import MAXIMUM_LIKELIHOOD, Settings

BY_SOURCE = ("intercept", "variance", "nugget", "field")
_MAY_DIFFER = (*BY_SOURCE, "coefficients")


@dataclass(frozen=True, eq=False)
class TrainingData:
    """A table as a model has read it."""

    design: Design
    rows: Rows
    #: The labels of the whole table, missing rows included.
    index: pd.Index
    #: Whether the times are dates. None without any.
    is_dated: bool | None = None


@dataclass(frozen=True)
class Model:
    """The options of :func:`fit`, which documents them."""

    response: Hashable
    covariates: tuple[Hashable, ...] = ()
    source: Hashable | None = None
    kernel: Kernel | None = None
    by_source: tuple[str, ...] = BY_SOURCE
    neighbors: int | str | None = "auto"
    nugget: float | None = None
    error: Hashable | None = None
    transform: str | Mapping[Hashable, str | None] | None = None
    family: str = "gaussian"
    offset: Hashable | None = None
    trials: Hashable | None = None
    time: Hashable | None = None
    space: Space | None = None
    max_iterations: int = 200
    weights: Hashable | None = None

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Model:
        """From those of a function's ``arguments`` that are options."""
        return cls(**{f.name: arguments[f.name] for f in fields(cls) if f.name in arguments})

    def __post_init__(self) -> None:
        cleaned = {
            "covariates": columns.names(self.covariates),
            "by_source": columns.names(self.by_source),
            "kernel": None if self.kernel is None else require_kernel(self.kernel),
            "nugget": None
            if self.nugget is None
            else positive("nugget", self.nugget, or_zero=True),
            "max_iterations": count("max_iterations", self.max_iterations, least=0),
            "transform": dict(self.transform)
            if isinstance(self.transform, Mapping)
            else self.transform,
        }
        for name, value in cleaned.items():
            object.__setattr__(self, name, value)
        if unknown := [name for name in self.by_source if name not in _MAY_DIFFER]:
            raise ValueError(f"by_source may list {_MAY_DIFFER}, not {unknown}")
        given = self.transform
        for link in given.values() if isinstance(given, Mapping) else [given]:
            if link not in list(LINKS):
                raise ValueError(f"transform must be 'log', 'sqrt', 'logit' or None, not {link!r}")
        if self.family not in list(FAMILIES):
            raise ValueError(f"family must be one of {list(FAMILIES)}, not {self.family!r}")
        self.neighbors_for(2)
        for option in ("offset", "trials", "error", "transform", "nugget"):
            takers = [name for name, family in FAMILIES.items() if option in family.options()]
            if getattr(self, option) is not None and self.family not in takers:
                raise ValueError(
                    f"{option}= goes with family={' or '.join(map(repr, takers))}, "
                    f"not {self.family!r}; change one, or leave it out"
                )

    @property
    def family_class(self) -> type[Family]:
        """The family that was named."""
        return FAMILIES[self.family]

    def family_of(
        self, rows: Rows, sources: tuple[Hashable, ...], groups: Sequence[FamilyParameters] = ()
    ) -> Family:
        """The distribution of the responses of some ``rows``, under the parameters ``groups``."""
        sizes = rows.errors if rows.sizes is None else rows.sizes
        return self.family_class(
            link_by_source([LINKS[name] for name in self.links(sources)], rows.sources),
            np.zeros(len(rows)) if sizes is None else sizes,
            at_rows(groups, rows.sources),
        )

    @property
    def settings(self) -> Settings:
        """The methods that the options imply.

        A Gaussian model with a named kernel and no own fields is of the paper's kind.
        """
        has_own_fields = "field" in self.by_source
        if self.kernel is None or has_own_fields or self.family != "gaussian":
            return Settings()
        return MAXIMUM_LIKELIHOOD

    @property
    def is_sized_by_weights(self) -> bool:
        """Whether each row's offset, or its trials, is its total weight in a finer map."""
        is_given = self.offset is not None or self.trials is not None
        return self.weights is not None and self.family != "gaussian" and not is_given

    @property
    def sizes(self) -> Hashable | None:
        """The column of offsets or of trials."""
        if self.is_sized_by_weights:
            return self.weights
        return self.trials if self.offset is None else self.offset

    def kernel_in(self, space: Space, dimension: int = 2) -> Kernel:
        """The one that was named, or the default."""
        if self.kernel is not None:
            return self.kernel
        return AveragedMatern(nu=0.5) if is_surface(space, dimension) else Exponential()

    def neighbors_for(self, sites: int) -> int | None:
        """Those of each site, or None for the dense solver."""
        return choose_neighbors(self.neighbors, sites, self.settings.exact_sites)

    def prediction_neighbors(self, fitted: int | None, rows: int) -> int | None:
        """Those of a predictor, where the fit to so many ``rows`` had the ``fitted`` ones.

        Only ``neighbors=None`` promises exact draws, but the paper's model keeps its exact map.
        """
        if fitted is not None or self.neighbors != "auto":
            return fitted
        return AUTO_NEIGHBORS if self.settings.exact_sites == EXACT_SITES else rows

    def links(self, sources: tuple[Hashable, ...]) -> tuple[str | None, ...]:
        """The name of each source's link."""
        if not isinstance(self.transform, Mapping):
            return (self.transform or self.family_class.link_name,) * len(sources)
        if unknown := [label for label in self.transform if label not in sources]:
            raise ValueError(f"transform names {unknown}, but the sources are {sources}")
        return tuple(map(self.transform.get, sources))

    @blas_for()
    def observe(
        self, data: gpd.GeoDataFrame, workers: int | None = None, warns: bool = True
    ) -> TrainingData:
        """Raises each error about the table, and warns of the rows that it leaves out."""
        columns.require_table("data", data)
        response = columns.column(data, self.response, "response")
        values = columns.numbers(response, "response")
        if self.response in self.covariates:
            raise ValueError(
                f"the response {self.response!r} is also a covariate; leave it out there"
            )
        if not len(values):
            raise ValueError("data has no rows; check the filter or join that made it")
        shapes = read(data, self.space, "data")
        self.kernel_in(shapes.space).require_valid(shapes.space, shapes.dimension)
        balls, times, sizes = (
            enclose(shapes, workers),
            self.times(data),
            self._sizes(data, response, values),
        )
        is_area = balls.has_area
        if self.source is None and "field" in self.by_source:
            is_area = pooled_kinds(is_area, ~shapes.missing & ~np.isnan(values), warns)
        labels = source_labels(data, is_area, self.source)
        gaps = {
            "the geometry": shapes.missing,
            repr(self.response): np.isnan(values),
            repr(self.source): columns.blank(labels),
        }
        if times is not None:
            gaps[repr(self.time)] = np.isnan(times[:, 0])
        if sizes is not None:
            gaps[repr(self.sizes)] = np.isnan(sizes)
            gaps[f"a positive {self.sizes!r}"] = sizes == 0
        present = ~np.any(list(gaps.values()), axis=0)
        owners = pd.factorize(labels if self.source is None else columns.trimmed(labels))[0]
        for name, role in [*((c, "covariate") for c in self.covariates), (self.error, "error")]:
            if name is not None:
                # A column that is blank for a whole source does not apply to it.
                is_blank = columns.blank(columns.column(data, name, role))
                applies = np.isin(owners, owners[present & ~is_blank]) | is_blank[present].all()
                gaps[repr(name)] = is_blank & applies & present
        present = ~np.any(list(gaps.values()), axis=0)
        what = " or ".join(name for name, rows in gaps.items() if rows.any())
        if not present.any():
            raise ValueError(
                f"{what} is missing in every row; check the join or the file that made it"
            )
        design = Design.learn(data, is_area, self.covariates, self.source, self.by_source, present)
        sources = design.source_codes(data, is_area, present)
        for code, name in enumerate(self.links(design.sources) if self.transform else ()):
            outside = (sources == code) & np.isinf(LINKS[name].forward(values))
            refuse(outside, response, "response", f"has no {name}", LINKS[name].remedy)
        every = np.arange(len(data)), balls, shapes, sources, design.matrix(data, sources)
        rows = Rows(*every, times, self.errors(data, present), sizes, values)[
            np.flatnonzero(present)
        ]
        design.basis(rows.regressors)
        consequence = "those rows are left out"
        lost = np.setdiff1d(owners[~present & (owners >= 0) & ~shapes.missing], owners[present])
        if len(lost):
            # As when two tables that were stacked call their readings by different names.
            whole = [labels.iloc[np.argmax(owners == owner)] for owner in lost[:5]]
            consequence += f", which is every row of the source {' and '.join(map(repr, whole))}"
        warn_missing(~present & warns, data.index, what, consequence)
        if warns:
            warn_of_codes(response, "response", sources)
            for name in self.covariates:
                warn_of_codes(only(data[name], present), "covariate", sources)
        is_dated = None if self.time is None else columns.is_dated(data[self.time])
        return TrainingData(design, rows, data.index, is_dated)

    def times(self, table: Any) -> Floats | None:
        """The middle and half the length of each row's period."""
        if self.time is None:
            return None
        return np.column_stack(columns.times(columns.column(table, self.time, "time")))

    def errors(self, table: Any, rows: Flags) -> Floats | None:
        """The known standard errors of some ``rows``, and 0 at a blank."""
        if self.error is None:
            return None
        column = only(columns.column(table, self.error, "error"), rows)
        errors = np.nan_to_num(columns.numbers(column, "error"))
        refuse(
            errors < 0, column, "error", "is negative", "give a standard error, or leave it blank"
        )
        return errors

    def exposures(self, table: Any) -> Floats:
        """The offsets or the trials, with NaN at a blank."""
        role = "trials" if self.offset is None else "offset"
        column = columns.column(table, self.sizes, role)
        sizes = columns.numbers(column, role)
        remedy = "give the expected count or the population, not its logarithm, or blank those rows"
        refuse(sizes < 0, column, role, "is not positive", remedy)
        return sizes

    def _sizes(self, data: gpd.GeoDataFrame, response: pd.Series, values: Floats) -> Floats | None:
        """Each row's offset or trials, once the responses are in the family's range."""
        kind = self.family_class
        if kind.link_name is None:
            return None
        sizes = np.ones(len(data)) if self.sizes is None else self.exposures(data)
        for rows, cause, remedy in kind(LINKS[kind.link_name], sizes).faults(values):
            refuse(rows, response, kind.noun, cause, remedy)
        if self.offset is None:
            return sizes
        remedy = f"a {kind.noun} above 0 needs an offset above 0, so correct or blank those rows"
        refuse((sizes == 0) & (values > 0), data[self.offset], "offset", "is not positive", remedy)
        powers = np.exp(np.minimum(sizes, 50))
        is_known = ~np.isnan(sizes + values)
        total = values[is_known].sum()
        if are_whole(powers, sizes) or abs(powers[is_known].sum() - total) < 1e-9 * total:
            raise ValueError(
                f"the offset {self.offset!r} holds logarithms; give the expected count or "
                "the population itself"
            )
        return sizes


def refuse(bad: Flags, column: pd.Series, role: str, cause: str, remedy: str) -> None:
    """Raises if any row of ``column`` is ``bad``."""
    if len(rows := np.flatnonzero(bad)):
        raise ValueError(
            f"the {role} {column.name!r} {cause} at {describe_rows(rows, column.index)}, "
            f"such as {column.iloc[rows[:1]].tolist()[0]!r}; {remedy}"
        )
