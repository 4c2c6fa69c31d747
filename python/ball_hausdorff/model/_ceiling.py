"""Keeps the means of a fit on the log scale near those of the data.

Zeros and low values can give the field a large variance. A normal field is symmetric, so it then
expects peaks far above any that were seen, and those inflate the mean. Where the predicted total
shows that, the inverse link levels off at the height that puts it right.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import optimize

from .._base import Floats, Job, warn
from ..families import Family, Log
from ..solvers import Solution, cavities, solver_for
from ._model import Model, TrainingData


class _Total(NamedTuple):
    """A predicted total over the observed one, as a weighted sum of exp(η) for normal η."""

    weights: Floats
    mean: Floats
    variance: Floats

    def excess(self, ceiling: float = np.inf) -> float:
        """Its logarithm, where exp(η) levels off at the ``ceiling``."""
        return float(np.log(self.weights @ Log(ceiling).moments(self.mean, self.variance)[0]))


def ceilings(
    model: Model, training: TrainingData, solution: Solution, job: Job, warns: bool
) -> dict[int, float]:
    """The highest value to predict, for each source whose means are too high without one.

    For points, the total is that of each row predicted from the others. For areas, it is that of
    their parts given all the data. With ``warns``, a source whose total is still far out is named.
    """
    rows = training.rows
    labels = training.design.sources
    logged = [source for source, link in enumerate(model.links(labels)) if link == "log"]
    if not logged or np.isinf(solution.log_likelihood):
        return {}
    assert rows.values is not None, "the rows were observed"
    observations = solution.observations
    solver = solver_for(
        observations.distinct, solution.neighbors, solution.estimate.covariance, job
    )
    cavity = cavities(observations, solver, solution.estimate, job)
    fitted = Log().moments(*cavity.given(observations))[0]
    family = model.family_of(rows, labels, solution.estimate.covariance)
    found = {}
    for source in logged:
        own = np.flatnonzero(rows.sources == source)
        responses = rows.values[own]
        if not responses.any():
            continue
        shares = (rows.sources == source) * family.exposure / responses.sum()
        left_out = _Total(shares[own], cavity.mean[own], cavity.variance[own])
        total = left_out
        if (parts := solution.members) is not None:
            total = _Total(shares[parts.rows] * parts.weights, parts.mean, parts.variance)
        tolerance = _tolerance(family[own], responses)
        if total.excess() > tolerance:
            lowest = _lowest(family[own], responses, fitted[own])
            # What is left of the excess shrinks as the evidence grows, with no jump.
            found[source] = _ceiling(total, tolerance**2 / total.excess(), lowest)
        if warns:
            of = f" of the source {labels[source]!r}" if len(labels) > 1 else ""
            _warn_of_excess(left_out.excess(found.get(source, np.inf)), tolerance, of)
    return found


def _tolerance(family: Family, responses: Floats) -> float:
    """Three standard errors of the logarithm of the observed total, and at least 0.1."""
    gaps = responses / responses.sum() - family.exposure / family.exposure.sum()
    counting = 1 / responses.sum() if family.is_discrete else 0
    return max(3 * float(np.sqrt(max(gaps @ gaps, counting))), 0.1)


def _lowest(family: Family, responses: Floats, fitted: Floats) -> float:
    """The least ceiling: the highest rate that a row both shows and is ``fitted`` with.

    A total is also too high where the largest rows have low rates, which is no fault of the peaks.
    """
    return float(np.minimum(fitted, np.exp(family.start(responses)[0])).max())


def _ceiling(total: _Total, wanted: float, lowest: float) -> float:
    """The ceiling that leaves the ``wanted`` excess, or the ``lowest`` that may be used."""

    def gap(height: float) -> float:
        return total.excess(lowest * np.exp(height)) - wanted

    # At no height it would make the highest observation impossible.
    low, high = 0.01, 100.0
    if gap(low) * gap(high) > 0:
        return float(lowest * np.exp(low if gap(low) > 0 else high))
    return float(lowest * np.exp(optimize.brentq(gap, low, high, xtol=1e-6)))


def _warn_of_excess(excess: float, tolerance: float, of: str) -> None:
    """Warns if left-out means total twice the observed, or miss it by over a quarter and chance."""
    if excess > np.log(2) or abs(excess) > max(tolerance, np.log(1.25)):
        remedy = "use the median, try transform='sqrt', or add" if excess > 0 else "add"
        warn(
            f"predicted from the others, the rows{of} total {np.exp(excess):.2g} times what was "
            f"observed, so means away from the data are unreliable; {remedy} a covariate that "
            "tells high places from low",
            UserWarning,
        )
