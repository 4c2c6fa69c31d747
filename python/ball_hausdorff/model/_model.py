"""A model's options, checked once."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from .._base import Flags, Floats, count, describe_rows, positive
from ..covariance import (
    AveragedMatern,
    Covariance,
    Exponential,
    Kernel,
    Resolution,
    is_surface,
    require_kernel,
)
from ..families import FAMILIES, Family, link_by_source
from ..geometry import Space
from ..solvers import AUTO_NEIGHBORS, EXACT_SITES, choose_neighbors
from ..tables import columns
from ._design import Design, only
from ._effects import Effects, acting_points
from ._family import family_parameters, source_links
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
    #: None until a fit has learnt them, and has applied them to the rows. Older files have none.
    effects: Effects | None = None

    def with_effects(self) -> TrainingData:
        """A copy with the effects that these rows show, and with their columns as regressors."""
        effects = Effects.learn(self.design, *acting_points(self.rows))
        return replace(self, rows=effects.applied(self.rows), effects=effects)

    @property
    def effect_variances(self) -> tuple[str, ...]:
        """The name of the variance of each regressor after the intercepts and covariates."""
        return () if self.effects is None else self.effects.variances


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
    smooth: tuple[Hashable, ...] = ()
    groups: tuple[Hashable, ...] = ()

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Model:
        """The model whose options are among a function's ``arguments``."""
        return cls(**{f.name: arguments[f.name] for f in fields(cls) if f.name in arguments})

    def __post_init__(self) -> None:
        # A column that is named twice has the freer effect.
        groups = tuple(dict.fromkeys(columns.names(self.groups)))
        smooth = tuple(n for n in dict.fromkeys(columns.names(self.smooth)) if n not in groups)
        linear = tuple(n for n in columns.names(self.covariates) if n not in smooth + groups)
        cleaned: dict[str, Any] = {
            "covariates": linear,
            "smooth": smooth,
            "groups": groups,
            "by_source": columns.names(self.by_source),
            "max_iterations": count("max_iterations", self.max_iterations, least=0),
        }
        if self.kernel is not None:
            require_kernel(self.kernel)
        if self.nugget is not None:
            cleaned["nugget"] = positive("nugget", self.nugget, or_zero=True)
        if isinstance(self.transform, Mapping):
            cleaned["transform"] = dict(self.transform)
        for name, value in cleaned.items():
            object.__setattr__(self, name, value)
        if unknown := [name for name in self.by_source if name not in _MAY_DIFFER]:
            raise ValueError(f"by_source may list {_MAY_DIFFER}, not {unknown}")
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
        given, allowed = self.transform, self.family_class.transforms
        for link in given.values() if isinstance(given, Mapping) else [given]:
            if link not in (None, *allowed):
                raise ValueError(
                    f"transform must be {', '.join(map(repr, allowed))} or None under "
                    f"family={self.family!r}, not {link!r}"
                )

    @property
    def predictors(self) -> tuple[Hashable, ...]:
        """The columns in ``covariates``, ``smooth`` and ``groups``."""
        return self.covariates + self.smooth + self.groups

    @property
    def family_class(self) -> type[Family]:
        """The family that was named."""
        return FAMILIES[self.family]

    def family_of(
        self, rows: Rows, sources: tuple[Hashable, ...], covariance: Covariance | None = None
    ) -> Family:
        """The distribution of some ``rows``' responses, at the parameters in ``covariance``."""
        parameters = {} if covariance is None else covariance.family_values
        return self.family_class(
            link_by_source(source_links(self, self.links(sources), parameters), rows.sources),
            np.nan_to_num(rows.sizes),
            {name: by_source[rows.sources] for name, by_source in parameters.items()},
            rows.censoring,
        )

    @property
    def settings(self) -> Settings:
        """The methods that the options imply.

        A Gaussian model with a named kernel and no own fields is of the paper's kind.
        """
        has_own_fields = "field" in self.by_source
        if self.kernel is None or has_own_fields or not self.family_class.is_normal:
            return Settings()
        return MAXIMUM_LIKELIHOOD

    @property
    def is_sized_by_weights(self) -> bool:
        """Whether each row's offset, or its trials, is its total weight in a finer map."""
        is_given = self.offset is not None or self.trials is not None
        return self.weights is not None and self.family_class.is_rate and not is_given

    @property
    def sizes(self) -> Hashable | None:
        """The column of offsets, of trials or of known errors."""
        if self.is_sized_by_weights:
            return self.weights
        option = self.family_class.size_option
        return getattr(self, option) if option else None

    def kernel_in(self, space: Space, dimension: int = 2) -> Kernel:
        """The kernel that was named, or the default for a space."""
        if self.kernel is not None:
            return self.kernel
        return AveragedMatern(nu=0.5) if is_surface(space, dimension) else Exponential()

    def neighbors_for(self, sites: int) -> int | None:
        """How many neighbours each site gets, or None for the dense solver."""
        return choose_neighbors(self.neighbors, sites, self.settings.exact_sites)

    def prediction_neighbors(self, fitted: int | None, rows: int) -> int | None:
        """The neighbours to predict with, where the fit to so many ``rows`` had ``fitted``.

        Only ``neighbors=None`` promises exact draws, but the paper's model keeps its exact map.
        """
        if fitted is not None or self.neighbors != "auto":
            return fitted
        return AUTO_NEIGHBORS if self.settings.exact_sites == EXACT_SITES else rows

    def links(self, sources: tuple[Hashable, ...]) -> tuple[str | None, ...]:
        """The name of each source's link."""
        kind = self.family_class
        given = self.transform
        if not isinstance(given, Mapping):
            given = dict.fromkeys(sources, given)
        if unknown := [label for label in given if label not in sources]:
            raise ValueError(f"transform names {unknown}, but the sources are {sources}")
        return tuple(given.get(s) or kind.default_transform or kind.link_name for s in sources)

    def is_logged(self, training: TrainingData, covariance: Covariance) -> Flags:
        """Which rows have a field of logarithms, or of a link like them, which has no unit."""
        links = source_links(self, self.links(training.design.sources), covariance.family_values)
        return np.asarray(np.array([link.is_logarithm for link in links])[training.rows.sources])

    def resolution(self, training: TrainingData) -> Resolution:
        """How finely the observed rows and the targets must be cut."""
        rows = training.rows
        labels = training.design.sources
        assert rows.values is not None, "the rows were observed"
        if not any(self.links(labels)):
            # A mean over a period is exact without parts, unless a link lies inside it.
            return Resolution(rows.balls.centers, rows.balls.space)
        start = family_parameters(self, training)
        linked = self.family_of(rows, labels, start).start(rows.values)[0]
        logs = pd.Series(np.where(self.is_logged(training, start), linked, 0))
        logs -= logs.groupby(rows.sources).transform("mean")
        return Resolution(rows.balls.centers, rows.balls.space, rows.times, logs.to_numpy())

    def times(self, table: Any) -> Floats | None:
        """The middle and half the length of each row's period."""
        if self.time is None:
            return None
        return np.column_stack(columns.times(columns.column(table, self.time, "time")))

    def sizes_in(self, table: Any, rows: Flags) -> Floats:
        """The offsets, trials or known errors of some ``rows``, with NaN at a blank."""
        kind = self.family_class
        if self.sizes is None or kind.size_option is None:
            return np.full(len(rows), kind.default_size)
        column = only(columns.column(table, self.sizes, kind.size_option), rows)
        sizes = columns.numbers(column, kind.size_option)
        cause, remedy = "is negative", "give a standard error, or leave it blank"
        if kind.is_rate:
            cause = "is not positive"
            remedy = (
                "give the expected count or the population, not its logarithm, or blank those rows"
            )
        refuse(sizes < 0, column, kind.size_option, cause, remedy)
        return sizes


def refuse(bad: Flags, column: pd.Series, role: str, cause: str, remedy: str) -> None:
    """Raises if any row of ``column`` is ``bad``."""
    if len(rows := np.flatnonzero(bad)):
        raise ValueError(
            f"the {role} {column.name!r} {cause} at {describe_rows(rows, column.index)}, "
            f"such as {column.iloc[rows[:1]].tolist()[0]!r}; {remedy}"
        )
