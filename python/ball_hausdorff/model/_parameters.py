"""The parameters of a model as they are added, with their priors and their starting values."""

from __future__ import annotations

from dataclasses import replace
from itertools import product

import numpy as np

from .._base import Floats, Job
from ..covariance import SCALE, Covariance, Declaration, Kernel, Parameter, Sites
from . import _priors
from ._model import Model
from ._settings import Settings
from ._sources import Sources

#: Starting scales, as multiples of that whose practical range is the mean distance.
_START_SCALES = (1 / 5, 1, 1 / 25)
#: Starting shares of the variance that are noise. The likelihood is flat far from its peak.
_START_NOISE = (0.03, 0.2, 0.75)

#: For each source, the parameters whose product is its loading on a term.
Loadings = tuple[tuple[str, ...], ...]


class Parameters:
    """Adds named parameters, in the scales of the ``sites`` and of their ``sources``."""

    def __init__(
        self,
        model: Model,
        settings: Settings,
        sites: Sites,
        sources: Sources,
        residuals: Floats,
        job: Job,
    ) -> None:
        self.model = model
        self.settings = settings
        self.sites = sites
        self.sources = sources
        self.added: dict[str, Parameter] = {}
        #: The parameters that differ between starts, each with the factor that it follows.
        self.varied: dict[str, str] = {}
        #: The mean distance between rows.
        self.reach = _priors.typical_distance(sites)
        self.has_several_times = sites.times is not None and bool(np.ptp(sites.times, axis=0).any())
        #: A short and a typical length of time.
        self.step = self.typical_time = 1.0
        if sites.times is not None:
            self.step, self.typical_time = _priors.typical_times(sites.times)
        #: Each source's rough correlation with the reference.
        self.correlations = np.ones(len(sources))
        if settings.has_loadings and len(sources) > 1:
            self.correlations = sources.correlations(sites, residuals, self.reach, job)

    def add(
        self,
        name: str,
        declaration: Declaration,
        typical: float = 1.0,
        varied: str | None = None,
        start: float | None = None,
    ) -> str:
        """Adds a free parameter, which follows the factor ``varied`` among the starts."""
        has_prior = self.settings.has_priors
        self.added[name] = declaration.parameter(typical, start=start, has_prior=has_prior)
        if varied is not None:
            self.varied[name] = varied
        return name

    def hold(self, name: str, value: float, reason: str | None = None) -> str:
        """Adds a fixed parameter. Without a ``reason``, the user fixed it."""
        self.added[name] = Parameter(value, note=f"held fixed: {reason}" if reason else "fixed")
        return name

    def scale(self, name: str, kernel: Kernel, start: float = 1) -> str:
        """Adds a scale. Under its typical value, the practical range is the mean distance."""
        if kernel.parameters().get("nu", 1) is None:
            kernel = kernel.replace(nu=kernel.declarations()["nu"].median)
        typical = kernel.with_practical_range(self.reach or 1.0).required("scale")
        if self.reach == 0:
            return self.hold(name, typical, "all rows coincide")
        return self.add(name, kernel.declarations()["scale"], typical, "scale", start)

    def time_scale(self, name: str) -> dict[str, str]:
        """Adds a time scale if the rows have times, and gives it as an entry of ``Term.names``."""
        if self.sites.times is None:
            return {}
        if self.has_several_times:
            return {"time_scale": self.add(name, SCALE, self.typical_time, "time")}
        return {"time_scale": self.hold(name, self.typical_time, "all rows have one time")}

    def by_source(
        self, kind: str, fixed: float | None, declared: Declaration, varied: str, suffix: str = ""
    ) -> tuple[str, ...]:
        """Adds a variance or a nugget for each source, or one that they share."""
        name = kind + suffix
        n = len(self.sources)
        if fixed is not None:
            return (self.hold(name, fixed),) * n
        if kind not in self.model.by_source or n == 1:
            pooled = self.sources.variances @ self.sources.counts / self.sources.counts.sum()
            return (self.add(name, declared, pooled, varied),) * n
        names = tuple(f"{name}[{label}]" for label in self.sources.labels)
        units = self.sources.noise_units if kind == "nugget" else self.sources.variances
        for own, typical, standing in zip(names, units, self.sources.standing, strict=True):
            self.add(own, declared, typical, varied)
            if standing < 1 and not self.settings.has_priors:
                # The likelihood of a few rows has no peak, so they keep a prior that soon fades.
                prior = typical * declared.median, max(standing / (1 - standing), 0.1)
                self.added[own] = replace(self.added[own], prior=prior)
        return names

    def loadings(
        self, variance: str, loading: str, declaration: Declaration, start: float = 0.2
    ) -> Loadings:
        """Adds a term's variance in the reference source, and each source's multiple of it."""
        typical = self.sources.variances[self.sources.reference]
        if len(self.sources) == 1:
            return ((self.add(variance, declaration, typical, "signal", start),),)
        variance += f"[{self.sources.labels[self.sources.reference]}]"
        self.add(variance, declaration, typical, "signal", start)
        names = [f"{loading}[{label}]" for label in self.sources.labels]
        for source, name in enumerate(names):
            if source == self.sources.reference:
                self.added[name] = Parameter(1.0, transform="linear", note="the reference")
            else:
                ratio = float(np.sqrt(self.sources.variances[source] / typical))
                # A scarce source is drawn towards the reference, whose loading is 1.
                standing = self.sources.standing[source]
                shrunk = replace(
                    _priors.LOADING,
                    median=1 - standing,
                    sd=(_priors.LOADING.sd or 0) * max(standing, 0.01),
                )
                start = 1 + standing * (self.correlations[source] - 1)
                self.add(name, shrunk, ratio, start=start)
        return tuple((variance, name) for name in names)

    def starts(self, covariance: Covariance) -> list[list[Covariance]]:
        """Starting values: a row for each scale, and a column for each choice of the rest."""
        varied = set(self.varied.values())
        scales = _START_SCALES if "scale" in varied else [1.0]
        angles = [0, 1, 2, 3] if "angle" in varied else [0]
        paces = [1.0]
        if "time" in varied:
            paces.append(self.step / self.typical_time)

        def row(scale: float) -> list[Covariance]:
            distinct = {}
            for share, pace, angle in product(_START_NOISE, paces, angles):
                factors = {"scale": scale, "time": pace, "angle": angle}
                factors |= {"signal": 1 - share, "noise": share}
                values = {n: factors[kind] * covariance[n] for n, kind in self.varied.items()}
                distinct[tuple(values.values())] = covariance.with_values(values)
            return list(distinct.values())

        return [row(scale) for scale in scales]
