"""A family's own parameters, such as a dispersion, and their estimation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._base import Codes, Floats
from ..covariance import Parameter
from ..families import Family
from ._propagation import Cavities, batches
from ._step import newton

#: Of an unconstrained value, for a derivative by central differences.
_WIDTH = 1e-3


@dataclass(frozen=True)
class FamilyParameters:
    """The values that all sources share, or that one source has to itself."""

    parameters: Mapping[str, Parameter]
    #: Of those that are estimated, given the covariance.
    standard_errors: Mapping[str, float]
    #: The last step of a search, and the multiple of it that was taken.
    last_step: Floats | None = None
    stride: float = 1.0

    def stepped(
        self, family: Family, responses: Floats, cavity: Cavities
    ) -> tuple[FamilyParameters, float]:
        """After one step up the leave-one-out likelihood, and that step in standard errors.

        With the cavities held, that likelihood has the gradient of the marginal one.
        """
        free = {name: p for name, p in self.parameters.items() if p.limits is not None}
        if not free or not len(responses):
            return self, 0.0
        gradient, information = _score_and_information(free, family, responses, cavity)
        now = np.array([p.unconstrained() for p in free.values()])
        limits = [[p.unconstrained(end) for end in p.limits or ()] for p in free.values()]
        low, high = np.clip(np.transpose(limits) - now, -1, 1)
        step = newton(gradient, information, low, high)[0]
        # The covariance takes up a part of each step, so steps that agree are lengthened.
        stride = 1.0
        if self.last_step is not None:
            agrees = step @ information @ self.last_step > 0
            stride = min(1.5 * self.stride, 4) if agrees else 0.6 * min(self.stride, 1)
        sds = np.sqrt(np.linalg.inv(information).diagonal())
        values = now + np.clip(stride * step, -1, 1)
        moved, errors = dict(self.parameters), {}
        for (name, parameter), value, sd in zip(free.items(), values, sds, strict=True):
            moved[name] = replace(parameter, value=parameter.value_at(value))
            errors[name] = float(sd * moved[name].slope)
        # These sds are given the covariance. Without that they are a few times larger.
        return FamilyParameters(moved, errors, step, stride), float(np.abs(step / sds).max()) / 3


def at_rows(groups: Sequence[FamilyParameters], sources: Codes) -> dict[str, Floats]:
    """Each row's value of each parameter, from one group for all sources or one for each."""
    return {
        name: np.array([group.parameters[name].value for group in groups])[sources % len(groups)]
        for name in (groups[0].parameters if groups else ())
    }


def _score_and_information(
    free: Mapping[str, Parameter], family: Family, responses: Floats, cavity: Cavities
) -> tuple[Floats, Floats]:
    """The gradient and the curvature of the log posterior, by the unconstrained values."""
    scores = np.hstack(
        [
            _scores(free, family[rows], responses[rows], cavity.mean[rows], cavity.variance[rows])
            for rows in batches(np.arange(len(responses)))
        ]
    )
    gradient = scores.sum(axis=1)
    # The variance of the rows' scores estimates the information.
    centred = scores - scores.mean(axis=1, keepdims=True)
    information = centred @ centred.T
    for j, parameter in enumerate(free.values()):
        if parameter.transform == "log":
            # In its logarithm, a value that the data push towards 0 resists more as it grows.
            information[j, j] += max(-gradient[j], 0)
        if parameter.prior is not None:
            median, sd = parameter.prior
            gradient[j] -= (parameter.unconstrained() - parameter.unconstrained(median)) / sd**2
            information[j, j] += sd**-2
    return gradient, information


def _scores(
    free: Mapping[str, Parameter], family: Family, responses: Floats, mean: Floats, variance: Floats
) -> Floats:
    """The derivative of each row's log predictive density by each unconstrained value."""
    eta, weights, _ = family.quadrature(responses, mean, variance)

    def expected_log_density(name: str, shift: float) -> Floats:
        unlimited = replace(free[name], limits=None)
        value = np.full(len(responses), unlimited.value_at(unlimited.unconstrained() + shift))
        moved = replace(family, parameters={**family.parameters, name: value})
        kernel = (weights * moved.log_kernel(responses, eta)).sum(axis=0)
        return np.asarray(kernel + moved.log_constant(responses))

    rises = [expected_log_density(n, _WIDTH) - expected_log_density(n, -_WIDTH) for n in free]
    return np.array(rises) / (2 * _WIDTH)
