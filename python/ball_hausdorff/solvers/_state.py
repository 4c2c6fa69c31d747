"""The terms of a covariance at a few places, as the state of a Kalman filter."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from .._base import Floats, Indices, Job
from ..covariance import Covariance, Parts, Sites, Term
from ..geometry import Euclidean
from ._observations import firsts_of, groups

#: A smaller share of a variance is rounding.
ROUNDING = 1e-12
#: The times whose correlations with the targets are held at once.
_TIMES = 256


class State:
    """The sum of the terms at the ``places`` is ``loadings`` times the state.

    Its entries are independent, with variance 1. Each belongs to one term, and forgets its past at
    that term's rate. The kernels take the form that suits the ``sides``.
    """

    def __init__(self, covariance: Covariance, places: Sites, sides: list[Sites], job: Job) -> None:
        self.terms = [_Term(covariance, term, places, sides, job) for term in covariance.terms]
        self.loadings = np.hstack([term.loadings for term in self.terms])
        self._sizes = [term.loadings.shape[1] for term in self.terms]
        self.rates = np.repeat([term.rate for term in self.terms], self._sizes)

    def variances(self, periods: Floats) -> Iterator[Floats]:
        """For each period, the variance of each entry's mean over it."""
        each = np.column_stack([term.variances(periods) for term in self.terms])
        return (own.repeat(self._sizes) for own in each)

    def in_space(self, targets: Sites) -> Floats:
        """Each entry's covariance with each target, were both at one instant."""
        return np.vstack([term.in_space(timeless(targets)) for term in self.terms])

    def with_mean(self, periods: Floats, target: Sites) -> Iterator[Floats]:
        """For each period, the state's covariance with its own mean over one target's period."""
        each = [term.in_time(periods, term.parts_of(target)[1][:1]) for term in self.terms]
        return (np.diag(np.repeat(own, self._sizes)) for own in zip(*each, strict=True))

    def with_targets(self, periods: Floats, targets: Sites) -> Iterator[Floats]:
        """For each period, the state's covariance with each target."""
        each = [term.with_targets(periods, targets) for term in self.terms]
        return map(np.vstack, zip(*each, strict=True))


class _Term:
    """One term's entries of the state. Its covariance is one in space times one in time."""

    def __init__(
        self, covariance: Covariance, term: Term, places: Sites, sides: list[Sites], job: Job
    ) -> None:
        self.places = places
        self.sides = sides
        self.job = job
        self.support = term.kernel.support
        self.rate = 1 / covariance.values(term).get("time_scale", np.inf)
        in_space = dict(term.names)
        in_time = {"time_scale": in_space.pop("time_scale")} if term.has_time else {}
        self._space = replace(covariance, terms=(replace(term, names=in_space),))
        self._time = replace(covariance, terms=(Term(term.kernel, in_time, ((),)),))
        values, vectors = np.linalg.eigh(self._space.matrix(places, places, job, sides))
        is_kept = values > ROUNDING * values.max()
        self.loadings = vectors[:, is_kept] * np.sqrt(values[is_kept])
        self._inverse = (self.loadings / values[is_kept]).T

    def parts_of(self, targets: Sites) -> tuple[Parts, Floats]:
        parts = targets.timed_parts(self.support)
        assert parts.times is not None
        return parts, parts.times

    def variances(self, periods: Floats) -> Floats:
        return self._time.variances(_at_one_place(periods), self.job)

    def in_space(self, targets: Sites) -> Floats:
        covariances = self._space.matrix(self.places, targets, self.job, self.sides)
        return np.asarray(self._inverse @ covariances)

    def in_time(self, periods: Floats, others: Floats) -> Iterator[Floats]:
        for start in range(0, len(periods), _TIMES):
            some = _at_one_place(periods[start : start + _TIMES])
            yield from self._time.matrix(some, _at_one_place(others), self.job)

    def with_targets(self, periods: Floats, targets: Sites) -> Iterator[Floats]:
        """Each ball of a target may have its own weights over time, as it does under a link."""
        parts, wanted = self.parts_of(targets)
        numbers = groups([parts.owners, *parts.centers.T, parts.radii])
        firsts = firsts_of(numbers)
        owners = parts.owners[firsts]
        balls = Sites(targets.space, parts.balls(firsts), targets.sources[owners])
        in_space = self.in_space(replace(balls, is_latent=targets.is_latent))
        distinct, times = distinct_periods(wanted)
        weights = sparse.csr_array((parts.shares, (numbers, times)))
        starts = firsts_of(owners)
        for in_time in self.in_time(periods, distinct):
            each = in_space * (weights @ in_time)
            yield each if len(starts) == len(owners) else np.add.reduceat(each, starts, axis=1)


def distinct_periods(times: Floats) -> tuple[Floats, Indices]:
    """The distinct periods in order, and the number of each row's."""
    periods, numbers = np.unique(times[:, 0] + 1j * times[:, 1], return_inverse=True)
    return np.column_stack([periods.real, periods.imag]), numbers


def timeless(sites: Sites) -> Sites:
    """The same shapes without their times."""
    sets = {key: replace(parts, times=None) for key, parts in sites.sets.items()}
    return replace(sites, sets=sets, times=None)


def _at_one_place(periods: Floats) -> Sites:
    points = Parts(np.zeros((len(periods), 2)), np.zeros(len(periods)))
    return Sites(Euclidean(), points, np.zeros(len(periods), np.int32), times=periods)
