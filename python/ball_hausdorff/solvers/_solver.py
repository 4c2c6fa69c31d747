"""What the dense solver and Vecchia's both do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from .._base import Floats, Job
from ..covariance import Covariance, Derivatives, Sites, Term


class SingularError(linalg.LinAlgError, ValueError):
    """The covariance has no inverse, because the others determine one ``site``."""

    def __init__(self, site: int) -> None:
        super().__init__(site)
        self.site = site


class SufficientStatistics(NamedTuple):
    """For a covariance C, q columns Y and P derivatives."""

    log_determinant: float
    #: q × q: Yᵀ·C⁻¹·Y.
    products: Floats
    #: P: the slopes of the log determinant.
    traces: Floats
    #: P × q × q: G, where −(G + Gᵀ) is the slope of the products.
    slopes: Floats
    #: P × P, given the combination of the columns that is the residual.
    information: Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class KrigingSystem:
    """One covariance, with what was seen under it at each site."""

    covariance: Covariance
    #: The variance of each site's noise.
    noise: Floats
    columns: Floats
    #: What kriging keeps from one call to the next, for each form that the kernels take.
    kept: dict[tuple[bool, bool], Any] = field(default_factory=dict)


class Kriged(NamedTuple):
    """The best linear prediction at each target."""

    #: Of each of a system's columns.
    columns: Floats
    #: Of the error, without the target's own noise.
    variances: Floats


class Solver(ABC):
    """The linear algebra on one set of distinct sites."""

    sites: Sites

    @abstractmethod
    def sums(
        self, system: KrigingSystem, slopes: Derivatives | None, job: Job
    ) -> SufficientStatistics:
        """What the likelihood needs. Raises :class:`SingularError`."""

    @abstractmethod
    def held_out(self, system: KrigingSystem, job: Job) -> Kriged:
        """The prediction at each site from the others."""

    @abstractmethod
    def reweighted(self, sites: Sites) -> Solver:
        """The same solver on ``sites``, which differ from its own in their parts."""

    def thinned(self, leverages: Floats, job: Job) -> Solver:
        """One whose sums estimate these more quickly, or itself."""
        return self

    def suited(self, covariance: Covariance, job: Job) -> Solver:
        """One with neighbours chosen for ``covariance``, or itself if its own will do."""
        return self


def summed_draws(
    covariance: Covariance,
    sides: Sequence[Sites],
    draws: int,
    rng: np.random.Generator,
    correlate: Callable[[Term, Sites, Sites, Floats], None],
) -> list[Floats]:
    """The sum of the terms on each of the ``sides``.

    ``correlate(term, its rows, every row, values)`` gives white noise that term's correlation.
    """
    every = Sites.joined(sides)
    total = np.zeros((len(every), draws))
    for term in covariance.terms:
        each = [covariance.loadings(term, side.is_latent)[side.sources] for side in sides]
        if len(rows := np.flatnonzero(loadings := np.concatenate(each))):
            values = rng.standard_normal((len(rows), draws))
            correlate(term, every[rows], every, values)
            total[rows] += loadings[rows, None] * values
    return np.split(total, np.cumsum([len(side) for side in sides])[:-1])
