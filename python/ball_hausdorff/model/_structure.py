"""The terms and parameters of a model: which are free, and where a search for them starts."""

from __future__ import annotations

from dataclasses import replace
from itertools import product

import numpy as np

from .._base import Codes, Floats, Job
from ..covariance import (
    ANGLE,
    ANISOTROPY,
    SCALE,
    VARIANCE,
    AveragedMatern,
    Coincident,
    Covariance,
    Declaration,
    Kernel,
    Microscale,
    Parameter,
    Term,
    is_regional,
    is_surface,
    middle,
)
from ..solvers import Metric, Neighborhoods, Observations, Trend, firsts_of, places_of
from . import _priors
from ._family import ZERO, family_parameters
from ._model import Model, TrainingData
from ._settings import Settings

#: The name of the variance of a scarce source's intercept about that of the largest.
INTERCEPT_VARIANCE = "intercept_variance"
#: More sources than this share one range for their own fields.
_FEW_SOURCES = 4
#: Radii that agree to this fraction of the largest differ only by rounding or projection.
_EQUAL_RADII = 1e-3
#: Starting scales, as multiples of that whose practical range is the mean distance.
_START_SCALES = (1 / 5, 1, 1 / 25)
#: Starting shares of the variance that are noise. The likelihood is flat far from its peak.
_START_NOISE = (0.03, 0.2, 0.75)
#: The scale of the field of short range, as a share of a typical row's radius.
_SHORT_SCALE = 0.16
#: A greater anisotropy opens gaps between a row's parts, where a curved link could hide any mass.
_MOST_CURVED_ANISOTROPY = 4.0
_DIRECTION = ("anisotropy", "angle")

#: For each source, the parameters whose product is its loading on a term.
Loadings = tuple[tuple[str, ...], ...]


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
        self.labels = labels = training.design.sources
        self.sites = observations.sites
        self.settings = settings or model.settings
        #: The nugget, if it is held. A family's dispersion takes its place.
        self.nugget = model.nugget if model.family_class.dispersion_name is None else 0.0
        self.parameters: dict[str, Parameter] = {}
        #: The parameters that differ between starts, each with the factor that it follows.
        self._varied: dict[str, str] = {}
        self.counts = np.bincount(self.sites.sources, minlength=len(labels))
        #: The source with the most rows.
        self.reference = int(self.counts.argmax())
        #: The mean distance between rows.
        self.reach = _priors.typical_distance(self.sites)
        residuals = Trend.of(observations).columns[:, -1]
        #: For each source, how far it stands apart from the reference, from 0 to 1.
        self.standing = self._standing(observations.distinct.sources)
        variances = self._source_variances(observations, residuals)
        self.variances = variances * (variances[self.reference] / variances) ** (1 - self.standing)
        #: The unit of each nugget. A scarce source that varies widely may be that much noisier.
        self.noise_units = np.maximum(variances, self.variances)
        self.correlations = self._source_correlations(residuals, job)

        kernels = model.kernel_in(self.sites.space, self.sites.balls.centers.shape[1]).summands
        terms = [
            self._shared_field(self._anchored(kernels[number]), number, suffix)
            for number, suffix in enumerate(suffixes(len(kernels)))
        ]
        terms += self._own_fields(terms[0])
        if self.settings.has_extra_terms:
            terms += [*self._time_invariant_field(terms[0]), *self._common_noise(model)]
            terms += [*self._space_invariant_field(terms[0]), *self._station_offsets()]
        # A family's dispersion takes the name, where it takes the place.
        nugget = "nugget" if model.family_class.dispersion_name is None else ZERO
        nuggets = self._by_source(nugget, self.nugget, _priors.NUGGET, "noise")
        repeats = self._repeats(observations, residuals)
        own = family_parameters(model, training)
        self.parameters |= own.parameters
        self._vary_dispersions(own.family.get("nugget", ()), residuals)
        typical = self.variances[self.reference]
        for name in dict.fromkeys(observations.penalised):
            self._add(name, _priors.EFFECT_VARIANCE, typical)
        if (
            training.design.own_intercepts
            and self.settings.has_priors
            and (least := self.standing.min()) < 1
        ):
            self._add(
                INTERCEPT_VARIANCE,
                _priors.EFFECT_VARIANCE,
                typical * max(least, 1e-3) / (1 - least),
            )
        covariance = Covariance(self.parameters, tuple(terms), nuggets, repeats, own.family)
        self.covariance = _priors.at_points(covariance, self.sites, self.reference, job)
        if self.settings.has_short_range:
            self.covariance = self._with_short_range(observations, residuals)

    def starts(self) -> list[list[Covariance]]:
        """Starting values: a row for each scale, and a column for each choice of the rest."""
        varied = set(self._varied.values())
        scales = _START_SCALES if "scale" in varied else [1.0]
        angles = [0, 1, 2, 3] if "angle" in varied else [0]
        paces = [1.0]
        if "time" in varied:
            step, typical = self._times
            paces.append(step / typical)

        def row(scale: float) -> list[Covariance]:
            distinct = {}
            for share, pace, angle in product(_START_NOISE, paces, angles):
                factors = {"scale": scale, "time": pace, "angle": angle}
                factors |= {"signal": 1 - share, "noise": share}
                values = {n: factors[kind] * self.covariance[n] for n, kind in self._varied.items()}
                distinct[tuple(values.values())] = self.covariance.with_values(values)
            return list(distinct.values())

        return [row(scale) for scale in scales]

    @property
    def may_turn(self) -> bool:
        """Whether the default's anisotropy can be estimated."""
        centers, space = self.sites.balls.centers, self.sites.space
        is_flat = is_surface(space, centers.shape[1]) and self.reach > 0
        return self.model.kernel is None and is_flat and is_regional(centers, space)

    def directed(self, covariance: Covariance, has_curved_means: bool) -> Covariance:
        """Gives each field a free direction of its own, which starts at isotropy.

        ``has_curved_means`` says whether a curved link is averaged over the parts of areas.
        """
        ratio = ANISOTROPY.parameter(start=1.0)
        if has_curved_means:
            ratio = replace(ratio, limits=(1.0, _MOST_CURVED_ANISOTROPY))
        parameters = dict(covariance.parameters)
        terms = []
        for term in covariance.terms:
            names = dict(term.names)
            if term.is_spatial:
                # Each is named as the field's scale is, such as own_angle[area].
                names |= {own: names["scale"].replace("scale", own, 1) for own in _DIRECTION}
                parameters[names["anisotropy"]] = ratio
                parameters[names["angle"]] = ANGLE.parameter(np.degrees(1))
            terms.append(replace(term, names=names))
        directed = replace(covariance, parameters=parameters, terms=tuple(terms))
        # This moves each ratio just off 1, where its angle would have no derivative.
        return directed.at(directed.unconstrained)

    @property
    def _times(self) -> tuple[float, float]:
        """A short and a typical length of time."""
        assert self.sites.times is not None
        return _priors.typical_times(self.sites.times)

    @property
    def _has_several_times(self) -> bool:
        return self.sites.times is not None and bool(np.ptp(self.sites.times, axis=0).any())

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
            if (nugget := self.parameters[name]).limits is not None and rows.any():
                variance = np.clip(np.mean(residuals[rows] ** 2), nugget.value, 1)
                self.parameters[name] = replace(nugget, value=float(variance))
                self._varied[name] = "noise"

    def _standing(self, site_sources: Codes) -> Floats:
        """How far each source stands apart from the reference, given each distinct site's source.

        One that the user names stands wholly apart, if it has priors to make up for few rows.
        """
        standing = np.ones(len(self.labels))
        if len(self.labels) > 1 and (self.model.source is None or not self.settings.has_priors):
            standing = _priors.standing(np.bincount(site_sources, minlength=len(standing)))
            standing[self.reference] = 1
        return standing

    def _source_variances(self, observations: Observations, residuals: Floats) -> Floats:
        """The variance of each source about the trend."""
        if self.model.family_class.is_rate:
            is_dispersed = self.model.nugget is None
            variance = _priors.rate_variance(observations, residuals, is_dispersed)
            return np.full(len(self.labels), variance)
        return _priors.source_variances(
            observations, residuals, self.counts, self.model.nugget or 0, self.settings.has_priors
        )

    def _source_correlations(self, residuals: Floats, job: Job) -> Floats:
        """Each source's correlation with the nearest rows of the reference, kept away from 0."""
        correlations = np.ones(len(self.labels))
        if not self.settings.has_loadings or len(self.labels) == 1:
            return correlations
        sources = self.sites.sources
        references = np.flatnonzero(sources == self.reference)
        speed = 0 if self.sites.times is None else self.reach / self._times[0]
        near = Neighborhoods(self.sites[references], Metric(speed=speed), job)
        for source in np.setdiff1d(np.flatnonzero(self.counts), self.reference):
            rows = np.flatnonzero(sources == source)[:: self.counts[source] // 2000 + 1]
            nearest = references[near.of(self.sites[rows], 1, job)[:, 0]]
            a, b = (residuals[own] - residuals[own].mean() for own in (rows, nearest))
            r = a @ b / (np.linalg.norm(a) * np.linalg.norm(b) or 1)
            correlations[source] = np.copysign(np.clip(abs(r), 0.3, 0.95), r)
        return correlations

    def _add(
        self,
        name: str,
        declaration: Declaration,
        typical: float = 1.0,
        varied: str | None = None,
        start: float | None = None,
    ) -> str:
        """Adds a free parameter, which follows the factor ``varied`` among the starts."""
        has_prior = self.settings.has_priors
        self.parameters[name] = declaration.parameter(typical, start=start, has_prior=has_prior)
        if varied is not None:
            self._varied[name] = varied
        return name

    def _hold(self, name: str, value: float, reason: str | None = None) -> str:
        """Adds a fixed parameter. Without a ``reason``, the user fixed it."""
        self.parameters[name] = Parameter(
            value, note=f"held fixed: {reason}" if reason else "fixed"
        )
        return name

    def _scale(self, name: str, kernel: Kernel, start: float = 1) -> str:
        """Adds a scale. Under its typical value, the practical range is the mean distance."""
        if kernel.parameters().get("nu", 1) is None:
            kernel = kernel.replace(nu=kernel.declarations()["nu"].median)
        typical = kernel.with_practical_range(self.reach or 1.0).required("scale")
        if self.reach == 0:
            return self._hold(name, typical, "all rows coincide")
        return self._add(name, kernel.declarations()["scale"], typical, "scale", start)

    def _time_scale(self, name: str) -> dict[str, str]:
        """Adds a time scale if the rows have times, and gives it as an entry of ``Term.names``."""
        if self.sites.times is None:
            return {}
        if self._has_several_times:
            return {"time_scale": self._add(name, SCALE, self._times[1], "time")}
        return {"time_scale": self._hold(name, self._times[1], "all rows have one time")}

    def _why_unknowable(self, parameter: str) -> str | None:
        """Any reason that these rows cannot show one of a kernel's parameters."""
        balls = self.sites.balls
        if self.reach == 0:
            return "all rows coincide"
        if parameter == "radius_weight" and np.ptp(balls.radii) <= _EQUAL_RADII * balls.radii.max():
            return "all radii are equal"
        if parameter in _DIRECTION and not is_regional(balls.centers, self.sites.space):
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
                self._hold(name, value)
            elif own == "scale":
                # Terms that start alike would stay alike.
                self._scale(name, kernel, 6.0**-number)
            elif reason := self._why_unknowable(own):
                self._hold(name, declarations[own].median, reason)
            elif own == "angle":
                # Without a free ratio, a search cannot turn by passing through isotropy.
                varied = None if given["anisotropy"] is None else "angle"
                self._add(name, declarations[own], np.degrees(1), varied)
            else:
                self._add(name, declarations[own])
        names = {own: own + suffix for own in given} | self._time_scale("time_scale" + suffix)
        declaration = _priors.RATE_VARIANCE if self.model.family_class.is_rate else VARIANCE
        if self.settings.has_loadings and variance is None and "variance" in self.model.by_source:
            loadings = self._loadings("variance" + suffix, "loading" + suffix, declaration, 1.0)
            return Term(kernel, names, loadings)
        variances = self._by_source("variance", variance, declaration, "signal", suffix)
        return Term(kernel, names, tuple((name,) for name in variances))

    def _by_source(
        self, kind: str, fixed: float | None, declared: Declaration, varied: str, suffix: str = ""
    ) -> tuple[str, ...]:
        """Adds a variance or a nugget for each source, or one that they share."""
        name = kind + suffix
        n = len(self.labels)
        if fixed is not None:
            return (self._hold(name, fixed),) * n
        if kind not in self.model.by_source or n == 1:
            pooled = self.variances @ self.counts / self.counts.sum()
            return (self._add(name, declared, pooled, varied),) * n
        names = tuple(f"{name}[{label}]" for label in self.labels)
        units = self.noise_units if kind == "nugget" else self.variances
        for own, typical, standing in zip(names, units, self.standing, strict=True):
            self._add(own, declared, typical, varied)
            if standing < 1 and not self.settings.has_priors:
                # The likelihood of a few rows has no peak, so they keep a prior that soon fades.
                prior = typical * declared.median, max(standing / (1 - standing), 0.1)
                self.parameters[own] = replace(self.parameters[own], prior=prior)
        return names

    def _loadings(
        self, variance: str, loading: str, declaration: Declaration, start: float = 0.2
    ) -> Loadings:
        """Adds a term's variance in the reference source, and each source's multiple of it."""
        typical = self.variances[self.reference]
        if len(self.labels) == 1:
            return ((self._add(variance, declaration, typical, "signal", start),),)
        variance += f"[{self.labels[self.reference]}]"
        self._add(variance, declaration, typical, "signal", start)
        names = [f"{loading}[{label}]" for label in self.labels]
        for source, name in enumerate(names):
            if source == self.reference:
                self.parameters[name] = Parameter(1.0, transform="linear", note="the reference")
            else:
                ratio = float(np.sqrt(self.variances[source] / typical))
                # A scarce source is drawn towards the reference, whose loading is 1.
                standing = self.standing[source]
                shrunk = replace(
                    _priors.LOADING,
                    median=1 - standing,
                    sd=(_priors.LOADING.sd or 0) * max(standing, 0.01),
                )
                start = 1 + standing * (self.correlations[source] - 1)
                self._add(name, shrunk, ratio, start=start)
        return tuple((variance, name) for name in names)

    def _own_fields(self, shared: Term) -> list[Term]:
        """A field for each source, which differs from the ``shared`` one only in its ranges."""
        n = len(self.labels)
        if n == 1 or "field" not in self.model.by_source:
            return []
        unshared = np.maximum(1 - self.correlations**2, 0.1)
        # Only as the sources stand apart can either have a field that the other lacks.
        typicals = self.variances * max(self.standing.min(), 0.01) ** 2
        variances = [
            self._add(f"own_variance[{label}]", _priors.MINOR_VARIANCE, typical, "signal", start)
            for label, typical, start in zip(self.labels, typicals, unshared, strict=True)
        ]

        def names(suffix: str) -> dict[str, str]:
            scale = {"scale": self._scale("own_scale" + suffix, shared.kernel)}
            return {**shared.names, **scale, **self._time_scale("own_time_scale" + suffix)}

        if n > _FEW_SOURCES:
            loadings = tuple((name,) for name in variances)
            return [Term(shared.kernel, names(""), loadings, is_separate=True)]
        return [
            Term(
                shared.kernel,
                names(f"[{label}]"),
                tuple((name,) if name == own else None for name in variances),
            )
            for label, own in zip(self.labels, variances, strict=True)
        ]

    def _time_invariant_field(self, shared: Term) -> list[Term]:
        """The field that each place keeps at all times."""
        if not self._has_several_times:
            return []
        names = {own: name for own, name in shared.names.items() if own != "time_scale"}
        names["scale"] = self._scale("lasting_scale", shared.kernel, 0.25)
        loadings = self._loadings("lasting_variance", "lasting_loading", _priors.MINOR_VARIANCE)
        return [Term(shared.kernel, names, loadings)]

    def _station_offsets(self) -> list[Term]:
        """What each point keeps at all times, and shares with no other however near."""
        sites = self.sites
        if not self._has_several_times:
            return []
        places = places_of(sites.balls, sites.sources)
        assert sites.times is not None
        is_later = sites.times[:, 0] != sites.times[firsts_of(places)[places], 0]
        is_repeat = is_later & (sites.balls.radii == 0)
        loadings: list[tuple[str, ...] | None] = [None] * len(self.labels)
        for source in np.unique(sites.sources[is_repeat]).tolist():
            stations = len(np.unique(places[is_repeat & (sites.sources == source)]))
            typical = self.variances[source] * float(_priors.standing(stations)) ** 2
            name = "lasting_nugget" + f"[{self.labels[source]}]" * (len(loadings) > 1)
            loadings[source] = (self._add(name, _priors.NUGGET, typical, "signal", 0.05),)
        if not any(loadings):
            return []
        return [Term(Microscale(), {}, tuple(loadings), is_separate=len(loadings) > 1)]

    def _space_invariant_field(self, shared: Term) -> list[Term]:
        """What all places share at one time, such as a good year or an epidemic's wave."""
        # Among several sources it would take over the shared field's role of linking them.
        if not self._has_several_times or self.reach == 0 or len(self.labels) > 1:
            return []
        # A few years cannot show this scale, and then count as nearly independent.
        names = {"time_scale": self._add("temporal_scale", SCALE, self._times[0])}
        loadings = self._loadings("temporal_variance", "temporal_loading", _priors.MINOR_VARIANCE)
        return [Term(shared.kernel, names, loadings)]

    def _common_noise(self, model: Model) -> list[Term]:
        """The noise that readings share where they are on one geometry at one time."""
        sites = self.sites
        # A dispersion is independent between rows, so here one source's repeats count too.
        is_dispersed = model.family_class.dispersion_name is not None and model.nugget is None
        if not is_dispersed and (len(self.labels) == 1 or self.nugget is not None):
            return []
        places = places_of(sites.balls, sites.times)
        readers = np.arange(len(sites)) if is_dispersed else sites.sources
        if not (repeated := len(np.unique(places[readers != readers[firsts_of(places)][places]]))):
            return []
        names = {}
        if sites.times is not None:
            # So short a time scale leaves different times independent.
            names["time_scale"] = self._hold("noise_time_scale", 1e-12 * self._times[0])
        share = float(_priors.standing(repeated)) ** 2
        declaration = replace(_priors.NUGGET, median=share * _priors.NUGGET.median)
        loadings = self._loadings("common_noise", "noise_loading", declaration, 0.2 * share)
        return [Term(Coincident(), names, loadings)]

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

    def _repeats(self, observations: Observations, residuals: Floats) -> tuple[str | None, ...]:
        """Lets repeated observations agree far better than their noise implies, as copies do."""
        names: list[str | None] = [None] * len(self.labels)
        is_free = self.settings.has_extra_terms and self.nugget is None
        if observations.pools is None or not is_free:
            return tuple(names)
        repeats = self.counts - np.bincount(observations.distinct.sources, minlength=len(names))
        means = observations.totals(residuals) / observations.totals(np.ones(len(residuals)))
        within = np.bincount(self.sites.sources, (residuals - observations.at_rows(means)) ** 2)
        for source in np.flatnonzero(repeats).tolist():
            suffix = f"[{self.labels[source]}]" if len(names) > 1 else ""
            typical = self.variances[source]
            # From far above, a search would shrink the whole nugget instead.
            start = max(4 * within[source] / repeats[source] / typical, _priors.REPEAT.limits[0])
            names[source] = self._add(
                "repeat_correlation" + suffix, _priors.REPEAT, typical, start=start
            )
        return tuple(names)


def suffixes(summands: int) -> list[str]:
    """The endings of the parameters' names, for each summand of a kernel."""
    return [""] if summands == 1 else [f"_{i + 1}" for i in range(summands)]
