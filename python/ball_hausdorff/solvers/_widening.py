"""The factor by which the uncertainty of the covariance parameters widens a variance."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import special

from .._base import Floats, Job
from ..covariance import Parts, Sites, lifted, spread_area
from ._kriging import Kriging
from ._observations import Observations, groups
from ._uncertainty import ParameterUncertainty
from ._universal import Universal

#: The factor is a ratio of variances, which so many neighbours a tile give well enough.
_NEIGHBORS = 32
#: Targets from which a curve is drawn, and the variances at which it is.
_PROBES, _KNOTS = 384, 24
#: The radius, in spacings of the sites, up to which a target is like a point.
_SMALL = 0.2
#: With more places than this the factor is near 1. The spacing then counts as that of so many,
#: and a third of the probes will do.
_MANY = 400


class Widening:
    """A target is kriged under each of a few values of the parameters, which a map cannot afford.

    For points and small cells the result follows the kriging variance closely, as both follow the
    distance to the data. So those are read from a curve through probes that the sites alone fix.
    """

    def __init__(self, observations: Observations, uncertainty: ParameterUncertainty, job: Job):
        self.observations = observations
        self.uncertainty = uncertainty
        sites = observations.distinct
        covariance = uncertainty.draws[0].covariance
        kriging = Kriging(sites.merged(), covariance, _NEIGHBORS, job, is_rough=True)
        self._universal = Universal(kriging, observations, uncertainty.draws)
        self._curves: dict[tuple[int, bool], tuple[Floats, Floats]] = {}
        places = lifted(sites.balls.centers, sites.space)
        # The area that each distinct place has to itself.
        count = groups(list(places.T)).max() + 1
        area = spread_area(places) / min(count, _MANY)
        self._probe_count = _PROBES if count <= _MANY else _PROBES // 3
        self._radius = _SMALL * np.sqrt(area) or np.inf
        moments = np.unique([] if sites.times is None else sites.times[:, 0])
        self._step = np.diff(moments).mean() if len(moments) > 1 else np.inf

    def of(self, targets: Sites, regressors: Floats, variances: Floats, job: Job) -> Floats:
        """The factor for ``targets`` that have these ``variances`` at the estimates."""
        sizes = targets.balls.radii / self._radius
        if targets.times is not None:
            sizes = np.maximum(sizes, targets.times[:, 1] / self._step)
        # One ball cannot stand for a target that holds more sites than a tile has neighbours. Its
        # error is the sum of many small ones, and widens as a typical one of those does.
        wide = np.clip(
            targets.balls.radii / self._radius * _SMALL / np.sqrt(_NEIGHBORS / np.pi) - 1, 0, 1
        )
        factors = np.ones(len(targets))
        for source in range(targets.sources.min(), targets.sources.max() + 1):
            if (rows := (targets.sources == source) & ((sizes < 2) | (wide > 0))).any():
                key = source, targets.is_latent
                with self._universal.kriging.preparing():
                    if key not in self._curves:
                        self._curves[key] = self._curve(*key, job)
                knots, curve = self._curves[key]
                own = np.interp(variances[rows], knots, curve)
                factors[rows] = np.where(wide[rows] > 0, np.median(curve), own)
        # Larger targets pass to the direct way gradually, which leaves no step.
        shares = np.clip(sizes - 1, 0, 1) - wide
        if len(large := np.flatnonzero(shares > 0)):
            direct = self.direct(targets[large], regressors[large], job)[1]
            factors[large] += shares[large] * (direct - factors[large])
        return factors

    def direct(self, targets: Sites, regressors: Floats, job: Job) -> tuple[Floats, Floats]:
        """Each target's variance and factor, from kriging it under each value of the parameters."""
        moments = self._universal.moments(targets.merged(), regressors, job)
        means, variances = np.swapaxes(moments, 0, 1)
        return variances[0], self.uncertainty.inflation(means, variances)

    def _curve(self, source: int, is_latent: bool, job: Job) -> tuple[Floats, Floats]:
        """A kernel smoother of the probes' factors, against the logarithm of their variance."""
        probes, regressors = self._probes(source)
        variances, factors = self.direct(replace(probes, is_latent=is_latent), regressors, job)
        logs = np.log(np.maximum(variances, 1e-6 * variances.max() + np.finfo(float).tiny))
        knots, spacing = np.linspace(logs.min(), logs.max() + 0.01, _KNOTS, retstep=True)
        weights = special.softmax(-(((knots[:, None] - logs) / spacing) ** 2), axis=1)
        return np.exp(knots), weights @ factors

    def _probes(self, source: int) -> tuple[Sites, Floats]:
        """Points from beside a source's sites to beyond all the data, with their regressors.

        Each lies on the line from one of those sites through another site.
        """
        sites = self.observations.distinct
        count = self._probe_count
        times = np.empty((len(sites), 0)) if sites.times is None else sites.times[:, :1]
        places = np.column_stack([sites.balls.centers, times])
        # In order of place, they do not depend on the order of the rows.
        order = np.lexsort(np.vstack([sites.sources, sites.balls.radii, places.T]))
        rng = np.random.default_rng(0)
        starts = rng.choice(order[sites.sources[order] == source], count)
        shares = np.geomspace(0.02 / np.sqrt(len(sites)), 4, count)[:, None]
        steps = shares * (places[rng.choice(order, count)] - places[starts])
        dimension = sites.balls.centers.shape[1]
        # Most maps are for a time that was observed.
        steps[::2, dimension:] = 0
        centers, middles = np.hsplit(places[starts] + steps, [dimension])
        points = Parts(np.ascontiguousarray(centers), np.zeros(count))
        probes = Sites(
            sites.space,
            replace(points, radii=sites.balls.radii[starts]),
            sites.sources[starts],
            dict.fromkeys(sites.sets, points),
            None if sites.times is None else np.column_stack([middles, sites.times[starts, 1]]),
        )
        return probes, self.observations.regressors[self.observations.firsts[starts]]
