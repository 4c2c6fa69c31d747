"""A model's options, checked once, and how they read a table."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from .._base import Flags, Floats, blas_for, count, describe_rows, positive, warn_missing
from ..covariance import AveragedMatern, Exponential, Kernel, is_surface, require_kernel
from ..geometry import Space, enclose, read
from ..solvers import choose_neighbors
from ..tables import columns
from ._design import Design, only, source_labels
from ._links import LINKS
from ._rows import Rows
from ._settings import MAXIMUM_LIKELIHOOD, Settings

BY_SOURCE = ("intercept", "variance", "nugget", "field")
_MAY_DIFFER = (*BY_SOURCE, "coefficients")
_FAMILY_LINKS = {"gaussian": None, "poisson": "log", "binomial": "logit"}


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
        if self.family not in list(_FAMILY_LINKS):
            raise ValueError(
                f"family must be 'gaussian', 'poisson' or 'binomial', not {self.family!r}"
            )
        self.neighbors_for(2)
        needs = {
            "offset": "poisson",
            "trials": "binomial",
            "error": "gaussian",
            "transform": "gaussian",
        }
        for name, family in needs.items():
            if getattr(self, name) is not None and self.family != family:
                raise ValueError(
                    f"{name}= goes with family={family!r}, not {self.family!r}; "
                    "change one, or leave it out"
                )

    @property
    def is_plain(self) -> bool:
        """Whether it is the paper's kind: Gaussian, with a named kernel and no own fields."""
        return (
            self.kernel is not None and "field" not in self.by_source and self.family == "gaussian"
        )

    @property
    def settings(self) -> Settings:
        """The methods that the options imply."""
        return MAXIMUM_LIKELIHOOD if self.is_plain else Settings()

    @property
    def sizes(self) -> Hashable | None:
        """The column of offsets or of trials."""
        return self.trials if self.offset is None else self.offset

    def kernel_in(self, space: Space, dimension: int = 2) -> Kernel:
        """The one that was named, or the default."""
        if self.kernel is not None:
            return self.kernel
        return AveragedMatern(nu=0.5) if is_surface(space, dimension) else Exponential()

    def neighbors_for(self, sites: int) -> int | None:
        """Those of each site, or None for the dense solver."""
        return choose_neighbors(self.neighbors, sites, self.settings.exact_sites)

    def links(self, sources: tuple[Hashable, ...]) -> tuple[str | None, ...]:
        """The name of each source's link."""
        if not isinstance(self.transform, Mapping):
            return (self.transform or _FAMILY_LINKS[self.family],) * len(sources)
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
        labels = source_labels(data, balls.has_area, self.source)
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
        design = Design.learn(
            data, balls.has_area, self.covariates, self.source, self.by_source, present
        )
        sources = design.source_codes(data, balls.has_area, present)
        for code, name in enumerate(self.links(design.sources) if self.transform else ()):
            low, high = LINKS[name].domain
            outside = (sources == code) & ~((values > low) & (values < high))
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

    def _sizes(self, data: gpd.GeoDataFrame, response: pd.Series, counts: Floats) -> Floats | None:
        if self.family == "gaussian":
            return None
        refuse(counts < 0, response, "count", "is negative", "correct or blank those rows")
        sizes = np.ones(len(data)) if self.sizes is None else self.exposures(data)
        if self.family == "binomial":
            remedy = "name the column of trials with trials=, or correct those rows"
            refuse(counts > sizes * (1 + 1e-9), response, "count", "is above its trials", remedy)
            if _are_whole(counts * sizes, counts) and np.nanmax(counts) <= 1:
                raise ValueError(
                    f"the response {self.response!r} holds proportions; give the number of "
                    "cases, which is that times the trials"
                )
        elif self.offset is not None:
            remedy = "a count above 0 needs an offset above 0, so correct or blank those rows"
            refuse(
                (sizes == 0) & (counts > 0), data[self.offset], "offset", "is not positive", remedy
            )
            powers, is_known = np.exp(np.minimum(sizes, 50)), ~np.isnan(sizes + counts)
            cases, expected = counts[is_known].sum(), powers[is_known].sum()
            if _are_whole(powers, sizes) or abs(expected - cases) < 1e-9 * cases:
                raise ValueError(
                    f"the offset {self.offset!r} holds logarithms; give the expected count or "
                    "the population itself"
                )
        return np.asarray(
            np.maximum(sizes, counts * (self.family == "binomial"), where=counts > 0, out=sizes)
        )


def _are_whole(values: Floats, given: Floats) -> bool:
    """Whether ``values`` are whole beyond chance, where the ``given`` ones are fractions."""
    values = values[(given % 1 > 0) & (values < 1e9)]
    return len(np.unique(values.round())) >= 5 and np.allclose(values, values.round(), 0, 1e-4)


def refuse(bad: Flags, column: pd.Series, role: str, cause: str, remedy: str) -> None:
    """Raises if any row of ``column`` is ``bad``."""
    if len(rows := np.flatnonzero(bad)):
        raise ValueError(
            f"the {role} {column.name!r} {cause} at {describe_rows(rows, column.index)}, "
            f"such as {column.iloc[rows[:1]].tolist()[0]!r}; {remedy}"
        )
