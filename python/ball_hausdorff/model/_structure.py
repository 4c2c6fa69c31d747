"""The covariance of a model: its terms, and which of their parameters are free."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._base import Floats, Job
from ..covariance import (
    VARIANCE,
    AveragedMatern,
    Covariance,
    Kernel,
    Parameter,
    Term,
    is_regional,
    is_surface,
    middle,
)
from ..solvers import Observations, Trend
from . import _priors
from ._family import ZERO, family_parameters
from ._model import Model, TrainingData
from ._noise import common_noise, repeat_correlations
from ._parameters import Parameters
from ._settings import Settings
from ._sources import Sources
from ._time_terms import time_terms

#: The name of the variance of a scarce source's intercept about that of the largest.
INTERCEPT_VARIANCE = "intercept_variance"
#: More sources than this share one range for their own fields.
_FEW_SOURCES = 4
#: Radii that agree to this fraction of the largest differ only by rounding or projection.
_EQUAL_RADII = 1e-3
#: The scale of the field of short range, as a share of a typical row's radius.
_SHORT_SCALE = 0.16


class Structure:
    """Builds the covariance of a model for its observations, in the data's own scales."""

    def __init__(
        self,
        model: Model,
        training: TrainingData,
        observations: Observations,
        job: Job,
        settings: Settings | None = None,
    ) -> None:
        self.model = model
        self.sites = observations.sites
        self.settings = settings = settings or model.settings
        residuals = Trend.of(observations).columns[:, -1]
        self.sources = Sources(model, settings, training.design.sources, observations, residuals)
        self.parameters = Parameters(model, settings, self.sites, self.sources, residuals, job)
        self.reference = self.sources.reference
        self.reach = self.parameters.reach

        kernels = model.kernel_in(self.sites.space, self.sites.balls.centers.shape[1]).summands
        terms = [
            self._shared_field(self._anchored(kernels[number]), number, suffix)
            for number, suffix in enumerate(suffixes(len(kernels)))
        ]
        terms += self._own_fields(terms[0])
        if settings.has_extra_terms:
            terms += time_terms(self.parameters, terms[0])
        has_free_noise = settings.has_extra_terms and model.nugget is None
        if has_free_noise:
            terms += common_noise(self.parameters)
        repeats: tuple[str | None, ...] = (None,) * len(self.sources)
        if model.family_class.dispersion_name is None:
            nuggets = self.parameters.by_source("nugget", model.nugget, _priors.NUGGET, "noise")
            if has_free_noise:
                repeats = repeat_correlations(self.parameters, observations, residuals)
        else:
            # A family's dispersion takes the nugget's place, and its name.
            nuggets = self.parameters.by_source(ZERO, 0.0, _priors.NUGGET, "noise")
        own = family_parameters(model, training)
        self.parameters.added |= own.parameters
        self._vary_dispersions(own.family.get("nugget", ()), residuals)
        self._add_effects(observations.penalised, training.design.own_intercepts)
        is_tabulated = settings.is_tabulated and model.nugget != 0
        covariance = Covariance(
            self.parameters.added, tuple(terms), nuggets, repeats, own.family, is_tabulated
        )
        self.covariance = _priors.at_points(covariance, self.sites, self.reference, job)
        if settings.has_short_range:
            self.covariance = self._with_short_range(observations, residuals)

    @property
    def may_turn(self) -> bool:
        """Whether the default's anisotropy can be estimated."""
        centers, space = self.sites.balls.centers, self.sites.space
        is_flat = is_surface(space, centers.shape[1]) and self.reach > 0
        return self.model.kernel is None and is_flat and is_regional(centers, space)

    def _anchored(self, kernel: Kernel) -> Kernel:
        """Fixes the kernel's north, since targets must be stretched in the same way as the data."""
        may_turn = self.model.kernel is None or "anisotropy" in kernel.parameters()
        if self.sites.space.angular and may_turn and kernel.stated_origin is None:
            return kernel.replace(origin=middle(self.sites.balls.centers))
        return kernel

    def _vary_dispersions(self, names: tuple[str, ...], residuals: Floats) -> None:
        """Lets a family's nuggets start at a share of the variance, as the covariance's do.

        Otherwise a field of very short range would take their part before they could move.
        """
        for name in dict.fromkeys(names):
            rows = np.equal(names, name)[self.sites.sources]
            if (nugget := self.parameters.added[name]).limits is not None and rows.any():
                variance = np.clip(np.mean(residuals[rows] ** 2), nugget.value, 1)
                self.parameters.added[name] = replace(nugget, value=float(variance))
                self.parameters.varied[name] = "noise"

    def _add_effects(self, variances: tuple[str, ...], has_own_intercepts: bool) -> None:
        """Adds the effects' ``variances``, and any for the intercept of a scarce source."""
        typical = self.sources.variances[self.reference]
        for name in dict.fromkeys(variances):
            self.parameters.add(name, _priors.EFFECT_VARIANCE, typical)
        least = self.sources.standing.min()
        if has_own_intercepts and self.settings.has_priors and least < 1:
            odds = max(least, 1e-3) / (1 - least)
            self.parameters.add(INTERCEPT_VARIANCE, _priors.EFFECT_VARIANCE, typical * odds)

    def _why_unknowable(self, parameter: str) -> str | None:
        """Any reason that these rows cannot show one of a kernel's parameters."""
        balls = self.sites.balls
        if self.reach == 0:
            return "all rows coincide"
        if parameter == "radius_weight" and np.ptp(balls.radii) <= _EQUAL_RADII * balls.radii.max():
            return "all radii are equal"
        if parameter in ("anisotropy", "angle") and not is_regional(
            balls.centers, self.sites.space
        ):
            return "no one north suits the whole globe"
        return None

    def _shared_field(self, kernel: Kernel, number: int, suffix: str) -> Term:
        """The field that the sources share under one summand of the kernel."""
        given = kernel.parameters()
        declarations = kernel.declarations()
        variance = given.pop("variance")
        for own, value in given.items():
            name = own + suffix
            if value is not None:
                self.parameters.hold(name, value)
            elif own == "scale":
                # Terms that start alike would stay alike.
                self.parameters.scale(name, kernel, 6.0**-number)
            elif reason := self._why_unknowable(own):
                self.parameters.hold(name, declarations[own].median, reason)
            elif own == "angle":
                # Without a free ratio, a search cannot turn by passing through isotropy.
                varied = None if given["anisotropy"] is None else "angle"
                self.parameters.add(name, declarations[own], np.degrees(1), varied)
            else:
                self.parameters.add(name, declarations[own])
        names = {own: own + suffix for own in given} | self.parameters.time_scale(
            "time_scale" + suffix
        )
        declaration = _priors.RATE_VARIANCE if self.model.family_class.is_rate else VARIANCE
        if self.settings.has_loadings and variance is None and "variance" in self.model.by_source:
            loadings = self.parameters.loadings(
                "variance" + suffix, "loading" + suffix, declaration, 1.0
            )
            return Term(kernel, names, loadings)
        variances = self.parameters.by_source("variance", variance, declaration, "signal", suffix)
        return Term(kernel, names, tuple((name,) for name in variances))

    def _own_fields(self, shared: Term) -> list[Term]:
        """A field for each source, which differs from the ``shared`` one only in its ranges."""
        n = len(self.sources)
        if n == 1 or "field" not in self.model.by_source:
            return []
        unshared = np.maximum(1 - self.parameters.correlations**2, 0.1)
        # Only as the sources stand apart can either have a field that the other lacks.
        typicals = self.sources.variances * max(self.sources.standing.min(), 0.01) ** 2
        variances = [
            self.parameters.add(
                f"own_variance[{label}]", _priors.MINOR_VARIANCE, typical, "signal", start
            )
            for label, typical, start in zip(self.sources.labels, typicals, unshared, strict=True)
        ]

        def names(suffix: str) -> dict[str, str]:
            scale = {"scale": self.parameters.scale("own_scale" + suffix, shared.kernel)}
            return {
                **shared.names,
                **scale,
                **self.parameters.time_scale("own_time_scale" + suffix),
            }

        if n > _FEW_SOURCES:
            loadings = tuple((name,) for name in variances)
            return [Term(shared.kernel, names(""), loadings, is_separate=True)]
        return [
            Term(
                shared.kernel,
                names(f"[{label}]"),
                tuple((name,) if name == own else None for name in variances),
            )
            for label, own in zip(self.sources.labels, variances, strict=True)
        ]

    def _with_short_range(self, observations: Observations, residuals: Floats) -> Covariance:
        """Adds the field of short range, whose prior is for its variance at a point already."""
        variance = Parameter(self.settings.short_range_variance or 0.0, note="fixed")
        if self.settings.short_range_variance is None:
            variance = _priors.SHORT_VARIANCE.parameter(
                _priors.semivariance(observations, residuals)
            )
        scale = _SHORT_SCALE * float(np.median(self.sites.balls.radii))
        parameters = {
            **self.covariance.parameters,
            "short_variance": variance,
            "short_scale": Parameter(scale, note="set by the zones"),
            "short_nu": Parameter(0.5, note="fixed"),
        }
        names = {"scale": "short_scale", "nu": "short_nu"}
        term = Term(AveragedMatern(), names, (("short_variance",),))
        return replace(self.covariance, parameters=parameters, terms=(*self.covariance.terms, term))


def suffixes(summands: int) -> list[str]:
    """The endings of the parameters' names, for each summand of a kernel."""
    return [""] if summands == 1 else [f"_{i + 1}" for i in range(summands)]
