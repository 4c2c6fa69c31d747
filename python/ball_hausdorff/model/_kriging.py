"""The best linear prediction of the field z from the observations."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import linalg, sparse

from .. import _core
from .._base import Codes, Floats, Indices, Job
from ..covariance import Sites
from ._covariance import MAX_NEIGHBORS, Covariance, correlations, factor, require_dense

#: Weights held at once: 32 MB, and a fraction of a second's work.
_BATCH_WEIGHTS = 2**22
#: A prediction is made once, not at each step of a search, so it affords more neighbours.
_EXTRA_NEIGHBORS = 40

#: A dense or sparse matrix, with a row for each target and a column for each observation.
Weights = Any


class Kriging(ABC):
    """For one set of observations and one covariance."""

    #: Observations that each target uses.
    width: int

    def batches(
        self, targets: Sites, sources: Codes, job: Job
    ) -> Iterator[tuple[slice, Weights, Floats]]:
        """For some targets at a time: their rows, their weights, and the variance left in z."""
        step = max(1, _BATCH_WEIGHTS // self.width)
        for start in range(0, len(targets), step):
            rows = slice(start, start + step)
            yield rows, *self._solve(targets[rows], sources[rows], job.silent())
            job.advance(len(sources[rows]))

    @abstractmethod
    def support(self, targets: Sites, sources: Codes, job: Job) -> Indices:
        """The observations that some target uses, in order."""

    @abstractmethod
    def _solve(self, targets: Sites, sources: Codes, job: Job) -> tuple[Weights, Floats]: ...


class DenseKriging(Kriging):
    """From every observation."""

    def __init__(self, sites: Sites, sources: Codes, covariance: Covariance, job: Job) -> None:
        self.width = n = len(sites)
        require_dense(n, 2)
        self.kernel, self.native = covariance.kernel, sites.native()
        self.sd = np.sqrt(covariance.variances)[sources]
        own = correlations(self.kernel, self.native, self.native, np.empty((n, n)), job)
        self.lower = factor(own, self.sd, covariance.nuggets[sources], sites)

    def support(self, targets: Sites, sources: Codes, job: Job) -> Indices:
        return np.arange(self.width)

    def _solve(self, targets: Sites, sources: Codes, job: Job) -> tuple[Weights, Floats]:
        native, own = targets.native(), np.empty(len(targets))
        self.kernel._native().diagonal(native, own, job)
        cross = correlations(
            self.kernel, native, self.native, np.empty((len(own), self.width)), job
        )
        cross *= self.sd
        weights = linalg.cho_solve((self.lower, True), cross.T, check_finite=False).T
        return weights, np.maximum(own - np.einsum("ij,ij->i", weights, cross), 0)


class LocalKriging(Kriging):
    """From each target's neighbours."""

    def __init__(
        self, sites: Sites, sources: Codes, covariance: Covariance, neighbors: int, job: Job
    ) -> None:
        self.rows = len(sites)
        self.width = min(neighbors + _EXTRA_NEIGHBORS, self.rows, MAX_NEIGHBORS)
        self.field = covariance.field(sites.native(), sources)
        weight = covariance.kernel._required("radius_weight")
        self.tree = _core.Tree(self.field[1], weight, sources, job.silent())

    def support(self, targets: Sites, sources: Codes, job: Job) -> Indices:
        return np.unique(self._neighbors(targets.native(), sources, job.silent())).astype(np.intp)

    def _neighbors(self, targets: _core.Sites, sources: Codes, job: Job) -> Codes:
        found = np.empty((len(sources), self.width), np.int32)
        self.tree.mixed(targets, sources, found, job)
        return found

    def _solve(self, targets: Sites, sources: Codes, job: Job) -> tuple[Weights, Floats]:
        native = targets.native()
        found = self._neighbors(native, sources, job)
        weights, variances = _core.conditionals(self.field, native, found, job)
        starts = np.arange(0, found.size + 1, self.width)
        return sparse.csr_array(
            (weights, found.ravel(), starts), (len(found), self.rows)
        ), variances


def kriging(
    sites: Sites, sources: Codes, covariance: Covariance, neighbors: int | None, job: Job
) -> Kriging:
    """The predictor that goes with a fit's ``neighbors``."""
    if neighbors is None:
        return DenseKriging(sites, sources, covariance, job)
    return LocalKriging(sites, sources, covariance, neighbors, job)
