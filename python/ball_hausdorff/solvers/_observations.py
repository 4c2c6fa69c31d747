"""Observations as arrays, with the rows at one site pooled."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._base import Floats, Indices, cached_property
from ..covariance import Covariance, Parts, Sites, lifted
from ..geometry import Balls
from ._solver import KrigingSystem, SingularError


class Pooled(NamedTuple):
    """Observations under one covariance."""

    system: KrigingSystem
    #: For each row: the variance of its own noise, and its weight in its site's mean.
    variances: Floats
    weights: Floats


@dataclass(frozen=True, eq=False)
class Observations:
    """values = regressors·β + the covariance's terms + its noise + known errors."""

    #: Where each row lies.
    sites: Sites
    regressors: Floats
    #: T, where the columns of ``regressors @ T`` are orthonormal, apart from the penalised.
    basis: Floats
    values: Floats
    #: The variance of each row's known error.
    errors: Floats | None = None
    #: For each row, the number of its site in order of first appearance, if any share one.
    pools: Indices | None = None
    #: Rows [A, b] of a prior under which A·β − b is standard normal.
    prior: Floats | None = None
    #: What g of each row's mean adds to its weighted mean of η. The values are net of it.
    shifts: Floats | None = None
    #: The first columns of the basis have normal coefficients. This names the variance of each.
    penalised: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.values)

    @property
    def on_link_scale(self) -> Floats:
        """The values with their shifts."""
        return self.values if self.shifts is None else self.values + self.shifts

    @cached_property
    def columns(self) -> Floats:
        """The regressors in their basis."""
        return self.regressors @ self.basis

    @cached_property
    def firsts(self) -> Indices:
        """The first row at each site."""
        return np.arange(len(self)) if self.pools is None else firsts_of(self.pools)

    @cached_property
    def distinct(self) -> Sites:
        """Each site once."""
        return self.sites if self.pools is None else self.sites[self.firsts]

    @cached_property
    def _members(self) -> sparse.csr_array:
        return sparse.csr_array((np.ones(len(self)), (self.pools, np.arange(len(self)))))

    def totals(self, values: Floats) -> Floats:
        """The sum of the rows at each site."""
        return values if self.pools is None else np.asarray(self._members @ values)

    def at_rows(self, values: Floats) -> Floats:
        """Each site's value at its rows."""
        return values if self.pools is None else values[self.pools]

    def with_values(
        self, values: Floats, errors: Floats | None, shifts: Floats | None = None
    ) -> Observations:
        """Other observations at the same sites, by default with the same shifts."""
        other = replace(
            self, values=values, errors=errors, shifts=self.shifts if shifts is None else shifts
        )
        vars(other).update({k: v for k, v in vars(self).items() if k not in vars(other)})
        return other

    def pooled(self, covariance: Covariance, columns: Floats) -> Pooled:
        """Each site's mean of ``columns``, weighted by precision."""
        own, shared = covariance.noise()
        variances = own[self.sites.sources] + (0 if self.errors is None else self.errors)
        weights = np.ones(len(self))
        noise = variances
        if self.pools is not None:
            is_repeated = self.at_rows(self.totals(weights)) > 1
            if len(bad := np.flatnonzero(is_repeated & (variances == 0))):
                raise SingularError(int(self.pools[bad[0]]))
            np.divide(1, variances, out=weights, where=is_repeated)
            weights /= self.at_rows(self.totals(weights))
            noise = self.totals(weights**2 * variances)
            columns = self.totals(weights[:, None] * columns)
        system = KrigingSystem(covariance, noise + shared[self.distinct.sources], columns)
        return Pooled(system, variances, weights)


def pools_of(sites: Sites, cell: float = 0.0, crowd: int = 2) -> Indices | None:
    """Numbers the rows by site, or gives None if each has its own.

    Rows share a site if their source, time and geometry are the same. With a ``cell``, so do
    ``crowd`` or more whose balls fall in one square of that side.
    """
    keys = [sites.sources, *(() if sites.times is None else sites.times.T)]
    shapes = [*sites.balls.centers.T, sites.balls.radii]
    for parts in sites.sets.values():
        # Different shapes can have one ball, but hardly one spread too.
        shapes += [parts.means @ (parts.centers**2).sum(axis=1), parts.means @ parts.radii]
    pools = groups([*keys, *shapes])
    if cell:
        points = np.column_stack([lifted(sites.balls.centers, sites.space), sites.balls.radii])
        cells = groups([*keys, *np.floor((points - points.min(axis=0)) / cell).T])
        sizes = np.bincount(cells[firsts_of(pools)], minlength=len(cells))
        pools = groups([np.where(sizes[cells] >= crowd, cells, -1 - pools)])
    return None if pools.max(initial=-1) + 1 == len(sites) else pools


def geometries_of(sites: Sites, times: Floats | None = None) -> Indices:
    """Numbers the rows by source, geometry and any ``times``, whatever their parts' weights."""
    outlines = {key: replace(parts, weights=None) for key, parts in sites.sets.items()}
    pools = pools_of(replace(sites, times=times, sets=outlines))
    return np.arange(len(sites)) if pools is None else pools


def places_of(balls: Balls | Parts, *keys: NDArray[Any] | None) -> Indices:
    """Numbers the rows by their ball and by any further ``keys``, such as sources or times."""
    columns = [balls.centers, balls.radii, *(key for key in keys if key is not None)]
    return groups(list(np.column_stack(columns).T))


def firsts_of(numbers: Indices) -> Indices:
    """The first row that has each of the ``numbers``."""
    return np.unique(numbers, return_index=True)[1]


def groups(keys: Sequence[NDArray[Any]]) -> Indices:
    """Numbers the distinct combinations of ``keys`` in order of first appearance."""
    mixed = np.zeros(len(keys[0]), np.uint64)
    for key in keys:
        mixed = (mixed ^ (key + 0.0).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    # Sorting one hash settles the usual case, in which nothing repeats, far more quickly.
    if (np.diff(np.sort(mixed)) != 0).all():
        return np.arange(len(mixed))
    order = np.lexsort(keys)
    is_new = np.append(True, np.any([np.diff(key[order]) != 0 for key in keys], axis=0))
    numbers = np.empty(len(order), np.intp)
    numbers[order] = order[is_new].argsort().argsort()[np.cumsum(is_new) - 1]
    return numbers
