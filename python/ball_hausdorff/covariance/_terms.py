"""A covariance: a sum of terms, each a kernel times a matrix over the sources, plus noise."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .. import _core
from .._base import Flags, Floats, Indices, Job, cached_property
from ._evaluation import Bound
from ._kernel import Kernel
from ._parameters import Parameter
from ._sites import SHAPE, Sites

#: The least anisotropy of a free direction. At exactly 1 the angle would have no derivative.
_NEARLY_ISOTROPIC = 1 + 1e-8


@dataclass(frozen=True)
class Coincident(Kernel):
    """A correlation of 1 between observations of one geometry, and otherwise 0."""


@dataclass(frozen=True)
class Microscale(Kernel):
    """A field of no range: 1 between readings of one point, and 0 for any line or area."""

    @property
    def support(self) -> str:
        """Several points in one row each have their own value."""
        return SHAPE


@dataclass(frozen=True)
class Term:
    """l[s]·l[t] times a kernel's correlation, between rows from the sources s and t."""

    #: Only the kind of kernel counts. Its values come from the covariance's parameters.
    kernel: Kernel
    #: The covariance's name for each of the kernel's parameters, and for any ``time_scale``.
    names: Mapping[str, str]
    #: For each source, the parameters whose product is l: the roots of variances, and linear
    #: ones as they are. None makes l zero.
    loadings: tuple[tuple[str, ...] | None, ...]
    #: Whether each source has its own independent copy of the field.
    is_separate: bool = False

    @property
    def is_noise(self) -> bool:
        """Whether the term belongs to the observations rather than to what they measure."""
        return isinstance(self.kernel, Coincident)

    @property
    def is_spatial(self) -> bool:
        """Whether it is a field with a range. A field without one is the same everywhere."""
        return "scale" in self.names

    @property
    def has_time(self) -> bool:
        """Whether it changes with time."""
        return "time_scale" in self.names


class Derivative(NamedTuple):
    """How something changes the covariance, where a term is L·K·L for its loadings L.

    With a ``shape`` it is the diagonal matrix of that times ``change``. Otherwise, for ``part``
    0 it is A·K·L + L·K·A with A from ``change``, and for a later part L·T·L with T that
    derivative of K.
    """

    term: int
    part: int
    #: One for each source.
    change: Floats
    #: One for each row.
    shape: Floats | None = None


class Derivatives(NamedTuple):
    """The derivatives by each free parameter's own transform."""

    #: For each term, the kernel's parameters to differentiate by.
    wanted: list[list[str]]
    derivatives: list[Derivative]
    #: The free parameter that each derivative adds to.
    owners: list[int]


@dataclass(frozen=True)
class Covariance:
    """Terms and noise, with named parameters. A family's own are among those."""

    parameters: Mapping[str, Parameter]
    terms: tuple[Term, ...]
    #: For each source, the parameter that is the variance of an observation's noise.
    nuggets: tuple[str, ...]
    #: For each source, any w that divides that noise: nugget/(nugget + w) of it is common to
    #: repeated observations. Copies then drive w to 0 and leave the nugget alone.
    repeats: tuple[str | None, ...]
    #: Under a family's name for each of its parameters, the name of each source's one.
    family: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    #: Whether kernels may be read from a table, whose error of 1e-10 any noise hides.
    is_tabulated: bool = False

    @classmethod
    def of(cls, kernel: Kernel, nugget: float, sources: int = 1) -> Covariance:
        """The covariance of a kernel with every value set, the same for all ``sources``."""
        parameters = {"nugget": Parameter(nugget)}
        terms = []
        for i, summand in enumerate(kernel.summands):
            values = summand.values()
            parameters |= {f"{name}_{i}": Parameter(value) for name, value in values.items()}
            parameters[f"variance_{i}"] = Parameter(summand.sill)
            names = {name: f"{name}_{i}" for name in values}
            terms.append(Term(summand, names, ((f"variance_{i}",),) * sources))
        return cls(parameters, tuple(terms), ("nugget",) * sources, (None,) * sources)

    def __getitem__(self, name: str) -> float:
        return self.parameters[name].value

    @cached_property
    def free(self) -> dict[str, Parameter]:
        """The parameters to estimate."""
        return {name: p for name, p in self.parameters.items() if p.limits is not None}

    @property
    def family_names(self) -> list[str]:
        """The names of the family's parameters."""
        return [name for names in self.family.values() for name in names]

    @property
    def family_values(self) -> dict[str, Floats]:
        """Each source's value of each parameter of the family, under the family's names."""
        return {own: np.array([self[n] for n in names]) for own, names in self.family.items()}

    @property
    def is_of_family(self) -> Flags:
        """Whether each free parameter belongs to the family or its link."""
        return np.isin(list(self.free), self.family_names)

    @cached_property
    def directions(self) -> list[tuple[int, int]]:
        """The places in :attr:`free` of each anisotropy and angle that are both free."""
        places = {name: j for j, name in enumerate(self.free)}
        pairs = [(term.names.get("anisotropy"), term.names.get("angle")) for term in self.terms]
        return sorted({(places[a], places[b]) for a, b in pairs if a in places and b in places})

    @property
    def unconstrained(self) -> Floats:
        """The free parameters on the scale that a search moves them on.

        A direction is log(anisotropy) × (cos 2·angle, sin 2·angle), which is smooth at isotropy.
        """
        values = np.array([p.unconstrained() for p in self.free.values()])
        for i, j in self.directions:
            values[[i, j]] = values[i] * np.array([np.cos(2 * values[j]), np.sin(2 * values[j])])
        return values

    @property
    def limits(self) -> Floats:
        """The least and the greatest unconstrained values, as two rows."""
        ends = [[p.unconstrained(end) for end in p.limits or ()] for p in self.free.values()]
        limits = np.reshape(ends, (-1, 2))
        for i, j in self.directions:
            limits[[i, j]] = -limits[i, 1], limits[i, 1]
        return limits.T

    @property
    def prior(self) -> tuple[Floats, Floats]:
        """The mean and the precision of each unconstrained value. A flat prior has 0 for both."""
        means, precisions = np.zeros((2, len(self.free)))
        for j, parameter in enumerate(self.free.values()):
            if parameter.prior is not None:
                median, sd = parameter.prior
                means[j] = parameter.unconstrained(median)
                precisions[j] = sd**-2
        for i, j in self.directions:
            precisions[j] = precisions[i]
        return means, precisions

    @property
    def jacobian(self) -> Floats:
        """The derivatives of each free parameter's own transform by the unconstrained values."""
        own = [p.unconstrained() for p in self.free.values()]
        jacobian = np.eye(len(own))
        for i, j in self.directions:
            cos = np.cos(2 * own[j])
            sin = np.sin(2 * own[j])
            jacobian[i, [i, j]] = cos, sin
            jacobian[j, [i, j]] = -sin / (2 * own[i]), cos / (2 * own[i])
        return jacobian

    def at(self, unconstrained: Floats) -> Covariance:
        """A copy with the free parameters at these unconstrained values."""
        names = list(self.free)
        own = unconstrained.tolist()
        values = {name: self.free[name].value_at(to) for name, to in zip(names, own, strict=True)}
        for i, j in self.directions:
            values[names[i]] = max(math.exp(math.hypot(own[i], own[j])), _NEARLY_ISOTROPIC)
            values[names[j]] = math.degrees(math.atan2(own[j], own[i]) / 2)
        return self.with_values(values)

    def with_values(self, values: Mapping[str, float]) -> Covariance:
        """A copy with some parameters changed."""
        changed = {name: replace(self.parameters[name], value=v) for name, v in values.items()}
        return replace(self, parameters={**self.parameters, **changed})

    def values(self, term: Term) -> dict[str, float]:
        """The values of a term's kernel parameters, under the kernel's names."""
        return {own: self[name] for own, name in term.names.items()}

    def bound(self, term: Term, sides: Sequence[Sites]) -> Bound:
        """A term's kernel, for any matrix among the ``sides``."""
        bound = Bound.to(sides, term.kernel, self.values(term), term.is_separate)
        return bound._replace(is_tabulated=self.is_tabulated)

    def loadings(self, term: Term, is_latent: bool = False, by: str | None = None) -> Floats:
        """Each source's loading, or its derivative ``by`` a parameter's transform."""

        def factor(name: str) -> float:
            parameter = self.parameters[name]
            if parameter.transform == "linear":
                return parameter.unit if name == by else parameter.value
            return math.sqrt(parameter.value) / (2 if name == by else 1)

        found = np.zeros(len(term.loadings))
        for source, names in enumerate(term.loadings):
            if names is not None and by in (None, *names) and not (is_latent and term.is_noise):
                found[source] = math.prod(map(factor, names))
        return found

    def noise(self, by: str | None = None) -> tuple[Floats, Floats]:
        """For each source, the variance of a row's own noise and of what its repeats share.

        With ``by``, their derivatives by the logarithm of that parameter.
        """
        totals = np.array([self[name] for name in self.nuggets])
        rests = np.array([np.inf if name is None else self[name] for name in self.repeats])
        shares = totals / (totals + rests)
        if by is None:
            return totals / (1 + totals / rests), totals * shares
        grown = np.where([name == by for name in self.nuggets], totals, 0)
        own = grown * (1 - shares) ** 2
        own += np.where([name == by for name in self.repeats], totals * shares * (1 - shares), 0)
        return own, grown - own

    def derivatives(self) -> Derivatives:
        """The derivatives of the terms. Those of the noise depend on how the rows are pooled."""
        found = Derivatives([], [], [])
        numbers = {name: j for j, name in enumerate(self.free)}
        for t, term in enumerate(self.terms):
            wanted = [own for own, name in term.names.items() if name in numbers]
            found.wanted.append(wanted)
            for part, own in enumerate(wanted, 1):
                found.derivatives.append(Derivative(t, part, np.empty(0)))
                found.owners.append(numbers[term.names[own]])
            for name in dict.fromkeys(n for names in term.loadings for n in names or ()):
                if name in numbers:
                    found.derivatives.append(Derivative(t, 0, self.loadings(term, by=name)))
                    found.owners.append(numbers[name])
        return found

    def multipliers(self) -> Indices:
        """For each free parameter, the free variance that its whole effect grows with, or -1."""
        own = [name for name in self.family_names if self.parameters[name].transform == "log"]
        noises = [*self.nuggets, *own]
        found: dict[str, set[str]] = {name: {name} for name in noises}
        for term in self.terms:
            loadings = [names for names in term.loadings if names]
            for names in loadings:
                for name in names:
                    found.setdefault(name, set()).add(names[0])
            for name in term.names.values():
                found.setdefault(name, set()).update(names[0] for names in loadings)
        numbers = {name: j for j, name in enumerate(self.free)}
        sole = {
            name: numbers.get(min(owners), -1) for name, owners in found.items() if len(owners) == 1
        }
        return np.array([sole.get(name, -1) for name in numbers], np.intp)

    def field(
        self,
        sites: Sites,
        noise: Floats,
        sides: Sequence[Sites],
        derivatives: Derivatives | None = None,
    ) -> _core.Field:
        """The covariance of ``sites``, which are one of the ``sides``, as the core takes it."""
        terms = []
        for t, term in enumerate(self.terms):
            bound = self.bound(term, sides)
            correlation = bound.correlation(derivatives.wanted[t] if derivatives else ())
            terms.append((correlation, bound.places(sites), self.loadings(term, sites.is_latent)))
        return terms, sites.sources, noise

    def matrix(self, x: Sites, y: Sites, job: Job, sides: Sequence[Sites] = ()) -> Floats:
        """The sum of the terms, as a block of the matrix that has any other ``sides`` too."""
        terms: list[_core.Summand] = []
        out = np.empty((len(x), len(y)))
        for term in self.terms:
            left, right = (self.loadings(term, s.is_latent)[s.sources] for s in (x, y))
            if not terms or (left.any() and right.any()):
                terms.append(self.bound(term, [x, y, *sides]).summand(x, y, 1.0, (left, right)))
        _core.covariances(terms, False, out, job.silent())
        return out

    def variances(self, x: Sites, job: Job, sides: Sequence[Sites] = ()) -> Floats:
        """The diagonal of :meth:`matrix` for ``x`` against itself."""
        total = np.zeros(len(x))
        for term in self.terms:
            if (loadings := self.loadings(term, x.is_latent)[x.sources]).any():
                total += loadings**2 * self.bound(term, [x, *sides]).variances(x, job)
        return total
