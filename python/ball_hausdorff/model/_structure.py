"""The terms and parameters of a model: which are free, where they start, and their priors."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from scipy import special

from .._base import Floats, Job
from ..covariance import (
    Coincident,
    Covariance,
    Kernel,
    Parameter,
    Sites,
    Term,
    is_regional,
    is_surface,
    middle,
)
from ..geometry import Balls, pairwise
from ..solvers import Metric, Neighborhoods, Observations, Trend, groups
from ._model import Model

#: A source with fewer rows cannot show its own variance or nugget without a prior.
FEW_ROWS = 8
#: More sources than this share one range for their own fields.
_FEW_SOURCES = 4
#: Radii that agree to this fraction of the largest differ only by rounding or projection.
_EQUAL_RADII = 1e-3
#: Starting scales, as multiples of that whose practical range is the mean distance, and
#: starting shares of the variance that are noise. The likelihood is flat far from its peak.
_SCALES, _NOISE = (1, 1 / 5, 1 / 25), (0.03, 0.2, 0.75)
#: For each kind: the limits as multiples of the typical value, which are where it stops
#: mattering, then its prior's middle as such a multiple, and the sd of its logarithm.
_KINDS = {
    "scale": (1e-8, 1e6, 1.0, 1.5),
    "radius_weight": (1e-6, 1e6, 1.0, 1.5),
    "variance": (1e-8, 1e8, 1.0, 1.5),
    "minor": (1e-8, 1e8, 0.15, 2.0),
    "nugget": (2e-8, 2e3, 0.1, 2.5),
    "repeat": (1e-8, 1e8, 1.0, 3.0),
}
#: The sd of a loading's prior, where 1 gives both sources their own spread.
_LOADING_SD = 1.5
#: The confidence in the limit on a source's variance that sets the scale of its priors.
_HIGH_SIDE = 0.9
#: Rows with one centre show no typical scale, and could seem to average away nearly all.
_LEAST_KEPT = 0.1
#: The typical variance of a log rate. Counts show it only roughly, so its prior is wider.
_OF_RATES, _OF_RATES_SD = 0.3, 2.0


class Structure:
    """Builds the covariance of a model for its readings, in the data's own scales."""

    def __init__(
        self,
        model: Model,
        labels: Sequence[Hashable],
        observations: Observations,
        job: Job,
        is_plain: bool | None = None,
    ) -> None:
        self.model, self.labels, self.sites = model, labels, observations.sites
        self.is_plain = model.is_plain if is_plain is None else is_plain
        self.parameters: dict[str, Parameter] = {}
        #: The parameters that the starts vary, each with its kind and typical value.
        self._varied: dict[str, tuple[str, float]] = {}
        self.counts = np.bincount(self.sites.sources, minlength=len(labels))
        self.reference = int(self.counts.argmax())
        self.reach = typical_distance(self.sites)
        residuals = Trend.of(observations).columns[:, -1]
        self.spreads = self._spreads(observations, residuals)
        self.agreements = self._agreements(residuals, job)
        kernel = model.kernel_in(self.sites.space, self.sites.balls.centers.shape[1])
        kernels = [self._anchored(k) for k in kernel.summands]
        terms = [
            self._shared(k, f"_{i + 1}" * (len(kernels) > 1), i) for i, k in enumerate(kernels)
        ]
        if not self.is_plain:
            terms += [*self._own(terms[0]), *self._lasting(terms[0]), *self._common_noise()]
        noise = (
            self._by_source("nugget", "nugget", model.nugget),
            self._repeats(observations, residuals),
        )
        self.covariance = Covariance(self.parameters, tuple(terms), *noise)
        if not self.is_plain:
            self.covariance = self._at_points(self.covariance, job)

    def starts(self) -> list[list[Covariance]]:
        """A group for each scale, with each share of noise and each time scale."""
        kinds = {kind for kind, _ in self._varied.values()}
        paces = [1.0, *([self._steps()[0] / self._steps()[1]] if "time" in kinds else [])]

        angles = [0.0, 45.0, 90.0, 135.0] if "angle" in kinds else [0.0]

        def group(scales: Sequence[float], shares: Sequence[float]) -> list[Covariance]:
            found = {}
            for scale, share, pace, angle in product(scales, shares, paces, angles):
                factors = {"scale": scale, "time": pace, "angle": angle}
                factors |= {"signal": 1 - share, "noise": share}
                values = {name: factors[kind] * v for name, (kind, v) in self._varied.items()}
                found[tuple(values.values())] = self.covariance.with_values(values)
            return list(found.values())

        scales = _SCALES if "scale" in kinds else _SCALES[:1]
        if self.is_plain:
            return [group(scales, _NOISE[1:2]), *(group([s], _NOISE[2:]) for s in scales)]
        return [group([scale], _NOISE) for scale in scales]

    @property
    def may_turn(self) -> bool:
        """Whether the default's anisotropy can be estimated."""
        centers, space = self.sites.balls.centers, self.sites.space
        is_flat = is_surface(space, centers.shape[1]) and self.reach > 0
        return self.model.kernel is None and is_flat and is_regional(centers, space)

    def directed(self, covariance: Covariance) -> Covariance:
        """With one anisotropy for all of its fields."""
        names = {"anisotropy": "anisotropy", "angle": "angle"}
        terms = [
            t if t.is_noise else replace(t, names={**t.names, **names}) for t in covariance.terms
        ]
        added = {name: self._direction(name) for name in names}
        return replace(
            covariance, parameters={**covariance.parameters, **added}, terms=tuple(terms)
        )

    def _anchored(self, kernel: Kernel) -> Kernel:
        """Targets must be stretched about the same middle as the data."""
        may_turn = self.model.kernel is None or "anisotropy" in kernel.parameters()
        if self.sites.space.angular and may_turn and kernel.stated_origin is None:
            return kernel.replace(origin=middle(self.sites.balls.centers))
        return kernel

    def _spreads(self, observations: Observations, residuals: Floats) -> Floats:
        """The variance of each source about the trend."""
        errors = np.zeros(1) if observations.errors is None else observations.errors
        overall = float(np.mean(residuals**2))
        if self.model.family != "gaussian":
            # What counting cannot explain, unless it hides too much to tell.
            hidden = min(float(np.median(errors)), _OF_RATES)
            return np.full(len(self.labels), max(overall - errors.mean(), hidden))
        overall = overall or max(self.model.nugget or 0, float(errors.mean())) or 1.0
        spare = np.maximum(self.counts - (not self.is_plain), 0)
        own = np.bincount(self.sites.sources, residuals**2, len(spare)) / np.maximum(spare, 1)
        own = np.where(own > 1e-20 * overall, own, overall)
        if self.is_plain:
            return own
        # A few values can agree by chance, so the priors start from the high side of their spread.
        spare = np.maximum(spare, 2)
        return np.asarray(own * spare / special.chdtri(spare, _HIGH_SIDE))

    def _at_points(self, covariance: Covariance, job: Job) -> Covariance:
        """With each variance's prior raised by what the rows average away at a typical scale."""
        parameters = dict(covariance.parameters)
        for term in covariance.terms:
            # The reference comes last, and so speaks for a variance it shares.
            owners = {
                n[0]: s
                for s in (*range(len(self.labels)), self.reference)
                if (n := term.loadings[s])
            }
            for name, source in owners.items():
                rows, own = np.flatnonzero(self.sites.sources == source), parameters[name]
                if own.prior is not None and len(rows):
                    some = self.sites[rows[:: len(rows) // 256 + 1]]
                    bound = covariance.bound(term, [some])
                    kept = bound.correlation().variances(bound.places(some), None, job.silent())
                    middle = own.prior[0] / max(kept.mean(), _LEAST_KEPT)
                    parameters[name] = replace(own, prior=(middle, own.prior[1]))
        return replace(covariance, parameters=parameters)

    def _agreements(self, residuals: Floats, job: Job) -> Floats:
        """Each source's correlation with the nearest rows of the reference, kept away from 0."""
        found, sources = np.ones(len(self.labels)), self.sites.sources
        if self.is_plain or len(found) == 1:
            return found
        own = np.flatnonzero(sources == self.reference)
        speed = 0 if self.sites.times is None else self.reach / self._steps()[0]
        near = Neighborhoods(self.sites[own], Metric(speed=speed), job)
        for source in np.flatnonzero((self.counts > 0) & (np.arange(len(found)) != self.reference)):
            rows = np.flatnonzero(sources == source)[:: self.counts[source] // 2000 + 1]
            a, b = residuals[rows], residuals[own[near.of(self.sites[rows], 1, job)[:, 0]]]
            a, b = a - a.mean(), b - b.mean()
            r = a @ b / (np.linalg.norm(a) * np.linalg.norm(b) or 1)
            found[source] = np.copysign(np.clip(abs(r), 0.3, 0.95), r)
        return found

    def _steps(self) -> tuple[float, float]:
        """A short and a typical length of time."""
        assert self.sites.times is not None
        moments, longest = np.unique(self.sites.times[:, 0]), 2 * self.sites.times[:, 1].max()
        step = float(np.median(np.diff(moments))) if len(moments) > 1 else longest or 1.0
        return step, float(np.sqrt(step * max(np.ptp(moments), longest, step)))

    def _add(
        self, name: str, kind: str, typical: float, varied: str | None = None, start: float = 1
    ) -> str:
        """A free parameter. Only the radius weight of a plain model has a prior."""
        low, high, middle, sd = _KINDS[kind]
        if kind == "variance" and self.model.family != "gaussian":
            sd = _OF_RATES_SD
        prior = None if self.is_plain and kind != "radius_weight" else (typical * middle, sd)
        self.parameters[name] = Parameter(typical * start, (typical * low, typical * high), prior)
        if varied is not None:
            self._varied[name] = varied, typical * start
        return name

    def _hold(self, name: str, value: float, note: str = "fixed") -> str:
        self.parameters[name] = Parameter(value, note=note)
        return name

    def _direction(self, name: str) -> Parameter:
        if name == "angle":
            return Parameter(45.0, (-3600, 3600), transform="linear", unit=float(np.degrees(1)))
        return Parameter(1.5, (1, 100), None if self.is_plain else (1.0, 1.5))

    def _scale(self, name: str, kernel: Kernel, start: float = 1) -> str:
        nu = {"nu": kernel.parameters()["nu"] or 0.75} if "nu" in kernel.parameters() else {}
        typical = kernel.replace(**nu).with_practical_range(self.reach or 1.0).required("scale")
        if self.reach == 0:
            return self._hold(name, typical, "held fixed: all rows coincide")
        return self._add(name, "scale", typical, "scale", start)

    def _time_scale(self, name: str) -> dict[str, str]:
        if self.sites.times is None:
            return {}
        if not np.ptp(self.sites.times, axis=0).any():
            return {
                "time_scale": self._hold(
                    name, self._steps()[1], "held fixed: all rows have one time"
                )
            }
        return {"time_scale": self._add(name, "scale", self._steps()[1], "time")}

    def _shared(self, kernel: Kernel, suffix: str, number: int) -> Term:
        names, radii, given = {}, self.sites.balls.radii, kernel.parameters()
        is_global = "anisotropy" in given and not is_regional(
            self.sites.balls.centers, self.sites.space
        )
        for own, value in given.items():
            if own == "variance":
                continue
            name = names[own] = own + suffix
            start = {"nu": 0.75, "angle": 0.0}.get(own, 1.0)
            if value is not None:
                self._hold(name, value)
            elif own == "scale":
                # Terms that start alike would stay alike.
                self._scale(name, kernel, 6.0**-number)
            elif self.reach == 0:
                self._hold(name, start, "held fixed: all rows coincide")
            elif own == "nu":
                self.parameters[name] = Parameter(
                    start, kernel.nu_range, None if self.is_plain else (start, 1.0)
                )
            elif own == "radius_weight" and np.ptp(radii) <= _EQUAL_RADII * radii.max():
                self._hold(name, start, "held fixed: all radii are equal")
            elif own == "radius_weight":
                self._add(name, own, start)
            elif is_global:
                self._hold(name, start, "held fixed: no one north suits the whole globe")
            else:
                self.parameters[name] = self._direction(own)
                self._varied |= {name: ("angle", 1.0)} if own == "angle" else {}
        names |= self._time_scale("time_scale" + suffix)
        if self.is_plain or given["variance"] is not None or "variance" not in self.model.by_source:
            variances = self._by_source("variance" + suffix, "variance", given["variance"])
            return Term(kernel, names, tuple((name,) for name in variances))
        return Term(
            kernel, names, self._signed("variance" + suffix, "loading" + suffix, "variance")
        )

    def _by_source(self, name: str, kind: str, fixed: float | None) -> tuple[str, ...]:
        """A variance for each source, or one that they share."""
        varied, n = "noise" if kind == "nugget" else "signal", len(self.labels)
        if fixed is not None:
            return (self._hold(name, fixed),) * n
        if kind not in self.model.by_source or n == 1:
            return (
                self._add(name, kind, self.spreads @ self.counts / self.counts.sum(), varied),
            ) * n
        has_own = (self.counts >= FEW_ROWS) | (not self.is_plain)
        owners = np.where(has_own, np.arange(n), self.reference)
        return tuple(
            self._add(f"{name}[{self.labels[s]}]", kind, self.spreads[s], varied) for s in owners
        )

    def _signed(self, variance: str, loading: str, kind: str) -> tuple[tuple[str, ...], ...]:
        """A field's variance in the reference source, and each other source's multiple of it."""
        own = self.spreads[self.reference]
        if len(self.labels) > 1:
            variance += f"[{self.labels[self.reference]}]"
        self._add(variance, kind, own, "signal", 1 if kind == "variance" else 0.2)
        found = []
        for source, label in enumerate(self.labels):
            name, unit = f"{loading}[{label}]", float(np.sqrt(self.spreads[source] / own))
            start, limits = self.agreements[source] * unit, (-50 * unit, 50 * unit)
            if source != self.reference:
                self.parameters[name] = Parameter(start, limits, (0.0, _LOADING_SD), "linear", unit)
            elif len(self.labels) > 1:
                self.parameters[name] = Parameter(1.0, transform="linear", note="the reference")
            found.append((variance, name) if name in self.parameters else (variance,))
        return tuple(found)

    def _own(self, first: Term) -> list[Term]:
        """A field for each source, like the first shared one but for its ranges."""
        n = len(self.labels)
        if n == 1 or "field" not in self.model.by_source:
            return []
        left = np.maximum(1 - self.agreements**2, 0.1)
        names = [
            (self._add(f"own_variance[{label}]", "minor", self.spreads[s], "signal", left[s]),)
            for s, label in enumerate(self.labels)
        ]

        def ranges(suffix: str) -> dict[str, str]:
            scale = {"scale": self._scale("own_scale" + suffix, first.kernel)}
            return {**first.names, **scale, **self._time_scale("own_time_scale" + suffix)}

        if n > _FEW_SOURCES:
            return [Term(first.kernel, ranges(""), tuple(names), is_separate=True)]
        return [
            Term(
                first.kernel,
                ranges(f"[{label}]"),
                tuple(name if name is own else None for name in names),
            )
            for label, own in zip(self.labels, names, strict=True)
        ]

    def _lasting(self, first: Term) -> list[Term]:
        """What each place keeps at all times."""
        if self.sites.times is None or not np.ptp(self.sites.times, axis=0).any():
            return []
        names = {own: name for own, name in first.names.items() if own != "time_scale"}
        names["scale"] = self._scale("lasting_scale", first.kernel, 0.25)
        return [
            Term(first.kernel, names, self._signed("lasting_variance", "lasting_loading", "minor"))
        ]

    def _common_noise(self) -> list[Term]:
        """What the sources share where they are read on one geometry at one time."""
        sites = self.sites
        if len(self.labels) == 1 or self.model.nugget is not None:
            return []
        places = groups(
            [
                *sites.balls.centers.T,
                sites.balls.radii,
                *(() if sites.times is None else sites.times.T),
            ]
        )
        firsts = np.unique(places, return_index=True)[1]
        if len(np.unique(places[sites.sources != sites.sources[firsts][places]])) < FEW_ROWS:
            return []
        names = (
            {} if sites.times is None else {"time_scale": self._hold("", 1e-12 * self._steps()[0])}
        )
        loadings = self._signed("common_noise", "noise_loading", "nugget")
        return [Term(Coincident(), names, loadings)]

    def _repeats(self, observations: Observations, residuals: Floats) -> tuple[str | None, ...]:
        """Repeated readings can agree far better than their noise implies, as copies do."""
        names: list[str | None] = [None] * len(self.labels)
        if observations.pools is None or self.is_plain or self.model.nugget is not None:
            return tuple(names)
        distinct = np.bincount(observations.distinct.sources, minlength=len(names))
        means = observations.totals(residuals) / observations.totals(np.ones(len(residuals)))
        within = np.bincount(self.sites.sources, (residuals - observations.at_rows(means)) ** 2)
        for source in np.flatnonzero(distinct < self.counts).tolist():
            name = "repeat_correlation" + f"[{self.labels[source]}]" * (len(names) > 1)
            # From far above, a search would shrink the whole nugget instead.
            seen = within[source] / (self.counts - distinct)[source] / self.spreads[source]
            start = max(4 * seen, _KINDS["repeat"][0])
            names[source] = self._add(name, "repeat", self.spreads[source], start=start)
        return tuple(names)


def typical_distance(sites: Sites) -> float:
    """The mean bh between rows, from a few hundred of them. It is 0 only if all coincide."""

    def among(rows: slice) -> Balls:
        return Balls(sites.balls.centers[rows], sites.balls.radii[rows], space=sites.space)

    some = among(slice(None, None, len(sites) // 256 + 1))
    mean = pairwise(some, progress=False).mean()
    return float(mean or pairwise(some[0], among(slice(None)), progress=False).max())
